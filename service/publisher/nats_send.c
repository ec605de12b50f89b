/* Sends the relay's items to NATS, and gives it the replies. */
#include "outbox.h"

#include "outboxd/base/json.h"

enum {
    /* A denial shows about this much of a subject. */
    DENIAL_SUBJECT_BYTES = 200,
};

/* The outboxes share a connection. This keeps their tickets apart, so that a relay finds only its own. */
static uint64_t ticket_tag(const struct outbox *outbox)
{
    return outbox->number * (RELAY_TICKET_MAX + UINT64_C(1));
}

_Static_assert((RELAY_TICKET_MAX + 1) * OUTBOXES_MAX <= UINT64_C(1) << 62,
               "the sender has the two highest bits");

static void park(struct outbox *outbox, const struct relay_item *item, const char *reason, int64_t now_us)
{
    char id[UUID_TEXT_SIZE];
    text_format_uuid(((const struct delivery *)item->message)->identity.event_id, id);
    outbox->stats.faults[FAULT_REJECTED]++;
    log_warn("parked event %s: %s. Its aggregate waits for `outboxd retry` or `outboxd skip`", id, reason);
    relay_rejected(outbox->relay, item->ticket, reason, now_us);
}

static void retry_later(struct outbox *outbox, const struct relay_item *item, const char *reason,
                        int64_t now_us)
{
    outbox->stats.faults[FAULT_UNAVAILABLE]++;
    log_warn("stream %s did not take an event, which stays pending: %s", outbox->streams[item->stream]->name,
             reason);
    relay_retry_later(outbox->relay, item->ticket, reason, now_us);
}

static void count_delay(struct stats *stats, int64_t delay_us)
{
    static const int64_t bounds_us[STATS_DELAY_BUCKETS - 1] = STATS_DELAY_BOUNDS_US;
    size_t bucket = 0;
    while (bucket < COUNT_OF(bounds_us) && delay_us > bounds_us[bucket])
        bucket++;
    stats->delay_buckets[bucket]++;
    /* The database's clock may be ahead of ours. */
    if (delay_us > 0 && delay_us < INT64_MAX - stats->delay_sum_us)
        stats->delay_sum_us += delay_us;
}

static void take_stored(struct outbox *outbox, const struct relay_item *item, const struct reply *reply,
                        int64_t now_us, int64_t wall_us)
{
    struct outbox_stream *stream = outbox->streams[item->stream];
    int count = item->batch;
    if (!relay_stored(outbox->relay, item->ticket, reply->stream_seq - count + 1, reply->duplicate, now_us)) {
        log_warn("the sequence of stream %s has gone back; checking it for loss", stream->name);
        return;
    }
    for (; item != NULL; item = relay_next_in_batch(item)) {
        struct delivery *delivery = item->message;
        outgoing_release(delivery->outgoing);
        delivery->outgoing = NULL;
        if (item->stream_seq > stream->last_acked.stream_seq)
            stream->last_acked = (struct store_message){delivery->identity, item->stream_seq};
        if (delivery->identity.generation == 0 && delivery->identity.created_us > 0)
            count_delay(&outbox->stats, wall_us - delivery->identity.created_us);
    }
    readiness_take(&outbox->readiness, stream->id, OUTCOME_STORED, now_us / 1000, now_us / 1000);
    outbox->publisher->dial_failures = 0;
    outbox->publisher->nats_worked_ms = now_us / 1000;
    outbox->publisher->sent += count;
    outbox->stats.sent += count;
    outbox->stats.duplicates += reply->duplicate;
}

/* A refusal does not say which message is to blame, so nothing is counted until they have gone singly.
 * A price of 0 lasts until the stream's next check. */
static void take_batch_reply(struct outbox *outbox, const struct relay_item *first, const struct reply *reply,
                             int64_t now_us, int64_t wall_us)
{
    struct outbox_stream *stream = outbox->streams[first->stream];
    if (reply->kind != REPLY_STORED) {
        log_debug("stream %s refused a batch of %d events, which go singly: %s", stream->name, first->batch,
                  reply->reason);
        if (reply->api_code == API_BATCHES_OFF)
            stream->info.batch_price = 0;
        else if (reply->api_code == API_BATCH_TOO_LONG)
            relay_limit_batches(outbox->relay, first);
        relay_retry_later(outbox->relay, first->ticket, reply->reason, now_us);
    } else if (reply->batch != first->batch || reply->duplicate || reply->stream_hash != stream->name_hash) {
        log_warn("a batch for stream %s was not acknowledged as one; reading the stream back", stream->name);
        stream->info.batch_price = 0;
        relay_unexplained(outbox->relay, first->ticket, now_us);
    } else {
        take_stored(outbox, first, reply, now_us, wall_us);
    }
}

static void take_replies(struct outbox *outbox, const struct reply *replies, size_t count)
{
    int64_t now_us = clock_now_us();
    int64_t wall_us = clock_wall_us();
    for (const struct reply *reply = replies; reply < replies + count; reply++) {
        const struct relay_item *item = relay_find(outbox->relay, reply->ticket ^ ticket_tag(outbox));
        if (item == NULL)
            continue;
        struct outbox_stream *stream = outbox->streams[item->stream];
        stream->unanswered_since_us = 0;
        if (item->batch > 1) {
            take_batch_reply(outbox, item, reply, now_us, wall_us);
        } else if (reply->kind == REPLY_REFUSED) {
            struct error why;
            error_set(&why, ERROR_FAILED, "%s; the message is %zu bytes with its headers", reply->reason,
                      ((const struct delivery *)item->message)->outgoing->wire_size);
            int64_t limit = json_int(json_member(stream->info.json, "config"), "max_msg_size");
            if (limit > 0)
                error_set(&why, ERROR_FAILED, "%s, and the stream's max_msg_size is %lld", why.text,
                          (long long)limit);
            park(outbox, item, why.text, now_us);
        } else if (reply->kind == REPLY_UNAVAILABLE) {
            retry_later(outbox, item, reply->reason, now_us);
            /* Only a send that no stream heard counts against the node. For a user that may not describe
             * the stream, this is the only sign of a node that is cut off. */
            if (reply->unheard)
                outbox_take_outcome(outbox, stream->id,
                                    stream->info.json == NULL ? OUTCOME_UNANSWERED : OUTCOME_RETRY_LATER,
                                    now_us / 1000);
        } else if (reply->stream_hash != stream->name_hash) {
            sender_forget_mappings(outbox->publisher->connection->sender);
            retry_later(outbox, item, "another stream takes its subject", now_us);
        } else {
            take_stored(outbox, item, reply, now_us, wall_us);
        }
    }
}

static bool has_subject(const struct relay_item *item, const void *denied)
{
    const char *subject = ((const struct delivery *)item->message)->outgoing->subject;
    return strlen(denied) >= DENIAL_SUBJECT_BYTES ? text_starts_with(subject, denied)
                                                  : strcmp(subject, denied) == 0;
}

/* After sends have failed without a reply: counts that against each stream that has been silent since
 * sent_by_us. */
static void blame_silent(struct outbox *outbox, enum outcome outcome, int64_t sent_by_us)
{
    struct outbox_stream *stream;
    STAILQ_FOREACH (stream, &outbox->stream_list, next) {
        if (stream->unanswered_since_us != 0 && stream->unanswered_since_us <= sent_by_us) {
            stream->unanswered_since_us = 0;
            outbox_take_outcome(outbox, stream->id, outcome, clock_now_ms());
        }
    }
}

static void take_denial(struct outbox *outbox, const char *subject)
{
    struct error why;
    error_set(&why, ERROR_DENIED, "NATS permissions deny publishing to %s", subject);
    int count = relay_retry_matching(outbox->relay, has_subject, subject, why.text, clock_now_us());
    outbox->stats.faults[FAULT_UNAVAILABLE] += count;
    if (count > 0) {
        log_warn("%s; its events stay pending", why.text);
        blame_silent(outbox, OUTCOME_DENIED, RELAY_NEVER);
    }
}

static void queue_send(struct outbox *outbox, const struct relay_item *first, int64_t now_us)
{
    struct sender *sender = outbox->publisher->connection->sender;
    struct outbox_stream *stream = outbox->streams[first->stream];
    for (const struct relay_item *item = first; item != NULL; item = relay_next_in_batch(item))
        sender_add(sender, ((const struct delivery *)item->message)->outgoing,
                   item->ticket ^ ticket_tag(outbox), outbox->lease.ownership.until_us / 1000);
    if (first->batch > 1)
        sender_join(sender, first->batch);
    if (stream->unanswered_since_us == 0)
        stream->unanswered_since_us = now_us;
}

/* If send_item might have to judge one of its messages, they all go singly. */
static void send_batch(struct outbox *outbox, const struct relay_item *first, int64_t now_us)
{
    const struct stream_info *info = &outbox->streams[first->stream]->info;
    int64_t max_payload = broker_facts(sender_broker(outbox->publisher->connection->sender))->max_payload;
    const char *covered = "";
    for (const struct relay_item *item = first; item != NULL; item = relay_next_in_batch(item)) {
        const struct delivery *delivery = item->message;
        const char *subject = delivery->outgoing->subject;
        if (delivery->unfetched > 0 ||
            (int64_t)delivery->outgoing->wire_size + BATCH_HEADER_BYTES > max_payload ||
            (strcmp(subject, covered) != 0 && !stream_covers(info, subject))) {
            relay_retry_later(outbox->relay, first->ticket, NULL, now_us);
            return;
        }
        covered = subject;
    }
    queue_send(outbox, first, now_us);
}

/* Some sends can be judged here: one that is too large would cost the connection, and one outside
 * the stream's subjects would go unanswered, or into another stream. */
static void send_item(struct outbox *outbox, const struct relay_item *item, int64_t now_us)
{
    struct sender *sender = outbox->publisher->connection->sender;
    const struct delivery *delivery = item->message;
    struct outbox_stream *stream = outbox->streams[item->stream];
    size_t size = delivery->outgoing->wire_size + delivery->unfetched;
    int64_t max_payload = broker_facts(sender_broker(sender))->max_payload;
    bool covered = stream->info.json == NULL || stream_covers(&stream->info, delivery->outgoing->subject);
    enum mapping mapping =
        covered ? MAPPING_FOUND : sender_find_mapping(sender, delivery->outgoing, stream->name_hash);
    struct error why;
    if ((int64_t)size > max_payload || delivery->unfetched > 0) {
        error_set(&why, ERROR_FAILED,
                  "the message is %zu bytes with its headers, and the server's max_payload is %lld", size,
                  (long long)max_payload);
        park(outbox, item, why.text, now_us);
    } else if (mapping == MAPPING_ASKED) {
        relay_retry_later(outbox->relay, item->ticket, "asking whether the server maps its subject", now_us);
    } else if (mapping == MAPPING_NONE) {
        error_set(&why, ERROR_FAILED, "the subjects of stream %s do not cover %.300s", stream->name,
                  delivery->outgoing->subject);
        retry_later(outbox, item, why.text, now_us);
    } else {
        queue_send(outbox, item, now_us);
    }
}

void send_step(struct outbox *outbox, int64_t now_us)
{
    static const char silence[] = "no acknowledgement came within --ack-timeout";
    if (outbox->publisher->connection == NULL)
        return;
    int expired = relay_expire(outbox->relay, silence, now_us);
    outbox->stats.faults[FAULT_TIMEOUT] += expired;
    if (expired > 0) {
        log_warn("%s; reading the stream back before sending those events again", silence);
        blame_silent(outbox, OUTCOME_UNANSWERED, now_us - outbox->publisher->config.ack_timeout_ms * 1000);
    }
    const struct outbox_stream *stream;
    STAILQ_FOREACH (stream, &outbox->stream_list, next)
        relay_allow_batches(outbox->relay, stream->id, stream->info.batch_price);
    for (const struct relay_item *item; (item = relay_next_send(outbox->relay, now_us)) != NULL;) {
        if (item->batch > 1)
            send_batch(outbox, item, now_us);
        else
            send_item(outbox, item, now_us);
    }
    sender_flush(outbox->publisher->connection->sender);
}

static uint64_t number_in(const struct reply *reply)
{
    return reply->ticket / (RELAY_TICKET_MAX + 1) % OUTBOXES_MAX;
}

void send_take_replies(void *argument, const struct reply *replies, size_t count)
{
    struct publisher *publisher = argument;
    for (const struct reply *first = replies, *end = first; first < replies + count; first = end) {
        while (end < replies + count && number_in(end) == number_in(first))
            end++;
        struct outbox *outbox = publisher->numbered[number_in(first)];
        /* A step can end the connection, after which its replies are of no use. */
        if (outbox == NULL || outbox->retired || publisher->connection == NULL)
            continue;
        struct outbox_name before = log_set_outbox(outbox->stats.name);
        take_replies(outbox, first, (size_t)(end - first));
        log_set_outbox(before);
        outbox_step(outbox);
    }
}

void send_take_denial(void *argument, const char *subject)
{
    struct publisher *publisher = argument;
    struct outbox *outbox;
    TAILQ_FOREACH (outbox, &publisher->outboxes, next) {
        if (relay_in_flight(outbox->relay) == 0)
            continue;
        struct outbox_name before = log_set_outbox(outbox->stats.name);
        take_denial(outbox, subject);
        log_set_outbox(before);
        outbox_step(outbox);
    }
}
