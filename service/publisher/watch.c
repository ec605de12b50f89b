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

/* A check under way. */
struct check_task {
    struct watch *watch;
    struct connection *connection;
    struct stream_check *check;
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
static void read_back_again(struct watch *watch, const struct stream_check *check, int64_t now_ms)
{
    if (watch->read_back || check->plan.kind != CHECK_ROUTINE || !check->examined || check->unsure ||
        now_ms < watch->reread_after_ms)
        return;
    watch->reread_after_ms = now_ms + REREAD_PAUSE_MS;
    relay_close_stream(watch->publisher->relay, watch->id, false, now_ms * 1000);
}

static void pass(struct watch *watch, struct stream_check *check, int64_t now_ms)
{
    struct publisher *publisher = watch->publisher;
    bool busy = watch->last_verified.stream_seq != watch->last_acked.stream_seq;
    if (watch->failures > 0)
        log_info("stream %s is available again", watch->name);
    if (check->weaker[0] != '\0' && check->serving && !watch->warned_weaker) {
        log_warn("%s", check->weaker);
        watch->warned_weaker = true;
    }
    watch->failures = watch->deferrals = 0;
    watch->recognised = true;
    inquiry_close(&watch->inquiry);
    if (check->plan.kind != CHECK_ROUTINE && check->serving)
        watch->read_back = check->read_to_end && (watch->read_back || check->plan.kind == CHECK_FULL);
    if (watch->last_acked.stream_seq == 0)
        watch->last_acked = check->last_acked = check->top;
    watch->last_verified = check->last_acked;
    watch->top = check->top;
    stream_info_free(&watch->info);
    watch->info = check->info;
    check->info.json = NULL;
    watch->routine_ms = now_ms + (watch->info.json == NULL ? ROUTINE_DENIED_MS
                                  : busy                   ? ROUTINE_BUSY_MS
                                                           : ROUTINE_IDLE_MS);
    watch->check_after_ms = check->plan.kind == CHECK_DOUBT ? now_ms + DOUBT_PAUSE_MS : 0;
    sender_prove(publisher->connection->sender, watch->proof_mark);
    if (check->serving) {
        relay_check_passed(publisher->relay, &check->plan, watch->info.last_seq);
        report(watch, "");
        read_back_again(watch, check, now_ms);
    }
    standing_take(publisher, watch->id, check->blind ? OUTCOME_EXCUSED : OUTCOME_PASSED, check->began_ms);
}

static void take_failure(struct watch *watch, const struct stream_check *check, enum outcome outcome)
{
    /* A failed statement says nothing of NATS. */
    if (check->error.sqlstate[0] == '\0')
        standing_take(watch->publisher, watch->id, outcome, check->began_ms);
}

static enum outcome outcome_of_failure(const struct stream_check *check)
{
    const struct error *error = &check->error;
    if (check->verdict == VERDICT_STRAY)
        return OUTCOME_STRAY;
    if (check->reading)
        return OUTCOME_STALLED;
    return error->kind == ERROR_UNAVAILABLE || error->api_code == API_NO_LEADER ? OUTCOME_UNREACHABLE
                                                                                : OUTCOME_FAILED;
}

static void fail(struct watch *watch, const struct stream_check *check, int64_t now_ms)
{
    struct publisher *publisher = watch->publisher;
    publisher->stats.faults[FAULT_STREAM]++;
    watch->check_after_ms = now_ms + clock_backoff_ms(watch->failures, RETRY_FIRST_MS, RETRY_MOST_MS);
    /* JetStream's API can be busy while the stream itself keeps acknowledging. */
    if (check->plan.kind != CHECK_FULL && watch->last_acked.stream_seq > check->last_acked.stream_seq) {
        log_warn("could not check a stream: %s", check->error.text);
        watch->routine_ms = now_ms + ROUTINE_BUSY_MS;
        /* But new lanes and unanswered events wait for the other kinds of check. */
        if (check->plan.kind != CHECK_ROUTINE) {
            report(watch, check->error.text);
            take_failure(watch, check, OUTCOME_STALLED);
        }
        return;
    }
    watch->failures = MIN_OF(watch->failures + 1, 20);
    watch->recognised = false;
    inquiry_close(&watch->inquiry);
    bool stray = check->verdict == VERDICT_STRAY;
    log_write(stray ? LOG_ERROR : LOG_WARN, "not sending to stream %s for now: %s", watch->name,
              check->error.text);
    relay_close_stream(publisher->relay, watch->id, true, now_ms * 1000);
    /* A stray's reason counts once the other publishers have gone, so it gives it again and again. */
    watch->reported = watch->reported && check->serving;
    if (check->serving || stray)
        report(watch, check->error.text);
    take_failure(watch, check, outcome_of_failure(check));
}

static void open_inquiry(struct watch *watch, const struct stream_check *check)
{
    uint32_t chance;
    text_random(&chance, sizeof chance);
    /* The lowest number is answered first, and only a publisher with lanes can mend a loss. */
    struct claim claim = {.number = 1 + chance / 2 + (check->serving ? 0 : INT32_MAX + 1LL),
                          .stream_seq = check->missing.stream_seq};
    memcpy(claim.event_id, check->missing.identity.event_id, UUID_BYTES);
    inquiry_open(&watch->inquiry, &claim);
}

/* The stream stays closed until another check, which is a full one, has passed. */
static void put_off(struct watch *watch, const struct stream_check *check, int64_t now_ms)
{
    struct publisher *publisher = watch->publisher;
    watch->recognised = false;
    relay_close_stream(publisher->relay, watch->id, false, now_ms * 1000);
    if (check->verdict == VERDICT_REVISED) {
        session_load_topology(publisher);
    } else if (check->verdict == VERDICT_CLAIMED) {
        open_inquiry(watch, check);
        /* The decision calls for the next check, unless it has come during this one. */
        watch->check_after_ms = watch->inquiry.state == INQUIRY_OPEN ? now_ms + RETRY_MOST_MS : 0;
    } else if (check->verdict == VERDICT_DEFERRED) {
        watch->check_after_ms = now_ms + clock_backoff_ms(watch->deferrals, RETRY_FIRST_MS, RETRY_MOST_MS);
        watch->deferrals = MIN_OF(watch->deferrals + 1, 20);
        standing_take(publisher, watch->id, OUTCOME_DEFERRED, check->began_ms);
    }
}

static void take_verdict(struct watch *watch, struct stream_check *check, int64_t now_ms)
{
    enum verdict verdict = check->verdict;
    bool testifies = check->claim.number != 0 && verdict != VERDICT_SUSPECT && verdict != VERDICT_REVISED;
    watch->judged = watch->judged || (verdict != VERDICT_CLAIMED && verdict != VERDICT_REVISED);
    watch->unproven_loss = check->missing.stream_seq > 0 && !check->lost;
    if (testifies)
        inquiry_testify(&watch->inquiry, check->claim.number, check->opposes);
    if (verdict == VERDICT_PASSED)
        pass(watch, check, now_ms);
    else if (verdict == VERDICT_FAILED || verdict == VERDICT_STRAY)
        fail(watch, check, now_ms);
    else
        put_off(watch, check, now_ms);
    if (testifies || verdict == VERDICT_CLAIMED)
        lease_beat(watch->publisher);
    if (watch->inquiry.asked.number != 0 || (!check->serving && watch->publisher->stats.lanes_held > 0))
        watch->check_after_ms = watch->routine_ms = 0;
}

static void run_check(void *argument)
{
    stream_check_run(((struct check_task *)argument)->check);
}

static void conclude(void *argument)
{
    struct check_task *task = argument;
    struct watch *watch = task->watch;
    struct stream_check *check = task->check;
    struct publisher *publisher = watch->publisher;
    int64_t now_ms = clock_now_ms();
    watch->running = NULL;
    publisher->busy_tasks--;
    publisher->stats.recovered += check->recovered;
    publisher->stats.stream_losses += check->lost;
    publisher->stats.epochs_started += check->new_epoch;
    if (check->created)
        log_info("created stream %s on %s", watch->name, check->spec.filter);
    if (check->recovered > 0)
        log_info("read back stream %s, and marked %lld events that were there already", watch->name,
                 (long long)check->recovered);
    if (check->era == watch->era && !check->disowned)
        buffer_add(&watch->unrecorded, check->unrecorded.data, check->unrecorded.length);

    /* Whatever calls a check off closes the stream too. */
    if (!check->cancelled)
        take_verdict(watch, check, now_ms);
    connection_put(task->connection);
    stream_check_free(check);
    free(task);
    publisher_step(publisher);
}

static void start(struct watch *watch, const struct relay_check *plan)
{
    struct publisher *publisher = watch->publisher;
    const struct topology *topology = publisher->topology;
    struct check_task *task = memory_zeroed(1, sizeof *task);
    struct stream_check *check = memory_zeroed(1, sizeof *check);
    *task = (struct check_task){watch, connection_take(publisher), check};
    check->store = store_on_link(publisher->link);
    check->broker = sender_broker(task->connection->sender);
    check->plan = *plan;
    check->era = watch->era;
    check->began_ms = clock_now_ms();
    check->serving = publisher->stats.lanes_held > 0;
    check->site = task->connection->site;
    memcpy(check->publisher_id, publisher->lease.id, sizeof check->publisher_id);
    check->record.seen_us = PROOF_NEVER;
    site_read_creation(&watch->info, check->record.created);
    check->decision = inquiry_take_decision(&watch->inquiry, check->began_ms);
    check->claim = watch->inquiry.asked;
    check->mending = watch->state == STREAM_MENDING;
    check->may_create = topology->create_stream && topology->fallback.stream->id == watch->id;
    stream_default_spec(topology, &check->spec);
    memcpy(check->spec.name, watch->name, sizeof watch->name);
    check->source_header = memory_copy_text(topology->source_header);
    check->installed_at_ms = topology->installed_at_ms;
    check->last_acked = watch->last_acked;
    check->last_verified = watch->last_verified;
    if (watch->top.stream_seq > watch->last_acked.stream_seq)
        check->top = watch->top;
    check->known_last_seq = watch->info.last_seq;
    if (plan->kind == CHECK_FULL) {
        check->unrecorded = watch->unrecorded;
        watch->unrecorded = (struct buffer){0};
    }
    bool busy = watch->last_verified.stream_seq != watch->last_acked.stream_seq;
    if (plan->kind == CHECK_FULL || plan->kind == CHECK_LANES ||
        (plan->kind == CHECK_ROUTINE && busy && check->began_ms >= watch->top_after_ms)) {
        watch->top_after_ms = check->began_ms + TOP_PAUSE_MS;
        check->wants_top = true;
        for (int lane = 0; lane < topology->lanes; lane++) {
            if (publisher->lease.tenure.holds[lane] != HOLD_NONE && relay_check_covers(plan, lane))
                check->lanes[check->lane_count++] = lane;
        }
    }
    watch->proof_mark = sender_proof_mark(task->connection->sender);
    watch->running = check;
    publisher->busy_tasks++;
    task_start(publisher->pool, TASK_STREAM_CHECK, run_check, conclude, task);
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
static struct relay_check plan_check(const struct watch *watch)
{
    struct relay_check plan = relay_plan_check(watch->publisher->relay, watch->id);
    if (watch->publisher->stats.lanes_held == 0)
        plan.kind = watch->recognised ? CHECK_ROUTINE : CHECK_FULL;
    return plan;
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
            plan_check(watch).kind != CHECK_ROUTINE)
            standing_take(publisher, id, OUTCOME_STALLED, now_ms);
        if (!active || watch->running != NULL || (!serving && watch->state != STREAM_OK))
            continue;
        struct relay_check plan = plan_check(watch);
        if (now_ms < watch->check_after_ms)
            due_ms = MIN_OF(due_ms, watch->check_after_ms);
        else if (watch->state == STREAM_HALTED)
            remind_of_halt(watch, now_ms);
        else if (publisher->connection != NULL && plan.kind != CHECK_LATER &&
                 (plan.kind != CHECK_ROUTINE || now_ms >= watch->routine_ms))
            start(watch, &plan);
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
    const struct store_message message = {((const struct delivery *)item->message)->identity,
                                          item->stream_seq};
    if (watch->unrecorded.length < UNRECORDED_MAX * sizeof message)
        buffer_add(&watch->unrecorded, &message, sizeof message);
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
            watch->last_acked = watch->last_verified = watch->top = (struct store_message){0};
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
