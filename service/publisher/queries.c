/* Carries out the relay's queries through the store, and turns the rows that they fetch into messages. */
#include "outbox.h"

#include "outboxd/store/delivery.h"
#include "outboxd/store/publisher.h"

#include <stdlib.h>

enum {
    /* The relay polls for so long after it has isolated an aggregate, since its first retries go by its own
     * clock. */
    RETRIES_MS = 1000
};

void delivery_free(void *message)
{
    struct delivery *delivery = message;
    if (delivery->outgoing != NULL)
        outgoing_release(delivery->outgoing);
    free(delivery);
}

static struct delivery *make_delivery(struct outbox *outbox, struct store_delivery *row, const char *subject)
{
    const struct topology *topology = outbox->topology;
    struct envelope *envelope = &row->envelope;
    envelope->source_header = topology->source_header;
    if (envelope->epoch == 0)
        envelope->epoch =
            row->event <= topology->inherited_through ? topology->inherited_epoch : topology->epoch;
    struct delivery *delivery = memory_resize(NULL, sizeof *delivery);
    *delivery = (struct delivery){
        .outgoing = outgoing_encode(&outbox->scratch, subject, envelope, row->payload, row->payload_length),
        .identity = {.generation = envelope->generation,
                     .epoch = envelope->epoch,
                     .aggregate_seq = envelope->aggregate_seq,
                     .created_us = envelope->created_us},
        .event = row->event,
    };
    /* A payload that is missing because of its size must never pass for an empty one. */
    if (row->payload == NULL && (uint32_t)row->size > outbox->query_max_payload)
        delivery->unfetched = (uint32_t)row->size;
    memcpy(delivery->identity.event_id, envelope->event_id, UUID_BYTES);
    return delivery;
}

/* Subjects are made of the two types and perhaps of headers, and most failures go by subject. */
static uint8_t group_of_event(const char *subject, const struct envelope *envelope)
{
    uint64_t hash = reply_hash(envelope->aggregate_type, strlen(envelope->aggregate_type)) * 31 +
                    reply_hash(envelope->event_type, strlen(envelope->event_type)) +
                    message_header_hash(subject, envelope);
    return (uint8_t)(hash * 0x9e3779b97f4a7c15 >> 56);
}

static void offer_row(struct outbox *outbox, const struct store_fetched *fetched, int index)
{
    struct store_delivery row = store_fetched_row(fetched, index);
    const struct topology_route *route = topology_route(outbox->topology, row.envelope.aggregate_type);
    const struct relay_item offered = {
        .pos = row.pos,
        .ref = row.ref,
        .seq = row.envelope.aggregate_seq,
        .size = (uint32_t)row.size,
        .lane = (uint16_t)row.lane % RELAY_LANES_MAX,
        .stream = route->stream->id,
        .group = group_of_event(route->subject, &row.envelope),
    };
    struct relay_item *item = relay_offer(outbox->relay, &offered);
    if (item != NULL)
        item->message = make_delivery(outbox, &row, route->subject);
}

static bool take_fetched(struct outbox *outbox, const struct rows *rows, struct error *error)
{
    struct store_fetched fetched;
    bool whole = store_read_fetched(rows, outbox->query_kind == QUERY_SCAN, &fetched, error);
    if (whole && session_check(outbox, fetched.boot, fetched.revision) &&
        relay_begin_fetch(outbox->relay, &fetched.summary)) {
        for (int row = 0; row < fetched.count; row++)
            offer_row(outbox, &fetched, row);
        relay_end_fetch(outbox->relay, &fetched.summary, clock_now_us());
    }
    if (whole && outbox->query_kind == QUERY_SCAN)
        idle_take_scan(outbox, &fetched.summary, fetched.count);
    store_fetched_free(&fetched);
    return whole;
}

static bool take_checkpoints(struct outbox *outbox, const struct rows *rows, struct error *error)
{
    for (int row = 0; row < rows_count(rows); row++) {
        struct store_checkpoint_row checkpoint;
        if (!store_read_checkpoint(rows, row, &checkpoint, error))
            return false;
        relay_take_checkpoint(outbox->relay, (uint16_t)checkpoint.lane % RELAY_LANES_MAX,
                              (uint16_t)checkpoint.stream % RELAY_STREAMS_MAX, checkpoint.stream_seq);
    }
    return true;
}

static bool take_result(struct outbox *outbox, const struct rows *rows, bool *written, struct error *error)
{
    int64_t last;
    if (outbox->query_kind == QUERY_SCAN || outbox->query_kind == QUERY_FETCH_ISOLATED)
        return take_fetched(outbox, rows, error);
    if (outbox->query_kind == QUERY_CHECKPOINTS)
        return take_checkpoints(outbox, rows, error);
    if (outbox->query_kind != QUERY_LAST_POSITION)
        return store_read_written(rows, written, error);
    if (!store_read_last_position(rows, &last, error))
        return false;
    relay_take_last_position(outbox->relay, last);
    idle_take_position(outbox, last, outbox->query_is_idle_wait);
    return true;
}

static void on_done(void *argument, const struct rows *rows, const struct error *error)
{
    struct outbox *outbox = argument;
    struct error unreadable;
    bool written = true;
    bool answered = rows != NULL && (outbox->query_session != outbox->session ||
                                     take_result(outbox, rows, &written, &unreadable));
    relay_end_query(outbox->relay, answered && written, clock_now_us());
    if (!answered)
        session_fail(outbox, rows == NULL ? error : &unreadable);
    else if (!written) /* the lease, the era or the server's run has ended */
        session_restart(outbox);
    outbox_step(outbox);
}

static void start_fetch(struct outbox *outbox, const struct relay_query *query)
{
    /* A stream is open, so NATS is connected. */
    int64_t max_payload =
        MIN_OF(broker_facts(sender_broker(outbox->publisher->connection->sender))->max_payload, INT32_MAX);
    outbox->query_max_payload = max_payload;
    budget_reserve_fetch(outbox);
    if (query->kind == QUERY_SCAN)
        store_start_scan_lanes(outbox->async, &query->request, max_payload, on_done, outbox);
    else
        store_start_fetch_isolated(outbox->async, &query->request, max_payload, on_done, outbox);
}

static void start_mark(struct outbox *outbox, const struct relay_query *query)
{
    const struct outbox_stream *stream = outbox->streams[query->marks[0]->stream];
    struct store_sent *sent = memory_resize(NULL, (size_t)query->mark_count * sizeof *sent);
    for (int i = 0; i < query->mark_count; i++) {
        const struct delivery *delivery = query->marks[i]->message;
        sent[i] = (struct store_sent){.ref = query->marks[i]->ref,
                                      .event = delivery->event,
                                      .stream_seq = query->marks[i]->stream_seq,
                                      .generation = delivery->identity.generation,
                                      .epoch = delivery->identity.epoch};
    }
    store_start_mark_sent(outbox->async, outbox->lease.boot, stream->id, stream->era, sent, query->mark_count,
                          on_done, outbox);
    free(sent);
}

static void start_isolate(struct outbox *outbox, const struct relay_query *query)
{
    struct lease_lanes owned;
    lease_list_lanes(outbox, &owned);
    for (int i = 0; i < query->change_count; i++) {
        if (query->changes[i].reason != NULL)
            text_make_ascii(query->changes[i].reason);
    }
    store_start_isolate(outbox->async, outbox->lease.id, STORE_ARRAY(owned.lanes, owned.count),
                        STORE_ARRAY(owned.tokens, owned.count), query->changes, query->change_count, on_done,
                        outbox);
}

static void start_floors(struct outbox *outbox, const struct relay_query *query)
{
    struct lease_lanes owned;
    lease_list_lanes(outbox, &owned);
    store_start_raise_floors(outbox->async, outbox->lease.id, outbox->lease.boot,
                             STORE_ARRAY(owned.lanes, owned.count), STORE_ARRAY(owned.tokens, owned.count),
                             query->request.scan_from, on_done, outbox);
}

void queries_start(struct outbox *outbox, const struct relay_query *query)
{
    if (query->kind == QUERY_LAST_POSITION && !query->idle_wait && outbox->idle.watched) {
        relay_take_last_position(outbox->relay, outbox->idle.last);
        relay_end_query(outbox->relay, true, clock_now_us());
        return;
    }
    /* The outbox is not watched meanwhile, so that a lock which holds it up does not fail the watch of all.
     */
    outbox->idle.watched = false;
    if (query->kind == QUERY_MARK)
        idle_take_mark(outbox);
    else if (query->kind != QUERY_LAST_POSITION && query->kind != QUERY_SCAN && query->kind != QUERY_FLOORS)
        idle_end(outbox, query->kind == QUERY_ISOLATE ? RETRIES_MS : 0);
    outbox->query_is_idle_wait = query->idle_wait;
    outbox->query_kind = query->kind;
    outbox->query_session = outbox->session;
    if (query->kind == QUERY_LAST_POSITION && query->idle_wait)
        store_start_begin_idle_wait(outbox->async, on_done, outbox);
    else if (query->kind == QUERY_LAST_POSITION)
        store_start_last_position(outbox->async, on_done, outbox);
    else if (query->kind == QUERY_CHECKPOINTS)
        store_start_read_checkpoints(outbox->async, query->request.lanes, on_done, outbox);
    else if (query->kind == QUERY_MARK)
        start_mark(outbox, query);
    else if (query->kind == QUERY_ISOLATE)
        start_isolate(outbox, query);
    else if (query->kind == QUERY_FLOORS)
        start_floors(outbox, query);
    else
        start_fetch(outbox, query);
}
