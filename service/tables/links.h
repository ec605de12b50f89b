/* The connections of a command on tables, whose number does not depend on how many those are. */
#pragma once

#include "outboxd/capture/reread.h"
#include "outboxd/store/mirror.h"
#include "outboxd/tables/table.h"

struct links {
    struct db *outbox;
    struct db *source; /* NULL without --source-url */
    struct db *target; /* NULL for a backfill */
    cJSON *tables;     /* see store_copied_tables */
    /* The rows of each outboxd_mirror in the target, as sql/queries/mirror/states.sql gives them. */
    cJSON *states;
};

/* Takes a zeroed struct. `names` are as in `choice`; `target` may be NULL. Close it whether this succeeds or
 * not. */
bool links_open(struct links *links, const struct table_choice *choice, const char *const *names,
                const struct db_config *target, struct error *error);
void links_close(struct links *links);
/* The tables as they are now. The caller frees the array. */
cJSON *links_list_tables(const struct links *links, const struct table_choice *choice,
                         const char *const *names, struct error *error);
/* Frees `tables` and `states`, once all pairs are open. */
void links_drop_lists(struct links *links);

/* For a captured table. Close it before the links. */
struct reread *links_open_reread(const struct links *links, const struct table_choice *choice,
                                 const char *aggregate_type, struct error *error);

bool links_read_states(struct links *links, struct error *error);
/* Adds the states in one schema to an array: all, or for an `id` above 0 that one. */
bool links_add_states(const struct links *links, const char *home, bool current, int64_t id, cJSON *states,
                      struct error *error);
