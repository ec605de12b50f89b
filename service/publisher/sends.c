/* The publisher's side of NATS: staying connected, sending, and taking the replies. */
#include "state.h"

#include "outboxd/json.h"

#include <stdlib.h>

enum {
    REDIAL_FIRST_MS = 100,
    REDIAL_MOST_MS = 2000,
    /* A connection that has lasted this long, or has delivered an event, starts the backoff afresh. */
    STEADY_MS = 5000,
    /* A denial shows about this much of a subject. */
    DENIAL_SUBJECT_BYTES = 200,
};

static void close_work(void *argument)
{
    struct connection *connection = argument;
    home_close_channel(connection);
    sender_close(connection->sender);
}

static void close_done(void *argument)
{
    struct connection *connection = argument;
    struct publisher *publisher = connection->publisher;
    sender_free(connection->sender);
    free(connection);
    publisher_step(publisher);
}

struct connection *connection_take(struct publisher *publisher)
{
    if (publisher->connection != NULL)
        publisher->connection->users++;
    return publisher->connection;
}

void connection_put(struct connection *connection)
{
    if (connection != NULL && --connection->users == 0)
        task_start(connection->publisher->pool, TASK_CONNECTION, close_work, close_done, connection);
}

void sends_close(struct publisher *publisher)
{
    event_del(publisher->redial);
    if (publisher->connection == NULL)
        return;
    sender_detach(publisher->connection->sender);
    connection_put(publisher->connection);
    publisher->connection = NULL;
    publisher->stats.nats_up = false;
    publisher->nats_since_ms = clock_now_ms();
    watch_cancel(publisher);
    relay_abandon_sends(publisher->relay, clock_now_us());
}

static void redial_later(struct publisher *publisher, const struct error *error)
{
    publisher->stats.faults[FAULT_NATS]++;
    log_warn("%s; trying again", error->text);
    watch_report_all(publisher, error->text);
    timer_start_ms(publisher->redial,
                   clock_backoff_ms(publisher->dial_failures, REDIAL_FIRST_MS, REDIAL_MOST_MS));
    publisher->dial_failures = MIN_OF(publisher->dial_failures + 1, 20);
}

static void on_lost(void *argument, const struct error *error)
{
    struct publisher *publisher = argument;
    if (clock_now_ms() - publisher->nats_since_ms > STEADY_MS)
        publisher->dial_failures = 0;
    sends_close(publisher);
    redial_later(publisher, error);
    publisher_step(publisher);
}

static void park(struct publisher *publisher, const struct relay_item *item, const char *reason,
                 int64_t now_us)
{
    char id[UUID_TEXT_SIZE];
    text_format_uuid(((const struct delivery *)item->message)->identity.event_id, id);
    publisher->stats.faults[FAULT_REFUSED]++;
    log_warn("parked event %s: %s. Its aggregate waits for `outboxd retry` or `outboxd skip`", id, reason);
    relay_refused(publisher->relay, item->ticket, reason, now_us);
}

static void turn_away(struct publisher *publisher, const struct relay_item *item, const char *reason,
                      int64_t now_us)
{
    publisher->stats.faults[FAULT_UNAVAILABLE]++;
    log_warn("stream %s did not take an event, which stays pending: %s",
             publisher->watches[item->stream]->name, reason);
    relay_turned_away(publisher->relay, item->ticket, reason, now_us);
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

static void take_stored(struct publisher *publisher, const struct relay_item *item, const struct reply *reply,
                        int64_t now_us, int64_t wall_us)
{
    struct delivery *delivery = item->message;
    struct watch *watch = publisher->watches[item->stream];
    if (!relay_stored(publisher->relay, item->ticket, reply->stream_seq, reply->duplicate, now_us)) {
        log_warn("the sequence of stream %s has gone back; checking it for loss", watch->name);
        return;
    }
    outgoing_release(delivery->outgoing);
    delivery->outgoing = NULL;
    if (reply->stream_seq > watch->last_acked.stream_seq)
        watch->last_acked = (struct store_message){delivery->identity, reply->stream_seq};
    readiness_take(&publisher->readiness, watch->id, OUTCOME_STORED, now_us / 1000, now_us / 1000);
    publisher->dial_failures = 0;
    publisher->stats.sent++;
    publisher->stats.duplicates += reply->duplicate;
    if (delivery->identity.generation == 0 && delivery->identity.created_us > 0)
        count_delay(&publisher->stats, wall_us - delivery->identity.created_us);
}

static void on_replies(void *argument, const struct reply *replies, size_t count)
{
    struct publisher *publisher = argument;
    int64_t now_us = clock_now_us();
    int64_t wall_us = clock_wall_us();
    for (const struct reply *reply = replies; reply < replies + count; reply++) {
        const struct relay_item *item = relay_find(publisher->relay, reply->ticket);
        if (item == NULL)
            continue;
        struct watch *watch = publisher->watches[item->stream];
        watch->unanswered_since_us = 0;
        if (reply->kind == REPLY_REFUSED) {
            struct error why;
            error_set(&why, ERROR_FAILED, "%s; the message is %zu bytes with its headers", reply->reason,
                      ((const struct delivery *)item->message)->outgoing->wire_size);
            int64_t limit = json_int(json_member(watch->info.json, "config"), "max_msg_size");
            if (limit > 0)
                error_set(&why, ERROR_FAILED, "%s, and the stream's max_msg_size is %lld", why.text,
                          (long long)limit);
            park(publisher, item, why.text, now_us);
        } else if (reply->kind == REPLY_UNAVAILABLE) {
            turn_away(publisher, item, reply->reason, now_us);
            /* A refusal by the stream shows that the way there works. A user that may not look at the
             * stream has no other sign than this of a node that is cut off. */
            if (reply->unheard)
                standing_take(publisher, watch->id,
                              watch->info.json == NULL ? OUTCOME_UNANSWERED : OUTCOME_TURNED_AWAY,
                              now_us / 1000);
        } else if (reply->stream_hash != watch->name_hash) {
            sender_forget_mappings(publisher->connection->sender);
            turn_away(publisher, item, "another stream takes its subject", now_us);
        } else {
            take_stored(publisher, item, reply, now_us, wall_us);
        }
    }
    publisher_step(publisher);
}

static bool has_subject(const struct relay_item *item, const void *denied)
{
    const char *subject = ((const struct delivery *)item->message)->outgoing->subject;
    return strlen(denied) >= DENIAL_SUBJECT_BYTES ? text_starts_with(subject, denied)
                                                  : strcmp(subject, denied) == 0;
}

/* Of sends that failed without a reply: blames the streams that have given none since sent_by_us. */
static void blame_silent(struct publisher *publisher, enum outcome outcome, int64_t sent_by_us)
{
    for (int id = 1; id < publisher->watch_top; id++) {
        struct watch *watch = publisher->watches[id];
        if (watch != NULL && watch->unanswered_since_us != 0 && watch->unanswered_since_us <= sent_by_us) {
            watch->unanswered_since_us = 0;
            standing_take(publisher, id, outcome, clock_now_ms());
        }
    }
}

static void on_denied(void *argument, const char *subject)
{
    struct publisher *publisher = argument;
    struct error why;
    error_set(&why, ERROR_DENIED, "NATS permissions deny publishing to %s", subject);
    int count = relay_turn_away_matching(publisher->relay, has_subject, subject, why.text, clock_now_us());
    publisher->stats.faults[FAULT_UNAVAILABLE] += count;
    if (count > 0) {
        log_warn("%s; its events stay pending", why.text);
        blame_silent(publisher, OUTCOME_DENIED, RELAY_NEVER);
    }
    publisher_step(publisher);
}

/* Some sends can be judged here: one that is too large would cost the connection, and one outside
 * the stream's subjects would go unanswered, or into another stream. */
static void send_item(struct publisher *publisher, const struct relay_item *item, int64_t now_us)
{
    struct sender *sender = publisher->connection->sender;
    const struct delivery *delivery = item->message;
    struct watch *watch = publisher->watches[item->stream];
    size_t size = delivery->outgoing->wire_size + delivery->unfetched;
    int64_t max_payload = broker_facts(sender_broker(sender))->max_payload;
    bool covered = watch->info.json == NULL || stream_covers(&watch->info, delivery->outgoing->subject);
    enum mapping mapping =
        covered ? MAPPING_FOUND : sender_find_mapping(sender, delivery->outgoing, watch->name_hash);
    struct error why;
    if ((int64_t)size > max_payload || delivery->unfetched > 0) {
        error_set(&why, ERROR_FAILED,
                  "the message is %zu bytes with its headers, and the server's max_payload is %lld", size,
                  (long long)max_payload);
        park(publisher, item, why.text, now_us);
    } else if (mapping == MAPPING_ASKED) {
        relay_turned_away(publisher->relay, item->ticket, "asking whether the server maps its subject",
                          now_us);
    } else if (mapping == MAPPING_NONE) {
        error_set(&why, ERROR_FAILED, "the subjects of stream %s do not cover %.300s", watch->name,
                  delivery->outgoing->subject);
        turn_away(publisher, item, why.text, now_us);
    } else {
        sender_add(sender, delivery->outgoing, item->ticket, publisher->lease.tenure.until_us / 1000);
        if (watch->unanswered_since_us == 0)
            watch->unanswered_since_us = now_us;
    }
}

static void hang_up_work(void *argument)
{
    node_hang_up(sender_broker(((struct connection *)argument)->sender));
}

static void hang_up_done(void *argument)
{
    connection_put(argument);
}

/* With one address it connects there again, since a name or a load balancer may stand for several nodes. */
static void move(struct publisher *publisher)
{
    log_warn("events cannot be stored through NATS at %s; connecting again, to another node if there is one",
             publisher->connection->site.address);
    task_start(publisher->pool, TASK_CONNECTION, hang_up_work, hang_up_done, connection_take(publisher));
    sends_close(publisher);
    broker_try_next_address();
    timer_start_ms(publisher->redial, 0);
}

void sends_step(struct publisher *publisher, int64_t now_us)
{
    static const char silence[] = "no acknowledgement came within --ack-timeout";
    if (publisher->must_move && publisher->connection != NULL && publisher->ending.phase <= PHASE_DRAINING)
        move(publisher);
    publisher->must_move = false;
    if (publisher->connection == NULL)
        return;
    int expired = relay_expire(publisher->relay, silence, now_us);
    publisher->stats.faults[FAULT_TIMEOUT] += expired;
    if (expired > 0) {
        log_warn("%s; reading the stream back before sending those events again", silence);
        blame_silent(publisher, OUTCOME_UNANSWERED, now_us - publisher->config.ack_timeout_ms * 1000);
    }
    for (const struct relay_item *item; (item = relay_next_send(publisher->relay, now_us)) != NULL;)
        send_item(publisher, item, now_us);
    sender_flush(publisher->connection->sender);
}

static void dial_work(void *argument)
{
    struct connection *connection = argument;
    connection->sender =
        sender_connect(&connection->publisher->nats, connection->publisher->pool, &connection->error);
    if (connection->sender != NULL)
        node_read_site(sender_broker(connection->sender), &connection->site);
}

static void dial_done(void *argument)
{
    struct connection *connection = argument;
    struct publisher *publisher = connection->publisher;
    bool closing = publisher->ending.phase == PHASE_CLOSING;
    bool first = publisher->nats_since_ms == 0;
    if (connection->sender == NULL) {
        if (!closing)
            redial_later(publisher, &connection->error);
        free(connection);
        /* So long ago that it gets no grace. */
        publisher->nats_since_ms = first ? 1 : publisher->nats_since_ms;
    } else {
        connection->users = 1;
        publisher->connection = connection;
        publisher->stats.nats_up = true;
        publisher->nats_since_ms = clock_now_ms();
        readiness_connected(&publisher->readiness, publisher->nats_since_ms);
        log_info("connected to NATS at %s", broker_facts(sender_broker(connection->sender))->address);
        sender_attach(connection->sender, &(struct sender_hooks){on_replies, on_denied, on_lost, publisher});
        if (closing)
            sends_close(publisher);
    }
    if (first || publisher->stats.nats_up)
        lease_beat(publisher);
    publisher_step(publisher);
}

static void on_redial(evutil_socket_t socket, short what, void *argument)
{
    (void)socket, (void)what;
    struct connection *connection = memory_zeroed(1, sizeof *connection);
    connection->publisher = argument;
    task_start(connection->publisher->pool, TASK_CONNECTION, dial_work, dial_done, connection);
}

void sends_open(struct publisher *publisher)
{
    publisher->redial = evtimer_new(publisher->base, on_redial, publisher);
    timer_start_ms(publisher->redial, 0);
}
