/* Decodes the slot's stream into batches for the writer, and confirms what that has stored.
 *
 * The stream starts where the source has taken it as confirmed, which a crash can move back. So it passes
 * over the transactions up to the last that was stored. That one must come again as it was: if not, the
 * source has another history than the one that was captured. */
#include "session.h"

#include "gap.h"
#include "outboxd/base/clock.h"
#include "outboxd/base/json.h"
#include "outboxd/base/memory.h"
#include "source.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>

enum {
    /* A batch ends with the commit that fills it, or within a transaction at twice this. */
    BATCH_EVENTS = 2000,
    BATCH_BYTES = 1 << 20,
    /* Between two stores, so that a trickle shares their cost. */
    GATHER_MS = 4,
    /* Between two stores of nothing but the place. Where outbox and source share a server, each moves the log
     * on. */
    QUIET_MS = 1000,
    CONFIRM_MS = 250,
    /* Keeps the writer's open transaction from counting as idle. */
    OPEN_MS = 5000,
    SILENCE_MS = 60000,
    TEND_MESSAGES = 512,
};

struct table {
    uint32_t oid;
    const cJSON *entry;
    struct shape shape;
    char *announced; /* the columns of a message that `shape` does not follow yet */
};

struct reader {
    struct session *session;
    struct batch *batches, *filling;
    struct table *tables; /* in the order of their oids */
    size_t table_count;
    cJSON *types;       /* by oid, those that were announced for the next relation */
    uint32_t partition; /* a relation that is not captured, and was announced since the last change */
    uint64_t salt;

    struct store_place resumed; /* as the session found it */
    bool expects;               /* resumed.last_lsn is still to come */
    uint64_t read_lsn, handed_lsn, confirmed_lsn;
    int64_t handed_ms, confirmed_ms, heard_ms;
    bool urgent, hurried;

    /* The transaction under way. */
    bool within, skips, touched, split;
    uint64_t xid;
    int64_t time_us;
    size_t first_event; /* in the batch */
    struct pgoutput message;
};

static bool check_others(const struct reader *reader, struct error *error)
{
    if (reader->session->failed)
        *error = reader->session->failure;
    return !reader->session->failed;
}

/* Goes on while the outbox stalls, or the source would take the reader for dead. */
static bool confirm(struct reader *reader, struct error *error)
{
    uint64_t stored_lsn = reader->session->capture->stored_lsn;
    bool due = clock_now_ms() - reader->confirmed_ms >= CONFIRM_MS;
    if (!due && !(reader->urgent && stored_lsn > reader->confirmed_lsn))
        return true;
    reader->urgent = reader->urgent && stored_lsn < reader->read_lsn;
    reader->confirmed_lsn = stored_lsn;
    reader->confirmed_ms = clock_now_ms();
    /* The answer tells a quiet source from a dead one. */
    bool ping = due && (reader->confirmed_ms - reader->heard_ms >= CONFIRM_MS);
    return replication_confirm(reader->session->replication, stored_lsn, ping, error);
}

static void rest(const struct reader *reader, bool for_source, int ms)
{
    struct pollfd sockets[] = {{.fd = reader->session->wake, .events = POLLIN},
                               {.fd = replication_socket(reader->session->replication), .events = POLLIN}};
    eventfd_t ignored;
    if (poll(sockets, for_source ? 2 : 1, ms) > 0 && sockets[0].revents != 0)
        eventfd_read(reader->session->wake, &ignored);
}

static bool await_writer(struct reader *reader, struct error *error)
{
    while (reader->session->storing != NULL) {
        if (!check_others(reader, error) || !confirm(reader, error))
            return false;
        rest(reader, false, CONFIRM_MS);
        reader->heard_ms = clock_now_ms();
    }
    return true;
}

/* Notes the time of the transaction, if it has events in this batch. */
static void note_commit(struct reader *reader)
{
    struct events *events = &reader->filling->events;
    if (events->count > reader->first_event) {
        array_add_int(events->changes.commits, events->txid);
        array_add_int(events->changes.times, reader->time_us);
    }
    reader->first_event = events->count;
}

static bool hand_over(struct reader *reader, struct error *error)
{
    if (!await_writer(reader, error))
        return false;
    struct batch *full = reader->filling;
    note_commit(reader);
    full->place.stored_lsn = reader->within ? 0 : reader->read_lsn;
    reader->handed_lsn = reader->within ? reader->handed_lsn : reader->read_lsn;
    reader->handed_ms = clock_now_ms();
    reader->split = reader->within;
    reader->filling = &reader->batches[full == reader->batches];
    reader->filling->place = full->place;
    reader->filling->events.txid = full->events.txid;
    reader->first_event = 0;
    reader->session->storing = full;
    capture_session_signal(reader->session);
    return true;
}

static bool is_full(const struct reader *reader, size_t times)
{
    const struct events *events = &reader->filling->events;
    return events->count >= times * BATCH_EVENTS || events->bytes >= times * BATCH_BYTES;
}

/* How long until what has been gathered is to be stored. */
static int64_t time_to_store_ms(const struct reader *reader)
{
    const struct capture *capture = reader->session->capture;
    int64_t since_ms = clock_now_ms() - reader->handed_ms;
    if (reader->session->storing != NULL ||
        (reader->within ? !reader->split : reader->read_lsn <= reader->handed_lsn))
        return QUIET_MS;
    if (reader->within)
        return OPEN_MS - since_ms;
    bool ends_drain = reader->handed_lsn < capture->end_lsn && reader->read_lsn >= capture->end_lsn;
    bool soon = reader->filling->events.bytes > 0 || reader->urgent || reader->session->wanted || ends_drain;
    return (soon ? GATHER_MS : QUIET_MS) - since_ms;
}

static bool fail_diverged(const struct reader *reader, struct error *error)
{
    char lsn[LSN_TEXT_SIZE];
    return gap_fail(error, GAP_IN_LOG, GAP_DIVERGED, lsn_format(reader->resumed.last_lsn, lsn));
}

static bool advance(struct reader *reader, uint64_t lsn, struct error *error)
{
    reader->read_lsn = MAX_OF(reader->read_lsn, lsn);
    return !reader->expects || lsn <= reader->resumed.last_lsn || fail_diverged(reader, error);
}

static bool take_begin(struct reader *reader, struct error *error)
{
    const struct pgoutput *begin = &reader->message;
    if (reader->expects && begin->commit_lsn >= reader->resumed.last_lsn) {
        if (begin->commit_lsn != reader->resumed.last_lsn || begin->time_us != reader->resumed.last_time)
            return fail_diverged(reader, error);
        reader->expects = false;
    }
    uint64_t near = reader->session->xid;
    reader->xid = near + (uint64_t)(int64_t)(int32_t)(begin->xid - (uint32_t)near);
    reader->time_us = begin->time_us;
    reader->within = true;
    reader->touched = false;
    reader->skips = begin->commit_lsn <= reader->resumed.last_lsn;
    reader->filling->events.txid = (int64_t)(reader->xid ^ reader->salt);
    return true;
}

static bool take_commit(struct reader *reader, struct error *error)
{
    reader->within = false;
    note_commit(reader);
    if (reader->touched) {
        reader->filling->place.last_lsn = reader->message.commit_lsn;
        reader->filling->place.last_time = reader->time_us;
    }
    if (!advance(reader, reader->message.end_lsn, error))
        return false;
    return !(reader->split || is_full(reader, 1) || time_to_store_ms(reader) <= 0) ||
           hand_over(reader, error);
}

static int compare_oids(const void *a, const void *b)
{
    uint32_t left = ((const struct table *)a)->oid, right = ((const struct table *)b)->oid;
    return (left > right) - (left < right);
}

/* NULL for a table of the publication that is not captured. */
static struct table *find_table(const struct reader *reader, uint32_t oid)
{
    return bsearch(&(struct table){.oid = oid}, reader->tables, reader->table_count, sizeof *reader->tables,
                   compare_oids);
}

static void take_type(struct reader *reader)
{
    const struct pgoutput *type = &reader->message;
    char oid[16], name[96];
    snprintf(oid, sizeof oid, "%" PRIu32, type->oid);
    snprintf(name, sizeof name, "pg_catalog.\"%.63s\"", type->type);
    if (*type->type_schema == '\0' || *type->type == '_')
        json_add_text(reader->types, oid, *type->type_schema == '\0' ? name : "text[]");
}

/* Only noted, since the transactions that are passed over may have older columns than were last stored. */
static void take_relation(struct reader *reader)
{
    const struct pgoutput *relation = &reader->message;
    struct table *table = find_table(reader, relation->oid);
    cJSON *columns = cJSON_CreateArray();
    for (size_t i = 0; table != NULL && i < relation->count; i++) {
        char oid[16];
        snprintf(oid, sizeof oid, "%" PRIu32, relation->columns[i].type);
        cJSON *column = cJSON_CreateObject();
        json_add_text(column, "name", relation->columns[i].name);
        json_add_text(column, "type", oid);
        json_add_int(column, "modifier", relation->columns[i].modifier);
        json_add_text(column, "logged_type", json_text(reader->types, oid));
        cJSON_AddItemToArray(columns, column);
    }
    if (table != NULL) {
        free(table->announced);
        table->announced = cJSON_PrintUnformatted(columns);
    }
    reader->partition = table == NULL ? relation->oid : 0;
    cJSON_Delete(columns);
    cJSON_Delete(reader->types);
    reader->types = cJSON_CreateObject();
}

static bool touch(struct reader *reader, struct table *table, struct error *error)
{
    reader->touched = true;
    if (table->announced == NULL)
        return table->shape.columns != NULL ||
               error_set(error, ERROR_FAILED, "the source sent a change before its table's columns");
    if (!shape_read_logged(&table->shape, table->entry, reader->session->source, table->announced,
                           reader->xid, error))
        return false;
    free(table->announced);
    table->announced = NULL;
    cJSON_AddItemToObject(events_note(&reader->filling->events, "columns", &table->shape), "columns",
                          cJSON_Duplicate(table->shape.logged, true));
    reader->filling->events.bytes += table->shape.member.length * 8;
    return events_note_shape(&reader->filling->events, &table->shape, error) && confirm(reader, error);
}

/* The log announces a partition before its first change. One that was made and dropped between two looks at
 * the catalog shows nowhere else, and its rows have gone with it. */
static bool check_partition(struct reader *reader, const struct table *table, uint32_t partition,
                            struct error *error)
{
    bool remains = true;
    if (partition != 0 && table->shape.partitioned &&
        !source_is_partition(reader->session->source, partition, table->oid, reader->xid, &remains, error))
        return false;
    if (!remains)
        events_note(&reader->filling->events, "departed", &table->shape);
    return true;
}

static bool take_change(struct reader *reader, struct error *error)
{
    struct table *table = reader->skips ? NULL : find_table(reader, reader->message.oid);
    uint32_t partition = reader->partition;
    reader->partition = 0;
    return table == NULL ||
           (touch(reader, table, error) && check_partition(reader, table, partition, error) &&
            events_add_change(&reader->filling->events, &table->shape, &reader->message, error) &&
            (!is_full(reader, 2) || hand_over(reader, error)));
}

/* Events have no order across rows, so a TRUNCATE must be a deletion of each. The outbox knows which there
 * are, once it has all that came before. */
static bool truncate_table(struct reader *reader, const struct shape *shape, struct error *error)
{
    struct buffer after = {0};
    json_add_int(events_note(&reader->filling->events, "truncated", shape), "xid", (int64_t)reader->xid);
    int count = 1;
    while (count > 0) {
        struct rows *rows = NULL;
        if (hand_over(reader, error) && await_writer(reader, error) && confirm(reader, error))
            rows = store_capture_live_keys(store_on_db(reader->session->outbox), shape->aggregate_type,
                                           buffer_text(&after), error);
        count = rows != NULL ? rows_count(rows) : -1;
        for (int i = 0; i < count; i++) {
            if (rows_bool(rows, i, 1))
                events_add_truncated(&reader->filling->events, shape, rows_text(rows, i, 0),
                                     rows_text(rows, i, 2));
            buffer_clear(&after);
            buffer_add_text(&after, rows_text(rows, i, 0));
        }
        rows_free(rows);
    }
    buffer_free(&after);
    return count == 0;
}

static bool take_truncate(struct reader *reader, struct error *error)
{
    reader->partition = 0;
    for (size_t i = 0; !reader->skips && i < reader->message.count; i++) {
        struct table *table = find_table(reader, pgoutput_truncated(&reader->message, i));
        if (table != NULL && !(touch(reader, table, error) && truncate_table(reader, &table->shape, error)))
            return false;
    }
    return true;
}

static bool take_data(struct reader *reader, const struct replication_message *data, struct error *error)
{
    if (!pgoutput_decode(data->data, data->length, &reader->message, error))
        return false;
    if (reader->within == (reader->message.kind == PGOUTPUT_BEGIN))
        return error_set(error, ERROR_FAILED, "the source sent a message of kind %c out of turn",
                         reader->message.kind);
    switch (reader->message.kind) {
    case PGOUTPUT_BEGIN:
        return take_begin(reader, error);
    case PGOUTPUT_COMMIT:
        return take_commit(reader, error);
    case PGOUTPUT_TYPE:
        take_type(reader);
        return true;
    case PGOUTPUT_RELATION:
        take_relation(reader);
        return true;
    case PGOUTPUT_TRUNCATE:
        return take_truncate(reader, error);
    case PGOUTPUT_ORIGIN:
        return true;
    default:
        return take_change(reader, error);
    }
}

/* What is due by time, or by what the other threads have done. */
static bool tend(struct reader *reader, struct error *error)
{
    struct session *session = reader->session;
    const struct capture *capture = session->capture;
    if (capture->options->drain && !reader->hurried && capture->stored_lsn >= capture->end_lsn) {
        reader->hurried = true;
        session->hurry = true;
        capture_session_signal(session);
    }
    if (clock_now_ms() - reader->heard_ms > SILENCE_MS)
        return error_set(error, ERROR_UNAVAILABLE, "the replication connection has been silent for a minute");
    return check_others(reader, error) && confirm(reader, error) &&
           (time_to_store_ms(reader) > 0 || hand_over(reader, error));
}

static bool read_some(struct reader *reader, struct error *error)
{
    struct replication_message message = {.kind = REPLICATION_DATA};
    int count = 0;
    for (; count < TEND_MESSAGES; count++) {
        if (!replication_read(reader->session->replication, &message, error))
            return false;
        if (message.kind == REPLICATION_NOTHING)
            break;
        /* The source asks for a reply when it is shutting down, which it does only once all is confirmed. */
        reader->urgent = reader->urgent || message.wants_reply;
        if (message.kind == REPLICATION_DATA ? !take_data(reader, &message, error)
                                             : !reader->within && !advance(reader, message.sent_lsn, error))
            return false;
    }
    if (count > 0)
        reader->heard_ms = clock_now_ms();
    if (!tend(reader, error))
        return false;
    if (message.kind == REPLICATION_NOTHING)
        rest(reader, true, (int)MAX_OF(MIN_OF(time_to_store_ms(reader), CONFIRM_MS), 0));
    return true;
}

/* So that the slot is free, and holds back no more than it must, by the time that the process has ended. */
static void leave(const struct reader *reader)
{
    struct error ignored;
    struct replication *replication = reader->session->replication;
    if (replication_confirm(replication, reader->session->capture->stored_lsn, false, &ignored) &&
        !reader->within)
        replication_end(replication, &ignored);
}

bool capture_run_reader(struct session *session, struct batch batches[2], struct error *error)
{
    const cJSON *plan = session->plan, *entry;
    struct reader *reader = memory_zeroed(1, sizeof *reader);
    reader->session = session;
    reader->batches = reader->filling = batches;
    reader->types = cJSON_CreateObject();
    reader->salt = strtoull(json_text(plan, "salt"), NULL, 10);
    reader->resumed.last_lsn = lsn_parse(json_text(plan, "last_lsn"));
    reader->resumed.last_time =
        reader->resumed.last_lsn != 0 ? strtoll(json_text(plan, "last_time"), NULL, 10) : 0;
    reader->read_lsn = reader->handed_lsn = session->capture->stored_lsn;
    reader->expects = reader->resumed.last_lsn >= reader->read_lsn;
    reader->heard_ms = clock_now_ms();
    reader->tables =
        memory_zeroed((size_t)cJSON_GetArraySize(json_member(plan, "tables")) + 1, sizeof *reader->tables);
    cJSON_ArrayForEach (entry, json_member(plan, "tables"))
        reader->tables[reader->table_count++] =
            (struct table){(uint32_t)json_int(entry, "oid"), .entry = entry};
    qsort(reader->tables, reader->table_count, sizeof *reader->tables, compare_oids);

    bool fine = true;
    while (fine && !session->drained && !*session->capture->options->stop)
        fine = read_some(reader, error);
    if (fine)
        leave(reader);

    for (size_t i = 0; i < reader->table_count; i++) {
        shape_free(&reader->tables[i].shape);
        free(reader->tables[i].announced);
    }
    free(reader->tables);
    cJSON_Delete(reader->types);
    free(reader);
    return fine;
}
