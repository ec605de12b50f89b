/* An outbox's counters and gauges in this process. Only the loop touches them, and the publisher only writes.
 */
#pragma once

#include "outboxd/base/outbox_name.h"

#include <stdbool.h>
#include <stdint.h>

enum fault_kind {
    FAULT_DATABASE,    /* a failed connection or statement */
    FAULT_NATS,        /* a failed or lost connection */
    FAULT_STREAM,      /* a stream could not be checked, created or read back */
    FAULT_REJECTED,    /* an event was parked */
    FAULT_UNAVAILABLE, /* a send must be retried later */
    FAULT_TIMEOUT,     /* a send got no answer */
    FAULT_LEASE,       /* lanes were lost without being handed over */
    FAULT_JOB,         /* background work, such as pruning, failed */
    FAULT_KINDS,
};

/* The upper bounds of the delay histogram's buckets; one more bucket takes the rest. */
#define STATS_DELAY_BOUNDS_US                                                                                \
    {                                                                                                        \
        1000, 2500, 5000, 10000, 25000, 50000, 100000, 250000, 500000, 1000000, 2500000, 10000000, 60000000, \
            600000000                                                                                        \
    }
#define STATS_DELAY_BUCKETS 15

struct stats {
    struct outbox_name name;
    int64_t sent;       /* acknowledged deliveries, duplicates among them */
    int64_t duplicates; /* the broker had the message already */
    int64_t recovered;  /* found by read-back, and so not sent again */
    int64_t faults[FAULT_KINDS];
    int64_t stream_losses; /* that this publisher was the first to notice */
    int64_t epochs_started;
    /* From created_at to the acknowledgement, of first deliveries. Not cumulative. */
    int64_t delay_buckets[STATS_DELAY_BUCKETS];
    int64_t delay_sum_us;

    bool database_up; /* connected, to a schema that this binary can serve */
    bool nats_up;
    const char *unready; /* why it cannot get events stored even with both up, or NULL */
    int in_doubt;        /* 1 while the database may be a copy, so nothing is sent */
    int epoch;           /* 0 until known */
    int lanes_held;
    int in_flight;
    int streams_down; /* in use, and not to be sent to now; the halted ones among them */
    int streams_halted;
};

/* What a process that serves patterns knows apart from its outboxes. */
struct process_stats {
    bool many;
    bool database_up; /* it can look for outboxes */
    bool nats_up;
};
