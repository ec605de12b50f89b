#include "outboxd/http/monitor.h"

#include "history.h"
#include "lookups.h"
#include "outboxd/base/asset.h"
#include "outboxd/base/clock.h"
#include "outboxd/base/json.h"
#include "outboxd/base/memory.h"
#include "outboxd/http/metrics.h"
#include "outboxd/store/status.h"

#include <event2/event.h>
#include <event2/http.h>
#include <stdatomic.h>
#include <stdlib.h>

enum {
    REFRESH_MS = 5000,
    VIEWED_REFRESH_MS = 1000, /* while someone has the page open */
    POINT_MS = 1000,
    EVENTS_LISTED = 20,
    /* Events wait while the figures are read, so reading takes at most one part in so many of the time. */
    PAUSE_PER_READING = 50,
};

struct monitor {
    const struct stats *stats;
    struct http_server *server;
    int64_t started_wall_us;
    cJSON *status;
    int64_t status_at_ms;
    cJSON *arriving; /* only the background job touches it, until keep_status */
    _Atomic int64_t viewed_until_ms;
    struct history *history; /* these three only with the page */
    struct lookups *lookups;
    struct event *ticker;
};

static bool read_status(struct job_run *run)
{
    struct monitor *monitor = run->argument;
    if (monitor->lookups != NULL)
        lookups_run(monitor->lookups, run);
    int64_t start_ms = clock_now_ms();
    monitor->arriving = store_status(store_on_async(run->async), EVENTS_LISTED, &run->error);
    int64_t end_ms = clock_now_ms();
    if (end_ms < monitor->viewed_until_ms)
        run->pause_ms =
            MIN_OF(REFRESH_MS, MAX_OF(VIEWED_REFRESH_MS, (end_ms - start_ms) * PAUSE_PER_READING));
    return monitor->arriving != NULL;
}

static void keep_status(void *argument, bool succeeded)
{
    struct monitor *monitor = argument;
    if (!succeeded)
        return;
    cJSON_Delete(monitor->status);
    monitor->status = monitor->arriving;
    monitor->arriving = NULL;
    monitor->status_at_ms = clock_now_ms();
}

const struct job_kind monitor_job = {
    .name = "reading the status",
    .scope = JOB_LANE_OWNERS,
    .pause_ms = REFRESH_MS,
    .work = read_status,
    .done = keep_status,
};

static int64_t status_age_ms(const struct monitor *monitor)
{
    return clock_now_ms() - monitor->status_at_ms;
}

static const cJSON *fresh_status(const struct monitor *monitor)
{
    return status_age_ms(monitor) <= METRICS_STALE_MS ? monitor->status : NULL;
}

static void on_tick(evutil_socket_t unused, short what, void *argument)
{
    (void)unused, (void)what;
    struct monitor *monitor = argument;
    const cJSON *backlog = json_member(fresh_status(monitor), "backlog");
    history_record(monitor->history, clock_now_ms(), monitor->stats,
                   backlog != NULL ? json_int(backlog, "events") : -1);
    timer_start_ms(monitor->ticker, POINT_MS);
}

static int answer_health(void *argument, struct buffer *body)
{
    (void)argument;
    buffer_add_text(body, "ok\n");
    return HTTP_OK;
}

static int answer_ready(void *argument, struct buffer *body)
{
    const struct stats *stats = ((const struct monitor *)argument)->stats;
    bool up = stats->database_up && stats->nats_up;
    if (up && stats->unready == NULL)
        return answer_health(argument, body);
    if (up)
        buffer_printf(body, "not ready: %s\n", stats->unready);
    else
        buffer_printf(body, "not ready: database %s, nats %s\n", stats->database_up ? "up" : "down",
                      stats->nats_up ? "up" : "down");
    return HTTP_SERVUNAVAIL;
}

static int answer_metrics(void *argument, struct buffer *body)
{
    const struct monitor *monitor = argument;
    metrics_print(&(struct metrics_input){.stats = monitor->stats,
                                          .status = monitor->status,
                                          .status_age_ms = status_age_ms(monitor),
                                          .started_wall_us = monitor->started_wall_us},
                  body);
    return HTTP_OK;
}

static int answer_page(void *argument, struct buffer *body)
{
    (void)argument;
    buffer_add_text(body, asset_text("service/http/page.html"));
    return HTTP_OK;
}

static int answer_page_data(void *argument, struct buffer *body)
{
    struct monitor *monitor = argument;
    const struct stats *stats = monitor->stats;
    monitor->viewed_until_ms = clock_now_ms() + 2 * REFRESH_MS;
    cJSON *data = cJSON_CreateObject();
    json_add_text(data, "version", OUTBOXD_VERSION);
    cJSON_AddBoolToObject(data, "database_up", stats->database_up);
    cJSON_AddBoolToObject(data, "nats_up", stats->nats_up);
    json_add_int(data, "lanes_held", stats->lanes_held);
    json_add_int(data, "sent", stats->sent);
    cJSON_AddItemToObject(data, "history", history_to_json(monitor->history, clock_now_ms()));
    if (monitor->status != NULL) {
        cJSON_AddItemReferenceToObject(data, "status", monitor->status);
        cJSON_AddNumberToObject(data, "status_age_seconds", (double)status_age_ms(monitor) / 1e3);
    }
    char *text = cJSON_PrintUnformatted(data);
    REQUIRE(text != NULL);
    buffer_add_text(body, text);
    cJSON_free(text);
    cJSON_Delete(data);
    return HTTP_OK;
}

static int answer_lookup(void *argument, struct buffer *body)
{
    struct monitor *monitor = argument;
    monitor->viewed_until_ms = clock_now_ms() + 2 * REFRESH_MS;
    return lookups_answer(monitor->lookups, monitor->server, body);
}

/* The page's routes come first, so that they can be left out. */
#define PAGE_ROUTES 3
static const struct http_route routes[] = {
    {"/", "text/html; charset=utf-8", true, answer_page},
    {"/page.json", "application/json", true, answer_page_data},
    {"/explain.json", "application/json", true, answer_lookup},
    {"/healthz", "text/plain; charset=utf-8", false, answer_health},
    {"/readyz", "text/plain; charset=utf-8", false, answer_ready},
    {"/metrics", "text/plain; version=0.0.4; charset=utf-8", false, answer_metrics},
    {0},
};

struct monitor *monitor_open(struct event_base *base, const struct stats *stats,
                             const struct http_address *address, bool with_page, struct error *error)
{
    struct monitor *monitor = memory_zeroed(1, sizeof *monitor);
    monitor->stats = stats;
    monitor->started_wall_us = clock_wall_us();
    monitor->server = http_open(base, address, with_page ? routes : routes + PAGE_ROUTES, monitor, error);
    if (monitor->server == NULL) {
        free(monitor);
        return NULL;
    }
    if (with_page) {
        monitor->history = memory_zeroed(1, sizeof *monitor->history);
        monitor->lookups = lookups_new();
        monitor->ticker = evtimer_new(base, on_tick, monitor);
        REQUIRE(monitor->ticker != NULL);
        on_tick(-1, 0, monitor);
    }
    return monitor;
}

void monitor_close(struct monitor *monitor)
{
    if (monitor == NULL)
        return;
    http_close(monitor->server);
    if (monitor->ticker != NULL)
        event_free(monitor->ticker);
    cJSON_Delete(monitor->status);
    cJSON_Delete(monitor->arriving);
    lookups_free(monitor->lookups);
    free(monitor->history);
    free(monitor);
}
