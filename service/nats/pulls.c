#include "pulls.h"

#include "outboxd/base/clock.h"
#include "outboxd/base/memory.h"
#include "outboxd/base/text.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    PULL_MESSAGES = 2048,
    PULL_BYTES = 2 << 20,
    /* No server takes a message of over 64 MB. */
    PULL_BYTES_MOST = 128 << 20,
    PULL_EXPIRES_MS = 1000,
    BOUNDED_PULL_EXPIRES_MS = 150,
    LAST_PULL_EXPIRES_MS = 20,
    /* With more than this pending, throughput counts and not latency. */
    BACKLOG_MESSAGES = 1024,
    NAP_MS = 2,
};

bool pulls_start(struct pulls *pulls, struct broker *broker, const struct reader_options *options,
                 bool patient, struct error *error)
{
    pulls->broker = broker;
    pulls->stream = options->stream;
    if (!consumer_create(broker, options, patient, &pulls->consumer, error))
        return false;
    pulls->pending = pulls->consumer.pending;
    pulls->delivered = pulls->open_count = pulls->expired_in_vain = 0;
    pulls->expires_ms = options->end_seq > 0 ? BOUNDED_PULL_EXPIRES_MS : PULL_EXPIRES_MS;
    pulls->none_left = false;
    pulls->max_bytes = MAX_OF(pulls->max_bytes, PULL_BYTES);
    buffer_clear(&pulls->subject);
    broker_add_api_prefix(broker, &pulls->subject);
    buffer_printf(&pulls->subject, "CONSUMER.MSG.NEXT.%s.%s", pulls->stream, pulls->consumer.name);
    tray_open(&pulls->tray, broker, pulls->consumer.name);
    pulls->started = true;
    return true;
}

static void drop_current(struct pulls *pulls)
{
    spent_add(&pulls->spent, pulls->current, pulls->pending > BACKLOG_MESSAGES ? PULL_BYTES : 0);
    pulls->current = NULL;
}

void pulls_stop(struct pulls *pulls)
{
    if (!pulls->started)
        return;
    tray_close(&pulls->tray);
    pulls->started = false;
    consumer_delete(pulls->broker, pulls->stream, &pulls->consumer);
}

void pulls_free(struct pulls *pulls)
{
    drop_current(pulls);
    spent_destroy(&pulls->spent);
    pulls_stop(pulls);
    buffer_free(&pulls->subject);
}

/* A pull that expires after 0 ms does not wait. */
static bool open_pull(struct pulls *pulls, int64_t batch, int expires_ms, struct error *error)
{
    spent_destroy(&pulls->spent);
    char reply[INBOX_SIZE + CONSUMER_NAME_SIZE + 24];
    char body[160];
    snprintf(reply, sizeof reply, "%s.%s-%" PRId64, pulls->broker->inbox, pulls->consumer.name,
             ++pulls->last_number);
    snprintf(body, sizeof body, "{\"batch\":%" PRId64 ",\"max_bytes\":%" PRId64 ",\"expires\":%" PRId64 "%s}",
             batch, pulls->max_bytes, expires_ms * INT64_C(1000000),
             expires_ms == 0 ? ",\"no_wait\":true" : "");
    natsStatus status =
        natsConnection_PublishRequestString(pulls->broker->connection, pulls->subject.data, reply, body);
    if (status != NATS_OK)
        return broker_fail(error, status);
    pulls->open[pulls->open_count++] =
        (struct pull){pulls->last_number, batch, pulls->delivered, pulls->max_bytes};
    pulls->silent_since_ms = 0;
    return true;
}

bool pulls_ask(struct pulls *pulls, int64_t wanted, struct error *error)
{
    int64_t most =
        pulls->consumer.max_batch > 0 ? MIN_OF(pulls->consumer.max_batch, PULL_MESSAGES) : PULL_MESSAGES;
    while (pulls->open_count < MIN_OF(PULLS_OPEN, wanted)) {
        if (!open_pull(pulls, MIN_OF(most, wanted), pulls->expires_ms, error))
            return false;
    }
    return true;
}

/* A pull that does not wait goes by the server's count, which can be wrong. One that waits looks at the
 * stream, unless a busy server lets it expire first. So it takes both. */
bool pulls_ask_if_any(struct pulls *pulls, struct error *error)
{
    pulls->none_left = false;
    return open_pull(pulls, 1, LAST_PULL_EXPIRES_MS, error) && open_pull(pulls, 1, 0, error);
}

static void close_pull(struct pulls *pulls, int index)
{
    pulls->open_count--;
    memmove(&pulls->open[index], &pulls->open[index + 1],
            (size_t)(pulls->open_count - index) * sizeof pulls->open[0]);
}

static const char *header_or_empty(natsMsg *message, const char *name)
{
    const char *value = NULL;
    return natsMsgHeader_Get(message, name, &value) == NATS_OK && value != NULL ? value : "";
}

/* A message without a reply subject says that a pull has ended, and why. */
static bool take_status(struct pulls *pulls, natsMsg *message, struct error *error)
{
    const char *code = header_or_empty(message, "Status");
    const char *description = header_or_empty(message, "Description");
    bool full = strcasestr(description, "MaxBytes") != NULL;
    if (strcmp(code, "408") != 0 && strcmp(code, "404") != 0 && !full &&
        strcasestr(description, "Batch Completed") == NULL)
        return error_set(error, ERROR_UNAVAILABLE, "the consumer ended: %s %s", code, description);
    pulls->none_left = pulls->none_left || strcmp(code, "404") == 0;
    const char *dash = strrchr(natsMsg_GetSubject(message), '-');
    int64_t number = 0;
    text_parse_number(dash != NULL ? dash + 1 : NULL, &number);
    for (int i = 0; i < pulls->open_count; i++) {
        const struct pull *pull = &pulls->open[i];
        if (pull->number != number)
            continue;
        /* The next message alone is too large. Our own max_payload says nothing of what others may store. */
        if (full && pull->delivered_before == pulls->delivered)
            pulls->max_bytes = MAX_OF(pulls->max_bytes, MIN_OF(2 * pull->max_bytes, PULL_BYTES_MOST));
        pulls->expired_in_vain += strcmp(code, "408") == 0 && pull->delivered_before == pulls->delivered;
        close_pull(pulls, i);
        return true;
    }
    /* One that we took for served has expired, so its deliveries went to a later one, which we overrate. */
    if (strcmp(code, "408") == 0 && pulls->open_count == PULLS_OPEN && pulls->delivered > 0)
        close_pull(pulls, 0);
    return true;
}

bool reader_parse_reply(const char *reply, struct stored_message *message, int64_t *consumer_seq)
{
    /* $JS.ACK.[domain.account.]stream.consumer.deliveries.stream_seq.consumer_seq.time.pending[.more] */
    const char *parts[12];
    size_t count = 0;
    for (const char *part = reply; part != NULL && count < COUNT_OF(parts); count++) {
        parts[count] = part;
        part = strchr(part, '.');
        part = part != NULL ? part + 1 : NULL;
    }
    if (!text_starts_with(reply, "$JS.ACK.") || (count != 9 && count < 11))
        return false;
    int64_t numbers[4];
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        const char *part = parts[(count == 9 ? 5 : 7) + i];
        const char *end = part;
        uint64_t number = 0;
        for (; *end >= '0' && *end <= '9' && end - part < 19; end++)
            number = number * 10 + (uint64_t)(*end - '0');
        if (end == part || number > INT64_MAX || (*end != '.' && *end != '\0'))
            return false;
        numbers[i] = (int64_t)number;
    }
    message->stream_seq = numbers[0];
    *consumer_seq = numbers[1];
    message->stored_us = numbers[2] / 1000;
    message->pending = numbers[3];
    return message->stream_seq < INT64_MAX;
}

static bool take_delivery(struct pulls *pulls, struct stored_message *message, struct error *error)
{
    int64_t consumer_seq;
    if (!reader_parse_reply(natsMsg_GetReply(pulls->current), message, &consumer_seq) ||
        consumer_seq != pulls->delivered + 1)
        return error_set(error, ERROR_UNAVAILABLE, "a delivery went missing");
    pulls->delivered = consumer_seq;
    pulls->pending = message->pending;
    pulls->expired_in_vain = 0;
    broker_show_message(pulls->current, message);
    if (pulls->open_count > 0 && --pulls->open[0].messages_left == 0)
        close_pull(pulls, 0);
    return true;
}

/* A thread that waits is woken for every message, which costs more than the message. So
 * with a backlog ahead it naps, and lets some gather. */
static natsStatus next_message(struct pulls *pulls, int64_t wait_ms)
{
    for (; pulls->pending > BACKLOG_MESSAGES && wait_ms > NAP_MS; wait_ms -= NAP_MS) {
        natsStatus status = tray_next(&pulls->tray, 0, &pulls->current);
        if (status != NATS_TIMEOUT)
            return status;
        clock_sleep_ms(NAP_MS);
    }
    return tray_next(&pulls->tray, wait_ms, &pulls->current);
}

bool pulls_receive(struct pulls *pulls, int64_t wait_ms, struct stored_message *message, struct error *error)
{
    drop_current(pulls);
    message->native = NULL;
    natsStatus status = next_message(pulls, wait_ms);
    if (status == NATS_TIMEOUT) {
        if (broker_was_denied(pulls->broker, pulls->subject.data, error)) {
            consumer_note_denial(pulls->broker, pulls->stream, error);
            return false;
        }
        if (pulls->silent_since_ms == 0)
            pulls->silent_since_ms = clock_now_ms();
        return clock_now_ms() - pulls->silent_since_ms < PULLS_SILENCE_MS ||
               error_set(error, ERROR_UNAVAILABLE, "the consumer does not answer");
    }
    if (status != NATS_OK)
        return broker_fail(error, status);
    pulls->silent_since_ms = 0;
    const char *reply = natsMsg_GetReply(pulls->current);
    return reply != NULL && *reply != '\0' ? take_delivery(pulls, message, error)
                                           : take_status(pulls, pulls->current, error);
}
