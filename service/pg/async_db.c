/* The users of a pool, and their calls. */
#include "pool.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    /* A TRUNCATE locks tables in any order, and PostgreSQL looks for a deadlock once it has waited a second.
     * A publisher gives its own locks up before that, so the application never loses one. */
    LOCK_WAIT_MS = 500,
    /* On a shared connection that wait is made in tries of this length, between which others have their turn.
     */
    LOCK_TRY_MS = 20,
    BLOCKED_MS = 5000,
    OVERTAKES_MAX = 16,
};

static void complete(struct call *call, struct rows *rows, const struct error *error)
{
    params_free(&call->params);
    buffer_free(&call->sql);
    if (call->done == NULL) {
        call->rows = rows;
        if (rows == NULL)
            *call->error = *error;
        sem_post(&call->answered);
        return;
    }
    struct outbox_name before = log_set_outbox(call->async->name);
    call->done(call->argument, rows, error);
    log_set_outbox(before);
    rows_free(rows);
    free(call);
}

static void fail_calls(struct async_db *async, const struct error *error)
{
    struct calls failed = STAILQ_HEAD_INITIALIZER(failed);
    STAILQ_CONCAT(&failed, &async->calls);
    if (async->link != NULL && async->link->state == LINK_BUSY) {
        async->link->user = NULL;
        async->link = NULL;
    }
    turns_review(async);
    for (struct call *call = STAILQ_FIRST(&failed), *next; call != NULL; call = next) {
        next = STAILQ_NEXT(call, next);
        complete(call, NULL, error);
    }
}

static void on_refuse(evutil_socket_t socket, short what, void *argument)
{
    (void)socket, (void)what;
    struct error error;
    error_set(&error, ERROR_UNAVAILABLE, "not connected to PostgreSQL");
    if (!async_db_is_up(argument))
        fail_calls(argument, &error);
}

/* Tasks' calls can wait long for their link, so a few calls from the loop may go before them. */
static void insert(struct async_db *async, struct call *call)
{
    struct call *after = NULL;
    bool may_overtake = call->done != NULL && async->pool->outbox_count > 1;
    struct call *each;
    STAILQ_FOREACH (each, &async->calls, next) {
        if (!may_overtake || each->done != NULL || each->first_try_ms != 0 ||
            each->overtaken++ >= OVERTAKES_MAX)
            after = each;
    }
    if (after != NULL)
        STAILQ_INSERT_AFTER(&async->calls, after, call, next);
    else
        STAILQ_INSERT_HEAD(&async->calls, call, next);
}

static void enqueue(void *argument)
{
    struct call *call = argument;
    insert(call->async, call);
    if (async_db_is_up(call->async))
        turns_review(call->async);
    else
        event_active(call->async->refuse, EV_TIMEOUT, 0);
}

static void prepare_call(struct call *call, struct async_db *async, const char *sql, struct params *params)
{
    call->async = async;
    buffer_add_text(&call->sql, sql);
    buffer_printf(&call->sql, " WHERE (SELECT pg_catalog.set_config('lock_timeout', '%d', true)) IS NOT NULL",
                  async->pool->shared ? LOCK_TRY_MS : LOCK_WAIT_MS);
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
    struct call call = {.error = error};
    prepare_call(&call, async, sql, params);
    sem_init(&call.answered, 0, 0);
    task_post(async->pool->tasks, enqueue, &call);
    /* Bounded by the deadlines of this call and those before it. */
    while (sem_wait(&call.answered) != 0) {
    }
    sem_destroy(&call.answered);
    return call.rows;
}

static bool is_outbox(const struct async_db *async)
{
    return async->hooks.prepare != NULL;
}

void user_answered(struct async_db *async, struct rows *rows, const struct error *error)
{
    struct call *call = STAILQ_FIRST(&async->calls);
    bool locked =
        rows == NULL && async->pool->shared && is_outbox(async) && error_is_sqlstate(error, "55P03");
    if (locked)
        async->blocked_until_ms = clock_now_ms() + BLOCKED_MS;
    bool again = locked && clock_now_ms() - call->first_try_ms < LOCK_WAIT_MS;
    if (!again)
        STAILQ_REMOVE_HEAD(&async->calls, next);
    turns_review(async);
    if (!again)
        complete(call, rows, error);
}

void user_prepared(struct async_db *async)
{
    struct error error;
    error_set(&error, ERROR_UNAVAILABLE, "not connected to PostgreSQL");
    fail_calls(async, &error);
    if (async->state != USER_UNPREPARED)
        return;
    struct outbox_name before = log_set_outbox(async->name);
    async->state = USER_UP;
    turns_review(async);
    async->hooks.up(async->hooks.argument, async->pool->can_listen);
    log_set_outbox(before);
}

void user_notify(struct async_db *async)
{
    struct outbox_name before = log_set_outbox(async->name);
    if (async->state == USER_UP)
        async->hooks.notified(async->hooks.argument);
    log_set_outbox(before);
}

/* While the pool is down, its pause is every user's. */
void user_fail(struct async_db *async, const struct error *reason)
{
    if (async->state == USER_STOPPED)
        return;
    bool alone = async->pool->state == POOL_UP;
    async->state = alone ? USER_RESTING : USER_UNPREPARED;
    event_del(async->retry);
    if (alone) {
        int64_t pause_ms = pool_pause_ms(&async->failures);
        timer_start_ms(async->retry, pause_ms);
        /* One failure can be a restart of the server. More are the outbox's own. */
        if (is_outbox(async) && (async->failures > 1 || reason->kind == ERROR_UNAVAILABLE))
            async->blocked_until_ms = clock_now_ms() + pause_ms + BLOCKED_MS;
    }
    fail_calls(async, reason);
    struct outbox_name before = log_set_outbox(async->name);
    async->hooks.down(async->hooks.argument, reason);
    log_set_outbox(before);
}

static void on_retry(evutil_socket_t socket, short what, void *argument)
{
    (void)socket, (void)what;
    struct async_db *async = argument;
    async->state = USER_UNPREPARED;
    turns_review(async);
}

void async_db_reset(struct async_db *async, const struct error *reason)
{
    if (async->state != USER_UP)
        return;
    /* A server that has become read-only may have a successor among the URL's hosts. */
    if (!async->pool->shared || error_is_sqlstate(reason, "25006"))
        pool_fail(async->pool, reason);
    else
        user_fail(async, reason);
}

void async_db_mark_healthy(struct async_db *async)
{
    async->failures = async->pool->failures = 0;
}

struct async_db *async_db_open(struct db_pool *pool, struct outbox_name name,
                               const struct async_db_hooks *hooks)
{
    struct async_db *async = memory_zeroed(1, sizeof *async);
    *async = (struct async_db){.pool = pool, .name = name, .hooks = *hooks, .state = USER_UNPREPARED};
    STAILQ_INIT(&async->calls);
    async->refuse = evtimer_new(pool->base, on_refuse, async);
    async->retry = evtimer_new(pool->base, on_retry, async);
    TAILQ_INSERT_TAIL(&pool->users, async, member);
    if (is_outbox(async)) {
        /* As in _notify_publishers. */
        bool is_default = name.schema == NULL || strcmp(name.schema, DB_SCHEMA_DEFAULT) == 0;
        snprintf(async->channel, sizeof async->channel, "outboxd%s%s", is_default ? "" : "_",
                 is_default ? "" : name.schema);
        pool->outbox_count++;
        pool->must_subscribe = true;
    } else {
        pool->general = async;
    }
    turns_review(async);
    return async;
}

bool async_db_is_up(const struct async_db *async)
{
    return async->state == USER_UP;
}

void async_db_stop(struct async_db *async)
{
    struct db_pool *pool = async->pool;
    struct error error;
    error_set(&error, ERROR_UNAVAILABLE, "the publisher is stopping");
    pool->must_subscribe |= async->state != USER_STOPPED;
    async->state = USER_STOPPED;
    event_del(async->retry);
    fail_calls(async, &error);
}

bool async_db_is_busy(const struct async_db *async)
{
    return async->link != NULL || !STAILQ_EMPTY(&async->calls);
}

void async_db_free(struct async_db *async)
{
    struct db_pool *pool = async->pool;
    async_db_stop(async);
    TAILQ_REMOVE(&pool->users, async, member);
    pool->outbox_count -= is_outbox(async);
    pool->general = pool->general != async ? pool->general : NULL;
    event_free(async->refuse);
    event_free(async->retry);
    free(async);
}
