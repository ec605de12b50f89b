#include "outboxd/base/text.h"

#include "outboxd/base/memory.h"

#include <event2/http.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

bool text_parse_number(const char *text, int64_t *number)
{
    if (text == NULL || *text == '\0')
        return false;
    int64_t value = 0;
    for (; *text != '\0'; text++) {
        if (*text < '0' || *text > '9' || value > (INT64_MAX - (*text - '0')) / 10)
            return false;
        value = value * 10 + (*text - '0');
    }
    *number = value;
    return true;
}

static bool dash_precedes(size_t byte)
{
    return byte == 4 || byte == 6 || byte == 8 || byte == 10;
}

void text_format_uuid(const uint8_t uuid[UUID_BYTES], char text[UUID_TEXT_SIZE])
{
    static const char digits[] = "0123456789abcdef";
    for (size_t i = 0; i < UUID_BYTES; i++) {
        if (dash_precedes(i))
            *text++ = '-';
        *text++ = digits[uuid[i] >> 4];
        *text++ = digits[uuid[i] & 15];
    }
    *text = '\0';
}

/* The value of a hexadecimal digit, or -1. */
static int hex_digit(char digit)
{
    /* One more than each value. Comparisons would be mispredicted for every other digit of a uuid. */
    static const signed char values[256] = {
        ['0'] = 1,  ['1'] = 2,  ['2'] = 3,  ['3'] = 4,  ['4'] = 5,  ['5'] = 6,  ['6'] = 7,  ['7'] = 8,
        ['8'] = 9,  ['9'] = 10, ['a'] = 11, ['b'] = 12, ['c'] = 13, ['d'] = 14, ['e'] = 15, ['f'] = 16,
        ['A'] = 11, ['B'] = 12, ['C'] = 13, ['D'] = 14, ['E'] = 15, ['F'] = 16};
    return values[(unsigned char)digit] - 1;
}

bool text_parse_uuid(const char *text, size_t length, uint8_t uuid[UUID_BYTES])
{
    if (length != UUID_TEXT_SIZE - 1)
        return false;
    for (size_t i = 0; i < UUID_BYTES; i++, text += 2) {
        if (dash_precedes(i) && *text++ != '-')
            return false;
        int high = hex_digit(text[0]);
        int low = hex_digit(text[1]);
        if (high < 0 || low < 0)
            return false;
        uuid[i] = (uint8_t)(high << 4 | low);
    }
    return true;
}

void text_random(void *bytes, size_t length)
{
    /* Up to 256 bytes come whole, and no signal interrupts them. */
    ssize_t filled = getrandom(bytes, length, 0);
    REQUIRE(filled == (ssize_t)length);
}

void text_add_percent(struct buffer *out, unsigned char byte)
{
    static const char digits[] = "0123456789ABCDEF";
    const char escape[] = {'%', digits[byte >> 4], digits[byte & 15]};
    buffer_add(out, escape, sizeof escape);
}

void text_add_decoded(struct buffer *out, const char *text, size_t length)
{
    char *encoded = strndup(text, length);
    char *decoded = encoded != NULL ? evhttp_uridecode(encoded, false, &length) : NULL;
    REQUIRE(decoded != NULL);
    buffer_add(out, decoded, length);
    free(decoded);
    free(encoded);
}

/* Not mbrtowc, which needs a UTF-8 locale that the system may lack. */
static size_t decode_utf8(const char *text, size_t length, uint32_t *code)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    if (length == 0)
        return 0;
    *code = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    size_t size = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || size > length)
        return 0;
    *code &= 0x7fU >> size;
    for (size_t i = 1; i < size; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[i] & 0x3fU);
    }
    return *code < least[size] || *code > 0x10ffff || (*code >= 0xd800 && *code <= 0xdfff) ? 0 : size;
}

size_t text_utf8_length(const char *text, size_t length)
{
    uint32_t code;
    return decode_utf8(text, length, &code);
}

bool text_is_utf8(const char *text, size_t length)
{
    for (size_t size = 0; length > 0; text += size, length -= size) {
        size = text_utf8_length(text, length);
        if (size == 0)
            return false;
    }
    return true;
}

void text_add_printable(struct buffer *out, const char *text)
{
    for (size_t left = strlen(text); left > 0;) {
        uint32_t code = 0;
        size_t size = decode_utf8(text, left, &code);
        if (size == 0 || code < 0x20 || (code >= 0x7f && code <= 0x9f) ||
            (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069)) {
            buffer_printf(out, "\\x%02x", (unsigned char)*text);
            size = 1;
        } else {
            buffer_add(out, text, size);
        }
        text += size;
        left -= size;
    }
}

void text_add_printable_format(struct buffer *out, const char *format, va_list values)
{
    char raw[4096];
    vsnprintf(raw, sizeof raw, format, values);
    text_add_printable(out, raw);
}

void text_make_ascii(char *text)
{
    for (; *text != '\0'; text++) {
        if ((unsigned char)*text < ' ' || (unsigned char)*text > '~')
            *text = '?';
    }
}

void text_add_trimmed(struct buffer *out, const char *text, const char *unwanted)
{
    text += strspn(text, unwanted);
    size_t length = strlen(text);
    while (length > 0 && strchr(unwanted, text[length - 1]) != NULL)
        length--;
    buffer_add(out, text, length);
}

bool text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

size_t text_distance(const char *a, const char *b)
{
    size_t row[64];
    size_t width = strlen(b);
    if (width >= COUNT_OF(row) || strlen(a) >= COUNT_OF(row))
        return SIZE_MAX;
    for (size_t j = 0; j <= width; j++)
        row[j] = j;
    for (; *a != '\0'; a++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= width; j++) {
            size_t replaced = diagonal + (*a != b[j - 1]);
            size_t shifted = MIN_OF(row[j], row[j - 1]) + 1;
            diagonal = row[j];
            row[j] = MIN_OF(replaced, shifted);
        }
    }
    return row[width];
}
