/* No crowd starves anyone. These runs have one trouble each, and a deadline for every healthy event.
 * One publisher serves, so that the whole crowd is its own. */
#include "world.h"

enum {
    EMIT_EVERY_US = 40000,
    FREEZE_US = 3000000,
    /* Of simulated time. Retried in line at a failing cause's pace, the crowd would take 25 s. */
    DEADLINE_US = 3000000,
    /* Reading back from an old checkpoint takes 8 s. */
    OLD_MESSAGES = 8000000 / READ_US,
    OLD_LANE = LANES - 1,
};

static void start(struct world *world)
{
    world->limits = (struct relay_limits){.items = 512,
                                          .bytes = 1 << 20,
                                          .batch = 128,
                                          .in_flight = 128,
                                          .per_aggregate = 4,
                                          .max_active = 64,
                                          .ack_timeout_us = 1000000};
    world->stretch = 200000 / READ_US;
    for (int index = 0; index < PUBLISHERS; index++) {
        publisher_start(world, index);
        world->publishers[index].frozen_us = index == 0 ? 0 : RELAY_NEVER;
    }
}

/* The deadline runs from `since_us` at the earliest. Events of `slow_lane` have none. */
static void expect_no_delay(const struct world *world, int64_t since_us, int slow_lane, const char *promise)
{
    for (int i = 0; i < world->event_count; i++) {
        const struct event *event = &world->events[i];
        expect(world,
               event->stream_seq != 0 || in_crowd(event->ref) || lane_of(event->ref) == slow_lane ||
                   world->now_us < MAX_OF(since_us, event->committed_us) + DEADLINE_US,
               promise);
    }
}

/* Emits healthy events for so long, now and then enough of one aggregate to make it busy. */
static void write_for(struct world *world, int64_t length_us, int64_t since_us, int slow_lane,
                      const char *promise)
{
    for (int64_t end_us = world->now_us + length_us; world->now_us < end_us;) {
        int ref = (int)pick(world, AGGREGATES);
        for (int count = pick(world, 50) == 0 ? 8 : 1; count > 0 && world->event_count < EVENTS_MAX; count--)
            database_commit(world, ref);
        for (int i = 0; i < EMIT_EVERY_US / TICK_US; i++)
            tick(world);
        expect_no_delay(world, since_us, slow_lane, promise);
    }
}

void run_crowd(struct world *world)
{
    static const char promise[] = "a failing crowd does not delay healthy aggregates";
    start(world);
    world->ref_count = REFS_MAX;
    world->crowd.failing = true;
    world->crowd.silent = pick(world, 2) == 0;
    world->crowd.stream = 1 + (int)pick(world, STREAMS);
    world->crowd.groups = 1 + (int)pick(world, 3);
    /* One that is told to retry later may share its groups with healthy aggregates. */
    world->crowd.first_group = world->crowd.silent ? 2 : (int)pick(world, 3);
    /* The crowd's first sends then occupy the whole window for longer than the deadline. */
    bool patient = pick(world, 3) == 0;
    if (patient) {
        world->limits.ack_timeout_us = (int64_t)2 * DEADLINE_US;
        publisher_start(world, 0);
    }
    for (int ref = AGGREGATES; ref < REFS_MAX; ref++)
        database_commit(world, ref);
    write_for(world, DEADLINE_US + pick(world, 1000000), 0, -1, promise);

    int64_t thaw_us = world->now_us + (patient ? 0 : FREEZE_US);
    for (int stream = 1; stream <= STREAMS; stream++)
        world->streams[stream].frozen_us = thaw_us;
    write_for(world, thaw_us - world->now_us, thaw_us, -1, promise);
    if (pick(world, 2) == 0)
        publisher_reconnect(world, 0);
    write_for(world, DEADLINE_US + EMIT_EVERY_US, thaw_us, -1, promise);

    world->crowd.failing = false;
    int64_t deadline_us = world->now_us + world->limits.ack_timeout_us + DEADLINE_US;
    for (int ref = AGGREGATES; ref < REFS_MAX; ref++) {
        while (world->aggregates[ref].stored_seq == 0) {
            expect(world, world->now_us < deadline_us, "a crowd goes out soon after its cause has gone");
            tick(world);
        }
    }
}

/* A publisher died with one lane, and left messages unmarked all along what must be read back. */
static void leave_old_lane(struct world *world)
{
    for (int part = 0; part < 4; part++) {
        for (int ref = OLD_LANE; ref < AGGREGATES; ref += LANES)
            broker_store(world, database_commit(world, ref));
        for (int stream = 1; stream <= STREAMS; stream++)
            world->streams[stream].last_seq += OLD_MESSAGES / 4 / stream;
    }
    for (int lane = 0; lane < LANES; lane++) {
        for (int stream = 1; stream <= STREAMS && lane != OLD_LANE; stream++)
            world->lanes[lane].checkpoints[stream] = world->streams[stream].last_seq;
    }
    world->lanes[OLD_LANE].owner = 2;
    /* Its lease may have ended before the survivor starts. */
    world->leases_us[1] = world->now_us + pick(world, 2) * 500000;
}

void run_old_lane(struct world *world)
{
    static const char promise[] = "one lane's read-back does not delay the other lanes";
    start(world);
    world->short_window = true;
    leave_old_lane(world);
    write_for(world, 1000000, 0, OLD_LANE, promise);
    world->swallowed_ref = 1;
    database_commit(world, 0);
    write_for(world, DEADLINE_US + EMIT_EVERY_US, 0, OLD_LANE, promise);
    int64_t trouble = pick(world, 3);
    if (trouble == 1)
        publisher_reconnect(world, 0);
    else if (trouble == 2)
        publisher_restart_session(&world->publishers[0]);
    write_for(world, DEADLINE_US + EMIT_EVERY_US, 0, OLD_LANE, promise);
}
