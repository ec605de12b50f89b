/* What the files of this folder share. */
#pragma once

#include "outboxd/pg/db.h"

#include <libpq-fe.h>

/* PostgreSQL counts time from the year 2000. */
#define POSTGRES_EPOCH_US 946684800000000

/* Opens a connection from the settings, reading their files anew. With `dry`, only reads them, and
 * returns NULL with the error's kind ERROR_NONE if they are fine. */
PGconn *conninfo_connect(const struct db_config *config, bool dry, struct error *error);

/* Fills the error from one of libpq's messages, made into a single line. */
bool conninfo_fail(struct error *error, enum error_kind kind, const char *message);

/* Gives up the connection, whose statement got no answer in time. */
void db_fail_late(struct db *db, int64_t waited_ms, struct error *error);

/* As db_send, for statements without parameters. The result is the first one's. */
bool db_send_script(struct db *db, const char *sql, struct error *error);

/* Undoes db_hide_values. */
void db_show_values(struct db *db);
/* LISTEN is the one exception to keeping no state in the session, so it is of no use behind a pooler. Nor is
 * it where transactions can be prepared, since writers never notify there. */
bool db_can_listen(struct db *db, bool *can, struct error *error);
/* Takes the next notification that has come, if any, and gives its channel. */
bool db_take_notification(struct db *db, char *channel, size_t size);

/* Ends the use of a connection. True if db_close has a statement to cancel, and so could block. */
bool db_give_up(struct db *db);

/* The server's side of a connection. */
struct backend {
    char name[17]; /* random; the comment that labels each statement has it */
    int pid;       /* as the connection was told, which a pooler makes up */
};

/* Sends a cancel request, waits for it for a second at most, and frees it. The connection must stay
 * open meanwhile, or a pooler no longer knows whose statement is meant. */
void abandon_cancel(PGcancel *cancel);
/* Notes a connection that was given up, whose backend may live on. */
void abandon_remember(const struct backend *backend);
/* Ends such backends through a new connection. False if that one must not be used. */
bool abandon_clear(struct db *db, struct error *error);

/* A blocking statement stands between these two, and is given up when an interrupt is due. After a
 * fatal signal neither returns. */
void interrupt_hold(void);
void interrupt_release(void);
bool interrupt_is_due(void);

void complaint_to_error(const PGresult *result, const char *schema, bool hide_values, struct error *error);
void complaint_log_notice(const PGresult *notice, const char *schema, bool hide_values);
/* Whether a commit's wait for its synchronous standby was cancelled, after which it reports success. */
bool complaint_is_unconfirmed_commit(const PGresult *notice);
