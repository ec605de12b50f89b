/* One reader's set of connections, from taking the slot until anything fails. Three threads share it:
 * the reader decodes, the writer stores what the reader has gathered meanwhile, and the watcher looks at the
 * catalog. */
#pragma once

#include "events.h"
#include "outboxd/capture/capture.h"
#include "outboxd/pg/replication.h"

#include <pthread.h>

/* What outlasts a session. */
struct capture {
    const struct capture_options *options;
    struct buffer name;
    bool registered;
    uint64_t end_lsn; /* where --drain stops; 0 until it is known */
    atomic_uint_fast64_t stored_lsn;
    atomic_int_fast64_t events;
};

struct batch {
    struct events events;
    struct store_place place; /* with no stored_lsn, the source's transaction goes on in the next batch */
};

struct session {
    struct capture *capture;
    struct db *outbox; /* the writer's; the reader may use it while `storing` is NULL */
    struct db *source; /* the reader's */
    struct replication *replication;
    cJSON *plan;

    pthread_mutex_t lock;
    pthread_cond_t changed; /* `storing`, `ending` or `hurry` has */
    int wake;               /* an eventfd, by which the other threads wake the reader */
    struct batch *_Atomic storing;
    atomic_bool ending, failed, hurry, drained;
    atomic_bool wanted; /* someone waits for stored_lsn to advance */
    atomic_uint_fast64_t
        xid;              /* a recent transaction of the source, by which the log's 32-bit ids are widened */
    struct error failure; /* the first, once `failed` */
};

/* From the writer or the watcher. */
void capture_session_fail(struct session *session, const struct error *error);
void capture_session_wake_reader(const struct session *session);
/* Wakes the writer and the watcher, after a change of what they wait for. */
void capture_session_signal(struct session *session);

/* Each runs until the session is `ending` or has failed. The reader also returns when the capture is to stop.
 */
bool capture_run_reader(struct session *session, struct batch batches[2], struct error *error);
void *capture_run_writer(void *session);
void *capture_run_watcher(void *session);

/* Reports `facts` to the outbox, and returns its answer. Fails at a gap. */
cJSON *watcher_report(const struct capture *capture, struct db *outbox, const cJSON *plan, const cJSON *facts,
                      struct error *error);
/* `facts` is NULL for a copy that does not read. */
void watcher_set_probes(const struct capture *capture, const char *unready, const cJSON *facts);

/* Takes the slot, or stands by until it can, and reads. True if the capture was stopped, or has drained. */
bool capture_session_run(struct capture *capture, struct error *error);
