/* A dry run. Nothing is deleted, so the database cannot tell that an earlier event of an aggregate
 * would have gone. This remembers instead, with one bit each, the aggregates of which one would stay. */
#include "pruner.h"

#include "outboxd/json.h"

/* 512 MiB of bits. */
#define REF_MAX (INT64_C(1) << 32)

static bool has_bit(const struct buffer *bits, size_t index)
{
    return index / 8 < bits->length && ((unsigned char)bits->data[index / 8] >> index % 8 & 1) != 0;
}

static void set_bit(struct buffer *bits, size_t index)
{
    if (index / 8 >= bits->length) {
        size_t more = index / 8 + 1 - bits->length;
        memset(buffer_reserve(bits, more), 0, more);
        buffer_commit(bits, more);
    }
    ((unsigned char *)bits->data)[index / 8] |= (unsigned char)(1U << index % 8);
}

static bool count_step(struct pruner *pruner, const cJSON *step, struct buffer *stuck, struct error *error)
{
    const cJSON *aggregates = json_member(step, "aggregates");
    const cJSON *aggregate;
    cJSON_ArrayForEach (aggregate, aggregates) {
        int64_t ref = json_int(aggregate, "ref");
        if (ref < 0 || ref >= REF_MAX)
            return error_set(error, ERROR_FAILED, "this outbox has too many aggregates for a dry run");
        if (!has_bit(stuck, (size_t)ref))
            pruner_count(pruner, aggregate);
        if (json_bool(aggregate, "stays"))
            set_bit(stuck, (size_t)ref);
    }
    return true;
}

bool preview_count(struct pruner *pruner, struct error *error)
{
    struct buffer stuck = {0};
    int64_t after = 0;
    bool succeeded;
    do {
        struct params params = {0};
        params_text(&params, buffer_text(&pruner->floors));
        params_int(&params, after);
        cJSON *step = pruner_ask(pruner, "SELECT outbox._prune_preview($1, $2)", &params, error);
        succeeded = step != NULL && count_step(pruner, step, &stuck, error);
        after = json_int(step, "next");
        cJSON_Delete(step);
    } while (succeeded && after > 0 && after < json_int(pruner->plan, "last"));
    buffer_free(&stuck);
    return succeeded;
}
