#include "outboxd/pg/async_db.h"

#include "outboxd/base/clock.h"
#include "outboxd/base/memory.h"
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
    async_db_done *done;
    void *argument;
    /* For async_db_ask, whose caller owns the call and takes the result. */
    struct async_db *async;
    sem_t answered;
    struct rows *rows;
    struct error error;
};

STAILQ_HEAD(calls, call);

struct async_db {
    struct event_base *base;
    struct task_pool *pool;
    const struct db_config *config;
    struct async_db_hooks hooks;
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

static void fail_calls(struct async_db *async, const struct error *error)
{
    struct calls failed = STAILQ_HEAD_INITIALIZER(failed);
    STAILQ_CONCAT(&failed, &async->calls);
    async->first_is_sent = false;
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

static void disconnect(struct async_db *async, const struct error *reason)
{
    if (async->db != NULL) {
        event_free(async->readable);
        event_free(async->writable);
        event_del(async->deadline);
        if (db_give_up(async->db))
            task_start(async->pool, TASK_CONNECTION, close_work, close_done, async->db);
        else
            db_close(async->db);
        async->db = NULL;
    }
    fail_calls(async, reason);
}

static void go_down(struct async_db *async, const struct error *reason)
{
    disconnect(async, reason);
    timer_start_ms(async->retry, clock_backoff_ms(async->failures, RETRY_FIRST_MS, RETRY_MOST_MS));
    async->failures = MIN_OF(async->failures + 1, 20);
    async->hooks.down(async->hooks.argument, reason);
}

void async_db_reset(struct async_db *async, const struct error *reason)
{
    if (async->db != NULL)
        go_down(async, reason);
}

/* Sends the first call, and returns false if that lost the connection. */
static bool send_first(struct async_db *async)
{
    struct call *call = STAILQ_FIRST(&async->calls);
    struct error error;
    if (!db_send(async->db, call->sql, &call->params, DB_BINARY, &error)) {
        go_down(async, &error);
        return false;
    }
    async->first_is_sent = true;
    timer_start_ms(async->deadline, async->config->timeout_ms);
    return true;
}

static void run_calls(struct async_db *async, short what)
{
    struct error error = {0};
    if (async->db == NULL) {
        error_set(&error, ERROR_UNAVAILABLE, "not connected to PostgreSQL");
        fail_calls(async, &error);
        return;
    }
    if (STAILQ_EMPTY(&async->calls) && (what & EV_READ) != 0 && !db_check_idle(async->db, &error)) {
        go_down(async, &error);
        return;
    }
    while (async->db != NULL && !STAILQ_EMPTY(&async->calls) && (async->first_is_sent || send_first(async))) {
        struct rows *rows;
        enum db_progress progress = db_pump(async->db, &rows, &error);
        if (progress == DB_WANT_WRITE)
            event_add(async->writable, NULL);
        if (progress != DB_DONE)
            return;
        if (db_is_broken(async->db)) {
            go_down(async, &error);
            return;
        }
        struct call *call = STAILQ_FIRST(&async->calls);
        STAILQ_REMOVE_HEAD(&async->calls, next);
        async->first_is_sent = false;
        event_del(async->deadline);
        complete(call, rows, &error);
    }
}

static void advance(evutil_socket_t socket, short what, void *argument)
{
    (void)socket;
    struct async_db *async = argument;
    run_calls(async, what);
    if (async->db != NULL && db_take_notifications(async->db))
        async->hooks.notified(async->hooks.argument);
}

static void on_deadline(evutil_socket_t socket, short what, void *argument)
{
    (void)socket, (void)what;
    struct async_db *async = argument;
    struct error error;
    db_fail_late(async->db, async->config->timeout_ms, &error);
    go_down(async, &error);
}

static void connect_work(void *argument)
{
    struct async_db *async = argument;
    async->arriving = db_connect(async->config, &async->attempt);
    if (async->arriving != NULL &&
        !async->hooks.prepare(async->hooks.argument, async->arriving, &async->attempt)) {
        db_close(async->arriving);
        async->arriving = NULL;
    }
}

static void connect_done(void *argument)
{
    struct async_db *async = argument;
    if (async->stopped) {
        db_close(async->arriving);
    } else if (async->arriving == NULL) {
        go_down(async, &async->attempt);
    } else {
        async->db = async->arriving;
        db_set_timeout(async->db, async->config->timeout_ms);
        db_hide_values(async->db);
        async->readable = event_new(async->base, db_socket(async->db), EV_READ | EV_PERSIST, advance, async);
        async->writable = event_new(async->base, db_socket(async->db), EV_WRITE, advance, async);
        event_add(async->readable, NULL);
        async->hooks.up(async->hooks.argument, db_is_listening(async->db));
    }
}

static void on_retry(evutil_socket_t socket, short what, void *argument)
{
    (void)socket, (void)what;
    struct async_db *async = argument;
    task_start(async->pool, TASK_CONNECTION, connect_work, connect_done, async);
}

struct async_db *async_db_open(struct event_base *base, struct task_pool *pool,
                               const struct db_config *config, const struct async_db_hooks *hooks)
{
    struct async_db *async = memory_zeroed(1, sizeof *async);
    *async = (struct async_db){.base = base, .pool = pool, .config = config, .hooks = *hooks};
    STAILQ_INIT(&async->calls);
    async->kick = evtimer_new(base, advance, async);
    async->deadline = evtimer_new(base, on_deadline, async);
    async->retry = evtimer_new(base, on_retry, async);
    timer_start_ms(async->retry, 0);
    return async;
}

bool async_db_is_up(const struct async_db *async)
{
    return async->db != NULL;
}

static void enqueue(void *argument)
{
    struct call *call = argument;
    STAILQ_INSERT_TAIL(&call->async->calls, call, next);
    if (!call->async->first_is_sent)
        event_active(call->async->kick, 0, 0);
}

static void prepare_call(struct call *call, struct async_db *async, const char *sql, struct params *params)
{
    call->async = async;
    call->sql = memory_copy_text(sql);
    if (params != NULL) {
        call->params = *params;
        params->count = 0;
    }
}

void async_db_call(struct async_db *async, const char *sql, struct params *params, async_db_done *done,
                   void *argument)
{
    struct call *call = memory_zeroed(1, sizeof *call);
    prepare_call(call, async, sql, params);
    call->done = done;
    call->argument = argument;
    enqueue(call);
}

struct rows *async_db_ask(struct async_db *async, const char *sql, struct params *params, struct error *error)
{
    struct call call = {0};
    prepare_call(&call, async, sql, params);
    sem_init(&call.answered, 0, 0);
    task_post(async->pool, enqueue, &call);
    /* Bounded by the deadlines of this call and those before it. */
    while (sem_wait(&call.answered) != 0) {
    }
    sem_destroy(&call.answered);
    if (call.rows == NULL)
        *error = call.error;
    return call.rows;
}

void async_db_mark_healthy(struct async_db *async)
{
    async->failures = 0;
}

void async_db_stop(struct async_db *async)
{
    struct error error;
    error_set(&error, ERROR_UNAVAILABLE, "the publisher is stopping");
    async->stopped = true;
    db_stop_waiting(0);
    event_del(async->retry);
    disconnect(async, &error);
}

void async_db_free(struct async_db *async)
{
    async_db_stop(async);
    event_free(async->kick);
    event_free(async->deadline);
    event_free(async->retry);
    free(async);
}
