/* A background job, such as pruning. It runs on a task, one run at a time, and
 * may block. It takes turns with its outbox's own statements through async_db_ask, so events wait
 * while one of its statements runs: keep each to a few milliseconds. */
#pragma once

#include "outboxd/contract/stats.h"
#include "outboxd/nats/broker.h"
#include "outboxd/pg/async_db.h"

#define JOB_IDLE_PAUSE_MS 60000

struct job_run {
    void *argument;
    struct async_db *async;
    struct broker *broker; /* NULL while NATS is down */
    /* The job may shorten this for the next run, to 0 while it has more to do. */
    int64_t pause_ms;
    struct error error; /* logged by the publisher if `work` returns false */
};

enum job_scope {
    JOB_LEADER,      /* only the owner of lane 0, which is one publisher but for a moment in a takeover */
    JOB_LANE_OWNERS, /* every publisher that owns a lane, and all while the database may be a copy */
};

struct job_kind {
    const char *name; /* for the log */
    enum job_scope scope;
    /* Between runs. It also runs at once when the publisher comes into scope, and after
     * outbox._raise_revision(). An idle outbox among many pauses for up to JOB_IDLE_PAUSE_MS. */
    int64_t pause_ms;
    bool (*work)(struct job_run *run);
    /* On the loop, after each run. May be NULL. */
    void (*done)(void *argument, bool succeeded);
    /* On the loop: whether someone waits for it, so that it keeps its pace in an idle outbox. May be NULL. */
    bool (*is_awaited)(void *argument);
    /* On the loop, when an outbox comes and when it has gone. They may be NULL; see publisher_add_job. */
    void *(*open)(void *shared, const struct stats *stats);
    void (*close)(void *argument);
};
