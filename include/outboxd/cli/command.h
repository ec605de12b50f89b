/* Commands and their settings. Each file service/cli/commands/NAME.c defines
 * `const struct command command_NAME`, and the build lists them for main.c. Parsing, variables,
 * help and the check of the docs all come from these declarations. */
#pragma once

#include "outboxd/base/error.h"
#include "outboxd/nats/broker.h"
#include "outboxd/pg/db.h"

enum {
    FLAG_VARIABLE = 1, /* also read from OUTBOXD_<NAME>: for what belongs to a process */
    FLAG_REPEATS = 2,
};

struct flag {
    const char *name;
    const char *argument; /* as help shows it; NULL for a switch */
    const char *fallback; /* the default, or NULL */
    const char *help;
    unsigned traits;
};

/* Groups of flags that commands share. All have the flags for logging. */
enum {
    USES_DATABASE = 1,
    USES_NATS = 2,
    USES_JSON = 4,
    USES_PATTERNS = 8, /* with USES_DATABASE: it works on many outboxes */
};

struct arguments;

struct command {
    const char *name;
    const char *operands; /* as help shows them, in [ ] if none is needed; NULL if it takes none */
    int operands_most;
    const char *summary;
    const char *details;  /* lines of at most 100 columns; may be NULL */
    const char *examples; /* one a line */
    unsigned uses;
    const struct flag *flags; /* ends with a NULL name; may be NULL */
    /* The error's kind picks the exit code. A finding with no text is not logged. */
    bool (*run)(const struct arguments *arguments, struct error *error);
};

/* All text below lasts as long as the process. A name that the command lacks aborts. */

/* The flag, else its variable if that is not empty, else the default, else NULL. */
const char *arguments_text(const struct arguments *arguments, const char *name);
bool arguments_given(const struct arguments *arguments, const char *name);
bool arguments_switch(const struct arguments *arguments, const char *name);
/* The nth value of a flag that repeats, or NULL. */
const char *arguments_nth(const struct arguments *arguments, const char *name, size_t index);
/* Fills `values` with all of them and a NULL, and so needs room for one more than `most`. */
bool arguments_list(const struct arguments *arguments, const char *name, size_t most, const char **values,
                    struct error *error);
/* The nth operand, or NULL. */
const char *arguments_operand(const struct arguments *arguments, size_t index);

/* These leave *value alone if there is no text, and otherwise name the flag and its limits. */
bool arguments_number(const struct arguments *arguments, const char *name, int64_t least, int64_t most,
                      int64_t *value, struct error *error);
bool arguments_duration(const struct arguments *arguments, const char *name, int64_t least_ms,
                        int64_t most_ms, int64_t *value_ms, struct error *error);
/* The flag NAME and its partner NAME-file. If one is a flag and the other a variable, the flag wins. */
bool arguments_secret(const struct arguments *arguments, const char *name, struct secret *secret,
                      struct error *error);

/* For USES_DATABASE and USES_NATS: checked before the command runs. */
const struct db_config *arguments_database(const struct arguments *arguments);
const struct broker_config *arguments_nats(const struct arguments *arguments);

/* Prints a result, as a line of JSON with --json and else through `print`, and frees it. False for NULL. */
bool arguments_print(const struct arguments *arguments, cJSON *result, void (*print)(const cJSON *result));

/* For main.c. `commands` ends with NULL. argv[0] is the command's name. */
/* Overwrites the secrets in argv, and returns a copy of what it was, for command_free_words. */
char **command_hide_secrets(const struct command *command, int argc, char **argv);
void command_free_words(char **words);
struct arguments *arguments_parse(const struct command *command, int argc, char **argv, struct error *error);
bool arguments_prepare(struct arguments *arguments, struct error *error);
void arguments_free(struct arguments *arguments);
void variables_warn_of_unknown(const struct command *const *commands);

/* A command's own flags and then those of its groups, up to a NULL. */
#define COMMAND_FLAGS_MAX 64
void command_list_flags(const struct command *command, const struct flag *flags[COMMAND_FLAGS_MAX]);
#define FLAG_VARIABLE_SIZE 64
void flag_variable(const struct flag *flag, char name[FLAG_VARIABLE_SIZE]);

void help_print_overview(const struct command *const *commands);
void help_print_command(const struct command *command);
void help_print_json(const struct command *const *commands);
