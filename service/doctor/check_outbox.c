/* The checks of what outbox.status() shows. */
#include "check_capture.h"
#include "checkup.h"

enum {
    OLD_BACKLOG_S = 60
};

static void check_publishers(struct checkup *checkup, const cJSON *status)
{
    const cJSON *publishers = json_member(status, "publishers");
    const cJSON *lanes = json_member(status, "lanes");
    const cJSON *each;
    int count = cJSON_GetArraySize(publishers);
    int free_lanes = 0;
    cJSON_ArrayForEach (each, lanes)
        free_lanes += json_text(each, "holder") == NULL;
    if (count == 0)
        checkup_fail(checkup, CHECK_PUBLISHERS,
                     "Start `outboxd run`. If one is running, its log says what it cannot reach.",
                     "no publisher is live, so nothing is being sent");
    else if (free_lanes > 0)
        checkup_warn(
            checkup, CHECK_PUBLISHERS,
            "That is normal for one lease after a publisher starts or dies. If it lasts, read their logs.",
            "%d of %d lanes have no publisher", free_lanes, cJSON_GetArraySize(lanes));
    else
        checkup_pass(checkup, CHECK_PUBLISHERS, "%d live, serving all %d lanes", count,
                     cJSON_GetArraySize(lanes));
}

static void check_delivery(struct checkup *checkup, const cJSON *status)
{
    const enum check check = CHECK_DELIVERY;
    const cJSON *stream;
    cJSON_ArrayForEach (stream, json_member(status, "streams")) {
        const char *name = status_text(stream, "name");
        const char *state = status_text(stream, "state");
        if (strcmp(state, "halted") == 0)
            checkup_fail(checkup, check,
                         "Resend what was lost with `outboxd verify --repair`, or go on without it with "
                         "`outboxd verify --accept-loss`.",
                         "stream %s is halted: it lost messages from sequence %" PRId64
                         " on, beyond resend_window",
                         name, json_int(stream, "lost_from"));
        else if (strcmp(state, "mending") == 0)
            checkup_warn(checkup, check, "Publishers finish this on their own; then run `outboxd verify`.",
                         "stream %s lost messages, which are being queued again", name);
        else if (json_text(stream, "last_error") != NULL)
            checkup_fail(checkup, check, "Remove that cause. Publishers keep trying, and need no restart.",
                         "publishers report of stream %s: %s", name, json_text(stream, "last_error"));
    }

    char age[CLOCK_DURATION_SIZE];
    const cJSON *waiting = json_member(status, "waiting");
    const cJSON *first = cJSON_GetArrayItem(json_member(waiting, "aggregates"), 0);
    if (first != NULL)
        checkup_add(
            checkup, check, json_int(first, "age_seconds") >= OLD_BACKLOG_S ? LEVEL_PROBLEM : LEVEL_WARNING,
            "Remove that cause; they are retried for ever. `outboxd status` lists them.",
            "aggregates being retried: %" PRId64 ", such as %s / %s, for %s: %s", json_int(waiting, "count"),
            status_text(first, "aggregate_type"), status_text(first, "aggregate_id"),
            status_duration(first, "age_seconds", age), status_text(first, "last_error"));

    const cJSON *backlog = json_member(status, "backlog");
    const char *about = json_bool(backlog, "estimated") ? "about " : "";
    if (json_int(backlog, "oldest_age_seconds") >= OLD_BACKLOG_S)
        checkup_warn(
            checkup, check,
            "Resolve the other findings first. If there is none, see whether `outboxd status` shows it "
            "shrinking; if not, add a publisher.",
            "the backlog is %s%" PRId64 ", and its oldest event has waited %s", about,
            json_int(backlog, "events"), status_duration(backlog, "oldest_age_seconds", age));
    if (checkup_is_silent(checkup, check))
        checkup_pass(checkup, check, "the backlog is %s%" PRId64 ", and nothing in it is old or failing",
                     about, json_int(backlog, "events"));
}

static void check_parked(struct checkup *checkup, const cJSON *parked)
{
    const cJSON *first = cJSON_GetArrayItem(json_member(parked, "events"), 0);
    if (first == NULL) {
        checkup_pass(checkup, CHECK_PARKED, "no event is parked");
        return;
    }
    struct buffer remedy = {0};
    buffer_printf(&remedy,
                  "Remove the cause and run `outboxd retry --all`, or give it up with "
                  "`outboxd skip %s --reason TEXT`. `outboxd status` lists them.",
                  status_text(first, "event_id"));
    checkup_fail(checkup, CHECK_PARKED, buffer_text(&remedy),
                 "parked events: %" PRId64 ", such as of %s / %s: %s", json_int(parked, "count"),
                 status_text(first, "aggregate_type"), status_text(first, "aggregate_id"),
                 status_text(first, "last_error"));
    buffer_free(&remedy);
}

static void check_tracking(struct checkup *checkup, const cJSON *problems)
{
    const cJSON *each;
    cJSON_ArrayForEach (each, problems)
        checkup_fail(checkup, CHECK_TRACKING, status_text(each, "remedy"), "%s: %s",
                     status_text(each, "table"), status_text(each, "problem"));
    if (checkup_is_silent(checkup, CHECK_TRACKING))
        checkup_pass(checkup, CHECK_TRACKING, "no tracked table has a fault");
}

void check_outbox(struct checkup *checkup, const cJSON *status)
{
    check_home(checkup, json_member(status, "home"));
    check_publishers(checkup, status);
    check_delivery(checkup, status);
    check_parked(checkup, json_member(status, "parked"));
    check_retention(checkup, json_member(status, "retention"));
    check_audits(checkup, status);
    check_tracking(checkup, json_member(status, "tracking_problems"));
    check_capture(checkup, json_member(status, "capture"));
}
