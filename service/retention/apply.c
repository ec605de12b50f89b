/* Pruning to the end, or a dry run of it, for `outboxd prune`. */
#include "pruner.h"

#include "outboxd/base/clock.h"
#include "outboxd/base/json.h"
#include "outboxd/base/log.h"

#include <inttypes.h>

enum {
    BLOCKED_MAX_MS = 30000,
    BLOCKED_PAUSE_MS = 3,
    REFRESH_MS = 5000, /* between two readings of the consumers, and two lines of progress */
};

/* A dry run takes a bit for each aggregate, so at most 512 MiB. */
#define REF_MAX (INT64_C(1) << 32)

struct job {
    struct pruner pruner;
    const struct broker_config *nats;
    int64_t planned_ms;
    int64_t last; /* the newest id when it began */
};

/* Repeats until no receipts are left to trace. */
static bool plan(struct job *job, struct error *error)
{
    bool planned;
    do {
        if (!pruner_plan(&job->pruner, error))
            return false;
        struct error outage = {0};
        struct broker *broker = pruner_needs_nats(&job->pruner) ? broker_connect(job->nats, &outage) : NULL;
        planned = pruner_read_floors(&job->pruner, broker, outage.text, error);
        broker_close(broker);
    } while (planned && job->pruner.tracing);
    job->planned_ms = clock_now_ms();
    return planned;
}

static bool walk(struct job *job, bool sweeping, struct error *error)
{
    int64_t after = 0;
    int64_t moved_ms = clock_now_ms();
    while (after <= job->last) {
        enum step_result result = pruner_step(&job->pruner, sweeping, &after, error);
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

static bool has_bit(const struct buffer *bits, size_t index)
{
    return index / 8 < bits->length && ((unsigned char)bits->data[index / 8] >> index % 8 & 1) != 0;
}

static void set_bit(struct buffer *bits, size_t index)
{
    if (index / 8 >= bits->length) {
        size_t more = index / 8 + 1 - bits->length;
        memset(buffer_reserve(bits, more), 0, more);
        buffer_commit(bits, more);
    }
    ((unsigned char *)bits->data)[index / 8] |= (unsigned char)(1U << index % 8);
}

static bool count_aggregates(struct pruner *pruner, const cJSON *aggregates, struct buffer *stuck,
                             struct error *error)
{
    const cJSON *aggregate;
    cJSON_ArrayForEach (aggregate, aggregates) {
        int64_t ref = json_int(aggregate, "ref");
        if (ref < 0 || ref >= REF_MAX)
            return error_set(error, ERROR_FAILED, "this outbox has too many aggregates for a dry run");
        if (!has_bit(stuck, (size_t)ref))
            pruner_count(pruner, aggregate);
        if (json_bool(aggregate, "stays"))
            set_bit(stuck, (size_t)ref);
    }
    return true;
}

/* A dry run deletes nothing, so the database cannot tell that an earlier event of an aggregate would have
 * gone. `stuck` remembers instead the aggregates of which one would stay. */
static bool preview(struct pruner *pruner, struct error *error)
{
    struct buffer stuck = {0};
    int64_t after = 0;
    bool succeeded;
    do {
        cJSON *aggregates = NULL;
        succeeded = store_prune_preview(pruner->store, pruner->floors.data, &after, &aggregates, error) &&
                    count_aggregates(pruner, aggregates, &stuck, error);
        cJSON_Delete(aggregates);
    } while (succeeded && after > 0 && after < pruner->plan.last);
    buffer_free(&stuck);
    return succeeded;
}

bool retention_apply(struct db *db, const struct broker_config *nats, bool dry_run,
                     struct retention_totals *totals, struct error *error)
{
    struct job job = {.pruner = {.store = store_on_db(db), .totals = totals}, .nats = nats};
    bool succeeded = plan(&job, error);
    job.last = job.pruner.plan.last;
    /* Sweep the leftovers first: while one stays, the later events of its aggregate cannot go. */
    if (succeeded)
        succeeded =
            dry_run ? preview(&job.pruner, error) : walk(&job, true, error) && walk(&job, false, error);
    pruner_free(&job.pruner);
    return succeeded;
}
