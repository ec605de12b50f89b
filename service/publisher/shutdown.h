/* How the process ends. Each state has a deadline, and skipping any of them loses nothing. Only shutdown.c
 * changes the state; other files read it. */
#pragma once

#include "outboxd/base/error.h"

#include <stdint.h>

struct publisher;

enum shutdown_state {
    SHUTDOWN_NONE,
    SHUTDOWN_DRAINING, /* optional: sending what was committed before it began */
    SHUTDOWN_SETTLING, /* waiting for the last replies and marks */
    SHUTDOWN_LEAVING,  /* handing the lanes back */
    SHUTDOWN_CLOSING,  /* waiting for tasks */
};

struct shutdown {
    enum shutdown_state state;
    int64_t deadline_ms;
    bool signalled;
    struct error outcome;
    struct error unserved; /* why some outbox that matches is left out, which fails a drain */
    struct event *signals[2];
};

/* One outbox's part in a drain. */
struct drain {
    int64_t upto; /* the last position that must be sent, or -1 until it is known */
    int64_t ask_ms;
    enum {
        DRAIN_IDLE,
        DRAIN_ASKING,
        DRAIN_ASKING_OUTDATED /* a signal has begun a new drain, so the answer is ignored */
    } query;
    uint64_t session; /* in which it asked */
    bool was_empty, ended;
};

void shutdown_open(struct publisher *publisher);
int64_t shutdown_step(struct publisher *publisher, int64_t now_ms);
