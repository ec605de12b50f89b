#include "outboxd/tenure.h"

void tenure_forget(struct tenure *tenure, struct relay *relay)
{
    *tenure = (struct tenure){0};
    relay_set_lease(relay, 0);
}

void tenure_beat(struct tenure *tenure, const struct relay *relay, int64_t now_us)
{
    tenure->sent_us = now_us;
    tenure->winding_down = false;
    for (int lane = 0; lane < RELAY_LANES_MAX; lane++) {
        if (tenure->holds[lane] == HOLD_WINDING_DOWN && relay_can_release_lane(relay, lane))
            tenure->holds[lane] = HOLD_RELEASING;
        tenure->winding_down = tenure->winding_down || tenure->holds[lane] == HOLD_WINDING_DOWN;
    }
}

bool tenure_renew(struct tenure *tenure, struct relay *relay, const struct grant *grant, int64_t now_us)
{
    for (int lane = 0; lane < RELAY_LANES_MAX; lane++) {
        if (tenure->holds[lane] == HOLD_RELEASING)
            tenure->holds[lane] = HOLD_NONE;
        if (tenure->holds[lane] != HOLD_NONE && grant->tokens[lane] != tenure->tokens[lane])
            return false;
    }
    for (int lane = 0; lane < RELAY_LANES_MAX; lane++) {
        if (tenure->holds[lane] == HOLD_NONE && grant->tokens[lane] != 0) {
            tenure->holds[lane] = HOLD_SERVING;
            tenure->tokens[lane] = grant->tokens[lane];
            relay_add_lane(relay, lane, now_us);
        }
    }
#ifdef RELAY_MUTANT_LATE_LEASE
    tenure->sent_us = now_us;
#endif
    /* Counted from before the database counted it, and less a tenth for clocks that drift. */
    tenure->until_us = tenure->sent_us + grant->lease_ms * 900;
    relay_set_lease(relay, tenure->until_us);
    tenure_shrink(tenure, relay, grant->share);
    return true;
}

void tenure_shrink(struct tenure *tenure, struct relay *relay, int keep)
{
    for (int lane = 0; lane < RELAY_LANES_MAX; lane++) {
        if (tenure->holds[lane] == HOLD_SERVING && keep-- <= 0) {
            tenure->holds[lane] = HOLD_WINDING_DOWN;
            tenure->winding_down = true;
            relay_wind_down_lane(relay, lane);
        }
    }
}

bool tenure_can_hand_over(const struct tenure *tenure, const struct relay *relay)
{
    for (int lane = 0; lane < RELAY_LANES_MAX && tenure->winding_down; lane++) {
        if (tenure->holds[lane] == HOLD_WINDING_DOWN && !relay_can_release_lane(relay, lane))
            return false;
    }
    return tenure->winding_down;
}

int tenure_count(const struct tenure *tenure)
{
    int owned = 0;
    for (int lane = 0; lane < RELAY_LANES_MAX; lane++)
        owned += tenure->holds[lane] != HOLD_NONE;
    return owned;
}
