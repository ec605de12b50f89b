/* What mirror and reconcile ask and tell the outbox. A `copy` is the uuid that its own database keeps. */
#pragma once

#include "outboxd/store/store.h"

/* An array of what _find_tracked gives, for the tables that `names` mean, or for all if there are none. */
cJSON *store_copied_tables(struct store store, const char *const *names, bool with_captured,
                           struct error *error);

/* How far a mirror has read a table's events. */
struct store_position {
    const char *aggregate_type, *stream;
    int64_t era, stream_seq;
};

/* For the positions, all in one stream, that the holes may have harmed: the place, and whether that is
 * certain. */
struct rows *store_mirror_gap(struct store store, const struct store_position *positions, size_t count,
                              struct store_column firsts, struct store_column lasts, struct error *error);

/* A row for each transaction, in order: its blocker or 0 if it is whole, and the parked event if it waits for
 * one. */
struct rows *store_mirror_blockers(struct store store, const struct store_position *positions, size_t count,
                                   struct store_column txids, struct store_column blockers, bool caught_up,
                                   struct error *error);

bool store_mirror_report(struct store store, const char *report_json, struct error *error);
/* Has the copy count as wrong until a reconcile has passed. With `ids`, only if one of those events is its
 * aggregate's last; *recorded tells. */
bool store_mirror_doubt(struct store store, const char *copy, const char *reason, const struct param *ids,
                        const struct param *numbers, bool *recorded, struct error *error);

/* What a reconcile needs to know before it compares. */
struct store_reconcile {
    struct buffer began;
    bool flowing;   /* a publisher and the copy's mirror are running */
    bool behind;    /* the copy has yet to get an event from before it came into doubt */
    cJSON *repairs; /* digests of rows that the last run repaired */
};

bool store_compare_begin(struct store store, const char *aggregate_type, const char *target, const char *copy,
                         struct store_reconcile *out, struct error *error);
bool store_compare_end(struct store store, const char *aggregate_type, const char *copy, const char *began,
                       const char *result_json, struct error *error);
/* A row for each id, in order, as _row_progress gives it. */
struct rows *store_rows_progress(struct store store, const char *aggregate_type, struct store_column ids,
                                 struct error *error);
