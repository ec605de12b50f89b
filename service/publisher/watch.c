/* When each stream is checked, and what follows from the verdict. */
#include "state.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    API_NO_LEADER = 10008, /* "JetStream system temporarily unavailable" */
    ROUTINE_BUSY_MS = 1000,
    ROUTINE_IDLE_MS = 3000,
    ROUTINE_DENIED_MS = 60000,
    RETRY_FIRST_MS = 100,
    RETRY_MOST_MS = 2000,
    /* Between read-backs for unanswered sends. */
    DOUBT_PAUSE_MS = 200,
    /* Two publishers on two copies of a stream each find their own last message in place. */
    TOP_PAUSE_MS = 5000,
    /* A check that gets no message for this long, while events wait for one, counts against the node. */
    STALL_MS = 4000,
    REREAD_PAUSE_MS = 60000,
    UNRECORDED_MAX = 32768,
};

/* An inspection under way. */
struct errand {
    struct watch *watch;
    struct connection *connection;
    struct inspection *inspection;
};

static void on_reported(void *argument, const struct rows *rows, const struct error *error)
{
    (void)error;
    struct watch *watch = argument;
    watch->reporting = false;
    watch->reported = watch->reported && rows != NULL;
}

/* Stores the reason why nothing goes to the stream, for `status` and outbox.events; "" for none. */
static void report(struct watch *watch, const char *reason)
{
    char text[sizeof watch->reported_error];
    snprintf(text, sizeof text, "%s", reason);
    text_make_ascii(text);
    if (watch->reporting || (watch->reported && watch->reported_compacted == watch->info.compacted &&
                             strcmp(text, watch->reported_error) == 0))
        return;
    memcpy(watch->reported_error, text, sizeof text);
    watch->reported = watch->reporting = true;
    watch->reported_compacted = watch->info.compacted;
    struct params params = {0};
    params_int(&params, watch->id);
    params_text(&params, watch->info.json == NULL ? NULL : watch->info.compacted ? "t" : "f");
    params_text(&params, *text != '\0' ? text : NULL);
    params_text(&params, watch->publisher->lease.id);
    link_call(watch->publisher->link, "SELECT outbox._report_stream($1, $2, $3, $4)", &params, on_reported,
              watch);
}

void watch_report_all(struct publisher *publisher, const char *reason)
{
    for (int id = 1; id < publisher->watch_top && publisher->stats.lanes_held > 0; id++) {
        struct watch *watch = publisher->watches[id];
        if (watch != NULL && watch->in_use && watch->state != STREAM_HALTED)
            report(watch, reason);
    }
}

/* A limit on consumers may have excused a read-back for the moment only. Until one succeeds, no
 * checkpoint is saved. */
static void read_back_again(struct watch *watch, const struct inspection *inspection, int64_t now_ms)
{
    if (watch->read_back || inspection->check.kind != CHECK_ROUTINE || !inspection->examined ||
        inspection->unsure || now_ms < watch->reread_after_ms)
        return;
    watch->reread_after_ms = now_ms + REREAD_PAUSE_MS;
    relay_close_stream(watch->publisher->relay, watch->id, false, now_ms * 1000);
}

static void pass(struct watch *watch, struct inspection *inspection, int64_t now_ms)
{
    struct publisher *publisher = watch->publisher;
    bool busy = watch->anchor.stream_seq != watch->witness.stream_seq;
    if (watch->failures > 0)
        log_info("stream %s is available again", watch->name);
    if (inspection->weaker[0] != '\0' && inspection->serving && !watch->warned_weaker) {
        log_warn("%s", inspection->weaker);
        watch->warned_weaker = true;
    }
    watch->failures = watch->deferrals = 0;
    watch->recognised = true;
    inquiry_close(&watch->inquiry);
    if (inspection->check.kind != CHECK_ROUTINE && inspection->serving)
        watch->read_back =
            inspection->read_to_end && (watch->read_back || inspection->check.kind == CHECK_FULL);
    if (watch->witness.stream_seq == 0)
        watch->witness = inspection->witness = inspection->top;
    watch->anchor = inspection->witness;
    watch->top = inspection->top;
    stream_info_free(&watch->info);
    watch->info = inspection->info;
    inspection->info.json = NULL;
    watch->routine_ms = now_ms + (watch->info.json == NULL ? ROUTINE_DENIED_MS
                                  : busy                   ? ROUTINE_BUSY_MS
                                                           : ROUTINE_IDLE_MS);
    watch->check_after_ms = inspection->check.kind == CHECK_DOUBT ? now_ms + DOUBT_PAUSE_MS : 0;
    sender_prove(publisher->connection->sender, watch->proof_mark);
    if (inspection->serving) {
        relay_check_passed(publisher->relay, &inspection->check, watch->info.last_seq);
        report(watch, "");
        read_back_again(watch, inspection, now_ms);
    }
    standing_take(publisher, watch->id, inspection->blind ? OUTCOME_EXCUSED : OUTCOME_PASSED,
                  inspection->began_ms);
}

static void take_failure(struct watch *watch, const struct inspection *inspection, enum outcome outcome)
{
    /* A failed statement says nothing of NATS. */
    if (inspection->error.sqlstate[0] == '\0')
        standing_take(watch->publisher, watch->id, outcome, inspection->began_ms);
}

static enum outcome outcome_of_failure(const struct inspection *inspection)
{
    const struct error *error = &inspection->error;
    if (inspection->verdict == VERDICT_STRAY)
        return OUTCOME_STRAY;
    if (inspection->reading)
        return OUTCOME_STALLED;
    return error->kind == ERROR_UNAVAILABLE || error->api_code == API_NO_LEADER ? OUTCOME_UNREACHABLE
                                                                                : OUTCOME_FAILED;
}

static void fail(struct watch *watch, const struct inspection *inspection, int64_t now_ms)
{
    struct publisher *publisher = watch->publisher;
    publisher->stats.faults[FAULT_STREAM]++;
    watch->check_after_ms = now_ms + clock_backoff_ms(watch->failures, RETRY_FIRST_MS, RETRY_MOST_MS);
    /* JetStream's API can be busy while the stream itself keeps acknowledging. */
    if (inspection->check.kind != CHECK_FULL && watch->witness.stream_seq > inspection->witness.stream_seq) {
        log_warn("could not check a stream: %s", inspection->error.text);
        watch->routine_ms = now_ms + ROUTINE_BUSY_MS;
        /* But new lanes and unanswered events wait for the other kinds of check. */
        if (inspection->check.kind != CHECK_ROUTINE) {
            report(watch, inspection->error.text);
            take_failure(watch, inspection, OUTCOME_STALLED);
        }
        return;
    }
    watch->failures = MIN_OF(watch->failures + 1, 20);
    watch->recognised = false;
    inquiry_close(&watch->inquiry);
    bool stray = inspection->verdict == VERDICT_STRAY;
    log_write(stray ? LOG_ERROR : LOG_WARN, "not sending to stream %s for now: %s", watch->name,
              inspection->error.text);
    relay_close_stream(publisher->relay, watch->id, true, now_ms * 1000);
    /* A stray's reason counts once the other publishers have gone, so it gives it again and again. */
    watch->reported = watch->reported && inspection->serving;
    if (inspection->serving || stray)
        report(watch, inspection->error.text);
    take_failure(watch, inspection, outcome_of_failure(inspection));
}

static void open_inquiry(struct watch *watch, const struct inspection *inspection)
{
    uint32_t chance;
    text_random(&chance, sizeof chance);
    /* The lowest number is answered first, and only a publisher with lanes can mend a loss. */
    struct claim claim = {.number = 1 + chance / 2 + (inspection->serving ? 0 : INT32_MAX + 1LL),
                          .stream_seq = inspection->missing.stream_seq};
    memcpy(claim.event_id, inspection->missing.identity.event_id, UUID_BYTES);
    inquiry_open(&watch->inquiry, &claim);
}

/* The stream stays closed until another check, which is a full one, has passed. */
static void put_off(struct watch *watch, const struct inspection *inspection, int64_t now_ms)
{
    struct publisher *publisher = watch->publisher;
    watch->recognised = false;
    relay_close_stream(publisher->relay, watch->id, false, now_ms * 1000);
    if (inspection->verdict == VERDICT_REVISED) {
        session_load_topology(publisher);
    } else if (inspection->verdict == VERDICT_CLAIMED) {
        open_inquiry(watch, inspection);
        /* The decision calls for the next check, unless it has come during this one. */
        watch->check_after_ms = watch->inquiry.state == INQUIRY_OPEN ? now_ms + RETRY_MOST_MS : 0;
    } else if (inspection->verdict == VERDICT_DEFERRED) {
        watch->check_after_ms = now_ms + clock_backoff_ms(watch->deferrals, RETRY_FIRST_MS, RETRY_MOST_MS);
        watch->deferrals = MIN_OF(watch->deferrals + 1, 20);
        standing_take(publisher, watch->id, OUTCOME_DEFERRED, inspection->began_ms);
    }
}

static void take_verdict(struct watch *watch, struct inspection *inspection, int64_t now_ms)
{
    enum verdict verdict = inspection->verdict;
    bool testifies =
        inspection->claim.number != 0 && verdict != VERDICT_SUSPECT && verdict != VERDICT_REVISED;
    watch->judged = watch->judged || (verdict != VERDICT_CLAIMED && verdict != VERDICT_REVISED);
    watch->unproven_loss = inspection->missing.stream_seq > 0 && !inspection->lost;
    if (testifies)
        inquiry_testify(&watch->inquiry, inspection->claim.number, inspection->opposes);
    if (verdict == VERDICT_PASSED)
        pass(watch, inspection, now_ms);
    else if (verdict == VERDICT_FAILED || verdict == VERDICT_STRAY)
        fail(watch, inspection, now_ms);
    else
        put_off(watch, inspection, now_ms);
    if (testifies || verdict == VERDICT_CLAIMED)
        lease_beat(watch->publisher);
    if (watch->inquiry.asked.number != 0 || (!inspection->serving && watch->publisher->stats.lanes_held > 0))
        watch->check_after_ms = watch->routine_ms = 0;
}

static void inspect(void *argument)
{
    inspection_run(((struct errand *)argument)->inspection);
}

static void conclude(void *argument)
{
    struct errand *errand = argument;
    struct watch *watch = errand->watch;
    struct inspection *inspection = errand->inspection;
    struct publisher *publisher = watch->publisher;
    int64_t now_ms = clock_now_ms();
    watch->running = NULL;
    publisher->busy_tasks--;
    publisher->stats.recovered += inspection->recovered;
    publisher->stats.stream_losses += inspection->lost;
    publisher->stats.epochs_started += inspection->new_epoch;
    if (inspection->created)
        log_info("created stream %s on %s", watch->name, inspection->spec.filter);
    if (inspection->recovered > 0)
        log_info("read back stream %s, and marked %lld events that were there already", watch->name,
                 (long long)inspection->recovered);
    if (inspection->era == watch->era && !inspection->disowned)
        buffer_add(&watch->unrecorded, inspection->unrecorded.data, inspection->unrecorded.length);

    /* Whatever calls a check off closes the stream too. */
    if (!inspection->cancelled)
        take_verdict(watch, inspection, now_ms);
    connection_put(errand->connection);
    inspection_free(inspection);
    free(errand);
    publisher_step(publisher);
}

static void start(struct watch *watch, const struct relay_check *check)
{
    struct publisher *publisher = watch->publisher;
    const struct topology *topology = publisher->topology;
    struct errand *errand = memory_zeroed(1, sizeof *errand);
    struct inspection *inspection = memory_zeroed(1, sizeof *inspection);
    *errand = (struct errand){watch, connection_take(publisher), inspection};
    inspection->link = publisher->link;
    inspection->broker = sender_broker(errand->connection->sender);
    inspection->check = *check;
    inspection->era = watch->era;
    inspection->began_ms = clock_now_ms();
    inspection->serving = publisher->stats.lanes_held > 0;
    inspection->site = errand->connection->site;
    memcpy(inspection->publisher_id, publisher->lease.id, sizeof inspection->publisher_id);
    inspection->record.seen_us = PROOF_NEVER;
    site_read_creation(&watch->info, inspection->record.created);
    inspection->decision = inquiry_take_decision(&watch->inquiry, inspection->began_ms);
    inspection->claim = watch->inquiry.asked;
    inspection->mending = watch->state == STREAM_MENDING;
    inspection->may_create = topology->create_stream && topology->fallback.stream->id == watch->id;
    stream_default_spec(topology, &inspection->spec);
    memcpy(inspection->spec.name, watch->name, sizeof watch->name);
    inspection->source_header = memory_copy_text(topology->source_header);
    inspection->installed_at_ms = topology->installed_at_ms;
    inspection->witness = watch->witness;
    inspection->anchor = watch->anchor;
    if (watch->top.stream_seq > watch->witness.stream_seq)
        inspection->top = watch->top;
    inspection->known_last_seq = watch->info.last_seq;
    if (check->kind == CHECK_FULL) {
        inspection->unrecorded = watch->unrecorded;
        watch->unrecorded = (struct buffer){0};
    }
    bool busy = watch->anchor.stream_seq != watch->witness.stream_seq;
    if (check->kind == CHECK_FULL || check->kind == CHECK_LANES ||
        (check->kind == CHECK_ROUTINE && busy && inspection->began_ms >= watch->top_after_ms)) {
        watch->top_after_ms = inspection->began_ms + TOP_PAUSE_MS;
        params_int(&inspection->position, watch->id);
        struct param *lanes = params_array(&inspection->position, ARRAY_INT2);
        for (int lane = 0; lane < topology->lanes; lane++) {
            if (publisher->lease.tenure.holds[lane] != HOLD_NONE && relay_check_covers(check, lane))
                array_add_int(lanes, lane);
        }
    }
    watch->proof_mark = sender_proof_mark(errand->connection->sender);
    watch->running = inspection;
    publisher->busy_tasks++;
    task_start(publisher->pool, TASK_STREAM_CHECK, inspect, conclude, errand);
}

static void remind_of_halt(struct watch *watch, int64_t now_ms)
{
    struct error error;
    error_set(&error, ERROR_FAILED,
              "stream %s is halted: it lost events from further back than resend_window. Resend them with "
              "`outboxd verify --repair`, or go on without them with `outboxd verify --accept-loss`",
              watch->name);
    log_error("%s", error.text);
    report(watch, error.text);
    watch->check_after_ms = now_ms + ROUTINE_DENIED_MS;
}

/* A publisher without lanes keeps looking too, so that it knows whether to ask for some. */
static struct relay_check plan(const struct watch *watch)
{
    struct relay_check check = relay_plan_check(watch->publisher->relay, watch->id);
    if (watch->publisher->stats.lanes_held == 0)
        check.kind = watch->recognised ? CHECK_ROUTINE : CHECK_FULL;
    return check;
}

/* Heartbeats call for a step often enough, so checks need no timer but while a stream is closed. */
int64_t watch_step(struct publisher *publisher, int64_t now_ms)
{
    struct stats *stats = &publisher->stats;
    bool active = publisher->lease.boot != 0 && stats->database_up && !publisher->loading &&
                  publisher->ending.phase <= PHASE_DRAINING;
    bool serving = stats->lanes_held > 0;
    int64_t due_ms = RELAY_NEVER;
    stats->streams_down = stats->streams_halted = 0;
    for (int id = 1; id < publisher->watch_top; id++) {
        struct watch *watch = publisher->watches[id];
        if (watch == NULL || (!watch->in_use && watch->state != STREAM_MENDING))
            continue;
        stats->streams_halted += watch->state == STREAM_HALTED;
        stats->streams_down += watch->state == STREAM_HALTED ||
                               (active && (watch->failures > 0 || (serving && !stats->nats_up)));
        int64_t reading_ms = watch->running != NULL ? watch->running->reading_since_ms : 0;
        if (reading_ms != 0 && now_ms - reading_ms > STALL_MS && !watch->running->cancelled &&
            plan(watch).kind != CHECK_ROUTINE)
            standing_take(publisher, id, OUTCOME_STALLED, now_ms);
        if (!active || watch->running != NULL || (!serving && watch->state != STREAM_OK))
            continue;
        struct relay_check check = plan(watch);
        if (now_ms < watch->check_after_ms)
            due_ms = MIN_OF(due_ms, watch->check_after_ms);
        else if (watch->state == STREAM_HALTED)
            remind_of_halt(watch, now_ms);
        else if (publisher->connection != NULL && check.kind != CHECK_LATER &&
                 (check.kind != CHECK_ROUTINE || now_ms >= watch->routine_ms))
            start(watch, &check);
    }
    return publisher->must_move ? now_ms : due_ms;
}

void watch_hurry(struct publisher *publisher)
{
    for (int id = 1; id < publisher->watch_top; id++) {
        struct watch *watch = publisher->watches[id];
        if (watch == NULL)
            continue;
        watch->check_after_ms = 0;
        /* The lanes' last holder may have stored its own reason. */
        watch->reported = false;
    }
}

bool watch_is_checking(const struct publisher *publisher)
{
    for (int id = 1; id < publisher->watch_top; id++) {
        const struct watch *watch = publisher->watches[id];
        if (watch != NULL && watch->in_use && watch->state != STREAM_HALTED && watch->failures == 0 &&
            (!relay_stream_is_open(publisher->relay, id) ||
             relay_plan_check(publisher->relay, id).kind == CHECK_LANES))
            return true;
    }
    return false;
}

bool watch_suspects_loss(const struct publisher *publisher)
{
    for (int id = 1; id < publisher->watch_top; id++) {
        const struct watch *watch = publisher->watches[id];
        if (watch != NULL && watch->in_use && watch->state == STREAM_OK && watch->unproven_loss)
            return true;
    }
    return false;
}

bool watch_may_be_stray(const struct publisher *publisher)
{
    for (int id = 1; id < publisher->watch_top && publisher->connection != NULL; id++) {
        const struct watch *watch = publisher->watches[id];
        if (watch != NULL && watch->in_use && watch->state == STREAM_OK && !watch->judged)
            return true;
    }
    return publisher->readiness.state == READINESS_STRAY;
}

void watch_cancel(struct publisher *publisher)
{
    for (int id = 1; id < publisher->watch_top; id++) {
        struct watch *watch = publisher->watches[id];
        if (watch == NULL)
            continue;
        watch->check_after_ms = watch->unanswered_since_us = 0;
        watch->reported = watch->judged = watch->recognised = false;
        inquiry_close(&watch->inquiry);
        if (watch->running != NULL)
            watch->running->cancelled = true;
    }
}

static void keep(const struct relay_item *item, void *argument)
{
    struct watch *watch = ((struct publisher *)argument)->watches[item->stream];
    const struct sighting sighting = {((const struct delivery *)item->message)->identity, item->stream_seq};
    if (watch->unrecorded.length < UNRECORDED_MAX * sizeof sighting)
        buffer_add(&watch->unrecorded, &sighting, sizeof sighting);
}

void watch_keep_unmarked(struct publisher *publisher)
{
    relay_each_unmarked(publisher->relay, keep, publisher);
}

static bool is_same(const struct watch *watch, const struct topology_stream *stream)
{
    return watch->era == stream->era && strcmp(watch->name, stream->name) == 0;
}

bool watch_sees_new_era(const struct publisher *publisher, const struct topology *topology)
{
    for (size_t i = 0; i < topology->stream_count; i++) {
        const struct watch *watch = publisher->watches[topology->streams[i].id];
        if (watch != NULL && !is_same(watch, &topology->streams[i]))
            return true;
    }
    return false;
}

void watch_apply(struct publisher *publisher, const struct topology *topology, bool same_outbox)
{
    bool listed[TOPOLOGY_STREAMS_MAX] = {false};
    for (size_t i = 0; i < topology->stream_count; i++) {
        const struct topology_stream *stream = &topology->streams[i];
        struct watch **slot = &publisher->watches[stream->id];
        if (*slot == NULL)
            *slot = memory_zeroed(1, sizeof **slot);
        struct watch *watch = *slot;
        if (!same_outbox || !is_same(watch, stream)) {
            watch->witness = watch->anchor = watch->top = (struct sighting){0};
            watch->inquiry = (struct inquiry){0};
            buffer_free(&watch->unrecorded);
            if (watch->running != NULL)
                watch->running->disowned = true;
        }
        watch->publisher = publisher;
        watch->id = stream->id;
        watch->era = stream->era;
        watch->state = stream->state;
        watch->in_use = listed[stream->id] = stream->in_use;
        watch->check_after_ms = watch->routine_ms = 0;
        snprintf(watch->name, sizeof watch->name, "%s", stream->name);
        watch->name_hash = reply_hash(watch->name, strlen(watch->name));
        publisher->watch_top = MAX_OF(publisher->watch_top, stream->id + 1);
    }
    for (int id = 1; id < publisher->watch_top; id++) {
        struct watch *watch = publisher->watches[id];
        if (watch != NULL)
            watch->in_use = listed[id];
        relay_use_stream(publisher->relay, id, listed[id]);
        readiness_use_stream(&publisher->readiness, id,
                             watch != NULL && watch->in_use && watch->state != STREAM_HALTED);
    }
}

void watch_free(struct publisher *publisher)
{
    for (int id = 1; id < publisher->watch_top; id++) {
        if (publisher->watches[id] != NULL) {
            stream_info_free(&publisher->watches[id]->info);
            buffer_free(&publisher->watches[id]->unrecorded);
            free(publisher->watches[id]);
        }
    }
}
