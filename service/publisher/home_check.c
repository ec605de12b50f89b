#include "home_check.h"

#include "outboxd/base/clock.h"
#include "outboxd/base/json.h"
#include "outboxd/base/log.h"
#include "outboxd/base/memory.h"
#include "outboxd/format/message.h"
#include "outboxd/nats/reader.h"
#include "outboxd/nats/stream.h"
#include "stream_check.h"

#include <inttypes.h>

enum {
    /* An idle publisher reads the channel at each heartbeat, and this covers two heartbeats. */
    LISTEN_MS = 1500,
    PAUSE_MS = 50,
    HEARD_MAX = 256,
    JUDGE_BATCH = 1000,
};

/* What the streams have shown. */
struct shown {
    bool gaps;
    struct store_epochs epochs;
};

/* The claim comes from a fresh query, so the publishers of a dead primary stay silent. */
static bool answer(struct home_check *check, int64_t asker)
{
    struct store_claim claim;
    if (!store_home_claim(check->store, check->source, &claim, &check->error))
        return false;
    if (claim.boot == 0)
        return true;
    cJSON *message = cJSON_CreateObject();
    json_add_int(message, "to", asker);
    json_add_int(message, "boot", claim.boot);
    json_add_int(message, "epoch", claim.epoch);
    json_add_int(message, "confirmed_ms", claim.confirmed_ms);
    json_add_int(message, "serving_since_ms", claim.serving_since_ms);
    cJSON_AddBoolToObject(message, "yielded", claim.yielded);
    channel_say(check->channel, message);
    return true;
}

static bool take_answer(struct home_check *check, const cJSON *message, bool *must_wait)
{
    const struct store_claim other = {
        .boot = json_int(message, "boot"),
        .epoch = json_int(message, "epoch"),
        .confirmed_ms = json_int(message, "confirmed_ms"),
        .serving_since_ms = json_int(message, "serving_since_ms"),
        .yielded = json_bool(message, "yielded"),
    };
    struct buffer result = {0};
    if (!store_home_meet(check->store, check->source, check->boot, &other, &result, &check->error))
        return false;
    const char *outcome = buffer_text(&result);
    if (strcmp(outcome, "epoch") == 0) {
        check->new_epoch = true;
        log_error(
            "a copy of this database has published under the same source, and is being stopped. Consumers "
            "may have applied its events; `outboxd verify` lists them. Starting a new epoch, so that this "
            "database's next events are not taken for duplicates");
    }
    check->changed = check->changed || check->new_epoch || strcmp(outcome, "doubt") == 0;
    *must_wait = *must_wait || strcmp(outcome, "wait") == 0;
    buffer_free(&result);
    return true;
}

/* Only an answer to this run's own question is evidence: the other was alive after our start. */
static bool ask_and_answer(struct home_check *check)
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
                    : json_int(message, "to") == check->boot ? take_answer(check, message, &must_wait)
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
                  struct shown *shown)
{
    if (count == 0)
        return true;
    struct store_epochs batch, *all = &shown->epochs;
    if (!store_home_judge(check->store, found, count, &batch, &check->error))
        return false;
    all->known_epoch = MAX_OF(all->known_epoch, batch.known_epoch);
    all->unknown_epoch = MAX_OF(all->unknown_epoch, batch.unknown_epoch);
    all->unknown_us = MAX_OF(all->unknown_us, batch.unknown_us);
    return true;
}

/* Reads from where the database's records end. A missing sequence may have held a forgotten event. */
static bool read_end(struct home_check *check, const struct reader_options *options,
                     const struct stream_info *info, struct shown *shown)
{
    struct reader *reader = reader_open(check->broker, options);
    struct message_identity found[JUDGE_BATCH];
    size_t count = 0;
    bool fine = true, holes = false, any_ours = false;
    int64_t expected = MAX_OF(options->start_seq, 1);
    /* Going by time, the reader rightly passes over the older messages that the stream still has. */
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
                fine = judge(check, found, count, shown);
                count = 0;
            }
        }
    }
    reader_close(reader);
    /* A stream without holes has its last message, so only a replica that is behind can lack it. */
    if (fine && result == READER_END && expected <= info->last_seq && !by_time &&
        description_is_replicated(info) && info->messages == info->last_seq - info->first_seq + 1)
        return error_set(&check->error, ERROR_UNAVAILABLE,
                         "a replica of stream %s that is behind has answered", options->stream);
    holes = holes || (expected <= info->last_seq && !by_time);
    /* Compaction makes holes all the time, but keeps the newest message of each subject. */
    shown->gaps = shown->gaps || (holes && !(info->compacted && any_ours));
    return fine && judge(check, found, count, shown) && result == READER_END;
}

static bool check_stream(struct home_check *check, const struct home_stream *stream, struct shown *shown)
{
    int64_t after, since_us;
    if (!store_home_position(check->store, stream->id, &after, &since_us, &check->error))
        return false;
    struct stream_info info = {0};
    bool fine =
        describe_with_quorum(check->broker, stream->name, true, &check->cancelled, &info, &check->error);
    if (fine && info.last_seq != after) {
        /* A stream that ends before our records has lost its end or was made anew, so all of it is read. */
        bool behind = info.last_seq < after;
        const struct reader_options options = {
            .stream = stream->name,
            .start_seq = after > 0 && !behind ? after + 1 : 0,
            .start_time_us = since_us,
            .end_seq = info.last_seq,
            .headers_only = true,
        };
        bool can_read = info.readable && info.messages > 0;
        shown->gaps = shown->gaps || behind || !can_read;
        fine = !can_read || read_end(check, &options, &info, shown);
    }
    stream_info_free(&info);
    return fine;
}

static bool pass(struct home_check *check, const struct shown *shown)
{
    int64_t epoch;
    struct buffer reason = {0};
    if (!store_home_pass(check->store, check->boot, !shown->gaps, &shown->epochs, &epoch, &reason,
                         &check->error))
        return false;
    check->changed = true;
    check->new_epoch = epoch > 0;
    if (check->new_epoch)
        log_warn("%s. Starting epoch %" PRId64 ", so that consumers can tell reused numbers apart",
                 buffer_text(&reason), epoch);
    buffer_free(&reason);
    return true;
}

/* A new epoch costs consumers nothing, so whatever cannot be read counts as a gap. */
static bool check_streams(struct home_check *check)
{
    struct shown shown = {0};
    size_t failed = 0;
    for (size_t i = 0; i < check->stream_count && !check->cancelled; i++) {
        if (check_stream(check, &check->streams[i], &shown))
            continue;
        shown.gaps = true;
        failed += check->error.kind != ERROR_DENIED;
    }
    if (check->cancelled || (failed > 0 && (failed == check->stream_count || !check->impatient)))
        return false;
    return pass(check, &shown);
}

bool home_check_run(struct home_check *check)
{
    if (check->channel != NULL && !ask_and_answer(check))
        return false;
    return !check->whole || check->changed || check_streams(check);
}
