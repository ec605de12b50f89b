/* A command's settings, from its flags, the environment and defaults. */
#include "outboxd/cli/command.h"

#include "outboxd/base/clock.h"
#include "outboxd/base/json.h"
#include "outboxd/base/log.h"
#include "outboxd/base/memory.h"
#include "outboxd/base/text.h"
#include "outboxes.h"
#include "variables.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

struct given {
    const struct flag *flag; /* NULL for an operand */
    const char *value;
};

struct arguments {
    const struct command *command;
    const struct flag *flags[COMMAND_FLAGS_MAX];
    struct given *given;
    size_t given_count;
    struct db_config database;
    struct broker_config nats;
};

static const struct flag *lookup(const struct arguments *arguments, const char *name)
{
    const struct flag *const *flag = arguments->flags;
    while (*flag != NULL && strcmp((*flag)->name, name) != 0)
        flag++;
    return *flag;
}

static const struct flag *find(const struct arguments *arguments, const char *name)
{
    const struct flag *flag = lookup(arguments, name);
    REQUIRE(flag != NULL);
    return flag;
}

static const char *nth_given(const struct arguments *arguments, const struct flag *flag, size_t index)
{
    for (size_t i = 0; i < arguments->given_count; i++) {
        if (arguments->given[i].flag == flag && index-- == 0)
            return arguments->given[i].value;
    }
    return NULL;
}

/* The last one wins, where may_override lets a flag be given twice. */
static const char *from_flag(const struct arguments *arguments, const struct flag *flag)
{
    for (size_t i = arguments->given_count; i > 0; i--) {
        if (arguments->given[i - 1].flag == flag)
            return arguments->given[i - 1].value;
    }
    return NULL;
}

static const char *from_variable(const struct flag *flag)
{
    char name[FLAG_VARIABLE_SIZE];
    flag_variable(flag, name);
    return (flag->traits & FLAG_VARIABLE) != 0 ? getenv(name) : NULL;
}

static const char *from_either(const struct arguments *arguments, const struct flag *flag)
{
    const char *value = from_flag(arguments, flag);
    return value != NULL ? value : from_variable(flag);
}

const char *arguments_text(const struct arguments *arguments, const char *name)
{
    const struct flag *flag = find(arguments, name);
    const char *value = from_either(arguments, flag);
    return value != NULL ? value : flag->fallback;
}

bool arguments_given(const struct arguments *arguments, const char *name)
{
    return from_either(arguments, find(arguments, name)) != NULL;
}

/* The index of the word in the list, whatever its case, or -1. */
static int find_word(const char *word, const char *const *words)
{
    for (int i = 0; word != NULL && words[i] != NULL; i++) {
        if (strcasecmp(word, words[i]) == 0)
            return i;
    }
    return -1;
}

static const char *const switch_words[] = {"false", "true", "0", "1", "no", "yes", "off", "on", NULL};

bool arguments_switch(const struct arguments *arguments, const char *name)
{
    return find_word(arguments_text(arguments, name), switch_words) % 2 == 1;
}

const char *arguments_nth(const struct arguments *arguments, const char *name, size_t index)
{
    return nth_given(arguments, find(arguments, name), index);
}

bool arguments_list(const struct arguments *arguments, const char *name, size_t most, const char **values,
                    struct error *error)
{
    for (size_t i = 0; i <= most; i++)
        values[i] = arguments_nth(arguments, name, i);
    return values[most] == NULL ||
           error_set(error, ERROR_USAGE, "--%s can be given at most %zu times", name, most);
}

const char *arguments_operand(const struct arguments *arguments, size_t index)
{
    return nth_given(arguments, NULL, index);
}

static bool reject(const struct arguments *arguments, const char *name, const char *expected,
                   struct error *error)
{
    const struct flag *flag = find(arguments, name);
    const char *value = arguments_text(arguments, name);
    char variable[FLAG_VARIABLE_SIZE];
    flag_variable(flag, variable);
    if (from_flag(arguments, flag) == NULL)
        return error_set(error, ERROR_USAGE, "%s (--%s) must be %s, not \"%.80s\"", variable, name, expected,
                         value);
    return error_set(error, ERROR_USAGE, "--%s must be %s, not \"%.80s\"", name, expected, value);
}

bool arguments_number(const struct arguments *arguments, const char *name, int64_t least, int64_t most,
                      int64_t *value, struct error *error)
{
    const char *text = arguments_text(arguments, name);
    if (text == NULL || (text_parse_number(text, value) && *value >= least && *value <= most))
        return true;
    char expected[96];
    snprintf(expected, sizeof expected, "a whole number from %" PRId64 " to %" PRId64, least, most);
    return reject(arguments, name, expected, error);
}

bool arguments_duration(const struct arguments *arguments, const char *name, int64_t least_ms,
                        int64_t most_ms, int64_t *value_ms, struct error *error)
{
    const char *text = arguments_text(arguments, name);
    if (text == NULL ||
        (clock_parse_duration(text, value_ms) && *value_ms >= least_ms && *value_ms <= most_ms))
        return true;
    char least[CLOCK_DURATION_SIZE];
    char most[CLOCK_DURATION_SIZE];
    char expected[128];
    snprintf(expected, sizeof expected, "a duration from %s to %s, with a unit (ms, s, m, h, d or w)",
             clock_format_duration(least_ms, least), clock_format_duration(most_ms, most));
    return reject(arguments, name, expected, error);
}

static const char *unless_empty(const char *text)
{
    return text != NULL && *text != '\0' ? text : NULL;
}

bool arguments_secret(const struct arguments *arguments, const char *name, struct secret *secret,
                      struct error *error)
{
    char file_name[FLAG_VARIABLE_SIZE];
    snprintf(file_name, sizeof file_name, "%s-file", name);
    const struct flag *direct = find(arguments, name);
    const struct flag *file = find(arguments, file_name);
    *secret = (struct secret){.flag = direct->name,
                              .value = unless_empty(from_flag(arguments, direct)),
                              .file = unless_empty(from_flag(arguments, file))};
    if (secret->value == NULL && secret->file == NULL) {
        secret->value = from_variable(direct);
        secret->file = from_variable(file);
        flag_variable(secret->file != NULL ? file : direct, secret->variable);
    }
    if (secret->value == NULL || secret->file == NULL)
        return true;
    char variable[FLAG_VARIABLE_SIZE];
    flag_variable(direct, variable);
    return error_set(error, ERROR_USAGE, "give --%s (%s) or --%s (%s_FILE), not both", name, variable,
                     file_name, variable);
}

static const char *optional(const struct arguments *arguments, const char *name)
{
    return unless_empty(arguments_text(arguments, name));
}

static bool prepare_database(struct arguments *arguments, struct error *error)
{
    struct db_config *config = &arguments->database;
    config->password =
        (struct secret){.flag = "database-password", .file = optional(arguments, "database-password-file")};
    config->least_sslmode = optional(arguments, "database-sslmode");
    if (!arguments_secret(arguments, "database-url", &config->url, error))
        return false;
    if (config->url.value == NULL && config->url.file == NULL)
        config->url = (struct secret){
            .flag = config->url.flag, .value = getenv("DATABASE_URL"), .variable = "DATABASE_URL"};
    if (!outboxes_read(arguments, (arguments->command->uses & USES_PATTERNS) != 0, config, error))
        return false;
    return arguments_duration(arguments, "database-timeout", 100, 86400000, &config->timeout_ms, error) &&
           db_check_config(config, error);
}

static bool prepare_nats(struct arguments *arguments, struct error *error)
{
    struct broker_config *config = &arguments->nats;
    *config = (struct broker_config){
        .user = optional(arguments, "nats-user"),
        .nkey_file = optional(arguments, "nats-nkey-file"),
        .creds_file = optional(arguments, "nats-creds-file"),
        .tls_ca = optional(arguments, "nats-tls-ca"),
        .tls_cert = optional(arguments, "nats-tls-cert"),
        .tls_key = optional(arguments, "nats-tls-key"),
        .domain = optional(arguments, "nats-domain"),
        .api_prefix = optional(arguments, "nats-api-prefix"),
        .inbox_prefix = optional(arguments, "nats-inbox-prefix"),
    };
    if (!arguments_secret(arguments, "nats-url", &config->url, error) ||
        !arguments_secret(arguments, "nats-password", &config->password, error) ||
        !arguments_secret(arguments, "nats-token", &config->token, error))
        return false;
    if (config->url.value == NULL && config->url.file == NULL) {
        const char *common = getenv("NATS_URL");
        config->url = (struct secret){.flag = config->url.flag,
                                      .value = common != NULL ? common : "nats://127.0.0.1:4222",
                                      .variable = "NATS_URL"};
    }
    return broker_check_config(config, error) || secret_name_origin(&config->url, error);
}

bool arguments_prepare(struct arguments *arguments, struct error *error)
{
    int level = find_word(arguments_text(arguments, "log-level"),
                          (const char *const[]){"debug", "info", "warn", "error", NULL});
    int format = find_word(arguments_text(arguments, "log-format"),
                           (const char *const[]){"auto", "text", "json", NULL});
    if (level < 0)
        return reject(arguments, "log-level", "debug, info, warn or error", error);
    if (format < 0)
        return reject(arguments, "log-format", "auto, text or json", error);
    log_configure((enum log_level)level, (enum log_format)format);

    for (const struct flag *const *flag = arguments->flags; *flag != NULL; flag++) {
        const char *value = from_either(arguments, *flag);
        if ((*flag)->argument == NULL && value != NULL && find_word(value, switch_words) < 0)
            return reject(arguments, (*flag)->name, "true or false", error);
    }
    const struct command *command = arguments->command;
    if (command->operands != NULL && command->operands[0] != '[' && arguments_operand(arguments, 0) == NULL)
        return error_set(error, ERROR_USAGE, "too few arguments: outboxd %s %s", command->name,
                         command->operands);
    if (arguments_operand(arguments, (size_t)command->operands_most) != NULL)
        return error_set(error, ERROR_USAGE, "too many arguments: outboxd %s takes %s", command->name,
                         command->operands != NULL ? command->operands : "only flags");
    return ((command->uses & USES_DATABASE) == 0 || prepare_database(arguments, error)) &&
           ((command->uses & USES_NATS) == 0 || prepare_nats(arguments, error));
}

const struct db_config *arguments_database(const struct arguments *arguments)
{
    return &arguments->database;
}

const struct broker_config *arguments_nats(const struct arguments *arguments)
{
    return &arguments->nats;
}

bool arguments_print(const struct arguments *arguments, cJSON *result, void (*print)(const cJSON *result))
{
    if (result == NULL)
        return false;
    if (arguments_switch(arguments, "json")) {
        json_print_line(result);
    } else {
        print(result);
        cJSON_Delete(result);
    }
    return true;
}

/* Also rejects the abbreviations that getopt allows, which a later flag could make ambiguous. */
static bool check_spelling(const struct arguments *arguments, const char *word, struct error *error)
{
    char name[FLAG_VARIABLE_SIZE];
    size_t dashes = strspn(word, "-");
    /* The value is left out, since it may be a secret. */
    snprintf(name, sizeof name, "%.*s", (int)strcspn(word + dashes, "= "), word + dashes);
    if (dashes == 2 && lookup(arguments, name) != NULL && strchr(word, ' ') != word + 2 + strlen(name))
        return true;
    for (const struct flag *const *flag = arguments->flags; *flag != NULL; flag++) {
        if (text_distance((*flag)->name, name) <= 2 ||
            (strlen(name) > 2 && text_starts_with((*flag)->name, name)))
            return error_set(error, ERROR_USAGE, "unknown flag %.*s%s; did you mean --%s?", (int)dashes, word,
                             name, (*flag)->name);
    }
    return error_set(error, ERROR_USAGE, "unknown flag %.*s%s; see `outboxd %s --help`", (int)dashes, word,
                     name, arguments->command->name);
}

/* A wrapper's switches, times and log settings can be overridden. Any other flag says what to act on, and
 * with two values one of them would be passed over in silence. */
static bool may_override(const struct arguments *arguments, struct given given)
{
    const char *earlier = given.flag != NULL ? from_flag(arguments, given.flag) : NULL;
    return unless_empty(earlier) == NULL || strcmp(earlier, given.value) == 0 ||
           (given.flag->traits & FLAG_REPEATS) != 0 || given.flag->argument == NULL ||
           strcmp(given.flag->argument, "DURATION") == 0 || text_starts_with(given.flag->name, "log-");
}

static bool read_flags(struct arguments *arguments, int argc, char **argv, struct error *error)
{
    struct option options[COMMAND_FLAGS_MAX] = {0};
    for (size_t i = 0; arguments->flags[i] != NULL; i++) {
        const struct flag *flag = arguments->flags[i];
        options[i] = (struct option){flag->name,
                                     flag->argument != NULL ? required_argument : optional_argument, NULL, 0};
    }
    opterr = 0;
    optind = 0;
    for (;;) {
        int index = 0;
        const char *word = argv[MAX_OF(optind, 1)];
        int found = getopt_long(argc, argv, "-:h", options, &index);
        if (found == -1)
            break;
        struct given given = {NULL, optarg};
        if (found == 'h' && strcmp(word, "-h") == 0) {
            given = (struct given){find(arguments, "help"), "true"};
        } else if (found != 1) {
            if (!check_spelling(arguments, word, error))
                return false;
            if (found == ':' ||
                (optarg != NULL && optarg == argv[optind - 1] && text_starts_with(optarg, "--")))
                return error_set(error, ERROR_USAGE, "%s needs a value", word);
            given = (struct given){arguments->flags[index], optarg != NULL ? optarg : "true"};
        }
        if (!may_override(arguments, given))
            return error_set(error, ERROR_USAGE, "--%s is given twice, with different values; it takes one",
                             given.flag->name);
        arguments->given[arguments->given_count++] = given;
    }
    while (optind < argc)
        arguments->given[arguments->given_count++] = (struct given){NULL, argv[optind++]};
    return true;
}

static void tidy_variables(const struct arguments *arguments)
{
    /* libpq takes an empty PGSSLMODE, for one, as a wrong value. */
    static const char *const common[] = {"DATABASE_URL",
                                         "NATS_URL",
                                         "PGHOST",
                                         "PGPORT",
                                         "PGDATABASE",
                                         "PGUSER",
                                         "PGSERVICE",
                                         "PGSSLMODE",
                                         "PGCONNECT_TIMEOUT",
                                         "PGTARGETSESSIONATTRS"};
    for (size_t i = 0; i < COUNT_OF(common); i++)
        variables_tidy(common[i], false);
    variables_tidy("PGPASSWORD", true);
    for (const struct flag *const *flag = arguments->flags; *flag != NULL; flag++) {
        char name[FLAG_VARIABLE_SIZE];
        flag_variable(*flag, name);
        if (((*flag)->traits & FLAG_VARIABLE) != 0)
            variables_tidy(name, (*flag)->argument != NULL && strcmp((*flag)->argument, "SECRET") == 0);
    }
}

struct arguments *arguments_parse(const struct command *command, int argc, char **argv, struct error *error)
{
    struct arguments *arguments = memory_zeroed(1, sizeof *arguments);
    arguments->command = command;
    arguments->given = memory_zeroed((size_t)argc, sizeof *arguments->given);
    command_list_flags(command, arguments->flags);
    tidy_variables(arguments);
    if (read_flags(arguments, argc, argv, error))
        return arguments;
    arguments_free(arguments);
    return NULL;
}

void arguments_free(struct arguments *arguments)
{
    free(arguments->given);
    free(arguments);
}
