#include "../copy.h"
#include "../listen.h"
#include "outboxd/base/json.h"

#include <inttypes.h>
#include <stdio.h>

static void print(const cJSON *report)
{
    printf("%s is at stream sequence %" PRId64 ": %" PRId64 " events read, %" PRId64 " applied%s\n",
           json_text(report, "target"), json_int(report, "stream_seq"), json_int(report, "events"),
           json_int(report, "applied"),
           json_int(report, "held_transactions") > 0
               ? "; some transactions are held back until they are whole"
               : "");
}

static bool run(const struct arguments *arguments, struct error *error)
{
    struct mirror_options options = {
        .nats = arguments_nats(arguments),
        .drain = arguments_switch(arguments, "drain"),
        .restart = arguments_switch(arguments, "restart"),
        .skip_gap = arguments_switch(arguments, "skip-gap"),
    };
    struct table_command command = {.arguments = arguments, .print = print};
    bool succeeded = copy_read_options(&command, &options.copy, error) &&
                     (options.drain || listen_open(arguments, &options.probes, error)) &&
                     mirror_run(&options, error);
    probes_close(options.probes);
    return succeeded;
}

const struct command command_mirror = {
    .name = "mirror",
    .operands = "[TABLE...]",
    .operands_most = TABLES_MAX,
    .summary = "Keep copies of tables in another database, from the stream",
    .details = "It creates the copies, follows their tables' columns, and shows only whole transactions.\n"
               "It runs until it is stopped, and waits out outages. A drain exits 1 if a parked event holds\n"
               "a transaction back.",
    .examples = "outboxd mirror --all --target-url postgresql://reports.internal/reports\n"
                "outboxd mirror accounts transfers --target-url-file /run/secrets/reports-url --drain",
    .uses = USES_DATABASE | USES_NATS | USES_JSON,
    .flags =
        (const struct flag[]){
            COPY_FLAGS,
            LISTEN_FLAG,
            {"drain", NULL, NULL, "Stop at the stream's present end", 0},
            {"skip-gap", NULL, NULL, "Go on although the stream has dropped changes", 0},
            {"restart", NULL, NULL, "Forget what was applied, for copies that were emptied", 0},
            {0},
        },
    .run = run,
};
