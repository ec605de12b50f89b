/* The relay's state, shared by the files of this folder. */
#pragma once

#include "outboxd/base/memory.h"
#include "outboxd/relay/relay.h"

#include <sys/queue.h>

/* How many sends of one aggregate, single or batch, may be unacknowledged. JetStream can store a message
 * after losing the one before it, so order rests on this being 1. The tests build a mutant to prove that they
 * would notice. */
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
    struct relay_item shown; /* first, so that it leads to the item */
    enum item_state state;
    bool single; /* it was in a batch that failed */
    TAILQ_ENTRY(item) entry;
    TAILQ_ENTRY(item) live;
    struct aggregate *aggregate;
    int64_t since_us; /* of being in flight, or stored */
    size_t send_size; /* of the whole send, in its first item */
    int64_t base;     /* the stream's highest known sequence when it was sent */
};

TAILQ_HEAD(item_list, item);

/* The items of a send lie together on their stream's list. The body may move `item` off it. */
#define FOR_EACH_IN_SEND(each, first)                                                                        \
    for (struct item * (each) = (first), *following;                                                         \
         (each) != NULL && (following = (struct item *)relay_next_in_batch(&(each)->shown), true);           \
         (each) = following)

/* Exists while it has items, is active, or has a change that is not written. */
struct aggregate {
    LIST_ENTRY(aggregate) bucket;
    TAILQ_ENTRY(aggregate) live;
    int64_t ref;
    int lane; /* -1 for an active one that has had no row yet */

    struct item_list waiting;
    int item_count, waiting_count, in_flight;
    size_t bytes, waiting_bytes;
    bool dropped;           /* what was waiting has been, since its last send began */
    struct group *ready_on; /* whose ready list it is on, or NULL */
    TAILQ_ENTRY(aggregate) ready;

    /* An isolated aggregate is active while _fetch_isolated brings its rows, after `last_seq`. A fresh
     * one starts from its first queued row, once none of its items is left. */
    bool active, fresh, exhausted;
    TAILQ_ENTRY(aggregate) active_entry;
    int64_t last_seq;
    int quota;
    int trial; /* the cause that it is being retried for, until the outcome is known; else 0 */

    /* While either is set, its arriving rows are dropped: they were read before the change. */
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
    TAILQ_ENTRY(group) turn;    /* while an aggregate is ready */
    TAILQ_ENTRY(group) pending; /* while it has items that wait or are in flight */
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
    int64_t late_from;    /* while late copies are expected: one may lie after this */
    bool read_lanes_last; /* checks for doubts and for new lanes take turns */

    struct group *groups;
    struct group_list turns, pending;
    bool has_silent;
    bool wants_proof; /* only a check can tell whether the stream or a group has stopped answering */
    struct item_list in_flight;
    int in_flight_count;
    size_t in_flight_bytes;
    int ready_count;             /* aggregates */
    int follower_count;          /* deliveries in flight that are not the first of their send */
    int batch_price, batch_most; /* see batches.c; batch_most is 0 until a batch was too long */
    size_t batch_bytes;          /* 0 until a batch has been timed */
    int64_t progress_us;         /* when its oldest send was last answered */
    int64_t answered_us;         /* when any was */
    int64_t heard_us;            /* it is known to have answered something that was asked this late */

    int64_t survey_us; /* no survey of its causes before this; 0 if none is waiting */
    int last_cause;    /* where the last survey's retries ended */
};

/* A send that was never answered. Its aggregate is not activated until a later check has read back. */
struct doubt {
    int64_t ref, from;
    uint64_t number;
    int stream;
};

#define CREDITS_MAX 128

/* So many aggregates that wait for this cause may be retried. See retries.c. */
struct credit {
    int cause, retries;
};

/* How far a stream has been read back for a new lane, and how far it must be. */
struct reading {
    int64_t read_to, until;
};

enum lane_state {
    LANE_NONE,
    LANE_NEW,
    LANE_SERVED,
    LANE_WINDING_DOWN,
};

struct lane {
    enum lane_state state;
    /* See new_lanes.c. */
    uint64_t gained;
    bool has_checkpoints, read;
    int64_t servable_us;
    /* Every position up to here is settled, in memory, isolated, or a long transaction's. */
    int64_t scan_from;
    int item_count;
    int64_t floor; /* the highest that is known to be stored */
};

#define LONG_XACTS_MAX 64

/* How far a lane's scan_from may rise. See horizon.c. */
struct horizon {
    int64_t last;      /* the last position drawn, as far as we know */
    int64_t moved_us;  /* when that changed */
    bool idle_waiting; /* writers have been asked to notify since then */
    int64_t position;  /* no position up to here can still commit, except in a long transaction */
    int64_t candidate, candidate_xact, candidate_us;
    struct long_xact {
        int64_t xact;
        int64_t scan_from;
    } long_xacts[LONG_XACTS_MAX];
    int long_xact_count;
    bool stuck; /* more long transactions run than can be noted */
    int probes; /* scans so far that read no lane, only to find a horizon */
};

struct relay {
    struct relay_limits limits, full; /* its share of the full ones */
    relay_free_message *free_message;
    bool paused;
    int64_t lease_until_us;
    struct lane lanes[RELAY_LANES_MAX];
    int lane_top; /* above every lane ever owned */
    uint64_t gains;
    struct reading (*readings)[RELAY_LANES_MAX]; /* by stream */
    struct stream streams[RELAY_STREAMS_MAX];
    int stream_top;
    int next_stream;
    int batching_streams;
    struct horizon horizon;

    struct item *items; /* the start of the workspace */
    size_t workspace_bytes;
    int items_touched; /* the rest of the pool has never been used, and costs no memory */
    struct item_list unused, live, stored, marking;
    int item_count, stored_count;
    size_t bytes, stored_bytes;
    uint64_t sends;

    LIST_HEAD(aggregate_bucket, aggregate) * buckets;
    size_t bucket_mask;
    struct aggregate_list aggregates, active, changes;
    int active_count, trial_count;
    struct doubt *doubts; /* room for half of limits.items */
    int doubt_count;
    uint64_t given_up; /* sends, ever */
    bool expects_late;
    struct credit credits[CREDITS_MAX];
    int credit_count;

    struct relay_query query;
    bool query_running;
    bool query_stale; /* items were dropped since it was planned, so its rows may not follow on */
    struct fetch {
        int rows, index; /* index: into the query's refs */
        int rows_at_index;
        int64_t bytes, last_pos;
    } fetch;

    /* The pace of polling. */
    int64_t poll_us, floors_us, last_row_us, planned_us;
    bool must_scan, fetched_isolated_last, may_idle_wait;
    int leading_lane; /* whose scan_from the next scan begins near */
};

static inline void numbers_push(struct numbers *numbers, int64_t value)
{
    numbers->at[numbers->count++] = value;
}

/* relay.c */
bool any_lane_is(const struct relay *relay, enum lane_state state);

/* items.c */
struct aggregate *aggregate_find(const struct relay *relay, int64_t ref);
struct aggregate *aggregate_get(struct relay *relay, int64_t ref);
/* Puts it on or takes it off a ready list, and frees it if nothing is left of it. */
void aggregate_review(struct relay *relay, struct aggregate *aggregate);
bool aggregate_is_closed(const struct aggregate *aggregate);
void aggregate_set_active(struct relay *relay, struct aggregate *aggregate, bool active);
/* Queues a change. All but CHANGE_BUSY drop what is waiting. The caller reviews the aggregate. */
void aggregate_change(struct relay *relay, struct aggregate *aggregate, enum change_kind kind,
                      const struct relay_item *at, const char *reason);
/* Drops what is waiting, to be fetched again. The caller reviews the aggregate. */
void aggregate_rewind(struct relay *relay, struct aggregate *aggregate);
struct item *item_add(struct relay *relay, struct aggregate *aggregate, const struct relay_item *row);
void item_move(struct relay *relay, struct item *item, enum item_state state);
/* Frees it, to be fetched again. */
void item_rewind(struct relay *relay, struct item *item);

/* in_flight.c */
int64_t stream_expiry_us(const struct relay *relay, const struct stream *stream);

/* Frees the items of a send and all that waits behind it, to be fetched again. */
void send_rewind(struct relay *relay, struct item *first);

/* batches.c */
/* How many of its waiting deliveries a ready aggregate should send at once. */
int batch_length(struct relay *relay, const struct aggregate *aggregate);
/* The send has been stored, or has timed out. */
void batch_pace(struct relay *relay, const struct item *first, int64_t now_us);
/* The batch was not stored. */
void batch_take_back(struct relay *relay, struct item *first);

/* streams.c */
/* Closes it without suspecting a loss. */
void stream_close(struct relay *relay, int id, bool down, int64_t now_us);
/* The send may be in the stream, after this sequence. */
void doubt_add(struct relay *relay, const struct relay_item *sent, int64_t from);

/* new_lanes.c */
bool plan_checkpoints(struct relay *relay);
void end_checkpoints(struct relay *relay);
/* Adds the lanes that a check should read back for, and lowers its start. False if there is none. */
bool new_lanes_cover(const struct relay *relay, struct relay_check *check);
/* Whether a full check must wait for checkpoints. */
bool new_lanes_need_checkpoints(const struct relay *relay);
/* Notes how far a check has read. False if it was full, yet left out a lane that is served. */
bool new_lanes_advance(struct relay *relay, const struct relay_check *check, int64_t last_seq);
/* Starts to serve the lanes that have been read back. */
void new_lanes_admit(struct relay *relay, int64_t now_us);

/* groups.c */
struct group *group_of(struct relay *relay, const struct relay_item *item);
/* The aggregate whose turn it is to send, or NULL. */
struct aggregate *groups_next(const struct relay *relay, struct stream *stream);
void group_sending(struct group *group, int64_t now_us);
void group_answered(struct group *group, const struct item *item, int send_length, int64_t now_us);
void groups_check_passed(struct stream *stream, int64_t now_us);
void groups_find_silent(const struct relay *relay, struct stream *stream, int64_t now_us);
/* False if a silent group is limited to its least share of the window. */
bool groups_have_slack(const struct relay *relay, const struct stream *stream);
/* Isolates the aggregates that cannot be sent, if they take memory that others need. */
void groups_isolate_blocked(struct relay *relay, int64_t now_us);

/* retries.c */
/* `reason` is NULL for a delivery that was not tried. */
int cause_of(const struct relay_item *item, const char *reason);
/* If it was on trial, more aggregates that wait for its cause may be retried. */
void trial_passed(struct relay *relay, struct aggregate *aggregate);
void trial_end(struct relay *relay, struct aggregate *aggregate);
void retries_pause(struct stream *stream, int64_t now_us);
/* How many more aggregates that wait for no stream may be activated. */
int plain_slots_free(const struct relay *relay);
/* The part of a scan that asks for isolated aggregates that are due, and what follows from its answer. */
void plan_activations(struct relay *relay, int64_t now_us);
void take_activations(struct relay *relay, const struct scan_summary *summary, int64_t now_us);

/* horizon.c */
/* Sets relay->query and returns true, if floors are due to be stored. */
bool plan_floors(struct relay *relay, int64_t now_us);
/* False if a long transaction has ended. Then each scan_from is lowered, and the scan must be ignored. */
bool horizon_check_scan(struct relay *relay, const struct scan_summary *summary);
void horizon_advance(struct horizon *horizon, const struct scan_summary *summary, int64_t now_us);

/* fetch.c: each plan_ function sets relay->query and returns true, if such a query is due. */
bool plan_poll(struct relay *relay, int64_t now_us);
bool plan_fetch_isolated(struct relay *relay);
bool fetch_is_possible(const struct relay *relay);
bool memory_is_short(const struct relay *relay);
int64_t poll_time_us(const struct relay *relay);
void poll_again(struct relay *relay, int64_t now_us);
