#include "outboxd/store/mirror.h"

#include "call.h"

cJSON *store_copied_tables(struct store store, const char *const *names, bool with_captured,
                           struct error *error)
{
    size_t count = 0;
    while (names[count] != NULL)
        count++;
    return store_call_json(store, "_copied_tables",
                           ARGUMENTS(ARRAY("names", ARRAY_TEXT, STORE_ARRAY(names, count)),
                                     BOOL("with_captured", with_captured)),
                           error);
}

struct rows *store_mirror_gap(struct store store, const struct store_position *positions, size_t count,
                              struct store_column firsts, struct store_column lasts, struct error *error)
{
    return store_call_rows(
        store, "_mirror_gap",
        ARGUMENTS(TEXT("stream", positions->stream),
                  ARRAY("types", ARRAY_TEXT, STORE_COLUMN(positions, count, aggregate_type)),
                  ARRAY("positions", ARRAY_INT8, STORE_COLUMN(positions, count, stream_seq)),
                  ARRAY("firsts", ARRAY_INT8, firsts), ARRAY("lasts", ARRAY_INT8, lasts)),
        error);
}

struct rows *store_mirror_blockers(struct store store, const struct store_position *positions, size_t count,
                                   struct store_column txids, struct store_column blockers, bool caught_up,
                                   struct error *error)
{
    return store_call_rows(
        store, "_mirror_blockers",
        ARGUMENTS(ARRAY("types", ARRAY_TEXT, STORE_COLUMN(positions, count, aggregate_type)),
                  ARRAY("streams", ARRAY_TEXT, STORE_COLUMN(positions, count, stream)),
                  ARRAY("eras", ARRAY_INT8, STORE_COLUMN(positions, count, era)),
                  ARRAY("positions", ARRAY_INT8, STORE_COLUMN(positions, count, stream_seq)),
                  ARRAY("txids", ARRAY_TEXT, txids), ARRAY("blockers", ARRAY_INT8, blockers),
                  BOOL("caught_up", caught_up)),
        error);
}

bool store_mirror_report(struct store store, const char *report_json, struct error *error)
{
    return store_call(store, "_mirror_report", ARGUMENTS(TEXT("report", report_json)), NULL, error);
}

bool store_mirror_doubt(struct store store, const char *copy, const char *reason, const struct param *ids,
                        const struct param *numbers, bool *recorded, struct error *error)
{
    return store_call(store, "_mirror_doubt",
                      ids != NULL ? ARGUMENTS(TEXT("copy", copy), TEXT("reason", reason), FILLED("ids", ids),
                                              FILLED("numbers", numbers))
                                  : ARGUMENTS(TEXT("copy", copy), TEXT("reason", reason)),
                      RESULT(GET_BOOL(NULL, recorded)), error);
}

bool store_compare_begin(struct store store, const char *aggregate_type, const char *target, const char *copy,
                         struct store_reconcile *out, struct error *error)
{
    return store_call(
        store, "_compare_begin",
        ARGUMENTS(TEXT("aggregate_type", aggregate_type), TEXT("target", target), TEXT("copy", copy)),
        RESULT(GET_TEXT("began", &out->began), GET_BOOL("flowing", &out->flowing),
               GET_BOOL("behind", &out->behind), GET_JSON("repairs", &out->repairs)),
        error);
}

bool store_compare_end(struct store store, const char *aggregate_type, const char *copy, const char *began,
                       const char *result_json, struct error *error)
{
    return store_call(store, "_compare_end",
                      ARGUMENTS(TEXT("aggregate_type", aggregate_type), TEXT("copy", copy),
                                TEXT("began", began), TEXT("result", result_json)),
                      NULL, error);
}

struct rows *store_rows_progress(struct store store, const char *aggregate_type, struct store_column ids,
                                 struct error *error)
{
    return store_call_rows(store, "_rows_progress",
                           ARGUMENTS(TEXT("aggregate_type", aggregate_type), ARRAY("ids", ARRAY_TEXT, ids)),
                           error);
}
