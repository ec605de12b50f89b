/* Which database job comes next. */
#include "state.h"

#include <stdlib.h>

/* How long a stored delivery waits for others to share its mark. */
enum {
    MARK_DELAY_US = 25000
};

static void release_empty_seats(struct relay *relay)
{
    for (struct aggregate *aggregate = TAILQ_FIRST(&relay->seats), *next; aggregate != NULL;
         aggregate = next) {
        next = TAILQ_NEXT(aggregate, seat);
        if (aggregate->exhausted && aggregate->item_count == 0 && !aggregate_is_closed(aggregate)) {
            trial_passed(relay, aggregate);
            aggregate_change(relay, aggregate, CHANGE_RELEASE, NULL, NULL);
        }
    }
}

static bool plan_aside(struct relay *relay)
{
    struct relay_job *job = &relay->job;
    job->kind = QUERY_ISOLATE;
    for (job->change_count = 0; job->change_count < relay->limits.batch && !TAILQ_EMPTY(&relay->changes);) {
        struct aggregate *aggregate = TAILQ_FIRST(&relay->changes);
        TAILQ_REMOVE(&relay->changes, aggregate, changed);
        job->changes[job->change_count++] = aggregate->change;
        aggregate->change = (struct isolation_change){0};
        aggregate->writing = true;
    }
    return job->change_count > 0;
}

static int64_t mark_time_us(const struct relay *relay)
{
    if (relay->stored_count == 0)
        return RELAY_NEVER;
    if (relay->stored_count >= relay->limits.batch / 2 || relay->stored_bytes >= relay->limits.bytes / 6 ||
        (relay_in_flight(relay) == 0 && (relay->seat_count > 0 || !fetch_is_possible(relay))))
        return 0;
    return TAILQ_FIRST(&relay->stored)->since_us + MARK_DELAY_US;
}

static bool plan_mark(struct relay *relay, int64_t now_us)
{
    struct relay_job *job = &relay->job;
    if (now_us < mark_time_us(relay))
        return false;
    job->kind = QUERY_MARK;
    job->mark_count = 0;
    int stream = TAILQ_FIRST(&relay->stored)->shown.stream;
    for (struct item *item = TAILQ_FIRST(&relay->stored), *next; item != NULL; item = next) {
        next = TAILQ_NEXT(item, link);
        if (item->shown.stream == stream) {
            item_move(relay, item, ITEM_MARKING);
            job->marks[job->mark_count++] = &item->shown;
        }
    }
    return true;
}

static bool plan(struct relay *relay, int64_t now_us)
{
    bool leased = now_us < relay->lease_until_us;
    joining_admit(relay, now_us);
    groups_shed(relay, now_us);
    release_empty_seats(relay);
    /* Changes come before any fetch: the rows that were dropped for them are safe only once the
     * database passes over their aggregates. */
    if ((leased && (plan_checkpoints(relay) || plan_aside(relay))) || plan_mark(relay, now_us))
        return true;
    if (!leased || !fetch_is_possible(relay))
        return false;
    bool planned = relay->filled_last ? plan_poll(relay, now_us) || plan_fill(relay)
                                      : plan_fill(relay) || plan_poll(relay, now_us);
    if (planned)
        relay->filled_last = relay->job.kind == QUERY_FETCH_ISOLATED;
    return planned;
}

const struct relay_job *relay_next_job(struct relay *relay, int64_t now_us)
{
    relay->planned_us = now_us;
    if (relay->job_running || relay->paused || !plan(relay, now_us))
        return NULL;
    relay->job_running = true;
    relay->job_stale = false;
    return &relay->job;
}

static void end_aside(struct relay *relay)
{
    for (int i = 0; i < relay->job.change_count; i++) {
        struct isolation_change *change = &relay->job.changes[i];
        struct aggregate *aggregate = aggregate_find(relay, change->ref);
        free(change->reason);
        /* A seat has come free, and other aggregates may be waiting for it. */
        if (change->kind == CHANGE_RELEASE && change->lane >= 0)
            relay_poke(relay);
        if (aggregate != NULL) {
            aggregate->writing = false;
            aggregate_review(relay, aggregate);
        }
    }
}

void relay_end_query(struct relay *relay, bool succeeded, int64_t now_us)
{
    REQUIRE(relay->job_running);
    relay->job_running = false;
    if (relay->job.kind == QUERY_ISOLATE)
        end_aside(relay);
    else if (relay->job.kind == QUERY_CHECKPOINTS && succeeded)
        end_checkpoints(relay);
    else if (relay->job.kind == QUERY_LAST_POSITION || relay->job.kind == QUERY_SCAN)
        poll_again(relay, now_us);
    while (succeeded && !TAILQ_EMPTY(&relay->marking)) {
        struct aggregate *aggregate = TAILQ_FIRST(&relay->marking)->aggregate;
        item_move(relay, TAILQ_FIRST(&relay->marking), ITEM_FREE);
        aggregate_review(relay, aggregate);
    }
    if (!succeeded)
        relay->paused = true;
}

int64_t relay_wake_time(const struct relay *relay)
{
    int64_t wake_us = RELAY_NEVER;
    for (int id = 1; id < relay->stream_top; id++) {
        int64_t expiry_us = stream_expiry_us(relay, &relay->streams[id]);
        wake_us = MIN_OF(wake_us, expiry_us);
    }
    if (relay->job_running || relay->paused)
        return wake_us;
    int64_t mark_us = mark_time_us(relay);
    wake_us = MIN_OF(wake_us, mark_us);
    if (relay->planned_us >= relay->lease_until_us)
        return wake_us;
    if (fetch_is_possible(relay))
        return MIN_OF(wake_us, relay->poll_us);
    /* A stream that fills the memory may soon count as blocked, and be shed. */
    return memory_is_short(relay) ? MIN_OF(wake_us, relay->planned_us + 2 * MARK_DELAY_US) : wake_us;
}
