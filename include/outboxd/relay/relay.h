/* The scheduling rules: which delivery may go next, and what to ask of the database.
 *
 * It does no I/O and reads no clock. Its driver, the publisher or the simulation, asks it for sends
 * and for one database query at a time, carries them out, and reports what happened. Times are in
 * microseconds on any clock that never goes back. docs/architecture.md gives the reasons. */
#pragma once

#include "outboxd/format/delivery.h"

#include <stdbool.h>
#include <stddef.h>

#define RELAY_LANES_MAX 256
#define RELAY_STREAMS_MAX 256               /* ids from 1 */
#define RELAY_TICKET_MAX (UINT64_MAX >> 14) /* the bits above are left to the driver */
#define RELAY_NEVER INT64_MAX

struct relay_limits {
    int items;     /* deliveries in memory, from fetch until marked; at most 65,536 */
    size_t bytes;  /* their size; one fetch can go over by one delivery */
    int batch;     /* rows in one query */
    int in_flight; /* unacknowledged, per stream, in half of `bytes`; half more while a group is silent, and
                      half more for a batch */
    int per_aggregate; /* with more than this waiting, an aggregate is isolated as busy */
    int max_active;    /* isolated aggregates that are active, which means being fetched and sent */
    int64_t ack_timeout_us;
};

/* A delivery. `message` is the driver's, and is given back through relay_free_message. */
struct relay_item {
    int64_t pos;
    int64_t ref; /* its aggregate */
    int64_t seq;
    size_t size;
    int lane;
    int stream;
    uint8_t group; /* deliveries that are likely to fail together should share one, and others not */
    void *message;
    uint64_t ticket;    /* once sent: names this attempt */
    int batch;          /* once sent: how many deliveries go under this ticket; 0 in all but their first */
    int64_t stream_seq; /* once stored */
};

typedef void relay_free_message(void *message);

struct relay;

/* It starts with no lanes and no lease. */
struct relay *relay_create(const struct relay_limits *limits, relay_free_message *free_message);
void relay_destroy(struct relay *relay);
/* Relays that have one budget between them count it in shares. This scales the limits to so many, unless a
 * query is under way. What it holds beyond them stays until it is settled. */
#define RELAY_SHARES 64
bool relay_set_share(struct relay *relay, int share);
int relay_share_used(const struct relay *relay);
/* If it is empty and no query is under way, gives back the pages that it has used. */
void relay_shed_memory(struct relay *relay);
/* Forgets all deliveries, lanes and the commit horizon. The result of a query under way will be ignored. */
void relay_reset(struct relay *relay);
/* Forgets the deliveries that were not sent yet, to fetch them again. */
void relay_reload(struct relay *relay);
/* While paused there are no sends and no queries, and replies are still taken. */
void relay_pause(struct relay *relay, bool paused);
/* Nothing is in flight, unmarked or unwritten. */
bool relay_is_settled(const struct relay *relay);
/* Settled, and nothing is waiting either. */
bool relay_is_empty(const struct relay *relay);
int relay_in_flight(const struct relay *relay);

/* Lanes. From this time on nothing is sent or isolated. */
void relay_set_lease(struct relay *relay, int64_t until_us);
/* The lane's last owner may have left sends unrecorded, so it is served only once checks have read
 * the streams back from its checkpoints. The other lanes go on meanwhile. */
void relay_add_lane(struct relay *relay, int lane, int64_t now_us);
/* Whether that has been done. Only then does relay_checkpoint apply to the lane. */
bool relay_lane_is_read(const struct relay *relay, int lane);
/* Stops fetching and sending for a lane. */
void relay_wind_down_lane(struct relay *relay, int lane);
/* Whether a lane that winds down is settled, and can be handed over. */
bool relay_can_release_lane(const struct relay *relay, int lane);
/* A position up to which every committed delivery of the lane is marked or isolated; 0 if none is known. */
int64_t relay_settled_up_to(const struct relay *relay, int lane);

/* Streams. One is closed until a full check has passed, and nothing is sent to it meanwhile. */
void relay_use_stream(struct relay *relay, int stream, bool in_use);
/* With `down`, it is not expected back at once. Without, a loss is suspected, and the next full check
 * reads back for every lane. */
void relay_close_stream(struct relay *relay, int stream, bool down, int64_t now_us);
bool relay_stream_is_open(const struct relay *relay, int stream);
/* No reply will come for what is in flight: the connection has gone. Closes every stream. */
void relay_abandon_sends(struct relay *relay, int64_t now_us);
/* A sequence at or below which every message of the lanes that are read is marked, or -1 if none is known. */
int64_t relay_checkpoint(const struct relay *relay, int stream);
/* A send that was given up, here or by a lane's last owner, may be stored after the read-back that looked for
 * it, and its event may wait in a backlog for longer than the duplicate window. So while such late copies are
 * expected, checks go on reading back, and checkpoints pass only what they have read. Giving up a send turns
 * this on. */
void relay_expect_late_copies(struct relay *relay, bool expected);
uint64_t relay_sends_given_up(const struct relay *relay);

enum relay_check_kind {
    CHECK_ROUTINE, /* look for loss, and for late copies after `read_from` */
    CHECK_DOUBT,   /* read back after `read_from`: a send there was never answered */
    CHECK_FULL,    /* read back after `read_from` or its lanes' stored checkpoint, whichever is lower */
    CHECK_LANES,   /* read back after `read_from` for new lanes, and stop soon even if more is left */
    CHECK_LATER,   /* start none: a query must first fetch the checkpoints */
};

struct relay_check {
    enum relay_check_kind kind;
    int stream;
    int64_t read_from;  /* RELAY_NEVER if nothing is in doubt */
    int64_t stopped_at; /* the driver's: the last sequence read by a CHECK_LANES that left more, or 0 */
    uint64_t lanes[RELAY_LANES_MAX / 64];
    uint64_t closings, doubts, gains;
};

/* What a check of the stream would have to do if it began now. */
struct relay_check relay_plan_check(const struct relay *relay, int stream);
bool relay_check_reads(const struct relay_check *check);
/* Whether the lane is one of those that a CHECK_FULL or CHECK_LANES reads back for. */
bool relay_check_covers(const struct relay_check *check, int lane);
/* It found no loss, and has marked all that it found up to last_seq, or to where it stopped. */
void relay_check_passed(struct relay *relay, const struct relay_check *check, int64_t last_seq);

/* Sending. The next delivery to publish, or NULL. Valid until the next call that is not const.
 * If its `batch` is above 1, it and those that follow must be stored all together or not at all. */
const struct relay_item *relay_next_send(struct relay *relay, int64_t now_us);
/* For a delivery that is in flight, or was stored by the last call: the next one of its batch, or NULL. */
const struct relay_item *relay_next_in_batch(const struct relay_item *item);
/* With a price above 0, the stream takes batches, and one costs it as much as so many single sends. */
void relay_allow_batches(struct relay *relay, int stream, int price);
/* The batch that starts with this delivery is longer than the stream allows. */
void relay_limit_batches(struct relay *relay, const struct relay_item *refused);
/* The first delivery in flight under this ticket, or NULL if it was given up. The next four need one. */
const struct relay_item *relay_find(const struct relay *relay, uint64_t ticket);
/* `stream_seq` is that of the first delivery, and the rest of a batch follows without a gap.
 * False if the sequence is one that the stream had passed already: it may have lost data, and is closed. */
bool relay_stored(struct relay *relay, uint64_t ticket, int64_t stream_seq, bool duplicate, int64_t now_us);
/* A batch is not blamed by these two: its deliveries are sent again at once, singly. */
void relay_rejected(struct relay *relay, uint64_t ticket, const char *reason, int64_t now_us);
void relay_retry_later(struct relay *relay, uint64_t ticket, const char *reason, int64_t now_us);
/* The answer leaves open what was stored. Closes the stream, so that it is read back. */
void relay_unexplained(struct relay *relay, uint64_t ticket, int64_t now_us);
/* Retries later every send in flight with a delivery that matches, and returns how many were single. */
int relay_retry_matching(struct relay *relay, bool (*matches)(const struct relay_item *, const void *),
                         const void *argument, const char *reason, int64_t now_us);
/* Gives up sends that have waited too long for a reply, and returns how many. */
int relay_expire(struct relay *relay, const char *reason, int64_t now_us);
/* Visits the deliveries that are stored but not yet marked. */
void relay_each_unmarked(const struct relay *relay, void (*visit)(const struct relay_item *, void *),
                         void *argument);

/* Database queries. outboxd/store/delivery.h has the SQL function of each. */
enum relay_query_kind {
    QUERY_LAST_POSITION,
    QUERY_SCAN,
    QUERY_FETCH_ISOLATED,
    QUERY_MARK,
    QUERY_ISOLATE,
    QUERY_CHECKPOINTS,
    QUERY_FLOORS,
};

/* Waiting aggregates are retried by cause. The low 8 bits of one are the group, and the next 6 the kind of
 * failure, or 0 if the delivery was not tried. The database adds this bit when it fails once more,
 * and the stream times 65,536. */
#define RELAY_CAUSE_REPEATED 16384

/* Its arrays are the relay's, and valid until the next call that is not const. */
struct relay_query {
    enum relay_query_kind kind;
    bool idle_wait;               /* QUERY_LAST_POSITION: also ask writers to notify */
    struct fetch_request request; /* QUERY_CHECKPOINTS has only lanes; QUERY_FLOORS, every lane's scan_from */
    const struct relay_item **marks; /* all of one stream */
    struct isolation_change *changes;
    int mark_count, change_count;
};

/* The next query, or NULL if none is due or one is under way. Each ends with relay_end_query. */
const struct relay_query *relay_next_query(struct relay *relay, int64_t now_us);
void relay_take_last_position(struct relay *relay, int64_t last);
/* For each row of a QUERY_CHECKPOINTS. */
void relay_take_checkpoint(struct relay *relay, int lane, int stream, int64_t stream_seq);
/* For a scan or a fetch of isolated aggregates: if true, offer each row in order, then call relay_end_fetch.
 */
bool relay_begin_fetch(struct relay *relay, const struct scan_summary *summary);
/* Returns the item, for its message to be set, or NULL if the row is not wanted after all. */
struct relay_item *relay_offer(struct relay *relay, const struct relay_item *row);
void relay_end_fetch(struct relay *relay, const struct scan_summary *summary, int64_t now_us);
/* If it did not succeed, the driver must reset the relay before it goes on. */
void relay_end_query(struct relay *relay, bool succeeded, int64_t now_us);
/* There is work: an isolated aggregate has come due, or a writer has notified. */
void relay_request_scan(struct relay *relay);
/* Whether the driver receives notifications. Only then does an idle relay poll seldom. */
void relay_allow_idle_wait(struct relay *relay, bool allowed);
/* When to call relay_expire, relay_next_query and relay_next_send again if nothing else happens. */
int64_t relay_wake_time(const struct relay *relay);
