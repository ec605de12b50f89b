/* A background job, such as pruning. It runs on a task, one run at a time, and
 * may block. It shares its outbox's one database connection through link_ask, so events wait
 * while one of its statements runs: keep each to a few milliseconds. */
#pragma once

#include "outboxd/broker.h"
#include "outboxd/link.h"

struct chore_run {
    void *argument;
    struct link *link;
    struct broker *broker; /* NULL while NATS is down */
    /* The job may shorten this for the next run, to 0 while it has more to do. */
    int64_t pause_ms;
    struct error error; /* logged by the publisher if `work` returns false */
};

enum chore_scope {
    CHORE_LEADER,  /* only the owner of lane 0, which is one publisher but for a moment in a takeover */
    CHORE_HOLDERS, /* every publisher that owns a lane, and all while the database may be a copy */
};

struct chore {
    const char *name; /* for the log */
    enum chore_scope scope;
    /* Between runs. It also runs at once when the publisher comes into scope, and after
     * outbox._raise_revision(). */
    int64_t pause_ms;
    bool (*work)(struct chore_run *run);
    /* On the loop, after each run. May be NULL. */
    void (*done)(void *argument, bool succeeded);
};
