/* Reads rows of a captured table from its source, with no more right than SELECT, and stores them as events
 * that never overtake a newer change. For backfill and reconcile. All calls block. */
#pragma once

#include "outboxd/pg/db.h"

struct reread;

/* Borrows the two connections. Fails unless `source` is the database that the table is captured from. */
struct reread *reread_open(struct db *outbox, struct db *source, const char *aggregate_type,
                           struct error *error);
/* Takes NULL too. */
void reread_close(struct reread *reread);
/* Lets the calls below read the log themselves whenever no `outboxd capture` does, if the source's role may.
 * The configs must outlive `reread`. */
void reread_allow_reader(struct reread *reread, const struct db_config *outbox,
                         const struct db_config *source);

/* Waits until the outbox holds all that the source has committed by now. Fails if the capture is at a gap. */
bool reread_catch_up(struct reread *reread, int64_t wait_ms, bool *caught_up, struct error *error);
/* Replaces `id` by the aggregate id of a key, which is the text forms of its columns in key order. */
bool reread_row_id(struct reread *reread, const char *const *parts, struct buffer *id, struct error *error);
/* Emits a snapshot for each key, or a deletion if its row is gone. Keys are array literals of text forms. */
bool reread_keys(struct reread *reread, const char *const *keys, size_t count, struct error *error);
/* Emits a snapshot for each row, from where an earlier call stopped. Returns {"table", "snapshots",
 * "already_finished"}. */
cJSON *reread_backfill(struct reread *reread, int64_t batch_rows, int64_t max_backlog, bool restart,
                       struct error *error);
