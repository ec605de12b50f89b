/* A row has drifted if the copy differs although it has had the row's last event, and a second look
 * at the table shows that there was no other event meanwhile. */
#include "suspects.h"

#include "outboxd/base/clock.h"
#include "outboxd/base/json.h"
#include "outboxd/base/log.h"
#include "outboxd/base/memory.h"
#include "outboxd/base/text.h"
#include "statement.h"

#include <stdlib.h>

enum {
    SUSPECTS_MAX = 20000,
    SUSPECT_BYTES_MAX = 4 << 20,
    EXAMPLES_MAX = 100,
    REPAIR_TRIES = 30,
};

/* The columns of sql/queries/reconcile_source_rows.sql. */
enum {
    HASH,
    KEY_JSON,
    NUMBER,
    QUEUED,
    STREAM,
    ERA,
    STREAM_SEQ,
    AGE_MS,
};

const char *const drift_names[DRIFT_KINDS] = {"missing", "extra", "changed"};

struct suspect {
    char *key;
    int64_t number; /* the aggregate's last number at the last look, or -1 before the first */
    bool arrived;   /* the copy had had that event by then, and still differed */
};

enum verdict {
    VERDICT_OPEN,
    VERDICT_FINE,
    VERDICT_DRIFT,
};

static struct rows *look_up(const struct suspects *suspects, const struct side *side, struct error *error)
{
    bool is_source = side == &suspects->pair->source;
    struct buffer same_key = {0}, parts = {0}, sql = {0};
    pair_add_same_key(&same_key, side);
    for (size_t i = 0; i < side->key_count; i++) {
        buffer_add_text(&parts, i > 0 ? ", " : "");
        store_add_key_part(&parts, i + 1, side->key[i]->type);
    }
    statement_fill(
        &sql, is_source ? "sql/queries/reconcile_source_rows.sql" : "sql/queries/reconcile_target_rows.sql",
        (const char *[]){"hash", suspects->row_hash, "table", side->name.data, "same_key", same_key.data,
                         "parts", parts.data, NULL});
    struct params params = {0};
    struct param *keys = params_array(&params, ARRAY_TEXT);
    for (size_t i = 0; i < suspects->count; i++)
        array_add_bytes(keys, suspects->list[i].key, strlen(suspects->list[i].key));
    if (is_source)
        params_text(&params, suspects->pair->aggregate_type);
    struct rows *rows =
        statement_run(side->db, CATALOG_ONLY "SET LOCAL enable_seqscan = off;", sql.data, &params, error);
    buffer_free(&same_key);
    buffer_free(&parts);
    buffer_free(&sql);
    /* Class 22 is a value that its type rejects. */
    if (rows == NULL && text_starts_with(error->sqlstate, "22")) {
        error->kind = ERROR_FAILED;
        error_wrap(error, "the %s has a key that %s in %s cannot hold; delete that row, or widen the key",
                   is_source ? "copy" : "table", side->name.data, db_describe(side->db));
    } else if (rows == NULL) {
        error_wrap(error, "cannot read %s in %s", side->name.data, db_describe(side->db));
    }
    return rows;
}

/* Without a mirror's cursor to go by, an event counts as arrived once it is as old as --timeout. */
static bool has_arrived(const struct suspects *suspects, const struct rows *source, int row,
                        const struct saved_cursor *saved)
{
    const char *stream = rows_text(source, row, STREAM);
    if (rows_bool(source, row, QUEUED) || stream == NULL)
        return !rows_bool(source, row, QUEUED);
    if (saved->id == 0 || strcmp(saved->stream, stream) != 0)
        return rows_int(source, row, AGE_MS) >= suspects->options->wait_ms;
    return saved->era == rows_int(source, row, ERA) && saved->stream_seq >= rows_int(source, row, STREAM_SEQ);
}

static enum verdict judge(const struct suspect *suspect, const char *own, const char *copy, int64_t number)
{
    if (own == copy || (own != NULL && copy != NULL && strcmp(own, copy) == 0))
        return VERDICT_FINE;
    /* A new event carries the whole row, and so overwrites whatever the copy has. */
    if (suspect->number >= 0 && number != suspect->number)
        return VERDICT_FINE;
    return suspect->arrived ? VERDICT_DRIFT : VERDICT_OPEN;
}

static bool repair(struct suspects *suspects, const char *key, struct error *error)
{
    const struct side *source = &suspects->pair->source;
    for (int tries = 1; !store_repair_row(store_on_db(source->db), source->oid, key, error); tries++) {
        if (!statement_lost_race(error) || tries == REPAIR_TRIES)
            return error_wrap(error, "cannot repair a row");
    }
    suspects->repaired++;
    return true;
}

static bool record_drift(struct suspects *suspects, const struct rows *source, int row, bool in_copy,
                         struct error *error)
{
    enum drift drift = !in_copy                               ? DRIFT_MISSING
                       : rows_text(source, row, HASH) == NULL ? DRIFT_EXTRA
                                                              : DRIFT_CHANGED;
    suspects->found[drift]++;
    if (cJSON_GetArraySize(suspects->examples) < EXAMPLES_MAX) {
        cJSON *example = cJSON_CreateObject();
        cJSON_AddItemToObject(example, "key", rows_json(source, row, KEY_JSON));
        json_add_text(example, "difference", drift_names[drift]);
        cJSON_AddItemToArray(suspects->examples, example);
    }
    return !suspects->options->repair || repair(suspects, suspects->list[row].key, error);
}

/* Looks at the table, the cursor and the copy, in that order, and keeps the keys that stay open.
 * *look_now says that one of them needs only the second look. */
static bool look_again(struct suspects *suspects, bool *look_now, struct error *error)
{
    const struct pair *pair = suspects->pair;
    struct saved_cursor saved;
    struct rows *source = look_up(suspects, &pair->source, error);
    struct rows *copy = source != NULL && pair_read_cursor(pair, &saved, error)
                            ? look_up(suspects, &pair->target, error)
                            : NULL;
    bool fine = copy != NULL;
    size_t kept = 0;
    *look_now = false;
    for (int row = 0; row < (int)suspects->count; row++) {
        struct suspect suspect = suspects->list[row];
        enum verdict verdict = VERDICT_FINE;
        if (fine)
            verdict = judge(&suspect, rows_text(source, row, HASH), rows_text(copy, row, HASH),
                            rows_int(source, row, NUMBER));
        suspects->caught_up += verdict == VERDICT_FINE;
        if (verdict == VERDICT_DRIFT)
            fine = record_drift(suspects, source, row, rows_text(copy, row, HASH) != NULL, error);
        if (verdict != VERDICT_OPEN) {
            free(suspect.key);
            continue;
        }
        suspect.number = rows_int(source, row, NUMBER);
        suspect.arrived = has_arrived(suspects, source, row, &saved);
        *look_now = *look_now || suspect.arrived;
        suspects->list[kept++] = suspect;
    }
    suspects->count = kept;
    rows_free(source);
    rows_free(copy);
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
    int64_t deadline_ms = clock_now_ms() + (suspects->lagging > 0 ? 0 : suspects->options->wait_ms);
    for (int round = 0; suspects->count > 0; round++) {
        bool last = clock_now_ms() >= deadline_ms;
        bool look_now;
        if (!look_again(suspects, &look_now, error))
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
