#include "outboxd/inquiry.h"

enum {
    DECISION_MS = 10000
};

void inquiry_open(struct inquiry *inquiry, const struct claim *claim)
{
    /* An open claim is kept: replaced at each new receipt, it would change faster than others can answer. */
    if (inquiry->state != INQUIRY_NONE)
        return;
    inquiry->state = INQUIRY_OPEN;
    inquiry->own.claim = *claim;
}

bool inquiry_hear(struct inquiry *inquiry, const struct testimony *others, size_t count, int64_t now_ms)
{
    struct claim lowest = {0};
    bool opposed = false;
    bool all_answered = true;
    for (const struct testimony *other = others; other < others + count; other++) {
        /* All pick the lowest, so that of several claims one is answered by everybody. */
        if (other->claim.number != 0 && (lowest.number == 0 || other->claim.number < lowest.number))
            lowest = other->claim;
        bool answered = other->answered == inquiry->own.claim.number;
        opposed = opposed || (answered && other->opposes);
        all_answered = all_answered && answered;
    }
#ifdef RELAY_MUTANT_UNOPPOSED
    opposed = false;
#endif
    bool news = lowest.number != inquiry->asked.number;
    inquiry->asked = lowest.number != inquiry->own.answered ? lowest : (struct claim){0};
    if (inquiry->state != INQUIRY_OPEN || !(opposed || all_answered))
        return news && inquiry->asked.number != 0;
    inquiry->state = opposed ? INQUIRY_OPPOSED : INQUIRY_UNOPPOSED;
    inquiry->decided_ms = now_ms;
    inquiry->own.claim = (struct claim){0};
    return true;
}

void inquiry_testify(struct inquiry *inquiry, int64_t number, bool opposes)
{
    inquiry->own.answered = number;
    inquiry->own.opposes = opposes;
    if (inquiry->asked.number == number)
        inquiry->asked = (struct claim){0};
}

enum inquiry_state inquiry_take_decision(struct inquiry *inquiry, int64_t now_ms)
{
    enum inquiry_state state = inquiry->state;
    if (state == INQUIRY_OPEN)
        return state;
    inquiry_close(inquiry);
    return now_ms - inquiry->decided_ms <= DECISION_MS ? state : INQUIRY_NONE;
}

void inquiry_close(struct inquiry *inquiry)
{
    inquiry->state = INQUIRY_NONE;
    inquiry->own.claim = (struct claim){0};
}
