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

/* A bound is a key, as a JSON array of its columns' text forms, or NULL for none. */

static void add_side(struct buffer *out, const struct column *key, const cJSON *part)
{
    if (part == NULL)
        buffer_printf(out, "r.%s", key->quoted);
    else
        statement_add_quoted(out, part->valuestring, '\'');
    buffer_printf(out, "::%s", key->type);
}

static void add_test(struct buffer *out, const struct column *key, const char *sign, const cJSON *part)
{
    add_side(out, key, NULL);
    buffer_printf(out, " OPERATOR(%s.%s) ", key->operators, sign);
    add_side(out, key, part);
}

/* Compares the key's columns from `first` on with the parts from `part` on. */
static void add_bound(struct buffer *out, const struct side *source, size_t first, const cJSON *part,
                      bool is_low)
{
    struct column *const *key = source->key + first;
    size_t count = source->key_count - first, alike = 0;
    while (alike < count && strcmp(key[alike]->operators, key[0]->operators) == 0)
        alike++;
    if (alike < count) {
        /* A comparison of rows takes all its operators from one schema. */
        add_test(out, key[0], is_low ? ">=" : "<=", part);
        buffer_add_text(out, " AND (");
        add_test(out, key[0], is_low ? ">" : "<", part);
        buffer_add_text(out, " OR ");
        add_bound(out, source, first + 1, part->next, is_low);
    } else {
        for (size_t i = 0; i < count; i++) {
            buffer_add_text(out, i > 0 ? ", " : "(");
            add_side(out, key[i], NULL);
        }
        buffer_printf(out, ") OPERATOR(%s.%s) ", key[0]->operators, is_low ? ">=" : "<");
        for (size_t i = 0; i < count; i++, part = part->next) {
            buffer_add_text(out, i > 0 ? ", " : "(");
            add_side(out, key[i], part);
        }
    }
    buffer_add_text(out, ")");
}

/* Replaces `out` by SQL for low <= key < high. Columns on which both bounds agree become equalities, since an
 * index scan ends early only on those. */
static void write_range(struct buffer *out, const struct side *source, const cJSON *low, const cJSON *high)
{
    const cJSON *from = low != NULL ? low->child : NULL, *to = high != NULL ? high->child : NULL;
    size_t same = 0;
    buffer_clear(out);
    buffer_add_text(out, "true");
    for (; from != NULL && to != NULL && same + 1 < source->key_count && cJSON_Compare(from, to, true);
         same++) {
        buffer_add_text(out, " AND ");
        add_test(out, source->key[same], "=", from);
        from = from->next;
        to = to->next;
    }
    if (from != NULL) {
        buffer_add_text(out, " AND ");
        add_bound(out, source, same, from, true);
    }
    if (to != NULL) {
        buffer_add_text(out, " AND ");
        add_bound(out, source, same, to, false);
    }
}

/* *next is the key that lies `step` rows into the range on one side, or NULL if there is none. */
static bool find_cut(const struct comparison *comparison, int side, const char *within, int64_t step,
                     cJSON **next, struct error *error)
{
    const char *order = comparison->key_order.data;
    struct buffer sql = {0};
    buffer_printf(&sql,
                  "SELECT to_json(%s) FROM (SELECT %s FROM %s r WHERE %s ORDER BY %s OFFSET %" PRId64
                  " LIMIT 1) r",
                  comparison->key_text.data, order, comparison->from[side].data, within, order, step);
    struct rows *rows = statement_run(comparison->sides[side]->db, BY_INDEX, sql.data, NULL, error);
    buffer_free(&sql);
    if (rows == NULL)
        return false;
    *next = rows_count(rows) > 0 ? rows_json(rows, 0, 0) : NULL;
    rows_free(rows);
    return true;
}

static bool compare_parts(struct comparison *comparison, const cJSON *low, const cJSON *high, int side,
                          int64_t step, int64_t totals[SIDES], struct error *error);

/* Adds the range's rows to `totals`, unless that is NULL. */
static bool compare_range(struct comparison *comparison, const cJSON *low, const cJSON *high,
                          int64_t totals[SIDES], struct error *error)
{
    struct buffer within = {0}, columns = {0};
    struct rows *answers[SIDES];
    int64_t counts[SIDES] = {0};
    write_range(&within, &comparison->pair->source, low, high);
    buffer_add_text(&columns, "count(*), coalesce(sum(r." ROW_HASH "), 0)");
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
static bool compare_parts(struct comparison *comparison, const cJSON *low, const cJSON *high, int side,
                          int64_t step, int64_t totals[SIDES], struct error *error)
{
    struct buffer within = {0};
    int64_t report_ms = clock_now_ms() + PROGRESS_MS;
    cJSON *from = cJSON_Duplicate(low, true);
    bool fine;
    do {
        cJSON *next = NULL;
        write_range(&within, &comparison->pair->source, from, high);
        fine = find_cut(comparison, side, within.data, step, &next, error) &&
               compare_range(comparison, from, next != NULL ? next : high, totals, error);
        if (totals != NULL && clock_now_ms() >= report_ms) {
            report_ms = clock_now_ms() + PROGRESS_MS;
            log_info("%s: compared %" PRId64 " rows", comparison->pair->aggregate_type.data, totals[SOURCE]);
        }
        cJSON_Delete(from);
        from = next;
    } while (fine && from != NULL);
    cJSON_Delete(from);
    buffer_free(&within);
    return fine;
}

bool ranges_compare(struct comparison *comparison, struct error *error)
{
    comparison->settings = BY_INDEX;
    return compare_parts(comparison, NULL, NULL, SOURCE, RANGE_ROWS, comparison->rows, error);
}
