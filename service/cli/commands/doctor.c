#include "outboxd/doctor/doctor.h"
#include "../outboxes.h"
#include "outboxd/base/json.h"

#include <stdlib.h>
#include <unistd.h>

static void print(const cJSON *report)
{
    const char *no_colour = getenv("NO_COLOR");
    const char *terminal = getenv("TERM");
    doctor_print(report, isatty(STDOUT_FILENO) && (no_colour == NULL || *no_colour == '\0') &&
                             terminal != NULL && strcmp(terminal, "dumb") != 0);
}

static bool examine(const struct arguments *arguments, const struct db_config *database, void *unused,
                    struct error *error)
{
    (void)unused;
    cJSON *report = doctor_examine(database, arguments_nats(arguments));
    bool fine = json_bool(report, "ok") &&
                !(arguments_switch(arguments, "strict") && json_int(report, "warnings") > 0);
    outboxes_print(arguments, report, print);
    *error = (struct error){.kind = ERROR_FINDING};
    return fine;
}

static bool run(const struct arguments *arguments, struct error *error)
{
    return outboxes_each(arguments, false, examine, NULL, error);
}

const struct command command_doctor = {
    .name = "doctor",
    .summary = "Check the whole set-up, and give a remedy with each finding",
    .details =
        "Run it with the publisher's own settings, so that it meets the same rights. It stores nothing.\n"
        "Exits 1 for a problem: events are not getting through, or are being lost. A warning is a risk.",
    .examples = "outboxd doctor\n"
                "outboxd doctor --json | jq '.checks[] | select(.remedy)'",
    .uses = USES_DATABASE | USES_PATTERNS | USES_NATS | USES_JSON,
    .flags = (const struct flag[]){{"strict", NULL, NULL, "Exit 1 for a warning too", 0}, {0}},
    .run = run,
};
