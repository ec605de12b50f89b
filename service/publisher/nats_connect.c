/* Keeps the process connected to NATS. */
#include "outbox.h"

#include <stdlib.h>

enum {
    REDIAL_FIRST_MS = 100,
    REDIAL_MOST_MS = 2000,
    /* A connection that has lasted this long, or has delivered an event, starts the backoff afresh. */
    STEADY_MS = 5000,
};

void nats_close(struct publisher *publisher)
{
    event_del(publisher->redial);
    if (publisher->connection == NULL)
        return;
    sender_detach(publisher->connection->sender);
    connection_put(publisher->connection);
    publisher->connection = NULL;
    publisher->nats_since_ms = clock_now_ms();
    struct outbox *outbox;
    TAILQ_FOREACH (outbox, &publisher->outboxes, next) {
        streams_cancel(outbox);
        relay_abandon_sends(outbox->relay, clock_now_us());
    }
}

static void redial_later(struct publisher *publisher, const struct error *error)
{
    log_warn("%s; trying again", error->text);
    struct outbox *outbox;
    TAILQ_FOREACH (outbox, &publisher->outboxes, next) {
        outbox->stats.faults[FAULT_NATS]++;
        streams_report_all(outbox, error->text);
    }
    timer_start_ms(publisher->redial,
                   clock_backoff_ms(publisher->dial_failures, REDIAL_FIRST_MS, REDIAL_MOST_MS));
    publisher->dial_failures = MIN_OF(publisher->dial_failures + 1, 20);
}

static void on_lost(void *argument, const struct error *error)
{
    struct publisher *publisher = argument;
    if (clock_now_ms() - publisher->nats_since_ms > STEADY_MS)
        publisher->dial_failures = 0;
    nats_close(publisher);
    redial_later(publisher, error);
    publisher_step(publisher);
}

static void hang_up_work(void *argument)
{
    node_hang_up(sender_broker(((struct connection *)argument)->sender));
}

static void hang_up_done(void *argument)
{
    connection_put(argument);
}

/* With one address it connects there again, since a name or a load balancer may stand for several nodes. */
static void move(struct publisher *publisher)
{
    log_warn("events cannot be stored through NATS at %s; connecting again, to another node if there is one",
             publisher->connection->site.address);
    task_start(publisher->pool, TASK_CONNECTION, hang_up_work, hang_up_done, connection_take(publisher));
    nats_close(publisher);
    broker_try_next_address();
    timer_start_ms(publisher->redial, 0);
}

void nats_step(struct publisher *publisher)
{
    if (publisher->must_move && publisher->connection != NULL &&
        publisher->shutdown.state <= SHUTDOWN_DRAINING)
        move(publisher);
    publisher->must_move = false;
}

static void dial_work(void *argument)
{
    struct connection *connection = argument;
    connection->sender =
        sender_connect(&connection->publisher->nats, connection->publisher->pool, &connection->error);
    if (connection->sender != NULL)
        node_read_site(sender_broker(connection->sender), &connection->site);
}

static void dial_done(void *argument)
{
    struct connection *connection = argument;
    struct publisher *publisher = connection->publisher;
    bool closing = publisher->shutdown.state == SHUTDOWN_CLOSING;
    bool first = publisher->nats_since_ms == 0;
    if (connection->sender == NULL) {
        if (!closing)
            redial_later(publisher, &connection->error);
        free(connection);
        /* A time long ago, so that the grace for a reconnection does not apply. */
        publisher->nats_since_ms = first ? 1 : publisher->nats_since_ms;
    } else {
        connection->users = 1;
        publisher->connection = connection;
        publisher->nats_since_ms = clock_now_ms();
        log_info("connected to NATS at %s", broker_facts(sender_broker(connection->sender))->address);
        sender_attach(connection->sender,
                      &(struct sender_hooks){send_take_replies, send_take_denial, on_lost, publisher});
        if (closing)
            nats_close(publisher);
    }
    struct outbox *outbox;
    TAILQ_FOREACH (outbox, &publisher->outboxes, next) {
        if (publisher->connection != NULL)
            readiness_connected(&outbox->readiness, publisher->nats_since_ms);
        if (first || publisher->connection != NULL)
            outbox_request_heartbeat(outbox);
    }
    publisher_step(publisher);
}

static void on_redial(evutil_socket_t socket, short what, void *argument)
{
    (void)socket, (void)what;
    struct publisher *publisher = argument;
    struct connection *connection =
        memory_zeroed(1, sizeof *connection + connection_home_count(publisher) * sizeof *connection->homes);
    connection->publisher = publisher;
    task_start(publisher->pool, TASK_CONNECTION, dial_work, dial_done, connection);
}

void nats_open(struct publisher *publisher)
{
    publisher->redial = evtimer_new(publisher->base, on_redial, publisher);
    timer_start_ms(publisher->redial, 0);
}
