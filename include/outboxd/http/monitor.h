/* What a publisher serves over HTTP: the probes, the metrics and the page. Answers come from memory
 * alone. A background job reads outbox.status() into it, so no request waits for the database. */
#pragma once

#include "outboxd/contract/background_job.h"
#include "outboxd/contract/stats.h"
#include "outboxd/http/http.h"

struct monitor;

/* Add it to the publisher, with the monitor as what is shared. The monitor knows the outboxes by it. */
extern const struct job_kind monitor_job;

/* Starts to listen; call it before the loop runs. `stats` must outlive the monitor. */
struct monitor *monitor_open(struct event_base *base, const struct process_stats *stats,
                             const struct http_address *address, bool with_page, struct error *error);
/* When that job is closed for every outbox. Takes NULL too. */
void monitor_close(struct monitor *monitor);
