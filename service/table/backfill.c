/* Drives outbox._backfill_plan and outbox._backfill_step. Each call is one transaction and all progress
 * is in the database, so this process can die or freeze at any moment without holding a lock. */
#include "outboxd/table.h"

#include "outboxd/clock.h"
#include "outboxd/json.h"
#include "outboxd/log.h"
#include "outboxd/memory.h"
#include "outboxd/schema.h"
#include "work.h"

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
    int64_t earlier_rows, estimated_rows;
    int64_t began_ms;
    atomic_int_fast64_t emitted;
    atomic_int_fast64_t report_ms;
    atomic_bool ended;
};

struct job {
    struct backfill *backfill;
    struct db *db;
    /* The backlog as last counted, and when and at which count of emitted rows that was. */
    int64_t backlog, counted_ms, counted_emitted;
};

/* Calls a function of the table and, if it takes one, a number. */
static bool call(struct job *job, const char *sql, int64_t number, int64_t *result, struct error *error)
{
    struct params params = {0};
    params_int(&params, job->backfill->oid);
    if (number > 0)
        params_int(&params, number);
    return db_query_int(job->db, sql, &params, result, error);
}

/* Whichever job comes by first when it is time. */
static void report_progress(struct backfill *backfill, const char *waiting)
{
    int64_t now_ms = clock_now_ms();
    int_fast64_t due_ms = backfill->report_ms;
    if (now_ms < due_ms ||
        !atomic_compare_exchange_strong(&backfill->report_ms, &due_ms, now_ms + PROGRESS_MS))
        return;
    int64_t emitted = backfill->emitted;
    int64_t done = backfill->earlier_rows + emitted;
    int64_t total = MAX_OF(backfill->estimated_rows, done + 1);
    int64_t rate = emitted * 1000 / MAX_OF(now_ms - backfill->began_ms, 1);
    char left[CLOCK_DURATION_SIZE] = "an unknown time";
    if (rate > 0)
        clock_format_duration((total - done) * 1000 / rate, left);
    log_info("%s: %" PRId64 " of about %" PRId64 " rows (%" PRId64 "%%), %" PRId64 " a second, %s left%s",
             backfill->name, done, total, done * 100 / total, rate, left, waiting);
}

/* Full speed up to half of the limit, then ever longer rests, and none of the work at the limit. */
static bool make_way(struct job *job, int64_t step_ms, struct error *error)
{
    struct backfill *backfill = job->backfill;
    int64_t most = backfill->options->max_backlog;
    while (most > 0 && !backfill->ended) {
        int64_t emitted = backfill->emitted;
        if (job->backlog >= most || clock_now_ms() - job->counted_ms >= BACKLOG_CHECK_MS ||
            emitted - job->counted_emitted >= most / 8) {
            struct params params = {0};
            params_int(&params, most);
            if (!db_query_int(job->db, "SELECT outbox._backfill_backlog($1)", &params, &job->backlog, error))
                return false;
            job->counted_ms = clock_now_ms();
            job->counted_emitted = emitted;
        }
        if (job->backlog < most) {
            if (job->backlog > most / 2)
                clock_sleep_ms(MIN_OF(step_ms * (job->backlog - most / 2) / (most - job->backlog), 1000));
            break;
        }
        report_progress(backfill,
                        "; paused until `outboxd run` has sent some of the backlog (--max-backlog)");
        clock_sleep_ms(BACKLOG_CHECK_MS / 2);
    }
    return true;
}

/* Cuts a range unless the last one is still to do, and works on one. */
static bool take_turn(struct job *job, bool *owed, struct error *error)
{
    struct backfill *backfill = job->backfill;
    int64_t planned = 1;
    int64_t emitted = 0;
    int64_t began_ms = clock_now_ms();
    if (!*owed && !call(job, "SELECT outbox._backfill_plan($1, $2)::int", backfill->options->batch_rows,
                        &planned, error))
        return false;
    *owed = true;
    if (!call(job, "SELECT outbox._backfill_step($1)", 0, &emitted, error))
        return false;
    *owed = false;
    backfill->emitted += MAX_OF(emitted, 0);
    report_progress(backfill, planned || emitted > 0 ? "" : "; waiting for rows that writers hold");
    if (planned && emitted > 0)
        return make_way(job, clock_now_ms() - began_ms, error);
    if (planned)
        return true;
    int64_t finished = 0;
    if (!call(job, "SELECT outbox._backfill_finish($1)::int", 0, &finished, error))
        return false;
    if (finished)
        backfill->ended = true;
    else if (emitted < 0)
        clock_sleep_ms(PAUSE_MS);
    return emitted <= 0 || make_way(job, 0, error);
}

static bool run_job(void *argument, struct error *error)
{
    struct job *job = argument;
    struct backfill *backfill = job->backfill;
    bool owed = false;
    db_hide_values(job->db);
    bool fine = make_way(job, 0, error);
    while (fine && !backfill->ended) {
        if (take_turn(job, &owed, error))
            continue;
        fine = work_lost_race(error);
        if (fine) {
            report_progress(backfill, "; waiting for a lock that another transaction holds");
            clock_sleep_ms(PAUSE_MS);
        }
    }
    backfill->ended = true;
    return fine;
}

static bool run_jobs(struct backfill *backfill, struct db *first, struct error *error)
{
    struct job jobs[BACKFILL_JOBS_MAX] = {0};
    struct work works[BACKFILL_JOBS_MAX];
    size_t count = (size_t)backfill->options->jobs;
    bool fine = true;
    for (size_t i = 0; fine && i < count; i++) {
        jobs[i].backfill = backfill;
        jobs[i].db = i == 0 ? first : db_connect(backfill->options->database, error);
        works[i] = (struct work){run_job, &jobs[i]};
        fine = jobs[i].db != NULL;
    }
    fine = fine && work_together(works, count, error);
    for (size_t i = 1; i < count; i++)
        db_close(jobs[i].db);
    return fine || error_wrap(error, "the backfill of %s stopped, and goes on from here when run again",
                              backfill->name);
}

static bool fill(const struct backfill_options *options, struct db *db, const cJSON *tracked, cJSON *report,
                 struct error *error)
{
    struct backfill backfill = {
        .options = options,
        .name = json_text(tracked, "aggregate_type"),
        .oid = json_int(tracked, "oid"),
        .began_ms = clock_now_ms(),
        .report_ms = clock_now_ms() + 1000,
    };
    struct params params = {0};
    params_int(&params, backfill.oid);
    params_bool(&params, options->restart);
    cJSON *state = db_query_json(db, "SELECT outbox._backfill_begin($1, $2)", &params, error);
    if (state == NULL)
        return false;
    bool finished = json_bool(state, "finished");
    backfill.earlier_rows = json_int(state, "planned_rows");
    backfill.estimated_rows = json_int(state, "estimated_rows");
    cJSON_Delete(state);
    if (!finished && backfill.earlier_rows > 0)
        log_info("%s: resuming after about %" PRId64 " rows", backfill.name, backfill.earlier_rows);
    if (!finished && !run_jobs(&backfill, db, error))
        return false;
    json_add_text(report, "table", backfill.name);
    json_add_int(report, "snapshots", backfill.emitted);
    cJSON_AddBoolToObject(report, "already_finished", finished);
    return true;
}

bool backfill_run(const struct backfill_options *options, cJSON *report, struct error *error)
{
    struct db *db = schema_connect(options->database, error);
    if (db == NULL)
        return false;
    struct params params = {0};
    params_text(&params, options->table);
    cJSON *tracked = db_query_json(db, "SELECT outbox._find_tracked($1)", &params, error);
    bool succeeded = tracked != NULL && fill(options, db, tracked, report, error);
    cJSON_Delete(tracked);
    db_close(db);
    return succeeded;
}
