#include "audit.h"
#include "outboxd/clock.h"
#include "outboxd/json.h"
#include "outboxd/memory.h"
#include "outboxd/schema.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

const char *const verdict_names[VERDICTS] = {
    "verified",     "missing", "duplicated", "out_of_order", "altered",   "unknown", "unerased", "in_flight",
    "other_source", "pruned",  "redacted",   "expired",      "compacted", "retired", "resolved", "given_up",
};

struct params run_params(const struct run *run, const struct check *check)
{
    struct params params = {0};
    params_text(&params, run->id);
    if (check != NULL)
        params_int(&params, check->stream->id);
    return params;
}

bool run_tally(const struct run *run, const char *sql, struct params *params, struct tally *tally,
               int64_t *reached, struct error *error)
{
    struct rows *rows = db_query(run->db, sql, params, DB_BINARY, error);
    if (rows == NULL)
        return false;
    bool understood = true;
    for (int row = 0; row < rows_count(rows) && understood; row++) {
        const char *name = rows_text(rows, row, 0);
        size_t verdict = 0;
        while (verdict < VERDICTS && strcmp(verdict_names[verdict], name) != 0)
            verdict++;
        if (verdict < VERDICTS)
            tally->of[verdict] += rows_int(rows, row, 1);
        else if (reached != NULL && strcmp(name, "reached") == 0)
            *reached = rows_int(rows, row, 1);
        else
            understood = error_set(error, ERROR_FAILED, "the schema has a verdict %s. Upgrade outboxd", name);
    }
    rows_free(rows);
    return understood;
}

static bool discard(struct db *db, const char *id, const struct check *check, struct error *error)
{
    int64_t removed;
    do {
        struct params params = {0};
        params_text(&params, id);
        if (check != NULL)
            params_int(&params, check->stream->id);
        else
            params_text(&params, NULL);
        if (!db_query_int(db, "SELECT outbox._verify_discard($1, $2)", &params, &removed, error))
            return false;
    } while (removed > 0);
    return true;
}

bool run_discard(const struct run *run, const struct check *check, struct error *error)
{
    return discard(run->db, run->id, check, error);
}

struct rows *run_findings(const struct run *run, int64_t *passed, struct error *error)
{
    struct params params = run_params(run, NULL);
    params_int(&params, *passed);
    struct rows *page =
        db_query(run->db, "SELECT * FROM outbox._verify_findings($1, $2)", &params, DB_BINARY, error);
    if (page != NULL && rows_count(page) > 0)
        *passed = rows_int(page, rows_count(page) - 1, FINDING_ID);
    return page;
}

int64_t tally_findings(const struct tally *tally)
{
    int64_t findings = 0;
    for (size_t verdict = VERDICT_FIRST_FINDING; verdict < VERDICT_FIRST_EXCUSE; verdict++)
        findings += tally->of[verdict];
    return findings;
}

bool run_is_damaged(const struct run *run)
{
    return run->any_halted || tally_findings(&run->tally) > 0;
}

bool run_is_whole(const struct run *run)
{
    return run->options->since_us == 0 && run->options->aggregate_type == NULL;
}

bool run_found_regained(const struct run *run, const struct check *check)
{
    return run_is_whole(run) && strcmp(check->state, "halted") == 0 && check->unread.kind == ERROR_NONE &&
           !check->lost_end && check->tally.of[VERDICT_MISSING] == 0;
}

static bool choose_streams(struct run *run, struct error *error)
{
    const char *const *named = run->options->streams;
    for (const char *const *name = named; *name != NULL; name++) {
        if (topology_find_stream(run->topology, *name) == NULL)
            return error_set(error, ERROR_USAGE, "--stream: this outbox has never used a stream %s", *name);
    }
    run->checks = memory_zeroed(run->topology->stream_count, sizeof *run->checks);
    for (size_t i = 0; i < run->topology->stream_count; i++) {
        const struct topology_stream *stream = &run->topology->streams[i];
        bool chosen = named[0] == NULL;
        for (const char *const *name = named; *name != NULL && !chosen; name++)
            chosen = strcmp(*name, stream->name) == 0;
        if (chosen)
            run->checks[run->check_count++].stream = stream;
    }
    return true;
}

static bool begin(struct run *run, struct error *error)
{
    const struct verify_options *options = run->options;
    char since[CLOCK_TIME_SIZE];
    struct params params = {0};
    clock_format_time(options->since_us, since);
    params_text(&params, options->since_us != 0 ? since : NULL);
    params_text(&params, options->aggregate_type);
    params_text(&params, options->aggregate_id);
    cJSON *begun = db_query_json(run->db, "SELECT outbox._verify_begin($1, $2, $3)", &params, error);
    if (begun == NULL)
        return false;
    snprintf(run->id, sizeof run->id, "%s", json_text(begun, "run"));
    run->pending = json_int(begun, "pending");
    const cJSON *item;
    bool succeeded = true;
    cJSON_ArrayForEach (item, json_member(begun, "abandoned"))
        succeeded = succeeded && discard(run->db, cJSON_GetStringValue(item), NULL, error);
    cJSON_Delete(begun);
    return succeeded;
}

static bool find_unaccounted(const struct run *run, struct error *error)
{
    int64_t passed = 0;
    do {
        struct params params = run_params(run, NULL);
        params_int(&params, passed);
        if (!db_query_int(run->db, "SELECT outbox._verify_unaccounted($1, nullif($2::bigint, 0))", &params,
                          &passed, error))
            return false;
    } while (passed > 0);
    return true;
}

static bool scan_streams(struct run *run, struct error *error)
{
    for (size_t i = 0; i < run->check_count; i++) {
        struct check *check = &run->checks[i];
        if (!scan_stream(run, check, error))
            return false;
        for (size_t verdict = 0; verdict < VERDICTS; verdict++)
            run->tally.of[verdict] += check->tally.of[verdict];
        run->unchecked += check->unchecked;
        run->any_unread |= check->unread.kind != ERROR_NONE;
        run->any_halted |= strcmp(check->state, "halted") == 0;
    }
    return true;
}

static bool record_result(struct run *run, struct error *error)
{
    struct params params = run_params(run, NULL);
    params_int(&params, run->tally.of[VERDICT_VERIFIED]);
    struct param *streams = params_array(&params, ARRAY_INT2);
    struct param *first_seqs = params_array(&params, ARRAY_INT8);
    struct param *start_seqs = params_array(&params, ARRAY_INT8);
    struct param *unchecked = params_array(&params, ARRAY_INT8);
    for (const struct check *check = run->checks; check < run->checks + run->check_count; check++) {
        array_add_int(streams, check->stream->id);
        array_add_int(first_seqs, check->first_seq);
        array_add_int(start_seqs, check->start_seq);
        array_add_int(unchecked, check->unread.kind != ERROR_NONE ? check->unchecked : -1);
    }
    return db_query_int(run->db, "SELECT outbox._verify_finish($1, $2, $3, $4, $5, $6)", &params,
                        &run->open_findings, error);
}

static bool conclude(const struct run *run, struct error *error)
{
    /* The report has said it all. */
    if (run_is_damaged(run) && run->options->action == VERIFY_REPORT)
        return error_set(error, ERROR_FINDING, "%s", "");
    for (size_t i = 0; i < run->check_count; i++) {
        const struct check *check = &run->checks[i];
        if (check->unread.kind != ERROR_NONE)
            return error_set(error, ERROR_FAILED, "stream %s was not checked: %s", check->stream->name,
                             check->unread.text);
    }
    return true;
}

bool verify(struct db *db, struct broker *broker, const struct verify_options *options, struct error *error)
{
#ifdef M_TRIM_THRESHOLD
    /* Each pull's messages are freed before the next arrive. Without this, their pages would go back
     * to the kernel and be fetched again every time. */
    mallopt(M_TRIM_THRESHOLD, 8 << 20);
#endif
    struct run run = {.db = db, .broker = broker, .options = options, .topology = schema_topology(db, error)};
    bool succeeded =
        run.topology != NULL &&
        (options->action == VERIFY_REPORT || db_execute(db, "SELECT outbox._require_home()", NULL, error)) &&
        choose_streams(&run, error) && begin(&run, error) && find_unaccounted(&run, error) &&
        scan_streams(&run, error) && record_result(&run, error) &&
        (options->action == VERIFY_REPORT || resolve_run(&run, error)) && report_print(&run, error) &&
        conclude(&run, error);
    /* If this fails, a later run clears up. */
    struct error ignored = {0};
    if (run.id[0] != '\0')
        run_discard(&run, NULL, &ignored);
    free(run.checks);
    topology_free(run.topology);
    return succeeded;
}
