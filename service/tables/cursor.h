/* A mirror's cursor, which is how far it has read its stream: finding it at the start, and noticing when the
 * stream is no longer the one that it was read from, or has dropped something. */
#pragma once

#include "outboxd/format/topology.h"
#include "pair.h"

struct cursor {
    const struct pair *pair;
    struct broker *broker;
    bool skip_gap;

    struct topology *topology;
    struct saved_cursor saved;   /* as it was at the start */
    int64_t first_seq, last_seq; /* of the stream, as last seen */
    /* Whether only a newer message of the same subject ever removes one. */
    bool only_compacts;
    bool compacted;

    struct buffer holes; /* those passed and not yet judged, each a struct hole */
};

/* Checks the copy, installs the mirror's tables, and reads or sets the cursor. `restart` forgets it
 * first. Fill the first three members before, and call cursor_close whether it succeeds or not. */
bool cursor_open(struct cursor *cursor, bool restart, struct error *error);
void cursor_close(struct cursor *cursor);

/* Looks at the stream again. ERROR_UNAVAILABLE if the cursor has to be opened anew. */
bool cursor_check(struct cursor *cursor, int64_t read_seq, struct error *error);

/* Notes that the stream holds nothing from `first` to `last`. */
void cursor_add_hole(struct cursor *cursor, int64_t first, int64_t last);
/* Fails, saying what to do, if the holes since the last call held something that the copy needs. */
bool cursor_judge_holes(struct cursor *cursor, struct error *error);
