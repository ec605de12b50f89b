#include "line.h"

#include "outboxd/base/json.h"
#include "outboxd/base/text.h"
#include "outboxd/format/json_syntax.h"
#include "outboxd/format/message.h"

#include <openssl/evp.h>
#include <strings.h>

/* Anyone may have written to the stream, and the output must stay valid UTF-8. Text that is comes out as it
 * is. */
static void add_text(cJSON *object, const char *name, const char *value, bool encoded)
{
    struct buffer decoded = {0};
    struct buffer printable = {0};
    if (encoded)
        text_add_decoded(&decoded, value, strlen(value));
    const char *text = encoded ? buffer_text(&decoded) : value;
    if (!text_is_utf8(text, strlen(text))) {
        text_add_printable(&printable, text);
        text = buffer_text(&printable);
    }
    json_add_text(object, name, text);
    buffer_free(&decoded);
    buffer_free(&printable);
}

static void add_other_header(void *headers, const char *name, const char *value)
{
    size_t i = 0;
    while (i < MESSAGE_HEADERS && strcmp(message_headers[i].name, name) != 0)
        i++;
    if (i == MESSAGE_HEADERS && strcmp(name, "Nats-Msg-Id") != 0 && !text_starts_with(name, "Nats-Batch-") &&
        value != NULL && text_is_utf8(name, strlen(name)))
        add_text(headers, name, value, strncasecmp(name, "ce-", 3) == 0);
}

/* A JSON payload is copied, not parsed and printed, which would change its numbers. Line breaks can
 * only stand between its tokens, so they become spaces. */
static bool add_json_payload(cJSON *line, const struct stored_message *message)
{
    struct buffer text = {0};
    buffer_add(&text, message->data, message->length);
    bool fits = json_syntax_is_valid(text.data, text.length);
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
    } else if ((type != NULL && strcasestr(type, "json") == NULL) || !add_json_payload(line, message)) {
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
    for (const struct message_header_info *own = message_headers; own < message_headers + MESSAGE_HEADERS;
         own++) {
        if (own->member == NULL)
            continue;
        const char *value = reader_header(message, own->name);
        int64_t number = 0;
        if (own->is_number && (value == NULL || text_parse_number(value, &number)))
            json_add_int(line, own->member, number);
        else if (value != NULL)
            add_text(line, own->member, value, true);
        else
            cJSON_AddNullToObject(line, own->member);
    }
    reader_each_header(message, add_other_header, cJSON_AddObjectToObject(line, "headers"));
    add_payload(line, message);
    json_print_line(line);
}
