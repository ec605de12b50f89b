#include "outboxd/base/json.h"
#include "outboxd/base/text.h"
#include "outboxd/cli/command.h"
#include "outboxd/store/operate.h"
#include "outboxd/store/schema.h"

#include <stdio.h>
#include <strings.h>

/* Long, since confirming a copy deletes all events that it inherited. */
#define CONFIRM_TIMEOUT_MS (60 * 60 * 1000)

/* Applies each --set that names the source, or each other one. */
static bool configure(struct db *db, const struct arguments *arguments, bool source, struct error *error)
{
    const char *given;
    for (size_t i = 0; (given = arguments_nth(arguments, "set", i)) != NULL; i++) {
        const char *equals = strchr(given, '=');
        if (equals == NULL)
            return error_set(error, ERROR_USAGE, "--set must be NAME=VALUE, not \"%.80s\"", given);
        struct buffer name = {0}, trimmed = {0};
        buffer_add(&name, given, (size_t)(equals - given));
        text_add_trimmed(&trimmed, name.data, " ");
        bool fine = (strcasecmp(buffer_text(&trimmed), "source") == 0) != source ||
                    store_configure(store_on_db(db), name.data, equals + 1, error);
        buffer_free(&name);
        buffer_free(&trimmed);
        if (!fine)
            return false;
    }
    return true;
}

/* The stream must be chosen before a copy is confirmed, and its source can be named only afterwards. */
static bool confirm(struct db *db, const struct arguments *arguments, bool *changed, struct error *error)
{
    db_set_timeout(db, CONFIRM_TIMEOUT_MS);
    return db_script(db, "BEGIN ISOLATION LEVEL READ COMMITTED", error) &&
           configure(db, arguments, false, error) &&
           store_confirm(store_on_db(db), arguments_operand(arguments, 0),
                         arguments_switch(arguments, "same-stream"), changed, error) &&
           configure(db, arguments, true, error) && db_script(db, "COMMIT", error);
}

static bool run(const struct arguments *arguments, struct error *error)
{
    bool changed = false;
    struct db *db = schema_connect(arguments_database(arguments), error);
    struct topology *topology =
        db != NULL && confirm(db, arguments, &changed, error) ? schema_topology(db, error) : NULL;
    db_close(db);
    if (topology == NULL)
        return false;
    if (arguments_switch(arguments, "json")) {
        cJSON *result = cJSON_CreateObject();
        cJSON_AddBoolToObject(result, "changed", changed);
        json_add_text(result, "source", topology->source);
        json_add_text(result, "stream", topology->fallback.stream->name);
        json_print_line(result);
    } else {
        printf("%s This database publishes as %s, to stream %s.\n",
               changed ? "Confirmed." : "Nothing was in doubt.", topology->source_header,
               topology->fallback.stream->name);
    }
    topology_free(topology);
    return true;
}

const struct command command_confirm = {
    .name = "confirm",
    .operands = "moved|copy|nats",
    .operands_most = 1,
    .summary = "Say whether a restored or cloned database is the outbox's new home, or a copy",
    .details =
        "A database that may be a copy sends nothing until it is told which it is.\n"
        "moved: it replaces the original, and goes on under the same source.\n"
        "copy: it runs beside the original. It takes a new source, and deletes the events it inherited.\n"
        "nats: the NATS system that the running publishers reach is this outbox's from now on.",
    .examples =
        "outboxd confirm moved\n"
        "outboxd confirm copy --set stream=STAGING --set 'subject=staging.{aggregate_type}.{event_type}'\n"
        "outboxd confirm copy --same-stream",
    .uses = USES_DATABASE | USES_JSON,
    .flags =
        (const struct flag[]){
            {"set", "NAME=VALUE", NULL, "Change a shared setting in the same step, such as a copy's stream",
             FLAG_REPEATS},
            {"same-stream", NULL, NULL, "Let a copy keep the original's stream names and routes", 0},
            {0},
        },
    .run = run,
};
