#include "stream_check.h"

#include "outboxd/base/clock.h"
#include "outboxd/base/json.h"
#include "outboxd/base/log.h"
#include "outboxd/base/memory.h"
#include "outboxd/nats/batches.h"
#include "outboxd/nats/reader.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    FOUND_BATCH = 1000,
    REMEMBERED = -1,
    /* A read-back for new lanes gives way to the stream's other checks after this long. */
    STRETCH_MS = 500,
    /* How far the database's clock may be ahead of the broker's. */
    CLOCK_SKEW_MS = 3600000,
};

bool check_conclude(struct stream_check *check, enum verdict verdict)
{
    check->verdict = verdict;
    return false;
}

bool check_may_continue(struct stream_check *check)
{
    return !check->cancelled || error_set(&check->error, ERROR_UNAVAILABLE, "the check was called off");
}

bool check_excuse(struct stream_check *check, const char *consequence)
{
    if (check->error.kind != ERROR_DENIED || check->error.sqlstate[0] != '\0')
        return false;
    snprintf(check->weaker, sizeof check->weaker, "%.450s, so %s", check->error.text, consequence);
    return true;
}

/* Tells the database of messages that were read from the stream after `read_after`, or are REMEMBERED. */
static bool record(struct stream_check *check, const struct store_message *found, size_t count,
                   int64_t read_after)
{
    bool from_stream = read_after != REMEMBERED;
    if (count == 0)
        return true;
    struct store_found result;
    if (!store_record_found(check->store, check->plan.stream, check->era, found, count, read_after, &result,
                            &check->error))
        return false;
    /* Most of what a routine check finds is this publisher's own, and about to be marked anyway. */
    check->recovered += from_stream && check->plan.kind != CHECK_ROUTINE ? result.marked : 0;
    if (result.new_epoch > 0) {
        check->new_epoch = true;
        log_warn("the database has gone back in time: stream %s holds events that it does not know. "
                 "Starting epoch %" PRId64 ", so that consumers can tell reused numbers apart",
                 check->spec.name, result.new_epoch);
    }
    if (!result.current)
        return check_conclude(check, VERDICT_REVISED);
    return (!from_stream || loss_rule_out_of(check, &result.displaced)) && check_may_continue(check);
}

/* Marks may have been lost with the connection, so they are recorded again. If the database does not know
 * the last acknowledged message, it has gone back in time; this works even if the stream cannot be read. */
static bool record_remembered(struct stream_check *check)
{
    const struct store_message *remembered = (const struct store_message *)check->unrecorded.data;
    size_t count = check->unrecorded.length / sizeof *remembered;
    for (size_t done = 0; done < count; done += FOUND_BATCH) {
        if (!record(check, remembered + done, MIN_OF(count - done, FOUND_BATCH), REMEMBERED))
            return false;
    }
    buffer_free(&check->unrecorded);
    /* One that was taken from a receipt has no epoch. */
    return check->last_acked.identity.epoch == 0 || record(check, &check->last_acked, 1, REMEMBERED);
}

static enum reader_result read_next(struct stream_check *check, struct reader *reader,
                                    struct stored_message *message)
{
    check->reading_since_ms = clock_now_ms();
    enum reader_result result = reader_next(reader, 0, message, &check->error);
    check->reading_since_ms = 0;
    return result;
}

/* Leaves *reached at the last sequence that it read. */
static bool read_once(struct stream_check *check, int64_t *reached)
{
    int64_t after = *reached;
    check->read_to_end = after == check->info.last_seq || check->info.messages == 0;
    if (check->read_to_end)
        return true;
    const struct reader_options options = {
        .stream = check->spec.name,
        .start_seq = after > 0 ? after + 1 : 0,
        .start_time_us = (check->installed_at_ms - CLOCK_SKEW_MS) * 1000,
        .end_seq = check->info.last_seq,
        .headers_only = true,
    };
    struct reader *reader = reader_open(check->broker, &options);
    struct store_message *found = memory_zeroed(FOUND_BATCH, sizeof *found);
    size_t count = 0;
    bool fine = true;
    enum reader_result result = READER_END;
    struct stored_message message;
    int64_t stop_ms = check->plan.kind == CHECK_LANES ? clock_now_ms() + STRETCH_MS : RELAY_NEVER;
    while (fine && (result = read_next(check, reader, &message)) == READER_MESSAGE) {
        *reached = found[count].stream_seq = message.stream_seq;
        count += message_identify(reader_header, &message, check->source_header, &found[count].identity);
        fine = count < FOUND_BATCH ? check_may_continue(check) : record(check, found, count, after);
        if (count == FOUND_BATCH) {
            after = message.stream_seq;
            count = 0;
        }
        if (clock_now_ms() >= stop_ms) {
            check->plan.stopped_at = message.stream_seq;
            result = READER_END;
            break;
        }
    }
    check->read_to_end = result == READER_END;
    if (fine && result == READER_FAILED)
        fine = check_excuse(check,
                            "an outage longer than the duplicate window can repeat events, and a restored "
                            "database may go unnoticed");
    fine = fine && record(check, found, count, after);
    free(found);
    reader_close(reader);
    return fine;
}

/* A deposed leader can end the read too early, so it is repeated until its end is proven. */
static bool read_back(struct stream_check *check, int64_t after)
{
    const struct stream_info *info = &check->info;
    struct reading reading = {.reached = after > info->last_seq ? 0 : after};
    check->reading = true;
    for (;; reading.repeats++) {
        if (!read_once(check, &reading.reached))
            return false;
        int64_t last_us = description_time_us(json_member(info->json, "state"), "last_ts");
        reading.replicated = description_is_replicated(info);
        reading.last_seq = info->last_seq;
        reading.nothing_to_read =
            info->messages == 0 || last_us < (check->installed_at_ms - CLOCK_SKEW_MS) * 1000;
        reading.holes = info->messages < info->last_seq - info->first_seq + 1;
        bool ended = check->read_to_end && check->plan.stopped_at == 0;
        enum quorum_state state = ended ? proof_of_end(&reading) : QUORUM_PROVEN;
        if (state == QUORUM_PROVEN)
            return true;
        if (state == QUORUM_STALE)
            return error_set(&check->error, ERROR_UNAVAILABLE,
                             "reading stream %s ended at sequence %" PRId64 " of %" PRId64
                             ": a replica that is behind has answered",
                             check->spec.name, reading.reached, info->last_seq);
        if (!check_describe(check) || !loss_rule_out(check))
            return false;
    }
}

static bool mend(struct stream_check *check)
{
    for (int64_t voided = 1; voided > 0;) {
        if (!store_mend_loss(check->store, check->plan.stream, &voided, &check->error) ||
            !check_may_continue(check))
            return false;
    }
    return check_conclude(check, VERDICT_REVISED);
}

/* Runs before the stream is described, so a stream that ends before the highest receipt has lost it. */
static bool read_start(struct stream_check *check, int64_t *read_from)
{
    int64_t checkpoint;
    if (!store_read_back_start(check->store, check->plan.stream, STORE_ARRAY(check->lanes, check->lane_count),
                               &checkpoint, &check->top, &check->error))
        return false;
    if (check->plan.kind == CHECK_FULL)
        *read_from = MIN_OF(*read_from, checkpoint);
    return true;
}

static bool run_steps(struct stream_check *check)
{
    int64_t read_from = check->plan.read_from;
    if (check->mending)
        return mend(check);
    bool full = check->plan.kind == CHECK_FULL;
    if ((full && check->serving && !record_remembered(check)) ||
        (check->wants_top && !read_start(check, &read_from)) || (full && !site_read(check)))
        return false;
    if (!check_describe(check)) {
        check->blind = check_excuse(
            check, "promises are weaker: only the duplicate window prevents repeats, and neither a "
                   "loss in the stream, another NATS system nor a restored database may be noticed");
        return check->blind;
    }
    if (!loss_rule_out(check) || !loss_examine_claim(check))
        return false;
    if (!check->info.readable)
        snprintf(check->weaker, sizeof check->weaker,
                 "stream %.200s has work-queue or interest retention and cannot be read back, so only its "
                 "duplicate window prevents repeats",
                 check->spec.name);
    return !relay_check_reads(&check->plan) || !check->serving || !check->info.readable ||
           read_back(check, read_from);
}

void stream_check_run(void *argument)
{
    struct stream_check *check = argument;
    /* If it was cancelled while queued, it must not keep a thread waiting on a dead connection. */
    if (!check_may_continue(check) || !run_steps(check))
        return;
    check->verdict = check->new_epoch ? VERDICT_REVISED : VERDICT_PASSED;
    if (check->serving)
        batches_examine(check->broker, check->spec.name, &check->info);
}

void stream_check_free(struct stream_check *check)
{
    stream_info_free(&check->info);

    buffer_free(&check->unrecorded);
    free(check->source_header);
    free(check);
}
