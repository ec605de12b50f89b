/* Taking messages out of streams, and finding the other streams that messages flow into. All block. */
#pragma once

#include "outboxd/nats/broker.h"

/* Deletes the message at a sequence, and has the server overwrite its bytes. Succeeds too if it is gone
 * already. */
bool removal_delete(struct broker *broker, const char *stream, int64_t seq, struct error *error);

/* The configurations of all of the account's streams, as an array that the caller frees. Fails if the
 * server could not describe one of them. */
cJSON *removal_list_streams(struct broker *broker, struct error *error);

/* How the stream `to` gets messages of the stream `from`, given their configurations: "mirrors", "sources" or
 * "may store what is republished by". NULL if it does not. */
const char *removal_relation(const cJSON *to, const cJSON *from);
