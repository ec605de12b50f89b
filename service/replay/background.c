#include "outboxd/replay/replay.h"

#include "outboxd/base/clock.h"
#include "outboxd/store/replay.h"

enum {
    /* A new replay starts the job at once, so this is only a safeguard. */
    IDLE_MS = 10000,
    RETRY_MS = 1000,
    FIRST_WAIT_MS = 8,
    LONGEST_WAIT_MS = 500,
    /* A batch usually goes out within a few of the shortest waits, so they grow slowly. */
    WAITS_PER_DOUBLING = 4,
    WAITS_MAX = 64,
};

static bool step(struct job_run *run)
{
    struct replay_pace *pace = run->argument;
    struct buffer outcome = {0};
    bool stepped = store_replay_step(store_on_async(run->async), &outcome, &run->error);
    if (!stepped) {
        run->pause_ms = RETRY_MS;
    } else if (strcmp(outcome.data, "waiting") == 0) {
        run->pause_ms = clock_backoff_ms(pace->waits / WAITS_PER_DOUBLING, FIRST_WAIT_MS, LONGEST_WAIT_MS);
        pace->waits += pace->waits < WAITS_MAX;
    } else {
        pace->waits = 0;
        if (strcmp(outcome.data, "moved") == 0)
            run->pause_ms = 0;
    }
    buffer_free(&outcome);
    return stepped;
}

const struct job_kind replay_job = {.name = "replay", .scope = JOB_LEADER, .pause_ms = IDLE_MS, .work = step};
