#include "outboxd/store/schema.h"

#include "call.h"
#include "outboxd/base/asset.h"
#include "outboxd/base/json.h"
#include "outboxd/base/log.h"
#include "outboxd/base/text.h"
#include "script.h"

#include <inttypes.h>

/* Longer than the wait for another migration, in sql/migrate/begin.sql. */
#define MIGRATE_TIMEOUT_MS (10 * 60 * 1000)

struct installed {
    int version; /* 0 for none */
    int64_t oldest_binary;
    bool same_history;
    bool ledger_dropped; /* outbox.installed is gone, and the manifest gave the version */
};

/* The answers of sql/migrate/is_installed.sql, besides 0. */
enum {
    HAS_LEDGER = 1,
    HAS_OUR_MANIFEST = 2
};

static bool read_installed(struct db *db, struct installed *installed, struct error *error)
{
    int64_t present = 0;
    *installed = (struct installed){.same_history = true};
    if (db_server_version(db) < 140000)
        return error_set(error, ERROR_FAILED, "PostgreSQL 14 or later is needed, and this is %d",
                         db_server_version(db) / 10000);
    struct params params = {0};
    struct buffer build = {0};
    script_add_build(&build);
    params_text(&params, buffer_text(&build));
    buffer_clear(&build);
    sql_add_file(&build, "sql/migrate/is_installed.sql");
    bool asked = db_query_int(db, build.data, &params, &present, error);
    buffer_free(&build);
    installed->ledger_dropped = present == HAS_OUR_MANIFEST;
    installed->version = installed->ledger_dropped ? schema_version() : 0;
    if (!asked || present != HAS_LEDGER)
        return asked;
    params = (struct params){0};
    params_int(&params, schema_version());
    struct rows *rows =
        db_query(db,
                 "SELECT version, oldest_binary, array_to_string(checksums[1:$1], ',') FROM " STORE_SCHEMA
                 ".installed()",
                 &params, DB_TEXT, error);
    if (rows == NULL)
        return false;
    installed->version = (int)rows_int(rows, 0, 0);
    installed->oldest_binary = rows_int(rows, 0, 1);
    struct buffer ours = {0};
    script_add_checksums(&ours, installed->version);
    const char *theirs = rows_text(rows, 0, 2);
    installed->same_history = theirs != NULL && strcmp(theirs, buffer_text(&ours)) == 0;
    buffer_free(&ours);
    rows_free(rows);
    return true;
}

bool schema_check_oldest(int64_t oldest_binary, struct error *error)
{
    return oldest_binary <= schema_version() ||
           error_set(error, ERROR_FAILED,
                     "the outbox schema is too new: it needs a binary that knows version %" PRId64
                     ", and outboxd %s knows %d. Upgrade outboxd",
                     oldest_binary, OUTBOXD_VERSION, schema_version());
}

bool schema_check(struct db *db, struct error *error)
{
    struct installed installed;
    if (!read_installed(db, &installed, error))
        return false;
    if (installed.version == 0)
        return error_set(error, ERROR_FAILED,
                         "the %s schema is missing in database %s. Install it with `outboxd migrate`",
                         db_schema(db), db_describe(db));
    if (installed.ledger_dropped)
        return error_set(error, ERROR_FAILED, "the function %s.installed was dropped. Run `outboxd migrate`",
                         db_schema(db));
    if (installed.version < schema_version())
        return error_set(
            error, ERROR_FAILED,
            "the outbox schema is at version %d, and this binary needs %d. Run `outboxd migrate`",
            installed.version, schema_version());
    return schema_check_oldest(installed.oldest_binary, error);
}

static bool check_lanes(struct db *db, int wanted, struct error *error)
{
    int64_t lanes = 0;
    if (!store_call(store_on_db(db), "_lane_count", NULL, RESULT(GET_INT(NULL, &lanes)), error))
        return false;
    return lanes == wanted ||
           error_set(error, ERROR_USAGE,
                     "--lanes is %d, but the lane count was fixed at %" PRId64 " at installation", wanted,
                     lanes);
}

/* In a transaction whose settings keep names qualified and unquoted. */
static cJSON *survey(struct db *db, struct error *error)
{
    cJSON *answer = sql_query_file(db, "sql/migrate/definitions.sql", error);
    if (answer == NULL)
        return NULL;
    struct buffer build = {0};
    script_add_build(&build);
    const char *theirs = json_text(answer, "build");
    cJSON_AddBoolToObject(answer, "same_build", theirs != NULL && strcmp(theirs, buffer_text(&build)) == 0);
    buffer_free(&build);
    return answer;
}

cJSON *schema_survey(struct db *db, struct error *error)
{
    struct installed installed;
    if (!read_installed(db, &installed, error))
        return NULL;
    if (installed.version > schema_version())
        return cJSON_CreateNull();
    cJSON *answer = db_script(db,
                              "BEGIN READ ONLY; SET LOCAL search_path = pg_catalog, pg_temp;"
                              "SET LOCAL quote_all_identifiers = off; SET LOCAL jit = off;"
                              "SET LOCAL standard_conforming_strings = on",
                              error)
                        ? survey(db, error)
                        : NULL;
    struct error ignored;
    db_script(db, "ROLLBACK", &ignored);
    return answer;
}

/* Adds as little as puts the definitions of a current schema right: nothing, if they are. */
static bool add_mending(struct db *db, const struct schema_plan *plan, struct buffer *sql,
                        struct error *error)
{
    cJSON *answer = survey(db, error);
    if (answer == NULL)
        return false;
    bool everything = !json_bool(answer, "same_build");
    bool functions = false;
    const cJSON *object;
    cJSON_ArrayForEach (object, json_member(answer, "objects")) {
        const char *state = json_text(object, "state");
        if (strcmp(state, "intact") == 0 || strcmp(state, "foreign") == 0)
            continue;
        functions = true;
        everything = everything || !text_starts_with(json_text(object, "name"), "function ");
    }
    cJSON_Delete(answer);
    if (everything)
        script_add_upgrade(sql, plan, schema_version());
    else if (functions)
        script_add_functions(sql);
    return true;
}

static bool migrate_in_transaction(struct db *db, const struct schema_plan *plan, struct buffer *sql,
                                   int *from, struct error *error)
{
    struct installed installed;
    script_add_opening(sql);
    if (!db_script(db, buffer_text(sql), error) || !read_installed(db, &installed, error) ||
        !schema_check_oldest(installed.oldest_binary, error))
        return false;
    if (!installed.same_history)
        return error_set(
            error, ERROR_FAILED,
            "the checksums of the installed migrations differ from this binary's, so the schema comes "
            "from another build. Use the outboxd release that installed it, or a later one");
    *from = installed.version;
    buffer_clear(sql);
    if (installed.version < schema_version())
        script_add_upgrade(sql, plan, installed.version);
    else if (installed.version == schema_version() && !add_mending(db, plan, sql, error))
        return false;
    if (sql->length > 0 && !db_script(db, buffer_text(sql), error))
        return false;
    if (plan->lanes > 0 && !check_lanes(db, plan->lanes, error))
        return false;
    buffer_clear(sql);
    script_add_closing(sql, plan);
    return db_script(db, buffer_text(sql), error);
}

bool schema_migrate(struct db *db, const struct schema_plan *plan, int *from, struct error *error)
{
    struct buffer sql = {0};
    db_set_timeout(db, MIGRATE_TIMEOUT_MS);
    bool migrated = migrate_in_transaction(db, plan, &sql, from, error);
    bool whole = migrated;
    if (migrated && *from > 0 && *from < schema_version()) {
        buffer_clear(&sql);
        script_add_retirement(&sql);
        whole = db_script(db, buffer_text(&sql), error);
    }
    buffer_free(&sql);
    struct error ignored;
    if (!whole)
        db_script(db, "ROLLBACK", &ignored);
    if (migrated && !whole)
        log_warn("the upgrade is done, but its retired functions stay until the next migrate: %s",
                 error->text);
    if (migrated)
        return true;
    if (error_is_sqlstate(error, "55P03"))
        return error_set(
            error, ERROR_FAILED,
            "gave up waiting for a lock that another transaction holds, so that the application does "
            "not queue behind the migration. Nothing was changed; run `outboxd migrate` again");
    return false;
}

struct db *schema_connect(const struct db_config *config, struct error *error)
{
    struct db *db = db_connect(config, error);
    if (db != NULL && !schema_check(db, error)) {
        db_close(db);
        return NULL;
    }
    return db;
}

struct topology *schema_topology(struct db *db, struct error *error)
{
    cJSON *json = store_call_json(store_on_db(db), "_topology", NULL, error);
    return json == NULL ? NULL : topology_parse(json, error);
}

cJSON *schema_describe_server(struct db *db, struct error *error)
{
    return sql_query_file(db, "sql/queries/doctor_server.sql", error);
}
