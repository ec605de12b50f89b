/* Single messages from a stream's leader, by STREAM.MSG.GET. The answer always holds the body, in base64,
 * so this is only for where no consumer can be had. Where a fetch could do harm, the error is ERROR_DENIED.
 */
#pragma once

#include "outboxd/nats/reader.h"

#include <nats/nats.h>

struct fetcher {
    struct broker *broker;
    const char *stream;
    int64_t first_seq, last_seq; /* as of fetcher_look */
    /* A leaf node may lie on the way, so every fetch needs a look of its own. */
    bool far;
};

/* Describes the stream, and refuses it if one of its messages might not get here safely. */
bool fetcher_look(struct fetcher *fetcher, struct error *error);

/* After a look: the message at `seq`; with a filter, the first match from there on; and for READER_LAST, the
 * last match. message->native is NULL if there is none, and else the caller's to destroy. */
bool fetcher_get(struct fetcher *fetcher, int64_t seq, const char *filter, bool headers_only,
                 struct stored_message *message, struct error *error);
/* After a look: the first sequence from which on no message is older than this time. */
bool fetcher_find_time(struct fetcher *fetcher, int64_t time_us, int64_t *seq, struct error *error);
