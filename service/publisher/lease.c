/* The heartbeat: holding, claiming and handing over lanes. */
#include "state.h"

#include "outboxd/json.h"
#include "outboxd/schema.h"

#include <stdio.h>
#include <unistd.h>

enum {
    /* Free lanes are claimed within this time, and fifty publishers make under 100 queries a second. */
    BEAT_MS = 600,
    /* A publisher without NATS keeps its lanes this long, in case it is only a reconnection. */
    NATS_GRACE_MS = 2000,
};

static void count_lanes(struct publisher *publisher)
{
    int held = 0;
    for (size_t lane = 0; lane < TOPOLOGY_LANES_MAX; lane++)
        held += publisher->lease.holds[lane] != HOLD_NONE;
    publisher->stats.lanes_held = held;
}

void lease_forget(struct publisher *publisher)
{
    struct lease *lease = &publisher->lease;
    memset(lease->holds, 0, sizeof lease->holds);
    lease->boot = lease->until_us = 0;
    lease->winding_down = false;
    relay_set_lease(publisher->relay, 0);
    home_cancel(publisher);
    count_lanes(publisher);
}

void lease_shrink(struct publisher *publisher, int keep)
{
    struct lease *lease = &publisher->lease;
    for (int lane = 0; lane < TOPOLOGY_LANES_MAX; lane++) {
        if (lease->holds[lane] == HOLD_SERVING && keep-- <= 0) {
            lease->holds[lane] = HOLD_WINDING_DOWN;
            lease->winding_down = true;
            relay_wind_down_lane(publisher->relay, lane);
        }
    }
}

/* Takes over the lanes that the database says are ours. False if one was taken from us. */
static bool take_lanes(struct publisher *publisher, const cJSON *result)
{
    struct lease *lease = &publisher->lease;
    int64_t tokens[TOPOLOGY_LANES_MAX] = {0};
    const cJSON *token = cJSON_GetArrayItem(json_member(result, "tokens"), 0);
    const cJSON *item;
    cJSON_ArrayForEach (item, json_member(result, "lanes")) {
        tokens[(uint64_t)json_to_int(item) % TOPOLOGY_LANES_MAX] = json_to_int(token);
        token = token != NULL ? token->next : NULL;
    }
    for (int lane = 0; lane < TOPOLOGY_LANES_MAX; lane++) {
        if (lease->holds[lane] == HOLD_RELEASING)
            lease->holds[lane] = HOLD_NONE;
        if (lease->holds[lane] != HOLD_NONE && tokens[lane] != lease->tokens[lane])
            return false;
    }
    for (int lane = 0; lane < TOPOLOGY_LANES_MAX; lane++) {
        if (lease->holds[lane] == HOLD_NONE && tokens[lane] != 0) {
            lease->holds[lane] = HOLD_SERVING;
            lease->tokens[lane] = tokens[lane];
            relay_gain_lane(publisher->relay, lane, clock_now_us());
        }
    }
    return true;
}

static void take_result(struct publisher *publisher, const cJSON *result)
{
    struct lease *lease = &publisher->lease;
    struct error error;
    int held = publisher->stats.lanes_held;
    if (!schema_check_oldest(json_int(result, "oldest_binary"), &error)) {
        session_fail(publisher, &error);
        return;
    }
    if (lease->boot == 0)
        lease->boot = json_int(result, "boot");
    session_check(publisher, result);
    if (lease->session != publisher->session)
        return;
    if (!take_lanes(publisher, result)) {
        publisher->stats.faults[FAULT_LEASE]++;
        log_warn(
            "the lease ran out, and the lanes were taken over: this process or the database was stalled");
        session_restart(publisher);
        return;
    }
    link_mark_healthy(publisher->link);
    /* Counted from before the database counted it, and less a tenth for clocks that drift. */
    lease->until_us = lease->sent_us + publisher->config.lease_ms * 900;
    relay_set_lease(publisher->relay, lease->until_us);
    lease_shrink(publisher, publisher->ending.phase <= PHASE_DRAINING ? (int)json_int(result, "share") : 0);
    count_lanes(publisher);
    if (publisher->stats.lanes_held != held)
        log_info("holding %d of %d lanes", publisher->stats.lanes_held, publisher->topology->lanes);
    home_take_status(publisher, json_member(result, "home"));
    if (json_bool(result, "due"))
        relay_poke(publisher->relay);
}

static void on_beaten(void *argument, const struct rows *rows, const struct error *error)
{
    struct publisher *publisher = argument;
    struct lease *lease = &publisher->lease;
    lease->beating = false;
    if (lease->leaving) {
        ending_left(publisher);
    } else if (rows == NULL) {
        session_fail(publisher, error);
    } else if (lease->session == publisher->session) {
        cJSON *result = rows_json(rows, 0, 0);
        take_result(publisher, result);
        cJSON_Delete(result);
    }
    if (lease->again)
        lease_beat(publisher);
    publisher_step(publisher);
}

void lease_add_lanes(const struct publisher *publisher, struct params *params)
{
    struct param *lanes = params_array(params, ARRAY_INT2);
    struct param *tokens = params_array(params, ARRAY_INT8);
    for (int lane = 0; lane < TOPOLOGY_LANES_MAX; lane++) {
        if (publisher->lease.holds[lane] == HOLD_SERVING ||
            publisher->lease.holds[lane] == HOLD_WINDING_DOWN) {
            array_add_int(lanes, lane);
            array_add_int(tokens, publisher->lease.tokens[lane]);
        }
    }
}

static void add_checkpoints(const struct publisher *publisher, struct params *params)
{
    struct param *streams = params_array(params, ARRAY_INT2);
    struct param *stream_seqs = params_array(params, ARRAY_INT8);
    for (int id = 1; id < publisher->watch_top && publisher->stats.lanes_held > 0; id++) {
        int64_t checkpoint = relay_checkpoint(publisher->relay, id);
        /* A publisher that may not read the stream back cannot vouch for what others left in it. */
        if (checkpoint >= 0 && publisher->watches[id]->read_back) {
            array_add_int(streams, id);
            array_add_int(stream_seqs, checkpoint);
        }
    }
}

void lease_beat(struct publisher *publisher)
{
    struct lease *lease = &publisher->lease;
    bool leaving = publisher->ending.phase == PHASE_LEAVING;
    timer_start_ms(lease->timer, MIN_OF(BEAT_MS, publisher->config.lease_ms / 4));
    lease->again = lease->beating;
    if (lease->beating || !publisher->stats.database_up || publisher->ending.phase == PHASE_CLOSING)
        return;
    /* Lanes are of no use before the first attempt to reach NATS has ended. */
    if (publisher->nats_since_ms == 0 && !leaving)
        return;
    struct params params = {0};
    params_text(&params, lease->id);
    params_text(&params, lease->name);
    params_text(&params, OUTBOXD_VERSION);
    params_bool(&params,
                publisher->stats.nats_up || (publisher->stats.lanes_held > 0 &&
                                             clock_now_ms() - publisher->nats_since_ms < NATS_GRACE_MS));
    params_int(&params, leaving ? 0 : publisher->config.lease_ms);
    params_int(&params, lease->boot);
    params_int(&params, publisher->topology->revision);
    lease_add_lanes(publisher, &params);
    add_checkpoints(publisher, &params);
    struct param *releases = params_array(&params, ARRAY_INT2);
    lease->winding_down = false;
    for (int lane = 0; lane < TOPOLOGY_LANES_MAX; lane++) {
        if (lease->holds[lane] == HOLD_WINDING_DOWN && relay_can_release_lane(publisher->relay, lane)) {
            lease->holds[lane] = HOLD_RELEASING;
            array_add_int(releases, lane);
        }
        lease->winding_down = lease->winding_down || lease->holds[lane] == HOLD_WINDING_DOWN;
    }
    lease->beating = true;
    lease->leaving = leaving;
    lease->session = publisher->session;
    lease->sent_us = clock_now_us();
    link_call(publisher->link, "SELECT outbox.relay_beat($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)",
              &params, on_beaten, publisher);
}

/* Hands lanes over as soon as all that wind down are settled. */
void lease_step(struct publisher *publisher)
{
    const struct lease *lease = &publisher->lease;
    if (!lease->winding_down || lease->beating || publisher->ending.phase > PHASE_DRAINING)
        return;
    for (int lane = 0; lane < TOPOLOGY_LANES_MAX; lane++) {
        if (lease->holds[lane] == HOLD_WINDING_DOWN && !relay_can_release_lane(publisher->relay, lane))
            return;
    }
    lease_beat(publisher);
}

static void on_timer(evutil_socket_t socket, short what, void *argument)
{
    (void)socket, (void)what;
    lease_beat(argument);
}

void lease_open(struct publisher *publisher)
{
    struct lease *lease = &publisher->lease;
    uint8_t id[UUID_BYTES];
    char host[256] = "";
    text_random(id, sizeof id);
    text_format_uuid(id, lease->id);
    gethostname(host, sizeof host - 1);
    snprintf(lease->name, sizeof lease->name, "%s/%d", host, (int)getpid());
    text_make_ascii(lease->name);
    lease->timer = evtimer_new(publisher->base, on_timer, publisher);
}
