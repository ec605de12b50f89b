#include "statement.h"

#include "outboxd/base/asset.h"
#include "outboxd/base/memory.h"
#include "outboxd/store/store.h"

struct rows *statement_run(struct db *db, const char *settings, const char *sql, struct params *params,
                           struct error *error)
{
    struct buffer opening = {0};
    buffer_printf(&opening, "%s%s", asset_text("sql/queries/table_begin.sql"), settings);
    struct rows *rows = db_script(db, opening.data, error) ? db_query(db, sql, params, DB_TEXT, error) : NULL;
    buffer_free(&opening);
    if (params != NULL)
        params_free(params);
    if (rows != NULL && db_script(db, "COMMIT", error))
        return rows;
    struct error ignored;
    db_script(db, "ROLLBACK", &ignored);
    rows_free(rows);
    return NULL;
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
