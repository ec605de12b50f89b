/* The process: its loop, and the step that every callback ends with. */
#include "outbox.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void on_wake(evutil_socket_t socket, short what, void *argument)
{
    (void)socket, (void)what;
    struct publisher *publisher = argument;
    publisher->wake_us = RELAY_NEVER;
    publisher_step(publisher);
}

static int64_t earlier(int64_t us, int64_t ms)
{
    return ms != RELAY_NEVER && ms * 1000 < us ? ms * 1000 : us;
}

/* Returns when it must be called again, in microseconds. */
static int64_t step_outbox(struct outbox *outbox, int64_t now_us)
{
    int64_t now_ms = now_us / 1000;
    int64_t wake_us = RELAY_NEVER;
    session_step(outbox);
    if (outbox->publisher->shutdown.state < SHUTDOWN_LEAVING) {
        send_step(outbox, now_us);
        const struct relay_query *query = relay_next_query(outbox->relay, now_us);
        if (query != NULL)
            queries_start(outbox, query);
        /* Another NATS system shows neither a copy's messages nor those that the database has forgotten. */
        if (!streams_may_be_stray(outbox))
            home_step(outbox, now_ms);
        int64_t streams_ms = streams_step(outbox, now_ms);
        wake_us = earlier(relay_wake_time(outbox->relay), outbox->publisher->must_move ? now_ms : streams_ms);
        wake_us = earlier(wake_us, background_step(outbox, now_ms));
    }
    /* Last, since the others may request a heartbeat. */
    return earlier(wake_us, lease_step(outbox, now_ms));
}

static void write_gauges(struct outbox *outbox)
{
    struct stats *stats = &outbox->stats;
    stats->database_up = outbox->database_up;
    stats->nats_up = outbox->publisher->connection != NULL;
    stats->unready = outbox_problem(outbox);
    stats->in_doubt = outbox->home.was_in_doubt;
    stats->lanes_held = outbox->lease.lane_count;
    stats->in_flight = relay_in_flight(outbox->relay);
}

void publisher_step(struct publisher *publisher)
{
    /* async_db_stop and async_db_reset run callbacks, and so steps, in the middle of a step. */
    if (publisher->stepping) {
        publisher->wake_us = 0;
        timer_start_us(publisher->wake, 0);
        return;
    }
    publisher->stepping = true;
    int64_t now_us = clock_now_us();
    int64_t wake_us = earlier(RELAY_NEVER, shutdown_step(publisher, now_us / 1000));
    nats_step(publisher);
    struct outbox *outbox;
    STAILQ_FOREACH (outbox, &publisher->outboxes, next) {
        int64_t outbox_us = step_outbox(outbox, now_us);
        wake_us = MIN_OF(wake_us, outbox_us);
        write_gauges(outbox);
    }
    /* A timer that fires early costs less than moving it at every reply. */
    if (wake_us < publisher->wake_us) {
        publisher->wake_us = wake_us;
        timer_start_us(publisher->wake, MAX_OF(0, wake_us - now_us));
    }
    publisher->stepping = false;
}

static struct event_base *open_base(void)
{
    struct event_config *config = event_config_new();
    REQUIRE(config != NULL);
    /* Polls are less than a millisecond apart while events flow. */
    event_config_set_flag(config, EVENT_BASE_FLAG_PRECISE_TIMER | EVENT_BASE_FLAG_NO_CACHE_TIME);
    struct event_base *base = event_base_new_with_config(config);
    REQUIRE(base != NULL);
    event_config_free(config);
    return base;
}

static void add_outbox(struct publisher *publisher, const struct db_config *database)
{
    const struct relay_limits limits = {
        .items = 8192,
        .bytes = 12 << 20,
        .batch = 2048,
        .in_flight = 2048,
        .per_aggregate = 64,
        .max_active = 1024,
        .ack_timeout_us = publisher->config.ack_timeout_ms * 1000,
    };
    /* The number must fit into a ticket, between the relay's bits and the sender's. */
    REQUIRE(publisher->outbox_count < 64);
    struct outbox *outbox = memory_zeroed(1, sizeof *outbox);
    outbox->publisher = publisher;
    outbox->number = publisher->outbox_count++;
    outbox->database = *database;
    outbox->relay = relay_create(&limits, delivery_free);
    uint8_t id[UUID_BYTES];
    text_random(id, sizeof id);
    text_format_uuid(id, outbox->lease.id);
    STAILQ_INIT(&outbox->stream_list);
    STAILQ_INSERT_TAIL(&publisher->outboxes, outbox, next);
    session_open(outbox);
}

struct publisher *publisher_open(const struct publisher_config *config, struct error *error)
{
#ifdef M_ARENA_MAX
    /* An arena for each of a dozen threads would keep memory that the others could use. */
    mallopt(M_ARENA_MAX, 4);
#endif
    struct publisher *publisher = memory_zeroed(1, sizeof *publisher);
    publisher->config = *config;
    publisher->nats = *config->nats;
    publisher->base = open_base();
    publisher->pool = task_pool_open(publisher->base, error);
    if (publisher->pool == NULL) {
        event_base_free(publisher->base);
        free(publisher);
        return NULL;
    }
    publisher->wake = evtimer_new(publisher->base, on_wake, publisher);
    publisher->wake_us = RELAY_NEVER;
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    snprintf(publisher->name, sizeof publisher->name, "%s/%d", host, (int)getpid());
    text_make_ascii(publisher->name);
    STAILQ_INIT(&publisher->outboxes);
    add_outbox(publisher, config->database);
    nats_open(publisher);
    shutdown_open(publisher);
    return publisher;
}

void publisher_add_job(struct publisher *publisher, const struct job_kind *job, void *argument)
{
    struct outbox *outbox = STAILQ_FIRST(&publisher->outboxes);
    REQUIRE(outbox->background_count < COUNT_OF(outbox->background));
    outbox->background[outbox->background_count++] =
        (struct background_job){.outbox = outbox, .kind = job, .run.argument = argument};
}

struct event_base *publisher_base(const struct publisher *publisher)
{
    return publisher->base;
}

const struct stats *publisher_stats(const struct publisher *publisher)
{
    return &STAILQ_FIRST(&publisher->outboxes)->stats;
}

bool publisher_run(struct publisher *publisher, struct error *error)
{
    log_info("outboxd %s starting as %s", OUTBOXD_VERSION, publisher->name);
    publisher_step(publisher);
    if (event_base_dispatch(publisher->base) < 0)
        return error_set(error, ERROR_FAILED, "the event loop failed");
    log_info("stopped; events sent: %lld", (long long)publisher_stats(publisher)->sent);
    *error = publisher->shutdown.outcome;
    return error->kind == ERROR_NONE;
}

void publisher_free(struct publisher *publisher)
{
    /* A task that is stuck in a library still uses it. The process is about to end. */
    if (task_count(publisher->pool) > 0)
        return;
    task_pool_close(publisher->pool);
    for (struct outbox *outbox; (outbox = STAILQ_FIRST(&publisher->outboxes)) != NULL;) {
        STAILQ_REMOVE_HEAD(&publisher->outboxes, next);
        async_db_free(outbox->async);
        relay_destroy(outbox->relay);
        streams_free(outbox);
        topology_free(outbox->topology);
        buffer_free(&outbox->scratch);
        free(outbox);
    }
    for (size_t i = 0; i < COUNT_OF(publisher->shutdown.signals); i++)
        event_free(publisher->shutdown.signals[i]);
    event_free(publisher->redial);
    event_free(publisher->wake);
    event_base_free(publisher->base);
    free(publisher);
}
