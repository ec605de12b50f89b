#include "outboxd/store/tables.h"

#include "call.h"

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

void store_add_key_part(struct buffer *sql, size_t place, const char *type)
{
    buffer_printf(sql, STORE_SCHEMA "._key_part(c.cell[%zu]::%s)", place, type);
}

bool store_repair_row(struct store store, int64_t rel, const char *key, struct error *error)
{
    return store_call(store, "_repair_row", ARGUMENTS(INT("rel", rel), TEXT("key", key)), NULL, error);
}
