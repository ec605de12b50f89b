/* The checks of PostgreSQL: connection, server, schema, grants and old snapshots. */
#include "checkup.h"

#include "outboxd/store/operate.h"
#include "outboxd/store/schema.h"
#include "outboxd/store/status.h"

#define GRANT_REMEDY "As the outbox's owner, run `outboxd migrate --grant ROLE=publisher`, or =operator."
#define MEND_REMEDY "As the outbox's owner, run `outboxd migrate`, which puts the definitions back."
#define DEFINITIONS_NAMED 10
#define STANDBY_REMEDY "End the long query on that standby, or turn its hot_standby_feedback off."

static void fail_query(struct checkup *checkup, enum check check, const struct error *error)
{
    checkup_fail(checkup, check,
                 error->kind == ERROR_DENIED
                     ? GRANT_REMEDY
                     : "Look at PostgreSQL's log, and for locks on the outbox's tables; then run this again.",
                 "could not be checked: %s", error->text);
}

/* A fault that outboxd found in the schema itself, as opposed to a statement that failed. */
static bool is_schema_fault(const struct error *error)
{
    return error->kind == ERROR_FAILED && error->sqlstate[0] == '\0';
}

static cJSON *ask(struct checkup *checkup, enum check check, struct db *db,
                  cJSON *(*report)(struct store, struct error *))
{
    if (db_is_broken(db))
        return NULL;
    struct error error = {0};
    cJSON *answer = report(store_on_db(db), &error);
    if (answer == NULL)
        fail_query(checkup, check, &error);
    return answer;
}

static void check_server(struct checkup *checkup, int version, const cJSON *server)
{
    const enum check check = CHECK_DATABASE_SERVER;
    int major = version / 10000;
    int minor = version % 10000;
    if (major < 14)
        checkup_fail(checkup, check, "Upgrade to PostgreSQL 14 or later.", "PostgreSQL %d is not supported",
                     major);
    else if (major == 14 && minor < 4)
        checkup_warn(checkup, check, "Upgrade to 14.4 or later, and rebuild indexes that were made that way.",
                     "on PostgreSQL 14.%d, CREATE INDEX and REINDEX with CONCURRENTLY can silently leave "
                     "rows out of an index",
                     minor);
    else if (major > 18)
        checkup_warn(checkup, check, "Look for a newer outboxd.",
                     "PostgreSQL %d is newer than this release of outboxd was made for (14 to 18)", major);
    if (!json_bool(server, "fsync"))
        checkup_warn(checkup, check, "Set fsync = on.",
                     "fsync is off, so a power cut can take back events that were already published");
    if (!json_bool(server, "autovacuum"))
        checkup_warn(checkup, check,
                     "Set autovacuum = on and track_counts = on, or vacuum the outbox's tables often.",
                     "autovacuum is off, so every sent event leaves a dead row in the queue for good");
    if (checkup_is_silent(checkup, check))
        checkup_pass(checkup, check, "PostgreSQL %d.%d, with fsync and autovacuum", major, minor);
}

/* Returns whether the role may read the outbox's state. */
static bool check_own_levels(struct checkup *checkup, const cJSON *server)
{
    struct buffer names = {0};
    const cJSON *level;
    cJSON_ArrayForEach (level, json_member(server, "levels"))
        buffer_printf(&names, "%s%s", names.length > 0 ? ", " : "", cJSON_GetStringValue(level));
    const char *levels = buffer_text(&names);
    bool publishes = strstr(levels, "publisher") != NULL;
    bool reads = publishes || strstr(levels, "operator") != NULL;
    if (reads)
        checkup_pass(checkup, CHECK_GRANTS, "role %s has the access of: %s%s", status_text(server, "role"),
                     levels, publishes ? "" : " (`outboxd run` needs publisher)");
    else
        checkup_fail(checkup, CHECK_GRANTS, GRANT_REMEDY, "role %s is neither a publisher nor an operator",
                     status_text(server, "role"));
    buffer_free(&names);
    return reads;
}

static void check_grants(struct checkup *checkup, struct db *db)
{
    cJSON *problems = ask(checkup, CHECK_GRANTS, db, store_access_problems);
    const cJSON *each;
    cJSON_ArrayForEach (each, problems) {
        if (json_text(each, "level") != NULL)
            checkup_fail(checkup, CHECK_GRANTS,
                         "As the outbox's owner, run `outboxd migrate`, with --revoke ROLE=LEVEL if the role "
                         "is to lose the level.",
                         "role %s is a %s, but may not use %s", status_text(each, "role"),
                         status_text(each, "level"), status_text(each, "object"));
        else
            checkup_warn(checkup, CHECK_GRANTS,
                         "As the outbox's owner, run `outboxd migrate` or `SELECT outbox.restore_access()`, "
                         "which revoke them.",
                         "role %s has privileges that no level of its gives: %" PRId64 ", such as on %s",
                         status_text(each, "role"), json_int(each, "privileges"),
                         status_text(each, "object"));
    }
    cJSON_Delete(problems);
}

static void report_snapshot(struct checkup *checkup, const cJSON *holder)
{
    const char *kind = status_text(holder, "kind");
    const char *name = status_text(holder, "name");
    int64_t pid = json_int(holder, "pid");
    struct buffer who = {0}, remedy = {0};
    if (strcmp(kind, "session") == 0) {
        buffer_printf(&who, "the session with pid %" PRId64 " (%s)", pid, name);
        buffer_printf(&remedy, "Let it finish, or end it with `SELECT pg_terminate_backend(%" PRId64 ")`.",
                      pid);
    } else if (strcmp(kind, "standby") == 0) {
        buffer_printf(&who, "the standby served by pid %" PRId64 " (%s)", pid, name);
        buffer_add_text(&remedy, STANDBY_REMEDY);
    } else if (strcmp(kind, "prepared") == 0) {
        buffer_printf(&who, "the prepared transaction %s", name);
        buffer_add_text(&remedy, "Have its coordinator end it, with COMMIT PREPARED or ROLLBACK PREPARED.");
    } else if (pid != 0) {
        buffer_printf(&who, "the replication slot %s, in use by pid %" PRId64 ",", name, pid);
        buffer_add_text(&remedy, STANDBY_REMEDY);
    } else {
        buffer_printf(&who, "the replication slot %s", name);
        buffer_printf(&remedy,
                      "Bring its standby back, or drop it with `SELECT pg_drop_replication_slot('%s')`.",
                      name);
    }
    char age[CLOCK_DURATION_SIZE];
    bool timed = cJSON_IsNumber(json_member(holder, "age_seconds"));
    checkup_warn(checkup, CHECK_SNAPSHOTS, buffer_text(&remedy),
                 "%s has held a snapshot%s%s%s, so vacuum cannot clean the queue and it grows on disk",
                 buffer_text(&who), timed ? " for " : "",
                 timed ? status_duration(holder, "age_seconds", age) : "",
                 json_bool(holder, "many_events") ? " across 100,000 events or more" : "");
    buffer_free(&who);
    buffer_free(&remedy);
}

static void check_snapshots(struct checkup *checkup, struct db *db)
{
    cJSON *holders = ask(checkup, CHECK_SNAPSHOTS, db, store_snapshot_holders);
    const cJSON *holder;
    cJSON_ArrayForEach (holder, holders)
        report_snapshot(checkup, holder);
    if (holders != NULL && checkup_is_silent(checkup, CHECK_SNAPSHOTS))
        checkup_pass(checkup, CHECK_SNAPSHOTS, "no old snapshot holds vacuum back");
    cJSON_Delete(holders);
}

static void report_definition(struct checkup *checkup, const char *name, const char *state)
{
    if (strcmp(state, "foreign") == 0)
        checkup_warn(checkup, CHECK_SCHEMA, "Drop it, or move it to a schema of yours.",
                     "%s is not outboxd's, and could take a call or an insert that is meant for the outbox",
                     name);
    else if (strcmp(state, "retired") == 0)
        checkup_warn(checkup, CHECK_SCHEMA,
                     "Change the objects of yours that use it, then run `outboxd migrate`.",
                     "%s is left from an earlier release", name);
    else
        checkup_fail(checkup, CHECK_SCHEMA, MEND_REMEDY, "%s was %s", name,
                     strcmp(state, "missing") == 0 ? "dropped" : "altered");
}

static void check_definitions(struct checkup *checkup, struct db *db)
{
    struct error error = {0};
    cJSON *survey = schema_survey(db, &error);
    int damaged = 0;
    int others = 0;
    if (survey == NULL) {
        fail_query(checkup, CHECK_SCHEMA, &error);
    } else if (cJSON_IsNull(survey)) {
        checkup_pass(checkup, CHECK_SCHEMA,
                     "this binary (schema version %d) can serve it; only a newer one can check its functions",
                     schema_version());
    } else if (!json_bool(survey, "same_build")) {
        checkup_fail(
            checkup, CHECK_SCHEMA, MEND_REMEDY,
            "its functions come from another build, or outbox._manifest, which lists them, is damaged");
    } else {
        const cJSON *object;
        cJSON_ArrayForEach (object, json_member(survey, "objects")) {
            const char *state = status_text(object, "state");
            int *count = strcmp(state, "foreign") == 0 || strcmp(state, "retired") == 0 ? &others : &damaged;
            if (strcmp(state, "intact") != 0 && ++*count <= DEFINITIONS_NAMED)
                report_definition(checkup, status_text(object, "name"), state);
        }
    }
    if (damaged > DEFINITIONS_NAMED)
        checkup_fail(checkup, CHECK_SCHEMA, MEND_REMEDY, "%d more were dropped or altered",
                     damaged - DEFINITIONS_NAMED);
    if (checkup_is_silent(checkup, CHECK_SCHEMA))
        checkup_pass(checkup, CHECK_SCHEMA, "version %d, with the functions and views of this binary",
                     schema_version());
    cJSON_Delete(survey);
}

static bool read_max_event_bytes(struct checkup *checkup, struct db *db, struct error *error)
{
    struct rows *rows = store_config(db, "max_event_bytes", error);
    if (rows == NULL)
        return false;
    checkup->max_event_bytes = rows_count(rows) > 0 ? rows_int(rows, 0, 1) : 0;
    rows_free(rows);
    return true;
}

static void check_installation(struct checkup *checkup, struct db *db, const cJSON *server)
{
    struct error error = {0};
    if (!schema_check(db, &error)) {
        if (error.kind == ERROR_DENIED && !check_own_levels(checkup, server))
            checkup_skip(checkup, CHECK_SCHEMA, "installed, but this role may not read its version");
        else if (is_schema_fault(&error))
            checkup_fail(checkup, CHECK_SCHEMA,
                         "Run `outboxd migrate` as the outbox's owner, with the release that publishers use.",
                         "%s", error.text);
        else
            fail_query(checkup, CHECK_SCHEMA, &error);
        return;
    }
    check_definitions(checkup, db);
    if (!check_own_levels(checkup, server))
        return;
    check_grants(checkup, db);
    check_snapshots(checkup, db);

    checkup->topology = schema_topology(db, &error);
    if (checkup->topology == NULL && is_schema_fault(&error))
        checkup_fail(checkup, CHECK_SCHEMA, "Run `outboxd migrate`, which puts back missing rows.", "%s",
                     error.text);
    else if (checkup->topology == NULL || !read_max_event_bytes(checkup, db, &error) ||
             (checkup->sources = store_own_sources(store_on_db(db), &error)) == NULL ||
             (checkup->recent_types = store_recent_types(store_on_db(db), &error)) == NULL)
        fail_query(checkup, CHECK_SCHEMA, &error);

    if (db_is_broken(db))
        return;
    cJSON *status = store_status(store_on_db(db), 1, &error);
    if (status != NULL)
        check_outbox(checkup, status);
    else
        fail_query(checkup, CHECK_PUBLISHERS, &error);
    cJSON_Delete(status);
}

void check_database(struct checkup *checkup, const struct db_config *config)
{
    struct error error = {0};
    struct db *db = db_connect(config, &error);
    if (db == NULL) {
        checkup_fail(
            checkup, CHECK_DATABASE,
            "Check --database-url (or DATABASE_URL) and the password, and that it leads to the primary.",
            "%s", error.text);
        return;
    }
    checkup_pass(checkup, CHECK_DATABASE, "connected to %s", db_describe(db));
    cJSON *server = schema_describe_server(db, &error);
    if (server == NULL)
        fail_query(checkup, CHECK_DATABASE_SERVER, &error);
    if (server != NULL) {
        check_server(checkup, db_server_version(db), server);
        check_installation(checkup, db, server);
    }
    cJSON_Delete(server);
    db_close(db);
}
