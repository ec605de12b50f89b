/* Small parsers and encoders of text. */
#pragma once

#include "outboxd/base/buffer.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>

/* Decimal digits only, up to INT64_MAX. NULL is not a number. */
bool text_parse_number(const char *text, int64_t *number);

#define UUID_BYTES 16
#define UUID_TEXT_SIZE 37
void text_format_uuid(const uint8_t uuid[UUID_BYTES], char text[UUID_TEXT_SIZE]);
/* The 36-character form, in either case. */
bool text_parse_uuid(const char *text, size_t length, uint8_t uuid[UUID_BYTES]);
/* Fills the bytes from the system's random source. */
void text_random(void *bytes, size_t length);

void text_add_percent(struct buffer *out, unsigned char byte);
/* Undoes percent-encoding, of text without a NUL. A % without two hexadecimal digits stays as it is. */
void text_add_decoded(struct buffer *out, const char *text, size_t length);

/* The length of the valid UTF-8 character at the start, or 0. */
size_t text_utf8_length(const char *text, size_t length);
bool text_is_utf8(const char *text, size_t length);
/* Adds text that is safe on a terminal: control and bidirectional-override characters and
 * invalid UTF-8 become \xNN. */
void text_add_printable(struct buffer *out, const char *text);
/* The same for a format's text, of which at most 4 KiB are taken. */
void text_add_printable_format(struct buffer *out, const char *format, va_list values)
    __attribute__((format(printf, 2, 0)));
/* Replaces each byte outside printable ASCII with '?', for text that any database encoding must take. */
void text_make_ascii(char *text);

#define TEXT_SPACE " \t\r\n"
/* Adds the text without the unwanted characters at its two ends. */
void text_add_trimmed(struct buffer *out, const char *text, const char *unwanted);

bool text_starts_with(const char *text, const char *prefix);
/* Edits needed to turn one word into the other, for "did you mean". SIZE_MAX over 63 bytes. */
size_t text_distance(const char *a, const char *b);
