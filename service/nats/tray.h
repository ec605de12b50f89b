/* Where the deliveries and statuses of one consumer wait for its reader. They come in on the connection's one
 * inbox, by callback: nats.c's blocking call destroys any message without a body whose Status header says
 * 503, and an account may limit subscriptions. What is pulled bounds it. */
#pragma once

#include "outboxd/nats/broker.h"

#include <nats/nats.h>
#include <sys/queue.h>

/* Starts zeroed. */
struct tray {
    LIST_ENTRY(tray) link;
    struct broker *broker; /* while it is open */
    const char *consumer;
    struct buffer arrived; /* under the broker's lock, like `awaited` */
    bool awaited;
    struct buffer taken;
    size_t next;
};

/* Takes what is delivered by this consumer, or sent to <inbox>.<consumer>-<anything>. Keeps the name. */
void tray_open(struct tray *tray, struct broker *broker, const char *consumer);
void tray_close(struct tray *tray);
/* The caller destroys the message. Else NATS_TIMEOUT or NATS_CONNECTION_CLOSED. */
natsStatus tray_next(struct tray *tray, int64_t wait_ms, natsMsg **message);

/* For the inbox's callback: takes the message if `address`, a subject, names the consumer of an open tray. */
bool tray_offer(struct broker *broker, const char *address, natsMsg *message);
