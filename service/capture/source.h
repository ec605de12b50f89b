/* Statements on the source. It holds nothing of ours, and they need no right beyond SELECT and REPLICATION.
 */
#pragma once

#include "outboxd/pg/db.h"

struct db *source_connect(const struct db_config *config, struct error *error);

/* Adds the statements that give values the text which a tracked table's trigger sees. `set` is how each
 * begins. */
void source_add_settings(struct buffer *sql, const char *set);
/* Opens a read-only transaction of one snapshot with those settings, and runs `first` in it, which may be "".
 */
bool source_begin(struct db *source, const char *first, struct error *error);
/* Ends it, and returns `succeeded` unless that fails. */
bool source_end(struct db *source, bool succeeded, struct error *error);
/* Runs a file of sql/queries that returns one json value. Frees `params`. */
cJSON *source_query(struct db *source, const char *path, struct params *params, struct error *error);

/* The result of sql/queries/capture_describe.sql, which says what the arguments are. The caller frees it. */
cJSON *source_describe(struct db *source, const char *slot, const char *publication, const cJSON *tables,
                       bool by_name, struct error *error);
/* The same for the capture of a _capture_plan. */
cJSON *source_describe_plan(struct db *source, const cJSON *plan, bool by_name, struct error *error);

/* An LSN before which all that is visible by now has committed, and which a reader will reach. */
bool source_end_lsn(struct db *source, uint64_t *lsn, struct error *error);
/* A commit is in the log before the catalog shows it: for a moment, or while it waits for a synchronous
 * standby. */
bool source_await_visible(struct db *source, uint64_t xid, struct error *error);
/* Whether all transactions below `xid` have ended. */
bool source_has_passed(struct db *source, int64_t xid, bool *passed, struct error *error);
/* Whether what the transaction `xid` wrote to is still a partition of the table. */
bool source_is_partition(struct db *source, uint32_t part, uint32_t table, uint64_t xid, bool *is,
                         struct error *error);

bool source_slot_is_read(struct db *source, const char *slot, bool *active, struct error *error);
/* Waits for the transactions that are open on the source. */
bool source_create_slot(struct db *source, const struct db_config *config, const char *slot, bool standby,
                        struct error *error);
bool source_drop_slot(struct db *source, const char *slot, struct error *error);

/* Whether a failure, of the source or the outbox, may pass by itself. */
bool source_may_retry(const struct error *error);
