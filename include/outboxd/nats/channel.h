/* A subject of core NATS on which all publishers of one source hear each other, whichever database they
 * serve. Nothing on it is stored, and anything may be lost. One thread uses a channel at a time. */
#pragma once

#include "outboxd/nats/broker.h"

/* What a NATS user must be allowed to publish and subscribe to. */
#define CHANNEL_SUBJECTS "_OUTBOXD.>"

struct channel;

/* Blocks for 2 s at most. ERROR_DENIED if the user does not hear itself there. */
struct channel *channel_open(struct broker *broker, const char *source, struct error *error);
/* Before the broker is closed. Takes NULL too. */
void channel_close(struct channel *channel);

/* Frees the message. */
void channel_say(struct channel *channel, cJSON *message);
/* Never blocks. */
bool channel_has_news(const struct channel *channel);
/* The next message that has come, which the caller frees; or NULL. */
cJSON *channel_hear(struct channel *channel);
