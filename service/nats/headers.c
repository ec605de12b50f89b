/* A stored message as callers see it: its fields and its headers. */
#include "connection.h"

#include "outboxd/base/text.h"
#include "outboxd/nats/reader.h"

#include <stdlib.h>

enum {
    HEADER_BYTES_MAX = 1 << 16,
};

void broker_show_message(natsMsg *native, struct stored_message *message)
{
    message->subject = natsMsg_GetSubject(native);
    message->length = (size_t)natsMsg_GetDataLength(native);
    message->data = message->length > 0 ? natsMsg_GetData(native) : "";
    message->native = native;
}

const char *reader_header(const void *message, const char *name)
{
    const char *value = NULL;
    return natsMsgHeader_Get(((const struct stored_message *)message)->native, name, &value) == NATS_OK
               ? value
               : NULL;
}

void reader_each_header(const struct stored_message *message,
                        void (*visit)(void *argument, const char *name, const char *value), void *argument)
{
    const char **names = NULL;
    int count = 0;
    if (natsMsgHeader_Keys(message->native, &names, &count) != NATS_OK)
        return;
    for (int i = 0; i < count; i++)
        visit(argument, names[i], reader_header(message, names[i]));
    free((void *)names);
}

static void add_header_line(void *lines, const char *name, const char *value)
{
    buffer_printf(lines, "%s: %s\r\n", name, value != NULL ? value : "");
}

const char *reader_header_lines(const struct stored_message *message, struct buffer *scratch, size_t *length)
{
    /* nats.c has no call for the raw headers, and takes longer to parse them than to receive the
     * message. It keeps them between the reply subject and the data, until they are parsed in place.
     * If they are not found there, its own calls serve. */
    static const char first_line[] = "NATS/1.0\r\n";
    const char *reply = natsMsg_GetReply(message->native);
    const char *block = reply != NULL ? reply + strlen(reply) + 1 : NULL;
    uintptr_t size = block != NULL ? (uintptr_t)natsMsg_GetData(message->native) - (uintptr_t)block : 0;
    if (size > sizeof first_line + 2 && size <= HEADER_BYTES_MAX && strnlen(block, size) == size - 1 &&
        text_starts_with(block, first_line)) {
        *length = size - sizeof first_line - 2;
        return block + strlen(first_line);
    }
    buffer_clear(scratch);
    reader_each_header(message, add_header_line, scratch);
    *length = scratch->length;
    return buffer_text(scratch);
}
