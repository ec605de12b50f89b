#include "outboxd/store/operate.h"

#include "call.h"

#define FROM_EVENT_IDS                                                                                       \
    " FROM unnest(coalesce($1::uuid[], ARRAY(SELECT event_id FROM " STORE_SCHEMA ".parked))) id"

struct rows *store_config(struct db *db, const char *name, struct error *error)
{
    struct params params = {0};
    params_text(&params, name);
    return db_query(db,
                    "SELECT name, value, description FROM " STORE_SCHEMA ".config() "
                    "WHERE $1::text IS NULL OR name = replace(lower(btrim($1)), '-', '_')",
                    &params, DB_TEXT, error);
}

bool store_configure(struct store store, const char *name, const char *value, struct error *error)
{
    return store_call(store, "configure", ARGUMENTS(TEXT("name", name), TEXT("value", value)), NULL, error);
}

bool store_confirm(struct store store, const char *what, bool same_stream, bool *changed, struct error *error)
{
    return store_call(store, "confirm", ARGUMENTS(TEXT("what", what), BOOL("same_stream", same_stream)),
                      RESULT(GET_BOOL(NULL, changed)), error);
}

bool store_accept_missed(struct store store, const char *consumer, bool *accepted, struct error *error)
{
    return store_call(store, "accept_missed", ARGUMENTS(TEXT("consumer", consumer)),
                      RESULT(GET_BOOL(NULL, accepted)), error);
}

struct rows *store_retry_or_skip(struct db *db, const char *event_ids, const char *reason, bool marker,
                                 struct error *error)
{
    struct params params = {0};
    params_text(&params, event_ids);
    if (reason == NULL)
        return db_query(db, "SELECT id, " STORE_SCHEMA ".retry(id)" FROM_EVENT_IDS, &params, DB_TEXT, error);
    params_text(&params, reason);
    params_bool(&params, marker);
    return db_query(db, "SELECT id, " STORE_SCHEMA ".skip(id, reason => $2, marker => $3)" FROM_EVENT_IDS,
                    &params, DB_TEXT, error);
}

cJSON *store_replay(struct store store, struct store_replay_filter filter, bool dry_run, struct error *error)
{
    return store_call_json(store, "replay",
                           ARGUMENTS(TEXT("aggregate_type", filter.aggregate_type),
                                     TEXT("aggregate_id", filter.aggregate_id),
                                     TEXT("event_type", filter.event_type), TEXT("since", filter.since),
                                     TEXT("until", filter.until), BOOL("dry_run", dry_run)),
                           error);
}

cJSON *store_replay_missed(struct store store, const char *consumer, bool dry_run, struct error *error)
{
    return store_call_json(store, "replay_missed",
                           ARGUMENTS(TEXT("consumer", consumer), BOOL("dry_run", dry_run)), error);
}

cJSON *store_replay_status(struct store store, struct error *error)
{
    return store_call_json(store, "replay_status", NULL, error);
}

bool store_replay_outcome(struct store store, int64_t id, struct store_replay_outcome *out,
                          struct error *error)
{
    return store_call(store, "replay_outcome", ARGUMENTS(INT("id", id)),
                      RESULT(GET_BOOL("finished", &out->finished), GET_BOOL("parked", &out->parked),
                             GET_INT("events", &out->events), GET_INT("queued", &out->queued)),
                      error);
}

bool store_cancel_replay(struct store store, int64_t id, bool *cancelled, struct error *error)
{
    return store_call(store, "cancel_replay", ARGUMENTS(INT("id", id)), RESULT(GET_BOOL(NULL, cancelled)),
                      error);
}
