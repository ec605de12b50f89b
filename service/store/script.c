/* Writes the SQL that installs or upgrades the schema. `migrate` runs the very steps that it prints. */
#include "script.h"

#include "call.h"
#include "outboxd/base/asset.h"
#include "outboxd/base/json.h"
#include "outboxd/base/memory.h"
#include "outboxd/base/text.h"

#include <openssl/sha.h>
#include <stdlib.h>

/* The oldest binary, by its schema version, that can serve this schema. Raise it only with a
 * migration that older publishers cannot work with: that forbids rolling back past it. */
enum {
    OLDEST_BINARY = 2
};

static bool is_in(const struct asset *asset, const char *folder)
{
    return text_starts_with(asset->path, folder);
}

/* In the order in which they are installed. */
enum definition {
    DEFINES_NOTHING,
    DEFINES_FUNCTIONS,
    DEFINES_TRIGGER,
    DEFINES_PRIVATE_VIEW,
    DEFINES_VIEW,
};

static enum definition definition_of(const struct asset *asset)
{
    if (!is_in(asset, "sql/api/") && !is_in(asset, "sql/internal/") && !is_in(asset, "sql/access.sql"))
        return DEFINES_NOTHING;
    if (strstr(asset->path, ".view.") != NULL)
        return is_in(asset, "sql/api/") ? DEFINES_VIEW : DEFINES_PRIVATE_VIEW;
    return strstr(asset->path, ".trigger.") != NULL ? DEFINES_TRIGGER : DEFINES_FUNCTIONS;
}

/* The schema version that a file of sql/migrations belongs to, which its name begins with. Else 0. */
static int version_of(const struct asset *asset)
{
    static const char folder[] = "sql/migrations/";
    return is_in(asset, folder) ? (int)strtol(asset->path + strlen(folder), NULL, 10) : 0;
}

/* A form feed is white space to the server. A printed script runs what lies between two of them by itself, so
 * that an error quotes no more than that. */
static void add_step(struct buffer *sql, const char *path)
{
    buffer_add_text(sql, "\f");
    sql_add_file(sql, path);
    buffer_add_text(sql, "\f");
}

static void add_migration(struct buffer *sql, int version)
{
    for (const struct asset *asset = asset_table; asset->path != NULL; asset++) {
        if (version_of(asset) == version)
            sql_add_file(sql, asset->path);
    }
}

int schema_version(void)
{
    int highest = 0;
    for (const struct asset *asset = asset_table; asset->path != NULL; asset++)
        highest = MAX_OF(highest, version_of(asset));
    return highest;
}

void script_add_digest(struct buffer *sql, struct buffer *text)
{
    unsigned char digest[SHA256_DIGEST_LENGTH];
    SHA256((const unsigned char *)buffer_text(text), text->length, digest);
    buffer_free(text);
    for (size_t i = 0; i < sizeof digest; i++)
        buffer_printf(sql, "%02x", digest[i]);
}

void script_add_checksums(struct buffer *sql, int count)
{
    for (int version = 1; version <= MIN_OF(count, schema_version()); version++) {
        struct buffer migration = {0};
        add_migration(&migration, version);
        buffer_add_text(sql, version > 1 ? "," : "");
        script_add_digest(sql, &migration);
    }
}

void script_add_build(struct buffer *sql)
{
    struct buffer all = {0};
    for (const struct asset *asset = asset_table; asset->path != NULL; asset++) {
        if (definition_of(asset) != DEFINES_NOTHING || version_of(asset) > 0 ||
            is_in(asset, "sql/placeholders"))
            buffer_add_text(&all, asset->text);
    }
    script_add_digest(sql, &all);
}

/* There may be no connection for libpq's quoting. E'' means the same under every setting. */
static void add_literal(struct buffer *sql, const char *text)
{
    buffer_add_text(sql, "E'");
    for (; *text != '\0'; text++) {
        if (*text == '\'' || *text == '\\' || *text == '$' || (unsigned char)*text < ' ')
            buffer_printf(sql, "\\x%02x", (unsigned char)*text);
        else
            buffer_add(sql, text, 1);
    }
    buffer_add_text(sql, "'");
}

static void add_calls(struct buffer *sql, const char *function, const struct schema_pair *pairs, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        buffer_printf(sql, "DO $$ BEGIN PERFORM " STORE_SCHEMA ".%s(", function);
        add_literal(sql, pairs[i].name);
        buffer_add_text(sql, ", ");
        add_literal(sql, pairs[i].value);
        buffer_add_text(sql, "); END $$;\n");
    }
}

/* A public object is named after its file, and described by the comment that the file begins with. */
static void add_comments(struct buffer *sql)
{
    cJSON *comments = cJSON_CreateObject();
    for (const struct asset *asset = asset_table; asset->path != NULL; asset++) {
        if (!is_in(asset, "sql/api/"))
            continue;
        struct buffer name = {0}, text = {0};
        const char *file = strrchr(asset->path, '/') + 1;
        buffer_add(&name, file, strcspn(file, "."));
        for (const char *line = asset->text; text_starts_with(line, "--"); line = strchr(line, '\n') + 1) {
            const char *words = line + (line[2] == ' ' ? 3 : 2);
            buffer_printf(&text, "%s%.*s", text.length > 0 ? "\n" : "", (int)strcspn(words, "\n"), words);
        }
        json_add_text(comments, name.data, text.data);
        buffer_free(&name);
        buffer_free(&text);
    }
    char *json = cJSON_PrintUnformatted(comments);
    buffer_add_text(sql, "SET LOCAL outbox.comments = ");
    add_literal(sql, json);
    buffer_add_text(sql, ";\n");
    add_step(sql, "sql/migrate/comments.sql");
    cJSON_free(json);
    cJSON_Delete(comments);
}

/* The ledger and the lane count are functions, so that truncation and schema-only dumps keep them. */
static void add_ledger(struct buffer *sql)
{
    buffer_printf(sql,
                  "CREATE OR REPLACE FUNCTION " STORE_SCHEMA
                  ".installed(OUT version integer, OUT oldest_binary integer,\n"
                  "                                            OUT checksums text[])\n"
                  "LANGUAGE sql STABLE AS $$ SELECT %d, %d, '{",
                  schema_version(), OLDEST_BINARY);
    script_add_checksums(sql, schema_version());
    buffer_add_text(sql, "}'::pg_catalog.text[] $$;\n");
}

static void add_preparation(struct buffer *sql)
{
    add_step(sql, "sql/migrate/begin.sql");
    buffer_add_text(sql, "SET LOCAL outbox.build = '");
    script_add_build(sql);
    buffer_add_text(sql, "';\n");
}

void script_add_opening(struct buffer *sql)
{
    buffer_add_text(sql, "BEGIN ISOLATION LEVEL READ COMMITTED;\n");
    add_preparation(sql);
}

static void add_survey(struct buffer *sql, const char *setting)
{
    buffer_printf(sql, "DO $$ BEGIN PERFORM set_config('outbox.%s', (", setting);
    sql_add_file(sql, "sql/migrate/definitions.sql");
    buffer_add_text(sql, ")::text, true); END $$;\n");
}

static void add_definitions(struct buffer *sql, bool whole)
{
    buffer_printf(sql, "\nSET LOCAL outbox.whole = %s;\n", whole ? "true" : "false");
    add_survey(sql, "before");
    add_step(sql, "sql/migrate/before_definitions.sql");
    for (enum definition kind = DEFINES_FUNCTIONS; kind <= (whole ? DEFINES_VIEW : DEFINES_FUNCTIONS);
         kind++) {
        for (const struct asset *asset = asset_table; asset->path != NULL; asset++) {
            if (definition_of(asset) == kind)
                add_step(sql, asset->path);
        }
    }
    add_ledger(sql);
    add_survey(sql, "after");
    add_step(sql, "sql/migrate/after_definitions.sql");
    add_comments(sql);
}

void script_add_functions(struct buffer *sql)
{
    add_definitions(sql, false);
    add_step(sql, "sql/migrate/retire.sql");
}

void script_add_upgrade(struct buffer *sql, const struct schema_plan *plan, int from)
{
    if (from == 0) {
        add_step(sql, "sql/migrate/create_schema.sql");
        buffer_printf(sql,
                      "CREATE FUNCTION " STORE_SCHEMA
                      "._lane_count() RETURNS integer LANGUAGE sql IMMUTABLE AS 'SELECT %d';\n",
                      plan->lanes > 0 ? plan->lanes : SCHEMA_LANES_DEFAULT);
    } else {
        add_step(sql, "sql/migrate/lock.sql");
    }
    add_step(sql, "sql/migrate/before_migrations.sql");
    if (from == 0) {
        struct buffer first = {0};
        add_migration(&first, 1);
        sql_add_released(sql, first.data);
        buffer_free(&first);
    }
    for (int version = MAX_OF(from, 1) + 1; version <= schema_version(); version++)
        add_migration(sql, version);
    add_step(sql, "sql/migrate/after_migrations.sql");
    add_definitions(sql, true);
    if (from == schema_version() || from == 0)
        add_step(sql, "sql/migrate/retire.sql");
}

static void add_retirement(struct buffer *sql)
{
    add_step(sql, "sql/migrate/lock.sql");
    add_step(sql, "sql/migrate/retire.sql");
}

void script_add_retirement(struct buffer *sql)
{
    script_add_opening(sql);
    add_retirement(sql);
    buffer_add_text(sql, "COMMIT;\n");
}

static void add_plan(struct buffer *sql, const struct schema_plan *plan)
{
    buffer_add_text(sql, "DO $$ BEGIN PERFORM " STORE_SCHEMA "._seed(); PERFORM " STORE_SCHEMA
                         ".restore_access(); END $$;\n");
    add_calls(sql, "configure", plan->settings, plan->setting_count);
    add_calls(sql, "grant_access", plan->grants, plan->grant_count);
    add_calls(sql, "revoke_access", plan->revocations, plan->revocation_count);
    add_step(sql, "sql/migrate/undecided_roles.sql");
}

void script_add_closing(struct buffer *sql, const struct schema_plan *plan)
{
    add_plan(sql, plan);
    buffer_add_text(sql, "COMMIT;\n");
}

static void add_expectation(struct buffer *sql, int from)
{
    buffer_printf(sql, "SET LOCAL outbox.target_version = %d;\n", schema_version());
    buffer_printf(sql, "SET LOCAL outbox.expected_version = %d;\nSET LOCAL outbox.expected_checksums = '",
                  from);
    script_add_checksums(sql, from);
    buffer_add_text(sql, "';");
    add_step(sql, "sql/migrate/expect_version.sql");
}

static void print_statement(const struct schema_plan *plan, int from, bool may_commit, struct buffer *sql)
{
    buffer_printf(sql,
                  "-- This script of outboxd %s takes the outbox schema from version %d to %d.\n"
                  "-- It is escaped so that no tool rewrites it, and refuses to run if it was edited.\n",
                  OUTBOXD_VERSION, from, schema_version());
    struct buffer steps = {0};
    add_preparation(&steps);
    add_expectation(&steps, from);
    script_add_upgrade(&steps, plan, from);
    add_plan(&steps, plan);
    script_add_printed(sql, steps.data, plan->schema, may_commit);
    buffer_free(&steps);
}

void schema_print_statement(const struct schema_plan *plan, int from, struct buffer *sql)
{
    print_statement(plan, from, false, sql);
}

void schema_print(const struct schema_plan *plan, int from, struct buffer *sql)
{
    bool upgrades = from > 0 && from < schema_version();
    print_statement(plan, from, upgrades, sql);
    if (!upgrades)
        return;
    struct buffer steps = {0};
    add_preparation(&steps);
    add_step(&steps, "sql/migrate/after_commit.sql");
    add_retirement(&steps);
    script_add_printed(sql, steps.data, plan->schema, false);
    buffer_free(&steps);
}
