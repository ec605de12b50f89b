#include "copy.h"

#include "outboxd/base/text.h"

static void print_result(const void *argument, cJSON *result)
{
    const struct table_command *command = argument;
    arguments_print(command->arguments, result, command->print);
}

bool copy_read_tables(struct table_command *command, struct table_choice *choice, struct error *error)
{
    const struct arguments *arguments = command->arguments;
    if (arguments_switch(arguments, "all") == (arguments_operand(arguments, 0) != NULL))
        return error_set(error, ERROR_USAGE, "too %s arguments: give either TABLE, once or more, or --all",
                         arguments_switch(arguments, "all") ? "many" : "few");
    bool has_source = false;
    if (!source_read_config(arguments, &command->source, &has_source, error))
        return false;
    choice->database = arguments_database(arguments);
    choice->source = has_source ? &command->source : NULL;
    choice->take_result = print_result;
    choice->argument = command;
    for (size_t i = 0; i < TABLES_MAX && (i == 0 || choice->names[i - 1] != NULL); i++)
        choice->names[i] = arguments_operand(arguments, i);
    return true;
}

static bool read_target(const struct arguments *arguments, struct db_config *target, struct error *error)
{
    const char *file = arguments_text(arguments, "target-password-file");
    target->timeout_ms = arguments_database(arguments)->timeout_ms;
    target->password =
        (struct secret){.flag = "target-password", .file = file != NULL && *file != '\0' ? file : NULL};
    struct buffer url = {0};
    bool read = arguments_secret(arguments, "target-url", &target->url, error) &&
                secret_read(&target->url, &url, error);
    /* With no URL, libpq would pick a database by its own variables and defaults. */
    bool empty = strspn(buffer_text(&url), TEXT_SPACE) == url.length;
    secret_forget(&url);
    if (read && empty)
        return error_set(error, ERROR_USAGE, "--target-url is needed: the database that holds the copy");
    return read && db_check_config(target, error);
}

bool copy_read_options(struct table_command *command, struct copy_options *options, struct error *error)
{
    const struct arguments *arguments = command->arguments;
    if (!copy_read_tables(command, &options->tables, error) ||
        !read_target(arguments, &options->target, error) ||
        !arguments_list(arguments, "ignore-column", COPY_NAMES_MAX, options->ignored, error) ||
        !arguments_list(arguments, "rename-column", COPY_NAMES_MAX, options->renamed, error))
        return false;
    for (const char *const *rename = options->renamed; *rename != NULL; rename++) {
        const char *equals = strchr(*rename, '=');
        if (equals == NULL || equals == *rename || equals[1] == '\0')
            return error_set(error, ERROR_USAGE, "--rename-column takes OLD=NEW");
    }
    options->target_table = arguments_text(arguments, "target-table");
    return options->target_table == NULL ||
           (options->tables.names[0] != NULL && options->tables.names[1] == NULL) ||
           error_set(
               error, ERROR_USAGE,
               "--target-table goes with one table. To give one of several copies another name, rename it");
}
