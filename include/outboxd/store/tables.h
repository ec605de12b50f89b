/* What backfill, mirror and reconcile call. `rel` is a tracked table's oid, and a key an array literal. */
#pragma once

#include "outboxd/store/store.h"

struct store_tracked {
    int64_t oid;
    struct buffer name, aggregate_type, backfill;
    cJSON *columns;
};

/* Takes a zeroed struct. Free it whether this succeeds or not. */
bool store_find_tracked(struct store store, const char *name, struct store_tracked *out, struct error *error);
void store_tracked_free(struct store_tracked *tracked);

struct store_backfill {
    bool finished;
    int64_t planned_rows, estimated_rows;
};

bool store_backfill_begin(struct store store, int64_t rel, bool restart, struct store_backfill *out,
                          struct error *error);
bool store_backfill_plan(struct store store, int64_t rel, int64_t rows, bool *planned, struct error *error);
bool store_backfill_step(struct store store, int64_t rel, int64_t *emitted, struct error *error);
bool store_backfill_finish(struct store store, int64_t rel, bool *finished, struct error *error);
bool store_backfill_backlog(struct store store, int64_t most, int64_t *backlog, struct error *error);

bool store_mirror_gap(struct store store, int64_t rel, const char *stream, struct store_column firsts,
                      struct store_column lasts, bool fresh, struct buffer *verdict, struct error *error);

/* Replaces `sql` by the condition for low <= key < high. An empty bound is none. */
bool store_key_range_sql(struct store store, int64_t rel, const char *low, const char *high,
                         struct buffer *sql, struct error *error);
/* Adds SQL for the part of an aggregate id that c.cell[place] gives as a value of this type. */
void store_add_key_part(struct buffer *sql, size_t place, const char *type);
bool store_repair_row(struct store store, int64_t rel, const char *key, struct error *error);
bool store_record_reconcile(struct store store, int64_t rel, const char *target, int64_t differences,
                            int64_t repaired, struct error *error);
