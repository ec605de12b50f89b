/* Reads a stream in order, without gaps or repeats, through a consumer of its own that leaves
 * nothing behind. It holds about 4,096 messages or 4 MB (or a few large messages) at a time.
 * Where limits or permissions leave no consumer, it fetches one message at a time. Where that too is
 * denied, or could do harm, it fails with ERROR_DENIED.
 * One thread uses it. Only for streams with limits retention, unless it is fetch_only. */
#pragma once

#include "outboxd/nats/broker.h"

/* As a start_seq, with a filter and an end_seq: the last message that matches. */
#define READER_LAST (-1)

struct reader_options {
    const char *stream;
    const char *filter;    /* a subject filter, or NULL */
    int64_t start_seq;     /* the first sequence wanted; or 0, to go by start_time_us */
    int64_t start_time_us; /* since 1970; 0 for the start of the stream */
    int64_t end_seq;       /* the last sequence wanted, at most the stream's last_seq; 0 for no end */
    bool headers_only;
    bool fetch_only;  /* uses no consumer, so it takes nothing from a work queue or an interest stream */
    bool from_leader; /* else any replica may deliver; only the leader ever says that nothing is left */
};

/* Valid until the next call on the reader. */
struct stored_message {
    int64_t stream_seq;
    int64_t stored_us;
    int64_t pending; /* about how many messages follow */
    const char *subject;
    const char *data;
    size_t length;
    void *native;
};

enum reader_result {
    READER_MESSAGE,
    READER_IDLE, /* without an end_seq: the stream has nothing more for now */
    READER_END,  /* with an end_seq: all up to it has been read */
    READER_FAILED,
};

struct reader;

/* Copies the options. Makes no request yet. */
struct reader *reader_open(struct broker *broker, const struct reader_options *options);
/* Waits for the next message: about `idle_ms` before READER_IDLE (or not at all, for 0). A lost
 * message or consumer is mended by starting again from the last sequence, five times in a row at most. */
enum reader_result reader_next(struct reader *reader, int64_t idle_ms, struct stored_message *message,
                               struct error *error);
/* Why it has no consumer and fetches, or NULL. */
const struct error *reader_refusal(const struct reader *reader);
/* Takes NULL too. */
void reader_close(struct reader *reader);

/* The raw value of a header, or NULL. Takes a stored_message, and fits message_lookup. */
const char *reader_header(const void *message, const char *name);
/* All headers as "name: value" lines that end in CRLF, and their length. Much cheaper than
 * reader_header, if it is called first. The text lies in the message or in `scratch`. */
const char *reader_header_lines(const struct stored_message *message, struct buffer *scratch, size_t *length);
/* Calls `visit` for each header, in no particular order. */
void reader_each_header(const struct stored_message *message,
                        void (*visit)(void *argument, const char *name, const char *value), void *argument);

/* Reads the numbers in a delivery's reply subject, $JS.ACK...., into the message. */
bool reader_parse_reply(const char *reply, struct stored_message *message, int64_t *consumer_seq);
/* Reads an answer to STREAM.MSG.GET. On success, free the message with reader_free_fetched. */
bool reader_parse_fetched(const cJSON *answer, bool headers_only, struct stored_message *message);
void reader_free_fetched(struct stored_message *message);
