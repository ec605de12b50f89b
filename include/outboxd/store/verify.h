/* The calls of `outboxd verify`. Where the SQL function takes one bounded batch, the function here repeats it
 * to the end, unless it says otherwise. */
#pragma once

#include "outboxd/base/text.h"
#include "outboxd/store/store.h"

/* What became of a message or a receipt. The SQL functions use the same names. */
enum verdict {
    VERDICT_VERIFIED,
    /* Findings. */
    VERDICT_MISSING,
    VERDICT_DUPLICATED,
    VERDICT_OUT_OF_ORDER,
    VERDICT_ALTERED,
    VERDICT_UNKNOWN,
    VERDICT_UNERASED,
    /* No fault, and not verified either. */
    VERDICT_IN_FLIGHT,
    VERDICT_OTHER_SOURCE,
    VERDICT_PRUNED,
    VERDICT_REDACTED,
    VERDICT_EXPIRED,
    VERDICT_COMPACTED,
    VERDICT_RETIRED,
    VERDICT_RESOLVED,
    VERDICT_GIVEN_UP,
    VERDICTS,
};

#define VERDICT_FIRST_FINDING VERDICT_MISSING
#define VERDICT_FIRST_EXCUSE VERDICT_IN_FLIGHT
extern const char *const verdict_names[VERDICTS];

/* Calls add to it. */
struct tally {
    int64_t of[VERDICTS];
};

/* What a call is about: a run, or one stream in it. */
struct scope {
    struct store store;
    const char *run;
    int stream; /* 0 for the whole run */
};

/* The caller frees the members of these two, also after a failure. */
struct verify_start {
    struct buffer run;
    int64_t pending;
    cJSON *abandoned;
};

struct verify_stream {
    struct buffer state;
    int64_t era, start;
    bool open;
    cJSON *top, *sources;
};

struct verify_message {
    int64_t stream_seq, aggregate_seq, created_us;
    int generation, is_marker;
    uint8_t event_id[UUID_BYTES], digest[32];
    const char *aggregate_type, *aggregate_id; /* any bytes */
    size_t type_length, id_length;
};

struct verify_limits {
    int64_t stream_first, stream_last, max_age_ms, pushed_out, per_subject;
};

struct verify_usage {
    int64_t first_seq, last_seq, messages, bytes, max_msgs, max_bytes;
    bool batches;
};

struct verify_outcome {
    int64_t stream, first_seq, start_seq, unchecked;
};

struct verify_resolution {
    int64_t reached, resolved, queued;
};

struct finding {
    int64_t id, stream, generation, aggregate_seq;
    int64_t stream_seq; /* 0 for none */
    enum verdict kind;
    char event_id[UUID_TEXT_SIZE];
    const char *aggregate_type, *aggregate_id; /* an unknown message's may hold any bytes */
    const char *event_type;                    /* NULL if the event is not kept */
    const char *subject_headers;               /* as JSON, or NULL */
};

struct findings {
    struct finding *items;
    int count;
    bool failed;
    int64_t passed;
    struct rows *rows;
};

/* Replaces a page, zeroed at first, by the next. False at the end, and on failure. */
bool store_verify_findings(struct scope scope, struct findings *page, struct error *error);
/* Frees the page. False if reading it has failed. */
bool store_end_findings(struct findings *page);

bool store_verify_begin(struct store store, const char *since, const char *aggregate_type,
                        const char *aggregate_id, struct verify_start *start, struct error *error);
bool store_verify_unaccounted(struct scope scope, struct error *error);
bool store_verify_stream(struct scope scope, struct verify_stream *stream, struct error *error);
bool store_verify_checksum(struct scope scope, int64_t first_seq, int64_t last_seq, int most, int64_t *count,
                           struct buffer *checksum, struct error *error);
bool store_verify_messages(struct scope scope, const struct verify_message *messages, size_t count,
                           struct tally *tally, struct error *error);
bool store_verify_receipts(struct scope scope, int64_t first_seq, int64_t last_seq,
                           const struct verify_message *messages, size_t count, struct verify_limits limits,
                           struct tally *tally, struct error *error);
bool store_verify_order(struct scope scope, const struct verify_message *messages, size_t count,
                        struct error *error);
bool store_verify_expired(struct store store, int stream, struct verify_usage usage, int64_t *through,
                          struct error *error);
bool store_verify_judge(struct scope scope, struct tally *tally, struct error *error);
bool store_verify_excuse(struct scope scope, struct store_column ids, int64_t *in_order, struct error *error);
bool store_verify_count(struct scope scope, int64_t first_seq, int64_t *count, struct error *error);
bool store_verify_given_up(struct scope scope, int64_t *count, struct error *error);
bool store_verify_carry(struct scope scope, int64_t start_seq, int64_t stream_first, struct tally *tally,
                        struct error *error);
bool store_verify_finish(struct scope scope, int64_t verified, const struct verify_outcome *streams,
                         size_t count, int64_t *open, struct error *error);
bool store_verify_discard(struct scope scope, struct error *error);

bool store_require_home(struct store store, struct error *error);
bool store_require_nats(struct store store, const char *address, const char *server, struct error *error);
/* With `regained`, the call is _verify_regained. */
bool store_verify_halt(struct scope scope, bool regained, int64_t era, int64_t stream_last,
                       struct error *error);
/* One batch, after batch->reached. */
bool store_verify_resolve(struct scope scope, bool resend, struct verify_resolution *batch,
                          struct error *error);
bool store_resolve_loss(struct store store, const char *stream, bool resend, struct error *error);
bool store_verify_close(struct scope scope, struct store_column ids, struct error *error);
bool store_verify_settled(struct scope scope, int64_t *open, struct error *error);
