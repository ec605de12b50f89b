/* A stored message as verify compares it: the bytes of outbox._verify_record(), made from the
 * message alone, and a memory of which numbers have been seen. No I/O. */
#pragma once

#include "outboxd/base/buffer.h"
#include "outboxd/base/text.h"

#include <stdbool.h>
#include <stdint.h>

/* Which messages are wanted. */
struct record_filter {
    struct buffer *sources; /* as ce-source carries them */
    size_t source_count;
    const char *aggregate_type; /* each NULL for any */
    const char *aggregate_id;
};

struct record_message {
    int64_t stream_seq;
    const char *headers; /* "name: value" lines that end in CRLF; any bytes */
    size_t headers_length;
    const char *body;
    size_t body_length;
};

/* A part of the buffer that the record was added to. */
struct record_span {
    size_t offset;
    size_t length;
};

/* What is unreadable is zero here, except the time, which is the end of time. Such a record
 * matches no event. */
struct record {
    int64_t stream_seq;
    int64_t aggregate_seq;
    int64_t created_us;
    uint8_t event_id[UUID_BYTES];
    int generation;
    bool is_marker; /* it stands in for a skipped or redacted event */
    struct record_span whole;
    struct record_span aggregate_type; /* decoded; at most 255 bytes each */
    struct record_span aggregate_id;
};

enum record_result {
    RECORD_ADDED,
    RECORD_OTHER_SOURCE,
    RECORD_OTHER_AGGREGATE,
};

/* Adds a wanted message's record to `out`: its headers, and at most 1 KiB of its body. */
enum record_result record_add(struct buffer *out, const struct record_message *message,
                              const struct record_filter *filter, struct record *record);

#define RECORD_DIGEST_BYTES 32
void record_digest(const void *bytes, size_t length, uint8_t digest[RECORD_DIGEST_BYTES]);

/* The last number seen of recent aggregates, in 8 MB however many there are. */
struct last_seen;

struct last_seen *last_seen_new(void);
/* Notes messages in stream order, whose records were added to `bytes`. Says of each whether it is its
 * aggregate's first event, or directly follows its predecessor: false also where the aggregate has
 * been forgotten. */
void last_seen_note(struct last_seen *last_seen, const char *bytes, const struct record *records,
                    size_t count, bool *follows);
void last_seen_free(struct last_seen *last_seen);
