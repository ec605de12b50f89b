#include "selection.h"

#include "outboxd/base/clock.h"
#include "outboxd/base/memory.h"
#include "outboxd/store/schema.h"

#include <regex.h>
#include <stdio.h>
#include <strings.h>

#define COUNT_TIMEOUT_MS (10 * 60 * 1000)

struct db *selection_connect(const struct arguments *arguments, struct error *error)
{
    struct db *db = schema_connect(arguments_database(arguments), error);
    if (db != NULL && !arguments_given(arguments, "database-timeout"))
        db_set_timeout(db, COUNT_TIMEOUT_MS);
    return db;
}

bool selection_aggregate(const struct arguments *arguments, const char **type, const char **id,
                         struct error *error)
{
    *type = arguments_text(arguments, "aggregate-type");
    *id = arguments_text(arguments, "aggregate-id");
    return *id == NULL || *type != NULL ||
           error_set(error, ERROR_USAGE, "--aggregate-id needs --aggregate-type");
}

static bool is_ago(const char *text, int64_t *ago_ms)
{
    char duration[80];
    size_t length = (size_t)snprintf(duration, sizeof duration, "%s", text + (*text == '-'));
    if (length >= sizeof duration)
        return false;
    if (length > 4 && strcasecmp(duration + length - 4, " ago") == 0)
        duration[length - 4] = '\0';
    return clock_parse_duration(duration, ago_ms);
}

static bool matches(const char *text, const char *pattern)
{
    regex_t compiled;
    int failure = regcomp(&compiled, pattern, REG_EXTENDED | REG_ICASE | REG_NOSUB);
    REQUIRE(failure == 0);
    bool found = regexec(&compiled, text, 0, NULL, 0) == 0;
    regfree(&compiled);
    return found;
}

/* Returns the query that reads the time from `params`. Forms that PostgreSQL could misread are
 * rejected here: it would guess at 1/2/2026, and takes UTC+2 for two hours west. */
static const char *plan_time(const char *name, const char *text, struct params *params, struct error *error)
{
    int64_t number;
    if (is_ago(text, &number)) {
        params_int(params, MIN_OF(number, clock_wall_us() / 1000));
        return "SELECT now() - $1 * interval '1 ms'";
    }
    if (matches(text, "^@[0-9]{1,11}([.][0-9]+)?$")) {
        params_text(params, text + 1);
        return "SELECT to_timestamp($1::float8)";
    }
    if (matches(text, "(utc|gmt) ?[+-][0-9]")) {
        error_set(error, ERROR_USAGE, "--%s must give its zone as +02:00 or Europe/Berlin, not as UTC+2",
                  name);
        return NULL;
    }
    if (matches(text, "^([0-9]{4}[-/.][0-9a-z]+[-/.]|[0-9]{8}T|now$|today|yesterday)") ||
        (matches(text, "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec") &&
         matches(text, "[ -][0-9]{4}( |$)"))) {
        params_text(params, text);
        return "SELECT $1::timestamptz";
    }
    error_set(
        error, ERROR_USAGE,
        "--%s must be a time with the year first, such as 2026-01-31T12:00:00Z, a duration such as 90m, "
        "or @ and the seconds since 1970, not \"%.80s\"",
        name, text);
    return NULL;
}

bool selection_time(const struct arguments *arguments, const char *name, struct db *db, int64_t *wall_us,
                    struct error *error)
{
    const char *text = arguments_text(arguments, name);
    if (text == NULL)
        return true;
    struct params params = {0};
    const char *sql = plan_time(name, text, &params, error);
    if (sql == NULL)
        return false;
    struct rows *rows = db_query(db, sql, &params, DB_BINARY, error);
    if (rows == NULL)
        return error_wrap(error, "--%s", name);
    /* At least 1, since callers take 0 as not given. */
    *wall_us = MAX_OF(1, rows_time_us(rows, 0, 0));
    rows_free(rows);
    return true;
}
