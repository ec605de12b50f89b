/* Carries out what the rules of readiness decide: tells the probes and the other publishers, and
 * leaves a node that stores nothing. */
#include "state.h"

static const char *find_problem(const struct readiness *readiness)
{
    switch (readiness->state) {
    case READINESS_UNTRIED:
        return "the streams have not passed their first check";
    case READINESS_OUTDONE:
        return "it cannot get events stored, and leaves its lanes to publishers that can";
    case READINESS_STRAY:
        return "it may be connected to the wrong NATS system; see its log, and `outboxd confirm nats`";
    default:
        return readiness_can_store(readiness) ? NULL : "no stream takes events";
    }
}

void standing_review(struct publisher *publisher)
{
    enum readiness_state state = publisher->readiness.state;
    publisher->stats.unready = find_problem(&publisher->readiness);
    if (state == publisher->told_state)
        return;
    if (state == READINESS_OUTDONE && publisher->told_state == READINESS_READY)
        log_warn("another publisher gets events stored where this one cannot; handing the lanes over");
    publisher->told_state = state;
    lease_beat(publisher);
}

void standing_take(struct publisher *publisher, int stream, enum outcome outcome, int64_t began_ms)
{
    /* The next step moves, since the caller may still need the connection. */
    if (readiness_take(&publisher->readiness, stream, outcome, began_ms, clock_now_ms()))
        publisher->must_move = true;
    standing_review(publisher);
}
