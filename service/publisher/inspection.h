/* One check of one stream: is it there, does it still hold what it acknowledged, and does it hold
 * messages that the database has no record of? It blocks, and runs on a task. */
#pragma once

#include "outboxd/link.h"
#include "outboxd/message.h"
#include "outboxd/node.h"
#include "outboxd/proof.h"
#include "outboxd/relay.h"
#include "outboxd/stream.h"

#include <stdatomic.h>

/* A delivery, and where it was in the stream. stream_seq is 0 for none. */
struct sighting {
    struct message_identity identity;
    int64_t stream_seq;
};

enum verdict {
    VERDICT_FAILED, /* see the error */
    VERDICT_PASSED,
    VERDICT_SUSPECT,  /* of a check that is not full: close the stream, and make a full one */
    VERDICT_REVISED,  /* it changed the topology, or found it changed: load that, and check again */
    VERDICT_CLAIMED,  /* something is missing: ask the other publishers, and check again */
    VERDICT_DEFERRED, /* a publisher with lanes must create or mend the stream */
    VERDICT_STRAY,    /* this may be another NATS system; see the error */
};

#define CREATED_SIZE 64

/* What is known of the site and the stream: from the database in a full check, else from the last check. */
struct site_record {
    enum site_state state;
    bool used, others_stream;
    char home[300];
    char created[CREATED_SIZE]; /* empty if the stream was never seen */
    int64_t seen_us;
};

struct inspection {
    /* Set by the loop. */
    struct link *link;
    struct broker *broker;
    struct relay_check check;
    int era;
    bool mending, may_create;
    bool serving; /* without lanes, it neither reads back nor changes the stream or its receipts */
    char publisher_id[UUID_TEXT_SIZE];
    struct site site;
    struct site_record record;
    enum inquiry_state decision; /* on this publisher's claim */
    struct claim claim;          /* another's, to look into */
    int64_t began_ms;
    struct stream_spec spec; /* its name is set in any case */
    char *source_header;
    int64_t installed_at_ms;
    struct params position; /* for relay_position; empty if it is not to be asked */
    struct sighting witness, anchor;
    int64_t known_last_seq; /* at the last check; if nothing has changed, no message is fetched */
    struct buffer unrecorded;
    atomic_bool cancelled;
    bool disowned; /* the loop's alone: `unrecorded` is of no more use */

    /* Set by the task. */
    enum verdict verdict;
    struct error error;
    struct stream_info info;
    struct sighting top; /* the database's highest receipt */
    struct sighting missing;
    _Atomic int64_t reading_since_ms; /* while it waits for a message of the stream, else 0 */
    bool blind;                       /* it may not look at the stream */
    bool unsure;                      /* or at a message */
    bool examined;                    /* it has looked at one */
    bool reading;                     /* it has come as far as the read-back */
    bool opposes;
    char weaker[700]; /* what could not be done for lack of rights, or empty */
    bool read_to_end; /* the stream has been read back */
    int64_t recovered;
    bool created, lost, new_epoch;
};

void inspection_run(struct inspection *inspection);
void inspection_free(struct inspection *inspection);

/* The steps of a check. Each returns false once the verdict is settled. */
bool inspection_conclude(struct inspection *inspection, enum verdict verdict);
bool inspection_go_on(struct inspection *inspection);
/* Carries on without something that this NATS user may not do. */
bool inspection_excuse(struct inspection *inspection, const char *consequence);

/* look.c: fills inspection->info. Without info.json afterwards, the stream was not found. */
bool look(struct inspection *inspection);
bool look_is_replicated(const struct stream_info *info);
/* A time in a description, or 0. */
int64_t look_time_us(const cJSON *object, const char *name);

/* loss.c: goes on only if the stream exists, is the outbox's, and holds what it acknowledged last. */
bool loss_rule_out(struct inspection *inspection);
/* The same for one receipt, which may be none. */
bool loss_rule_out_of(struct inspection *inspection, const struct sighting *receipt);
bool loss_look_into_claim(struct inspection *inspection);
struct sighting loss_parse_receipt(const cJSON *receipt);

/* site.c */
bool site_read(struct inspection *inspection);
void site_read_creation(const struct stream_info *info, char created[CREATED_SIZE]);
bool site_has_same_stream(const struct inspection *inspection);
/* Whether the stream has surely been created anew since it was last seen whole. */
bool site_has_another_stream(const struct inspection *inspection);
/* Records the site, and the stream if it exists. */
bool site_vouch(struct inspection *inspection, bool recognised);
bool site_stray(struct inspection *inspection);
bool site_refute(struct inspection *inspection);
