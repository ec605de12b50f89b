/* Messages that are done with. nats.c wakes a thread of its own to free each one that is destroyed, which
 * costs wake-ups and defeats malloc's caches. So they are freed in place where the library allows it, and are
 * otherwise saved up, so that it gets many at once. For one thread at a time; starts zeroed. */
#pragma once

#include <nats/nats.h>

#define SPENT_MESSAGES 2048

struct spent {
    natsMsg *at[SPENT_MESSAGES];
    size_t count, bytes;
};

/* Takes the message, or NULL. Destroys all once they fill the list, or about `most_bytes`. */
void spent_add(struct spent *spent, natsMsg *message, size_t most_bytes);
void spent_destroy(struct spent *spent);
