/* Usage: sim FIRST_SEED COUNT [loose]. A failure prints its seed, which replays it.
 * With `loose` the broker's batches are not atomic, and the run must fail. */
#include "world.h"

#include "outboxd/base/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    FAULTS_US = 1200000,
    DRAIN_US = 10000000,
    FAIRNESS_EVERY = 75, /* seeds */
};

int64_t pick(struct world *world, int64_t below)
{
    world->random = world->random * 6364136223846793005 + 1442695040888963407;
    return (int64_t)((world->random >> 32) * (uint64_t)below >> 32);
}

bool fault(struct world *world, int odds)
{
    return world->faults && pick(world, 2 * odds) < world->fault_rate;
}

void expect(const struct world *world, bool condition, const char *promise)
{
    if (condition)
        return;
    fprintf(stderr, "seed %" PRIu64 " broke this at %" PRId64 " ms: %s\n", world->seed, world->now_us / 1000,
            promise);
    _Exit(1);
}

static void check_settled(const struct world *world, const struct relay *relay)
{
    for (int lane = 0; lane < LANES; lane++) {
        for (int64_t i = relay_settled_up_to(relay, lane) - 1; i >= 0; i--) {
            const struct event *event = &world->events[i];
            expect(world,
                   event->state != EVENT_QUEUED || lane_of(event->ref) != lane ||
                       world->aggregates[event->ref].isolation.present,
                   "a drain overlooks no event");
        }
    }
}

void tick(struct world *world)
{
    world->now_us += TICK_US;
    database_write(world);
    broker_step(world);
    for (int index = 0; index < PUBLISHERS; index++)
        publisher_tick(world, index);
    if (pick(world, 8) == 0)
        check_settled(world, world->publishers[pick(world, PUBLISHERS)].relay);
}

static bool is_parked(const struct world *world, int ref)
{
    return world->aggregates[ref].isolation.present &&
           world->aggregates[ref].isolation.retry_us == RELAY_NEVER;
}

/* Whether nothing is left to do but for parked aggregates. */
static bool is_drained(const struct world *world)
{
    for (int i = 0; i < world->event_count; i++) {
        const struct event *event = &world->events[i];
        if (event->state == EVENT_UNCOMMITTED ||
            (event->state == EVENT_QUEUED && !is_parked(world, event->ref)))
            return false;
    }
    for (int ref = 0; ref < world->ref_count; ref++) {
        if (world->aggregates[ref].isolation.present && !is_parked(world, ref))
            return false;
    }
    return true;
}

static void drain(struct world *world)
{
    for (int64_t deadline_us = world->now_us + DRAIN_US; !is_drained(world);) {
        expect(world, world->now_us < deadline_us, "all drains once the faults stop");
        for (int i = 0; i < 20; i++)
            tick(world);
    }
}

/* What outbox.retry_all does. Returns whether any was parked. */
static bool retry_parked(struct world *world)
{
    bool any = false;
    for (int ref = 0; ref < world->ref_count; ref++) {
        if (is_parked(world, ref)) {
            world->aggregates[ref].isolation.retry_us = 0;
            any = true;
        }
    }
    return any;
}

static void run_faults(struct world *world)
{
    world->faults = true;
    world->stretch = 1 + pick(world, 40);
    world->fault_rate = 1 << pick(world, 4);
    world->hot_share = (int)pick(world, 70);
    /* Small limits, so that every one of them is met. */
    world->limits =
        (struct relay_limits){.items = 16 << pick(world, 3), .ack_timeout_us = 40000 << pick(world, 4)};
    world->limits.bytes = (size_t)30000 << pick(world, 4);
    world->limits.batch = world->limits.items / 4;
    world->limits.in_flight = world->limits.items / 4;
    world->limits.per_aggregate = 2 << pick(world, 3);
    world->limits.max_active = 1 << pick(world, 4);
    for (int index = 0; index < PUBLISHERS; index++)
        publisher_start(world, index);

    for (int64_t end_us = world->now_us + FAULTS_US; world->now_us < end_us;) {
        tick(world);
        if (pick(world, 500) == 0)
            retry_parked(world);
    }
    world->faults = false;
}

static int64_t run(struct world *world, uint64_t seed, bool loose)
{
    *world = (struct world){.seed = seed,
                            .random = seed * 0x9e3779b97f4a7c15,
                            .now_us = 1000000,
                            .ref_count = AGGREGATES,
                            .loose = loose};
    world->short_window = pick(world, 2) == 0;
    for (int stream = 1; stream <= STREAMS; stream++)
        broker_choose_batches(world, stream);
    if (seed % FAIRNESS_EVERY == 0)
        run_crowd(world);
    else if (seed % FAIRNESS_EVERY == 1)
        run_old_lane(world);
    else
        run_faults(world);
    do
        drain(world);
    while (retry_parked(world));

    int64_t events = 0;
    for (int ref = 0; ref < world->ref_count; ref++) {
        expect(world, world->aggregates[ref].stored_seq == world->aggregates[ref].committed_seq,
               "every committed event is in the stream");
        events += world->aggregates[ref].committed_seq;
    }
    for (int index = 0; index < PUBLISHERS; index++)
        relay_destroy(world->publishers[index].relay);
    return events;
}

int main(int argc, char **argv)
{
    static struct world world;
    int64_t first;
    int64_t count;
    bool loose = argc == 4 && strcmp(argv[3], "loose") == 0;
    if (argc != 3 + loose || !text_parse_number(argv[1], &first) || !text_parse_number(argv[2], &count)) {
        fputs("usage: sim FIRST_SEED COUNT [loose]\n", stderr);
        return 2;
    }
    int64_t events = 0;
    int64_t batched = 0;
    for (int64_t seed = first; seed < first + count; seed++) {
        events += run(&world, (uint64_t)seed, loose);
        batched += world.batched;
    }
    printf("simulation: %" PRId64 " seeds, %" PRId64 " events, %" PRId64
           " of them in batches, every promise held\n",
           count, events, batched);
    return 0;
}
