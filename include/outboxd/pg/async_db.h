/* The publisher's connections to one database, on the loop. A pool connects on tasks, for ever. Each of its
 * users, an async_db, has its calls run one at a time, those from the loop in the order made, and takes turns
 * with the others. Each caller keeps at most one call under way, which bounds the queues. */
#pragma once

#include "outboxd/base/outbox_name.h"
#include "outboxd/base/task.h"
#include "outboxd/pg/db.h"

#define DB_POOL_CONNECTIONS_MAX 4

struct db_pool;
struct async_db;

/* `config` must outlive the pool. Unless it is `shared`, it has one user and one connection, and the user's
 * failures close that. */
struct db_pool *db_pool_open(struct event_base *base, struct task_pool *tasks, const struct db_config *config,
                             bool shared);
/* Whether notifications come at once. They do not while the connection that listens is held up. */
bool db_pool_hears(const struct db_pool *pool);
/* Disconnects for good, after all users have stopped. Tasks cancel the statements under way. */
void db_pool_stop(struct db_pool *pool);
/* Whether a task is still connecting for it. */
bool db_pool_is_busy(const struct db_pool *pool);
/* After its users, when it is not busy. */
void db_pool_free(struct db_pool *pool);

/* `rows` is NULL on failure. It is freed when the function returns. */
typedef void async_db_done(void *argument, const struct rows *rows, const struct error *error);

struct async_db_hooks {
    /* For an outbox: on a task, with a connection to itself, each time before it comes up. False keeps it
     * down. NULL for the one user that serves the database as a whole. */
    bool (*prepare)(void *argument, struct db *db, struct error *error);
    void (*up)(void *argument, bool listening);
    /* A writer has notified. The database's user hears instead that notifications may be late or lost. */
    void (*notified)(void *argument);
    /* After every failed attempt too. Calls under way have failed by then. */
    void (*down)(void *argument, const struct error *error);
    void *argument;
};

/* The name gives the schema of its statements, and goes into the log from all that it calls back. */
struct async_db *async_db_open(struct db_pool *pool, struct outbox_name name,
                               const struct async_db_hooks *hooks);
bool async_db_is_up(const struct async_db *async);
/* Queues a SELECT that a WHERE can follow, with results in binary form. Takes over `params`, which may be
 * NULL. `done` is called exactly once, and never before this returns. It waits for a lock for half a second
 * at most. */
void async_db_call(struct async_db *async, const char *sql, struct params *params, async_db_done *done,
                   void *argument);
/* From a task: makes the call through the loop and waits. The caller frees the result. */
struct rows *async_db_ask(struct async_db *async, const char *sql, struct params *params,
                          struct error *error);
/* Goes down, and comes up again after a pause that grows until async_db_mark_healthy. */
void async_db_reset(struct async_db *async, const struct error *reason);
void async_db_mark_healthy(struct async_db *async);
/* For good: every call fails from now on. */
void async_db_stop(struct async_db *async);
/* Whether its `prepare` is running, or a call has yet to fail. */
bool async_db_is_busy(const struct async_db *async);
/* After async_db_stop, when no task uses it. */
void async_db_free(struct async_db *async);
