/* When a stream is open, which sends are in doubt, and what its next check must do. */
#include "state.h"

/* The streams above stream_top are left untouched, and so cost no memory. */
static void add_stream(struct relay *relay)
{
    int id = relay->stream_top++;
    struct stream *stream = &relay->streams[id];
    TAILQ_INIT(&stream->turns);
    TAILQ_INIT(&stream->pending);
    TAILQ_INIT(&stream->in_flight);
    stream->doubt_from = stream->unlisted_from = RELAY_NEVER;
    for (int lane = 0; lane < relay->lane_top; lane++)
        relay->readings[id][lane] = (struct reading){.until = RELAY_NEVER};
}

void relay_use_stream(struct relay *relay, int id, bool in_use)
{
    REQUIRE(id > 0 && id < RELAY_STREAMS_MAX);
    while (relay->stream_top <= id)
        add_stream(relay);
    struct stream *stream = &relay->streams[id];
    if (stream->groups == NULL) {
        stream->groups = memory_zeroed(GROUPS, sizeof *stream->groups);
        for (int i = 0; i < GROUPS; i++) {
            stream->groups[i].stream = stream;
            TAILQ_INIT(&stream->groups[i].ready);
        }
    }
    if (stream->in_use != in_use)
        stream_close(relay, id, false, 0);
    stream->in_use = in_use;
}

/* Takes the stream's doubts up to this number off the list. */
static void drop_doubts(struct relay *relay, int id, uint64_t number)
{
    struct stream *stream = &relay->streams[id];
    int kept = 0;
    stream->doubt_from = stream->unlisted_from;
    for (int i = 0; i < relay->doubt_count; i++) {
        const struct doubt *doubt = &relay->doubts[i];
        if (doubt->stream == id && doubt->number <= number)
            continue;
        if (doubt->stream == id)
            stream->doubt_from = MIN_OF(stream->doubt_from, doubt->from);
        relay->doubts[kept++] = *doubt;
    }
    relay->doubt_count = kept;
}

void relay_expect_late_copies(struct relay *relay, bool expected)
{
    for (int id = 1; id < relay->stream_top && !relay->expects_late; id++)
        relay->streams[id].late_from = relay->streams[id].highest;
    relay->expects_late = expected;
}

uint64_t relay_sends_given_up(const struct relay *relay)
{
    return relay->given_up;
}

void doubt_add(struct relay *relay, const struct relay_item *sent, int64_t from)
{
    struct stream *stream = &relay->streams[sent->stream];
    stream->doubt_from = MIN_OF(stream->doubt_from, from);
    stream->doubts++;
    relay->given_up++;
    relay_expect_late_copies(relay, true);
    if (stream->open && relay->doubt_count < relay->limits.items / 2) {
        relay->doubts[relay->doubt_count++] = (struct doubt){sent->ref, from, stream->doubts, sent->stream};
    } else {
        stream->unlisted_from = MIN_OF(stream->unlisted_from, from);
        stream->unlisted_number = stream->doubts;
    }
}

void stream_close(struct relay *relay, int id, bool down, int64_t now_us)
{
    struct stream *stream = &relay->streams[id];
    if (stream->open || stream->closed_us == 0)
        stream->closed_us = now_us;
    stream->open = false;
    stream->down = down;
    stream->closings++;
    /* A listed doubt keeps its aggregate inactive, even if it is routed elsewhere. This stream may never
     * open again, so its doubts become unlisted. */
    stream->unlisted_from = stream->doubt_from;
    stream->unlisted_number = stream->doubts;
    drop_doubts(relay, id, stream->doubts);
}

void relay_close_stream(struct relay *relay, int id, bool down, int64_t now_us)
{
    struct stream *stream = &relay->streams[id];
    stream->suspect = stream->suspect || (stream->open && !down);
    stream_close(relay, id, down, now_us);
}

bool relay_stream_is_open(const struct relay *relay, int stream)
{
    return relay->streams[stream].open;
}

int64_t relay_checkpoint(const struct relay *relay, int id)
{
    const struct stream *stream = &relay->streams[id];
    if (!stream->open)
        return -1;
    int64_t checkpoint = MIN_OF(stream->highest, stream->doubt_from);
    if (relay->expects_late)
        checkpoint = MIN_OF(checkpoint, stream->late_from);
    const struct item *item;
    TAILQ_FOREACH (item, &relay->live, live) {
        if (item->shown.stream == id && item->state != ITEM_WAITING)
            checkpoint =
                MIN_OF(checkpoint, item->state == ITEM_IN_FLIGHT ? item->base : item->shown.stream_seq - 1);
    }
    return checkpoint;
}

struct relay_check relay_plan_check(const struct relay *relay, int id)
{
    const struct stream *stream = &relay->streams[id];
    bool in_doubt = stream->doubt_from != RELAY_NEVER || (stream->open && stream->wants_proof);
    struct relay_check check = {
        .kind = in_doubt ? CHECK_DOUBT : CHECK_ROUTINE,
        .stream = id,
        .read_from = in_doubt && stream->doubt_from == RELAY_NEVER ? stream->highest : stream->doubt_from,
        .closings = stream->closings,
        .doubts = stream->doubts,
        .gains = relay->gains,
    };
    if (stream->open && relay->expects_late)
        check.read_from = MIN_OF(check.read_from, stream->late_from);
    if (!stream->open) {
        check.kind = new_lanes_need_checkpoints(relay) ? CHECK_LATER : CHECK_FULL;
        new_lanes_cover(relay, &check);
    } else if (!in_doubt || !stream->read_lanes_last) {
        struct relay_check for_lanes = check;
        for_lanes.kind = CHECK_LANES;
        for_lanes.read_from = RELAY_NEVER;
        if (new_lanes_cover(relay, &for_lanes))
            return for_lanes;
    }
    return check;
}

bool relay_check_reads(const struct relay_check *check)
{
    return check->kind != CHECK_ROUTINE || check->read_from != RELAY_NEVER;
}

void relay_check_passed(struct relay *relay, const struct relay_check *check, int64_t last_seq)
{
    struct stream *stream = &relay->streams[check->stream];
    if (check->closings != stream->closings || !new_lanes_advance(relay, check, last_seq))
        return;
    stream->read_lanes_last = check->kind == CHECK_LANES;
    stream->highest = check->kind == CHECK_FULL ? last_seq : MAX_OF(stream->highest, last_seq);
    if (check->kind == CHECK_FULL || (check->kind != CHECK_LANES && check->read_from <= stream->late_from))
        stream->late_from = last_seq;
    groups_check_passed(stream, relay->planned_us);
    if (check->kind == CHECK_DOUBT || check->kind == CHECK_FULL) {
        if (stream->unlisted_number <= check->doubts)
            stream->unlisted_from = RELAY_NEVER;
        drop_doubts(relay, check->stream, check->doubts);
        relay_request_scan(relay);
    }
    if (check->kind == CHECK_FULL) {
        stream->open = true;
        stream->down = stream->suspect = false;
        stream->survey_us = 0;
        /* The check may have marked some of what is waiting. */
        relay_reload(relay);
    }
    new_lanes_admit(relay, relay->planned_us);
}
