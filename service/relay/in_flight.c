/* What goes to which stream when, and what each kind of answer leads to. */
#include "state.h"

enum {
    SLOT_BITS = 16,
    /* A large message gets more time: it may cross a link of 100 kB/s. */
    TIMEOUT_US_PER_BYTE = 10,
};

void send_rewind(struct relay *relay, struct item *first)
{
    struct aggregate *aggregate = first->aggregate;
    FOR_EACH_IN_SEND (item, first)
        item_rewind(relay, item);
    aggregate_rewind(relay, aggregate);
    aggregate_review(relay, aggregate);
}

/* Gives up a send whose outcome is unknown, without blaming its aggregate. The stream must close. */
static void abandon(struct relay *relay, struct item *first)
{
    doubt_add(relay, &first->shown, first->base);
    send_rewind(relay, first);
}

void relay_abandon_sends(struct relay *relay, int64_t now_us)
{
    for (int id = 1; id < relay->stream_top; id++) {
        while (!TAILQ_EMPTY(&relay->streams[id].in_flight))
            abandon(relay, TAILQ_FIRST(&relay->streams[id].in_flight));
        relay_close_stream(relay, id, true, now_us);
    }
    relay_reload(relay);
}

static const struct relay_item *begin_send(struct relay *relay, struct aggregate *aggregate, int64_t now_us)
{
    struct item *first = TAILQ_FIRST(&aggregate->waiting);
    uint64_t ticket = (++relay->sends << SLOT_BITS | (uint64_t)(first - relay->items)) & RELAY_TICKET_MAX;
    int length = batch_length(relay, aggregate);
    first->send_size = 0;
    for (int i = 0; i < length; i++) {
        struct item *item = TAILQ_FIRST(&aggregate->waiting);
        struct group *group = group_of(relay, &item->shown);
        item->shown.ticket = ticket;
        item->shown.batch = i == 0 ? length : 0;
        item->since_us = now_us;
        item->base = group->stream->highest;
        first->send_size += item->shown.size;
        group_sending(group, now_us);
        item_move(relay, item, ITEM_IN_FLIGHT);
    }
    aggregate->dropped = false;
    aggregate_review(relay, aggregate);
    return &first->shown;
}

const struct relay_item *relay_next_send(struct relay *relay, int64_t now_us)
{
    if (relay->paused || now_us >= relay->lease_until_us)
        return NULL;
    for (int tried = 0; tried < relay->stream_top; tried++) {
        struct stream *stream = &relay->streams[relay->next_stream];
        struct aggregate *aggregate = stream->open ? groups_next(relay, stream) : NULL;
        if (aggregate != NULL)
            return begin_send(relay, aggregate, now_us);
        relay->next_stream = (relay->next_stream + 1) % relay->stream_top;
    }
    return NULL;
}

static struct item *find(const struct relay *relay, uint64_t ticket)
{
    uint64_t slot = ticket & ((1U << SLOT_BITS) - 1);
    struct item *item = slot < (uint64_t)relay->items_touched ? &relay->items[slot] : NULL;
    return item != NULL && item->state == ITEM_IN_FLIGHT && item->shown.ticket == ticket ? item : NULL;
}

const struct relay_item *relay_find(const struct relay *relay, uint64_t ticket)
{
    const struct item *item = find(relay, ticket);
    return item != NULL ? &item->shown : NULL;
}

static struct item *answered(struct relay *relay, uint64_t ticket, int64_t now_us)
{
    struct item *item = find(relay, ticket);
    REQUIRE(item != NULL);
    struct stream *stream = &relay->streams[item->shown.stream];
    if (item == TAILQ_FIRST(&stream->in_flight))
        stream->progress_us = now_us;
    FOR_EACH_IN_SEND (each, item)
        group_answered(group_of(relay, &each->shown), each, item->shown.batch, now_us);
    return item;
}

bool relay_stored(struct relay *relay, uint64_t ticket, int64_t stream_seq, bool duplicate, int64_t now_us)
{
    struct item *item = answered(relay, ticket, now_us);
    struct stream *stream = &relay->streams[item->shown.stream];
    if (!duplicate && stream_seq <= item->base) {
        doubt_add(relay, &item->shown, stream_seq - 1);
        relay_close_stream(relay, item->shown.stream, false, now_us);
        abandon(relay, item);
        return false;
    }
    stream->highest = MAX_OF(stream->highest, stream_seq + item->shown.batch - 1);
    trial_passed(relay, item->aggregate);
    batch_pace(relay, item, now_us);
    FOR_EACH_IN_SEND (each, item) {
        each->shown.stream_seq = stream_seq++;
        each->since_us = now_us;
        item_move(relay, each, ITEM_STORED);
    }
    aggregate_review(relay, item->aggregate);
    return true;
}

void relay_unexplained(struct relay *relay, uint64_t ticket, int64_t now_us)
{
    struct item *item = answered(relay, ticket, now_us);
    relay_close_stream(relay, item->shown.stream, false, now_us);
    abandon(relay, item);
}

static void fail(struct relay *relay, struct item *item, enum change_kind kind, const char *reason,
                 int64_t now_us)
{
    struct aggregate *aggregate = item->aggregate;
    if (kind == CHANGE_WAIT)
        retries_pause(&relay->streams[item->shown.stream], now_us);
    else
        trial_passed(relay, aggregate);
    aggregate_change(relay, aggregate, kind, &item->shown, reason);
    aggregate->change.cause = cause_of(&item->shown, reason);
    FOR_EACH_IN_SEND (each, item)
        item_move(relay, each, ITEM_FREE);
    aggregate_review(relay, aggregate);
}

static void refuse(struct relay *relay, uint64_t ticket, enum change_kind kind, const char *reason,
                   int64_t now_us)
{
    struct item *item = answered(relay, ticket, now_us);
    if (item->shown.batch > 1)
        batch_take_back(relay, item);
    else
        fail(relay, item, kind, reason, now_us);
}

void relay_rejected(struct relay *relay, uint64_t ticket, const char *reason, int64_t now_us)
{
    refuse(relay, ticket, CHANGE_PARK, reason, now_us);
}

void relay_retry_later(struct relay *relay, uint64_t ticket, const char *reason, int64_t now_us)
{
    refuse(relay, ticket, CHANGE_WAIT, reason, now_us);
}

int relay_retry_matching(struct relay *relay, bool (*matches)(const struct relay_item *, const void *),
                         const void *argument, const char *reason, int64_t now_us)
{
    int count = 0;
    for (int id = 1; id < relay->stream_top; id++) {
        for (struct item *first = TAILQ_FIRST(&relay->streams[id].in_flight), *next = NULL; first != NULL;
             first = next) {
            bool matched = false;
            FOR_EACH_IN_SEND (item, first) {
                matched = matched || matches(&item->shown, argument);
                next = TAILQ_NEXT(item, entry);
            }
            if (matched) {
                count += first->shown.batch == 1;
                relay_retry_later(relay, first->shown.ticket, reason, now_us);
            }
        }
    }
    return count;
}

/* The oldest send's timeout runs from the last answer to one before it, so that a slow stream
 * that keeps answering is not taken for a silent one. */
int64_t stream_expiry_us(const struct relay *relay, const struct stream *stream)
{
    const struct item *oldest = TAILQ_FIRST(&stream->in_flight);
    if (oldest == NULL)
        return RELAY_NEVER;
    return MAX_OF(oldest->since_us, stream->progress_us) + relay->limits.ack_timeout_us +
           (int64_t)oldest->shown.size * TIMEOUT_US_PER_BYTE;
}

int relay_expire(struct relay *relay, const char *reason, int64_t now_us)
{
    int count = 0;
    for (int id = 1; id < relay->stream_top; id++) {
        struct stream *stream = &relay->streams[id];
        groups_find_silent(relay, stream, now_us);
        for (; stream_expiry_us(relay, stream) <= now_us; count++) {
            struct item *oldest = TAILQ_FIRST(&stream->in_flight);
            doubt_add(relay, &oldest->shown, oldest->base);
            batch_pace(relay, oldest, now_us);
            fail(relay, oldest, CHANGE_WAIT, reason, now_us);
        }
    }
    return count;
}

void relay_each_unmarked(const struct relay *relay, void (*visit)(const struct relay_item *, void *),
                         void *argument)
{
    const struct item *item;
    TAILQ_FOREACH (item, &relay->live, live) {
        if (item->state == ITEM_STORED || item->state == ITEM_MARKING)
            visit(&item->shown, argument);
    }
}
