/* The NATS server at the other end of a connection. */
#pragma once

#include "outboxd/nats/broker.h"

/* Where a connection reaches NATS. All of it is printable ASCII, and none of it is secret. */
struct site {
    char login[400]; /* the user and the prefix of JetStream's API, which together choose the account */
    char address[300];
    char server[64]; /* its id, which is new at each start */
};

void node_read_site(const struct broker *broker, struct site *site);
/* Ends the connection, so that the calls that wait on it fail soon. Blocks. broker_close must follow. */
void node_hang_up(struct broker *broker);
