#include "outboxd/store/tables.h"

#include "call.h"

bool store_find_tracked(struct store store, const char *name, struct store_tracked *out, struct error *error)
{
    return store_call(store, "_find_tracked", ARGUMENTS(TEXT("name", name)),
                      RESULT(GET_INT("oid", &out->oid), GET_TEXT("name", &out->name),
                             GET_TEXT("aggregate_type", &out->aggregate_type),
                             GET_TEXT("backfill", &out->backfill), GET_JSON("columns", &out->columns)),
                      error);
}

void store_tracked_free(struct store_tracked *tracked)
{
    buffer_free(&tracked->name);
    buffer_free(&tracked->aggregate_type);
    buffer_free(&tracked->backfill);
    cJSON_Delete(tracked->columns);
}

bool store_backfill_begin(struct store store, int64_t rel, bool restart, struct store_backfill *out,
                          struct error *error)
{
    return store_call(store, "_backfill_begin", ARGUMENTS(INT("rel", rel), BOOL("restart", restart)),
                      RESULT(GET_BOOL("finished", &out->finished),
                             GET_INT("planned_rows", &out->planned_rows),
                             GET_INT("estimated_rows", &out->estimated_rows)),
                      error);
}

bool store_backfill_plan(struct store store, int64_t rel, int64_t rows, bool *planned, struct error *error)
{
    return store_call(store, "_backfill_plan", ARGUMENTS(INT("rel", rel), INT("row_count", rows)),
                      RESULT(GET_BOOL(NULL, planned)), error);
}

bool store_backfill_step(struct store store, int64_t rel, int64_t *emitted, struct error *error)
{
    return store_call(store, "_backfill_step", ARGUMENTS(INT("rel", rel)), RESULT(GET_INT(NULL, emitted)),
                      error);
}

bool store_backfill_finish(struct store store, int64_t rel, bool *finished, struct error *error)
{
    return store_call(store, "_backfill_finish", ARGUMENTS(INT("rel", rel)), RESULT(GET_BOOL(NULL, finished)),
                      error);
}

bool store_backfill_backlog(struct store store, int64_t most, int64_t *backlog, struct error *error)
{
    return store_call(store, "_backfill_backlog", ARGUMENTS(INT("most", most)),
                      RESULT(GET_INT(NULL, backlog)), error);
}

bool store_mirror_gap(struct store store, int64_t rel, const char *stream, struct store_column firsts,
                      struct store_column lasts, bool fresh, struct buffer *verdict, struct error *error)
{
    return store_call(store, "_mirror_gap",
                      ARGUMENTS(INT("rel", rel), TEXT("stream", stream), ARRAY("firsts", ARRAY_INT8, firsts),
                                ARRAY("lasts", ARRAY_INT8, lasts), BOOL("fresh", fresh)),
                      RESULT(GET_TEXT(NULL, verdict)), error);
}

bool store_key_range_sql(struct store store, int64_t rel, const char *low, const char *high,
                         struct buffer *sql, struct error *error)
{
    return store_call(store, "_key_range_sql",
                      ARGUMENTS(INT("rel", rel), TEXT("low", *low != '\0' ? low : NULL),
                                TEXT("high", *high != '\0' ? high : NULL), BOOL("closed", false)),
                      RESULT(GET_TEXT(NULL, sql)), error);
}

void store_add_key_part(struct buffer *sql, size_t place, const char *type)
{
    buffer_printf(sql, STORE_SCHEMA "._key_part(c.cell[%zu]::%s)", place, type);
}

bool store_repair_row(struct store store, int64_t rel, const char *key, struct error *error)
{
    return store_call(store, "_repair_row", ARGUMENTS(INT("rel", rel), TEXT("key", key)), NULL, error);
}

bool store_record_reconcile(struct store store, int64_t rel, const char *target, int64_t differences,
                            int64_t repaired, struct error *error)
{
    return store_call(store, "_record_reconcile",
                      ARGUMENTS(INT("rel", rel), TEXT("target", target), INT("differences", differences),
                                INT("repaired", repaired)),
                      NULL, error);
}
