#include "outboxd/verify/verify.h"

#include "../selection.h"

static bool read_options(const struct arguments *arguments, struct verify_options *options,
                         struct error *error)
{
    bool repair = arguments_switch(arguments, "repair");
    bool accept = arguments_switch(arguments, "accept-loss");
    if (repair && accept)
        return error_set(error, ERROR_USAGE, "give --repair or --accept-loss, not both");
    options->action = repair ? VERIFY_REPAIR : accept ? VERIFY_ACCEPT : VERIFY_REPORT;
    options->json = arguments_switch(arguments, "json");
    return arguments_list(arguments, "stream", TOPOLOGY_STREAMS_MAX - 1, options->streams, error) &&
           arguments_number(arguments, "limit", 0, INT64_MAX, &options->limit, error) &&
           selection_aggregate(arguments, &options->aggregate_type, &options->aggregate_id, error);
}

static bool run(const struct arguments *arguments, struct error *error)
{
    struct verify_options options = {0};
    if (!read_options(arguments, &options, error))
        return false;
    struct db *db = selection_connect(arguments, error);
    struct broker *broker = db != NULL && selection_time(arguments, "since", db, &options.since_us, error)
                                ? broker_connect(arguments_nats(arguments), error)
                                : NULL;
    bool succeeded = broker != NULL && verify(db, broker, &options, error);
    broker_close(broker);
    db_close(db);
    return succeeded;
}

const struct command command_verify = {
    .name = "verify",
    .summary = "Check that the streams hold every sent event, once, unchanged and in order",
    .details =
        "Names events that are missing, duplicated, out of order, altered, unknown to the database, or\n"
        "redacted and still in a stream. It is safe beside running publishers. Exits 1 on a finding that it\n"
        "leaves unresolved, and 3 if a stream could not be read.",
    .examples = "outboxd verify\n"
                "outboxd verify --since 2h --json\n"
                "outboxd verify --aggregate-type order --aggregate-id 42 --repair",
    .uses = USES_DATABASE | USES_NATS | USES_JSON,
    .flags =
        (const struct flag[]){
            {"since", "TIME", NULL, "Only what was sent from this time on, or within this duration", 0},
            {"aggregate-type", "TYPE", NULL, "Only aggregates of this type", 0},
            {"aggregate-id", "ID", NULL, "Only this aggregate of that type", 0},
            {"stream", "NAME", NULL, "Only this stream", FLAG_REPEATS},
            {"repair", NULL, NULL, "Resend each damaged aggregate from its first bad event on", 0},
            {"accept-loss", NULL, NULL, "Record the findings as accepted, and let a halted stream go on", 0},
            {"limit", "N", "1000", "List at most this many findings; all are counted and resolved", 0},
            {0},
        },
    .run = run,
};
