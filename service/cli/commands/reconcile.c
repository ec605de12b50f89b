#include "../copy.h"
#include "outboxd/base/json.h"
#include "outboxd/base/text.h"

#include <inttypes.h>
#include <stdio.h>

static void print_report(const cJSON *report)
{
    struct buffer line = {0};
    const cJSON *example;
    cJSON_ArrayForEach (example, json_member(report, "examples")) {
        const cJSON *part;
        buffer_clear(&line);
        cJSON_ArrayForEach (part, json_member(example, "key")) {
            buffer_add_text(&line, line.length > 0 ? ", " : "");
            text_add_printable(&line, part->valuestring);
        }
        printf("%-8s %s\n", json_text(example, "difference"), buffer_text(&line));
    }
    cJSON_ArrayForEach (example, json_member(report, "left_behind")) {
        buffer_clear(&line);
        text_add_printable(&line, json_text(example, "column"));
        printf("left behind: column %s\n", buffer_text(&line));
    }
    buffer_free(&line);
    printf("%s has %" PRId64 " rows, and %s has %" PRId64 ": ", json_text(report, "table"),
           json_int(report, "source_rows"), json_text(report, "target"), json_int(report, "target_rows"));
    if (json_int(report, "caught_up") > 0)
        printf("%" PRId64 " caught up meanwhile; ", json_int(report, "caught_up"));
    if (json_int(report, "differences") == 0)
        printf("no differences%s\n", json_bool(report, "ok") ? "" : " among those that could be judged");
    else
        printf("%" PRId64 " missing, %" PRId64 " extra, %" PRId64 " changed; %" PRId64 " emitted again\n",
               json_int(report, "missing"), json_int(report, "extra"), json_int(report, "changed"),
               json_int(report, "repaired"));
}

static bool run(const struct arguments *arguments, struct error *error)
{
    struct reconcile_options options = {.repair = arguments_switch(arguments, "repair")};
    struct table_command command = {.arguments = arguments, .print = print_report};
    return copy_read_options(&command, &options.copy, error) &&
           arguments_duration(arguments, "timeout", 0, 24 * 3600 * 1000, &options.wait_ms, error) &&
           reconcile_run(&options, error);
}

const struct command command_reconcile = {
    .name = "reconcile",
    .operands = "[TABLE...]",
    .operands_most = TABLES_MAX,
    .summary = "Compare tables with their copies, and mend what differs",
    .details = "Both may be written meanwhile. Exits 0 if they agree or all was repaired, 1 if they differ,\n"
               "and 3 if the copy lags too far behind to tell.",
    .examples = "outboxd reconcile --all --target-url postgresql://reports.internal/reports\n"
                "outboxd reconcile accounts --target-url-file /run/secrets/reports-url --repair",
    .uses = USES_DATABASE | USES_JSON,
    .flags =
        (const struct flag[]){
            COPY_FLAGS,
            {"repair", NULL, NULL, "Emit the differing rows again, for every consumer", 0},
            {"timeout", "DURATION", "1m", "How long a row's events may take to reach the copy", 0},
            {0},
        },
    .run = run,
};
