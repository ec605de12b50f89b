#include "outboxd/store/erase.h"

#include "call.h"

#define AGGREGATE TEXT("aggregate_type", scope->aggregate_type), TEXT("aggregate_id", scope->aggregate_id)
#define REASON TEXT("reason", scope->reason)
#define COPIES(label, type, member) ARRAY(label, type, STORE_COLUMN(copies, count, member))

static struct argument through(const struct erase_scope *scope)
{
    return (struct argument){"through", scope->through >= 0 ? ARGUMENT_INT : ARGUMENT_NULL,
                             .number = scope->through};
}

bool store_erase_begin(const struct erase_scope *scope, struct erase_start *start, struct error *error)
{
    return store_call(scope->store, "_erase_begin", ARGUMENTS(AGGREGATE, REASON),
                      RESULT(GET_JSON("sources", &start->sources), GET_JSON("used", &start->used),
                             GET_BOOL("pruned", &start->pruned)),
                      error);
}

bool store_erase_round(struct erase_scope *scope, const struct copy *copies, size_t count,
                       struct erase_round *round, struct error *error)
{
    struct params bodies = {0};
    struct param *key_bodies = params_array(&bodies, ARRAY_BYTEA);
    for (size_t i = 0; i < count; i++)
        array_add_bytes(key_bodies, copies[i].key_body.data, copies[i].key_body.length);
    bool called = store_call(
        scope->store, "_erase_round",
        ARGUMENTS(AGGREGATE, REASON, through(scope), TEXT("began_at", round->began_at.data),
                  COPIES("streams", ARRAY_INT2, stream), COPIES("event_ids", ARRAY_UUID, identity.event_id),
                  COPIES("seqs", ARRAY_INT8, identity.aggregate_seq),
                  COPIES("generations", ARRAY_INT4, identity.generation),
                  COPIES("epochs", ARRAY_INT4, identity.epoch),
                  COPIES("created_ats", ARRAY_TIMESTAMPTZ, identity.created_us),
                  COPIES("event_types", ARRAY_TEXT, event_type.data),
                  COPIES("markers", ARRAY_INT2, is_marker), FILLED("key_bodies", key_bodies),
                  COPIES("subject_headers", ARRAY_TEXT, subject_headers.data)),
        RESULT(GET_INT("through", &scope->through), GET_TEXT("began_at", &round->began_at),
               GET_INT("redacted", &round->redacted), GET_INT("queued", &round->queued),
               GET_TEXT("doomed", &round->doomed)),
        error);
    params_free(&bodies);
    return called;
}

bool store_erase_progress(const struct erase_scope *scope, struct erase_progress *progress,
                          struct error *error)
{
    return store_call(scope->store, "_erase_progress", ARGUMENTS(AGGREGATE, through(scope)),
                      RESULT(GET_INT("queued", &progress->queued), GET_BOOL("served", &progress->served),
                             GET_BOOL("held", &progress->held), GET_BOOL("parked", &progress->parked),
                             GET_TEXT("last_error", &progress->last_error)),
                      error);
}

bool store_erase_finish(const struct erase_scope *scope, int64_t deleted, struct error *error)
{
    return store_call(scope->store, "_erase_finish",
                      ARGUMENTS(AGGREGATE, REASON, through(scope), INT("deleted", deleted)), NULL, error);
}
