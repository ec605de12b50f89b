#include "outboxd/base/memory.h"
#include "outboxd/verify/record.h"

#include <stdlib.h>

enum {
    SET_BITS = 17,
    WAYS = 4,
    /* Sets are fetched so many at a time, as each is a miss in the processor's cache. */
    GROUP = 32,
};

struct entry {
    uint64_t aggregate; /* a hash */
    int64_t seq;
};

/* Each set holds its most recent aggregate first. */
struct last_seen {
    struct entry sets[1 << SET_BITS][WAYS];
};

struct last_seen *last_seen_new(void)
{
    return memory_zeroed(1, sizeof(struct last_seen));
}

void last_seen_free(struct last_seen *last_seen)
{
    free(last_seen);
}

/* FNV-1a, from the length on, so that the border between two names counts. */
static uint64_t hash_span(uint64_t hash, const char *bytes, struct record_span span)
{
    hash = (hash ^ span.length) * UINT64_C(1099511628211);
    for (size_t i = 0; i < span.length; i++)
        hash = (hash ^ (unsigned char)bytes[span.offset + i]) * UINT64_C(1099511628211);
    return hash;
}

static struct entry *find_set(struct last_seen *last_seen, uint64_t aggregate)
{
    return last_seen->sets[aggregate * UINT64_C(0x9E3779B97F4A7C15) >> (64 - SET_BITS)];
}

static bool note(struct entry *set, uint64_t aggregate, int64_t seq)
{
    size_t way = 0;
    while (way < WAYS - 1 && set[way].aggregate != aggregate)
        way++;
    bool follows = seq <= 1 || (set[way].aggregate == aggregate && set[way].seq == seq - 1);
    memmove(&set[1], &set[0], way * sizeof set[0]);
    set[0] = (struct entry){aggregate, seq};
    return follows;
}

void last_seen_note(struct last_seen *last_seen, const char *bytes, const struct record *records,
                    size_t count, bool *follows)
{
    for (size_t first = 0; first < count; first += GROUP) {
        uint64_t aggregates[GROUP];
        size_t size = MIN_OF(GROUP, count - first);
        for (size_t i = 0; i < size; i++) {
            uint64_t type =
                hash_span(UINT64_C(14695981039346656037), bytes, records[first + i].aggregate_type);
            aggregates[i] = hash_span(type, bytes, records[first + i].aggregate_id);
            __builtin_prefetch(find_set(last_seen, aggregates[i]), 1);
        }
        for (size_t i = 0; i < size; i++)
            follows[first + i] =
                note(find_set(last_seen, aggregates[i]), aggregates[i], records[first + i].aggregate_seq);
    }
}
