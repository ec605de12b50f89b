/* The publisher's one connection to PostgreSQL, on the loop. It connects on a task, for ever, and
 * runs calls one at a time in the order made. Each caller keeps at most one under way, which
 * bounds the queue. */
#pragma once

#include "outboxd/db.h"
#include "outboxd/task.h"

struct link;

/* `rows` is NULL on failure. It is freed when the function returns. */
typedef void link_done(void *argument, const struct rows *rows, const struct error *error);

struct link_hooks {
    /* On the connecting task, with the new connection. False counts as a failure to connect. */
    bool (*prepare)(void *argument, struct db *db, struct error *error);
    void (*up)(void *argument, bool listening);
    /* A notification has come on the channel that `prepare` listened on. */
    void (*notified)(void *argument);
    /* After every failed attempt too. Calls under way have failed by then. */
    void (*down)(void *argument, const struct error *error);
    void *argument;
};

/* `config` must outlive the link. */
struct link *link_open(struct event_base *base, struct task_pool *pool, const struct db_config *config,
                       const struct link_hooks *hooks);
bool link_is_up(const struct link *link);
/* Queues a statement, with results in binary form. Takes over `params`, which may be NULL.
 * `done` is called exactly once, and never before this returns. */
void link_call(struct link *link, const char *sql, struct params *params, link_done *done, void *argument);
/* From a task: makes the call through the loop and waits. The caller frees the result. */
struct rows *link_ask(struct link *link, const char *sql, struct params *params, struct error *error);
/* The same, like db_query_json. */
cJSON *link_ask_json(struct link *link, const char *sql, struct params *params, struct error *error);
/* Gives up this connection, and connects again after a pause that grows until link_mark_healthy. */
void link_reset(struct link *link, const struct error *reason);
void link_mark_healthy(struct link *link);
/* Disconnects for good: every call fails from now on. A task cancels the statement under way. */
void link_stop(struct link *link);
/* After link_stop, when no task is running. */
void link_free(struct link *link);
