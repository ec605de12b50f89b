/* What the background job and the command share: a plan, and the steps taken under it. */
#pragma once

#include "outboxd/retention/retention.h"
#include "outboxd/store/retention.h"

struct pruner {
    struct store store;
    bool in_publisher;
    struct retention_totals *totals;
    struct prune_plan plan;
    bool tracing;         /* the last reading left receipts to trace, so some floors are too low */
    struct buffer floors; /* by stream id, the sequence up to which no consumer holds; an array literal */
};

/* Replaces the plan. No step may be taken until pruner_read_floors has succeeded. */
bool pruner_plan(struct pruner *pruner, struct error *error);
bool pruner_needs_nats(const struct pruner *pruner);
/* Without a broker, `outage` says why, and every stream is held whole. */
bool pruner_read_floors(struct pruner *pruner, struct broker *broker, const char *outage,
                        struct error *error);

/* store_prune_step under the plan, counted in the totals. */
enum step_result pruner_step(struct pruner *pruner, bool sweeping, int64_t *after, struct error *error);
/* Adds a description of pruned events, which may be NULL, to the totals. */
void pruner_count(struct pruner *pruner, const cJSON *pruned);
void pruner_free(struct pruner *pruner);

/* For each stream, an outbox.stream_reading with `consumers`, a list of outbox.consumer_reading.
 * The caller frees it. */
cJSON *consumers_read(struct broker *broker, const char *outage, const struct prune_plan *plan);
