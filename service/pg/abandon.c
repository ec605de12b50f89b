/* Closing a connection does not end a statement that waits for a lock or a synchronous standby, so
 * each attempt would leave one more backend. Such a statement is cancelled. In case that request is
 * lost, every new connection also ends what earlier ones left, and is refused if too much stays. */
#include "wire.h"

#include "outboxd/base/asset.h"
#include "outboxd/base/clock.h"
#include "outboxd/base/memory.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

enum {
    /* PQcancel has no deadline, so each runs on a thread that may be left behind. */
    CANCELS_MAX = 20,
    CANCEL_WAIT_MS = 1000,
    REMEMBERED_MAX = 64,
    END_WAIT_MS = 1000,
    /* One backend that cannot be ended must not keep the publisher out for good. */
    LEFT_MAX = 1,
};

struct request {
    PGcancel *cancel;
    atomic_int holders; /* the thread and its starter */
};

static atomic_int cancels;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct backend remembered[REMEMBERED_MAX];
static size_t remembered_count;

static void release(struct request *request)
{
    if (--request->holders == 0)
        free(request);
}

static void *send_cancel(void *argument)
{
    struct request *request = argument;
    char ignored[256];
    PQcancel(request->cancel, ignored, sizeof ignored);
    PQfreeCancel(request->cancel);
    cancels--;
    release(request);
    return NULL;
}

void abandon_cancel(PGcancel *cancel)
{
    if (++cancels > CANCELS_MAX) {
        cancels--;
        PQfreeCancel(cancel);
        return;
    }
    struct request *request = memory_zeroed(1, sizeof *request);
    request->cancel = cancel;
    request->holders = 2;
    pthread_t thread;
    if (pthread_create(&thread, NULL, send_cancel, request) != 0) {
        cancels--;
        PQfreeCancel(cancel);
        free(request);
        return;
    }
    pthread_detach(thread);
    for (int64_t end_ms = clock_now_ms() + CANCEL_WAIT_MS; request->holders > 1 && clock_now_ms() < end_ms;)
        clock_sleep_ms(2);
    release(request);
}

void abandon_remember(const struct backend *backend)
{
    pthread_mutex_lock(&lock);
    remembered[remembered_count++ % REMEMBERED_MAX] = *backend;
    pthread_mutex_unlock(&lock);
}

static struct rows *list_abandoned(struct db *db, struct error *error)
{
    struct params params = {0};
    struct param *names = params_array(&params, ARRAY_TEXT);
    struct param *pids = params_array(&params, ARRAY_INT4);
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < MIN_OF(remembered_count, (size_t)REMEMBERED_MAX); i++) {
        array_add_bytes(names, remembered[i].name, strlen(remembered[i].name));
        array_add_int(pids, remembered[i].pid);
    }
    pthread_mutex_unlock(&lock);
    return db_query(db, asset_text("sql/queries/abandoned.sql"), &params, DB_TEXT, error);
}

/* Asks them all to end, and returns how many are this process's. A role that may not look finds none. */
static int end_abandoned(struct db *db, struct error *error)
{
    struct rows *rows = list_abandoned(db, error);
    int own = 0;
    for (int row = 0; rows != NULL && row < rows_count(rows) && !db_is_broken(db); row++) {
        struct params params = {0};
        params_int(&params, rows_int(rows, row, 0));
        params_text(&params, rows_text(rows, row, 2));
        /* If its statement has ended meanwhile, a pooler may have given the backend to the application. */
        db_execute(db,
                   "SELECT pg_catalog.pg_terminate_backend(pid) FROM pg_catalog.pg_stat_activity "
                   "WHERE pid = $1 AND extract(epoch FROM state_change) = $2",
                   &params, error);
        own += rows_bool(rows, row, 1);
    }
    rows_free(rows);
    return own;
}

bool abandon_clear(struct db *db, struct error *error)
{
    int64_t end_ms = clock_now_ms() + END_WAIT_MS;
    struct error failure;
    int left;
    while ((left = end_abandoned(db, &failure)) > 0 && !db_is_broken(db) && clock_now_ms() < end_ms)
        clock_sleep_ms(50);
    if (db_is_broken(db)) {
        *error = failure;
        return false;
    }
    return left <= LEFT_MAX ||
           error_set(error, ERROR_UNAVAILABLE,
                     "%d statements that were given up still run in %s and cannot be ended, so no more are "
                     "started. pg_stat_activity shows what they wait for",
                     left, db_describe(db));
}
