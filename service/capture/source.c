#include "source.h"

#include "outboxd/base/clock.h"
#include "outboxd/base/json.h"
#include "outboxd/base/memory.h"
#include "outboxd/base/text.h"
#include "outboxd/pg/replication.h"
#include "outboxd/store/store.h"

#include <stdlib.h>

enum {
    CREATE_SLOT_MS = 10 * 60 * 1000,
    VISIBLE_WAIT_MS = 5000,
    VISIBLE_POLL_MS = 10,
};

struct db *source_connect(const struct db_config *config, struct error *error)
{
    struct db *source = db_connect(config, error);
    if (source == NULL) {
        error_wrap(error, "--source-url");
        return NULL;
    }
    db_hide_values(source);
    if (db_server_version(source) >= 140000)
        return source;
    error_set(error, ERROR_USAGE, "the source must be PostgreSQL 14 or later");
    db_close(source);
    return NULL;
}

void source_add_settings(struct buffer *sql, const char *set)
{
    struct buffer file = {0};
    sql_add_file(&file, "sql/queries/capture_settings.sql");
    for (const char *next = strstr(file.data, "SET "); next != NULL;) {
        const char *setting = next + strlen("SET ");
        next = strstr(setting, "SET ");
        buffer_printf(sql, "%s %.*s;", set, (int)(next != NULL ? (size_t)(next - setting) : strlen(setting)),
                      setting);
    }
    buffer_free(&file);
}

bool source_begin(struct db *source, const char *first, struct error *error)
{
    struct buffer sql = {0};
    /* A process that freezes must not keep the source's vacuum or DDL waiting. */
    buffer_add_text(&sql, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL lock_timeout = '1s';"
                          "SET LOCAL idle_in_transaction_session_timeout = '30s';");
    source_add_settings(&sql, "SET LOCAL");
    buffer_add_text(&sql, first);
    bool begun = db_script(source, sql.data, error);
    buffer_free(&sql);
    return begun;
}

bool source_end(struct db *source, bool succeeded, struct error *error)
{
    struct error ignored;
    return db_script(source, "ROLLBACK", succeeded ? error : &ignored) && succeeded;
}

cJSON *source_query(struct db *source, const char *path, struct params *params, struct error *error)
{
    struct buffer sql = {0};
    sql_add_file(&sql, path);
    cJSON *result = db_query_json(source, sql.data, params, error);
    buffer_free(&sql);
    return result;
}

cJSON *source_describe(struct db *source, const char *slot, const char *publication, const cJSON *tables,
                       bool by_name, struct error *error)
{
    cJSON *list = cJSON_CreateArray();
    const cJSON *table;
    cJSON_ArrayForEach (table, tables) {
        cJSON *item = cJSON_CreateObject();
        json_add_int(item, "oid", json_int(table, "oid"));
        json_add_text(item, "first_name", json_text(table, "first_name"));
        json_add_text(item, "aggregate_type", json_text(table, "aggregate_type"));
        cJSON_AddItemToArray(list, item);
    }
    char *text = cJSON_PrintUnformatted(list);
    cJSON_Delete(list);
    struct params params = {0};
    params_text(&params, slot);
    params_text(&params, publication);
    params_text(&params, text);
    params_bool(&params, by_name);
    free(text);
    cJSON *facts = source_begin(source, "", error)
                       ? source_query(source, "sql/queries/capture_describe.sql", &params, error)
                       : NULL;
    params_free(&params);
    if (source_end(source, facts != NULL, error))
        return facts;
    cJSON_Delete(facts);
    return NULL;
}

cJSON *source_describe_plan(struct db *source, const cJSON *plan, bool by_name, struct error *error)
{
    return source_describe(source, json_text(plan, "slot"), json_text(plan, "publication"),
                           json_member(plan, "tables"), by_name, error);
}

bool source_end_lsn(struct db *source, uint64_t *lsn, struct error *error)
{
    struct buffer sql = {0};
    sql_add_file(&sql, "sql/queries/capture_end.sql");
    struct rows *rows = db_query(source, sql.data, NULL, DB_TEXT, error);
    buffer_free(&sql);
    if (rows == NULL)
        return false;
    *lsn = lsn_parse(rows_text(rows, 0, 0));
    bool must_flush = rows_bool(rows, 0, 1);
    rows_free(rows);
    /* `local`, since the source's synchronous standby may be away. */
    return !must_flush || db_execute(source,
                                     "SELECT pg_catalog.set_config('synchronous_commit', 'local', true),"
                                     " pg_catalog.pg_logical_emit_message(true, 'outboxd', '')",
                                     NULL, error);
}

bool source_await_visible(struct db *source, uint64_t xid, struct error *error)
{
    for (int64_t deadline_ms = clock_now_ms() + VISIBLE_WAIT_MS; clock_now_ms() < deadline_ms;) {
        struct params params = {0};
        int64_t visible = 0;
        params_int(&params, (int64_t)xid);
        if (!db_query_int(
                source, "SELECT pg_catalog.pg_visible_in_snapshot($1, pg_catalog.pg_current_snapshot())::int",
                &params, &visible, error))
            return false;
        if (visible != 0)
            return true;
        clock_sleep_ms(VISIBLE_POLL_MS);
    }
    return error_set(error, ERROR_UNAVAILABLE,
                     "a transaction that changed a table's definition is still waiting for the source's "
                     "synchronous standby");
}

bool source_has_passed(struct db *source, int64_t xid, bool *passed, struct error *error)
{
    int64_t oldest = 0;
    bool asked = db_query_int(
        source, "SELECT pg_catalog.pg_snapshot_xmin(pg_catalog.pg_current_snapshot())::text::bigint", NULL,
        &oldest, error);
    *passed = oldest >= xid;
    return asked;
}

static bool ask_is_partition(struct db *source, uint32_t part, uint32_t table, bool *is, struct error *error)
{
    struct params params = {0};
    int64_t count = 0;
    params_int(&params, part);
    params_int(&params, table);
    bool asked = db_query_int(source,
                              "SELECT pg_catalog.count(*) FROM pg_catalog.pg_partition_ancestors($1::oid) a "
                              "WHERE a.relid = $2::oid",
                              &params, &count, error);
    *is = count > 0;
    return asked;
}

bool source_is_partition(struct db *source, uint32_t part, uint32_t table, uint64_t xid, bool *is,
                         struct error *error)
{
    return ask_is_partition(source, part, table, is, error) &&
           (*is ||
            (source_await_visible(source, xid, error) && ask_is_partition(source, part, table, is, error)));
}

static bool call_on_slot(struct db *source, const char *sql, const char *slot, int64_t *result,
                         struct error *error)
{
    struct params params = {0};
    params_text(&params, slot);
    return db_query_int(source, sql, &params, result, error);
}

bool source_slot_is_read(struct db *source, const char *slot, bool *active, struct error *error)
{
    int64_t pid = 0;
    bool asked =
        call_on_slot(source, "SELECT active_pid FROM pg_catalog.pg_replication_slots WHERE slot_name = $1",
                     slot, &pid, error);
    *active = pid != 0;
    return asked;
}

bool source_create_slot(struct db *source, const struct db_config *config, const char *slot, bool standby,
                        struct error *error)
{
    int64_t ignored;
    db_set_timeout(source, CREATE_SLOT_MS);
    bool made = call_on_slot(
        source,
        db_server_version(source) >= 170000 && !standby
            ? "SELECT 1 FROM pg_catalog.pg_create_logical_replication_slot($1, 'pgoutput', failover => true)"
            : "SELECT 1 FROM pg_catalog.pg_create_logical_replication_slot($1, 'pgoutput')",
        slot, &ignored, error);
    db_set_timeout(source, config->timeout_ms);
    return made || error_is_sqlstate(error, "42710") || error_wrap(error, "cannot create the slot %s", slot);
}

bool source_drop_slot(struct db *source, const char *slot, struct error *error)
{
    int64_t ignored;
    return call_on_slot(source, "SELECT 1 FROM pg_catalog.pg_drop_replication_slot($1)", slot, &ignored,
                        error) ||
           error_is_sqlstate(error, "42704");
}

bool source_may_retry(const struct error *error)
{
    /* Connection, a lost race, resources, an operator's intervention, a standby, an idle transaction, a lock.
     */
    static const char *const passing[] = {"08", "40", "53", "57", "25006", "25P03", "55P03"};
    for (size_t i = 0; i < COUNT_OF(passing); i++) {
        if (text_starts_with(error->sqlstate, passing[i]))
            return true;
    }
    return error->kind == ERROR_UNAVAILABLE;
}
