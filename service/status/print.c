#include "outboxd/status/status.h"

#include "outboxd/base/json.h"
#include "outboxd/base/log.h"
#include "outboxd/base/memory.h"
#include "outboxd/base/text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#define COUNT_SIZE 40

const char *status_text(const cJSON *object, const char *name)
{
    const char *text = json_text(object, name);
    return text != NULL ? text : "";
}

const char *status_duration(const cJSON *object, const char *name, char text[CLOCK_DURATION_SIZE])
{
    const cJSON *seconds = json_member(object, name);
    double ms = cJSON_IsNumber(seconds) ? seconds->valuedouble * 1e3 : 0;
    return clock_format_duration((int64_t)MIN_OF(MAX_OF(ms, 0), 1e15), text);
}

void status_add_ranges(struct buffer *out, const cJSON *numbers)
{
    const char *separator = "";
    for (const cJSON *item = numbers != NULL ? numbers->child : NULL; item != NULL; item = item->next) {
        int64_t first = json_to_int(item);
        while (item->next != NULL && json_to_int(item->next) == json_to_int(item) + 1)
            item = item->next;
        buffer_printf(out, "%s%" PRId64, separator, first);
        if (json_to_int(item) > first)
            buffer_printf(out, "-%" PRId64, json_to_int(item));
        separator = ", ";
    }
}

/* Every line goes through here, so that no text from the database can steer the terminal. */
__attribute__((format(printf, 2, 3))) static void line(const char *label, const char *format, ...)
{
    struct buffer printable = {0};
    va_list values;
    va_start(values, format);
    text_add_printable_format(&printable, format, values);
    va_end(values);
    outbox_name_aim(log_outbox(), &printable);
    printf("%-12s%s\n", label, buffer_text(&printable));
    buffer_free(&printable);
}

/* Such as "about 1,200". */
static const char *count_of(const cJSON *part, const char *name, char text[COUNT_SIZE])
{
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%" PRId64, MAX_OF(json_int(part, name), 0));
    char *end = stpcpy(text, json_bool(part, "estimated") ? "about " : "");
    for (int i = 0; i < length; i++) {
        if (i > 0 && (length - i) % 3 == 0)
            *end++ = ',';
        *end++ = digits[i];
    }
    *end = '\0';
    return text;
}

static const char *plural(const cJSON *part, const char *name)
{
    return json_int(part, name) == 1 ? "" : "s";
}

static void print_backlog(const cJSON *backlog)
{
    char count[COUNT_SIZE], age[CLOCK_DURATION_SIZE];
    struct buffer more = {0};
    if (json_int(backlog, "resends") > 0)
        buffer_printf(&more, ", of them %s to resend", count_of(backlog, "resends", count));
    if (json_text(backlog, "oldest_created_at") != NULL)
        buffer_printf(&more, "; the oldest has waited %s",
                      status_duration(backlog, "oldest_age_seconds", age));
    line("Backlog", "%s event%s%s%s", count_of(backlog, "events", count), plural(backlog, "events"),
         buffer_text(&more), json_bool(backlog, "estimated") ? " (estimated from a sample)" : "");
    buffer_free(&more);
}

static void print_streams(const cJSON *streams)
{
    const cJSON *stream;
    cJSON_ArrayForEach (stream, streams) {
        const char *state = status_text(stream, "state");
        const char *last_error = json_text(stream, "last_error");
        line(stream == streams->child ? "Streams" : "", "%s: %s%s", status_text(stream, "name"),
             last_error != NULL && strcmp(state, "ok") == 0 ? "failing" : state,
             json_bool(stream, "in_use") ? "" : " (no longer in use)");
        if (last_error != NULL)
            line("", "  %s", last_error);
        if (strcmp(state, "ok") != 0)
            line("", "  it lost messages from sequence %" PRId64 " on; %s", json_int(stream, "lost_from"),
                 strcmp(state, "halted") == 0 ? "run `outboxd verify` with --repair or --accept-loss"
                                              : "they are being resent");
    }
}

static void print_publishers(const cJSON *status)
{
    const cJSON *publishers = json_member(status, "publishers");
    const cJSON *each;
    struct buffer lanes = {0};
    if (cJSON_GetArraySize(publishers) == 0) {
        line("Publishers", "none is running; start one with `outboxd run`");
        return;
    }
    cJSON_ArrayForEach (each, publishers) {
        char age[CLOCK_DURATION_SIZE];
        buffer_clear(&lanes);
        status_add_ranges(&lanes, json_member(each, "lanes"));
        line(each == publishers->child ? "Publishers" : "", "%s (%s, for %s): %s%s",
             status_text(each, "name"), status_text(each, "version"),
             status_duration(each, "age_seconds", age), lanes.length > 0 ? "lanes " : "standing by",
             buffer_text(&lanes));
    }
    cJSON *free_lanes = cJSON_CreateArray();
    cJSON_ArrayForEach (each, json_member(status, "lanes")) {
        if (json_text(each, "holder") == NULL)
            cJSON_AddItemToArray(free_lanes, cJSON_CreateNumber((double)json_int(each, "lane")));
    }
    buffer_clear(&lanes);
    status_add_ranges(&lanes, free_lanes);
    if (lanes.length > 0)
        line("", "nobody: lanes %s", buffer_text(&lanes));
    cJSON_Delete(free_lanes);
    buffer_free(&lanes);
}

static void print_retention(const cJSON *retention)
{
    char age[CLOCK_DURATION_SIZE];
    const cJSON *holder = json_member(retention, "holder");
    line("Retention", "%s; holds keep events for at most %s", status_text(retention, "retention"),
         status_text(retention, "retention_max"));
    if (cJSON_IsObject(holder))
        line("", "%s %s keeps the last %s%s", status_text(holder, "kind"), status_text(holder, "name"),
             status_duration(holder, "age_seconds", age),
             json_bool(retention, "capped") ? ", but retention_max overrides it" : "");
}

static void print_consumer(const cJSON *consumer, const char *label)
{
    char count[COUNT_SIZE], age[CLOCK_DURATION_SIZE];
    const char *name = status_text(consumer, "name");
    const char *stream = status_text(consumer, "stream");
    if (json_text(consumer, "problem") != NULL)
        line(label, "%s on %s: unknown, so all is held; %s", name, stream, json_text(consumer, "problem"));
    else if (json_int(consumer, "lag_messages") > 0)
        line(label, "%s on %s: %s message%s and %s behind", name, stream,
             count_of(consumer, "lag_messages", count), plural(consumer, "lag_messages"),
             status_duration(consumer, "lag_seconds", age));
    else
        line(label, "%s on %s: %s", name, stream,
             json_bool(consumer, "missed") ? "nothing left to read" : "up to date");
    if (json_bool(consumer, "missed"))
        line("", "  it has MISSED events%s; run `%s`",
             json_bool(consumer, "lost") ? ", and retention_max has pruned some of them" : "",
             status_text(consumer, "command"));
}

static void print_consumers(const cJSON *holds)
{
    const char *label = "Consumers";
    const cJSON *each;
    cJSON_ArrayForEach (each, holds) {
        if (strcmp(status_text(each, "kind"), "consumer") == 0) {
            print_consumer(each, label);
            label = "";
        }
    }
}

static void print_capture(const cJSON *capture)
{
    char age[CLOCK_DURATION_SIZE];
    const cJSON *table;
    line("Capture", "%s retained %" PRId64 " MB of the source's log %s ago%s%s", status_text(capture, "name"),
         json_int(capture, "retained_bytes") >> 20, status_duration(capture, "silent_seconds", age),
         json_bool(capture, "stopped") ? "; STOPPED: " : "", status_text(capture, "gap"));
    cJSON_ArrayForEach (table, json_member(capture, "tables")) {
        if (json_text(table, "untraced") != NULL)
            line("", "%s: %s", status_text(table, "table"), status_text(table, "untraced"));
    }
}

static void print_checks(const cJSON *status)
{
    char age[CLOCK_DURATION_SIZE];
    const cJSON *each = json_member(status, "verify");
    if (cJSON_IsObject(each))
        line("Verify", "%s %s ago: %" PRId64 " finding%s, %" PRId64 " unchecked",
             json_bool(each, "ok") ? "passed" : "FAILED", status_duration(each, "age_seconds", age),
             json_int(each, "findings"), plural(each, "findings"), json_int(each, "unchecked"));
    else
        line("Verify", "never run");
    each = json_member(status, "erasure");
    if (json_int(each, "unfinished") > 0)
        line("Erasure", "%" PRId64 " unfinished; repeat `outboxd erase` until it exits 0",
             json_int(each, "unfinished"));
    if (json_int(each, "redacted_copies") > 0)
        line("Erasure",
             "%" PRId64 " redacted event%s may still be in a stream; run `outboxd verify --repair`",
             json_int(each, "redacted_copies"), plural(each, "redacted_copies"));
    cJSON_ArrayForEach (each, json_member(status, "replays"))
        line("Replay", "%" PRId64 " is unfinished: %" PRId64 " of %" PRId64 " events are done%s%s",
             json_int(each, "id"), json_int(each, "done"), json_int(each, "events"),
             json_text(each, "last_error") != NULL ? "; " : "", status_text(each, "last_error"));
    cJSON_ArrayForEach (each, json_member(status, "mirrors")) {
        const char *trouble = status_text(each, json_text(each, "problem") != NULL ? "problem" : "doubt");
        line("Mirror", "%s into %s: %s, %s behind%s%s", status_text(each, "table"),
             status_text(each, "target"), status_text(each, "state"),
             status_duration(each, "lag_seconds", age), *trouble != '\0' ? "; " : "", trouble);
    }
    cJSON_ArrayForEach (each, json_member(status, "reconcile"))
        line("Reconcile", "%s against %s %s %s ago: %" PRId64 " difference%s", status_text(each, "table"),
             status_text(each, "target"), json_bool(each, "ok") ? "passed" : "FAILED",
             status_duration(each, "age_seconds", age), json_int(each, "differences"),
             plural(each, "differences"));
    cJSON_ArrayForEach (each, json_member(status, "tracking_problems"))
        line("Tracking", "%s: %s", status_text(each, "table"), status_text(each, "problem"));
    cJSON_ArrayForEach (each, json_member(status, "capture"))
        print_capture(each);
}

static void print_stuck(const cJSON *part, const char *list, const char *title)
{
    const cJSON *events = json_member(part, list);
    const cJSON *event;
    if (cJSON_GetArraySize(events) == 0)
        return;
    printf("\n%s\n", title);
    cJSON_ArrayForEach (event, events) {
        char age[CLOCK_DURATION_SIZE];
        line("  event", "%s, for %s", status_text(event, "event_id"),
             status_duration(event, "age_seconds", age));
        line("", "%s / %s #%" PRId64 " %s", status_text(event, "aggregate_type"),
             status_text(event, "aggregate_id"), json_int(event, "aggregate_seq"),
             status_text(event, "event_type"));
        line("", "%s", status_text(event, "last_error"));
    }
    if (json_int(part, "count") > cJSON_GetArraySize(events))
        line("", "... and more; --limit lists up to 1000");
}

void status_print(const cJSON *status)
{
    char count[COUNT_SIZE];
    const cJSON *parked = json_member(status, "parked");
    const cJSON *waiting = json_member(status, "waiting");
    line("Outbox", "%s, epoch %" PRId64, status_text(status, "source"), json_int(status, "epoch"));
    const cJSON *home = json_member(status, "home");
    if (json_text(home, "problem") != NULL) {
        line("In doubt", "%s", status_text(home, "problem"));
        line("", "%s", status_text(home, "remedy"));
    }
    print_backlog(json_member(status, "backlog"));
    line("Parked", "%s event%s", count_of(parked, "count", count), plural(parked, "count"));
    line("Waiting", "%s aggregate%s", count_of(waiting, "count", count), plural(waiting, "count"));
    print_streams(json_member(status, "streams"));
    print_publishers(status);
    print_retention(json_member(status, "retention"));
    print_consumers(json_member(json_member(status, "retention"), "holds"));
    print_checks(status);
    print_stuck(waiting, "aggregates", "Waiting, and retried until they go through:");
    print_stuck(parked, "events",
                "Parked. Remove the cause and run `outboxd retry EVENT_ID`, or give one up with\n"
                "`outboxd skip EVENT_ID --reason TEXT`:");
}
