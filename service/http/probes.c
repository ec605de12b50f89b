#include "outboxd/http/probes.h"

#include "outboxd/base/clock.h"
#include "outboxd/base/memory.h"
#include "outboxd/base/task.h"
#include "outboxd/http/metrics.h"

#include <event2/event.h>
#include <event2/http.h>
#include <stdatomic.h>
#include <stdlib.h>

enum {
    /* How soon the thread notices that it is to end. */
    TICK_US = 100000,
};

struct probes {
    struct event_base *base;
    struct http_server *server;
    pthread_t thread;
    bool started;
    atomic_bool ending;
    int64_t started_wall_us;

    pthread_mutex_t lock;
    struct buffer unready, metrics;
};

static int answer_health(void *argument, struct buffer *body)
{
    (void)argument;
    buffer_add_text(body, "ok\n");
    return HTTP_OK;
}

static int answer_ready(void *argument, struct buffer *body)
{
    struct probes *probes = argument;
    pthread_mutex_lock(&probes->lock);
    bool ready = probes->unready.length == 0;
    buffer_printf(body, "%s%s\n", ready ? "ok" : "not ready: ", buffer_text(&probes->unready));
    pthread_mutex_unlock(&probes->lock);
    return ready ? HTTP_OK : HTTP_SERVUNAVAIL;
}

static int answer_metrics(void *argument, struct buffer *body)
{
    struct probes *probes = argument;
    pthread_mutex_lock(&probes->lock);
    buffer_add_text(body, buffer_text(&probes->metrics));
    pthread_mutex_unlock(&probes->lock);
    metrics_print_process(probes->started_wall_us, body);
    return HTTP_OK;
}

static const struct http_route routes[] = {
    {"/healthz", "text/plain; charset=utf-8", false, answer_health},
    {"/readyz", "text/plain; charset=utf-8", false, answer_ready},
    {"/metrics", "text/plain; version=0.0.4; charset=utf-8", false, answer_metrics},
    {0},
};

static void *serve(void *argument)
{
    struct probes *probes = argument;
    while (!probes->ending) {
        event_base_loopexit(probes->base, &(struct timeval){.tv_usec = TICK_US});
        event_base_dispatch(probes->base);
    }
    return NULL;
}

struct probes *probes_open(const struct http_address *address, struct error *error)
{
    struct probes *probes = memory_zeroed(1, sizeof *probes);
    pthread_mutex_init(&probes->lock, NULL);
    probes->started_wall_us = clock_wall_us();
    probes_set(probes, "starting", NULL);
    probes->base = event_base_new();
    REQUIRE(probes->base != NULL);
    probes->server = http_open(probes->base, address, routes, probes, error);
    probes->started = probes->server != NULL && task_create_thread(&probes->thread, serve, probes, error);
    if (probes->started)
        return probes;
    probes_close(probes);
    return NULL;
}

void probes_close(struct probes *probes)
{
    if (probes == NULL)
        return;
    probes->ending = true;
    if (probes->started)
        pthread_join(probes->thread, NULL);
    http_close(probes->server);
    event_base_free(probes->base);
    pthread_mutex_destroy(&probes->lock);
    buffer_free(&probes->unready);
    buffer_free(&probes->metrics);
    free(probes);
}

void probes_set(struct probes *probes, const char *unready, const struct buffer *metrics)
{
    if (probes == NULL)
        return;
    pthread_mutex_lock(&probes->lock);
    buffer_clear(&probes->unready);
    buffer_add_text(&probes->unready, unready != NULL ? unready : "");
    if (metrics != NULL) {
        buffer_clear(&probes->metrics);
        buffer_add_text(&probes->metrics, buffer_text(metrics));
    }
    pthread_mutex_unlock(&probes->lock);
}

void probes_add_metric(struct buffer *out, const char *name, const char *type, const char *help)
{
    buffer_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

void probes_add_sample(struct buffer *out, const char *name, const char *const *labels, double value)
{
    size_t i = 0;
    buffer_add_text(out, name);
    for (; labels != NULL && labels[i] != NULL; i += 2) {
        buffer_printf(out, "%c%s=", i == 0 ? '{' : ',', labels[i]);
        metrics_add_label_value(out, labels[i + 1] != NULL ? labels[i + 1] : "");
    }
    buffer_printf(out, "%s %.15g\n", i > 0 ? "}" : "", value);
}
