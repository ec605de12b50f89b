/* Carries out the relay's database jobs: from each job to its SQL function, and back. */
#include "state.h"

#include "outboxd/json.h"

#include <stdlib.h>

/* The columns of outbox.delivery. */
enum {
    COLUMN_POS,
    COLUMN_ROW_ID,
    COLUMN_EVENT,
    COLUMN_REF,
    COLUMN_SEQ,
    COLUMN_GENERATION,
    COLUMN_SIZE,
    COLUMN_LANE,
    COLUMN_EPOCH,
    COLUMN_EVENT_ID,
    COLUMN_CREATED_AT,
    COLUMN_AGGREGATE_TYPE,
    COLUMN_AGGREGATE_ID,
    COLUMN_EVENT_TYPE,
    COLUMN_MARKER_TYPE,
    COLUMN_CONTENT_TYPE,
    COLUMN_HEADERS,
    COLUMN_PAYLOAD,
    COLUMN_GIVEN_ID,
    COLUMN_PREDECESSOR,
    COLUMN_SUMMARY,
};

void delivery_free(void *message)
{
    struct delivery *delivery = message;
    if (delivery->outgoing != NULL)
        outgoing_release(delivery->outgoing);
    free(delivery);
}

static struct delivery *make_delivery(struct publisher *publisher, const struct rows *rows, int row,
                                      const struct relay_item *item, const char *subject)
{
    const struct topology *topology = publisher->topology;
    int epoch = (int)rows_int(rows, row, COLUMN_EPOCH);
    if (epoch == 0)
        epoch = rows_int(rows, row, COLUMN_EVENT) <= topology->inherited_through ? topology->inherited_epoch
                                                                                 : topology->epoch;
    const struct envelope envelope = {
        .event_id = (const uint8_t *)rows_text(rows, row, COLUMN_EVENT_ID),
        .generation = (int)rows_int(rows, row, COLUMN_GENERATION),
        .given_id = rows_bool(rows, row, COLUMN_GIVEN_ID),
        .epoch = epoch,
        .predecessor = rows_text(rows, row, COLUMN_PREDECESSOR),
        .aggregate_seq = item->seq,
        .created_us = rows_time_us(rows, row, COLUMN_CREATED_AT),
        .aggregate_type = rows_text(rows, row, COLUMN_AGGREGATE_TYPE),
        .aggregate_id = rows_text(rows, row, COLUMN_AGGREGATE_ID),
        .event_type = rows_text(rows, row, COLUMN_EVENT_TYPE),
        .marker_type = rows_text(rows, row, COLUMN_MARKER_TYPE),
        .content_type = rows_text(rows, row, COLUMN_CONTENT_TYPE),
        .headers = rows_text(rows, row, COLUMN_HEADERS),
        .source_header = topology->source_header,
    };
    const char *payload = rows_text(rows, row, COLUMN_PAYLOAD);
    struct delivery *delivery = memory_resize(NULL, sizeof *delivery);
    *delivery = (struct delivery){
        .outgoing = outgoing_encode(&publisher->scratch, subject, &envelope, payload,
                                    rows_length(rows, row, COLUMN_PAYLOAD)),
        .identity = {.generation = envelope.generation,
                     .epoch = envelope.epoch,
                     .aggregate_seq = envelope.aggregate_seq,
                     .created_us = envelope.created_us},
        .event = rows_int(rows, row, COLUMN_EVENT),
        .row_id = rows_int(rows, row, COLUMN_ROW_ID),
    };
    /* A payload that is missing because of its size must never pass for an empty one. */
    if (payload == NULL && (int64_t)item->size > publisher->job_max_payload)
        delivery->unfetched = item->size;
    memcpy(delivery->identity.event_id, envelope.event_id, UUID_BYTES);
    return delivery;
}

/* Subjects are made of the two types, and most failures go by subject. */
static uint8_t group_of_row(const struct rows *rows, int row)
{
    const char *aggregate_type = rows_text(rows, row, COLUMN_AGGREGATE_TYPE);
    const char *event_type = rows_text(rows, row, COLUMN_EVENT_TYPE);
    uint64_t hash =
        reply_hash(aggregate_type, strlen(aggregate_type)) * 31 + reply_hash(event_type, strlen(event_type));
    return (uint8_t)(hash * 0x9e3779b97f4a7c15 >> 56);
}

static void offer_row(struct publisher *publisher, const struct rows *rows, int row)
{
    const struct topology_route *route =
        topology_route(publisher->topology, rows_text(rows, row, COLUMN_AGGREGATE_TYPE));
    const struct relay_item offered = {
        .pos = rows_int(rows, row, COLUMN_POS),
        .ref = rows_int(rows, row, COLUMN_REF),
        .seq = rows_int(rows, row, COLUMN_SEQ),
        .size = (uint32_t)rows_int(rows, row, COLUMN_SIZE),
        .lane = (uint16_t)rows_int(rows, row, COLUMN_LANE) % RELAY_LANES_MAX,
        .stream = route->stream->id,
        .group = group_of_row(rows, row),
    };
    struct relay_item *item = relay_offer(publisher->relay, &offered);
    if (item != NULL)
        item->message = make_delivery(publisher, rows, row, &offered, route->subject);
}

static struct relay_numbers read_numbers(const cJSON *summary, const char *name)
{
    const cJSON *list = json_member(summary, name);
    const cJSON *item;
    struct relay_numbers numbers = {.at = memory_zeroed((size_t)cJSON_GetArraySize(list), sizeof(int64_t))};
    cJSON_ArrayForEach (item, list)
        numbers.at[numbers.count++] = json_to_int(item);
    return numbers;
}

static void take_fetched(struct publisher *publisher, const struct rows *rows)
{
    int count = rows_count(rows) - 1;
    cJSON *json = rows_json(rows, count, COLUMN_SUMMARY);
    const struct relay_summary summary = {
        .last = json_int(json, "last"),
        .xact = json_int(json, "xact"),
        .reach = read_numbers(json, "reach"),
        .before = read_numbers(json, "before"),
        .after = read_numbers(json, "after"),
        .seats = read_numbers(json, "seats"),
        .seat_causes = read_numbers(json, "seat_causes"),
        .causes = read_numbers(json, "causes"),
    };
    if (session_check(publisher, json) && relay_begin_fetch(publisher->relay, &summary)) {
        for (int row = 0; row < count; row++)
            offer_row(publisher, rows, row);
        relay_end_fetch(publisher->relay, &summary, clock_now_us());
    }
    free(summary.reach.at);
    free(summary.before.at);
    free(summary.after.at);
    free(summary.seats.at);
    free(summary.seat_causes.at);
    free(summary.causes.at);
    cJSON_Delete(json);
}

static void take_checkpoints(struct publisher *publisher, const struct rows *rows)
{
    for (int row = 0; row < rows_count(rows); row++)
        relay_take_checkpoint(publisher->relay, (uint16_t)rows_int(rows, row, 0) % RELAY_LANES_MAX,
                              (uint16_t)rows_int(rows, row, 1) % RELAY_STREAMS_MAX, rows_int(rows, row, 2));
}

static void on_done(void *argument, const struct rows *rows, const struct error *error)
{
    struct publisher *publisher = argument;
    bool current = publisher->job_session == publisher->session;
    bool refused = false;
    if (rows != NULL && current) {
        if (publisher->job_kind == JOB_PEEK)
            relay_peeked(publisher->relay, rows_int(rows, 0, 0));
        else if (publisher->job_kind == JOB_SCAN || publisher->job_kind == JOB_FILL)
            take_fetched(publisher, rows);
        else if (publisher->job_kind == JOB_CHECKPOINTS)
            take_checkpoints(publisher, rows);
        else
            refused = !rows_bool(rows, 0, 0);
    }
    relay_end_job(publisher->relay, rows != NULL && !refused, clock_now_us());
    if (rows == NULL)
        session_fail(publisher, error);
    else if (refused) /* the lease, the era or the server's run has ended */
        session_restart(publisher);
    publisher_step(publisher);
}

static void add_numbers(struct params *params, enum array_type type, const struct relay_numbers *numbers)
{
    struct param *array = params_array(params, type);
    for (int i = 0; i < numbers->count; i++)
        array_add_int(array, numbers->at[i]);
}

static void add_byte_limits(struct publisher *publisher, const struct relay_job *job, struct params *params)
{
    /* A stream is open, so NATS is connected. */
    publisher->job_max_payload =
        MIN_OF(broker_facts(sender_broker(publisher->connection->sender))->max_payload, INT32_MAX);
    params_int(params, job->max_bytes);
    params_int(params, publisher->job_max_payload);
}

static const char *prepare_scan(struct publisher *publisher, const struct relay_job *job,
                                struct params *params)
{
    add_numbers(params, ARRAY_INT2, &job->lanes);
    add_numbers(params, ARRAY_INT8, &job->floors);
    add_numbers(params, ARRAY_INT8, &job->known);
    params_int(params, job->quota);
    params_int(params, job->max_rows);
    add_byte_limits(publisher, job, params);
    params_int(params, job->since_xact);
    params_int(params, job->xact_above);
    params_int(params, job->horizon);
    add_numbers(params, ARRAY_INT8, &job->unwanted);
    params_int(params, job->max_seats);
    add_numbers(params, ARRAY_INT4, &job->causes);
    add_numbers(params, ARRAY_INT4, &job->cause_limits);
    add_numbers(params, ARRAY_INT2, &job->survey);
    return "SELECT * FROM outbox._scan_lanes($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, "
           "$15)";
}

static const char *prepare_fill(struct publisher *publisher, const struct relay_job *job,
                                struct params *params)
{
    add_numbers(params, ARRAY_INT8, &job->refs);
    add_numbers(params, ARRAY_INT8, &job->after_seqs);
    add_numbers(params, ARRAY_INT4, &job->quotas);
    add_byte_limits(publisher, job, params);
    return "SELECT * FROM outbox._fetch_isolated($1, $2, $3, $4, $5)";
}

static const char *prepare_mark(const struct publisher *publisher, const struct relay_job *job,
                                struct params *params)
{
    const struct watch *watch = publisher->watches[job->marks[0]->stream];
    params_int(params, publisher->lease.boot);
    params_int(params, watch->id);
    params_int(params, watch->era);
    struct param *row_ids = params_array(params, ARRAY_TID);
    struct param *positions = params_array(params, ARRAY_INT8);
    struct param *events = params_array(params, ARRAY_INT8);
    struct param *generations = params_array(params, ARRAY_INT4);
    struct param *epochs = params_array(params, ARRAY_INT4);
    struct param *stream_seqs = params_array(params, ARRAY_INT8);
    for (int i = 0; i < job->mark_count; i++) {
        const struct delivery *delivery = job->marks[i]->message;
        array_add_int(row_ids, delivery->row_id);
        array_add_int(positions, job->marks[i]->pos);
        array_add_int(events, delivery->event);
        array_add_int(generations, delivery->identity.generation);
        array_add_int(epochs, delivery->identity.epoch);
        array_add_int(stream_seqs, job->marks[i]->stream_seq);
    }
    return "SELECT outbox._mark_sent($1, $2, $3, $4, $5, $6, $7, $8, $9)";
}

static const char *prepare_aside(const struct publisher *publisher, const struct relay_job *job,
                                 struct params *params)
{
    params_text(params, publisher->lease.id);
    lease_add_lanes(publisher, params);
    struct param *refs = params_array(params, ARRAY_INT8);
    struct param *kinds = params_array(params, ARRAY_INT2);
    struct param *positions = params_array(params, ARRAY_INT8);
    struct param *seqs = params_array(params, ARRAY_INT8);
    struct param *streams = params_array(params, ARRAY_INT2);
    struct param *causes = params_array(params, ARRAY_INT2);
    struct param *reasons = params_array(params, ARRAY_TEXT);
    for (int i = 0; i < job->change_count; i++) {
        const struct relay_change *change = &job->changes[i];
        array_add_int(refs, change->ref);
        array_add_int(kinds, change->kind);
        array_add_int(positions, change->pos);
        array_add_int(seqs, change->seq);
        array_add_int(streams, change->stream);
        array_add_int(causes, change->cause);
        if (change->reason != NULL)
            text_make_ascii(change->reason);
        array_add_bytes(reasons, change->reason, change->reason != NULL ? strlen(change->reason) : 0);
    }
    return "SELECT outbox._isolate($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)";
}

static const char *prepare_checkpoints(const struct relay_job *job, struct params *params)
{
    add_numbers(params, ARRAY_INT2, &job->lanes);
    return "SELECT * FROM outbox._read_checkpoints($1)";
}

void jobs_start(struct publisher *publisher, const struct relay_job *job)
{
    struct params params = {0};
    const char *sql = job->kind == JOB_SCAN          ? prepare_scan(publisher, job, &params)
                      : job->kind == JOB_FILL        ? prepare_fill(publisher, job, &params)
                      : job->kind == JOB_MARK        ? prepare_mark(publisher, job, &params)
                      : job->kind == JOB_ASIDE       ? prepare_aside(publisher, job, &params)
                      : job->kind == JOB_CHECKPOINTS ? prepare_checkpoints(job, &params)
                      : job->doze                    ? "SELECT outbox._begin_idle_wait()"
                                                     : "SELECT outbox._last_position()";
    publisher->job_kind = job->kind;
    publisher->job_session = publisher->session;
    link_call(publisher->link, sql, &params, on_done, publisher);
}
