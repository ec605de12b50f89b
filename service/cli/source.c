#include "source.h"

#include "outboxd/base/text.h"

bool source_read_config(const struct arguments *arguments, struct db_config *source, bool *given,
                        struct error *error)
{
    const struct db_config *outbox = arguments_database(arguments);
    *source = (struct db_config){.timeout_ms = outbox->timeout_ms, .reads_only = true};
    const char *file = arguments_text(arguments, "source-password-file");
    source->password =
        (struct secret){.flag = "source-password", .file = file != NULL && *file != '\0' ? file : NULL};
    struct buffer url = {0};
    bool read = arguments_secret(arguments, "source-url", &source->url, error) &&
                secret_read(&source->url, &url, error);
    /* With no URL, libpq would pick a database by its own variables and defaults. */
    *given = strspn(buffer_text(&url), TEXT_SPACE) < url.length;
    secret_forget(&url);
    return read && (!*given || db_check_config(source, error));
}
