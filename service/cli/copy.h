/* The flags that backfill, mirror and reconcile share. */
#pragma once

#include "outboxd/tables/table.h"
#include "source.h"

/* clang-format off */
#define TABLE_FLAGS \
    {"all", NULL, NULL, "Every tracked table, and with --source-url every captured one", 0}, \
    SOURCE_FLAGS

#define COPY_FLAGS \
    TABLE_FLAGS, \
    {"target-url", "URL", NULL, "The database that holds the copies", FLAG_VARIABLE}, \
    {"target-url-file", "FILE", NULL, "A file that holds that URL", FLAG_VARIABLE}, \
    {"target-password-file", "FILE", NULL, "A file that holds its password", FLAG_VARIABLE}, \
    {"target-table", "NAME", NULL, "The copy's name, if not the table's own; for one table", 0}, \
    {"ignore-column", "[TABLE.]NAME", NULL, "A column that the copy goes without", FLAG_REPEATS}, \
    {"rename-column", "OLD=NEW", NULL, "Where to put a column that the copy knows by another name", FLAG_REPEATS}
/* clang-format on */

/* What a table_choice points to. The caller sets the first two. */
struct table_command {
    const struct arguments *arguments;
    void (*print)(const cJSON *result);
    struct db_config source;
};

bool copy_read_tables(struct table_command *command, struct table_choice *choice, struct error *error);
bool copy_read_options(struct table_command *command, struct copy_options *options, struct error *error);
