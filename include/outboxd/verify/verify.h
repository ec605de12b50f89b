/* Compares the outbox with its streams. See docs/verify.md. */
#pragma once

#include "outboxd/format/topology.h"
#include "outboxd/nats/broker.h"
#include "outboxd/pg/db.h"

enum verify_action {
    VERIFY_REPORT,
    VERIFY_REPAIR,
    VERIFY_ACCEPT,
};

struct verify_options {
    int64_t since_us;           /* since 1970; 0 for all that is kept */
    const char *aggregate_type; /* each NULL for any */
    const char *aggregate_id;
    const char *streams[TOPOLOGY_STREAMS_MAX]; /* up to a NULL; none for all */
    enum verify_action action;
    int64_t limit; /* of findings that are printed */
    bool json;
};

/* Checks, resolves if asked to, and prints the report. Fails with ERROR_FINDING if damage is left
 * unresolved, else with ERROR_FAILED if a stream could not be read. */
bool verify(struct db *db, struct broker *broker, const struct verify_options *options, struct error *error);
