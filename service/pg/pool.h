/* What the files of the pool share: async_db.c has its users, link.c its connections, and turns.c gives the
 * one to the other. */
#pragma once

#include "outboxd/base/clock.h"
#include "outboxd/base/log.h"
#include "outboxd/base/memory.h"
#include "outboxd/pg/async_db.h"

#include <event2/event.h>
#include <semaphore.h>
#include <sys/queue.h>

enum {
    /* It listens, and PostgreSQL holds notifications back during a statement. A lone outbox has only this
     * one. */
    LINK_FOR_QUICK,
    LINK_FOR_TASKS, /* their calls, and `prepare` */
    LINK_FOR_SLOW,  /* and for whatever has waited */
    LINK_FOR_BLOCKED,
};

struct call {
    STAILQ_ENTRY(call) next;
    struct async_db *async;
    struct buffer sql;
    struct params params;
    int64_t first_try_ms; /* or 0 */
    int overtaken;
    async_db_done *done;
    void *argument;
    /* For async_db_ask, which has no `done`: its caller owns the call, and takes the result. */
    sem_t answered;
    struct rows *rows;
    struct error *error;
};

STAILQ_HEAD(calls, call);

struct async_db {
    TAILQ_ENTRY(async_db) member, turn;
    struct db_pool *pool;
    struct outbox_name name;
    struct async_db_hooks hooks;
    char channel[64];
    enum {
        USER_RESTING, /* after a failure */
        USER_UNPREPARED,
        USER_UP,
        USER_STOPPED,
    } state;
    int failures;
    struct calls calls;
    struct link *link;        /* that runs its first call, or its `prepare` */
    int64_t waiting_since_us; /* for a link, or 0 */
    int64_t cost_us;          /* the average time of its recent calls from the loop */
    int64_t blocked_until_ms; /* it has lately met a lock, or failed */
    struct event *refuse, *retry;
};

struct link {
    struct db_pool *pool;
    enum {
        LINK_CLOSED,
        LINK_OPENING,
        LINK_IDLE,
        LINK_BUSY,
        LINK_LENT, /* to a task that prepares a user */
    } state;
    struct db *db;
    struct async_db *user; /* NULL if nobody waits for the statement any more */
    int64_t opened_ms, sent_us;
    bool late;
    bool subscribing;
    uint64_t generation; /* the pool's, when a task took the link */
    struct event *readable, *writable, *timer;
    /* The task's. */
    bool succeeded, can_listen;
    struct error error;
};

struct db_pool {
    struct event_base *base;
    struct task_pool *tasks;
    const struct db_config *config;
    bool shared, can_listen;
    bool must_subscribe; /* the first link does not listen to just the outboxes that there are */
    enum {
        POOL_CONNECTING,
        POOL_UP,
        POOL_RESTING,
        POOL_STOPPED,
    } state;
    uint64_t generation; /* rises when all links are given up */
    int failures;
    int64_t answered_us;      /* when a link last got a result */
    int64_t crowded_until_ms; /* a further link could not be opened */
    struct link links[DB_POOL_CONNECTIONS_MAX];
    TAILQ_HEAD(, async_db) users, waiting;
    int outbox_count;
    struct async_db *general; /* the user that is no outbox, or NULL */
    struct event *kick, *retry;
};

/* turns.c */
/* Puts the user in line, or takes it out, as its state and calls require. */
void turns_review(struct async_db *async);
void turns_give(struct db_pool *pool);

/* link.c */
void link_open(struct link *link);
/* Has the first link listen for every outbox. No user waits for that, since the link may be held up. */
void link_subscribe(struct link *link);
/* Runs the user's first call, or its `prepare`. */
void link_run(struct link *link, struct async_db *async);
/* Closes every link, and brings every user down. */
void pool_fail(struct db_pool *pool, const struct error *reason);
int64_t pool_pause_ms(int *failures);

/* async_db.c. Each may call back, and so change any state. */
void user_prepared(struct async_db *async);
/* Takes over `rows`. */
void user_answered(struct async_db *async, struct rows *rows, const struct error *error);
void user_notify(struct async_db *async);
void user_fail(struct async_db *async, const struct error *reason);
