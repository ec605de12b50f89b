/* Decides what a batch may show. A transaction goes once it is whole, and every transaction that changed one
 * of its rows before it goes too. A row's events come in order, so those earlier ones have all been seen, at
 * least in part.
 *
 * It is whole when as many events have come as ce-txsize says. That count is never reached if some went to
 * another stream, were removed from this one, or came before a replay. So about the others the outbox is
 * asked whether an event of the mirrored tables is still to come.
 *
 * What cannot go is held in the target, in the transaction that moves the cursors. */
#include "../statement.h"
#include "outboxd/base/clock.h"
#include "outboxd/base/log.h"
#include "outboxd/base/memory.h"
#include "session.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    /* Open transactions that are asked about in one step, besides those of the batch. */
    ASKED_MAX = 2000,
};

/* A blocker that tells nothing yet. 0 is none: the transaction is whole. */
#define BLOCKER_UNKNOWN INT64_MAX

struct transaction {
    const char *tx;
    struct change **changes; /* those in the batch */
    size_t count;
    int64_t blocker;
    bool stored; /* it has held changes, or will have */
    bool changed;
};

struct settling {
    struct session *session;
    struct batch *batch;
    struct change **by_tx;
    /* First those that have a copy's change in the batch, sorted; then open ones that are only held. */
    struct transaction *transactions;
    size_t in_batch, count;
    struct rows *found; /* owns the others' tx */
};

static int compare_by_tx(const void *left, const void *right)
{
    const struct change *a = *(struct change *const *)left, *b = *(struct change *const *)right;
    int order = strcmp(a->tx, b->tx);
    order = order != 0 ? order : memcmp(a->event_id, b->event_id, UUID_BYTES);
    return order != 0 ? order : (a > b) - (a < b);
}

static int compare_transactions(const void *left, const void *right)
{
    return strcmp(((const struct transaction *)left)->tx, ((const struct transaction *)right)->tx);
}

static struct transaction *find(const struct settling *settling, const char *tx)
{
    return bsearch(&(struct transaction){.tx = tx}, settling->transactions, settling->in_batch,
                   sizeof *settling->transactions, compare_transactions);
}

static void group(struct settling *settling)
{
    size_t count = settling->batch->count;
    struct change **by_tx = settling->by_tx = memory_zeroed(count + 1, sizeof(struct change *));
    settling->transactions = memory_zeroed(count + ASKED_MAX, sizeof *settling->transactions);
    for (size_t i = 0; i < count; i++)
        by_tx[i] = &settling->batch->changes[i];
    qsort((void *)by_tx, count, sizeof(struct change *), compare_by_tx);
    for (size_t first = 0, end = 0; first < count; first = end) {
        int64_t events = 0;
        bool mirrored = false;
        for (; end < count && strcmp(by_tx[end]->tx, by_tx[first]->tx) == 0; end++) {
            events += end == first || memcmp(by_tx[end]->event_id, by_tx[end - 1]->event_id, UUID_BYTES) != 0;
            mirrored = mirrored || by_tx[end]->copy != NO_COPY;
        }
        if (mirrored)
            settling->transactions[settling->in_batch++] =
                (struct transaction){.tx = by_tx[first]->tx,
                                     .changes = by_tx + first,
                                     .count = end - first,
                                     .blocker = events >= by_tx[first]->tx_size ? 0 : BLOCKER_UNKNOWN};
    }
    settling->count = settling->in_batch;
}

static bool find_held_rows(const struct settling *settling, size_t home, struct error *error)
{
    const struct batch *batch = settling->batch;
    struct params params = {0};
    struct param *mirrors = params_array(&params, ARRAY_INT4), *ids = params_array(&params, ARRAY_TEXT);
    struct param *places = params_array(&params, ARRAY_INT4);
    for (size_t i = 0; i < batch->count; i++) {
        const struct change *change = &batch->changes[i];
        if (change->copy != NO_COPY && settling->session->copies[change->copy].home == home) {
            array_add_int(mirrors, settling->session->copies[change->copy].id);
            array_add_bytes(ids, change->id, strlen(change->id));
            array_add_int(places, (int64_t)i);
        }
    }
    struct rows *rows = state_query(settling->session, home, "held_rows", &params, error);
    if (rows == NULL)
        return false;
    for (int row = 0; row < rows_count(rows); row++) {
        size_t place = (size_t)rows_int(rows, row, 0);
        REQUIRE(place < batch->count);
        find(settling, batch->changes[place].tx)->stored = true;
    }
    rows_free(rows);
    return true;
}

/* Learns which of the batch's transactions are held in part, and takes the next open ones in turn. */
static bool find_held_transactions(struct settling *settling, struct error *error)
{
    struct holding *holding = &settling->session->holding;
    struct params params = {0};
    params_int(&params, settling->session->team);
    struct param *txs = params_array(&params, ARRAY_TEXT);
    for (const struct transaction *each = settling->transactions;
         each < settling->transactions + settling->in_batch; each++) {
        if (each->changes[0]->tx_size > 1)
            array_add_bytes(txs, each->tx, strlen(each->tx));
    }
    params_text(&params, holding->asked);
    params_int(&params, ASKED_MAX);
    struct rows *rows = settling->found =
        state_query(settling->session, 0, "held_transactions", &params, error);
    int in_turn = 0;
    for (int row = 0; rows != NULL && row < rows_count(rows); row++) {
        const char *tx = rows_text(rows, row, 0);
        int64_t blocker = !rows_bool(rows, row, 2)          ? 0
                          : rows_text(rows, row, 1) == NULL ? BLOCKER_UNKNOWN
                                                            : rows_int(rows, row, 1);
        struct transaction *own = find(settling, tx);
        if (own == NULL)
            *(own = &settling->transactions[settling->count++]) =
                (struct transaction){.tx = tx, .blocker = blocker};
        own->stored = true;
        own->blocker = MIN_OF(own->blocker, blocker);
        if (!rows_bool(rows, row, 3) && ++in_turn == ASKED_MAX)
            snprintf(holding->asked, sizeof holding->asked, "%s", tx);
    }
    if (in_turn < ASKED_MAX)
        holding->asked[0] = '\0';
    return rows != NULL;
}

static bool look_at_held(struct settling *settling, struct error *error)
{
    const struct session *session = settling->session;
    struct db *db = session->links.target;
    if (session->holding.changes == 0)
        return true;
    bool fine = statement_begin(db, session->settings.data, error) && find_held_transactions(settling, error);
    for (size_t home = 0; fine && settling->in_batch > 0 && home < session->home_count; home++)
        fine = find_held_rows(settling, home, error);
    return statement_end(db, fine, error);
}

static void note_parked(struct holding *holding, const char *tx, const char *event)
{
    if (holding->parked_this_round.length > 0)
        return;
    buffer_printf(&holding->parked_this_round, "transaction %s waits for the parked event %s", tx, event);
    if (strcmp(holding->parked_this_round.data, buffer_text(&holding->parked)) != 0)
        log_warn("%s, and so does what changed its rows later. See `outboxd status`",
                 holding->parked_this_round.data);
    buffer_clear(&holding->parked);
    buffer_add_text(&holding->parked, holding->parked_this_round.data);
}

static struct rows *ask_about(const struct settling *settling, const struct transaction *open, size_t count,
                              struct error *error)
{
    const struct session *session = settling->session;
    struct store_position *positions = memory_zeroed(session->copy_count, sizeof *positions);
    bool caught_up = true;
    for (size_t i = 0; i < session->copy_count; i++) {
        const struct reach *reach = &settling->batch->reaches[session->copies[i].feed];
        positions[i] = state_position(session, &session->copies[i], reach->stream_seq);
        caught_up = caught_up && reach->at_end;
    }
    struct rows *rows = store_mirror_blockers(store_on_db(session->links.outbox), positions,
                                              session->copy_count, STORE_COLUMN(open, count, tx),
                                              STORE_COLUMN(open, count, blocker), caught_up, error);
    free(positions);
    REQUIRE(rows == NULL || (size_t)rows_count(rows) == count);
    return rows;
}

static bool ask_outbox(struct settling *settling, struct error *error)
{
    struct holding *holding = &settling->session->holding;
    struct transaction *open = memory_zeroed(settling->count + 1, sizeof *open);
    size_t count = 0;
    for (size_t i = 0; i < settling->count; i++) {
        if (settling->transactions[i].blocker != 0)
            open[count++] = settling->transactions[i];
    }
    struct rows *rows = count > 0 ? ask_about(settling, open, count, error) : NULL;
    free(open);
    if (count > 0 && rows == NULL)
        return false;
    int row = 0;
    for (struct transaction *each = settling->transactions; each < settling->transactions + settling->count;
         each++) {
        if (each->blocker == 0)
            continue;
        each->changed = each->blocker != rows_int(rows, row, 0);
        each->blocker = rows_int(rows, row, 0);
        each->stored = each->stored || each->blocker != 0;
        if (each->changed)
            holding->progressed_ms = clock_now_ms();
        if (rows_text(rows, row, 1) != NULL)
            note_parked(holding, each->tx, rows_text(rows, row, 1));
        row++;
    }
    rows_free(rows);
    if (holding->asked[0] == '\0') {
        if (holding->parked_this_round.length == 0)
            buffer_clear(&holding->parked);
        buffer_clear(&holding->parked_this_round);
    }
    return true;
}

/* Holds the changes of stored transactions, and of all that follow one of them in a row. Returns whether any.
 */
static bool spread(const struct settling *settling)
{
    const struct change *end = settling->batch->changes + settling->batch->count;
    size_t *stack = memory_zeroed(settling->in_batch + 1, sizeof *stack), depth = 0;
    for (size_t i = 0; i < settling->in_batch; i++) {
        if (settling->transactions[i].stored)
            stack[depth++] = i;
    }
    bool any = depth > 0;
    while (depth > 0) {
        struct transaction *own = &settling->transactions[stack[--depth]];
        own->changed = true;
        for (size_t i = 0; i < own->count; i++) {
            struct change *change = own->changes[i];
            if (change->copy == NO_COPY)
                continue;
            change->held = true;
            /* Of two deliveries of an event, the later is stored: it may be the marker of an erasure. */
            change->repeated = i + 1 < own->count && own->changes[i + 1]->copy != NO_COPY &&
                               memcmp(own->changes[i + 1]->event_id, change->event_id, UUID_BYTES) == 0;
            struct transaction *next = change + 1 < end && change_is_same_row(change, change + 1)
                                           ? find(settling, change[1].tx)
                                           : NULL;
            if (next != NULL && !next->stored) {
                next->stored = true;
                stack[depth++] = (size_t)(next - settling->transactions);
            }
        }
    }
    free(stack);
    return any;
}

static bool is_news(const struct transaction *transaction)
{
    return transaction->stored && transaction->changed;
}

static bool release(const struct settling *settling, struct error *error)
{
    struct session *session = settling->session;
    struct params judged = {0}, changed = {0};
    params_int(&judged, session->team);
    params_int(&changed, session->team);
    struct param *txs = params_array(&judged, ARRAY_TEXT), *blockers = params_array(&judged, ARRAY_INT8);
    struct param *seeds = params_array(&changed, ARRAY_TEXT);
    for (const struct transaction *each = settling->transactions;
         each < settling->transactions + settling->count; each++) {
        if (is_news(each)) {
            array_add_bytes(txs, each->tx, strlen(each->tx));
            array_add_int(blockers, each->blocker);
            array_add_bytes(seeds, each->tx, strlen(each->tx));
        }
    }
    params_bool(&changed, session->holding.unresolved);
    session->holding.unresolved = false;
    bool fine = state_execute(session, 0, "judge", &judged, error) && held_release(session, &changed, error);
    params_free(&changed);
    return fine;
}

static bool moves_a_cursor(const struct session *session, const struct batch *batch, bool save_all)
{
    for (size_t i = 0; i < (save_all ? session->copy_count : 1); i++) {
        if (batch->reaches[session->copies[i].feed].stream_seq > session->copies[i].saved_seq)
            return true;
    }
    return false;
}

static bool commit(struct settling *settling, bool save_all, struct error *error)
{
    struct session *session = settling->session;
    const struct batch *batch = settling->batch;
    struct db *db = session->links.target;
    bool holds = spread(settling), releases = session->holding.unresolved;
    for (size_t i = 0; i < settling->count; i++)
        releases = releases || is_news(&settling->transactions[i]);
    if (!releases && settling->in_batch == 0 && !moves_a_cursor(session, batch, save_all))
        return true;
    /* What goes at once is older than what is held of the same row, so it is written first. */
    bool fine = statement_begin(db, session->settings.data, error) &&
                state_move(session, batch, save_all, error) && apply_changes(session, batch, error) &&
                (!holds || held_store(session, batch, error)) && (!releases || release(settling, error));
    return statement_end(db, fine, error);
}

static void count_in(struct session *session, const struct batch *batch)
{
    for (size_t i = 0; i < batch->count; i++) {
        if (batch->changes[i].copy != NO_COPY && batch->changes[i].kind != CHANGE_BLANK)
            session->copies[batch->changes[i].copy].tally->events++;
    }
    for (struct copy *copy = session->copies; copy < session->copies + session->copy_count; copy++) {
        copy->tally->stream_seq = copy->saved_seq;
        copy->tally->applied += copy->applying;
        copy->applying = 0;
    }
    for (size_t i = 0; i < session->feed_count; i++)
        session->feeds[i].applied = batch->reaches[i];
}

bool settle_batch(struct session *session, struct batch *batch, bool save_all, struct error *error)
{
    for (const struct change *change = batch->changes; change < batch->changes + batch->count; change++) {
        if (change->copy != NO_COPY &&
            !shapes_learn(&session->copies[change->copy], change_part(change, PART_SHAPE), error))
            return false;
    }
    struct settling settling = {.session = session, .batch = batch};
    group(&settling);
    bool fine =
        look_at_held(&settling, error) && ask_outbox(&settling, error) && commit(&settling, save_all, error);
    if (fine)
        count_in(session, batch);
    free((void *)settling.by_tx);
    free(settling.transactions);
    rows_free(settling.found);
    return fine;
}
