#include "outboxd/store/explain.h"

#include "outboxd/base/json.h"
#include "outboxd/base/text.h"
#include "outboxd/cli/command.h"
#include "outboxd/nats/whereabouts.h"
#include "outboxd/status/status.h"
#include "outboxd/store/schema.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

/* No text from the database or the broker can steer the terminal. */
__attribute__((format(printf, 1, 2))) static void print_line(const char *format, ...)
{
    char text[4096];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    struct buffer printable = {0};
    text_add_printable(&printable, text);
    puts(buffer_text(&printable));
    buffer_free(&printable);
}

static void print_event(const cJSON *event, const cJSON *before)
{
    const cJSON *item;
    putchar('\n');
    print_line("#%" PRId64 " %s: %s", json_int(event, "aggregate_seq"), status_text(event, "event_type"),
               status_text(event, "state"));
    print_line("  event     %s, created %s", status_text(event, "event_id"),
               status_text(event, "created_at"));
    if (json_text(event, "reason") != NULL)
        print_line("  why       %s", status_text(event, "reason"));
    if (json_text(event, "whereabouts") != NULL)
        print_line("  stream    %s at sequence %" PRId64 ", sent %s; %s", status_text(event, "stream"),
                   json_int(event, "stream_seq"), status_text(event, "sent_at"),
                   status_text(event, "whereabouts"));
    const cJSON *consumers = json_member(event, "consumers");
    cJSON_ArrayForEach (item, consumers)
        print_line("  consumer  %s: %s (%s)", status_text(item, "name"), status_text(item, "state"),
                   status_text(item, "note"));
    if (cJSON_IsArray(consumers) && consumers->child == NULL)
        print_line("  consumer  the stream has no durable one");
    const cJSON *commands = json_member(event, "commands");
    if (cJSON_Compare(commands, json_member(before, "commands"), true))
        return;
    cJSON_ArrayForEach (item, commands)
        print_line("  %-10s%s", item == commands->child ? "run" : "or", item->valuestring);
}

static void print(const cJSON *explanation)
{
    if (json_bool(explanation, "found")) {
        char pruned[64] = "";
        if (json_int(explanation, "pruned_through") > 0)
            snprintf(pruned, sizeof pruned, ", and those up to #%" PRId64 " are pruned",
                     json_int(explanation, "pruned_through"));
        print_line("%s / %s: its last event is #%" PRId64 "%s", status_text(explanation, "aggregate_type"),
                   status_text(explanation, "aggregate_id"), json_int(explanation, "last_seq"), pruned);
    }
    if (json_text(explanation, "reason") != NULL)
        print_line("%s", status_text(explanation, "reason"));
    const cJSON *event;
    const cJSON *before = NULL;
    cJSON_ArrayForEach (event, json_member(explanation, "events")) {
        print_event(event, before);
        before = event;
    }
}

static bool any_was_sent(const cJSON *explanation)
{
    const cJSON *event;
    cJSON_ArrayForEach (event, json_member(explanation, "events")) {
        if (json_int(event, "stream_seq") > 0)
            return true;
    }
    return false;
}

static bool read_question(const struct arguments *arguments, struct explain_question *question,
                          struct error *error)
{
    *question = (struct explain_question){.event_id = arguments_operand(arguments, 0),
                                          .aggregate_type = arguments_text(arguments, "aggregate-type"),
                                          .aggregate_id = arguments_text(arguments, "aggregate-id")};
    int parts = (question->aggregate_type != NULL) + (question->aggregate_id != NULL);
    if (parts != (question->event_id != NULL ? 0 : 2))
        return error_set(error, ERROR_USAGE,
                         "give either an EVENT_ID, or --aggregate-type and --aggregate-id");
    return arguments_number(arguments, "limit", 1, 1000, &question->list_limit, error);
}

static bool run(const struct arguments *arguments, struct error *error)
{
    struct explain_question question;
    struct db *db = read_question(arguments, &question, error)
                        ? schema_connect(arguments_database(arguments), error)
                        : NULL;
    cJSON *explanation = db != NULL ? store_explain(store_on_db(db), &question, error) : NULL;
    db_close(db);
    if (explanation == NULL)
        return false;
    struct error outage = {0};
    struct broker *broker =
        any_was_sent(explanation) ? broker_connect(arguments_nats(arguments), &outage) : NULL;
    whereabouts_add(broker, outage.text, explanation);
    broker_close(broker);
    bool found = json_bool(explanation, "found");
    *error = (struct error){.kind = ERROR_FINDING};
    return arguments_print(arguments, explanation, print) && found;
}

const struct command command_explain = {
    .name = "explain",
    .operands = "[EVENT_ID]",
    .operands_most = 1,
    .summary = "Say where an event is, what it waits for, and which consumers have passed it",
    .details = "It changes nothing, and shows no payload. Without NATS it gives what the database knows.\n"
               "It exits 1 if the outbox has no such event or aggregate, and else 0 whatever it shows.",
    .examples = "outboxd explain 0b8f6c1e-5a7d-4c3b-9e21-7d4f0a6b8c55\n"
                "outboxd explain --aggregate-type order --aggregate-id 42 --json",
    .uses = USES_DATABASE | USES_NATS | USES_JSON,
    .flags =
        (const struct flag[]){
            {"aggregate-type", "TYPE", NULL, "The aggregate's type", 0},
            {"aggregate-id", "ID", NULL, "The aggregate's id", 0},
            {"limit", "N", "20", "How many of its last events to show; at most 1000", 0},
            {0},
        },
    .run = run,
};
