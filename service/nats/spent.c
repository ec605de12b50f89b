#include "spent.h"

enum {
    /* A guess at a message's subject, headers and structure, whose size nats.c does not tell. */
    OVERHEAD_BYTES = 768,
    /* Up to 3.13, natsMsg_Destroy does nothing to our messages but have natsMsg_free called. */
    UNREAD_VERSION = 0x030e00,
};

/* What nats.c's own thread calls. It is in no header, and not every build exports it. */
extern void natsMsg_free(void *message) __attribute__((weak));

void spent_add(struct spent *spent, natsMsg *message, size_t most_bytes)
{
    if (message == NULL)
        return;
    if (natsMsg_free != NULL && nats_GetVersionNumber() < UNREAD_VERSION) {
        natsMsg_free(message);
        return;
    }
    spent->at[spent->count++] = message;
    spent->bytes += (size_t)natsMsg_GetDataLength(message) + OVERHEAD_BYTES;
    if (spent->count == SPENT_MESSAGES || spent->bytes >= most_bytes)
        spent_destroy(spent);
}

void spent_destroy(struct spent *spent)
{
    for (size_t i = 0; i < spent->count; i++)
        natsMsg_Destroy(spent->at[i]);
    spent->count = spent->bytes = 0;
}
