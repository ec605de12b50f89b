/* The metrics, in Prometheus' text format. Each is declared once, in a table in metrics.c. */
#pragma once

#include "outboxd/base/buffer.h"
#include "outboxd/contract/stats.h"

#include <cjson/cJSON.h>

/* Figures from the database that are older than this are left out. */
#define METRICS_STALE_MS 30000

struct metrics_input {
    const struct stats *stats;
    const cJSON *status; /* the last outbox.status(), or NULL */
    int64_t status_age_ms;
    int64_t started_wall_us;
    int64_t grace_ms; /* beyond METRICS_STALE_MS, where figures are read seldom */
};

void metrics_print(const struct metrics_input *input, struct buffer *out);
/* For a process that serves patterns. Each outbox's series carry its name as labels. */
void metrics_print_many(const struct metrics_input *outboxes, size_t count, int64_t started_wall_us,
                        struct buffer *out);
/* Only those that every command has: the version, the start time, CPU and memory. */
void metrics_print_process(int64_t started_wall_us, struct buffer *out);
/* Adds a label's value, escaped and in quotes. */
void metrics_add_label_value(struct buffer *out, const char *text);
/* The delay below which `share` of the counted events lie, interpolated within its bucket; -1 for none. */
int64_t metrics_quantile_us(const int64_t buckets[STATS_DELAY_BUCKETS], double share);
