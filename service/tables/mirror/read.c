/* Reads every subject, not only the tables', so that it sees each missing sequence and the other events of a
 * transaction, and survives a change of the subject template. */
#include "outboxd/base/clock.h"
#include "outboxd/base/log.h"
#include "outboxd/base/memory.h"
#include "session.h"

#include <inttypes.h>

enum {
    /* How long a batch waits for more, once a stream has been read to its end. */
    LINGER_MS = 20,
    BATCH_MS = 500,
};

static int find_copy(const struct session *session, size_t feed, const struct stored_message *message)
{
    const char *type = reader_header(message, "ce-aggregatetype");
    for (size_t i = 0; type != NULL && i < session->copy_count; i++) {
        const struct copy *copy = &session->copies[i];
        if (copy->feed == feed && strcmp(type, copy->type_header.data) == 0)
            return message->stream_seq > copy->start_seq ? (int)i : NO_COPY;
    }
    return NO_COPY;
}

static void take_message(struct session *session, size_t feed, struct batch *batch,
                         const struct stored_message *message)
{
    struct reach *reach = &batch->reaches[feed];
    struct message_identity identity;
    if (message_identify(reader_header, message, session->topology->source_header, &identity)) {
        const struct change *change =
            batch_add_message(batch, find_copy(session, feed, message), message, &identity);
        if (change != NULL && change->copy != NO_COPY && change->kind == CHANGE_BLANK)
            log_warn("the %s event at stream sequence %" PRId64 " holds no row",
                     reader_header(message, "ce-type"), message->stream_seq);
    }
    /* If the stream dropped it during delivery, skip_to has already moved past it. */
    if (message->stream_seq <= reach->stream_seq)
        return;
    if (message->stream_seq > reach->stream_seq + 1)
        feed_add_hole(&session->feeds[feed], reach->stream_seq + 1, message->stream_seq - 1);
    reach->stream_seq = message->stream_seq;
    const char *id = reader_header(message, "Nats-Msg-Id");
    uint8_t event_id[UUID_BYTES];
    int generation;
    /* Only an id in our own format is kept, since another writer's may not be valid text. */
    bool keep = message_parse_id(id, event_id, &generation) && strlen(id) < sizeof reach->message_id;
    memcpy(reach->message_id, keep ? id : "", keep ? strlen(id) + 1 : 1);
}

static void skip_to(struct feed *feed, struct reach *reach, int64_t last_seq)
{
    if (last_seq <= reach->stream_seq)
        return;
    feed_add_hole(feed, reach->stream_seq + 1, last_seq);
    reach->stream_seq = last_seq;
    reach->message_id[0] = '\0';
}

/* Takes no more than the feed's share of the batch, so that a busy stream holds no other back. */
static bool read_feed(struct session *session, size_t place, struct batch *batch, int64_t idle_ms,
                      struct error *error)
{
    struct feed *feed = &session->feeds[place];
    struct reach *reach = &batch->reaches[place];
    size_t most = BATCH_CHANGES / session->feed_count;
    size_t most_bytes = batch->text.length + BATCH_BYTES / session->feed_count;
    int64_t began_ms = clock_now_ms();
    for (size_t read = 0; !feed->ended && read < most && batch->text.length < most_bytes; read++) {
        struct stored_message message;
        enum reader_result result =
            reader_next(feed->reader, read > 0 ? LINGER_MS : idle_ms, &message, error);
        if (result == READER_FAILED)
            return false;
        feed->ended = result == READER_END;
        reach->at_end = result != READER_MESSAGE || message.pending == 0;
        if (result != READER_MESSAGE) {
            /* first_seq is from before this empty read, so no earlier message can still arrive. */
            skip_to(feed, reach, feed->ended ? feed->end_seq : feed->first_seq - 1);
            break;
        }
        take_message(session, place, batch, &message);
        if (clock_now_ms() - began_ms >= (reach->at_end ? LINGER_MS : BATCH_MS))
            break;
    }
    reach->at_end = reach->at_end || feed->ended;
    return true;
}

bool read_batch(struct session *session, const struct batch *before, struct batch *batch, int64_t idle_ms,
                struct error *error)
{
    batch_clear(batch);
    memcpy(batch->reaches, before->reaches, session->feed_count * sizeof *batch->reaches);
    /* Waiting on one stream must not delay another. */
    if (session->feed_count > 1)
        idle_ms = MIN_OF(idle_ms, before->count > 0 ? LINGER_MS : 5 * LINGER_MS);
    for (size_t place = 0; place < session->feed_count; place++) {
        if (!read_feed(session, place, batch, idle_ms, error))
            return false;
    }
    batch_sort(batch);
    return true;
}
