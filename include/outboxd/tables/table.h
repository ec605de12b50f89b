/* A tracked table on its way to the stream and into a copy: backfill, mirror and reconcile.
 * Each call blocks until it is done. All text stays the caller's. See docs/tables.md. */
#pragma once

#include "outboxd/nats/broker.h"
#include "outboxd/pg/db.h"

#define BACKFILL_JOBS_MAX 8

struct backfill_options {
    const struct db_config *database;
    const char *table;
    int64_t batch_rows;
    int64_t jobs;
    int64_t max_backlog; /* 0 for no limit */
    bool restart;
};

#define COPY_NAMES_MAX 64

/* A table and its copy in another database. */
struct copy_options {
    const struct db_config *database;
    const char *table;
    struct db_config target;
    const char *target_table;                /* NULL for the table's own name */
    const char *ignored[COPY_NAMES_MAX + 1]; /* columns that the copy goes without, up to a NULL */
};

struct mirror_options {
    struct copy_options copy;
    const struct broker_config *nats;
    const char *renamed[COPY_NAMES_MAX + 1]; /* "OLD=NEW", up to a NULL */
    bool drain;
    bool restart;
    bool skip_gap;
};

struct reconcile_options {
    struct copy_options copy;
    int64_t wait_ms;
    bool repair;
};

/* Each returns its result in the shape that --json prints, or NULL. The caller frees it. */
cJSON *backfill_run(const struct backfill_options *options, struct error *error);
/* Without `drain` it runs until SIGTERM or SIGINT, and outlasts outages. */
cJSON *mirror_run(const struct mirror_options *options, struct error *error);
/* It succeeds if the comparison was made, whatever it found. */
cJSON *reconcile_run(const struct reconcile_options *options, struct error *error);
