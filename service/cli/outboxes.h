/* Which outboxes a command works on: --schema and --database. */
#pragma once

#include "outboxd/cli/command.h"
#include "outboxd/store/outboxes.h"

/* Reads the two flags. Unless they are patterns, it puts them into `config`, and has the log name that
 * outbox. */
bool outboxes_read(const struct arguments *arguments, bool takes_patterns, struct db_config *config,
                   struct error *error);
/* What was read. */
const struct outbox_patterns *outboxes_patterns(void);

typedef bool outbox_work(const struct arguments *arguments, const struct db_config *database, void *argument,
                         struct error *error);

/* Does the work for each outbox, in the order of their names. With patterns, it logs a failure and goes on,
 * and fails in the end. With `installs`, schemas that are empty or missing count too. */
bool outboxes_each(const struct arguments *arguments, bool installs, outbox_work *work, void *argument,
                   struct error *error);
/* Like arguments_print, and says which outbox the result is of. */
bool outboxes_print(const struct arguments *arguments, cJSON *result, void (*print)(const cJSON *result));
