/* Drives outbox._backfill_plan and outbox._backfill_step. Each call is one transaction and all progress
 * is in the database, so this process can die or freeze at any moment without holding a lock. */
#include "outboxd/tables/table.h"

#include "links.h"
#include "outboxd/base/clock.h"
#include "outboxd/base/json.h"
#include "outboxd/base/log.h"
#include "outboxd/base/memory.h"
#include "outboxd/capture/reread.h"
#include "outboxd/store/tables.h"
#include "parallel.h"
#include "statement.h"

#include <inttypes.h>
#include <stdatomic.h>

enum {
    PROGRESS_MS = 5000,
    BACKLOG_CHECK_MS = 500,
    PAUSE_MS = 100,
};

struct backfill {
    const struct backfill_options *options;
    const char *name;
    int64_t oid;
    struct store_backfill earlier; /* as this run found it */
    int64_t began_ms;
    atomic_int_fast64_t emitted;
    atomic_int_fast64_t report_ms;
    atomic_bool ended;
};

struct worker {
    struct backfill *backfill;
    struct db *db;
    /* The backlog as last counted, and when and at which count of emitted rows that was. */
    int64_t backlog, counted_ms, counted_emitted;
};

/* When a report is due, the first worker to call this logs it. */
static void report_progress(struct backfill *backfill, const char *waiting)
{
    int64_t now_ms = clock_now_ms();
    int_fast64_t due_ms = backfill->report_ms;
    if (now_ms < due_ms ||
        !atomic_compare_exchange_strong(&backfill->report_ms, &due_ms, now_ms + PROGRESS_MS))
        return;
    int64_t emitted = backfill->emitted;
    int64_t done = backfill->earlier.planned_rows + emitted;
    int64_t total = MAX_OF(backfill->earlier.estimated_rows, done + 1);
    int64_t rate = emitted * 1000 / MAX_OF(now_ms - backfill->began_ms, 1);
    char left[CLOCK_DURATION_SIZE] = "an unknown time";
    if (rate > 0)
        clock_format_duration((total - done) * 1000 / rate, left);
    log_info("%s: %" PRId64 " of about %" PRId64 " rows (%" PRId64 "%%), %" PRId64 " a second, %s left%s",
             backfill->name, done, total, done * 100 / total, rate, left, waiting);
}

/* Above half of --max-backlog it sleeps, the longer the nearer the limit. At the limit it waits. */
static bool throttle(struct worker *worker, int64_t step_ms, struct error *error)
{
    struct backfill *backfill = worker->backfill;
    int64_t most = backfill->options->max_backlog;
    while (most > 0 && !backfill->ended) {
        int64_t emitted = backfill->emitted;
        if (worker->backlog >= most || clock_now_ms() - worker->counted_ms >= BACKLOG_CHECK_MS ||
            emitted - worker->counted_emitted >= most / 8) {
            if (!store_backfill_backlog(store_on_db(worker->db), most, &worker->backlog, error))
                return false;
            worker->counted_ms = clock_now_ms();
            worker->counted_emitted = emitted;
        }
        if (worker->backlog < most) {
            if (worker->backlog > most / 2)
                clock_sleep_ms(
                    MIN_OF(step_ms * (worker->backlog - most / 2) / (most - worker->backlog), 1000));
            break;
        }
        report_progress(backfill,
                        "; paused until `outboxd run` has sent some of the backlog (--max-backlog)");
        clock_sleep_ms(BACKLOG_CHECK_MS / 2);
    }
    return true;
}

/* Plans a range and emits one. *owed says that the last step failed, so its range is still planned. */
static bool emit_range(struct worker *worker, bool *owed, struct error *error)
{
    struct backfill *backfill = worker->backfill;
    bool planned = true, finished = false;
    int64_t emitted = 0;
    int64_t began_ms = clock_now_ms();
    if (!*owed && !store_backfill_plan(store_on_db(worker->db), backfill->oid, backfill->options->batch_rows,
                                       &planned, error))
        return false;
    *owed = true;
    if (!store_backfill_step(store_on_db(worker->db), backfill->oid, &emitted, error))
        return false;
    *owed = false;
    backfill->emitted += MAX_OF(emitted, 0);
    report_progress(backfill, planned || emitted > 0 ? "" : "; waiting for locked rows");
    if (planned && emitted > 0)
        return throttle(worker, clock_now_ms() - began_ms, error);
    if (planned)
        return true;
    if (!store_backfill_finish(store_on_db(worker->db), backfill->oid, &finished, error))
        return false;
    if (finished)
        backfill->ended = true;
    else if (emitted < 0)
        clock_sleep_ms(PAUSE_MS);
    return emitted <= 0 || throttle(worker, 0, error);
}

static bool run_worker(void *argument, struct error *error)
{
    struct worker *worker = argument;
    struct backfill *backfill = worker->backfill;
    bool owed = false;
    db_hide_values(worker->db);
    bool fine = throttle(worker, 0, error);
    while (fine && !backfill->ended) {
        if (emit_range(worker, &owed, error))
            continue;
        fine = statement_lost_race(error);
        if (fine) {
            report_progress(backfill, "; waiting for a lock that another transaction holds");
            clock_sleep_ms(PAUSE_MS);
        }
    }
    backfill->ended = true;
    return fine;
}

/* `dbs` has a connection for each job, or NULL where none has been needed yet. */
static bool run_workers(struct backfill *backfill, struct db **dbs, struct error *error)
{
    struct worker workers[BACKFILL_JOBS_MAX] = {0};
    struct step steps[BACKFILL_JOBS_MAX];
    size_t count = (size_t)backfill->options->jobs;
    bool fine = true;
    for (size_t i = 0; fine && i < count; i++) {
        workers[i].backfill = backfill;
        if (dbs[i] == NULL)
            dbs[i] = db_connect(backfill->options->tables.database, error);
        workers[i].db = dbs[i];
        steps[i] = (struct step){run_worker, &workers[i]};
        fine = workers[i].db != NULL;
    }
    fine = fine && parallel_run(steps, count, error);
    return fine || error_wrap(error, "the backfill of %s stopped, and goes on from here when run again",
                              backfill->name);
}

static cJSON *backfill_table(const struct backfill_options *options, struct db **dbs, const cJSON *table,
                             struct error *error)
{
    struct backfill backfill = {
        .options = options,
        .name = json_text(table, "aggregate_type"),
        .oid = json_int(table, "oid"),
        .began_ms = clock_now_ms(),
        .report_ms = clock_now_ms() + 1000,
    };
    struct store_backfill *earlier = &backfill.earlier;
    if (!store_backfill_begin(store_on_db(dbs[0]), backfill.oid, options->restart, earlier, error))
        return NULL;
    if (!earlier->finished && earlier->planned_rows > 0)
        log_info("%s: resuming after about %" PRId64 " rows", backfill.name, earlier->planned_rows);
    if (!earlier->finished && !run_workers(&backfill, dbs, error))
        return NULL;
    cJSON *report = cJSON_CreateObject();
    json_add_text(report, "table", backfill.name);
    json_add_int(report, "snapshots", backfill.emitted);
    cJSON_AddBoolToObject(report, "already_finished", earlier->finished);
    return report;
}

static cJSON *backfill_captured(const struct backfill_options *options, const struct links *links,
                                const cJSON *table, struct error *error)
{
    struct reread *reread =
        links_open_reread(links, &options->tables, json_text(table, "aggregate_type"), error);
    cJSON *report = reread != NULL ? reread_backfill(reread, options->batch_rows, options->max_backlog,
                                                     options->restart, error)
                                   : NULL;
    reread_close(reread);
    return report;
}

bool backfill_run(const struct backfill_options *options, struct error *error)
{
    const struct table_choice *choice = &options->tables;
    struct links links = {0};
    bool fine = links_open(&links, choice, choice->names, NULL, error);
    struct db *dbs[BACKFILL_JOBS_MAX] = {links.outbox};
    for (const cJSON *table = fine ? links.tables->child : NULL; fine && table != NULL; table = table->next) {
        cJSON *report = json_bool(table, "captured") ? backfill_captured(options, &links, table, error)
                                                     : backfill_table(options, dbs, table, error);
        fine = report != NULL;
        if (fine)
            choice->take_result(choice->argument, report);
    }
    for (size_t i = 1; i < BACKFILL_JOBS_MAX; i++)
        db_close(dbs[i]);
    links_close(&links);
    return fine;
}
