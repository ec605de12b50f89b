#include "outboxd/relay/readiness.h"

#include "outboxd/base/memory.h"

enum {
    /* A change of leader is over sooner, so it moves neither lanes nor connections. */
    PATIENCE_MS = 3000,
    MOVE_PAUSE_MOST_MS = 300000,
    REST_FIRST_MS = 10000,
    REST_MOST_MS = 600000,
    EXCUSE_MS = 600000,
    /* The publisher that took the lanes may stall in reading them back, as on a consumer that was placed on
     * the node which is cut off. That must not send them back to one that still fails. */
    OTHER_STALL_MS = 15000,
    /* A note looks younger than it is by the time that it took to reach the database. */
    NOTE_DELAY_MS = 500,
};

static int64_t doubled(int64_t first_ms, int times, int64_t most_ms)
{
    return MIN_OF(first_ms << MIN_OF(times, 20), most_ms);
}

static bool any_stream_works(const struct readiness *readiness)
{
    bool any_in_use = false;
    for (int id = 1; id < RELAY_STREAMS_MAX; id++) {
        const struct stream_readiness *stream = &readiness->streams[id];
        if (stream->in_use && stream->checks_fail_ms == 0)
            return true;
        any_in_use = any_in_use || stream->in_use;
    }
    return !any_in_use;
}

bool readiness_wants_notes(const struct readiness *readiness)
{
    for (int id = 1; id < RELAY_STREAMS_MAX; id++) {
        const struct stream_readiness *stream = &readiness->streams[id];
        if (stream->note.failing || stream->note.resting_ms != 0)
            return true;
    }
    return false;
}

/* Every change of state is made here, except from ready to outdone. */
static void review(struct readiness *readiness, bool heard, int64_t now_ms)
{
    bool stray = false, untried = false, failing = false, behind = false;
    for (int id = 1; id < RELAY_STREAMS_MAX; id++) {
        const struct stream_readiness *stream = &readiness->streams[id];
        stray = stray || stream->stray;
        untried = untried || (stream->in_use && !stream->tried);
        failing = failing || stream->checks_fail_ms != 0;
        behind = behind || (stream->checks_fail_ms != 0 && (now_ms < stream->behind_until_ms || !heard));
    }
    enum readiness_state state = readiness->state;
    if (stray)
        state = READINESS_STRAY;
    else if (state == READINESS_STRAY || state == READINESS_UNTRIED)
        /* A newcomer that fails gets no lanes before it knows that the others fail too. */
        state = untried ? READINESS_UNTRIED : failing ? READINESS_OUTDONE : READINESS_READY;
    else if (state == READINESS_OUTDONE && !behind && now_ms >= readiness->rest_until_ms)
        state = READINESS_READY;
    readiness->state = state;
}

void readiness_use_stream(struct readiness *readiness, int stream, bool in_use)
{
    if (readiness->streams[stream].in_use != in_use)
        readiness->streams[stream] = (struct stream_readiness){.in_use = in_use};
}

void readiness_connected(struct readiness *readiness, int64_t now_ms)
{
    readiness->connected_ms = now_ms;
}

static bool is_outdone(const struct stream_readiness *stream, int64_t since_ms, int64_t began_ms,
                       int64_t now_ms)
{
#ifdef RELAY_MUTANT_HASTY
    return true;
#endif
#ifdef RELAY_MUTANT_STUBBORN
    return false;
#endif
    return stream->outdone_ms != 0 && began_ms >= stream->outdone_ms && now_ms - since_ms >= PATIENCE_MS;
}

/* Hands the lanes over for a while, for a failure that shows only with lanes. */
static void rest(struct readiness *readiness, struct stream_readiness *stream, int64_t now_ms)
{
    if (now_ms < stream->excused_until_ms)
        return;
    if (now_ms - readiness->rested_ms > 2 * (int64_t)REST_MOST_MS)
        readiness->rests = 0;
    readiness->state = READINESS_OUTDONE;
    readiness->rested_ms = stream->note.resting_ms = now_ms;
    readiness->rest_until_ms = now_ms + doubled(REST_FIRST_MS, readiness->rests++, REST_MOST_MS);
}

/* If connecting again interrupts streams that still work, the pause doubles each time. */
static bool should_move(struct readiness *readiness, int64_t since_ms, bool interrupts, int64_t now_ms)
{
    int64_t pause_ms = interrupts ? doubled(PATIENCE_MS, readiness->moves, MOVE_PAUSE_MOST_MS) : PATIENCE_MS;
    if (now_ms - MAX_OF(since_ms, readiness->connected_ms) < pause_ms)
        return false;
    readiness->moves += interrupts;
    readiness->connected_ms = now_ms;
    return true;
}

static bool take_failed_check(struct readiness *readiness, struct stream_readiness *stream,
                              enum outcome outcome, int64_t began_ms, int64_t now_ms)
{
    if (stream->checks_fail_ms == 0) {
        stream->checks_fail_ms = now_ms;
        stream->outdone_ms = 0;
    }
    /* The check explains the failed sends, and will show when they can work again. */
    if (stream->sends_fail_ms != 0)
        readiness->rest_until_ms = stream->sends_fail_ms = stream->note.resting_ms = 0;
    /* A stray stays one while its checks get no answer. A check that fails as it would anywhere ends that. */
    stream->stray = outcome == OUTCOME_STRAY || (stream->stray && outcome != OUTCOME_FAILED);
    if (readiness->state == READINESS_READY && is_outdone(stream, stream->checks_fail_ms, began_ms, now_ms)) {
        if (outcome == OUTCOME_STALLED)
            rest(readiness, stream, now_ms);
        else
            readiness->state = READINESS_OUTDONE;
    }
    bool interrupts = outcome != OUTCOME_UNREACHABLE || any_stream_works(readiness);
    return outcome != OUTCOME_FAILED && should_move(readiness, stream->checks_fail_ms, interrupts, now_ms);
}

static bool take_failed_send(struct readiness *readiness, struct stream_readiness *stream,
                             enum outcome outcome, int64_t began_ms, int64_t now_ms)
{
    if (stream->checks_fail_ms != 0)
        return false;
    if (stream->sends_fail_ms == 0) {
        stream->sends_fail_ms = now_ms;
        stream->outdone_ms = 0;
        stream->only_denied = true;
    }
    stream->only_denied = stream->only_denied && outcome == OUTCOME_DENIED;
    if (readiness->state == READINESS_READY && is_outdone(stream, stream->sends_fail_ms, began_ms, now_ms))
        rest(readiness, stream, now_ms);
    if (outcome != OUTCOME_UNANSWERED)
        return false;
    /* An acknowledgement from any stream shows that the connection carries events. */
    int64_t since_ms = stream->sends_fail_ms;
    for (int id = 1; id < RELAY_STREAMS_MAX; id++)
        since_ms = MAX_OF(since_ms, readiness->streams[id].note.stored_ms);
    return should_move(readiness, since_ms, true, now_ms);
}

static void note_failure(struct stream_readiness *stream)
{
    stream->note.failing_ms = MAX_OF(stream->checks_fail_ms, stream->sends_fail_ms);
    stream->note.failing = stream->note.failing_ms != 0;
}

bool readiness_take(struct readiness *readiness, int id, enum outcome outcome, int64_t began_ms,
                    int64_t now_ms)
{
    struct stream_readiness *stream = &readiness->streams[id];
    bool move = false;
    if (!stream->in_use)
        return false;
    if (outcome == OUTCOME_STORED) {
        stream->note.stored_ms = now_ms;
        /* The usual case, met for every event, so it returns early. */
        if (stream->sends_fail_ms == 0)
            return false;
        stream->sends_fail_ms = 0;
    } else if (outcome == OUTCOME_DENIED || outcome == OUTCOME_RETRY_LATER || outcome == OUTCOME_UNANSWERED) {
        move = take_failed_send(readiness, stream, outcome, began_ms, now_ms);
    } else if (outcome == OUTCOME_PASSED || outcome == OUTCOME_EXCUSED || outcome == OUTCOME_DEFERRED) {
        stream->note.checked_ms = outcome == OUTCOME_PASSED ? began_ms : 0;
        stream->checks_fail_ms = 0;
        stream->stray = false;
    } else {
        move = take_failed_check(readiness, stream, outcome, began_ms, now_ms);
    }
    stream->tried = outcome != OUTCOME_DEFERRED;
    note_failure(stream);
    if (!readiness_wants_notes(readiness))
        readiness->moves = 0;
    review(readiness, false, now_ms);
    return move;
}

/* Only such a peer counts, or two publishers that each reach another stream would both give up their lanes.
 */
static bool is_no_worse(const struct readiness *readiness, const struct peer_notes *other)
{
    for (int id = 1; id < RELAY_STREAMS_MAX; id++) {
        const struct stream_readiness *stream = &readiness->streams[id];
        if (stream->in_use && other->streams[id].failing && !stream->note.failing)
            return false;
    }
    return true;
}

/* One began to fail when the other had handed its lanes over: the fault is in an event or in the stream. */
static bool follows_lanes(const struct stream_note *giver, const struct stream_note *taker)
{
    return giver->resting_ms != 0 && taker->failing_ms > giver->resting_ms;
}

static void compare_rests(struct readiness *readiness, const struct peer_notes *other, int64_t now_ms)
{
    for (int id = 1; id < RELAY_STREAMS_MAX; id++) {
        struct stream_readiness *stream = &readiness->streams[id];
        bool gave = follows_lanes(&stream->note, &other->streams[id]);
        if (gave || follows_lanes(&other->streams[id], &stream->note))
            stream->excused_until_ms = now_ms + EXCUSE_MS;
        if (gave)
            readiness->rest_until_ms = now_ms;
    }
}

void readiness_hear(struct readiness *readiness, const struct peer_notes *others, size_t count,
                    int64_t now_ms)
{
    bool works[RELAY_STREAMS_MAX] = {false};
    bool outdone[RELAY_STREAMS_MAX] = {false};
    for (const struct peer_notes *other = others; other < others + count; other++) {
        compare_rests(readiness, other, now_ms);
        if (!is_no_worse(readiness, other))
            continue;
        for (int id = 1; id < RELAY_STREAMS_MAX; id++) {
            const struct stream_readiness *stream = &readiness->streams[id];
            const struct stream_note *note = &other->streams[id];
            int64_t since_ms = MAX_OF(stream->checks_fail_ms, stream->sends_fail_ms);
            int64_t success_ms = MAX_OF(note->stored_ms, stream->checks_fail_ms != 0 ? note->checked_ms : 0);
            if (stream->sends_fail_ms != 0 && stream->only_denied && other->same_login)
                continue;
            works[id] = works[id] || (!note->failing && success_ms != 0);
            outdone[id] = outdone[id] || (!note->failing && success_ms > since_ms + NOTE_DELAY_MS);
        }
    }
    for (int id = 1; id < RELAY_STREAMS_MAX; id++) {
        struct stream_readiness *stream = &readiness->streams[id];
        stream->behind_until_ms = works[id] ? now_ms + OTHER_STALL_MS : stream->behind_until_ms;
        stream->outdone_ms = !outdone[id] ? 0 : stream->outdone_ms != 0 ? stream->outdone_ms : now_ms;
        /* After a rest, sends start with a clean record. */
        if (readiness->rest_until_ms != 0 && now_ms >= readiness->rest_until_ms) {
            stream->sends_fail_ms = stream->note.resting_ms = 0;
            note_failure(stream);
        }
    }
    if (now_ms >= readiness->rest_until_ms)
        readiness->rest_until_ms = 0;
    review(readiness, true, now_ms);
}

bool readiness_wants_lanes(const struct readiness *readiness, bool owns_lanes)
{
    /* An untried publisher keeps its lanes: a first read-back can be long, and a new owner would repeat it.
     */
    return readiness->state == READINESS_READY || (readiness->state == READINESS_UNTRIED && owns_lanes);
}

bool readiness_can_store(const struct readiness *readiness)
{
    return readiness->state == READINESS_READY && any_stream_works(readiness);
}
