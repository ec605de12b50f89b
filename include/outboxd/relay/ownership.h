/* Which lanes a publisher owns, and until when, from its heartbeats' results. No I/O and no clock. */
#pragma once

#include "outboxd/relay/relay.h"

enum owned_state {
    OWNED_NONE,
    OWNED_SERVING,
    OWNED_WINDING_DOWN,
    OWNED_RELEASING, /* named in the heartbeat under way */
};

/* It starts zeroed. Each call that takes the relay tells it what has changed. */
struct ownership {
    enum owned_state states[RELAY_LANES_MAX];
    int64_t tokens[RELAY_LANES_MAX];
    int64_t sent_us, until_us;
    bool winding_down; /* some lane is */
};

/* What the database has answered to a heartbeat. */
struct grant {
    int64_t tokens[RELAY_LANES_MAX]; /* 0 for a lane that is not ours */
    int share;
    int64_t lease_ms;
};

void ownership_forget(struct ownership *ownership, struct relay *relay);
/* A heartbeat is being sent. The lanes that it must hand back are OWNED_RELEASING afterwards. */
void ownership_heartbeat(struct ownership *ownership, const struct relay *relay, int64_t now_us);
/* Its answer. False if a lane was taken from us: the caller must forget all and reset the relay. */
bool ownership_renew(struct ownership *ownership, struct relay *relay, const struct grant *grant,
                     int64_t now_us);
/* Winds down all but `keep` lanes. */
void ownership_shrink(struct ownership *ownership, struct relay *relay, int keep);
/* Whether lanes wind down and all of them are settled, so that a heartbeat is due. */
bool ownership_can_hand_over(const struct ownership *ownership, const struct relay *relay);
int ownership_count(const struct ownership *ownership);
