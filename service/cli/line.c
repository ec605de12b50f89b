#include "line.h"

#include "outboxd/base/json.h"
#include "outboxd/base/memory.h"
#include "outboxd/base/text.h"

#include <openssl/evp.h>
#include <regex.h>
#include <strings.h>

/* The headers that are left out of "headers", and the member, if any, that each becomes instead. */
static const struct {
    const char *header, *member;
    bool number;
} attributes[] = {
    {"ce-id", "event_id", false},          {"ce-aggregatetype", "aggregate_type", false},
    {"ce-subject", "aggregate_id", false}, {"ce-aggregateseq", "aggregate_seq", true},
    {"ce-type", "event_type", false},      {"ce-time", "created_at", false},
    {"ce-source", "source", false},        {"ce-epoch", "epoch", true},
    {"ce-generation", "generation", true}, {"ce-datacontenttype", "content_type", false},
    {"ce-predecessor", NULL, false},       {"ce-specversion", NULL, false},
    {"Nats-Msg-Id", NULL, false},          {NULL, NULL, false},
};

/* Anyone may have written to the stream, and the output must stay valid UTF-8. */
static void add_text(cJSON *object, const char *name, const char *value, bool encoded)
{
    struct buffer decoded = {0};
    struct buffer printable = {0};
    if (encoded)
        text_add_decoded(&decoded, value, strlen(value));
    text_add_printable(&printable, encoded ? buffer_text(&decoded) : value);
    json_add_text(object, name, buffer_text(&printable));
    buffer_free(&decoded);
    buffer_free(&printable);
}

static void add_other_header(void *headers, const char *name, const char *value)
{
    size_t i = 0;
    while (attributes[i].header != NULL && strcmp(attributes[i].header, name) != 0)
        i++;
    if (attributes[i].header == NULL && value != NULL && text_is_utf8(name, strlen(name)))
        add_text(headers, name, value, strncasecmp(name, "ce-", 3) == 0);
}

#define STRING "\"([^\"\\\x01-\x1f]|\\\\[^u]|\\\\u[0-9a-fA-F]{4})*\""
#define NUMBER "-?(0|[1-9][0-9]*)(\\.[0-9]+)?([eE][-+]?[0-9]+)?"
#define MARK "[][{}:, \t\r\n]"

/* cJSON checks the structure, but accepts a byte order mark, control characters, 01, 1. and \uzzzz.
 * So the text must also be a series of valid tokens. */
static bool is_json(const char *text)
{
    static const char pattern[] = "^(" MARK "|true|false|null|" STRING "|" NUMBER MARK ")*(" NUMBER ")?$";
    static regex_t tokens;
    static bool compiled;
    compiled = compiled || regcomp(&tokens, pattern, REG_EXTENDED | REG_NOSUB) == 0;
    REQUIRE(compiled);
    cJSON *parsed = cJSON_ParseWithOpts(text, NULL, true);
    bool valid = parsed != NULL && regexec(&tokens, text, 0, NULL, 0) == 0;
    cJSON_Delete(parsed);
    return valid;
}

/* A JSON payload is copied, not parsed and printed, which would change its numbers. Line breaks can
 * only stand between its tokens, so they become spaces. */
static bool add_json_payload(cJSON *line, const struct stored_message *message)
{
    struct buffer text = {0};
    buffer_add(&text, message->data, message->length);
    bool fits =
        strlen(text.data) == text.length && text_is_utf8(text.data, text.length) && is_json(text.data);
    if (fits) {
        for (char *c = text.data; (c = strpbrk(c, "\t\r\n")) != NULL;)
            *c = ' ';
        cJSON_AddRawToObject(line, "payload", text.data);
    }
    buffer_free(&text);
    return fits;
}

static void add_payload(cJSON *line, const struct stored_message *message)
{
    const char *type = reader_header(message, "ce-datacontenttype");
    if (message->length == 0) {
        cJSON_AddNullToObject(line, "payload");
    } else if (type == NULL || strstr(type, "json") == NULL || !add_json_payload(line, message)) {
        struct buffer encoded = {0};
        char *text = buffer_reserve(&encoded, message->length / 3 * 4 + 4);
        EVP_EncodeBlock((unsigned char *)text, (const unsigned char *)message->data, (int)message->length);
        json_add_text(line, "payload_base64", text);
        buffer_free(&encoded);
    }
}

void line_print(const char *stream, const struct stored_message *message)
{
    cJSON *line = cJSON_CreateObject();
    json_add_text(line, "stream", stream);
    json_add_int(line, "stream_seq", message->stream_seq);
    add_text(line, "subject", message->subject, false);
    for (size_t i = 0; attributes[i].member != NULL; i++) {
        const char *value = reader_header(message, attributes[i].header);
        int64_t number = 0;
        if (attributes[i].number && (value == NULL || text_parse_number(value, &number)))
            json_add_int(line, attributes[i].member, number);
        else if (value != NULL)
            add_text(line, attributes[i].member, value, true);
        else
            cJSON_AddNullToObject(line, attributes[i].member);
    }
    reader_each_header(message, add_other_header, cJSON_AddObjectToObject(line, "headers"));
    add_payload(line, message);
    json_print_line(line);
}
