/* Which lanes a publisher owns, and until when, from its heartbeats' results. No I/O and no clock. */
#pragma once

#include "outboxd/relay.h"

enum hold {
    HOLD_NONE,
    HOLD_SERVING,
    HOLD_WINDING_DOWN,
    HOLD_RELEASING, /* named in the heartbeat under way */
};

/* It starts zeroed. Each call that takes the relay tells it what has changed. */
struct tenure {
    enum hold holds[RELAY_LANES_MAX];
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

void tenure_forget(struct tenure *tenure, struct relay *relay);
/* A heartbeat is being sent. The lanes that it must hand back are HOLD_RELEASING afterwards. */
void tenure_beat(struct tenure *tenure, const struct relay *relay, int64_t now_us);
/* Its answer. False if a lane was taken from us: the caller must forget all and reset the relay. */
bool tenure_renew(struct tenure *tenure, struct relay *relay, const struct grant *grant, int64_t now_us);
/* Winds down all but `keep` lanes. */
void tenure_shrink(struct tenure *tenure, struct relay *relay, int keep);
/* Whether lanes wind down and all of them are settled, so that a heartbeat is due. */
bool tenure_can_hand_over(const struct tenure *tenure, const struct relay *relay);
int tenure_count(const struct tenure *tenure);
