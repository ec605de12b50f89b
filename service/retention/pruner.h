/* What the chore and the command share: a plan, and the steps taken under it. */
#pragma once

#include "outboxd/retention.h"

struct pruner {
    /* One of these two is set. */
    struct link *link;
    struct db *db;
    struct retention_totals *totals;
    cJSON *plan;          /* outbox._prune_plan() */
    bool tracing;         /* the last reading left receipts to trace, so some floors are too low */
    struct buffer floors; /* an array literal, indexed by stream id */
};

/* The caller frees the result. */
cJSON *pruner_ask(struct pruner *pruner, const char *sql, struct params *params, struct error *error);

/* Replaces the plan. No step may be taken until pruner_read_floors has succeeded. */
bool pruner_plan(struct pruner *pruner, struct error *error);
bool pruner_needs_nats(const struct pruner *pruner);
/* Without a broker, `outage` says why, and every stream is held whole. */
bool pruner_read_floors(struct pruner *pruner, struct broker *broker, const char *outage,
                        struct error *error);

enum step_result {
    STEP_PROGRESS,
    STEP_FRUITLESS, /* there is more to look at, but this step changed nothing */
    STEP_DONE,
    STEP_BUSY,
    STEP_STALE,
    STEP_FAILED,
};

/* Moves the front on, or when `sweeping` comes back to the leftovers after *position. Afterwards
 * that is the id up to which it looked, or 0 at the end. */
enum step_result pruner_step(struct pruner *pruner, bool sweeping, int64_t *position, struct error *error);
/* Adds a description of pruned events, which may be NULL, to the totals. */
void pruner_count(struct pruner *pruner, const cJSON *pruned);
void pruner_free(struct pruner *pruner);

/* For each stream, an outbox.stream_reading with `consumers`, a list of outbox.consumer_reading.
 * The caller frees it. */
cJSON *consumers_read(struct broker *broker, const char *outage, const cJSON *plan);

/* A dry run under the current plan. */
bool preview_count(struct pruner *pruner, struct error *error);
