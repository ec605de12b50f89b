#include "outboxd/nats/channel.h"

#include "connection.h"
#include "outboxd/base/memory.h"
#include "outboxd/format/message.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    FLUSH_MS = 2000,
    /* More than this are dropped while nobody reads. Whoever asked will ask again. */
    PENDING_MESSAGES = 256,
    PENDING_BYTES = 256 << 10,
};

struct channel {
    struct broker *broker;
    natsSubscription *subscription;
    char subject[40];
};

struct channel *channel_open(struct broker *broker, const char *source, struct error *error)
{
    struct channel *channel = memory_zeroed(1, sizeof *channel);
    channel->broker = broker;
    snprintf(channel->subject, sizeof channel->subject, "_OUTBOXD.home.%016" PRIx64,
             message_digest(source, 0));
    natsStatus status =
        natsConnection_SubscribeSync(&channel->subscription, broker->connection, channel->subject);
    if (status == NATS_OK)
        status = natsSubscription_SetPendingLimits(channel->subscription, PENDING_MESSAGES, PENDING_BYTES);
    /* The server echoes this before it answers the flush, unless it denies either half. */
    if (status == NATS_OK)
        status = natsConnection_PublishString(broker->connection, channel->subject, "{}");
    if (status == NATS_OK)
        status = natsConnection_FlushTimeout(broker->connection, FLUSH_MS);
    if (status == NATS_OK && channel_has_news(channel))
        return channel;
    if (status == NATS_OK)
        error_set(error, ERROR_DENIED,
                  "NATS permissions deny publishing or subscribing to " CHANNEL_SUBJECTS);
    else
        broker_fail(error, status);
    channel_close(channel);
    return NULL;
}

void channel_close(struct channel *channel)
{
    if (channel != NULL && channel->subscription != NULL)
        broker_retire(channel->broker, channel->subscription);
    free(channel);
}

void channel_say(struct channel *channel, cJSON *message)
{
    char *text = cJSON_PrintUnformatted(message);
    REQUIRE(text != NULL);
    natsConnection_PublishString(channel->broker->connection, channel->subject, text);
    cJSON_free(text);
    cJSON_Delete(message);
}

bool channel_has_news(const struct channel *channel)
{
    int waiting = 0;
    return natsSubscription_GetPending(channel->subscription, &waiting, NULL) == NATS_OK && waiting > 0;
}

cJSON *channel_hear(struct channel *channel)
{
    natsMsg *message = NULL;
    if (natsSubscription_NextMsg(&message, channel->subscription, 0) != NATS_OK)
        return NULL;
    cJSON *json = cJSON_ParseWithLength(natsMsg_GetData(message), (size_t)natsMsg_GetDataLength(message));
    natsMsg_Destroy(message);
    return json;
}
