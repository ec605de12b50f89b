/* Keys whose rows differed when reconcile looked: tells lag from drift, and repairs the drift. */
#pragma once

#include "pair.h"

enum drift {
    DRIFT_MISSING, /* only in the table */
    DRIFT_EXTRA,   /* only in the copy */
    DRIFT_CHANGED,
    DRIFT_KINDS,
};

extern const char *const drift_names[DRIFT_KINDS];

enum {
    SOURCE,
    TARGET,
    SIDES,
};

/* The name that `rows` gives the hash of a whole row. */
#define ROW_HASH "\"outboxd hash\""

struct suspects {
    /* Set by the caller. */
    struct pair *pair;
    int64_t wait_ms;
    bool repair;
    /* Each side as a subquery with the key's columns, by the table's names, and ROW_HASH. */
    const struct buffer *rows;
    const cJSON *repaired_before; /* `repairs` of the last run */
    cJSON *examples;              /* an array, which gets the first 100 differences */
    cJSON *repairs;               /* an array, which gets digests of the first 100 repaired rows */

    int64_t found[DRIFT_KINDS];
    int64_t lagging;   /* rows that could not be judged, since their events had not arrived in time */
    int64_t caught_up; /* rows that differed only because their events were on the way */
    int64_t repaired;
    int64_t unmended; /* rows that the last run repaired, and that have not changed in the table since */

    struct suspect *list;
    size_t count;
    size_t bytes;
};

/* Takes a key as an array literal. It keeps 20,000 keys or 4 MB at most, and settles them when full. */
bool suspects_add(struct suspects *suspects, const char *key, struct error *error);
/* Judges all that it keeps. */
bool suspects_settle(struct suspects *suspects, struct error *error);
void suspects_free(struct suspects *suspects);
