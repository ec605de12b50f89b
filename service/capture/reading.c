#include "reading.h"

#include "outboxd/base/json.h"
#include "outboxd/base/memory.h"
#include "source.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    READING_BYTES = 2 << 20,
    /* A fetch is sized by the widest row so far. Of a sudden run of wider ones, the rest is left for the next
     * read. */
    FETCH_BYTES = 2 * READING_BYTES,
    FETCH_ROWS_MAX = 256,
};

bool reading_load_entry(struct reread *reread, struct error *error)
{
    shape_free(&reread->shape);
    cJSON_Delete(reread->entry);
    reread->entry = store_find_captured(store_on_db(reread->outbox), reread->type, error);
    return reread->entry != NULL && (cJSON_IsObject(reread->entry) ||
                                     error_set(error, ERROR_USAGE, "%s is not captured", reread->type));
}

static const char *of_key(const struct shape *shape, size_t place, const char *member)
{
    const char *text = json_text(shape->columns[shape->keys[place]].described, member);
    return text != NULL ? text : "pg_catalog";
}

/* A key's column is compared as the type under its domain, which has the operators. */
static void add_column(struct buffer *sql, const struct shape *shape, size_t place)
{
    buffer_printf(sql, "r.%s::%s", of_key(shape, place, "quoted"), of_key(shape, place, "base"));
}

static void add_part(struct buffer *sql, const struct shape *shape, size_t place, const char *literal)
{
    buffer_printf(sql, "(%s::text[])[%zu]::%s", literal, place + 1, of_key(shape, place, "base"));
}

static void add_test(struct buffer *sql, const struct shape *shape, size_t place, const char *comparison,
                     const char *literal)
{
    add_column(sql, shape, place);
    buffer_printf(sql, " OPERATOR(%s.%s) ", of_key(shape, place, "operators"), comparison);
    add_part(sql, shape, place, literal);
}

/* The rows whose key is above $1. A comparison of rows, which an index serves best, needs one schema of
 * operators. */
static void add_above(struct buffer *sql, const struct shape *shape)
{
    size_t last = shape->key_count - 1;
    bool alike = true;
    for (size_t i = 1; i <= last; i++)
        alike = alike && strcmp(of_key(shape, i, "operators"), of_key(shape, 0, "operators")) == 0;
    for (size_t i = 0; alike && i <= last; i++) {
        buffer_add_text(sql, i == 0 ? "(" : ", ");
        add_column(sql, shape, i);
    }
    for (size_t i = 0; alike && i <= last; i++) {
        if (i == 0)
            buffer_printf(sql, ") OPERATOR(%s.>) (", of_key(shape, 0, "operators"));
        add_part(sql, shape, i, "$1::text");
        buffer_add_text(sql, i < last ? ", " : ")");
    }
    for (size_t i = 0; !alike && i < last; i++) {
        add_test(sql, shape, i, ">=", "$1::text");
        buffer_add_text(sql, " AND (");
        add_test(sql, shape, i, ">", "$1::text");
        buffer_add_text(sql, " OR ");
    }
    if (!alike)
        add_test(sql, shape, last, ">", "$1::text");
    for (size_t i = 0; !alike && i < last; i++)
        buffer_add_text(sql, ")");
}

static void add_by_keys(struct buffer *sql, const struct shape *shape)
{
    for (size_t i = 0; i < shape->key_count; i++) {
        buffer_add_text(sql, ", ");
        add_part(sql, shape, i, "k.literal");
    }
    buffer_printf(sql, " FROM unnest($1::text[]) WITH ORDINALITY k (literal, place) LEFT JOIN %s r ON ",
                  json_text(shape->entry, "name"));
    for (size_t i = 0; i < shape->key_count; i++) {
        buffer_add_text(sql, i > 0 ? " AND " : "");
        add_test(sql, shape, i, "=", "k.literal");
    }
    buffer_add_text(sql, " ORDER BY k.place");
}

/* The cursor has a column for each of the shape's, and for a selection of keys then the key that was asked
 * for. */
static bool open_cursor(const struct reread *reread, struct selection selection, struct error *error)
{
    const struct shape *shape = &reread->shape;
    const char *from = json_text(reread->entry, "backfill_key");
    struct buffer sql = {0};
    struct params params = {0};
    buffer_add_text(&sql, "DECLARE reading NO SCROLL CURSOR FOR SELECT ");
    for (size_t i = 0; i < shape->count; i++) {
        const struct column *column = &shape->columns[i];
        buffer_printf(&sql, "%s%s%s", i > 0 ? ", " : "", column->carried ? "r." : "NULL",
                      column->carried ? json_text(column->described, "quoted") : "");
    }
    if (selection.keys != NULL) {
        struct param *keys = params_array(&params, ARRAY_TEXT);
        for (int i = 0; i < rows_count(selection.keys); i++)
            array_add_bytes(keys, rows_text(selection.keys, i, 1), rows_length(selection.keys, i, 1));
        add_by_keys(&sql, shape);
    } else {
        buffer_printf(&sql, " FROM %s r%s", json_text(reread->entry, "name"), from != NULL ? " WHERE " : "");
        if (from != NULL) {
            params_text(&params, from);
            add_above(&sql, shape);
        }
        for (size_t i = 0; i < shape->key_count; i++)
            buffer_printf(&sql, "%s r.%s", i == 0 ? " ORDER BY" : ",", of_key(shape, i, "quoted"));
        buffer_printf(&sql, " LIMIT %" PRId64, selection.limit);
    }
    bool opened = db_execute(reread->source, sql.data, &params, error);
    buffer_free(&sql);
    return opened;
}

static struct value value_at(const struct rows *rows, int row, size_t column)
{
    const char *text = rows_text(rows, row, (int)column);
    return text != NULL ? (struct value){VALUE_TEXT, text, rows_length(rows, row, (int)column)}
                        : (struct value){VALUE_NULL, "", 0};
}

/* `place` counts the rows that the cursor has given before. */
static bool take_row(struct reread *reread, struct selection selection, const struct rows *rows, int row,
                     int place, struct value *values, cJSON *taken, struct error *error)
{
    const struct shape *shape = &reread->shape;
    for (size_t i = 0; i < shape->count; i++)
        values[i] = value_at(rows, row, i);
    bool gone = values[shape->keys[0]].kind == VALUE_NULL, repair = false, named = true;
    if (selection.keys != NULL) {
        cJSON_AddItemToArray(taken, cJSON_CreateString(rows_text(selection.keys, place, 0)));
        repair = rows_bool(selection.keys, place, 2);
    }
    for (size_t i = 0; gone && i < shape->key_count; i++) {
        values[shape->keys[i]] = value_at(rows, row, shape->count + i);
        named = named && values[shape->keys[i]].kind == VALUE_TEXT;
    }
    size_t before = reread->events.bytes;
    if ((!gone || (repair && named)) && !events_add_read(&reread->events, shape, values, gone, repair, error))
        return false;
    reread->widest = MAX_OF(reread->widest, reread->events.bytes - before);
    return true;
}

static bool fetch_rows(struct reread *reread, struct selection selection, cJSON *reading, struct error *error)
{
    struct value *values = memory_zeroed(reread->shape.count, sizeof *values);
    cJSON *taken = selection.keys != NULL ? cJSON_AddArrayToObject(reading, "taken") : NULL;
    struct buffer last_key = {0};
    int fetched = 0;
    bool fine = true, ended = false, cut = false;
    while (fine && !ended && !cut && reread->events.bytes < READING_BYTES) {
        char sql[48];
        int wanted =
            reread->widest == 0 ? 1 : (int)MIN_OF(READING_BYTES / reread->widest + 1, FETCH_ROWS_MAX);
        snprintf(sql, sizeof sql, "FETCH %d FROM reading", wanted);
        struct rows *rows = db_query_first(reread->source, sql, FETCH_BYTES, &cut, error);
        fine = rows != NULL;
        int count = fine ? rows_count(rows) : 0;
        for (int i = 0; fine && i < count; i++)
            fine = take_row(reread, selection, rows, i, fetched++, values, taken, error);
        if (fine && count > 0 && taken == NULL) {
            buffer_clear(&last_key);
            events_add_key_literal(&last_key, &reread->shape, values);
        }
        ended = count < wanted && !cut;
        rows_free(rows);
    }
    json_add_text(reading, "from", json_text(reread->entry, "backfill_key"));
    json_add_text(reading, "to", last_key.data);
    cJSON_AddBoolToObject(reading, "finished", ended && fetched < selection.limit);
    buffer_free(&last_key);
    free(values);
    return fine;
}

static cJSON *begin_reading(const struct reread *reread, struct error *error)
{
    const char *name = json_text(reread->entry, "name");
    struct buffer lock = {0};
    struct params params = {0};
    /* Before the snapshot is taken: one that is older than a rewrite of the table would find it empty. */
    buffer_printf(&lock, "SET LOCAL enable_seqscan = off; LOCK TABLE %s IN ACCESS SHARE MODE", name);
    bool begun = source_begin(reread->source, lock.data, error);
    buffer_free(&lock);
    if (!begun)
        return NULL;
    params_text(&params, name);
    cJSON *reading = db_query_json(reread->source,
                                   "SELECT json_build_object('snapshot', pg_current_snapshot(), 'time', "
                                   "now(), 'oid', $1::regclass::oid::bigint)",
                                   &params, error);
    if (reading == NULL || json_int(reading, "oid") == json_int(reread->entry, "oid"))
        return reading;
    cJSON_Delete(reading);
    error_set(error, ERROR_FAILED, "%s is no longer the table that is captured; `outboxd capture` says more",
              name);
    return NULL;
}

cJSON *reading_run(struct reread *reread, struct selection selection, struct error *error)
{
    events_clear(&reread->events);
    cJSON *reading = begin_reading(reread, error);
    bool read = reading != NULL && shape_read_present(&reread->shape, reread->entry, reread->source, error) &&
                open_cursor(reread, selection, error) && fetch_rows(reread, selection, reading, error);
    if (source_end(reread->source, read, error) &&
        events_note_shape(&reread->events, &reread->shape, error)) {
        json_add_text(reading, "table", json_text(json_member(reread->entry, "shape"), "table"));
        cJSON_AddItemToObject(reading, "allowed",
                              cJSON_Duplicate(json_member(reread->entry, "allowed"), true));
        json_add_int(reading, "last_position", json_int(reread->entry, "last_position"));
        return reading;
    }
    cJSON_Delete(reading);
    if (error->kind == ERROR_DENIED)
        error_set(
            error, ERROR_DENIED,
            "the source's role may not read all rows of %s. It needs SELECT on it, USAGE on its schema, and "
            "no row security",
            reread->type);
    return NULL;
}

bool reread_row_id(struct reread *reread, const char *const *parts, struct buffer *id, struct error *error)
{
    const struct shape *shape = &reread->shape;
    if (shape->key_count == 0 &&
        !source_end(reread->source,
                    source_begin(reread->source, "", error) &&
                        shape_read_present(&reread->shape, reread->entry, reread->source, error),
                    error))
        return false;
    struct value *values = memory_zeroed(shape->count, sizeof *values);
    bool asks = false;
    for (size_t i = 0; i < shape->key_count; i++) {
        values[shape->keys[i]] = (struct value){VALUE_TEXT, parts[i], strlen(parts[i])};
        asks = asks || shape->columns[shape->keys[i]].type.form == FORM_INTERVAL;
    }
    bool made = (!asks || source_begin(reread->source, "", error)) &&
                events_row_id(&reread->events, shape, values, id, error);
    free(values);
    return asks ? source_end(reread->source, made, error) : made;
}
