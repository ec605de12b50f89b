/* The last five minutes, second by second, so that the page's charts are full when it opens. */
#pragma once

#include "outboxd/contract/stats.h"

#include <cjson/cJSON.h>
#include <stddef.h>

#define HISTORY_POINTS 300

/* A zeroed struct is empty. */
struct history {
    struct history_point {
        int64_t at_ms;
        double rate;
        int64_t backlog; /* these are -1 when unknown */
        int64_t median_us;
        int64_t p99_us;
    } points[HISTORY_POINTS];
    size_t recorded;
    int64_t previous_ms; /* 0 before the first call, which only takes the counters */
    struct stats previous;
};

void history_record(struct history *history, int64_t now_ms, const struct stats *stats, int64_t backlog);
/* Oldest first: [age_seconds, events a second, backlog, median and 99th percentile of the delay in
 * seconds], with null for the unknown. The caller frees it. */
cJSON *history_to_json(const struct history *history, int64_t now_ms);
