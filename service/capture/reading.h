/* One read of rows from the source. _capture_snapshots has the rule by which no stale row is stored. */
#pragma once

#include "events.h"
#include "outboxd/capture/capture.h"
#include "outboxd/capture/reread.h"

#include <pthread.h>

struct reread {
    struct db *outbox, *source;
    char *type;
    cJSON *entry; /* its _find_captured, from before the last read */
    struct shape shape;
    struct events events;
    size_t widest;       /* the most bytes that an event has had */
    int64_t stored;      /* events so far */
    bool waited;         /* for transactions from before the capture began */
    atomic_bool *cancel; /* ends any wait; may be NULL */

    /* The reader of the log that runs beside this, where no other does. */
    struct capture_options *own_options;
    char *own_name;
    pthread_t own_thread;
    bool own_started;
    atomic_bool own_stop, own_ended;
    struct error own_failure;
};

/* Which rows to read: the `keys` of a result of _capture_rereads, or else the next `limit` of the backfill.
 */
struct selection {
    const struct rows *keys;
    int64_t limit;
};

bool reading_load_entry(struct reread *reread, struct error *error);
/* Reads rows into reread->events, up to a bound on their bytes. Returns the `reading` of _capture_snapshots,
 * less its "lsn"; the caller frees it. */
cJSON *reading_run(struct reread *reread, struct selection selection, struct error *error);

/* Queues the repairs, and reads and stores some of what is queued. *empty says that nothing was. */
bool reread_queued(struct reread *reread, const char *const *repairs, size_t count, bool *empty,
                   struct error *error);
