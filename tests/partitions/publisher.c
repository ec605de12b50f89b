/* A publisher's heartbeats, sends and connection. */
#include "world.h"

#include <stdlib.h>

enum {
    HEARTBEAT_MS = 500,
    SIDE_MS = 3000,
};

/* Calls off the running check, and allows no send before a full one. */
static void close_stream(struct publisher *publisher)
{
    publisher->open = publisher->recognised = false;
    publisher->check = (struct check){0};
}

static void forget(struct publisher *publisher)
{
    relay_reset(publisher->relay);
    ownership_forget(&publisher->ownership, publisher->relay);
    vote_close(&publisher->vote);
    close_stream(publisher);
}

void publisher_reconnect(struct world *world, struct publisher *publisher)
{
    readiness_connected(&publisher->readiness, world->now_ms);
    vote_close(&publisher->vote);
    close_stream(publisher);
    publisher->side_ms = 0;
}

void publisher_stop(struct publisher *publisher)
{
    if (publisher->alive)
        relay_destroy(publisher->relay);
    publisher->alive = false;
}

void publisher_start(struct world *world, int index, int first_node, int node_count)
{
    static const struct relay_limits limits = {
        .items = 8, .bytes = 1024, .batch = 4, .in_flight = 4, .per_aggregate = 2, .max_active = 2};
    struct publisher *publisher = &world->publishers[index];
    publisher_stop(publisher);
    *publisher = (struct publisher){.alive = true,
                                    .node_count = node_count,
                                    .node = first_node,
                                    .era = world->database.era,
                                    .relay = relay_create(&limits, free)};
    readiness_use_stream(&publisher->readiness, MAIN, true);
    readiness_use_stream(&publisher->readiness, SIDE, true);
    publisher_reconnect(world, publisher);
}

void publisher_take(struct world *world, struct publisher *publisher, int stream, enum outcome outcome,
                    int64_t began_ms)
{
    if (!readiness_take(&publisher->readiness, stream, outcome, began_ms, world->now_ms))
        return;
    if (publisher->node_count > 1)
        publisher->node = (publisher->node + 1) % NODES;
    publisher_reconnect(world, publisher);
}

static void send_heartbeat(struct world *world, int index)
{
    struct publisher *publisher = &world->publishers[index];
    const struct readiness *readiness = &publisher->readiness;
    const struct row row = {
        .expires_ms = world->now_ms + LEASE_MS,
        .ready = readiness_wants_lanes(readiness, ownership_count(&publisher->ownership) > 0),
        .stray = readiness->state == READINESS_STRAY,
        .connected = true,
        .notes = {[MAIN] = readiness->streams[MAIN].note, [SIDE] = readiness->streams[SIDE].note},
        .vote_note = publisher->vote.own,
    };
    ownership_heartbeat(&publisher->ownership, publisher->relay, world->now_ms * 1000);
    database_heartbeat(world, index, &row);
    bool slow = world->slow_database && pick(world, 6) == 0;
    publisher->heartbeat.arrives_ms = world->now_ms + (slow ? pick(world, 2 * LEASE_MS) : pick(world, 100));
    publisher->heartbeat_ms = world->now_ms + HEARTBEAT_MS;
}

static void take_heartbeat(struct world *world, struct publisher *publisher)
{
    static struct peer_notes notes[PUBLISHERS];
    struct vote_note vote_notes[PUBLISHERS];
    struct heartbeat *heartbeat = &publisher->heartbeat;
    struct ownership before = publisher->ownership;
    heartbeat->arrives_ms = 0;
    if (heartbeat->era != publisher->era ||
        !ownership_renew(&publisher->ownership, publisher->relay, &heartbeat->grant, world->now_ms * 1000)) {
        publisher->era = heartbeat->era;
        forget(publisher);
        return;
    }
    for (int lane = 0; lane < LANES; lane++) {
        if (publisher->ownership.states[lane] != OWNED_NONE &&
            publisher->ownership.tokens[lane] != before.tokens[lane])
            close_stream(publisher);
    }
    for (size_t i = 0; i < heartbeat->peer_count; i++) {
        notes[i].streams[MAIN] = heartbeat->peers[i].notes[MAIN];
        notes[i].streams[SIDE] = heartbeat->peers[i].notes[SIDE];
        vote_notes[i] = heartbeat->peers[i].vote_note;
    }
    if (vote_hear(&publisher->vote, vote_notes, heartbeat->peer_count, world->now_ms))
        publisher->check.due_ms = 0;
    readiness_hear(&publisher->readiness, notes, heartbeat->peer_count, world->now_ms);
}

static void send_one(struct world *world, int index)
{
    struct publisher *publisher = &world->publishers[index];
    struct database *database = &world->database;
    int event = 0;
    while (event < database->event_count &&
           (database->receipts[event] != 0 || publisher->ownership.states[event % LANES] != OWNED_SERVING))
        event++;
    if (event == database->event_count)
        return;
    expect(world, database->owners[event % LANES] == index, "only a lane's owner sends");
    int seq = cluster_store(world, publisher->node, event);
    if (seq == 0 || (world->losing_acks && pick(world, 10) == 0)) {
        close_stream(publisher);
        publisher_take(world, publisher, MAIN, OUTCOME_UNANSWERED, world->now_ms);
    } else {
        database->receipts[event] = seq;
        publisher_take(world, publisher, MAIN, OUTCOME_STORED, world->now_ms);
    }
}

static void check_side(struct world *world, struct publisher *publisher)
{
    bool works = cluster_has_quorum(world, publisher->node) && !world->cluster.side_down;
    publisher->side_ms = world->now_ms + (works ? SIDE_MS : 1000 + pick(world, 1000));
    publisher_take(world, publisher, SIDE, works ? OUTCOME_PASSED : OUTCOME_UNREACHABLE, world->now_ms);
}

void publisher_tick(struct world *world, int index)
{
    struct publisher *publisher = &world->publishers[index];
    if (!publisher->alive)
        return;
    if (publisher->heartbeat.arrives_ms != 0 && world->now_ms >= publisher->heartbeat.arrives_ms)
        take_heartbeat(world, publisher);
    if (publisher->heartbeat.arrives_ms == 0 && world->now_ms >= publisher->heartbeat_ms)
        send_heartbeat(world, index);
    check_tick(world, publisher);
    if (world->now_ms >= publisher->side_ms)
        check_side(world, publisher);
    if (publisher->open && world->now_ms * 1000 < publisher->ownership.until_us)
        send_one(world, index);
}
