#include "audit.h"
#include "outboxd/json.h"
#include "outboxd/memory.h"
#include "outboxd/stream.h"
#include "outboxd/task.h"

#include <pthread.h>
#include <stdlib.h>

enum {
    /* One is filled while one is compared; the third takes up the slack. */
    RANGES = 3,
    /* More receipts than this mean holes, and so a closer look. */
    CHECKSUM_RECEIPTS_MAX = 2 * RANGE_MESSAGES,
};

struct comparer {
    const struct run *run;
    struct check *check;
    pthread_t thread;
    bool started;
    struct error error;
    struct range ranges[RANGES];

    pthread_mutex_t lock; /* for the rest */
    pthread_cond_t changed;
    size_t given;
    size_t compared;
    bool ended;
    bool failed;
};

static bool checksums_agree(const struct comparer *comparer, const struct range *range, bool *agree,
                            struct error *error)
{
    struct params params = run_params(comparer->run, comparer->check);
    params_int(&params, range->first_seq);
    params_int(&params, range->last_seq);
    params_int(&params, CHECKSUM_RECEIPTS_MAX);
    struct rows *rows =
        db_query(comparer->run->db, "SELECT * FROM outbox._verify_checksum($1, $2, $3, $4, $5)", &params,
                 DB_BINARY, error);
    if (rows == NULL)
        return false;
    *agree = rows_int(rows, 0, 0) == (int64_t)range->count && rows_length(rows, 0, 1) == RECORD_DIGEST_BYTES;
    if (*agree) {
        uint8_t digest[RECORD_DIGEST_BYTES];
        record_digest(buffer_text(&range->bytes), range->bytes.length, digest);
        *agree = memcmp(digest, rows_text(rows, 0, 1), sizeof digest) == 0;
    }
    rows_free(rows);
    return true;
}

/* Adds the places, ids and generations of a range's messages, and returns how many. */
static size_t add_deliveries(struct params *params, const struct range *range, bool only_doubtful)
{
    struct param *stream_seqs = params_array(params, ARRAY_INT8);
    struct param *event_ids = params_array(params, ARRAY_UUID);
    struct param *generations = params_array(params, ARRAY_INT4);
    size_t added = 0;
    for (size_t i = 0; i < range->count; i++) {
        if (only_doubtful && range->follows[i])
            continue;
        array_add_int(stream_seqs, range->records[i].stream_seq);
        array_add_bytes(event_ids, range->records[i].event_id, UUID_BYTES);
        array_add_int(generations, range->records[i].generation);
        added++;
    }
    return added;
}

static bool inspect_messages(const struct comparer *comparer, const struct range *range, struct error *error)
{
    struct params params = run_params(comparer->run, comparer->check);
    add_deliveries(&params, range, false);
    struct param *digests = params_array(&params, ARRAY_BYTEA);
    struct param *times = params_array(&params, ARRAY_TIMESTAMPTZ);
    struct param *numbers = params_array(&params, ARRAY_INT8);
    struct param *types = params_array(&params, ARRAY_BYTEA);
    struct param *ids = params_array(&params, ARRAY_BYTEA);
    struct param *markers = params_array(&params, ARRAY_INT2);
    const char *bytes = range->bytes.data;
    for (size_t i = 0; i < range->count; i++) {
        const struct record *record = &range->records[i];
        uint8_t digest[RECORD_DIGEST_BYTES];
        record_digest(bytes + record->whole.offset, record->whole.length, digest);
        array_add_bytes(digests, digest, sizeof digest);
        array_add_int(times, record->created_us);
        array_add_int(numbers, record->aggregate_seq);
        array_add_bytes(types, bytes + record->aggregate_type.offset, record->aggregate_type.length);
        array_add_bytes(ids, bytes + record->aggregate_id.offset, record->aggregate_id.length);
        array_add_int(markers, record->is_marker);
    }
    return run_tally(comparer->run,
                     "SELECT * FROM outbox._verify_messages($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)",
                     &params, &comparer->check->tally, NULL, error);
}

/* What lets a stream drop messages from its front. */
struct limits {
    int64_t first_seq;
    int64_t max_age_ms;
    int64_t pushed_out;
};

/* Asked anew for each range, as the front moves while the stream is read. */
static bool read_limits(const struct comparer *comparer, const struct range *range, struct limits *limits,
                        struct error *error)
{
    struct stream_info info;
    struct error unread = {0};
    const struct topology_stream *stream = comparer->check->stream;
    *limits = (struct limits){0};
    if (!stream_describe(comparer->run->broker, stream->name, &info, &unread)) {
        if (unread.api_code != API_STREAM_NOT_FOUND)
            comparer->check->unread = unread;
        return unread.api_code == API_STREAM_NOT_FOUND;
    }
    limits->first_seq = info.first_seq;
    limits->max_age_ms = json_int(json_member(info.json, "config"), "max_age") / 1000000;
    bool noted = range->first_seq >= info.first_seq ||
                 expiry_note(comparer->run->db, stream->id, &info, &limits->pushed_out, error);
    stream_info_free(&info);
    return noted;
}

static bool inspect_receipts(const struct comparer *comparer, const struct range *range, struct error *error)
{
    struct check *check = comparer->check;
    struct limits limits;
    if (!read_limits(comparer, range, &limits, error))
        return false;
    for (int64_t reached = range->first_seq - 1; reached < range->last_seq;) {
        struct params params = run_params(comparer->run, check);
        params_int(&params, reached + 1);
        params_int(&params, range->last_seq);
        add_deliveries(&params, range, false);
        params_int(&params, limits.first_seq);
        params_int(&params, check->last_seq);
        params_int(&params, limits.max_age_ms);
        params_int(&params, limits.pushed_out);
        params_int(&params, check->per_subject);
        if (!run_tally(
                comparer->run,
                "SELECT * FROM outbox._verify_receipts($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)",
                &params, &check->tally, &reached, error))
            return false;
    }
    return true;
}

static bool check_order(const struct comparer *comparer, const struct range *range, struct error *error)
{
    struct params params = run_params(comparer->run, comparer->check);
    if (add_deliveries(&params, range, true) > 0)
        return db_execute(comparer->run->db, "SELECT outbox._verify_order($1, $2, $3, $4, $5)", &params,
                          error);
    params_free(&params);
    return true;
}

static bool compare(const struct comparer *comparer, const struct range *range, struct error *error)
{
    struct check *check = comparer->check;
    bool agree;
    if (!checksums_agree(comparer, range, &agree, error))
        return false;
    check->ranges++;
    if (agree) {
        check->tally.of[VERDICT_VERIFIED] += (int64_t)range->count;
    } else {
        check->ranges_inspected++;
        if (!inspect_messages(comparer, range, error) || !inspect_receipts(comparer, range, error))
            return false;
    }
    return check_order(comparer, range, error);
}

static void *work(void *argument)
{
    struct comparer *comparer = argument;
    pthread_mutex_lock(&comparer->lock);
    while (!comparer->failed && (comparer->compared < comparer->given || !comparer->ended)) {
        if (comparer->compared == comparer->given) {
            pthread_cond_wait(&comparer->changed, &comparer->lock);
            continue;
        }
        const struct range *range = &comparer->ranges[comparer->compared % RANGES];
        pthread_mutex_unlock(&comparer->lock);
        bool compared = compare(comparer, range, &comparer->error);
        pthread_mutex_lock(&comparer->lock);
        comparer->compared++;
        comparer->failed = !compared;
        pthread_cond_broadcast(&comparer->changed);
    }
    pthread_mutex_unlock(&comparer->lock);
    return NULL;
}

struct comparer *comparer_start(const struct run *run, struct check *check)
{
    struct comparer *comparer = memory_zeroed(1, sizeof *comparer);
    comparer->run = run;
    comparer->check = check;
    pthread_mutex_init(&comparer->lock, NULL);
    pthread_cond_init(&comparer->changed, NULL);
    comparer->started = task_create_thread(&comparer->thread, work, comparer, &comparer->error);
    if (!comparer->started)
        comparer->failed = true;
    return comparer;
}

/* The wait is bounded by the deadlines of the thread's statements and requests. */
struct range *comparer_take(struct comparer *comparer)
{
    pthread_mutex_lock(&comparer->lock);
    while (!comparer->failed && comparer->given - comparer->compared == RANGES)
        pthread_cond_wait(&comparer->changed, &comparer->lock);
    struct range *range = comparer->failed ? NULL : &comparer->ranges[comparer->given % RANGES];
    pthread_mutex_unlock(&comparer->lock);
    if (range != NULL) {
        buffer_clear(&range->bytes);
        range->count = 0;
    }
    return range;
}

void comparer_give(struct comparer *comparer)
{
    pthread_mutex_lock(&comparer->lock);
    comparer->given++;
    pthread_cond_broadcast(&comparer->changed);
    pthread_mutex_unlock(&comparer->lock);
}

bool comparer_finish(struct comparer *comparer, struct error *error)
{
    pthread_mutex_lock(&comparer->lock);
    comparer->ended = true;
    pthread_cond_broadcast(&comparer->changed);
    pthread_mutex_unlock(&comparer->lock);
    if (comparer->started)
        pthread_join(comparer->thread, NULL);

    bool succeeded = comparer->error.kind == ERROR_NONE;
    if (!succeeded)
        *error = comparer->error;
    for (size_t i = 0; i < RANGES; i++)
        buffer_free(&comparer->ranges[i].bytes);
    pthread_mutex_destroy(&comparer->lock);
    pthread_cond_destroy(&comparer->changed);
    free(comparer);
    return succeeded;
}
