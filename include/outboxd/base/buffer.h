/* A growing run of bytes in one block. A zeroed struct is empty. Once anything has been added,
 * a NUL follows the bytes. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct buffer {
    char *data;
    size_t length;
    size_t capacity;
};

void buffer_grow(struct buffer *buffer, size_t more);

/* Room for `more` bytes and a NUL at the end. Write there, then call buffer_commit. */
static inline char *buffer_reserve(struct buffer *buffer, size_t more)
{
    if (buffer->data == NULL || buffer->capacity - buffer->length <= more)
        buffer_grow(buffer, more);
    return buffer->data + buffer->length;
}

static inline void buffer_commit(struct buffer *buffer, size_t written)
{
    buffer->length += written;
    buffer->data[buffer->length] = '\0';
}

static inline void buffer_add(struct buffer *buffer, const void *bytes, size_t length)
{
    char *end = buffer_reserve(buffer, length);
    if (length > 0)
        memcpy(end, bytes, length);
    buffer_commit(buffer, length);
}

static inline void buffer_add_text(struct buffer *buffer, const char *text)
{
    buffer_add(buffer, text, strlen(text));
}

void buffer_add_number(struct buffer *buffer, uint64_t number);
void buffer_printf(struct buffer *buffer, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The bytes as a C string, never NULL; valid until the buffer changes. */
const char *buffer_text(const struct buffer *buffer);
/* Empties it and keeps the block. */
void buffer_clear(struct buffer *buffer);
void buffer_free(struct buffer *buffer);
