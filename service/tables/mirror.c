/* Reads the stream into one batch while the one before is applied. It reads every subject, not only the
 * table's, so that it sees each missing sequence and survives a change of the subject template. */
#include "outboxd/tables/table.h"

#include "batch.h"
#include "cursor.h"
#include "outboxd/base/clock.h"
#include "outboxd/base/json.h"
#include "outboxd/base/log.h"
#include "outboxd/base/memory.h"
#include "outboxd/nats/stream.h"
#include "parallel.h"
#include "statement.h"

#include <inttypes.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

enum {
    BATCH_MESSAGES = 8192,
    BATCH_BYTES = 2 << 20,
    /* How long a batch waits for more, once the stream has been read to its end. */
    LINGER_MS = 20,
    BATCH_MS = 500,
    CHECK_MS = 2000,
    PROGRESS_MS = 10000,
    /* How long the last batch may take after a signal. */
    STOP_MS = 3000,
};

static atomic_bool stopping;

/* What is kept across reconnections. A session is one set of connections. */
struct mirror {
    const struct mirror_options *options;
    bool restart;
    int64_t end_seq; /* where --drain stops; else 0 */
    int64_t stream_seq, events, applied;
    struct buffer table, target;
};

struct session {
    struct mirror *mirror;
    struct pair pair;
    struct cursor cursor;
    struct buffer type_header;
    struct reader *reader;
    struct stored_message message;
    bool message_deferred; /* it has been read, and belongs in the next batch */
    bool ended;
    int64_t checked_ms, reported_ms;
    struct batch batches[2];
    struct batch *reading, *applying;
};

static bool is_change(const char *type)
{
    /* A redacted deletion still has the row's key, so it can be applied. */
    return strcmp(type, "snapshot") == 0 || strcmp(type, "updated") == 0 || strcmp(type, "inserted") == 0 ||
           strcmp(type, "deleted") == 0 || strcmp(type, "outbox.redacted") == 0;
}

static enum batch_result take_message(struct session *session, struct error *error)
{
    const struct stored_message *message = &session->message;
    struct batch *batch = session->reading;
    const char *aggregate_type = reader_header(message, "ce-aggregatetype");
    struct message_identity identity;
    if (aggregate_type != NULL && strcmp(aggregate_type, session->type_header.data) == 0 &&
        message_identify(reader_header, message, session->cursor.topology->source_header, &identity)) {
        const char *type = reader_header(message, "ce-type");
        enum batch_result result =
            type != NULL && is_change(type) ? batch_add(batch, message, &identity, error) : BATCH_NO_ROW;
        if (result == BATCH_NO_ROW)
            log_warn("the %s event at stream sequence %" PRId64 " holds no row. If it stands for a change, "
                     "`outboxd reconcile --repair` mends the copy",
                     type != NULL ? type : "untyped", message->stream_seq);
        else if (result != BATCH_ADDED)
            return result;
    }
    /* If the stream dropped it during delivery, skip_to has already moved the cursor past it. */
    if (message->stream_seq <= batch->last_seq)
        return BATCH_ADDED;
    if (message->stream_seq > batch->last_seq + 1)
        cursor_add_hole(&session->cursor, batch->last_seq + 1, message->stream_seq - 1);
    batch->last_seq = message->stream_seq;
    const char *id = reader_header(message, "Nats-Msg-Id");
    uint8_t event_id[UUID_BYTES];
    int generation;
    /* Only an id in our own format is kept, since another writer's may not be valid text. */
    bool keep = message_parse_id(id, event_id, &generation) && strlen(id) < sizeof batch->last_id;
    memcpy(batch->last_id, keep ? id : "", keep ? strlen(id) + 1 : 1);
    return BATCH_ADDED;
}

static void skip_to(struct session *session, int64_t last_seq)
{
    struct batch *batch = session->reading;
    if (last_seq <= batch->last_seq)
        return;
    cursor_add_hole(&session->cursor, batch->last_seq + 1, last_seq);
    batch->last_seq = last_seq;
    batch->last_id[0] = '\0';
}

static bool read_batch(void *argument, struct error *error)
{
    struct session *session = argument;
    struct batch *batch = session->reading;
    int64_t began_ms = clock_now_ms();
    for (int read = 0; !session->ended && !stopping && read < BATCH_MESSAGES && batch->bytes < BATCH_BYTES;) {
        enum reader_result result =
            session->message_deferred
                ? READER_MESSAGE
                : reader_next(session->reader, read > 0 ? LINGER_MS : BATCH_MS, &session->message, error);
        if (result == READER_FAILED)
            return false;
        session->ended = result == READER_END;
        if (result != READER_MESSAGE) {
            /* first_seq is from before this empty read, so no earlier message can still arrive. */
            skip_to(session, session->ended ? session->mirror->end_seq : session->cursor.first_seq - 1);
            break;
        }
        enum batch_result added = take_message(session, error);
        if (added == BATCH_FAILED)
            return false;
        session->message_deferred = added == BATCH_OTHER_COLUMNS;
        read++;
        if (session->message_deferred ||
            clock_now_ms() - began_ms >= (session->message.pending == 0 ? LINGER_MS : BATCH_MS))
            break;
    }
    return cursor_judge_holes(&session->cursor, error);
}

static bool is_empty(const struct batch *batch)
{
    return batch->count == 0 && batch->last_seq == batch->after_seq;
}

static bool apply(void *argument, struct error *error)
{
    struct session *session = argument;
    struct batch *batch = session->applying;
    if (is_empty(batch))
        return true;
    if (!batch_apply(batch, session->cursor.saved.id, error))
        return false;
    session->mirror->stream_seq = batch->last_seq;
    session->mirror->events += batch->count;
    session->mirror->applied += batch->applied;
    return true;
}

static bool check_stream_if_due(struct session *session, struct error *error)
{
    int64_t now_ms = clock_now_ms();
    if (now_ms - session->checked_ms < CHECK_MS)
        return true;
    session->checked_ms = now_ms;
    int64_t read_seq = session->reading->last_seq;
    if (!cursor_check(&session->cursor, read_seq, error))
        return false;
    if (now_ms - session->reported_ms >= PROGRESS_MS &&
        session->cursor.last_seq - read_seq > BATCH_MESSAGES) {
        session->reported_ms = now_ms;
        log_info("%s: at stream sequence %" PRId64 " of %" PRId64, session->pair.aggregate_type, read_seq,
                 session->cursor.last_seq);
    }
    return true;
}

static bool copy_batches(struct session *session, struct error *error)
{
    const char *const *renamed = session->mirror->options->renamed;
    session->reading = &session->batches[0];
    session->applying = &session->batches[1];
    batch_start(session->applying, &session->pair, renamed, session->cursor.saved.stream_seq);
    while (!session->ended && !stopping) {
        batch_start(session->reading, &session->pair, renamed, session->applying->last_seq);
        const struct step both[] = {{read_batch, session}, {apply, session}};
        if (!parallel_run(both, is_empty(session->applying) ? 1 : 2, error) ||
            !check_stream_if_due(session, error))
            return false;
        struct batch *read = session->reading;
        session->reading = session->applying;
        session->applying = read;
    }
    return apply(session, error);
}

static bool open_session(struct session *session, struct error *error)
{
    struct mirror *mirror = session->mirror;
    const struct mirror_options *options = mirror->options;
    struct cursor *cursor = &session->cursor;
    *cursor = (struct cursor){.pair = &session->pair, .skip_gap = options->skip_gap};
    if (!pair_open(&session->pair, &options->copy, true, error))
        return false;
    cursor->broker = broker_connect(options->nats, error);
    if (cursor->broker == NULL || !cursor_open(cursor, mirror->restart, error))
        return false;
    mirror->restart = false;
    mirror->stream_seq = cursor->saved.stream_seq;
    mirror->end_seq = options->drain ? cursor->last_seq : 0;
    buffer_clear(&mirror->table);
    buffer_clear(&mirror->target);
    buffer_add_text(&mirror->table, session->pair.aggregate_type);
    buffer_add_text(&mirror->target, session->pair.title.data);
    message_add_header_value(&session->type_header, session->pair.aggregate_type);

    log_info("mirroring %s into %s, after sequence %" PRId64 " of stream %s", mirror->table.data,
             mirror->target.data, mirror->stream_seq, cursor->saved.stream);
    if (mirror->stream_seq == 0 && strcmp(session->pair.tracked.backfill.data, "none") == 0)
        log_info("rows from before the table was tracked reach the copy once `outboxd backfill` has run");
    session->ended = options->drain && mirror->stream_seq >= mirror->end_seq;
    session->checked_ms = session->reported_ms = clock_now_ms();
    session->reader = reader_open(cursor->broker, &(struct reader_options){
                                                      .stream = cursor->saved.stream,
                                                      .start_seq = mirror->stream_seq + 1,
                                                      .end_seq = mirror->end_seq,
                                                  });
    return true;
}

static bool run_session(struct mirror *mirror, bool *opened, struct error *error)
{
    struct session *session = memory_zeroed(1, sizeof *session);
    session->mirror = mirror;
    *opened = open_session(session, error);
    bool succeeded = *opened && copy_batches(session, error);
    reader_close(session->reader);
    broker_close(session->cursor.broker);
    cursor_close(&session->cursor);
    pair_close(&session->pair);
    batch_free(&session->batches[0]);
    batch_free(&session->batches[1]);
    buffer_free(&session->type_header);
    free(session);
    return succeeded;
}

static bool is_temporary(const struct error *error)
{
    /* Classes 08, 53 and 57: connection, resources, and an operator's intervention. */
    return error->kind == ERROR_UNAVAILABLE || error->api_code == API_STREAM_NOT_FOUND ||
           statement_lost_race(error) || text_starts_with(error->sqlstate, "08") ||
           text_starts_with(error->sqlstate, "53") || text_starts_with(error->sqlstate, "57") ||
           error_is_sqlstate(error, "25006");
}

static void stop(int number)
{
    (void)number;
    stopping = true;
    db_stop_waiting(STOP_MS);
}

static bool run_sessions(struct mirror *mirror, struct error *error)
{
    /* Sessions in a row that applied nothing and ended within 30 s. */
    int failures = 0;
    while (!stopping) {
        int64_t events = mirror->events;
        int64_t began_ms = clock_now_ms();
        bool opened;
        *error = (struct error){0};
        if (run_session(mirror, &opened, error))
            return true;
        if (opened && (mirror->events > events || clock_now_ms() - began_ms > 30000))
            failures = 0;
        if (is_temporary(error) && !(mirror->options->drain && failures >= 2)) {
            log_warn("%s; trying again", error->text);
        } else if (!opened || failures > 0) {
            /* An open session's first failure is retried, since the copy's columns may have changed. */
            if (opened || error->kind != ERROR_USAGE)
                error->kind = ERROR_FAILED;
            return false;
        }
        for (int64_t left_ms = clock_backoff_ms(failures++, 100, 5000); left_ms > 0 && !stopping;
             left_ms -= 50)
            clock_sleep_ms(50);
    }
    return true;
}

cJSON *mirror_run(const struct mirror_options *options, struct error *error)
{
    /* With --drain a signal kills the process, so that an unfinished drain never exits with 0. */
    if (!options->drain) {
        const struct sigaction action = {.sa_handler = stop, .sa_flags = SA_RESTART};
        sigaction(SIGTERM, &action, NULL);
        sigaction(SIGINT, &action, NULL);
    }
    struct mirror mirror = {.options = options, .restart = options->restart};
    cJSON *report = run_sessions(&mirror, error) ? cJSON_CreateObject() : NULL;
    if (report != NULL) {
        json_add_text(report, "table", mirror.table.data);
        json_add_text(report, "target", mirror.target.data);
        json_add_int(report, "stream_seq", mirror.stream_seq);
        json_add_int(report, "events", mirror.events);
        json_add_int(report, "applied", mirror.applied);
    }
    buffer_free(&mirror.table);
    buffer_free(&mirror.target);
    return report;
}
