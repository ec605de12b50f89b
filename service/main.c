/* Picks the command, and turns its error into the exit code. */
#include "outboxd/base/log.h"
#include "outboxd/base/task.h"
#include "outboxd/base/text.h"
#include "outboxd/cli/command.h"

#include <openssl/crypto.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#define COMMAND(name) extern const struct command command_##name;
#include "commands.inc"
#undef COMMAND

static const struct command *const commands[] = {
#define COMMAND(name) &command_##name,
#include "commands.inc"
    NULL,
};

static const struct command *find_command(const char *name, struct error *error)
{
    const char *near = NULL;
    for (const struct command *const *command = commands; *command != NULL; command++) {
        if (strcmp((*command)->name, name) == 0)
            return *command;
        if (text_distance((*command)->name, name) <= 2)
            near = (*command)->name;
    }
    /* Only the leading word is shown, in case this is a URL with a password. */
    int shown = (int)strcspn(name, ":=");
    if (*name == '-')
        error_set(error, ERROR_USAGE, "the command comes before %.*s; see `outboxd --help`", shown, name);
    else if (near != NULL)
        error_set(error, ERROR_USAGE, "unknown command %.*s; did you mean %s?", shown, name, near);
    else
        error_set(error, ERROR_USAGE, "unknown command %.*s; see `outboxd --help`", shown, name);
    return NULL;
}

static bool show_help(const char *topic, struct error *error)
{
    if (topic == NULL) {
        help_print_overview(commands);
    } else if (strcmp(topic, "--json") == 0) {
        help_print_json(commands);
    } else {
        const struct command *command = find_command(topic, error);
        if (command == NULL)
            return false;
        help_print_command(command);
    }
    return true;
}

static bool run_command(const struct command *command, int argc, char **argv, struct error *error)
{
    struct arguments *arguments = arguments_parse(command, argc, argv, error);
    if (arguments == NULL)
        return false;
    bool succeeded = true;
    if (arguments_switch(arguments, "help")) {
        help_print_command(command);
    } else {
        succeeded = arguments_prepare(arguments, error);
        variables_warn_of_unknown(commands);
        succeeded = succeeded && command->run(arguments, error);
    }
    /* A thread that is still connecting reads its settings from them. */
    if (!task_any_left())
        arguments_free(arguments);
    return succeeded;
}

static bool dispatch(int argc, char **argv, struct error *error)
{
    if (argc < 2) {
        help_print_overview(commands);
        return error_set(error, ERROR_USAGE, "give a command");
    }
    if (strcmp(argv[1], "--version") == 0 || strcmp(argv[1], "version") == 0)
        return puts("outboxd " OUTBOXD_VERSION) >= 0;
    if (strcmp(argv[1], "help") == 0 || strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0)
        return show_help(argv[2], error);
    const struct command *command = find_command(argv[1], error);
    if (command == NULL)
        return false;
    char **words = command_hide_secrets(command, argc - 1, argv + 1);
    bool succeeded = run_command(command, argc - 1, words, error);
    if (!task_any_left())
        command_free_words(words);
    return succeeded;
}

int main(int argc, char **argv)
{
    struct error error = {0};
    signal(SIGPIPE, SIG_IGN);
    db_cancel_on_signals();
    /* At exit nats.c frees a list of OpenSSL's. If libpq used TLS first, OpenSSL would free it again. */
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
    bool succeeded = dispatch(argc, argv, &error);
    if (succeeded && (fflush(stdout) != 0 || ferror(stdout)))
        succeeded = error_set(&error, ERROR_FAILED, "cannot write the result: %m");
    if (!succeeded && error.text[0] != '\0')
        log_error("%s", error.text);
    int code = succeeded ? 0 : error.kind == ERROR_FINDING ? 1 : error.kind == ERROR_USAGE ? 2 : 3;
    if (task_any_left())
        _exit(code);
    return code;
}
