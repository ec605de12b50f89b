/* The network and JetStream. Every store is checked against the promises as it happens. */
#include "world.h"

enum {
    SHORT_WINDOW_US = 30000
};

void broker_publish(struct world *world, int index, const struct relay_item *item)
{
    expect(world, world->flight_count < FLIGHTS_MAX, "sends are bounded");
    if (fault(world, 60))
        return;
    /* Within an endless duplicate window, a publish can turn up long after it was given up. */
    bool late = !world->short_window && fault(world, 40);
    struct flight *flight = &world->flights[world->flight_count++];
    *flight = (struct flight){
        .due_us = world->now_us + pick(world, late ? 600000 : WIRE_US),
        .publisher = index,
        .connection = world->publishers[index].connection,
        .ticket = item->ticket,
    };
    for (const struct relay_item *each = item; each != NULL; each = relay_next_in_batch(each)) {
        expect(world, flight->count < MIN_OF(item->batch, BATCH_MAX) && each->stream == item->stream,
               "a batch is bounded, and of one stream");
        flight->events[flight->count++] = (int16_t)(each->pos - 1);
    }
    expect(world, flight->count == item->batch, "a batch has the length that it states");
}

void broker_store(struct world *world, struct event *event)
{
    expect(world, event->state >= EVENT_QUEUED, "only a committed event is sent");
    expect(world, event->stream_seq == 0, "an event is stored once");
    expect(world, event->seq == ++world->aggregates[event->ref].stored_seq,
           "an aggregate's events are stored in order");
    event->stream_seq = ++world->streams[stream_of(world, event->ref)].last_seq;
    event->stored_us = world->now_us;
}

static bool is_remembered(const struct world *world, const struct event *event)
{
    return event->stream_seq != 0 &&
           (!world->short_window || world->now_us - event->stored_us < SHORT_WINDOW_US);
}

/* All or nothing. A refusal does not say which message was to blame, even a duplicate. */
static void take_batch(struct world *world, struct flight *flight, int stream)
{
    int lost = fault(world, 10) ? (int)pick(world, flight->count) : -1;
    bool refused = world->streams[stream].batch_price == 0 || (lost >= 0 && !world->loose);
    for (int i = 0; i < flight->count; i++) {
        const struct event *event = &world->events[flight->events[i]];
        refused = refused || (event->poison && world->faults) || is_remembered(world, event);
    }
    flight->kind = flight->count > world->streams[stream].batch_most ? TOO_LONG
                   : refused                                         ? RETRY_LATER
                                                                     : STORED;
    if (flight->kind != STORED)
        return;
    for (int i = 0; i < flight->count; i++) {
        if (i != lost)
            broker_store(world, &world->events[flight->events[i]]);
    }
    world->batched += flight->count;
    if (fault(world, 50))
        flight->kind = UNEXPLAINED;
}

void broker_choose_batches(struct world *world, int stream)
{
    world->streams[stream].batch_price = (int)pick(world, 3);
    world->streams[stream].batch_most = pick(world, 4) == 0 ? 4 : BATCH_MAX;
}

/* Turns a publish into its answer, and returns false if none will come. */
static bool arrive(struct world *world, struct flight *flight)
{
    struct event *event = &world->events[flight->events[0]];
    int stream = stream_of(world, event->ref);
    bool failing = in_crowd(event->ref) && world->crowd.failing;
    if (world->swallowed_ref == event->ref + 1) {
        world->swallowed_ref = 0;
        return false;
    }
    if (world->now_us < world->streams[stream].frozen_us || (failing && world->crowd.silent))
        return false;
    if (failing || world->now_us < world->streams[stream].down_us || fault(world, 80)) {
        flight->kind = RETRY_LATER;
    } else if (flight->count > 1) {
        take_batch(world, flight, stream);
    } else if (event->poison && world->faults) {
        flight->kind = REJECTED;
    } else if (is_remembered(world, event)) {
        flight->kind = DUPLICATE;
    } else {
        broker_store(world, event);
        flight->kind = STORED;
    }
    flight->due_us = world->now_us + pick(world, fault(world, 50) ? 500000 : WIRE_US);
    return !fault(world, flight->kind == RETRY_LATER ? 3 : 50);
}

void broker_step(struct world *world)
{
    for (int stream = 1; stream <= STREAMS; stream++) {
        if (fault(world, 3000))
            world->streams[stream].down_us = world->now_us + pick(world, 600000);
        if (fault(world, 3000))
            broker_choose_batches(world, stream);
        /* Other sources write to the stream too. */
        world->streams[stream].last_seq += pick(world, 50) == 0;
    }
    for (int i = 0; i < world->flight_count;) {
        struct flight *flight = &world->flights[i];
        bool stays = flight->due_us > world->now_us;
        if (!stays && flight->kind == OUTBOUND)
            stays = arrive(world, flight);
        else if (!stays && world->publishers[flight->publisher].frozen_us > world->now_us)
            stays = true;
        else if (!stays)
            publisher_take_reply(world, flight);
        if (stays)
            i++;
        else
            *flight = world->flights[--world->flight_count];
    }
}
