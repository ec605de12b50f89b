/* Getting deliveries into memory: the lanes' scan, and fetches for the active isolated aggregates. */
#include "state.h"

#include <stdlib.h>

enum {
    /* The pause between polls is an eighth of the time since the last event, within these. */
    POLL_LEAST_US = 800,
    POLL_MOST_US = 24000,
    /* Within this time of an event, a poll scans without first asking for the last position. */
    RECENT_US = 10000,
    /* After this long without a new position, writers are asked to notify, and polls become rare. */
    QUIET_US = 1000000,
    POLL_IDLE_US = 500000,
    /* Lanes whose scan_from lie this close are read in one pass over the events. */
    SCAN_SPREAD = 16384,
    PROBES_MAX = 4,
    /* The longest that a scan is put off because enough is ready to be sent. */
    STOCKED_US = 100000,
    /* What a message takes in memory beyond its payload and headers. */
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
    for (int id = 1; id < relay->stream_top; id++)
        open = open || relay->streams[id].open;
    return open && any_lane_is(relay, LANE_SERVED) && !memory_is_short(relay);
}

void poll_again(struct relay *relay, int64_t now_us)
{
    int64_t pause_us = MAX_OF(POLL_LEAST_US, MIN_OF((now_us - relay->last_row_us) / 8, POLL_MOST_US));
    bool retrying = false;
    for (int id = 1; id < relay->stream_top; id++)
        retrying = retrying || relay->streams[id].survey_us != 0;
    /* A writer that drew its position before the idle wait will not notify. While one may be at work,
     * polls are scans and stay frequent. */
    if (relay->horizon.idle_waiting && relay->query.kind == QUERY_LAST_POSITION && !retrying)
        pause_us = POLL_IDLE_US;
    relay->poll_us = relay->must_scan ? now_us : now_us + pause_us;
}

void relay_allow_idle_wait(struct relay *relay, bool allowed)
{
    relay->may_idle_wait = allowed;
}

void relay_request_scan(struct relay *relay)
{
    relay->must_scan = true;
    relay->poll_us = 0;
}

/* Whether a scan could find anything although no position has been drawn since the last one. */
static bool needs_scan(const struct relay *relay, int64_t now_us)
{
    for (int lane = 0; lane < relay->lane_top; lane++) {
        if (relay->lanes[lane].state == LANE_SERVED && relay->lanes[lane].scan_from < relay->horizon.last)
            return true;
    }
    for (int id = 1; id < relay->stream_top; id++) {
        if (relay->streams[id].survey_us != 0 && relay->streams[id].survey_us <= now_us)
            return true;
    }
    return relay->must_scan || relay->horizon.long_xact_count > 0 || now_us - relay->last_row_us < RECENT_US;
}

/* Takes the lanes near the leading one, and passes the lead to the next of the others. So lanes that are
 * far behind delay no others. */
static void choose_lanes(struct relay *relay, struct fetch_request *request)
{
    int first = relay->leading_lane;
    int others = 0;
    for (int i = 0; i < relay->lane_top; i++) {
        int id = (first + i) % relay->lane_top;
        int64_t scan_from = relay->lanes[id].scan_from;
        if (relay->lanes[id].state != LANE_SERVED)
            continue;
        if (request->lanes.count == 0 || llabs(scan_from - request->scan_from.at[0]) <= SCAN_SPREAD) {
            numbers_push(&request->lanes, id);
            numbers_push(&request->scan_from, scan_from);
        } else if (others++ == 0) {
            relay->leading_lane = id;
        }
    }
}

/* Reading further ahead than half a window would only take memory, and make the fetches small. */
int64_t poll_time_us(const struct relay *relay)
{
    for (int id = 1; id < relay->stream_top; id++) {
        const struct stream *stream = &relay->streams[id];
        if (stream->open && !stream->has_silent && stream->ready_count > relay->limits.in_flight / 2)
            return MAX_OF(relay->poll_us, relay->last_row_us + STOCKED_US);
    }
    return relay->poll_us;
}

bool plan_poll(struct relay *relay, int64_t now_us)
{
    struct relay_query *query = &relay->query;
    struct fetch_request *request = &query->request;
    if (now_us < poll_time_us(relay))
        return false;
    query->kind = needs_scan(relay, now_us) ? QUERY_SCAN : QUERY_LAST_POSITION;
    query->idle_wait =
        relay->may_idle_wait && !relay->horizon.idle_waiting && now_us - relay->horizon.moved_us >= QUIET_US;
    if (query->kind == QUERY_LAST_POSITION)
        return true;

    /* Without a horizon no scan_from can rise, and each scan would pass over the same rows again. So the
     * first few read no lane, and only look for one. */
    bool probe = relay->horizon.position <= 0 && relay->horizon.probes < PROBES_MAX;
    relay->horizon.probes += probe;
    relay->must_scan = probe;
    request->lanes.count = request->scan_from.count = request->known.count = 0;
    if (!probe)
        choose_lanes(relay, request);
    const struct item *item;
    TAILQ_FOREACH (item, &relay->live, live) {
        if (item->shown.pos > relay->lanes[item->shown.lane].scan_from)
            numbers_push(&request->known, item->shown.pos);
    }
    request->max_rows = MIN_OF(free_items(relay), relay->limits.batch);
    request->max_bytes = free_bytes(relay);
    request->since_xact = relay->horizon.candidate_xact;
    request->xact_above = relay->horizon.candidate;
    /* A horizon that is about to rise is no reason to pass over a whole backlog in one scan. */
    request->horizon = relay->horizon.stuck ? relay->horizon.position : RELAY_NEVER;
    plan_activations(relay, now_us);
    return true;
}

/* How many more rows an active aggregate should ask for, if it is to have `depth` waiting. */
static int rows_wanted(const struct relay *relay, const struct aggregate *aggregate, int depth)
{
    if (aggregate->exhausted || aggregate_is_closed(aggregate) ||
        ((aggregate->fresh || aggregate->trial != 0) && aggregate->item_count > 0))
        return 0;
    depth = MIN_OF(depth, aggregate->quota);
    if (aggregate->waiting_count > depth / 2 ||
        aggregate->waiting_bytes > relay->limits.bytes / (relay->batching_streams > 0 ? 8 : 16))
        return 0;
    return depth - aggregate->waiting_count;
}

bool plan_fetch_isolated(struct relay *relay)
{
    struct fetch_request *request = &relay->query.request;
    /* Active aggregates get half of the memory at most, so that the lanes' scans always have room. */
    int room = relay->limits.items / 2;
    size_t bytes = 0;
    struct aggregate *aggregate;
    TAILQ_FOREACH (aggregate, &relay->active, active_entry) {
        room -= aggregate->item_count;
        bytes += aggregate->bytes;
    }
    if (relay->active_count == 0 || bytes > relay->limits.bytes / 2)
        return false;
    room = MIN_OF(room, MIN_OF(free_items(relay), relay->limits.batch));
    /* A whole batch should be waiting when the one before it is acknowledged. */
    int deepest = relay->batching_streams > 0 ? relay->limits.batch : relay->limits.batch / 4;
    int depth = MAX_OF(2, MIN_OF(relay->limits.items / 4 / relay->active_count, deepest));
    request->refs.count = request->after_seqs.count = request->quotas.count = 0;
    TAILQ_FOREACH (aggregate, &relay->active, active_entry) {
        int wanted = MIN_OF(room, rows_wanted(relay, aggregate, depth));
        if (wanted > 0) {
            numbers_push(&request->refs, aggregate->ref);
            numbers_push(&request->after_seqs, aggregate->fresh ? 0 : aggregate->last_seq);
            numbers_push(&request->quotas, wanted);
            room -= wanted;
        }
    }
    relay->query.kind = QUERY_FETCH_ISOLATED;
    request->max_bytes = free_bytes(relay);
    return request->refs.count > 0;
}

void relay_take_last_position(struct relay *relay, int64_t last)
{
    relay->must_scan = relay->must_scan || last != relay->horizon.last;
    relay->horizon.idle_waiting |= relay->query.idle_wait && !relay->query_stale;
}

bool relay_begin_fetch(struct relay *relay, const struct scan_summary *summary)
{
    relay->fetch = (struct fetch){0};
    if (relay->query_stale || (relay->query.kind == QUERY_SCAN && !horizon_check_scan(relay, summary))) {
        relay->must_scan = true;
        return false;
    }
    return true;
}

/* The fetch has no more rows for the aggregate at fetch.index. */
static void finish_aggregate(struct relay *relay, bool cut_short)
{
    struct fetch *fetch = &relay->fetch;
    struct aggregate *aggregate = aggregate_find(relay, relay->query.request.refs.at[fetch->index]);
    if (aggregate != NULL && aggregate->active) {
        aggregate->fresh = false;
        aggregate->exhausted =
            !cut_short && fetch->rows_at_index < relay->query.request.quotas.at[fetch->index];
        aggregate->quota = MIN_OF(aggregate->quota * 4, relay->limits.items);
        aggregate_set_active(relay, aggregate, true); /* to the back of the line */
    }
    fetch->index++;
    fetch->rows_at_index = 0;
}

struct relay_item *relay_offer(struct relay *relay, const struct relay_item *row)
{
    const struct fetch_request *request = &relay->query.request;
    struct fetch *fetch = &relay->fetch;
    struct lane *lane = &relay->lanes[row->lane];
    bool scanned = relay->query.kind == QUERY_SCAN;
    fetch->rows++;
    fetch->bytes += (int64_t)row->size;
    fetch->last_pos = row->pos;
    if (!scanned) {
        while (fetch->index + 1 < request->refs.count && request->refs.at[fetch->index] != row->ref)
            finish_aggregate(relay, false);
        fetch->rows_at_index++;
    }

    struct aggregate *aggregate = aggregate_get(relay, row->ref);
    struct item *item = NULL;
    aggregate->lane = row->lane;
    if (aggregate->waiting_count > 0 && row->seq <= aggregate->last_seq) {
        /* Its numbers do not rise. Nothing of this fetch is sent yet, so drop it and read it by number. */
        aggregate_change(relay, aggregate, CHANGE_WAIT, row, "the database returned its events out of order");
        retries_pause(&relay->streams[row->stream], relay->planned_us);
    } else if (aggregate_is_closed(aggregate) || lane->state != LANE_SERVED ||
               (!scanned && !aggregate->active)) {
        /* It stays in the queue, and is fetched when its aggregate is next active. */
    } else if (scanned &&
               (aggregate->active || aggregate->waiting_count >= relay->limits.per_aggregate ||
                (aggregate->waiting_count > 1 && aggregate->waiting_bytes > relay->limits.bytes / 8))) {
        bool fresh = aggregate->active && aggregate->fresh;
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

static void raise_scan_from(struct relay *relay, const struct scan_summary *summary, bool cut_short)
{
    const struct fetch_request *request = &relay->query.request;
    int64_t reached = cut_short ? relay->fetch.last_pos : summary->reach;
    for (int i = 0; i < request->lanes.count && i < summary->starts.count; i++) {
        struct lane *lane = &relay->lanes[request->lanes.at[i]];
        lane->scan_from = MAX_OF(summary->starts.at[i], MIN_OF(reached, relay->horizon.position));
    }
    /* Go on at once if the scan stopped short, as among isolated rows, or left out lanes that are behind. */
    relay->must_scan = relay->must_scan || cut_short || reached < summary->last;
    for (int id = 0; id < relay->lane_top; id++) {
        if (relay->lanes[id].state == LANE_SERVED && relay->lanes[id].scan_from < relay->horizon.position)
            relay->must_scan = true;
    }
}

void relay_end_fetch(struct relay *relay, const struct scan_summary *summary, int64_t now_us)
{
    const struct fetch_request *request = &relay->query.request;
    bool cut_short = relay->fetch.bytes >= request->max_bytes;
    if (relay->query.kind == QUERY_SCAN) {
        if (relay->fetch.rows > 0)
            relay->last_row_us = now_us;
        horizon_advance(&relay->horizon, summary, now_us);
        raise_scan_from(relay, summary, cut_short || relay->fetch.rows == request->max_rows);
        take_activations(relay, summary, now_us);
    } else if (cut_short) {
        finish_aggregate(relay, true);
    } else {
        while (relay->fetch.index < request->refs.count)
            finish_aggregate(relay, false);
    }
}
