/* What the files of erase share.
 *
 *   erase.c          the rounds: search, replace by markers, delete, wait for the publishers
 *   erase_search.c   finds the streams, and the aggregate's messages in them
 *   erase_report.c   the output */
#pragma once

#include "audit.h"
#include "outboxd/store/erase.h"
#include "outboxd/verify/erase.h"

/* A round takes so many messages with content, and as many markers. The next one takes the rest. */
#define ROUND_MESSAGES 100000

/* A stream that may hold copies. */
struct target {
    char name[256];
    int id;           /* 0 unless it is the outbox's */
    char origin[320]; /* how the outbox's messages get into another's stream, such as "mirrors OUTBOX" */
    bool may_delete;
    int64_t from_seq; /* no message of the aggregate lies before this */
    int64_t last_seq; /* its end when it was last searched */
    int64_t deleted;
    int64_t left;           /* copies that the last search found */
    struct error unread;    /* why the last search did not reach its end */
    struct error behind;    /* a replica that has not followed the deletions */
    struct error undeleted; /* why a message could not be deleted */
};

struct erasure {
    struct erase_scope scope;
    struct broker *broker; /* NULL if it could not be reached */
    const struct erase_options *options;
    struct record_filter filter;
    const char *subject; /* the aggregate's template */
    bool needs_bodies;   /* only a body tells the type of a pruned marker, and the key of a pruned deletion */

    struct target *targets;
    size_t target_count;
    struct error unlisted; /* why there may be more targets */

    /* Of the present round. */
    struct copy *copies;
    size_t copy_count;
    bool overflowed; /* it met more than ROUND_MESSAGES with content */

    int64_t redacted, deleted;
    int64_t markers_queued;  /* by the last round that queued any */
    int64_t markers_waiting; /* at the end */
    struct error unsettled;  /* why more copies may yet arrive */
};

/* Fills in `targets`. `used` lists the ids of the streams that the outbox has sent to. */
void erasure_find_targets(struct erasure *erasure, const struct topology *topology, const cJSON *used);
/* Fills in `copies` anew. Fails if the database does. A failure of NATS goes into the target. */
bool erasure_search(struct erasure *erasure, struct error *error);
void erasure_clear_copies(struct erasure *erasure);
/* Records the erasure as complete if it is, and prints the report. Fails unless it is complete. */
bool erasure_conclude(const struct erasure *erasure, struct error *error);
