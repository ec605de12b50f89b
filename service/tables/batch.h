/* The changes that a mirror applies in one transaction. */
#pragma once

#include "outboxd/format/message.h"
#include "outboxd/nats/reader.h"
#include "pair.h"

struct batch {
    const struct pair *pair;
    const char *const *renamed;

    /* The part of the stream that it covers, and the id of the message that ends it. */
    int64_t after_seq, last_seq;
    char last_id[64];
    int64_t count;
    size_t bytes;
    int64_t applied; /* set by batch_apply */

    struct params params;
    /* The copy's columns that its rows set. All rows of a batch set the same. */
    bool has_rows;
    bool columns[COLUMNS_MAX];
    struct buffer id, cells, text;
};

enum batch_result {
    BATCH_ADDED,
    BATCH_OTHER_COLUMNS, /* not added: it belongs in the next batch */
    BATCH_NO_ROW,        /* not added: its payload is not that of a tracked table */
    BATCH_FAILED,
};

/* Empties a batch, which is zeroed or was used before, to follow this stream sequence. */
void batch_start(struct batch *batch, const struct pair *pair, const char *const *renamed, int64_t after_seq);
/* Takes an inserted, updated, deleted or snapshot message. */
enum batch_result batch_add(struct batch *batch, const struct stored_message *message,
                            const struct message_identity *identity, struct error *error);
/* Fails with ERROR_UNAVAILABLE, changing nothing, if the cursor or the copy's columns have changed. */
bool batch_apply(struct batch *batch, int64_t mirror_id, struct error *error);
void batch_free(struct batch *batch);
