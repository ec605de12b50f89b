/* When several deliveries of an aggregate go as one send, which the stream stores whole or not at all.
 *
 * Single sends are cheap while many aggregates share each round trip, and a batch has a price of its own. So
 * a batch must be longer the more aggregates are at work. The deliveries of one that was refused go singly,
 * which finds the one that is to blame.
 *
 * A batch gets no more time for its answer than a single send, or a lost one would hold up its stream's other
 * timeouts. So batches start small, and grow only while they are answered quickly. */
#include "state.h"

enum {
    BATCH_MOST = 1000,      /* nats-server's default limit */
    BATCH_WORTHWHILE = 256, /* beside any number of other aggregates */
    /* A batch takes at most this part of the memory's bytes, and at first and at least a part of that. */
    LARGEST_SHARE = 8,
    FIRST_SHARE = 6,
    LEAST_SHARE = 32,
};

static size_t largest_bytes(const struct relay *relay)
{
    return relay->limits.bytes / LARGEST_SHARE;
}

static size_t paced_bytes(const struct relay *relay, const struct stream *stream)
{
    return stream->batch_bytes > 0 ? stream->batch_bytes : largest_bytes(relay) / FIRST_SHARE;
}

void batch_pace(struct relay *relay, const struct item *first, int64_t now_us)
{
    struct stream *stream = &relay->streams[first->shown.stream];
    int64_t took_us = now_us - first->since_us;
    if (first->shown.batch == 1)
        return;
    if (took_us > relay->limits.ack_timeout_us / 2)
        stream->batch_bytes = MAX_OF(first->send_size / 2, largest_bytes(relay) / LEAST_SHARE);
    else if (took_us < relay->limits.ack_timeout_us / 4)
        stream->batch_bytes = MAX_OF(paced_bytes(relay, stream), first->send_size * 2);
}

void relay_allow_batches(struct relay *relay, int id, int price)
{
    struct stream *stream = &relay->streams[id];
    relay->batching_streams += (price > 0) - (stream->batch_price > 0);
    stream->batch_price = price;
}

static bool may_join(struct relay *relay, const struct item *first, const struct item *item)
{
    return item != NULL && !item->single && item->shown.stream == first->shown.stream &&
           !group_of(relay, &item->shown)->silent;
}

int batch_length(struct relay *relay, const struct aggregate *aggregate)
{
    const struct item *first = TAILQ_FIRST(&aggregate->waiting);
    const struct stream *stream = &relay->streams[first->shown.stream];
    if (stream->batch_price == 0 || aggregate->waiting_count == 1 || aggregate->trial != 0 ||
        AGGREGATE_WINDOW > 1)
        return 1;
    int most = MIN_OF(stream->batch_most > 0 ? stream->batch_most : BATCH_MOST, relay->limits.in_flight / 2);
    int at_work = stream->ready_count + stream->in_flight_count - stream->follower_count;
    int least = MIN_OF(stream->batch_price * MAX_OF(2, at_work),
                       MAX_OF(2, MIN_OF(BATCH_WORTHWHILE, relay->limits.in_flight / 2)));
    if (MIN_OF(aggregate->waiting_count, most) < least)
        return 1;
    int length = 0;
    size_t bytes = 0;
    for (const struct item *item = first; length < most && may_join(relay, first, item);
         item = TAILQ_NEXT(item, entry)) {
        bytes += item->shown.size;
        if (bytes > largest_bytes(relay))
            break;
        if (length >= 2 && bytes > paced_bytes(relay, stream))
            return length;
        length++;
    }
    return length >= least ? length : 1;
}

const struct relay_item *relay_next_in_batch(const struct relay_item *shown)
{
    const struct item *next = TAILQ_NEXT((const struct item *)shown, entry);
    return next != NULL && next->shown.batch == 0 ? &next->shown : NULL;
}

void batch_take_back(struct relay *relay, struct item *first)
{
    struct aggregate *aggregate = first->aggregate;
    /* What waited behind the batch has been dropped, so it may be outdated too, or its lane is leaving. */
    if (aggregate->dropped) {
        send_rewind(relay, first);
        return;
    }
    struct item_list later = TAILQ_HEAD_INITIALIZER(later);
    TAILQ_CONCAT(&later, &aggregate->waiting, entry);
    FOR_EACH_IN_SEND (item, first) {
        item->single = true;
        item_move(relay, item, ITEM_WAITING);
    }
    TAILQ_CONCAT(&aggregate->waiting, &later, entry);
    aggregate_review(relay, aggregate);
}

void relay_limit_batches(struct relay *relay, const struct relay_item *refused)
{
    relay->streams[refused->stream].batch_most = refused->batch / 2;
}
