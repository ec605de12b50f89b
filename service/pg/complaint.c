/* From PostgreSQL's errors and notices to our text. Their detail and context can hold row values, and
 * are never used. On a connection that handles rows, so can the message and the hint. */
#include "wire.h"

#include "outboxd/base/log.h"
#include "outboxd/base/memory.h"
#include "outboxd/base/text.h"

#include <stdio.h>

#define OWN_PREFIX "outbox: "

static const char *field(const PGresult *result, int code)
{
    const char *text = PQresultErrorField(result, code);
    return text != NULL ? text : "";
}

static bool is_ours(const PGresult *result)
{
    return text_starts_with(field(result, PG_DIAG_MESSAGE_PRIMARY), OWN_PREFIX);
}

/* Whether the message is known to name only objects and limits. */
static bool is_free_of_values(const PGresult *result, const char *schema)
{
    static const char *const plain[] = {"08", "0A", "21", "23", "25",    "28",    "40",    "53",
                                        "54", "55", "57", "58", "42501", "42804", "42809", "42P10"};
    const char *sqlstate = field(result, PG_DIAG_SQLSTATE);
    if (is_ours(result))
        return true;
    /* A trigger in a procedural language can raise any text under any code. */
    if (text_starts_with(field(result, PG_DIAG_SOURCE_FILE), "pl"))
        return false;
    for (size_t i = 0; i < COUNT_OF(plain); i++) {
        if (text_starts_with(sqlstate, plain[i]))
            return true;
    }
    char own_function[DB_SCHEMA_MAX + 3];
    snprintf(own_function, sizeof own_function, " %s.", schema);
    /* An object that our own statement or function lacks. Elsewhere these codes also come from values,
     * as of the types regclass and tsvector. */
    return (text_starts_with(sqlstate, "42") || strcmp(sqlstate, "3F000") == 0) &&
           strcmp(sqlstate, "42601") != 0 &&
           (*field(result, PG_DIAG_STATEMENT_POSITION) != '\0' ||
            (*field(result, PG_DIAG_INTERNAL_POSITION) != '\0' &&
             strstr(field(result, PG_DIAG_CONTEXT), own_function) != NULL));
}

static void add_without_values(struct buffer *text, const PGresult *result)
{
    static const struct {
        const char *sqlstate, *meaning;
    } meanings[] = {
        {"22001", "a value is too long for its column's type"},
        {"22003", "a number is out of range for its column's type"},
        {"22P05", "a character does not exist in the database's encoding"},
        {"22", "a value is not valid for its column's type"},
        {"P0", "a trigger or function raised an error"},
        {"", "a statement failed"},
    };
    const char *sqlstate = field(result, PG_DIAG_SQLSTATE);
    size_t i = 0;
    while (!text_starts_with(sqlstate, meanings[i].sqlstate))
        i++;
    buffer_printf(text, "%s (SQLSTATE %s). PostgreSQL's own log has its message, which can hold row values",
                  meanings[i].meaning, sqlstate);
}

void complaint_to_error(const PGresult *result, const char *schema, bool hide_values, struct error *error)
{
    const char *sqlstate = field(result, PG_DIAG_SQLSTATE);
    const char *message = field(result, PG_DIAG_MESSAGE_PRIMARY);
    const char *hint = field(result, PG_DIAG_MESSAGE_HINT);
    if (*sqlstate == '\0') {
        conninfo_fail(error, ERROR_FAILED, PQresultErrorMessage(result));
        return;
    }
    enum error_kind kind = text_starts_with(sqlstate, "22") ? ERROR_USAGE
                           : strcmp(sqlstate, "42501") == 0 ? ERROR_DENIED
                                                            : ERROR_FAILED;
    if (*hint == '\0' && kind == ERROR_DENIED && strstr(message, "database") == NULL)
        hint = "The outbox's owner gives access with: outboxd migrate --grant ROLE=LEVEL, where LEVEL is "
               "publisher for `run` and operator for the other commands";
    struct buffer text = {0};
    if (hide_values && !is_free_of_values(result, schema))
        add_without_values(&text, result);
    else
        buffer_printf(&text, "%s%s%s", message + (is_ours(result) ? strlen(OWN_PREFIX) : 0),
                      *hint != '\0' ? ". " : "", hint);
    error_set(error, kind, "%s", text.data);
    snprintf(error->sqlstate, sizeof error->sqlstate, "%s", sqlstate);
    buffer_free(&text);
}

bool complaint_is_unconfirmed_commit(const PGresult *notice)
{
    /* The text is translated, and the code is that of any warning. */
    return strcmp(field(notice, PG_DIAG_SOURCE_FUNCTION), "SyncRepWaitForLSN") == 0;
}

void complaint_log_notice(const PGresult *notice, const char *schema, bool hide_values)
{
    enum log_level level =
        strcmp(field(notice, PG_DIAG_SEVERITY_NONLOCALIZED), "WARNING") == 0 ? LOG_WARN : LOG_DEBUG;
    if (hide_values && !is_free_of_values(notice, schema))
        log_write(level, "PostgreSQL sent a notice (SQLSTATE %s), which is not shown: it can hold row values",
                  field(notice, PG_DIAG_SQLSTATE));
    else
        log_write(level, "PostgreSQL says: %s", field(notice, PG_DIAG_MESSAGE_PRIMARY));
}
