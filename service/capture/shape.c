/* The log names a table's columns, in order, but does not give their numbers. Those tell a renamed column
 * from a new one, for a copy and for the choice of columns. So they are worked out from the numbers that the
 * log's last message had, and from the catalog, which may be any number of changes ahead. */
#include "shape.h"

#include "gap.h"
#include "outboxd/base/json.h"
#include "outboxd/base/memory.h"
#include "outboxd/capture/pgoutput.h"
#include "source.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    NEVER_WIDE_BYTES = 16384,
};

/* A number that a column of the message may have. */
struct candidate {
    int64_t id, present_type;
    const char *logged_name, *present_name; /* each NULL if it had or has none */
    bool optional;                          /* nothing tells whether the table had it at the time */
};

static void free_columns(struct shape *shape)
{
    for (size_t i = 0; i < shape->count; i++)
        buffer_free(&shape->columns[i].label);
    free(shape->columns);
    cJSON_Delete(shape->described);
    shape->columns = NULL;
    shape->described = NULL;
    shape->count = 0;
}

void shape_free(struct shape *shape)
{
    free_columns(shape);
    buffer_free(&shape->member);
    cJSON_Delete(shape->logged);
    *shape = (struct shape){0};
}

static bool describe(struct shape *shape, const cJSON *entry, struct db *source, const char *columns,
                     struct error *error)
{
    struct params params = {0};
    params_int(&params, json_int(entry, "oid"));
    params_text(&params, json_text(entry, "publication"));
    params_text(&params, columns);
    free_columns(shape);
    shape->entry = entry;
    shape->aggregate_type = json_text(entry, "aggregate_type");
    shape->wide_bytes = (size_t)MAX_OF(json_int(entry, "max_event_bytes"), NEVER_WIDE_BYTES);
    shape->partitioned = json_bool(entry, "partitioned");
    shape->described = source_query(source, "sql/queries/capture_columns.sql", &params, error);
    const cJSON *described = json_member(shape->described, "columns");
    shape->columns = memory_zeroed((size_t)cJSON_GetArraySize(described) + 1, sizeof *shape->columns);
    const cJSON *each;
    cJSON_ArrayForEach (each, described) {
        struct column *column = &shape->columns[shape->count++];
        column->described = each;
        column->name = json_text(each, "name");
        column->type = (struct cell_type){(enum form)json_text(each, "form")[0], json_bool(each, "array")};
        cell_add_string(&column->label, column->name, strlen(column->name));
    }
    return shape->described != NULL;
}

/* Whether the columns are just those that the table has now. If so, they have their numbers. */
static bool number_as_present(struct shape *shape)
{
    size_t matched = 0;
    const cJSON *present;
    cJSON_ArrayForEach (present, json_member(shape->described, "present")) {
        if (json_bool(present, "dropped"))
            continue;
        struct column *column = &shape->columns[matched];
        if (matched++ == shape->count || strcmp(column->name, json_text(present, "name")) != 0 ||
            json_int(column->described, "oid") != json_int(present, "oid"))
            return false;
        column->id = json_int(present, "id");
        column->carried = true;
    }
    return matched == shape->count;
}

static bool is_like(const struct candidate *candidate, const struct column *column)
{
    return (candidate->logged_name != NULL && strcmp(candidate->logged_name, column->name) == 0) ||
           (candidate->present_name != NULL && strcmp(candidate->present_name, column->name) == 0 &&
            candidate->present_type == json_int(column->described, "oid"));
}

static size_t list_candidates(const struct shape *shape, const cJSON *logged, struct candidate *candidates)
{
    size_t count = 0;
    const cJSON *present, *earlier = logged != NULL ? logged->child : NULL;
    cJSON_ArrayForEach (present, json_member(shape->described, "present")) {
        struct candidate candidate = {.id = json_int(present, "id"),
                                      .present_type = json_int(present, "oid"),
                                      .optional = json_bool(present, "dropped")};
        while (earlier != NULL && json_int(earlier, "id") < candidate.id)
            earlier = earlier->next;
        if (earlier != NULL && json_int(earlier, "id") == candidate.id)
            candidate.logged_name = json_text(earlier, "name");
        /* The last message passed over it: it was dropped by then, or was still generated. */
        bool passed_over = earlier != NULL && candidate.logged_name == NULL;
        if (passed_over && candidate.optional)
            continue;
        candidate.present_name = candidate.optional ? NULL : json_text(present, "name");
        candidate.optional = candidate.optional || passed_over;
        candidates[count++] = candidate;
    }
    return count;
}

/* Whether the first of the `left` columns that have no number yet is the first of these candidates. */
static bool takes(const struct candidate *candidates, size_t count, const struct column *column, size_t left)
{
    if (!candidates->optional || left >= count)
        return true;
    size_t certain = 0;
    bool like_later = false;
    for (size_t i = 1; i < count; i++) {
        certain += !candidates[i].optional && candidates[i].logged_name != NULL;
        like_later = like_later || is_like(&candidates[i], column);
    }
    return left > certain && (is_like(candidates, column) || !like_later);
}

/* Without a dropped column the numbers are certain. With one, a choice of columns lets only known names
 * through. */
static void number_by_history(struct shape *shape, const cJSON *logged)
{
    struct candidate *candidates = memory_zeroed(PGOUTPUT_COLUMNS_MAX, sizeof *candidates);
    size_t count = list_candidates(shape, logged, candidates);
    size_t next = 0;
    bool certain = shape->count <= count;
    for (size_t i = 0; i < count && next < shape->count; i++) {
        struct column *column = &shape->columns[next];
        certain = certain && !candidates[i].optional;
        if (!takes(&candidates[i], count - i, column, shape->count - next))
            continue;
        column->id = candidates[i].id;
        column->carried = certain || is_like(&candidates[i], column);
        next++;
    }
    for (; next < shape->count; next++)
        shape->columns[next].id = PGOUTPUT_COLUMNS_MAX + 1 + (int64_t)next;
    free(candidates);
}

static bool is_chosen(const cJSON *entry, const struct column *column)
{
    const cJSON *each;
    cJSON_ArrayForEach (each, json_member(entry, "excluded")) {
        if (strcmp(cJSON_GetStringValue(each), column->name) == 0)
            return false;
    }
    cJSON_ArrayForEach (each, json_member(entry, "allowed")) {
        if (json_to_int(each) == column->id)
            return column->carried;
    }
    return !cJSON_IsArray(json_member(entry, "allowed"));
}

static bool find_key(struct shape *shape, struct error *error)
{
    const cJSON *id;
    shape->key_count = 0;
    cJSON_ArrayForEach (id, json_member(shape->entry, "key_ids")) {
        size_t place = 0;
        while (place < shape->count && shape->columns[place].id != json_to_int(id))
            place++;
        if (place == shape->count || shape->key_count == KEY_COLUMNS_MAX)
            return gap_fail(error, GAP_IN_LOG, "table %s lacked a column of its key", shape->aggregate_type);
        shape->columns[place].in_key = true;
        shape->keys[shape->key_count++] = place;
    }
    return true;
}

static bool finish(struct shape *shape, struct error *error)
{
    if (!find_key(shape, error))
        return false;
    struct buffer *member = &shape->member;
    buffer_clear(member);
    buffer_printf(member, ",\"shape\":{\"table\":\"%s\",\"columns\":{",
                  json_text(json_member(shape->entry, "shape"), "table"));
    for (struct column *column = shape->columns; column < shape->columns + shape->count; column++) {
        column->carried = column->in_key || is_chosen(shape->entry, column);
        if (!column->carried)
            continue;
        const char *type = json_text(column->described, "type");
        buffer_printf(member, "%s%s:[%" PRId64 ",", member->data[member->length - 1] == '{' ? "" : ",",
                      column->label.data, column->id);
        cell_add_string(member, type, strlen(type));
        buffer_add_text(member, "]");
    }
    buffer_add_text(member, "}}");
    return true;
}

bool shape_read_present(struct shape *shape, const cJSON *entry, struct db *source, struct error *error)
{
    if (!describe(shape, entry, source, NULL, error))
        return false;
    number_as_present(shape);
    return finish(shape, error);
}

static bool describe_logged(struct shape *shape, const cJSON *entry, struct db *source, const char *columns,
                            struct error *error)
{
    return source_end(
        source, source_begin(source, "", error) && describe(shape, entry, source, columns, error), error);
}

bool shape_read_logged(struct shape *shape, const cJSON *entry, struct db *source, const char *columns,
                       uint64_t xid, struct error *error)
{
    if (!describe_logged(shape, entry, source, columns, error))
        return false;
    if (!number_as_present(shape)) {
        if (!source_await_visible(source, xid, error) ||
            !describe_logged(shape, entry, source, columns, error))
            return false;
        number_by_history(shape,
                          shape->logged != NULL ? shape->logged : json_member(entry, "logged_columns"));
    }
    cJSON_Delete(shape->logged);
    shape->logged = cJSON_CreateArray();
    for (size_t i = 0; i < shape->count; i++) {
        cJSON *column = cJSON_CreateObject();
        cJSON_AddNumberToObject(column, "id", (double)shape->columns[i].id);
        json_add_text(column, "name", shape->columns[i].name);
        cJSON_AddItemToArray(shape->logged, column);
    }
    return finish(shape, error);
}
