/* The copies of a session, and the mirror's own tables beside them. */
#include "../statement.h"
#include "outboxd/base/json.h"
#include "outboxd/base/log.h"
#include "outboxd/base/memory.h"
#include "session.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* Rows are found by their indexes, also in a table that has no statistics yet. */
#define BY_KEY                                                                                               \
    "SET LOCAL enable_seqscan = off; SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off;"
#define AS_REPLICA "SET LOCAL session_replication_role = replica;"

void state_add_sql(const struct session *session, size_t home, const char *file, const char *fresh,
                   struct buffer *sql)
{
    char path[64];
    snprintf(path, sizeof path, "sql/queries/mirror/%s.sql", file);
    statement_fill(
        sql, path,
        (const char *[]){"schema", session->homes[home], "graph", session->homes[0], "fresh", fresh, NULL});
}

struct rows *state_query(const struct session *session, size_t home, const char *file, struct params *params,
                         struct error *error)
{
    struct buffer sql = {0};
    state_add_sql(session, home, file, "", &sql);
    struct rows *rows = db_query(session->links.target, sql.data, params, DB_TEXT, error);
    buffer_free(&sql);
    return rows;
}

bool state_execute(const struct session *session, size_t home, const char *file, struct params *params,
                   struct error *error)
{
    struct rows *rows = state_query(session, home, file, params, error);
    bool done = rows != NULL;
    rows_free(rows);
    return done;
}

void state_add_team(const struct session *session, size_t home, struct params *params)
{
    params_int(params, session->team);
    struct param *ids = params_array(params, ARRAY_INT4);
    for (size_t i = 0; i < session->copy_count; i++) {
        if (session->copies[i].home == home)
            array_add_int(ids, session->copies[i].id);
    }
}

bool state_update(struct copy *copy, const char *assignments, struct params *params, struct error *error)
{
    struct buffer sql = {0};
    buffer_printf(&sql, "UPDATE %s.outboxd_mirror SET %s WHERE id = %" PRId64,
                  json_text(copy->pair.state, "home"), assignments, copy->id);
    bool done = db_execute(copy->pair.target.db, sql.data, params, error);
    buffer_free(&sql);
    if (!done || !pair_read_state(&copy->pair, error))
        return false;
    columns_match(&copy->pair);
    return true;
}

struct store_position state_position(const struct session *session, const struct copy *copy, int64_t read_seq)
{
    const struct topology_stream *stream = session->feeds[copy->feed].stream;
    return (struct store_position){copy->pair.aggregate_type.data, stream->name, stream->era,
                                   MAX_OF(copy->saved_seq, read_seq)};
}

/* The first copy's cursor is always among them, so that two mirrors of the same copies take turns. */
static bool move_in_home(struct session *session, size_t home, const struct batch *batch, const bool *chosen,
                         struct error *error)
{
    struct params params = {0};
    params_int(&params, session->team);
    struct param *ids = params_array(&params, ARRAY_INT4), *afters = params_array(&params, ARRAY_INT8);
    struct param *lasts = params_array(&params, ARRAY_INT8), *message_ids = params_array(&params, ARRAY_TEXT);
    int64_t count = 0;
    for (size_t i = 0; i < session->copy_count; i++) {
        struct copy *copy = &session->copies[i];
        const struct reach *reach = &batch->reaches[copy->feed];
        if (copy->home != home || (i > 0 && (!chosen[i] || reach->stream_seq <= copy->saved_seq)))
            continue;
        /* It is ahead while the stream is read again for a copy that has joined. */
        const char *id = reach->stream_seq >= copy->saved_seq ? reach->message_id : "";
        array_add_int(ids, copy->id);
        array_add_int(afters, copy->saved_seq);
        copy->saved_seq = MAX_OF(copy->saved_seq, reach->stream_seq);
        array_add_int(lasts, copy->saved_seq);
        array_add_bytes(message_ids, id, strlen(id));
        count++;
    }
    struct rows *rows = count > 0 ? state_query(session, home, "move", &params, error) : NULL;
    params_free(&params);
    bool moved = count == 0 || (rows != NULL && (rows_int(rows, 0, 0) == count ||
                                                 error_set(error, ERROR_UNAVAILABLE,
                                                           "another mirror is writing to a copy in schema %s",
                                                           session->homes[home])));
    rows_free(rows);
    return moved;
}

bool state_move(struct session *session, const struct batch *batch, bool all, struct error *error)
{
    bool chosen[TABLES_MAX];
    memset(chosen, all, sizeof chosen);
    for (size_t i = 0; i < batch->count; i++) {
        if (batch->changes[i].copy != NO_COPY)
            chosen[batch->changes[i].copy] = true;
    }
    bool fine = true;
    for (size_t home = 0; fine && home < session->home_count; home++)
        fine = move_in_home(session, home, batch, chosen, error);
    return fine;
}

static bool has_current_home(const struct session *session, const char *schema)
{
    const cJSON *state;
    cJSON_ArrayForEach (state, session->links.states) {
        if (json_bool(state, "current") && strcmp(json_text(state, "home"), schema) == 0)
            return true;
    }
    return false;
}

/* Gives the copy its place among the homes, and sets a new one up. */
static bool enter_home(struct session *session, struct copy *copy, struct error *error)
{
    const struct pair *pair = &copy->pair;
    const char *schema = pair->state != NULL ? json_text(pair->state, "home") : pair->schema.data;
    for (copy->home = 0; copy->home < session->home_count; copy->home++) {
        if (strcmp(session->homes[copy->home], schema) == 0)
            return true;
    }
    session->homes[session->home_count++] = memory_copy_text(schema);
    if (has_current_home(session, schema))
        return true;
    struct buffer sql = {0};
    if (!pair->has_schema)
        buffer_printf(&sql, "CREATE SCHEMA IF NOT EXISTS %s;", schema);
    state_add_sql(session, copy->home, "install", "", &sql);
    db_set_timeout(session->links.target, WHOLE_TABLE_MS);
    bool installed = db_script(session->links.target, sql.data, error);
    db_set_timeout(session->links.target, session->options->copy.target.timeout_ms);
    buffer_free(&sql);
    return installed || error_wrap(error, "cannot set up the mirror's own tables in schema %s", schema);
}

/* Only columns and key: a constraint or NOT NULL could reject what the table once held. */
static bool create_copy(struct pair *pair, struct error *error)
{
    struct buffer sql = {0};
    columns_match(pair);
    buffer_printf(&sql, "CREATE TABLE %s (", pair->target.name.data);
    for (const struct column *column = pair->source.columns; column->name != NULL; column++) {
        if (column->wanted != NULL) {
            follow_add_column(&sql, column);
            buffer_add_text(&sql, ", ");
        }
    }
    bool fine = true;
    for (size_t i = 0; fine && i < pair->source.key_count; i++) {
        fine = pair->source.key[i]->wanted != NULL || columns_match_key(pair, error);
        buffer_add_text(&sql, i > 0 ? ", " : "PRIMARY KEY (");
        statement_add_quoted(&sql, fine ? pair->source.key[i]->wanted : "", '"');
    }
    buffer_add_text(&sql, "))");
    fine = fine &&
           (db_script(pair->target.db, sql.data, error) ||
            error_wrap(error, "cannot create %s; first create the types that it needs, or the table itself",
                       pair->title.data));
    buffer_free(&sql);
    return fine && pair_find_target(pair, error);
}

/* In one transaction, so that a copy which the mirror made is known as that. */
static bool enlist(struct session *session, struct copy *copy, struct error *error)
{
    struct pair *pair = &copy->pair;
    bool create = pair->target.oid == 0;
    bool fine = statement_begin(pair->target.db, "", error) && (!create || create_copy(pair, error));
    if (fine) {
        struct params params = {0};
        params_int(&params, pair->target.oid);
        params_text(&params, session->topology->source);
        params_text(&params, pair->aggregate_type.data);
        params_bool(&params, create);
        params_bool(&params, pair->options->target_table != NULL);
        fine = state_execute(session, copy->home, "enlist", &params, error);
    }
    if (!statement_end(pair->target.db, fine, error))
        return false;
    if (create)
        log_info("created %s", pair->title.data);
    return !create || pair_describe_target(pair, error);
}

static bool forget(struct session *session, size_t home, bool restart, struct error *error)
{
    struct params params = {0};
    struct param *oids = params_array(&params, ARRAY_INT8);
    for (size_t i = 0; restart && i < session->copy_count; i++)
        array_add_int(oids, session->copies[i].pair.target.oid);
    /* It may delete a row of state for each row of a copy, which takes long. */
    db_set_timeout(session->links.target, WHOLE_TABLE_MS);
    bool done = state_execute(session, home, "forget", &params, error);
    db_set_timeout(session->links.target, session->options->copy.target.timeout_ms);
    return done;
}

/* Adds the text that a query on the copy returns, unless that is NULL. */
static bool ask_about(const struct session *session, const struct copy *copy, const char *file,
                      struct buffer *answer, struct error *error)
{
    struct params params = {0};
    params_int(&params, copy->pair.target.oid);
    struct rows *rows = state_query(session, copy->home, file, &params, error);
    if (rows == NULL)
        return false;
    if (rows_text(rows, 0, 0) != NULL)
        buffer_add_text(answer, rows_text(rows, 0, 0));
    rows_free(rows);
    return true;
}

static bool silence_triggers(struct session *session, const struct copy *copy, const char *statements,
                             struct error *error)
{
    struct db *db = session->links.target;
    if (strstr(session->settings.data, AS_REPLICA) != NULL)
        return true;
    if (statement_end(db, statement_begin(db, AS_REPLICA, error), error)) {
        buffer_add_text(&session->settings, AS_REPLICA);
        return true;
    }
    if (error->kind != ERROR_DENIED)
        return false;
    return error_set(
        error, ERROR_USAGE,
        "%s has triggers or rules that could change its rows, and this role may not set "
        "session_replication_role to keep them from firing. Use ENABLE ALWAYS for those that must "
        "fire, or run: %s",
        copy->pair.title.data, statements);
}

static bool check_copy(struct session *session, const struct copy *copy, struct error *error)
{
    struct buffer obstacles = {0}, triggers = {0};
    bool fine =
        ask_about(session, copy, "obstacles", &obstacles, error) &&
        (obstacles.length == 0 ||
         error_set(error, ERROR_USAGE,
                   "rows reach %s in no order across keys, so these could refuse a right row. Drop them: %s",
                   copy->pair.title.data, obstacles.data)) &&
        ask_about(session, copy, "triggers", &triggers, error) &&
        (triggers.length == 0 || silence_triggers(session, copy, triggers.data, error));
    buffer_free(&obstacles);
    buffer_free(&triggers);
    return fine;
}

static bool is_own_state(const struct session *session, const struct pair *pair)
{
    return strcmp(json_text(pair->state, "source"), session->topology->source) == 0 &&
           strcmp(json_text(pair->state, "aggregate_type"), pair->aggregate_type.data) == 0;
}

static bool open_copy(struct session *session, struct copy *copy, const cJSON *table, bool restart,
                      struct error *error)
{
    struct pair *pair = &copy->pair;
    if (!pair_open(pair, &session->options->copy, &session->links, table, error))
        return false;
    for (const struct copy *other = session->copies; other < copy; other++) {
        if (other->pair.target.oid == pair->target.oid)
            return error_set(
                error, ERROR_USAGE,
                "%s is the copy of %s, and so cannot be that of %s. Rename it; the mirror follows",
                pair->title.data, other->pair.aggregate_type.data, pair->aggregate_type.data);
    }
    if (pair->state != NULL && !restart && !is_own_state(session, pair))
        return error_set(
            error, ERROR_USAGE,
            "%s is a copy of %s from source %s. To fill it from %s instead, empty it and start once "
            "with --restart",
            pair->title.data, json_text(pair->state, "aggregate_type"), json_text(pair->state, "source"),
            pair->aggregate_type.data);
    return enter_home(session, copy, error) &&
           ((pair->state != NULL && !restart) || enlist(session, copy, error));
}

bool state_open(struct session *session, bool restart, struct error *error)
{
    size_t count = (size_t)cJSON_GetArraySize(session->links.tables);
    session->copies = memory_zeroed(count, sizeof *session->copies);
    session->homes = memory_zeroed(count, sizeof *session->homes);
    buffer_add_text(&session->settings, BY_KEY);
    const cJSON *table;
    cJSON_ArrayForEach (table, session->links.tables) {
        if (!open_copy(session, &session->copies[session->copy_count++], table, restart, error))
            return false;
    }
    for (size_t home = 0; home < session->home_count; home++) {
        if (!forget(session, home, restart, error))
            return false;
    }
    bool fine = links_read_states(&session->links, error);
    for (struct copy *copy = session->copies; fine && copy < session->copies + count; copy++) {
        fine = pair_find_target(&copy->pair, error) &&
               (copy->pair.state != NULL ||
                error_set(error, ERROR_UNAVAILABLE, "%s is gone", copy->pair.title.data));
        if (!fine)
            break;
        copy->id = json_int(copy->pair.state, "id");
        session->team = (int64_t)(message_digest(json_text(copy->pair.state, "copy"), session->team) >> 1);
    }
    for (size_t i = 0; fine && i < count; i++)
        fine = check_copy(session, &session->copies[i], error);
    return fine;
}
