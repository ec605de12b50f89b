/* Writes the SQL that installs or upgrades the schema. `migrate` runs the very text that it prints. */
#include "script.h"

#include "outboxd/asset.h"
#include "outboxd/memory.h"
#include "outboxd/text.h"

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

static bool is_definition(const struct asset *asset)
{
    return is_in(asset, "sql/functions/") || is_in(asset, "sql/triggers/") || is_in(asset, "sql/views/");
}

/* The schema version that a file of sql/migrations belongs to, which its name begins with. Else 0. */
static int version_of(const struct asset *asset)
{
    static const char folder[] = "sql/migrations/";
    return is_in(asset, folder) ? (int)strtol(asset->path + strlen(folder), NULL, 10) : 0;
}

static void add_migration(struct buffer *sql, int version)
{
    for (const struct asset *asset = asset_table; asset->path != NULL; asset++) {
        if (version_of(asset) == version)
            buffer_printf(sql, "\n%s", asset->text);
    }
}

int schema_version(void)
{
    int highest = 0;
    for (const struct asset *asset = asset_table; asset->path != NULL; asset++)
        highest = MAX_OF(highest, version_of(asset));
    return highest;
}

/* Adds the SHA-256 of `text`, and frees it. */
static void add_digest(struct buffer *sql, struct buffer *text)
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
        add_digest(sql, &migration);
    }
}

void script_add_build(struct buffer *sql)
{
    struct buffer all = {0};
    for (const struct asset *asset = asset_table; asset->path != NULL; asset++) {
        if (is_definition(asset) || version_of(asset) > 0)
            buffer_add_text(&all, asset->text);
    }
    add_digest(sql, &all);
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
        buffer_printf(sql, "DO $$ BEGIN PERFORM outbox.%s(", function);
        add_literal(sql, pairs[i].name);
        buffer_add_text(sql, ", ");
        add_literal(sql, pairs[i].value);
        buffer_add_text(sql, "); END $$;\n");
    }
}

/* Lists the tables and sequences that a migration creates, with no level. */
static void add_created_relations(struct buffer *sql, const char *migration)
{
    static const char *const labels[] = {"\nCREATE TABLE outbox.", "\nCREATE UNLOGGED TABLE outbox.",
                                         "\nCREATE SEQUENCE outbox."};
    for (size_t i = 0; i < COUNT_OF(labels); i++) {
        for (const char *name = migration; (name = strstr(name, labels[i])) != NULL;) {
            name += strlen(labels[i]);
            buffer_printf(sql, ",\n    ('%.*s', NULL)", (int)strcspn(name, " (;\n"), name);
        }
    }
}

/* Gathers the "-- Access: levels" line of each function and view, which is named after its file. */
static void add_access_list(struct buffer *sql)
{
    static const char label[] = "-- Access: ";
    buffer_add_text(
        sql, "CREATE OR REPLACE FUNCTION outbox.access_list() RETURNS TABLE (name text, levels text[])\n"
             "LANGUAGE sql IMMUTABLE AS $$ VALUES\n"
             "    ('installed', string_to_array('writer publisher operator consumer', ' '))");
    for (const struct asset *asset = asset_table; asset->path != NULL; asset++) {
        if (version_of(asset) > 0)
            add_created_relations(sql, asset->text);
        const char *line = is_definition(asset) ? strstr(asset->text, label) : NULL;
        if (line == NULL)
            continue;
        const char *name = strrchr(asset->path, '/') + 1;
        const char *levels = line + strlen(label);
        buffer_printf(sql, ",\n    ('%.*s', string_to_array('%.*s', ' '))", (int)strcspn(name, "."), name,
                      (int)strcspn(levels, "\n"), levels);
    }
    buffer_add_text(sql, "\n$$;\n");
}

/* The ledger and the lane count are functions, so that truncation and schema-only dumps keep them. */
static void add_ledger(struct buffer *sql)
{
    buffer_printf(
        sql,
        "CREATE OR REPLACE FUNCTION outbox.installed(OUT version integer, OUT oldest_binary integer,\n"
        "                                            OUT checksums text[])\n"
        "LANGUAGE sql STABLE AS $$ SELECT %d, %d, '{",
        schema_version(), OLDEST_BINARY);
    script_add_checksums(sql, schema_version());
    buffer_add_text(sql, "}'::pg_catalog.text[] $$;\n");
}

void script_add_opening(struct buffer *sql)
{
    buffer_add_text(sql, "BEGIN ISOLATION LEVEL READ COMMITTED;\n");
    buffer_add_text(sql, asset_text("sql/migrate/begin.sql"));
    buffer_add_text(sql, "SET LOCAL outbox.build = '");
    script_add_build(sql);
    buffer_add_text(sql, "';\n");
}

static void add_survey(struct buffer *sql, const char *setting)
{
    buffer_printf(sql, "DO $$ BEGIN PERFORM set_config('outbox.%s', (\n%s)::text, true); END $$;\n", setting,
                  asset_text("sql/migrate/definitions.sql"));
}

static void add_definitions(struct buffer *sql, bool whole)
{
    buffer_printf(sql, "\nSET LOCAL outbox.whole = %s;\n", whole ? "true" : "false");
    add_survey(sql, "before");
    buffer_add_text(sql, asset_text("sql/migrate/before_definitions.sql"));
    for (const struct asset *asset = asset_table; asset->path != NULL; asset++) {
        if (whole ? is_definition(asset) : is_in(asset, "sql/functions/"))
            buffer_printf(sql, "\n%s", asset->text);
    }
    add_access_list(sql);
    add_ledger(sql);
    add_survey(sql, "after");
    buffer_add_text(sql, asset_text("sql/migrate/after_definitions.sql"));
}

void script_add_functions(struct buffer *sql)
{
    add_definitions(sql, false);
}

void script_add_upgrade(struct buffer *sql, const struct schema_plan *plan, int from)
{
    if (from == 0) {
        buffer_add_text(sql, asset_text("sql/migrate/create_schema.sql"));
        buffer_printf(
            sql,
            "CREATE FUNCTION outbox.lane_count() RETURNS integer LANGUAGE sql IMMUTABLE AS 'SELECT %d';\n",
            plan->lanes > 0 ? plan->lanes : SCHEMA_LANES_DEFAULT);
    } else {
        buffer_add_text(sql, asset_text("sql/migrate/lock.sql"));
    }
    buffer_add_text(sql, asset_text("sql/migrate/before_migrations.sql"));
    for (int version = from + 1; version <= schema_version(); version++)
        add_migration(sql, version);
    buffer_printf(sql, "\n%s", asset_text("sql/migrate/after_migrations.sql"));
    add_definitions(sql, true);
}

void script_add_closing(struct buffer *sql, const struct schema_plan *plan)
{
    buffer_add_text(sql, "DO $$ BEGIN PERFORM outbox.seed(); PERFORM outbox.restore_access(); END $$;\n");
    add_calls(sql, "configure", plan->settings, plan->setting_count);
    add_calls(sql, "grant_access", plan->grants, plan->grant_count);
    add_calls(sql, "revoke_access", plan->revocations, plan->revocation_count);
    buffer_add_text(sql, asset_text("sql/migrate/undecided_roles.sql"));
    buffer_add_text(sql, "COMMIT;\n");
}

void schema_print(const struct schema_plan *plan, int from, struct buffer *sql)
{
    buffer_printf(sql, "-- outboxd %s: takes the outbox schema from version %d to %d.\n", OUTBOXD_VERSION,
                  from, schema_version());
    script_add_opening(sql);
    buffer_printf(sql, "SET LOCAL outbox.target_version = %d;\n", schema_version());
    buffer_printf(sql, "SET LOCAL outbox.expected_version = %d;\nSET LOCAL outbox.expected_checksums = '",
                  from);
    script_add_checksums(sql, from);
    buffer_printf(sql, "';\n%s", asset_text("sql/migrate/expect_version.sql"));
    script_add_upgrade(sql, plan, from);
    script_add_closing(sql, plan);
}
