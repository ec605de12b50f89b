/* The relay as a whole, and its lanes. */
#include "state.h"

#include <stdlib.h>

enum {
    REQUEST_ARRAYS = 10,
    ITEMS_LEAST = 16,
};

static struct numbers *request_array(struct fetch_request *request, size_t index)
{
    struct numbers *const arrays[] = {
        &request->lanes,        &request->scan_from, &request->known, &request->unwanted,   &request->causes,
        &request->cause_limits, &request->survey,    &request->refs,  &request->after_seqs, &request->quotas};
    _Static_assert(COUNT_OF(arrays) == REQUEST_ARRAYS, "each array needs its room");
    return arrays[index];
}

/* Lays out the arrays that hold nothing while the relay is empty and asks nothing, in one mapping. */
static void map_workspace(struct relay *relay)
{
    size_t items = (size_t)relay->limits.items;
    size_t numbers = MAX_OF(items, 256);
    size_t buckets = relay->bucket_mask + 1;
    relay->workspace_bytes = items * (sizeof *relay->items + sizeof(void *)) +
                             buckets * sizeof *relay->buckets + REQUEST_ARRAYS * numbers * sizeof(int64_t) +
                             (size_t)relay->limits.batch * sizeof *relay->query.changes;
    relay->items = memory_map(relay->workspace_bytes);
    relay->buckets = (void *)(relay->items + items);
    relay->query.marks = (void *)(relay->buckets + buckets);
    int64_t *next = (void *)(relay->query.marks + items);
    for (size_t i = 0; i < REQUEST_ARRAYS; i++, next += numbers)
        request_array(&relay->query.request, i)->at = next;
    relay->query.changes = (void *)next;
}

struct relay *relay_create(const struct relay_limits *limits, relay_free_message *free_message)
{
    REQUIRE(limits->items <= 65536 && limits->batch <= limits->items &&
            limits->max_active <= limits->items / 2);
    struct relay *relay = memory_map(sizeof *relay);
    relay->limits = relay->full = *limits;
    relay->free_message = free_message;
    for (relay->bucket_mask = 1; relay->bucket_mask < (size_t)limits->items;)
        relay->bucket_mask = relay->bucket_mask * 2 + 1;
    map_workspace(relay);
    relay->readings = memory_map(RELAY_STREAMS_MAX * sizeof *relay->readings);
    relay->doubts = memory_map((size_t)limits->items * sizeof *relay->doubts);
    TAILQ_INIT(&relay->unused);
    TAILQ_INIT(&relay->live);
    TAILQ_INIT(&relay->stored);
    TAILQ_INIT(&relay->marking);
    TAILQ_INIT(&relay->aggregates);
    TAILQ_INIT(&relay->active);
    TAILQ_INIT(&relay->changes);
    return relay;
}

void relay_destroy(struct relay *relay)
{
    relay_reset(relay);
    if (relay->query_running)
        relay_end_query(relay, false, 0);
    for (int stream = 1; stream < relay->stream_top; stream++)
        free(relay->streams[stream].groups);
    memory_unmap(relay->doubts, (size_t)relay->full.items * sizeof *relay->doubts);
    memory_unmap(relay->readings, RELAY_STREAMS_MAX * sizeof *relay->readings);
    memory_unmap(relay->items, relay->workspace_bytes);
    memory_unmap(relay, sizeof *relay);
}

bool relay_set_share(struct relay *relay, int share)
{
    const struct relay_limits *full = &relay->full;
    struct relay_limits *limits = &relay->limits;
    /* A query was planned for the old limits, and its rows must fit. */
    if (relay->query_running)
        return false;
    limits->items = MAX_OF(full->items * share / RELAY_SHARES, MIN_OF(full->items, ITEMS_LEAST));
    limits->bytes = full->bytes * (size_t)limits->items / (size_t)full->items;
    limits->batch = MAX_OF(1, full->batch * limits->items / full->items);
    limits->in_flight = MAX_OF(1, full->in_flight * limits->items / full->items);
    limits->per_aggregate = MIN_OF(full->per_aggregate, limits->items / 2);
    limits->max_active =
        MAX_OF(full->max_active * limits->items / full->items, MAX_OF(1, relay->active_count));
    return true;
}

int relay_share_used(const struct relay *relay)
{
    size_t items = (size_t)relay->item_count * RELAY_SHARES, bytes = relay->bytes * RELAY_SHARES;
    size_t full_items = (size_t)relay->full.items, full_bytes = relay->full.bytes;
    return (int)MAX_OF((items + full_items - 1) / full_items, (bytes + full_bytes - 1) / full_bytes);
}

void relay_shed_memory(struct relay *relay)
{
    if (relay->query_running || !relay_is_empty(relay))
        return;
    memory_clear(relay->items, relay->workspace_bytes);
    relay->items_touched = 0;
    TAILQ_INIT(&relay->unused);
}

void relay_reset(struct relay *relay)
{
    while (!TAILQ_EMPTY(&relay->live))
        item_move(relay, TAILQ_FIRST(&relay->live), ITEM_FREE);
    TAILQ_INIT(&relay->changes);
    while (!TAILQ_EMPTY(&relay->aggregates)) {
        struct aggregate *aggregate = TAILQ_FIRST(&relay->aggregates);
        free(aggregate->change.reason);
        aggregate->change = (struct isolation_change){0};
        aggregate->writing = false;
        aggregate_set_active(relay, aggregate, false);
        aggregate_review(relay, aggregate);
    }
    for (int lane = 0; lane < relay->lane_top; lane++)
        relay->lanes[lane] = (struct lane){0};
    for (int stream = 1; stream < relay->stream_top; stream++)
        stream_close(relay, stream, false, 0);
    relay->horizon = (struct horizon){0};
    relay->query_stale = true;
}

/* Rewinds the aggregates of one lane, or all for -1. One that has had no row could be of any lane. */
static void rewind_lane(struct relay *relay, int lane)
{
    for (struct aggregate *aggregate = TAILQ_FIRST(&relay->aggregates), *next; aggregate != NULL;
         aggregate = next) {
        next = TAILQ_NEXT(aggregate, live);
        if (lane < 0 || aggregate->lane < 0 || aggregate->lane == lane) {
            aggregate_rewind(relay, aggregate);
            aggregate_review(relay, aggregate);
        }
    }
    relay->query_stale = relay->must_scan = true;
    relay->poll_us = 0;
}

void relay_reload(struct relay *relay)
{
    rewind_lane(relay, -1);
}

void relay_pause(struct relay *relay, bool paused)
{
    relay->paused = paused;
}

int relay_in_flight(const struct relay *relay)
{
    int count = 0;
    for (int stream = 1; stream < relay->stream_top; stream++)
        count += relay->streams[stream].in_flight_count;
    return count;
}

bool relay_is_settled(const struct relay *relay)
{
    return relay_in_flight(relay) == 0 && relay->stored_count == 0 && TAILQ_EMPTY(&relay->marking) &&
           TAILQ_EMPTY(&relay->changes) && !(relay->query_running && relay->query.kind == QUERY_ISOLATE);
}

bool relay_is_empty(const struct relay *relay)
{
    return TAILQ_EMPTY(&relay->aggregates);
}

bool any_lane_is(const struct relay *relay, enum lane_state state)
{
    for (int lane = 0; lane < relay->lane_top; lane++) {
        if (relay->lanes[lane].state == state)
            return true;
    }
    return false;
}

void relay_set_lease(struct relay *relay, int64_t until_us)
{
    relay->lease_until_us = until_us;
}

void relay_wind_down_lane(struct relay *relay, int lane)
{
    if (relay->lanes[lane].state != LANE_SERVED && relay->lanes[lane].state != LANE_NEW)
        return;
    relay->lanes[lane].state = LANE_WINDING_DOWN;
    rewind_lane(relay, lane);
}

bool relay_can_release_lane(const struct relay *relay, int lane)
{
    if (relay->lanes[lane].state == LANE_SERVED || relay->lanes[lane].state == LANE_NEW ||
        relay->lanes[lane].item_count > 0)
        return false;
    const struct aggregate *aggregate;
    TAILQ_FOREACH (aggregate, &relay->aggregates, live) {
        if (aggregate->lane == lane)
            return false;
    }
    return true;
}
