/* The publisher: a process whose one libevent loop carries out what the relays of its outboxes decide. One
 * outbox is configured, and the background jobs and stats below are its. */
#pragma once

#include "outboxd/contract/background_job.h"
#include "outboxd/contract/stats.h"

struct publisher_config {
    const struct db_config *database;
    const struct broker_config *nats;
    int64_t lease_ms;
    int64_t ack_timeout_ms;
    bool migrate;
    bool drain;
    int64_t drain_timeout_ms;
    int64_t drain_on_term_ms;
};

struct publisher;

/* What `config` points to must outlive the publisher. */
struct publisher *publisher_open(const struct publisher_config *config, struct error *error);
/* At most eight. Both pointers must stay valid until publisher_run returns. */
void publisher_add_job(struct publisher *publisher, const struct job_kind *job, void *argument);
/* For others that run on the loop. They must free their events before publisher_free. */
struct event_base *publisher_base(const struct publisher *publisher);
const struct stats *publisher_stats(const struct publisher *publisher);

/* Runs until SIGTERM or SIGINT, or until a drain ends: ERROR_FINDING if parked events block it. */
bool publisher_run(struct publisher *publisher, struct error *error);
void publisher_free(struct publisher *publisher);
