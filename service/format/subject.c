/* Subject templates. sql/internal/settings/_subject_of.sql makes the same subjects. */
#include "outboxd/format/message.h"

#include "outboxd/base/json.h"

#include <openssl/sha.h>
#include <stdio.h>
#include <strings.h>

#define HEADER_OPENING "{header."

enum {
    /* Four such parts and the longest names still fit the 4,096 bytes of a server's max_control_line. */
    HEADER_PART_MAX = 255,
    HEADER_NAME_SIZE = 256,
};

static bool is_subject_byte(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' || c == '-';
}

static void add_subject_value(struct buffer *out, const char *text, bool keep_dots)
{
    while (*text != '\0') {
        size_t plain = 0;
        while (is_subject_byte(text[plain]) || (keep_dots && text[plain] == '.'))
            plain++;
        buffer_add(out, text, plain);
        text += plain;
        if (*text != '\0')
            text_add_percent(out, (unsigned char)*text++);
    }
}

/* Steps over the placeholder if the template is at it. */
static bool take(const char **pattern, const char *placeholder)
{
    if (!text_starts_with(*pattern, placeholder))
        return false;
    *pattern += strlen(placeholder);
    return true;
}

/* The same for {header.NAME}, whose name it copies. */
static bool take_header(const char **pattern, char name[HEADER_NAME_SIZE])
{
    const char *end = text_starts_with(*pattern, HEADER_OPENING) ? strchr(*pattern, '}') : NULL;
    if (end == NULL)
        return false;
    const char *start = *pattern + strlen(HEADER_OPENING);
    snprintf(name, HEADER_NAME_SIZE, "%.*s", (int)(end - start), start);
    *pattern = end + 1;
    return true;
}

static void add_header_part(struct buffer *out, const char *value)
{
    size_t start = out->length;
    add_subject_value(out, value != NULL && *value != '\0' ? value : "_", false);
    if (value == NULL || out->length - start <= HEADER_PART_MAX)
        return;
    unsigned char hash[SHA256_DIGEST_LENGTH];
    SHA256((const unsigned char *)value, strlen(value), hash);
    out->length = start;
    buffer_add_text(out, "sha256-");
    for (size_t i = 0; i < sizeof hash; i++)
        buffer_printf(out, "%02x", hash[i]);
}

static void add_header(struct buffer *out, const char *headers, const char *name)
{
    cJSON *parsed = cJSON_Parse(headers);
    add_header_part(out, cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(parsed, name)));
    cJSON_Delete(parsed);
}

void message_add_subject(struct buffer *out, const char *pattern, const struct envelope *envelope)
{
    char name[HEADER_NAME_SIZE];
    do {
        size_t literal = (size_t)(strchrnul(pattern, '{') - pattern);
        buffer_add(out, pattern, literal);
        pattern += literal;
        if (take(&pattern, "{aggregate_type}"))
            add_subject_value(out, envelope->aggregate_type, false);
        else if (take(&pattern, "{event_type}"))
            add_subject_value(out, envelope->event_type, true);
        else if (take(&pattern, "{aggregate_id}"))
            add_subject_value(out, envelope->aggregate_id, false);
        else if (take_header(&pattern, name))
            add_header(out, envelope->headers, name);
        else if (*pattern != '\0')
            buffer_add(out, pattern++, 1);
    } while (*pattern != '\0');
}

uint64_t message_header_hash(const char *pattern, const struct envelope *envelope)
{
    char name[HEADER_NAME_SIZE];
    struct buffer parts = {0};
    uint64_t hash = 0;
    while ((pattern = strstr(pattern, HEADER_OPENING)) != NULL && take_header(&pattern, name))
        add_header(&parts, envelope->headers, name);
    for (size_t i = 0; i < parts.length; i++)
        hash = (hash ^ (unsigned char)parts.data[i]) * 0x100000001b3;
    buffer_free(&parts);
    return hash;
}

size_t message_part_length(const char *pattern)
{
    const char *end = text_starts_with(pattern, HEADER_OPENING) ? strchrnul(pattern, '}') : pattern;
    return (size_t)(strchrnul(end, '.') - pattern);
}

static const char *next_part(const char *pattern)
{
    size_t length = message_part_length(pattern);
    return pattern + length + (pattern[length] == '.');
}

static void keep_part(cJSON *values, const char *name, const char *part, size_t length)
{
    struct buffer value = {0};
    text_add_decoded(&value, part, length);
    if (value.length > 0 && length <= HEADER_PART_MAX && strlen(value.data) == value.length &&
        text_is_utf8(value.data, value.length))
        json_add_text(values, name, value.data);
    buffer_free(&value);
}

/* Takes each header's value from its part of the subject, or with a `lookup` from the header itself. */
static char *print_values(const char *pattern, const struct envelope *names, const char *subject,
                          message_lookup *lookup, const void *message)
{
    cJSON *values = cJSON_CreateObject();
    for (const char *part = pattern; *part != '\0'; part = next_part(part), subject = next_part(subject)) {
        char name[HEADER_NAME_SIZE];
        const char *rest = part;
        struct buffer text = {0}, decoded = {0};
        if (!take_header(&rest, name)) {
            /* An event type stands for as many parts as it has. */
            bool has_type = memmem(part, message_part_length(part), "{event_type}", 12) != NULL;
            for (const char *c = names->event_type; has_type && *c != '\0'; c++)
                subject = *c == '.' ? next_part(subject) : subject;
        } else if (lookup == NULL) {
            keep_part(values, name, subject, message_part_length(subject));
        } else if ((rest = lookup(message, name)) != NULL) {
            if (strncasecmp(name, "ce-", 3) == 0)
                text_add_decoded(&decoded, rest, strlen(rest));
            add_header_part(&text, decoded.length > 0 ? decoded.data : rest);
            keep_part(values, name, text.data, text.length);
        }
        buffer_free(&text);
        buffer_free(&decoded);
    }
    char *printed = cJSON_PrintUnformatted(values);
    cJSON_Delete(values);
    return printed;
}

void message_add_subject_headers(struct buffer *out, const char *pattern, const struct envelope *names,
                                 const char *subject, message_lookup *lookup, const void *message)
{
    if (strstr(pattern, HEADER_OPENING) == NULL)
        return;
    struct envelope envelope = *names;
    struct buffer made = {0};
    char *printed = print_values(pattern, names, subject, NULL, NULL);
    envelope.headers = printed;
    message_add_subject(&made, pattern, &envelope);
    /* The template has changed since, or the server has renamed the subject. */
    if (strcmp(buffer_text(&made), subject) != 0) {
        cJSON_free(printed);
        printed = print_values(pattern, names, subject, lookup, message);
    }
    buffer_add_text(out, printed);
    cJSON_free(printed);
    buffer_free(&made);
}

void message_add_filter(struct buffer *out, const char *pattern, const char *aggregate_type)
{
    size_t part_start = out->length;
    buffer_add(out, "", 0);
    while (*pattern != '\0') {
        if (aggregate_type != NULL && take(&pattern, "{aggregate_type}")) {
            add_subject_value(out, aggregate_type, false);
        } else if (*pattern == '{') {
            out->length = part_start;
            buffer_add_text(out, ">");
            return;
        } else {
            buffer_add(out, pattern, 1);
            if (*pattern++ == '.')
                part_start = out->length;
        }
    }
}

bool message_filter_covers(const char *filter, const char *subject)
{
    for (;;) {
        size_t wanted = (size_t)(strchrnul(filter, '.') - filter);
        if (wanted == 1 && *filter == '>')
            return *subject != '\0';
        size_t given = (size_t)(strchrnul(subject, '.') - subject);
        bool any = wanted == 1 && *filter == '*' && !(given == 1 && *subject == '>');
        if (!any && (wanted != given || memcmp(filter, subject, given) != 0))
            return false;
        if (filter[wanted] == '\0' || subject[given] == '\0')
            return filter[wanted] == subject[given];
        filter += wanted + 1;
        subject += given + 1;
    }
}
