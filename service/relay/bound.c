/* How far a lane's scan may skip ahead. Marked rows stay in the index while any old snapshot is
 * open, so a scan that always started from the bottom would slow down without limit.
 *
 * A lower position can commit after a higher one, so a floor may pass a position only once that
 * can no longer happen. Writers draw positions after they have a transaction id. A scan reads the
 * last position and then takes an id: the candidate. Once no transaction older than that id is
 * running, every position up to the candidate is decided, and it becomes the horizon.
 *
 * One long transaction would hold the horizon for as long as it runs. So after a while it is noted
 * as a straggler, with the horizon from before it began, and passed. Each scan shows whether the
 * stragglers still ran after it; when one has ended, the floors go back to where it began. */
#include "state.h"

enum {
    PATIENCE_US = 200000,
    PROBES_MAX = 4,
};

static bool contains(const struct numbers *numbers, int64_t wanted)
{
    for (int i = 0; i < numbers->count; i++) {
        if (numbers->at[i] == wanted)
            return true;
    }
    return false;
}

static void lower_floors(struct relay *relay, int64_t floor)
{
    for (int lane = 0; lane < relay->lane_top; lane++)
        relay->lanes[lane].floor = MIN_OF(relay->lanes[lane].floor, floor);
}

bool bound_takes_probe(struct bound *bound)
{
    if (bound->horizon > 0 || bound->probes == PROBES_MAX)
        return false;
    bound->probes++;
    return true;
}

int64_t relay_settled_up_to(const struct relay *relay, int lane)
{
    if (relay->lanes[lane].state != LANE_HELD)
        return 0;
    const struct aggregate *aggregate;
    TAILQ_FOREACH (aggregate, &relay->aggregates, live) {
        if (aggregate->seated || aggregate_is_closed(aggregate))
            return 0;
    }
    int64_t floor = relay->lanes[lane].floor;
    const struct item *item;
    TAILQ_FOREACH (item, &relay->live, live) {
        if (item->shown.lane == lane)
            floor = MIN_OF(floor, item->shown.pos - 1);
    }
    for (int i = 0; i < relay->bound.straggler_count; i++)
        floor = MIN_OF(floor, relay->bound.stragglers[i].floor);
    return floor;
}

bool bound_holds(struct relay *relay, const struct scan_summary *summary)
{
    struct bound *bound = &relay->bound;
    if (summary->last < bound->last) {
        /* Someone has set the sequence back. */
        *bound = (struct bound){0};
        lower_floors(relay, 0);
        return false;
    }
    int running = 0;
    for (int i = 0; i < bound->straggler_count; i++) {
        if (contains(&summary->after, bound->stragglers[i].xact))
            bound->stragglers[running++] = bound->stragglers[i];
        else
            lower_floors(relay, bound->stragglers[i].floor);
    }
    bool holds = running == bound->straggler_count;
    bound->straggler_count = running;
    return holds;
}

/* Whether the writers that ran before this scan are all stragglers, or can be made so now. */
static bool pass_writers(struct bound *bound, const struct numbers *writers, int64_t now_us)
{
    int known = bound->straggler_count;
    /* The stragglers all ran after the scan, so they are among these. */
    if (writers->count == known)
        return true;
    if (now_us - bound->candidate_us < PATIENCE_US || writers->count > STRAGGLERS_MAX)
        return false;
    for (int i = 0; i < writers->count && bound->straggler_count < STRAGGLERS_MAX; i++) {
        int at = 0;
        while (at < known && bound->stragglers[at].xact != writers->at[i])
            at++;
        if (at == known)
            bound->stragglers[bound->straggler_count++] = (struct straggler){writers->at[i], bound->horizon};
    }
    return true;
}

void bound_advance(struct bound *bound, const struct scan_summary *summary, int64_t now_us)
{
    if (summary->last != bound->last) {
        bound->last = summary->last;
        bound->moved_us = now_us;
        bound->dozing = false;
    }
    if (bound->candidate > bound->horizon && pass_writers(bound, &summary->before, now_us))
        bound->horizon = bound->candidate;
    if (bound->candidate == bound->horizon && summary->xact != 0) {
        bound->candidate = summary->last;
        bound->candidate_xact = summary->xact;
        bound->candidate_us = now_us;
    }
}
