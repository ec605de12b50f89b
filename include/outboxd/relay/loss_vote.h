/* Before a publisher acts on a loss in a stream, it asks the others whether they still see what it
 * misses. Claims and answers travel in the heartbeats. No I/O and no clock; times are in milliseconds. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* "This event is not at this sequence", or with stream_seq 0, "the stream is gone". */
struct claim {
    int64_t number; /* random, and 0 for no claim */
    int64_t stream_seq;
    uint8_t event_id[16];
};

/* What one publisher tells the others. */
struct vote_note {
    struct claim claim; /* its own */
    int64_t answered;   /* the number of the last claim that it has looked into */
    bool opposes;       /* it saw that claim to be false */
};

enum vote_state {
    VOTE_NONE,
    VOTE_OPEN,
    VOTE_UNOPPOSED,
    VOTE_OPPOSED,
};

/* One for each stream. It starts zeroed. */
struct vote {
    enum vote_state state;
    int64_t decided_ms;
    struct vote_note own;
    struct claim asked; /* another's, which the next check must look into */
};

void vote_open(struct vote *vote, const struct claim *claim);
/* Takes the notes of all other publishers that can look. Returns whether a check is due at once. */
bool vote_hear(struct vote *vote, const struct vote_note *others, size_t count, int64_t now_ms);
/* A check has looked into this claim. One that could not tell does not oppose it. */
void vote_answer(struct vote *vote, int64_t number, bool opposes);
/* Gives a decision to the check that starts now. Each serves one check, and only while it is fresh. */
enum vote_state vote_take_decision(struct vote *vote, int64_t now_ms);
/* Withdraws this publisher's claim, and forgets any decision. */
void vote_close(struct vote *vote);
