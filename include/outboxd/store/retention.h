/* The calls of pruning. The caller frees the JSON and the buffers of each result. */
#pragma once

#include "outboxd/store/store.h"

struct prune_plan {
    int64_t revision, last;
    bool forever;
    cJSON *hold_consumers, *streams;
};

enum step_result {
    STEP_PROGRESS,
    STEP_FRUITLESS, /* there is more to look at, but this step changed nothing */
    STEP_DONE,
    STEP_BUSY,
    STEP_STALE,
    STEP_FAILED,
};

bool store_prune_plan(struct store store, struct prune_plan *plan, struct error *error);

/* Records the untraced changes of the tracked tables that are due for a look. */
bool store_look_at_tables(struct store store, struct error *error);
bool store_prune_report(struct store store, int64_t revision, const cJSON *stream, const cJSON *consumers,
                        bool *more, struct error *error);
bool store_prune_floors(struct store store, int64_t revision, const cJSON *reported, struct buffer *floors,
                        struct error *error);
/* Moves the front on, or when `sweeping` comes back to the leftovers after the id *after. Unless busy or
 * stale, it sets that to the id up to which it looked, or to 0 at the end. *pruned may become NULL. */
enum step_result store_prune_step(struct store store, int64_t revision, const char *floors, bool sweeping,
                                  int64_t *after, cJSON **pruned, struct error *error);
/* Moves *after on, to 0 at the end. */
bool store_prune_preview(struct store store, const char *floors, int64_t *after, cJSON **aggregates,
                         struct error *error);
