/* The connections of a pool. */
#include "pool.h"

#include "wire.h"

#include <stdlib.h>

enum {
    RETRY_FIRST_MS = 100,
    RETRY_MOST_MS = 2000,
    CROWDED_MS = 5000,
    /* After this long in a statement, the link that listens no longer counts as hearing. */
    LATE_MS = 40,
    UNUSED_MS = 30000,
    /* A link for whatever has waited gathers the plans of every schema, and closing it frees them. */
    OVERFLOW_LIFE_MS = 60000,
    OVERFLOW_UNUSED_MS = 500,
};

static bool is_first(const struct link *link)
{
    return link == &link->pool->links[LINK_FOR_QUICK];
}

int64_t pool_pause_ms(int *failures)
{
    int64_t pause_ms = clock_backoff_ms(*failures, RETRY_FIRST_MS, RETRY_MOST_MS);
    *failures = MIN_OF(*failures + 1, 20);
    return pause_ms;
}

static void close_work(void *db)
{
    db_close(db);
}

static void close_done(void *closed)
{
    (void)closed;
}

static void leave_loop(struct link *link)
{
    if (link->readable != NULL) {
        event_free(link->readable);
        event_free(link->writable);
    }
    link->readable = link->writable = NULL;
    event_del(link->timer);
}

static void part(struct link *link)
{
    if (link->user != NULL)
        link->user->link = NULL;
    link->user = NULL;
}

static void link_close(struct link *link)
{
    leave_loop(link);
    part(link);
    if (link->db != NULL && db_give_up(link->db))
        task_start(link->pool->tasks, TASK_CONNECTION, close_work, close_done, link->db);
    else
        db_close(link->db);
    link->db = NULL;
    link->state = LINK_CLOSED;
}

/* One that a task has is closed when it comes back. */
static void close_all(struct db_pool *pool)
{
    pool->generation++;
    for (struct link *link = pool->links; link < pool->links + COUNT_OF(pool->links); link++) {
        if (link->state == LINK_IDLE || link->state == LINK_BUSY)
            link_close(link);
    }
}

void pool_fail(struct db_pool *pool, const struct error *reason)
{
    if (pool->state > POOL_UP)
        return;
    pool->state = POOL_RESTING;
    pool->crowded_until_ms = 0;
    close_all(pool);
    timer_start_ms(pool->retry, pool_pause_ms(&pool->failures));
    struct async_db *async;
    TAILQ_FOREACH (async, &pool->users, member)
        user_fail(async, reason);
}

static void become_idle(struct link *link)
{
    link->state = LINK_IDLE;
    link->late = link->subscribing = false;
    bool worn =
        link == &link->pool->links[LINK_FOR_SLOW] && clock_now_ms() - link->opened_ms >= OVERFLOW_LIFE_MS;
    if (is_first(link))
        event_del(link->timer);
    else
        timer_start_ms(link->timer, worn ? OVERFLOW_UNUSED_MS : UNUSED_MS);
}

/* What was notified before the LISTEN is lost. */
static void end_subscription(struct db_pool *pool, bool succeeded)
{
    pool->can_listen = succeeded;
    if (pool->general != NULL)
        user_notify(pool->general);
}

static void pump(struct link *link)
{
    struct error error = {0};
    struct rows *rows;
    enum db_progress progress = db_pump(link->db, &rows, &error);
    if (progress == DB_WANT_WRITE)
        event_add(link->writable, NULL);
    if (progress != DB_DONE)
        return;
    if (db_is_broken(link->db)) {
        pool_fail(link->pool, &error);
        return;
    }
    struct async_db *async = link->user;
    link->pool->answered_us = clock_now_us();
    if (link->subscribing)
        end_subscription(link->pool, rows != NULL);
    become_idle(link);
    part(link);
    if (async == NULL) {
        rows_free(rows);
        return;
    }
    if (STAILQ_FIRST(&async->calls)->done != NULL)
        async->cost_us = (3 * async->cost_us + link->pool->answered_us - link->sent_us) / 4;
    user_answered(async, rows, &error);
}

static void take_notifications(struct link *link)
{
    char channel[sizeof link->user->channel];
    while ((link->state == LINK_IDLE || link->state == LINK_BUSY) &&
           db_take_notification(link->db, channel, sizeof channel)) {
        struct async_db *async;
        TAILQ_FOREACH (async, &link->pool->users, member) {
            if (strcmp(async->channel, channel) == 0)
                user_notify(async);
        }
    }
}

static void on_socket(evutil_socket_t socket, short what, void *argument)
{
    (void)socket, (void)what;
    struct link *link = argument;
    struct error error;
    if (link->state == LINK_BUSY)
        pump(link);
    else if (!db_check_idle(link->db, &error))
        pool_fail(link->pool, &error);
    take_notifications(link);
    turns_give(link->pool);
}

/* If other links have answered meanwhile, the fault is this user's, and not the server's. */
static void give_up_statement(struct link *link)
{
    struct db_pool *pool = link->pool;
    struct async_db *async = link->user;
    struct error error;
    db_fail_late(link->db, pool->config->timeout_ms, &error);
    if (pool->answered_us < link->sent_us + pool->config->timeout_ms * 1000 / 2) {
        pool_fail(pool, &error);
        return;
    }
    link_close(link);
    if (async != NULL)
        user_fail(async, &error);
}

static void on_timer(evutil_socket_t socket, short what, void *argument)
{
    (void)socket, (void)what;
    struct link *link = argument;
    struct db_pool *pool = link->pool;
    if (link->state == LINK_IDLE) {
        link_close(link);
    } else if (link->late) {
        give_up_statement(link);
    } else {
        link->late = true;
        timer_start_ms(link->timer, pool->config->timeout_ms - LATE_MS);
        if (is_first(link) && pool->general != NULL)
            user_notify(pool->general);
    }
    turns_give(pool);
}

/* False if the pool has given its links up since the task took this one. */
static bool come_back(struct link *link)
{
    if (link->generation != link->pool->generation || link->db == NULL || db_is_broken(link->db)) {
        link_close(link);
        return false;
    }
    db_set_timeout(link->db, link->pool->config->timeout_ms);
    db_hide_values(link->db);
    link->readable = event_new(link->pool->base, db_socket(link->db), EV_READ | EV_PERSIST, on_socket, link);
    link->writable = event_new(link->pool->base, db_socket(link->db), EV_WRITE, on_socket, link);
    event_add(link->readable, NULL);
    become_idle(link);
    return true;
}

static void open_work(void *argument)
{
    struct link *link = argument;
    link->db = db_connect(link->pool->config, &link->error);
    if (link->db != NULL && is_first(link) && !db_can_listen(link->db, &link->can_listen, &link->error)) {
        db_close(link->db);
        link->db = NULL;
    }
}

static bool has_other_link(const struct db_pool *pool)
{
    for (size_t i = LINK_FOR_QUICK + 1; i < COUNT_OF(pool->links); i++) {
        if (pool->links[i].state >= LINK_IDLE)
            return pool->state == POOL_UP;
    }
    return false;
}

static void open_done(void *argument)
{
    struct link *link = argument;
    struct db_pool *pool = link->pool;
    bool current = link->generation == pool->generation;
    bool opened = come_back(link);
    if (opened && is_first(link)) {
        pool->state = POOL_UP;
        pool->can_listen = link->can_listen;
        pool->must_subscribe = true;
    } else if (!opened && current && is_first(link) && !has_other_link(pool)) {
        pool_fail(pool, &link->error);
    } else if (!opened && current) {
        log_warn("%s. The outboxes take turns on the connections that there are", link->error.text);
        pool->crowded_until_ms = clock_now_ms() + CROWDED_MS;
    }
    turns_give(pool);
}

void link_open(struct link *link)
{
    struct outbox_name before =
        log_set_outbox((struct outbox_name){.database = link->pool->config->database});
    link->state = LINK_OPENING;
    link->opened_ms = clock_now_ms();
    link->generation = link->pool->generation;
    task_start(link->pool->tasks, TASK_CONNECTION, open_work, open_done, link);
    log_set_outbox(before);
}

static void prepare_work(void *argument)
{
    struct link *link = argument;
    db_show_values(link->db);
    link->succeeded = link->user->hooks.prepare(link->user->hooks.argument, link->db, &link->error);
}

static void prepare_done(void *argument)
{
    struct link *link = argument;
    struct db_pool *pool = link->pool;
    struct async_db *async = link->user;
    bool current = link->generation == pool->generation;
    part(link);
    bool usable = come_back(link);
    if (!current || async->state != USER_UNPREPARED)
        turns_review(async);
    else if (link->succeeded && usable)
        user_prepared(async);
    else if (pool->shared && (usable || !is_first(link)))
        user_fail(async, &link->error);
    else
        pool_fail(pool, &link->error);
    take_notifications(link);
    turns_give(pool);
}

/* With `params` it is one statement, and else a script. */
static void send_sql(struct link *link, const char *sql, const struct params *params)
{
    struct error error;
    link->state = LINK_BUSY;
    link->sent_us = clock_now_us();
    timer_start_ms(link->timer, LATE_MS);
    if (params != NULL ? db_send(link->db, sql, params, DB_BINARY, &error)
                       : db_send_script(link->db, sql, &error))
        pump(link);
    else
        pool_fail(link->pool, &error);
    take_notifications(link);
}

static void send_call(struct link *link, struct call *call)
{
    call->first_try_ms = call->first_try_ms != 0 ? call->first_try_ms : clock_now_ms();
    send_sql(link, call->sql.data, &call->params);
}

/* It is one transaction, so a channel that stays misses nothing. */
void link_subscribe(struct link *link)
{
    struct buffer sql = {0};
    buffer_add_text(&sql, "UNLISTEN *");
    const struct async_db *async;
    TAILQ_FOREACH (async, &link->pool->users, member) {
        if (async->channel[0] != '\0' && async->state != USER_STOPPED)
            buffer_printf(&sql, "; LISTEN %s", async->channel);
    }
    link->pool->must_subscribe = false;
    link->subscribing = true;
    send_sql(link, sql.data, NULL);
    buffer_free(&sql);
}

void link_run(struct link *link, struct async_db *async)
{
    link->user = async;
    async->link = link;
    turns_review(async);
    db_use_schema(link->db, async->name.schema);
    if (async->state != USER_UNPREPARED) {
        send_call(link, STAILQ_FIRST(&async->calls));
    } else if (async->hooks.prepare == NULL) {
        part(link);
        user_prepared(async);
    } else {
        struct outbox_name before = log_set_outbox(async->name);
        leave_loop(link);
        link->state = LINK_LENT;
        link->generation = link->pool->generation;
        task_start(link->pool->tasks, TASK_CONNECTION, prepare_work, prepare_done, link);
        log_set_outbox(before);
    }
}

static void on_kick(evutil_socket_t socket, short what, void *pool)
{
    (void)socket, (void)what;
    turns_give(pool);
}

static void on_retry(evutil_socket_t socket, short what, void *argument)
{
    (void)socket, (void)what;
    struct db_pool *pool = argument;
    pool->state = POOL_CONNECTING;
    turns_give(pool);
}

struct db_pool *db_pool_open(struct event_base *base, struct task_pool *tasks, const struct db_config *config,
                             bool shared)
{
    struct db_pool *pool = memory_zeroed(1, sizeof *pool);
    *pool = (struct db_pool){.base = base, .tasks = tasks, .config = config, .shared = shared};
    TAILQ_INIT(&pool->users);
    TAILQ_INIT(&pool->waiting);
    pool->kick = evtimer_new(base, on_kick, pool);
    pool->retry = evtimer_new(base, on_retry, pool);
    for (struct link *link = pool->links; link < pool->links + COUNT_OF(pool->links); link++)
        *link = (struct link){.pool = pool, .timer = evtimer_new(base, on_timer, link)};
    return pool;
}

bool db_pool_hears(const struct db_pool *pool)
{
    return pool->links[0].state == LINK_IDLE || (pool->links[0].state == LINK_BUSY && !pool->links[0].late);
}

void db_pool_stop(struct db_pool *pool)
{
    pool->state = POOL_STOPPED;
    event_del(pool->retry);
    close_all(pool);
}

bool db_pool_is_busy(const struct db_pool *pool)
{
    for (size_t i = 0; i < COUNT_OF(pool->links); i++) {
        if (pool->links[i].state != LINK_CLOSED)
            return true;
    }
    return false;
}

void db_pool_free(struct db_pool *pool)
{
    for (size_t i = 0; i < COUNT_OF(pool->links); i++)
        event_free(pool->links[i].timer);
    event_free(pool->kick);
    event_free(pool->retry);
    free(pool);
}
