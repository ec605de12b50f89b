#include "reading.h"

#include "gap.h"
#include "outboxd/base/clock.h"
#include "outboxd/base/json.h"
#include "outboxd/base/log.h"
#include "outboxd/base/memory.h"
#include "outboxd/base/task.h"
#include "outboxd/pg/replication.h"
#include "outboxd/store/tables.h"
#include "source.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    POLL_FIRST_MS = 2,
    POLL_MOST_MS = 100,
    SLOT_CHECK_MS = 500,
    /* How long the slot may go without a reader before a wait for one fails. */
    UNREAD_MS = 15000,
    /* The watcher of a capture must not stay away for longer. */
    CANCELLABLE_WAIT_MS = 5000,
    PROGRESS_MS = 5000,
    PAUSE_MS = 250,
    /* How long a repair goes on reading rows that keep being overtaken or locked. */
    STALLED_MS = 60000,
};

struct reread *reread_open(struct db *outbox, struct db *source, const char *aggregate_type,
                           struct error *error)
{
    struct reread *reread = memory_zeroed(1, sizeof *reread);
    reread->outbox = outbox;
    reread->source = source;
    reread->type = memory_copy_text(aggregate_type);
    events_open(&reread->events, source);
    db_hide_values(outbox);
    db_hide_values(source);
    cJSON *facts =
        reading_load_entry(reread, error) ? source_describe(source, NULL, NULL, NULL, false, error) : NULL;
    bool same =
        facts != NULL && (strcmp(json_text(facts, "identity"), json_text(reread->entry, "identity")) == 0 ||
                          error_set(error, ERROR_USAGE, "%s is captured from another database than %s",
                                    aggregate_type, db_describe(source)));
    cJSON_Delete(facts);
    if (same)
        return reread;
    reread_close(reread);
    return NULL;
}

void reread_close(struct reread *reread)
{
    if (reread == NULL)
        return;
    reread->own_stop = true;
    if (reread->own_started)
        pthread_join(reread->own_thread, NULL);
    free(reread->own_options);
    free(reread->own_name);
    events_free(&reread->events);
    shape_free(&reread->shape);
    cJSON_Delete(reread->entry);
    free(reread->type);
    free(reread);
}

void reread_allow_reader(struct reread *reread, const struct db_config *outbox,
                         const struct db_config *source)
{
    reread->own_name = memory_copy_text(json_text(reread->entry, "capture"));
    reread->own_options = memory_zeroed(1, sizeof *reread->own_options);
    reread->own_options->outbox = outbox;
    reread->own_options->source = source;
    reread->own_options->name = reread->own_name;
    reread->own_options->stop = &reread->own_stop;
}

static void *run_own_reader(void *argument)
{
    struct reread *reread = argument;
    cJSON_Delete(capture_run(reread->own_options, &reread->own_failure));
    reread->own_ended = true;
    return NULL;
}

/* Starts a reader if the slot has none, and this may. *active says whether it had one. */
static bool ensure_reader(struct reread *reread, bool *active, struct error *error)
{
    if (reread->own_ended) {
        *error = reread->own_failure;
        return false;
    }
    if (!source_slot_is_read(reread->source, json_text(reread->entry, "slot"), active, error))
        return false;
    if (*active || reread->own_options == NULL || reread->own_started)
        return true;
    cJSON *facts = source_describe(reread->source, NULL, NULL, NULL, false, error);
    bool may = json_bool(facts, "may_stream");
    cJSON_Delete(facts);
    reread->own_started = may && task_create_thread(&reread->own_thread, run_own_reader, reread, error);
    return facts != NULL && may == reread->own_started;
}

/* Waits until the log is stored up to `lsn`, for as long as `wait_ms` and a reader last. */
static bool await_lsn(struct reread *reread, uint64_t lsn, int64_t wait_ms, bool *reached,
                      struct error *error)
{
    int64_t began_ms = clock_now_ms(), read_ms = began_ms, checked_ms = 0, reported_ms = began_ms;
    for (;;) {
        cJSON *state =
            store_capture_want(store_on_db(reread->outbox), json_text(reread->entry, "capture"), error);
        bool fine = state != NULL, active = false;
        if (json_text(state, "gap") != NULL)
            fine = gap_fail(error, GAP_RECORDED, "%s", json_text(state, "gap")) || gap_explain(error);
        *reached = fine && lsn_parse(json_text(state, "stored_lsn")) >= lsn;
        cJSON_Delete(state);
        int64_t now_ms = clock_now_ms();
        if (!fine || *reached || now_ms - began_ms >= wait_ms || now_ms - read_ms >= UNREAD_MS ||
            (reread->cancel != NULL && *reread->cancel))
            return fine;
        if (now_ms - checked_ms >= SLOT_CHECK_MS) {
            if (!ensure_reader(reread, &active, error))
                return false;
            checked_ms = now_ms;
            read_ms = active ? now_ms : read_ms;
        }
        if (now_ms - reported_ms >= PROGRESS_MS) {
            log_info("%s: waiting for `outboxd capture` to catch up", reread->type);
            reported_ms = now_ms;
        }
        clock_sleep_ms(MIN_OF(POLL_FIRST_MS + (now_ms - began_ms) / 8, POLL_MOST_MS));
    }
}

bool reread_catch_up(struct reread *reread, int64_t wait_ms, bool *caught_up, struct error *error)
{
    uint64_t lsn;
    return source_end_lsn(reread->source, &lsn, error) && await_lsn(reread, lsn, wait_ms, caught_up, error);
}

/* A selection that is not stored, since it lost a race, is still there to be read at the next call. */
static bool read_and_store(struct reread *reread, struct selection selection, struct error *error)
{
    char text[LSN_TEXT_SIZE];
    uint64_t lsn;
    int64_t stored = 0;
    bool reached = false, passed;
    if (!source_has_passed(reread->source, json_int(reread->entry, "first_xid"), &passed, error))
        return false;
    if (!passed) {
        if (!reread->waited)
            log_info("%s: waiting for the source's transactions that were open when its capture began",
                     reread->type);
        reread->waited = true;
        clock_sleep_ms(PAUSE_MS);
        return true;
    }
    cJSON *reading = reading_run(reread, selection, error);
    bool fine =
        reading != NULL && source_end_lsn(reread->source, &lsn, error) &&
        await_lsn(reread, lsn, reread->cancel != NULL ? CANCELLABLE_WAIT_MS : INT64_MAX, &reached, error) &&
        (reached ||
         error_set(error, ERROR_FAILED,
                   "the log of %s is not being read up to the present. Is `outboxd capture` running?",
                   reread->type));
    if (fine) {
        json_add_text(reading, "lsn", lsn_format(lsn, text));
        fine = store_capture_snapshots(store_on_db(reread->outbox), reread->type, reading,
                                       &reread->events.changes, &stored, error);
    }
    cJSON_Delete(reading);
    reread->stored += MAX_OF(stored, 0);
    if (fine || !error_is_sqlstate(error, "55P03"))
        return fine;
    log_warn("%s: waiting for a lock that another transaction holds", reread->type);
    return true;
}

bool reread_queued(struct reread *reread, const char *const *repairs, size_t count, bool *empty,
                   struct error *error)
{
    struct rows *keys =
        store_capture_rereads(store_on_db(reread->outbox), reread->type, repairs, count, error);
    *empty = keys != NULL && rows_count(keys) == 0;
    bool fine = keys != NULL && (*empty || (reading_load_entry(reread, error) &&
                                            read_and_store(reread, (struct selection){.keys = keys}, error)));
    rows_free(keys);
    return fine;
}

bool reread_keys(struct reread *reread, const char *const *keys, size_t count, struct error *error)
{
    int64_t progress_ms = clock_now_ms();
    for (bool empty = false; !empty; count = 0) {
        int64_t stored = reread->stored;
        if (!reread_queued(reread, keys, count, &empty, error))
            return false;
        progress_ms = reread->stored > stored ? clock_now_ms() : progress_ms;
        if (!empty && clock_now_ms() - progress_ms > STALLED_MS)
            return error_set(
                error, ERROR_FAILED,
                "rows of %s stayed locked or kept changing; `outboxd capture` goes on trying them",
                reread->type);
    }
    return true;
}

/* Counting the backlog costs as much as it is long, so it is counted again only after an eighth of the limit.
 */
static bool throttle(const struct reread *reread, int64_t most, int64_t *counted_at, struct error *error)
{
    int64_t backlog = most;
    if (most == 0 || (*counted_at >= 0 && reread->stored - *counted_at < most / 8))
        return true;
    *counted_at = reread->stored;
    while (store_backfill_backlog(store_on_db(reread->outbox), most, &backlog, error)) {
        if (backlog < most)
            return true;
        log_warn("%s: paused until `outboxd run` has sent some of the backlog (--max-backlog)", reread->type);
        clock_sleep_ms(PAUSE_MS);
    }
    return false;
}

static bool is_backfilled(const struct reread *reread)
{
    return strcmp(json_text(reread->entry, "backfill"), "finished") == 0;
}

cJSON *reread_backfill(struct reread *reread, int64_t batch_rows, int64_t max_backlog, bool restart,
                       struct error *error)
{
    int64_t before = reread->stored, counted_at = -1, reported_ms = clock_now_ms();
    bool fine = store_capture_backfill(store_on_db(reread->outbox), reread->type, restart, error) &&
                reading_load_entry(reread, error);
    bool already = fine && is_backfilled(reread);
    if (fine && !already && json_int(reread->entry, "backfill_rows") > 0)
        log_info("%s: resuming after %" PRId64 " rows", reread->type,
                 json_int(reread->entry, "backfill_rows"));
    while (fine && !is_backfilled(reread)) {
        /* An accepted gap ends a backfill, and this begins it again. */
        fine = throttle(reread, max_backlog, &counted_at, error) &&
               read_and_store(reread, (struct selection){.limit = batch_rows}, error) &&
               store_capture_backfill(store_on_db(reread->outbox), reread->type, false, error) &&
               reading_load_entry(reread, error);
        if (fine && clock_now_ms() - reported_ms >= PROGRESS_MS) {
            log_info("%s: %" PRId64 " rows so far", reread->type, json_int(reread->entry, "backfill_rows"));
            reported_ms = clock_now_ms();
        }
    }
    if (!fine || !reread_keys(reread, NULL, 0, error)) {
        error_wrap(error, "the backfill of %s stopped, and goes on from here when run again", reread->type);
        return NULL;
    }
    cJSON *report = cJSON_CreateObject();
    json_add_text(report, "table", reread->type);
    json_add_int(report, "snapshots", reread->stored - before);
    cJSON_AddBoolToObject(report, "already_finished", already);
    return report;
}
