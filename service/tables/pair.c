#include "pair.h"

#include "outboxd/base/asset.h"
#include "outboxd/base/json.h"
#include "outboxd/base/log.h"
#include "outboxd/base/memory.h"
#include "outboxd/store/schema.h"
#include "statement.h"

#include <stdio.h>
#include <stdlib.h>

static bool describe(struct side *side, struct error *error)
{
    struct params params = {0};
    params_int(&params, side->oid);
    struct rows *rows =
        statement_run(side->db, CATALOG_ONLY, asset_text("sql/queries/table_describe.sql"), &params, error);
    if (rows == NULL)
        return false;
    side->shape = rows_json(rows, 0, 0);
    rows_free(rows);
    const cJSON *columns = json_member(side->shape, "columns");
    side->columns = memory_zeroed((size_t)cJSON_GetArraySize(columns) + 1, sizeof *side->columns);
    const cJSON *item;
    cJSON_ArrayForEach (item, columns) {
        int64_t place = json_int(item, "key_place");
        struct column *column = &side->columns[side->column_count++];
        *column = (struct column){
            .name = json_text(item, "name"),
            .quoted = json_text(item, "quoted"),
            .type = json_text(item, "type"),
            .declared = json_text(item, "declared"),
            .operators = json_text(item, "operators"),
            .order = json_text(item, "order"),
            .json = json_bool(item, "json"),
            .array = json_bool(item, "array"),
            .generated = json_bool(item, "generated"),
            .identity = json_bool(item, "identity"),
            .key_place = (size_t)place,
        };
        if (place > KEY_COLUMNS_MAX)
            return error_set(error, ERROR_FAILED, "the key of %s has more than %d columns", side->name.data,
                             KEY_COLUMNS_MAX);
        if (place > 0) {
            side->key[place - 1] = column;
            side->key_count++;
        }
    }
    return true;
}

const struct column *pair_column(const struct side *side, const char *name)
{
    for (size_t i = 0; i < side->column_count; i++) {
        if (strcmp(side->columns[i].name, name) == 0)
            return &side->columns[i];
    }
    return NULL;
}

bool pair_ignores(const struct pair *pair, const char *name)
{
    const char *const *ignored = pair->options->ignored;
    while (*ignored != NULL && strcmp(*ignored, name) != 0)
        ignored++;
    return *ignored != NULL;
}

bool pair_copies(const struct pair *pair, const struct column *column)
{
    const cJSON *name;
    cJSON_ArrayForEach (name, pair->tracked.columns) {
        if (strcmp(name->valuestring, column->name) == 0)
            return !pair_ignores(pair, column->name);
    }
    return false;
}

bool pair_agrees_on(const struct pair *pair, const char *fact)
{
    return strcmp(json_text(pair->source.shape, fact), json_text(pair->target.shape, fact)) == 0;
}

bool pair_sorts_alike(const struct pair *pair)
{
    for (size_t i = 0; i < pair->source.key_count; i++) {
        const struct column *own = pair->source.key[i];
        const struct column *copy = pair->target.key[i];
        if (own->order == NULL || copy->order == NULL || strcmp(own->order, copy->order) != 0 ||
            own->key_place != copy->key_place)
            return false;
    }
    return pair_agrees_on(pair, "hashing");
}

void pair_add_key(struct buffer *out, const struct side *side, const char *prefix)
{
    for (size_t i = 0; i < side->key_count; i++)
        buffer_printf(out, "%s%s%s", i > 0 ? ", " : "", prefix, side->key[i]->quoted);
}

void pair_add_same_key(struct buffer *out, const struct side *side)
{
    for (size_t i = 0; i < side->key_count; i++) {
        const struct column *key = side->key[i];
        /* The column is cast too, since a domain over an enum has no operators. Its index still serves. */
        buffer_printf(out, "%sr.%s::%s OPERATOR(%s.=) c.cell[%zu]::%s", i > 0 ? " AND " : "", key->quoted,
                      key->type, key->operators, i + 1, key->type);
    }
}

static bool open_source(struct pair *pair, struct error *error)
{
    struct side *source = &pair->source;
    source->db = schema_connect(pair->options->database, error);
    if (source->db == NULL ||
        !store_find_tracked(store_on_db(source->db), pair->options->table, &pair->tracked, error))
        return false;
    pair->aggregate_type = pair->tracked.aggregate_type.data;
    source->oid = pair->tracked.oid;
    buffer_add_text(&source->name, pair->tracked.name.data);
    if (!describe(source, error))
        return false;
    for (size_t i = 0; i < source->key_count; i++) {
        if (pair_ignores(pair, source->key[i]->name))
            return error_set(error, ERROR_USAGE, "--ignore-column cannot name %s, which is part of the key",
                             source->key[i]->quoted);
    }
    return true;
}

static bool find_target(struct pair *pair, bool *has_schema, struct error *error)
{
    const char *given = pair->options->target_table;
    struct params params = {0};
    params_text(&params, given != NULL ? given : pair->source.name.data);
    params_bool(&params, given != NULL);
    struct rows *rows =
        db_query(pair->target.db, asset_text("sql/queries/table_find.sql"), &params, DB_TEXT, error);
    if (rows == NULL)
        return error_wrap(error, "cannot look up the copy");
    pair->target.oid = rows_int(rows, 0, 0);
    *has_schema = rows_bool(rows, 0, 3);
    buffer_clear(&pair->schema);
    buffer_clear(&pair->target.name);
    buffer_clear(&pair->title);
    buffer_add_text(&pair->schema, rows_text(rows, 0, 1));
    buffer_printf(&pair->target.name, "%s.%s", pair->schema.data, rows_text(rows, 0, 2));
    buffer_printf(&pair->title, "%s in %s", pair->target.name.data, db_describe(pair->target.db));
    rows_free(rows);
    return true;
}

/* Only columns and key: a default, a constraint or NOT NULL could reject what the table once held. */
static bool create_target(struct pair *pair, bool has_schema, struct error *error)
{
    const struct side *source = &pair->source;
    struct buffer sql = {0};
    if (!has_schema)
        buffer_printf(&sql, "CREATE SCHEMA %s;", pair->schema.data);
    buffer_printf(&sql, "CREATE TABLE %s (", pair->target.name.data);
    for (size_t i = 0; i < source->column_count; i++) {
        if (pair_copies(pair, &source->columns[i]))
            buffer_printf(&sql, "%s %s, ", source->columns[i].quoted, source->columns[i].declared);
    }
    buffer_add_text(&sql, "PRIMARY KEY (");
    pair_add_key(&sql, source, "");
    buffer_add_text(&sql, "))");
    pair->created = db_script(pair->target.db, sql.data, error);
    buffer_free(&sql);
    if (!pair->created)
        return error_wrap(error,
                          "cannot create %s; first create the types that it needs, or the table itself",
                          pair->title.data);
    log_info("created %s", pair->title.data);
    return find_target(pair, &has_schema, error);
}

static bool match_keys(struct pair *pair, struct error *error)
{
    bool same = pair->target.key_count == pair->source.key_count;
    for (size_t i = 0; same && i < pair->source.key_count; i++) {
        pair->target.key[i] = pair_column(&pair->target, pair->source.key[i]->name);
        same = pair->target.key[i] != NULL && pair->target.key[i]->key_place > 0;
    }
    if (same)
        return true;
    struct buffer key = {0};
    pair_add_key(&key, &pair->source, "");
    error_set(error, ERROR_USAGE, "%s must have the primary key (%s), as %s has", pair->title.data,
              buffer_text(&key), pair->source.name.data);
    buffer_free(&key);
    return false;
}

bool pair_open(struct pair *pair, const struct copy_options *options, bool create, struct error *error)
{
    *pair = (struct pair){.options = options};
    if (!open_source(pair, error))
        return false;
    pair->target.db = db_connect(&options->target, error);
    if (pair->target.db == NULL)
        return error_wrap(error, "--target-url");
    bool has_schema = false;
    if (!find_target(pair, &has_schema, error))
        return false;
    if (pair->target.oid == 0 && !create)
        return error_set(
            error, ERROR_USAGE,
            "there is no table %s. `outboxd mirror` creates it, and --target-table names another",
            pair->title.data);
    if ((pair->target.oid == 0 && !create_target(pair, has_schema, error)) || !describe(&pair->target, error))
        return false;
    if (pair_agrees_on(pair, "identity"))
        return error_set(error, ERROR_USAGE,
                         "%s is the tracked table itself: give another --target-url, or a --target-table",
                         pair->title.data);
    db_hide_values(pair->source.db);
    db_hide_values(pair->target.db);
    return match_keys(pair, error);
}

static void close_side(struct side *side)
{
    db_close(side->db);
    buffer_free(&side->name);
    cJSON_Delete(side->shape);
    free(side->columns);
}

void pair_close(struct pair *pair)
{
    close_side(&pair->source);
    close_side(&pair->target);
    store_tracked_free(&pair->tracked);
    buffer_free(&pair->schema);
    buffer_free(&pair->title);
    *pair = (struct pair){0};
}

bool pair_has_state(const struct pair *pair, bool *present, struct error *error)
{
    int64_t count = 0;
    struct params params = {0};
    params_text(&params, pair->schema.data);
    bool asked = db_query_int(pair->target.db, "SELECT count(to_regclass($1 || '.outboxd_mirror_row'))",
                              &params, &count, error);
    *present = count > 0;
    return asked;
}

bool pair_read_cursor(const struct pair *pair, struct saved_cursor *saved, struct error *error)
{
    *saved = (struct saved_cursor){0};
    bool present;
    if (!pair_has_state(pair, &present, error))
        return false;
    if (!present)
        return true;
    struct buffer sql = {0};
    struct params params = {0};
    buffer_printf(&sql,
                  "SELECT id, stream_seq, era, stream, message_id, source, aggregate_type "
                  "FROM %s.outboxd_mirror WHERE target = $1::oid",
                  pair->schema.data);
    params_int(&params, pair->target.oid);
    struct rows *rows = db_query(pair->target.db, sql.data, &params, DB_TEXT, error);
    buffer_free(&sql);
    if (rows == NULL)
        return error_wrap(error, "cannot read the mirror's position");
    if (rows_count(rows) > 0) {
        saved->id = rows_int(rows, 0, 0);
        saved->stream_seq = rows_int(rows, 0, 1);
        saved->era = rows_int(rows, 0, 2);
        snprintf(saved->stream, sizeof saved->stream, "%s", rows_text(rows, 0, 3));
        snprintf(saved->message_id, sizeof saved->message_id, "%s", rows_text(rows, 0, 4));
        snprintf(saved->source, sizeof saved->source, "%s", rows_text(rows, 0, 5));
        snprintf(saved->aggregate_type, sizeof saved->aggregate_type, "%s", rows_text(rows, 0, 6));
    }
    rows_free(rows);
    return true;
}
