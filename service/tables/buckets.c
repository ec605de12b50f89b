/* Narrows a comparison down by the keys' hashes. Where the two sides may sort keys differently, no index
 * serves a range that both agree on, so one pass over each table sums all buckets. */
#include "comparison.h"

#include "outboxd/base/memory.h"
#include "statement.h"

#include <stdlib.h>

enum {
    BUCKETS = 1 << 16,
    /* Roughly the memory that one side's list may take, and what a row takes besides its key. */
    LISTED_BYTES = 8 << 20,
    LISTED_ROW_BYTES = 96,
};

/* For each bucket: 0 if both sides agree, else about the memory that its list takes. The caller frees it. */
static int64_t *weigh_buckets(struct comparison *comparison, struct error *error)
{
    struct buffer columns = {0};
    struct rows *answers[SIDES];
    buffer_printf(&columns, "%s & %d, count(*), sum(r." ROW_HASH "), sum(%s)", comparison->key_hash.data,
                  BUCKETS - 1, comparison->key_bytes.data);
    if (!comparison_ask(comparison, &columns, "true GROUP BY 1", answers, error)) {
        comparison_free_answers(answers);
        return NULL;
    }
    int64_t *weights = memory_zeroed(BUCKETS, sizeof *weights);
    const char **sums = memory_zeroed(BUCKETS, sizeof *sums);
    for (int side = 0; side < SIDES; side++) {
        for (int row = 0; row < rows_count(answers[side]); row++) {
            size_t bucket = (size_t)rows_int(answers[side], row, 0) % BUCKETS;
            int64_t count = rows_int(answers[side], row, 1);
            const char *sum = rows_text(answers[side], row, 2);
            int64_t weight = count * LISTED_ROW_BYTES + rows_int(answers[side], row, 3);
            bool same = sums[bucket] != NULL && strcmp(sums[bucket], sum) == 0;
            weights[bucket] = same ? 0 : MAX_OF(weights[bucket], weight);
            sums[bucket] = sum;
            comparison->rows[side] += count;
        }
    }
    free((void *)sums);
    comparison_free_answers(answers);
    return weights;
}

bool buckets_compare(struct comparison *comparison, struct error *error)
{
    comparison->settings = CATALOG_ONLY "SET LOCAL enable_sort = off;";
    db_set_timeout(comparison->pair->source.db, WHOLE_TABLE_MS);
    db_set_timeout(comparison->pair->target.db, WHOLE_TABLE_MS);
    int64_t *weights = weigh_buckets(comparison, error);
    struct buffer within = {0};
    int64_t bytes = 0;
    bool fine = weights != NULL;
    for (int bucket = 0; fine && bucket < BUCKETS; bucket++) {
        if (weights[bucket] > 0 && bytes == 0)
            buffer_printf(&within, "(%s & %d) = ANY ('{%d", comparison->key_hash.data, BUCKETS - 1, bucket);
        else if (weights[bucket] > 0)
            buffer_printf(&within, ",%d", bucket);
        bytes += weights[bucket];
        if (bytes >= LISTED_BYTES || (bytes > 0 && bucket == BUCKETS - 1)) {
            buffer_add_text(&within, "}')");
            fine = comparison_list(comparison, within.data, error);
            buffer_clear(&within);
            bytes = 0;
        }
    }
    buffer_free(&within);
    free(weights);
    return fine;
}
