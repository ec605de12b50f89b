/* Finds where each copy stands in its stream, and notices when a stream is no longer the one that was read,
 * or has dropped something. */
#include "../statement.h"
#include "outboxd/base/json.h"
#include "outboxd/base/log.h"
#include "outboxd/base/memory.h"
#include "outboxd/nats/stream.h"
#include "outboxd/store/schema.h"
#include "session.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

struct hole {
    int64_t first, last;
};

static const struct topology_stream *stream_of(const struct copy *copy, const struct topology *topology)
{
    return topology_route(topology, copy->pair.aggregate_type.data)->stream;
}

static bool is_unlimited(const struct stream_info *info)
{
    const cJSON *config = json_member(info->json, "config");
    return json_int(config, "max_age") <= 0 && json_int(config, "max_msgs") <= 0 &&
           json_int(config, "max_bytes") <= 0;
}

static bool look_at_stream(const struct session *session, struct feed *feed, struct error *error)
{
    const char *name = feed->stream->name;
    struct stream_info info;
    if (!stream_describe(session->broker, name, &info, error))
        return error_wrap(error, "cannot read stream %s, which `outboxd run` fills", name);
    feed->first_seq = info.first_seq;
    feed->last_seq = info.last_seq;
    feed->compacted = info.compacted;
    feed->only_compacts = info.compacted && is_unlimited(&info);
    stream_info_free(&info);
    return info.readable ||
           error_set(error, ERROR_FAILED,
                     "stream %s has work-queue or interest retention, and a mirror needs one that keeps its "
                     "messages. Give the table such a stream with outbox.route",
                     name);
}

static bool report_gap(const struct session *session, const struct copy *copy, const char *stream,
                       struct hole gap, bool certain, struct error *error)
{
    char cause[sizeof error->text];
    snprintf(cause, sizeof cause,
             "stream %s %s changes of %s that the copy %s, after stream sequence %" PRId64, stream,
             gap.last == INT64_MAX ? "is no longer the table's, and has" : "has dropped",
             copy->pair.aggregate_type.data, certain ? "still needs" : "may still need", gap.first - 1);
    if (session->options->skip_gap)
        return report_doubt(copy, cause, NULL, NULL, error);
    return error_set(
        error, ERROR_FAILED,
        "%s. Start the mirror once with --skip-gap, then run `outboxd reconcile --repair`; or, if "
        "most rows are missing, `outboxd backfill --restart` first%s",
        cause,
        session->feeds[copy->feed].compacted ? ". A compacted stream needs {aggregate_id} in the subject"
                                             : "");
}

/* Judges holes of one stream for some copies, each with its place in the session at the same index of
 * `places`. */
static bool judge(struct session *session, const struct store_position *positions, const size_t *places,
                  size_t count, const struct hole *holes, size_t hole_count, struct error *error)
{
    /* It reads the receipt of each message in the holes, and days of them may have expired. */
    struct db *db = session->links.outbox;
    db_set_timeout(db, WHOLE_TABLE_MS);
    struct rows *rows =
        store_mirror_gap(store_on_db(db), positions, count, STORE_COLUMN(holes, hole_count, first),
                         STORE_COLUMN(holes, hole_count, last), error);
    db_set_timeout(db, session->options->copy.tables.database->timeout_ms);
    struct feed *feed = &session->feeds[session->copies[places[0]].feed];
    const struct hole gap = {holes[0].first, holes[hole_count - 1].last};
    bool fine = rows != NULL && (rows_count(rows) == 0 || look_at_stream(session, feed, error));
    for (int row = 0; fine && row < rows_count(rows); row++) {
        size_t place = (size_t)rows_int(rows, row, 0);
        REQUIRE(place < count);
        bool needed = rows_bool(rows, row, 1);
        /* Limits take messages off the start. A hole further on is compaction, or a deliberate removal. */
        if (needed || (holes[0].last < feed->first_seq && !feed->only_compacts))
            fine =
                report_gap(session, &session->copies[places[place]], positions->stream, gap, needed, error);
    }
    rows_free(rows);
    return fine;
}

void feed_add_hole(struct feed *feed, int64_t first, int64_t last)
{
    buffer_add(&feed->holes, &(struct hole){first, last}, sizeof(struct hole));
}

bool feeds_judge_holes(struct session *session, struct error *error)
{
    bool fine = true;
    for (size_t f = 0; fine && f < session->feed_count; f++) {
        struct buffer *holes = &session->feeds[f].holes;
        if (holes->length == 0)
            continue;
        struct store_position *positions = memory_zeroed(session->copy_count, sizeof *positions);
        size_t *places = memory_zeroed(session->copy_count, sizeof *places), count = 0;
        for (size_t i = 0; i < session->copy_count; i++) {
            if (session->copies[i].feed == f) {
                places[count] = i;
                positions[count++] = state_position(session, &session->copies[i], 0);
            }
        }
        fine = judge(session, positions, places, count, (const void *)holes->data,
                     holes->length / sizeof(struct hole), error);
        buffer_clear(holes);
        free(positions);
        free(places);
    }
    return fine;
}

static bool save_cursor(const struct session *session, struct copy *copy, int64_t stream_seq,
                        struct error *error)
{
    const struct topology_stream *stream = session->feeds[copy->feed].stream;
    struct params params = {0};
    params_text(&params, stream->name);
    params_int(&params, stream->era);
    params_int(&params, stream_seq);
    copy->saved_seq = stream_seq;
    return state_update(copy, "stream = $1, era = $2, stream_seq = $3, message_id = ''", &params, error);
}

/* After a loss the stream gives its sequences out again, so the cursor means nothing. Reading from
 * the start is safe, since the copy takes no event older than it has. */
static bool resume(const struct session *session, struct copy *copy, struct error *error)
{
    struct feed *feed = &session->feeds[copy->feed];
    const char *saved_id = json_text(copy->pair.state, "message_id");
    bool same = json_int(copy->pair.state, "era") == feed->stream->era && copy->saved_seq <= feed->last_seq;
    bool confirmed =
        copy->saved_seq == feed->applied.stream_seq && strcmp(saved_id, feed->applied.message_id) == 0;
    if (same && *saved_id != '\0' && !confirmed) {
        struct buffer id = {0};
        bool present = false;
        bool asked =
            stream_get_id(session->broker, feed->stream->name, copy->saved_seq, &present, &id, error);
        same = !present || strcmp(buffer_text(&id), saved_id) == 0;
        buffer_free(&id);
        if (!asked && error->kind != ERROR_DENIED)
            return false;
    }
    if (same)
        return true;
    log_warn("stream %s has lost data, so it is read again from its start", feed->stream->name);
    bool saw_the_expired = feed->first_seq > 0 && feed->first_seq - 1 <= copy->saved_seq;
    return save_cursor(session, copy, saw_the_expired ? feed->first_seq - 1 : 0, error);
}

static bool place_copy(struct session *session, struct copy *copy, struct error *error)
{
    const char *saved_stream = json_text(copy->pair.state, "stream");
    copy->saved_seq = json_int(copy->pair.state, "stream_seq");
    if (strcmp(saved_stream, session->feeds[copy->feed].stream->name) == 0)
        return resume(session, copy, error);
    /* If the table has another route now, the rest of the old stream stays unread. */
    const struct store_position position = {copy->pair.aggregate_type.data, saved_stream, 0, copy->saved_seq};
    return (*saved_stream == '\0' || judge(session, &position, &(size_t){(size_t)(copy - session->copies)}, 1,
                                           &(struct hole){copy->saved_seq + 1, INT64_MAX}, 1, error)) &&
           save_cursor(session, copy, 0, error);
}

static bool join_feed(struct session *session, struct copy *copy, struct error *error)
{
    const struct topology_stream *stream = stream_of(copy, session->topology);
    while (copy->feed < session->feed_count && session->feeds[copy->feed].stream != stream)
        copy->feed++;
    struct feed *feed = &session->feeds[copy->feed];
    if (copy->feed == session->feed_count) {
        session->feed_count++;
        *feed = (struct feed){.stream = stream, .applied.stream_seq = INT64_MAX};
        if (!look_at_stream(session, feed, error))
            return false;
    }
    if (!place_copy(session, copy, error))
        return false;
    copy->start_seq = copy->saved_seq;
    message_add_header_value(&copy->type_header, copy->pair.aggregate_type.data);
    if (copy->saved_seq < feed->applied.stream_seq) {
        feed->applied.stream_seq = copy->saved_seq;
        snprintf(feed->applied.message_id, sizeof feed->applied.message_id, "%s",
                 json_text(copy->pair.state, "message_id"));
    }
    return true;
}

bool feeds_open(struct session *session, struct error *error)
{
    session->feeds = memory_zeroed(session->copy_count, sizeof *session->feeds);
    for (size_t i = 0; i < session->copy_count; i++) {
        if (!join_feed(session, &session->copies[i], error))
            return false;
    }
    for (struct feed *feed = session->feeds; feed < session->feeds + session->feed_count; feed++) {
        feed->end_seq = session->options->drain ? feed->last_seq : 0;
        feed->ended = session->options->drain && feed->applied.stream_seq >= feed->end_seq;
        feed->reader = reader_open(session->broker, &(struct reader_options){
                                                        .stream = feed->stream->name,
                                                        .start_seq = feed->applied.stream_seq + 1,
                                                        .end_seq = feed->end_seq,
                                                    });
    }
    return true;
}

static bool fail_changed(const struct feed *feed, struct error *error)
{
    return error_set(error, ERROR_UNAVAILABLE, "stream %s has lost data, or is no longer the table's",
                     feed->stream->name);
}

bool feeds_check(struct session *session, struct error *error)
{
    struct topology *now = schema_topology(session->links.outbox, error);
    bool fine = now != NULL;
    for (size_t i = 0; fine && i < session->copy_count; i++) {
        const struct feed *feed = &session->feeds[session->copies[i].feed];
        const struct topology_stream *stream = stream_of(&session->copies[i], now);
        fine = (strcmp(stream->name, feed->stream->name) == 0 && stream->era == feed->stream->era &&
                strcmp(now->source, session->topology->source) == 0) ||
               fail_changed(feed, error);
    }
    topology_free(now);
    for (struct feed *feed = session->feeds; fine && feed < session->feeds + session->feed_count; feed++)
        fine = look_at_stream(session, feed, error) &&
               (feed->applied.stream_seq <= feed->last_seq || fail_changed(feed, error));
    return fine;
}
