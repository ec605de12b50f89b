#include "events.h"

#include "gap.h"
#include "outboxd/base/json.h"
#include "outboxd/base/text.h"
#include "source.h"

enum {
    /* What a note is taken to cost beside its key. */
    NOTE_BYTES = 512,
    SCRATCH_KEPT_BYTES = 1 << 20,
};

/* One event. Each row may be NULL. */
struct event {
    const char *type;
    const struct buffer *id;
    const struct value *key, *before, *after;
    bool repair;
};

void events_open(struct events *events, struct db *source)
{
    *events = (struct events){.source = source};
    events_clear(events);
}

void events_clear(struct events *events)
{
    struct store_changes *changes = &events->changes;
    params_free(&changes->arrays);
    changes->types = params_array(&changes->arrays, ARRAY_TEXT);
    changes->ids = params_array(&changes->arrays, ARRAY_TEXT);
    changes->event_types = params_array(&changes->arrays, ARRAY_TEXT);
    changes->payloads = params_array(&changes->arrays, ARRAY_TEXT);
    changes->keys = params_array(&changes->arrays, ARRAY_TEXT);
    changes->txids = params_array(&changes->arrays, ARRAY_INT8);
    changes->commits = params_array(&changes->arrays, ARRAY_INT8);
    changes->times = params_array(&changes->arrays, ARRAY_TIMESTAMPTZ);
    cJSON_Delete(changes->notes);
    changes->notes = NULL;
    events->count = events->bytes = 0;
    if (events->payload.capacity > SCRATCH_KEPT_BYTES)
        buffer_free(&events->payload);
}

void events_free(struct events *events)
{
    params_free(&events->changes.arrays);
    cJSON_Delete(events->changes.notes);
    buffer_free(&events->id);
    buffer_free(&events->old_id);
    buffer_free(&events->part);
    buffer_free(&events->payload);
}

cJSON *events_note(struct events *events, const char *list, const struct shape *shape)
{
    if (events->changes.notes == NULL)
        events->changes.notes = cJSON_CreateObject();
    cJSON *items = cJSON_GetObjectItemCaseSensitive(events->changes.notes, list);
    cJSON *note = cJSON_CreateObject();
    json_add_text(note, "table", shape->aggregate_type);
    cJSON_AddItemToArray(items != NULL ? items : cJSON_AddArrayToObject(events->changes.notes, list), note);
    events->bytes += NOTE_BYTES;
    return note;
}

bool events_note_shape(struct events *events, const struct shape *shape, struct error *error)
{
    cJSON *own = cJSON_Parse(strchr(shape->member.data, '{'));
    bool known = cJSON_Compare(own, json_member(shape->entry, "shape"), true);
    cJSON_Delete(own);
    if (known)
        return true;
    cJSON *tables = cJSON_CreateArray();
    cJSON_AddItemToArray(tables, cJSON_Duplicate(shape->entry, true));
    cJSON *facts =
        source_describe(events->source, NULL, json_text(shape->entry, "publication"), tables, false, error);
    cJSON_Delete(tables);
    if (facts != NULL)
        cJSON_AddItemToObject(events_note(events, "described", shape), "facts", facts);
    return facts != NULL;
}

static bool ask_key_part(struct events *events, enum form form, const struct value *value, struct buffer *out,
                         struct error *error)
{
    struct params params = {0};
    params_bytes(&params, value->text, value->length);
    /* A backfill asks within its transaction; the reader's connection is its own, and has the settings for
     * good. */
    struct rows *rows =
        db_query(events->source,
                 form == FORM_INTERVAL ? "SELECT pg_catalog.justify_interval($1::text::interval)"
                                       : "SELECT pg_catalog.lower($1::text)",
                 &params, DB_TEXT, error);
    if (rows != NULL)
        buffer_add_text(out, rows_text(rows, 0, 0));
    rows_free(rows);
    return rows != NULL;
}

bool events_row_id(struct events *events, const struct shape *shape, const struct value *row,
                   struct buffer *id, struct error *error)
{
    bool several = shape->key_count > 1;
    struct buffer *part = several ? &events->part : id;
    buffer_clear(id);
    for (size_t i = 0; i < shape->key_count; i++) {
        const struct value *value = &row[shape->keys[i]];
        struct cell_type type = shape->columns[shape->keys[i]].type;
        if (value->kind != VALUE_TEXT)
            return gap_fail(error, GAP_IN_LOG,
                            "the log has a change of %s without its key, as under another replica identity",
                            shape->aggregate_type);
        buffer_clear(part);
        if (!cell_add_key_part(part, type, value->text, value->length) &&
            !ask_key_part(events, type.form, value, part, error))
            return false;
        if (several) {
            buffer_add(id, i == 0 ? "[" : ",", 1);
            cell_add_string(id, part->data, part->length);
        }
    }
    if (several)
        buffer_add(id, "]", 1);
    cell_fit_id(id);
    return true;
}

void events_add_key_literal(struct buffer *out, const struct shape *shape, const struct value *row)
{
    for (size_t i = 0; i < shape->key_count; i++) {
        const struct value *value = &row[shape->keys[i]];
        buffer_add_text(out, i == 0 ? "{\"" : "\",\"");
        for (const char *c = value->text; c < value->text + value->length; c++) {
            if (*c == '"' || *c == '\\')
                buffer_add(out, "\\", 1);
            buffer_add(out, c, 1);
        }
    }
    buffer_add_text(out, "\"}");
}

static void add_member(struct buffer *out, bool first, const struct column *column, const struct value *value)
{
    buffer_add(out, first ? "{" : ",", 1);
    buffer_add(out, column->label.data, column->label.length);
    buffer_add(out, ":", 1);
    if (value->kind == VALUE_TEXT)
        cell_add(out, column->type, value->text, value->length);
    else
        buffer_add_text(out, "null");
}

static void add_key(struct buffer *out, const struct shape *shape, const struct value *row)
{
    for (size_t i = 0; i < shape->key_count; i++)
        add_member(out, i == 0, &shape->columns[shape->keys[i]], &row[shape->keys[i]]);
    buffer_add(out, "}", 1);
}

static void add_image(struct buffer *out, const struct shape *shape, const struct value *row)
{
    size_t start = out->length;
    for (size_t i = 0; row != NULL && i < shape->count; i++) {
        if (shape->columns[i].carried && row[i].kind != VALUE_UNCHANGED)
            add_member(out, out->length == start, &shape->columns[i], &row[i]);
    }
    buffer_add_text(out, row != NULL ? "}" : "null");
}

/* Adds the member that names the row's unchanged columns, or those that hold JSON's null, if there are any.
 */
static bool add_names(struct buffer *out, const struct shape *shape, const struct value *row, bool unchanged)
{
    bool any = false;
    for (size_t i = 0; row != NULL && i < shape->count; i++) {
        const struct column *column = &shape->columns[i];
        bool named = unchanged ? row[i].kind == VALUE_UNCHANGED
                               : row[i].kind == VALUE_TEXT &&
                                     cell_is_json_null(column->type, row[i].text, row[i].length);
        if (!named || !column->carried)
            continue;
        buffer_add_text(out, any ? "," : unchanged ? ",\"unchanged\":[" : ",\"json_nulls\":[");
        buffer_add(out, column->label.data, column->label.length);
        any = true;
    }
    if (any)
        buffer_add(out, "]", 1);
    return any;
}

/* Appends the payload, whose key ends at `key_end`. */
static void append(struct events *events, const struct shape *shape, const char *type, const char *id,
                   size_t key_end)
{
    struct store_changes *changes = &events->changes;
    struct buffer *payload = &events->payload;
    array_add_bytes(changes->types, shape->aggregate_type, strlen(shape->aggregate_type));
    array_add_bytes(changes->ids, id, strlen(id));
    array_add_bytes(changes->event_types, type, strlen(type));
    array_add_bytes(changes->payloads, payload->data, payload->length);
    array_add_int(changes->txids, events->txid);
    events->count++;
    events->bytes += payload->length;
    if (text_starts_with(id, "sha256:")) {
        cJSON *note = events_note(events, "keys", shape);
        payload->data[key_end] = '\0';
        json_add_text(note, "id", id);
        json_add_text(note, "key", strcmp(type, "deleted") != 0 ? payload->data + strlen("{\"key\":") : NULL);
        events->bytes += key_end;
    }
}

/* Adds all that follows `before`, and returns whether `after` lacks unchanged values. `hash` may be "". */
static bool add_rest(struct buffer *out, const struct shape *shape, const struct event *event,
                     const char *hash)
{
    buffer_add_text(out, ",\"after\":");
    add_image(out, shape, event->after);
    if (*hash != '\0')
        buffer_printf(out, ",\"before_sha256\":\"%s\"", hash);
    add_names(out, shape, event->after, false);
    bool lacks = add_names(out, shape, event->after, true);
    buffer_add_text(out, event->repair ? ",\"repair\":true" : "");
    buffer_add(out, shape->member.data, shape->member.length);
    buffer_add(out, "}", 1);
    return lacks;
}

/* Returns whether `after` lacks unchanged values. */
static bool add_event(struct events *events, const struct shape *shape, struct event event)
{
    struct buffer *out = &events->payload;
    buffer_clear(out);
    buffer_add_text(out, "{\"key\":");
    add_key(out, shape, event.key);
    size_t key_end = out->length;
    buffer_add_text(out, ",\"before\":");
    size_t before_start = out->length;
    add_image(out, shape, event.before);
    size_t before_end = out->length;
    bool lacks = add_rest(out, shape, &event, "");
    if (event.before != NULL && out->length > shape->wide_bytes) {
        buffer_clear(&events->part);
        cell_add_hash(&events->part, out->data + before_start, before_end - before_start);
        out->length = before_start;
        buffer_add_text(out, "null");
        add_rest(out, shape, &event, events->part.data);
    }
    append(events, shape, event.type, buffer_text(event.id), key_end);
    return lacks;
}

/* A partitioned table's old row is tagged by the table's replica identity, but filled by its partition's. So
 * one that has nothing but its key may be no more than that. */
static bool is_whole(const struct shape *shape, const struct pgoutput *change)
{
    if (change->old_kind != OLD_ROW)
        return false;
    for (size_t i = 0; shape->partitioned && i < shape->count; i++) {
        if (!shape->columns[i].in_key && change->old.values[i].kind != VALUE_NULL)
            return true;
    }
    return !shape->partitioned || shape->count == shape->key_count;
}

static bool differs(const struct shape *shape, const struct value *old, const struct value *new)
{
    for (size_t i = 0; i < shape->count; i++) {
        if (shape->columns[i].carried && (old[i].kind != new[i].kind || old[i].length != new[i].length ||
                                          memcmp(old[i].text, new[i].text, old[i].length) != 0))
            return true;
    }
    return false;
}

bool events_add_change(struct events *events, const struct shape *shape, struct pgoutput *change,
                       struct error *error)
{
    const struct value *old = change->old_kind != OLD_NONE ? change->old.values : NULL;
    struct value *new = change->kind != PGOUTPUT_DELETE ? change->new.values : NULL;
    if ((old != NULL && change->old.count != shape->count) ||
        (new != NULL && change->new.count != shape->count))
        return error_set(error, ERROR_FAILED, "the source sent a row that does not fit %s",
                         shape->aggregate_type);
    for (size_t i = 0; old != NULL && new != NULL &&i < shape->count; i++) {
        if (new[i].kind == VALUE_UNCHANGED && old[i].kind == VALUE_TEXT)
            new[i] = old[i];
    }
    const struct value *before = is_whole(shape, change) ? old : NULL;
    if (before != NULL && new != NULL && !differs(shape, before, new))
        return true;
    if ((old != NULL && !events_row_id(events, shape, old, &events->old_id, error)) ||
        (new != NULL && !events_row_id(events, shape, new, &events->id, error)))
        return false;

    bool ends = old != NULL && (new == NULL || strcmp(events->old_id.data, events->id.data) != 0);
    if (ends)
        add_event(events, shape, (struct event){"deleted", &events->old_id, old, .before = before});
    if (new != NULL && !ends && change->kind == PGOUTPUT_UPDATE) {
        add_event(events, shape, (struct event){"updated", &events->id, new, .before = before, .after = new});
    } else if (new != NULL &&
               add_event(events, shape, (struct event){"inserted", &events->id, new, .after = new})) {
        /* The new key's aggregate has no earlier event with the missing values. */
        buffer_clear(&events->part);
        events_add_key_literal(&events->part, shape, new);
        json_add_text(events_note(events, "rereads", shape), "key", events->part.data);
        events->bytes += events->part.length;
    }
    return true;
}

bool events_add_read(struct events *events, const struct shape *shape, const struct value *row, bool gone,
                     bool repair, struct error *error)
{
    if (!events_row_id(events, shape, row, &events->id, error))
        return false;
    add_event(events, shape,
              (struct event){gone ? "deleted" : "snapshot", &events->id, row, .after = gone ? NULL : row,
                             .repair = repair});
    buffer_clear(&events->part);
    events_add_key_literal(&events->part, shape, row);
    array_add_bytes(events->changes.keys, events->part.data, events->part.length);
    return true;
}

static bool add_key_of_id(struct buffer *out, const struct shape *shape, const char *id)
{
    cJSON *parts = shape->key_count > 1 ? cJSON_Parse(id) : NULL;
    bool fits = !text_starts_with(id, "sha256:") &&
                (shape->key_count == 1 || (size_t)cJSON_GetArraySize(parts) == shape->key_count);
    for (size_t i = 0; fits && i < shape->key_count; i++) {
        const char *part = parts != NULL ? cJSON_GetStringValue(cJSON_GetArrayItem(parts, (int)i)) : id;
        fits = part != NULL;
        if (fits)
            add_member(out, i == 0, &shape->columns[shape->keys[i]],
                       &(struct value){VALUE_TEXT, part, strlen(part)});
    }
    buffer_add(out, "}", 1);
    cJSON_Delete(parts);
    return fits;
}

void events_add_truncated(struct events *events, const struct shape *shape, const char *id, const char *key)
{
    struct buffer *out = &events->payload;
    buffer_clear(out);
    buffer_add_text(out, "{\"key\":");
    if (key != NULL)
        buffer_add_text(out, key);
    else if (!add_key_of_id(out, shape, id))
        return;
    size_t key_end = out->length;
    buffer_printf(out, ",\"before\":null,\"after\":null%s}", shape->member.data);
    append(events, shape, "deleted", id, key_end);
}
