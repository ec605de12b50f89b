/* What the files of verify share.
 *
 *   verify.c     a run, from its start to its record
 *   scan.c       reads one stream into ranges
 *   range.c      compares ranges with the database, on a thread of its own
 *   compacted.c  asks a compacted stream about the holes that the database cannot explain
 *   record.c     turns a message into the bytes that are compared
 *   resolve.c    --repair and --accept-loss
 *   report.c     the output */
#pragma once

#include "outboxd/nats/stream.h"
#include "outboxd/store/verify.h"
#include "outboxd/verify/record.h"
#include "outboxd/verify/verify.h"

/* The check of one stream. */
struct check {
    const struct topology_stream *stream;
    struct scope scope;
    char state[16]; /* in the database, as the check began */
    int64_t era;
    int64_t start_seq; /* the first sequence that --since selects */
    int64_t first_seq; /* the stream's ends, as the check began */
    int64_t last_seq;
    int64_t per_subject; /* 0 unless it is compacted */
    bool lost_end;       /* its highest receipt lies beyond its end, or another message has that sequence */
    int64_t messages;    /* that were read */
    int64_t ranges;
    int64_t ranges_inspected;
    struct tally tally;
    /* Why the stream could not be read, if `unread` has a kind, and how many deliveries that left. */
    struct error unread;
    int64_t unchecked;
};

struct run {
    struct scope scope;
    struct verify_start start;
    struct broker *broker;
    const struct verify_options *options;
    struct topology *topology;
    struct check *checks;
    size_t check_count;

    /* Sums over the streams. */
    struct tally tally;
    int64_t unchecked;
    bool any_unread;
    bool any_halted;
    int64_t open_findings; /* of any run, once this one is recorded */

    /* What --repair or --accept-loss did. */
    int64_t resolved;
    int64_t queued;
};

const char *run_stream_name(const struct run *run, int64_t id);
int64_t tally_findings(const struct tally *tally);
bool run_is_damaged(const struct run *run);
/* Whether it has neither --since nor an aggregate filter. */
bool run_is_whole(const struct run *run);
/* Whether a halted stream has all its messages again, as after a start on the wrong storage. */
bool run_found_regained(const struct run *run, const struct check *check);

/* These fail if the database does. A failure of NATS goes into check->unread. */
bool scan_stream(const struct run *run, struct check *check, struct error *error);
bool compacted_excuse(const struct run *run, struct check *check, struct error *error);

/* Has the database judge and remember up to which sequence max_msgs or max_bytes explain a missing front. */
bool expiry_note(struct store store, int stream, const struct stream_info *info, int64_t *through,
                 struct error *error);

/* A filter for these sources. Free it with filter_free. */
struct record_filter filter_make(const cJSON *sources, const char *aggregate_type, const char *aggregate_id);
void filter_free(struct record_filter *filter);
/* True, and restarts the wait, once *reported_ms is old enough for another line of progress. */
bool progress_is_due(int64_t *reported_ms);

bool resolve_run(struct run *run, struct error *error);
bool report_print(const struct run *run, struct error *error);

/* A range ends after so many messages of any source, or so many bytes of records. */
#define RANGE_MESSAGES 4096
#define RANGE_BYTES (2 << 20)

/* The wanted messages among a stream's sequences from first_seq to last_seq. */
struct range {
    int64_t first_seq;
    int64_t last_seq;
    struct buffer bytes;
    size_t count;
    struct record records[RANGE_MESSAGES];
    bool follows[RANGE_MESSAGES]; /* seen directly after its predecessor */
};

/* Takes ranges in order. Until comparer_finish, its thread has the run's connection to the database,
 * and the check's tally, counts of ranges and `unread`. */
struct comparer;

struct comparer *comparer_start(const struct run *run, struct check *check);
/* Waits for an empty range to fill. NULL once comparing has failed. */
struct range *comparer_take(struct comparer *comparer);
void comparer_give(struct comparer *comparer);
/* Waits for the rest, and frees it. */
bool comparer_finish(struct comparer *comparer, struct error *error);
