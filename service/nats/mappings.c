#include "mappings.h"

#include "outboxd/base/clock.h"
#include "outboxd/base/memory.h"

#include <stdlib.h>

enum {
    /* With more kinds than half of this, all are asked about again. */
    SLOTS = 32768,
    /* A probe without an answer for this long has reached no stream, and one that failed is repeated. */
    PROBE_MS = 2000,
};

struct mapping_entry {
    uint64_t ticket; /* 0 for a free slot */
    uint64_t stream_hash;
    int64_t asked_ms;
    enum mapping state;
};

uint64_t mappings_ticket(const struct outgoing *message, uint64_t stream_hash)
{
    return MAPPING_TICKET | ((message->kind_hash * 31 + stream_hash) & (MAPPING_TICKET - 1));
}

static struct mapping_entry *slot_for(const struct mappings *mappings, uint64_t ticket)
{
    size_t slot = (ticket ^ ticket >> 32) % SLOTS;
    while (mappings->entries[slot].ticket != 0 && mappings->entries[slot].ticket != ticket)
        slot = (slot + 1) % SLOTS;
    return &mappings->entries[slot];
}

enum mapping mappings_find(struct mappings *mappings, uint64_t ticket, uint64_t stream_hash, bool *probe)
{
    if (mappings->count >= SLOTS / 2)
        mappings_free(mappings);
    if (mappings->entries == NULL)
        mappings->entries = memory_zeroed(SLOTS, sizeof *mappings->entries);
    struct mapping_entry *entry = slot_for(mappings, ticket);
    int64_t now_ms = clock_now_ms();
    *probe = entry->ticket == 0 || (entry->state != MAPPING_FOUND && now_ms - entry->asked_ms >= PROBE_MS);
    if (*probe) {
        bool first = entry->ticket == 0;
        mappings->count += first;
        *entry = (struct mapping_entry){ticket, stream_hash, now_ms, first ? MAPPING_ASKED : MAPPING_NONE};
    }
    return entry->state;
}

void mappings_take_answer(struct mappings *mappings, const struct reply *reply)
{
    struct mapping_entry *entry = mappings->entries != NULL ? slot_for(mappings, reply->ticket) : NULL;
    if (entry != NULL && entry->ticket != 0 && entry->state != MAPPING_FOUND)
        entry->state = reply->stream_hash == entry->stream_hash ? MAPPING_FOUND : MAPPING_NONE;
}

void mappings_free(struct mappings *mappings)
{
    free(mappings->entries);
    *mappings = (struct mappings){0};
}
