/* Compares each table with its copy, then reports and records what was found. */
#include "outboxd/tables/table.h"

#include "columns.h"
#include "comparison.h"
#include "outboxd/base/clock.h"
#include "outboxd/base/json.h"
#include "outboxd/base/log.h"
#include "outboxd/base/memory.h"
#include "statement.h"

#include <inttypes.h>

enum {
    FOLLOW_POLL_MS = 100,
};

struct run {
    const struct reconcile_options *options;
    struct pair pair;
    struct store_reconcile known;
};

static bool begin(struct run *run, struct error *error)
{
    const struct pair *pair = &run->pair;
    cJSON_Delete(run->known.repairs);
    run->known.repairs = NULL;
    return store_compare_begin(store_on_db(pair->links->outbox), pair->aggregate_type.data, pair->title.data,
                               json_text(pair->state, "copy"), &run->known, error);
}

static bool begin_when_caught_up(struct run *run, struct error *error)
{
    for (int64_t deadline_ms = clock_now_ms() + run->options->wait_ms;; clock_sleep_ms(FOLLOW_POLL_MS)) {
        if (!begin(run, error))
            return false;
        if (!run->known.behind || !run->known.flowing || clock_now_ms() >= deadline_ms)
            return true;
    }
}

/* A running mirror adds a new column within seconds, so that is waited for. */
static bool match_columns(struct run *run, struct error *error)
{
    struct pair *pair = &run->pair;
    for (int64_t deadline_ms = clock_now_ms() + run->options->wait_ms;; clock_sleep_ms(FOLLOW_POLL_MS)) {
        columns_match(pair);
        const struct column *column = pair->source.columns;
        while (column->name != NULL && (column->wanted == NULL || column->twin != NULL))
            column++;
        if (column->name == NULL)
            return columns_match_key(pair, error);
        if (!run->known.flowing || clock_now_ms() >= deadline_ms)
            return columns_match_key(pair, error) &&
                   error_set(error, ERROR_FAILED,
                             "%s has no column %s. Start `outboxd mirror`, add it there as %s, or leave it "
                             "out with "
                             "--ignore-column",
                             pair->title.data, column->quoted, column->declared);
        if (!begin(run, error) || !pair_read_state(pair, error) || !pair_describe_target(pair, error))
            return false;
    }
}

/* Lists the columns of the copy that keep values which the table no longer publishes. */
static bool find_left_behind(const struct pair *pair, cJSON *list, struct error *error)
{
    struct buffer sql = {0};
    bool fine = true;
    db_set_timeout(pair->target.db, WHOLE_TABLE_MS);
    for (const struct column *own = pair->target.columns; fine && own->name != NULL; own++) {
        if (!columns_is_left_behind(pair, own))
            continue;
        buffer_clear(&sql);
        buffer_printf(&sql, "SELECT FROM %s t WHERE num_nonnulls(t.%s) > 0 LIMIT 1", pair->target.name.data,
                      own->quoted);
        struct rows *rows = statement_run(pair->target.db, CATALOG_ONLY, sql.data, NULL, error);
        fine = rows != NULL;
        if (fine && rows_count(rows) > 0) {
            cJSON *item = cJSON_CreateObject();
            buffer_clear(&sql);
            buffer_printf(&sql, "ALTER TABLE %s DROP COLUMN %s", pair->target.name.data, own->quoted);
            json_add_text(item, "column", own->name);
            json_add_text(item, "remedy", sql.data);
            cJSON_AddItemToArray(list, item);
        }
        rows_free(rows);
    }
    db_set_timeout(pair->target.db, pair->options->target.timeout_ms);
    buffer_free(&sql);
    return fine;
}

static bool compares_all_columns(const struct pair *pair)
{
    const cJSON *column;
    cJSON_ArrayForEach (column, json_member(json_member(pair->table, "shape"), "columns")) {
        if (columns_is_ignored(pair, column->string))
            return false;
    }
    return true;
}

static bool conclude(const struct run *run, const struct comparison *comparison, cJSON *report,
                     struct error *error)
{
    const struct pair *pair = &run->pair;
    const struct suspects *suspects = &comparison->suspects;
    int64_t differences = cJSON_GetArraySize(json_member(report, "left_behind"));
    json_add_text(report, "ranges", pair_sorts_alike(pair) ? "key" : "hash");
    json_add_int(report, "source_rows", comparison->rows[SOURCE]);
    json_add_int(report, "target_rows", comparison->rows[TARGET]);
    for (int drift = 0; drift < DRIFT_KINDS; drift++) {
        json_add_int(report, drift_names[drift], suspects->found[drift]);
        differences += suspects->found[drift];
    }
    json_add_int(report, "differences", differences);
    json_add_int(report, "caught_up", suspects->caught_up);
    /* A row that is in neither table is no suspect, although an event of it may be on its way. */
    int64_t lagging = MAX_OF(suspects->lagging, differences == 0 && run->known.behind);
    json_add_int(report, "lagging", lagging);
    json_add_int(report, "repaired", suspects->repaired);
    json_add_int(report, "unmended", suspects->unmended);
    cJSON_AddBoolToObject(report, "ok", differences == 0 && lagging == 0);
    /* A run that found nothing but could not judge every row proves nothing, so it is not recorded. */
    if (differences == 0 && lagging > 0)
        return true;
    cJSON *result = cJSON_CreateObject();
    json_add_text(result, "target", pair->title.data);
    json_add_int(result, "differences", differences);
    json_add_int(result, "repaired", suspects->repaired);
    cJSON_AddBoolToObject(result, "all_columns", compares_all_columns(pair));
    cJSON_AddItemReferenceToObject(result, "repairs", suspects->repairs);
    char *text = cJSON_PrintUnformatted(result);
    bool recorded = store_compare_end(store_on_db(pair->links->outbox), pair->aggregate_type.data,
                                      json_text(pair->state, "copy"), run->known.began.data, text, error);
    cJSON_free(text);
    cJSON_Delete(result);
    return recorded;
}

static cJSON *compare(struct run *run, bool repair, struct error *error)
{
    struct pair *pair = &run->pair;
    if (!begin_when_caught_up(run, error) || !match_columns(run, error))
        return NULL;
    cJSON *report = cJSON_CreateObject();
    json_add_text(report, "table", pair->aggregate_type.data);
    json_add_text(report, "target", pair->title.data);
    struct comparison comparison = {.suspects = {.wait_ms = run->options->wait_ms,
                                                 .repair = repair,
                                                 .repaired_before = run->known.repairs,
                                                 .examples = cJSON_CreateArray(),
                                                 .repairs = cJSON_CreateArray()}};
    comparison_open(&comparison, pair);
    bool fine =
        find_left_behind(pair, cJSON_AddArrayToObject(report, "left_behind"), error) &&
        (pair_sorts_alike(pair) ? ranges_compare(&comparison, error) : buckets_compare(&comparison, error)) &&
        suspects_settle(&comparison.suspects, error) && conclude(run, &comparison, report, error);
    db_set_timeout(pair->source.db, pair->options->tables.database->timeout_ms);
    db_set_timeout(pair->target.db, pair->options->target.timeout_ms);
    cJSON_AddItemToObject(report, "examples", comparison.suspects.examples);
    cJSON_Delete(comparison.suspects.repairs);
    comparison_close(&comparison);
    if (fine)
        return report;
    cJSON_Delete(report);
    return NULL;
}

static void replace_int(cJSON *report, const char *name, int64_t value)
{
    cJSON_ReplaceItemInObjectCaseSensitive(report, name, cJSON_CreateNumber((double)value));
}

/* Where the repairs can reach the copy now, a second comparison shows whether they have worked. Otherwise the
 * next run does. */
static cJSON *compare_and_confirm(struct run *run, struct error *error)
{
    cJSON *report = compare(run, run->options->repair, error);
    if (json_int(report, "repaired") == 0 || !run->known.flowing)
        return report;
    cJSON *second = compare(run, false, error);
    if (second == NULL) {
        cJSON_Delete(report);
        return NULL;
    }
    replace_int(report, "unmended",
                json_int(second, "missing") + json_int(second, "extra") + json_int(second, "changed"));
    replace_int(report, "lagging", MAX_OF(json_int(report, "lagging"), json_int(second, "lagging")));
    cJSON_Delete(second);
    return report;
}

static bool judge(const cJSON *report, struct error *error)
{
    const cJSON *left = cJSON_GetArrayItem(json_member(report, "left_behind"), 0);
    const char *target = json_text(report, "target");
    if (json_int(report, "unmended") > 0)
        return error_set(
            error, ERROR_FINDING,
            "the repair of %s does not converge: %" PRId64 " rows differ although they were emitted again. "
            "Something else writes to the copy, or a trigger or a column's type there changes the values",
            target, json_int(report, "unmended"));
    if (left != NULL)
        return error_set(
            error, ERROR_FINDING,
            "%s keeps values of a column that the table has dropped or withholds. To keep them, give "
            "--ignore-column; else run there: %s",
            target, json_text(left, "remedy"));
    if (json_int(report, "differences") > json_int(report, "repaired"))
        return error_set(error, ERROR_FINDING, "%s has drifted; --repair emits the differing rows again",
                         target);
    return json_int(report, "lagging") == 0 ||
           error_set(error, ERROR_FAILED,
                     "%" PRId64
                     " rows could not be judged, because their events did not reach %s within --timeout. "
                     "Check that `outboxd run` and `outboxd mirror` are running, and that no event is parked",
                     json_int(report, "lagging"), target);
}

static bool is_ready(const struct pair *pair, struct error *error)
{
    if (pair->target.oid == 0)
        return error_set(
            error, ERROR_USAGE,
            "there is no table %s. `outboxd mirror` creates it, and --target-table names another",
            pair->title.data);
    /* Its repairs would never reach this one. */
    if (pair->state != NULL &&
        strcmp(json_text(pair->state, "aggregate_type"), pair->aggregate_type.data) != 0)
        return error_set(error, ERROR_USAGE, "%s is a copy of %s, not of %s", pair->title.data,
                         json_text(pair->state, "aggregate_type"), pair->aggregate_type.data);
    return strcmp(json_text(pair->table, "backfill"), "running") != 0 ||
           error_set(error, ERROR_FAILED,
                     "the backfill of %s has not finished, so rows that are still to come would count as "
                     "drift. Run `outboxd backfill` to its end first",
                     pair->aggregate_type.data);
}

static bool reconcile_table(const struct reconcile_options *options, struct links *links, const cJSON *table,
                            struct error *error)
{
    const struct table_choice *choice = &options->copy.tables;
    struct run run = {.options = options};
    cJSON *report = pair_open(&run.pair, &options->copy, links, table, error) && is_ready(&run.pair, error)
                        ? compare_and_confirm(&run, error)
                        : NULL;
    bool fine = report != NULL && judge(report, error);
    if (report != NULL)
        choice->take_result(choice->argument, report);
    pair_close(&run.pair);
    buffer_free(&run.known.began);
    cJSON_Delete(run.known.repairs);
    return fine;
}

bool reconcile_run(const struct reconcile_options *options, struct error *error)
{
    struct links links = {0};
    bool fine =
        links_open(&links, &options->copy.tables, options->copy.tables.names, &options->copy.target, error);
    for (const cJSON *table = fine ? links.tables->child : NULL; table != NULL; table = table->next) {
        struct error own = {0};
        if (reconcile_table(options, &links, table, &own))
            continue;
        /* The gravest is returned, and the others are logged. */
        bool graver = fine || (error->kind == ERROR_FINDING && own.kind != ERROR_FINDING);
        if (!fine)
            log_error("%s", graver ? error->text : own.text);
        if (graver)
            *error = own;
        fine = false;
        if (own.kind == ERROR_UNAVAILABLE)
            break;
    }
    links_close(&links);
    return fine;
}
