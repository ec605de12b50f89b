#include "audit.h"
#include "outboxd/base/clock.h"
#include "outboxd/base/json.h"
#include "outboxd/base/log.h"
#include "outboxd/base/memory.h"
#include "outboxd/format/message.h"
#include "outboxd/nats/reader.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define ATTEMPTS 3

/* The reading side of one pass over a stream. */
struct scan {
    const struct run *run;
    struct check *check;
    struct record_filter filter;
    struct comparer *comparer;
    struct last_seen *last_seen;
    struct buffer scratch;
    struct range *range; /* being filled; NULL once comparing has failed */
    int64_t passed;      /* the end of the last range */
    int64_t other_sources;
    int64_t reported_ms;
};

static void end_range(struct scan *scan, int64_t last_seq)
{
    struct range *range = scan->range;
    if (range == NULL || last_seq <= scan->passed)
        return;
    range->first_seq = scan->passed + 1;
    range->last_seq = last_seq;
    last_seen_note(scan->last_seen, range->bytes.data, range->records, range->count, range->follows);
    scan->passed = last_seq;
    comparer_give(scan->comparer);
    scan->range = comparer_take(scan->comparer);
}

static void report_progress(const struct scan *scan)
{
    const struct check *check = scan->check;
    int64_t before = MAX_OF(check->start_seq, check->first_seq) - 1;
    log_info("stream %s: %.0f%% read, %" PRId64 " messages", check->stream->name,
             100.0 * (double)(scan->passed - before) / (double)(check->last_seq - before), check->messages);
}

static void take_message(struct scan *scan, const struct stored_message *stored)
{
    struct range *range = scan->range;
    struct record *record = &range->records[range->count];
    struct record_message message = {
        .stream_seq = stored->stream_seq, .body = stored->data, .body_length = stored->length};
    message.headers = reader_header_lines(stored, &scan->scratch, &message.headers_length);
    enum record_result result = record_add(&range->bytes, &message, &scan->filter, record);
    range->count += result == RECORD_ADDED;
    scan->other_sources += result == RECORD_OTHER_SOURCE;
    if (++scan->check->messages % RANGE_MESSAGES == 0 || range->bytes.length >= RANGE_BYTES) {
        end_range(scan, stored->stream_seq);
        if (progress_is_due(&scan->reported_ms))
            report_progress(scan);
    }
}

static bool read_messages(struct scan *scan, struct error *error)
{
    const struct check *check = scan->check;
    if (check->start_seq > check->last_seq)
        return true;
    const struct reader_options options = {
        .stream = check->stream->name, .start_seq = check->start_seq, .end_seq = check->last_seq};
    struct reader *reader = reader_open(scan->run->broker, &options);
    struct stored_message message;
    enum reader_result result = READER_END;
    while (scan->range != NULL && (result = reader_next(reader, 0, &message, error)) == READER_MESSAGE)
        take_message(scan, &message);
    reader_close(reader);
    return result != READER_FAILED;
}

struct record_filter filter_make(const cJSON *sources, const char *aggregate_type, const char *aggregate_id)
{
    struct buffer *encoded = memory_zeroed((size_t)cJSON_GetArraySize(sources), sizeof *encoded);
    size_t count = 0;
    const cJSON *name;
    cJSON_ArrayForEach (name, sources) {
        if (cJSON_IsString(name))
            message_add_header_value(&encoded[count++], name->valuestring);
    }
    return (struct record_filter){encoded, count, aggregate_type, aggregate_id};
}

void filter_free(struct record_filter *filter)
{
    for (size_t i = 0; i < filter->source_count; i++)
        buffer_free(&filter->sources[i]);
    free(filter->sources);
}

static bool compare_stream(const struct run *run, struct check *check, const struct verify_stream *recorded,
                           struct error *error)
{
    struct scan scan = {
        .run = run,
        .check = check,
        .filter = filter_make(recorded->sources, run->options->aggregate_type, run->options->aggregate_id),
        .comparer = comparer_start(run, check),
        .last_seen = last_seen_new(),
        .passed = check->start_seq - 1,
        .reported_ms = clock_now_ms()};
    struct error unread = {0};
    scan.range = comparer_take(scan.comparer);
    bool read = read_messages(&scan, &unread);
    if (read) {
        end_range(&scan, check->last_seq);
        end_range(&scan, json_int(recorded->top, "stream_seq"));
    }
    bool compared = comparer_finish(scan.comparer, error);
    if (!read)
        check->unread = unread;
    check->tally.of[VERDICT_OTHER_SOURCE] += scan.other_sources;
    last_seen_free(scan.last_seen);
    buffer_free(&scan.scratch);
    filter_free(&scan.filter);
    return compared;
}

/* An unknown message has no receipt. So with --since, start earlier if the stream's own times say so. */
static bool widen_start(const struct run *run, struct check *check, struct error *error)
{
    const struct reader_options options = {.stream = check->stream->name,
                                           .start_time_us = run->options->since_us,
                                           .end_seq = check->last_seq,
                                           .headers_only = true};
    struct reader *reader = reader_open(run->broker, &options);
    struct stored_message message;
    enum reader_result result = reader_next(reader, 0, &message, error);
    /* Given a time outside its range, the server starts at the front, so check the message's time. */
    if (result == READER_MESSAGE && message.stored_us >= run->options->since_us)
        check->start_seq = MIN_OF(check->start_seq, message.stream_seq);
    reader_close(reader);
    return result != READER_FAILED;
}

static bool check_end(const struct run *run, struct check *check, const cJSON *top, struct error *error)
{
    int64_t top_seq = json_int(top, "stream_seq");
    check->lost_end = top_seq > check->last_seq;
    if (top_seq == 0 || check->lost_end)
        return true;
    struct buffer id = {0};
    bool present = false;
    const char *expected = json_text(top, "event_id");
    bool asked = stream_get_id(run->broker, check->stream->name, top_seq, &present, &id, error);
    check->lost_end = asked && present && expected != NULL && !text_starts_with(buffer_text(&id), expected);
    buffer_free(&id);
    /* A denied request is no failure: only resolving uses `lost_end`, and publishers notice such a loss too.
     */
    return asked || error->kind == ERROR_DENIED;
}

/* Fills in what the stream says of itself. One that does not exist is empty. */
static bool look_at_stream(const struct run *run, struct check *check, const cJSON *top, bool *exists,
                           struct error *error)
{
    struct stream_info info;
    *exists = stream_describe(run->broker, check->stream->name, &info, error);
    if (!*exists)
        return error->api_code == API_STREAM_NOT_FOUND && check_end(run, check, top, error);
    check->first_seq = info.first_seq;
    check->last_seq = info.last_seq;
    check->per_subject = MAX_OF(0, json_int(json_member(info.json, "config"), "max_msgs_per_subject"));
    stream_info_free(&info);
    if (!info.readable)
        return error_set(error, ERROR_FAILED,
                         "it has work-queue or interest retention, so it keeps no history to compare");
    return check_end(run, check, top, error) &&
           (run->options->since_us == 0 || check->last_seq == 0 || widen_start(run, check, error));
}

static bool pass(const struct run *run, struct check *check, const struct verify_stream *recorded,
                 struct error *error)
{
    *check = (struct check){
        .stream = check->stream, .scope = check->scope, .era = recorded->era, .start_seq = recorded->start};
    snprintf(check->state, sizeof check->state, "%s",
             recorded->state.length > 0 ? recorded->state.data : "ok");
    /* Nothing to compare, as with the default stream of an outbox that was given another from the start. */
    if (!check->stream->in_use && !cJSON_IsObject(recorded->top) && check->era == 0 && !recorded->open &&
        run->options->streams[0] == NULL)
        return true;
    struct error unread = {0};
    bool exists;
    if (!look_at_stream(run, check, recorded->top, &exists, &unread)) {
        check->unread = unread;
        return true;
    }
    if (!exists && !check->stream->in_use) {
        check->lost_end = false;
        return store_verify_count(check->scope, check->start_seq, &check->tally.of[VERDICT_RETIRED], error);
    }
    log_info("stream %s: checking up to sequence %" PRId64, check->stream->name, check->last_seq);
    return compare_stream(run, check, recorded, error);
}

static void free_recorded(struct verify_stream *recorded)
{
    buffer_free(&recorded->state);
    cJSON_Delete(recorded->top);
    cJSON_Delete(recorded->sources);
}

/* A loss that is declared during a pass gives out sequences again, and a new source makes our
 * messages look foreign. After either, the pass is repeated. */
static bool pass_undisturbed(const struct run *run, struct check *check, struct error *error)
{
    for (int attempt = 1;; attempt++) {
        struct verify_stream before = {0}, after = {0};
        bool succeeded = store_verify_stream(check->scope, &before, error) &&
                         pass(run, check, &before, error) && store_verify_stream(check->scope, &after, error);
        bool disturbed = after.era != before.era || !cJSON_Compare(before.sources, after.sources, true);
        free_recorded(&before);
        free_recorded(&after);
        if (!succeeded || !disturbed)
            return succeeded;
        if (attempt == ATTEMPTS) {
            error_set(&check->unread, ERROR_UNAVAILABLE,
                      "it kept losing data, or the source kept changing, while it was read");
            return true;
        }
        log_info("stream %s: it lost data, or the source changed, while it was read; starting again",
                 check->stream->name);
        if (!store_verify_discard(check->scope, error))
            return false;
    }
}

static bool judge(struct check *check, struct error *error)
{
    if (!store_verify_judge(check->scope, &check->tally, error))
        return false;
    /* A message that is out of order was first counted as verified, for its content. */
    int64_t *of = check->tally.of;
    of[VERDICT_VERIFIED] = MAX_OF(0, of[VERDICT_VERIFIED] - of[VERDICT_OUT_OF_ORDER]);
    return true;
}

bool scan_stream(const struct run *run, struct check *check, struct error *error)
{
    if (!pass_undisturbed(run, check, error))
        return false;
    if (check->unread.kind == ERROR_NONE && (!judge(check, error) || !compacted_excuse(run, check, error)))
        return false;
    if (check->unread.kind == ERROR_NONE)
        return store_verify_given_up(check->scope, &check->tally.of[VERDICT_GIVEN_UP], error) &&
               store_verify_carry(check->scope, check->start_seq, check->first_seq, &check->tally, error);
    /* The unread part could explain the suspects of the part that was read, so drop them all. */
    check->tally = (struct tally){0};
    check->lost_end = false;
    return store_verify_discard(check->scope, error) &&
           store_verify_count(check->scope, check->start_seq, &check->unchecked, error) &&
           judge(check, error);
}
