#include "outboxd/format/message.h"

#include "outboxd/base/clock.h"

#include <cjson/cJSON.h>
#include <endian.h>
#include <inttypes.h>
#include <limits.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <strings.h>

#define NAME(text) text, sizeof(text) - 1
const struct message_header_info message_headers[MESSAGE_HEADERS] = {
    [CE_ID] = {NAME("ce-id"), "event_id", false},
    [CE_AGGREGATE_TYPE] = {NAME("ce-aggregatetype"), "aggregate_type", false},
    [CE_SUBJECT] = {NAME("ce-subject"), "aggregate_id", false},
    [CE_AGGREGATE_SEQ] = {NAME("ce-aggregateseq"), "aggregate_seq", true},
    [CE_TYPE] = {NAME("ce-type"), "event_type", false},
    [CE_TIME] = {NAME("ce-time"), "created_at", false},
    [CE_SOURCE] = {NAME("ce-source"), "source", false},
    [CE_EPOCH] = {NAME("ce-epoch"), "epoch", true},
    [CE_GENERATION] = {NAME("ce-generation"), "generation", true},
    [CE_CONTENT_TYPE] = {NAME("ce-datacontenttype"), "content_type", false},
    [CE_TXID] = {NAME("ce-txid"), "txid", false},
    [CE_TXSIZE] = {NAME("ce-txsize"), "txsize", true},
    [CE_PREDECESSOR] = {NAME("ce-predecessor"), NULL, false},
    [CE_SPECVERSION] = {NAME("ce-specversion"), NULL, false},
};

void message_add_header_value(struct buffer *out, const char *text)
{
    const char *plain = text;
    for (const char *c = text;; c++) {
        unsigned char byte = (unsigned char)*c;
        /* Some servers search the whole header block for Nats-Msg-Id, and stop at the first find. */
        bool ends_nats = byte == '-' && c - text >= 4 && strncasecmp(c - 4, "nats", 4) == 0;
        if (byte > ' ' && byte <= '~' && byte != '"' && byte != '%' && !ends_nats)
            continue;
        buffer_add(out, plain, (size_t)(c - plain));
        if (byte == '\0')
            return;
        text_add_percent(out, byte);
        plain = c + 1;
    }
}

static void add_application_headers(struct buffer *out, const char *headers)
{
    cJSON *parsed = cJSON_Parse(headers);
    const cJSON *header;
    cJSON_ArrayForEach (header, parsed) {
        /* emit has checked them. A row that was written around it must still not forge a line. */
        if (header->string == NULL || !cJSON_IsString(header) || header->string[0] == '\0' ||
            strpbrk(header->string, ": \r\n") != NULL || strpbrk(header->valuestring, "\r\n") != NULL)
            continue;
        buffer_add_text(out, "\r\n");
        buffer_add_text(out, header->string);
        buffer_add_text(out, ": ");
        if (strncasecmp(header->string, "ce-", 3) == 0)
            message_add_header_value(out, header->valuestring);
        else
            buffer_add_text(out, header->valuestring);
    }
    cJSON_Delete(parsed);
}

uint64_t message_digest(const char *source, int64_t time_us)
{
    struct buffer text = {0};
    unsigned char hash[SHA256_DIGEST_LENGTH];
    uint64_t digest;
    buffer_printf(&text, "%" PRId64 " %s", time_us, source);
    SHA256((const unsigned char *)text.data, text.length, hash);
    buffer_free(&text);
    memcpy(&digest, hash, sizeof digest);
    return be64toh(digest);
}

static void add_transaction(struct buffer *out, const struct envelope *envelope)
{
    char digits[16];
    for (size_t i = 0; i < sizeof digits; i++)
        digits[i] = "0123456789abcdef"[(uint64_t)envelope->txid >> (60 - 4 * i) & 15];
    buffer_add_text(out, "\r\nce-txid: ");
    buffer_add(out, digits, sizeof digits);
    buffer_add_text(out, "\r\nce-txsize: ");
    buffer_add_number(out, (uint64_t)envelope->txsize);
}

/* docs/architecture.md lists what else a new header needs. */
void message_add_headers(struct buffer *out, const struct envelope *envelope)
{
    char id[UUID_TEXT_SIZE];
    char time[CLOCK_TIME_SIZE];
    text_format_uuid(envelope->event_id, id);
    clock_format_time(envelope->created_us, time);

    buffer_add_text(out, "Nats-Msg-Id: ");
    buffer_add(out, id, sizeof id - 1);
    if (envelope->generation > 0) {
        buffer_add_text(out, ":");
        buffer_add_number(out, (uint64_t)envelope->generation);
    }
    /* The stream drops a message for its id alone, so no other event may have the same. */
    if (envelope->given_id)
        buffer_printf(out, "@%016" PRIx64, message_digest(envelope->source_header, envelope->created_us));
    if (envelope->generation > 0) {
        buffer_add_text(out, "\r\nce-generation: ");
        buffer_add_number(out, (uint64_t)envelope->generation);
    }
    buffer_add_text(out, "\r\nce-specversion: 1.0\r\nce-id: ");
    buffer_add(out, id, sizeof id - 1);
    buffer_add_text(out, "\r\nce-source: ");
    buffer_add_text(out, envelope->source_header);
    buffer_add_text(out, "\r\nce-type: ");
    message_add_header_value(out,
                             envelope->marker_type != NULL ? envelope->marker_type : envelope->event_type);
    buffer_add_text(out, "\r\nce-time: ");
    buffer_add(out, time, sizeof time - 1);
    buffer_add_text(out, "\r\nce-datacontenttype: ");
    if (envelope->content_type != NULL)
        message_add_header_value(out, envelope->content_type);
    else
        buffer_add_text(out, "application/json");
    buffer_add_text(out, "\r\nce-aggregatetype: ");
    message_add_header_value(out, envelope->aggregate_type);
    buffer_add_text(out, "\r\nce-subject: ");
    message_add_header_value(out, envelope->aggregate_id);
    buffer_add_text(out, "\r\nce-aggregateseq: ");
    buffer_add_number(out, (uint64_t)envelope->aggregate_seq);
    if (envelope->predecessor != NULL && envelope->epoch > 1) {
        buffer_add_text(out, "\r\nce-predecessor: ");
        buffer_add_text(out, envelope->predecessor);
    }
    if (envelope->txsize > 0)
        add_transaction(out, envelope);
    if (envelope->headers != NULL && envelope->marker_type == NULL)
        add_application_headers(out, envelope->headers);
    buffer_add_text(out, "\r\nce-epoch: ");
    buffer_add_number(out, (uint64_t)envelope->epoch);
}

size_t message_wire_size(size_t headers_length, size_t payload_length)
{
    return strlen("NATS/1.0\r\n") + headers_length + strlen("\r\n\r\n") + payload_length;
}

static bool parse_small_number(const char *text, int *value)
{
    int64_t number;
    if (!text_parse_number(text, &number) || number >= INT_MAX)
        return false;
    *value = (int)number;
    return true;
}

bool message_parse_id(const char *text, uint8_t event_id[UUID_BYTES], int *generation)
{
    if (text == NULL)
        return false;
    size_t length = strcspn(text, ":@");
    *generation = 0;
    if (text[length] != ':')
        return text_parse_uuid(text, length, event_id);
    char digits[16];
    const char *rest = text + length + 1;
    return text_parse_uuid(text, length, event_id) &&
           snprintf(digits, sizeof digits, "%.*s", (int)strcspn(rest, "@"), rest) < (int)sizeof digits &&
           parse_small_number(digits, generation);
}

bool message_identify(message_lookup *lookup, const void *message, const char *source_header,
                      struct message_identity *identity)
{
    const char *source = lookup(message, "ce-source");
    if (source == NULL || strcmp(source, source_header) != 0)
        return false;
    const char *id = lookup(message, "ce-id");
    const char *generation = lookup(message, "ce-generation");
    identity->generation = 0;
    return id != NULL && text_parse_uuid(id, strlen(id), identity->event_id) &&
           (generation == NULL || parse_small_number(generation, &identity->generation)) &&
           parse_small_number(lookup(message, "ce-epoch"), &identity->epoch) &&
           text_parse_number(lookup(message, "ce-aggregateseq"), &identity->aggregate_seq) &&
           clock_parse_time(lookup(message, "ce-time"), &identity->created_us);
}
