#include "outboxd/base/json.h"
#include "outboxd/base/log.h"
#include "outboxd/base/text.h"
#include "outboxd/cli/command.h"
#include "outboxd/retention/retention.h"
#include "outboxd/store/operate.h"
#include "outboxd/store/schema.h"
#include "outboxd/store/status.h"

#include <inttypes.h>
#include <stdio.h>

static void print_json(const struct retention_totals *totals, bool dry_run, const cJSON *status)
{
    cJSON *object = cJSON_CreateObject();
    const cJSON *holder = json_member(status, "holder");
    cJSON_AddBoolToObject(object, "dry_run", dry_run);
    json_add_int(object, "events", totals->events);
    json_add_int(object, "payload_bytes", totals->payload_bytes);
    json_add_text(object, "oldest_created_at", totals->events > 0 ? totals->oldest : NULL);
    json_add_text(object, "newest_created_at", totals->events > 0 ? totals->newest : NULL);
    json_add_int(object, "capped_events", totals->capped);
    cJSON_AddItemToObject(object, "holder",
                          holder != NULL ? cJSON_Duplicate(holder, true) : cJSON_CreateNull());
    json_print_line(object);
}

static void print_text(const struct retention_totals *totals, bool dry_run, const cJSON *status)
{
    const cJSON *holder = json_member(status, "holder");
    if (totals->events == 0)
        printf("Nothing to prune (retention is %s).\n", json_text(status, "retention"));
    else
        printf("%s %" PRId64 " event%s with %" PRId64 " bytes of payload, created from %s to %s.\n",
               dry_run ? "Would prune" : "Pruned", totals->events, totals->events == 1 ? "" : "s",
               totals->payload_bytes, totals->oldest, totals->newest);
    if (totals->capped > 0)
        printf("A holder still wanted %" PRId64 " of them, but retention_max is %s.\n", totals->capped,
               json_text(status, "retention_max"));
    if (json_text(holder, "since") != NULL) {
        struct buffer name = {0};
        text_add_printable(&name, json_text(holder, "name"));
        printf("Held back by %s %s, since %s.\n", json_text(holder, "kind"), buffer_text(&name),
               json_text(holder, "since"));
        buffer_free(&name);
    }
}

static bool accept_missed(const struct arguments *arguments, struct db *db, struct error *error)
{
    const char *consumer = arguments_text(arguments, "accept-missed");
    bool accepted;
    if (consumer == NULL)
        return true;
    if (!store_accept_missed(store_on_db(db), consumer, &accepted, error))
        return false;
    if (!accepted)
        return error_set(error, ERROR_FINDING, "no consumer named %.255s has missed events", consumer);
    log_info("gave up the events that consumer %s had missed", consumer);
    return true;
}

static bool run(const struct arguments *arguments, struct error *error)
{
    bool dry_run = arguments_switch(arguments, "dry-run");
    struct retention_totals totals = {0};
    cJSON *status = NULL;
    if (dry_run && arguments_given(arguments, "accept-missed"))
        return error_set(error, ERROR_USAGE, "give only one of --dry-run and --accept-missed");
    struct db *db = schema_connect(arguments_database(arguments), error);
    if (db != NULL && accept_missed(arguments, db, error) &&
        retention_apply(db, arguments_nats(arguments), dry_run, &totals, error))
        status = store_retention_status(store_on_db(db), error);
    db_close(db);
    if (status == NULL) {
        if (totals.events > 0 && !dry_run)
            error_wrap(error, "after pruning %" PRId64 " events", totals.events);
        return false;
    }

    retention_warn_of_cap(status);
    if (arguments_switch(arguments, "json"))
        print_json(&totals, dry_run, status);
    else
        print_text(&totals, dry_run, status);
    cJSON_Delete(status);
    return totals.unread == 0 ||
           error_set(error, ERROR_FINDING, "the position of a consumer in hold_consumers is unknown");
}

const struct command command_prune = {
    .name = "prune",
    .summary = "Apply retention now, or show what it would delete",
    .details = "Publishers do this on their own. NATS is needed unless hold_consumers is none.\n"
               "Exits 1 if the position of a consumer could not be read.",
    .examples = "outboxd prune --dry-run\n"
                "outboxd prune --json",
    .uses = USES_DATABASE | USES_NATS | USES_JSON,
    .flags =
        (const struct flag[]){
            {"dry-run", NULL, NULL, "Count what would go, and delete nothing", 0},
            {"accept-missed", "CONSUMER", NULL, "First give up the events that this consumer has missed", 0},
            {0},
        },
    .run = run,
};
