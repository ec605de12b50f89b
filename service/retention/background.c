/* Pruning in the background. Steps that delete follow each other without a pause, taking turns with
 * the publisher's own statements. Looking again at what could not go gets a small share of the time. */
#include "pruner.h"

#include "outboxd/base/clock.h"
#include "outboxd/base/log.h"
#include "outboxd/store/status.h"

#include <inttypes.h>

enum {
    PERIOD_MS = 5000,
    WASTE_MAX_US = 100000, /* in a period */
    SLICE_MS = 500,        /* for the sweep, and again for the front, before the consumers are read anew */
    RETRY_MS = 1000,
};

static enum step_result sweep(struct pruner *pruner, struct retention_pace *pace, struct error *error)
{
    int64_t began_ms = clock_now_ms();
    if (began_ms - pace->period_ms >= PERIOD_MS) {
        pace->period_ms = began_ms;
        pace->wasted_us = 0;
    }
    while (pace->wasted_us < WASTE_MAX_US) {
        int64_t before_us = clock_now_us();
        enum step_result result = pruner_step(pruner, true, &pace->sweep, error);
        if (result == STEP_FRUITLESS)
            pace->wasted_us += clock_now_us() - before_us;
        else if (result != STEP_PROGRESS || clock_now_ms() - began_ms >= SLICE_MS)
            return result;
    }
    return STEP_DONE;
}

static enum step_result advance(struct pruner *pruner, struct error *error)
{
    int64_t began_ms = clock_now_ms();
    int64_t after = 0;
    enum step_result result;
    do
        result = pruner_step(pruner, false, &after, error);
    while (result == STEP_PROGRESS && clock_now_ms() - began_ms < SLICE_MS);
    return result;
}

static bool prune(struct pruner *pruner, struct job_run *run)
{
    struct retention_pace *pace = run->argument;
    bool lacked_nats = pace->lacked_nats;
    pace->lacked_nats = run->broker == NULL && pruner_needs_nats(pruner);
    /* The publisher may only be starting or reconnecting, so report an outage from the second run on. */
    if (pace->lacked_nats && !lacked_nats) {
        run->pause_ms = RETRY_MS;
        return true;
    }
    if (!pruner_read_floors(pruner, run->broker, "NATS is not connected", &run->error))
        return false;
    if (pruner->tracing)
        run->pause_ms = 0;
    if (pruner->plan.forever)
        return true;
    enum step_result swept = sweep(pruner, pace, &run->error);
    /* While the sweep is deleting, the front would only add to the leftovers of the same aggregates. */
    enum step_result result = swept == STEP_DONE ? advance(pruner, &run->error) : swept;
    if (result == STEP_FAILED)
        return false;
    if (result != STEP_DONE && !pruner->tracing)
        run->pause_ms = result == STEP_PROGRESS ? 0 : RETRY_MS;
    if (pruner->totals->events > 0)
        log_debug("pruned %" PRId64 " events, created up to %s", pruner->totals->events,
                  pruner->totals->newest);
    if (pruner->totals->capped == 0)
        return true;
    cJSON *status = store_retention_status(pruner->store, &run->error);
    bool known = status != NULL;
    retention_warn_of_cap(status);
    cJSON_Delete(status);
    return known;
}

static bool work(struct job_run *run)
{
    struct retention_totals totals = {0};
    struct pruner pruner = {.store = store_on_async(run->async), .in_publisher = true, .totals = &totals};
    bool succeeded = pruner_plan(&pruner, &run->error) && prune(&pruner, run);
    /* The tracked tables need a look about as often, and only by the leader. */
    succeeded = succeeded && store_look_at_tables(pruner.store, &run->error);
    pruner_free(&pruner);
    return succeeded;
}

const struct job_kind retention_job = {
    .name = "pruning",
    .scope = JOB_LEADER,
    .pause_ms = PERIOD_MS,
    .work = work,
};
