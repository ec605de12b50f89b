/* Deliveries and aggregates in memory. Every change of an item's state goes through item_move. */
#include "state.h"

#include <stdlib.h>

static struct aggregate_bucket *bucket_of(const struct relay *relay, int64_t ref)
{
    return &relay->buckets[(uint64_t)ref * 0x9e3779b97f4a7c15 >> 32 & relay->bucket_mask];
}

struct aggregate *aggregate_find(const struct relay *relay, int64_t ref)
{
    struct aggregate *aggregate = LIST_FIRST(bucket_of(relay, ref));
    while (aggregate != NULL && aggregate->ref != ref)
        aggregate = LIST_NEXT(aggregate, bucket);
    return aggregate;
}

struct aggregate *aggregate_get(struct relay *relay, int64_t ref)
{
    struct aggregate *aggregate = aggregate_find(relay, ref);
    if (aggregate != NULL)
        return aggregate;
    aggregate = memory_resize(NULL, sizeof *aggregate);
    *aggregate = (struct aggregate){.ref = ref, .lane = -1};
    TAILQ_INIT(&aggregate->waiting);
    LIST_INSERT_HEAD(bucket_of(relay, ref), aggregate, bucket);
    TAILQ_INSERT_TAIL(&relay->aggregates, aggregate, live);
    return aggregate;
}

bool aggregate_is_closed(const struct aggregate *aggregate)
{
    return aggregate->change.kind != CHANGE_NONE || aggregate->writing;
}

static void make_ready(struct aggregate *aggregate, struct group *group)
{
    struct group *old = aggregate->ready_on;
    if (group == old)
        return;
    if (old != NULL) {
        TAILQ_REMOVE(&old->ready, aggregate, ready);
        old->stream->ready_count--;
        if (TAILQ_EMPTY(&old->ready))
            TAILQ_REMOVE(&old->stream->turns, old, turn);
    }
    if (group != NULL) {
        if (TAILQ_EMPTY(&group->ready))
            TAILQ_INSERT_TAIL(&group->stream->turns, group, turn);
        TAILQ_INSERT_TAIL(&group->ready, aggregate, ready);
        group->stream->ready_count++;
    }
    aggregate->ready_on = group;
}

void aggregate_review(struct relay *relay, struct aggregate *aggregate)
{
    const struct item *next = TAILQ_FIRST(&aggregate->waiting);
    bool ready = next != NULL && aggregate->in_flight < AGGREGATE_WINDOW;
    make_ready(aggregate, ready ? group_of(relay, &next->shown) : NULL);
    if (aggregate->item_count == 0 && !aggregate->active && !aggregate_is_closed(aggregate)) {
        LIST_REMOVE(aggregate, bucket);
        TAILQ_REMOVE(&relay->aggregates, aggregate, live);
        free(aggregate);
    }
}

void aggregate_set_active(struct relay *relay, struct aggregate *aggregate, bool active)
{
    if (aggregate->active)
        TAILQ_REMOVE(&relay->active, aggregate, active_entry);
    if (active)
        TAILQ_INSERT_TAIL(&relay->active, aggregate, active_entry);
    else
        trial_end(relay, aggregate);
    relay->active_count += (int)active - (int)aggregate->active;
    aggregate->active = active;
}

void aggregate_change(struct relay *relay, struct aggregate *aggregate, enum change_kind kind,
                      const struct relay_item *at, const char *reason)
{
    if (aggregate->change.kind == CHANGE_NONE)
        TAILQ_INSERT_TAIL(&relay->changes, aggregate, changed);
    free(aggregate->change.reason);
    aggregate->change = (struct isolation_change){
        .kind = kind, .lane = aggregate->lane, .ref = aggregate->ref, .reason = memory_copy_text(reason)};
    if (at != NULL) {
        aggregate->change.stream = at->stream;
        aggregate->change.cause = cause_of(at, NULL);
        aggregate->change.pos = at->pos;
        aggregate->change.seq = at->seq;
    }
    /* A busy one stays active if there is room. Otherwise a later scan activates it. */
    aggregate_set_active(relay, aggregate, kind == CHANGE_BUSY && plain_slots_free(relay) > 0);
    aggregate->exhausted = aggregate->fresh = false;
    aggregate->quota = relay->limits.per_aggregate;
    aggregate->dropped = aggregate->dropped || kind != CHANGE_BUSY;
    while (kind != CHANGE_BUSY && !TAILQ_EMPTY(&aggregate->waiting))
        item_move(relay, TAILQ_FIRST(&aggregate->waiting), ITEM_FREE);
}

void aggregate_rewind(struct relay *relay, struct aggregate *aggregate)
{
    aggregate->dropped = true;
    while (!TAILQ_EMPTY(&aggregate->waiting))
        item_rewind(relay, TAILQ_FIRST(&aggregate->waiting));
    if (aggregate->active) {
        aggregate_set_active(relay, aggregate, false);
        relay->query_stale = relay->must_scan = true;
    }
}

struct item *item_add(struct relay *relay, struct aggregate *aggregate, const struct relay_item *row)
{
    struct item *item = TAILQ_FIRST(&relay->unused);
    if (item != NULL) {
        TAILQ_REMOVE(&relay->unused, item, entry);
    } else {
        REQUIRE(relay->items_touched < relay->limits.items);
        item = &relay->items[relay->items_touched++];
    }
    *item = (struct item){.shown = *row, .aggregate = aggregate};
    TAILQ_INSERT_TAIL(&relay->live, item, live);
    relay->item_count++;
    relay->bytes += row->size;
    relay->lanes[row->lane].item_count++;
    aggregate->item_count++;
    aggregate->bytes += row->size;
    aggregate->last_seq = row->seq;
    item_move(relay, item, ITEM_WAITING);
    return item;
}

/* Adds the item to the counts of its state (sign 1) or takes it from them (-1), and returns their list. */
static struct item_list *account(struct relay *relay, const struct item *item, int sign)
{
    struct aggregate *aggregate = item->aggregate;
    struct group *group = group_of(relay, &item->shown);
    struct stream *stream = group->stream;
    size_t bytes = (size_t)sign * item->shown.size;
    switch (item->state) {
    case ITEM_WAITING:
        aggregate->waiting_count += sign;
        aggregate->waiting_bytes += bytes;
        group->waiting_count += sign;
        group->waiting_bytes += bytes;
        return &aggregate->waiting;
    case ITEM_IN_FLIGHT:
        aggregate->in_flight += sign;
        group->in_flight_count += sign;
        group->in_flight_bytes += bytes;
        stream->in_flight_count += sign;
        stream->follower_count += item->shown.batch == 0 ? sign : 0;
        stream->in_flight_bytes += bytes;
        return &stream->in_flight;
    case ITEM_STORED:
        relay->stored_count += sign;
        relay->stored_bytes += bytes;
        return &relay->stored;
    case ITEM_MARKING:
        return &relay->marking;
    default:
        return NULL;
    }
}

void item_move(struct relay *relay, struct item *item, enum item_state state)
{
    struct group *group = group_of(relay, &item->shown);
    bool was_pending = group->waiting_count + group->in_flight_count > 0;
    struct item_list *list = account(relay, item, -1);
    if (list != NULL)
        TAILQ_REMOVE(list, item, entry);
    item->state = state;
    list = account(relay, item, 1);
    bool pending = group->waiting_count + group->in_flight_count > 0;
    if (pending && !was_pending)
        TAILQ_INSERT_TAIL(&group->stream->pending, group, pending);
    else if (was_pending && !pending)
        TAILQ_REMOVE(&group->stream->pending, group, pending);
    if (list != NULL) {
        TAILQ_INSERT_TAIL(list, item, entry);
        return;
    }
    relay->free_message(item->shown.message);
    relay->item_count--;
    relay->bytes -= item->shown.size;
    relay->lanes[item->shown.lane].item_count--;
    item->aggregate->item_count--;
    item->aggregate->bytes -= item->shown.size;
    TAILQ_REMOVE(&relay->live, item, live);
    TAILQ_INSERT_HEAD(&relay->unused, item, entry);
}

void item_rewind(struct relay *relay, struct item *item)
{
    struct lane *lane = &relay->lanes[item->shown.lane];
    lane->scan_from = MIN_OF(lane->scan_from, item->shown.pos - 1);
    relay->query_stale = relay->must_scan = true;
    item_move(relay, item, ITEM_FREE);
}
