/* The message format: subjects, and CloudEvents headers in binary mode. See docs/messages.md. */
#pragma once

#include "outboxd/base/buffer.h"
#include "outboxd/base/text.h"

#include <stdbool.h>
#include <stdint.h>

/* The CloudEvents headers that outboxd writes. `verify` and `tail` tell them from the application's by this
 * table. */
enum message_header {
    CE_ID,
    CE_AGGREGATE_TYPE,
    CE_SUBJECT,
    CE_AGGREGATE_SEQ,
    CE_TYPE,
    CE_TIME,
    CE_SOURCE,
    CE_EPOCH,
    CE_GENERATION,
    CE_CONTENT_TYPE,
    CE_TXID,
    CE_TXSIZE,
    CE_PREDECESSOR,
    CE_SPECVERSION,
    MESSAGE_HEADERS,
};

extern const struct message_header_info {
    const char *name;
    size_t length;
    const char *member; /* what `tail` calls it; NULL if it leaves it out */
    bool is_number;
} message_headers[MESSAGE_HEADERS];

/* One delivery of an event. All text is UTF-8 and stays the caller's. */
struct envelope {
    const uint8_t *event_id;
    bool given_id; /* by the application, so it may not be unique in the stream */
    int generation;
    int epoch;
    const char *predecessor; /* "<epoch>:<event_id>" of the event before it, or NULL */
    int64_t aggregate_seq;
    int64_t created_us;
    int64_t txid;
    int64_t txsize; /* 0 for an event that has no transaction */
    const char *aggregate_type;
    const char *aggregate_id;
    const char *event_type;
    const char *marker_type;   /* outbox.skipped or outbox.redacted, else NULL */
    const char *content_type;  /* NULL for JSON */
    const char *headers;       /* the application's, as a flat JSON object of strings; or NULL.
                                * A marker has them for its subject alone. */
    const char *source_header; /* already encoded */
};

void message_add_subject(struct buffer *out, const char *pattern, const struct envelope *envelope);
/* A hash of the header values that go into the subject; 0 if the template has none. */
uint64_t message_header_hash(const char *pattern, const struct envelope *envelope);
/* The length of a template's or subject's first part. The dot in {header.NAME} does not end it. */
size_t message_part_length(const char *pattern);
/* Adds "name: value" lines with CRLF between them. The last is always ce-epoch, whose value has no
 * colon: outgoing_encode splits the text at the last one. */
void message_add_headers(struct buffer *out, const struct envelope *envelope);
/* The size that a server compares with max_payload, given the length of those lines. */
size_t message_wire_size(size_t headers_length, size_t payload_length);

/* Encodes one value as it stands in a ce- header. text_add_decoded undoes it. */
void message_add_header_value(struct buffer *out, const char *text);

/* The subject filter that takes in all subjects of a template: its literal first parts and ">".
 * With an aggregate_type, that placeholder counts as literal. */
void message_add_filter(struct buffer *out, const char *pattern, const char *aggregate_type);
/* Whether a filter with * and > takes in a subject, or all subjects of another filter. */
bool message_filter_covers(const char *filter, const char *subject);

/* What the headers of a stored message say about its delivery. */
struct message_identity {
    uint8_t event_id[UUID_BYTES];
    int generation;
    int epoch;
    int64_t aggregate_seq;
    int64_t created_us;
};

/* Returns a header's value, or NULL. */
typedef const char *message_lookup(const void *message, const char *name);
/* Adds, as a JSON object, header values that give a stored message's subject again; nothing if the template
 * has none. They are read from the subject if it fits the template, as a marker has no such headers. */
void message_add_subject_headers(struct buffer *out, const char *pattern, const struct envelope *names,
                                 const char *subject, message_lookup *lookup, const void *message);
/* False unless the message is a well-formed one of this source. */
bool message_identify(message_lookup *lookup, const void *message, const char *source_header,
                      struct message_identity *identity);
/* 64 bits of a hash of a source and a time, the same on every machine. */
uint64_t message_digest(const char *source, int64_t time_us);
/* Reads a Nats-Msg-Id: "<event_id>[:<generation>][@<digest>]". */
bool message_parse_id(const char *text, uint8_t event_id[UUID_BYTES], int *generation);
