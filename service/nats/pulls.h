/* Reading through one consumer: its open pulls and its deliveries. */
#pragma once

#include "connection.h"
#include "consumer.h"
#include "tray.h"

/* Two pulls are open at a time, so that the server works while the caller does. */
#define PULLS_OPEN 2

/* A delivery does not say which pull it answers, and a pull that has had all its messages may end in silence.
 * So deliveries are counted against the oldest. */
struct pull {
    int64_t number;
    int64_t messages_left;
    int64_t delivered_before; /* the consumer's count when it was opened */
    int64_t max_bytes;
};

/* Starts zeroed. It has a consumer while `started`. */
struct pulls {
    struct broker *broker;
    const char *stream;
    struct consumer consumer;
    bool started;
    struct tray tray;
    struct buffer subject;
    int64_t delivered; /* by this consumer */
    int64_t pending;
    int64_t max_bytes;
    int64_t silent_since_ms; /* 0 until a wait has been in vain */
    struct pull open[PULLS_OPEN];
    int open_count;
    int64_t last_number;
    bool none_left;      /* the server said so to a pull that would not wait */
    int expired_in_vain; /* pulls that were opened after the last delivery, and waited out their time */
    int expires_ms;
    natsMsg *current;
    struct spent spent;
};

#define PULLS_SILENCE_MS 4000

bool pulls_start(struct pulls *pulls, struct broker *broker, const struct reader_options *options,
                 bool patient, struct error *error);
/* Deletes the consumer, if there is one. It can be started again. */
void pulls_stop(struct pulls *pulls);
void pulls_free(struct pulls *pulls);

/* Keeps pulls open, none for more than `wanted` messages. */
bool pulls_ask(struct pulls *pulls, int64_t wanted, struct error *error);
/* With no pull open: asks whether anything is left. If nothing is, these pulls end with `none_left` set. */
bool pulls_ask_if_any(struct pulls *pulls, struct error *error);
/* Waits briefly for anything from the server. message->native is NULL if no delivery came, and else
 * lasts until the next call. */
bool pulls_receive(struct pulls *pulls, int64_t wait_ms, struct stored_message *message, struct error *error);
