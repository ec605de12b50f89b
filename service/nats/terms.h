/* What a connection has learnt about reading a stream, so that the next reader does not run into the
 * same refusal. Safe from any thread. */
#pragma once

#include "outboxd/nats/broker.h"

struct terms {
    int replicas;    /* of a consumer, where the account has no tier for one replica; else 0 */
    int64_t idle_ns; /* the stream's cap on a consumer's inactive_threshold, or 0 */
    /* This user may not use consumers, and is not to try before then. */
    struct error denial;
    int64_t denied_until_ms;
    bool told; /* the log has said that there is no consumer */
};

/* All zero for a stream of which nothing is known. */
void terms_load(struct broker *broker, const char *stream, struct terms *terms);
void terms_store(struct broker *broker, const char *stream, const struct terms *terms);
void terms_free(struct broker *broker);
