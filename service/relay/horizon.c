/* The commit horizon: how far a lane's scan may skip ahead, and its stored floor rise. A scan that always
 * started from the bottom would slow down with every event that is kept.
 *
 * A lower position can commit after a higher one, so a lane's scan_from may pass a position only once that
 * can no longer happen. Writers draw positions after they have a transaction id. A scan reads the
 * last position and then takes an id: the candidate. Once no transaction older than that id is
 * running, every position up to the candidate is decided, and it becomes the horizon.
 *
 * One long transaction would stop the horizon for as long as it runs. So after a while it is noted,
 * with the horizon from before it began, and passed. Each scan shows whether the long transactions
 * still ran after it; when one has ended, every lane is scanned again from where it began.
 * Only this process knows of them, so a stored floor stays below them all. */
#include "state.h"

enum {
    LONG_XACT_US = 200000,
    /* Floors are stored this often, or as soon as the relay is empty and one has risen this far. */
    FLOORS_US = 1000000,
    FLOORS_FAR = 4096,
};

static bool contains(const struct numbers *numbers, int64_t wanted)
{
    for (int i = 0; i < numbers->count; i++) {
        if (numbers->at[i] == wanted)
            return true;
    }
    return false;
}

static void lanes_scan_again_from(struct relay *relay, int64_t pos)
{
    for (int lane = 0; lane < relay->lane_top; lane++)
        relay->lanes[lane].scan_from = MIN_OF(relay->lanes[lane].scan_from, pos);
}

int64_t relay_settled_up_to(const struct relay *relay, int lane)
{
    if (relay->lanes[lane].state != LANE_SERVED)
        return 0;
    const struct aggregate *aggregate;
    TAILQ_FOREACH (aggregate, &relay->aggregates, live) {
        if (aggregate_is_closed(aggregate))
            return 0;
    }
    int64_t settled = relay->lanes[lane].scan_from;
    const struct item *item;
    TAILQ_FOREACH (item, &relay->live, live) {
        /* A floor may pass an isolated aggregate, or one with a long backlog would hold it down. */
        if (item->shown.lane == lane && !item->aggregate->active)
            settled = MIN_OF(settled, item->shown.pos - 1);
    }
    for (int i = 0; i < relay->horizon.long_xact_count; i++)
        settled = MIN_OF(settled, relay->horizon.long_xacts[i].scan_from);
    return settled;
}

bool plan_floors(struct relay *relay, int64_t now_us)
{
    bool due = now_us >= relay->floors_us;
    if (!due && !relay_is_empty(relay))
        return false;
    struct numbers *floors = &relay->query.request.scan_from;
    int64_t risen = 0;
    for (floors->count = 0; floors->count < relay->lane_top;) {
        int64_t floor = relay_settled_up_to(relay, floors->count);
        risen = MAX_OF(risen, floor - relay->lanes[floors->count].floor);
        numbers_push(floors, floor);
    }
    if (!due && risen < FLOORS_FAR)
        return false;
    relay->floors_us = now_us + FLOORS_US;
    for (int lane = 0; lane < floors->count; lane++)
        relay->lanes[lane].floor = MAX_OF(relay->lanes[lane].floor, floors->at[lane]);
    relay->query.kind = QUERY_FLOORS;
    return risen > 0;
}

bool horizon_check_scan(struct relay *relay, const struct scan_summary *summary)
{
    struct horizon *horizon = &relay->horizon;
    if (summary->last < horizon->last) {
        /* Someone has set the sequence back. */
        *horizon = (struct horizon){0};
        for (int lane = 0; lane < relay->lane_top; lane++)
            relay->lanes[lane].scan_from = relay->lanes[lane].floor = 0;
        return false;
    }
    int running = 0;
    for (int i = 0; i < horizon->long_xact_count; i++) {
        if (contains(&summary->after, horizon->long_xacts[i].xact))
            horizon->long_xacts[running++] = horizon->long_xacts[i];
        else
            lanes_scan_again_from(relay, horizon->long_xacts[i].scan_from);
    }
    bool all_running = running == horizon->long_xact_count;
    horizon->long_xact_count = running;
    return all_running;
}

/* Whether the writers that ran before this scan are all noted as long transactions, or can be now. */
static bool pass_writers(struct horizon *horizon, const struct numbers *writers, int64_t now_us)
{
    int known = horizon->long_xact_count;
    /* The noted ones all ran after the scan, so they are among these. Equal counts mean no other. */
    if (writers->count == known)
        return true;
    if (now_us - horizon->candidate_us < LONG_XACT_US || writers->count > LONG_XACTS_MAX)
        return false;
    for (int i = 0; i < writers->count && horizon->long_xact_count < LONG_XACTS_MAX; i++) {
        int at = 0;
        while (at < known && horizon->long_xacts[at].xact != writers->at[i])
            at++;
        if (at == known)
            horizon->long_xacts[horizon->long_xact_count++] =
                (struct long_xact){writers->at[i], horizon->position};
    }
    return true;
}

void horizon_advance(struct horizon *horizon, const struct scan_summary *summary, int64_t now_us)
{
    if (summary->last != horizon->last) {
        horizon->last = summary->last;
        horizon->moved_us = now_us;
        horizon->idle_waiting = false;
    }
    if (horizon->candidate > horizon->position && pass_writers(horizon, &summary->before, now_us))
        horizon->position = horizon->candidate;
    horizon->stuck = horizon->candidate > horizon->position && now_us - horizon->candidate_us >= LONG_XACT_US;
    if (horizon->candidate == horizon->position && summary->xact != 0) {
        horizon->candidate = summary->last;
        horizon->candidate_xact = summary->xact;
        horizon->candidate_us = now_us;
    }
}
