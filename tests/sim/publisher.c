/* Drives a relay as the real publisher does, and crashes, freezes and disconnects it. */
#include "world.h"

#include <stdlib.h>
#include <string.h>

void publisher_start(struct world *world, int index)
{
    struct publisher *publisher = &world->publishers[index];
    uint64_t connection = publisher->connection + 1;
    if (publisher->relay != NULL)
        relay_destroy(publisher->relay);
    *publisher = (struct publisher){.relay = relay_create(&world->limits, free), .connection = connection};
    for (int stream = 1; stream <= STREAMS; stream++)
        relay_use_stream(publisher->relay, stream, true);
}

void publisher_restart_session(struct publisher *publisher)
{
    publisher->session++;
    relay_reset(publisher->relay);
    relay_set_lease(publisher->relay, 0);
    relay_pause(publisher->relay, false);
    memset(publisher->tokens, 0, sizeof publisher->tokens);
    memset(publisher->winding_down, 0, sizeof publisher->winding_down);
}

static void heartbeat(struct world *world, int index)
{
    struct publisher *publisher = &world->publishers[index];
    bool releases[LANES];
    for (int lane = 0; lane < LANES; lane++)
        releases[lane] = publisher->winding_down[lane] && relay_can_release_lane(publisher->relay, lane);
    int share = database_heartbeat(world, index, releases);
    publisher->heartbeat_us = world->now_us + HEARTBEAT_US;
    for (int lane = 0; lane < LANES; lane++) {
        if (releases[lane])
            publisher->tokens[lane] = publisher->winding_down[lane] = false;
        if (publisher->tokens[lane] != 0 &&
            (world->lanes[lane].owner != index + 1 || world->lanes[lane].token != publisher->tokens[lane])) {
            publisher_restart_session(publisher);
            return;
        }
    }
    for (int lane = 0; lane < LANES; lane++) {
        if (world->lanes[lane].owner != index + 1)
            continue;
        if (publisher->tokens[lane] == 0)
            relay_add_lane(publisher->relay, lane, world->now_us);
        publisher->tokens[lane] = world->lanes[lane].token;
        if (!publisher->winding_down[lane] && share-- <= 0) {
            publisher->winding_down[lane] = true;
            relay_wind_down_lane(publisher->relay, lane);
        }
    }
    relay_set_lease(publisher->relay, world->now_us + LEASE_US * 9 / 10);
    if (database_has_due(world, index))
        relay_request_scan(publisher->relay);
}

static void take_rows(struct world *world, struct publisher *publisher)
{
    if (!relay_begin_fetch(publisher->relay, &publisher->summary))
        return;
    for (int i = 0; i < publisher->row_count; i++) {
        const struct event *event = &world->events[publisher->rows[i]];
        const struct relay_item row = {.pos = publisher->rows[i] + 1,
                                       .ref = event->ref,
                                       .seq = event->seq,
                                       .size = event->size,
                                       .lane = lane_of(event->ref),
                                       .stream = stream_of(world, event->ref),
                                       .group = (uint8_t)group_of_ref(world, event->ref)};
        struct relay_item *item = relay_offer(publisher->relay, &row);
        if (item != NULL)
            item->message = memory_zeroed(1, 1); /* so that the sanitizers see who frees it */
    }
    relay_end_fetch(publisher->relay, &publisher->summary, world->now_us);
}

static void take_checkpoints(const struct publisher *publisher)
{
    for (int i = 0; i < publisher->query->request.lanes.count; i++) {
        int lane = (int)publisher->query->request.lanes.at[i];
        for (int stream = 1; stream <= STREAMS; stream++)
            relay_take_checkpoint(publisher->relay, lane, stream, publisher->checkpoints[lane][stream]);
    }
}

static void advance_query(struct world *world, int index)
{
    struct publisher *publisher = &world->publishers[index];
    bool current = publisher->query_session == publisher->session;
    if (!publisher->query_ran) {
        publisher->query_succeeded = false;
        if (current && !fault(world, 1500))
            database_run_query(world, index);
        publisher->query_ran = true;
        publisher->query_us = world->now_us + pick(world, fault(world, 100) ? 60000 : 3000);
        return;
    }
    bool succeeded = publisher->query_succeeded && !fault(world, 1500);
    if (succeeded && current && publisher->query->kind == QUERY_LAST_POSITION)
        relay_take_last_position(publisher->relay, publisher->summary.last);
    else if (succeeded && current && publisher->query->kind == QUERY_CHECKPOINTS)
        take_checkpoints(publisher);
    else if (succeeded && current &&
             (publisher->query->kind == QUERY_SCAN || publisher->query->kind == QUERY_FETCH_ISOLATED))
        take_rows(world, publisher);
    relay_end_query(publisher->relay, succeeded, world->now_us);
    publisher->query = NULL;
    publisher->wake_us = 0;
    if (!succeeded)
        publisher_restart_session(publisher);
}

static void advance_check(struct world *world, int index, int stream)
{
    struct publisher *publisher = &world->publishers[index];
    struct relay_check *check = &publisher->checks[stream].check;
    int64_t reading_us = 0;
    if (!publisher->checks[stream].running) {
        *check = relay_plan_check(publisher->relay, stream);
        if (check->kind == CHECK_LATER ||
            (check->kind == CHECK_ROUTINE && world->now_us < publisher->checks[stream].next_us))
            return;
        publisher->checks[stream].next_us = world->now_us + (world->faults ? pick(world, 200000) : 3000000);
        publisher->checks[stream].running = true;
        publisher->checks[stream].ran = false;
    } else if (world->now_us < world->streams[stream].down_us || world->now_us < publisher->offline_us) {
        relay_close_stream(publisher->relay, stream, true, world->now_us);
        publisher->checks[stream].running = false;
    } else if (world->now_us < world->streams[stream].frozen_us) {
        return;
    } else if (!publisher->checks[stream].ran) {
        publisher->checks[stream].last_seq = world->streams[stream].last_seq;
        if (relay_check_reads(check))
            reading_us = database_read_back(world, index, check) * READ_US;
        publisher->checks[stream].ran = true;
    } else {
        relay_check_passed(publisher->relay, check, publisher->checks[stream].last_seq);
        relay_allow_batches(publisher->relay, stream, world->streams[stream].batch_price);
        publisher->checks[stream].running = false;
    }
    publisher->checks[stream].due_us = world->now_us + reading_us + WIRE_US + TICK_US + pick(world, 10000);
    publisher->wake_us = 0;
}

static void step(struct world *world, int index)
{
    struct publisher *publisher = &world->publishers[index];
    relay_expire(publisher->relay, "silence", world->now_us);
    for (const struct relay_item *item; (item = relay_next_send(publisher->relay, world->now_us)) != NULL;) {
        expect(world, world->lanes[item->lane].owner == index + 1 || world->lanes[item->lane].owner == 0,
               "nothing is sent for a lane that another publisher owns");
        broker_publish(world, index, item);
        expect(world, relay_in_flight(publisher->relay) <= STREAMS * world->limits.in_flight * 2,
               "the window is bounded");
    }
    if (fault(world, 300))
        relay_set_share(publisher->relay, 1 + (int)pick(world, RELAY_SHARES));
    else if (!world->faults)
        relay_set_share(publisher->relay, RELAY_SHARES);
    if (fault(world, 100))
        relay_shed_memory(publisher->relay);
    const struct relay_query *query = relay_next_query(publisher->relay, world->now_us);
    if (query != NULL) {
        publisher->query = query;
        publisher->query_session = publisher->session;
        publisher->query_ran = false;
        publisher->query_us = world->now_us + pick(world, 2000);
        for (publisher->mark_count = 0;
             query->kind == QUERY_MARK && publisher->mark_count < query->mark_count; publisher->mark_count++)
            publisher->marks[publisher->mark_count] = (int)query->marks[publisher->mark_count]->pos - 1;
    }
    publisher->wake_us = relay_wake_time(publisher->relay);
    expect(world, publisher->wake_us > world->now_us, "the relay does not spin");
}

void publisher_reconnect(struct world *world, int index)
{
    struct publisher *publisher = &world->publishers[index];
    publisher->connection++;
    publisher->offline_us = world->now_us + pick(world, 100000);
    relay_abandon_sends(publisher->relay, world->now_us);
    /* The driver calls off its checks. */
    for (int stream = 1; stream <= STREAMS; stream++)
        publisher->checks[stream].due_us = MIN_OF(publisher->checks[stream].due_us, publisher->offline_us);
}

static void suffer(struct world *world, int index)
{
    struct publisher *publisher = &world->publishers[index];
    if (fault(world, 2000)) {
        publisher_start(world, index);
        publisher->frozen_us = world->now_us + pick(world, 500000);
    } else if (fault(world, 2000)) {
        publisher->frozen_us = world->now_us + pick(world, 500000);
    } else if (fault(world, 2000)) {
        publisher_reconnect(world, index);
    } else if (fault(world, 1000)) {
        relay_reload(publisher->relay);
    } else if (fault(world, 3000)) {
        relay_close_stream(publisher->relay, 1 + (int)pick(world, STREAMS), false, world->now_us);
    }
}

void publisher_tick(struct world *world, int index)
{
    struct publisher *publisher = &world->publishers[index];
    if (world->now_us >= publisher->frozen_us)
        suffer(world, index);
    if (world->now_us < publisher->frozen_us)
        return;
    if (publisher->query != NULL && world->now_us >= publisher->query_us)
        advance_query(world, index);
    /* Heartbeats share the connection with queries, and come between two of them. */
    if (publisher->query == NULL && world->now_us >= publisher->heartbeat_us) {
        heartbeat(world, index);
        publisher->wake_us = 0;
    }
    for (int stream = 1; stream <= STREAMS; stream++) {
        if (world->now_us >= publisher->checks[stream].due_us)
            advance_check(world, index, stream);
    }
    if (world->now_us >= publisher->wake_us)
        step(world, index);
}

void publisher_take_reply(struct world *world, const struct flight *reply)
{
    struct publisher *publisher = &world->publishers[reply->publisher];
    const struct relay_item *item = relay_find(publisher->relay, reply->ticket);
    if (reply->connection != publisher->connection || item == NULL)
        return;
    if (reply->kind == TOO_LONG)
        relay_limit_batches(publisher->relay, item);
    if (reply->kind == REJECTED)
        relay_rejected(publisher->relay, reply->ticket, "poison", world->now_us);
    else if (reply->kind == UNEXPLAINED)
        relay_unexplained(publisher->relay, reply->ticket, world->now_us);
    else if (reply->kind == RETRY_LATER || reply->kind == TOO_LONG)
        relay_retry_later(publisher->relay, reply->ticket, "later", world->now_us);
    else
        expect(world,
               relay_stored(publisher->relay, reply->ticket, world->events[reply->events[0]].stream_seq,
                            reply->kind == DUPLICATE, world->now_us),
               "a stream that lost nothing is not suspected");
    for (; item != NULL && (reply->kind == STORED || reply->kind == DUPLICATE);
         item = relay_next_in_batch(item))
        expect(world, item->stream_seq == world->events[item->pos - 1].stream_seq,
               "a receipt has its message's place");
    publisher->wake_us = 0;
}
