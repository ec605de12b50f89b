#include "outboxd/format/slice.h"

#include "outboxd/base/json.h"
#include "outboxd/base/memory.h"

/* PostgreSQL's own limit. */
enum {
    DIMENSIONS_MAX = 6
};

static bool is_space(char c)
{
    return c == ' ' || c == '\t' || c == '\n' || c == '\r';
}

static size_t length_of(struct slice slice)
{
    return (size_t)(slice.end - slice.start);
}

static bool begins_with(struct slice slice, char c)
{
    return slice.start < slice.end && *slice.start == c;
}

struct slice slice_trim(struct slice slice)
{
    while (slice.start < slice.end && is_space(*slice.start))
        slice.start++;
    while (slice.start < slice.end && is_space(slice.end[-1]))
        slice.end--;
    return slice;
}

bool slice_is(struct slice slice, const char *text)
{
    slice = slice_trim(slice);
    return length_of(slice) > 0 && length_of(slice) == strlen(text) &&
           memcmp(slice.start, text, length_of(slice)) == 0;
}

bool slice_enter(struct slice value, char bracket, struct slice *inside)
{
    value = slice_trim(value);
    if (length_of(value) < 2 || *value.start != bracket || value.end[-1] != (bracket == '{' ? '}' : ']'))
        return false;
    *inside = (struct slice){value.start + 1, value.end - 1};
    return true;
}

/* The first `stop` outside strings and brackets, else the end; NULL if one of those is left open. */
static const char *find_outside(struct slice slice, char stop)
{
    size_t depth = 0;
    for (const char *c = slice.start; c < slice.end; c++) {
        if (*c == '"') {
            for (c++; c < slice.end && *c != '"'; c++)
                c += *c == '\\' && c + 1 < slice.end;
            if (c == slice.end)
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
    return depth == 0 ? slice.end : NULL;
}

enum slice_step slice_next(struct slice *inside, struct slice *name, struct slice *value)
{
    if (length_of(slice_trim(*inside)) == 0)
        return SLICE_END;
    if (name != NULL) {
        const char *colon = find_outside(*inside, ':');
        if (colon == NULL || colon == inside->end)
            return SLICE_BAD;
        *name = slice_trim((struct slice){inside->start, colon});
        inside->start = colon + 1;
    }
    const char *comma = find_outside(*inside, ',');
    if (comma == NULL)
        return SLICE_BAD;
    *value = (struct slice){inside->start, comma};
    inside->start = comma + (comma < inside->end);
    return length_of(slice_trim(*value)) > 0 ? SLICE_ITEM : SLICE_BAD;
}

/* cJSON would cut the string short at \u0000, or at a \u without four hexadecimal digits. */
static bool has_nul_escape(struct slice string)
{
    for (const char *c = string.start; c + 1 < string.end; c++) {
        if (*c != '\\' || *++c != 'u')
            continue;
        char digits[5] = "";
        memcpy(digits, c + 1, MIN_OF(4, (size_t)(string.end - c - 1)));
        if (strspn(digits, "0123456789abcdefABCDEF") < 4 || strcmp(digits, "0000") == 0)
            return true;
    }
    return false;
}

bool slice_add_string(struct buffer *out, struct slice value)
{
    value = slice_trim(value);
    size_t length = length_of(value);
    if (length < 2 || *value.start != '"' || value.end[-1] != '"' ||
        memchr(value.start, '\0', length) != NULL)
        return false;
    if (memchr(value.start, '\\', length) == NULL) {
        buffer_add(out, value.start + 1, length - 2);
        return true;
    }
    const char *end = NULL;
    cJSON *string =
        has_nul_escape(value) ? NULL : cJSON_ParseWithLengthOpts(value.start, length, &end, false);
    bool whole = string != NULL && end == value.end;
    if (whole)
        buffer_add_text(out, string->valuestring);
    cJSON_Delete(string);
    return whole;
}

void slice_add_element(struct buffer *out, const char *text, size_t length)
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

static bool add_array(struct buffer *out, struct slice inside, int dimensions, struct buffer *scratch)
{
    struct slice element;
    struct slice deeper;
    enum slice_step step;
    buffer_add_text(out, "{");
    for (bool first = true; (step = slice_next(&inside, NULL, &element)) == SLICE_ITEM; first = false) {
        buffer_add_text(out, first ? "" : ",");
        if (slice_is(element, "null")) {
            buffer_add_text(out, "NULL");
        } else if (slice_enter(element, '[', &deeper)) {
            if (dimensions == DIMENSIONS_MAX || !add_array(out, deeper, dimensions + 1, scratch))
                return false;
        } else {
            buffer_clear(scratch);
            if (!slice_add_value(scratch, element, false))
                return false;
            slice_add_element(out, buffer_text(scratch), scratch->length);
        }
    }
    buffer_add_text(out, "}");
    return step == SLICE_END;
}

bool slice_add_value(struct buffer *out, struct slice value, bool as_array)
{
    struct slice inside;
    value = slice_trim(value);
    if (begins_with(value, '"'))
        return slice_add_string(out, value);
    if (as_array && slice_enter(value, '[', &inside)) {
        struct buffer scratch = {0};
        bool added = add_array(out, inside, 1, &scratch);
        buffer_free(&scratch);
        return added;
    }
    buffer_add(out, value.start, length_of(value));
    return true;
}
