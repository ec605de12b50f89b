/* JetStream's answer to a publish. */
#include "connection.h"
#include "outboxd/base/json.h"
#include "outboxd/base/memory.h"
#include "outboxd/nats/sender.h"

#include <inttypes.h>

enum {
    API_MESSAGE_TOO_LARGE = 10054,
    API_HEADERS_TOO_LARGE = 10097,
};

uint64_t reply_hash(const char *stream, size_t length)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ (unsigned char)stream[i]) * 0x100000001b3;
    return hash;
}

static bool take(const char **text, const char *end, const char *expected)
{
    size_t length = strlen(expected);
    if ((size_t)(end - *text) < length || memcmp(*text, expected, length) != 0)
        return false;
    *text += length;
    return true;
}

/* Reads the usual answer, {"stream":"NAME","seq":N}.
 * This takes 260 instructions and cJSON 3,800, which would add an eighth to the cost of sending an event. */
static bool parse_plain(const char *text, const char *end, struct reply *reply)
{
    if (!take(&text, end, "{\"stream\":\""))
        return false;
    const char *name = text;
    while (text < end && *text != '"' && *text != '\\' && *text != '\0')
        text++;
    reply->stream_hash = reply_hash(name, (size_t)(text - name));
    if (!take(&text, end, "\",\"seq\":") && !take(&text, end, "\", \"seq\":"))
        return false;
    reply->stream_seq = 0;
    for (int digits = 0; digits < 15 && text < end && *text >= '0' && *text <= '9'; digits++)
        reply->stream_seq = reply->stream_seq * 10 + (*text++ - '0');
    return take(&text, end, "}") && text == end && reply->stream_seq > 0;
}

void reply_parse(const char *body, size_t length, struct reply *reply)
{
    reply->kind = REPLY_STORED;
    reply->duplicate = false;
    reply->reason = NULL;
    reply->api_code = reply->batch = 0;
    if (parse_plain(body, body + length, reply))
        return;

    cJSON *json = cJSON_ParseWithLength(body, length);
    const cJSON *failure = json_member(json, "error");
    const char *stream = json_text(json, "stream");
    struct buffer reason = {0};
    reply->stream_seq = json_int(json, "seq");
    reply->duplicate = json_bool(json, "duplicate");
    if (failure != NULL) {
        int64_t code = json_int(failure, "err_code");
        reply->api_code = (int)MAX_OF(0, MIN_OF(code, INT32_MAX));
        const char *description = json_text(failure, "description");
        reply->kind = code == API_MESSAGE_TOO_LARGE || code == API_HEADERS_TOO_LARGE ? REPLY_REFUSED
                                                                                     : REPLY_UNAVAILABLE;
        reply->stream_hash =
            code == API_WRONG_STREAM && stream != NULL ? reply_hash(stream, strlen(stream)) : 0;
        buffer_printf(&reason, "%.200s (JetStream error %" PRId64 ")",
                      description != NULL ? description : "refused", code);
    } else if (stream != NULL && reply->stream_seq > 0) {
        reply->stream_hash = reply_hash(stream, strlen(stream));
        if (json_text(json, "batch") != NULL)
            reply->batch = (int)MAX_OF(0, MIN_OF(json_int(json, "count"), INT32_MAX));
    } else {
        /* A cluster answers "duplicate" without a sequence if it saw the id but never stored the message. */
        reply->kind = REPLY_UNAVAILABLE;
        buffer_add_text(
            &reason, reply->duplicate
                         ? "the broker called it a duplicate, but gave no sequence to show that it is stored"
                         : "the answer was not an acknowledgement; something else subscribes to the subject");
    }
    reply->reason = reason.data;
    cJSON_Delete(json);
}
