#include "copy.h"

#include "outboxd/base/text.h"

bool copy_read_options(const struct arguments *arguments, struct copy_options *options, struct error *error)
{
    options->database = arguments_database(arguments);
    options->table = arguments_operand(arguments, 0);
    options->target.timeout_ms = options->database->timeout_ms;
    options->target_table = arguments_text(arguments, "target-table");
    struct buffer url = {0};
    bool read = arguments_secret(arguments, "target-url", &options->target.url, error) &&
                secret_read(&options->target.url, &url, error);
    /* With no URL, libpq would pick a database by its own variables and defaults. */
    bool empty = strspn(buffer_text(&url), TEXT_SPACE) == url.length;
    secret_forget(&url);
    if (read && empty)
        return error_set(error, ERROR_USAGE, "--target-url is needed: the database that holds the copy");
    return read && db_check_config(&options->target, error) &&
           arguments_list(arguments, "ignore-column", COPY_NAMES_MAX, options->ignored, error);
}
