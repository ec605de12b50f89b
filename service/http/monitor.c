#include "outboxd/http/monitor.h"

#include "history.h"
#include "lookups.h"
#include "outboxd/base/asset.h"
#include "outboxd/base/clock.h"
#include "outboxd/base/json.h"
#include "outboxd/base/memory.h"
#include "outboxd/http/metrics.h"
#include "outboxd/store/status.h"
#include "query.h"

#include <event2/event.h>
#include <event2/http.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/queue.h>

enum {
    REFRESH_MS = 5000,
    VIEWED_REFRESH_MS = 1000, /* while someone has the page open */
    POINT_MS = 1000,
    EVENTS_LISTED = 20,
    /* Events wait while the figures are read, so reading takes at most one part in so many of the time. */
    PAUSE_PER_READING = 50,
};

/* What is known of one outbox. */
struct view {
    TAILQ_ENTRY(view) next;
    struct monitor *monitor;
    const struct stats *stats;
    struct buffer name; /* as in ?outbox= */
    cJSON *status;
    int64_t status_at_ms;
    cJSON *arriving; /* only the background job touches it, until keep_status */
    _Atomic int64_t viewed_until_ms;
    struct history *history; /* these two only with the page */
    struct lookups *lookups;
};

struct monitor {
    const struct process_stats *stats;
    struct http_server *server;
    int64_t started_wall_us;
    struct event *ticker;     /* only with the page */
    TAILQ_HEAD(, view) views; /* in the order of their names */
    size_t view_count;
};

static bool read_status(struct job_run *run)
{
    struct view *view = run->argument;
    if (view->lookups != NULL)
        lookups_run(view->lookups, run);
    int64_t start_ms = clock_now_ms();
    view->arriving = store_status(store_on_async(run->async), EVENTS_LISTED, &run->error);
    int64_t end_ms = clock_now_ms();
    if (end_ms < view->viewed_until_ms)
        run->pause_ms =
            MIN_OF(REFRESH_MS, MAX_OF(VIEWED_REFRESH_MS, (end_ms - start_ms) * PAUSE_PER_READING));
    return view->arriving != NULL;
}

static void keep_status(void *argument, bool succeeded)
{
    struct view *view = argument;
    if (!succeeded)
        return;
    cJSON_Delete(view->status);
    view->status = view->arriving;
    view->arriving = NULL;
    view->status_at_ms = clock_now_ms();
}

static bool is_viewed(void *argument)
{
    return clock_now_ms() < ((struct view *)argument)->viewed_until_ms;
}

static void *open_view(void *argument, const struct stats *stats)
{
    struct monitor *monitor = argument;
    struct view *view = memory_zeroed(1, sizeof *view);
    view->monitor = monitor;
    view->stats = stats;
    outbox_name_add(stats->name, &view->name);
    if (monitor->ticker != NULL) {
        view->history = memory_zeroed(1, sizeof *view->history);
        view->lookups = lookups_new();
        history_record(view->history, clock_now_ms(), stats, -1);
    }
    struct view *later = TAILQ_FIRST(&monitor->views);
    while (later != NULL && strcmp(buffer_text(&later->name), buffer_text(&view->name)) < 0)
        later = TAILQ_NEXT(later, next);
    if (later != NULL)
        TAILQ_INSERT_BEFORE(later, view, next);
    else
        TAILQ_INSERT_TAIL(&monitor->views, view, next);
    monitor->view_count++;
    return view;
}

static void close_view(void *argument)
{
    struct view *view = argument;
    TAILQ_REMOVE(&view->monitor->views, view, next);
    view->monitor->view_count--;
    buffer_free(&view->name);
    cJSON_Delete(view->status);
    cJSON_Delete(view->arriving);
    lookups_free(view->lookups);
    free(view->history);
    free(view);
}

const struct job_kind monitor_job = {
    .name = "reading the status",
    .scope = JOB_LANE_OWNERS,
    .pause_ms = REFRESH_MS,
    .work = read_status,
    .done = keep_status,
    .is_awaited = is_viewed,
    .open = open_view,
    .close = close_view,
};

static int64_t status_age_ms(const struct view *view)
{
    return clock_now_ms() - view->status_at_ms;
}

static int64_t grace_ms(const struct view *view)
{
    return view->monitor->stats->many ? JOB_IDLE_PAUSE_MS : 0;
}

static const cJSON *fresh_status(const struct view *view)
{
    return status_age_ms(view) <= METRICS_STALE_MS + grace_ms(view) ? view->status : NULL;
}

static void on_tick(evutil_socket_t unused, short what, void *argument)
{
    (void)unused, (void)what;
    struct monitor *monitor = argument;
    const struct view *view;
    TAILQ_FOREACH (view, &monitor->views, next) {
        const cJSON *backlog = json_member(fresh_status(view), "backlog");
        history_record(view->history, clock_now_ms(), view->stats,
                       backlog != NULL ? json_int(backlog, "events") : -1);
    }
    timer_start_ms(monitor->ticker, POINT_MS);
}

static int answer_health(void *argument, struct buffer *body)
{
    (void)argument;
    buffer_add_text(body, "ok\n");
    return HTTP_OK;
}

static bool is_ready(const struct stats *stats)
{
    return stats->database_up && stats->nats_up && stats->unready == NULL;
}

/* One outbox that is broken must not hold up the rollout of a process that serves many. */
static int answer_ready(void *argument, struct buffer *body)
{
    const struct monitor *monitor = argument;
    const struct view *view;
    TAILQ_FOREACH (view, &monitor->views, next) {
        if (is_ready(view->stats))
            return answer_health(argument, body);
    }
    view = TAILQ_FIRST(&monitor->views);
    bool database_up = view != NULL ? view->stats->database_up : monitor->stats->database_up;
    if (!database_up || !monitor->stats->nats_up)
        buffer_printf(body, "not ready: database %s, nats %s\n", database_up ? "up" : "down",
                      monitor->stats->nats_up ? "up" : "down");
    else if (view != NULL)
        buffer_printf(body, "not ready: %s\n", view->stats->unready);
    else
        return answer_health(argument, body);
    return HTTP_SERVUNAVAIL;
}

static int answer_metrics(void *argument, struct buffer *body)
{
    const struct monitor *monitor = argument;
    struct metrics_input *inputs = memory_zeroed(monitor->view_count, sizeof *inputs);
    size_t count = 0;
    const struct view *view;
    TAILQ_FOREACH (view, &monitor->views, next)
        inputs[count++] = (struct metrics_input){view->stats, view->status, status_age_ms(view),
                                                 monitor->started_wall_us, grace_ms(view)};
    if (monitor->stats->many)
        metrics_print_many(inputs, count, monitor->started_wall_us, body);
    else
        metrics_print(inputs, body);
    free(inputs);
    return HTTP_OK;
}

static int answer_page(void *argument, struct buffer *body)
{
    (void)argument;
    buffer_add_text(body, asset_text("service/http/page.html"));
    return HTTP_OK;
}

/* The outbox that the request names, or else the first; NULL if there is none. */
static struct view *choose_view(const struct monitor *monitor)
{
    const char *name = http_parameter(monitor->server, "outbox");
    struct view *view = TAILQ_FIRST(&monitor->views);
    while (view != NULL && name != NULL && strcmp(buffer_text(&view->name), name) != 0)
        view = TAILQ_NEXT(view, next);
    if (view != NULL)
        view->viewed_until_ms = clock_now_ms() + 2 * REFRESH_MS;
    return view;
}

static void add_outboxes(const struct monitor *monitor, cJSON *list)
{
    const struct view *view;
    TAILQ_FOREACH (view, &monitor->views, next) {
        const struct stats *stats = view->stats;
        cJSON *item = cJSON_CreateObject();
        json_add_text(item, "name", buffer_text(&view->name));
        cJSON_AddBoolToObject(item, "troubled",
                              !is_ready(stats) || stats->in_doubt || stats->streams_down > 0 ||
                                  json_int(json_member(fresh_status(view), "parked"), "count") > 0);
        cJSON_AddItemToArray(list, item);
    }
}

static void add_view(const struct view *view, cJSON *data)
{
    const struct stats *stats = view->stats;
    if (stats->name.schema != NULL) {
        struct buffer flags = {0};
        outbox_name_add_flags(stats->name, &flags);
        json_add_text(data, "outbox", buffer_text(&view->name));
        json_add_text(data, "flags", buffer_text(&flags));
        buffer_free(&flags);
    }
    cJSON_AddBoolToObject(data, "database_up", stats->database_up);
    cJSON_AddBoolToObject(data, "nats_up", stats->nats_up);
    json_add_int(data, "lanes_held", stats->lanes_held);
    json_add_int(data, "sent", stats->sent);
    cJSON_AddItemToObject(data, "history", history_to_json(view->history, clock_now_ms()));
    if (view->status != NULL) {
        cJSON_AddItemReferenceToObject(data, "status", view->status);
        cJSON_AddNumberToObject(data, "status_age_seconds", (double)status_age_ms(view) / 1e3);
    }
}

static int answer_page_data(void *argument, struct buffer *body)
{
    const struct monitor *monitor = argument;
    const struct view *view = choose_view(monitor);
    cJSON *data = cJSON_CreateObject();
    json_add_text(data, "version", OUTBOXD_VERSION);
    if (monitor->stats->many)
        add_outboxes(monitor, cJSON_AddArrayToObject(data, "outboxes"));
    if (view != NULL)
        add_view(view, data);
    char *text = cJSON_PrintUnformatted(data);
    REQUIRE(text != NULL);
    buffer_add_text(body, text);
    cJSON_free(text);
    cJSON_Delete(data);
    return view != NULL ? HTTP_OK : HTTP_NOTFOUND;
}

static int answer_lookup(void *argument, struct buffer *body)
{
    const struct monitor *monitor = argument;
    const struct view *view = choose_view(monitor);
    if (view != NULL)
        return lookups_answer(view->lookups, monitor->server, body);
    buffer_add_text(body, "{\"error\": \"This publisher serves no such outbox.\"}");
    return HTTP_NOTFOUND;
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

struct monitor *monitor_open(struct event_base *base, const struct process_stats *stats,
                             const struct http_address *address, bool with_page, struct error *error)
{
    struct monitor *monitor = memory_zeroed(1, sizeof *monitor);
    monitor->stats = stats;
    TAILQ_INIT(&monitor->views);
    monitor->started_wall_us = clock_wall_us();
    monitor->server = http_open(base, address, with_page ? routes : routes + PAGE_ROUTES, monitor, error);
    if (monitor->server == NULL) {
        free(monitor);
        return NULL;
    }
    if (with_page) {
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
    free(monitor);
}
