/* Events that are gathered for one call of the outbox, and how rows become events. */
#pragma once

#include "outboxd/capture/pgoutput.h"
#include "outboxd/store/capture.h"
#include "shape.h"

struct events {
    struct store_changes changes;
    size_t count, bytes;
    int64_t txid;      /* of those that are added next */
    struct db *source; /* for the keys that only it can make canonical */
    struct buffer id, old_id, part, payload;
};

/* The struct must not move afterwards. */
void events_open(struct events *events, struct db *source);
void events_clear(struct events *events);
void events_free(struct events *events);

/* Adds an object to a list of the notes, with the member "table", and returns it. */
cJSON *events_note(struct events *events, const char *list, const struct shape *shape);

/* If the outbox may not know the shape yet, notes the table's description. A copy that met the events first
 * would take a new column for one that was dropped. Not within a transaction on the source. */
bool events_note_shape(struct events *events, const struct shape *shape, struct error *error);

/* A row is one value for each of the shape's columns. */
bool events_row_id(struct events *events, const struct shape *shape, const struct value *row,
                   struct buffer *id, struct error *error);
/* Adds the row's key as an array literal. */
void events_add_key_literal(struct buffer *out, const struct shape *shape, const struct value *row);

/* Adds none, one or two events for an insert, update or delete. */
bool events_add_change(struct events *events, const struct shape *shape, struct pgoutput *change,
                       struct error *error);
/* Adds a snapshot, or if the row is `gone` a deletion, for which only its key counts. */
bool events_add_read(struct events *events, const struct shape *shape, const struct value *row, bool gone,
                     bool repair, struct error *error);
/* Adds the deletion of an aggregate, unless its id is of no present key. `key` is NULL unless the id is a
 * hash. */
void events_add_truncated(struct events *events, const struct shape *shape, const char *id, const char *key);
