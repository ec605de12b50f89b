/* The parts of a migration, for schema.c, which looks at the database between the first two. */
#pragma once

#include "outboxd/store/schema.h"

/* Begins the transaction, and waits for other migrations. */
void script_add_opening(struct buffer *sql);
/* The migrations after `from`, if any, and all definitions. It locks the tables. */
void script_add_upgrade(struct buffer *sql, const struct schema_plan *plan, int from);
/* Only the functions, which takes no lock that an application could wait for. */
void script_add_functions(struct buffer *sql);
/* Seed rows, privileges, settings, grants and COMMIT. */
void script_add_closing(struct buffer *sql, const struct schema_plan *plan);

/* After an upgrade, a transaction of its own that drops the old functions. An emit that waited behind the
 * upgrade goes on in them, and this waits for it. */
void script_add_retirement(struct buffer *sql);

/* One statement that runs the script and leaves the session's settings as they were. With `may_commit`, if it
 * is a transaction by itself, it moves to one in READ COMMITTED. */
void script_add_printed(struct buffer *sql, const char *steps, const char *schema, bool may_commit);

/* Adds the SHA-256 of `text`, and frees it. */
void script_add_digest(struct buffer *sql, struct buffer *text);
/* The SHA-256 of each of the first `count` migrations, with commas between them. */
void script_add_checksums(struct buffer *sql, int count);
/* The SHA-256 of all migrations and definitions. The manifest holds that of the build that wrote it. */
void script_add_build(struct buffer *sql);
