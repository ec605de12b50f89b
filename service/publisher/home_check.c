#include "home_check.h"

#include "outboxd/clock.h"
#include "outboxd/json.h"
#include "outboxd/log.h"
#include "outboxd/memory.h"
#include "outboxd/message.h"
#include "outboxd/reader.h"
#include "outboxd/stream.h"

#include <inttypes.h>

enum {
    /* An idle publisher looks at the channel with each heartbeat, so this allows it two. */
    LISTEN_MS = 1500,
    PAUSE_MS = 50,
    HEARD_MAX = 256,
    JUDGE_BATCH = 1000,
};

/* What the streams have shown. The last three are as outbox._home_judge returns them. */
struct evidence {
    bool gaps;
    int64_t known_epoch, unknown_epoch, unknown_us;
};

/* The claim comes from a fresh query, so the publishers of a dead primary stay silent. */
static bool answer(struct home_check *check, int64_t asker)
{
    cJSON *claim = link_ask_json(check->link, "SELECT outbox._home_claim()", NULL, &check->error);
    if (claim == NULL)
        return false;
    cJSON *message = cJSON_CreateObject();
    json_add_int(message, "to", asker);
    static const char *const numbers[] = {"boot", "epoch", "confirmed_ms", "serving_since_ms"};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        json_add_int(message, numbers[i], json_int(claim, numbers[i]));
    cJSON_AddBoolToObject(message, "yielded", json_bool(claim, "yielded"));
    if (cJSON_IsObject(claim))
        channel_say(check->channel, message);
    else
        cJSON_Delete(message);
    cJSON_Delete(claim);
    return true;
}

static bool meet(struct home_check *check, const cJSON *claim, bool *must_wait)
{
    struct params params = {0};
    params_int(&params, check->boot);
    params_int(&params, json_int(claim, "boot"));
    params_int(&params, json_int(claim, "epoch"));
    params_int(&params, json_int(claim, "confirmed_ms"));
    params_int(&params, json_int(claim, "serving_since_ms"));
    params_bool(&params, json_bool(claim, "yielded"));
    struct rows *rows =
        link_ask(check->link, "SELECT outbox._home_meet($1, $2, $3, $4, nullif($5::bigint, 0), $6)", &params,
                 &check->error);
    if (rows == NULL)
        return false;
    const char *outcome = rows_text(rows, 0, 0);
    if (strcmp(outcome, "epoch") == 0) {
        check->new_epoch = true;
        log_error(
            "a copy of this database has published under the same source, and is being stopped. Consumers "
            "may have applied its events; `outboxd verify` lists them. Starting a new epoch, so that this "
            "database's next events are not taken for duplicates");
    }
    check->changed = check->changed || check->new_epoch || strcmp(outcome, "doubt") == 0;
    *must_wait = *must_wait || strcmp(outcome, "wait") == 0;
    rows_free(rows);
    return true;
}

/* Only an answer to this run's own question is evidence: it shows that the other was alive after our start.
 */
static bool converse(struct home_check *check)
{
    bool must_wait = false;
    int64_t until_ms = clock_now_ms() + (check->whole ? LISTEN_MS : 0);
    if (check->ask) {
        cJSON *question = cJSON_CreateObject();
        json_add_int(question, "from", check->boot);
        channel_say(check->channel, question);
    }
    for (int heard = 0; heard < HEARD_MAX && !check->cancelled && !check->changed;) {
        if (!channel_has_news(check->channel)) {
            if (clock_now_ms() >= until_ms)
                break;
            clock_sleep_ms(PAUSE_MS);
            continue;
        }
        cJSON *message = channel_hear(check->channel);
        int64_t asker = json_int(message, "from");
        bool fine = asker != 0 && asker != check->boot       ? answer(check, asker)
                    : json_int(message, "to") == check->boot ? meet(check, message, &must_wait)
                                                             : true;
        cJSON_Delete(message);
        heard++;
        if (!fine)
            return false;
    }
    return !must_wait ||
           error_set(&check->error, ERROR_UNAVAILABLE,
                     "the database that this one replaces is still publishing, and is being stopped");
}

static bool judge(struct home_check *check, const struct message_identity *found, size_t count,
                  struct evidence *evidence)
{
    if (count == 0)
        return true;
    struct params params = {0};
    struct param *ids = params_array(&params, ARRAY_UUID);
    struct param *epochs = params_array(&params, ARRAY_INT4);
    struct param *times = params_array(&params, ARRAY_TIMESTAMPTZ);
    for (size_t i = 0; i < count; i++) {
        array_add_bytes(ids, found[i].event_id, UUID_BYTES);
        array_add_int(epochs, found[i].epoch);
        array_add_int(times, found[i].created_us);
    }
    cJSON *result =
        link_ask_json(check->link, "SELECT outbox._home_judge($1, $2, $3)", &params, &check->error);
    if (result == NULL)
        return false;
    evidence->known_epoch = MAX_OF(evidence->known_epoch, json_int(result, "known_epoch"));
    evidence->unknown_epoch = MAX_OF(evidence->unknown_epoch, json_int(result, "unknown_epoch"));
    evidence->unknown_us = MAX_OF(evidence->unknown_us, json_int(result, "unknown_us"));
    cJSON_Delete(result);
    return true;
}

/* Reads from where the database's records end. A missing sequence may have held a forgotten event. */
static bool read_end(struct home_check *check, const struct reader_options *options,
                     const struct stream_info *info, struct evidence *evidence)
{
    struct reader *reader = reader_open(check->broker, options);
    struct message_identity found[JUDGE_BATCH];
    size_t count = 0;
    bool fine = true, holes = false, any_ours = false;
    int64_t expected = MAX_OF(options->start_seq, 1);
    /* Going by time, the reader rightly passes over the older messages that the stream still holds. */
    bool by_time = options->start_seq == 0;
    enum reader_result result = READER_END;
    struct stored_message message;
    while (fine && !check->cancelled &&
           (result = reader_next(reader, 0, &message, &check->error)) == READER_MESSAGE) {
        holes =
            holes || (message.stream_seq != expected && !(by_time && message.stream_seq > info->first_seq));
        by_time = false;
        expected = message.stream_seq + 1;
        if (message_identify(reader_header, &message, check->source_header, &found[count])) {
            any_ours = true;
            if (++count == JUDGE_BATCH) {
                fine = judge(check, found, count, evidence);
                count = 0;
            }
        }
    }
    reader_close(reader);
    holes = holes || (expected <= info->last_seq && !by_time);
    /* Compaction makes holes all the time, but keeps the newest message of each subject. */
    evidence->gaps = evidence->gaps || (holes && !(info->compacted && any_ours));
    return fine && judge(check, found, count, evidence) && result == READER_END;
}

static bool look_at(struct home_check *check, const struct home_stream *stream, struct evidence *evidence)
{
    struct params params = {0};
    params_int(&params, stream->id);
    cJSON *position = link_ask_json(check->link, "SELECT outbox._home_position($1)", &params, &check->error);
    if (position == NULL)
        return false;
    int64_t after = json_int(position, "after");
    int64_t since_us = json_int(position, "since_us");
    cJSON_Delete(position);

    struct stream_info info;
    bool fine = stream_describe(check->broker, stream->name, &info, &check->error) ||
                check->error.api_code == API_STREAM_NOT_FOUND;
    if (fine && info.last_seq != after) {
        /* A stream that ends before our records has lost its end or was made anew, so all of it is news. */
        bool behind = info.last_seq < after;
        const struct reader_options options = {
            .stream = stream->name,
            .start_seq = after > 0 && !behind ? after + 1 : 0,
            .start_time_us = since_us,
            .end_seq = info.last_seq,
            .headers_only = true,
        };
        bool legible = info.readable && info.messages > 0;
        evidence->gaps = evidence->gaps || behind || !legible;
        fine = !legible || read_end(check, &options, &info, evidence);
    }
    stream_info_free(&info);
    return fine;
}

static bool pass(struct home_check *check, const struct evidence *evidence)
{
    struct params params = {0};
    params_int(&params, check->boot);
    params_bool(&params, !evidence->gaps);
    params_int(&params, evidence->known_epoch);
    params_int(&params, evidence->unknown_epoch);
    params_int(&params, evidence->unknown_us);
    cJSON *result =
        link_ask_json(check->link, "SELECT outbox._home_pass($1, $2, $3, $4, $5)", &params, &check->error);
    if (result == NULL)
        return false;
    check->changed = true;
    check->new_epoch = json_int(result, "epoch") > 0;
    if (check->new_epoch)
        log_warn("%s. Starting epoch %" PRId64 ", so that consumers can tell reused numbers apart",
                 json_text(result, "reason"), json_int(result, "epoch"));
    cJSON_Delete(result);
    return true;
}

/* A new epoch costs consumers nothing, so whatever cannot be read counts as a gap. */
static bool check_streams(struct home_check *check)
{
    struct evidence evidence = {0};
    size_t failed = 0;
    for (size_t i = 0; i < check->stream_count && !check->cancelled; i++) {
        if (look_at(check, &check->streams[i], &evidence))
            continue;
        evidence.gaps = true;
        failed += check->error.kind != ERROR_DENIED;
    }
    if (check->cancelled || (failed > 0 && (failed == check->stream_count || !check->impatient)))
        return false;
    return pass(check, &evidence);
}

bool home_check_run(struct home_check *check)
{
    if (check->channel != NULL && !converse(check))
        return false;
    return !check->whole || check->changed || check_streams(check);
}
