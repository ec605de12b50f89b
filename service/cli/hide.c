/* Takes secrets out of the command line that `ps` shows. */
#include "outboxd/cli/command.h"

#include "outboxd/base/memory.h"
#include "outboxd/base/text.h"

#include <stdlib.h>

/* The value that argv[0] gives to this flag, by itself or through the next word; or NULL. */
static char *value_of(const struct flag *flag, char **argv)
{
    if (flag->argument == NULL || !text_starts_with(argv[0], "--") ||
        !text_starts_with(argv[0] + 2, flag->name))
        return NULL;
    char *rest = argv[0] + 2 + strlen(flag->name);
    return *rest == '=' ? rest + 1 : *rest == '\0' ? argv[1] : NULL;
}

/* A URL without a login or parameters is left visible, since it helps to tell processes apart. */
static bool is_secret(const struct flag *flag, const char *value)
{
    return strcmp(flag->argument, "SECRET") == 0 ||
           (text_starts_with(flag->argument, "URL") && strpbrk(value, "@=") != NULL);
}

char **command_hide_secrets(const struct command *command, int argc, char **argv)
{
    char **copy = memory_zeroed((size_t)argc + 1, sizeof *copy);
    for (int i = 0; i < argc; i++)
        copy[i] = memory_copy_text(argv[i]);
    const struct flag *flags[COMMAND_FLAGS_MAX];
    command_list_flags(command, flags);
    for (char **word = argv; *word != NULL; word++) {
        for (const struct flag *const *flag = flags; *flag != NULL; flag++) {
            char *value = value_of(*flag, word);
            if (value != NULL && is_secret(*flag, value)) {
                size_t length = strlen(value);
                memset(value, '\0', length);
                memset(value, '*', MIN_OF(length, (size_t)3));
            }
        }
    }
    return copy;
}

void command_free_words(char **words)
{
    for (char **word = words; *word != NULL; word++)
        free(*word);
    free((void *)words);
}
