/* The embedded SQL files, with their placeholders filled in. */
#include "call.h"

#include "outboxd/base/asset.h"

void sql_add_file(struct buffer *out, const char *path)
{
    const char *placeholders = asset_text("sql/placeholders.txt");
    const char *text = asset_text(path);
    buffer_add_text(out, "\n");
    for (const char *at; (at = strchr(text, '@')) != NULL;) {
        buffer_add(out, text, (size_t)(at - text));
        size_t length = strspn(at + 1, "abcdefghijklmnopqrstuvwxyz_") + 2;
        const char *line = at[length - 1] == '@' && length > 2
                               ? memmem(placeholders, strlen(placeholders), at, length)
                               : NULL;
        if (line == NULL)
            buffer_add(out, at, length = 1);
        else if (strncmp(at, "@schema@", length) == 0)
            buffer_add_text(out, STORE_SCHEMA);
        else
            buffer_add(out, line + length + 1, strcspn(line + length + 1, "\n"));
        text = at + length;
    }
    buffer_add_text(out, text);
}

cJSON *sql_query_file(struct db *db, const char *path, struct error *error)
{
    struct buffer sql = {0};
    sql_add_file(&sql, path);
    cJSON *json = db_query_json(db, sql.data, NULL, error);
    buffer_free(&sql);
    return json;
}
