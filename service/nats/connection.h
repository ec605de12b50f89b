/* What the files of this folder share. */
#pragma once

#include "outboxd/nats/broker.h"
#include "outboxd/nats/greeting.h"
#include "spent.h"

#include <nats/nats.h>
#include <pthread.h>
#include <sys/queue.h>

#define INBOX_SIZE 192
#define REQUEST_MS 2000
#define CONSUMER_PREFIX "outboxd-"
#define SPENT_BYTES (256 << 10)

/* Called on nats.c's threads, until broker_close returns. Any may be NULL. */
struct broker_listener {
    /* A message to <inbox>.<number>. */
    void (*reply)(void *argument, uint64_t number, natsMsg *message);
    /* After a message, if no other is waiting. */
    void (*caught_up)(void *argument);
    void (*denied)(void *argument, const char *subject);
    void (*lost)(void *argument, const char *reason);
    void *argument;
};

/* The api_code of a request on which nothing listens, and codes of JetStream that only this folder acts on.
 */
enum {
    API_NO_RESPONDER = 503,
    API_CLUSTER_UNAVAILABLE = 10008,
    API_NOT_LEADER = 10009,
    API_NOT_ENABLED_FOR_ACCOUNT = 10039,
    API_WRONG_STREAM = 10060,
    API_STREAM_OFFLINE = 10118,
    API_NO_TIER = 10120,
    API_IDLE_TOO_LONG = 10153,
};

/* No stream has this name. So the stream that takes a message with this header stores nothing, and gives its
 * own name in the refusal. */
#define PROBE_HEADER "Nats-Expected-Stream"
#define PROBE_VALUE "outboxd.probe"

struct request;
struct known_terms;
struct tray;
struct stored_message;
struct retired;

/* Whether a server of the cluster can take part in atomic batches. */
struct known_server {
    uint64_t name_hash;
    int64_t until_ms;
    bool fit;
};

struct broker {
    const struct broker_config *config;
    struct broker_listener listener;
    natsConnection *connection;
    natsSubscription *replies;
    char inbox[INBOX_SIZE];
    struct broker_facts facts;
    struct spent received;  /* of the thread that delivers replies */
    struct spent published; /* of the one thread that sends events */

    pthread_mutex_t lock; /* for the rest */
    pthread_cond_t changed;
    LIST_HEAD(, request) requests;
    LIST_HEAD(, retired) retired;
    LIST_HEAD(, tray) trays;
    LIST_HEAD(, known_terms) terms;
    struct greeting greeting; /* its version is 0 until it has been read */
    struct known_server servers[64];
    uint64_t last_request;
    bool closed;
    bool replies_ended;
    char last_denial[256]; /* of a publish that was not one of `requests` */
};

/* With `gather`, nats.c waits 1 ms for more before it writes. */
struct broker *broker_open(const struct broker_config *config, bool gather,
                           const struct broker_listener *listener, struct error *error);

/* Connects to the first address that answers, with these callbacks. */
struct dial_plan {
    const struct broker_config *config;
    bool gather;
    natsErrHandler on_error;
    natsConnectionHandler on_closed;
    void *argument;
};
natsConnection *dial(const struct dial_plan *plan, struct broker_facts *facts, struct error *error);

/* Like broker_request, with another wait. */
cJSON *broker_request_within(struct broker *broker, int64_t wait_ms, cJSON *body, struct error *error,
                             const char *subject_format, ...) __attribute__((format(printf, 5, 6)));
/* A request on any subject, with one header or (for NULL) none. The caller destroys the answer, which may be
 * the server's word that nothing listens. */
natsMsg *broker_exchange(struct broker *broker, const char *subject, const char *header, const char *value,
                         const char *body, int64_t wait_ms, struct error *error);
/* For a wait on `changed`. */
struct timespec broker_deadline(int64_t wait_ms);
/* Points the subject, the data and `native` at a message. */
void broker_show_message(natsMsg *native, struct stored_message *message);

/* Ends a subscription, and destroys it once that is safe. */
void broker_retire(struct broker *broker, natsSubscription *subscription);

/* Adds the prefix of JetStream's API, as the settings have it, and a dot. */
void broker_add_api_prefix(const struct broker *broker, struct buffer *subject);
/* Whether the server has denied a publish to exactly this subject; fills the error if so. */
bool broker_was_denied(struct broker *broker, const char *subject, struct error *error);
/* Fills the error from nats.c's last one on this thread. Returns false. */
bool broker_fail(struct error *error, natsStatus status);
