/* An outbox's heartbeat, which renews the lease and claims and hands over lanes. Only lease_step sends one:
 * other files ask for it with outbox_request_heartbeat. */
#pragma once

#include "outboxd/format/topology.h"
#include "outboxd/relay/ownership.h"

struct outbox;

enum lease_state {
    LEASE_IDLE,
    LEASE_RENEWING, /* a heartbeat is under way */
    LEASE_LEAVING,  /* the one that hands all lanes back is */
    LEASE_LEFT,
};

struct lease {
    enum lease_state state;
    int64_t due_ms;   /* of the next heartbeat */
    uint64_t session; /* in which the last one was sent */
    char id[UUID_TEXT_SIZE];
    int64_t boot; /* 0 until the first heartbeat of a session */
    struct ownership ownership;
    uint64_t told_given_up, telling_given_up; /* relay_sends_given_up, as of the last heartbeat and of this */
    int lane_count;                           /* as of the last heartbeat */
};

/* The lanes that it owns and has read back, with their fencing tokens. */
struct lease_lanes {
    int lanes[TOPOLOGY_LANES_MAX];
    int64_t tokens[TOPOLOGY_LANES_MAX];
    size_t count;
};

int64_t lease_step(struct outbox *outbox, int64_t now_ms);
void lease_list_lanes(const struct outbox *outbox, struct lease_lanes *list);
