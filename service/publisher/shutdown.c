#include "outbox.h"

#include <signal.h>

enum {
    POLL_MS = 10,
    ASK_MS = 100,
    ASK_BUSY_MS = 1000,
    REPLIES_MS = 250,
    MARKS_MS = 2000,
    LEAVE_MS = 2000,
    /* For tasks that connect or disconnect, which can be left behind. */
    CLOSE_MS = 500,
};

static void enter(struct publisher *publisher, enum shutdown_state state, int64_t limit_ms)
{
    publisher->shutdown.state = state;
    publisher->shutdown.deadline_ms = clock_now_ms() + limit_ms;
    if (state == SHUTDOWN_CLOSING)
        nats_close(publisher);
    struct outbox *outbox;
    TAILQ_FOREACH (outbox, &publisher->outboxes, next) {
        if (state == SHUTDOWN_DRAINING) {
            outbox->drain.upto = -1;
            outbox->drain.ended = false;
            outbox->drain.query = outbox->drain.query == DRAIN_IDLE ? DRAIN_IDLE : DRAIN_ASKING_OUTDATED;
        } else if (state == SHUTDOWN_SETTLING) {
            ownership_shrink(&outbox->lease.ownership, outbox->relay, 0);
        } else if (state == SHUTDOWN_LEAVING) {
            outbox_request_heartbeat(outbox);
        } else {
            home_cancel(outbox);
        }
    }
    if (state == SHUTDOWN_CLOSING)
        fleet_stop(publisher);
}

static void on_answer(void *argument, const struct rows *rows, const struct error *error)
{
    (void)error;
    struct outbox *outbox = argument;
    struct shutdown *shutdown = &outbox->publisher->shutdown;
    struct drain *drain = &outbox->drain;
    bool outdated = drain->query == DRAIN_ASKING_OUTDATED;
    drain->query = DRAIN_IDLE;
    if (rows == NULL || outdated || shutdown->state != SHUTDOWN_DRAINING) {
        /* Asked again until the deadline. */
    } else if (drain->upto < 0) {
        drain->upto = rows_int(rows, 0, 0);
        drain->ask_ms = 0;
    } else if (drain->session == outbox->session && strcmp(rows_text(rows, 0, 0), "pending") != 0) {
        struct error blocked;
        error_set(&blocked, ERROR_FINDING,
                  "the drain is blocked by parked events; `outboxd status` lists them");
        if (strcmp(rows_text(rows, 0, 0), "parked") == 0)
            outbox_give_up_drain(outbox, &blocked);
        else
            log_info("drained");
        drain->ended = true;
    }
    outbox_step(outbox);
}

static void ask(struct outbox *outbox)
{
    int64_t settled[RELAY_LANES_MAX];
    for (int lane = 0; lane < RELAY_LANES_MAX; lane++)
        settled[lane] = relay_settled_up_to(outbox->relay, lane);
    if (outbox->drain.upto < 0)
        store_start_last_position(outbox->async, on_answer, outbox);
    else
        store_start_drain_remaining(outbox->async, outbox->drain.upto, outbox->lease.boot,
                                    STORE_ARRAY(settled, RELAY_LANES_MAX), on_answer, outbox);
}

static int64_t drain_step(struct outbox *outbox, int64_t now_ms)
{
    struct drain *drain = &outbox->drain;
    if (drain->ended || drain->query != DRAIN_IDLE || !outbox->database_up)
        return RELAY_NEVER;
    bool empty = relay_is_empty(outbox->relay);
    if (empty && !drain->was_empty)
        drain->ask_ms = 0;
    drain->was_empty = empty;
    /* The first check of a stream may find a loss, and so more to send. */
    bool checking =
        outbox->lease.boot == 0 || outbox->topology_state != TOPOLOGY_CURRENT ||
        streams_suspect_loss(outbox) ||
        (outbox->publisher->connection != NULL &&
         (outbox->home.state != HOME_HERE || (outbox->lease.lane_count > 0 && streams_await_check(outbox))));
    if (drain->upto >= 0 && (now_ms < drain->ask_ms || checking))
        return checking ? now_ms + ASK_MS : drain->ask_ms;

    drain->query = DRAIN_ASKING;
    drain->session = outbox->session;
    drain->ask_ms = now_ms + (empty ? ASK_MS : ASK_BUSY_MS);
    ask(outbox);
    return RELAY_NEVER;
}

/* Whether the outbox has more to do in this state. */
static bool is_busy(const struct outbox *outbox, enum shutdown_state state)
{
    if (state == SHUTDOWN_DRAINING)
        return !outbox->drain.ended;
    return outbox->database_up && (state == SHUTDOWN_SETTLING ? !relay_is_settled(outbox->relay)
                                                              : outbox->lease.state != LEASE_LEFT);
}

static void judge_drain(struct publisher *publisher, bool timed_out)
{
    struct shutdown *shutdown = &publisher->shutdown;
    struct error late;
    error_set(&late, ERROR_FAILED, "the drain timed out; the remaining events stay in the outbox");
    struct outbox *outbox;
    TAILQ_FOREACH (outbox, &publisher->outboxes, next) {
        struct outbox_name before = log_set_outbox(outbox->stats.name);
        if (!outbox->drain.ended)
            outbox_give_up_drain(outbox, &late);
        log_set_outbox(before);
    }
    if (timed_out && !fleet_is_known(publisher))
        error_set(&shutdown->outcome, ERROR_FAILED,
                  "the drain timed out before every database could be searched for outboxes");
    else if (shutdown->unserved.kind != ERROR_NONE)
        shutdown->outcome = shutdown->unserved;
    else if (publisher->outbox_count == 0 && publisher->config.drain)
        error_set(&shutdown->outcome, ERROR_FAILED, "no outbox matches --schema and --database");
}

int64_t shutdown_step(struct publisher *publisher, int64_t now_ms)
{
    struct shutdown *shutdown = &publisher->shutdown;
    enum shutdown_state state = shutdown->state;
    if (state == SHUTDOWN_NONE)
        return RELAY_NEVER;
    bool over = now_ms >= shutdown->deadline_ms;
    if (state == SHUTDOWN_CLOSING) {
        /* Checks and background jobs end within their requests' deadlines, now that every query fails. */
        if (task_count(publisher->pool) == 0 || (over && publisher->busy_tasks == 0))
            event_base_loopbreak(publisher->base);
        return now_ms + POLL_MS;
    }
    int64_t replies_ms = shutdown->deadline_ms - MARKS_MS + REPLIES_MS;
    int64_t due_ms = state == SHUTDOWN_SETTLING ? MAX_OF(replies_ms, now_ms + POLL_MS) : RELAY_NEVER;
    bool busy = state == SHUTDOWN_DRAINING && !fleet_is_known(publisher);
    struct outbox *outbox;
    TAILQ_FOREACH (outbox, &publisher->outboxes, next) {
        /* The lanes' next owner reads back what was never answered. */
        if (state == SHUTDOWN_SETTLING && now_ms >= replies_ms && relay_in_flight(outbox->relay) > 0)
            nats_close(publisher);
        int64_t ask_ms = state == SHUTDOWN_DRAINING && !over ? drain_step(outbox, now_ms) : RELAY_NEVER;
        due_ms = MIN_OF(due_ms, ask_ms);
        busy = busy || is_busy(outbox, state);
    }
    if (busy && !over)
        return MIN_OF(due_ms, shutdown->deadline_ms);
    if (state == SHUTDOWN_DRAINING)
        judge_drain(publisher, busy);
    if (state == SHUTDOWN_DRAINING)
        enter(publisher, SHUTDOWN_SETTLING, MARKS_MS);
    else if (state == SHUTDOWN_SETTLING)
        enter(publisher, SHUTDOWN_LEAVING, LEAVE_MS);
    else
        enter(publisher, SHUTDOWN_CLOSING, CLOSE_MS);
    return now_ms;
}

static void on_signal(evutil_socket_t signal, short what, void *argument)
{
    (void)what;
    struct publisher *publisher = argument;
    struct shutdown *shutdown = &publisher->shutdown;
    int64_t drain_ms = publisher->config.drain_on_term_ms;
    bool first = !shutdown->signalled;
    shutdown->signalled = true;
    if (first && signal == SIGTERM && drain_ms > 0 && shutdown->state <= SHUTDOWN_DRAINING) {
        char limit[CLOCK_DURATION_SIZE];
        log_info("stopping after a drain of at most %s", clock_format_duration(drain_ms, limit));
        enter(publisher, SHUTDOWN_DRAINING, drain_ms);
    } else if (shutdown->state <= SHUTDOWN_DRAINING) {
        log_info("stopping");
        if (shutdown->state == SHUTDOWN_DRAINING)
            error_set(&shutdown->outcome, ERROR_FAILED,
                      "the drain was interrupted; the remaining events stay in the outbox");
        enter(publisher, SHUTDOWN_SETTLING, MARKS_MS);
    }
    publisher_step(publisher);
}

void shutdown_open(struct publisher *publisher)
{
    static const int signals[] = {SIGTERM, SIGINT};
    struct shutdown *shutdown = &publisher->shutdown;
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        shutdown->signals[i] = evsignal_new(publisher->base, signals[i], on_signal, publisher);
        event_add(shutdown->signals[i], NULL);
    }
    if (publisher->config.drain)
        enter(publisher, SHUTDOWN_DRAINING, publisher->config.drain_timeout_ms);
}
