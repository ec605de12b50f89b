/* --source-url, for the commands that read a captured table's own database. */
#pragma once

#include "outboxd/cli/command.h"

/* clang-format off */
#define SOURCE_FLAGS \
    {"source-url", "URL", NULL, "The database of captured tables", FLAG_VARIABLE}, \
    {"source-url-file", "FILE", NULL, "A file that holds that URL", FLAG_VARIABLE}, \
    {"source-password-file", "FILE", NULL, "A file that holds its password", FLAG_VARIABLE}
/* clang-format on */

/* *given is false if there is no URL, and then `source` must not be used. */
bool source_read_config(const struct arguments *arguments, struct db_config *source, bool *given,
                        struct error *error);
