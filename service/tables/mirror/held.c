/* Changes that wait in the target for the rest of their transaction, or for an earlier one. They may be far
 * more than memory holds, so they are ordered there, and come back a batch at a time. */
#include "../statement.h"
#include "outboxd/base/memory.h"
#include "session.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    /* Statements on all that is held get --database-timeout for each so many changes. */
    CHANGES_PER_TIMEOUT = 50000,
    CHANGE_OVERHEAD_BYTES = 400,
};

/* The columns of outboxd_mirror_held. */
enum {
    SEQ,
    TX_EVENTS,
    STREAM_SEQ,
    STORED_US,
    EPOCH,
    MIRROR,
    KIND,
    AGGREGATE_ID,
    TX,
    FIRST_PART,
    HELD_COLUMNS = FIRST_PART + PARTS,
};

static void allow_time(const struct session *session, int64_t changes)
{
    db_set_timeout(session->links.target,
                   session->options->copy.target.timeout_ms * (1 + changes / CHANGES_PER_TIMEOUT));
}

/* Runs link.sql on the changes that this file gives. */
static bool link_changes(struct session *session, size_t home, const char *file, struct params *params,
                         struct error *error)
{
    struct buffer fresh = {0}, sql = {0};
    int64_t count = 0;
    state_add_sql(session, home, file, "", &fresh);
    state_add_sql(session, home, "link", fresh.data, &sql);
    bool fine = db_query_int(session->links.target, sql.data, params, &count, error);
    session->holding.changes += count;
    buffer_free(&fresh);
    buffer_free(&sql);
    return fine;
}

static bool store_in_home(struct session *session, size_t home, const struct batch *batch,
                          struct error *error)
{
    static const enum array_type types[FIRST_PART] = {ARRAY_INT8, ARRAY_INT8, ARRAY_INT8,
                                                      ARRAY_INT8, ARRAY_INT4, ARRAY_INT4,
                                                      ARRAY_INT2, ARRAY_TEXT, ARRAY_TEXT};
    struct params params = {0};
    params_int(&params, session->team);
    for (size_t i = 0; i < HELD_COLUMNS; i++)
        params_array(&params, i < FIRST_PART ? types[i] : ARRAY_BYTEA);
    struct param *arrays = params.item + 1;
    bool any = false;
    for (const struct change *change = batch->changes; change < batch->changes + batch->count; change++) {
        if (!change->held || change->repeated || session->copies[change->copy].home != home)
            continue;
        any = true;
        array_add_int(&arrays[SEQ], change->seq);
        array_add_int(&arrays[TX_EVENTS], change->tx_size);
        array_add_int(&arrays[STREAM_SEQ], change->stream_seq);
        array_add_int(&arrays[STORED_US], change->stored_us);
        array_add_int(&arrays[EPOCH], change->epoch);
        array_add_int(&arrays[MIRROR], session->copies[change->copy].id);
        array_add_int(&arrays[KIND], change->kind);
        array_add_bytes(&arrays[AGGREGATE_ID], change->id, strlen(change->id));
        array_add_bytes(&arrays[TX], change->tx, strlen(change->tx));
        for (enum change_part part = 0; part < PARTS; part++)
            array_add_bytes(&arrays[FIRST_PART + part], change_part(change, part).start,
                            change->lengths[part]);
    }
    bool fine = !any || link_changes(session, home, "hold", &params, error);
    params_free(&params);
    return fine;
}

bool held_store(struct session *session, const struct batch *batch, struct error *error)
{
    bool fine = true;
    for (size_t home = 0; fine && home < session->home_count; home++)
        fine = store_in_home(session, home, batch, error);
    return fine;
}

static struct slice slice_of(const struct rows *rows, int row, int column)
{
    const char *start = rows_text(rows, row, column);
    return (struct slice){start, start + rows_length(rows, row, column)};
}

static int place_of(const struct session *session, size_t home, int64_t id)
{
    size_t place = 0;
    while (session->copies[place].home != home || session->copies[place].id != id)
        REQUIRE(++place < session->copy_count);
    return (int)place;
}

static bool apply_page(struct session *session, struct batch *page, struct error *error)
{
    batch_sort(page);
    for (const struct change *change = page->changes; change < page->changes + page->count; change++) {
        /* Another mirror has stored it since this one began. */
        if (shapes_find(&session->copies[change->copy], change_part(change, PART_SHAPE)) == NULL)
            return error_set(error, ERROR_UNAVAILABLE, "another mirror is writing to the same copies");
    }
    bool fine = apply_changes(session, page, error) && report_if_due(session, error);
    batch_clear(page);
    return fine;
}

static bool take_rows(struct session *session, size_t home, const struct rows *rows, struct batch *page,
                      struct error *error)
{
    for (int row = 0; row < rows_count(rows); row++) {
        struct slice parts[PARTS];
        for (int part = 0; part < PARTS; part++)
            parts[part] = slice_of(rows, row, FIRST_PART + part);
        struct change *change = batch_add(page, rows_text(rows, row, AGGREGATE_ID), parts);
        change->copy = place_of(session, home, rows_int(rows, row, MIRROR));
        change->kind = (enum change_kind)rows_int(rows, row, KIND);
        change->epoch = (int)rows_int(rows, row, EPOCH);
        change->seq = rows_int(rows, row, SEQ);
        change->stream_seq = rows_int(rows, row, STREAM_SEQ);
        if (batch_is_full(page) && !apply_page(session, page, error))
            return false;
    }
    return true;
}

static bool on_home(const struct session *session, size_t home, const char *file, struct error *error)
{
    struct params params = {0};
    state_add_team(session, home, &params);
    return state_execute(session, home, file, &params, error);
}

static bool apply_due(struct session *session, size_t home, int64_t largest_bytes, struct error *error)
{
    struct db *db = session->links.target;
    int64_t most = MAX_OF(BATCH_BYTES / (largest_bytes + CHANGE_OVERHEAD_BYTES), 1);
    char fetch[48];
    snprintf(fetch, sizeof fetch, "FETCH %" PRId64 " FROM due", most);
    struct batch page = {0};
    bool fine = on_home(session, home, "due", error);
    for (bool more = true; fine && more;) {
        struct rows *rows = db_query(db, fetch, NULL, DB_BINARY, error);
        fine = rows != NULL && take_rows(session, home, rows, &page, error);
        more = fine && rows_count(rows) == most;
        rows_free(rows);
    }
    fine = fine && apply_page(session, &page, error) && db_script(db, "CLOSE due", error) &&
           on_home(session, home, "drop_due", error);
    batch_free(&page);
    return fine;
}

static bool unlink_due(struct session *session, struct error *error)
{
    struct params params = {0};
    params_int(&params, session->team);
    struct rows *rows = state_query(session, 0, "unlink", &params, error);
    if (rows == NULL)
        return false;
    session->holding.changes -= rows_int(rows, 0, 0);
    rows_free(rows);
    return true;
}

bool held_release(struct session *session, struct params *params, struct error *error)
{
    allow_time(session, session->holding.changes);
    struct rows *due = state_query(session, 0, "release", params, error);
    bool fine = due != NULL;
    if (fine && rows_int(due, 0, 0) > 0) {
        for (size_t home = 0; fine && home < session->home_count; home++)
            fine = apply_due(session, home, rows_int(due, 0, 1), error);
        fine = fine && unlink_due(session, error);
    }
    rows_free(due);
    allow_time(session, 0);
    return fine;
}

static bool learn_shapes(struct session *session, size_t home, struct error *error)
{
    struct buffer sql = {0};
    struct params params = {0};
    state_add_sql(session, home, "held_shapes", "", &sql);
    state_add_team(session, home, &params);
    db_set_timeout(session->links.target, WHOLE_TABLE_MS);
    struct rows *rows = db_query(session->links.target, sql.data, &params, DB_BINARY, error);
    buffer_free(&sql);
    bool fine = rows != NULL;
    for (int row = 0; fine && row < rows_count(rows); row++)
        fine = shapes_learn(&session->copies[place_of(session, home, rows_int(rows, row, 0))],
                            slice_of(rows, row, 1), error);
    rows_free(rows);
    return fine;
}

/* The cursors' rows are locked first, so that no other mirror holds or releases anything meanwhile. */
static bool join_team(struct session *session, struct error *error)
{
    struct db *db = session->links.target;
    bool fine = statement_begin(db, session->settings.data, error);
    for (size_t home = 0; fine && home < session->home_count; home++)
        fine = on_home(session, home, "join_team", error);
    db_set_timeout(db, WHOLE_TABLE_MS);
    for (size_t home = 0; fine && home < session->home_count; home++)
        fine = on_home(session, home, "unlink_all", error);
    for (size_t home = 0; fine && home < session->home_count; home++) {
        struct params params = {0};
        state_add_team(session, home, &params);
        fine = link_changes(session, home, "recall", &params, error);
    }
    return statement_end(db, fine, error);
}

bool held_recall(struct session *session, struct error *error)
{
    bool fine = join_team(session, error);
    session->holding.unresolved = session->holding.changes > 0;
    for (size_t home = 0; fine && session->holding.changes > 0 && home < session->home_count; home++)
        fine = learn_shapes(session, home, error);
    allow_time(session, 0);
    return fine && held_count(session, error);
}

bool held_count(struct session *session, struct error *error)
{
    struct holding *holding = &session->holding;
    holding->transactions = holding->oldest_us = 0;
    if (holding->changes == 0)
        return true;
    struct params params = {0};
    params_int(&params, session->team);
    struct rows *rows = state_query(session, 0, "held_summary", &params, error);
    if (rows == NULL)
        return false;
    holding->transactions = rows_int(rows, 0, 0);
    holding->oldest_us = rows_int(rows, 0, 1);
    if (holding->transactions == 0)
        holding->changes = 0;
    rows_free(rows);
    return true;
}
