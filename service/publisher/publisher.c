/* The loop, and the one step that every event ends with. */
#include "state.h"

#include <malloc.h>
#include <stdlib.h>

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

void publisher_step(struct publisher *publisher)
{
    /* link_stop and link_reset run callbacks, and so steps, in the middle of a step. */
    if (publisher->stepping) {
        publisher->wake_us = 0;
        timer_start_us(publisher->wake, 0);
        return;
    }
    publisher->stepping = true;
    int64_t now_us = clock_now_us();
    int64_t wake_us = earlier(RELAY_NEVER, ending_step(publisher, now_us / 1000));
    if (publisher->ending.phase < PHASE_LEAVING) {
        sends_step(publisher, now_us);
        const struct relay_job *job = relay_next_job(publisher->relay, now_us);
        if (job != NULL)
            jobs_start(publisher, job);
        lease_step(publisher);
        /* Another NATS system shows neither a copy's messages nor those that the database has forgotten. */
        if (!watch_may_be_stray(publisher))
            home_step(publisher, now_us / 1000);
        wake_us = earlier(wake_us, watch_step(publisher, now_us / 1000));
        wake_us = earlier(wake_us, chores_step(publisher, now_us / 1000));
        int64_t relay_us = relay_wake_time(publisher->relay);
        wake_us = MIN_OF(wake_us, relay_us);
    }
    publisher->stats.in_flight = relay_in_flight(publisher->relay);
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

struct publisher *publisher_open(const struct publisher_config *config, struct error *error)
{
#ifdef M_ARENA_MAX
    /* An arena for each of a dozen threads would keep memory that the others could use. */
    mallopt(M_ARENA_MAX, 4);
#endif
    const struct relay_limits limits = {
        .items = 8192,
        .bytes = 12 << 20,
        .batch = 2048,
        .in_flight = 2048,
        .per_aggregate = 64,
        .seats = 1024,
        .ack_timeout_us = config->ack_timeout_ms * 1000,
    };
    struct publisher *publisher = memory_zeroed(1, sizeof *publisher);
    publisher->config = *config;
    /* Copies, for a connecting task that is left behind at the end. */
    publisher->database = *config->database;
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
    publisher->relay = relay_create(&limits, delivery_free);
    standing_review(publisher);
    lease_open(publisher);
    session_open(publisher);
    sends_open(publisher);
    ending_open(publisher);
    return publisher;
}

struct event_base *publisher_base(const struct publisher *publisher)
{
    return publisher->base;
}

const struct stats *publisher_stats(const struct publisher *publisher)
{
    return &publisher->stats;
}

bool publisher_run(struct publisher *publisher, struct error *error)
{
    log_info("outboxd %s starting as %s", OUTBOXD_VERSION, publisher->lease.name);
    publisher_step(publisher);
    if (event_base_dispatch(publisher->base) < 0)
        return error_set(error, ERROR_FAILED, "the event loop failed");
    log_info("stopped; events sent: %lld", (long long)publisher->stats.sent);
    *error = publisher->ending.outcome;
    return error->kind == ERROR_NONE;
}

void publisher_free(struct publisher *publisher)
{
    /* A task that is stuck in a library still uses it. The process is about to end. */
    if (task_count(publisher->pool) > 0)
        return;
    task_pool_close(publisher->pool);
    link_free(publisher->link);
    relay_destroy(publisher->relay);
    watch_free(publisher);
    topology_free(publisher->topology);
    buffer_free(&publisher->scratch);
    for (size_t i = 0; i < COUNT_OF(publisher->ending.signals); i++)
        event_free(publisher->ending.signals[i]);
    event_free(publisher->lease.timer);
    event_free(publisher->redial);
    event_free(publisher->wake);
    event_base_free(publisher->base);
    free(publisher);
}
