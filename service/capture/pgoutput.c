#include "outboxd/capture/pgoutput.h"

#include <string.h>

/* The year 2000, from which PostgreSQL counts. */
#define EPOCH_US 946684800000000U

/* Once it has failed, every read gives zero or an empty text. */
struct cursor {
    const char *next;
    size_t left;
    bool failed;
};

static const char *take(struct cursor *cursor, size_t length)
{
    cursor->failed = cursor->failed || length > cursor->left;
    if (cursor->failed)
        return "";
    cursor->next += length;
    cursor->left -= length;
    return cursor->next - length;
}

static uint64_t take_number(struct cursor *cursor, size_t width)
{
    const char *bytes = take(cursor, width);
    uint64_t number = 0;
    for (size_t i = 0; i < width && !cursor->failed; i++)
        number = number << 8 | (unsigned char)bytes[i];
    return number;
}

static uint32_t take_word(struct cursor *cursor)
{
    return (uint32_t)take_number(cursor, 4);
}

static int take_byte(struct cursor *cursor)
{
    return (int)take_number(cursor, 1);
}

static const char *take_string(struct cursor *cursor)
{
    return take(cursor, strnlen(cursor->next, cursor->left) + 1);
}

static size_t take_column_count(struct cursor *cursor)
{
    size_t count = take_number(cursor, 2);
    cursor->failed = cursor->failed || count > PGOUTPUT_COLUMNS_MAX;
    return cursor->failed ? 0 : count;
}

static void take_tuple(struct cursor *cursor, struct tuple *tuple)
{
    tuple->count = take_column_count(cursor);
    for (size_t i = 0; i < tuple->count && !cursor->failed; i++) {
        int kind = take_byte(cursor);
        size_t length = kind == VALUE_TEXT ? take_word(cursor) : 0;
        const char *text = take(cursor, length);
        if (cursor->failed || (kind != VALUE_TEXT && kind != VALUE_NULL && kind != VALUE_UNCHANGED) ||
            memchr(text, '\0', length) != NULL)
            cursor->failed = true;
        else
            tuple->values[i] = (struct value){(enum value_kind)kind, text, length};
    }
}

static void take_relation(struct cursor *cursor, struct pgoutput *message)
{
    message->oid = take_word(cursor);
    take_string(cursor); /* its schema */
    take_string(cursor); /* its name */
    take_byte(cursor);   /* its replica identity */
    message->count = take_column_count(cursor);
    for (size_t i = 0; i < message->count; i++) {
        take_byte(cursor); /* whether it is of that identity */
        message->columns[i].name = take_string(cursor);
        message->columns[i].type = take_word(cursor);
        message->columns[i].modifier = (int32_t)take_word(cursor);
    }
}

static void take_change(struct cursor *cursor, struct pgoutput *message)
{
    message->oid = take_word(cursor);
    message->old_kind = OLD_NONE;
    message->old.count = message->new.count = 0;
    int tag = take_byte(cursor);
    if (message->kind != PGOUTPUT_INSERT && (tag == OLD_KEY || tag == OLD_ROW)) {
        message->old_kind = (enum pgoutput_old)tag;
        take_tuple(cursor, &message->old);
        if (message->kind == PGOUTPUT_DELETE)
            return;
        tag = take_byte(cursor);
    }
    cursor->failed = cursor->failed || tag != 'N' || message->kind == PGOUTPUT_DELETE;
    take_tuple(cursor, &message->new);
}

bool pgoutput_decode(const char *bytes, size_t length, struct pgoutput *message, struct error *error)
{
    struct cursor cursor = {bytes, length, false};
    int kind = take_byte(&cursor);
    message->kind = (enum pgoutput_kind)kind;
    switch (kind) {
    case PGOUTPUT_BEGIN:
        message->commit_lsn = take_number(&cursor, 8);
        message->time_us = (int64_t)(take_number(&cursor, 8) + EPOCH_US);
        message->xid = take_word(&cursor);
        break;
    case PGOUTPUT_COMMIT:
        take_byte(&cursor); /* flags, of which there are none */
        message->commit_lsn = take_number(&cursor, 8);
        message->end_lsn = take_number(&cursor, 8);
        message->time_us = (int64_t)(take_number(&cursor, 8) + EPOCH_US);
        break;
    case PGOUTPUT_ORIGIN:
        take_number(&cursor, 8);
        take_string(&cursor);
        break;
    case PGOUTPUT_RELATION:
        take_relation(&cursor, message);
        break;
    case PGOUTPUT_TYPE:
        message->oid = take_word(&cursor);
        message->type_schema = take_string(&cursor);
        message->type = take_string(&cursor);
        break;
    case PGOUTPUT_INSERT:
    case PGOUTPUT_UPDATE:
    case PGOUTPUT_DELETE:
        take_change(&cursor, message);
        break;
    case PGOUTPUT_TRUNCATE:
        message->count = take_word(&cursor);
        take_byte(&cursor); /* CASCADE and RESTART IDENTITY */
        message->truncated = take(&cursor, message->count * 4);
        break;
    default:
        cursor.failed = true;
    }
    if (cursor.failed || cursor.left > 0)
        return error_set(error, ERROR_FAILED, "the source sent a malformed message (kind %d, %zu bytes)",
                         kind, length);
    return true;
}

uint32_t pgoutput_truncated(const struct pgoutput *message, size_t index)
{
    return take_word(&(struct cursor){message->truncated + index * 4, 4, false});
}
