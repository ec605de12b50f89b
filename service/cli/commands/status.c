#include "outboxd/status/status.h"
#include "../outboxes.h"
#include "outboxd/store/schema.h"
#include "outboxd/store/status.h"

static bool show(const struct arguments *arguments, const struct db_config *database, void *limit,
                 struct error *error)
{
    struct db *db = schema_connect(database, error);
    if (db == NULL)
        return false;
    cJSON *status = store_status(store_on_db(db), *(const int64_t *)limit, error);
    db_close(db);
    return outboxes_print(arguments, status, status_print);
}

static bool run(const struct arguments *arguments, struct error *error)
{
    int64_t limit = 0;
    return arguments_number(arguments, "limit", 0, 1000, &limit, error) &&
           outboxes_each(arguments, false, show, &limit, error);
}

const struct command command_status = {
    .name = "status",
    .summary = "Show the backlog, parked events, streams, publishers and retention",
    .details =
        "It needs only the database, and is quick at any size: a large count comes from a sample, and\n"
        "says so. It exits 0 whatever it shows; `outboxd doctor` judges.",
    .examples = "outboxd status\n"
                "outboxd status --json | jq .backlog.oldest_age_seconds",
    .uses = USES_DATABASE | USES_PATTERNS | USES_JSON,
    .flags =
        (const struct flag[]){
            {"limit", "N", "20", "How many parked and waiting events to list; at most 1000", 0}, {0}},
    .run = run,
};
