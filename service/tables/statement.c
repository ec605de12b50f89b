#include "statement.h"

#include "outboxd/base/asset.h"
#include "outboxd/base/memory.h"
#include "outboxd/store/store.h"

bool statement_begin(struct db *db, const char *settings, struct error *error)
{
    struct buffer opening = {0};
    buffer_printf(&opening, "%s%s", asset_text("sql/queries/table_begin.sql"), settings);
    bool begun = db_script(db, opening.data, error);
    buffer_free(&opening);
    return begun;
}

bool statement_end(struct db *db, bool fine, struct error *error)
{
    if (fine && db_script(db, "COMMIT", error))
        return true;
    struct error ignored;
    db_script(db, "ROLLBACK", &ignored);
    return false;
}

struct rows *statement_run(struct db *db, const char *settings, const char *sql, struct params *params,
                           struct error *error)
{
    struct rows *rows =
        statement_begin(db, settings, error) ? db_query(db, sql, params, DB_TEXT, error) : NULL;
    if (params != NULL)
        params_free(params);
    if (statement_end(db, rows != NULL, error))
        return rows;
    rows_free(rows);
    return NULL;
}

void statement_add_quoted(struct buffer *out, const char *text, char quote)
{
    buffer_add(out, &quote, 1);
    for (; *text != '\0'; text++) {
        buffer_add(out, text, 1);
        buffer_add(out, text, *text == quote);
    }
    buffer_add(out, &quote, 1);
}

void statement_fill(struct buffer *out, const char *path, const char *const *names)
{
    struct buffer file = {0};
    sql_add_file(&file, path);
    const char *rest = file.data;
    for (const char *open; (open = strstr(rest, "{{")) != NULL;) {
        const char *name = open + 2;
        size_t length = strcspn(name, "}");
        const char *const *entry = names;
        while (entry[0] != NULL && (strlen(entry[0]) != length || memcmp(entry[0], name, length) != 0))
            entry += 2;
        REQUIRE(entry[0] != NULL);
        buffer_add(out, rest, (size_t)(open - rest));
        buffer_add_text(out, entry[1]);
        rest = name + length + 2;
    }
    buffer_add_text(out, rest);
    buffer_free(&file);
}

bool statement_lost_race(const struct error *error)
{
    return error_is_sqlstate(error, "55P03") || error_is_sqlstate(error, "40001") ||
           error_is_sqlstate(error, "40P01");
}
