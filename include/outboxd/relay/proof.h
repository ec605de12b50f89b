/* What a check of a stream may conclude from the broker's answers. No I/O and no clock: times are in
 * milliseconds on any clock that never goes back. docs/guarantees.md states the rules for users. */
#pragma once

#include "outboxd/relay/loss_vote.h"

#define PROOF_NEVER INT64_MAX

/* Which server gave one description of a stream, and what it knew of its quorum. */
struct answer {
    int64_t asked_ms, answered_ms;
    bool replicated;
    bool from_leader;      /* from a server that takes itself for the leader */
    uint64_t leader;       /* names that server */
    int64_t quorum_age_ms; /* it has heard from a majority within this time, or PROOF_NEVER */
};

enum quorum_state {
    QUORUM_WAITING, /* ask again */
    QUORUM_PROVEN,  /* the last answer counts */
    QUORUM_STALE,   /* this server does not speak for the stream */
};

/* A leader that is cut off goes on answering, with the state that it had. */
struct quorum {
    /* Wants an answer that holds all that was acknowledged before the first question: the majority must
     * have been heard since. Otherwise a majority heard within an election's time is enough. */
    bool strict;
    int answers;
    uint64_t leader;
    int64_t first_ms, leader_ms;
};

/* Start from a struct that is zeroed but for `strict`. */
enum quorum_state quorum_take(struct quorum *quorum, const struct answer *answer);

/* A read-back that its reader calls complete, against the proven description from before it. */
struct reading {
    bool replicated;
    bool nothing_to_read; /* the stream holds no message that could be the outbox's */
    bool holes;           /* so the message at last_seq may have been deleted */
    int64_t last_seq, reached;
    int repeats;
};

/* QUORUM_WAITING asks for a new description, and then for the rest to be read once more. */
enum quorum_state proof_of_end(const struct reading *reading);

/* A site is where a publisher reaches NATS: a login, with an address or a server. */
enum site_state {
    SITE_FIRST,   /* the outbox is tied to no site yet */
    SITE_KNOWN,   /* the outbox's streams have been seen from here */
    SITE_FOREIGN, /* they have been seen only from others, or a publisher has contradicted this one */
};

/* In rising order of weight. */
enum finding {
    FOUND_NOTHING, /* there are no receipts, or their messages have been removed */
    FOUND_RECEIPT, /* a receipt's message is at its sequence */
    FOUND_LOSS,    /* a receipt's sequence lies beyond the end, or holds another message */
};

struct evidence {
    enum site_state site;
    enum finding finding;
    bool outbox_used;   /* it has sent something, to any stream */
    bool seen_before;   /* this stream has */
    bool exists;        /* if so, on an answer that a quorum stands behind */
    bool same_creation; /* its time of creation is the one on record */
    bool may_create;
    bool serving;         /* the publisher owns lanes; one that does not changes nothing */
    enum vote_state vote; /* whether another sees what is missing here */
};

enum ruling {
    RULING_PASS,    /* it is the outbox's stream, and whole: record the site */
    RULING_STRAY,   /* this may be another NATS system: serve nothing */
    RULING_REFUTED, /* it is: record that too */
    RULING_MISSING, /* someone else must create the stream */
    RULING_DEFER,   /* leave it to a publisher that owns lanes */
    RULING_ASK,     /* ask the other publishers first */
    RULING_CREATE,  /* and then judge again: "not found" has no quorum behind it, a new stream has */
    RULING_DECLARE, /* the loss is proven */
};

enum ruling proof_judge(const struct evidence *evidence);
