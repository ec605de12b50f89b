#include "audit.h"
#include "outboxd/base/clock.h"
#include "outboxd/base/memory.h"
#include "outboxd/store/schema.h"

#include <malloc.h>
#include <stdlib.h>

#define PROGRESS_MS 2000

bool progress_is_due(int64_t *reported_ms)
{
    bool due = clock_now_ms() - *reported_ms >= PROGRESS_MS;
    if (due)
        *reported_ms = clock_now_ms();
    return due;
}

const char *run_stream_name(const struct run *run, int64_t id)
{
    for (size_t i = 0; i < run->check_count; i++) {
        if (run->checks[i].stream->id == id)
            return run->checks[i].stream->name;
    }
    return "";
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
    bool chosen[TOPOLOGY_STREAMS_MAX] = {0};
    for (const char *const *name = run->options->streams; *name != NULL; name++) {
        const struct topology_stream *stream = topology_find_stream(run->topology, *name);
        if (stream == NULL)
            return error_set(error, ERROR_USAGE, "--stream: this outbox has never used a stream %s", *name);
        chosen[stream->id] = true;
    }
    run->checks = memory_zeroed(run->topology->stream_count, sizeof *run->checks);
    for (size_t i = 0; i < run->topology->stream_count; i++) {
        const struct topology_stream *stream = &run->topology->streams[i];
        if (chosen[stream->id] || run->options->streams[0] == NULL)
            run->checks[run->check_count++].stream = stream;
    }
    return true;
}

static bool begin(struct run *run, struct error *error)
{
    const struct verify_options *options = run->options;
    char since[CLOCK_TIME_SIZE];
    clock_format_time(options->since_us, since);
    bool begun = store_verify_begin(run->scope.store, options->since_us != 0 ? since : NULL,
                                    options->aggregate_type, options->aggregate_id, &run->start, error);
    run->scope.run = run->start.run.data;
    const cJSON *id;
    cJSON_ArrayForEach (id, run->start.abandoned)
        begun = begun && store_verify_discard((struct scope){run->scope.store, id->valuestring, 0}, error);
    return begun;
}

static bool scan_streams(struct run *run, struct error *error)
{
    for (size_t i = 0; i < run->check_count; i++) {
        struct check *check = &run->checks[i];
        check->scope = (struct scope){run->scope.store, run->scope.run, check->stream->id};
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
    struct verify_outcome outcomes[TOPOLOGY_STREAMS_MAX];
    for (size_t i = 0; i < run->check_count; i++) {
        const struct check *check = &run->checks[i];
        outcomes[i] = (struct verify_outcome){check->stream->id, check->first_seq, check->start_seq,
                                              check->unread.kind != ERROR_NONE ? check->unchecked : -1};
    }
    return store_verify_finish(run->scope, run->tally.of[VERDICT_VERIFIED], outcomes, run->check_count,
                               &run->open_findings, error);
}

static bool conclude(const struct run *run, struct error *error)
{
    /* The report has named the damage, so the error needs no text. */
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
    struct run run = {.scope.store = store_on_db(db),
                      .broker = broker,
                      .options = options,
                      .topology = schema_topology(db, error)};
    bool succeeded = run.topology != NULL &&
                     (options->action == VERIFY_REPORT || store_require_home(run.scope.store, error)) &&
                     choose_streams(&run, error) && begin(&run, error) &&
                     store_verify_unaccounted(run.scope, error) && scan_streams(&run, error) &&
                     record_result(&run, error) &&
                     (options->action == VERIFY_REPORT || resolve_run(&run, error)) &&
                     report_print(&run, error) && conclude(&run, error);
    /* If this fails, a later run clears up. */
    struct error ignored = {0};
    if (run.scope.run != NULL)
        store_verify_discard(run.scope, &ignored);
    buffer_free(&run.start.run);
    cJSON_Delete(run.start.abandoned);
    free(run.checks);
    topology_free(run.topology);
    return succeeded;
}
