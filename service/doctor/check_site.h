/* Whether publishers would take the NATS system that `doctor` reaches for the outbox's own. */
#pragma once

#include "checkup.h"
#include "outboxd/stream.h"

/* Reports a problem, and returns false, if they would refuse it, or would leave a missing stream to its
 * owner. `info` is NULL for a stream that does not exist. */
bool check_site(struct checkup *checkup, struct broker *broker, const struct topology_stream *stream,
                const struct stream_info *info);
