#include "../selection.h"
#include "outboxd/clock.h"
#include "outboxd/json.h"
#include "outboxd/log.h"
#include "outboxd/memory.h"
#include "outboxd/text.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    POLL_MS = 100,
    PROGRESS_MS = 2000,
};

static const char *const filters[] = {"aggregate-type", "aggregate-id", "event-type", "since", "until"};

static bool check_usage(const struct arguments *arguments, struct error *error)
{
    bool filtered = false;
    for (size_t i = 0; i < COUNT_OF(filters); i++)
        filtered |= arguments_given(arguments, filters[i]);
    bool manages = arguments_switch(arguments, "list") || arguments_given(arguments, "cancel");
    int ways = filtered + arguments_switch(arguments, "all") + arguments_switch(arguments, "list") +
               arguments_given(arguments, "cancel") + arguments_given(arguments, "consumer");
    int modes = manages + arguments_switch(arguments, "dry-run") + arguments_switch(arguments, "wait");
    if (ways != 1)
        return error_set(error, ERROR_USAGE,
                         "give either filters (--aggregate-type, --event-type, --since, --until), or --all, "
                         "or --consumer, or --list, or --cancel");
    if (arguments_given(arguments, "timeout") && !arguments_switch(arguments, "wait"))
        return error_set(error, ERROR_USAGE, "--timeout goes with --wait");
    return modes <= 1 ||
           error_set(error, ERROR_USAGE, "give only one of --dry-run, --wait, --list and --cancel");
}

static bool add_time(const struct arguments *arguments, const char *name, const char *fallback, struct db *db,
                     struct params *params, struct error *error)
{
    char text[CLOCK_TIME_SIZE];
    int64_t wall_us = 0;
    if (!selection_time(arguments, name, db, &wall_us, error))
        return false;
    clock_format_time(wall_us, text);
    params_text(params, wall_us != 0 ? text : fallback);
    return true;
}

static cJSON *submit(const struct arguments *arguments, struct db *db, struct error *error)
{
    const char *type;
    const char *id;
    struct params params = {0};
    if (arguments_given(arguments, "consumer")) {
        params_text(&params, arguments_text(arguments, "consumer"));
        params_bool(&params, arguments_switch(arguments, "dry-run"));
        return db_query_json(db, "SELECT outbox.replay_missed($1, $2)::json", &params, error);
    }
    if (!selection_aggregate(arguments, &type, &id, error))
        return NULL;
    params_text(&params, type);
    params_text(&params, id);
    params_text(&params, arguments_text(arguments, "event-type"));
    if (!add_time(arguments, "since", "-infinity", db, &params, error) ||
        !add_time(arguments, "until", NULL, db, &params, error)) {
        params_free(&params);
        return NULL;
    }
    params_bool(&params, arguments_switch(arguments, "dry-run"));
    return db_query_json(db, "SELECT outbox.replay($1, $2, $3, $4, $5, $6)::json", &params, error);
}

static void print_selection(const cJSON *replay)
{
    if (json_int(replay, "events") == 0) {
        puts("No sent event matches.");
        return;
    }
    if (json_bool(replay, "dry_run"))
        printf("Would resend ");
    else
        printf("Replay %" PRId64 " resends ", json_int(replay, "id"));
    int64_t events = json_int(replay, "events");
    int64_t aggregates = json_int(replay, "aggregates");
    printf("%" PRId64 " event%s of %" PRId64 " aggregate%s, created from %s to %s.\n", events,
           events == 1 ? "" : "s", aggregates, aggregates == 1 ? "" : "s",
           json_text(replay, "oldest_created_at"), json_text(replay, "newest_created_at"));
}

static void describe_progress(struct buffer *line, const cJSON *job)
{
    buffer_printf(line, "replay %" PRId64 ": %" PRId64 " of %" PRId64 " events sent", json_int(job, "id"),
                  json_int(job, "done"), json_int(job, "events"));
    if (json_int(job, "queued") == 0)
        buffer_add_text(line, "; waiting for a publisher");
    if (json_text(job, "last_error") != NULL) {
        buffer_add_text(line, "; held up: ");
        text_add_printable(line, json_text(job, "last_error"));
    }
}

static cJSON *read_jobs(struct db *db, struct error *error)
{
    return db_query_json(db, "SELECT outbox.replay_status()::json", NULL, error);
}

static bool check_outcome(struct db *db, int64_t id, struct error *error)
{
    struct params params = {0};
    params_int(&params, id);
    cJSON *end = db_query_json(db, "SELECT outbox.replay_outcome($1)::json", &params, error);
    if (end == NULL)
        return false;
    bool complete = json_bool(end, "finished") && json_int(end, "queued") >= json_int(end, "events");
    bool sent = complete && !json_bool(end, "parked");
    if (sent)
        log_info("replay %" PRId64 " is finished: %" PRId64 " events sent", id, json_int(end, "queued"));
    else if (complete)
        error_set(error, ERROR_FAILED,
                  "replay %" PRId64
                  " has ended, but some of its resends are parked; `outboxd status` says why, "
                  "and `outboxd retry` sends them",
                  id);
    else
        error_set(error, ERROR_FAILED, "replay %" PRId64 " ended after %" PRId64 " of %" PRId64 " events: %s",
                  id, json_int(end, "queued"), json_int(end, "events"),
                  json_bool(end, "finished") ? "the rest were pruned or given up meanwhile"
                                             : "it was cancelled");
    cJSON_Delete(end);
    return sent;
}

static bool wait_for(struct db *db, int64_t id, int64_t timeout_ms, struct error *error)
{
    int64_t began_ms = clock_now_ms();
    for (int64_t reported_ms = began_ms;; clock_sleep_ms(POLL_MS)) {
        cJSON *jobs = read_jobs(db, error);
        if (jobs == NULL)
            return false;
        struct buffer progress = {0};
        const cJSON *job;
        cJSON_ArrayForEach (job, jobs) {
            if (json_int(job, "id") == id)
                describe_progress(&progress, job);
        }
        cJSON_Delete(jobs);
        if (progress.length == 0)
            return check_outcome(db, id, error);
        bool late = clock_now_ms() - began_ms >= timeout_ms;
        if (late) {
            error_set(error, ERROR_FAILED, "--timeout has passed, and the replay goes on; %s", progress.data);
        } else if (clock_now_ms() - reported_ms >= PROGRESS_MS) {
            reported_ms = clock_now_ms();
            log_info("%s", progress.data);
        }
        buffer_free(&progress);
        if (late)
            return false;
    }
}

static bool start(const struct arguments *arguments, struct db *db, int64_t timeout_ms, struct error *error)
{
    cJSON *replay = submit(arguments, db, error);
    if (replay == NULL)
        return false;
    int64_t id = json_int(replay, "id");
    if (arguments_switch(arguments, "json")) {
        json_print_line(replay);
    } else {
        print_selection(replay);
        cJSON_Delete(replay);
    }
    fflush(stdout);
    return id == 0 || !arguments_switch(arguments, "wait") || wait_for(db, id, timeout_ms, error);
}

static bool list(const struct arguments *arguments, struct db *db, struct error *error)
{
    cJSON *jobs = read_jobs(db, error);
    if (jobs == NULL)
        return false;
    if (arguments_switch(arguments, "json")) {
        json_print_line(jobs);
        return true;
    }
    const cJSON *job;
    cJSON_ArrayForEach (job, jobs) {
        struct buffer line = {0};
        describe_progress(&line, job);
        printf("%s  %s\n", json_text(job, "created_at"), line.data);
        buffer_free(&line);
    }
    if (cJSON_GetArraySize(jobs) == 0)
        puts("No replay is unfinished.");
    cJSON_Delete(jobs);
    return true;
}

static bool cancel(const struct arguments *arguments, struct db *db, struct error *error)
{
    int64_t id = 0;
    int64_t cancelled;
    struct params params = {0};
    if (!arguments_number(arguments, "cancel", 1, INT64_MAX, &id, error))
        return false;
    params_int(&params, id);
    if (!db_query_int(db, "SELECT outbox.cancel_replay($1)::integer", &params, &cancelled, error))
        return false;
    if (cancelled == 0)
        return error_set(error, ERROR_FINDING, "no unfinished replay has the id %" PRId64, id);
    if (arguments_switch(arguments, "json"))
        printf("{\"id\":%" PRId64 ",\"cancelled\":true}\n", id);
    else
        printf("Cancelled replay %" PRId64 ".\n", id);
    return true;
}

static bool run(const struct arguments *arguments, struct error *error)
{
    int64_t timeout_ms = 0;
    if (!check_usage(arguments, error) ||
        !arguments_duration(arguments, "timeout", 1, INT64_C(30) * 86400000, &timeout_ms, error))
        return false;
    struct db *db = selection_connect(arguments, error);
    if (db == NULL)
        return false;
    bool succeeded = arguments_switch(arguments, "list")    ? list(arguments, db, error)
                     : arguments_given(arguments, "cancel") ? cancel(arguments, db, error)
                                                            : start(arguments, db, timeout_ms, error);
    db_close(db);
    return succeeded;
}

const struct command command_replay = {
    .name = "replay",
    .summary = "Resend sent events, by aggregate, type or time",
    .details =
        "The replay is stored in the database, and publishers work through it beside live events, in\n"
        "order within each aggregate. Filters combine. One that reaches behind what is kept is refused.",
    .examples = "outboxd replay --aggregate-type order --aggregate-id 42\n"
                "outboxd replay --event-type placed --since 2h --dry-run\n"
                "outboxd replay --consumer billing\n"
                "outboxd replay --all --wait",
    .uses = USES_DATABASE | USES_JSON,
    .flags =
        (const struct flag[]){
            {"aggregate-type", "TYPE", NULL, "Only aggregates of this type", 0},
            {"aggregate-id", "ID", NULL, "Only this aggregate of that type", 0},
            {"event-type", "TYPE", NULL, "Only events of this type", 0},
            {"since", "TIME", NULL, "Only events created from this time on, or within this duration", 0},
            {"until", "TIME", NULL, "Only events created before this time, or this long ago", 0},
            {"all", NULL, NULL, "Every sent event", 0},
            {"consumer", "NAME", NULL, "The first event that this consumer missed, and all after it", 0},
            {"dry-run", NULL, NULL, "Only count what would be resent", 0},
            {"wait", NULL, NULL, "Wait until it has been sent", 0},
            {"timeout", "DURATION", "1h", "The longest that --wait waits", 0},
            {"list", NULL, NULL, "Show the unfinished replays", 0},
            {"cancel", "ID", NULL, "End an unfinished replay", 0},
            {0},
        },
    .run = run,
};
