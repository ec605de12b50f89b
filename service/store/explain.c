#include "outboxd/store/explain.h"

#include "call.h"
#include "outboxd/base/text.h"

#include <strings.h>

/* Takes an id as logs, headers and other programs show it: in quotes or braces, as a URN, or with the suffix
 * of a Nats-Msg-Id. */
static bool read_event_id(const char *given, struct buffer *id, struct error *error)
{
    static const char wrapping[] = TEXT_SPACE "\"'{}";
    const char *text = given + strspn(given, wrapping);
    text += strncasecmp(text, "urn:uuid:", 9) == 0 ? 9 : 0;
    size_t length = strspn(text, "0123456789abcdefABCDEF-");
    const char *rest = text + length;
    uint8_t bytes[UUID_BYTES];
    bool whole = text_parse_uuid(text, length, bytes) || (length == 32 && memchr(text, '-', length) == NULL);
    if (!whole || (*rest != ':' && *rest != '@' && rest[strspn(rest, wrapping)] != '\0'))
        return error_set(error, ERROR_USAGE, "an event's id must be a UUID, not \"%.80s\"", given);
    buffer_add(id, text, length);
    return true;
}

cJSON *store_explain(struct store store, const struct explain_question *question, struct error *error)
{
    struct buffer id = {0};
    if (question->event_id != NULL && !read_event_id(question->event_id, &id, error))
        return NULL;
    cJSON *explanation = store_call_json(
        store, "_explain",
        ARGUMENTS(TEXT("event_id", id.data), TEXT("aggregate_type", question->aggregate_type),
                  TEXT("aggregate_id", question->aggregate_id), INT("list_limit", question->list_limit)),
        error);
    buffer_free(&id);
    return explanation;
}
