/* A check of the whole set-up. It changes nothing and publishes only probes, which no stream stores. */
#pragma once

#include "outboxd/nats/broker.h"
#include "outboxd/pg/db.h"

/* Runs every check that can run; a server that is down is a finding. The caller frees the report:
 * {"ok", "problems", "warnings", "checks": [{"check", "level", "message", "remedy"}]}. */
cJSON *doctor_examine(const struct db_config *database, const struct broker_config *nats);
/* Prints the report as text on standard output. */
void doctor_print(const cJSON *report, bool colour);

/* The narrowest filter that takes in all subjects of a template, for one aggregate type or (NULL) any. */
void doctor_add_subjects(struct buffer *out, const char *pattern, const char *aggregate_type);
/* Whether some subject matches both filters. */
bool doctor_filters_overlap(const char *a, const char *b);
