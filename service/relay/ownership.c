#include "outboxd/relay/ownership.h"

void ownership_forget(struct ownership *ownership, struct relay *relay)
{
    *ownership = (struct ownership){0};
    relay_set_lease(relay, 0);
}

void ownership_heartbeat(struct ownership *ownership, const struct relay *relay, int64_t now_us)
{
    ownership->sent_us = now_us;
    ownership->winding_down = false;
    for (int lane = 0; lane < RELAY_LANES_MAX; lane++) {
        if (ownership->states[lane] == OWNED_WINDING_DOWN && relay_can_release_lane(relay, lane))
            ownership->states[lane] = OWNED_RELEASING;
        ownership->winding_down = ownership->winding_down || ownership->states[lane] == OWNED_WINDING_DOWN;
    }
}

bool ownership_renew(struct ownership *ownership, struct relay *relay, const struct grant *grant,
                     int64_t now_us)
{
    for (int lane = 0; lane < RELAY_LANES_MAX; lane++) {
        if (ownership->states[lane] == OWNED_RELEASING)
            ownership->states[lane] = OWNED_NONE;
        if (ownership->states[lane] != OWNED_NONE && grant->tokens[lane] != ownership->tokens[lane])
            return false;
    }
    for (int lane = 0; lane < RELAY_LANES_MAX; lane++) {
        if (ownership->states[lane] == OWNED_NONE && grant->tokens[lane] != 0) {
            ownership->states[lane] = OWNED_SERVING;
            ownership->tokens[lane] = grant->tokens[lane];
            relay_add_lane(relay, lane, now_us);
        }
    }
#ifdef RELAY_MUTANT_LATE_LEASE
    ownership->sent_us = now_us;
#endif
    /* Counted from before the database counted it, and less a tenth for clocks that drift. */
    ownership->until_us = ownership->sent_us + grant->lease_ms * 900;
    relay_set_lease(relay, ownership->until_us);
    ownership_shrink(ownership, relay, grant->share);
    return true;
}

void ownership_shrink(struct ownership *ownership, struct relay *relay, int keep)
{
    for (int lane = 0; lane < RELAY_LANES_MAX; lane++) {
        if (ownership->states[lane] == OWNED_SERVING && keep-- <= 0) {
            ownership->states[lane] = OWNED_WINDING_DOWN;
            ownership->winding_down = true;
            relay_wind_down_lane(relay, lane);
        }
    }
}

bool ownership_can_hand_over(const struct ownership *ownership, const struct relay *relay)
{
    for (int lane = 0; lane < RELAY_LANES_MAX && ownership->winding_down; lane++) {
        if (ownership->states[lane] == OWNED_WINDING_DOWN && !relay_can_release_lane(relay, lane))
            return false;
    }
    return ownership->winding_down;
}

int ownership_count(const struct ownership *ownership)
{
    int owned = 0;
    for (int lane = 0; lane < RELAY_LANES_MAX; lane++)
        owned += ownership->states[lane] != OWNED_NONE;
    return owned;
}
