/* The publisher: a process whose one libevent loop carries out what the relays of its outboxes decide. */
#pragma once

#include "outboxd/contract/background_job.h"
#include "outboxd/contract/stats.h"
#include "outboxd/store/outboxes.h"

struct publisher_config {
    const struct db_config *database;
    /* Unless they are many, it serves the outbox of `database`, under the name that the log has now. */
    struct outbox_patterns patterns;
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
/* Has every outbox run the job; at most four. An outbox's argument is what the job's `open` makes of
 * `shared`, or else `size` zeroed bytes. The pointers must stay valid until publisher_run returns. */
void publisher_add_job(struct publisher *publisher, const struct job_kind *job, void *shared, size_t size);
/* For others that run on the loop. They must free their events before publisher_free. */
struct event_base *publisher_base(const struct publisher *publisher);
const struct process_stats *publisher_stats(const struct publisher *publisher);

/* Runs until SIGTERM or SIGINT, or until a drain ends: ERROR_FINDING if parked events block it. */
bool publisher_run(struct publisher *publisher, struct error *error);
void publisher_free(struct publisher *publisher);
