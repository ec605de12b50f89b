#include "outbox.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    API_NO_LEADER = 10008, /* "JetStream system temporarily unavailable" */
    ROUTINE_BUSY_MS = 1000,
    ROUTINE_IDLE_MS = 3000,
    /* How much later a quiet outbox among many checks a stream that has passed. */
    IDLE_DELAY_MS = 27000,
    ROUTINE_DENIED_MS = 60000,
    RETRY_FIRST_MS = 100,
    RETRY_MOST_MS = 2000,
    /* Between read-backs for unanswered sends. */
    DOUBT_PAUSE_MS = 200,
    /* Between queries for the highest receipt. Without it, two publishers on two copies of a stream would
     * each find their own last message, and notice nothing. */
    TOP_PAUSE_MS = 5000,
    /* A check that gets no message for this long, while events wait for one, counts against the node. */
    STALL_MS = 4000,
    REREAD_PAUSE_MS = 60000,
    UNRECORDED_MAX = 32768,
};

static void on_reported(void *argument, const struct rows *rows, const struct error *error)
{
    (void)error;
    struct outbox_stream *stream = argument;
    stream->reporting = false;
    stream->reported = stream->reported && rows != NULL;
}

/* Stores the reason why nothing goes to the stream, for `status` and outbox.events; "" for none. */
static void report(struct outbox_stream *stream, const char *reason)
{
    char text[sizeof stream->reported_error];
    snprintf(text, sizeof text, "%s", reason);
    text_make_ascii(text);
    if (stream->reporting || (stream->reported && stream->reported_compacted == stream->info.compacted &&
                              strcmp(text, stream->reported_error) == 0))
        return;
    memcpy(stream->reported_error, text, sizeof text);
    stream->reported = stream->reporting = true;
    stream->reported_compacted = stream->info.compacted;
    store_start_report_stream(stream->outbox->async, stream->id,
                              stream->info.json != NULL ? &stream->info.compacted : NULL,
                              *text != '\0' ? text : NULL, stream->outbox->lease.id, on_reported, stream);
}

void streams_report_all(struct outbox *outbox, const char *reason)
{
    struct outbox_stream *stream;
    STAILQ_FOREACH (stream, &outbox->stream_list, next) {
        if (outbox->lease.lane_count > 0 && stream->in_use && stream->state != STREAM_HALTED)
            report(stream, reason);
    }
}

/* A limit on consumers may have denied a read-back only for a while. Until one succeeds, no
 * checkpoint is saved. */
static void read_back_again(struct outbox_stream *stream, const struct stream_check *check, int64_t now_ms)
{
    if (stream->read_back || check->plan.kind != CHECK_ROUTINE || !check->examined || check->unsure ||
        now_ms < stream->reread_after_ms)
        return;
    stream->reread_after_ms = now_ms + REREAD_PAUSE_MS;
    relay_close_stream(stream->outbox->relay, stream->id, false, now_ms * 1000);
}

static void pass(struct outbox_stream *stream, struct stream_check *check, int64_t now_ms)
{
    struct outbox *outbox = stream->outbox;
    bool busy = stream->last_verified.stream_seq != stream->last_acked.stream_seq;
    if (stream->failures > 0)
        log_info("stream %s is available again", stream->name);
    if (check->weaker[0] != '\0' && check->serving && !stream->warned_weaker) {
        log_warn("%s", check->weaker);
        stream->warned_weaker = true;
    }
    stream->failures = stream->deferrals = 0;
    stream->checks = CHECKS_PASSED;
    vote_close(&stream->vote);
    if (relay_check_reads(&check->plan) && check->serving)
        stream->read_back = check->read_to_end && (stream->read_back || check->plan.kind == CHECK_FULL);
    if (stream->last_acked.stream_seq == 0)
        stream->last_acked = check->last_acked = check->top;
    stream->last_verified = check->last_acked;
    stream->top = check->top;
    stream_info_free(&stream->info);
    stream->info = check->info;
    check->info.json = NULL;
    stream->routine_ms = now_ms + (stream->info.json == NULL ? ROUTINE_DENIED_MS
                                   : busy                    ? ROUTINE_BUSY_MS
                                                             : ROUTINE_IDLE_MS);
    stream->check_after_ms = check->plan.kind == CHECK_DOUBT ? now_ms + DOUBT_PAUSE_MS : 0;
    sender_prove(outbox->publisher->connection->sender, stream->proof_mark);
    if (check->serving) {
        relay_check_passed(outbox->relay, &check->plan, stream->info.last_seq);
        report(stream, "");
        read_back_again(stream, check, now_ms);
    }
    outbox_take_outcome(outbox, stream->id, check->blind ? OUTCOME_EXCUSED : OUTCOME_PASSED, check->began_ms);
}

static void take_failure(struct outbox_stream *stream, const struct stream_check *check, enum outcome outcome)
{
    /* A failed statement says nothing of NATS. */
    if (check->error.sqlstate[0] == '\0')
        outbox_take_outcome(stream->outbox, stream->id, outcome, check->began_ms);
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

static void fail(struct outbox_stream *stream, const struct stream_check *check, int64_t now_ms)
{
    struct outbox *outbox = stream->outbox;
    outbox->stats.faults[FAULT_STREAM]++;
    stream->check_after_ms = now_ms + clock_backoff_ms(stream->failures, RETRY_FIRST_MS, RETRY_MOST_MS);
    /* JetStream's API can be busy while the stream itself keeps acknowledging. */
    if (check->plan.kind != CHECK_FULL && stream->last_acked.stream_seq > check->last_acked.stream_seq) {
        log_warn("could not check a stream: %s", check->error.text);
        stream->routine_ms = now_ms + ROUTINE_BUSY_MS;
        /* But new lanes and unanswered events wait for the other kinds of check. */
        if (check->plan.kind != CHECK_ROUTINE) {
            report(stream, check->error.text);
            take_failure(stream, check, OUTCOME_STALLED);
        }
        return;
    }
    stream->failures = MIN_OF(stream->failures + 1, 20);
    stream->checks = MIN_OF(stream->checks, CHECKS_DECIDED);
    vote_close(&stream->vote);
    bool stray = check->verdict == VERDICT_STRAY;
    log_write(stray ? LOG_ERROR : LOG_WARN, "not sending to stream %s for now: %s", stream->name,
              check->error.text);
    relay_close_stream(outbox->relay, stream->id, true, now_ms * 1000);
    /* The database keeps a stray's reason only if no other publisher is there, so it is reported each time.
     */
    stream->reported = stream->reported && check->serving;
    if (check->serving || stray)
        report(stream, check->error.text);
    take_failure(stream, check, outcome_of_failure(check));
}

static void open_vote(struct outbox_stream *stream, const struct stream_check *check)
{
    uint32_t chance;
    text_random(&chance, sizeof chance);
    /* The lowest number is answered first, and only a publisher with lanes can mend a loss. */
    struct claim claim = {.number = 1 + chance / 2 + (check->serving ? 0 : INT32_MAX + 1LL),
                          .stream_seq = check->missing.stream_seq};
    memcpy(claim.event_id, check->missing.identity.event_id, UUID_BYTES);
    vote_open(&stream->vote, &claim);
}

/* The stream stays closed until another check, which is a full one, has passed. */
static void postpone(struct outbox_stream *stream, const struct stream_check *check, int64_t now_ms)
{
    struct outbox *outbox = stream->outbox;
    stream->checks = MIN_OF(stream->checks, CHECKS_DECIDED);
    relay_close_stream(outbox->relay, stream->id, false, now_ms * 1000);
    if (check->verdict == VERDICT_REVISED) {
        outbox_request_topology(outbox);
    } else if (check->verdict == VERDICT_CLAIMED) {
        open_vote(stream, check);
        /* The decision starts the next check. If it came during this one, that is due now. */
        stream->check_after_ms = stream->vote.state == VOTE_OPEN ? now_ms + RETRY_MOST_MS : 0;
    } else if (check->verdict == VERDICT_DEFERRED) {
        stream->check_after_ms = now_ms + clock_backoff_ms(stream->deferrals, RETRY_FIRST_MS, RETRY_MOST_MS);
        stream->deferrals = MIN_OF(stream->deferrals + 1, 20);
        outbox_take_outcome(outbox, stream->id, OUTCOME_DEFERRED, check->began_ms);
    }
}

static void take_verdict(struct outbox_stream *stream, struct stream_check *check, int64_t now_ms)
{
    enum verdict verdict = check->verdict;
    bool testifies = check->claim.number != 0 && verdict != VERDICT_SUSPECT && verdict != VERDICT_REVISED;
    if (stream->checks == CHECKS_UNDECIDED && verdict != VERDICT_CLAIMED && verdict != VERDICT_REVISED)
        stream->checks = CHECKS_DECIDED;
    stream->unproven_loss = check->missing.stream_seq > 0 && !check->lost;
    if (testifies)
        vote_answer(&stream->vote, check->claim.number, check->opposes);
    if (verdict == VERDICT_PASSED)
        pass(stream, check, now_ms);
    else if (verdict == VERDICT_FAILED || verdict == VERDICT_STRAY)
        fail(stream, check, now_ms);
    else
        postpone(stream, check, now_ms);
    if (testifies || verdict == VERDICT_CLAIMED)
        outbox_request_heartbeat(stream->outbox);
    if (stream->vote.asked.number != 0 || (!check->serving && stream->outbox->lease.lane_count > 0))
        stream->check_after_ms = stream->routine_ms = 0;
}

static void conclude(void *argument)
{
    struct stream_check *check = argument;
    struct outbox_stream *stream = check->stream;
    struct outbox *outbox = stream->outbox;
    int64_t now_ms = clock_now_ms();
    stream->running = NULL;
    outbox_count_task(outbox, -1);
    outbox->stats.recovered += check->recovered;
    outbox->stats.stream_losses += check->lost;
    outbox->stats.epochs_started += check->new_epoch;
    if (check->created)
        log_info("created stream %s on %s", stream->name, check->spec.filter);
    if (check->recovered > 0)
        log_info("read back stream %s, and marked %lld events that were there already", stream->name,
                 (long long)check->recovered);
    if (check->era == stream->era && !check->disowned)
        buffer_add(&stream->unrecorded, check->unrecorded.data, check->unrecorded.length);

    /* A cancelled check needs no verdict, since whatever cancelled it has closed the stream. */
    if (!check->cancelled)
        take_verdict(stream, check, now_ms);
    connection_put(check->connection);
    stream_check_free(check);
    outbox_step(outbox);
}

static void start(struct outbox_stream *stream, const struct relay_check *plan)
{
    struct outbox *outbox = stream->outbox;
    const struct topology *topology = outbox->topology;
    struct stream_check *check = memory_zeroed(1, sizeof *check);
    check->stream = stream;
    check->connection = connection_take(outbox->publisher);
    check->store = store_on_async(outbox->async);
    check->broker = sender_broker(check->connection->sender);
    check->plan = *plan;
    check->era = stream->era;
    check->began_ms = clock_now_ms();
    check->serving = outbox->lease.lane_count > 0;
    check->site = check->connection->site;
    memcpy(check->publisher_id, outbox->lease.id, sizeof check->publisher_id);
    site_read_creation(&stream->info, check->record.created);
    check->decision = vote_take_decision(&stream->vote, check->began_ms);
    check->claim = stream->vote.asked;
    check->mending = stream->state == STREAM_MENDING;
    check->may_create = topology->create_stream && topology->fallback.stream->id == stream->id;
    stream_default_spec(topology, &check->spec);
    memcpy(check->spec.name, stream->name, sizeof stream->name);
    check->source_header = memory_copy_text(topology->source_header);
    check->installed_at_ms = topology->installed_at_ms;
    check->last_acked = stream->last_acked;
    check->last_verified = stream->last_verified;
    if (stream->top.stream_seq > stream->last_acked.stream_seq)
        check->top = stream->top;
    check->known_last_seq = stream->info.last_seq;
    if (plan->kind == CHECK_FULL) {
        check->unrecorded = stream->unrecorded;
        stream->unrecorded = (struct buffer){0};
    }
    bool busy = stream->last_verified.stream_seq != stream->last_acked.stream_seq;
    if (plan->kind == CHECK_FULL || plan->kind == CHECK_LANES ||
        (plan->kind == CHECK_ROUTINE && busy && check->began_ms >= stream->top_after_ms)) {
        stream->top_after_ms = check->began_ms + TOP_PAUSE_MS;
        check->wants_top = true;
        for (int lane = 0; lane < topology->lanes; lane++) {
            if (outbox->lease.ownership.states[lane] != OWNED_NONE && relay_check_covers(plan, lane))
                check->lanes[check->lane_count++] = lane;
        }
    }
    stream->proof_mark = sender_proof_mark(check->connection->sender);
    stream->running = check;
    outbox_count_task(outbox, 1);
    task_start(outbox->publisher->pool, TASK_STREAM_CHECK, stream_check_run, conclude, check);
}

static void remind_of_halt(struct outbox_stream *stream, int64_t now_ms)
{
    struct error error;
    error_set(&error, ERROR_FAILED,
              "stream %s is halted: it lost events from further back than resend_window. Resend them with "
              "`outboxd verify --repair`, or go on without them with `outboxd verify --accept-loss`",
              stream->name);
    log_error("%s", error.text);
    report(stream, error.text);
    stream->check_after_ms = now_ms + ROUTINE_DENIED_MS;
}

/* A publisher without lanes keeps checking too, so that it knows whether to ask for some. */
static struct relay_check plan_check(const struct outbox_stream *stream)
{
    struct relay_check plan = relay_plan_check(stream->outbox->relay, stream->id);
    if (stream->outbox->lease.lane_count == 0)
        plan.kind = stream->checks == CHECKS_PASSED ? CHECK_ROUTINE : CHECK_FULL;
    if (plan.kind == CHECK_ROUTINE && !stream->read_back)
        plan.read_from = RELAY_NEVER;
    return plan;
}

static int64_t routine_time_ms(const struct outbox_stream *stream, int64_t now_ms)
{
    bool rests = stream->routine_ms != 0 && outbox_is_quiet(stream->outbox, now_ms);
    return stream->routine_ms + (rests ? IDLE_DELAY_MS : 0);
}

/* Each heartbeat causes a step, which is often enough for routine checks. Only a retry needs a wake time. */
int64_t streams_step(struct outbox *outbox, int64_t now_ms)
{
    struct stats *stats = &outbox->stats;
    bool active = outbox->lease.boot != 0 && outbox->database_up &&
                  outbox->topology_state == TOPOLOGY_CURRENT && !outbox_is_stopping(outbox);
    bool serving = outbox->lease.lane_count > 0;
    int64_t due_ms = RELAY_NEVER;
    stats->streams_down = stats->streams_halted = 0;
    struct outbox_stream *stream;
    STAILQ_FOREACH (stream, &outbox->stream_list, next) {
        if (!stream->in_use && stream->state != STREAM_MENDING)
            continue;
        stats->streams_halted += stream->state == STREAM_HALTED;
        stats->streams_down +=
            stream->state == STREAM_HALTED ||
            (active && (stream->failures > 0 || (serving && outbox->publisher->connection == NULL)));
        int64_t reading_ms = stream->running != NULL ? stream->running->reading_since_ms : 0;
        if (reading_ms != 0 && now_ms - reading_ms > STALL_MS && !stream->running->cancelled &&
            plan_check(stream).kind != CHECK_ROUTINE)
            outbox_take_outcome(outbox, stream->id, OUTCOME_STALLED, now_ms);
        if (!active || stream->running != NULL || (!serving && stream->state != STREAM_OK))
            continue;
        struct relay_check plan = plan_check(stream);
        if (now_ms < stream->check_after_ms)
            due_ms = MIN_OF(due_ms, stream->check_after_ms);
        else if (stream->state == STREAM_HALTED)
            remind_of_halt(stream, now_ms);
        else if (outbox->publisher->connection != NULL && plan.kind != CHECK_LATER &&
                 (plan.kind != CHECK_ROUTINE || now_ms >= routine_time_ms(stream, now_ms)))
            start(stream, &plan);
    }
    return due_ms;
}

void streams_check_now(struct outbox *outbox)
{
    struct outbox_stream *stream;
    STAILQ_FOREACH (stream, &outbox->stream_list, next) {
        stream->check_after_ms = 0;
        /* The lanes' last owner may have stored its own reason. */
        stream->reported = false;
    }
}

bool streams_await_check(const struct outbox *outbox)
{
    const struct outbox_stream *stream;
    STAILQ_FOREACH (stream, &outbox->stream_list, next) {
        if (stream->in_use && stream->state != STREAM_HALTED && stream->failures == 0 &&
            (!relay_stream_is_open(outbox->relay, stream->id) ||
             relay_plan_check(outbox->relay, stream->id).kind == CHECK_LANES))
            return true;
    }
    return false;
}

bool streams_suspect_loss(const struct outbox *outbox)
{
    const struct outbox_stream *stream;
    STAILQ_FOREACH (stream, &outbox->stream_list, next) {
        if (stream->in_use && stream->state == STREAM_OK && stream->unproven_loss)
            return true;
    }
    return false;
}

bool streams_may_be_stray(const struct outbox *outbox)
{
    const struct outbox_stream *stream;
    STAILQ_FOREACH (stream, &outbox->stream_list, next) {
        if (outbox->publisher->connection != NULL && stream->in_use && stream->state == STREAM_OK &&
            stream->checks == CHECKS_UNDECIDED)
            return true;
    }
    return outbox->readiness.state == READINESS_STRAY;
}

void streams_cancel(struct outbox *outbox)
{
    struct outbox_stream *stream;
    STAILQ_FOREACH (stream, &outbox->stream_list, next) {
        stream->check_after_ms = stream->unanswered_since_us = 0;
        stream->reported = false;
        stream->checks = CHECKS_UNDECIDED;
        vote_close(&stream->vote);
        if (stream->running != NULL)
            stream->running->cancelled = true;
    }
}

static void keep(const struct relay_item *item, void *argument)
{
    struct outbox_stream *stream = ((struct outbox *)argument)->streams[item->stream];
    const struct store_message message = {((const struct delivery *)item->message)->identity,
                                          item->stream_seq};
    if (stream->unrecorded.length < UNRECORDED_MAX * sizeof message)
        buffer_add(&stream->unrecorded, &message, sizeof message);
}

void streams_keep_unmarked(struct outbox *outbox)
{
    relay_each_unmarked(outbox->relay, keep, outbox);
}

static bool is_same(const struct outbox_stream *stream, const struct topology_stream *given)
{
    return stream->era == given->era && strcmp(stream->name, given->name) == 0;
}

bool streams_have_new_era(const struct outbox *outbox, const struct topology *topology)
{
    for (size_t i = 0; i < topology->stream_count; i++) {
        const struct outbox_stream *stream = outbox->streams[topology->streams[i].id];
        if (stream != NULL && !is_same(stream, &topology->streams[i]))
            return true;
    }
    return false;
}

void streams_apply(struct outbox *outbox, const struct topology *topology, bool same_outbox)
{
    struct outbox_stream *stream;
    STAILQ_FOREACH (stream, &outbox->stream_list, next)
        stream->in_use = false;
    for (size_t i = 0; i < topology->stream_count; i++) {
        const struct topology_stream *given = &topology->streams[i];
        stream = outbox->streams[given->id];
        if (stream == NULL) {
            stream = outbox->streams[given->id] = memory_zeroed(1, sizeof *stream);
            STAILQ_INSERT_TAIL(&outbox->stream_list, stream, next);
        }
        if (!same_outbox || !is_same(stream, given)) {
            stream->last_acked = stream->last_verified = stream->top = (struct store_message){0};
            stream->vote = (struct vote){0};
            buffer_free(&stream->unrecorded);
            if (stream->running != NULL)
                stream->running->disowned = true;
        }
        stream->outbox = outbox;
        stream->id = given->id;
        stream->era = given->era;
        stream->state = given->state;
        stream->in_use = given->in_use;
        stream->check_after_ms = stream->routine_ms = 0;
        snprintf(stream->name, sizeof stream->name, "%s", given->name);
        stream->name_hash = reply_hash(stream->name, strlen(stream->name));
    }
    STAILQ_FOREACH (stream, &outbox->stream_list, next) {
        relay_use_stream(outbox->relay, stream->id, stream->in_use);
        readiness_use_stream(&outbox->readiness, stream->id,
                             stream->in_use && stream->state != STREAM_HALTED);
    }
}

void streams_free(struct outbox *outbox)
{
    for (int id = 1; id < TOPOLOGY_STREAMS_MAX; id++) {
        if (outbox->streams[id] != NULL) {
            stream_info_free(&outbox->streams[id]->info);
            buffer_free(&outbox->streams[id]->unrecorded);
            free(outbox->streams[id]);
        }
    }
}
