/* Reads one batch while the one before is settled, and begins a new session after any failure that may pass.
 */
#include "../parallel.h"
#include "../statement.h"
#include "outboxd/base/clock.h"
#include "outboxd/base/json.h"
#include "outboxd/base/log.h"
#include "outboxd/base/memory.h"
#include "outboxd/nats/stream.h"
#include "outboxd/store/schema.h"
#include "session.h"

#include <inttypes.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

enum {
    IDLE_MS = 500,
    /* While something is held, the outbox may have news of it without a new message. */
    HOLDING_IDLE_MS = 50,
    /* How long --drain waits for such news: a publisher records a message a little after it is stored. */
    DRAIN_GRACE_MS = 500,
    CHECK_MS = 2000,
    /* Looking at the tables takes at most one part in so many of the time. */
    PAUSE_PER_LOOK = 50,
    PROGRESS_MS = 10000,
    /* How long the last batch may take after a signal. */
    STOP_MS = 3000,
};

static atomic_bool stopping;

/* What is kept across sessions. */
struct mirror {
    const struct mirror_options *options;
    bool restart;
    /* After the first session, named tables go by their aggregate types, which no renaming changes. */
    const char *names[TABLES_MAX + 1];
    struct tally *tallies;
    int64_t held;
    struct buffer parked;
    struct error failure; /* of the last session, if any */
};

struct run {
    struct mirror *mirror;
    struct session session;
    struct batch batches[2];
    struct batch *reading, *settling;
    int64_t idle_ms, checked_ms, look_due_ms, progress_ms;
    bool save_all;
    bool outdated; /* the tables have changed, and a new session is to begin */
};

static bool read_step(void *argument, struct error *error)
{
    struct run *run = argument;
    return read_batch(&run->session, run->settling, run->reading, run->idle_ms, error);
}

static bool settle_step(void *argument, struct error *error)
{
    struct run *run = argument;
    bool save_all = run->save_all;
    run->save_all = false;
    return settle_batch(&run->session, run->settling, save_all, error);
}

static bool is_same_table(const struct copy *copy, const cJSON *table)
{
    return table != NULL && !copy->has_many_shapes &&
           strcmp(json_text(table, "aggregate_type"), copy->pair.aggregate_type.data) == 0 &&
           cJSON_Compare(json_member(table, "shape"), json_member(copy->pair.table, "shape"), true);
}

/* Finds tables that are newly tracked, and changes that no event has shown yet. */
static bool look_at_tables(struct run *run, struct error *error)
{
    const struct session *session = &run->session;
    int64_t began_ms = clock_now_ms();
    cJSON *tables =
        links_list_tables(&session->links, &session->options->copy.tables, run->mirror->names, error);
    if (tables == NULL)
        return false;
    const cJSON *table = tables->child;
    size_t same = 0;
    for (; same < session->copy_count && is_same_table(&session->copies[same], table); table = table->next)
        same++;
    run->outdated = same < session->copy_count || table != NULL;
    run->look_due_ms = began_ms + (clock_now_ms() - began_ms) * PAUSE_PER_LOOK;
    cJSON_Delete(tables);
    return true;
}

static bool check_if_due(struct run *run, struct error *error)
{
    struct session *session = &run->session;
    int64_t now_ms = clock_now_ms();
    if (now_ms - run->checked_ms < CHECK_MS)
        return true;
    run->checked_ms = now_ms;
    run->save_all = true;
    if (!feeds_check(session, error) || !held_count(session, error) ||
        !report_state(session, "running", NULL, error) ||
        (!session->options->drain && now_ms >= run->look_due_ms && !look_at_tables(run, error)))
        return false;
    report_probes(session->options->probes, run->mirror->tallies, session->holding.transactions, NULL);
    if (now_ms - run->progress_ms < PROGRESS_MS)
        return true;
    run->progress_ms = now_ms;
    for (const struct feed *feed = session->feeds; feed < session->feeds + session->feed_count; feed++) {
        if (feed->last_seq - feed->applied.stream_seq > 2 * BATCH_CHANGES)
            log_info("at sequence %" PRId64 " of %" PRId64 " in stream %s", feed->applied.stream_seq,
                     feed->last_seq, feed->stream->name);
    }
    return true;
}

static bool has_ended(const struct session *session)
{
    size_t ended = 0;
    while (ended < session->feed_count && session->feeds[ended].ended)
        ended++;
    return ended == session->feed_count;
}

static bool finish(struct run *run, struct error *error)
{
    struct session *session = &run->session;
    const struct holding *holding = &session->holding;
    for (size_t i = 0; i < session->feed_count; i++)
        run->settling->reaches[i].at_end = run->settling->reaches[i].at_end || session->feeds[i].ended;
    session->holding.progressed_ms = clock_now_ms();
    bool fine = settle_batch(session, run->settling, true, error);
    batch_clear(run->settling);
    while (fine && has_ended(session) && holding->changes > 0 &&
           (holding->asked[0] != '\0' || clock_now_ms() - holding->progressed_ms < DRAIN_GRACE_MS)) {
        clock_sleep_ms(HOLDING_IDLE_MS / 2);
        fine = settle_batch(session, run->settling, true, error);
    }
    return fine && held_count(session, error);
}

static bool copy_batches(struct run *run, struct error *error)
{
    struct session *session = &run->session;
    run->reading = &run->batches[0];
    run->settling = &run->batches[1];
    for (size_t i = 0; i < COUNT_OF(run->batches); i++)
        run->batches[i].reaches = memory_zeroed(session->feed_count, sizeof(struct reach));
    for (size_t i = 0; i < session->feed_count; i++)
        run->settling->reaches[i] = session->feeds[i].applied;
    run->checked_ms = run->progress_ms = clock_now_ms();
    while (!has_ended(session) && !stopping && !run->outdated) {
        bool waits =
            session->holding.parked.length == 0 && (session->holding.changes > 0 || run->settling->count > 0);
        run->idle_ms = waits ? HOLDING_IDLE_MS : IDLE_MS;
        const struct step both[] = {{settle_step, run}, {read_step, run}};
        if (!parallel_run(both, COUNT_OF(both), error) || !feeds_judge_holes(session, error) ||
            !check_if_due(run, error))
            return false;
        struct batch *read = run->reading;
        run->reading = run->settling;
        run->settling = read;
    }
    return finish(run, error);
}

static struct tally *tally_of(struct mirror *mirror, const struct pair *pair)
{
    struct tally **link = &mirror->tallies;
    while (*link != NULL && strcmp((*link)->table.data, pair->aggregate_type.data) != 0)
        link = &(*link)->next;
    if (*link == NULL) {
        *link = memory_zeroed(1, sizeof **link);
        buffer_add_text(&(*link)->table, pair->aggregate_type.data);
    }
    buffer_clear(&(*link)->target);
    buffer_add_text(&(*link)->target, pair->title.data);
    return *link;
}

static void announce(struct run *run)
{
    struct session *session = &run->session;
    struct mirror *mirror = run->mirror;
    bool named = mirror->names[0] != NULL;
    for (size_t i = 0; i < session->copy_count; i++) {
        struct copy *copy = &session->copies[i];
        copy->tally = tally_of(mirror, &copy->pair);
        copy->tally->stream_seq = copy->saved_seq;
        if (named) {
            mirror->names[i] = copy->tally->table.data;
            mirror->names[i + 1] = NULL;
        }
        log_info("mirroring %s into %s, after sequence %" PRId64 " of stream %s", copy->tally->table.data,
                 copy->pair.title.data, copy->saved_seq, session->feeds[copy->feed].stream->name);
        if (copy->saved_seq == 0 && strcmp(json_text(copy->pair.table, "backfill"), "none") == 0)
            log_info("rows from before %s was tracked reach the copy once `outboxd backfill` has run",
                     copy->tally->table.data);
    }
    report_probes(mirror->options->probes, mirror->tallies, session->holding.transactions, NULL);
}

static bool open_session(struct run *run, struct error *error)
{
    struct mirror *mirror = run->mirror;
    struct session *session = &run->session;
    const struct mirror_options *options = session->options = mirror->options;
    if (!links_open(&session->links, &options->copy.tables, mirror->names, &options->copy.target, error))
        return false;
    session->topology = schema_topology(session->links.outbox, error);
    if (session->topology == NULL || !state_open(session, mirror->restart, error))
        return false;
    mirror->restart = false;
    links_drop_lists(&session->links);
    /* A doubt needs the copy to be on record. The last session's failure stands until this one has opened. */
    bool failed = mirror->failure.kind != ERROR_NONE;
    bool fine =
        report_state(session, failed ? "stopped" : "running", failed ? mirror->failure.text : NULL, error);
    for (size_t i = 0; fine && i < session->copy_count; i++)
        fine = follow_table(&session->copies[i], error);
    session->broker = fine ? broker_connect(options->nats, error) : NULL;
    if (session->broker == NULL || !feeds_open(session, error) || !held_recall(session, error) ||
        !report_state(session, "running", NULL, error))
        return false;
    announce(run);
    return true;
}

static void close_session(struct session *session)
{
    for (size_t i = 0; i < session->feed_count; i++) {
        reader_close(session->feeds[i].reader);
        buffer_free(&session->feeds[i].holes);
    }
    broker_close(session->broker);
    for (size_t i = 0; i < session->copy_count; i++) {
        shapes_free(&session->copies[i]);
        pair_close(&session->copies[i].pair);
        buffer_free(&session->copies[i].type_header);
    }
    for (size_t i = 0; i < session->home_count; i++)
        free(session->homes[i]);
    free((void *)session->homes);
    free(session->feeds);
    free(session->copies);
    topology_free(session->topology);
    links_close(&session->links);
    buffer_free(&session->settings);
    buffer_free(&session->holding.parked);
    buffer_free(&session->holding.parked_this_round);
}

enum outcome {
    OUTCOME_DONE,
    OUTCOME_OUTDATED,
    OUTCOME_NOT_OPENED,
    OUTCOME_FAILED,
};

static enum outcome run_session(struct mirror *mirror, struct error *error)
{
    struct run *run = memory_zeroed(1, sizeof *run);
    struct session *session = &run->session;
    run->mirror = mirror;
    enum outcome outcome = !open_session(run, error)   ? OUTCOME_NOT_OPENED
                           : !copy_batches(run, error) ? OUTCOME_FAILED
                           : run->outdated             ? OUTCOME_OUTDATED
                                                       : OUTCOME_DONE;
    /* If the outbox cannot be told, the mirror counts as not running once its last report is old. */
    struct error ignored;
    if (outcome != OUTCOME_OUTDATED && session->copy_count > 0)
        report_state(session, outcome == OUTCOME_DONE && mirror->options->drain ? "drained" : "stopped",
                     outcome == OUTCOME_DONE || stopping ? NULL : error->text, &ignored);
    mirror->failure = outcome == OUTCOME_OUTDATED ? (struct error){0} : *error;
    mirror->held = session->holding.transactions;
    buffer_clear(&mirror->parked);
    buffer_add_text(&mirror->parked, buffer_text(&session->holding.parked));
    close_session(session);
    for (size_t i = 0; i < COUNT_OF(run->batches); i++) {
        free(run->batches[i].reaches);
        batch_free(&run->batches[i]);
    }
    free(run);
    return outcome;
}

static bool is_temporary(const struct error *error)
{
    /* Classes 08, 53 and 57: connection, resources, and an operator's intervention. */
    return error->kind == ERROR_UNAVAILABLE || error->api_code == API_STREAM_NOT_FOUND ||
           statement_lost_race(error) || text_starts_with(error->sqlstate, "08") ||
           text_starts_with(error->sqlstate, "53") || text_starts_with(error->sqlstate, "57") ||
           error_is_sqlstate(error, "25006");
}

static void stop(int number)
{
    (void)number;
    stopping = true;
    db_stop_waiting(STOP_MS);
}

static int64_t count_events(const struct mirror *mirror)
{
    int64_t events = 0;
    for (const struct tally *tally = mirror->tallies; tally != NULL; tally = tally->next)
        events += tally->events;
    return events;
}

static bool run_sessions(struct mirror *mirror, struct error *error)
{
    /* Sessions in a row that applied nothing and ended within 30 s. */
    int failures = 0;
    bool tried_again = false;
    while (!stopping) {
        int64_t events = count_events(mirror);
        int64_t began_ms = clock_now_ms();
        *error = (struct error){0};
        enum outcome outcome = run_session(mirror, error);
        if (outcome == OUTCOME_DONE)
            return true;
        if (outcome == OUTCOME_OUTDATED)
            continue;
        bool opened = outcome == OUTCOME_FAILED;
        if (opened && (count_events(mirror) > events || clock_now_ms() - began_ms > 30000)) {
            failures = 0;
            tried_again = false;
        }
        report_probes(mirror->options->probes, mirror->tallies, mirror->held,
                      "a server is away, or the copy is busy");
        if (is_temporary(error) && !(mirror->options->drain && failures >= 2)) {
            log_warn("%s; trying again", error->text);
        } else if (!opened || tried_again) {
            if (opened || error->kind != ERROR_USAGE)
                error->kind = ERROR_FAILED;
            return false;
        } else {
            /* An open session's first failure is retried, since the copy's columns may have changed. */
            tried_again = true;
        }
        for (int64_t left_ms = clock_backoff_ms(failures++, 100, 5000); left_ms > 0 && !stopping;
             left_ms -= 50)
            clock_sleep_ms(50);
    }
    return true;
}

static void give_result(const struct mirror *mirror, const struct tally *tally)
{
    const struct table_choice *choice = &mirror->options->copy.tables;
    cJSON *result = cJSON_CreateObject();
    json_add_text(result, "table", tally->table.data);
    json_add_text(result, "target", tally->target.data);
    json_add_int(result, "stream_seq", tally->stream_seq);
    json_add_int(result, "events", tally->events);
    json_add_int(result, "applied", tally->applied);
    json_add_int(result, "held_transactions", mirror->held);
    choice->take_result(choice->argument, result);
}

bool mirror_run(const struct mirror_options *options, struct error *error)
{
    /* With --drain a signal kills the process, so that an unfinished drain never exits with 0. */
    if (!options->drain) {
        const struct sigaction action = {.sa_handler = stop, .sa_flags = SA_RESTART};
        sigaction(SIGTERM, &action, NULL);
        sigaction(SIGINT, &action, NULL);
    }
    struct mirror mirror = {.options = options, .restart = options->restart};
    memcpy((void *)mirror.names, (const void *)options->copy.tables.names, sizeof mirror.names);
    bool fine = run_sessions(&mirror, error);
    while (mirror.tallies != NULL) {
        struct tally *tally = mirror.tallies;
        if (fine)
            give_result(&mirror, tally);
        mirror.tallies = tally->next;
        buffer_free(&tally->table);
        buffer_free(&tally->target);
        free(tally);
    }
    if (fine && options->drain && mirror.parked.length > 0)
        fine = error_set(error, ERROR_FINDING, "%s: retry or skip that", mirror.parked.data);
    buffer_free(&mirror.parked);
    return fine;
}
