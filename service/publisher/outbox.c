/* What the other files of this folder may ask of an outbox, and their shares in the connection to NATS. */
#include "outbox.h"

#include "outboxd/nats/node.h"

#include <stdlib.h>

enum {
    WITNESSES = 8,
    WITNESS_MS = 2500, /* for them to step and check */
};

void outbox_request_heartbeat(struct outbox *outbox)
{
    outbox->lease.due_ms = 0;
}

void outbox_request_topology(struct outbox *outbox)
{
    relay_pause(outbox->relay, true);
    outbox->topology_state =
        outbox->topology_state >= TOPOLOGY_LOADING ? TOPOLOGY_LOADING_OUTDATED : TOPOLOGY_WANTED;
}

bool outbox_is_stopping(const struct outbox *outbox)
{
    return outbox->publisher->shutdown.state > SHUTDOWN_DRAINING;
}

bool outbox_is_leader(const struct outbox *outbox)
{
    return outbox->lease.ownership.states[0] == OWNED_SERVING;
}

void outbox_count_task(struct outbox *outbox, int change)
{
    outbox->busy_tasks += change;
    outbox->publisher->busy_tasks += change;
}

bool outbox_give_up_drain(struct outbox *outbox, const struct error *error)
{
    if (outbox->publisher->shutdown.state != SHUTDOWN_DRAINING)
        return false;
    struct error *outcome = &outbox->publisher->shutdown.outcome;
    if (outbox->publisher->many && !outbox->drain.ended) {
        log_error("%s", error->text);
        error_set(outcome,
                  error->kind == ERROR_FINDING && outcome->kind != ERROR_FAILED ? ERROR_FINDING
                                                                                : ERROR_FAILED,
                  "not every outbox could be drained; the errors above name them");
    } else if (!outbox->publisher->many) {
        *outcome = *error;
    }
    outbox->drain.ended = true;
    return true;
}

const char *outbox_problem(const struct outbox *outbox)
{
    switch (outbox->readiness.state) {
    case READINESS_UNTRIED:
        return "the streams have not passed their first check";
    case READINESS_OUTDONE:
        return "it cannot get events stored, and leaves its lanes to publishers that can";
    case READINESS_STRAY:
        return "it may be connected to the wrong NATS system; see its log, and `outboxd confirm nats`";
    default:
        return readiness_can_store(&outbox->readiness) ? NULL : "no stream takes events";
    }
}

void outbox_review_readiness(struct outbox *outbox)
{
    enum readiness_state state = outbox->readiness.state;
    if (state == outbox->told_state)
        return;
    if (state == READINESS_OUTDONE && outbox->told_state == READINESS_READY)
        log_warn("another publisher gets events stored where this one cannot; handing the lanes over");
    outbox->told_state = state;
    outbox_request_heartbeat(outbox);
}

/* Connecting again interrupts every outbox. So a few others check their streams first, and it stays if one
 * passes. */
static bool is_node_to_blame(const struct outbox *failing, int64_t now_ms)
{
    struct publisher *publisher = failing->publisher;
    bool doubted = publisher->nats_doubted_ms > MAX_OF(publisher->nats_worked_ms, publisher->nats_since_ms);
    if (publisher->outbox_count == 1 || (doubted && now_ms - publisher->nats_doubted_ms >= WITNESS_MS))
        return true;
    if (doubted)
        return false;
    publisher->nats_doubted_ms = now_ms;
    int asked = 0;
    struct outbox *outbox;
    TAILQ_FOREACH (outbox, &publisher->outboxes, next) {
        if (outbox == failing || !outbox->database_up || outbox_problem(outbox) != NULL ||
            asked++ >= WITNESSES)
            continue;
        struct outbox_stream *stream;
        STAILQ_FOREACH (stream, &outbox->stream_list, next)
            stream->routine_ms = 0;
    }
    publisher_wake(publisher);
    return false;
}

void outbox_take_outcome(struct outbox *outbox, int stream, enum outcome outcome, int64_t began_ms)
{
    int64_t now_ms = clock_now_ms();
    if (outcome == OUTCOME_PASSED)
        outbox->publisher->nats_worked_ms = now_ms;
    /* The next step moves, since the caller may still need the connection. */
    if (readiness_take(&outbox->readiness, stream, outcome, began_ms, now_ms) &&
        is_node_to_blame(outbox, now_ms))
        outbox->publisher->must_move = true;
    outbox_review_readiness(outbox);
}

size_t connection_home_count(const struct publisher *publisher)
{
    return publisher->many ? OUTBOXES_MAX : 1;
}

void home_channel_close(struct home_channel *home)
{
    channel_close(home->channel);
    free(home->source);
    *home = (struct home_channel){0};
}

static void close_work(void *argument)
{
    struct connection *connection = argument;
    /* First, or each channel would write an UNSUB to a connection that is ending and may be stalled. */
    node_hang_up(sender_broker(connection->sender));
    for (size_t i = 0; i < connection_home_count(connection->publisher); i++)
        home_channel_close(&connection->homes[i]);
    sender_close(connection->sender);
}

static void close_done(void *argument)
{
    struct connection *connection = argument;
    struct publisher *publisher = connection->publisher;
    sender_free(connection->sender);
    free(connection);
    publisher_step(publisher);
}

struct connection *connection_take(struct publisher *publisher)
{
    if (publisher->connection != NULL)
        publisher->connection->users++;
    return publisher->connection;
}

void connection_put(struct connection *connection)
{
    if (connection != NULL && --connection->users == 0)
        task_start(connection->publisher->pool, TASK_CONNECTION, close_work, close_done, connection);
}
