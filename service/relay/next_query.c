/* Which database query comes next, and what follows when it ends. */
#include "state.h"

#include <stdlib.h>

/* How long a stored delivery waits for others to share its mark. */
enum {
    MARK_DELAY_US = 25000
};

static void release_exhausted(struct relay *relay)
{
    for (struct aggregate *aggregate = TAILQ_FIRST(&relay->active), *next; aggregate != NULL;
         aggregate = next) {
        next = TAILQ_NEXT(aggregate, active_entry);
        if (aggregate->exhausted && aggregate->item_count == 0 && !aggregate_is_closed(aggregate)) {
            trial_passed(relay, aggregate);
            aggregate_change(relay, aggregate, CHANGE_RELEASE, NULL, NULL);
        }
    }
}

static bool plan_isolate(struct relay *relay)
{
    struct relay_query *query = &relay->query;
    query->kind = QUERY_ISOLATE;
    for (query->change_count = 0;
         query->change_count < relay->limits.batch && !TAILQ_EMPTY(&relay->changes);) {
        struct aggregate *aggregate = TAILQ_FIRST(&relay->changes);
        TAILQ_REMOVE(&relay->changes, aggregate, changed);
        query->changes[query->change_count++] = aggregate->change;
        aggregate->change = (struct isolation_change){0};
        aggregate->writing = true;
    }
    return query->change_count > 0;
}

static int64_t mark_time_us(const struct relay *relay)
{
    if (relay->stored_count == 0)
        return RELAY_NEVER;
    if (relay->stored_count >= relay->limits.batch / 2 || relay->stored_bytes >= relay->limits.bytes / 6 ||
        (relay_in_flight(relay) == 0 && (relay->active_count > 0 || !fetch_is_possible(relay))))
        return 0;
    return TAILQ_FIRST(&relay->stored)->since_us + MARK_DELAY_US;
}

static bool plan_mark(struct relay *relay, int64_t now_us)
{
    struct relay_query *query = &relay->query;
    if (now_us < mark_time_us(relay))
        return false;
    query->kind = QUERY_MARK;
    query->mark_count = 0;
    int stream = TAILQ_FIRST(&relay->stored)->shown.stream;
    for (struct item *item = TAILQ_FIRST(&relay->stored), *next; item != NULL; item = next) {
        next = TAILQ_NEXT(item, entry);
        if (item->shown.stream == stream) {
            item_move(relay, item, ITEM_MARKING);
            query->marks[query->mark_count++] = &item->shown;
        }
    }
    return true;
}

static bool plan(struct relay *relay, int64_t now_us)
{
    bool leased = now_us < relay->lease_until_us;
    new_lanes_admit(relay, now_us);
    groups_isolate_blocked(relay, now_us);
    release_exhausted(relay);
    /* Changes come before any fetch. Rows of their aggregates were dropped, and until the change is
     * written a scan would return the rows behind those. */
    if ((leased && (plan_checkpoints(relay) || plan_isolate(relay))) || plan_mark(relay, now_us))
        return true;
    if (leased && plan_floors(relay, now_us))
        return true;
    if (!leased || !fetch_is_possible(relay))
        return false;
    bool planned = relay->fetched_isolated_last ? plan_poll(relay, now_us) || plan_fetch_isolated(relay)
                                                : plan_fetch_isolated(relay) || plan_poll(relay, now_us);
    if (planned)
        relay->fetched_isolated_last = relay->query.kind == QUERY_FETCH_ISOLATED;
    return planned;
}

const struct relay_query *relay_next_query(struct relay *relay, int64_t now_us)
{
    relay->planned_us = now_us;
    if (relay->query_running || relay->paused || !plan(relay, now_us))
        return NULL;
    relay->query_running = true;
    relay->query_stale = false;
    return &relay->query;
}

static void end_isolate(struct relay *relay)
{
    for (int i = 0; i < relay->query.change_count; i++) {
        struct isolation_change *change = &relay->query.changes[i];
        struct aggregate *aggregate = aggregate_find(relay, change->ref);
        free(change->reason);
        /* One fewer is active, so a scan may now activate another. */
        if (change->kind == CHANGE_RELEASE && change->lane >= 0)
            relay_request_scan(relay);
        if (aggregate != NULL) {
            aggregate->writing = false;
            aggregate_review(relay, aggregate);
        }
    }
}

void relay_end_query(struct relay *relay, bool succeeded, int64_t now_us)
{
    REQUIRE(relay->query_running);
    relay->query_running = false;
    if (relay->query.kind == QUERY_ISOLATE)
        end_isolate(relay);
    else if (relay->query.kind == QUERY_CHECKPOINTS && succeeded)
        end_checkpoints(relay);
    else if (relay->query.kind == QUERY_LAST_POSITION || relay->query.kind == QUERY_SCAN)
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
    if (relay->query_running || relay->paused)
        return wake_us;
    int64_t mark_us = mark_time_us(relay);
    wake_us = MIN_OF(wake_us, mark_us);
    if (relay->planned_us >= relay->lease_until_us)
        return wake_us;
    if (fetch_is_possible(relay))
        return MIN_OF(wake_us, poll_time_us(relay));
    /* A stream that fills the memory may soon count as blocked, and have its aggregates isolated. */
    return memory_is_short(relay) ? MIN_OF(wake_us, relay->planned_us + 2 * MARK_DELAY_US) : wake_us;
}
