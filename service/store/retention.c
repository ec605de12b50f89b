#include "outboxd/store/retention.h"

#include "call.h"
#include "outboxd/base/json.h"

bool store_prune_plan(struct store store, struct prune_plan *plan, struct error *error)
{
    return store_call(store, "_prune_plan", NULL,
                      RESULT(GET_INT("revision", &plan->revision), GET_INT("last", &plan->last),
                             GET_BOOL("forever", &plan->forever),
                             GET_JSON("hold_consumers", &plan->hold_consumers),
                             GET_JSON("streams", &plan->streams)),
                      error);
}

bool store_look_at_tables(struct store store, struct error *error)
{
    return store_call(store, "_look_at_tables", NULL, NULL, error);
}

bool store_prune_report(struct store store, int64_t revision, const cJSON *stream, const cJSON *consumers,
                        bool *more, struct error *error)
{
    char *stream_text = cJSON_PrintUnformatted(stream), *consumers_text = cJSON_PrintUnformatted(consumers);
    struct buffer state = {0};
    bool called = store_call(
        store, "_prune_report",
        ARGUMENTS(INT("revision", revision), TEXT("stream", stream_text), TEXT("consumers", consumers_text)),
        RESULT(GET_TEXT("state", &state)), error);
    *more = strcmp(buffer_text(&state), "more") == 0;
    buffer_free(&state);
    cJSON_free(stream_text);
    cJSON_free(consumers_text);
    return called;
}

bool store_prune_floors(struct store store, int64_t revision, const cJSON *reported, struct buffer *floors,
                        struct error *error)
{
    char *text = cJSON_PrintUnformatted(reported);
    bool called =
        store_call(store, "_prune_floors", ARGUMENTS(INT("revision", revision), TEXT("reported", text)),
                   RESULT(GET_TEXT(NULL, floors)), error);
    cJSON_free(text);
    return called;
}

/* Of the result's members, only `state` is always there. */
enum step_result store_prune_step(struct store store, int64_t revision, const char *floors, bool sweeping,
                                  int64_t *after, cJSON **pruned, struct error *error)
{
    struct argument sweep = {"sweep", sweeping ? ARGUMENT_INT : ARGUMENT_NULL, .number = *after};
    cJSON *answer = store_call_json(
        store, "_prune_step", ARGUMENTS(INT("revision", revision), TEXT("floors", floors), sweep), error);
    struct buffer state = {0};
    enum step_result result;
    if (answer == NULL || !store_read_json(answer, RESULT(GET_TEXT("state", &state)), error))
        result = STEP_FAILED;
    else if (strcmp(state.data, "more") == 0)
        result = cJSON_IsFalse(json_member(answer, "progress")) ? STEP_FRUITLESS : STEP_PROGRESS;
    else if (strcmp(state.data, "done") == 0)
        result = STEP_DONE;
    else
        result = strcmp(state.data, "busy") == 0 ? STEP_BUSY : STEP_STALE;
    if (result == STEP_PROGRESS || result == STEP_FRUITLESS || result == STEP_DONE)
        *after = json_int(answer, "next");
    *pruned = cJSON_DetachItemFromObject(answer, "pruned");
    buffer_free(&state);
    cJSON_Delete(answer);
    return result;
}

bool store_prune_preview(struct store store, const char *floors, int64_t *after, cJSON **aggregates,
                         struct error *error)
{
    return store_call(store, "_prune_preview", ARGUMENTS(TEXT("floors", floors), INT("after", *after)),
                      RESULT(GET_INT("next", after), GET_JSON("aggregates", aggregates)), error);
}
