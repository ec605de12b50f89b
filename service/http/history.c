#include "history.h"

#include "outboxd/base/memory.h"
#include "outboxd/http/metrics.h"

#include <math.h>

void history_record(struct history *history, int64_t now_ms, const struct stats *stats, int64_t backlog)
{
    if (history->previous_ms != 0 && now_ms > history->previous_ms) {
        int64_t delays[STATS_DELAY_BUCKETS];
        for (size_t i = 0; i < STATS_DELAY_BUCKETS; i++)
            delays[i] = stats->delay_buckets[i] - history->previous.delay_buckets[i];
        history->points[history->recorded++ % HISTORY_POINTS] = (struct history_point){
            .at_ms = now_ms,
            .rate = (double)(stats->sent - history->previous.sent) * 1e3 /
                    (double)(now_ms - history->previous_ms),
            .backlog = backlog,
            .median_us = metrics_quantile_us(delays, 0.5),
            .p99_us = metrics_quantile_us(delays, 0.99),
        };
    }
    history->previous_ms = now_ms;
    history->previous = *stats;
}

cJSON *history_to_json(const struct history *history, int64_t now_ms)
{
    cJSON *points = cJSON_CreateArray();
    for (size_t i = history->recorded - MIN_OF(history->recorded, HISTORY_POINTS); i < history->recorded;
         i++) {
        const struct history_point *point = &history->points[i % HISTORY_POINTS];
        const double values[] = {(double)(now_ms - point->at_ms) / 1e3, round(point->rate * 10) / 10,
                                 (double)point->backlog, (double)point->median_us / 1e6,
                                 (double)point->p99_us / 1e6};
        cJSON *row = cJSON_CreateArray();
        for (size_t column = 0; column < COUNT_OF(values); column++)
            cJSON_AddItemToArray(row, values[column] < 0 ? cJSON_CreateNull()
                                                         : cJSON_CreateNumber(values[column]));
        cJSON_AddItemToArray(points, row);
    }
    return points;
}
