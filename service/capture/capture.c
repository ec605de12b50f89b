/* Runs one session after another, and decides which failures end that. */
#include "gap.h"
#include "outboxd/base/clock.h"
#include "outboxd/base/json.h"
#include "outboxd/base/log.h"
#include "outboxd/base/text.h"
#include "session.h"
#include "setup.h"
#include "source.h"

enum {
    /* What a slot that was kept still holds can show a second gap. */
    SKIPS_MAX = 2,
    /* --skip-gap is for a gap that is there at the start. */
    SKIP_WITHIN_MS = 60000,
    DRAIN_FAILURES_MAX = 3,
    DRAIN_TURNS_MAX = 20,
    HEALTHY_MS = 30000,
    PAUSE_SLICE_MS = 50,
};

/* Another copy took the slot first, or the capture's tables have changed. */
static bool lost_turn(const struct error *error)
{
    return error_is_sqlstate(error, "55006");
}

static bool is_gap(const struct error *error)
{
    return error_is_sqlstate(error, GAP_RECORDED) || error_is_sqlstate(error, GAP_IN_LOG);
}

/* Records a gap that only the log showed, and with `skip` accepts it. */
static bool settle_gap(const struct capture *capture, const struct error *gap, bool skip, struct error *error)
{
    struct db *outbox = db_connect(capture->options->outbox, error);
    struct db *source = NULL;
    bool settled = outbox != NULL &&
                   (!error_is_sqlstate(gap, GAP_IN_LOG) ||
                    store_capture_stop(store_on_db(outbox), capture->name.data, gap->text, error)) &&
                   (!skip || ((source = source_connect(capture->options->source, error)) != NULL &&
                              setup_skip_gap(capture, outbox, source, gap->text, error)));
    db_close(source);
    db_close(outbox);
    return settled;
}

static bool run_sessions(struct capture *capture, struct error *error)
{
    const struct capture_options *options = capture->options;
    int64_t started_ms = clock_now_ms();
    /* Sessions in a row that stored nothing and soon ended. */
    int failures = 0, skips = 0;
    while (!*options->stop) {
        int64_t events = capture->events, began_ms = clock_now_ms();
        *error = (struct error){0};
        if (capture_session_run(capture, error) || *options->stop)
            return true;
        watcher_set_probes(capture, error->text, NULL);
        if (is_gap(error)) {
            struct error gap = *error;
            bool skip = options->skip_gap && skips < SKIPS_MAX &&
                        (options->drain || clock_now_ms() - started_ms < SKIP_WITHIN_MS);
            bool settled = settle_gap(capture, &gap, skip, error);
            if (!skip) {
                *error = gap;
                return gap_explain(error);
            }
            if (settled) {
                skips++;
                capture->end_lsn = 0;
                continue;
            }
        }
        failures = capture->events > events || clock_now_ms() - began_ms > HEALTHY_MS ? 0 : failures;
        /* A slot that the source invalidates ends the stream with 55000. The next session names the gap. */
        bool temporary = source_may_retry(error) || (failures == 0 && error_is_sqlstate(error, "55000"));
        if (!(temporary || lost_turn(error)) ||
            (options->drain && failures + 1 >= (lost_turn(error) ? DRAIN_TURNS_MAX : DRAIN_FAILURES_MAX)))
            return false;
        log_write(lost_turn(error) ? LOG_INFO : LOG_WARN, "%s; trying again", error->text);
        for (int64_t left_ms = clock_backoff_ms(failures++, 100, 2000); left_ms > 0 && !*options->stop;
             left_ms -= PAUSE_SLICE_MS)
            clock_sleep_ms(PAUSE_SLICE_MS);
    }
    return true;
}

cJSON *capture_run(const struct capture_options *options, struct error *error)
{
    char lsn[LSN_TEXT_SIZE];
    struct capture capture = {.options = options};
    cJSON *report = run_sessions(&capture, error) ? cJSON_CreateObject() : NULL;
    if (report != NULL) {
        json_add_text(report, "capture", capture.name.data);
        json_add_int(report, "events", capture.events);
        json_add_text(report, "stored_lsn",
                      capture.stored_lsn != 0 ? lsn_format(capture.stored_lsn, lsn) : NULL);
    }
    buffer_free(&capture.name);
    return report;
}
