#include "setup.h"

#include "outboxd/base/json.h"
#include "outboxd/base/log.h"
#include "outboxd/base/text.h"
#include "outboxd/store/schema.h"
#include "source.h"

#include <stdio.h>

#define RUN_SETUP "Have the tables' owner run what `outboxd capture TABLE... --print-setup` prints"
#define PUBLICATION_SIZE 64

static const char *choose_publication(const struct capture_options *options, const cJSON *plan,
                                      char fallback[PUBLICATION_SIZE])
{
    const char *schema = options->outbox->schema;
    bool usual = schema == NULL || strcmp(schema, DB_SCHEMA_DEFAULT) == 0;
    snprintf(fallback, PUBLICATION_SIZE, "outboxd%s%s", usual ? "" : "_", usual ? "" : schema);
    if (options->publication != NULL)
        return options->publication;
    return json_text(plan, "publication") != NULL ? json_text(plan, "publication") : fallback;
}

/* The capture's table of that aggregate type or oid, or NULL. */
static const cJSON *find_in_plan(const cJSON *plan, const char *type, int64_t oid)
{
    const cJSON *table;
    cJSON_ArrayForEach (table, json_member(plan, "tables")) {
        if (json_int(table, "oid") == oid ||
            (type != NULL && strcmp(json_text(table, "aggregate_type"), type) == 0))
            return table;
    }
    return NULL;
}

/* Adds {"oid"} for the name, unless only the outbox knows it: then the table was renamed or dropped. */
static bool find_table(struct db *source, struct db *outbox, const cJSON *plan, const char *name,
                       cJSON *tables, struct error *error)
{
    struct params params = {0};
    params_text(&params, name);
    cJSON *oids = source_query(source, "sql/queries/capture_find.sql", &params, error);
    if (oids == NULL)
        return false;
    int count = cJSON_GetArraySize(oids);
    if (count == 1) {
        cJSON *table = cJSON_CreateObject();
        cJSON_AddNumberToObject(table, "oid", (double)json_to_int(oids->child));
        cJSON_AddItemToArray(tables, table);
    }
    cJSON_Delete(oids);
    if (count == 1)
        return true;
    cJSON *entry =
        outbox != NULL ? store_find_captured(store_on_db(outbox), name, error) : cJSON_CreateNull();
    bool known = find_in_plan(plan, json_text(entry, "aggregate_type"), 0) != NULL;
    if (entry != NULL && !known)
        error_set(error, ERROR_USAGE, "%s has %s table named %s%s", db_describe(source),
                  count == 0 ? "no" : "more than one", name, count == 0 ? "" : ". Give its schema");
    cJSON_Delete(entry);
    return known;
}

/* The source's facts with the tables of the options. `outbox` and `plan` may be NULL. */
static cJSON *describe_named(const struct capture_options *options, struct db *source, struct db *outbox,
                             const cJSON *plan, const char *publication, struct error *error)
{
    cJSON *tables = cJSON_CreateArray();
    bool found = true;
    for (const char *const *name = options->tables; found && *name != NULL; name++)
        found = find_table(source, outbox, plan, *name, tables, error);
    cJSON *facts = found ? source_describe(source, NULL, publication, tables, false, error) : NULL;
    cJSON_Delete(tables);
    return facts;
}

/* Refuses what no setup can mend. */
static bool check_fit(const cJSON *facts, struct error *error)
{
    if (strcmp(json_text(facts, "encoding"), "SQL_ASCII") == 0)
        return error_set(
            error, ERROR_USAGE,
            "the source is a SQL_ASCII database, where one byte that is not UTF-8 would end the stream "
            "for good");
    if (json_bool(facts, "waits_for_any"))
        return error_set(error, ERROR_USAGE,
                         "the source's synchronous_standby_names has a *, so its commits could wait for "
                         "capture in place of a standby. Have it name the standbys");
    if (json_bool(json_member(facts, "publication"), "all"))
        return error_set(error, ERROR_USAGE,
                         "the publication %s is for all tables; name one that lists them with --publication",
                         json_text(facts, "quoted_publication"));
    const cJSON *table;
    cJSON_ArrayForEach (table, json_member(facts, "tables")) {
        const char *harm = json_text(table, "harm"), *flaw = json_text(table, "flaw");
        if (flaw != NULL || harm != NULL)
            return error_set(error, ERROR_USAGE, "cannot capture %s: it %s%s", json_text(table, "name"),
                             flaw != NULL ? flaw : harm,
                             harm != NULL ? ". In a publication, its updates and deletes would fail" : "");
    }
    return true;
}

static bool check_ready(const cJSON *facts, struct error *error)
{
    const cJSON *table;
    if (!check_fit(facts, error))
        return false;
    if (strcmp(json_text(facts, "wal_level"), "logical") != 0)
        return error_set(error, ERROR_USAGE,
                         "the source's wal_level is %s; set it to logical, and restart the server",
                         json_text(facts, "wal_level"));
    if (!json_bool(facts, "may_stream"))
        return error_set(error, ERROR_USAGE, "role %s of the source lacks REPLICATION. " RUN_SETUP,
                         json_text(facts, "role"));
    cJSON_ArrayForEach (table, json_member(facts, "tables")) {
        if (json_int(table, "member") == 0 || !json_bool(json_member(facts, "publication"), "complete"))
            return error_set(error, ERROR_USAGE,
                             "the publication %s does not carry all changes of %s. " RUN_SETUP,
                             json_text(facts, "quoted_publication"), json_text(table, "name"));
    }
    return true;
}

static void add_publication(struct buffer *sql, const cJSON *facts, bool can_generate)
{
    const cJSON *publication = json_member(facts, "publication"), *table;
    const char *name = json_text(facts, "quoted_publication");
    const char *generated = can_generate ? ", publish_generated_columns = stored" : "";
    bool exists = cJSON_IsObject(publication), any = false;
    if (exists &&
        (!json_bool(publication, "complete") || (can_generate && !json_bool(publication, "generated"))))
        buffer_printf(sql,
                      "ALTER PUBLICATION %s SET (publish = 'insert, update, delete, truncate',\n"
                      "    publish_via_partition_root = true%s);\n",
                      name, generated);
    cJSON_ArrayForEach (table, json_member(facts, "tables")) {
        if (json_int(table, "member") != 0)
            continue;
        if (!any)
            buffer_printf(
                sql, exists ? "ALTER PUBLICATION %s ADD TABLE " : "CREATE PUBLICATION %s FOR TABLE ", name);
        buffer_printf(sql, "%s%s", any ? ", " : "", json_text(table, "name"));
        any = true;
    }
    if (any && !exists)
        buffer_printf(sql, "\n    WITH (publish_via_partition_root = true%s)", generated);
    buffer_add_text(sql, any ? ";\n" : "");
}

/* A name may hold a line end, which would end the comment. */
static void add_comment(struct buffer *sql, const char *before, const char *name, const char *after)
{
    buffer_printf(sql, "-- %s", before);
    text_add_printable(sql, name);
    buffer_printf(sql, "%s\n", after);
}

static void add_advice(struct buffer *sql, const cJSON *facts, bool can_generate)
{
    const cJSON *table, *part;
    bool any = false;
    cJSON_ArrayForEach (table, json_member(facts, "tables")) {
        /* With FULL, a virtual column would make its updates fail. */
        if (can_generate && json_bool(table, "virtual"))
            continue;
        cJSON_ArrayForEach (part, json_member(table, "partial")) {
            if (!any)
                add_comment(sql, "Optional: events get `before`, and large values that an update left alone.",
                            "", " It costs more log.");
            add_comment(sql, "  ALTER TABLE ", cJSON_GetStringValue(part), " REPLICA IDENTITY FULL;");
            any = true;
        }
    }
    if (strcmp(json_text(facts, "wal_level"), "logical") != 0)
        add_comment(sql, "Needed, with a restart of the server: wal_level = logical", "", "");
    if (!cJSON_IsNumber(json_member(facts, "limit_bytes")))
        add_comment(sql, "Advised: set max_slot_wal_keep_size, or a capture that is down can fill the disk.",
                    "", "");
}

static void add_setup(struct buffer *sql, const cJSON *facts, bool can_generate)
{
    const char *role = json_text(facts, "role");
    const cJSON *table;
    add_comment(sql, "To be run by the tables' owner, who also needs CREATE on the database ",
                json_text(facts, "database"), ".");
    size_t start = sql->length;
    add_publication(sql, facts, can_generate);
    cJSON_ArrayForEach (table, json_member(facts, "tables")) {
        if (!json_bool(table, "may_use"))
            buffer_printf(sql, "GRANT USAGE ON SCHEMA %s TO %s;\n", json_text(table, "schema"), role);
        if (!json_bool(table, "may_read"))
            buffer_printf(sql, "GRANT SELECT ON %s TO %s;\n", json_text(table, "name"), role);
    }
    if (!json_bool(facts, "may_stream"))
        buffer_printf(sql,
                      "-- This needs a superuser. It lets the role read all changes of the server.\n"
                      "ALTER ROLE %s REPLICATION;\n",
                      role);
    if (sql->length == start)
        add_comment(sql, "Nothing: all is set up.", "", "");
    add_advice(sql, facts, can_generate);
}

bool capture_print_setup(const struct capture_options *options, struct buffer *sql, struct error *error)
{
    char fallback[PUBLICATION_SIZE];
    const char *publication = choose_publication(options, NULL, fallback);
    struct db *source = source_connect(options->source, error);
    cJSON *facts = source != NULL ? describe_named(options, source, NULL, NULL, publication, error) : NULL;
    bool fit = facts != NULL && check_fit(facts, error);
    if (fit)
        add_setup(sql, facts, db_server_version(source) >= 180000);
    cJSON_Delete(facts);
    db_close(source);
    return fit;
}

static bool choose_name(struct buffer *name, const struct capture_options *options, struct db *source,
                        struct error *error)
{
    struct rows *rows = db_query(source, "SELECT pg_catalog.current_database()", NULL, DB_TEXT, error);
    if (rows != NULL && name->length == 0)
        buffer_add_text(name, options->name != NULL ? options->name : rows_text(rows, 0, 0));
    rows_free(rows);
    return rows != NULL;
}

/* Leaves in the facts only the tables that are new. */
static void remove_known(cJSON *facts, const cJSON *plan)
{
    cJSON *tables = cJSON_GetObjectItemCaseSensitive(facts, "tables");
    const char *identity = json_text(plan, "identity");
    bool same_source = identity != NULL && strcmp(identity, json_text(facts, "identity")) == 0;
    for (cJSON *table = tables->child, *next; table != NULL; table = next) {
        next = table->next;
        if (find_in_plan(plan, json_text(table, "aggregate_type"),
                         same_source ? json_int(table, "oid") : 0) != NULL)
            cJSON_Delete(cJSON_DetachItemViaPointer(tables, table));
    }
}

bool setup_register(struct capture *capture, struct db *outbox, struct db *source, struct error *error)
{
    const struct capture_options *options = capture->options;
    char fallback[PUBLICATION_SIZE];
    if (!choose_name(&capture->name, options, source, error))
        return false;
    cJSON *plan = store_capture_plan(store_on_db(outbox), capture->name.data, error);
    const char *publication = choose_publication(options, plan, fallback);
    cJSON *facts = plan != NULL ? describe_named(options, source, outbox, plan, publication, error) : NULL;
    if (facts != NULL)
        remove_known(facts, plan);
    capture->registered =
        facts != NULL &&
        (cJSON_GetArraySize(json_member(facts, "tables")) == 0 || check_ready(facts, error)) &&
        store_capture_register(store_on_db(outbox), capture->name.data, publication, facts, options->exclude,
                               options->expose, error);
    cJSON_Delete(facts);
    cJSON_Delete(plan);
    return capture->registered;
}

cJSON *setup_plan(const struct capture *capture, struct db *outbox, struct error *error)
{
    cJSON *plan = store_capture_plan(store_on_db(outbox), capture->name.data, error);
    if (!cJSON_IsNull(plan))
        return plan;
    cJSON_Delete(plan);
    error_set(error, ERROR_USAGE, "this outbox has no capture named %s; naming a table begins one",
              capture->name.data);
    return NULL;
}

bool setup_skip_gap(const struct capture *capture, struct db *outbox, struct db *source, const char *cause,
                    struct error *error)
{
    struct store store = store_on_db(outbox);
    bool keeps_slot = false;
    cJSON *plan = setup_plan(capture, outbox, error);
    cJSON *facts = plan != NULL ? source_describe_plan(source, plan, true, error) : NULL;
    bool skipped =
        facts != NULL && check_ready(facts, error) &&
        store_capture_skip_gap(store, capture->name.data, cause, facts, false, &keeps_slot, error) &&
        (keeps_slot || source_drop_slot(source, json_text(plan, "slot"), error)) &&
        store_capture_skip_gap(store, capture->name.data, cause, facts, true, &keeps_slot, error);
    if (skipped)
        log_warn(
            "going on after a gap: %s. Run `outboxd reconcile --repair` for each copy, or `outboxd backfill`",
            cause);
    cJSON_Delete(facts);
    cJSON_Delete(plan);
    return skipped;
}

/* Fills `dropped` with the aggregate types that the options name. */
static bool list_dropped(const struct capture *capture, struct db *outbox, const cJSON *plan, cJSON *dropped,
                         struct error *error)
{
    const char *const *names = capture->options->tables;
    const cJSON *table, *all = names[0] == NULL ? json_member(plan, "tables") : NULL;
    cJSON_ArrayForEach (table, all)
        cJSON_AddTrueToObject(dropped, json_text(table, "aggregate_type"));
    for (; *names != NULL; names++) {
        cJSON *entry = store_find_captured(store_on_db(outbox), *names, error);
        if (entry == NULL)
            return false;
        table = find_in_plan(plan, json_text(entry, "aggregate_type"), 0);
        cJSON_Delete(entry);
        if (table == NULL)
            return error_set(error, ERROR_USAGE, "capture %s has no table named %s", capture->name.data,
                             *names);
        if (json_member(dropped, json_text(table, "aggregate_type")) == NULL)
            cJSON_AddTrueToObject(dropped, json_text(table, "aggregate_type"));
    }
    return true;
}

/* The slot goes first: if the record went first, a kill would leave a slot that nothing shows. */
static bool drop_slot(const struct capture *capture, struct db *outbox, struct db *source, const cJSON *plan,
                      struct error *error)
{
    static const char *const none[] = {NULL};
    const char *slot = json_text(plan, "slot"), *publication = json_text(plan, "publication");
    cJSON *facts = source_describe(source, slot, publication, NULL, false, error);
    /* Registering nothing raises in a copy of the outbox, which must leave the original's slot alone. */
    bool may = facts != NULL && store_capture_register(store_on_db(outbox), capture->name.data, publication,
                                                       facts, none, none, error);
    if (may && !capture->options->skip_gap &&
        strcmp(json_text(facts, "identity"), json_text(plan, "identity")) != 0)
        may =
            error_set(error, ERROR_USAGE,
                      "capture %s began on another database, where its slot would stay. If that is gone, add "
                      "--skip-gap",
                      capture->name.data);
    cJSON_Delete(facts);
    return may && (source_drop_slot(source, slot, error) ||
                   error_wrap(error, "cannot drop the slot; stop `outboxd capture` first"));
}

static cJSON *drop(const struct capture *capture, struct db *outbox, struct db *source, const cJSON *plan,
                   struct error *error)
{
    cJSON *dropped = cJSON_CreateObject(), *report = cJSON_CreateObject();
    const cJSON *table;
    struct params params = {0};
    struct param *types = params_array(&params, ARRAY_TEXT);
    bool fine = list_dropped(capture, outbox, plan, dropped, error);
    bool all = cJSON_GetArraySize(dropped) == cJSON_GetArraySize(json_member(plan, "tables"));
    json_add_text(report, "capture", capture->name.data);
    cJSON *listed = cJSON_AddArrayToObject(report, "tables");
    cJSON_ArrayForEach (table, dropped) {
        array_add_bytes(types, table->string, strlen(table->string));
        cJSON_AddItemToArray(listed, cJSON_CreateString(table->string));
    }
    json_add_text(report, "slot", all ? json_text(plan, "slot") : NULL);
    json_add_text(report, "publication", all ? json_text(plan, "publication") : NULL);
    fine = fine && (!all || drop_slot(capture, outbox, source, plan, error)) &&
           store_capture_drop(store_on_db(outbox), capture->name.data, all ? NULL : types, error);
    params_free(&params);
    cJSON_Delete(dropped);
    if (fine)
        return report;
    cJSON_Delete(report);
    return NULL;
}

cJSON *capture_drop(const struct capture_options *options, struct error *error)
{
    struct capture capture = {.options = options};
    struct db *outbox = schema_connect(options->outbox, error);
    struct db *source = outbox != NULL ? source_connect(options->source, error) : NULL;
    bool named = source != NULL && choose_name(&capture.name, options, source, error);
    cJSON *plan = named ? setup_plan(&capture, outbox, error) : NULL;
    cJSON *report = plan != NULL ? drop(&capture, outbox, source, plan, error) : NULL;
    cJSON_Delete(plan);
    db_close(source);
    db_close(outbox);
    buffer_free(&capture.name);
    return report;
}
