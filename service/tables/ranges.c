/* Narrows a comparison down by ranges of the key. Both databases count and checksum the same range at
 * the same time, and only a range that differs is cut smaller, and at last listed. */
#include "comparison.h"

#include "outboxd/base/clock.h"
#include "outboxd/base/log.h"
#include "outboxd/base/memory.h"
#include "statement.h"

#include <inttypes.h>

enum {
    /* Small, since one row that is still on its way to the copy has its whole range read again. */
    RANGE_ROWS = 16000,
    RANGE_PARTS = 8,
    LISTED_ROWS = 2048,
    PROGRESS_MS = 5000,
};

/* A copy that was just filled has no statistics, and would have each open range scan the whole table.
 * Parallel workers take as long to start as a range takes to read. */
#define BY_INDEX                                                                                             \
    CATALOG_ONLY "SET LOCAL enable_seqscan = off; SET LOCAL enable_sort = off;"                              \
                 "SET LOCAL max_parallel_workers_per_gather = 0;"

/* Replaces `next` by the key that lies `step` rows into the range on one side; empty if there is none. */
static bool find_cut(const struct comparison *comparison, int side, const char *within, int64_t step,
                     struct buffer *next, struct error *error)
{
    const char *order = comparison->key_order.data;
    struct buffer sql = {0};
    buffer_printf(&sql,
                  "SELECT %s FROM (SELECT %s FROM %s r WHERE %s ORDER BY %s OFFSET %" PRId64 " LIMIT 1) r",
                  comparison->key_text.data, order, comparison->sides[side]->name.data, within, order, step);
    struct rows *rows = statement_run(comparison->sides[side]->db, BY_INDEX, sql.data, NULL, error);
    buffer_free(&sql);
    if (rows == NULL)
        return false;
    buffer_clear(next);
    buffer_add_text(next, rows_count(rows) > 0 ? rows_text(rows, 0, 0) : "");
    rows_free(rows);
    return true;
}

static bool compare_parts(struct comparison *comparison, const char *low, const char *high, int side,
                          int64_t step, int64_t totals[SIDES], struct error *error);

/* Adds the range's rows to `totals`, unless that is NULL. */
static bool compare_range(struct comparison *comparison, const char *low, const char *high,
                          int64_t totals[SIDES], struct error *error)
{
    struct buffer within = {0}, columns = {0};
    struct rows *answers[SIDES];
    int64_t counts[SIDES] = {0};
    const struct side *source = &comparison->pair.source;
    if (!store_key_range_sql(store_on_db(source->db), source->oid, low, high, &within, error))
        return false;
    buffer_printf(&columns, "count(*), coalesce(sum(%s), 0)", comparison->row_hash.data);
    bool fine = comparison_ask(comparison, &columns, within.data, answers, error);
    for (int side = 0; fine && side < SIDES; side++) {
        counts[side] = rows_int(answers[side], 0, 0);
        if (totals != NULL)
            totals[side] += counts[side];
    }
    bool differs = fine && (counts[SOURCE] != counts[TARGET] ||
                            strcmp(rows_text(answers[SOURCE], 0, 1), rows_text(answers[TARGET], 0, 1)) != 0);
    comparison_free_answers(answers);
    if (differs) {
        int fuller = counts[TARGET] > counts[SOURCE] ? TARGET : SOURCE;
        int64_t step = MIN_OF(MAX_OF(counts[fuller] / RANGE_PARTS + 1, LISTED_ROWS / 2), RANGE_ROWS);
        fine = counts[fuller] <= LISTED_ROWS
                   ? comparison_list(comparison, within.data, error)
                   : compare_parts(comparison, low, high, fuller, step, NULL, error);
    }
    buffer_free(&within);
    return fine;
}

/* Cuts a range into parts of `step` rows of one side, and compares each. */
static bool compare_parts(struct comparison *comparison, const char *low, const char *high, int side,
                          int64_t step, int64_t totals[SIDES], struct error *error)
{
    const struct side *source = &comparison->pair.source;
    struct buffer from = {0}, next = {0}, within = {0};
    int64_t report_ms = clock_now_ms() + PROGRESS_MS;
    buffer_add_text(&from, low);
    bool fine;
    do {
        fine = store_key_range_sql(store_on_db(source->db), source->oid, from.data, high, &within, error) &&
               find_cut(comparison, side, within.data, step, &next, error) &&
               compare_range(comparison, from.data, next.length > 0 ? next.data : high, totals, error);
        if (totals != NULL && clock_now_ms() >= report_ms) {
            report_ms = clock_now_ms() + PROGRESS_MS;
            log_info("%s: compared %" PRId64 " rows", comparison->pair.aggregate_type, totals[SOURCE]);
        }
        buffer_clear(&from);
        buffer_add_text(&from, buffer_text(&next));
    } while (fine && next.length > 0);
    buffer_free(&from);
    buffer_free(&next);
    buffer_free(&within);
    return fine;
}

bool ranges_compare(struct comparison *comparison, struct error *error)
{
    comparison->settings = BY_INDEX;
    return compare_parts(comparison, "", "", SOURCE, RANGE_ROWS, comparison->rows, error);
}
