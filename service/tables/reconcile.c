/* Compares a table with its copy, then reports and records what was found. */
#include "outboxd/tables/table.h"

#include "comparison.h"
#include "outboxd/base/json.h"

static bool conclude(const struct comparison *comparison, cJSON *report, struct error *error)
{
    const struct pair *pair = &comparison->pair;
    const struct suspects *suspects = &comparison->suspects;
    int64_t differences = 0;
    json_add_text(report, "table", pair->aggregate_type);
    json_add_text(report, "target", pair->title.data);
    json_add_text(report, "ranges", pair_sorts_alike(pair) ? "key" : "hash");
    json_add_int(report, "source_rows", comparison->rows[SOURCE]);
    json_add_int(report, "target_rows", comparison->rows[TARGET]);
    for (int drift = 0; drift < DRIFT_KINDS; drift++) {
        json_add_int(report, drift_names[drift], suspects->found[drift]);
        differences += suspects->found[drift];
    }
    json_add_int(report, "differences", differences);
    json_add_int(report, "caught_up", suspects->caught_up);
    json_add_int(report, "lagging", suspects->lagging);
    json_add_int(report, "repaired", suspects->repaired);
    cJSON_AddBoolToObject(report, "ok", differences == 0 && suspects->lagging == 0);
    /* A run that found nothing but could not judge every row proves nothing, so it is not recorded. */
    return (differences == 0 && suspects->lagging > 0) ||
           store_record_reconcile(store_on_db(pair->source.db), pair->source.oid, pair->title.data,
                                  differences, suspects->repaired, error);
}

static bool compare(struct comparison *comparison, cJSON *report, struct error *error)
{
    const struct pair *pair = &comparison->pair;
    if (strcmp(pair->tracked.backfill.data, "running") == 0)
        return error_set(error, ERROR_FAILED,
                         "the backfill of %s has not finished, so rows that are still to come would count as "
                         "drift. Run `outboxd backfill` to its end first",
                         pair->aggregate_type);
    return (pair_sorts_alike(pair) ? ranges_compare(comparison, error)
                                   : buckets_compare(comparison, error)) &&
           suspects_settle(&comparison->suspects, error) && conclude(comparison, report, error);
}

cJSON *reconcile_run(const struct reconcile_options *options, struct error *error)
{
    cJSON *report = cJSON_CreateObject();
    struct comparison comparison = {.suspects.examples = cJSON_CreateArray()};
    bool compared = comparison_open(&comparison, options, error) && compare(&comparison, report, error);
    cJSON_AddItemToObject(report, "examples", comparison.suspects.examples);
    comparison_close(&comparison);
    if (compared)
        return report;
    cJSON_Delete(report);
    return NULL;
}
