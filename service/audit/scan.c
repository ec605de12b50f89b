#include "audit.h"
#include "outboxd/clock.h"
#include "outboxd/json.h"
#include "outboxd/log.h"
#include "outboxd/memory.h"
#include "outboxd/message.h"
#include "outboxd/reader.h"
#include "outboxd/stream.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    PROGRESS_MS = 2000,
    ATTEMPTS = 3,
};

/* The reading side of one pass over a stream. */
struct scan {
    const struct run *run;
    struct check *check;
    struct record_filter filter;
    struct comparer *comparer;
    struct sightings *sightings;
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
    sightings_note(scan->sightings, range->bytes.data, range->records, range->count, range->follows);
    scan->passed = last_seq;
    comparer_give(scan->comparer);
    scan->range = comparer_take(scan->comparer);
}

static void report_progress(struct scan *scan)
{
    const struct check *check = scan->check;
    if (clock_now_ms() - scan->reported_ms < PROGRESS_MS)
        return;
    scan->reported_ms = clock_now_ms();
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

struct buffer *sources_encode(const cJSON *names, size_t *count)
{
    struct buffer *sources = memory_zeroed((size_t)cJSON_GetArraySize(names), sizeof *sources);
    const cJSON *name;
    *count = 0;
    cJSON_ArrayForEach (name, names) {
        if (cJSON_IsString(name))
            message_add_header_value(&sources[(*count)++], name->valuestring);
    }
    return sources;
}

void sources_free(struct buffer *sources, size_t count)
{
    for (size_t i = 0; i < count; i++)
        buffer_free(&sources[i]);
    free(sources);
}

static bool compare_stream(const struct run *run, struct check *check, const cJSON *standing,
                           struct error *error)
{
    size_t source_count;
    struct buffer *sources = sources_encode(json_member(standing, "sources"), &source_count);
    struct scan scan = {
        .run = run,
        .check = check,
        .filter = {sources, source_count, run->options->aggregate_type, run->options->aggregate_id},
        .comparer = comparer_start(run, check),
        .sightings = sightings_new(),
        .passed = check->start_seq - 1,
        .reported_ms = clock_now_ms()};
    struct error unread = {0};
    scan.range = comparer_take(scan.comparer);
    bool read = read_messages(&scan, &unread);
    if (read) {
        end_range(&scan, check->last_seq);
        end_range(&scan, json_int(json_member(standing, "top"), "stream_seq"));
    }
    bool compared = comparer_finish(scan.comparer, error);
    if (!read)
        check->unread = unread;
    check->tally.of[VERDICT_OTHER_SOURCE] += scan.other_sources;
    sightings_free(scan.sightings);
    buffer_free(&scan.scratch);
    sources_free(sources, source_count);
    return compared;
}

/* The receipts know nothing of a message that should not be there, so the stream has a say too. */
static bool widen_start(const struct run *run, struct check *check, struct error *error)
{
    const struct reader_options options = {.stream = check->stream->name,
                                           .start_time_us = run->options->since_us,
                                           .end_seq = check->last_seq,
                                           .headers_only = true};
    struct reader *reader = reader_open(run->broker, &options);
    struct stored_message message;
    enum reader_result result = reader_next(reader, 0, &message, error);
    /* A time that the server cannot hold makes it start at the front. */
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
    /* Only --repair and --accept-loss go by this, and publishers notice such a loss as well. */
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

static bool count_deliveries(const struct run *run, const struct check *check, int64_t *count,
                             struct error *error)
{
    struct params params = run_params(run, check);
    params_int(&params, check->start_seq);
    return db_query_int(run->db, "SELECT outbox._verify_count($1, $2, $3)", &params, count, error);
}

static cJSON *read_standing(const struct run *run, const struct check *check, struct error *error)
{
    struct params params = run_params(run, check);
    return db_query_json(run->db, "SELECT outbox._verify_stream($1, $2)", &params, error);
}

static bool pass(const struct run *run, struct check *check, const cJSON *standing, struct error *error)
{
    const cJSON *top = json_member(standing, "top");
    const char *state = json_text(standing, "state");
    *check = (struct check){.stream = check->stream,
                            .era = (int)json_int(standing, "era"),
                            .start_seq = json_int(standing, "start")};
    snprintf(check->state, sizeof check->state, "%s", state != NULL ? state : "ok");
    /* Nothing to compare, as with the default stream of an outbox that was given another from the start. */
    if (!check->stream->in_use && !cJSON_IsObject(top) && check->era == 0 && !json_bool(standing, "open") &&
        run->options->streams[0] == NULL)
        return true;
    struct error unread = {0};
    bool exists;
    if (!look_at_stream(run, check, top, &exists, &unread)) {
        check->unread = unread;
        return true;
    }
    if (!exists && !check->stream->in_use) {
        check->lost_end = false;
        return count_deliveries(run, check, &check->tally.of[VERDICT_RETIRED], error);
    }
    log_info("stream %s: checking up to sequence %" PRId64, check->stream->name, check->last_seq);
    return compare_stream(run, check, standing, error);
}

/* A loss that is declared during a pass gives out sequences again, and a new source makes our
 * messages look foreign. Either voids the pass. */
static bool try_pass(const struct run *run, struct check *check, bool *steady, struct error *error)
{
    cJSON *before = read_standing(run, check, error);
    cJSON *after =
        before != NULL && pass(run, check, before, error) ? read_standing(run, check, error) : NULL;
    bool succeeded = after != NULL;
    *steady = json_int(after, "era") == check->era &&
              cJSON_Compare(json_member(before, "sources"), json_member(after, "sources"), true);
    cJSON_Delete(before);
    cJSON_Delete(after);
    return succeeded;
}

static bool pass_undisturbed(const struct run *run, struct check *check, struct error *error)
{
    for (int attempt = 1;; attempt++) {
        bool steady;
        if (!try_pass(run, check, &steady, error))
            return false;
        if (!steady && attempt == ATTEMPTS)
            error_set(&check->unread, ERROR_UNAVAILABLE,
                      "it kept losing data, or the source kept changing, while it was read");
        if (steady || attempt == ATTEMPTS)
            return true;
        log_info("stream %s: it lost data, or the source changed, while it was read; starting again",
                 check->stream->name);
        if (!run_discard(run, check, error))
            return false;
    }
}

static bool judge(const struct run *run, struct check *check, struct error *error)
{
    int64_t reached = 0;
    do {
        struct params params = run_params(run, check);
        params_int(&params, reached);
        if (!run_tally(run, "SELECT * FROM outbox._verify_judge($1, $2, $3)", &params, &check->tally,
                       &reached, error))
            return false;
    } while (reached > 0);
    /* Their content had been found right before their order was looked at. */
    int64_t *of = check->tally.of;
    of[VERDICT_VERIFIED] = MAX_OF(0, of[VERDICT_VERIFIED] - of[VERDICT_OUT_OF_ORDER]);
    return true;
}

static bool count_given_up(const struct run *run, struct check *check, struct error *error)
{
    struct params params = run_params(run, check);
    return db_query_int(run->db, "SELECT outbox._verify_given_up($1, $2)", &params,
                        &check->tally.of[VERDICT_GIVEN_UP], error);
}

static bool carry_findings(const struct run *run, struct check *check, struct error *error)
{
    struct params params = run_params(run, check);
    params_int(&params, check->start_seq);
    params_int(&params, check->first_seq);
    return run_tally(run, "SELECT * FROM outbox._verify_carry($1, $2, $3, $4)", &params, &check->tally, NULL,
                     error);
}

bool scan_stream(const struct run *run, struct check *check, struct error *error)
{
    if (!pass_undisturbed(run, check, error))
        return false;
    if (check->unread.kind == ERROR_NONE &&
        (!judge(run, check, error) || !compacted_excuse(run, check, error)))
        return false;
    if (check->unread.kind == ERROR_NONE)
        return count_given_up(run, check, error) && carry_findings(run, check, error);
    /* What half a pass suspects could be explained by the other half. */
    check->tally = (struct tally){0};
    check->lost_end = false;
    return run_discard(run, check, error) && count_deliveries(run, check, &check->unchecked, error) &&
           judge(run, check, error);
}
