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

void lease_forget(struct publisher *publisher)
{
    publisher->lease.boot = 0;
    tenure_forget(&publisher->lease.tenure, publisher->relay);
    publisher->stats.lanes_held = 0;
    home_cancel(publisher);
}

bool lease_is_first(const struct publisher *publisher)
{
    return publisher->lease.tenure.holds[0] == HOLD_SERVING;
}

void lease_shrink(struct publisher *publisher, int keep)
{
    tenure_shrink(&publisher->lease.tenure, publisher->relay, keep);
}

/* Takes over the lanes that the database says are ours. False if one was taken from us. */
static bool take_lanes(struct publisher *publisher, const cJSON *result)
{
    struct grant grant = {
        .share = publisher->ending.phase <= PHASE_DRAINING ? (int)json_int(result, "share") : 0,
        .lease_ms = publisher->config.lease_ms,
    };
    const cJSON *token = cJSON_GetArrayItem(json_member(result, "tokens"), 0);
    const cJSON *item;
    cJSON_ArrayForEach (item, json_member(result, "lanes")) {
        grant.tokens[(uint64_t)json_to_int(item) % TOPOLOGY_LANES_MAX] = json_to_int(token);
        token = token != NULL ? token->next : NULL;
    }
    return tenure_renew(&publisher->lease.tenure, publisher->relay, &grant, clock_now_us());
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
    publisher->stats.lanes_held = tenure_count(&lease->tenure);
    if (publisher->stats.lanes_held > held)
        watch_hurry(publisher);
    if (publisher->stats.lanes_held != held)
        log_info("holding %d of %d lanes", publisher->stats.lanes_held, publisher->topology->lanes);
    home_take_status(publisher, json_member(result, "home"));
    if (json_bool(result, "due"))
        relay_poke(publisher->relay);
    notes_hear(publisher, json_member(result, "peers"));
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

void lease_list_lanes(const struct publisher *publisher, struct lease_lanes *list)
{
    list->count = 0;
    for (int lane = 0; lane < TOPOLOGY_LANES_MAX; lane++) {
        enum hold hold = publisher->lease.tenure.holds[lane];
        /* A checkpoint saved for a lane that is not read back yet would pass over unmarked messages. */
        if ((hold == HOLD_SERVING || hold == HOLD_WINDING_DOWN) &&
            relay_lane_is_read(publisher->relay, lane)) {
            list->lanes[list->count] = lane;
            list->tokens[list->count++] = publisher->lease.tenure.tokens[lane];
        }
    }
}

void lease_add_lanes(const struct publisher *publisher, struct params *params)
{
    struct lease_lanes list;
    lease_list_lanes(publisher, &list);
    struct param *lanes = params_array(params, ARRAY_INT2);
    struct param *tokens = params_array(params, ARRAY_INT8);
    for (size_t i = 0; i < list.count; i++) {
        array_add_int(lanes, list.lanes[i]);
        array_add_int(tokens, list.tokens[i]);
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
    bool holds = publisher->stats.lanes_held > 0;
    bool connected =
        publisher->stats.nats_up || (holds && clock_now_ms() - publisher->nats_since_ms < NATS_GRACE_MS);
    params_bool(&params, connected && readiness_wants_lanes(&publisher->readiness, holds));
    params_int(&params, leaving ? 0 : publisher->config.lease_ms);
    params_int(&params, lease->boot);
    params_int(&params, publisher->topology->revision);
    lease_add_lanes(publisher, &params);
    add_checkpoints(publisher, &params);
    struct param *releases = params_array(&params, ARRAY_INT2);
    tenure_beat(&lease->tenure, publisher->relay, clock_now_us());
    for (int lane = 0; lane < TOPOLOGY_LANES_MAX; lane++) {
        if (lease->tenure.holds[lane] == HOLD_RELEASING)
            array_add_int(releases, lane);
    }
    notes_add(publisher, &params);
    lease->beating = true;
    lease->leaving = leaving;
    lease->session = publisher->session;
    link_call(publisher->link,
              "SELECT outbox._heartbeat($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)", &params,
              on_beaten, publisher);
}

/* Hands lanes over as soon as all that wind down are settled. */
void lease_step(struct publisher *publisher)
{
    const struct lease *lease = &publisher->lease;
    if (!lease->beating && publisher->ending.phase <= PHASE_DRAINING &&
        tenure_can_hand_over(&lease->tenure, publisher->relay))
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
