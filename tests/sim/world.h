/* A seeded simulation of the real relay: several publishers, a model of the database's functions,
 * and a broker that loses, delays and rejects. One seed always gives the same run. */
#pragma once

#include "outboxd/base/memory.h"
#include "outboxd/relay/relay.h"

enum {
    LANES = 4,
    STREAMS = 2,     /* ids 1 and 2 */
    AGGREGATES = 24, /* that the writers use */
    CROWD = 2000,    /* more of them, in some runs */
    REFS_MAX = AGGREGATES + CROWD,
    PUBLISHERS = 3,
    WRITERS = 4,
    WRITTEN_MAX = 400, /* by the writers */
    EVENTS_MAX = WRITTEN_MAX + CROWD,
    DUE_MAX = 256,
    FLIGHTS_MAX = 4096,
    BATCH_MAX = 64,
    TICK_US = 1000,
    LEASE_US = 200000,
    HEARTBEAT_US = 50000,
    /* With a short duplicate window a publish takes at most this long; acknowledgements take any time. */
    WIRE_US = 4000,
    READ_US = 20, /* to read one message back */
};

enum event_state {
    EVENT_UNCOMMITTED,
    EVENT_ROLLED_BACK,
    EVENT_QUEUED,
    EVENT_MARKED,
};

/* Its position is its index plus one. */
struct event {
    enum event_state state;
    int ref, writer;
    int64_t seq;
    size_t size;
    bool poison;
    int64_t committed_us;
    int64_t stream_seq, stored_us; /* 0 until the broker has it */
};

struct isolation {
    bool present;
    int stream, cause;
    int64_t seq;
    int64_t retry_us; /* RELAY_NEVER while parked */
};

/* A publish on its way to the broker, or the answer on its way back. */
struct flight {
    int64_t due_us;
    int publisher, count; /* above 1 for a batch */
    int16_t events[BATCH_MAX];
    uint64_t connection, ticket;
    enum {
        OUTBOUND,
        STORED,
        DUPLICATE,
        REJECTED,
        RETRY_LATER,
        TOO_LONG,
        UNEXPLAINED
    } kind;
};

struct publisher {
    struct relay *relay;
    int64_t frozen_us, wake_us, heartbeat_us, offline_us;
    uint64_t connection, session;
    int64_t tokens[LANES];
    bool winding_down[LANES];

    /* The query runs in the database at one time, and its result arrives at a later one. */
    const struct relay_query *query;
    uint64_t query_session;
    int64_t query_us;
    bool query_ran, query_succeeded;
    int rows[EVENTS_MAX], row_count;
    int marks[EVENTS_MAX], mark_count;
    int64_t starts[LANES], before[WRITERS], after[WRITERS];
    int64_t due_refs[DUE_MAX], due_causes[DUE_MAX], causes[REFS_MAX];
    int64_t checkpoints[LANES][STREAMS + 1];
    struct scan_summary summary;

    struct {
        struct relay_check check;
        int64_t due_us, last_seq, next_us; /* next_us: of a routine one */
        bool running, ran;
    } checks[STREAMS + 1];
};

struct world {
    uint64_t seed, random;
    int64_t now_us;
    bool faults, short_window;
    bool loose;      /* the broker stores the rest of a batch that has lost a message */
    int64_t batched; /* events that were stored in batches */
    int fault_rate, hot_share;
    struct relay_limits limits;
    int ref_count;
    int64_t stretch; /* how many messages a CHECK_LANES reads */
    struct {
        bool failing, silent; /* unless silent, it is told to retry later */
        int stream, first_group, groups;
    } crowd;
    int swallowed_ref; /* plus one: its next publish is lost */

    struct event events[EVENTS_MAX];
    int event_count;
    struct {
        int64_t xact, ends_us; /* xact is 0 while idle */
    } writers[WRITERS];
    int64_t last_xact;
    struct {
        int locked_by; /* a writer plus one */
        int64_t last_seq, committed_seq, stored_seq;
        struct isolation isolation;
    } aggregates[REFS_MAX];
    struct {
        int owner; /* a publisher plus one */
        int64_t token, floor;
        int64_t checkpoints[STREAMS + 1];
    } lanes[LANES];
    int64_t leases_us[PUBLISHERS];

    struct {
        int64_t last_seq, down_us;
        int batch_price, batch_most; /* publishers learn the price at a check, and the limit from a refusal */
        int64_t frozen_us;           /* until then, what is sent to it is lost and checks wait */
    } streams[STREAMS + 1];
    struct flight flights[FLIGHTS_MAX];
    int flight_count;

    struct publisher publishers[PUBLISHERS];
};

/* sim.c */
int64_t pick(struct world *world, int64_t below);
/* True about once in `odds` times while faults are on, more often under some seeds. */
bool fault(struct world *world, int odds);
void expect(const struct world *world, bool condition, const char *promise);
void tick(struct world *world);

static inline int lane_of(int ref)
{
    return ref % LANES;
}

static inline bool in_crowd(int ref)
{
    return ref >= AGGREGATES;
}

static inline int stream_of(const struct world *world, int ref)
{
    return in_crowd(ref) ? world->crowd.stream : 1 + (ref % 3 == 2);
}

static inline int group_of_ref(const struct world *world, int ref)
{
    return in_crowd(ref) ? world->crowd.first_group + ref / LANES % world->crowd.groups : ref % 5 == 0;
}

/* fairness.c: runs with one trouble and no random faults, in which healthy events have a deadline. */
void run_crowd(struct world *world);
void run_old_lane(struct world *world);

/* database.c */
void database_write(struct world *world);
/* Emits an event in a transaction of its own, while no writer is at work. */
struct event *database_commit(struct world *world, int ref);
void database_run_query(struct world *world, int index);
/* Returns the publisher's share of the lanes. */
int database_heartbeat(struct world *world, int index, const bool releases[LANES]);
bool database_has_due(const struct world *world, int index);
/* Returns how many messages it read. */
int64_t database_read_back(struct world *world, int index, struct relay_check *check);

/* broker.c */
void broker_publish(struct world *world, int index, const struct relay_item *item);
void broker_store(struct world *world, struct event *event);
/* Turns a stream's batches on or off, by chance. */
void broker_choose_batches(struct world *world, int stream);
void broker_step(struct world *world);

/* publisher.c */
void publisher_start(struct world *world, int index);
void publisher_restart_session(struct publisher *publisher);
void publisher_reconnect(struct world *world, int index);
void publisher_tick(struct world *world, int index);
void publisher_take_reply(struct world *world, const struct flight *reply);
