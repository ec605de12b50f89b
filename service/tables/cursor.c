#include "cursor.h"

#include "outboxd/base/asset.h"
#include "outboxd/base/json.h"
#include "outboxd/base/log.h"
#include "outboxd/nats/stream.h"
#include "outboxd/store/schema.h"
#include "statement.h"

#include <inttypes.h>

struct hole {
    int64_t first, last;
};

static const struct topology_stream *stream_of(const struct cursor *cursor, const struct topology *topology)
{
    return topology_route(topology, cursor->pair->aggregate_type)->stream;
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
        statement_fill(&sql, "sql/queries/mirror_install.sql", names);
        fine = db_script(pair->target.db, sql.data, error);
    } else if (fine) {
        struct params params = {0};
        params_int(&params, restart || pair->created ? pair->target.oid : 0);
        statement_fill(&sql, "sql/queries/mirror_forget.sql", names);
        /* It may delete a row of state for each row of the copy, which takes long. */
        db_set_timeout(pair->target.db, WHOLE_TABLE_MS);
        fine = db_execute(pair->target.db, sql.data, &params, error);
        db_set_timeout(pair->target.db, pair->options->target.timeout_ms);
    }
    buffer_free(&sql);
    return fine || error_wrap(error, "cannot set up the mirror's own tables in schema %s", pair->schema.data);
}

/* Puts the cursor at this sequence of the table's present stream. */
static bool save_cursor(struct cursor *cursor, int64_t stream_seq, struct error *error)
{
    const struct pair *pair = cursor->pair;
    const struct topology_stream *stream = stream_of(cursor, cursor->topology);
    struct buffer sql = {0};
    struct params params = {0};
    statement_fill(&sql, "sql/queries/mirror_cursor.sql",
                   (const char *[]){"schema", pair->schema.data, NULL});
    params_int(&params, pair->target.oid);
    params_text(&params, cursor->topology->source);
    params_text(&params, pair->aggregate_type);
    params_text(&params, stream->name);
    params_int(&params, stream->era);
    params_int(&params, stream_seq);
    bool set = db_execute(pair->target.db, sql.data, &params, error);
    buffer_free(&sql);
    return set && pair_read_cursor(pair, &cursor->saved, error);
}

static bool is_unlimited(const struct stream_info *info)
{
    const cJSON *config = json_member(info->json, "config");
    return json_int(config, "max_age") <= 0 && json_int(config, "max_msgs") <= 0 &&
           json_int(config, "max_bytes") <= 0;
}

static bool look_at_stream(struct cursor *cursor, struct error *error)
{
    const char *name = stream_of(cursor, cursor->topology)->name;
    struct stream_info info;
    if (!stream_describe(cursor->broker, name, &info, error))
        return error_wrap(error, "cannot read stream %s, which `outboxd run` fills", name);
    cursor->first_seq = info.first_seq;
    cursor->last_seq = info.last_seq;
    cursor->compacted = info.compacted;
    cursor->only_compacts = info.compacted && is_unlimited(&info);
    stream_info_free(&info);
    return info.readable ||
           error_set(error, ERROR_FAILED,
                     "stream %s has work-queue or interest retention, and a mirror needs one that keeps its "
                     "messages. Give the table such a stream with outbox.route",
                     name);
}

/* After a loss the stream gives its sequences out again, so the cursor means nothing. Reading from
 * the start is safe, since the copy takes no event older than it has. */
static bool resume(struct cursor *cursor, struct error *error)
{
    const struct saved_cursor *saved = &cursor->saved;
    bool same =
        saved->era == stream_of(cursor, cursor->topology)->era && saved->stream_seq <= cursor->last_seq;
    if (same && saved->message_id[0] != '\0') {
        struct buffer id = {0};
        bool present = false;
        bool asked = stream_get_id(cursor->broker, saved->stream, saved->stream_seq, &present, &id, error);
        same = !present || strcmp(buffer_text(&id), saved->message_id) == 0;
        buffer_free(&id);
        if (!asked && error->kind != ERROR_DENIED)
            return false;
    }
    if (same)
        return true;
    log_warn("stream %s has lost data, so it is read again from its start", saved->stream);
    bool saw_the_expired = cursor->first_seq > 0 && cursor->first_seq - 1 <= saved->stream_seq;
    return save_cursor(cursor, saw_the_expired ? cursor->first_seq - 1 : 0, error);
}

bool cursor_open(struct cursor *cursor, bool restart, struct error *error)
{
    const struct pair *pair = cursor->pair;
    const struct saved_cursor *saved = &cursor->saved;
    cursor->topology = schema_topology(pair->source.db, error);
    if (cursor->topology == NULL || !check_copy(pair, error) || !install(pair, restart, error) ||
        !pair_read_cursor(pair, &cursor->saved, error) || !look_at_stream(cursor, error))
        return false;
    if (saved->id == 0)
        return save_cursor(cursor, 0, error);
    if (strcmp(saved->source, cursor->topology->source) != 0 ||
        strcmp(saved->aggregate_type, pair->aggregate_type) != 0)
        return error_set(
            error, ERROR_USAGE,
            "%s is a copy of %s from source %s. To fill it from this table instead, empty it and "
            "start once with --restart",
            pair->title.data, saved->aggregate_type, saved->source);
    if (strcmp(saved->stream, stream_of(cursor, cursor->topology)->name) == 0)
        return resume(cursor, error);
    /* The table has another route now, so the rest of the old stream stays unread. */
    cursor_add_hole(cursor, saved->stream_seq + 1, INT64_MAX);
    return cursor_judge_holes(cursor, error) && save_cursor(cursor, 0, error);
}

void cursor_close(struct cursor *cursor)
{
    topology_free(cursor->topology);
    buffer_free(&cursor->holes);
    *cursor = (struct cursor){0};
}

bool cursor_check(struct cursor *cursor, int64_t read_seq, struct error *error)
{
    struct topology *now = schema_topology(cursor->pair->source.db, error);
    if (now == NULL)
        return false;
    const struct topology_stream *stream = stream_of(cursor, now);
    bool same = strcmp(stream->name, cursor->saved.stream) == 0 && stream->era == cursor->saved.era &&
                strcmp(now->source, cursor->saved.source) == 0;
    topology_free(now);
    if (same && !look_at_stream(cursor, error))
        return false;
    return (same && read_seq <= cursor->last_seq) ||
           error_set(error, ERROR_UNAVAILABLE, "stream %s has lost data, or is no longer the table's",
                     cursor->saved.stream);
}

void cursor_add_hole(struct cursor *cursor, int64_t first, int64_t last)
{
    buffer_add(&cursor->holes, &(struct hole){first, last}, sizeof(struct hole));
}

static bool report_gap(const struct cursor *cursor, struct hole gap, bool certain, struct error *error)
{
    error_set(
        error, ERROR_FAILED, "stream %s %s changes of %s that the copy %s, after stream sequence %" PRId64,
        cursor->saved.stream, gap.last == INT64_MAX ? "is no longer the table's, and has" : "has dropped",
        cursor->pair->aggregate_type, certain ? "still needs" : "may still need", gap.first - 1);
    if (cursor->skip_gap) {
        log_warn("%s. Going on without them: run `outboxd reconcile --repair` next", error->text);
        return true;
    }
    struct error cause = *error;
    return error_set(
        error, ERROR_FAILED,
        "%s. Start the mirror once with --skip-gap, then run `outboxd reconcile --repair`; or, if "
        "most rows are missing, `outboxd backfill --restart` first%s",
        cause.text, cursor->compacted ? ". A compacted stream needs {aggregate_id} in the subject" : "");
}

bool cursor_judge_holes(struct cursor *cursor, struct error *error)
{
    const struct hole *holes = (const void *)cursor->holes.data;
    size_t count = cursor->holes.length / sizeof *holes;
    if (count == 0)
        return true;
    const struct hole first = holes[0], gap = {first.first, holes[count - 1].last};
    struct buffer verdict = {0};
    /* It reads the receipt of each message in the holes, and days of them may have expired. */
    struct db *db = cursor->pair->source.db;
    db_set_timeout(db, WHOLE_TABLE_MS);
    bool judged = store_mirror_gap(store_on_db(db), cursor->pair->source.oid, cursor->saved.stream,
                                   STORE_COLUMN(holes, count, first), STORE_COLUMN(holes, count, last),
                                   gap.first == 1, &verdict, error);
    db_set_timeout(db, cursor->pair->options->database->timeout_ms);
    bool needed = strcmp(buffer_text(&verdict), "needed") == 0;
    bool unknown = strcmp(buffer_text(&verdict), "unknown") == 0;
    buffer_free(&verdict);
    buffer_clear(&cursor->holes);
    if (!judged || (unknown && !look_at_stream(cursor, error)))
        return false;
    /* Limits take messages off the start. A hole further on is compaction, or a deliberate removal. */
    bool expired = unknown && first.last < cursor->first_seq && !cursor->only_compacts;
    return !(needed || expired) || report_gap(cursor, gap, needed, error);
}
