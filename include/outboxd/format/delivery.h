/* What the relay asks of the database and learns from it. The members are named as in the SQL functions,
 * which have the contract. */
#pragma once

#include <stdint.h>

struct numbers {
    int64_t *at;
    int count;
};

struct fetch_request {
    int max_bytes;
    struct numbers lanes, scan_from, known, unwanted, causes, cause_limits, survey; /* _scan_lanes */
    int max_rows, max_active;
    int64_t since_xact, xact_above, horizon;
    struct numbers refs, after_seqs, quotas; /* _fetch_isolated */
};

/* Of _scan_lanes. */
struct scan_summary {
    int64_t reach, last, xact; /* xact: 0 for none */
    struct numbers starts, before, after, due_refs, due_causes, surveyed;
};

/* One element of each array of _isolate. */
struct isolation_change {
    enum change_kind {
        CHANGE_NONE,
        CHANGE_BUSY,
        CHANGE_WAIT,
        CHANGE_PARK,
        CHANGE_RELEASE
    } kind;
    int lane, stream;
    int cause; /* of a wait, below RELAY_CAUSE_REPEATED */
    int64_t ref, pos, seq;
    char *reason;
};
