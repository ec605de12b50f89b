/* The flags that mirror and reconcile share. */
#pragma once

#include "outboxd/cli/command.h"
#include "outboxd/tables/table.h"

/* clang-format off */
#define COPY_FLAGS \
    {"target-url", "URL", NULL, "The database that holds the copy", FLAG_VARIABLE}, \
    {"target-url-file", "FILE", NULL, "A file that holds that URL", FLAG_VARIABLE}, \
    {"target-table", "NAME", NULL, "The copy's name, if not the table's own", 0}, \
    {"ignore-column", "NAME", NULL, "A column that the copy goes without", FLAG_REPEATS}
/* clang-format on */

bool copy_read_options(const struct arguments *arguments, struct copy_options *options, struct error *error);
