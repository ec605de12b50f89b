/* One round of finding out whether this database is the outbox's only home. It blocks, and runs on a task.
 *
 * A snapshot of a database cannot be told from a failover, except that the original is still alive. So after
 * each start of the server, and before anything is sent, a publisher asks over NATS whether another database
 * serves this source. It then reads the end of each stream for events that the database has forgotten. */
#pragma once

#include "outboxd/format/topology.h"
#include "outboxd/nats/channel.h"
#include "outboxd/store/publisher.h"

#include <stdatomic.h>

struct home_check {
    /* Set by the loop. */
    struct store store;
    struct broker *broker;
    struct channel *channel; /* NULL if the NATS user may not use it */
    int64_t boot;
    bool ask;       /* else it only answers, and judges answers that have come */
    bool whole;     /* the check after a start of the server */
    bool impatient; /* a stream that fails must no longer delay those that answer */
    char *source, *source_header;
    struct home_stream {
        int id;
        char *name;
    } streams[TOPOLOGY_STREAMS_MAX];
    size_t stream_count;
    atomic_bool cancelled;

    /* Set by the task. */
    struct error error;
    bool changed; /* the home's state or the epoch */
    bool new_epoch;
};

/* False if it must be repeated, with the reason in `error`. */
bool home_check_run(struct home_check *check);
