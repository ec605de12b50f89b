/* A NATS cluster, another NATS system, a database and three publishers that follow the real rules for
 * leases, readiness and loss. tests/sim has the scheduling of events; here a send is one step.
 * There is no duplicate window, so only read-back can prevent a second copy. */
#pragma once

#include "outboxd/relay/ownership.h"
#include "outboxd/relay/proof.h"
#include "outboxd/relay/readiness.h"

enum {
    TICK_MS = 50,
    PUBLISHERS = 3,
    LANES = 6,
    EVENTS_MAX = 4096,
    LEASE_MS = 2000,
    /* The outbox's events go to the first stream. The second is only checked. */
    MAIN = 1,
    SIDE = 2,
    /* Nodes 0 to 2 are the cluster. */
    NODES = 3,
    ELSEWHERE = 3,
    NO_NODE = -1,
};

struct cluster {
    bool exists;
    int created; /* rises each time */
    int log[EVENTS_MAX];
    int length;
    int leader;
    bool side_down;
    bool has_lost; /* acknowledged messages, and nobody has declared it yet */

    int cut; /* the node that is cut off, or NO_NODE */
    bool cut_leads;
    int cut_length;
    int64_t cut_ms;
    int64_t elected_ms; /* when the majority has a leader */
    int64_t deposed_ms; /* when the old one stops answering */
};

/* What a node says of the main stream. */
struct description {
    struct answer answer;
    bool exists;
    int created, length;
};

/* A heartbeat, as the database keeps it. */
struct row {
    int64_t expires_ms;
    bool ready, stray, connected;
    struct stream_note notes[SIDE + 1];
    struct vote_note vote_note;
};

struct database {
    int event_count;
    int receipts[EVENTS_MAX]; /* each event's sequence, or 0 */
    int era;
    int owners[LANES]; /* -1 for none */
    int64_t tokens[LANES];
    struct row rows[PUBLISHERS];
    bool known[NODES + 1], refuted[NODES + 1];
    int created; /* on record, or 0 */
};

/* The answer to a heartbeat, on its way. */
struct heartbeat {
    int64_t arrives_ms; /* 0 for none */
    struct grant grant;
    int era;
    struct row peers[PUBLISHERS];
    size_t peer_count;
};

struct check {
    bool running, full, serving;
    int64_t began_ms, due_ms, silent_ms;
    int top; /* the event with the highest receipt, or -1 */
    int top_seq;
    struct quorum quorum;
    struct reading reading;
    enum vote_state decision;
    struct claim claim;
};

struct publisher {
    bool alive;
    int node_count; /* in its list of addresses */
    int node;
    int era;
    struct relay *relay;
    struct ownership ownership;
    struct readiness readiness;
    struct vote vote;
    struct heartbeat heartbeat;
    int64_t heartbeat_ms, side_ms;
    struct check check;
    bool recognised, open;
};

struct world {
    uint64_t seed, random;
    int64_t now_ms;
    bool losing_acks, slow_database;
    struct cluster cluster;
    struct database database;
    struct publisher publishers[PUBLISHERS];
};

/* sim.c */
int pick(struct world *world, int below);
void expect(const struct world *world, bool condition, const char *promise);

/* cluster.c */
void cluster_cut(struct world *world, int node);
void cluster_heal(struct world *world);
/* With `whole`, the stream itself goes too. */
void cluster_lose(struct world *world, bool whole);
bool cluster_has_quorum(const struct world *world, int node);
/* False if there is no answer. */
bool cluster_describe(struct world *world, int node, struct description *description);
/* How far a reader gets before it is told that nothing follows. */
int cluster_read(struct world *world, int node, int end);
/* Returns the sequence, or 0 if it was not stored. */
int cluster_store(struct world *world, int node, int event);
bool cluster_create(struct world *world, int node);

/* database.c */
void database_heartbeat(struct world *world, int index, const struct row *row);
void database_expire(struct world *world);
int database_top(const struct world *world);
void database_declare_loss(struct world *world);

/* publisher.c */
void publisher_start(struct world *world, int index, int first_node, int node_count);
void publisher_stop(struct publisher *publisher);
void publisher_reconnect(struct world *world, struct publisher *publisher);
void publisher_take(struct world *world, struct publisher *publisher, int stream, enum outcome outcome,
                    int64_t began_ms);
void publisher_tick(struct world *world, int index);

/* check.c */
void check_tick(struct world *world, struct publisher *publisher);
