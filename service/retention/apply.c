/* Pruning to the end, for `outboxd prune`. */
#include "pruner.h"

#include "outboxd/clock.h"
#include "outboxd/json.h"
#include "outboxd/log.h"

#include <inttypes.h>

enum {
    BLOCKED_MAX_MS = 30000,
    BLOCKED_PAUSE_MS = 3,
    REFRESH_MS = 5000, /* between two readings of the consumers, and two lines of progress */
};

struct job {
    struct pruner pruner;
    const struct broker_config *nats;
    int64_t planned_ms;
    int64_t last; /* the newest id when it began */
};

static bool plan_once(struct job *job, struct error *error)
{
    if (!pruner_plan(&job->pruner, error))
        return false;
    struct error outage = {0};
    struct broker *broker = pruner_needs_nats(&job->pruner) ? broker_connect(job->nats, &outage) : NULL;
    bool planned = pruner_read_floors(&job->pruner, broker, outage.text, error);
    broker_close(broker);
    job->planned_ms = clock_now_ms();
    return planned;
}

static bool plan(struct job *job, struct error *error)
{
    bool planned;
    do
        planned = plan_once(job, error);
    while (planned && job->pruner.tracing);
    return planned;
}

static bool walk(struct job *job, bool sweeping, struct error *error)
{
    int64_t position = 0;
    int64_t moved_ms = clock_now_ms();
    while (position <= job->last) {
        enum step_result result = pruner_step(&job->pruner, sweeping, &position, error);
        if (result == STEP_DONE || result == STEP_FAILED)
            return result == STEP_DONE;
        if (result == STEP_PROGRESS || result == STEP_FRUITLESS)
            moved_ms = clock_now_ms();
        else if (clock_now_ms() - moved_ms > BLOCKED_MAX_MS)
            return error_set(error, ERROR_FAILED,
                             "could not prune for %d s: a transaction that called outbox.hold is still open, "
                             "or the settings keep changing",
                             BLOCKED_MAX_MS / 1000);
        else
            clock_sleep_ms(BLOCKED_PAUSE_MS);

        bool due = clock_now_ms() - job->planned_ms > REFRESH_MS;
        if (due)
            log_info("pruned %" PRId64 " events so far", job->pruner.totals->events);
        if ((due || result == STEP_STALE) && !plan(job, error))
            return false;
    }
    return true;
}

bool retention_apply(struct db *db, const struct broker_config *nats, bool dry_run,
                     struct retention_totals *totals, struct error *error)
{
    struct job job = {.pruner = {.db = db, .totals = totals}, .nats = nats};
    bool succeeded = plan(&job, error);
    job.last = json_int(job.pruner.plan, "last");
    /* The leftovers first: they are older, and what follows them in their aggregates waits for them. */
    if (succeeded)
        succeeded =
            dry_run ? preview_count(&job.pruner, error) : walk(&job, true, error) && walk(&job, false, error);
    pruner_free(&job.pruner);
    return succeeded;
}
