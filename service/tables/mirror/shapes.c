/* Works out where the values of events go. Events come in no order across rows, so the copy follows the table
 * as it is now, and each event's columns are traced to today's by their numbers. */
#include "outboxd/base/json.h"
#include "outboxd/base/memory.h"
#include "session.h"

#include <stdlib.h>

enum {
    /* Beyond this many, a new session begins, which knows only those that are still needed. */
    SHAPES_MAX = 1000,
};

const struct shape *shapes_find(const struct copy *copy, struct slice text)
{
    size_t length = (size_t)(text.end - text.start);
    const struct shape *shape = copy->shapes;
    while (shape != NULL &&
           (shape->text.length != length || memcmp(shape->text.data, text.start, length) != 0))
        shape = shape->next;
    return shape;
}

static const char *token_of(const struct shape *shape)
{
    return json_text(shape->json, "table");
}

/* The copy's column for one of an event's, or NULL if the table no longer publishes it. */
static const struct column *trace(const struct pair *pair, const struct shape *shape, const cJSON *column)
{
    for (const struct column *own = pair->target.columns; own->name != NULL; own++) {
        if (columns_number(own, token_of(shape)) == json_to_int(column->child))
            return own->twin != NULL ? own : NULL;
    }
    if (strcmp(token_of(shape), columns_token(pair)) == 0)
        return NULL;
    /* The table was restored or replaced before the mirror saw this column. */
    const struct column *now = pair_column(&pair->source, columns_renamed(pair, column->string));
    now = now != NULL ? now : pair_column(&pair->source, column->string);
    return now != NULL && now->twin != NULL && columns_number(now->twin, token_of(shape)) == 0 ? now->twin
                                                                                               : NULL;
}

/* An event names a domain, and the tables' descriptions tell what lies under it. */
static struct type type_of(const struct column *own, const cJSON *column)
{
    const char *declared = column->child->next->valuestring;
    if (strcmp(declared, own->twin->declared) == 0)
        return type_parse(own->twin->exact);
    return type_parse(strcmp(declared, own->declared) == 0 ? own->exact : declared);
}

static struct field make_field(const char *name, const struct column *own, const struct type *given)
{
    struct field field = {.name = name};
    if (own == NULL || (own->generated && own->key_place == 0))
        return field;
    const struct type have = type_parse(own->exact);
    bool holds = given != NULL && type_holds(&have, given);
    field.own = own;
    field.json = type_is_json(&have) || (given != NULL && type_is_json(given));
    field.array = have.array || (given != NULL && given->array);
    field.checked = !holds;
    /* As ALTER TABLE converts it: the real 0.1 is another double precision than the text 0.1 is. */
    if (holds && strcmp(have.base, given->base) != 0 && have.array == given->array)
        field.via = type_cast_name(given);
    return field;
}

static void plan_by_number(const struct pair *pair, struct shape *shape)
{
    const cJSON *column;
    bool placed[COLUMNS_MAX] = {0};
    bool untraced = false;
    cJSON_ArrayForEach (column, json_member(shape->json, "columns")) {
        const struct column *own = trace(pair, shape, column);
        struct type given = {0};
        if (own != NULL) {
            const struct type have = type_parse(own->exact), now = type_parse(own->twin->exact);
            given = type_of(own, column);
            placed[own - pair->target.columns] = true;
            /* Only the table's ALTER knew how to convert these. */
            if (!type_is_akin(&given, &now) && !type_is_akin(&given, &have) && !type_holds(&have, &given) &&
                own->key_place == 0) {
                own = NULL;
                shape->lossy = true;
            }
        } else {
            untraced = true;
        }
        shape->fields[shape->field_count++] = make_field(column->string, own, &given);
    }
    /* Under another token, a column that was renamed since looks like one dropped and one added. */
    bool renamed = untraced && strcmp(token_of(shape), columns_token(pair)) != 0;
    for (size_t i = 0; i < pair->target.column_count; i++) {
        const struct column *own = &pair->target.columns[i];
        /* Or ADD COLUMN gave the row a value, which the copy has no default for. */
        if (own->twin != NULL && !placed[i] && (renamed || (!own->twin->plain && own->plain)))
            shape->lossy = true;
    }
}

/* The events of 0.1.0 have only names, so any value is checked. apply.c takes the first field that fits. */
static void plan_by_name(const struct pair *pair, struct shape *shape)
{
    for (const struct column *column = pair->source.columns; column->name != NULL; column++)
        shape->fields[shape->field_count++] = make_field(column->name, column->twin, NULL);
    for (const struct column *own = pair->target.columns; own->name != NULL; own++) {
        if (pair_column(&pair->source, own->name) == NULL)
            shape->fields[shape->field_count++] = make_field(own->name, own->twin != NULL ? own : NULL, NULL);
    }
}

static void plan(const struct pair *pair, struct shape *shape)
{
    size_t most = (size_t)cJSON_GetArraySize(json_member(shape->json, "columns")) +
                  pair->source.column_count + pair->target.column_count;
    free(shape->fields);
    shape->fields = memory_zeroed(most, sizeof *shape->fields);
    shape->field_count = 0;
    shape->lossy = false;
    if (shape->json != NULL)
        plan_by_number(pair, shape);
    else
        plan_by_name(pair, shape);
}

static bool is_well_formed(const struct shape *shape)
{
    const cJSON *columns = json_member(shape->json, "columns"), *column;
    if (token_of(shape) == NULL || !cJSON_IsObject(columns) || cJSON_GetArraySize(columns) > COLUMNS_MAX)
        return false;
    cJSON_ArrayForEach (column, columns) {
        if (!cJSON_IsArray(column) || json_to_int(column->child) <= 0 || !cJSON_IsString(column->child->next))
            return false;
    }
    return true;
}

/* The event may be newer than the table's description, and never is newer than the table. */
static bool describe_again(struct copy *copy, struct error *error)
{
    struct pair *pair = &copy->pair;
    cJSON *tables = store_copied_tables(store_on_db(pair->links->outbox),
                                        (const char *[]){pair->aggregate_type.data, NULL},
                                        pair->links->source != NULL, error);
    bool fine = tables != NULL && pair_describe_source(pair, tables->child, error) &&
                pair_describe_target(pair, error) && follow_table(copy, error);
    cJSON_Delete(tables);
    return fine;
}

static bool fit_types(struct copy *copy, const struct shape *shape, struct error *error)
{
    const cJSON *column;
    cJSON_ArrayForEach (column, json_member(shape->json, "columns")) {
        const struct column *own = trace(&copy->pair, shape, column);
        if (own == NULL)
            continue;
        const struct type given = type_of(own, column);
        if (!follow_past_type(copy, own, &given, error))
            return false;
    }
    return true;
}

bool shapes_learn(struct copy *copy, struct slice text, struct error *error)
{
    if (shapes_find(copy, text) != NULL)
        return true;
    struct shape *shape = memory_zeroed(1, sizeof *shape);
    buffer_add(&shape->text, text.start, (size_t)(text.end - text.start));
    shape->next = copy->shapes;
    copy->shapes = shape;
    if (shape->text.length > 0) {
        shape->json = cJSON_ParseWithLength(shape->text.data, shape->text.length);
        if (!is_well_formed(shape))
            return error_set(error, ERROR_FAILED, "an event of %s has a malformed shape",
                             copy->pair.aggregate_type.data);
        bool is_present = cJSON_Compare(shape->json, json_member(copy->pair.table, "shape"), true);
        if ((!is_present && !describe_again(copy, error)) || !fit_types(copy, shape, error))
            return false;
    }
    size_t count = 0;
    for (shape = copy->shapes; shape != NULL; shape = shape->next, count++)
        plan(&copy->pair, shape);
    copy->has_many_shapes = count > SHAPES_MAX;
    return true;
}

void shapes_free(struct copy *copy)
{
    while (copy->shapes != NULL) {
        struct shape *shape = copy->shapes;
        copy->shapes = shape->next;
        buffer_free(&shape->text);
        cJSON_Delete(shape->json);
        free(shape->fields);
        free(shape);
    }
}
