/* The slot is the lock between copies, since the source lets only one read it. The token fences one that has
 * lost the slot and does not know yet. */
#include "session.h"

#include "gap.h"
#include "outboxd/base/clock.h"
#include "outboxd/base/json.h"
#include "outboxd/base/log.h"
#include "outboxd/base/task.h"
#include "outboxd/store/schema.h"
#include "setup.h"
#include "source.h"

#include <sys/eventfd.h>
#include <unistd.h>

#define STANDBY_POLL_MS 200

void capture_session_wake_reader(const struct session *session)
{
    eventfd_write(session->wake, 1);
}

void capture_session_signal(struct session *session)
{
    pthread_mutex_lock(&session->lock);
    pthread_cond_broadcast(&session->changed);
    pthread_mutex_unlock(&session->lock);
}

void capture_session_fail(struct session *session, const struct error *error)
{
    pthread_mutex_lock(&session->lock);
    if (!session->failed)
        session->failure = *error;
    session->failed = true;
    pthread_mutex_unlock(&session->lock);
    capture_session_wake_reader(session);
}

static bool find_end(struct session *session, struct error *error)
{
    struct capture *capture = session->capture;
    return !capture->options->drain || capture->end_lsn != 0 ||
           source_end_lsn(session->source, &capture->end_lsn, error);
}

/* For a drain while another copy reads: whether that one has come far enough. */
static bool follow_drain(struct session *session, struct error *error)
{
    struct capture *capture = session->capture;
    cJSON *state = find_end(session, error)
                       ? store_capture_want(store_on_db(session->outbox), capture->name.data, error)
                       : NULL;
    capture->stored_lsn = lsn_parse(json_text(state, "stored_lsn"));
    session->drained =
        state != NULL && json_text(state, "gap") == NULL && capture->stored_lsn >= capture->end_lsn;
    cJSON_Delete(state);
    return state != NULL;
}

/* Returns when the slot is free, or there is nothing more to do. */
static bool stand_by(struct session *session, struct error *error)
{
    const struct capture *capture = session->capture;
    for (int polls = 0; !*capture->options->stop && !session->drained; polls++) {
        bool active;
        if (!source_slot_is_read(session->source, json_text(session->plan, "slot"), &active, error))
            return false;
        if (!active)
            break;
        if (polls == 1) {
            log_info("capture %s has another reader; standing by", capture->name.data);
            watcher_set_probes(capture, NULL, NULL);
        }
        if (capture->options->drain ? !follow_drain(session, error) : !db_check_idle(session->outbox, error))
            return false;
        clock_sleep_ms(STANDBY_POLL_MS);
    }
    return true;
}

static bool load_plan(struct session *session, struct error *error)
{
    cJSON_Delete(session->plan);
    session->plan = setup_plan(session->capture, session->outbox, error);
    return session->plan != NULL;
}

/* The source's facts, once the outbox has found no gap in them. The caller frees them. */
static cJSON *check_source(const struct session *session, struct error *error)
{
    cJSON *facts = source_describe_plan(session->source, session->plan, false, error);
    cJSON *answer =
        facts != NULL ? watcher_report(session->capture, session->outbox, session->plan, facts, error) : NULL;
    cJSON_Delete(answer);
    if (answer != NULL)
        return facts;
    cJSON_Delete(facts);
    return NULL;
}

static bool ensure_slot(const struct session *session, struct error *error)
{
    const char *slot = json_text(session->plan, "slot");
    cJSON *facts = check_source(session, error);
    bool exists = cJSON_IsObject(json_member(facts, "slot")), standby = json_bool(facts, "standby");
    cJSON_Delete(facts);
    if (facts == NULL || exists)
        return exists;
    log_info("creating the slot %s, which waits for the transactions that are open on the source%s", slot,
             standby ? ", and on an idle primary for pg_log_standby_snapshot()" : "");
    return source_create_slot(session->source, session->capture->options->source, slot, standby, error);
}

/* Gives both connections their settings. The checks are of use only if they lead to one server. */
static bool prepare_connections(const struct session *session, struct error *error)
{
    struct buffer sql = {0};
    source_add_settings(&sql, "SET");
    bool pinned = db_script(session->source, sql.data, error);
    /* The timeout is how long a copy that has frozen keeps the slot from the one that stands by. */
    buffer_add_text(&sql, "SELECT pg_postmaster_start_time(), set_config('wal_sender_timeout',"
                          " least(nullif(setting::integer, 0), 20000)::text, false)"
                          " FROM pg_settings WHERE name = 'wal_sender_timeout'");
    struct rows *streaming = pinned ? replication_command(session->replication, sql.data, error) : NULL;
    struct rows *checking = streaming != NULL ? db_query(session->source, "SELECT pg_postmaster_start_time()",
                                                         NULL, DB_TEXT, error)
                                              : NULL;
    bool same =
        checking != NULL && (strcmp(rows_text(streaming, 0, 0), rows_text(checking, 0, 0)) == 0 ||
                             error_set(error, ERROR_UNAVAILABLE,
                                       "two connections to --source-url did not reach the same server"));
    rows_free(streaming);
    rows_free(checking);
    buffer_free(&sql);
    return same;
}

static bool start_stream(struct session *session, struct error *error)
{
    session->replication = replication_connect(session->capture->options->source, error);
    if (session->replication == NULL)
        return error_wrap(error, "--source-url, for replication");
    if (!prepare_connections(session, error))
        return false;
    struct params params = {0};
    params_text(&params, json_text(session->plan, "slot"));
    params_text(&params, json_text(session->plan, "publication"));
    struct rows *command =
        db_query(session->source,
                 "SELECT format('START_REPLICATION SLOT %I LOGICAL 0/0 (proto_version ''1'',"
                 " publication_names ''%s'')', $1::text, replace(quote_ident($2), '''', ''''''))",
                 &params, DB_TEXT, error);
    bool started =
        command != NULL && replication_start(session->replication, rows_text(command, 0, 0), error);
    rows_free(command);
    return started;
}

static bool check_log_end(const cJSON *plan, const cJSON *facts, struct error *error)
{
    /* After a crash a standby may not yet have replayed what it had before. */
    if (!json_bool(facts, "standby") &&
        lsn_parse(json_text(plan, "last_lsn")) >= lsn_parse(json_text(facts, "lsn")))
        return gap_fail(error, GAP_IN_LOG, GAP_DIVERGED, json_text(plan, "last_lsn"));
    return true;
}

/* Only now that the slot is held can nothing move it between the check and the reading. */
static bool claim(struct session *session, struct error *error)
{
    struct capture *capture = session->capture;
    cJSON *facts = check_source(session, error);
    cJSON *plan = facts != NULL ? store_capture_claim(store_on_db(session->outbox), capture->name.data,
                                                      json_int(session->plan, "token"), facts, error)
                                : NULL;
    cJSON *answer = NULL;
    if (plan != NULL) {
        cJSON_Delete(session->plan);
        session->plan = plan;
        session->xid = (uint64_t)json_int(facts, "xid");
        capture->stored_lsn = lsn_parse(json_text(plan, "stored_lsn"));
        if (check_log_end(plan, facts, error))
            answer = watcher_report(capture, session->outbox, plan, facts, error);
    }
    if (answer != NULL) {
        session->wanted = json_bool(answer, "wanted");
        watcher_set_probes(capture, NULL, facts);
        log_info("capture %s reads %s from %s", capture->name.data, db_describe(session->source),
                 json_text(plan, "stored_lsn"));
    }
    cJSON_Delete(facts);
    cJSON_Delete(answer);
    return answer != NULL && find_end(session, error);
}

static bool run_threads(struct session *session, struct error *error)
{
    struct batch batches[2] = {0};
    events_open(&batches[0].events, session->source);
    events_open(&batches[1].events, session->source);
    pthread_t writer, watcher;
    bool writes = task_create_thread(&writer, capture_run_writer, session, error);
    bool watches = writes && task_create_thread(&watcher, capture_run_watcher, session, error);
    bool fine = watches && capture_run_reader(session, batches, error);
    /* Before any wait for the outbox, so that another copy can take over. */
    replication_close(session->replication);
    session->replication = NULL;
    session->ending = true;
    capture_session_signal(session);
    if (writes)
        pthread_join(writer, NULL);
    /* Its open transaction could keep the watcher waiting. */
    db_close(session->outbox);
    session->outbox = NULL;
    if (watches)
        pthread_join(watcher, NULL);
    events_free(&batches[0].events);
    events_free(&batches[1].events);
    /* The publication was missing when a change was made, or a value has no UTF-8 form. The slot cannot pass
     * that. */
    if (!fine && !session->failed &&
        (error_is_sqlstate(error, "42704") || error_is_sqlstate(error, "22P05"))) {
        error_wrap(error, "the source cannot send a change in the slot");
        gap_mark(error, GAP_IN_LOG);
    }
    return fine;
}

static bool serve(struct session *session, struct error *error)
{
    struct capture *capture = session->capture;
    session->outbox = schema_connect(capture->options->outbox, error);
    session->source = session->outbox != NULL ? source_connect(capture->options->source, error) : NULL;
    if (session->source == NULL ||
        !(capture->registered || setup_register(capture, session->outbox, session->source, error)))
        return false;
    db_hide_values(session->outbox);
    if (!load_plan(session, error) || !stand_by(session, error))
        return false;
    return *capture->options->stop || session->drained ||
           (load_plan(session, error) && ensure_slot(session, error) && start_stream(session, error) &&
            claim(session, error) && run_threads(session, error));
}

bool capture_session_run(struct capture *capture, struct error *error)
{
    struct session session = {.capture = capture, .wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    if (session.wake < 0)
        return error_set(error, ERROR_UNAVAILABLE, "cannot open an eventfd: %m");
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&session.changed, &monotonic);
    pthread_condattr_destroy(&monotonic);
    pthread_mutex_init(&session.lock, NULL);
    bool fine = serve(&session, error);
    replication_close(session.replication);
    db_close(session.source);
    db_close(session.outbox);
    cJSON_Delete(session.plan);
    pthread_mutex_destroy(&session.lock);
    pthread_cond_destroy(&session.changed);
    close(session.wake);
    return fine;
}
