/* The calls of `outboxd erase`. The caller frees the members of each result, also after a failure. */
#pragma once

#include "outboxd/format/message.h"
#include "outboxd/store/store.h"

struct erase_scope {
    struct store store;
    const char *aggregate_type, *aggregate_id, *reason;
    int64_t through; /* the last number that is erased; -1 before the first round */
};

/* One of the aggregate's messages. With unreadable headers, its identity is zero. */
struct copy {
    size_t target; /* the caller's number for its stream */
    int stream, is_marker;
    int64_t stream_seq;
    struct message_identity identity;
    struct buffer event_type, key_body, subject_headers;
};

struct erase_start {
    cJSON *sources, *used;
    bool pruned;
};

struct erase_round {
    int64_t redacted, queued;
    struct buffer began_at, doomed;
};

struct erase_progress {
    int64_t queued;
    bool served, held, parked;
    struct buffer last_error;
};

bool store_erase_begin(const struct erase_scope *scope, struct erase_start *start, struct error *error);
/* `round` is the previous one, or zeroed. Sets scope->through. */
bool store_erase_round(struct erase_scope *scope, const struct copy *copies, size_t count,
                       struct erase_round *round, struct error *error);
bool store_erase_progress(const struct erase_scope *scope, struct erase_progress *progress,
                          struct error *error);
bool store_erase_finish(const struct erase_scope *scope, int64_t deleted, struct error *error);
