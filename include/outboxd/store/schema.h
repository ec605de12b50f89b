/* Installing and checking the outbox schema. */
#pragma once

#include "outboxd/format/topology.h"
#include "outboxd/pg/db.h"

#define SCHEMA_LANES_DEFAULT 16

/* The version that this binary installs and needs: the number of its migrations. A release that
 * changes any SQL adds a migration, if only an empty one. */
int schema_version(void);

struct schema_pair {
    const char *name;
    const char *value;
};

struct schema_plan {
    int lanes; /* 0 for the default, or for what is installed */
    const struct schema_pair *settings;
    size_t setting_count;
    const struct schema_pair *grants; /* role and level */
    size_t grant_count;
    const struct schema_pair *revocations; /* likewise; applied after the grants */
    size_t revocation_count;
    const char *schema; /* for a printed script; NULL for the default */
};

/* Writes the SQL that takes a database from one version (0 for none) to ours, as one statement, which joins
 * the transaction that it finds. */
void schema_print_statement(const struct schema_plan *plan, int from, struct buffer *sql);
/* The same, and for an upgrade a second statement, which drops the old functions if the first has committed.
 */
void schema_print(const struct schema_plan *plan, int from, struct buffer *sql);

/* Installs or upgrades, puts back definitions and seed rows, and applies the plan, all or nothing. It
 * runs no DDL on a schema that is intact or newer. The server's warnings, which are logged, say what it
 * mended. *from is the version that it found. */
bool schema_migrate(struct db *db, const struct schema_plan *plan, int *from, struct error *error);

/* Fails, naming the remedy, unless this binary can serve the installed schema. */
bool schema_check(struct db *db, struct error *error);
bool schema_check_oldest(int64_t oldest_binary, struct error *error);

/* Holds the installed functions, views and triggers against this binary's: {"same_build", "objects":
 * [{"name", "state"}]}, with the states of sql/migrate/definitions.sql. A JSON null for a newer schema. */
cJSON *schema_survey(struct db *db, struct error *error);

/* What any role can learn of the server and of its own levels, with or without the schema. The caller frees
 * it. */
cJSON *schema_describe_server(struct db *db, struct error *error);

/* Connects and checks. */
struct db *schema_connect(const struct db_config *config, struct error *error);
/* The caller frees it. */
struct topology *schema_topology(struct db *db, struct error *error);
