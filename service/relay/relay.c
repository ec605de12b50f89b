/* The relay as a whole, and its lanes. */
#include "state.h"

#include <stdlib.h>

static struct numbers *request_array(struct fetch_request *request, size_t index)
{
    struct numbers *const arrays[] = {
        &request->lanes,        &request->scan_from, &request->known, &request->unwanted,   &request->causes,
        &request->cause_limits, &request->survey,    &request->refs,  &request->after_seqs, &request->quotas};
    return index < COUNT_OF(arrays) ? arrays[index] : NULL;
}

struct relay *relay_create(const struct relay_limits *limits, relay_free_message *free_message)
{
    REQUIRE(limits->items <= 65536 && limits->batch <= limits->items &&
            limits->max_active <= limits->items / 2);
    struct relay *relay = memory_zeroed(1, sizeof *relay);
    relay->limits = *limits;
    relay->free_message = free_message;
    relay->items = memory_zeroed((size_t)limits->items, sizeof *relay->items);
    for (relay->bucket_mask = 1; relay->bucket_mask < (size_t)limits->items;)
        relay->bucket_mask = relay->bucket_mask * 2 + 1;
    relay->buckets = memory_zeroed(relay->bucket_mask + 1, sizeof *relay->buckets);
    relay->readings = memory_zeroed(RELAY_LANES_MAX, sizeof *relay->readings);
    relay->doubts = memory_zeroed((size_t)limits->items / 2, sizeof *relay->doubts);
    TAILQ_INIT(&relay->unused);
    TAILQ_INIT(&relay->live);
    TAILQ_INIT(&relay->stored);
    TAILQ_INIT(&relay->marking);
    TAILQ_INIT(&relay->aggregates);
    TAILQ_INIT(&relay->active);
    TAILQ_INIT(&relay->changes);
    for (size_t i = 0; i < RELAY_STREAMS_MAX; i++) {
        TAILQ_INIT(&relay->streams[i].turns);
        TAILQ_INIT(&relay->streams[i].pending);
        TAILQ_INIT(&relay->streams[i].in_flight);
        relay->streams[i].doubt_from = relay->streams[i].unlisted_from = RELAY_NEVER;
    }
    struct fetch_request *request = &relay->query.request;
    for (size_t i = 0; request_array(request, i) != NULL; i++)
        request_array(request, i)->at = memory_zeroed((size_t)MAX_OF(limits->items, 256), sizeof(int64_t));
    relay->query.marks = memory_zeroed((size_t)limits->items, sizeof *relay->query.marks);
    relay->query.changes = memory_zeroed((size_t)limits->batch, sizeof *relay->query.changes);
    return relay;
}

void relay_destroy(struct relay *relay)
{
    relay_reset(relay);
    if (relay->query_running)
        relay_end_query(relay, false, 0);
    for (size_t i = 0; request_array(&relay->query.request, i) != NULL; i++)
        free(request_array(&relay->query.request, i)->at);
    free((void *)relay->query.marks);
    free(relay->query.changes);
    for (int stream = 1; stream < relay->stream_top; stream++)
        free(relay->streams[stream].groups);
    free(relay->doubts);
    free(relay->readings);
    free(relay->buckets);
    free(relay->items);
    free(relay);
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
