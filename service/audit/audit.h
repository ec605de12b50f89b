/* What the files of verify share.
 *
 *   verify.c     a run, from its start to its record
 *   scan.c       reads one stream into ranges
 *   range.c      compares ranges with the database, on a thread of its own
 *   compacted.c  asks a compacted stream about the holes that the database cannot explain
 *   expiry.c     tells what a full stream has pushed out from what was purged
 *   resolve.c    --repair and --accept-loss
 *   report.c     the output */
#pragma once

#include "outboxd/record.h"
#include "outboxd/stream.h"
#include "outboxd/verify.h"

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

struct tally {
    int64_t of[VERDICTS];
};

/* The check of one stream. */
struct check {
    const struct topology_stream *stream;
    char state[16]; /* in the database, as the check began */
    int era;
    int64_t start_seq; /* where the scope begins */
    int64_t first_seq; /* the stream's ends, as the check began */
    int64_t last_seq;
    int64_t per_subject; /* 0 unless it is compacted */
    bool lost_end;       /* its highest receipt lies beyond its end, or has another message in its place */
    int64_t messages;    /* that were read */
    int64_t ranges;
    int64_t ranges_inspected;
    struct tally tally;
    /* Why the stream could not be read, if `unread` has a kind, and how many deliveries that left. */
    struct error unread;
    int64_t unchecked;
};

struct run {
    struct db *db;
    struct broker *broker;
    const struct verify_options *options;
    struct topology *topology;
    char id[UUID_TEXT_SIZE];
    struct check *checks;
    size_t check_count;

    /* Sums over the streams. */
    struct tally tally;
    int64_t pending;
    int64_t unchecked;
    bool any_unread;
    bool any_halted;
    int64_t open_findings; /* of any run, once this one is recorded */

    /* What --repair or --accept-loss did. */
    int64_t resolved;
    int64_t queued;
};

/* Starts the parameters of a call: the run's id, and the stream's unless `check` is NULL. */
struct params run_params(const struct run *run, const struct check *check);
/* Runs a statement that returns verdicts with counts, and adds them up. *reached gets the count of
 * the row `reached`, if there is one. */
bool run_tally(const struct run *run, const char *sql, struct params *params, struct tally *tally,
               int64_t *reached, struct error *error);
bool run_discard(const struct run *run, const struct check *check, struct error *error);
int64_t tally_findings(const struct tally *tally);
bool run_is_damaged(const struct run *run);
/* Whether it has neither --since nor an aggregate filter. */
bool run_is_whole(const struct run *run);
/* Whether a halted stream was found to hold all again, as after a start on the wrong storage. */
bool run_found_regained(const struct run *run, const struct check *check);

/* The columns of outbox._verify_findings(). */
enum {
    FINDING_ID,
    FINDING_KIND,
    FINDING_STREAM,
    FINDING_STREAM_SEQ,
    FINDING_EVENT_ID,
    FINDING_GENERATION,
    FINDING_AGGREGATE_SEQ,
    FINDING_AGGREGATE_TYPE,
    FINDING_AGGREGATE_ID,
    FINDING_EVENT_TYPE,
};

/* The page of findings after *passed, which is moved on. It has no rows at the end. */
struct rows *run_findings(const struct run *run, int64_t *passed, struct error *error);

/* These fail for the database's faults. One of NATS goes into check->unread. */
bool scan_stream(const struct run *run, struct check *check, struct error *error);
bool compacted_excuse(const struct run *run, struct check *check, struct error *error);

/* Has the database judge and remember up to which sequence max_msgs or max_bytes explain a missing front. */
bool expiry_note(struct db *db, int stream, const struct stream_info *info, int64_t *through,
                 struct error *error);

/* Encodes an array of sources as ce-source carries them. */
struct buffer *sources_encode(const cJSON *names, size_t *count);
void sources_free(struct buffer *sources, size_t count);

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
