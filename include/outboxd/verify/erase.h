/* Removes an aggregate's content from the database and the streams. See docs/erasure.md. */
#pragma once

#include "outboxd/format/topology.h"
#include "outboxd/nats/broker.h"
#include "outboxd/pg/db.h"

struct erase_options {
    const char *aggregate_type;
    const char *aggregate_id;
    const char *reason;
    const char *streams[TOPOLOGY_STREAMS_MAX]; /* others' streams to delete from too; up to a NULL */
    int64_t timeout_ms;                        /* for each wait for the publishers */
    bool json;
};

/* Erases, and prints the report. Succeeds only if a last search found no copy. The database's part is done
 * even if NATS cannot be reached. */
bool erase(struct db *db, const struct broker_config *nats, const struct erase_options *options,
           struct error *error);
