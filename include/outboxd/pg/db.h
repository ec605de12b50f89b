/* A connection to PostgreSQL. It keeps no state in the session, so that it works through a pooler
 * in transaction mode, and every wait has a deadline. One thread uses it at a time.
 *
 * A statement that is given up is cancelled, and its backend ended by the next connection if need be.
 *
 * Commands use the calls that block. The publisher's loop uses async_db.h, which is built on db_send. */
#pragma once

#include "outboxd/base/error.h"
#include "outboxd/base/secret.h"
#include "outboxd/pg/params.h"
#include "outboxd/pg/rows.h"

struct db_config {
    struct secret url; /* a URL or a keyword string; with neither, libpq's PG* variables decide */
    struct secret password;
    const char *least_sslmode; /* NULL, or a mode that the URL may strengthen but not weaken */
    int64_t timeout_ms;        /* for each statement */
    const char *database;      /* in place of the URL's, or NULL */
    const char *schema;        /* the outbox's, or NULL for the default; see db_check_schema */
    bool reads_only;  /* a standby or a read-only role will do; of several hosts, the primary is taken */
    bool replication; /* for replication.h */
};

#define DB_SCHEMA_DEFAULT "outbox"
/* Leaves room in PostgreSQL's 63 bytes for the names of triggers and channels that are made from it. */
#define DB_SCHEMA_MAX 48
/* Stands for the connection's schema in the text of any statement. It is not UTF-8, so no user's name holds
 * it. */
#define DB_SCHEMA_MARK "\377schema\377"

struct db;

/* Whether the URL can be read, without connecting. */
bool db_check_config(const struct db_config *config, struct error *error);
/* Whether an outbox can have this name. One that can is safe in SQL, subjects and stream names as it is. */
bool db_check_schema(const char *name, struct error *error);
/* Adds `sql` with each DB_SCHEMA_MARK replaced. `schema` may be NULL. */
void db_add_for_schema(struct buffer *out, const char *sql, const char *schema);
/* Connects to the first writable host. Blocks for at most connect_timeout (3 s by default) per host,
 * plus name lookup. */
struct db *db_connect(const struct db_config *config, struct error *error);
/* Takes NULL too. With a statement under way, it blocks for up to a second to cancel it. */
void db_close(struct db *db);
/* For a connection whose statements handle rows: from now on, errors and notices leave out whatever text
 * could quote a value. */
void db_hide_values(struct db *db);
/* Has SIGINT, SIGTERM and SIGHUP cancel the blocking statements under way before they end the process. */
void db_cancel_on_signals(void);
/* For a process that is ending: after this long, blocking statements fail. Safe in a signal handler. */
void db_stop_waiting(int64_t grace_ms);
/* Changes the deadline of later statements, for ones that are known to be long. */
void db_set_timeout(struct db *db, int64_t timeout_ms);
/* After ERROR_UNAVAILABLE the connection is of no further use. */
bool db_is_broken(const struct db *db);
/* Such as 150018. */
int db_server_version(const struct db *db);
/* The schema of later statements, which at first is that of the config. */
void db_use_schema(struct db *db, const char *schema);
const char *db_schema(const struct db *db);
/* "database at host:port", without secrets. Owned by the connection. */
const char *db_describe(const struct db *db);

enum db_format {
    DB_TEXT,
    DB_BINARY,
};

/* Runs one statement: in its own READ COMMITTED transaction, unless db_script has opened one.
 * `params` may be NULL, and is freed. The caller frees the result. Bad input (SQLSTATE class 22)
 * is ERROR_USAGE. A server's hint is part of the error's text, its detail never: that can hold data. */
struct rows *db_query(struct db *db, const char *sql, struct params *params, enum db_format format,
                      struct error *error);
/* Within a transaction: keeps rows, as text, only until they take `most_bytes`. *cut says that there were
 * more. */
struct rows *db_query_first(struct db *db, const char *sql, size_t most_bytes, bool *cut,
                            struct error *error);
/* For a statement whose result is not needed. */
bool db_execute(struct db *db, const char *sql, struct params *params, struct error *error);
/* For a statement that returns one integer (0 for NULL), or one json value that the caller frees
 * (a JSON null for NULL). */
bool db_query_int(struct db *db, const char *sql, struct params *params, int64_t *value, struct error *error);
cJSON *db_query_json(struct db *db, const char *sql, struct params *params, struct error *error);
/* Frees a result and returns its one json value: a JSON null for NULL, and NULL for no result. */
cJSON *db_take_json(struct rows *rows);
/* Runs any number of statements without parameters, BEGIN and COMMIT among them. */
bool db_script(struct db *db, const char *sql, struct error *error);

/* The same without blocking: db_send, then db_pump at once and whenever the socket is ready. */
enum db_progress {
    DB_WANT_READ,
    DB_WANT_WRITE, /* or read */
    DB_DONE,       /* *rows is the result, or NULL with the error filled */
};

bool db_send(struct db *db, const char *sql, const struct params *params, enum db_format format,
             struct error *error);
enum db_progress db_pump(struct db *db, struct rows **rows, struct error *error);
int db_socket(const struct db *db);
/* Call when the socket is readable between statements. False if the server has gone. */
bool db_check_idle(struct db *db, struct error *error);

/* Rewrites a URL as people type it into one that libpq reads as they meant it: a password with
 * raw @ / ? # or %, a jdbc: prefix, a +driver suffix. Anything else is copied. */
void db_normalize_url(const char *url, struct buffer *out);
