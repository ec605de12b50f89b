#include "outbox.h"

#include "outboxd/base/json.h"
#include "outboxd/store/schema.h"

enum {
    /* Free lanes are claimed within this time, and fifty publishers make under 100 queries a second. */
    HEARTBEAT_MS = 600,
    /* For an idle outbox among many. Other publishers ignore notes that are 5 s old. */
    IDLE_HEARTBEAT_MS = 3000,
    /* A publisher without NATS keeps its lanes this long, in case it is only a reconnection. */
    NATS_GRACE_MS = 2000,
};

/* Takes over the lanes that the database says are ours. False if one was taken from us. */
static bool take_lanes(struct outbox *outbox, const struct store_lease *result)
{
    struct grant grant = {
        .share = !outbox_is_stopping(outbox) ? (int)result->share : 0,
        .lease_ms = outbox->publisher->config.lease_ms,
    };
    const cJSON *token = cJSON_GetArrayItem(result->tokens, 0);
    const cJSON *item;
    cJSON_ArrayForEach (item, result->lanes) {
        grant.tokens[(uint64_t)json_to_int(item) % TOPOLOGY_LANES_MAX] = json_to_int(token);
        token = token != NULL ? token->next : NULL;
    }
    return ownership_renew(&outbox->lease.ownership, outbox->relay, &grant, clock_now_us());
}

static void take_result(struct outbox *outbox, const struct store_lease *result)
{
    struct lease *lease = &outbox->lease;
    struct error error;
    int before = outbox->lease.lane_count;
    if (!schema_check_oldest(result->oldest_binary, &error)) {
        session_fail(outbox, &error);
        return;
    }
    if (lease->boot == 0)
        lease->boot = result->boot;
    session_check(outbox, result->boot, result->revision);
    if (lease->session != outbox->session)
        return;
    if (!take_lanes(outbox, result)) {
        outbox->stats.faults[FAULT_LEASE]++;
        log_warn(
            "the lease ran out, and the lanes were taken over: this process or the database was stalled");
        session_restart(outbox);
        return;
    }
    async_db_mark_healthy(outbox->async);
    outbox->lease.lane_count = ownership_count(&lease->ownership);
    if (outbox->lease.lane_count > before)
        streams_check_now(outbox);
    if (outbox->lease.lane_count != before)
        log_info("holding %d of %d lanes", outbox->lease.lane_count, outbox->topology->lanes);
    home_take_status(outbox, result->home);
    lease->told_given_up = lease->telling_given_up;
    relay_expect_late_copies(outbox->relay, result->late_copies ||
                                                relay_sends_given_up(outbox->relay) != lease->told_given_up);
    if (result->due)
        relay_request_scan(outbox->relay);
    notes_read(outbox, result->peers);
}

static void on_heartbeat(void *argument, const struct rows *rows, const struct error *error)
{
    struct outbox *outbox = argument;
    struct lease *lease = &outbox->lease;
    struct store_lease result = {0};
    struct error problem;
    lease->state = lease->state == LEASE_LEAVING ? LEASE_LEFT : LEASE_IDLE;
    if (lease->state == LEASE_IDLE) {
        if (rows == NULL || !store_read_heartbeat(rows, &result, &problem))
            session_fail(outbox, rows == NULL ? error : &problem);
        else if (lease->session == outbox->session)
            take_result(outbox, &result);
    }
    store_free_lease(&result);
    outbox_step(outbox);
}

void lease_list_lanes(const struct outbox *outbox, struct lease_lanes *list)
{
    list->count = 0;
    for (int lane = 0; lane < TOPOLOGY_LANES_MAX; lane++) {
        enum owned_state hold = outbox->lease.ownership.states[lane];
        /* A checkpoint saved for a lane that is not read back yet would pass over unmarked messages. */
        if ((hold == OWNED_SERVING || hold == OWNED_WINDING_DOWN) &&
            relay_lane_is_read(outbox->relay, lane)) {
            list->lanes[list->count] = lane;
            list->tokens[list->count++] = outbox->lease.ownership.tokens[lane];
        }
    }
}

static void send_heartbeat(struct outbox *outbox, bool leaving)
{
    struct lease *lease = &outbox->lease;
    bool serving = lease->lane_count > 0;
    bool connected = outbox->publisher->connection != NULL ||
                     (serving && clock_now_ms() - outbox->publisher->nats_since_ms < NATS_GRACE_MS);
    struct lease_lanes owned;
    lease_list_lanes(outbox, &owned);

    int streams[TOPOLOGY_STREAMS_MAX];
    int64_t checkpoints[TOPOLOGY_STREAMS_MAX];
    size_t stream_count = 0;
    const struct outbox_stream *stream;
    STAILQ_FOREACH (stream, &outbox->stream_list, next) {
        checkpoints[stream_count] = serving ? relay_checkpoint(outbox->relay, stream->id) : -1;
        /* A publisher that may not read the stream back cannot vouch for what others left in it. */
        if (checkpoints[stream_count] >= 0 && stream->read_back)
            streams[stream_count++] = stream->id;
    }

    int releases[TOPOLOGY_LANES_MAX];
    size_t release_count = 0;
    ownership_heartbeat(&lease->ownership, outbox->relay, clock_now_us());
    for (int lane = 0; lane < TOPOLOGY_LANES_MAX; lane++) {
        if (lease->ownership.states[lane] == OWNED_RELEASING)
            releases[release_count++] = lane;
    }

    lease->telling_given_up = relay_sends_given_up(outbox->relay);
    char *notes = notes_write(outbox);
    const struct store_heartbeat heartbeat = {
        .publisher = lease->id,
        .name = outbox->publisher->name,
        .notes = notes,
        .ready = connected && readiness_wants_lanes(&outbox->readiness, serving),
        .gave_up = lease->telling_given_up != lease->told_given_up,
        .lease_ms = leaving ? 0 : outbox->publisher->config.lease_ms,
        .boot = lease->boot,
        .revision = outbox->topology->revision,
        .lanes = STORE_ARRAY(owned.lanes, owned.count),
        .tokens = STORE_ARRAY(owned.tokens, owned.count),
        .streams = STORE_ARRAY(streams, stream_count),
        .stream_seqs = STORE_ARRAY(checkpoints, stream_count),
        .releases = STORE_ARRAY(releases, release_count),
    };
    lease->state = leaving ? LEASE_LEAVING : LEASE_RENEWING;
    lease->session = outbox->session;
    store_start_heartbeat(outbox->async, &heartbeat, on_heartbeat, outbox);
    cJSON_free(notes);
}

int64_t lease_step(struct outbox *outbox, int64_t now_ms)
{
    struct lease *lease = &outbox->lease;
    if (lease->state != LEASE_IDLE || outbox->publisher->shutdown.state == SHUTDOWN_CLOSING)
        return RELAY_NEVER;
    /* Lanes are handed over as soon as all that wind down are settled. */
    if (now_ms < lease->due_ms &&
        (outbox_is_stopping(outbox) || !ownership_can_hand_over(&lease->ownership, outbox->relay)))
        return lease->due_ms;
    int64_t pause_ms = outbox_is_idle(outbox, now_ms) ? IDLE_HEARTBEAT_MS : HEARTBEAT_MS;
    lease->due_ms = now_ms + MIN_OF(pause_ms, outbox->publisher->config.lease_ms / 4);
    bool leaving = outbox->publisher->shutdown.state == SHUTDOWN_LEAVING;
    /* Lanes are of no use before the first attempt to reach NATS has ended. */
    if (outbox->database_up && (outbox->publisher->nats_since_ms != 0 || leaving))
        send_heartbeat(outbox, leaving);
    return lease->due_ms;
}
