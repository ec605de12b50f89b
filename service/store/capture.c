#include "outboxd/store/capture.h"

#include "call.h"
#include "outboxd/pg/replication.h"

#include <stdlib.h>

/* The caller frees it. NULL for NULL. */
static char *print(const cJSON *document)
{
    return document != NULL ? cJSON_PrintUnformatted(document) : NULL;
}

static size_t count_of(const char *const *texts)
{
    size_t count = 0;
    while (texts[count] != NULL)
        count++;
    return count;
}

bool store_capture_register(struct store store, const char *name, const char *publication, const cJSON *facts,
                            const char *const *exclude, const char *const *expose, struct error *error)
{
    char *text = print(facts);
    bool done =
        store_call(store, "_capture_register",
                   ARGUMENTS(TEXT("name", name), TEXT("publication", publication), TEXT("facts", text),
                             ARRAY("exclude", ARRAY_TEXT, STORE_ARRAY(exclude, count_of(exclude))),
                             ARRAY("expose", ARRAY_TEXT, STORE_ARRAY(expose, count_of(expose)))),
                   NULL, error);
    free(text);
    return done;
}

cJSON *store_capture_plan(struct store store, const char *name, struct error *error)
{
    return store_call_json(store, "_capture_plan", ARGUMENTS(TEXT("name", name)), error);
}

static cJSON *call_with_facts(struct store store, const char *function, const char *name, int64_t token,
                              const cJSON *facts, struct error *error)
{
    char *text = print(facts);
    cJSON *result = store_call_json(
        store, function, ARGUMENTS(TEXT("name", name), INT("token", token), TEXT("facts", text)), error);
    free(text);
    return result;
}

cJSON *store_capture_report(struct store store, const char *name, int64_t token, const cJSON *facts,
                            struct error *error)
{
    return call_with_facts(store, "_capture_report", name, token, facts, error);
}

cJSON *store_capture_claim(struct store store, const char *name, int64_t token, const cJSON *facts,
                           struct error *error)
{
    return call_with_facts(store, "_capture_claim", name, token, facts, error);
}

bool store_capture_stop(struct store store, const char *name, const char *cause, struct error *error)
{
    return store_call(store, "_capture_stop", ARGUMENTS(TEXT("name", name), TEXT("cause", cause)), NULL,
                      error);
}

bool store_capture_skip_gap(struct store store, const char *name, const char *cause, const cJSON *facts,
                            bool prepared, bool *keeps_slot, struct error *error)
{
    char *text = print(facts);
    bool done = store_call(
        store, "_capture_skip_gap",
        ARGUMENTS(TEXT("name", name), TEXT("cause", cause), TEXT("facts", text), BOOL("prepared", prepared)),
        RESULT(GET_BOOL(NULL, keeps_slot)), error);
    free(text);
    return done;
}

bool store_capture_drop(struct store store, const char *name, const struct param *types, struct error *error)
{
    return store_call(store, "_capture_drop",
                      types != NULL ? ARGUMENTS(TEXT("name", name), FILLED("types", types))
                                    : ARGUMENTS(TEXT("name", name), TEXT("types", NULL)),
                      NULL, error);
}

cJSON *store_capture_want(struct store store, const char *name, struct error *error)
{
    return store_call_json(store, "_capture_want", ARGUMENTS(TEXT("name", name)), error);
}

cJSON *store_find_captured(struct store store, const char *table, struct error *error)
{
    return store_call_json(store, "_find_captured", ARGUMENTS(TEXT("name", table)), error);
}

bool store_capture_store(struct store store, const char *name, int64_t token, struct store_place place,
                         const struct store_changes *changes, struct error *error)
{
    char from[LSN_TEXT_SIZE], stored[LSN_TEXT_SIZE], last[LSN_TEXT_SIZE];
    char *notes = print(changes->notes);
    bool done = store_call(
        store, "_capture_store",
        ARGUMENTS(TEXT("name", name), INT("token", token), TEXT("from_lsn", lsn_format(place.from_lsn, from)),
                  TEXT("stored_lsn", place.stored_lsn != 0 ? lsn_format(place.stored_lsn, stored) : NULL),
                  TEXT("last_lsn", place.last_lsn != 0 ? lsn_format(place.last_lsn, last) : NULL),
                  INT_OR_NULL("last_time", place.last_time), FILLED("types", changes->types),
                  FILLED("ids", changes->ids), FILLED("event_types", changes->event_types),
                  FILLED("payloads", changes->payloads), FILLED("txids", changes->txids),
                  FILLED("commits", changes->commits), FILLED("times", changes->times), TEXT("notes", notes)),
        NULL, error);
    free(notes);
    return done;
}

struct rows *store_capture_live_keys(struct store store, const char *type, const char *after,
                                     struct error *error)
{
    return store_call_rows(store, "_capture_live_keys", ARGUMENTS(TEXT("type", type), TEXT("after", after)),
                           error);
}

bool store_capture_backfill(struct store store, const char *type, bool restart, struct error *error)
{
    return store_call(store, "_capture_backfill", ARGUMENTS(TEXT("type", type), BOOL("restart", restart)),
                      NULL, error);
}

struct rows *store_capture_rereads(struct store store, const char *type, const char *const *repairs,
                                   size_t count, struct error *error)
{
    return store_call_rows(
        store, "_capture_rereads",
        ARGUMENTS(TEXT("type", type), ARRAY("repairs", ARRAY_TEXT, STORE_ARRAY(repairs, count))), error);
}

bool store_capture_snapshots(struct store store, const char *type, const cJSON *reading,
                             const struct store_changes *changes, int64_t *stored, struct error *error)
{
    char *text = print(reading);
    char *notes = print(changes->notes);
    bool done =
        store_call(store, "_capture_snapshots",
                   ARGUMENTS(TEXT("type", type), TEXT("reading", text), FILLED("ids", changes->ids),
                             FILLED("keys", changes->keys), FILLED("event_types", changes->event_types),
                             FILLED("payloads", changes->payloads), TEXT("notes", notes)),
                   RESULT(GET_INT(NULL, stored)), error);
    free(text);
    free(notes);
    return done;
}
