/* The publisher's part in a replay. See docs/replay.md. */
#pragma once

#include "outboxd/contract/background_job.h"

/* Feeds unfinished replays into the queue. Its argument is a zeroed replay_pace. */
extern const struct job_kind replay_job;

struct replay_pace {
    int waits; /* steps in a row that found the last batch still going out */
};
