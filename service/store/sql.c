/* The embedded SQL files, with their placeholders filled in. */
#include "call.h"

#include "outboxd/base/asset.h"

static void add_filled(struct buffer *out, const char *text, const char *end)
{
    const char *placeholders = asset_text("sql/placeholders.txt");
    for (const char *at; (at = memchr(text, '@', (size_t)(end - text))) != NULL;) {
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
            add_filled(out, line + length + 1, strchrnul(line, '\n'));
        text = at + length;
    }
    buffer_add(out, text, (size_t)(end - text));
}

void sql_add_file(struct buffer *out, const char *path)
{
    const char *text = asset_text(path);
    buffer_add_text(out, "\n");
    add_filled(out, text, text + strlen(text));
}

void sql_add_released(struct buffer *out, const char *text)
{
    for (const char *name; (name = strstr(text, DB_SCHEMA_DEFAULT ".")) != NULL;
         text = name + strlen(DB_SCHEMA_DEFAULT)) {
        buffer_add(out, text, (size_t)(name - text));
        buffer_add_text(out, STORE_SCHEMA);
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
