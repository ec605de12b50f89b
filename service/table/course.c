#include "course.h"

#include "outboxd/asset.h"
#include "outboxd/json.h"
#include "outboxd/log.h"
#include "outboxd/schema.h"
#include "outboxd/stream.h"
#include "work.h"

#include <inttypes.h>

static const struct topology_stream *stream_of(const struct course *course, const struct topology *topology)
{
    return topology_route(topology, course->pair->aggregate_type)->stream;
}

static bool check_copy(const struct pair *pair, struct error *error)
{
    struct params params = {0};
    params_int(&params, pair->target.oid);
    struct rows *rows =
        db_query(pair->target.db, asset_text("sql/queries/mirror_obstacles.sql"), &params, DB_TEXT, error);
    if (rows == NULL)
        return false;
    const char *obstacles = rows_text(rows, 0, 0);
    bool fine = obstacles == NULL ||
                error_set(error, ERROR_USAGE,
                          "rows reach %s in no order across keys, so these could refuse a right row. Drop "
                          "them: %s",
                          pair->title.data, obstacles);
    rows_free(rows);
    return fine;
}

static bool install(const struct pair *pair, bool restart, struct error *error)
{
    const char *const names[] = {"schema", pair->schema.data, NULL};
    struct buffer sql = {0};
    bool present;
    bool fine = pair_has_state(pair, &present, error);
    if (fine && !present) {
        work_fill(&sql, "sql/queries/mirror_install.sql", names);
        fine = db_script(pair->target.db, sql.data, error);
    } else if (fine) {
        struct params params = {0};
        params_int(&params, restart || pair->created ? pair->target.oid : 0);
        work_fill(&sql, "sql/queries/mirror_forget.sql", names);
        /* It may have a number to delete for each row of the copy. */
        db_set_timeout(pair->target.db, WORK_PASS_MS);
        fine = db_execute(pair->target.db, sql.data, &params, error);
        db_set_timeout(pair->target.db, pair->options->target.timeout_ms);
    }
    buffer_free(&sql);
    return fine || error_wrap(error, "cannot set up the mirror's own tables in schema %s", pair->schema.data);
}

/* Puts the position at this sequence of the table's present stream. */
static bool set_position(struct course *course, int64_t stream_seq, struct error *error)
{
    const struct pair *pair = course->pair;
    const struct topology_stream *stream = stream_of(course, course->topology);
    struct buffer sql = {0};
    struct params params = {0};
    work_fill(&sql, "sql/queries/mirror_position.sql", (const char *[]){"schema", pair->schema.data, NULL});
    params_int(&params, pair->target.oid);
    params_text(&params, course->topology->source);
    params_text(&params, pair->aggregate_type);
    params_text(&params, stream->name);
    params_int(&params, stream->era);
    params_int(&params, stream_seq);
    bool set = db_execute(pair->target.db, sql.data, &params, error);
    buffer_free(&sql);
    return set && pair_read_position(pair, &course->position, error);
}

static bool is_unlimited(const struct stream_info *info)
{
    const cJSON *config = json_member(info->json, "config");
    return json_int(config, "max_age") <= 0 && json_int(config, "max_msgs") <= 0 &&
           json_int(config, "max_bytes") <= 0;
}

static bool look_at_stream(struct course *course, struct error *error)
{
    const char *name = stream_of(course, course->topology)->name;
    struct stream_info info;
    if (!stream_describe(course->broker, name, &info, error))
        return error_wrap(error, "cannot read stream %s, which `outboxd run` fills", name);
    course->first_seq = info.first_seq;
    course->last_seq = info.last_seq;
    course->compacted = info.compacted;
    course->only_compacts = info.compacted && is_unlimited(&info);
    stream_info_free(&info);
    return info.readable ||
           error_set(error, ERROR_FAILED,
                     "stream %s has work-queue or interest retention, and a mirror needs one that keeps its "
                     "messages. Give the table such a stream with outbox.route",
                     name);
}

/* After a loss the stream gives its sequences out again, so the position means nothing. Reading from
 * the start is safe, since the copy takes no event older than it has. */
static bool resume(struct course *course, struct error *error)
{
    const struct position *position = &course->position;
    bool same =
        position->era == stream_of(course, course->topology)->era && position->stream_seq <= course->last_seq;
    if (same && position->message_id[0] != '\0') {
        struct buffer id = {0};
        bool present = false;
        bool asked =
            stream_get_id(course->broker, position->stream, position->stream_seq, &present, &id, error);
        same = !present || strcmp(buffer_text(&id), position->message_id) == 0;
        buffer_free(&id);
        if (!asked && error->kind != ERROR_DENIED)
            return false;
    }
    if (same)
        return true;
    log_warn("stream %s has lost data, so it is read again from its start", position->stream);
    bool saw_the_expired = course->first_seq > 0 && course->first_seq - 1 <= position->stream_seq;
    return set_position(course, saw_the_expired ? course->first_seq - 1 : 0, error);
}

bool course_open(struct course *course, bool restart, struct error *error)
{
    const struct pair *pair = course->pair;
    const struct position *position = &course->position;
    course->topology = schema_topology(pair->source.db, error);
    if (course->topology == NULL || !check_copy(pair, error) || !install(pair, restart, error) ||
        !pair_read_position(pair, &course->position, error) || !look_at_stream(course, error))
        return false;
    if (position->id == 0)
        return set_position(course, 0, error);
    if (strcmp(position->source, course->topology->source) != 0 ||
        strcmp(position->aggregate_type, pair->aggregate_type) != 0)
        return error_set(
            error, ERROR_USAGE,
            "%s is a copy of %s from source %s. To fill it from this table instead, empty it and "
            "start once with --restart",
            pair->title.data, position->aggregate_type, position->source);
    if (strcmp(position->stream, stream_of(course, course->topology)->name) == 0)
        return resume(course, error);
    /* The table has another route now, so the rest of the old stream stays unread. */
    course_add_hole(course, position->stream_seq + 1, INT64_MAX);
    return course_judge_holes(course, error) && set_position(course, 0, error);
}

void course_close(struct course *course)
{
    topology_free(course->topology);
    buffer_free(&course->firsts);
    buffer_free(&course->lasts);
    *course = (struct course){0};
}

bool course_check(struct course *course, int64_t read_seq, struct error *error)
{
    struct topology *now = schema_topology(course->pair->source.db, error);
    if (now == NULL)
        return false;
    const struct topology_stream *stream = stream_of(course, now);
    bool same = strcmp(stream->name, course->position.stream) == 0 && stream->era == course->position.era &&
                strcmp(now->source, course->position.source) == 0;
    topology_free(now);
    if (same && !look_at_stream(course, error))
        return false;
    return (same && read_seq <= course->last_seq) ||
           error_set(error, ERROR_UNAVAILABLE, "stream %s has lost data, or is no longer the table's",
                     course->position.stream);
}

void course_add_hole(struct course *course, int64_t first, int64_t last)
{
    if (course->firsts.length == 0) {
        course->first_hole_seq = first;
        course->first_hole_end = last;
    }
    course->last_hole_end = last;
    buffer_printf(&course->firsts, "%c%" PRId64, course->firsts.length == 0 ? '{' : ',', first);
    buffer_printf(&course->lasts, "%c%" PRId64, course->lasts.length == 0 ? '{' : ',', last);
}

static bool report_gap(const struct course *course, bool certain, struct error *error)
{
    error_set(
        error, ERROR_FAILED, "stream %s %s changes of %s that the copy %s, after stream sequence %" PRId64,
        course->position.stream,
        course->last_hole_end == INT64_MAX ? "is no longer the table's, and has" : "has dropped",
        course->pair->aggregate_type, certain ? "still needs" : "may still need", course->first_hole_seq - 1);
    if (course->skip_gap) {
        log_warn("%s. Going on without them: run `outboxd reconcile --repair` next", error->text);
        return true;
    }
    struct error gap = *error;
    return error_set(
        error, ERROR_FAILED,
        "%s. Start the mirror once with --skip-gap, then run `outboxd reconcile --repair`; or, if "
        "most rows are missing, `outboxd backfill --restart` first%s",
        gap.text, course->compacted ? ". A compacted stream needs {aggregate_id} in the subject" : "");
}

bool course_judge_holes(struct course *course, struct error *error)
{
    if (course->firsts.length == 0)
        return true;
    buffer_add_text(&course->firsts, "}");
    buffer_add_text(&course->lasts, "}");
    struct params params = {0};
    params_int(&params, course->pair->source.oid);
    params_text(&params, course->position.stream);
    params_text(&params, course->firsts.data);
    params_text(&params, course->lasts.data);
    params_bool(&params, course->first_hole_seq == 1);
    buffer_clear(&course->firsts);
    buffer_clear(&course->lasts);
    /* It reads the receipt of each message in the holes, and days of them may have expired. */
    struct db *db = course->pair->source.db;
    db_set_timeout(db, WORK_PASS_MS);
    struct rows *rows =
        db_query(db, "SELECT outbox._mirror_gap($1, $2, $3, $4, $5)", &params, DB_TEXT, error);
    db_set_timeout(db, course->pair->options->database->timeout_ms);
    if (rows == NULL)
        return false;
    bool needed = strcmp(rows_text(rows, 0, 0), "needed") == 0;
    bool unknown = strcmp(rows_text(rows, 0, 0), "unknown") == 0;
    rows_free(rows);
    if (unknown && !look_at_stream(course, error))
        return false;
    /* Limits take messages off the start. A hole further on is compaction, or a deliberate removal. */
    bool expired = unknown && course->first_hole_end < course->first_seq && !course->only_compacts;
    return !(needed || expired) || report_gap(course, needed, error);
}
