#include "batch.h"

#include "outboxd/base/memory.h"

#include <stdlib.h>

enum {
    TXID_DIGITS = 16,
};

void batch_clear(struct batch *batch)
{
    batch->count = 0;
    buffer_clear(&batch->text);
}

void batch_free(struct batch *batch)
{
    free(batch->changes);
    buffer_free(&batch->text);
}

bool batch_is_full(const struct batch *batch)
{
    return batch->count == BATCH_CHANGES || batch->text.length >= BATCH_BYTES;
}

struct change *batch_add(struct batch *batch, const char *id, const struct slice parts[PARTS])
{
    REQUIRE(batch->count < BATCH_CHANGES);
    if (batch->changes == NULL)
        batch->changes = memory_zeroed(BATCH_CHANGES, sizeof *batch->changes);
    struct change *change = &batch->changes[batch->count++];
    *change = (struct change){.offset = batch->text.length};
    buffer_add(&batch->text, id, strlen(id) + 1);
    for (int part = 0; part < PARTS; part++) {
        change->lengths[part] =
            parts[part].start != NULL ? (uint32_t)(parts[part].end - parts[part].start) : 0;
        buffer_add(&batch->text, parts[part].start, change->lengths[part]);
    }
    return change;
}

static enum change_kind read_payload(const struct stored_message *message, const char *type,
                                     struct slice parts[PARTS])
{
    bool erased = strcmp(type, "outbox.redacted") == 0;
    struct slice inside, name, value, key = {0}, after = {0};
    enum slice_step step;
    if (!erased && strcmp(type, "snapshot") != 0 && strcmp(type, "updated") != 0 &&
        strcmp(type, "inserted") != 0 && strcmp(type, "deleted") != 0)
        return CHANGE_BLANK;
    if (!slice_enter((struct slice){message->data, message->data + message->length}, '{', &inside))
        return CHANGE_BLANK;
    while ((step = slice_next(&inside, &name, &value)) == SLICE_ITEM) {
        if (slice_is(name, "\"key\""))
            key = value;
        else if (slice_is(name, "\"after\""))
            after = value;
        else if (slice_is(name, "\"shape\"") && !slice_is(value, "null"))
            parts[PART_SHAPE] = value;
        else if (slice_is(name, "\"json_nulls\""))
            parts[PART_JSON_NULLS] = value;
        else if (slice_is(name, "\"unchanged\"") && !slice_is(value, "[]"))
            parts[PART_UNCHANGED] = value;
    }
    if (step != SLICE_END || key.start == NULL || (after.start == NULL && !erased))
        return CHANGE_BLANK;
    bool deleted = after.start != NULL && slice_is(after, "null");
    parts[PART_IMAGE] = deleted || erased ? key : after;
    if (erased)
        return deleted ? CHANGE_ERASED_DELETION : CHANGE_ERASED;
    return deleted ? CHANGE_DELETED : CHANGE_ROW;
}

/* A snapshot changes nothing in its table, so it need not wait for the others of its transaction. */
static int64_t transaction_size(const struct stored_message *message, const char *type, const char *txid)
{
    int64_t size = 1;
    if (strcmp(type, "snapshot") == 0 || txid == NULL || strlen(txid) != TXID_DIGITS ||
        strspn(txid, "0123456789abcdef") != TXID_DIGITS ||
        !text_parse_number(reader_header(message, "ce-txsize"), &size))
        return 1;
    return MAX_OF(size, 1);
}

struct change *batch_add_message(struct batch *batch, int copy, const struct stored_message *message,
                                 const struct message_identity *identity)
{
    const char *type = reader_header(message, "ce-type");
    const char *txid = reader_header(message, "ce-txid");
    const char *encoded_id = reader_header(message, "ce-subject");
    if (type == NULL || encoded_id == NULL)
        return NULL;
    int64_t tx_size = transaction_size(message, type, txid);
    if (copy == NO_COPY && tx_size == 1)
        return NULL;
    struct slice parts[PARTS] = {0};
    enum change_kind kind = copy != NO_COPY ? read_payload(message, type, parts) : CHANGE_BLANK;
    if (kind == CHANGE_BLANK)
        memset(parts, 0, sizeof parts);
    struct buffer id = {0};
    if (strchr(encoded_id, '%') != NULL)
        text_add_decoded(&id, encoded_id, strlen(encoded_id));
    struct change *change = batch_add(batch, id.data != NULL ? id.data : encoded_id, parts);
    buffer_free(&id);
    change->copy = copy;
    change->kind = kind;
    change->epoch = identity->epoch;
    change->seq = identity->aggregate_seq;
    change->stream_seq = message->stream_seq;
    change->stored_us = message->stored_us;
    change->tx_size = tx_size;
    memcpy(change->event_id, identity->event_id, UUID_BYTES);
    if (tx_size > 1)
        memcpy(change->tx, txid, TXID_DIGITS + 1);
    else
        text_format_uuid(identity->event_id, change->tx);
    return change;
}

#define ORDER_OF(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_changes(const void *left, const void *right)
{
    const struct change *a = left, *b = right;
    int order = a->copy != b->copy ? ORDER_OF(a->copy, b->copy) : strcmp(a->id, b->id);
    if (order != 0)
        return order;
    if (a->epoch != b->epoch)
        return ORDER_OF(a->epoch, b->epoch);
    return a->seq != b->seq ? ORDER_OF(a->seq, b->seq) : ORDER_OF(a->offset, b->offset);
}

void batch_sort(struct batch *batch)
{
    for (size_t i = 0; i < batch->count; i++)
        batch->changes[i].id = batch->text.data + batch->changes[i].offset;
    if (batch->count > 0)
        qsort(batch->changes, batch->count, sizeof *batch->changes, compare_changes);
}

struct slice change_part(const struct change *change, enum change_part part)
{
    const char *start = change->id + strlen(change->id) + 1;
    for (enum change_part before = 0; before < part; before++)
        start += change->lengths[before];
    return (struct slice){start, start + change->lengths[part]};
}

bool change_is_same_row(const struct change *a, const struct change *b)
{
    return a->copy == b->copy && strcmp(a->id, b->id) == 0;
}
