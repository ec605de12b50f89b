#include "links.h"

#include "outboxd/base/asset.h"
#include "outboxd/store/schema.h"
#include "statement.h"

static bool connect_to(struct db **db, const struct db_config *config, const char *flag, struct error *error)
{
    if (config == NULL)
        return true;
    *db = db_connect(config, error);
    if (*db == NULL)
        return error_wrap(error, "%s", flag);
    db_hide_values(*db);
    return true;
}

cJSON *links_list_tables(const struct links *links, const struct table_choice *choice,
                         const char *const *names, struct error *error)
{
    /* One statement describes them all. */
    db_set_timeout(links->outbox,
                   choice->database->timeout_ms * (names[0] != NULL && names[1] == NULL ? 1 : 10));
    cJSON *tables = store_copied_tables(store_on_db(links->outbox), names, choice->source != NULL, error);
    db_set_timeout(links->outbox, choice->database->timeout_ms);
    return tables;
}

void links_drop_lists(struct links *links)
{
    cJSON_Delete(links->tables);
    cJSON_Delete(links->states);
    links->tables = links->states = NULL;
}

bool links_open(struct links *links, const struct table_choice *choice, const char *const *names,
                const struct db_config *target, struct error *error)
{
    links->outbox = schema_connect(choice->database, error);
    if (links->outbox == NULL)
        return false;
    links->tables = links_list_tables(links, choice, names, error);
    if (links->tables == NULL)
        return false;
    if (cJSON_GetArraySize(links->tables) > TABLES_MAX)
        return error_set(error, ERROR_USAGE, "one process takes at most %d tables: name them", TABLES_MAX);
    db_hide_values(links->outbox);
    return connect_to(&links->source, choice->source, "--source-url", error) &&
           connect_to(&links->target, target, "--target-url", error) &&
           (target == NULL || links_read_states(links, error));
}

void links_close(struct links *links)
{
    db_close(links->outbox);
    db_close(links->source);
    db_close(links->target);
    links_drop_lists(links);
    *links = (struct links){0};
}

struct reread *links_open_reread(const struct links *links, const struct table_choice *choice,
                                 const char *aggregate_type, struct error *error)
{
    struct reread *reread = reread_open(links->outbox, links->source, aggregate_type, error);
    if (reread != NULL)
        reread_allow_reader(reread, choice->database, choice->source);
    return reread;
}

bool links_add_states(const struct links *links, const char *home, bool current, int64_t id, cJSON *states,
                      struct error *error)
{
    struct buffer sql = {0};
    struct params params = {0};
    statement_fill(&sql, "sql/queries/mirror/states.sql", (const char *[]){"schema", home, NULL});
    params_text(&params, home);
    params_bool(&params, current);
    params_int(&params, id);
    struct rows *rows = db_query(links->target, sql.data, &params, DB_TEXT, error);
    buffer_free(&sql);
    if (rows == NULL)
        return error_wrap(error, "cannot read the mirror's position");
    for (int row = 0; row < rows_count(rows); row++)
        cJSON_AddItemToArray(states, rows_json(rows, row, 0));
    rows_free(rows);
    return true;
}

bool links_read_states(struct links *links, struct error *error)
{
    cJSON_Delete(links->states);
    links->states = cJSON_CreateArray();
    struct rows *homes =
        db_query(links->target, asset_text("sql/queries/mirror/homes.sql"), NULL, DB_TEXT, error);
    bool fine = homes != NULL;
    for (int row = 0; fine && row < rows_count(homes); row++)
        fine = links_add_states(links, rows_text(homes, row, 0), rows_bool(homes, row, 1), 0, links->states,
                                error);
    rows_free(homes);
    return fine;
}
