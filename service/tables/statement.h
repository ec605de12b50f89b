/* What backfill, mirror and reconcile share in talking to PostgreSQL. */
#pragma once

#include "outboxd/pg/db.h"

/* Runs one statement in a transaction whose settings give values the same text in every database.
 * `settings` is more SET LOCAL statements, or "". Frees `params`, which may be NULL. */
struct rows *statement_run(struct db *db, const char *settings, const char *sql, struct params *params,
                           struct error *error);
/* The same transaction, for several statements. statement_end commits it if `fine`, and else rolls it back.
 */
bool statement_begin(struct db *db, const char *settings, struct error *error);
bool statement_end(struct db *db, bool fine, struct error *error);
/* Settings under which names of types are printed with their schemas, and only built-in names resolve. */
#define CATALOG_ONLY "SET LOCAL search_path = pg_catalog, pg_temp;"

/* The deadline of a statement that goes through a whole table, in place of --database-timeout. */
#define WHOLE_TABLE_MS ((int64_t)6 * 3600 * 1000)

/* Adds an embedded SQL file, with each {{name}} replaced. `names` has each name, then its text, up to a NULL.
 */
void statement_fill(struct buffer *out, const char *path, const char *const *names);

/* Adds text in quotes: a name for '"', and for '\'' a string under the settings above. */
void statement_add_quoted(struct buffer *out, const char *text, char quote);

/* Whether the statement only lost to another transaction, so that it may succeed the next time. */
bool statement_lost_race(const struct error *error);
