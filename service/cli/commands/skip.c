#include "../parked.h"

static bool run(const struct arguments *arguments, struct error *error)
{
    const char *reason = arguments_text(arguments, "reason");
    if (reason == NULL)
        return error_set(error, ERROR_USAGE, "--reason is needed: it goes on record, and into the marker");
    return parked_resolve(arguments, reason, !arguments_switch(arguments, "no-marker"), error);
}

const struct command command_skip = {
    .name = "skip",
    .operands = "[EVENT_ID...]",
    .operands_most = 100000,
    .summary = "Give up parked or stuck events, so that their aggregates go on",
    .details =
        "A marker of type outbox.skipped goes out under each event's number, so consumers see no gap.\n"
        "Exits 1 if a named event is neither parked nor pending.",
    .examples = "outboxd skip 0b8f6c1e-5a7d-4c3b-9e21-7d4f0a6b8c55 --reason 'too large; sent by mail'\n"
                "outboxd skip --all --reason 'test data' --no-marker",
    .uses = USES_DATABASE | USES_JSON,
    .flags =
        (const struct flag[]){
            {"reason", "TEXT", NULL, "Why; at most 255 bytes", 0},
            {"no-marker", NULL, NULL, "Send nothing, for a subject that cannot be published to", 0},
            {"all", NULL, NULL, "Every parked event", 0},
            {0},
        },
    .run = run,
};
