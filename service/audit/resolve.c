/* A stream that lost its end is halted first and let go last. So nothing is sent while the findings
 * are resolved, and a run that is killed half-way leaves it halted, for the next one to finish. */
#include "audit.h"
#include "outboxd/clock.h"
#include "outboxd/log.h"
#include "outboxd/node.h"
#include "outboxd/removal.h"

#include <inttypes.h>

static bool needs_decision(const struct check *check)
{
    return strcmp(check->state, "halted") == 0 ||
           (strcmp(check->state, "ok") == 0 && check->lost_end && check->tally.of[VERDICT_MISSING] > 0);
}

/* Another NATS system lacks every event too. So a run that found none must be on the outbox's own. */
static bool check_system(const struct run *run, struct error *error)
{
    if (run->tally.of[VERDICT_VERIFIED] > 0 || run->tally.of[VERDICT_MISSING] == 0)
        return true;
    struct site site;
    struct params params = {0};
    node_read_site(run->broker, &site);
    params_text(&params, site.address);
    params_text(&params, site.server);
    return db_execute(run->db, "SELECT outbox._require_nats($1, $2)", &params, error);
}

static bool check_whole(const struct run *run, const struct check *check, struct error *error)
{
    return run_is_whole(run) ||
           error_set(error, ERROR_USAGE,
                     "stream %s has lost its end, which can only be resolved as a whole: leave out --since "
                     "and --aggregate-type",
                     check->stream->name);
}

/* Leaves the stream halted, with its loss on record as the run found it. */
static bool halt(const struct run *run, const struct check *check, struct error *error)
{
    struct params params = run_params(run, check);
    params_int(&params, check->era);
    params_int(&params, check->last_seq);
    return db_execute(run->db,
                      run_found_regained(run, check) ? "SELECT outbox._verify_regained($1, $2, $3, $4)"
                                                     : "SELECT outbox._verify_halt($1, $2, $3, $4)",
                      &params, error);
}

static bool resolve_findings(struct run *run, struct error *error)
{
    int64_t reported_ms = clock_now_ms();
    int64_t passed = 0;
    do {
        struct params params = run_params(run, NULL);
        params_int(&params, passed);
        params_bool(&params, run->options->action == VERIFY_REPAIR);
        struct rows *rows =
            db_query(run->db, "SELECT * FROM outbox._verify_resolve($1, $2, $3)", &params, DB_BINARY, error);
        if (rows == NULL)
            return false;
        passed = rows_int(rows, 0, 0);
        run->resolved += rows_int(rows, 0, 1);
        run->queued += rows_int(rows, 0, 2);
        rows_free(rows);
        if (clock_now_ms() - reported_ms >= 2000) {
            reported_ms = clock_now_ms();
            log_info("resolved %" PRId64 " of %" PRId64 " findings", run->resolved,
                     tally_findings(&run->tally));
        }
    } while (passed > 0);
    return true;
}

/* Publishers would do the mending too, but none may be running. */
static bool let_go(const struct run *run, const struct check *check, struct error *error)
{
    struct params params = {0};
    params_text(&params, check->stream->name);
    params_bool(&params, run->options->action == VERIFY_REPAIR);
    if (!db_execute(run->db, "SELECT outbox.resolve_loss($1, $2)", &params, error))
        return false;
    int64_t voided;
    do {
        params_int(&params, check->stream->id);
        if (!db_query_int(run->db, "SELECT outbox._mend_loss($1)", &params, &voided, error))
            return false;
    } while (voided > 0);
    log_info("stream %s takes events again", check->stream->name);
    return true;
}

static bool for_lost_streams(const struct run *run,
                             bool (*step)(const struct run *, const struct check *, struct error *),
                             struct error *error)
{
    for (size_t i = 0; i < run->check_count; i++) {
        if (needs_decision(&run->checks[i]) && !step(run, &run->checks[i], error))
            return false;
    }
    return true;
}

static const struct check *check_of(const struct run *run, int64_t stream)
{
    const struct check *check = run->checks;
    while (check->stream->id != stream)
        check++;
    return check;
}

/* Closes what it has deleted, also if the next one is refused. */
static bool delete_page(const struct run *run, const struct rows *page, struct error *error)
{
    struct params params = run_params(run, NULL);
    struct param *ids = params_array(&params, ARRAY_INT8);
    bool deleted = true;
    for (int row = 0; row < rows_count(page) && deleted; row++) {
        if (strcmp(rows_text(page, row, FINDING_KIND), verdict_names[VERDICT_UNERASED]) != 0)
            continue;
        deleted =
            removal_delete(run->broker, check_of(run, rows_int(page, row, FINDING_STREAM))->stream->name,
                           rows_int(page, row, FINDING_STREAM_SEQ), error);
        if (deleted)
            array_add_int(ids, rows_int(page, row, FINDING_ID));
    }
    return db_execute(run->db, "SELECT outbox._verify_close($1, $2)", &params, error) && deleted;
}

/* Their markers are queued by now. */
static bool delete_unerased(const struct run *run, struct error *error)
{
    int64_t passed = 0;
    bool succeeded = true;
    for (bool more = run->tally.of[VERDICT_UNERASED] > 0; more && succeeded;) {
        struct rows *page = run_findings(run, &passed, error);
        succeeded = page != NULL && delete_page(run, page, error);
        more = succeeded && rows_count(page) > 0;
        rows_free(page);
    }
    return succeeded;
}

bool resolve_run(struct run *run, struct error *error)
{
    if (!check_system(run, error) || !for_lost_streams(run, check_whole, error) ||
        !for_lost_streams(run, halt, error) || !resolve_findings(run, error) ||
        !for_lost_streams(run, let_go, error))
        return false;
    bool deleted = delete_unerased(run, error);
    struct params params = run_params(run, NULL);
    return db_query_int(run->db, "SELECT outbox._verify_settled($1)", &params, &run->open_findings, error) &&
           deleted;
}
