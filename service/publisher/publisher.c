/* The process: its loop, and the step that every callback ends with. */
#include "outbox.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    /* A step of the process takes time for each outbox, so those that are only requested are gathered. */
    GATHER_US = 10000,
    /* Among many, a relay is woken no sooner, or each lone event would be followed by dozens of polls. */
    RELAY_PAUSE_US = 8000,
};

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

static int64_t relay_time_us(const struct outbox *outbox, int64_t now_us)
{
    if (outbox->idle.watched)
        return earlier(RELAY_NEVER, idle_wake_ms(outbox, now_us / 1000));
    int64_t wake_us = relay_wake_time(outbox->relay);
    return outbox->publisher->many && wake_us > now_us ? MAX_OF(wake_us, now_us + RELAY_PAUSE_US) : wake_us;
}

/* Returns when it must be called again, in microseconds. */
static int64_t step_outbox(struct outbox *outbox, int64_t now_us)
{
    int64_t now_ms = now_us / 1000;
    int64_t wake_us = RELAY_NEVER;
    session_step(outbox);
    if (outbox->publisher->shutdown.state < SHUTDOWN_LEAVING) {
        send_step(outbox, now_us);
        if (outbox->publisher->many)
            budget_step(outbox);
        const struct relay_query *query = relay_next_query(outbox->relay, now_us);
        if (query != NULL)
            queries_start(outbox, query);
        /* Another NATS system shows neither a copy's messages nor those that the database has forgotten. */
        if (!streams_may_be_stray(outbox))
            home_step(outbox, now_ms);
        int64_t streams_ms = streams_step(outbox, now_ms);
        wake_us = earlier(relay_time_us(outbox, now_us), streams_ms);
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

static void shed_memory(struct outbox *outbox, int64_t now_ms)
{
    bool idle = outbox_is_quiet(outbox, now_ms);
    if (idle && !outbox->has_shed) {
        relay_shed_memory(outbox->relay);
        buffer_free(&outbox->scratch);
    }
    outbox->has_shed = idle;
}

/* A timer that fires early costs less than moving it at every reply. */
static void wake_by(struct event *timer, int64_t *due_us, int64_t wake_us, int64_t now_us)
{
    if (wake_us < *due_us) {
        *due_us = wake_us;
        timer_start_us(timer, MAX_OF(0, wake_us - now_us));
    }
}

void publisher_wake(struct publisher *publisher)
{
    int64_t now_us = clock_now_us();
    wake_by(publisher->wake, &publisher->wake_us, now_us + (publisher->many ? GATHER_US : 0), now_us);
}

static void step_and_arm(struct outbox *outbox, int64_t now_us)
{
    struct outbox_name before = log_set_outbox(outbox->stats.name);
    shed_memory(outbox, now_us / 1000);
    wake_by(outbox->wake, &outbox->wake_us, step_outbox(outbox, now_us), now_us);
    write_gauges(outbox);
    log_set_outbox(before);
    if (outbox->publisher->must_move)
        publisher_wake(outbox->publisher);
}

void publisher_step(struct publisher *publisher)
{
    /* async_db_stop and async_db_reset run callbacks, and so steps, in the middle of a step. */
    if (publisher->stepping) {
        publisher_wake(publisher);
        return;
    }
    publisher->stepping = true;
    int64_t now_us = clock_now_us();
    int64_t wake_us = earlier(RELAY_NEVER, shutdown_step(publisher, now_us / 1000));
    nats_step(publisher);
    publisher->stats.nats_up = publisher->connection != NULL;
    struct outbox *outbox;
    TAILQ_FOREACH (outbox, &publisher->outboxes, next)
        step_and_arm(outbox, now_us);
    wake_by(publisher->wake, &publisher->wake_us, wake_us, now_us);
    publisher->stepping = false;
}

void outbox_step(struct outbox *outbox)
{
    struct publisher *publisher = outbox->publisher;
    if (outbox->retired)
        return;
    if (!publisher->many || publisher->stepping) {
        publisher_step(publisher);
        return;
    }
    publisher->stepping = true;
    step_and_arm(outbox, clock_now_us());
    publisher->stepping = false;
    if (publisher->shutdown.state != SHUTDOWN_NONE)
        publisher_wake(publisher);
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

struct publisher *publisher_open(const struct publisher_config *config, struct error *error)
{
#ifdef M_ARENA_MAX
    /* An arena for each of a dozen threads would keep memory that the others could use. */
    mallopt(M_ARENA_MAX, 4);
#endif
    struct publisher *publisher = memory_zeroed(1, sizeof *publisher);
    publisher->config = *config;
    publisher->nats = *config->nats;
    publisher->many = publisher->stats.many = patterns_are_many(&config->patterns);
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
    TAILQ_INIT(&publisher->outboxes);
    TAILQ_INIT(&publisher->databases);
    nats_open(publisher);
    shutdown_open(publisher);
    return publisher;
}

void publisher_add_job(struct publisher *publisher, const struct job_kind *job, void *shared, size_t size)
{
    REQUIRE(publisher->job_count < COUNT_OF(publisher->jobs));
    publisher->jobs[publisher->job_count++] = (struct job_source){job, shared, size};
}

struct event_base *publisher_base(const struct publisher *publisher)
{
    return publisher->base;
}

const struct process_stats *publisher_stats(const struct publisher *publisher)
{
    return &publisher->stats;
}

bool publisher_run(struct publisher *publisher, struct error *error)
{
    log_info("outboxd %s starting as %s", OUTBOXD_VERSION, publisher->name);
    fleet_open(publisher);
    publisher_step(publisher);
    if (event_base_dispatch(publisher->base) < 0)
        return error_set(error, ERROR_FAILED, "the event loop failed");
    for (size_t number = 0; number < OUTBOXES_MAX; number++) {
        if (publisher->numbered[number] != NULL)
            outbox_close_jobs(publisher->numbered[number]);
    }
    log_info("stopped; events sent: %lld", (long long)publisher->sent);
    *error = publisher->shutdown.outcome;
    return error->kind == ERROR_NONE;
}

void publisher_free(struct publisher *publisher)
{
    /* A task that is stuck in a library still uses it. The process is about to end. */
    if (task_count(publisher->pool) > 0)
        return;
    task_pool_close(publisher->pool);
    fleet_free(publisher);
    for (size_t i = 0; i < COUNT_OF(publisher->shutdown.signals); i++)
        event_free(publisher->shutdown.signals[i]);
    event_free(publisher->redial);
    event_free(publisher->wake);
    event_base_free(publisher->base);
    free(publisher);
}
