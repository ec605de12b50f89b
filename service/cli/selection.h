/* What verify, replay and erase share in choosing events. */
#pragma once

#include "outboxd/cli/command.h"
#include "outboxd/format/topology.h"

/* Connects with a deadline that allows for a count of all events, unless --database-timeout is given. */
struct db *selection_connect(const struct arguments *arguments, struct error *error);

/* Reads --aggregate-type and --aggregate-id, each NULL if it is not given. */
bool selection_aggregate(const struct arguments *arguments, const char **type, const char **id,
                         struct error *error);

/* Reads a flag that is a time, or a duration back from the database's clock, as microseconds
 * since 1970. Leaves *wall_us alone if it is not given. */
bool selection_time(const struct arguments *arguments, const char *name, struct db *db, int64_t *wall_us,
                    struct error *error);
