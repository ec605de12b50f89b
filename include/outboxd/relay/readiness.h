/* Whether a publisher should own lanes, and when it should try another NATS node. No I/O and no clock:
 * times are in milliseconds on any clock that never goes back, and 0 is "never".
 *
 * Lanes leave a publisher only on evidence that another does better: it failed, the other succeeded on
 * the same stream, and it failed again. In an outage of the stream itself that order does not occur. */
#pragma once

#include "outboxd/relay/relay.h"

enum readiness_state {
    READINESS_UNTRIED, /* some stream has not been checked yet */
    READINESS_READY,
    READINESS_OUTDONE, /* another publisher can do all that this one can, and more */
    READINESS_STRAY,   /* it may be connected to another NATS system */
};

enum outcome {
    OUTCOME_PASSED,      /* of a check */
    OUTCOME_EXCUSED,     /* this user may not look at the stream, so the check shows nothing */
    OUTCOME_FAILED,      /* for a reason that every node would give */
    OUTCOME_UNREACHABLE, /* no answer, or a stale one */
    OUTCOME_STALLED,     /* a read-back gets nowhere, which a check without lanes would not show */
    OUTCOME_STRAY,
    OUTCOME_DEFERRED,    /* no stray, but a publisher with lanes must create or mend the stream first */
    OUTCOME_STORED,      /* of a send */
    OUTCOME_DENIED,      /* to this login */
    OUTCOME_RETRY_LATER, /* with no word from the stream */
    OUTCOME_UNANSWERED,
};

/* What publishers tell each other of a stream. */
struct stream_note {
    bool failing;
    int64_t checked_ms; /* when the last check that passed began */
    int64_t stored_ms;
    int64_t failing_ms; /* since when */
    int64_t resting_ms; /* since when it rests because of this stream */
};

struct stream_readiness {
    struct stream_note note;
    bool in_use, tried, stray;
    bool only_denied;         /* of the sends that fail */
    int64_t excused_until_ms; /* the failure has followed the lanes, so handing them over is of no use */
    int64_t checks_fail_ms, sends_fail_ms; /* since when */
    int64_t behind_until_ms; /* it has lately worked for a publisher that is no worse elsewhere */
    int64_t outdone_ms;      /* when that one was heard to have succeeded since */
};

/* It starts zeroed. */
struct readiness {
    enum readiness_state state;
    int64_t connected_ms;
    int moves;             /* since all was well */
    int rests;             /* in close succession */
    int64_t rested_ms;     /* when the last one began */
    int64_t rest_until_ms; /* without lanes it cannot see that sends and read-backs work again, so it waits */
    struct stream_readiness streams[RELAY_STREAMS_MAX];
};

void readiness_use_stream(struct readiness *readiness, int stream, bool in_use);
void readiness_connected(struct readiness *readiness, int64_t now_ms);
/* Takes the outcome of what began at began_ms. Returns whether to connect again, to the next node. */
bool readiness_take(struct readiness *readiness, int stream, enum outcome outcome, int64_t began_ms,
                    int64_t now_ms);
/* Another publisher's notes, by stream. */
struct peer_notes {
    bool same_login;
    struct stream_note streams[RELAY_STREAMS_MAX];
};
/* After each heartbeat. The others' notes are needed only while readiness_wants_notes. */
void readiness_hear(struct readiness *readiness, const struct peer_notes *others, size_t count,
                    int64_t now_ms);
bool readiness_wants_notes(const struct readiness *readiness);
/* Whether to ask for a share of the lanes. */
bool readiness_wants_lanes(const struct readiness *readiness, bool owns_lanes);
/* Ready, and not shut out of every stream. */
bool readiness_can_store(const struct readiness *readiness);
