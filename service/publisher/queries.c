/* Carries out the relay's queries through the store, and turns the rows that they fetch into messages. */
#include "state.h"

#include "outboxd/store/delivery.h"
#include "outboxd/store/publisher.h"

#include <stdlib.h>

void delivery_free(void *message)
{
    struct delivery *delivery = message;
    if (delivery->outgoing != NULL)
        outgoing_release(delivery->outgoing);
    free(delivery);
}

static struct delivery *make_delivery(struct publisher *publisher, struct store_delivery *row,
                                      const char *subject)
{
    const struct topology *topology = publisher->topology;
    struct envelope *envelope = &row->envelope;
    envelope->source_header = topology->source_header;
    if (envelope->epoch == 0)
        envelope->epoch =
            row->event <= topology->inherited_through ? topology->inherited_epoch : topology->epoch;
    struct delivery *delivery = memory_resize(NULL, sizeof *delivery);
    *delivery = (struct delivery){
        .outgoing =
            outgoing_encode(&publisher->scratch, subject, envelope, row->payload, row->payload_length),
        .identity = {.generation = envelope->generation,
                     .epoch = envelope->epoch,
                     .aggregate_seq = envelope->aggregate_seq,
                     .created_us = envelope->created_us},
        .event = row->event,
        .row_id = row->row_id,
    };
    /* A payload that is missing because of its size must never pass for an empty one. */
    if (row->payload == NULL && (uint32_t)row->size > publisher->job_max_payload)
        delivery->unfetched = (uint32_t)row->size;
    memcpy(delivery->identity.event_id, envelope->event_id, UUID_BYTES);
    return delivery;
}

/* Subjects are made of the two types, and most failures go by subject. */
static uint8_t group_of_event(const struct envelope *envelope)
{
    uint64_t hash = reply_hash(envelope->aggregate_type, strlen(envelope->aggregate_type)) * 31 +
                    reply_hash(envelope->event_type, strlen(envelope->event_type));
    return (uint8_t)(hash * 0x9e3779b97f4a7c15 >> 56);
}

static void offer_row(struct publisher *publisher, const struct store_fetched *fetched, int index)
{
    struct store_delivery row = store_fetched_row(fetched, index);
    const struct topology_route *route = topology_route(publisher->topology, row.envelope.aggregate_type);
    const struct relay_item offered = {
        .pos = row.pos,
        .ref = row.ref,
        .seq = row.envelope.aggregate_seq,
        .size = (uint32_t)row.size,
        .lane = (uint16_t)row.lane % RELAY_LANES_MAX,
        .stream = route->stream->id,
        .group = group_of_event(&row.envelope),
    };
    struct relay_item *item = relay_offer(publisher->relay, &offered);
    if (item != NULL)
        item->message = make_delivery(publisher, &row, route->subject);
}

static bool take_fetched(struct publisher *publisher, const struct rows *rows, struct error *error)
{
    struct store_fetched fetched;
    bool whole = store_read_fetched(rows, publisher->job_kind == QUERY_SCAN, &fetched, error);
    if (whole && session_check(publisher, fetched.json) &&
        relay_begin_fetch(publisher->relay, &fetched.summary)) {
        for (int row = 0; row < fetched.count; row++)
            offer_row(publisher, &fetched, row);
        relay_end_fetch(publisher->relay, &fetched.summary, clock_now_us());
    }
    store_fetched_free(&fetched);
    return whole;
}

static bool take_checkpoints(struct publisher *publisher, const struct rows *rows, struct error *error)
{
    for (int row = 0; row < rows_count(rows); row++) {
        struct store_checkpoint_row checkpoint;
        if (!store_read_checkpoint(rows, row, &checkpoint, error))
            return false;
        relay_take_checkpoint(publisher->relay, (uint16_t)checkpoint.lane % RELAY_LANES_MAX,
                              (uint16_t)checkpoint.stream % RELAY_STREAMS_MAX, checkpoint.stream_seq);
    }
    return true;
}

static bool take_result(struct publisher *publisher, const struct rows *rows, bool *written,
                        struct error *error)
{
    int64_t last;
    if (publisher->job_kind == QUERY_SCAN || publisher->job_kind == QUERY_FETCH_ISOLATED)
        return take_fetched(publisher, rows, error);
    if (publisher->job_kind == QUERY_CHECKPOINTS)
        return take_checkpoints(publisher, rows, error);
    if (publisher->job_kind != QUERY_LAST_POSITION)
        return store_read_written(rows, written, error);
    if (!store_read_last_position(rows, &last, error))
        return false;
    relay_take_last_position(publisher->relay, last);
    return true;
}

static void on_done(void *argument, const struct rows *rows, const struct error *error)
{
    struct publisher *publisher = argument;
    struct error unreadable;
    bool written = true;
    bool answered = rows != NULL && (publisher->job_session != publisher->session ||
                                     take_result(publisher, rows, &written, &unreadable));
    relay_end_query(publisher->relay, answered && written, clock_now_us());
    if (!answered)
        session_fail(publisher, rows == NULL ? error : &unreadable);
    else if (!written) /* the lease, the era or the server's run has ended */
        session_restart(publisher);
    publisher_step(publisher);
}

static void start_fetch(struct publisher *publisher, const struct relay_job *query)
{
    /* A stream is open, so NATS is connected. */
    int64_t max_payload =
        MIN_OF(broker_facts(sender_broker(publisher->connection->sender))->max_payload, INT32_MAX);
    publisher->job_max_payload = max_payload;
    if (query->kind == QUERY_SCAN)
        store_start_scan_lanes(publisher->link, &query->request, max_payload, on_done, publisher);
    else
        store_start_fetch_isolated(publisher->link, &query->request, max_payload, on_done, publisher);
}

static void start_mark(struct publisher *publisher, const struct relay_job *query)
{
    const struct watch *watch = publisher->watches[query->marks[0]->stream];
    struct store_sent *sent = memory_resize(NULL, (size_t)query->mark_count * sizeof *sent);
    for (int i = 0; i < query->mark_count; i++) {
        const struct delivery *delivery = query->marks[i]->message;
        sent[i] = (struct store_sent){.row_id = delivery->row_id,
                                      .pos = query->marks[i]->pos,
                                      .event = delivery->event,
                                      .stream_seq = query->marks[i]->stream_seq,
                                      .generation = delivery->identity.generation,
                                      .epoch = delivery->identity.epoch};
    }
    store_start_mark_sent(publisher->link, publisher->lease.boot, watch->id, watch->era, sent,
                          query->mark_count, on_done, publisher);
    free(sent);
}

static void start_isolate(struct publisher *publisher, const struct relay_job *query)
{
    struct lease_lanes owned;
    lease_list_lanes(publisher, &owned);
    for (int i = 0; i < query->change_count; i++) {
        if (query->changes[i].reason != NULL)
            text_make_ascii(query->changes[i].reason);
    }
    store_start_isolate(publisher->link, publisher->lease.id, STORE_ARRAY(owned.lanes, owned.count),
                        STORE_ARRAY(owned.tokens, owned.count), query->changes, query->change_count, on_done,
                        publisher);
}

void jobs_start(struct publisher *publisher, const struct relay_job *query)
{
    publisher->job_kind = query->kind;
    publisher->job_session = publisher->session;
    if (query->kind == QUERY_LAST_POSITION && query->idle_wait)
        store_start_begin_idle_wait(publisher->link, on_done, publisher);
    else if (query->kind == QUERY_LAST_POSITION)
        store_start_last_position(publisher->link, on_done, publisher);
    else if (query->kind == QUERY_CHECKPOINTS)
        store_start_read_checkpoints(publisher->link, query->request.lanes, on_done, publisher);
    else if (query->kind == QUERY_MARK)
        start_mark(publisher, query);
    else if (query->kind == QUERY_ISOLATE)
        start_isolate(publisher, query);
    else
        start_fetch(publisher, query);
}
