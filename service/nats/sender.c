#include "outboxd/nats/sender.h"

#include "connection.h"
#include "mappings.h"
#include "outboxd/base/clock.h"
#include "outboxd/base/memory.h"

#include <inttypes.h>
#include <semaphore.h>
#include <stdlib.h>

enum {
    /* The loop itself sends at most this many messages at a time... */
    DIRECT_MESSAGES = 16,
    /* ...and only while all that may still lie in the socket fits its smallest buffer, so that the
     * write cannot block. */
    DIRECT_BYTES = 12288,
    FRAME_BYTES = 64,
    PREFETCH_BYTES = 768,
    CACHE_LINE_BYTES = 64,
    /* Replies that come in a burst wake the loop once for this many. */
    REPLY_BATCH = 512,
    /* A server that reads slowly but steadily gets no more than this queued for it that nobody waits for. */
    BACKLOG_BYTES = 32 << 20,
};

struct parcel {
    struct outgoing *message;
    uint64_t ticket;
    int64_t not_after_ms;
    uint64_t batch_id;
    int batch_place, batch_length; /* from 1; both 0 for a single message */
};

struct denial {
    char subject[256];
};

struct sender {
    struct broker *direct, *bulk;
    struct task_pool *pool;
    sem_t ended; /* posted by the bulk thread */

    /* The loop's. Buffers hold arrays of the structs above. */
    struct sender_hooks hooks;
    bool attached;
    struct buffer staged, reading;
    struct mappings mappings;
    uint64_t last_batch_id; /* starts by chance, since all clients of a stream share the ids */
    /* The direct messages since the last one answered, which proves that all before it have left. */
    struct {
        uint64_t ticket;
        size_t bytes;
    } unproven[64];
    size_t unproven_count, unproven_bytes;

    pthread_mutex_t lock; /* for the rest */
    pthread_cond_t parcels_waiting;
    struct buffer parcels, replies, denials;
    size_t parcel_bytes;
    struct error loss;
    bool posted, closing;
};

struct outgoing *outgoing_encode(struct buffer *scratch, const char *subject_template,
                                 const struct envelope *envelope, const char *payload, size_t payload_length)
{
    buffer_clear(scratch);
    message_add_subject(scratch, subject_template, envelope);
    buffer_add(scratch, "", 1);
    size_t headers_at = scratch->length;
    message_add_headers(scratch, envelope);

    struct outgoing *message = memory_resize(NULL, sizeof *message + scratch->length + 1 + payload_length);
    char *body = (char *)mempcpy(message->storage, scratch->data, scratch->length + 1);
    if (payload_length > 0)
        memcpy(body, payload, payload_length);
    /* nats.c is given all the lines as the name of one header, and the last line's value as its value. */
    char *last_colon = memrchr(message->storage, ':', scratch->length);
    *last_colon = '\0';
    atomic_init(&message->users, 1);
    message->wire_size = message_wire_size(scratch->length - headers_at, payload_length);
    message->kind_hash = reply_hash(envelope->aggregate_type, strlen(envelope->aggregate_type)) * 33 +
                         reply_hash(envelope->event_type, strlen(envelope->event_type)) +
                         message_header_hash(subject_template, envelope) +
                         reply_hash(subject_template, strlen(subject_template)) * 35;
    message->subject = message->storage;
    message->headers = message->storage + headers_at;
    message->last_value = last_colon + 2;
    message->payload = body;
    message->payload_length = payload_length;
    return message;
}

void outgoing_release(struct outgoing *message)
{
    if (atomic_fetch_sub_explicit(&message->users, 1, memory_order_acq_rel) == 1)
        free(message);
}

static void prove_sent(struct sender *sender, uint64_t ticket)
{
    /* The messages of a batch share their ticket, and the answer is to the last. */
    for (size_t i = sender->unproven_count; i-- > 0;) {
        if (sender->unproven[i].ticket != ticket)
            continue;
        for (size_t j = 0; j <= i; j++)
            sender->unproven_bytes -= sender->unproven[j].bytes;
        sender->unproven_count -= i + 1;
        memmove(sender->unproven, sender->unproven + i + 1,
                sender->unproven_count * sizeof sender->unproven[0]);
        return;
    }
}

static void free_reasons(struct buffer *replies)
{
    const struct reply *reply = (const struct reply *)replies->data;
    for (size_t i = 0; i < replies->length / sizeof *reply; i++)
        free(reply[i].reason);
    buffer_clear(replies);
}

static void swap(struct buffer *a, struct buffer *b)
{
    struct buffer kept = *a;
    *a = *b;
    *b = kept;
}

static void hand_over(void *argument)
{
    struct sender *sender = argument;
    struct buffer denials = {0};
    pthread_mutex_lock(&sender->lock);
    swap(&sender->reading, &sender->replies);
    swap(&denials, &sender->denials);
    bool lost = sender->loss.kind != ERROR_NONE; /* set once, so it can be read after the lock */
    sender->posted = false;
    pthread_mutex_unlock(&sender->lock);

    const struct reply *replies = (const struct reply *)sender->reading.data;
    size_t count = sender->reading.length / sizeof *replies;
    for (size_t i = 0; i < count; i++) {
        prove_sent(sender, replies[i].ticket);
        if ((replies[i].ticket & MAPPING_TICKET) != 0)
            mappings_take_answer(&sender->mappings, &replies[i]);
    }
    if (sender->attached && count > 0)
        sender->hooks.replies(sender->hooks.argument, replies, count);
    for (size_t at = 0; sender->attached && at < denials.length; at += sizeof(struct denial))
        sender->hooks.denied(sender->hooks.argument, denials.data + at);
    if (sender->attached && lost)
        sender->hooks.lost(sender->hooks.argument, &sender->loss);
    free_reasons(&sender->reading);
    buffer_free(&denials);
}

/* Releases the lock, and makes sure that the loop will look. */
static void unlock_and_post(struct sender *sender)
{
    bool post = !sender->posted;
    sender->posted = true;
    pthread_mutex_unlock(&sender->lock);
    if (post)
        task_post(sender->pool, hand_over, sender);
}

static void on_reply(void *argument, uint64_t ticket, natsMsg *message)
{
    struct sender *sender = argument;
    struct reply reply = {.ticket = ticket, .kind = REPLY_UNAVAILABLE};
    reply.unheard = natsMsg_GetDataLength(message) == 0;
    if (!reply.unheard)
        reply_parse(natsMsg_GetData(message), (size_t)natsMsg_GetDataLength(message), &reply);
    else
        reply.reason = memory_copy_text("no stream answers on the subject: it is missing, or has no leader");
    pthread_mutex_lock(&sender->lock);
    buffer_add(&sender->replies, &reply, sizeof reply);
    if (sender->replies.length >= REPLY_BATCH * sizeof reply)
        unlock_and_post(sender);
    else
        pthread_mutex_unlock(&sender->lock);
}

static void on_caught_up(void *argument)
{
    struct sender *sender = argument;
    pthread_mutex_lock(&sender->lock);
    unlock_and_post(sender);
}

static void on_denied(void *argument, const char *subject)
{
    struct sender *sender = argument;
    struct denial denial;
    snprintf(denial.subject, sizeof denial.subject, "%s", subject);
    pthread_mutex_lock(&sender->lock);
    size_t length = sender->denials.length;
    if (length == 0 || strcmp(sender->denials.data + length - sizeof denial, subject) != 0)
        buffer_add(&sender->denials, &denial, sizeof denial);
    unlock_and_post(sender);
}

static void on_lost(void *argument, const char *reason)
{
    struct sender *sender = argument;
    pthread_mutex_lock(&sender->lock);
    if (sender->loss.kind == ERROR_NONE)
        error_set(&sender->loss, ERROR_UNAVAILABLE, "lost the connection to NATS: %s", reason);
    unlock_and_post(sender);
}

/* Reused from one message to the next. */
struct scratch {
    struct buffer reply, headers;
    uint64_t batch_id;
    size_t lead_length; /* of the text in `headers` that is the same for that whole batch */
};

/* The batch's headers come first, so that no text of the application's can be found in their place. */
static const char *batch_headers(struct scratch *scratch, const struct parcel *parcel)
{
    struct buffer *out = &scratch->headers;
    if (scratch->lead_length == 0 || scratch->batch_id != parcel->batch_id) {
        buffer_clear(out);
        buffer_printf(out, "Nats-Batch-Id: %016" PRIx64 "\r\nNats-Batch-Sequence: ", parcel->batch_id);
        scratch->batch_id = parcel->batch_id;
        scratch->lead_length = out->length;
    }
    out->length = scratch->lead_length;
    buffer_add_number(out, (uint64_t)parcel->batch_place);
    buffer_add_text(out,
                    parcel->batch_place == parcel->batch_length ? "\r\nNats-Batch-Commit: 1\r\n" : "\r\n");
    buffer_add_text(out, parcel->message->headers);
    return out->data;
}

static natsStatus publish(struct broker *broker, const struct parcel *parcel, struct scratch *scratch)
{
    const struct outgoing *message = parcel->message;
    const char *headers = parcel->batch_length > 0 ? batch_headers(scratch, parcel) : message->headers;
    const char *reply = NULL;
    if (parcel->batch_place == parcel->batch_length) {
        buffer_clear(&scratch->reply);
        buffer_add_text(&scratch->reply, broker->inbox);
        buffer_add_text(&scratch->reply, ".");
        buffer_add_number(&scratch->reply, parcel->ticket);
        reply = scratch->reply.data;
    }
    natsMsg *native = NULL;
    natsStatus status =
        natsMsg_Create(&native, message->subject, reply, message->payload, (int)message->payload_length);
    /* nats.c writes a header's name as it is, so all our lines go in as one name. That spares it
     * thirty allocations a message, and keeps Nats-Msg-Id first. */
    if (status == NATS_OK)
        status = natsMsgHeader_Set(native, headers, message->last_value);
    if (status == NATS_OK)
        status = natsConnection_PublishMsg(broker->connection, native);
    spent_add(&broker->published, native, SPENT_BYTES);
    return status;
}

/* Sends and releases the parcels; with no broker, only releases them. */
static void dispatch(struct sender *sender, struct broker *broker, struct buffer *parcels)
{
    const struct parcel *parcel = (const struct parcel *)parcels->data;
    struct scratch scratch = {0};
    size_t count = parcels->length / sizeof *parcel;
    for (size_t i = 0; i < count; i++) {
        /* The loop wrote it thousands of messages ago, and often on another core. */
        for (size_t at = 0; i + 1 < count && at < PREFETCH_BYTES; at += CACHE_LINE_BYTES)
            __builtin_prefetch((const char *)parcel[i + 1].message + at);
        natsStatus status = broker != NULL && clock_now_ms() < parcel[i].not_after_ms
                                ? publish(broker, &parcel[i], &scratch)
                                : NATS_OK;
        outgoing_release(parcel[i].message);
        if (status != NATS_OK) {
            /* Part of a message may have been written, so nothing more can follow it. */
            struct error error;
            broker_fail(&error, status);
            on_lost(sender, error.text);
            broker = NULL;
        }
    }
    buffer_free(&scratch.reply);
    buffer_free(&scratch.headers);
    buffer_clear(parcels);
}

static void *send_bulk(void *argument)
{
    struct sender *sender = argument;
    struct buffer taken = {0};
    for (bool closing = false; !closing;) {
        pthread_mutex_lock(&sender->lock);
        while (sender->parcels.length == 0 && !sender->closing)
            pthread_cond_wait(&sender->parcels_waiting, &sender->lock);
        swap(&taken, &sender->parcels);
        sender->parcel_bytes = 0;
        closing = sender->closing;
        bool usable = !closing && sender->loss.kind == ERROR_NONE;
        pthread_mutex_unlock(&sender->lock);
        dispatch(sender, usable ? sender->bulk : NULL, &taken);
    }
    buffer_free(&taken);
    sem_post(&sender->ended);
    return NULL;
}

void sender_add(struct sender *sender, struct outgoing *message, uint64_t ticket, int64_t not_after_ms)
{
    atomic_fetch_add_explicit(&message->users, 1, memory_order_relaxed);
    buffer_add(&sender->staged,
               &(struct parcel){.message = message, .ticket = ticket, .not_after_ms = not_after_ms},
               sizeof(struct parcel));
}

void sender_join(struct sender *sender, int count)
{
    struct parcel *parcel = (struct parcel *)(sender->staged.data + sender->staged.length) - count;
    sender->last_batch_id++;
    for (int place = 1; place <= count; place++, parcel++) {
        parcel->batch_id = sender->last_batch_id;
        parcel->batch_place = place;
        parcel->batch_length = count;
    }
}

enum mapping sender_find_mapping(struct sender *sender, const struct outgoing *message, uint64_t stream_hash)
{
    uint64_t ticket = mappings_ticket(message, stream_hash);
    bool due;
    enum mapping mapping = mappings_find(&sender->mappings, ticket, stream_hash, &due);
    if (!due)
        return mapping;
    /* The event cannot carry this header itself: before 2.11, the stream's mirrors would refuse it for ever.
     */
    size_t subject_size = strlen(message->subject) + 1;
    struct outgoing *probe = memory_zeroed(1, sizeof *probe + subject_size + sizeof PROBE_HEADER);
    atomic_init(&probe->users, 1);
    probe->subject = memcpy(probe->storage, message->subject, subject_size);
    probe->headers = memcpy(probe->storage + subject_size, PROBE_HEADER, sizeof PROBE_HEADER);
    probe->last_value = PROBE_VALUE;
    probe->wire_size = message_wire_size(strlen(PROBE_HEADER ": " PROBE_VALUE), 0);
    sender_add(sender, probe, ticket, INT64_MAX);
    outgoing_release(probe);
    return mapping;
}

void sender_forget_mappings(struct sender *sender)
{
    mappings_free(&sender->mappings);
}

static size_t frame_size(const struct sender *sender, const struct parcel *parcel)
{
    const struct outgoing *message = parcel->message;
    return message->wire_size + (size_t)(message->headers - message->subject) +
           (parcel->batch_length > 0 ? BATCH_HEADER_BYTES : 0) + strlen(sender->direct->inbox) + FRAME_BYTES;
}

/* Needs the lock. A message that its relay still holds takes no further memory here. Each of many outboxes
 * may have a large one, and a new connection would only be given them all again. */
static bool is_overrun(const struct sender *sender)
{
    if (sender->parcel_bytes <= BACKLOG_BYTES)
        return false;
    const struct parcel *parcel = (const struct parcel *)sender->parcels.data;
    size_t given_up = 0;
    for (size_t i = 0; i < sender->parcels.length / sizeof *parcel; i++) {
        if (atomic_load_explicit(&parcel[i].message->users, memory_order_relaxed) == 1)
            given_up += frame_size(sender, &parcel[i]);
    }
    return given_up > BACKLOG_BYTES;
}

void sender_flush(struct sender *sender)
{
    const struct parcel *parcel = (const struct parcel *)sender->staged.data;
    size_t count = sender->staged.length / sizeof *parcel;
    size_t bytes = 0;
    if (count == 0)
        return;
    for (size_t i = 0; i < count; i++)
        bytes += frame_size(sender, &parcel[i]);

    if (count <= DIRECT_MESSAGES && sender->unproven_bytes + bytes <= DIRECT_BYTES &&
        sender->unproven_count + count <= COUNT_OF(sender->unproven)) {
        for (size_t i = 0; i < count; i++) {
            sender->unproven[sender->unproven_count].ticket = parcel[i].ticket;
            sender->unproven[sender->unproven_count++].bytes = frame_size(sender, &parcel[i]);
        }
        sender->unproven_bytes += bytes;
        dispatch(sender, sender->direct, &sender->staged);
        return;
    }
    pthread_mutex_lock(&sender->lock);
    bool overrun = is_overrun(sender);
    buffer_add(&sender->parcels, sender->staged.data, sender->staged.length);
    sender->parcel_bytes += bytes;
    pthread_mutex_unlock(&sender->lock);
    pthread_cond_signal(&sender->parcels_waiting);
    buffer_clear(&sender->staged);
    if (overrun)
        on_lost(sender, "the server reads too slowly");
}

uint64_t sender_proof_mark(const struct sender *sender)
{
    return sender->unproven_count > 0 ? sender->unproven[sender->unproven_count - 1].ticket : 0;
}

void sender_prove(struct sender *sender, uint64_t mark)
{
    prove_sent(sender, mark);
}

static void free_step(void *argument)
{
    sender_free(argument);
}

struct sender *sender_connect(const struct broker_config *config, struct task_pool *pool, struct error *error)
{
    struct sender *sender = memory_zeroed(1, sizeof *sender);
    const struct broker_listener listener = {on_reply, on_caught_up, on_denied, on_lost, sender};
    sender->pool = pool;
    text_random(&sender->last_batch_id, sizeof sender->last_batch_id);
    pthread_mutex_init(&sender->lock, NULL);
    pthread_cond_init(&sender->parcels_waiting, NULL);
    sem_init(&sender->ended, 0, 0);
    pthread_t thread;
    sender->direct = broker_open(config, false, &listener, error);
    sender->bulk = sender->direct != NULL ? broker_open(config, true, &listener, error) : NULL;
    if (sender->bulk == NULL || !task_create_thread(&thread, send_bulk, sender, error)) {
        broker_close(sender->bulk);
        broker_close(sender->direct);
        /* Behind any hand_over that the closing has posted. */
        task_post(pool, free_step, sender);
        return NULL;
    }
    /* A process may end before sender_close, if a check is still waiting for a silent server. */
    pthread_detach(thread);
    struct broker_facts *facts = &sender->direct->facts;
    facts->max_payload = MIN_OF(facts->max_payload, sender->bulk->facts.max_payload);
    return sender;
}

void sender_attach(struct sender *sender, const struct sender_hooks *hooks)
{
    sender->hooks = *hooks;
    sender->attached = true;
    pthread_mutex_lock(&sender->lock);
    unlock_and_post(sender);
}

struct broker *sender_broker(const struct sender *sender)
{
    return sender->direct;
}

void sender_detach(struct sender *sender)
{
    sender->attached = false;
    dispatch(sender, NULL, &sender->staged);
    pthread_mutex_lock(&sender->lock);
    sender->closing = true;
    pthread_cond_signal(&sender->parcels_waiting);
    pthread_mutex_unlock(&sender->lock);
}

void sender_close(struct sender *sender)
{
    while (sem_wait(&sender->ended) != 0) {
    }
    broker_close(sender->bulk);
    broker_close(sender->direct);
}

void sender_free(struct sender *sender)
{
    free_reasons(&sender->replies);
    buffer_free(&sender->replies);
    buffer_free(&sender->reading);
    buffer_free(&sender->denials);
    buffer_free(&sender->staged);
    mappings_free(&sender->mappings);
    buffer_free(&sender->parcels);
    sem_destroy(&sender->ended);
    pthread_cond_destroy(&sender->parcels_waiting);
    pthread_mutex_destroy(&sender->lock);
    free(sender);
}
