/* What the files of erase share.
 *
 *   erase.c          the rounds: look, replace by markers, delete, wait for the publishers
 *   erase_search.c   finds the streams, and the aggregate's messages in them
 *   erase_report.c   the output */
#pragma once

#include "outboxd/erase.h"
#include "outboxd/message.h"

/* A round takes so many messages with content, and as many markers. The next one takes the rest. */
#define ROUND_MESSAGES 100000

/* A stream that may hold copies. */
struct place {
    char name[256];
    int id;           /* 0 unless it is the outbox's */
    char origin[320]; /* how the outbox's messages get into another's stream, such as "mirrors OUTBOX" */
    bool may_delete;
    int64_t from_seq; /* no message of the aggregate lies before this */
    int64_t last_seq; /* its end when it was last searched */
    int64_t deleted;
    int64_t left;         /* copies that the last search found */
    struct error unread;  /* why the last search did not reach its end */
    struct error behind;  /* a replica that has not followed the deletions */
    struct error refusal; /* why a message could not be deleted */
};

/* One of the aggregate's messages. With unreadable headers, its identity is zero. */
struct copy {
    size_t place;
    int64_t stream_seq;
    struct message_identity identity;
    size_t event_type;                /* an offset into `event_types` */
    size_t key_body, key_body_length; /* in `key_bodies`; the length is 0 if it has none */
    bool is_marker;
};

struct erasure {
    struct db *db;
    struct broker *broker; /* NULL if it could not be reached */
    const struct erase_options *options;
    struct buffer *sources; /* as ce-source carries them */
    size_t source_count;
    bool needs_bodies; /* only a body tells the type of a pruned marker, and the key of a pruned deletion */

    struct place *places;
    size_t place_count;
    struct error unlisted; /* why there may be more places */

    /* Of the present round. */
    struct buffer copies; /* of struct copy */
    struct buffer event_types;
    struct buffer key_bodies;
    bool overflowed;

    int64_t through; /* the last number that is erased; -1 before the first round */
    int64_t redacted;
    int64_t markers_queued;  /* by the last round that queued any */
    int64_t markers_waiting; /* at the end */
    struct error unsettled;  /* why more copies may yet arrive */
};

/* Fills in `places`: the outbox's streams, of which `used` lists the ids that it has sent to, and the others.
 */
void erasure_find_places(struct erasure *erasure, const struct topology *topology, const cJSON *used);
/* Fills in `copies` anew. Fails for the database's faults. One of NATS goes into the place. */
bool erasure_search(struct erasure *erasure, struct error *error);
/* Prints the report. Fails unless the erasure is complete. */
bool erasure_report(const struct erasure *erasure, struct error *error);
bool erasure_is_complete(const struct erasure *erasure);
