/* Publishing, for the loop: no call but sender_connect and sender_close ever blocks.
 *
 * It holds two connections. nats.c either writes every message at once or waits 1 ms to gather
 * them, and has no flush without a round trip. So a trickle goes straight from the loop on a
 * connection of the first kind, and a flood through a thread on one of the second. Order does not
 * depend on the path, since an aggregate has one message or batch in flight, and a batch takes one path. */
#pragma once

#include "outboxd/base/task.h"
#include "outboxd/format/message.h"
#include "outboxd/nats/broker.h"

#include <stdatomic.h>

/* An encoded message, shared with the sending thread by counting its users. */
struct outgoing {
    atomic_int users;
    size_t wire_size;
    uint64_t kind_hash; /* of all that makes its subject, but the aggregate's id */
    const char *subject;
    const char *headers; /* up to the last name */
    const char *last_value;
    const char *payload;
    size_t payload_length;
    char storage[];
};

/* `scratch` is reused between calls. The result has one user. */
struct outgoing *outgoing_encode(struct buffer *scratch, const char *subject_template,
                                 const struct envelope *envelope, const char *payload, size_t payload_length);
void outgoing_release(struct outgoing *message);

enum {
    /* The most that a batch's headers add to a message. */
    BATCH_HEADER_BYTES = 82,
    API_BATCHES_OFF = 10174,
    API_BATCH_TOO_LONG = 10199,
};

enum reply_kind {
    REPLY_STORED,
    REPLY_REFUSED,     /* for good, because of this message */
    REPLY_UNAVAILABLE, /* not stored, but it may be later */
};

struct reply {
    uint64_t ticket;
    enum reply_kind kind;
    bool duplicate;
    bool unheard;         /* the server found nobody to give it to */
    int api_code;         /* of a refusal, or 0 */
    int batch;            /* how many messages were stored as a batch, or 0 */
    int64_t stream_seq;   /* of the last */
    uint64_t stream_hash; /* reply_hash of the stream that stored it, or refused a probe */
    char *reason;         /* unless stored; whoever holds the reply frees it */
};

/* Reads the body of JetStream's answer to a publish. */
void reply_parse(const char *body, size_t length, struct reply *reply);
uint64_t reply_hash(const char *stream, size_t length);

/* All are called on the loop, and none after sender_detach. What they are given is the sender's. */
struct sender_hooks {
    void (*replies)(void *argument, const struct reply *replies, size_t count);
    /* The server dropped a message to this subject, or to one that starts so if it is very long. */
    void (*denied)(void *argument, const char *subject);
    void (*lost)(void *argument, const struct error *error);
    void *argument;
};

struct sender;

/* On a task. */
struct sender *sender_connect(const struct broker_config *config, struct task_pool *pool,
                              struct error *error);
/* Starts the hooks. */
void sender_attach(struct sender *sender, const struct sender_hooks *hooks);
/* For requests, from tasks. */
struct broker *sender_broker(const struct sender *sender);

/* Queues a message, whose reply will carry the ticket. It is dropped unsent after not_after_ms. */
void sender_add(struct sender *sender, struct outgoing *message, uint64_t ticket, int64_t not_after_ms);
/* Makes an atomic batch of the last `count` messages that were queued, at most 9,999. Only the last is
 * answered. */
void sender_join(struct sender *sender, int count);

enum mapping {
    MAPPING_ASKED, /* not known yet: try again shortly */
    MAPPING_FOUND,
    MAPPING_NONE,
};

/* For a message whose subject the stream does not cover: whether the server maps it into that stream.
 * Once for each kind of event, and every 2 s while it does not, this queues an empty message on that subject,
 * which no stream stores. */
enum mapping sender_find_mapping(struct sender *sender, const struct outgoing *message, uint64_t stream_hash);
/* For when another stream has taken a message. */
void sender_forget_mappings(struct sender *sender);

/* Sends what was queued. */
void sender_flush(struct sender *sender);
/* Messages that get no answer would close the direct path for good. So take a mark before a request,
 * and give it back once that is answered: all that was sent before it has left too. */
uint64_t sender_proof_mark(const struct sender *sender);
void sender_prove(struct sender *sender, uint64_t mark);

/* To end: detach on the loop, close on a task once no request is running, then free on the loop. */
void sender_detach(struct sender *sender);
void sender_close(struct sender *sender);
void sender_free(struct sender *sender);
