#include "inspection.h"

#include "outboxd/clock.h"
#include "outboxd/json.h"
#include "outboxd/log.h"
#include "outboxd/memory.h"
#include "outboxd/reader.h"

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

bool inspection_conclude(struct inspection *inspection, enum verdict verdict)
{
    inspection->verdict = verdict;
    return false;
}

bool inspection_go_on(struct inspection *inspection)
{
    return !inspection->cancelled ||
           error_set(&inspection->error, ERROR_UNAVAILABLE, "the check was called off");
}

bool inspection_excuse(struct inspection *inspection, const char *consequence)
{
    if (inspection->error.kind != ERROR_DENIED || inspection->error.sqlstate[0] != '\0')
        return false;
    snprintf(inspection->weaker, sizeof inspection->weaker, "%.450s, so %s", inspection->error.text,
             consequence);
    return true;
}

/* Tells the database of messages that were read from the stream after `read_after`, or are REMEMBERED. */
static bool record(struct inspection *inspection, const struct sighting *found, size_t count,
                   int64_t read_after)
{
    bool from_stream = read_after != REMEMBERED;
    if (count == 0)
        return true;
    struct params params = {0};
    params_int(&params, inspection->check.stream);
    params_int(&params, inspection->era);
    struct param *ids = params_array(&params, ARRAY_UUID);
    struct param *generations = params_array(&params, ARRAY_INT4);
    struct param *epochs = params_array(&params, ARRAY_INT4);
    struct param *stream_seqs = params_array(&params, ARRAY_INT8);
    struct param *times = params_array(&params, ARRAY_TIMESTAMPTZ);
    for (size_t i = 0; i < count; i++) {
        array_add_bytes(ids, found[i].identity.event_id, UUID_BYTES);
        array_add_int(generations, found[i].identity.generation);
        array_add_int(epochs, found[i].identity.epoch);
        array_add_int(stream_seqs, found[i].stream_seq);
        array_add_int(times, found[i].identity.created_us);
    }
    if (from_stream)
        params_int(&params, read_after);
    else
        params_text(&params, NULL);
    cJSON *result =
        link_ask_json(inspection->link, "SELECT outbox._record_found($1, $2, $3, $4, $5, $6, $7, $8)",
                      &params, &inspection->error);
    if (result == NULL)
        return false;
    bool current = cJSON_IsObject(result);
    int64_t epoch = json_int(result, "new_epoch");
    struct sighting displaced = loss_parse_receipt(json_member(result, "displaced"));
    inspection->recovered += from_stream ? json_int(result, "marked") : 0;
    cJSON_Delete(result);
    if (epoch > 0) {
        inspection->new_epoch = true;
        log_warn("the database has gone back in time: stream %s holds events that it does not know. "
                 "Starting epoch %" PRId64 ", so that consumers can tell reused numbers apart",
                 inspection->spec.name, epoch);
    }
    if (!current)
        return inspection_conclude(inspection, VERDICT_REVISED);
    return (!from_stream || loss_rule_out_of(inspection, &displaced)) && inspection_go_on(inspection);
}

/* Marks may have been lost with the connection, and the witness shows a database that has gone back
 * even where the stream cannot be read. */
static bool record_remembered(struct inspection *inspection)
{
    const struct sighting *remembered = (const struct sighting *)inspection->unrecorded.data;
    size_t count = inspection->unrecorded.length / sizeof *remembered;
    for (size_t done = 0; done < count; done += FOUND_BATCH) {
        if (!record(inspection, remembered + done, MIN_OF(count - done, FOUND_BATCH), REMEMBERED))
            return false;
    }
    buffer_free(&inspection->unrecorded);
    /* One that was taken from a receipt has no epoch. */
    return inspection->witness.identity.epoch == 0 || record(inspection, &inspection->witness, 1, REMEMBERED);
}

static enum reader_result read_next(struct inspection *inspection, struct reader *reader,
                                    struct stored_message *message)
{
    inspection->reading_since_ms = clock_now_ms();
    enum reader_result result = reader_next(reader, 0, message, &inspection->error);
    inspection->reading_since_ms = 0;
    return result;
}

/* Leaves *reached at the last sequence that it read. */
static bool read_once(struct inspection *inspection, int64_t *reached)
{
    int64_t after = *reached;
    inspection->read_to_end = after == inspection->info.last_seq || inspection->info.messages == 0;
    if (inspection->read_to_end)
        return true;
    const struct reader_options options = {
        .stream = inspection->spec.name,
        .start_seq = after > 0 ? after + 1 : 0,
        .start_time_us = (inspection->installed_at_ms - CLOCK_SKEW_MS) * 1000,
        .end_seq = inspection->info.last_seq,
        .headers_only = true,
    };
    struct reader *reader = reader_open(inspection->broker, &options);
    struct sighting *found = memory_zeroed(FOUND_BATCH, sizeof *found);
    size_t count = 0;
    bool fine = true;
    enum reader_result result = READER_END;
    struct stored_message message;
    int64_t stop_ms = inspection->check.kind == CHECK_LANES ? clock_now_ms() + STRETCH_MS : RELAY_NEVER;
    while (fine && (result = read_next(inspection, reader, &message)) == READER_MESSAGE) {
        *reached = found[count].stream_seq = message.stream_seq;
        count += message_identify(reader_header, &message, inspection->source_header, &found[count].identity);
        fine = count < FOUND_BATCH ? inspection_go_on(inspection) : record(inspection, found, count, after);
        if (count == FOUND_BATCH) {
            after = message.stream_seq;
            count = 0;
        }
        if (clock_now_ms() >= stop_ms) {
            inspection->check.stopped_at = message.stream_seq;
            result = READER_END;
            break;
        }
    }
    inspection->read_to_end = result == READER_END;
    if (fine && result == READER_FAILED)
        fine = inspection_excuse(
            inspection, "an outage longer than the duplicate window can repeat events, and a restored "
                        "database may go unnoticed");
    fine = fine && record(inspection, found, count, after);
    free(found);
    reader_close(reader);
    return fine;
}

/* The reader takes a leader's word that nothing more follows, and that leader may be a deposed one. */
static bool read_back(struct inspection *inspection, int64_t after)
{
    const struct stream_info *info = &inspection->info;
    struct reading reading = {.reached = after > info->last_seq ? 0 : after};
    inspection->reading = true;
    for (;; reading.repeats++) {
        if (!read_once(inspection, &reading.reached))
            return false;
        int64_t last_us = look_time_us(json_member(info->json, "state"), "last_ts");
        reading.replicated = look_is_replicated(info);
        reading.last_seq = info->last_seq;
        reading.nothing_to_read =
            info->messages == 0 || last_us < (inspection->installed_at_ms - CLOCK_SKEW_MS) * 1000;
        reading.holes = info->messages < info->last_seq - info->first_seq + 1;
        bool ended = inspection->read_to_end && inspection->check.stopped_at == 0;
        enum quorum_state state = ended ? proof_of_end(&reading) : QUORUM_PROVEN;
        if (state == QUORUM_PROVEN)
            return true;
        if (state == QUORUM_STALE)
            return error_set(&inspection->error, ERROR_UNAVAILABLE,
                             "reading stream %s ended at sequence %" PRId64 " of %" PRId64
                             ": a replica that is behind has answered",
                             inspection->spec.name, reading.reached, info->last_seq);
        if (!look(inspection) || !loss_rule_out(inspection))
            return false;
    }
}

static bool mend(struct inspection *inspection)
{
    for (int64_t voided = 1; voided > 0;) {
        struct params params = {0};
        params_int(&params, inspection->check.stream);
        struct rows *rows =
            link_ask(inspection->link, "SELECT outbox._mend_loss($1)", &params, &inspection->error);
        if (rows == NULL)
            return false;
        voided = rows_int(rows, 0, 0);
        rows_free(rows);
        if (!inspection_go_on(inspection))
            return false;
    }
    return inspection_conclude(inspection, VERDICT_REVISED);
}

/* Before the stream is described, so that it must have reached the receipt. */
static bool read_position(struct inspection *inspection, int64_t *read_from)
{
    cJSON *position = link_ask_json(inspection->link, "SELECT outbox._read_back_start($1, $2)",
                                    &inspection->position, &inspection->error);
    if (position == NULL)
        return false;
    int64_t checkpoint = json_int(position, "checkpoint");
    if (inspection->check.kind == CHECK_FULL)
        *read_from = MIN_OF(*read_from, checkpoint);
    inspection->top = loss_parse_receipt(json_member(position, "top"));
    cJSON_Delete(position);
    return true;
}

static bool inspect(struct inspection *inspection)
{
    int64_t read_from = inspection->check.read_from;
    if (inspection->mending)
        return mend(inspection);
    bool full = inspection->check.kind == CHECK_FULL;
    if ((full && inspection->serving && !record_remembered(inspection)) ||
        (inspection->position.count > 0 && !read_position(inspection, &read_from)) ||
        (full && !site_read(inspection)))
        return false;
    if (!look(inspection)) {
        inspection->blind = inspection_excuse(
            inspection, "promises are weaker: only the duplicate window prevents repeats, and neither a "
                        "loss in the stream, another NATS system nor a restored database may be noticed");
        return inspection->blind;
    }
    if (!loss_rule_out(inspection) || !loss_look_into_claim(inspection))
        return false;
    if (!inspection->info.readable)
        snprintf(inspection->weaker, sizeof inspection->weaker,
                 "stream %.200s has work-queue or interest retention and cannot be read back, so only its "
                 "duplicate "
                 "window prevents repeats",
                 inspection->spec.name);
    return inspection->check.kind == CHECK_ROUTINE || !inspection->serving || !inspection->info.readable ||
           read_back(inspection, read_from);
}

void inspection_run(struct inspection *inspection)
{
    /* If it was cancelled while queued, it must not keep a thread waiting on a dead connection. */
    if (inspection_go_on(inspection) && inspect(inspection))
        inspection->verdict = inspection->new_epoch ? VERDICT_REVISED : VERDICT_PASSED;
}

void inspection_free(struct inspection *inspection)
{
    stream_info_free(&inspection->info);
    params_free(&inspection->position);
    buffer_free(&inspection->unrecorded);
    free(inspection->source_header);
    free(inspection);
}
