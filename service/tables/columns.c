/* A name says little: a table's column can be renamed, and its name given to another. So the mirror stores,
 * for each column of the copy, a binding:
 *
 *   number, name   of the copy's column. The number counts while the copy has the same oid, which a restore
 * changes. wanted         the name that the table last asked for renaming       the copy's column is still to
 * get that. Otherwise another name is the user's choice. numbers        of the table's column, under each
 * token that the table has had left           the table no longer publishes it
 */
#include "columns.h"

#include "outboxd/base/json.h"

enum {
    TOKENS_MAX = 16,
};

/* Whether `given`, of this length, is the column's name, alone or after the table's. */
static bool names_column(const struct pair *pair, const char *given, size_t length, const char *name)
{
    const struct buffer *table = &pair->aggregate_type;
    size_t own = strlen(name);
    if (length < own || memcmp(given + length - own, name, own) != 0)
        return false;
    if (length == own)
        return true;
    size_t before = length - own - 1;
    if (given[before] != '.' || before > table->length)
        return false;
    const char *tail = table->data + table->length - before;
    return memcmp(tail, given, before) == 0 && (tail == table->data || tail[-1] == '.');
}

bool columns_is_ignored(const struct pair *pair, const char *name)
{
    const char *const *ignored = pair->options->ignored;
    while (*ignored != NULL && !names_column(pair, *ignored, strlen(*ignored), name))
        ignored++;
    return *ignored != NULL;
}

const char *columns_renamed(const struct pair *pair, const char *name)
{
    for (const char *const *rename = pair->options->renamed; *rename != NULL; rename++) {
        size_t length = strcspn(*rename, "=");
        if (names_column(pair, *rename, length, name))
            return *rename + length + 1;
    }
    return name;
}

const char *columns_token(const struct pair *pair)
{
    const char *token = json_text(json_member(pair->table, "shape"), "table");
    return token != NULL ? token : "";
}

int64_t columns_number(const struct column *own, const char *token)
{
    return json_int(json_member(own->binding, "numbers"), token);
}

static bool is_published(const struct pair *pair, const struct column *column)
{
    const cJSON *each;
    cJSON_ArrayForEach (each, json_member(json_member(pair->table, "shape"), "columns")) {
        if (json_to_int(each->child) == column->number)
            return true;
    }
    return false;
}

static bool has_text(const cJSON *object, const char *member, const char *text)
{
    const char *own = json_text(object, member);
    return own != NULL && strcmp(own, text) == 0;
}

static void attach_bindings(struct pair *pair)
{
    const cJSON *stored = json_member(pair->state, "columns"), *binding;
    bool by_number = json_int(stored, "oid") == pair->target.oid;
    for (size_t i = 0; i < pair->target.column_count; i++) {
        struct column *own = &pair->target.columns[i];
        own->twin = NULL;
        own->binding = NULL;
        cJSON_ArrayForEach (binding, json_member(stored, "bindings")) {
            if (by_number ? json_int(binding, "number") == own->number : has_text(binding, "name", own->name))
                own->binding = binding;
        }
    }
}

static void join(struct column *column, struct column *own)
{
    column->twin = own;
    own->twin = column;
}

void columns_match(struct pair *pair)
{
    struct side *source = &pair->source, *target = &pair->target;
    const char *token = columns_token(pair);
    bool token_known = false;
    attach_bindings(pair);
    for (size_t i = 0; i < target->column_count; i++)
        token_known = token_known || columns_number(&target->columns[i], token) > 0;
    for (struct column *column = source->columns; column->name != NULL; column++) {
        const char *renamed = columns_renamed(pair, column->name);
        bool copied = is_published(pair, column) && !columns_is_ignored(pair, column->name);
        /* If the table has the new name too, the flag is about its past. */
        column->wanted = !copied ? NULL : pair_column(source, renamed) != NULL ? column->name : renamed;
        column->twin = NULL;
        for (size_t i = 0; copied && column->twin == NULL && i < target->column_count; i++) {
            struct column *own = &target->columns[i];
            if (own->twin == NULL && (token_known ? columns_number(own, token) == column->number
                                                  : has_text(own->binding, "wanted", column->wanted) &&
                                                        !json_bool(own->binding, "left")))
                join(column, own);
        }
    }
    for (struct column *column = source->columns; column->name != NULL; column++) {
        struct column *own =
            column->wanted != NULL && column->twin == NULL ? pair_column(target, column->wanted) : NULL;
        if (own != NULL && own->twin == NULL && own->binding == NULL)
            join(column, own);
    }
}

bool columns_match_key(struct pair *pair, struct error *error)
{
    bool same = pair->target.key_count == pair->source.key_count;
    for (size_t i = 0; i < pair->source.key_count; i++) {
        const struct column *key = pair->source.key[i];
        if (columns_is_ignored(pair, key->name))
            return error_set(error, ERROR_USAGE, "--ignore-column cannot name %s, which is part of the key",
                             key->quoted);
        same = same && key->twin != NULL && key->twin->key_place > 0;
    }
    for (size_t i = 0; same && i < pair->source.key_count; i++)
        pair->target.key[i] = pair->source.key[i]->twin;
    if (same)
        return true;
    const char *present = json_text(pair->target.description, "primary_key");
    struct buffer key = {0}, sql = {0};
    bool has_columns = true;
    pair_add_key(&key, &pair->source, "");
    buffer_printf(&sql, ". There, run: ALTER TABLE %s ", pair->target.name.data);
    if (present != NULL)
        buffer_printf(&sql, "DROP CONSTRAINT %s, ", present);
    for (size_t i = 0; has_columns && i < pair->source.key_count; i++) {
        const struct column *own = pair->source.key[i]->twin;
        has_columns = own != NULL;
        buffer_printf(&sql, "%s%s%s", i > 0 ? ", " : "ADD PRIMARY KEY (", has_columns ? own->quoted : "",
                      i + 1 == pair->source.key_count ? ")" : "");
    }
    error_set(error, ERROR_USAGE, "%s must have the primary key (%s), as %s has%s", pair->title.data,
              buffer_text(&key), pair->source.name.data, has_columns ? sql.data : "");
    buffer_free(&key);
    buffer_free(&sql);
    return false;
}

bool columns_needs_rename(const struct column *column)
{
    return column->twin != NULL && strcmp(column->twin->name, column->wanted) != 0 &&
           (json_bool(column->twin->binding, "renaming") ||
            !has_text(column->twin->binding, "wanted", column->wanted));
}

bool columns_is_left_behind(const struct pair *pair, const struct column *own)
{
    const char *was = json_text(own->binding, "wanted");
    if (own->twin != NULL || columns_is_ignored(pair, own->name))
        return false;
    if (was != NULL)
        return !columns_is_ignored(pair, was);
    const struct column *namesake = pair_column(&pair->source, own->name);
    return namesake != NULL && !is_published(pair, namesake);
}

bool columns_is_back(const struct column *own)
{
    return own->twin != NULL && json_bool(own->binding, "left");
}

bool columns_was_ignored(const struct pair *pair, const struct column *column)
{
    const cJSON *number;
    cJSON_ArrayForEach (number, json_member(json_member(pair->state, "columns"), "ignored")) {
        if (json_to_int(number) == column->number)
            return true;
    }
    return false;
}

static cJSON *make_binding(const struct pair *pair, const struct column *own)
{
    const cJSON *former = json_member(own->binding, "numbers");
    cJSON *binding = cJSON_CreateObject();
    cJSON *numbers = cJSON_IsObject(former) ? cJSON_Duplicate(former, true) : cJSON_CreateObject();
    if (own->twin != NULL && columns_number(own, columns_token(pair)) == 0) {
        if (cJSON_GetArraySize(numbers) >= TOKENS_MAX)
            cJSON_DeleteItemFromArray(numbers, 0);
        json_add_int(numbers, columns_token(pair), own->twin->number);
    }
    json_add_int(binding, "number", own->number);
    json_add_text(binding, "name", own->name);
    json_add_text(binding, "wanted",
                  own->twin != NULL ? own->twin->wanted : json_text(own->binding, "wanted"));
    cJSON_AddBoolToObject(binding, "renaming", own->twin != NULL && columns_needs_rename(own->twin));
    cJSON_AddItemToObject(binding, "numbers", numbers);
    cJSON_AddBoolToObject(binding, "left", own->twin == NULL);
    return binding;
}

cJSON *columns_bindings(const struct pair *pair)
{
    cJSON *stored = cJSON_CreateObject();
    json_add_int(stored, "oid", pair->target.oid);
    cJSON *bindings = cJSON_AddArrayToObject(stored, "bindings");
    for (const struct column *own = pair->target.columns; own->name != NULL; own++) {
        if (own->twin != NULL || own->binding != NULL)
            cJSON_AddItemToArray(bindings, make_binding(pair, own));
    }
    cJSON *ignored = cJSON_AddArrayToObject(stored, "ignored");
    for (const struct column *column = pair->source.columns; column->name != NULL; column++) {
        if (columns_is_ignored(pair, column->name))
            cJSON_AddItemToArray(ignored, cJSON_CreateNumber((double)column->number));
    }
    return stored;
}
