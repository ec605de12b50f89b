/* Finding a server's outboxes, and watching many of them with one statement. */
#pragma once

#include "outboxd/store/store.h"

#define PATTERNS_MAX 64

/* Each list ends with NULL. In a pattern, * stands for any text; one without is a name. */
struct outbox_patterns {
    const char *schemas[PATTERNS_MAX + 1];
    const char *databases[PATTERNS_MAX + 1]; /* empty for the URL's */
    bool installs;                           /* a schema that is empty or missing counts too */
};

bool pattern_is_name(const char *pattern);
/* Whether they can mean more than one outbox. */
bool patterns_are_many(const struct outbox_patterns *patterns);
/* Whether the databases are known without asking the server. */
bool patterns_name_all_databases(const struct outbox_patterns *patterns);

/* These return a sorted array of names, which the caller frees. What was given by name is among them whether
 * it exists or not, so that its absence is reported; but a database that only matched need not have an
 * outbox. */
/* Templates match no pattern. `store` is not used if the patterns name all databases. */
cJSON *store_find_databases(struct store store, const struct outbox_patterns *patterns, struct error *error);
/* `database` is the store's, or NULL for the URL's. */
cJSON *store_find_schemas(struct store store, const struct outbox_patterns *patterns, const char *database,
                          struct error *error);

/* The result is {"positions": the last position of each, "running": the ids of running transactions}. */
void store_start_watch(struct async_db *async, const char *const *schemas, size_t count, async_db_done *done,
                       void *argument);
