#include "outboxd/store/outboxes.h"

#include "call.h"
#include "outboxd/base/asset.h"
#include "outboxd/base/memory.h"

#include <stdlib.h>

bool pattern_is_name(const char *pattern)
{
    return strchr(pattern, '*') == NULL;
}

static bool are_names(const char *const *patterns)
{
    while (*patterns != NULL && pattern_is_name(*patterns))
        patterns++;
    return *patterns == NULL;
}

static bool are_many(const char *const *patterns)
{
    return !are_names(patterns) || (patterns[0] != NULL && patterns[1] != NULL);
}

bool patterns_are_many(const struct outbox_patterns *patterns)
{
    return are_many(patterns->schemas) || are_many(patterns->databases);
}

bool patterns_name_all_databases(const struct outbox_patterns *patterns)
{
    return are_names(patterns->databases);
}

static void add_like_patterns(struct params *params, const char *const *patterns)
{
    struct param *array = params_array(params, ARRAY_TEXT);
    struct buffer like = {0};
    for (; *patterns != NULL; patterns++) {
        buffer_clear(&like);
        for (const char *c = *patterns; *c != '\0'; c++)
            buffer_printf(&like, "%s%c", strchr("\\%_", *c) != NULL ? "\\" : "", *c == '*' ? '%' : *c);
        array_add_bytes(array, buffer_text(&like), like.length);
    }
    buffer_free(&like);
}

static cJSON *ask(struct store store, const char *path, struct params *params, struct error *error)
{
    const char *sql = asset_text(path);
    return db_take_json(store.async != NULL ? async_db_ask(store.async, sql, params, error)
                                            : db_query(store.db, sql, params, DB_BINARY, error));
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Frees `found`, and returns its names and those among the patterns, sorted and each once. */
static cJSON *merge(cJSON *found, const char *const *patterns, bool (*is_wanted)(const char *))
{
    if (found == NULL)
        return NULL;
    const char **names = memory_zeroed((size_t)cJSON_GetArraySize(found) + PATTERNS_MAX, sizeof *names);
    size_t count = 0;
    const cJSON *item;
    cJSON_ArrayForEach (item, found)
        names[count++] = item->valuestring;
    for (; *patterns != NULL; patterns++) {
        if (pattern_is_name(*patterns))
            names[count++] = *patterns;
    }
    qsort((void *)names, count, sizeof *names, compare_names);
    cJSON *merged = cJSON_CreateArray();
    for (size_t i = 0; i < count; i++) {
        if ((i == 0 || strcmp(names[i], names[i - 1]) != 0) && (is_wanted == NULL || is_wanted(names[i])))
            cJSON_AddItemToArray(merged, cJSON_CreateString(names[i]));
    }
    free((void *)names);
    cJSON_Delete(found);
    return merged;
}

cJSON *store_find_databases(struct store store, const struct outbox_patterns *patterns, struct error *error)
{
    if (patterns_name_all_databases(patterns))
        return merge(cJSON_CreateArray(), patterns->databases, NULL);
    struct params params = {0};
    add_like_patterns(&params, patterns->databases);
    return merge(ask(store, "sql/queries/find_databases.sql", &params, error), patterns->databases, NULL);
}

static bool can_be_outbox(const char *schema)
{
    struct error ignored;
    return db_check_schema(schema, &ignored);
}

cJSON *store_find_schemas(struct store store, const struct outbox_patterns *patterns, const char *database,
                          struct error *error)
{
    static const char *const none[] = {NULL};
    bool expected = database == NULL || patterns->installs;
    for (const char *const *pattern = patterns->databases; *pattern != NULL && !expected; pattern++)
        expected = strcmp(*pattern, database) == 0;
    struct params params = {0};
    add_like_patterns(&params, patterns->schemas);
    params_bool(&params, patterns->installs);
    return merge(ask(store, "sql/queries/find_schemas.sql", &params, error),
                 expected ? patterns->schemas : none, can_be_outbox);
}

void store_start_watch(struct async_db *async, const char *const *schemas, size_t count, async_db_done *done,
                       void *argument)
{
    struct buffer sql = {0};
    buffer_add_text(&sql, "SELECT pg_catalog.json_build_object('positions', ARRAY[");
    for (size_t i = 0; i < count; i++) {
        buffer_add_text(&sql, i > 0 ? ", " : "");
        buffer_add_text(&sql, schemas[i]);
        buffer_add_text(&sql, "._last_position()");
    }
    buffer_add_text(&sql, "], 'running', ARRAY(SELECT x::pg_catalog.text::bigint "
                          "FROM pg_catalog.pg_snapshot_xip(pg_catalog.pg_current_snapshot()) x))");
    async_db_call(async, sql.data, NULL, done, argument);
    buffer_free(&sql);
}
