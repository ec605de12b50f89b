#include "outboxd/span.h"

#include "outboxd/text.h"

/* PostgreSQL's own limit. */
enum {
    DIMENSIONS_MAX = 6
};

static bool is_space(char c)
{
    return c == ' ' || c == '\t' || c == '\n' || c == '\r';
}

static size_t length_of(struct span span)
{
    return (size_t)(span.end - span.start);
}

static bool begins_with(struct span span, char c)
{
    return span.start < span.end && *span.start == c;
}

struct span span_trim(struct span span)
{
    while (span.start < span.end && is_space(*span.start))
        span.start++;
    while (span.start < span.end && is_space(span.end[-1]))
        span.end--;
    return span;
}

bool span_is(struct span span, const char *text)
{
    span = span_trim(span);
    return length_of(span) > 0 && length_of(span) == strlen(text) &&
           memcmp(span.start, text, length_of(span)) == 0;
}

bool span_enter(struct span value, char bracket, struct span *inside)
{
    value = span_trim(value);
    if (length_of(value) < 2 || *value.start != bracket || value.end[-1] != (bracket == '{' ? '}' : ']'))
        return false;
    *inside = (struct span){value.start + 1, value.end - 1};
    return true;
}

/* The first `stop` outside strings and brackets, else the end; NULL if one of those is left open. */
static const char *find_outside(struct span span, char stop)
{
    size_t depth = 0;
    for (const char *c = span.start; c < span.end; c++) {
        if (*c == '"') {
            for (c++; c < span.end && *c != '"'; c++)
                c += *c == '\\' && c + 1 < span.end;
            if (c == span.end)
                return NULL;
        } else if (*c == '{' || *c == '[') {
            depth++;
        } else if (*c == '}' || *c == ']') {
            if (depth-- == 0)
                return NULL;
        } else if (*c == stop && depth == 0) {
            return c;
        }
    }
    return depth == 0 ? span.end : NULL;
}

enum span_step span_next(struct span *inside, struct span *name, struct span *value)
{
    if (length_of(span_trim(*inside)) == 0)
        return SPAN_END;
    if (name != NULL) {
        const char *colon = find_outside(*inside, ':');
        if (colon == NULL || colon == inside->end)
            return SPAN_BAD;
        *name = span_trim((struct span){inside->start, colon});
        inside->start = colon + 1;
    }
    const char *comma = find_outside(*inside, ',');
    if (comma == NULL)
        return SPAN_BAD;
    *value = (struct span){inside->start, comma};
    inside->start = comma + (comma < inside->end);
    return length_of(span_trim(*value)) > 0 ? SPAN_ITEM : SPAN_BAD;
}

/* Takes the "uXXXX" after a backslash. Returns 0 if there is none. */
static uint32_t take_code_unit(struct span *rest)
{
    uint32_t unit = 0;
    if (length_of(*rest) < 5 || *rest->start != 'u')
        return 0;
    for (int i = 1; i <= 4; i++) {
        int digit = text_hex_digit(rest->start[i]);
        if (digit < 0)
            return 0;
        unit = unit << 4 | (uint32_t)digit;
    }
    rest->start += 5;
    return unit;
}

static bool add_code_point(struct buffer *out, struct span *rest)
{
    uint32_t point = take_code_unit(rest);
    if (point >= 0xd800 && point < 0xdc00 && begins_with(*rest, '\\')) {
        rest->start++;
        uint32_t low = take_code_unit(rest);
        if (low < 0xdc00 || low >= 0xe000)
            return false;
        point = 0x10000 + ((point - 0xd800) << 10) + (low - 0xdc00);
    }
    if (point == 0 || (point >= 0xd800 && point < 0xe000))
        return false;
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    size_t more = (size_t)(point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    uint8_t bytes[4];
    for (size_t i = more; i > 0; i--, point >>= 6)
        bytes[i] = (uint8_t)(0x80 | (point & 0x3f));
    bytes[0] = (uint8_t)(leads[more] | point);
    buffer_add(out, bytes, more + 1);
    return true;
}

bool span_add_string(struct buffer *out, struct span value)
{
    static const char escapes[] = "\"\\/bfnrt";
    static const char meanings[] = "\"\\/\b\f\n\r\t";
    value = span_trim(value);
    if (length_of(value) < 2 || *value.start != '"' || value.end[-1] != '"' ||
        memchr(value.start, '\0', length_of(value)) != NULL)
        return false;
    struct span rest = {value.start + 1, value.end - 1};
    for (;;) {
        const char *slash = memchr(rest.start, '\\', length_of(rest));
        buffer_add(out, rest.start, (size_t)((slash != NULL ? slash : rest.end) - rest.start));
        if (slash == NULL)
            return true;
        rest.start = slash + 1;
        const char *escape = rest.start < rest.end ? strchr(escapes, *rest.start) : NULL;
        if (escape != NULL) {
            buffer_add(out, &meanings[escape - escapes], 1);
            rest.start++;
        } else if (!add_code_point(out, &rest)) {
            return false;
        }
    }
}

void span_add_element(struct buffer *out, const char *text, size_t length)
{
    char *start = buffer_reserve(out, 2 * length + 2);
    char *next = start;
    *next++ = '"';
    for (size_t i = 0; i < length; i++) {
        if (text[i] == '"' || text[i] == '\\')
            *next++ = '\\';
        *next++ = text[i];
    }
    *next++ = '"';
    buffer_commit(out, (size_t)(next - start));
}

static bool add_array(struct buffer *out, struct span inside, int dimensions, struct buffer *scratch)
{
    struct span element;
    struct span deeper;
    enum span_step step;
    buffer_add_text(out, "{");
    for (bool first = true; (step = span_next(&inside, NULL, &element)) == SPAN_ITEM; first = false) {
        buffer_add_text(out, first ? "" : ",");
        if (span_is(element, "null")) {
            buffer_add_text(out, "NULL");
        } else if (span_enter(element, '[', &deeper)) {
            if (dimensions == DIMENSIONS_MAX || !add_array(out, deeper, dimensions + 1, scratch))
                return false;
        } else {
            buffer_clear(scratch);
            if (!span_add_value(scratch, element, false))
                return false;
            span_add_element(out, buffer_text(scratch), scratch->length);
        }
    }
    buffer_add_text(out, "}");
    return step == SPAN_END;
}

bool span_add_value(struct buffer *out, struct span value, bool as_array)
{
    struct span inside;
    value = span_trim(value);
    if (begins_with(value, '"'))
        return span_add_string(out, value);
    if (as_array && span_enter(value, '[', &inside)) {
        struct buffer scratch = {0};
        bool added = add_array(out, inside, 1, &scratch);
        buffer_free(&scratch);
        return added;
    }
    buffer_add(out, value.start, length_of(value));
    return true;
}
