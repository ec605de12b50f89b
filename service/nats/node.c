#include "outboxd/nats/node.h"

#include "connection.h"
#include "outboxd/base/text.h"

#include <stdio.h>

void node_read_site(const struct broker *broker, struct site *site)
{
    struct buffer prefix = {0};
    broker_add_api_prefix(broker, &prefix);
    snprintf(site->login, sizeof site->login, "%s %s", buffer_text(&prefix), broker->facts.login);
    buffer_free(&prefix);
    snprintf(site->address, sizeof site->address, "%s", broker->facts.address);
    if (natsConnection_GetConnectedServerId(broker->connection, site->server, sizeof site->server) != NATS_OK)
        site->server[0] = '\0';
    text_make_ascii(site->login);
    text_make_ascii(site->address);
    text_make_ascii(site->server);
}

void node_hang_up(struct broker *broker)
{
    natsConnection_Close(broker->connection);
}
