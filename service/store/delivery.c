#include "outboxd/store/delivery.h"

#include "call.h"
#include "outboxd/base/json.h"
#include "outboxd/base/memory.h"

#include <stdlib.h>

#define NUMBERS(label, type, numbers) ARRAY(label, type, STORE_ARRAY((numbers).at, (numbers).count))

/* The columns of the type `delivery`. */
// clang-format off
#define COLUMNS(X) \
    X(pos) X(event) X(ref) X(seq) X(generation) X(size) X(lane) X(epoch) X(event_id) X(created_at) \
    X(aggregate_type) X(aggregate_id) X(event_type) X(marker_type) X(content_type) X(headers) X(payload) \
    X(given_id) X(predecessor) X(txid) X(txsize) X(summary)
// clang-format on
#define COLUMN_INDEX(name) COLUMN_##name,
#define COLUMN_NAME(name) #name,
enum {
    COLUMNS(COLUMN_INDEX)
};
static const char *const column_names[STORE_DELIVERY_COLUMNS] = {COLUMNS(COLUMN_NAME)};

void store_start_scan_lanes(struct async_db *async, const struct fetch_request *request, int64_t max_payload,
                            async_db_done *done, void *argument)
{
    store_start(
        async, "_scan_lanes",
        ARGUMENTS(NUMBERS("lanes", ARRAY_INT2, request->lanes),
                  NUMBERS("scan_from", ARRAY_INT8, request->scan_from),
                  NUMBERS("known", ARRAY_INT8, request->known), INT("max_rows", request->max_rows),
                  INT("max_bytes", request->max_bytes), INT("max_payload", max_payload),
                  INT("since_xact", request->since_xact), INT("xact_above", request->xact_above),
                  INT("horizon", request->horizon), NUMBERS("unwanted", ARRAY_INT8, request->unwanted),
                  INT("max_active", request->max_active), NUMBERS("causes", ARRAY_INT4, request->causes),
                  NUMBERS("cause_limits", ARRAY_INT4, request->cause_limits),
                  NUMBERS("survey", ARRAY_INT2, request->survey)),
        done, argument);
}

void store_start_fetch_isolated(struct async_db *async, const struct fetch_request *request,
                                int64_t max_payload, async_db_done *done, void *argument)
{
    store_start(async, "_fetch_isolated",
                ARGUMENTS(NUMBERS("refs", ARRAY_INT8, request->refs),
                          NUMBERS("after_seqs", ARRAY_INT8, request->after_seqs),
                          NUMBERS("quotas", ARRAY_INT4, request->quotas),
                          INT("max_bytes", request->max_bytes), INT("max_payload", max_payload)),
                done, argument);
}

static bool lacks(const char *name, struct error *error)
{
    return error_set(
        error, ERROR_FAILED,
        "a result of the outbox's SQL lacks %s, so its functions are damaged. Run `outboxd migrate`", name);
}

static bool read_summary(const cJSON *json, struct scan_summary *summary, struct error *error)
{
    static const char *const names[] = {"starts", "before", "after", "due_refs", "due_causes", "surveyed"};
    struct numbers *const lists[] = {&summary->starts,   &summary->before,     &summary->after,
                                     &summary->due_refs, &summary->due_causes, &summary->surveyed};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const cJSON *list = json_member(json, names[i]);
        const cJSON *item;
        if (list == NULL)
            return lacks(names[i], error);
        lists[i]->at = memory_zeroed((size_t)cJSON_GetArraySize(list), sizeof(int64_t));
        cJSON_ArrayForEach (item, list)
            lists[i]->at[lists[i]->count++] = json_to_int(item);
    }
    return store_read_json(json,
                           RESULT(GET_INT("reach", &summary->reach), GET_INT("last", &summary->last),
                                  GET_INT("xact", &summary->xact)),
                           error);
}

bool store_read_fetched(const struct rows *rows, bool scanned, struct store_fetched *fetched,
                        struct error *error)
{
    *fetched = (struct store_fetched){.rows = rows, .count = rows_count(rows) - 1};
    for (int i = 0; i < STORE_DELIVERY_COLUMNS; i++) {
        if ((fetched->columns[i] = rows_column(rows, column_names[i])) < 0)
            return lacks(column_names[i], error);
    }
    fetched->json =
        fetched->count >= 0 ? rows_json(rows, fetched->count, fetched->columns[COLUMN_summary]) : NULL;
    if (!cJSON_IsObject(fetched->json))
        return lacks("summary", error);
    return store_read_json(fetched->json,
                           RESULT(GET_INT("boot", &fetched->boot), GET_INT("revision", &fetched->revision)),
                           error) &&
           (!scanned || read_summary(fetched->json, &fetched->summary, error));
}

#define CELL(name) fetched->rows, row, fetched->columns[COLUMN_##name]

struct store_delivery store_fetched_row(const struct store_fetched *fetched, int row)
{
    return (struct store_delivery){
        .pos = rows_int(CELL(pos)),
        .event = rows_int(CELL(event)),
        .ref = rows_int(CELL(ref)),
        .size = rows_int(CELL(size)),
        .lane = rows_int(CELL(lane)),
        .envelope = {.event_id = (const uint8_t *)rows_text(CELL(event_id)),
                     .given_id = rows_bool(CELL(given_id)),
                     .generation = (int)rows_int(CELL(generation)),
                     .epoch = (int)rows_int(CELL(epoch)),
                     .predecessor = rows_text(CELL(predecessor)),
                     .aggregate_seq = rows_int(CELL(seq)),
                     .created_us = rows_time_us(CELL(created_at)),
                     .txid = rows_int(CELL(txid)),
                     .txsize = rows_int(CELL(txsize)),
                     .aggregate_type = rows_text(CELL(aggregate_type)),
                     .aggregate_id = rows_text(CELL(aggregate_id)),
                     .event_type = rows_text(CELL(event_type)),
                     .marker_type = rows_text(CELL(marker_type)),
                     .content_type = rows_text(CELL(content_type)),
                     .headers = rows_text(CELL(headers))},
        .payload = rows_text(CELL(payload)),
        .payload_length = rows_length(CELL(payload)),
    };
}

void store_fetched_free(struct store_fetched *fetched)
{
    free(fetched->summary.starts.at);
    free(fetched->summary.before.at);
    free(fetched->summary.after.at);
    free(fetched->summary.due_refs.at);
    free(fetched->summary.due_causes.at);
    free(fetched->summary.surveyed.at);
    cJSON_Delete(fetched->json);
}

void store_start_begin_idle_wait(struct async_db *async, async_db_done *done, void *argument)
{
    store_start(async, "_begin_idle_wait", NULL, done, argument);
}

bool store_read_last_position(const struct rows *rows, int64_t *last, struct error *error)
{
    return store_read(rows, 0, RESULT(GET_INT(NULL, last)), error);
}

void store_start_read_checkpoints(struct async_db *async, struct numbers lanes, async_db_done *done,
                                  void *argument)
{
    store_start(async, "_read_checkpoints", ARGUMENTS(NUMBERS("lanes", ARRAY_INT2, lanes)), done, argument);
}

bool store_read_checkpoint(const struct rows *rows, int row, struct store_checkpoint_row *checkpoint,
                           struct error *error)
{
    return store_read(rows, row,
                      RESULT(GET_INT("lane", &checkpoint->lane), GET_INT("stream", &checkpoint->stream),
                             GET_INT("stream_seq", &checkpoint->stream_seq)),
                      error);
}

void store_start_mark_sent(struct async_db *async, int64_t boot, int stream, int era,
                           const struct store_sent *sent, int count, async_db_done *done, void *argument)
{
    store_start(async, "_mark_sent",
                ARGUMENTS(INT("boot", boot), INT("stream", stream), INT("era", era),
                          ARRAY("events", ARRAY_INT8, STORE_COLUMN(sent, count, event)),
                          ARRAY("refs", ARRAY_INT8, STORE_COLUMN(sent, count, ref)),
                          ARRAY("generations", ARRAY_INT4, STORE_COLUMN(sent, count, generation)),
                          ARRAY("epochs", ARRAY_INT4, STORE_COLUMN(sent, count, epoch)),
                          ARRAY("stream_seqs", ARRAY_INT8, STORE_COLUMN(sent, count, stream_seq))),
                done, argument);
}

void store_start_isolate(struct async_db *async, const char *publisher, struct store_column lanes,
                         struct store_column tokens, const struct isolation_change *changes, int count,
                         async_db_done *done, void *argument)
{
    store_start(async, "_isolate",
                ARGUMENTS(TEXT("publisher", publisher), ARRAY("lanes", ARRAY_INT2, lanes),
                          ARRAY("tokens", ARRAY_INT8, tokens),
                          ARRAY("refs", ARRAY_INT8, STORE_COLUMN(changes, count, ref)),
                          ARRAY("kinds", ARRAY_INT2, STORE_COLUMN(changes, count, kind)),
                          ARRAY("positions", ARRAY_INT8, STORE_COLUMN(changes, count, pos)),
                          ARRAY("seqs", ARRAY_INT8, STORE_COLUMN(changes, count, seq)),
                          ARRAY("streams", ARRAY_INT2, STORE_COLUMN(changes, count, stream)),
                          ARRAY("causes", ARRAY_INT2, STORE_COLUMN(changes, count, cause)),
                          ARRAY("reasons", ARRAY_TEXT, STORE_COLUMN(changes, count, reason))),
                done, argument);
}

void store_start_raise_floors(struct async_db *async, const char *publisher, int64_t boot,
                              struct store_column lanes, struct store_column tokens, struct numbers floors,
                              async_db_done *done, void *argument)
{
    store_start(async, "_raise_floors",
                ARGUMENTS(TEXT("publisher", publisher), INT("boot", boot), ARRAY("lanes", ARRAY_INT2, lanes),
                          ARRAY("tokens", ARRAY_INT8, tokens), NUMBERS("floors", ARRAY_INT8, floors)),
                done, argument);
}

bool store_read_written(const struct rows *rows, bool *written, struct error *error)
{
    return store_read(rows, 0, RESULT(GET_BOOL(NULL, written)), error);
}
