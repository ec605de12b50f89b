#include "../copy.h"
#include "outboxd/base/json.h"

#include <inttypes.h>
#include <stdio.h>

static void print(const cJSON *report)
{
    if (json_bool(report, "already_finished"))
        printf("%s is backfilled already; --restart emits every row again\n", json_text(report, "table"));
    else
        printf("%s is backfilled: %" PRId64 " snapshots in this run\n", json_text(report, "table"),
               json_int(report, "snapshots"));
}

static bool run(const struct arguments *arguments, struct error *error)
{
    struct backfill_options options = {.restart = arguments_switch(arguments, "restart")};
    struct table_command command = {.arguments = arguments, .print = print};
    return copy_read_tables(&command, &options.tables, error) &&
           arguments_number(arguments, "batch", 1, 100000, &options.batch_rows, error) &&
           arguments_number(arguments, "jobs", 1, BACKFILL_JOBS_MAX, &options.jobs, error) &&
           arguments_number(arguments, "max-backlog", 0, 100000000, &options.max_backlog, error) &&
           backfill_run(&options, error);
}

const struct command command_backfill = {
    .name = "backfill",
    .operands = "[TABLE...]",
    .operands_most = TABLES_MAX,
    .summary = "Emit a snapshot event for each row of tracked or captured tables",
    .details = "The application keeps writing meanwhile. If it is stopped, it resumes where it was.\n"
               "Writers above READ COMMITTED can get a retryable serialization failure (40001).",
    .examples = "outboxd backfill --all\n"
                "outboxd backfill billing.invoices --jobs 1 --batch 200",
    .uses = USES_DATABASE | USES_JSON,
    .flags =
        (const struct flag[]){
            TABLE_FLAGS,
            {"batch", "ROWS", "2000", "Rows locked and emitted in one transaction", 0},
            {"jobs", "N", "2", "Connections that work side by side", 0},
            {"max-backlog", "EVENTS", "200000", "Pause at this many unsent events; 0 for no limit", 0},
            {"restart", NULL, NULL, "Start over, and emit every row again", 0},
            {0},
        },
    .run = run,
};
