#include "../copy.h"
#include "outboxd/base/json.h"

#include <inttypes.h>
#include <stdio.h>

static bool read_renames(const struct arguments *arguments, struct mirror_options *options,
                         struct error *error)
{
    if (!arguments_list(arguments, "rename-column", COPY_NAMES_MAX, options->renamed, error))
        return false;
    for (const char *const *rename = options->renamed; *rename != NULL; rename++) {
        const char *equals = strchr(*rename, '=');
        if (equals == NULL || equals == *rename || equals[1] == '\0')
            return error_set(error, ERROR_USAGE, "--rename-column takes OLD=NEW");
    }
    return true;
}

static void print(const cJSON *report)
{
    if (json_text(report, "target") != NULL)
        printf("%s is at stream sequence %" PRId64 ": %" PRId64 " events read, %" PRId64 " applied\n",
               json_text(report, "target"), json_int(report, "stream_seq"), json_int(report, "events"),
               json_int(report, "applied"));
}

static bool run(const struct arguments *arguments, struct error *error)
{
    struct mirror_options options = {
        .nats = arguments_nats(arguments),
        .drain = arguments_switch(arguments, "drain"),
        .restart = arguments_switch(arguments, "restart"),
        .skip_gap = arguments_switch(arguments, "skip-gap"),
    };
    return copy_read_options(arguments, &options.copy, error) && read_renames(arguments, &options, error) &&
           arguments_print(arguments, mirror_run(&options, error), print);
}

const struct command command_mirror = {
    .name = "mirror",
    .operands = "TABLE",
    .operands_most = 1,
    .summary = "Keep a copy of a tracked table in another database, from the stream",
    .details = "It creates the copy if there is none, and stores its position beside it, in the same\n"
               "transaction as the rows. It runs until it is stopped, and waits out outages.",
    .examples = "outboxd mirror accounts --target-url postgresql://reports.internal/reports\n"
                "outboxd mirror accounts --target-url-file /run/secrets/reports-url --drain",
    .uses = USES_DATABASE | USES_NATS | USES_JSON,
    .flags =
        (const struct flag[]){
            COPY_FLAGS,
            {"rename-column", "OLD=NEW", NULL, "Where to put a column that old events know by another name",
             FLAG_REPEATS},
            {"drain", NULL, NULL, "Stop at the stream's present end", 0},
            {"skip-gap", NULL, NULL, "Go on although the stream has dropped changes", 0},
            {"restart", NULL, NULL, "Forget what was applied, for a copy that was emptied", 0},
            {0},
        },
    .run = run,
};
