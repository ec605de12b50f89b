#include "outboxd/relay/loss_vote.h"

enum {
    DECISION_MS = 10000
};

void vote_open(struct vote *vote, const struct claim *claim)
{
    /* An open claim is kept: replaced at each new receipt, it would change faster than others can answer. */
    if (vote->state != VOTE_NONE)
        return;
    vote->state = VOTE_OPEN;
    vote->own.claim = *claim;
}

bool vote_hear(struct vote *vote, const struct vote_note *others, size_t count, int64_t now_ms)
{
    struct claim lowest = {0};
    bool opposed = false;
    bool all_answered = true;
    for (const struct vote_note *other = others; other < others + count; other++) {
        /* All pick the lowest, so that of several claims one is answered by everybody. */
        if (other->claim.number != 0 && (lowest.number == 0 || other->claim.number < lowest.number))
            lowest = other->claim;
        bool answered = other->answered == vote->own.claim.number;
        opposed = opposed || (answered && other->opposes);
        all_answered = all_answered && answered;
    }
#ifdef RELAY_MUTANT_UNOPPOSED
    opposed = false;
#endif
    bool news = lowest.number != vote->asked.number;
    vote->asked = lowest.number != vote->own.answered ? lowest : (struct claim){0};
    if (vote->state != VOTE_OPEN || !(opposed || all_answered))
        return news && vote->asked.number != 0;
    vote->state = opposed ? VOTE_OPPOSED : VOTE_UNOPPOSED;
    vote->decided_ms = now_ms;
    vote->own.claim = (struct claim){0};
    return true;
}

void vote_answer(struct vote *vote, int64_t number, bool opposes)
{
    vote->own.answered = number;
    vote->own.opposes = opposes;
    if (vote->asked.number == number)
        vote->asked = (struct claim){0};
}

enum vote_state vote_take_decision(struct vote *vote, int64_t now_ms)
{
    enum vote_state state = vote->state;
    if (state == VOTE_OPEN)
        return state;
    vote_close(vote);
    return now_ms - vote->decided_ms <= DECISION_MS ? state : VOTE_NONE;
}

void vote_close(struct vote *vote)
{
    vote->state = VOTE_NONE;
    vote->own.claim = (struct claim){0};
}
