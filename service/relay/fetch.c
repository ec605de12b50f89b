/* Getting deliveries into memory: the lanes' scan, and fills for the aggregates that have a seat. */
#include "state.h"

enum {
    /* The pause between polls is an eighth of the time since the last event, within these. */
    POLL_LEAST_US = 800,
    POLL_MOST_US = 24000,
    /* Within this time of an event, a peek would only delay the scan that follows it. */
    ACTIVE_US = 10000,
    /* After this long without a new position, writers are asked to ring, and polls become rare. */
    QUIET_US = 1000000,
    POLL_DOZING_US = 500000,
    SWEEP_US = 600000000,
    /* What a message takes in memory beyond the size in its queue row. */
    ITEM_OVERHEAD = 512,
};

static int free_items(const struct relay *relay)
{
    return relay->limits.items - relay->item_count;
}

static int free_bytes(const struct relay *relay)
{
    size_t limit = relay->limits.bytes;
    return relay->bytes >= limit ? 0 : (int)MIN_OF(limit - relay->bytes, limit / 6);
}

bool memory_is_short(const struct relay *relay)
{
    return free_items(relay) <= relay->limits.batch / 4 ||
           (size_t)free_bytes(relay) <= relay->limits.bytes / 16;
}

bool fetch_is_possible(const struct relay *relay)
{
    bool open = false;
    bool held = false;
    for (int id = 1; id < relay->stream_top; id++)
        open = open || relay->streams[id].open;
    for (int lane = 0; lane < relay->lane_top && !held; lane++)
        held = relay->lanes[lane].state == LANE_HELD;
    return open && held && !memory_is_short(relay);
}

void poll_again(struct relay *relay, int64_t now_us)
{
    int64_t pause_us = MAX_OF(POLL_LEAST_US, MIN_OF((now_us - relay->active_us) / 8, POLL_MOST_US));
    bool retrying = false;
    for (int id = 1; id < relay->stream_top; id++)
        retrying = retrying || relay->streams[id].survey_us != 0;
    /* A peek means that no writer is known to be at work, who would not ring. */
    if (relay->bound.dozing && relay->job.kind == QUERY_LAST_POSITION && !retrying)
        pause_us = POLL_DOZING_US;
    relay->poll_us = relay->must_scan ? now_us : now_us + pause_us;
}

void relay_allow_dozing(struct relay *relay, bool allowed)
{
    relay->may_doze = allowed;
}

void relay_poke(struct relay *relay)
{
    relay->must_scan = true;
    relay->poll_us = 0;
}

/* Whether a scan could find anything although no position has been drawn since the last one. */
static bool needs_scan(const struct relay *relay, int64_t now_us)
{
    for (int lane = 0; lane < relay->lane_top; lane++) {
        if (relay->lanes[lane].state == LANE_HELD && relay->lanes[lane].floor < relay->bound.last)
            return true;
    }
    for (int id = 1; id < relay->stream_top; id++) {
        if (relay->streams[id].survey_us != 0 && relay->streams[id].survey_us <= now_us)
            return true;
    }
    return relay->must_scan || relay->bound.straggler_count > 0 || now_us - relay->active_us < ACTIVE_US;
}

bool plan_poll(struct relay *relay, int64_t now_us)
{
    struct relay_job *job = &relay->job;
    if (now_us < relay->poll_us)
        return false;
    if (relay->sweep_us == 0 || (now_us >= relay->sweep_us && relay_is_empty(relay))) {
        /* Finds rows that were put below the floors by hand, as by a restore into a live database. */
        for (int lane = 0; lane < relay->lane_top; lane++)
            relay->lanes[lane].floor = 0;
        relay->sweep_us = now_us + SWEEP_US;
    }
    job->kind = needs_scan(relay, now_us) ? QUERY_SCAN : QUERY_LAST_POSITION;
    job->idle_wait = relay->may_doze && !relay->bound.dozing && now_us - relay->bound.moved_us >= QUIET_US;
    if (job->kind == QUERY_LAST_POSITION)
        return true;

    bool probe = bound_takes_probe(&relay->bound);
    relay->must_scan = probe;
    job->request.lanes.count = job->request.scan_from.count = job->request.known.count = 0;
    for (int i = 0; i < relay->lane_top && !probe; i++) {
        int id = (relay->first_lane + i) % relay->lane_top;
        if (relay->lanes[id].state == LANE_HELD) {
            numbers_push(&job->request.lanes, id);
            numbers_push(&job->request.scan_from, relay->lanes[id].floor);
        }
    }
    const struct item *item;
    TAILQ_FOREACH (item, &relay->live, live) {
        if (item->shown.pos > relay->lanes[item->shown.lane].floor)
            numbers_push(&job->request.known, item->shown.pos);
    }
    job->request.max_rows = MIN_OF(free_items(relay), relay->limits.batch);
    job->request.max_bytes = free_bytes(relay);
    /* Shared among the lanes that had more last time. A few are kept back for the others. */
    int sharing = relay->busy_lanes > 0 ? relay->busy_lanes : MAX_OF(1, job->request.lanes.count);
    job->request.quota = MAX_OF(
        1, (job->request.max_rows - (sharing < job->request.lanes.count ? job->request.max_rows / 8 : 0)) /
               sharing);
    job->request.since_xact = relay->bound.candidate_xact;
    job->request.xact_above = relay->bound.candidate;
    job->request.horizon = relay->bound.horizon;
    plan_seats(relay, now_us);
    return true;
}

/* How many more rows a seat should ask for, if it is to have `depth` waiting. */
static int seat_wants(const struct relay *relay, const struct aggregate *aggregate, int depth)
{
    if (aggregate->exhausted || aggregate_is_closed(aggregate) ||
        ((aggregate->fresh || aggregate->trial != 0) && aggregate->item_count > 0))
        return 0;
    depth = MIN_OF(depth, aggregate->quota);
    if (aggregate->waiting_count > depth / 2 || aggregate->waiting_bytes > relay->limits.bytes / 16)
        return 0;
    return depth - aggregate->waiting_count;
}

bool plan_fill(struct relay *relay)
{
    struct relay_job *job = &relay->job;
    /* Seats get half of the memory at most, so that the lanes' scans always have room. */
    int room = relay->limits.items / 2;
    size_t bytes = 0;
    struct aggregate *aggregate;
    TAILQ_FOREACH (aggregate, &relay->seats, seat) {
        room -= aggregate->item_count;
        bytes += aggregate->bytes;
    }
    if (relay->seat_count == 0 || bytes > relay->limits.bytes / 2)
        return false;
    room = MIN_OF(room, MIN_OF(free_items(relay), relay->limits.batch));
    int depth = MAX_OF(2, MIN_OF(relay->limits.items / 4 / relay->seat_count, relay->limits.batch / 4));
    job->request.refs.count = job->request.after_seqs.count = job->request.quotas.count = 0;
    TAILQ_FOREACH (aggregate, &relay->seats, seat) {
        int wanted = MIN_OF(room, seat_wants(relay, aggregate, depth));
        if (wanted > 0) {
            numbers_push(&job->request.refs, aggregate->ref);
            numbers_push(&job->request.after_seqs, aggregate->fresh ? 0 : aggregate->last_seq);
            numbers_push(&job->request.quotas, wanted);
            room -= wanted;
        }
    }
    job->kind = QUERY_FETCH_ISOLATED;
    job->request.max_bytes = free_bytes(relay);
    return job->request.refs.count > 0;
}

void relay_take_last_position(struct relay *relay, int64_t last)
{
    relay->must_scan = relay->must_scan || last != relay->bound.last;
    relay->bound.dozing = relay->bound.dozing || (relay->job.idle_wait && !relay->job_stale);
}

bool relay_begin_fetch(struct relay *relay, const struct scan_summary *summary)
{
    relay->fetch = (struct fetch){0};
    if (relay->job_stale || (relay->job.kind == QUERY_SCAN && !bound_holds(relay, summary))) {
        relay->must_scan = true;
        return false;
    }
    for (int lane = 0; lane < relay->lane_top; lane++)
        relay->lanes[lane].rows = 0;
    return true;
}

/* A fill has brought all that it will for the seat at fetch.index. */
static void close_fill(struct relay *relay, bool cut_short)
{
    struct fetch *fetch = &relay->fetch;
    struct aggregate *aggregate = aggregate_find(relay, relay->job.request.refs.at[fetch->index]);
    if (aggregate != NULL && aggregate->seated) {
        aggregate->fresh = false;
        aggregate->exhausted =
            !cut_short && fetch->rows_at_index < relay->job.request.quotas.at[fetch->index];
        aggregate->quota = MIN_OF(aggregate->quota * 4, relay->limits.items);
        aggregate_seat(relay, aggregate, true); /* to the back of the line */
    }
    fetch->index++;
    fetch->rows_at_index = 0;
}

struct relay_item *relay_offer(struct relay *relay, const struct relay_item *row)
{
    struct fetch *fetch = &relay->fetch;
    struct lane *lane = &relay->lanes[row->lane];
    bool scanned = relay->job.kind == QUERY_SCAN;
    fetch->rows++;
    fetch->bytes += (int64_t)row->size;
    if (scanned) {
        while (fetch->index + 1 < relay->job.request.lanes.count &&
               relay->job.request.lanes.at[fetch->index] != row->lane)
            fetch->index++;
        lane->rows++;
        lane->last_pos = row->pos;
    } else {
        while (fetch->index + 1 < relay->job.request.refs.count &&
               relay->job.request.refs.at[fetch->index] != row->ref)
            close_fill(relay, false);
        fetch->rows_at_index++;
    }

    struct aggregate *aggregate = aggregate_get(relay, row->ref);
    struct item *item = NULL;
    aggregate->lane = row->lane;
    if (aggregate->waiting_count > 0 && row->seq <= aggregate->last_seq) {
        /* Nothing of this fetch has been sent yet. The aggregate is read again by number. */
        aggregate_change(relay, aggregate, CHANGE_WAIT, row, "the database returned its events out of order");
        retries_pause(&relay->streams[row->stream], relay->planned_us);
    } else if (aggregate_is_closed(aggregate) || lane->state != LANE_HELD ||
               (!scanned && !aggregate->seated)) {
        /* Left in the queue, for its aggregate's next seat. */
    } else if (scanned &&
               (aggregate->seated || aggregate->waiting_count >= relay->limits.per_aggregate ||
                (aggregate->waiting_count > 1 && aggregate->waiting_bytes > relay->limits.bytes / 8))) {
        bool fresh = aggregate->seated && aggregate->fresh;
        aggregate_change(relay, aggregate, CHANGE_BUSY, NULL, NULL);
        aggregate->fresh = fresh;
    } else {
        struct relay_item taken = *row;
        taken.size = MIN_OF(row->size, relay->limits.bytes) + ITEM_OVERHEAD;
        item = item_add(relay, aggregate, &taken);
    }
    aggregate_review(relay, aggregate);
    return item != NULL ? &item->shown : NULL;
}

static void raise_floors(struct relay *relay, const struct scan_summary *summary, bool cut_short)
{
    const struct relay_job *job = &relay->job;
    int visited = cut_short ? relay->fetch.index + 1 : job->request.lanes.count;
    int busy = job->request.lanes.count - visited;
    for (int i = 0; i < visited && i < summary->reach.count; i++) {
        struct lane *lane = &relay->lanes[job->request.lanes.at[i]];
        bool has_more = lane->rows == job->request.quota || (cut_short && i == visited - 1);
        int64_t reached = has_more ? lane->last_pos : summary->reach.at[i];
        int64_t floor = MIN_OF(reached, relay->bound.horizon);
        /* It is passing over rows that are set aside, a stretch at a time. */
        if (floor > lane->floor && reached < summary->last)
            relay->must_scan = true;
        lane->floor = MAX_OF(lane->floor, floor);
        busy += has_more;
    }
    relay->busy_lanes = busy;
    relay->must_scan = relay->must_scan || busy > 0;
    relay->first_lane = (int)job->request.lanes.at[cut_short ? visited - 1 : 0] + 1;
}

void relay_end_fetch(struct relay *relay, const struct scan_summary *summary, int64_t now_us)
{
    const struct relay_job *job = &relay->job;
    bool cut_short = relay->fetch.bytes >= job->request.max_bytes;
    if (job->kind == QUERY_SCAN) {
        if (relay->fetch.rows > 0)
            relay->active_us = now_us;
        bound_advance(&relay->bound, summary, now_us);
        raise_floors(relay, summary, cut_short || relay->fetch.rows == job->request.max_rows);
        take_seats(relay, summary, now_us);
    } else if (cut_short) {
        close_fill(relay, true);
    } else {
        while (relay->fetch.index < job->request.refs.count)
            close_fill(relay, false);
    }
}
