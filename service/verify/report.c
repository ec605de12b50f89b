#include "audit.h"
#include "outboxd/base/clock.h"
#include "outboxd/base/json.h"

#include <inttypes.h>
#include <stdio.h>

static const char *const excuses[VERDICTS] = {
    [VERDICT_IN_FLIGHT] = "in flight",
    [VERDICT_OTHER_SOURCE] = "of other sources",
    [VERDICT_PRUNED] = "pruned from the outbox",
    [VERDICT_REDACTED] = "redacted",
    [VERDICT_EXPIRED] = "expired from the stream",
    [VERDICT_COMPACTED] = "compacted away",
    [VERDICT_RETIRED] = "in a stream that is no longer used, and was deleted",
    [VERDICT_RESOLVED] = "repaired, accepted, replaced or skipped earlier",
    [VERDICT_GIVEN_UP] = "lost by the stream, and given up earlier",
};

static void print_finding_json(const struct finding *finding, const char *stream, bool first)
{
    cJSON *object = cJSON_CreateObject();
    json_add_text(object, "kind", verdict_names[finding->kind]);
    json_add_text(object, "event_id", finding->event_id);
    json_add_text(object, "aggregate_type", finding->aggregate_type);
    json_add_text(object, "aggregate_id", finding->aggregate_id);
    json_add_int(object, "aggregate_seq", finding->aggregate_seq);
    json_add_int(object, "generation", finding->generation);
    json_add_text(object, "stream", stream);
    if (finding->stream_seq > 0)
        json_add_int(object, "stream_seq", finding->stream_seq);
    else
        cJSON_AddNullToObject(object, "stream_seq");
    char *text = cJSON_PrintUnformatted(object);
    printf("%s%s", first ? "" : ",", text);
    cJSON_free(text);
    cJSON_Delete(object);
}

static void print_finding_text(const struct finding *finding, const char *stream)
{
    printf("%-12s  %s  %s/%s #%" PRId64, verdict_names[finding->kind], finding->event_id,
           finding->aggregate_type, finding->aggregate_id, finding->aggregate_seq);
    if (finding->generation > 0)
        printf(" (generation %" PRId64 ")", finding->generation);
    if (finding->stream_seq > 0)
        printf("  %s at %" PRId64 "\n", stream, finding->stream_seq);
    else
        printf("  neither sent nor queued for %s\n", stream);
}

static void print_finding(const struct run *run, struct finding finding, bool first)
{
    struct buffer type = {0}, id = {0};
    text_add_printable(&type, finding.aggregate_type);
    text_add_printable(&id, finding.aggregate_id);
    finding.aggregate_type = buffer_text(&type);
    finding.aggregate_id = buffer_text(&id);
    if (run->options->json)
        print_finding_json(&finding, run_stream_name(run, finding.stream), first);
    else
        print_finding_text(&finding, run_stream_name(run, finding.stream));
    buffer_free(&type);
    buffer_free(&id);
}

static bool print_findings(const struct run *run, struct error *error)
{
    struct findings page = {0};
    int64_t printed = 0;
    int64_t limit = tally_findings(&run->tally) > 0 ? run->options->limit : 0;
    while (printed < limit && store_verify_findings(run->scope, &page, error)) {
        for (int i = 0; i < page.count && printed < limit; i++)
            print_finding(run, page.items[i], printed++ == 0);
    }
    return store_end_findings(&page);
}

static void add_counts(cJSON *object, const char *name, const struct tally *tally, size_t from, size_t to)
{
    cJSON *counts = cJSON_AddObjectToObject(object, name);
    for (size_t verdict = from; verdict < to; verdict++)
        json_add_int(counts, verdict_names[verdict], tally->of[verdict]);
}

static cJSON *describe_check(const struct check *check)
{
    cJSON *object = cJSON_CreateObject();
    json_add_text(object, "name", check->stream->name);
    json_add_text(object, "state", check->state);
    cJSON_AddBoolToObject(object, "lost_end", check->lost_end);
    json_add_int(object, "start_seq", check->start_seq);
    json_add_int(object, "last_seq", check->last_seq);
    json_add_int(object, "messages", check->messages);
    json_add_int(object, "ranges", check->ranges);
    json_add_int(object, "ranges_inspected", check->ranges_inspected);
    json_add_int(object, "verified", check->tally.of[VERDICT_VERIFIED]);
    json_add_int(object, "unchecked", check->unchecked);
    json_add_text(object, "error", check->unread.kind != ERROR_NONE ? check->unread.text : NULL);
    return object;
}

/* Whether the run selected nothing at all, as after a mistyped filter. */
static bool is_empty(const struct run *run)
{
    int64_t met = run->start.pending + run->unchecked;
    for (size_t verdict = 0; verdict < VERDICTS; verdict++)
        met += verdict != VERDICT_OTHER_SOURCE ? run->tally.of[verdict] : 0;
    return met == 0 && !run->any_unread && !run->any_halted;
}

static bool print_json(const struct run *run, struct error *error)
{
    const struct verify_options *options = run->options;
    char since[CLOCK_TIME_SIZE];
    clock_format_time(options->since_us, since);
    cJSON *report = cJSON_CreateObject();
    cJSON_AddBoolToObject(report, "ok", !run_is_damaged(run) && !run->any_unread);
    json_add_text(report, "result",
                  run_is_damaged(run) ? "damaged"
                  : run->any_unread   ? "incomplete"
                                      : "verified");
    cJSON_AddBoolToObject(report, "empty", is_empty(run));
    json_add_int(report, "open_findings", run->open_findings);
    json_add_text(report, "since", options->since_us != 0 ? since : NULL);
    json_add_text(report, "aggregate_type", options->aggregate_type);
    json_add_text(report, "aggregate_id", options->aggregate_id);
    json_add_int(report, "verified", run->tally.of[VERDICT_VERIFIED]);
    json_add_int(report, "unchecked", run->unchecked);
    json_add_int(report, "pending", run->start.pending);
    add_counts(report, "damage", &run->tally, VERDICT_FIRST_FINDING, VERDICT_FIRST_EXCUSE);
    add_counts(report, "excused", &run->tally, VERDICT_FIRST_EXCUSE, VERDICTS);
    cJSON *streams = cJSON_AddArrayToObject(report, "streams");
    for (size_t i = 0; i < run->check_count; i++)
        cJSON_AddItemToArray(streams, describe_check(&run->checks[i]));
    if (options->action == VERIFY_REPORT) {
        cJSON_AddNullToObject(report, "resolution");
    } else {
        cJSON *resolution = cJSON_AddObjectToObject(report, "resolution");
        json_add_text(resolution, "action", options->action == VERIFY_REPAIR ? "repair" : "accept_loss");
        json_add_int(resolution, "findings", run->resolved);
        json_add_int(resolution, "queued", run->queued);
    }

    /* The findings are the last member, so that they can be printed a page at a time. */
    char *text = cJSON_PrintUnformatted(report);
    printf("%.*s,\"findings\":[", (int)strlen(text) - 1, text);
    cJSON_free(text);
    cJSON_Delete(report);
    if (!print_findings(run, error))
        return false;
    puts("]}");
    return true;
}

static const char *plural(int64_t count)
{
    return count == 1 ? "" : "s";
}

static void print_check(const struct run *run, const struct check *check)
{
    printf("Stream %s: ", check->stream->name);
    if (check->unread.kind != ERROR_NONE) {
        struct buffer reason = {0};
        text_add_printable(&reason, check->unread.text);
        printf("%" PRId64 " event%s NOT CHECKED: %s", check->unchecked, plural(check->unchecked),
               buffer_text(&reason));
        buffer_free(&reason);
    } else {
        printf("read %" PRId64 " message%s in %" PRId64 " range%s, looked closer at %" PRId64,
               check->messages, plural(check->messages), check->ranges, plural(check->ranges),
               check->ranges_inspected);
    }
    if (run_found_regained(run, check))
        printf("; it was halted, but nothing is missing any more, so either way on only ends the halt");
    else if (strcmp(check->state, "ok") != 0)
        printf("; it lost data and was %s", check->state);
    else if (check->lost_end)
        printf("; it has lost its end");
    puts(".");
}

static void print_not_verified(const struct run *run)
{
    const char *heading = "Not verified, and no fault:\n";
    for (size_t verdict = VERDICT_FIRST_EXCUSE; verdict <= VERDICTS; verdict++) {
        int64_t count = verdict < VERDICTS ? run->tally.of[verdict] : run->start.pending;
        if (count > 0) {
            printf("%s%10" PRId64 " %s\n", heading, count,
                   verdict < VERDICTS ? excuses[verdict] : "queued when the check began");
            heading = "";
        }
    }
}

static void print_outcome(const struct run *run)
{
    int64_t verified = run->tally.of[VERDICT_VERIFIED];
    int64_t elsewhere =
        run->open_findings - (run->options->action == VERIFY_REPORT ? tally_findings(&run->tally) : 0);
    if (elsewhere > 0)
        printf("Still open from earlier runs: %" PRId64 " finding%s that this one did not look for.\n",
               elsewhere, plural(elsewhere));
    if (is_empty(run)) {
        puts(run->options->aggregate_type != NULL
                 ? "Nothing was verified: no event matches. Check the aggregate's type and id."
                 : "Nothing was verified: no event matches.");
        return;
    }
    if (!run_is_damaged(run)) {
        printf("%s: %" PRId64 " message%s verified, no findings.\n", run->any_unread ? "Incomplete" : "OK",
               verified, plural(verified));
        return;
    }
    printf("Damaged: %" PRId64 " message%s verified", verified, plural(verified));
    for (size_t verdict = VERDICT_FIRST_FINDING; verdict < VERDICT_FIRST_EXCUSE; verdict++) {
        if (run->tally.of[verdict] > 0)
            printf(", %" PRId64 " %s", run->tally.of[verdict], verdict_names[verdict]);
    }
    puts(".");
    if (run->tally.of[VERDICT_UNERASED] > 0)
        puts(run->options->action == VERIFY_REPORT
                 ? "Either way of resolving deletes the unerased messages, and sends markers in their place."
                 : "Deleted the unerased messages; markers go in their place.");
    if (run->options->action == VERIFY_REPORT)
        puts("Resend with `outboxd verify --repair`, or go on without with `outboxd verify --accept-loss`.");
    else if (run->options->action == VERIFY_REPAIR)
        printf("Queued %" PRId64
               " event%s again, for `outboxd run` to send with the later ones of the same aggregate.\n",
               run->queued, plural(run->queued));
    else
        printf("Accepted %" PRId64 " finding%s, on record.\n", run->resolved, plural(run->resolved));
}

bool report_print(const struct run *run, struct error *error)
{
    if (run->options->json)
        return print_json(run, error);
    if (!print_findings(run, error))
        return false;
    int64_t unlisted = tally_findings(&run->tally) - run->options->limit;
    if (unlisted > 0)
        printf("... and %" PRId64 " more; see --limit.\n", unlisted);
    for (size_t i = 0; i < run->check_count; i++)
        print_check(run, &run->checks[i]);
    print_not_verified(run);
    print_outcome(run);
    return true;
}
