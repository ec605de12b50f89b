/* Changes to rows, as read from the streams or from where they were held. */
#pragma once

#include "outboxd/format/message.h"
#include "outboxd/format/slice.h"
#include "outboxd/nats/reader.h"

enum {
    BATCH_CHANGES = 8192,
    BATCH_BYTES = 2 << 20,
    TX_SIZE = UUID_TEXT_SIZE,
};

/* Stored in outboxd_mirror_held, so the numbers stay. */
enum change_kind {
    CHANGE_ROW = 0,
    CHANGE_DELETED = 1,
    CHANGE_ERASED = 2, /* only its key is left, and the copy's values may be among what was erased */
    CHANGE_BLANK = 3,  /* it holds no row */
    CHANGE_ERASED_DELETION = 4,
};

/* The payload's members that matter, as JSON; empty if absent. The image is `after`, or else the key. */
enum change_part {
    PART_SHAPE,
    PART_IMAGE,
    PART_JSON_NULLS,
    PART_UNCHANGED,
    PARTS,
};

/* For an event that only counts towards its transaction. */
#define NO_COPY (-1)

struct change {
    int copy; /* its place in the session */
    enum change_kind kind;
    int epoch;
    int64_t seq, stream_seq, stored_us;
    /* Its ce-txid, or its own id if it waits for no other event. */
    char tx[TX_SIZE];
    int64_t tx_size;
    uint8_t event_id[UUID_BYTES];
    bool held;     /* it goes through outboxd_mirror_held */
    bool repeated; /* the batch has another delivery of the event, which is stored in its place */

    /* The aggregate id and a NUL, then the parts. The pointer is set by batch_sort. */
    size_t offset;
    const char *id;
    uint32_t lengths[PARTS];
};

/* How far a batch has read one stream, and the id of the message there. */
struct reach {
    int64_t stream_seq;
    char message_id[64];
    bool at_end;
};

/* A zeroed one is empty. */
struct batch {
    struct change *changes;
    size_t count;
    struct buffer text;
    struct reach *reaches; /* one for each feed; its owner sets and frees them */
};

void batch_clear(struct batch *batch);
void batch_free(struct batch *batch);
bool batch_is_full(const struct batch *batch);

/* Each returns the new change. A message that cannot matter to any copy gives NULL. */
struct change *batch_add(struct batch *batch, const char *id, const struct slice parts[PARTS]);
struct change *batch_add_message(struct batch *batch, int copy, const struct stored_message *message,
                                 const struct message_identity *identity);
/* After the last has been added: puts them in the order of copy, row and number. */
void batch_sort(struct batch *batch);

struct slice change_part(const struct change *change, enum change_part part);
bool change_is_same_row(const struct change *a, const struct change *b);
