/* One check of one stream: is it there, does it still have what it acknowledged, and does it have
 * messages that the database has no record of? It blocks, and runs on a task. */
#pragma once

#include "outboxd/nats/node.h"
#include "outboxd/nats/stream.h"
#include "outboxd/relay/proof.h"
#include "outboxd/relay/relay.h"
#include "outboxd/store/publisher.h"

#include <stdatomic.h>

enum verdict {
    VERDICT_FAILED, /* see the error */
    VERDICT_PASSED,
    VERDICT_SUSPECT,  /* of a check that is not full: close the stream, and make a full one */
    VERDICT_REVISED,  /* it changed the topology, or found it changed: load that, and check again */
    VERDICT_CLAIMED,  /* something is missing: ask the other publishers, and check again */
    VERDICT_DEFERRED, /* a publisher with lanes must create or mend the stream */
    VERDICT_STRAY,    /* this may be another NATS system; see the error */
};

#define CREATED_SIZE sizeof(struct store_site_record){0}.created

struct stream_check {
    /* Set by the loop. */
    struct store store;
    struct broker *broker;
    struct relay_check plan;
    int era;
    bool mending, may_create;
    bool serving; /* without lanes, it neither reads back nor changes the stream or its receipts */
    char publisher_id[UUID_TEXT_SIZE];
    struct site site;
    /* From the database in a full check. Other checks know only `created`, from the last one. */
    struct store_site_record record;
    enum site_state site_state;
    enum vote_state decision; /* on this publisher's claim */
    struct claim claim;       /* another publisher's, to be examined */
    int64_t began_ms;
    struct stream_spec spec; /* its name is set in any case */
    char *source_header;
    int64_t installed_at_ms;
    int lanes[RELAY_LANES_MAX]; /* whose checkpoints say where the read-back starts */
    size_t lane_count;
    bool wants_top; /* it asks the database for those, and for `top` */
    struct store_message last_acked, last_verified;
    int64_t known_last_seq;   /* at the last check; if nothing has changed, no message is fetched */
    struct buffer unrecorded; /* of store_message, whose marks may have been lost */
    atomic_bool cancelled;

    /* Only the loop touches these. */
    struct outbox_stream *stream;
    struct connection *connection;
    bool disowned; /* `unrecorded` is from an era that has ended */

    /* Set by the task. */
    enum verdict verdict;
    struct error error;
    struct stream_info info;
    struct store_message top; /* the database's highest receipt */
    struct store_message missing;
    _Atomic int64_t reading_since_ms; /* while it waits for a message of the stream, else 0 */
    bool blind;                       /* the NATS user may not describe the stream */
    bool unsure;                      /* or may not fetch a message */
    bool examined;                    /* it has fetched one */
    bool reading;                     /* it has come as far as the read-back */
    bool opposes;                     /* it has found the message that `claim` misses */
    char weaker[700];                 /* what could not be done for lack of rights, or empty */
    bool read_to_end;                 /* the stream has been read back */
    int64_t recovered;
    bool created, lost, new_epoch;
};

void stream_check_run(void *check);
void stream_check_free(struct stream_check *check);

/* The steps of a check. Each returns false once the verdict is settled. */
bool check_conclude(struct stream_check *check, enum verdict verdict);
bool check_may_continue(struct stream_check *check);
/* Carries on without something that this NATS user may not do. */
bool check_excuse(struct stream_check *check, const char *consequence);

/* describe.c: replaces `info`. Without info.json afterwards, the stream was not found. */
bool describe_with_quorum(struct broker *broker, const char *stream, bool strict,
                          const atomic_bool *cancelled, struct stream_info *info, struct error *error);
/* The same for check->info. */
bool check_describe(struct stream_check *check);
bool description_is_replicated(const struct stream_info *info);
/* A time in a description, or 0. */
int64_t description_time_us(const cJSON *object, const char *name);

/* loss.c: goes on only if the stream exists, is the outbox's, and has what it acknowledged last. */
bool loss_rule_out(struct stream_check *check);
/* The same for one receipt, which may be none. */
bool loss_rule_out_of(struct stream_check *check, const struct store_message *receipt);
bool loss_examine_claim(struct stream_check *check);

/* site.c */
bool site_read(struct stream_check *check);
void site_read_creation(const struct stream_info *info, char created[CREATED_SIZE]);
bool site_has_same_stream(const struct stream_check *check);
/* Whether the stream has surely been created anew since it was last seen whole. */
bool site_has_another_stream(const struct stream_check *check);
/* Records the site, and the stream if it exists. */
bool site_vouch(struct stream_check *check, bool recognised);
bool site_stray(struct stream_check *check);
bool site_refute(struct stream_check *check);
