#include "outboxd/capture/capture.h"

#include "../listen.h"
#include "../source.h"
#include "outboxd/base/json.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

/* How long the last store may take after a signal. */
#define STOP_MS 3000

static atomic_bool stopping;

static void stop(int number)
{
    (void)number;
    stopping = true;
    db_stop_waiting(STOP_MS);
}

static void print_run(const cJSON *report)
{
    if (json_text(report, "stored_lsn") != NULL)
        printf("capture %s is at %s: %" PRId64 " events in this run\n", json_text(report, "capture"),
               json_text(report, "stored_lsn"), json_int(report, "events"));
}

static void print_drop(const cJSON *report)
{
    const cJSON *table;
    cJSON_ArrayForEach (table, json_member(report, "tables"))
        printf("%s is no longer captured\n", cJSON_GetStringValue(table));
    if (json_text(report, "slot") != NULL)
        printf("The slot %s is dropped. If nothing else uses the publication %s, its owner can drop that.\n",
               json_text(report, "slot"), json_text(report, "publication"));
}

static bool print_setup(const struct capture_options *options, struct error *error)
{
    struct buffer sql = {0};
    bool made = options->tables[0] != NULL ? capture_print_setup(options, &sql, error)
                                           : error_set(error, ERROR_USAGE, "--print-setup needs the tables");
    fputs(made ? sql.data : "", stdout);
    buffer_free(&sql);
    return made;
}

static bool follow(const struct arguments *arguments, struct capture_options *options, struct error *error)
{
    /* With --drain a signal kills the process, so that an unfinished drain never exits with 0. */
    if (!options->drain) {
        const struct sigaction action = {.sa_handler = stop, .sa_flags = SA_RESTART};
        sigaction(SIGTERM, &action, NULL);
        sigaction(SIGINT, &action, NULL);
    }
    bool fine = listen_open(arguments, &options->probes, error) &&
                arguments_print(arguments, capture_run(options, error), print_run);
    probes_close(options->probes);
    return fine;
}

static bool run(const struct arguments *arguments, struct error *error)
{
    struct db_config source;
    struct capture_options options = {
        .outbox = arguments_database(arguments),
        .source = &source,
        .name = arguments_text(arguments, "name"),
        .publication = arguments_text(arguments, "publication"),
        .drain = arguments_switch(arguments, "drain"),
        .skip_gap = arguments_switch(arguments, "skip-gap"),
        .stop = &stopping,
    };
    bool given, setup = arguments_switch(arguments, "print-setup"),
                drop = arguments_switch(arguments, "drop");
    for (size_t i = 0; i < CAPTURE_LIST_MAX && arguments_operand(arguments, i) != NULL; i++)
        options.tables[i] = arguments_operand(arguments, i);
    if (!source_read_config(arguments, &source, &given, error) ||
        !arguments_list(arguments, "exclude", CAPTURE_LIST_MAX, options.exclude, error) ||
        !arguments_list(arguments, "expose", CAPTURE_LIST_MAX, options.expose, error))
        return false;
    if (!given)
        return error_set(error, ERROR_USAGE, "--source-url is needed: the database that holds the tables");
    if (setup + drop + options.drain > 1)
        return error_set(error, ERROR_USAGE, "give only one of --print-setup, --drain and --drop");
    if (setup && options.exclude[0] != NULL)
        return error_set(error, ERROR_USAGE,
                         "--print-setup stores nothing, so give --exclude when you start the capture");
    if (options.publication != NULL && (*options.publication == '\0' || strlen(options.publication) > 63))
        return error_set(error, ERROR_USAGE, "--publication must have 1 to 63 bytes");
    if (options.name != NULL && *options.name == '\0')
        return error_set(error, ERROR_USAGE, "--name must not be empty");
    if (setup)
        return print_setup(&options, error);
    return drop ? arguments_print(arguments, capture_drop(&options, error), print_drop)
                : follow(arguments, &options, error);
}

const struct command command_capture = {
    .name = "capture",
    .operands = "[TABLE...]",
    .operands_most = CAPTURE_LIST_MAX,
    .summary = "Turn the changes of tables into events, from a write-ahead log",
    .details =
        "It reads a logical replication slot on the source, which keeps the log until then. Tables and\n"
        "exclusions are remembered, and naming more adds them. A second copy stands by.",
    .examples =
        "outboxd capture accounts orders --source-url postgresql://reader@shop.internal/shop --print-setup\n"
        "outboxd capture users --source-url-file /run/secrets/shop-url --exclude users.password_hash",
    .uses = USES_DATABASE | USES_JSON,
    .flags =
        (const struct flag[]){
            SOURCE_FLAGS,
            {"print-setup", NULL, NULL, "Print the SQL that the tables' owner must run first", 0},
            {"exclude", "TABLE.COLUMN", NULL, "Keep a column out of the events, and any added later",
             FLAG_REPEATS},
            {"expose", "TABLE.COLUMN", NULL, "Let in a column that is kept out", FLAG_REPEATS},
            {"name", "NAME", NULL, "The capture's name, if not that of the source's database", 0},
            {"publication", "NAME", NULL, "The publication on the source, if not outboxd", 0},
            {"drain", NULL, NULL, "Stop at the log's present end", 0},
            {"skip-gap", NULL, NULL, "Go on although changes may be missing", 0},
            {"drop", NULL, NULL, "Give up these tables, or all; with the last, drop the slot", 0},
            LISTEN_FLAG,
            {0},
        },
    .run = run,
};
