#include "outboxd/pg/replication.h"

#include "outboxd/base/clock.h"
#include "outboxd/base/memory.h"
#include "wire.h"

#include <endian.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    POLL_MS = 100,
    /* A kind, the start and end of the log's record, and a time. */
    DATA_HEADER_BYTES = 25,
    /* A kind, the place up to which the log is sent, a time, and whether to reply. */
    KEEPALIVE_BYTES = 18,
    /* A kind, three places, a time, and whether to reply. */
    STATUS_BYTES = 34,
};

struct replication {
    PGconn *connection;
    int64_t timeout_ms;
    char *message;
    struct error skipped; /* the server has warned that it leaves changes out */
};

const char *lsn_format(uint64_t lsn, char text[LSN_TEXT_SIZE])
{
    snprintf(text, LSN_TEXT_SIZE, "%" PRIX32 "/%" PRIX32, (uint32_t)(lsn >> 32), (uint32_t)lsn);
    return text;
}

uint64_t lsn_parse(const char *text)
{
    char *slash = NULL;
    uint64_t high = text != NULL ? strtoull(text, &slash, 16) : 0;
    return slash != NULL && *slash == '/' ? high << 32 | strtoull(slash + 1, NULL, 16) : 0;
}

static void take_notice(void *argument, const PGresult *notice)
{
    struct replication *replication = argument;
    const char *function = PQresultErrorField(notice, PG_DIAG_SOURCE_FUNCTION);
    /* From PostgreSQL 18 on, a missing publication is only a warning. Before, it is this error. */
    if (function != NULL && strcmp(function, "LoadPublications") == 0) {
        complaint_to_error(notice, DB_SCHEMA_DEFAULT, false, &replication->skipped);
        memcpy(replication->skipped.sqlstate, "42704", sizeof replication->skipped.sqlstate);
    } else {
        complaint_log_notice(notice, DB_SCHEMA_DEFAULT, true);
    }
}

struct replication *replication_connect(const struct db_config *config, struct error *error)
{
    struct db_config own = *config;
    own.replication = true;
    PGconn *connection = conninfo_connect(&own, false, error);
    if (connection == NULL)
        return NULL;
    struct replication *replication = memory_zeroed(1, sizeof *replication);
    replication->connection = connection;
    replication->timeout_ms = config->timeout_ms;
    PQsetNoticeReceiver(connection, take_notice, replication);
    PQsetErrorVerbosity(connection, PQERRORS_TERSE);
    PQsetnonblocking(connection, 1);
    return replication;
}

void replication_close(struct replication *replication)
{
    if (replication == NULL)
        return;
    PQfreemem(replication->message);
    PQfinish(replication->connection);
    free(replication);
}

int replication_socket(const struct replication *replication)
{
    return PQsocket(replication->connection);
}

static bool fail_connection(const struct replication *replication, struct error *error)
{
    conninfo_fail(error, ERROR_UNAVAILABLE, PQerrorMessage(replication->connection));
    return error_wrap(error, "lost the replication connection");
}

/* Sends what is unsent, and takes in what comes within a short wait. */
static bool exchange(struct replication *replication, int64_t deadline_ms, struct error *error)
{
    if (clock_now_ms() >= deadline_ms || interrupt_is_due())
        return error_set(error, ERROR_UNAVAILABLE, "the replication connection did not answer in time");
    int unsent = PQflush(replication->connection);
    struct pollfd socket = {.fd = replication_socket(replication),
                            .events = unsent > 0 ? POLLIN | POLLOUT : POLLIN};
    if (unsent >= 0)
        poll(&socket, 1, POLL_MS);
    return (unsent >= 0 && PQconsumeInput(replication->connection)) || fail_connection(replication, error);
}

/* The last result of the command under way, or its first error. */
static PGresult *await_result(struct replication *replication, struct error *error)
{
    int64_t deadline_ms = clock_now_ms() + replication->timeout_ms;
    PGresult *last = NULL;
    for (;;) {
        while (PQisBusy(replication->connection)) {
            if (!exchange(replication, deadline_ms, error)) {
                PQclear(last);
                return NULL;
            }
        }
        PGresult *result = PQgetResult(replication->connection);
        if (result == NULL) {
            if (last == NULL)
                fail_connection(replication, error);
            return last;
        }
        PQclear(last);
        last = result;
        ExecStatusType status = PQresultStatus(result);
        if (status == PGRES_COPY_BOTH || status == PGRES_COPY_IN)
            return result;
        if (status == PGRES_FATAL_ERROR || status == PGRES_BAD_RESPONSE) {
            complaint_to_error(result, DB_SCHEMA_DEFAULT, true, error);
            if (PQresultErrorField(result, PG_DIAG_SQLSTATE) == NULL)
                error->kind = ERROR_UNAVAILABLE;
            PQclear(result);
            return NULL;
        }
    }
}

struct rows *replication_command(struct replication *replication, const char *command, struct error *error)
{
    if (!PQsendQuery(replication->connection, command)) {
        fail_connection(replication, error);
        return NULL;
    }
    return (struct rows *)await_result(replication, error);
}

bool replication_start(struct replication *replication, const char *command, struct error *error)
{
    PGresult *result = (PGresult *)replication_command(replication, command, error);
    bool started = result != NULL && (PQresultStatus(result) == PGRES_COPY_BOTH ||
                                      error_set(error, ERROR_FAILED, "PostgreSQL did not begin to stream"));
    PQclear(result);
    return started;
}

static bool fail_ended(struct replication *replication, struct error *error)
{
    PGresult *result = await_result(replication, error);
    if (result != NULL)
        error_set(error, ERROR_UNAVAILABLE, "the source ended the stream, as it does when it shuts down");
    PQclear(result);
    return false;
}

bool replication_read(struct replication *replication, struct replication_message *message,
                      struct error *error)
{
    PGconn *connection = replication->connection;
    PQfreemem(replication->message);
    replication->message = NULL;
    int length = PQgetCopyData(connection, &replication->message, 1);
    if (length == 0)
        length = PQconsumeInput(connection) ? PQgetCopyData(connection, &replication->message, 1) : -2;
    if (replication->skipped.kind != ERROR_NONE) {
        *error = replication->skipped;
        return false;
    }
    if (length < 0)
        return length == -1 ? fail_ended(replication, error) : fail_connection(replication, error);

    const char *bytes = replication->message;
    *message = (struct replication_message){.kind = REPLICATION_NOTHING};
    if (length >= DATA_HEADER_BYTES && bytes[0] == 'w') {
        message->kind = REPLICATION_DATA;
        message->data = bytes + DATA_HEADER_BYTES;
        message->length = (size_t)length - DATA_HEADER_BYTES;
    } else if (length >= KEEPALIVE_BYTES && bytes[0] == 'k') {
        memcpy(&message->sent_lsn, bytes + 1, sizeof message->sent_lsn);
        message->kind = REPLICATION_KEEPALIVE;
        message->sent_lsn = be64toh(message->sent_lsn);
        message->wants_reply = bytes[KEEPALIVE_BYTES - 1] != 0;
    } else if (length > 0) {
        return error_set(error, ERROR_FAILED, "the source sent a replication message of an unknown kind");
    }
    return true;
}

bool replication_confirm(struct replication *replication, uint64_t lsn, bool ping, struct error *error)
{
    const uint64_t words[] = {htobe64(lsn), htobe64(lsn), htobe64(lsn),
                              htobe64((uint64_t)(clock_wall_us() - POSTGRES_EPOCH_US))};
    char status[STATUS_BYTES] = {'r'};
    memcpy(status + 1, words, sizeof words);
    status[STATUS_BYTES - 1] = ping ? 1 : 0;
    /* While an earlier one is unsent no other is queued, so a server that does not read costs no memory. */
    int unsent = PQflush(replication->connection);
    if (unsent == 0)
        unsent = PQputCopyData(replication->connection, status, sizeof status) < 0
                     ? -1
                     : PQflush(replication->connection);
    return unsent >= 0 || fail_connection(replication, error);
}

bool replication_end(struct replication *replication, struct error *error)
{
    int64_t deadline_ms = clock_now_ms() + replication->timeout_ms;
    if (PQputCopyEnd(replication->connection, NULL) < 0)
        return fail_connection(replication, error);
    for (int length = 0; length >= 0;) {
        char *unread = NULL;
        length = PQgetCopyData(replication->connection, &unread, 1);
        PQfreemem(unread);
        if (length == 0 && !exchange(replication, deadline_ms, error))
            return false;
    }
    PGresult *result = await_result(replication, error);
    PQclear(result);
    return result != NULL;
}
