#include "batch.h"

#include "outboxd/base/json.h"
#include "outboxd/format/slice.h"
#include "statement.h"

#include <inttypes.h>

/* The array parameters of sql/queries/mirror_apply.sql. */
enum {
    IDS,
    EPOCHS,
    SEQS,
    DELETED,
    CELLS,
};

/* A payload's members. */
struct change {
    struct slice key, after, json_nulls;
};

void batch_start(struct batch *batch, const struct pair *pair, const char *const *renamed, int64_t after_seq)
{
    static const enum array_type types[] = {ARRAY_TEXT, ARRAY_INT4, ARRAY_INT8, ARRAY_INT2, ARRAY_TEXT};
    batch->pair = pair;
    batch->renamed = renamed;
    batch->after_seq = batch->last_seq = after_seq;
    batch->last_id[0] = '\0';
    batch->count = batch->applied = 0;
    batch->bytes = 0;
    batch->has_rows = false;
    memset(batch->columns, 0, sizeof batch->columns);
    params_free(&batch->params);
    for (size_t i = IDS; i <= CELLS; i++)
        params_array(&batch->params, types[i]);
}

void batch_free(struct batch *batch)
{
    params_free(&batch->params);
    buffer_free(&batch->id);
    buffer_free(&batch->cells);
    buffer_free(&batch->text);
}

static bool fail_unreadable(struct error *error)
{
    return error_set(error, ERROR_FAILED, "its payload is not that of a tracked table");
}

static bool read_change(const struct stored_message *message, struct change *change)
{
    struct slice inside, name, value;
    enum slice_step step;
    if (!slice_enter((struct slice){message->data, message->data + message->length}, '{', &inside))
        return false;
    while ((step = slice_next(&inside, &name, &value)) == SLICE_ITEM) {
        if (slice_is(name, "\"key\""))
            change->key = value;
        else if (slice_is(name, "\"after\""))
            change->after = value;
        else if (slice_is(name, "\"json_nulls\""))
            change->json_nulls = value;
    }
    return step == SLICE_END && change->key.start != NULL && change->after.start != NULL;
}

static bool is_json_null(const struct change *change, struct slice name)
{
    struct slice inside, listed;
    if (change->json_nulls.start == NULL || !slice_enter(change->json_nulls, '[', &inside))
        return false;
    while (slice_next(&inside, NULL, &listed) == SLICE_ITEM) {
        if (listed.end - listed.start == name.end - name.start &&
            memcmp(listed.start, name.start, (size_t)(name.end - name.start)) == 0)
            return true;
    }
    return false;
}

static const char *name_in_copy(const struct batch *batch, const char *name)
{
    size_t length = strlen(name);
    for (const char *const *rename = batch->renamed; *rename != NULL; rename++) {
        if (strncmp(*rename, name, length) == 0 && (*rename)[length] == '=')
            return *rename + length + 1;
    }
    return name;
}

static bool fail_unknown(const struct batch *batch, const char *name, struct error *error)
{
    const struct pair *pair = batch->pair;
    const struct column *now = pair_column(&pair->source, name);
    if (now != NULL)
        return error_set(error, ERROR_FAILED,
                         "the copy has no column %s. There, run ALTER TABLE %s ADD COLUMN %s %s, or rename "
                         "the column that it was; or go without it by --ignore-column. Then start again",
                         now->quoted, pair->target.name.data, now->quoted, now->declared);
    return error_set(error, ERROR_FAILED,
                     "it has a column %s, which neither table has now. Start again with --rename-column "
                     "%s=NEW_NAME if it was renamed, or with --ignore-column %s if it was dropped",
                     name, name, name);
}

/* Puts each value at its column's index in the copy. SQL's NULL is `given`, with a NULL start. */
static bool place_values(struct batch *batch, const struct change *change, struct slice object, bool *given,
                         struct slice *values, struct error *error)
{
    const struct side *target = &batch->pair->target;
    struct slice inside, name, value;
    enum slice_step step;
    if (!slice_enter(object, '{', &inside))
        return fail_unreadable(error);
    for (size_t guess = 0; (step = slice_next(&inside, &name, &value)) == SLICE_ITEM;) {
        buffer_clear(&batch->text);
        if (!slice_add_string(&batch->text, name))
            return fail_unreadable(error);
        const char *own_name = name_in_copy(batch, buffer_text(&batch->text));
        if (pair_ignores(batch->pair, own_name))
            continue;
        bool is_next = guess < target->column_count && strcmp(target->columns[guess].name, own_name) == 0;
        const struct column *column = is_next ? &target->columns[guess] : pair_column(target, own_name);
        if (column == NULL)
            return fail_unknown(batch, own_name, error);
        size_t index = (size_t)(column - target->columns);
        given[index] = !column->generated || column->key_place > 0;
        /* A key is never SQL's NULL, so null in a json key is JSON's, even if json_nulls omits it. */
        bool is_null = slice_is(value, "null") && !(column->json && column->key_place > 0) &&
                       !is_json_null(change, name);
        values[index] = is_null ? (struct slice){0} : value;
        guess = index + 1;
    }
    return step == SLICE_END || fail_unreadable(error);
}

static bool add_cell(struct batch *batch, const struct column *column, struct slice value)
{
    buffer_add_text(&batch->cells, batch->cells.length == 0 ? "{" : ",");
    /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): it loses track of a memset */
    if (value.start == NULL) {
        buffer_add_text(&batch->cells, "NULL");
    } else if (column->json) {
        slice_add_element(&batch->cells, value.start, (size_t)(value.end - value.start));
    } else {
        buffer_clear(&batch->text);
        if (!slice_add_value(&batch->text, value, column->array))
            return false;
        slice_add_element(&batch->cells, buffer_text(&batch->text), batch->text.length);
    }
    return true;
}

/* An array literal of the key's values, then the other given ones in the order of the copy's columns. */
static bool write_cells(struct batch *batch, const bool *given, const struct slice *values)
{
    const struct side *target = &batch->pair->target;
    buffer_clear(&batch->cells);
    for (size_t i = 0; i < target->key_count; i++) {
        size_t index = (size_t)(target->key[i] - target->columns);
        if (!given[index] || values[index].start == NULL || !add_cell(batch, target->key[i], values[index]))
            return false;
    }
    for (size_t i = 0; i < target->column_count; i++) {
        if (given[i] && target->columns[i].key_place == 0 && !add_cell(batch, &target->columns[i], values[i]))
            return false;
    }
    buffer_add_text(&batch->cells, "}");
    return true;
}

enum batch_result batch_add(struct batch *batch, const struct stored_message *message,
                            const struct message_identity *identity, struct error *error)
{
    size_t column_count = batch->pair->target.column_count;
    const char *id = reader_header(message, "ce-subject");
    struct change change = {0};
    if (id == NULL || !read_change(message, &change))
        return BATCH_NO_ROW;
    bool given[COLUMNS_MAX];
    struct slice values[COLUMNS_MAX];
    memset(given, 0, column_count);
    memset(values, 0, column_count * sizeof *values);
    bool deleted = slice_is(change.after, "null");
    bool fine = place_values(batch, &change, deleted ? change.key : change.after, given, values, error) &&
                (write_cells(batch, given, values) ||
                 error_set(error, ERROR_FAILED, "it lacks part of the copy's key, or has a malformed value"));
    if (!fine) {
        error_wrap(error, "cannot apply the message at stream sequence %" PRId64, message->stream_seq);
        return BATCH_FAILED;
    }
    if (!deleted) {
        if (batch->has_rows && memcmp(batch->columns, given, column_count) != 0)
            return BATCH_OTHER_COLUMNS;
        memcpy(batch->columns, given, column_count);
        batch->has_rows = true;
    }
    buffer_clear(&batch->id);
    text_add_decoded(&batch->id, id, strlen(id));
    struct param *arrays = batch->params.item;
    array_add_bytes(&arrays[IDS], buffer_text(&batch->id), batch->id.length);
    array_add_int(&arrays[EPOCHS], identity->epoch);
    array_add_int(&arrays[SEQS], identity->aggregate_seq);
    array_add_int(&arrays[DELETED], deleted);
    array_add_bytes(&arrays[CELLS], batch->cells.data, batch->cells.length);
    batch->count++;
    batch->bytes += batch->id.length + batch->cells.length;
    return BATCH_ADDED;
}

static void write_statement(const struct batch *batch, struct buffer *sql)
{
    const struct side *target = &batch->pair->target;
    struct buffer key = {0}, same_key = {0}, columns = {0}, values = {0}, updates = {0};
    size_t cell = 0;
    pair_add_key(&key, target, "");
    pair_add_same_key(&same_key, target);
    buffer_add_text(&columns, buffer_text(&key));
    for (; cell < target->key_count; cell++)
        buffer_printf(&values, "%sc.cell[%zu]::%s", cell > 0 ? ", " : "", cell + 1, target->key[cell]->type);
    for (size_t i = 0; i < target->column_count; i++) {
        const struct column *column = &target->columns[i];
        if (batch->columns[i] && column->key_place == 0) {
            buffer_printf(&columns, ", %s", column->quoted);
            buffer_printf(&values, ", c.cell[%zu]::%s", ++cell, column->type);
        }
        /* A key can change its spelling and stay the same key, as 1.0 and 1.00 do. */
        if (batch->columns[i] && !column->identity)
            buffer_printf(&updates, "%s%s = excluded.%s", updates.length == 0 ? "UPDATE SET " : ", ",
                          column->quoted, column->quoted);
    }
    statement_fill(sql, "sql/queries/mirror_apply.sql",
                   (const char *[]){"schema", batch->pair->schema.data, "table", target->name.data, "key",
                                    key.data, "same_key", same_key.data, "columns", columns.data, "values",
                                    values.data, "on_conflict", updates.length > 0 ? updates.data : "NOTHING",
                                    NULL});
    buffer_free(&key);
    buffer_free(&same_key);
    buffer_free(&columns);
    buffer_free(&values);
    buffer_free(&updates);
}

bool batch_apply(struct batch *batch, int64_t mirror_id, struct error *error)
{
    const struct pair *pair = batch->pair;
    struct buffer sql = {0};
    write_statement(batch, &sql);
    params_int(&batch->params, mirror_id);
    params_int(&batch->params, batch->after_seq);
    params_int(&batch->params, batch->last_seq);
    params_text(&batch->params, batch->last_id);
    params_text(&batch->params, json_text(pair->target.shape, "layout"));
    /* Deletes must go by the key's index, also in a copy that has no statistics yet. */
    struct rows *rows = statement_run(pair->target.db,
                                      "SET LOCAL enable_seqscan = off; SET LOCAL enable_hashjoin = off;"
                                      "SET LOCAL enable_mergejoin = off;",
                                      sql.data, &batch->params, error);
    buffer_free(&sql);
    if (rows == NULL)
        return error_wrap(error, "cannot apply stream sequences %" PRId64 " to %" PRId64 " to %s",
                          batch->after_seq + 1, batch->last_seq, pair->title.data);
    bool moved = rows_int(rows, 0, 0) > 0;
    batch->applied = rows_int(rows, 0, 1);
    rows_free(rows);
    return moved ||
           error_set(error, ERROR_UNAVAILABLE,
                     "the columns of %s have changed, or another mirror is writing to it", pair->title.data);
}
