/* The environment, as a source of settings. */
#pragma once

#include "outboxd/cli/command.h"

/* Takes off what an env file or `echo` leaves around a value: line ends and, unless `keep_spaces`, spaces.
 * Unsets a variable that is blank. Call it before any thread starts. */
void variables_tidy(const char *name, bool keep_spaces);
