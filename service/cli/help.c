/* Help, from the commands' declarations. */
#include "outboxd/cli/command.h"

#include "outboxd/base/json.h"

#include <stdio.h>

void help_print_overview(const struct command *const *commands)
{
    puts("outboxd publishes the events that applications commit in PostgreSQL to NATS JetStream.\n"
         "\n"
         "Usage: outboxd COMMAND [FLAGS]\n"
         "\n"
         "Commands:");
    for (; *commands != NULL; commands++)
        printf("  %-10s %s\n", (*commands)->name, (*commands)->summary);
    puts("\n"
         "Examples:\n"
         "  export DATABASE_URL=postgresql://app@localhost/app NATS_URL=nats://localhost:4222\n"
         "  outboxd migrate\n"
         "  outboxd run &\n"
         "  psql \"$DATABASE_URL\" -c \"SELECT outbox.emit('order', 42, 'placed', '{}')\"\n"
         "  outboxd tail --all\n"
         "\n"
         "`outboxd COMMAND --help` describes a command; `outboxd --version` prints the version.\n"
         "Exit codes: 0 fine, 1 a check found a problem, 2 wrong usage or settings, 3 the work could not be "
         "done.");
}

void help_print_command(const struct command *command)
{
    printf("%s.\n\nUsage: outboxd %s%s%s [FLAGS]\n", command->summary, command->name,
           command->operands != NULL ? " " : "", command->operands != NULL ? command->operands : "");
    if (command->details != NULL)
        printf("\n%s\n", command->details);
    puts("\nExamples:");
    for (const char *line = command->examples; *line != '\0'; line += *line == '\n') {
        int length = (int)strcspn(line, "\n");
        printf("  %.*s\n", length, line);
        line += length;
    }
    puts("\nFlags (those with * are also variables: --log-level is OUTBOXD_LOG_LEVEL):");
    const struct flag *flags[COMMAND_FLAGS_MAX];
    command_list_flags(command, flags);
    for (const struct flag *const *entry = flags; *entry != NULL; entry++) {
        const struct flag *flag = *entry;
        char usage[96];
        snprintf(usage, sizeof usage, "--%s %s", flag->name, flag->argument != NULL ? flag->argument : "");
        printf("%c %-30s %s", (flag->traits & FLAG_VARIABLE) != 0 ? '*' : ' ', usage, flag->help);
        if (flag->fallback != NULL)
            printf(" (default %s)", flag->fallback);
        puts((flag->traits & FLAG_REPEATS) != 0 ? " (may be repeated)" : "");
    }
}

static cJSON *describe_flag(const struct flag *flag)
{
    char variable[FLAG_VARIABLE_SIZE];
    flag_variable(flag, variable);
    cJSON *item = cJSON_CreateObject();
    json_add_text(item, "name", flag->name);
    json_add_text(item, "argument", flag->argument);
    json_add_text(item, "default", flag->fallback);
    json_add_text(item, "variable", (flag->traits & FLAG_VARIABLE) != 0 ? variable : NULL);
    cJSON_AddBoolToObject(item, "repeats", (flag->traits & FLAG_REPEATS) != 0);
    json_add_text(item, "help", flag->help);
    return item;
}

void help_print_json(const struct command *const *commands)
{
    cJSON *root = cJSON_CreateObject();
    json_add_text(root, "version", OUTBOXD_VERSION);
    cJSON *list = cJSON_AddArrayToObject(root, "commands");
    for (; *commands != NULL; commands++) {
        cJSON *item = cJSON_CreateObject();
        cJSON_AddItemToArray(list, item);
        json_add_text(item, "name", (*commands)->name);
        json_add_text(item, "operands", (*commands)->operands);
        json_add_text(item, "summary", (*commands)->summary);
        json_add_text(item, "details", (*commands)->details);
        json_add_text(item, "examples", (*commands)->examples);
        cJSON *described = cJSON_AddArrayToObject(item, "flags");
        const struct flag *flags[COMMAND_FLAGS_MAX];
        command_list_flags(*commands, flags);
        for (const struct flag *const *flag = flags; *flag != NULL; flag++)
            cJSON_AddItemToArray(described, describe_flag(*flag));
    }
    json_print_line(root);
}
