#include "outboxd/verify/record.h"

#include "outboxd/base/clock.h"
#include "outboxd/base/memory.h"
#include "outboxd/format/message.h"

#include <endian.h>
#include <limits.h>
#include <openssl/evp.h>
#include <pthread.h>
#include <stdlib.h>
#include <strings.h>

enum {
    INLINE_BODY_MAX = 1024,
    NAME_BYTES_MAX = 255,
    APPLICATION_HEADERS_MAX = 64,
};

#define POSTGRES_EPOCH_US INT64_C(946684800000000)
#define END_OF_TIME_US INT64_C(253402300799000000)

struct slice {
    const char *start; /* NULL for a header that is not there */
    size_t length;
};

struct header {
    struct slice name, value;
};

struct headers {
    struct slice attribute[MESSAGE_HEADERS];
    size_t count;
    bool irregular; /* in a way that outboxd never writes */
    struct header application[APPLICATION_HEADERS_MAX];
};

static bool equals(struct slice slice, const char *text, size_t length)
{
    return slice.start != NULL && slice.length == length && memcmp(slice.start, text, length) == 0;
}

static bool has_prefix(struct slice name, const char *prefix)
{
    return name.length >= strlen(prefix) && strncasecmp(name.start, prefix, strlen(prefix)) == 0;
}

static struct slice trimmed(const char *start, const char *end)
{
    while (start < end && *start == ' ')
        start++;
    while (start < end && (end[-1] == ' ' || end[-1] == '\r'))
        end--;
    return (struct slice){start, (size_t)(end - start)};
}

/* Release 0.1.0 let applications use the name ce-predecessor, so only "<epoch>:<id>" is ours. */
static bool is_predecessor(struct slice value)
{
    uint8_t id[UUID_BYTES];
    const char *colon = memchr(value.start, ':', value.length);
    return colon != NULL && text_parse_uuid(colon + 1, (size_t)(value.start + value.length - colon - 1), id);
}

static void take_header(struct headers *headers, struct slice name, struct slice value)
{
    for (size_t i = 0; i < MESSAGE_HEADERS; i++) {
        if (equals(name, message_headers[i].name, message_headers[i].length) &&
            (i != CE_PREDECESSOR || is_predecessor(value))) {
            headers->irregular |= headers->attribute[i].start != NULL;
            headers->attribute[i] = value;
            return;
        }
    }
    /* These are for the broker, which may add its own. */
    if (has_prefix(name, "nats-"))
        return;
    if (headers->count < APPLICATION_HEADERS_MAX)
        headers->application[headers->count++] = (struct header){name, value};
    else
        headers->irregular = true;
}

static void parse_headers(const char *line, size_t length, struct headers *headers)
{
    memset(headers, 0, offsetof(struct headers, application));
    for (const char *end = line + length; line < end;) {
        const char *line_end = memchr(line, '\n', (size_t)(end - line));
        line_end = line_end != NULL ? line_end : end;
        const char *colon = memchr(line, ':', (size_t)(line_end - line));
        if (colon != NULL)
            take_header(headers, (struct slice){line, (size_t)(colon - line)}, trimmed(colon + 1, line_end));
        else
            headers->irregular = true;
        line = line_end + (line_end < end);
    }
}

/* Room for any number or time. A longer value is neither, and comes out empty. */
#define SHORT_TEXT_SIZE 40
static const char *short_text(struct slice value, char text[SHORT_TEXT_SIZE])
{
    size_t length =
        value.length > 0 && value.length < SHORT_TEXT_SIZE && memchr(value.start, 0, value.length) == NULL
            ? value.length
            : 0;
    if (length > 0)
        memcpy(text, value.start, length);
    text[length] = '\0';
    return text;
}

static void read_identity(struct headers *headers, struct record *record)
{
    char text[SHORT_TEXT_SIZE];
    const struct slice *attribute = headers->attribute;
    int64_t generation = 0;
    int64_t epoch;
    bool readable = equals(attribute[CE_SPECVERSION], "1.0", 3) &&
                    text_parse_number(short_text(attribute[CE_EPOCH], text), &epoch);
    if (attribute[CE_ID].start == NULL ||
        !text_parse_uuid(attribute[CE_ID].start, attribute[CE_ID].length, record->event_id)) {
        memset(record->event_id, 0, UUID_BYTES);
        readable = false;
    }
    if (attribute[CE_GENERATION].start != NULL &&
        (!text_parse_number(short_text(attribute[CE_GENERATION], text), &generation) ||
         generation > INT_MAX)) {
        generation = 0;
        readable = false;
    }
    record->generation = (int)generation;
    short_text(attribute[CE_TYPE], text);
    record->is_marker = strcmp(text, "outbox.redacted") == 0 || strcmp(text, "outbox.skipped") == 0;
    if (!text_parse_number(short_text(attribute[CE_AGGREGATE_SEQ], text), &record->aggregate_seq))
        record->aggregate_seq = 0;
    if (!clock_parse_time(short_text(attribute[CE_TIME], text), &record->created_us))
        record->created_us = END_OF_TIME_US;
    headers->irregular |= !readable;
}

/* The rest writes the record: the id and time in binary, then a line for each other field, then the
 * body. No field of an event holds a line break, so such records can be joined without ambiguity. */

static void add_number_line(struct buffer *out, uint64_t number)
{
    buffer_add_number(out, number);
    buffer_add_text(out, "\n");
}

static void add_decoded(struct buffer *out, struct headers *headers, struct slice value)
{
    size_t start = out->length;
    if (value.length > 0 && memchr(value.start, '%', value.length) != NULL) {
        text_add_decoded(out, value.start, value.length);
        headers->irregular |= memchr(out->data + start, '\n', out->length - start) != NULL;
    } else {
        buffer_add(out, value.start, value.length);
    }
}

static struct record_span add_attribute_line(struct buffer *out, struct headers *headers,
                                             enum message_header which)
{
    size_t start = out->length;
    add_decoded(out, headers, headers->attribute[which]);
    struct record_span span = {start, out->length - start};
    buffer_add_text(out, "\n");
    return span;
}

static void add_json_string(struct buffer *out, struct slice text)
{
    buffer_add_text(out, "\"");
    size_t plain = 0;
    for (size_t i = 0; i < text.length; i++) {
        if (text.start[i] == '"' || text.start[i] == '\\') {
            buffer_add(out, text.start + plain, i - plain);
            buffer_add_text(out, "\\");
            plain = i;
        }
    }
    buffer_add(out, text.start + plain, text.length - plain);
    buffer_add_text(out, "\"");
}

/* The order of the keys in jsonb. */
static int compare_names(const void *left, const void *right)
{
    struct slice a = ((const struct header *)left)->name;
    struct slice b = ((const struct header *)right)->name;
    return a.length != b.length ? (a.length < b.length ? -1 : 1) : memcmp(a.start, b.start, a.length);
}

/* As PostgreSQL prints jsonb. An event's headers hold no control characters to escape. */
static void add_application_headers(struct buffer *out, struct headers *headers)
{
    if (headers->count > 1)
        qsort(headers->application, headers->count, sizeof headers->application[0], compare_names);
    for (size_t i = 0; i < headers->count; i++) {
        struct header header = headers->application[i];
        struct buffer decoded = {0};
        if (has_prefix(header.name, "ce-")) {
            add_decoded(&decoded, headers, header.value);
            header.value = trimmed(decoded.data, decoded.data + decoded.length);
        }
        buffer_add_text(out, i == 0 ? "{" : ", ");
        add_json_string(out, header.name);
        buffer_add_text(out, ": ");
        add_json_string(out, header.value);
        buffer_free(&decoded);
    }
    buffer_add_text(out, headers->count > 0 ? "}\n" : "\n");
}

static void add_body(struct buffer *out, const struct record_message *message)
{
    uint8_t digest[RECORD_DIGEST_BYTES];
    if (message->body_length <= INLINE_BODY_MAX) {
        buffer_add(out, message->body, message->body_length);
    } else {
        record_digest(message->body, message->body_length, digest);
        buffer_add(out, digest, sizeof digest);
    }
}

static bool is_wanted(const struct buffer *out, struct record_span span, const char *wanted)
{
    return wanted == NULL ||
           equals((struct slice){out->data + span.offset, span.length}, wanted, strlen(wanted));
}

enum record_result record_add(struct buffer *out, const struct record_message *message,
                              const struct record_filter *filter, struct record *record)
{
    struct headers headers;
    parse_headers(message->headers, message->headers_length, &headers);
    bool ours = false;
    for (size_t i = 0; i < filter->source_count && !ours; i++)
        ours = equals(headers.attribute[CE_SOURCE], filter->sources[i].data, filter->sources[i].length);
    if (!ours)
        return RECORD_OTHER_SOURCE;

    size_t start = out->length;
    record->stream_seq = message->stream_seq;
    read_identity(&headers, record);
    uint64_t time = htobe64((uint64_t)(record->created_us - POSTGRES_EPOCH_US));
    buffer_add(out, record->event_id, UUID_BYTES);
    buffer_add(out, &time, sizeof time);
    size_t first_digit = out->length;
    add_number_line(out, (uint64_t)record->stream_seq);
    add_number_line(out, (uint64_t)record->generation);
    add_number_line(out, (uint64_t)record->aggregate_seq);
    add_number_line(out, message->body_length);
    record->aggregate_type = add_attribute_line(out, &headers, CE_AGGREGATE_TYPE);
    record->aggregate_id = add_attribute_line(out, &headers, CE_SUBJECT);
    if (!is_wanted(out, record->aggregate_type, filter->aggregate_type) ||
        !is_wanted(out, record->aggregate_id, filter->aggregate_id)) {
        out->length = start;
        buffer_commit(out, 0);
        return RECORD_OTHER_AGGREGATE;
    }
    record->aggregate_type.length = MIN_OF(record->aggregate_type.length, NAME_BYTES_MAX);
    record->aggregate_id.length = MIN_OF(record->aggregate_id.length, NAME_BYTES_MAX);
    add_attribute_line(out, &headers, CE_TYPE);
    add_attribute_line(out, &headers, CE_CONTENT_TYPE);
    add_application_headers(out, &headers);
    add_body(out, message);
    /* An event's record has a digit here, so this one matches none. */
    if (headers.irregular)
        out->data[first_digit] = '?';
    record->whole = (struct record_span){start, out->length - start};
    return RECORD_ADDED;
}

/* OpenSSL 3 would look the algorithm up again for every digest. */
static EVP_MD *sha256;

static void fetch_sha256(void)
{
    sha256 = EVP_MD_fetch(NULL, "SHA256", NULL);
}

void record_digest(const void *bytes, size_t length, uint8_t digest[RECORD_DIGEST_BYTES])
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fetch_sha256);
    REQUIRE(sha256 != NULL && EVP_Digest(bytes, length, digest, NULL, sha256, NULL) == 1);
}
