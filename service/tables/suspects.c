/* A row has drifted if the copy differs although it has had the row's last event, and a second look
 * at the table shows that there was no other event meanwhile. */
#include "suspects.h"

#include "outboxd/base/clock.h"
#include "outboxd/base/json.h"
#include "outboxd/base/log.h"
#include "outboxd/base/memory.h"
#include "outboxd/base/text.h"
#include "outboxd/format/message.h"
#include "outboxd/store/tables.h"
#include "statement.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    SUSPECTS_MAX = 20000,
    SUSPECT_BYTES_MAX = 4 << 20,
    EXAMPLES_MAX = 100,
    REPAIR_TRIES = 30,
    /* A commit that does not wait for the log is visible at once, and in the log within three
     * wal_writer_delay. */
    LOG_DELAY_MS = 700,
    /* How often a captured row may change under the looks before it is left to its events. */
    RESTARTS_MAX = 3,
};

/* The columns of _rows_progress. sql/queries/reconcile_source_rows.sql has those of reconcile_rows.sql after
 * them. */
enum {
    NUMBER,
    QUEUED,
    STREAM,
    ERA,
    STREAM_SEQ,
    AGE_MS,
    AGGREGATE_ID,
    PROGRESS_COLUMNS,
};

enum {
    HASH,
    KEY_JSON,
};

/* One look at all suspects. */
struct look {
    struct rows *source, *progress, *held, *copy;
    int first; /* where HASH is in `source` */
};

const char *const drift_names[DRIFT_KINDS] = {"missing", "extra", "changed"};

struct suspect {
    char *key;
    int64_t number; /* the aggregate's last number at the last look, or -1 before the first */
    bool arrived;   /* the copy had had that event by then, and still differed */
    int restarts;
};

enum verdict {
    VERDICT_OPEN,
    VERDICT_FINE,
    VERDICT_DRIFT,
};

static void add_same_key(struct buffer *out, const struct pair *pair, const struct side *side)
{
    for (size_t i = 0; i < side->key_count; i++) {
        const struct column *key = side->key[i];
        /* The column is cast too, since a domain over an enum has no operators. Its index still serves. */
        buffer_printf(out, "%sr.%s::%s OPERATOR(%s.=) c.cell[%zu]::%s", i > 0 ? " AND " : "",
                      pair->source.key[i]->quoted, key->type, key->operators, i + 1, key->type);
    }
}

static struct rows *look_up(const struct suspects *suspects, int which, struct error *error)
{
    const struct pair *pair = suspects->pair;
    const struct side *side = which == SOURCE ? &pair->source : &pair->target;
    bool with_progress = which == SOURCE && suspects->pair->reread == NULL;
    struct buffer same_key = {0}, parts = {0}, sql = {0};
    add_same_key(&same_key, pair, side);
    for (size_t i = 0; i < side->key_count; i++) {
        buffer_add_text(&parts, i > 0 ? ", " : "");
        store_add_key_part(&parts, i + 1, side->key[i]->type);
    }
    statement_fill(&sql,
                   with_progress ? "sql/queries/reconcile_source_rows.sql" : "sql/queries/reconcile_rows.sql",
                   (const char *[]){"hash", ROW_HASH, "rows", suspects->rows[which].data, "same_key",
                                    same_key.data, "parts", parts.data, NULL});
    struct params params = {0};
    struct param *keys = params_array(&params, ARRAY_TEXT);
    for (size_t i = 0; i < suspects->count; i++)
        array_add_bytes(keys, suspects->list[i].key, strlen(suspects->list[i].key));
    if (with_progress)
        params_text(&params, pair->aggregate_type.data);
    struct rows *rows =
        statement_run(side->db, CATALOG_ONLY "SET LOCAL enable_seqscan = off;", sql.data, &params, error);
    buffer_free(&same_key);
    buffer_free(&parts);
    buffer_free(&sql);
    /* Class 22 is a value that its type rejects. */
    if (rows == NULL && text_starts_with(error->sqlstate, "22")) {
        error->kind = ERROR_FAILED;
        error_wrap(error, "the %s has a key that %s in %s cannot hold; delete that row, or widen the key",
                   which == SOURCE ? "copy" : "table", side->name.data, db_describe(side->db));
    } else if (rows == NULL) {
        error_wrap(error, "cannot read %s in %s", side->name.data, db_describe(side->db));
    }
    return rows;
}

static char *captured_id(const struct suspects *suspects, const struct rows *source, int row,
                         struct error *error)
{
    const char *parts[KEY_COLUMNS_MAX + 1] = {0};
    cJSON *key = rows_json(source, row, KEY_JSON);
    size_t count = 0;
    const cJSON *part;
    cJSON_ArrayForEach (part, key)
        parts[count++ % KEY_COLUMNS_MAX] = part->valuestring;
    struct buffer id = {0};
    char *text =
        reread_row_id(suspects->pair->reread, parts, &id, error) ? memory_copy_text(buffer_text(&id)) : NULL;
    buffer_free(&id);
    cJSON_Delete(key);
    return text;
}

/* A captured table and its events are in two databases. So the events are looked at once the outbox has all
 * that the rows showed. look->progress stays NULL if it has not by the deadline. */
static bool look_at_capture(const struct suspects *suspects, struct look *look, int64_t deadline_ms,
                            struct error *error)
{
    bool caught_up = false;
    clock_sleep_ms(LOG_DELAY_MS);
    if (!reread_catch_up(suspects->pair->reread, MAX_OF(deadline_ms - clock_now_ms(), LOG_DELAY_MS),
                         &caught_up, error))
        return false;
    char **ids = memory_zeroed(suspects->count, sizeof *ids);
    bool fine = true;
    for (size_t i = 0; fine && caught_up && i < suspects->count; i++)
        fine = (ids[i] = captured_id(suspects, look->source, (int)i, error)) != NULL;
    if (fine && caught_up) {
        look->progress = store_rows_progress(store_on_db(suspects->pair->links->outbox),
                                             suspects->pair->aggregate_type.data,
                                             STORE_ARRAY(ids, suspects->count), error);
        fine = look->progress != NULL;
    }
    for (size_t i = 0; i < suspects->count; i++)
        free(ids[i]);
    free((void *)ids);
    return fine;
}

/* The cursor first: a change that it has passed is then either still held, or applied. */
static bool look_at_mirror(const struct suspects *suspects, struct look *look, struct error *error)
{
    struct pair *pair = suspects->pair;
    if (!pair_read_state(pair, error))
        return false;
    if (look->progress == NULL || !json_bool(pair->state, "current"))
        return true;
    struct buffer sql = {0};
    struct params params = {0};
    statement_fill(&sql, "sql/queries/reconcile_held.sql",
                   (const char *[]){"schema", json_text(pair->state, "home"), NULL});
    params_int(&params, json_int(pair->state, "id"));
    struct param *ids = params_array(&params, ARRAY_TEXT);
    for (int row = 0; row < rows_count(look->progress); row++)
        array_add_bytes(ids, rows_text(look->progress, row, AGGREGATE_ID),
                        rows_length(look->progress, row, AGGREGATE_ID));
    look->held = statement_run(pair->target.db, "SET LOCAL enable_seqscan = off;", sql.data, &params, error);
    buffer_free(&sql);
    return look->held != NULL || error_wrap(error, "cannot read what the mirror holds back");
}

/* Looks at the table, its events, the mirror and the copy, in that order. */
static bool take_look(const struct suspects *suspects, struct look *look, int64_t deadline_ms,
                      struct error *error)
{
    look->source = look_up(suspects, SOURCE, error);
    if (suspects->pair->reread == NULL) {
        look->progress = look->source;
        look->first = PROGRESS_COLUMNS;
    }
    return look->source != NULL &&
           (suspects->pair->reread == NULL || look_at_capture(suspects, look, deadline_ms, error)) &&
           look_at_mirror(suspects, look, error) && (look->copy = look_up(suspects, TARGET, error)) != NULL;
}

/* Without a mirror's cursor to go by, an event counts as arrived once it is as old as --timeout. */
static bool has_arrived(const struct suspects *suspects, const struct look *look, int row)
{
    const cJSON *state = suspects->pair->state;
    const char *stream = rows_text(look->progress, row, STREAM);
    if (rows_bool(look->progress, row, QUEUED) || (look->held != NULL && rows_bool(look->held, row, 0)))
        return false;
    if (stream == NULL)
        return true;
    if (state == NULL || strcmp(json_text(state, "stream"), stream) != 0)
        return rows_int(look->progress, row, AGE_MS) >= suspects->wait_ms;
    return json_int(state, "era") == rows_int(look->progress, row, ERA) &&
           json_int(state, "stream_seq") >= rows_int(look->progress, row, STREAM_SEQ);
}

static enum verdict judge(const struct suspects *suspects, struct suspect *suspect, const struct look *look,
                          int row)
{
    const char *own = rows_text(look->source, row, look->first + HASH),
               *copy = rows_text(look->copy, row, HASH);
    if (own == copy || (own != NULL && copy != NULL && strcmp(own, copy) == 0))
        return VERDICT_FINE;
    if (look->progress == NULL) {
        suspect->arrived = false;
        return VERDICT_OPEN;
    }
    int64_t number = rows_int(look->progress, row, NUMBER);
    bool changed = suspect->number >= 0 && number != suspect->number;
    /* A new event carries the whole row, and so overwrites whatever the copy has. A captured one may leave
     * some out. */
    if (changed && (suspects->pair->reread == NULL || ++suspect->restarts == RESTARTS_MAX))
        return VERDICT_FINE;
    if (suspect->arrived && !changed)
        return VERDICT_DRIFT;
    suspect->number = number;
    suspect->arrived = has_arrived(suspects, look, row);
    return VERDICT_OPEN;
}

static bool repair(struct suspects *suspects, const char *const *keys, size_t count, struct error *error)
{
    const struct side *source = &suspects->pair->source;
    if (suspects->pair->reread != NULL && count > 0 &&
        !reread_keys(suspects->pair->reread, keys, count, error))
        return error_wrap(error, "cannot repair the rows");
    for (size_t i = 0; suspects->pair->reread == NULL && i < count; i++) {
        for (int tries = 1; !store_repair_row(store_on_db(source->db), source->oid, keys[i], error);
             tries++) {
            if (!statement_lost_race(error) || tries == REPAIR_TRIES)
                return error_wrap(error, "cannot repair a row");
        }
    }
    suspects->repaired += (int64_t)count;
    return true;
}

static void record_drift(struct suspects *suspects, const struct look *look, int row)
{
    const char *own = rows_text(look->source, row, look->first + HASH);
    enum drift drift = rows_text(look->copy, row, HASH) == NULL ? DRIFT_MISSING
                       : own == NULL                            ? DRIFT_EXTRA
                                                                : DRIFT_CHANGED;
    suspects->found[drift]++;
    if (cJSON_GetArraySize(suspects->examples) < EXAMPLES_MAX) {
        cJSON *example = cJSON_CreateObject();
        cJSON_AddItemToObject(example, "key", rows_json(look->source, row, look->first + KEY_JSON));
        json_add_text(example, "difference", drift_names[drift]);
        cJSON_AddItemToArray(suspects->examples, example);
    }
    char digest[17];
    snprintf(digest, sizeof digest, "%016" PRIx64,
             message_digest(suspects->list[row].key, (int64_t)message_digest(own != NULL ? own : "", 0)));
    const cJSON *before;
    bool again = false;
    cJSON_ArrayForEach (before, suspects->repaired_before)
        again = again || (cJSON_IsString(before) && strcmp(before->valuestring, digest) == 0);
    suspects->unmended += again;
    if ((suspects->repair || again) && cJSON_GetArraySize(suspects->repairs) < EXAMPLES_MAX)
        cJSON_AddItemToArray(suspects->repairs, cJSON_CreateString(digest));
}

/* Keeps the keys that stay open. *look_now says that one of them needs only the second look. */
static bool look_again(struct suspects *suspects, int64_t deadline_ms, bool *look_now, struct error *error)
{
    struct look look = {0};
    bool fine = take_look(suspects, &look, deadline_ms, error);
    char **drifted = memory_zeroed(suspects->count, sizeof *drifted);
    size_t kept = 0, drifted_count = 0;
    *look_now = false;
    for (int row = 0; row < (int)suspects->count; row++) {
        struct suspect suspect = suspects->list[row];
        enum verdict verdict = fine ? judge(suspects, &suspect, &look, row) : VERDICT_FINE;
        if (verdict == VERDICT_DRIFT) {
            record_drift(suspects, &look, row);
            drifted[drifted_count++] = suspect.key;
        } else if (verdict == VERDICT_FINE) {
            suspects->caught_up++;
            free(suspect.key);
        } else {
            *look_now = *look_now || suspect.arrived;
            suspects->list[kept++] = suspect;
        }
    }
    suspects->count = kept;
    fine =
        fine && (!suspects->repair || repair(suspects, (const char *const *)drifted, drifted_count, error));
    while (drifted_count > 0)
        free(drifted[--drifted_count]);
    free((void *)drifted);
    if (look.progress != look.source)
        rows_free(look.progress);
    rows_free(look.source);
    rows_free(look.held);
    rows_free(look.copy);
    return fine;
}

static void forget_all(struct suspects *suspects)
{
    while (suspects->count > 0)
        free(suspects->list[--suspects->count].key);
    suspects->bytes = 0;
}

bool suspects_settle(struct suspects *suspects, struct error *error)
{
    /* A copy that has failed to catch up once is not waited for again. */
    int64_t deadline_ms = clock_now_ms() + (suspects->lagging > 0 ? 0 : suspects->wait_ms);
    for (int round = 0; suspects->count > 0; round++) {
        bool last = clock_now_ms() >= deadline_ms;
        bool look_now;
        if (!look_again(suspects, deadline_ms, &look_now, error))
            return false;
        if (look_now || suspects->count == 0)
            continue;
        if (last)
            break;
        if (round == 6)
            log_info("waiting for the copy to catch up on %zu rows", suspects->count);
        clock_sleep_ms(MIN_OF(clock_backoff_ms(round, 20, 1000), MAX_OF(deadline_ms - clock_now_ms(), 1)));
    }
    suspects->lagging += (int64_t)suspects->count;
    forget_all(suspects);
    return true;
}

bool suspects_add(struct suspects *suspects, const char *key, struct error *error)
{
    if (suspects->list == NULL)
        suspects->list = memory_zeroed(SUSPECTS_MAX, sizeof *suspects->list);
    suspects->list[suspects->count++] = (struct suspect){.key = memory_copy_text(key), .number = -1};
    suspects->bytes += strlen(key);
    return (suspects->count < SUSPECTS_MAX && suspects->bytes < SUSPECT_BYTES_MAX) ||
           suspects_settle(suspects, error);
}

void suspects_free(struct suspects *suspects)
{
    forget_all(suspects);
    free(suspects->list);
}
