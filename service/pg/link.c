#include "outboxd/link.h"

#include "outboxd/clock.h"
#include "outboxd/memory.h"
#include "wire.h"

#include <event2/event.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/queue.h>

enum {
    RETRY_FIRST_MS = 100,
    RETRY_MOST_MS = 2000,
};

struct call {
    STAILQ_ENTRY(call) next;
    char *sql;
    struct params params;
    link_done *done;
    void *argument;
    /* For link_ask, whose caller owns the call and takes the result. */
    struct link *link;
    sem_t answered;
    struct rows *rows;
    struct error error;
};

STAILQ_HEAD(calls, call);

struct link {
    struct event_base *base;
    struct task_pool *pool;
    const struct db_config *config;
    struct link_hooks hooks;
    struct db *db; /* NULL while down */
    bool stopped;
    int failures;
    struct calls calls;
    bool first_is_sent;
    struct event *readable, *writable; /* while up */
    struct event *kick, *deadline, *retry;
    /* The connecting task's. */
    struct db *arriving;
    struct error attempt;
};

static void complete(struct call *call, struct rows *rows, const struct error *error)
{
    params_free(&call->params);
    free(call->sql);
    if (call->done == NULL) {
        call->rows = rows;
        if (rows == NULL)
            call->error = *error;
        sem_post(&call->answered);
        return;
    }
    call->done(call->argument, rows, error);
    rows_free(rows);
    free(call);
}

static void fail_calls(struct link *link, const struct error *error)
{
    struct calls failed = STAILQ_HEAD_INITIALIZER(failed);
    STAILQ_CONCAT(&failed, &link->calls);
    link->first_is_sent = false;
    for (struct call *call = STAILQ_FIRST(&failed), *next; call != NULL; call = next) {
        next = STAILQ_NEXT(call, next);
        complete(call, NULL, error);
    }
}

static void close_work(void *db)
{
    db_close(db);
}

static void close_done(void *closed)
{
    (void)closed;
}

static void disconnect(struct link *link, const struct error *reason)
{
    if (link->db != NULL) {
        event_free(link->readable);
        event_free(link->writable);
        event_del(link->deadline);
        if (db_give_up(link->db))
            task_start(link->pool, TASK_CONNECTION, close_work, close_done, link->db);
        else
            db_close(link->db);
        link->db = NULL;
    }
    fail_calls(link, reason);
}

static void go_down(struct link *link, const struct error *reason)
{
    disconnect(link, reason);
    timer_start_ms(link->retry, clock_backoff_ms(link->failures, RETRY_FIRST_MS, RETRY_MOST_MS));
    link->failures = MIN_OF(link->failures + 1, 20);
    link->hooks.down(link->hooks.argument, reason);
}

void link_reset(struct link *link, const struct error *reason)
{
    if (link->db != NULL)
        go_down(link, reason);
}

/* Sends the first call, and returns false if that lost the connection. */
static bool send_first(struct link *link)
{
    struct call *call = STAILQ_FIRST(&link->calls);
    struct error error;
    if (!db_send(link->db, call->sql, &call->params, DB_BINARY, &error)) {
        go_down(link, &error);
        return false;
    }
    link->first_is_sent = true;
    timer_start_ms(link->deadline, link->config->timeout_ms);
    return true;
}

static void run_calls(struct link *link, short what)
{
    struct error error = {0};
    if (link->db == NULL) {
        error_set(&error, ERROR_UNAVAILABLE, "not connected to PostgreSQL");
        fail_calls(link, &error);
        return;
    }
    if (STAILQ_EMPTY(&link->calls) && (what & EV_READ) != 0 && !db_check_idle(link->db, &error)) {
        go_down(link, &error);
        return;
    }
    while (link->db != NULL && !STAILQ_EMPTY(&link->calls) && (link->first_is_sent || send_first(link))) {
        struct rows *rows;
        enum db_progress progress = db_pump(link->db, &rows, &error);
        if (progress == DB_WANT_WRITE)
            event_add(link->writable, NULL);
        if (progress != DB_DONE)
            return;
        if (db_is_broken(link->db)) {
            go_down(link, &error);
            return;
        }
        struct call *call = STAILQ_FIRST(&link->calls);
        STAILQ_REMOVE_HEAD(&link->calls, next);
        link->first_is_sent = false;
        event_del(link->deadline);
        complete(call, rows, &error);
    }
}

static void advance(evutil_socket_t socket, short what, void *argument)
{
    (void)socket;
    struct link *link = argument;
    run_calls(link, what);
    if (link->db != NULL && db_take_notifications(link->db))
        link->hooks.notified(link->hooks.argument);
}

static void on_deadline(evutil_socket_t socket, short what, void *argument)
{
    (void)socket, (void)what;
    struct link *link = argument;
    struct error error;
    db_fail_late(link->db, link->config->timeout_ms, &error);
    go_down(link, &error);
}

static void connect_work(void *argument)
{
    struct link *link = argument;
    link->arriving = db_connect(link->config, &link->attempt);
    if (link->arriving != NULL &&
        !link->hooks.prepare(link->hooks.argument, link->arriving, &link->attempt)) {
        db_close(link->arriving);
        link->arriving = NULL;
    }
}

static void connect_done(void *argument)
{
    struct link *link = argument;
    if (link->stopped) {
        db_close(link->arriving);
    } else if (link->arriving == NULL) {
        go_down(link, &link->attempt);
    } else {
        link->db = link->arriving;
        db_set_timeout(link->db, link->config->timeout_ms);
        db_hide_values(link->db);
        link->readable = event_new(link->base, db_socket(link->db), EV_READ | EV_PERSIST, advance, link);
        link->writable = event_new(link->base, db_socket(link->db), EV_WRITE, advance, link);
        event_add(link->readable, NULL);
        link->hooks.up(link->hooks.argument, db_is_listening(link->db));
    }
}

static void on_retry(evutil_socket_t socket, short what, void *argument)
{
    (void)socket, (void)what;
    struct link *link = argument;
    task_start(link->pool, TASK_CONNECTION, connect_work, connect_done, link);
}

struct link *link_open(struct event_base *base, struct task_pool *pool, const struct db_config *config,
                       const struct link_hooks *hooks)
{
    struct link *link = memory_zeroed(1, sizeof *link);
    *link = (struct link){.base = base, .pool = pool, .config = config, .hooks = *hooks};
    STAILQ_INIT(&link->calls);
    link->kick = evtimer_new(base, advance, link);
    link->deadline = evtimer_new(base, on_deadline, link);
    link->retry = evtimer_new(base, on_retry, link);
    timer_start_ms(link->retry, 0);
    return link;
}

bool link_is_up(const struct link *link)
{
    return link->db != NULL;
}

static void enqueue(void *argument)
{
    struct call *call = argument;
    STAILQ_INSERT_TAIL(&call->link->calls, call, next);
    if (!call->link->first_is_sent)
        event_active(call->link->kick, 0, 0);
}

static void prepare_call(struct call *call, struct link *link, const char *sql, struct params *params)
{
    call->link = link;
    call->sql = memory_copy_text(sql);
    if (params != NULL) {
        call->params = *params;
        params->count = 0;
    }
}

void link_call(struct link *link, const char *sql, struct params *params, link_done *done, void *argument)
{
    struct call *call = memory_zeroed(1, sizeof *call);
    prepare_call(call, link, sql, params);
    call->done = done;
    call->argument = argument;
    enqueue(call);
}

struct rows *link_ask(struct link *link, const char *sql, struct params *params, struct error *error)
{
    struct call call = {0};
    prepare_call(&call, link, sql, params);
    sem_init(&call.answered, 0, 0);
    task_post(link->pool, enqueue, &call);
    /* Bounded by the deadlines of this call and those before it. */
    while (sem_wait(&call.answered) != 0) {
    }
    sem_destroy(&call.answered);
    if (call.rows == NULL)
        *error = call.error;
    return call.rows;
}

cJSON *link_ask_json(struct link *link, const char *sql, struct params *params, struct error *error)
{
    return db_take_json(link_ask(link, sql, params, error));
}

void link_mark_healthy(struct link *link)
{
    link->failures = 0;
}

void link_stop(struct link *link)
{
    struct error error;
    error_set(&error, ERROR_UNAVAILABLE, "the publisher is stopping");
    link->stopped = true;
    db_stop_waiting(0);
    event_del(link->retry);
    disconnect(link, &error);
}

void link_free(struct link *link)
{
    link_stop(link);
    event_free(link->kick);
    event_free(link->deadline);
    event_free(link->retry);
    free(link);
}
