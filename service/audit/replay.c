#include "outboxd/replay.h"

#include "outboxd/clock.h"

enum {
    /* outbox.replay() wakes the chore, so this is only a safeguard. */
    IDLE_MS = 10000,
    FIRST_WAIT_MS = 8,
    LONGEST_WAIT_MS = 500,
    /* So many waits take each doubling, since a batch needs a few of the shortest. */
    WAITS_PER_DOUBLING = 4,
    WAITS_MAX = 64,
};

static bool step(struct chore_run *run)
{
    struct replay_pace *pace = run->argument;
    struct rows *rows = link_ask(run->link, "SELECT outbox._replay_step()", NULL, &run->error);
    if (rows == NULL) {
        run->pause_ms = 1000;
        return false;
    }
    const char *outcome = rows_text(rows, 0, 0);
    if (strcmp(outcome, "waiting") == 0) {
        run->pause_ms = clock_backoff_ms(pace->waits / WAITS_PER_DOUBLING, FIRST_WAIT_MS, LONGEST_WAIT_MS);
        pace->waits += pace->waits < WAITS_MAX;
    } else {
        pace->waits = 0;
        if (strcmp(outcome, "moved") == 0)
            run->pause_ms = 0;
    }
    rows_free(rows);
    return true;
}

const struct chore replay_chore = {
    .name = "replay", .scope = CHORE_LEADER, .pause_ms = IDLE_MS, .work = step};
