/* Usage: sim FIRST_SEED COUNT. A seed is a few faults, one after the other. A failure prints its seed. */
#include "world.h"

#include "outboxd/base/memory.h"
#include "outboxd/base/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    EPISODES = 3,
    PROMISE_MS = 15000,
    CALM_MS = 20000,
};

int pick(struct world *world, int below)
{
    /* xorshift64 */
    world->random ^= world->random << 13;
    world->random ^= world->random >> 7;
    world->random ^= world->random << 17;
    return below > 0 ? (int)((world->random >> 16) % (uint64_t)below) : 0;
}

void expect(const struct world *world, bool condition, const char *promise)
{
    if (!condition) {
        fprintf(stderr, "seed %" PRIu64 " broke this at %" PRId64 " ms: %s\n", world->seed, world->now_ms,
                promise);
        _Exit(1);
    }
}

static void run_for(struct world *world, int64_t ms, bool writing)
{
    for (int64_t end_ms = world->now_ms + ms; world->now_ms < end_ms; world->now_ms += TICK_MS) {
        if (writing && world->database.event_count < EVENTS_MAX && pick(world, 6) == 0)
            world->database.event_count++;
        database_expire(world);
        for (int index = 0; index < PUBLISHERS; index++)
            publisher_tick(world, index);
    }
}

/* A new process has a new name, so the old one's lease must run out first. */
static void replace(struct world *world, int index, int first_node, int node_count)
{
    publisher_stop(&world->publishers[index]);
    run_for(world, LEASE_MS + TICK_MS, true);
    publisher_start(world, index, first_node, node_count);
}

static void start_at_home(struct world *world, int index)
{
    publisher_start(world, index, index % NODES, pick(world, 2) == 0 ? 1 : NODES);
}

static void cut_off_a_node(struct world *world)
{
    struct cluster *cluster = &world->cluster;
    cluster_cut(world, pick(world, 3) > 0 ? cluster->leader : pick(world, NODES));
    run_for(world, cluster->elected_ms + PROMISE_MS - world->now_ms, true);
    bool any_can = false;
    for (int index = 0; index < PUBLISHERS; index++) {
        const struct publisher *publisher = &world->publishers[index];
        bool can = cluster_has_quorum(world, publisher->node);
        expect(world, can || publisher->node_count == 1, "a publisher leaves a node that is cut off");
        expect(world, can || !readiness_can_store(&publisher->readiness), "ready means able to store");
        any_can = any_can || can;
    }
    for (int lane = 0; lane < LANES && any_can; lane++) {
        int owner = world->database.owners[lane];
        expect(world, owner < 0 || cluster_has_quorum(world, world->publishers[owner].node),
               "lanes leave a publisher that cannot store, within 15 s");
    }
    cluster_heal(world);
}

/* New publishers, and acknowledgements that are lost, call for checks while the old leader still answers. */
static void restart_during_a_cut(struct world *world)
{
    int node = world->cluster.leader;
    cluster_cut(world, node);
    world->losing_acks = true;
    run_for(world, pick(world, 8000), true);
    for (int index = 0; index < PUBLISHERS; index++)
        publisher_stop(&world->publishers[index]);
    replace(world, 0, node, 1);
    run_for(world, pick(world, 8000), true);
    start_at_home(world, 1);
    start_at_home(world, 2);
    run_for(world, pick(world, 10000), true);
    world->losing_acks = false;
    cluster_heal(world);
    replace(world, 0, 0, NODES);
}

static void take_one_stream_down(struct world *world)
{
    struct database before = world->database;
    for (int times = 1 + pick(world, 3); times > 0; times--) {
        world->cluster.side_down = true;
        run_for(world, pick(world, 20000), true);
        world->cluster.side_down = false;
        run_for(world, 5000 + pick(world, 5000), true);
    }
    for (int lane = 0; lane < LANES; lane++)
        expect(world, world->database.tokens[lane] == before.tokens[lane],
               "one stream's outage moves no lane");
}

static void start_a_stray(struct world *world)
{
    bool alone = pick(world, 2) == 0;
    /* An address that means another system here, such as localhost, leaves only the others' word. */
    world->database.known[ELSEWHERE] = !alone && pick(world, 2) == 0;
    world->database.refuted[ELSEWHERE] = false;
    for (int index = 1; index < PUBLISHERS && alone; index++)
        publisher_stop(&world->publishers[index]);
    replace(world, 0, ELSEWHERE, 1);
    run_for(world, 8000, true);
    for (int index = 1; index < PUBLISHERS; index++)
        publisher_stop(&world->publishers[index]);
    run_for(world, 8000, true);
    expect(world, world->publishers[0].readiness.state == READINESS_STRAY, "a stray knows what it is");
    expect(world, ownership_count(&world->publishers[0].ownership) == 0, "a stray owns no lanes");
    start_at_home(world, 1);
    start_at_home(world, 2);
    replace(world, 0, 0, NODES);
}

static void lose_messages(struct world *world)
{
    cluster_lose(world, pick(world, 2) == 0);
    for (int index = 0; index < PUBLISHERS; index++)
        publisher_reconnect(world, &world->publishers[index]);
    run_for(world, PROMISE_MS, true);
    expect(world, !world->cluster.has_lost, "a real loss is declared");
    run_for(world, (int64_t)world->database.event_count * TICK_MS / 2, false);
}

static void slow_the_database(struct world *world)
{
    world->slow_database = true;
    run_for(world, 20000, true);
    world->slow_database = false;
}

static void calm_down(struct world *world)
{
    run_for(world, CALM_MS / 2, true);
    run_for(world, CALM_MS, false);
    expect(world, world->cluster.length == world->database.event_count, "every event is stored");
    for (int index = 0; index < PUBLISHERS; index++) {
        const struct publisher *publisher = &world->publishers[index];
        expect(world, readiness_can_store(&publisher->readiness), "publishers are ready again");
        expect(world, ownership_count(&publisher->ownership) == LANES / PUBLISHERS,
               "the lanes are shared again");
    }
}

static void run_seed(struct world *world, uint64_t seed)
{
    static void (*const faults[])(struct world *) = {cut_off_a_node,       restart_during_a_cut,
                                                     take_one_stream_down, start_a_stray,
                                                     lose_messages,        slow_the_database};
    *world = (struct world){
        .seed = seed, .random = seed * 0x9e3779b97f4a7c15 | 1, .now_ms = 1000, .cluster.cut = NO_NODE};
    for (int lane = 0; lane < LANES; lane++)
        world->database.owners[lane] = -1;
    for (int index = 0; index < PUBLISHERS; index++)
        start_at_home(world, index);
    calm_down(world);
    for (int episode = 0; episode < EPISODES; episode++) {
        faults[pick(world, COUNT_OF(faults))](world);
        calm_down(world);
    }
    for (int index = 0; index < PUBLISHERS; index++)
        publisher_stop(&world->publishers[index]);
}

int main(int count, char **words)
{
    static struct world world;
    int64_t first, seeds;
    if (count != 3 || !text_parse_number(words[1], &first) || !text_parse_number(words[2], &seeds)) {
        fputs("usage: sim FIRST_SEED COUNT\n", stderr);
        return 2;
    }
    for (int64_t seed = first; seed < first + seeds; seed++)
        run_seed(&world, (uint64_t)seed);
    printf("%" PRId64 " seeds of partitions, strays and losses kept every promise\n", seeds);
    return 0;
}
