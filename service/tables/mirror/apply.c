/* Writes changes to a copy. Only the last state of each row is written, and rows that set the same columns go
 * in one statement. */
#include "../statement.h"
#include "outboxd/base/asset.h"
#include "outboxd/base/json.h"
#include "outboxd/base/memory.h"
#include "session.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    GROUPS_MAX = 16,
    FIELDS_MAX = 3 * COLUMNS_MAX,
};

/* The array parameters of sql/queries/mirror/apply.sql. */
enum {
    IDS,
    EPOCHS,
    SEQS,
    CELLS,
};

enum action {
    ACTION_DELETE,
    ACTION_UPSERT,
    ACTION_UPDATE, /* some values are unknown, so a row that the copy lacks must wait for its snapshot */
    ACTIONS,
};

/* What to do, and with which of a shape's fields. */
struct form {
    const struct shape *shape;
    enum action action;
    bool given[FIELDS_MAX];
};

struct group {
    struct form form;
    struct params params;
};

struct writer {
    struct session *session;
    struct copy *copy;
    struct group groups[GROUPS_MAX];
    size_t group_count;
    int64_t first_seq, last_seq; /* in the stream, for errors */
    bool met_other_key;

    /* The row at hand. SQL's NULL is given, with a NULL start. */
    struct form form;
    struct slice values[FIELDS_MAX];
    struct buffer cells, text;
};

static bool is_listed(struct slice list, struct slice name)
{
    struct slice inside, listed;
    if (!slice_enter(list, '[', &inside))
        return false;
    while (slice_next(&inside, NULL, &listed) == SLICE_ITEM) {
        listed = slice_trim(listed);
        if (listed.end - listed.start == name.end - name.start &&
            memcmp(listed.start, name.start, (size_t)(name.end - name.start)) == 0)
            return true;
    }
    return false;
}

/* The place of a field, trying `guess` first; field_count if there is none. */
static size_t find_field(const struct shape *shape, const char *name, size_t guess)
{
    if (guess < shape->field_count && strcmp(shape->fields[guess].name, name) == 0)
        return guess;
    size_t place = 0;
    while (place < shape->field_count && strcmp(shape->fields[place].name, name) != 0)
        place++;
    return place;
}

/* Lays a change's values over those of the row at hand. */
static bool take_values(struct writer *writer, const struct change *change, struct error *error)
{
    const struct shape *shape = writer->form.shape;
    const struct pair *pair = &writer->copy->pair;
    struct slice inside, name, value;
    enum slice_step step = SLICE_BAD;
    bool entered = slice_enter(change_part(change, PART_IMAGE), '{', &inside);
    for (size_t place = 0; entered && (step = slice_next(&inside, &name, &value)) == SLICE_ITEM; place++) {
        buffer_clear(&writer->text);
        if (!slice_add_string(&writer->text, name))
            break;
        const char *text = buffer_text(&writer->text);
        place = find_field(shape, shape->json == NULL ? columns_renamed(pair, text) : text, place);
        if (place == shape->field_count && !columns_is_ignored(pair, text))
            return error_set(
                error, ERROR_FAILED,
                "it has a column %s, which neither table has now. Start again with --rename-column "
                "%s=NEW_NAME if it was renamed, or with --ignore-column %s if it was dropped",
                text, text, text);
        if (place == shape->field_count || shape->fields[place].own == NULL)
            continue;
        const struct field *field = &shape->fields[place];
        /* A key is never SQL's NULL, so null in a json key is JSON's, even if json_nulls omits it. */
        bool is_null = slice_is(value, "null") && !(field->json && field->own->key_place > 0) &&
                       !is_listed(change_part(change, PART_JSON_NULLS), name);
        writer->form.given[place] = true;
        writer->values[place] = is_null ? (struct slice){0} : value;
    }
    return step == SLICE_END || error_set(error, ERROR_FAILED, "its payload is not that of a tracked table");
}

static bool add_cell(struct writer *writer, const struct field *field, struct slice value)
{
    buffer_add_text(&writer->cells, writer->cells.length == 0 ? "{" : ",");
    if (value.start == NULL) {
        buffer_add_text(&writer->cells, "NULL");
        return true;
    }
    if (field->json) {
        slice_add_element(&writer->cells, value.start, (size_t)(value.end - value.start));
        return true;
    }
    buffer_clear(&writer->text);
    if (!slice_add_value(&writer->text, value, field->array))
        return false;
    slice_add_element(&writer->cells, buffer_text(&writer->text), writer->text.length);
    return true;
}

/* An array literal of the given values, in the order of the fields. */
static bool write_cells(struct writer *writer, struct error *error)
{
    const struct shape *shape = writer->form.shape;
    buffer_clear(&writer->cells);
    for (size_t i = 0; i < shape->field_count; i++) {
        if (writer->form.given[i] && !add_cell(writer, &shape->fields[i], writer->values[i]))
            return error_set(error, ERROR_FAILED, "it has a malformed value");
    }
    buffer_add_text(&writer->cells, "}");
    return true;
}

static bool has_key(const struct writer *writer)
{
    const struct shape *shape = writer->form.shape;
    size_t keys = 0;
    for (size_t i = 0; i < shape->field_count; i++)
        keys +=
            writer->form.given[i] && shape->fields[i].own->key_place > 0 && writer->values[i].start != NULL;
    return keys == writer->copy->pair.target.key_count;
}

/* The pieces of a statement, each a list with a separator before every item. */
struct pieces {
    struct buffer columns, values, updates, same_key, rounded;
};

static void add_field(struct pieces *pieces, const struct form *form, size_t place, size_t cell)
{
    const struct field *field = &form->shape->fields[place];
    const struct column *own = field->own;
    const struct type have = type_parse(own->exact);
    struct buffer value = {0};
    buffer_printf(&value, "c.cell[%zu]::", cell);
    if (field->via != NULL)
        buffer_printf(&value, "%s%s::", field->via, have.array ? "[]" : "");
    buffer_add_text(&value, own->type);
    buffer_printf(&pieces->columns, ", %s", own->quoted);
    buffer_printf(&pieces->values, ", %s", value.data);
    /* The key is set too, since it can change its spelling and stay the same key, as 1.0 and 1.00 do. */
    if (!own->identity && !own->generated)
        buffer_printf(&pieces->updates, ", %s = %s%s", own->quoted,
                      form->action == ACTION_UPSERT ? "excluded." : "",
                      form->action == ACTION_UPSERT ? own->quoted : value.data);
    /* The column is cast too, since a domain over an enum has no operators. Its index still serves. */
    if (own->key_place > 0)
        buffer_printf(&pieces->same_key, " AND r.%s::%s OPERATOR(%s.=) %s", own->quoted, own->type,
                      own->operators, value.data);
    if (field->checked && type_is_built_in(&have) && strcmp(own->exact, own->type) != 0 &&
        form->action != ACTION_DELETE)
        buffer_printf(&pieces->rounded, " WHEN %s::%s <> %s THEN %zu", value.data, own->exact, value.data,
                      place);
    buffer_free(&value);
}

static void add_write(struct buffer *sql, const struct side *target, enum action action,
                      const struct pieces *pieces)
{
    const char *table = target->name.data;
    bool updates = pieces->updates.length > 0;
    if (action == ACTION_DELETE) {
        buffer_printf(sql, "DELETE FROM %s r USING change c WHERE true%s", table, pieces->same_key.data);
    } else if (action == ACTION_UPDATE && updates) {
        buffer_printf(sql, "UPDATE %s r SET %s FROM change c WHERE true%s", table, pieces->updates.data + 2,
                      pieces->same_key.data);
    } else if (action == ACTION_UPDATE) {
        buffer_add_text(sql, "SELECT");
    } else {
        buffer_printf(
            sql, "INSERT INTO %s AS r (%s) OVERRIDING SYSTEM VALUE SELECT %s FROM change c ON CONFLICT (",
            table, pieces->columns.data + 2, pieces->values.data + 2);
        pair_add_key(sql, target, "");
        buffer_printf(sql, ") DO %s%s", updates ? "UPDATE SET " : "NOTHING",
                      updates ? pieces->updates.data + 2 : "");
    }
}

static void write_statement(const struct writer *writer, const struct form *form, struct buffer *sql)
{
    struct pieces pieces = {0};
    struct buffer write = {0};
    buffer_add_text(&pieces.rounded, "CASE WHEN false THEN 0");
    for (size_t i = 0, cell = 0; i < form->shape->field_count; i++) {
        if (form->given[i])
            add_field(&pieces, form, i, ++cell);
    }
    buffer_add_text(&pieces.rounded, " END");
    add_write(&write, &writer->copy->pair.target, form->action, &pieces);
    statement_fill(sql, "sql/queries/mirror/apply.sql",
                   (const char *[]){"schema", writer->session->homes[writer->copy->home], "write", write.data,
                                    "rounded", pieces.rounded.data, "layout",
                                    asset_text("sql/queries/table_layout.sql"), NULL});
    buffer_free(&write);
    buffer_free(&pieces.columns);
    buffer_free(&pieces.values);
    buffer_free(&pieces.updates);
    buffer_free(&pieces.same_key);
    buffer_free(&pieces.rounded);
}

/* PostgreSQL does not say which column refused a value, so this names those that may have. */
static bool explain_failure(const struct writer *writer, const struct form *form, struct error *error)
{
    const struct pair *pair = &writer->copy->pair;
    struct buffer suspects = {0};
    for (size_t i = 0; text_starts_with(error->sqlstate, "22") && i < form->shape->field_count; i++) {
        const struct field *field = &form->shape->fields[i];
        if (form->given[i] && field->checked && strcmp(field->own->exact, field->own->twin->exact) != 0)
            follow_add_retype(&suspects, pair, field->own, field->own->twin->declared);
    }
    struct error cause = *error;
    if (suspects.length > 0)
        error_set(error, ERROR_FAILED, "%s. To give the copy the table's types, run there: %s", cause.text,
                  suspects.data);
    buffer_free(&suspects);
    return error_wrap(error, "cannot apply stream sequences %" PRId64 " to %" PRId64 " to %s",
                      writer->first_seq, writer->last_seq, pair->title.data);
}

static bool write_group(struct writer *writer, struct group *group, struct error *error)
{
    const struct pair *pair = &writer->copy->pair;
    struct buffer sql = {0};
    write_statement(writer, &group->form, &sql);
    params_int(&group->params, writer->copy->id);
    params_int(&group->params, pair->target.oid);
    params_text(&group->params, json_text(pair->target.description, "layout"));
    struct rows *rows = db_query(pair->target.db, sql.data, &group->params, DB_TEXT, error);
    buffer_free(&sql);
    if (rows == NULL)
        return explain_failure(writer, &group->form, error);
    bool fine =
        rows_bool(rows, 0, 0) ||
        error_set(error, ERROR_UNAVAILABLE, "the columns or triggers of %s have changed", pair->title.data);
    if (fine && rows_text(rows, 0, 2) != NULL)
        fine = follow_refuse_type(pair, group->form.shape->fields[rows_int(rows, 0, 2)].own,
                                  "a value is too long or too precise for it", error);
    writer->copy->applying += rows_int(rows, 0, 1);
    rows_free(rows);
    return fine;
}

/* Deletions go first, since a key that has a new spelling may be a new aggregate and the same row. */
static bool flush(struct writer *writer, struct error *error)
{
    bool fine = true;
    for (enum action action = 0; action < ACTIONS; action++) {
        for (struct group *group = writer->groups; group < writer->groups + writer->group_count; group++) {
            if (group->form.action != action)
                continue;
            fine = fine && write_group(writer, group, error);
            params_free(&group->params);
        }
    }
    writer->group_count = 0;
    return fine;
}

/* Adds the row at hand to its group, as of this change. */
static bool add_row(struct writer *writer, const struct change *change, struct error *error)
{
    const struct form *form = &writer->form;
    struct group *group = writer->groups;
    while (group < writer->groups + writer->group_count &&
           (group->form.shape != form->shape || group->form.action != form->action ||
            memcmp(group->form.given, form->given, form->shape->field_count) != 0))
        group++;
    if (group == writer->groups + GROUPS_MAX) {
        if (!flush(writer, error))
            return false;
        group = writer->groups;
    }
    if (group == writer->groups + writer->group_count) {
        static const enum array_type types[] = {ARRAY_TEXT, ARRAY_INT4, ARRAY_INT8, ARRAY_TEXT};
        writer->group_count++;
        group->form = *form;
        for (size_t i = IDS; i <= CELLS; i++)
            params_array(&group->params, types[i]);
    }
    struct param *arrays = group->params.item;
    array_add_bytes(&arrays[IDS], change->id, strlen(change->id));
    array_add_int(&arrays[EPOCHS], change->epoch);
    array_add_int(&arrays[SEQS], change->seq);
    array_add_bytes(&arrays[CELLS], writer->cells.data, writer->cells.length);
    return true;
}

static bool is_partial(const struct change *change)
{
    return change->kind == CHANGE_ROW && change->lengths[PART_UNCHANGED] > 0;
}

static const struct shape *shape_of(const struct copy *copy, const struct change *change)
{
    const struct shape *shape = shapes_find(copy, change_part(change, PART_SHAPE));
    REQUIRE(shape != NULL);
    return shape;
}

/* Whether the second only adds to the first. Across a missing number, the first may be a duplicate whose
 * values the copy has long replaced. */
static bool continues(const struct copy *copy, const struct change *first, const struct change *second)
{
    return first->kind == CHANGE_ROW && first->epoch == second->epoch && first->seq + 1 == second->seq &&
           shape_of(copy, first) == shape_of(copy, second);
}

/* Writes one row's changes, from the last that has the whole row on. */
static bool write_row(struct writer *writer, const struct change **changes, size_t count, struct error *error)
{
    size_t first = count - 1;
    while (first > 0 && is_partial(changes[first]))
        first--;
    for (size_t i = first; i < count; i++) {
        const struct change *change = changes[i];
        if (i == first || !continues(writer->copy, changes[i - 1], change)) {
            if (i > first && !flush(writer, error))
                return false;
            writer->form.shape = shape_of(writer->copy, change);
            writer->form.action = change->kind != CHANGE_ROW ? ACTION_DELETE
                                  : is_partial(change)       ? ACTION_UPDATE
                                                             : ACTION_UPSERT;
            memset(writer->form.given, 0, writer->form.shape->field_count);
        }
        bool is_last = i + 1 == count || !continues(writer->copy, change, changes[i + 1]);
        if (!take_values(writer, change, error) || (is_last && !write_cells(writer, error)))
            return error_wrap(error, "cannot apply the message at stream sequence %" PRId64 " to %s",
                              change->stream_seq, writer->copy->pair.title.data);
        if (is_last && !has_key(writer))
            writer->met_other_key = true;
        else if (is_last && !add_row(writer, change, error))
            return false;
    }
    return true;
}

/* Why a change cannot give the copy its row, or NULL. */
static const char *shortfall(const struct copy *copy, const struct change *change)
{
    if (change->kind == CHANGE_BLANK)
        return "a row's last event was skipped, or holds no row for another reason";
    if (change->kind == CHANGE_ERASED)
        return "a row's last event was erased before the mirror had read it, so the row was taken out of the "
               "copy";
    if (change->kind == CHANGE_ROW && shape_of(copy, change)->lossy)
        return "a row's last event is from before a change of the table, and lacks a value that the row has "
               "now";
    return NULL;
}

/* Such a change does harm only if it is new to the copy, and no later one is coming. Call it before writing.
 */
static bool note_shortfalls(const struct writer *writer, const struct change **changes, size_t count,
                            struct error *error)
{
    if (count == 0)
        return true;
    struct params params = {0};
    params_int(&params, writer->copy->id);
    struct param *ids = params_array(&params, ARRAY_TEXT), *epochs = params_array(&params, ARRAY_INT4);
    struct param *numbers = params_array(&params, ARRAY_INT8);
    for (size_t i = 0; i < count; i++) {
        array_add_bytes(ids, changes[i]->id, strlen(changes[i]->id));
        array_add_int(epochs, changes[i]->epoch);
        array_add_int(numbers, changes[i]->seq);
    }
    struct rows *rows = state_query(writer->session, writer->copy->home, "unapplied", &params, error);
    if (rows == NULL)
        return false;
    const char *reason = NULL;
    ids = params_array(&params, ARRAY_TEXT);
    numbers = params_array(&params, ARRAY_INT8);
    for (int row = 0; row < rows_count(rows); row++) {
        size_t place = (size_t)rows_int(rows, row, 0);
        REQUIRE(place < count);
        const struct change *change = changes[place];
        array_add_bytes(ids, change->id, strlen(change->id));
        array_add_int(numbers, change->seq);
        reason = reason != NULL ? reason : shortfall(writer->copy, change);
    }
    bool fine = reason == NULL || report_doubt(writer->copy, reason, ids, numbers, error);
    params_free(&params);
    rows_free(rows);
    return fine;
}

/* `list` has room for all of the changes, which are those of one copy. */
static bool write_copy(struct writer *writer, const struct change *changes, const struct change *end,
                       const struct change **list, struct error *error)
{
    size_t count = 0;
    writer->first_seq = INT64_MAX;
    writer->last_seq = 0;
    writer->met_other_key = false;
    for (const struct change *change = changes; change < end; change++) {
        writer->first_seq = MIN_OF(writer->first_seq, change->stream_seq);
        writer->last_seq = MAX_OF(writer->last_seq, change->stream_seq);
        if (!change->held && shortfall(writer->copy, change) != NULL)
            list[count++] = change;
    }
    bool fine = note_shortfalls(writer, list, count, error);
    count = 0;
    for (const struct change *change = changes; fine && change < end; change++) {
        if (!change->held && change->kind != CHANGE_BLANK)
            list[count++] = change;
        if (count > 0 && (change + 1 == end || !change_is_same_row(change, change + 1))) {
            fine = write_row(writer, list, count, error);
            count = 0;
        }
    }
    return fine && flush(writer, error) &&
           (!writer->met_other_key ||
            report_doubt(writer->copy,
                         "events from before the table's key was changed do not say which row they are about",
                         NULL, NULL, error));
}

bool apply_changes(struct session *session, const struct batch *batch, struct error *error)
{
    struct writer *writer = memory_zeroed(1, sizeof *writer);
    const struct change **list = memory_zeroed(batch->count + 1, sizeof(const struct change *));
    bool fine = true;
    writer->session = session;
    for (size_t first = 0, end = 0; fine && first < batch->count; first = end) {
        int place = batch->changes[first].copy;
        while (end < batch->count && batch->changes[end].copy == place)
            end++;
        if (place != NO_COPY) {
            writer->copy = &session->copies[place];
            fine = write_copy(writer, batch->changes + first, batch->changes + end, list, error);
        }
    }
    for (size_t i = 0; i < writer->group_count; i++)
        params_free(&writer->groups[i].params);
    buffer_free(&writer->cells);
    buffer_free(&writer->text);
    free((void *)list);
    free(writer);
    return fine;
}
