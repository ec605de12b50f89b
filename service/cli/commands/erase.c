#include "outboxd/verify/erase.h"

#include "../selection.h"

#define TIMEOUT_MOST_MS (INT64_C(24) * 3600 * 1000)

static bool read_options(const struct arguments *arguments, struct erase_options *options,
                         struct error *error)
{
    options->aggregate_type = arguments_text(arguments, "aggregate-type");
    options->aggregate_id = arguments_text(arguments, "aggregate-id");
    options->reason = arguments_text(arguments, "reason");
    options->json = arguments_switch(arguments, "json");
    if (options->aggregate_type == NULL || options->aggregate_id == NULL)
        return error_set(error, ERROR_USAGE, "--aggregate-type and --aggregate-id are needed");
    if (options->reason == NULL)
        return error_set(error, ERROR_USAGE, "--reason is needed: it goes on record, and into the markers");
    return arguments_list(arguments, "stream", TOPOLOGY_STREAMS_MAX - 1, options->streams, error) &&
           arguments_duration(arguments, "timeout", 0, TIMEOUT_MOST_MS, &options->timeout_ms, error);
}

static bool run(const struct arguments *arguments, struct error *error)
{
    struct erase_options options = {0};
    struct db *db = read_options(arguments, &options, error) ? selection_connect(arguments, error) : NULL;
    bool succeeded = db != NULL && erase(db, arguments_nats(arguments), &options, error);
    db_close(db);
    return succeeded;
}

const struct command command_erase = {
    .name = "erase",
    .summary = "Remove an aggregate's content from the database and from every stream",
    .details =
        "Takes pending, sent and pruned events. Markers of type outbox.redacted go out under their numbers,\n"
        "so consumers see no gap. Exits 0 only when it has checked that no copy is left, and else 3\n"
        "with what stands in the way. It can be repeated at any point.",
    .examples =
        "outboxd erase --aggregate-type user --aggregate-id 7 --reason 'request 2026-114'\n"
        "outboxd erase --aggregate-type user --aggregate-id 7 --reason request --stream BACKUP --json",
    .uses = USES_DATABASE | USES_NATS | USES_JSON,
    .flags =
        (const struct flag[]){
            {"aggregate-type", "TYPE", NULL, "The aggregate's type", 0},
            {"aggregate-id", "ID", NULL, "The aggregate's id", 0},
            {"reason", "TEXT", NULL, "Why; at most 255 bytes, and no personal data", 0},
            {"stream", "NAME", NULL, "Delete from this stream too, such as a mirror", FLAG_REPEATS},
            {"timeout", "DURATION", "1m", "How long to wait for running publishers to send the markers", 0},
            {0},
        },
    .run = run,
};
