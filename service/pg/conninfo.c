/* From settings to a libpq connection, without ever showing a password. */
#include "outboxd/base/memory.h"
#include "outboxd/base/text.h"
#include "tls.h"
#include "url_parameters.h"
#include "wire.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

static void add_user_part(struct buffer *out, const char *text, const char *end)
{
    for (; text < end; text++) {
        bool escape = *text == '%' && end - text > 2 && isxdigit((unsigned char)text[1]) &&
                      isxdigit((unsigned char)text[2]) && (text[1] != '0' || text[2] != '0');
        if (escape || isalnum((unsigned char)*text))
            buffer_add(out, text, 1);
        else
            text_add_percent(out, (unsigned char)*text);
    }
}

/* Such as postgres, postgresql+asyncpg, postgis, or a framework's own word for the same. */
static bool is_scheme(const char *text)
{
    static const char *const starts[] = {"postg", "pgsql:", "psql:", "pg:", "ecto:"};
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        if (strncasecmp(text, starts[i], strlen(starts[i])) == 0)
            return true;
    }
    return false;
}

void db_normalize_url(const char *url, struct buffer *out)
{
    url += strspn(url, TEXT_SPACE);
    const char *scheme = url + (strncasecmp(url, "jdbc:", 5) == 0    ? 5
                                : strncasecmp(url, "r2dbc:", 6) == 0 ? 6
                                                                     : 0);
    const char *rest = scheme + strcspn(scheme, ": =");
    if (!is_scheme(scheme) || !text_starts_with(rest, "://")) {
        buffer_add_text(out, url);
        return;
    }
    rest += 3;
    buffer_add_text(out, "postgresql://");
    const char *at = memrchr(rest, '@', (size_t)(url_find_query(rest) - rest));
    const char *user_end = rest + strcspn(rest, ":/");
    if (at != NULL && (user_end > at || *user_end == ':')) {
        add_user_part(out, rest, MIN_OF(user_end, at));
        if (user_end < at) {
            buffer_add_text(out, ":");
            add_user_part(out, user_end + 1, at);
        }
        rest = at;
    }
    text_add_trimmed(out, rest, TEXT_SPACE);
}

bool conninfo_fail(struct error *error, enum error_kind kind, const char *message)
{
    struct buffer line = {0};
    for (const char *from = message; *from != '\0'; from++) {
        size_t spaces = strspn(from, TEXT_SPACE);
        if (spaces == 0) {
            buffer_add(&line, from, 1);
            continue;
        }
        if (from[spaces] != '\0' && line.length > 0)
            buffer_add_text(&line, *from == '\n' && strchr(".?:", from[-1]) == NULL ? ". " : " ");
        from += spaces - 1;
    }
    error_set(error, kind, "%s", buffer_text(&line));
    buffer_free(&line);
    return false;
}

/* A password that has slipped into another part would be shown when the connection fails. */
static bool check_parts(const char *flag, const PQconninfoOption *options, struct error *error)
{
    for (const PQconninfoOption *option = options; option->keyword != NULL; option++) {
        if (option->val == NULL || strstr(option->keyword, "password") != NULL)
            continue;
        if (strcasestr(option->val, "password=") != NULL || strcasestr(option->val, "pwd=") != NULL)
            return error_set(
                error, ERROR_USAGE,
                "--%s: the password has become part of `%s`. Give each keyword a value, with spaces "
                "between them; in a URL, parameters follow a ?",
                flag, option->keyword);
        if (strcmp(option->keyword, "port") == 0 && option->val[strspn(option->val, "0123456789, ")] != '\0')
            return error_set(error, ERROR_USAGE,
                             "--%s has a port that is not a number; a URL's password is followed by @host",
                             flag);
    }
    return true;
}

/* libpq quotes the part that it stumbled on, which may be a piece of the password. A name is safe in a
 * keyword string before the password. */
static void hide_quoted(char *message, const char *url)
{
    char *quote = strchr(message, '"');
    if (quote != NULL && text_starts_with(quote, "\"=\""))
        quote = strchr(quote + 3, '"');
    if (quote == NULL || strlen(quote) <= 3)
        return;
    const char *password = strcasestr(url, "password");
    size_t before = password != NULL ? (size_t)(password - url) : strlen(url);
    if (!text_starts_with(message, "invalid connection option") ||
        memmem(url, before, quote + 1, strcspn(quote + 1, "\"")) == NULL)
        memcpy(quote, "...", 4);
}

static bool check_url(const char *flag, const char *url, struct error *error)
{
    if (*url == '"' || *url == '\'')
        return error_set(error, ERROR_USAGE, "--%s starts with a quotation mark; leave the quotes out", flag);
    if (*url != '\0' && !text_starts_with(url, "postgresql://") &&
        (strchr(url, '=') == NULL || strcspn(url, ":") < strcspn(url, "=")))
        return error_set(error, ERROR_USAGE,
                         "--%s must be a URL such as postgresql://user:password@host:5432/database, or a "
                         "keyword string such as 'host=db dbname=app'",
                         flag);
    if ((strncasecmp(url, "Host=", 5) == 0 || strncasecmp(url, "Server=", 7) == 0) &&
        url[strcspn(url, "; ")] == ';')
        return error_set(
            error, ERROR_USAGE,
            "--%s is a .NET connection string. Give a URL, or keywords with spaces between them, "
            "such as 'host=db dbname=app user=app'",
            flag);
    char *message = NULL;
    PQconninfoOption *options = PQconninfoParse(url, &message);
    if (options != NULL) {
        bool fine = check_parts(flag, options, error);
        PQconninfoFree(options);
        return fine;
    }
    if (message != NULL)
        hide_quoted(message, url);
    conninfo_fail(error, ERROR_USAGE, message != NULL ? message : "out of memory");
    PQfreemem(message);
    return error_wrap(error, "--%s cannot be read", flag);
}

static PGconn *open_connection(const struct db_config *config, const char *url, const char *password,
                               const struct tls_choice *tls)
{
    const char *wanted = !config->reads_only ? "read-write" : strchr(url, ',') != NULL ? "primary" : "any";
    /* What comes before dbname is a default that the URL may change; what comes after it is fixed.
     * libpq passes over NULL and empty values. */
    const char *const options[][2] = {
        {"fallback_application_name", "outboxd"},
        {"connect_timeout", getenv("PGCONNECT_TIMEOUT") == NULL ? "3" : NULL},
        {"target_session_attrs", getenv("PGTARGETSESSIONATTRS") == NULL ? wanted : NULL},
        {"dbname", url},
        {"password", password},
        {"client_encoding", "UTF8"},
        {"sslmode", tls->mode},
        {"sslrootcert", tls->root},
        {"dbname", config->database},
        {"replication", config->replication ? "database" : NULL},
    };
    const char *keywords[COUNT_OF(options) + 1] = {0};
    const char *values[COUNT_OF(options) + 1] = {0};
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        keywords[i] = options[i][0];
        values[i] = options[i][1];
    }
    return PQconnectdbParams(keywords, values, 1);
}

PGconn *conninfo_connect(const struct db_config *config, bool dry, struct error *error)
{
    struct buffer typed = {0};
    struct buffer url = {0};
    struct buffer password = {0};
    struct tls_choice tls;
    PGconn *connection = NULL;
    error->kind = ERROR_NONE;
    if (secret_read(&config->url, &typed, error) && secret_read(&config->password, &password, error)) {
        db_normalize_url(buffer_text(&typed), &url);
        if (url_translate_parameters(&url, config->url.flag, error) &&
            check_url(config->url.flag, buffer_text(&url), error) &&
            tls_choose(buffer_text(&url), config->least_sslmode, &tls, error) && !dry) {
            connection = open_connection(config, buffer_text(&url), buffer_text(&password), &tls);
            if (PQstatus(connection) != CONNECTION_OK) {
                conninfo_fail(error, ERROR_UNAVAILABLE, PQerrorMessage(connection));
                error_wrap(error, "cannot connect to PostgreSQL%s",
                           url.length > 0 ? secret_space_note(&password)
                                          : " (no --database-url or DATABASE_URL was given)");
                PQfinish(connection);
                connection = NULL;
            }
        }
    }
    if (error->kind == ERROR_USAGE)
        secret_name_origin(&config->url, error);
    secret_forget(&typed);
    secret_forget(&url);
    secret_forget(&password);
    return connection;
}
