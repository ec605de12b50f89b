/* Compares the subjects that a template can make with those that a stream takes. */
#include "outboxd/doctor/doctor.h"

#include "outboxd/format/message.h"

static const char *next_part(const char *subject)
{
    size_t length = message_part_length(subject);
    return subject + length + (subject[length] == '.');
}

static bool is_wildcard(const char *part, char wildcard)
{
    return part[0] == wildcard && (part[1] == '.' || part[1] == '\0');
}

void doctor_add_subjects(struct buffer *out, const char *pattern, const char *aggregate_type)
{
    struct buffer part = {0};
    for (const char *rest = pattern; *rest != '\0'; rest = next_part(rest)) {
        buffer_clear(&part);
        buffer_add(&part, rest, message_part_length(rest));
        if (rest != pattern)
            buffer_add_text(out, ".");
        /* Only an event type can hold dots, and so stand for several parts. */
        if (strstr(part.data, "{event_type}") != NULL) {
            buffer_add_text(out, ">");
            break;
        }
        if (strstr(part.data, "{aggregate_id}") != NULL || text_starts_with(part.data, "{header.") ||
            (aggregate_type == NULL && strstr(part.data, "{aggregate_type}") != NULL))
            buffer_add_text(out, "*");
        else
            message_add_subject(out, part.data, &(struct envelope){.aggregate_type = aggregate_type});
    }
    buffer_free(&part);
}

bool doctor_filters_overlap(const char *a, const char *b)
{
    for (; *a != '\0' && *b != '\0'; a = next_part(a), b = next_part(b)) {
        if (is_wildcard(a, '>') || is_wildcard(b, '>'))
            return true;
        size_t length = strcspn(a, ".");
        if (!is_wildcard(a, '*') && !is_wildcard(b, '*') &&
            (length != strcspn(b, ".") || memcmp(a, b, length) != 0))
            return false;
    }
    return *a == *b;
}
