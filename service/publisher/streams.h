/* What an outbox knows of each of its streams, when each is checked, and what follows from the verdict. */
#pragma once

#include "stream_check.h"

#include <sys/queue.h>

struct outbox;

/* What the checks have shown since the connection to NATS or the session began. */
enum check_state {
    CHECKS_UNDECIDED,
    CHECKS_DECIDED, /* one has given a final verdict, but the stream needs a full check */
    CHECKS_PASSED,  /* a full check has passed, and none has failed since */
};

struct outbox_stream {
    STAILQ_ENTRY(outbox_stream) next;
    struct outbox *outbox;
    int id, era;
    char name[256];
    uint64_t name_hash;
    enum stream_state state;
    bool in_use;

    struct stream_info info;            /* from the last check; without json if describing it is denied */
    struct store_message last_acked;    /* the highest acknowledged */
    struct store_message last_verified; /* last_acked at the last check, which found it there */
    struct store_message top;           /* the highest receipt at the last check */
    struct buffer unrecorded;           /* of store_message, whose marks may have been lost */

    enum check_state checks;
    struct stream_check *running;
    struct vote vote;
    int64_t check_after_ms, routine_ms;
    int64_t top_after_ms;        /* when a routine check next asks for the highest receipt */
    int64_t unanswered_since_us; /* of the first send since the last reply, or 0 */
    int64_t reread_after_ms;     /* when a read-back that was denied may be tried again */
    int failures, deferrals;
    bool unproven_loss; /* the last check missed acknowledged messages, and could not declare that */
    uint64_t proof_mark;
    bool warned_weaker;
    bool read_back; /* the last full check and every read-back since have read to the stream's end */
    bool reporting, reported, reported_compacted;
    char reported_error[sizeof(struct error){0}.text];
};

bool streams_have_new_era(const struct outbox *outbox, const struct topology *topology);
/* Takes over a new topology's streams. */
void streams_apply(struct outbox *outbox, const struct topology *topology, bool same_outbox);
int64_t streams_step(struct outbox *outbox, int64_t now_ms);
/* Before the relay is reset: keeps its acknowledged messages for the next full check to record. */
void streams_keep_unmarked(struct outbox *outbox);
/* Asks the running checks to end soon, and lets the next ones start at once. */
void streams_cancel(struct outbox *outbox);
/* After lanes have been gained: the checks that were deferred for lack of them are due. */
void streams_check_now(struct outbox *outbox);
/* Stores why nothing goes to any stream. */
void streams_report_all(struct outbox *outbox, const char *reason);
/* Whether some stream's first check since it closed is still to come. */
bool streams_await_check(const struct outbox *outbox);
/* Whether some stream may have lost events, which would have to be sent again. */
bool streams_suspect_loss(const struct outbox *outbox);
/* Whether this publisher is a stray, or its checks have yet to rule that out on this connection. */
bool streams_may_be_stray(const struct outbox *outbox);
void streams_free(struct outbox *outbox);
