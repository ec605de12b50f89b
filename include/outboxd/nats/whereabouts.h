/* The broker's half of `outboxd explain`: whether a stream has an event, and who has read past it. */
#pragma once

#include "outboxd/nats/broker.h"

/* Gives each event of store_explain's result `in_stream`, `whereabouts` and `consumers`; the first and last
 * are null where NATS could not tell. It reads no body. Without a broker, `outage` says why. After one
 * failure of NATS to answer, it asks no more. */
void whereabouts_add(struct broker *broker, const char *outage, cJSON *explanation);
