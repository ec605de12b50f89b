#include "audit.h"
#include "outboxd/base/json.h"
#include "outboxd/base/memory.h"
#include "outboxd/base/task.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>

enum {
    /* One is filled while one is compared; the third evens out their speeds. */
    RANGES = 3,
    /* A range with more receipts than this has holes, so its checksum is not worth computing. */
    CHECKSUM_RECEIPTS_MAX = 2 * RANGE_MESSAGES,
};

struct comparer {
    const struct run *run;
    struct check *check;
    pthread_t thread;
    bool started;
    struct error error;
    struct range ranges[RANGES];
    struct verify_message messages[RANGE_MESSAGES]; /* of the range being compared */
    sem_t empty, filled; /* count ranges. `filled` is posted once more at the end */
    _Atomic size_t given;
    _Atomic bool failed;
};

static bool checksums_agree(struct scope scope, const struct range *range, bool *agree, struct error *error)
{
    int64_t count = 0;
    struct buffer checksum = {0};
    uint8_t digest[RECORD_DIGEST_BYTES];
    bool asked = store_verify_checksum(scope, range->first_seq, range->last_seq, CHECKSUM_RECEIPTS_MAX,
                                       &count, &checksum, error);
    record_digest(buffer_text(&range->bytes), range->bytes.length, digest);
    *agree = count == (int64_t)range->count && checksum.length == sizeof digest &&
             memcmp(digest, checksum.data, sizeof digest) == 0;
    buffer_free(&checksum);
    return asked;
}

/* Leaves out the digest, which only a range that differs needs. */
static void describe(const struct range *range, const struct record *record, struct verify_message *message)
{
    *message = (struct verify_message){.stream_seq = record->stream_seq,
                                       .aggregate_seq = record->aggregate_seq,
                                       .created_us = record->created_us,
                                       .generation = record->generation,
                                       .is_marker = record->is_marker,
                                       .aggregate_type = range->bytes.data + record->aggregate_type.offset,
                                       .aggregate_id = range->bytes.data + record->aggregate_id.offset,
                                       .type_length = record->aggregate_type.length,
                                       .id_length = record->aggregate_id.length};
    memcpy(message->event_id, record->event_id, UUID_BYTES);
}

bool expiry_note(struct store store, int stream, const struct stream_info *info, int64_t *through,
                 struct error *error)
{
    const cJSON *config = json_member(info->json, "config");
    const char *discard = json_text(config, "discard");
    struct verify_usage usage = {info->first_seq, info->last_seq, info->messages,
                                 .bytes = json_int(json_member(info->json, "state"), "bytes"),
                                 .batches = json_bool(config, "allow_atomic")};
    if (discard == NULL || strcmp(discard, "new") != 0) {
        usage.max_msgs = MAX_OF(0, json_int(config, "max_msgs"));
        usage.max_bytes = MAX_OF(0, json_int(config, "max_bytes"));
    }
    return store_verify_expired(store, stream, usage, through, error);
}

/* Asked anew for each range, as the front moves while the stream is read. */
static bool read_limits(const struct comparer *comparer, const struct range *range,
                        struct verify_limits *limits, struct error *error)
{
    struct check *check = comparer->check;
    struct stream_info info;
    struct error unread = {0};
    *limits = (struct verify_limits){.stream_last = check->last_seq, .per_subject = check->per_subject};
    if (!stream_describe(comparer->run->broker, check->stream->name, &info, &unread)) {
        if (unread.api_code != API_STREAM_NOT_FOUND)
            check->unread = unread;
        return unread.api_code == API_STREAM_NOT_FOUND;
    }
    limits->stream_first = info.first_seq;
    limits->max_age_ms = json_int(json_member(info.json, "config"), "max_age") / 1000000;
    bool noted = range->first_seq >= info.first_seq ||
                 expiry_note(check->scope.store, check->stream->id, &info, &limits->pushed_out, error);
    stream_info_free(&info);
    return noted;
}

/* Judges each message and each receipt of a range whose checksums differ. */
static bool compare_each(struct comparer *comparer, const struct range *range, struct error *error)
{
    struct check *check = comparer->check;
    struct verify_message *messages = comparer->messages;
    for (size_t i = 0; i < range->count; i++) {
        const struct record *record = &range->records[i];
        describe(range, record, &messages[i]);
        record_digest(range->bytes.data + record->whole.offset, record->whole.length, messages[i].digest);
    }
    struct verify_limits limits;
    return store_verify_messages(check->scope, messages, range->count, &check->tally, error) &&
           read_limits(comparer, range, &limits, error) &&
           store_verify_receipts(check->scope, range->first_seq, range->last_seq, messages, range->count,
                                 limits, &check->tally, error);
}

static bool compare(struct comparer *comparer, const struct range *range, struct error *error)
{
    struct check *check = comparer->check;
    bool agree;
    if (!checksums_agree(check->scope, range, &agree, error))
        return false;
    check->ranges++;
    check->ranges_inspected += !agree;
    if (agree)
        check->tally.of[VERDICT_VERIFIED] += (int64_t)range->count;
    else if (!compare_each(comparer, range, error))
        return false;
    size_t doubtful = 0;
    for (size_t i = 0; i < range->count; i++) {
        if (!range->follows[i])
            describe(range, &range->records[i], &comparer->messages[doubtful++]);
    }
    return doubtful == 0 || store_verify_order(check->scope, comparer->messages, doubtful, error);
}

static void await(sem_t *semaphore)
{
    while (sem_wait(semaphore) != 0)
        REQUIRE(errno == EINTR);
}

static void *work(void *argument)
{
    struct comparer *comparer = argument;
    for (size_t next = 0; !comparer->failed; next++) {
        await(&comparer->filled);
        if (next == comparer->given)
            break;
        comparer->failed = !compare(comparer, &comparer->ranges[next % RANGES], &comparer->error);
        sem_post(&comparer->empty);
    }
    return NULL;
}

struct comparer *comparer_start(const struct run *run, struct check *check)
{
    struct comparer *comparer = memory_zeroed(1, sizeof *comparer);
    comparer->run = run;
    comparer->check = check;
    sem_init(&comparer->empty, 0, RANGES);
    sem_init(&comparer->filled, 0, 0);
    comparer->started = task_create_thread(&comparer->thread, work, comparer, &comparer->error);
    return comparer;
}

/* The wait is bounded by the deadlines of the thread's statements and requests. */
struct range *comparer_take(struct comparer *comparer)
{
    await(&comparer->empty);
    if (!comparer->started || comparer->failed)
        return NULL;
    struct range *range = &comparer->ranges[comparer->given % RANGES];
    buffer_clear(&range->bytes);
    range->count = 0;
    return range;
}

void comparer_give(struct comparer *comparer)
{
    comparer->given++;
    sem_post(&comparer->filled);
}

bool comparer_finish(struct comparer *comparer, struct error *error)
{
    sem_post(&comparer->filled);
    if (comparer->started)
        pthread_join(comparer->thread, NULL);
    bool succeeded = comparer->error.kind == ERROR_NONE;
    if (!succeeded)
        *error = comparer->error;
    for (size_t i = 0; i < RANGES; i++)
        buffer_free(&comparer->ranges[i].bytes);
    sem_destroy(&comparer->empty);
    sem_destroy(&comparer->filled);
    free(comparer);
    return succeeded;
}
