/* Lanes that were gained and are not served yet.
 *
 * A lane's last owner may have left sends unrecorded, anywhere between the lane's checkpoint and
 * where the stream ended when the lane was gained. Checks read that stretch back, a part at a time,
 * while the stream stays open for the other lanes. Each check reads for the lanes that have least
 * left, so a lane with an old checkpoint delays only itself. */
#include "state.h"

enum {
    /* Lanes whose read-backs differ by at most so many batches of messages share a check. */
    NEAR_BATCHES = 4,
    /* How long a lane that is far behind on a closed stream waits for it to open. After that the
     * lane is served on the other streams, and the closed one opens only when it has been read. */
    PATIENCE_US = 1000000,
};

void relay_add_lane(struct relay *relay, int lane, int64_t now_us)
{
    REQUIRE(lane >= 0 && lane < RELAY_LANES_MAX);
    /* A publisher without lanes checks no stream, so what it knows of them may be old. */
    bool idle = !any_lane_is(relay, LANE_SERVED);
    for (int id = 1; id < relay->stream_top && idle; id++)
        stream_close(relay, id, relay->streams[id].down, now_us);
    relay->lanes[lane] = (struct lane){
        .state = LANE_NEW, .gained = ++relay->gains, .item_count = relay->lanes[lane].item_count};
    for (int id = 0; id < relay->stream_top; id++)
        relay->readings[id][lane] = (struct reading){.until = RELAY_NEVER};
    relay->lane_top = MAX_OF(relay->lane_top, lane + 1);
    relay->query_stale = true;
}

bool relay_lane_is_read(const struct relay *relay, int lane)
{
    return relay->lanes[lane].read;
}

static bool lacks_checkpoints(const struct relay *relay, int lane)
{
    return relay->lanes[lane].state == LANE_NEW && !relay->lanes[lane].has_checkpoints;
}

bool plan_checkpoints(struct relay *relay)
{
    struct relay_query *query = &relay->query;
    query->kind = QUERY_CHECKPOINTS;
    query->request.lanes.count = 0;
    for (int lane = 0; lane < relay->lane_top; lane++) {
        if (lacks_checkpoints(relay, lane))
            numbers_push(&query->request.lanes, lane);
    }
    return query->request.lanes.count > 0;
}

void relay_take_checkpoint(struct relay *relay, int lane, int stream, int64_t stream_seq)
{
    if (!relay->query_stale)
        relay->readings[stream][lane].read_to = stream_seq;
}

void end_checkpoints(struct relay *relay)
{
    for (int i = 0; i < relay->query.request.lanes.count && !relay->query_stale; i++)
        relay->lanes[relay->query.request.lanes.at[i]].has_checkpoints = true;
}

bool new_lanes_need_checkpoints(const struct relay *relay)
{
    for (int lane = 0; lane < relay->lane_top; lane++) {
        if (lacks_checkpoints(relay, lane))
            return !any_lane_is(relay, LANE_SERVED);
    }
    return false;
}

static bool is_unread(const struct relay *relay, int lane, int id)
{
    const struct reading *reading = &relay->readings[id][lane];
    return relay->lanes[lane].state == LANE_NEW && relay->lanes[lane].has_checkpoints &&
           reading->read_to < reading->until;
}

/* The stream's next check leaves out the lanes that have been read to less than this. */
static int64_t near_from(const struct relay *relay, int id)
{
    const struct stream *stream = &relay->streams[id];
    /* Whatever raised the suspicion may lie in any lane's stretch, and must be found again. */
    if (stream->suspect)
        return 0;
    int64_t furthest = !stream->open && any_lane_is(relay, LANE_SERVED) ? stream->highest : 0;
    for (int lane = 0; lane < relay->lane_top; lane++) {
        if (is_unread(relay, lane, id))
            furthest = MAX_OF(furthest, relay->readings[id][lane].read_to);
    }
    return furthest - (int64_t)relay->limits.batch * NEAR_BATCHES;
}

static void cover(struct relay_check *check, int lane)
{
    check->lanes[lane / 64] |= (uint64_t)1 << lane % 64;
}

bool relay_check_covers(const struct relay_check *check, int lane)
{
    return (check->lanes[lane / 64] >> lane % 64 & 1) != 0;
}

bool new_lanes_cover(const struct relay *relay, struct relay_check *check)
{
    int64_t from = near_from(relay, check->stream);
    bool any = false;
    for (int lane = 0; lane < relay->lane_top; lane++) {
        int64_t read_to = relay->readings[check->stream][lane].read_to;
        if (is_unread(relay, lane, check->stream) && read_to >= from) {
            cover(check, lane);
            check->read_from = MIN_OF(check->read_from, read_to);
            any = true;
        }
    }
    /* A full check needs some lane's checkpoint to start from. */
    bool all = !any && !any_lane_is(relay, LANE_SERVED);
    for (int lane = 0; lane < relay->lane_top && check->kind == CHECK_FULL; lane++) {
        if ((all && relay->lanes[lane].state != LANE_NONE) || relay->lanes[lane].read)
            cover(check, lane);
    }
    return any;
}

bool new_lanes_advance(struct relay *relay, const struct relay_check *check, int64_t last_seq)
{
    bool complete = true;
    for (int lane = 0; lane < relay->lane_top; lane++) {
        struct reading *reading = &relay->readings[check->stream][lane];
        bool covered = relay_check_covers(check, lane) && relay->lanes[lane].gained <= check->gains;
        if (covered && is_unread(relay, lane, check->stream)) {
            reading->read_to = check->stopped_at > 0 ? check->stopped_at : last_seq;
            reading->until = MIN_OF(reading->until, last_seq);
        }
        complete = complete && (covered || !relay->lanes[lane].read);
    }
    return complete || check->kind != CHECK_FULL;
}

static bool may_be_served(struct relay *relay, int lane, int64_t now_us)
{
    bool any_open = false;
    bool would_delay = false;
    int64_t servable_us = relay->lanes[lane].servable_us;
    relay->lanes[lane].servable_us = 0;
    for (int id = 1; id < relay->stream_top; id++) {
        const struct stream *stream = &relay->streams[id];
        bool unread = stream->in_use && is_unread(relay, lane, id);
        if (unread && stream->open)
            return false;
        any_open = any_open || stream->open;
        would_delay = would_delay || (unread && relay->readings[id][lane].read_to < near_from(relay, id));
    }
    if (!any_open)
        return false;
    relay->lanes[lane].servable_us = servable_us != 0 ? servable_us : now_us;
    return !would_delay || now_us - relay->lanes[lane].servable_us >= PATIENCE_US;
}

void new_lanes_admit(struct relay *relay, int64_t now_us)
{
    for (int id = 0; id < relay->lane_top; id++) {
        struct lane *lane = &relay->lanes[id];
        if (lane->state == LANE_NEW && lane->has_checkpoints && may_be_served(relay, id, now_us)) {
            lane->state = LANE_SERVED;
            lane->read = true;
            relay_request_scan(relay);
        }
    }
}
