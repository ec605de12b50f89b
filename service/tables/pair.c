#include "pair.h"

#include "outboxd/base/asset.h"
#include "outboxd/base/json.h"
#include "outboxd/base/memory.h"
#include "statement.h"

#include <stdlib.h>

static void forget_columns(struct side *side)
{
    cJSON_Delete(side->description);
    free(side->columns);
    free(side->text);
    *side = (struct side){.db = side->db, .oid = side->oid, .name = side->name};
}

/* Copies a member's text to *next, and moves that on. */
static const char *keep_text(char **next, const cJSON *item, const char *name)
{
    const char *text = json_text(item, name);
    if (text == NULL)
        return NULL;
    char *kept = *next;
    *next = stpcpy(kept, text) + 1;
    return kept;
}

static size_t count_text(const cJSON *columns)
{
    const cJSON *item, *member;
    size_t bytes = 1;
    cJSON_ArrayForEach (item, columns) {
        cJSON_ArrayForEach (member, item)
            bytes += cJSON_IsString(member) ? strlen(member->valuestring) + 1 : 0;
    }
    return bytes;
}

static struct column read_column(const cJSON *item, char **text)
{
    return (struct column){
        .name = keep_text(text, item, "name"),
        .quoted = keep_text(text, item, "quoted"),
        .type = keep_text(text, item, "type"),
        .exact = keep_text(text, item, "exact"),
        .declared = keep_text(text, item, "declared"),
        .missing = keep_text(text, item, "missing"),
        .operators = keep_text(text, item, "operators"),
        .order = keep_text(text, item, "order"),
        .number = json_int(item, "number"),
        .key_place = (size_t)json_int(item, "key_place"),
        .generated = json_bool(item, "generated"),
        .identity = json_bool(item, "identity"),
        .plain = json_bool(item, "plain"),
    };
}

static bool describe(struct side *side, struct error *error)
{
    struct params params = {0};
    struct buffer sql = {0};
    statement_fill(&sql, "sql/queries/table_describe.sql",
                   (const char *[]){"layout", asset_text("sql/queries/table_layout.sql"), NULL});
    params_int(&params, side->oid);
    cJSON *description = db_take_json(statement_run(side->db, CATALOG_ONLY, sql.data, &params, error));
    buffer_free(&sql);
    if (description == NULL)
        return false;
    forget_columns(side);
    side->description = description;
    const cJSON *columns = json_member(description, "columns");
    side->columns = memory_zeroed((size_t)cJSON_GetArraySize(columns) + 1, sizeof *side->columns);
    char *text = side->text = memory_zeroed(count_text(columns), 1);
    const cJSON *item;
    cJSON_ArrayForEach (item, columns) {
        struct column *column = &side->columns[side->column_count++];
        *column = read_column(item, &text);
        if (column->key_place > KEY_COLUMNS_MAX)
            return error_set(error, ERROR_FAILED, "the key of %s has more than %d columns", side->name.data,
                             KEY_COLUMNS_MAX);
        if (column->key_place > 0) {
            side->key[column->key_place - 1] = column;
            side->key_count++;
        }
    }
    /* As JSON, the columns of some hundred tables would take most of a mirror's memory. */
    cJSON_DeleteItemFromObjectCaseSensitive(description, "columns");
    return true;
}

bool pair_describe_source(struct pair *pair, const cJSON *table, struct error *error)
{
    struct side *source = &pair->source;
    cJSON_Delete(pair->table);
    pair->table = cJSON_Duplicate(table, true);
    source->db = json_bool(table, "captured") ? pair->links->source : pair->links->outbox;
    source->oid = json_int(table, "oid");
    buffer_clear(&source->name);
    buffer_add_text(&source->name, json_text(table, "name"));
    return describe(source, error) &&
           (source->key_count > 0 || error_set(error, ERROR_USAGE, "there is no table %s with a key in %s",
                                               source->name.data, db_describe(source->db)));
}

bool pair_describe_target(struct pair *pair, struct error *error)
{
    if (!describe(&pair->target, error))
        return false;
    return !pair_agrees_on(pair, "identity") ||
           error_set(error, ERROR_USAGE,
                     "%s is the table itself: give another --target-url, or a --target-table",
                     pair->title.data);
}

static bool look_up(struct pair *pair, const char *name, bool typed, struct error *error)
{
    struct params params = {0};
    params_text(&params, name);
    params_bool(&params, typed);
    struct rows *rows =
        db_query(pair->target.db, asset_text("sql/queries/table_find.sql"), &params, DB_TEXT, error);
    if (rows == NULL)
        return error_wrap(error, "cannot look up the copy");
    pair->target.oid = rows_int(rows, 0, 0);
    pair->has_schema = rows_bool(rows, 0, 3);
    buffer_clear(&pair->schema);
    buffer_clear(&pair->target.name);
    buffer_clear(&pair->title);
    buffer_add_text(&pair->schema, rows_text(rows, 0, 1));
    buffer_printf(&pair->target.name, "%s.%s", pair->schema.data, rows_text(rows, 0, 2));
    buffer_printf(&pair->title, "%s in %s", pair->target.name.data, db_describe(pair->target.db));
    rows_free(rows);

    const cJSON *state;
    cJSON_Delete(pair->state);
    pair->state = NULL;
    cJSON_ArrayForEach (state, pair->links->states) {
        if (pair->state == NULL && json_int(state, "oid") == pair->target.oid)
            pair->state = cJSON_Duplicate(state, true);
    }
    return true;
}

static bool is_of_table(const struct pair *pair, const cJSON *state)
{
    return state != NULL && strcmp(json_text(state, "aggregate_type"), pair->aggregate_type.data) == 0;
}

/* Whether a mirror took this copy without --target-table. 0.1.0 did not record that, but then gave the copy
 * the table's name, which is the aggregate type unless the table had been renamed before. */
static bool is_default_copy(const struct pair *pair, const cJSON *state)
{
    if (cJSON_IsBool(json_member(state, "named")))
        return !json_bool(state, "named");
    const char *type = pair->aggregate_type.data;
    for (const char *name = json_text(state, "name"); *name != '\0'; name++) {
        if (*name == *type)
            type++;
        else if (*name != '"')
            return false;
    }
    return *type == '\0';
}

/* A copy is known by its table's aggregate type, so it keeps its name whatever either is renamed to. */
bool pair_find_target(struct pair *pair, struct error *error)
{
    const char *given = pair->options->target_table;
    if (!look_up(pair, given != NULL ? given : pair->source.name.data, given != NULL, error))
        return false;
    if (given != NULL || is_of_table(pair, pair->state))
        return true;
    const cJSON *state;
    cJSON_ArrayForEach (state, pair->links->states) {
        if (is_of_table(pair, state) && is_default_copy(pair, state))
            return look_up(pair, json_text(state, "name"), false, error);
    }
    return true;
}

bool pair_read_state(struct pair *pair, struct error *error)
{
    if (pair->state == NULL)
        return true;
    cJSON *states = cJSON_CreateArray();
    bool read =
        links_add_states(pair->links, json_text(pair->state, "home"), json_bool(pair->state, "current"),
                         json_int(pair->state, "id"), states, error) &&
        (states->child != NULL || error_set(error, ERROR_UNAVAILABLE, "%s is gone", pair->title.data));
    if (read) {
        cJSON_Delete(pair->state);
        pair->state = cJSON_DetachItemFromArray(states, 0);
    }
    cJSON_Delete(states);
    return read;
}

bool pair_open(struct pair *pair, const struct copy_options *options, struct links *links, const cJSON *table,
               struct error *error)
{
    *pair = (struct pair){.options = options, .links = links, .target.db = links->target};
    buffer_add_text(&pair->aggregate_type, json_text(table, "aggregate_type"));
    /* An oid means another table in any other database, and this checks that the source is the right one. */
    if (json_bool(table, "captured")) {
        pair->reread = links_open_reread(links, &options->tables, pair->aggregate_type.data, error);
        if (pair->reread == NULL)
            return false;
    }
    return pair_describe_source(pair, table, error) && pair_find_target(pair, error) &&
           (pair->target.oid == 0 || pair_describe_target(pair, error));
}

void pair_close(struct pair *pair)
{
    forget_columns(&pair->source);
    forget_columns(&pair->target);
    buffer_free(&pair->source.name);
    buffer_free(&pair->target.name);
    buffer_free(&pair->aggregate_type);
    buffer_free(&pair->schema);
    buffer_free(&pair->title);
    reread_close(pair->reread);
    cJSON_Delete(pair->table);
    cJSON_Delete(pair->state);
    *pair = (struct pair){0};
}

struct column *pair_column(const struct side *side, const char *name)
{
    for (size_t i = 0; i < side->column_count; i++) {
        if (strcmp(side->columns[i].name, name) == 0)
            return &side->columns[i];
    }
    return NULL;
}

bool pair_agrees_on(const struct pair *pair, const char *fact)
{
    return strcmp(json_text(pair->source.description, fact), json_text(pair->target.description, fact)) == 0;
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
