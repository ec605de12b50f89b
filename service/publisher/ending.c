/* How a publisher ends: an optional drain, the last replies and marks, handing back the lanes, and
 * waiting for its tasks. Each phase has a deadline, and skipping any of them loses nothing. */
#include "state.h"

#include <signal.h>

enum {
    ASK_MS = 100,
    ASK_BUSY_MS = 1000,
    REPLIES_MS = 250,
    MARKS_MS = 2000,
    LEAVE_MS = 2000,
    /* For tasks that connect or disconnect, which can be left behind. */
    CLOSE_MS = 500,
};

static void enter(struct publisher *publisher, enum phase phase, int64_t limit_ms)
{
    struct ending *ending = &publisher->ending;
    ending->phase = phase;
    ending->deadline_ms = clock_now_ms() + limit_ms;
    if (phase == PHASE_SETTLING) {
        lease_shrink(publisher, 0);
    } else if (phase == PHASE_LEAVING) {
        lease_beat(publisher);
    } else if (phase == PHASE_CLOSING) {
        home_cancel(publisher);
        sends_close(publisher);
        link_stop(publisher->link);
    }
}

static void settle(struct publisher *publisher)
{
    if (publisher->ending.phase <= PHASE_DRAINING)
        enter(publisher, PHASE_SETTLING, MARKS_MS);
}

void ending_left(struct publisher *publisher)
{
    if (publisher->ending.phase == PHASE_LEAVING)
        publisher->ending.deadline_ms = 0;
}

bool ending_give_up_drain(struct publisher *publisher, const struct error *error)
{
    if (publisher->ending.phase != PHASE_DRAINING)
        return false;
    publisher->ending.outcome = *error;
    settle(publisher);
    return true;
}

void ending_database_failed(struct publisher *publisher, const struct error *error)
{
    /* A drain is a job with someone waiting for it, and no wait brings a schema. */
    if (publisher->config.drain && publisher->topology == NULL && error->kind != ERROR_UNAVAILABLE &&
        !publisher->config.migrate)
        ending_give_up_drain(publisher, error);
}

static void on_answer(void *argument, const struct rows *rows, const struct error *error)
{
    (void)error;
    struct publisher *publisher = argument;
    struct ending *ending = &publisher->ending;
    bool outdated = ending->outdated;
    ending->asking = ending->outdated = false;
    if (rows == NULL || outdated || ending->phase != PHASE_DRAINING) {
        /* Asked again until the deadline. */
    } else if (ending->upto < 0) {
        ending->upto = rows_int(rows, 0, 0);
        ending->ask_ms = 0;
    } else if (ending->session == publisher->session && strcmp(rows_text(rows, 0, 0), "pending") != 0) {
        if (strcmp(rows_text(rows, 0, 0), "parked") == 0)
            error_set(&ending->outcome, ERROR_FINDING,
                      "the drain is blocked by parked events; `outboxd status` lists them");
        else
            log_info("drained");
        settle(publisher);
    }
    publisher_step(publisher);
}

static void ask(struct publisher *publisher)
{
    struct params params = {0};
    if (publisher->ending.upto < 0) {
        link_call(publisher->link, "SELECT outbox._last_position()", &params, on_answer, publisher);
        return;
    }
    params_int(&params, publisher->ending.upto);
    params_int(&params, publisher->lease.boot);
    struct param *floors = params_array(&params, ARRAY_INT8);
    for (int lane = 0; lane < RELAY_LANES_MAX; lane++)
        array_add_int(floors, relay_settled_up_to(publisher->relay, lane));
    link_call(publisher->link, "SELECT outbox._drain_remaining($1, $2, $3)", &params, on_answer, publisher);
}

static int64_t drain(struct publisher *publisher, int64_t now_ms)
{
    struct ending *ending = &publisher->ending;
    if (now_ms >= ending->deadline_ms) {
        error_set(&ending->outcome, ERROR_FAILED,
                  "the drain timed out; the remaining events stay in the outbox");
        settle(publisher);
        return now_ms;
    }
    if (ending->asking || !publisher->stats.database_up)
        return ending->deadline_ms;
    bool empty = relay_is_empty(publisher->relay);
    if (empty && !ending->was_empty)
        ending->ask_ms = 0;
    ending->was_empty = empty;
    /* The first check of a stream may find a loss, and so more to send. */
    bool checking =
        publisher->lease.boot == 0 || publisher->loading || watch_suspects_loss(publisher) ||
        (publisher->stats.nats_up && publisher->home.state != HOME_HERE) ||
        (publisher->stats.lanes_held > 0 && publisher->stats.nats_up && watch_is_checking(publisher));
    if (ending->upto >= 0 && (now_ms < ending->ask_ms || checking))
        return MIN_OF(ending->deadline_ms, checking ? now_ms + ASK_MS : ending->ask_ms);

    ending->asking = true;
    ending->session = publisher->session;
    ending->ask_ms = now_ms + (empty ? ASK_MS : ASK_BUSY_MS);
    ask(publisher);
    return ending->deadline_ms;
}

int64_t ending_step(struct publisher *publisher, int64_t now_ms)
{
    struct ending *ending = &publisher->ending;
    if (ending->phase == PHASE_RUNNING)
        return RELAY_NEVER;
    if (ending->phase == PHASE_DRAINING)
        return drain(publisher, now_ms);
    bool over = now_ms >= ending->deadline_ms;
    if (ending->phase == PHASE_SETTLING) {
        int64_t replies_ms = ending->deadline_ms - MARKS_MS + REPLIES_MS;
        /* The next holder reads back what was never answered. */
        if (now_ms >= replies_ms && relay_in_flight(publisher->relay) > 0)
            sends_close(publisher);
        if (!over && publisher->stats.database_up && !relay_is_settled(publisher->relay))
            return now_ms < replies_ms ? replies_ms : MIN_OF(ending->deadline_ms, now_ms + 10);
        enter(publisher, PHASE_LEAVING, LEAVE_MS);
        return now_ms;
    }
    if (ending->phase == PHASE_LEAVING) {
        if (!over && publisher->stats.database_up)
            return ending->deadline_ms;
        enter(publisher, PHASE_CLOSING, CLOSE_MS);
        return now_ms;
    }
    /* Checks and chores end within their requests' deadlines, now that every query fails. */
    if (task_count(publisher->pool) == 0 || (over && publisher->busy_tasks == 0))
        event_base_loopbreak(publisher->base);
    return now_ms + 10;
}

static void on_signal(evutil_socket_t signal, short what, void *argument)
{
    (void)what;
    struct publisher *publisher = argument;
    struct ending *ending = &publisher->ending;
    int64_t drain_ms = publisher->config.drain_on_term_ms;
    bool first = !ending->signalled;
    ending->signalled = true;
    if (first && signal == SIGTERM && drain_ms > 0 && ending->phase <= PHASE_DRAINING) {
        char limit[CLOCK_DURATION_SIZE];
        log_info("stopping after a drain of at most %s", clock_format_duration(drain_ms, limit));
        ending->upto = -1;
        /* An answer under way is to an older question. */
        ending->outdated = ending->asking;
        enter(publisher, PHASE_DRAINING, drain_ms);
    } else if (ending->phase <= PHASE_DRAINING) {
        log_info("stopping");
        if (ending->phase == PHASE_DRAINING)
            error_set(&ending->outcome, ERROR_FAILED,
                      "the drain was interrupted; the remaining events stay in the outbox");
        settle(publisher);
    }
    publisher_step(publisher);
}

void ending_open(struct publisher *publisher)
{
    static const int signals[] = {SIGTERM, SIGINT};
    struct ending *ending = &publisher->ending;
    ending->upto = -1;
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        ending->signals[i] = evsignal_new(publisher->base, signals[i], on_signal, publisher);
        event_add(ending->signals[i], NULL);
    }
    if (publisher->config.drain)
        enter(publisher, PHASE_DRAINING, publisher->config.drain_timeout_ms);
}
