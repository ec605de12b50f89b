/* /healthz, /readyz and /metrics for a command that blocks while it works. They are served by a thread of
 * their own, from what the command last set. */
#pragma once

#include "outboxd/http/http.h"

struct probes;

/* Not ready until the first probes_set. */
struct probes *probes_open(const struct http_address *address, struct error *error);
/* Takes NULL too. */
void probes_close(struct probes *probes);

/* From any thread; does nothing for NULL probes. `unready` is the reason, or NULL if ready. The metrics of
 * the process itself are added to `metrics`, which may be NULL to keep the last. Both are copied. */
void probes_set(struct probes *probes, const char *unready, const struct buffer *metrics);

/* Begins a metric in Prometheus' text format. Its samples must follow. */
void probes_add_metric(struct buffer *out, const char *name, const char *type, const char *help);
/* `labels` holds names and values in turn, up to a NULL name; it may be NULL. */
void probes_add_sample(struct buffer *out, const char *name, const char *const *labels, double value);
