/* Turns the write-ahead log of a source database into events of an outbox. docs/capture.md has the promises.
 */
#pragma once

#include "outboxd/http/probes.h"
#include "outboxd/pg/db.h"

#include <stdatomic.h>

#define CAPTURE_LIST_MAX 1000

struct capture_options {
    const struct db_config *outbox, *source;
    const char *name;        /* NULL for that of the source's database */
    const char *publication; /* NULL for the capture's own, or else the default */
    /* Each ends with a NULL. */
    const char *tables[CAPTURE_LIST_MAX + 1], *exclude[CAPTURE_LIST_MAX + 1], *expose[CAPTURE_LIST_MAX + 1];
    bool drain, skip_gap;
    struct probes *probes; /* may be NULL */
    atomic_bool *stop;     /* ends capture_run */
};

/* Adds the SQL that the tables' owner must run. It does not connect to the outbox. */
bool capture_print_setup(const struct capture_options *options, struct buffer *sql, struct error *error);
/* Adds the tables to the capture, and reads the log or stands by, through any outage, until it is stopped or
 * has drained. Returns {"capture", "events", "stored_lsn"}. */
cJSON *capture_run(const struct capture_options *options, struct error *error);
/* Gives up the tables, or all if none is named, and drops the slot when none is left.
 * Returns {"capture", "tables", "slot", "publication"}, the last two null if the slot stays. */
cJSON *capture_drop(const struct capture_options *options, struct error *error);
