/* Which kinds of event the server maps into a stream whose own subjects do not cover them. A kind is a
 * stream and a message's kind_hash. For one thread; starts zeroed. */
#pragma once

#include "outboxd/nats/sender.h"

/* A probe's ticket is this bit and its kind. The relay's tickets never get so high. */
#define MAPPING_TICKET (UINT64_C(1) << 62)

struct mappings {
    struct mapping_entry *entries;
    size_t count;
};

uint64_t mappings_ticket(const struct outgoing *message, uint64_t stream_hash);
/* What is known of a kind. Sets *probe if it is time to ask, which the caller then does. */
enum mapping mappings_find(struct mappings *mappings, uint64_t ticket, uint64_t stream_hash, bool *probe);
void mappings_take_answer(struct mappings *mappings, const struct reply *reply);
/* Forgets all. */
void mappings_free(struct mappings *mappings);
