/* The publisher's one connection to PostgreSQL, on the loop. It connects on a task, for ever, and
 * runs calls one at a time in the order made. Each caller keeps at most one under way, which
 * bounds the queue. */
#pragma once

#include "outboxd/base/task.h"
#include "outboxd/pg/db.h"

struct async_db;

/* `rows` is NULL on failure. It is freed when the function returns. */
typedef void async_db_done(void *argument, const struct rows *rows, const struct error *error);

struct async_db_hooks {
    /* On the connecting task, with the new connection. False counts as a failure to connect. */
    bool (*prepare)(void *argument, struct db *db, struct error *error);
    void (*up)(void *argument, bool listening);
    /* A notification has come on the channel that `prepare` listened on. */
    void (*notified)(void *argument);
    /* After every failed attempt too. Calls under way have failed by then. */
    void (*down)(void *argument, const struct error *error);
    void *argument;
};

/* `config` must outlive the connection. */
struct async_db *async_db_open(struct event_base *base, struct task_pool *pool,
                               const struct db_config *config, const struct async_db_hooks *hooks);
bool async_db_is_up(const struct async_db *async);
/* Queues a statement, with results in binary form. Takes over `params`, which may be NULL.
 * `done` is called exactly once, and never before this returns. */
void async_db_call(struct async_db *async, const char *sql, struct params *params, async_db_done *done,
                   void *argument);
/* From a task: makes the call through the loop and waits. The caller frees the result. */
struct rows *async_db_ask(struct async_db *async, const char *sql, struct params *params,
                          struct error *error);
/* Gives up this connection, and connects again after a pause that grows until async_db_mark_healthy. */
void async_db_reset(struct async_db *async, const struct error *reason);
void async_db_mark_healthy(struct async_db *async);
/* Disconnects for good: every call fails from now on. A task cancels the statement under way. */
void async_db_stop(struct async_db *async);
/* After async_db_stop, when no task is running. */
void async_db_free(struct async_db *async);
