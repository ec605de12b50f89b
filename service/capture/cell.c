#include "outboxd/capture/cell.h"

#include "outboxd/base/memory.h"
#include "outboxd/base/text.h"

#include <openssl/evp.h>
#include <openssl/sha.h>

#define ID_BYTES_MAX 255

static bool equals(const char *text, size_t length, const char *word)
{
    return length == strlen(word) && memcmp(text, word, length) == 0;
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

void cell_add_string(struct buffer *out, const char *text, size_t length)
{
    static const char special[] = "\b\f\n\r\t\"\\", letters[] = "bfnrt\"\\";
    size_t added = 0;
    buffer_add(out, "\"", 1);
    for (size_t i = 0; i < length; i++) {
        unsigned char c = (unsigned char)text[i];
        if (c >= ' ' && c != '"' && c != '\\')
            continue;
        buffer_add(out, text + added, i - added);
        added = i + 1;
        const char *known = memchr(special, c, sizeof special - 1);
        if (known != NULL)
            buffer_add(out, (const char[]){'\\', letters[known - special]}, 2);
        else
            buffer_printf(out, "\\u%04x", c);
    }
    buffer_add(out, text + added, length - added);
    buffer_add(out, "\"", 1);
}

/* 2026-01-31 12:00:00+00 BC becomes 2026-01-31T12:00:00+00:00 BC. */
static void add_timestamp(struct buffer *out, bool zoned, const char *text, size_t length)
{
    const char *space = memchr(text, ' ', length);
    size_t start = out->length;
    bool before_christ = length > 3 && equals(text + length - 3, 3, " BC");
    cell_add_string(out, text, length - (before_christ ? 3 : 0));
    if (space == NULL)
        return;
    char *between = memchr(out->data + start, ' ', out->length - start);
    if (between != NULL)
        *between = 'T';
    out->length--;
    buffer_add_text(out, zoned ? ":00" : "");
    buffer_add_text(out, before_christ ? " BC\"" : "\"");
}

static void add_scalar(struct buffer *out, enum form form, const char *text, size_t length)
{
    /* NaN and the infinities end in a letter. */
    bool number = (form == FORM_INTEGER || form == FORM_FLOAT || form == FORM_NUMERIC) && length > 0 &&
                  is_digit(text[length - 1]);
    /* An id that was made under another type of key is no number either. */
    for (size_t i = 0; number && i < length; i++)
        number = is_digit(text[i]) || strchr("+-.e", text[i]) != NULL;
    if (number || form == FORM_JSON)
        buffer_add(out, text, length);
    else if (form == FORM_BOOLEAN)
        buffer_add_text(out, equals(text, length, "t") ? "true" : "false");
    else if (form == FORM_TIMESTAMP || form == FORM_TIMESTAMPTZ)
        add_timestamp(out, form == FORM_TIMESTAMPTZ, text, length);
    else
        cell_add_string(out, text, length);
}

static void add_array(struct buffer *out, enum form form, const char *text, const char *end)
{
    struct buffer element = {0};
    while (text < end) {
        const char *start = text++;
        if (*start == '{' || *start == '}' || *start == ',') {
            buffer_add(out, *start == '{' ? "[" : *start == '}' ? "]" : ",", 1);
        } else if (*start == '"') {
            buffer_clear(&element);
            for (; text < end && *text != '"'; text++) {
                text += *text == '\\' && text + 1 < end;
                buffer_add(&element, text, 1);
            }
            text += text < end;
            add_scalar(out, form, buffer_text(&element), element.length);
        } else {
            while (text < end && *text != ',' && *text != '}')
                text++;
            if (equals(start, (size_t)(text - start), "NULL"))
                buffer_add_text(out, "null");
            else
                add_scalar(out, form, start, (size_t)(text - start));
        }
    }
    buffer_free(&element);
}

void cell_add(struct buffer *out, struct cell_type type, const char *text, size_t length)
{
    /* An array whose bounds do not start at 1 begins with them. */
    if (type.array && length > 0 && *text == '{')
        add_array(out, type.form, text, text + length);
    else
        add_scalar(out, type.array ? FORM_TEXT : type.form, text, length);
}

bool cell_is_json_null(struct cell_type type, const char *text, size_t length)
{
    if (type.form != FORM_JSON)
        return false;
    for (; length > 0 && strchr(TEXT_SPACE, *text) != NULL; length--)
        text++;
    while (length > 0 && strchr(TEXT_SPACE, text[length - 1]) != NULL)
        length--;
    return equals(text, length, "null");
}

bool cell_add_key_part(struct buffer *out, struct cell_type type, const char *text, size_t length)
{
    enum form form = type.array ? FORM_TEXT : type.form;
    /* Even the lower case of an ASCII letter depends on the source's locale: Turkish has two of I. */
    for (size_t i = 0; form == FORM_CASELESS && i < length; i++) {
        if ((unsigned char)text[i] >= 0x80 || text[i] == 'I')
            return false;
    }
    if (form == FORM_INTERVAL)
        return false;
    if (form == FORM_NUMERIC && memchr(text, '.', length) != NULL) {
        while (text[length - 1] == '0')
            length--;
        length -= text[length - 1] == '.';
    } else if (form == FORM_FLOAT && equals(text, length, "-0")) {
        text++;
        length--;
    }
    while (form == FORM_PADDED && length > 0 && text[length - 1] == ' ')
        length--;
    buffer_add(out, text, length);
    for (char *c = out->data + out->length - length; form == FORM_CASELESS && *c != '\0'; c++)
        *c = (char)(*c >= 'A' && *c <= 'Z' ? *c - 'A' + 'a' : *c);
    return true;
}

void cell_add_hash(struct buffer *out, const char *bytes, size_t length)
{
    unsigned char hash[SHA256_DIGEST_LENGTH];
    REQUIRE(EVP_Digest(bytes, length, hash, NULL, EVP_sha256(), NULL) == 1);
    for (size_t i = 0; i < sizeof hash; i++)
        buffer_printf(out, "%02x", hash[i]);
}

bool cell_fit_id(struct buffer *id)
{
    const unsigned char *bytes = (const unsigned char *)buffer_text(id);
    bool fits = id->length > 0 && id->length <= ID_BYTES_MAX && !text_starts_with(id->data, "sha256:");
    for (size_t i = 0; fits && i < id->length; i++)
        fits = bytes[i] >= ' ' && bytes[i] != 0x7f && (bytes[i] != 0xc2 || bytes[i + 1] >= 0xa0);
    if (fits)
        return false;
    struct buffer hashed = {0};
    buffer_add_text(&hashed, "sha256:");
    cell_add_hash(&hashed, buffer_text(id), id->length);
    buffer_free(id);
    *id = hashed;
    return true;
}
