#include "../selection.h"
#include "outboxd/base/clock.h"
#include "outboxd/base/json.h"
#include "outboxd/base/log.h"
#include "outboxd/base/memory.h"
#include "outboxd/base/text.h"
#include "outboxd/store/operate.h"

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

static cJSON *submit(const struct arguments *arguments, struct db *db, struct error *error)
{
    bool dry_run = arguments_switch(arguments, "dry-run");
    if (arguments_given(arguments, "consumer"))
        return store_replay_missed(store_on_db(db), arguments_text(arguments, "consumer"), dry_run, error);
    struct store_replay_filter filter = {.event_type = arguments_text(arguments, "event-type")};
    int64_t since_us = 0, until_us = 0;
    if (!selection_aggregate(arguments, &filter.aggregate_type, &filter.aggregate_id, error) ||
        !selection_time(arguments, "since", db, &since_us, error) ||
        !selection_time(arguments, "until", db, &until_us, error))
        return NULL;
    char since[CLOCK_TIME_SIZE], until[CLOCK_TIME_SIZE];
    clock_format_time(since_us, since);
    clock_format_time(until_us, until);
    filter.since = since_us != 0 ? since : "-infinity";
    filter.until = until_us != 0 ? until : NULL;
    return store_replay(store_on_db(db), filter, dry_run, error);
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

static void describe_progress(struct buffer *line, const cJSON *replay)
{
    buffer_printf(line, "replay %" PRId64 ": %" PRId64 " of %" PRId64 " events sent", json_int(replay, "id"),
                  json_int(replay, "done"), json_int(replay, "events"));
    if (json_int(replay, "queued") == 0)
        buffer_add_text(line, "; waiting for a publisher");
    if (json_text(replay, "last_error") != NULL) {
        buffer_add_text(line, "; held up: ");
        text_add_printable(line, json_text(replay, "last_error"));
    }
}

static bool check_outcome(struct db *db, int64_t id, struct error *error)
{
    struct store_replay_outcome end;
    if (!store_replay_outcome(store_on_db(db), id, &end, error))
        return false;
    if (!end.finished || end.queued < end.events)
        return error_set(error, ERROR_FAILED,
                         "replay %" PRId64 " ended after %" PRId64 " of %" PRId64 " events: %s", id,
                         end.queued, end.events,
                         end.finished ? "the rest were pruned or given up meanwhile" : "it was cancelled");
    if (end.parked)
        return error_set(error, ERROR_FAILED,
                         "replay %" PRId64 " has ended, but some of its resends are parked; `outboxd status` "
                         "says why, and `outboxd retry` sends them",
                         id);
    log_info("replay %" PRId64 " is finished: %" PRId64 " events sent", id, end.queued);
    return true;
}

static bool wait_for(struct db *db, int64_t id, int64_t timeout_ms, struct error *error)
{
    int64_t began_ms = clock_now_ms();
    for (int64_t reported_ms = began_ms;; clock_sleep_ms(POLL_MS)) {
        cJSON *replays = store_replay_status(store_on_db(db), error);
        if (replays == NULL)
            return false;
        struct buffer progress = {0};
        const cJSON *replay;
        cJSON_ArrayForEach (replay, replays) {
            if (json_int(replay, "id") == id)
                describe_progress(&progress, replay);
        }
        cJSON_Delete(replays);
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
    int64_t id = json_int(replay, "id");
    if (!arguments_print(arguments, replay, print_selection))
        return false;
    fflush(stdout);
    return id == 0 || !arguments_switch(arguments, "wait") || wait_for(db, id, timeout_ms, error);
}

static void print_list(const cJSON *replays)
{
    const cJSON *replay;
    cJSON_ArrayForEach (replay, replays) {
        struct buffer line = {0};
        describe_progress(&line, replay);
        printf("%s  %s\n", json_text(replay, "created_at"), line.data);
        buffer_free(&line);
    }
    if (cJSON_GetArraySize(replays) == 0)
        puts("No replay is unfinished.");
}

static bool cancel(const struct arguments *arguments, struct db *db, struct error *error)
{
    int64_t id = 0;
    bool cancelled;
    if (!arguments_number(arguments, "cancel", 1, INT64_MAX, &id, error) ||
        !store_cancel_replay(store_on_db(db), id, &cancelled, error))
        return false;
    if (!cancelled)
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
    bool succeeded;
    if (arguments_switch(arguments, "list"))
        succeeded = arguments_print(arguments, store_replay_status(store_on_db(db), error), print_list);
    else if (arguments_given(arguments, "cancel"))
        succeeded = cancel(arguments, db, error);
    else
        succeeded = start(arguments, db, timeout_ms, error);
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
