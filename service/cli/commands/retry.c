#include "../parked.h"

static bool run(const struct arguments *arguments, struct error *error)
{
    return parked_resolve(arguments, NULL, false, error);
}

const struct command command_retry = {
    .name = "retry",
    .operands = "[EVENT_ID...]",
    .operands_most = 100000,
    .summary = "Send parked events again",
    .details = "First mend what the broker refused them for. Exits 1 if a named event is not parked.",
    .examples = "outboxd retry 0b8f6c1e-5a7d-4c3b-9e21-7d4f0a6b8c55\n"
                "outboxd retry --all",
    .uses = USES_DATABASE | USES_JSON,
    .flags = (const struct flag[]){{"all", NULL, NULL, "Every parked event", 0}, {0}},
    .run = run,
};
