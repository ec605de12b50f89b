#include "outboxd/pg/db.h"

#include "outboxd/base/clock.h"
#include "outboxd/base/memory.h"
#include "outboxd/base/text.h"
#include "wire.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    /* How soon a wait notices an interrupt that another thread took. */
    POLL_MS = 100,
};

struct db {
    PGconn *connection;
    PGcancel *cancel; /* made early, since a lost connection gives none; NULL once used */
    struct backend backend;
    int64_t timeout_ms;
    char description[400];
    char schema[DB_SCHEMA_MAX + 1];
    bool broken, remembered, hides_values;
    /* The server's default is not READ COMMITTED, so each statement asks for it. */
    bool wraps;

    /* The statement under way. */
    bool busy;
    bool unconfirmed; /* it has committed without its synchronous standby */
    struct buffer text;
    int syncs_left; /* in a wrapped one */
    int results_before_ours;
    size_t most_bytes; /* of a result that comes row by row */
    bool cut;
    PGresult *result;
    struct error failure;
};

static void take_notice(void *argument, const PGresult *notice)
{
    struct db *db = argument;
    if (complaint_is_unconfirmed_commit(notice))
        db->unconfirmed = true;
    else
        complaint_log_notice(notice, db->schema, db->hides_values);
}

bool db_check_config(const struct db_config *config, struct error *error)
{
    conninfo_connect(config, true, error);
    return error->kind == ERROR_NONE;
}

struct db *db_connect(const struct db_config *config, struct error *error)
{
    PGconn *connection = conninfo_connect(config, false, error);
    if (connection == NULL)
        return NULL;
    struct db *db = memory_zeroed(1, sizeof *db);
    db->connection = connection;
    db->timeout_ms = config->timeout_ms;
    db_use_schema(db, config->schema);
    snprintf(db->description, sizeof db->description, "%s at %s:%s", PQdb(connection), PQhost(connection),
             PQport(connection));
    uint64_t chance;
    text_random(&chance, sizeof chance);
    snprintf(db->backend.name, sizeof db->backend.name, "%016" PRIx64, chance);
    db->backend.pid = PQbackendPID(connection);
    db->cancel = PQgetCancel(connection);
    PQsetNoticeReceiver(connection, take_notice, db);
    PQsetErrorVerbosity(connection, PQERRORS_TERSE);
    PQsetnonblocking(connection, 1);

    int64_t wraps = 0;
    if (!db_query_int(db,
                      "SELECT (pg_catalog.current_setting('transaction_isolation') <> 'read committed')::int",
                      NULL, &wraps, error) ||
        !abandon_clear(db, error)) {
        db_close(db);
        return NULL;
    }
    db->wraps = wraps != 0;
    return db;
}

static void cancel_statement(struct db *db)
{
    if (db->busy && db->cancel != NULL) {
        db->broken = true;
        abandon_cancel(db->cancel);
        db->cancel = NULL;
    }
}

void db_close(struct db *db)
{
    if (db == NULL)
        return;
    if (db_give_up(db))
        cancel_statement(db);
    PQfreeCancel(db->cancel);
    PQclear(db->result);
    PQfinish(db->connection);
    buffer_free(&db->text);
    free(db);
}

bool db_give_up(struct db *db)
{
    if ((db->broken || db->busy) && !db->remembered)
        abandon_remember(&db->backend);
    db->remembered = true;
    return db->busy;
}

void db_hide_values(struct db *db)
{
    db->hides_values = true;
}

void db_show_values(struct db *db)
{
    db->hides_values = false;
}

void db_set_timeout(struct db *db, int64_t timeout_ms)
{
    db->timeout_ms = timeout_ms;
}

bool db_is_broken(const struct db *db)
{
    return db->broken;
}

int db_server_version(const struct db *db)
{
    return PQserverVersion(db->connection);
}

void db_use_schema(struct db *db, const char *schema)
{
    snprintf(db->schema, sizeof db->schema, "%s", schema != NULL ? schema : DB_SCHEMA_DEFAULT);
}

const char *db_schema(const struct db *db)
{
    return db->schema;
}

const char *db_describe(const struct db *db)
{
    return db->description;
}

int db_socket(const struct db *db)
{
    return PQsocket(db->connection);
}

static bool fail_connection(struct db *db, struct error *error)
{
    db->broken = true;
    conninfo_fail(error, ERROR_UNAVAILABLE,
                  db->failure.kind != ERROR_NONE ? db->failure.text : PQerrorMessage(db->connection));
    return error_wrap(error, "lost the connection to PostgreSQL");
}

static void fail_unconfirmed(struct db *db, struct error *error)
{
    db->broken = true;
    error_set(error, ERROR_UNAVAILABLE,
              "the wait for the synchronous standby was cancelled, so a failover could still take the "
              "statement back");
}

static bool begin_statement(struct db *db, struct error *error)
{
    db->failure.kind = ERROR_NONE;
    db->syncs_left = 0;
    db->results_before_ours = 0;
    return !db->broken || error_set(error, ERROR_UNAVAILABLE, "the connection to PostgreSQL was lost");
}

/* Puts the comment before a statement by which sql/queries/abandoned.sql knows it, also behind a pooler.
 * Valid until the next call. */
static const char *labelled(struct db *db, const char *sql)
{
    buffer_clear(&db->text);
    buffer_printf(&db->text, "/* outboxd %s, %" PRId64 " ms */ ", db->backend.name, db->timeout_ms);
    db_add_for_schema(&db->text, sql, db->schema);
    db->busy = true;
    return db->text.data;
}

static bool send_bare(struct db *db, const char *sql)
{
    return PQsendQueryParams(db->connection, labelled(db, sql), 0, NULL, NULL, NULL, NULL, 0);
}

bool db_send(struct db *db, const char *sql, const struct params *params, enum db_format format,
             struct error *error)
{
    const char *values[PARAMS_MAX];
    int lengths[PARAMS_MAX];
    int formats[PARAMS_MAX];
    int count = params != NULL ? params->count : 0;
    for (int i = 0; i < count; i++) {
        const struct param *param = &params->item[i];
        values[i] = param->null ? NULL : buffer_text(&param->value);
        lengths[i] = (int)param->value.length;
        formats[i] = param->binary;
    }
    if (!begin_statement(db, error))
        return false;

    PGconn *connection = db->connection;
    bool wrap = db->wraps && PQtransactionStatus(connection) == PQTRANS_IDLE;
    bool sent =
        !wrap || (PQenterPipelineMode(connection) && send_bare(db, "BEGIN ISOLATION LEVEL READ COMMITTED"));
    sent = sent && PQsendQueryParams(connection, labelled(db, sql), count, NULL, values, lengths, formats,
                                     format == DB_BINARY);
    if (wrap) {
        /* All is sent at once, so that a process that freezes now leaves no transaction open.
         * COMMIT has a sync of its own, so that it also ends a transaction that failed. */
        sent = sent && PQpipelineSync(connection) && send_bare(db, "COMMIT") && PQpipelineSync(connection);
        db->syncs_left = 2;
        db->results_before_ours = 1;
    }
    return sent || fail_connection(db, error);
}

static void keep_row(struct db *db, const PGresult *row)
{
    int place = PQntuples(db->result);
    db->cut = db->cut || PQresultMemorySize(db->result) >= db->most_bytes;
    for (int i = 0; !db->cut && i < PQnfields(row); i++) {
        if (!PQsetvalue(db->result, place, i, PQgetvalue(row, 0, i),
                        PQgetisnull(row, 0, i) ? -1 : PQgetlength(row, 0, i)))
            error_set(&db->failure, ERROR_FAILED, "out of memory for a row");
    }
}

/* Takes one of libpq's results, and returns whether it was the last. */
static bool take_result(struct db *db, PGresult *result)
{
    if (result == NULL)
        return db->syncs_left == 0 || PQstatus(db->connection) != CONNECTION_OK;
    ExecStatusType status = PQresultStatus(result);
    bool last = false;
    if (status == PGRES_PIPELINE_SYNC) {
        last = --db->syncs_left == 0;
        if (last)
            PQexitPipelineMode(db->connection);
    } else if (status == PGRES_FATAL_ERROR || status == PGRES_BAD_RESPONSE) {
        if (db->failure.kind == ERROR_NONE)
            complaint_to_error(result, db->schema, db->hides_values, &db->failure);
    } else if (db->results_before_ours-- == 0) {
        db->result = result;
        return false;
    } else if (status == PGRES_SINGLE_TUPLE) {
        keep_row(db, result);
    }
    PQclear(result);
    return last;
}

enum db_progress db_pump(struct db *db, struct rows **rows, struct error *error)
{
    *rows = NULL;
    int unsent = PQflush(db->connection);
    bool alive = unsent >= 0 && PQconsumeInput(db->connection);
    for (bool last = false; alive && !last;) {
        if (PQisBusy(db->connection))
            return unsent > 0 ? DB_WANT_WRITE : DB_WANT_READ;
        last = take_result(db, PQgetResult(db->connection));
    }
    /* The result counts only now, since the commit that follows it can still fail. */
    db->busy = !alive || PQstatus(db->connection) != CONNECTION_OK;
    if (db->busy)
        fail_connection(db, error);
    else if (db->unconfirmed)
        fail_unconfirmed(db, error);
    else if (db->failure.kind != ERROR_NONE)
        *error = db->failure;
    else if (db->result == NULL)
        error_set(error, ERROR_FAILED, "PostgreSQL gave no result");
    else
        *rows = (struct rows *)db->result;
    if (*rows == NULL)
        PQclear(db->result);
    db->result = NULL;
    return DB_DONE;
}

bool db_check_idle(struct db *db, struct error *error)
{
    db->failure.kind = ERROR_NONE;
    if (!PQconsumeInput(db->connection))
        return fail_connection(db, error);
    PQisBusy(db->connection); /* parses notices and parameter changes */
    return true;
}

bool db_can_listen(struct db *db, bool *can, struct error *error)
{
    /* A pooler makes up the process id that it greets its clients with. */
    int64_t pid = 0;
    bool asked = db_query_int(db,
                              "SELECT pg_catalog.pg_backend_pid() "
                              "WHERE pg_catalog.current_setting('max_prepared_transactions') = '0'",
                              NULL, &pid, error);
    *can = pid != 0 && pid == PQbackendPID(db->connection);
    return asked;
}

bool db_take_notification(struct db *db, char *channel, size_t size)
{
    PGnotify *notification = PQnotifies(db->connection);
    bool any = notification != NULL;
    if (any)
        snprintf(channel, size, "%s", notification->relname);
    PQfreemem(notification);
    return any;
}

void db_fail_late(struct db *db, int64_t waited_ms, struct error *error)
{
    char limit[CLOCK_DURATION_SIZE];
    db->broken = true;
    error_set(error, ERROR_UNAVAILABLE, "PostgreSQL did not answer within %s (--database-timeout)",
              clock_format_duration(waited_ms, limit));
}

/* Between interrupt_hold and this, a statement was sent or failed to be. */
static struct rows *await(struct db *db, bool sent, struct error *error)
{
    int64_t deadline_ms = clock_now_ms() + db->timeout_ms;
    struct rows *rows = NULL;
    for (enum db_progress progress; sent && (progress = db_pump(db, &rows, error)) != DB_DONE;) {
        int64_t left_ms = deadline_ms - clock_now_ms();
        if (left_ms <= 0) {
            db_fail_late(db, db->timeout_ms, error);
            break;
        }
        if (interrupt_is_due()) {
            db->broken = true;
            error_set(error, ERROR_UNAVAILABLE, "gave up a statement in order to stop");
            break;
        }
        struct pollfd socket = {.fd = db_socket(db),
                                .events = progress == DB_WANT_WRITE ? POLLIN | POLLOUT : POLLIN};
        poll(&socket, 1, (int)MIN_OF(left_ms, POLL_MS));
    }
    cancel_statement(db);
    interrupt_release();
    return rows;
}

struct rows *db_query(struct db *db, const char *sql, struct params *params, enum db_format format,
                      struct error *error)
{
    interrupt_hold();
    bool sent = db_send(db, sql, params, format, error);
    if (params != NULL)
        params_free(params);
    return await(db, sent, error);
}

struct rows *db_query_first(struct db *db, const char *sql, size_t most_bytes, bool *cut, struct error *error)
{
    interrupt_hold();
    bool sent = db_send(db, sql, NULL, DB_TEXT, error);
    if (sent)
        PQsetSingleRowMode(db->connection);
    db->most_bytes = most_bytes;
    db->cut = false;
    struct rows *rows = await(db, sent, error);
    *cut = db->cut;
    return rows;
}

static bool discard(struct rows *rows)
{
    bool succeeded = rows != NULL;
    rows_free(rows);
    return succeeded;
}

bool db_execute(struct db *db, const char *sql, struct params *params, struct error *error)
{
    return discard(db_query(db, sql, params, DB_TEXT, error));
}

bool db_query_int(struct db *db, const char *sql, struct params *params, int64_t *value, struct error *error)
{
    struct rows *rows = db_query(db, sql, params, DB_TEXT, error);
    if (rows != NULL)
        *value = rows_count(rows) > 0 ? rows_int(rows, 0, 0) : 0;
    return discard(rows);
}

cJSON *db_take_json(struct rows *rows)
{
    if (rows == NULL)
        return NULL;
    cJSON *json = rows_count(rows) > 0 ? rows_json(rows, 0, 0) : NULL;
    rows_free(rows);
    return json != NULL ? json : cJSON_CreateNull();
}

cJSON *db_query_json(struct db *db, const char *sql, struct params *params, struct error *error)
{
    return db_take_json(db_query(db, sql, params, DB_TEXT, error));
}

bool db_send_script(struct db *db, const char *sql, struct error *error)
{
    return begin_statement(db, error) &&
           (PQsendQuery(db->connection, labelled(db, sql)) || fail_connection(db, error));
}

bool db_script(struct db *db, const char *sql, struct error *error)
{
    interrupt_hold();
    bool sent = db_send_script(db, sql, error);
    return discard(await(db, sent, error));
}
