/* Tracked and captured tables on their way to the stream and into copies: backfill, mirror and reconcile.
 * Each call blocks until it is done. All text stays the caller's. See docs/mirror.md. */
#pragma once

#include "outboxd/http/probes.h"
#include "outboxd/nats/broker.h"
#include "outboxd/pg/db.h"

#define TABLES_MAX 1000

/* The tables that a command works on, and where its results go. */
struct table_choice {
    const struct db_config *database;
    const struct db_config *source;    /* the database of captured tables, or NULL */
    const char *names[TABLES_MAX + 1]; /* up to a NULL; none stands for all */
    /* Called with each table's result, in the shape that --json prints. It frees that. */
    void (*take_result)(const void *argument, cJSON *result);
    const void *argument;
};

#define BACKFILL_JOBS_MAX 8

struct backfill_options {
    struct table_choice tables;
    int64_t batch_rows;
    int64_t jobs;
    int64_t max_backlog; /* 0 for no limit */
    bool restart;
};

#define COPY_NAMES_MAX 64

/* Tables and their copies in another database. A column is named as COLUMN or TABLE.COLUMN. */
struct copy_options {
    struct table_choice tables;
    struct db_config target;
    const char *target_table;                /* NULL for the table's own name */
    const char *ignored[COPY_NAMES_MAX + 1]; /* columns that the copy goes without, up to a NULL */
    const char *renamed[COPY_NAMES_MAX + 1]; /* "OLD=NEW", up to a NULL */
};

struct mirror_options {
    struct copy_options copy;
    const struct broker_config *nats;
    struct probes *probes; /* may be NULL */
    bool drain;
    bool restart;
    bool skip_gap;
};

struct reconcile_options {
    struct copy_options copy;
    int64_t wait_ms;
    bool repair;
};

bool backfill_run(const struct backfill_options *options, struct error *error);
/* Without `drain` it runs until SIGTERM or SIGINT, and outlasts outages. A drain that leaves a transaction
 * behind a parked event fails with ERROR_FINDING. */
bool mirror_run(const struct mirror_options *options, struct error *error);
/* It goes on after a table that fails. ERROR_FINDING if all could be judged, and a copy is left wrong. */
bool reconcile_run(const struct reconcile_options *options, struct error *error);
