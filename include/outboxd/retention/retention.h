/* Pruning, as a background job and as a command. What may go is decided in SQL (_prune_step);
 * this side reads the consumers' places from NATS and paces the steps. See docs/retention.md. */
#pragma once

#include "outboxd/base/clock.h"
#include "outboxd/contract/background_job.h"

/* What the job remembers between runs. Pass a zeroed one as its argument. */
struct retention_pace {
    int64_t sweep;     /* the id after which its sweep of the leftover ranges goes on */
    int64_t period_ms; /* when the current period began */
    int64_t wasted_us; /* spent in that period on steps that changed nothing */
    bool lacked_nats;  /* in the last run */
};

extern const struct job_kind retention_job;

struct retention_totals {
    int64_t events;
    int64_t payload_bytes;
    int64_t capped; /* of the events, those that a holder still wanted */
    /* The range of their created_at, in RFC 3339; empty if there are none. */
    char oldest[CLOCK_TIME_SIZE];
    char newest[CLOCK_TIME_SIZE];
    int unread; /* consumers whose place could not be read; each has been logged */
};

/* Prunes all that may go now, or with `dry_run` only counts it. It connects to NATS unless
 * hold_consumers is none. `totals` must be zeroed, and is right after a failure too. */
bool retention_apply(struct db *db, const struct broker_config *nats, bool dry_run,
                     struct retention_totals *totals, struct error *error);

/* Logs a warning for each holder in outbox.retention_status() that retention_max has overridden. */
void retention_warn_of_cap(const cJSON *status);

/* The sequence up to which a consumer needs nothing more, given JetStream's info on it and the
 * stream's last sequence from before that info was read. False if the info cannot be trusted. */
bool retention_consumer_place(const cJSON *info, int64_t last_seq, int64_t *stream_seq);
