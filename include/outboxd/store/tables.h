/* What backfill and repairs call. `rel` is a tracked table's oid, and a key an array literal. */
#pragma once

#include "outboxd/store/store.h"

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

/* Adds SQL for the part of an aggregate id that c.cell[place] gives as a value of this type. */
void store_add_key_part(struct buffer *sql, size_t place, const char *type);
bool store_repair_row(struct store store, int64_t rel, const char *key, struct error *error);
