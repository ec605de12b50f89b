/* The relay's state, shared by the files of this folder. */
#pragma once

#include "outboxd/memory.h"
#include "outboxd/relay.h"

#include <sys/queue.h>

/* How many deliveries of one aggregate may be unacknowledged. JetStream can store a message after
 * losing the one before it, so order rests on this being 1. The tests build a mutant to prove that
 * they would notice. */
#ifdef RELAY_MUTANT_UNORDERED
#define AGGREGATE_WINDOW 64
#else
#define AGGREGATE_WINDOW 1
#endif

enum item_state {
    ITEM_FREE,
    ITEM_WAITING,   /* on its aggregate's list */
    ITEM_IN_FLIGHT, /* on its stream's, oldest first */
    ITEM_STORED,    /* on relay.stored */
    ITEM_MARKING,   /* on relay.marking */
};

struct item {
    struct relay_item shown;
    enum item_state state;
    TAILQ_ENTRY(item) link;
    TAILQ_ENTRY(item) live;
    struct aggregate *aggregate;
    int64_t since_us; /* of being in flight, or stored */
    int64_t base;     /* the stream's highest known sequence when it was sent */
};

TAILQ_HEAD(item_list, item);

/* Exists while it has items, a seat, or a change that is not written. */
struct aggregate {
    LIST_ENTRY(aggregate) bucket;
    TAILQ_ENTRY(aggregate) live;
    int64_t ref;
    int lane; /* -1 for a seat that has had no row yet */

    struct item_list waiting;
    int item_count, waiting_count, in_flight;
    size_t bytes, waiting_bytes;
    struct group *ready_on; /* whose ready list it is on, or NULL */
    TAILQ_ENTRY(aggregate) ready;

    /* A seat: its rows come by fill, after `last_seq`. A fresh one starts from its first queued row,
     * once none of its items is left. */
    bool seated, fresh, exhausted;
    TAILQ_ENTRY(aggregate) seat;
    int64_t last_seq;
    int quota;
    int trial; /* the cause that it is being retried for, until the outcome is known; else 0 */

    /* While either is set, rows that arrive for it are dropped: the database did not know yet. */
    struct isolation_change change;
    bool writing;
    TAILQ_ENTRY(aggregate) changed;
};

TAILQ_HEAD(aggregate_list, aggregate);

#define GROUPS 256

/* The deliveries of a stream that are likely to fail together. See groups.c. */
struct group {
    struct stream *stream;
    struct aggregate_list ready;
    TAILQ_ENTRY(group) turn;   /* while an aggregate is ready */
    TAILQ_ENTRY(group) active; /* while it has items that wait or are in flight */
    int in_flight_count, waiting_count;
    size_t in_flight_bytes, waiting_bytes;
    int64_t unanswered_us; /* since when none of its sends was answered, or 0; a timeout does not end this */
    int64_t stalled_us;    /* the same, but only while it has had sends in flight */
    bool silent;
};

TAILQ_HEAD(group_list, group);

struct stream {
    bool in_use, open, down, suspect;
    int64_t closed_us;
    uint64_t closings;
    int64_t highest;    /* a sequence that it is known to have reached */
    int64_t doubt_from; /* an unanswered send may lie after this; RELAY_NEVER for none */
    uint64_t doubts;
    /* The same for the sends that are not listed in relay.doubts, and the number of the last. */
    int64_t unlisted_from;
    uint64_t unlisted_number;
    bool read_lanes_last; /* checks for doubts and for new lanes take turns */

    struct group *groups;
    struct group_list turns, active;
    bool has_silent;
    bool wants_proof; /* only a check can tell whether the stream or a group has stopped answering */
    struct item_list in_flight;
    int in_flight_count;
    size_t in_flight_bytes;
    int64_t progress_us; /* when its oldest send was last answered */
    int64_t answered_us; /* when any was */
    int64_t heard_us;    /* it is known to have answered something that was asked this late */

    int64_t survey_us; /* no survey of its causes before this; 0 if none is waiting */
    int last_cause;    /* where the last survey's retries ended */
};

/* A send that was never answered. Its aggregate gets no seat until a later check has read back. */
struct doubt {
    int64_t ref, from;
    uint64_t number;
    int stream;
};

#define CREDITS_MAX 128

/* So many aggregates that wait for this cause may be retried. See retries.c. */
struct credit {
    int cause, seats;
};

/* How far a stream has been read back for a lane that joins, and how far it must be. */
struct reading {
    int64_t read_to, until;
};

enum lane_state {
    LANE_NONE,
    LANE_JOINING,
    LANE_HELD,
    LANE_WINDING_DOWN,
};

struct lane {
    enum lane_state state;
    /* See joining.c. */
    uint64_t gained;
    bool has_checkpoints, read;
    int64_t able_us;
    /* Every position up to here is settled, in memory, set aside, or a straggler's. */
    int64_t floor;
    int item_count;
    /* In the scan under way. */
    int rows;
    int64_t last_pos;
};

#define STRAGGLERS_MAX 64

/* How far floors may rise. See bound.c. */
struct bound {
    int64_t last;     /* the last position drawn, as far as we know */
    int64_t moved_us; /* when that changed */
    bool dozing;      /* writers have been asked to ring since then */
    int64_t horizon;  /* no position up to here can still commit, but for the stragglers' */
    int64_t candidate, candidate_xact, candidate_us;
    struct straggler {
        int64_t xact;
        int64_t floor;
    } stragglers[STRAGGLERS_MAX];
    int straggler_count;
    int probes; /* scans of no lane so far */
};

struct relay {
    struct relay_limits limits;
    relay_free_message *free_message;
    bool paused;
    int64_t lease_until_us;
    struct lane lanes[RELAY_LANES_MAX];
    int lane_top; /* above every lane ever held */
    uint64_t gains;
    struct reading (*readings)[RELAY_STREAMS_MAX]; /* by lane */
    struct stream streams[RELAY_STREAMS_MAX];
    int stream_top;
    int next_stream;
    struct bound bound;

    struct item *items;
    int items_touched; /* the rest of the pool has never been used, and costs no memory */
    struct item_list unused, live, stored, marking;
    int item_count, stored_count;
    size_t bytes, stored_bytes;
    uint64_t sends;

    LIST_HEAD(aggregate_bucket, aggregate) * buckets;
    size_t bucket_mask;
    struct aggregate_list aggregates, seats, changes;
    int seat_count, trial_count;
    struct doubt *doubts; /* room for half of limits.items */
    int doubt_count;
    struct credit credits[CREDITS_MAX];
    int credit_count;

    struct relay_job job;
    bool job_running;
    bool job_stale; /* items were dropped since it was planned, so its rows may not follow on */
    struct fetch {
        int rows, index; /* index: into the job's lanes or refs */
        int rows_at_index;
        int64_t bytes;
    } fetch;

    /* The pace of polling. */
    int64_t poll_us, active_us, sweep_us, planned_us;
    bool must_scan, filled_last, may_doze;
    int first_lane, busy_lanes;
};

static inline void numbers_push(struct numbers *numbers, int64_t value)
{
    numbers->at[numbers->count++] = value;
}

/* items.c */
struct aggregate *aggregate_find(const struct relay *relay, int64_t ref);
struct aggregate *aggregate_get(struct relay *relay, int64_t ref);
/* Puts it on or takes it off a ready list, and frees it if nothing is left of it. */
void aggregate_review(struct relay *relay, struct aggregate *aggregate);
bool aggregate_is_closed(const struct aggregate *aggregate);
void aggregate_seat(struct relay *relay, struct aggregate *aggregate, bool seated);
/* Queues a change. All but CHANGE_BUSY drop what is waiting. The caller reviews the aggregate. */
void aggregate_change(struct relay *relay, struct aggregate *aggregate, enum change_kind kind,
                      const struct relay_item *at, const char *reason);
/* Drops what is waiting, to be fetched again. The caller reviews the aggregate. */
void aggregate_rewind(struct relay *relay, struct aggregate *aggregate);
struct item *item_add(struct relay *relay, struct aggregate *aggregate, const struct relay_item *row);
void item_move(struct relay *relay, struct item *item, enum item_state state);
/* Frees it, to be fetched again. */
void item_rewind(struct relay *relay, struct item *item);

/* sending.c */
int64_t stream_expiry_us(const struct relay *relay, const struct stream *stream);

/* streams.c */
/* Closes it without suspecting a loss. */
void stream_close(struct relay *relay, int id, bool down, int64_t now_us);
/* The send may be in the stream, after this sequence. */
void doubt_add(struct relay *relay, const struct relay_item *sent, int64_t from);

/* joining.c */
bool plan_checkpoints(struct relay *relay);
void end_checkpoints(struct relay *relay);
/* Adds the lanes that a check should read back for, and lowers its start. False if there is none. */
bool joining_cover(const struct relay *relay, struct relay_check *check);
/* Whether a full check must wait for checkpoints. */
bool joining_is_unplaced(const struct relay *relay);
/* Notes how far a check has read. False if it was full, yet left out a lane that is served. */
bool joining_advance(struct relay *relay, const struct relay_check *check, int64_t last_seq);
/* Starts to serve the lanes that have been read back. */
void joining_admit(struct relay *relay, int64_t now_us);

/* groups.c */
struct group *group_of(struct relay *relay, const struct relay_item *item);
void groups_create(struct stream *stream);
/* The aggregate whose turn it is to send, or NULL. */
struct aggregate *groups_next(const struct relay *relay, struct stream *stream);
void group_sending(struct group *group, int64_t now_us);
void group_answered(struct group *group, const struct item *item, int64_t now_us);
void groups_check_passed(struct stream *stream, int64_t now_us);
void groups_find_silent(const struct relay *relay, struct stream *stream, int64_t now_us);
/* Whether a silent group could send more than its least. */
bool groups_have_slack(const struct relay *relay, const struct stream *stream);
/* Sets aside the aggregates that cannot go if they crowd out others. */
void groups_shed(struct relay *relay, int64_t now_us);

/* retries.c */
/* `reason` is NULL for a delivery that was not tried. */
int cause_of(const struct relay_item *item, const char *reason);
/* Its cause is gone, if it was on trial. */
void trial_passed(struct relay *relay, struct aggregate *aggregate);
void trial_end(struct relay *relay, struct aggregate *aggregate);
void retries_pause(struct stream *stream, int64_t now_us);
/* How many more aggregates that wait for no stream may get a seat. */
int plain_seats_free(const struct relay *relay);
/* The part of a scan that asks for seats, and what follows from its answer. */
void plan_seats(struct relay *relay, int64_t now_us);
void take_seats(struct relay *relay, const struct scan_summary *summary, int64_t now_us);

/* bound.c */
/* Whether the next scan should read no lane, and only find a horizon. Without one no floor can
 * rise, and each scan would pass over all dead rows again. */
bool bound_takes_probe(struct bound *bound);
/* False if a straggler has ended. Then the floors are lowered, and the scan is void. */
bool bound_holds(struct relay *relay, const struct scan_summary *summary);
void bound_advance(struct bound *bound, const struct scan_summary *summary, int64_t now_us);

/* fetch.c: each fills relay->job and returns true, if there is such a job to do. */
bool plan_poll(struct relay *relay, int64_t now_us);
bool plan_fill(struct relay *relay);
bool fetch_is_possible(const struct relay *relay);
bool memory_is_short(const struct relay *relay);
void poll_again(struct relay *relay, int64_t now_us);
