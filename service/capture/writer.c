/* Stores the reader's batches. Those of one large transaction of the source share one transaction here, so
 * that it appears whole or not at all, and with its size. */
#include "session.h"

#include "outboxd/base/json.h"

/* A frozen writer would otherwise keep the capture's row locked against the copy that takes over. */
#define BEGIN "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '20s'"

static struct batch *await_batch(struct session *session)
{
    pthread_mutex_lock(&session->lock);
    while (session->storing == NULL && !session->ending)
        pthread_cond_wait(&session->changed, &session->lock);
    pthread_mutex_unlock(&session->lock);
    return session->ending ? NULL : session->storing;
}

void *capture_run_writer(void *argument)
{
    struct session *session = argument;
    struct capture *capture = session->capture;
    int64_t token = json_int(session->plan, "token");
    int64_t uncommitted = 0;
    bool open = false;
    for (struct batch *batch; (batch = await_batch(session)) != NULL;) {
        struct error error = {0};
        bool last = batch->place.stored_lsn != 0;
        batch->place.from_lsn = capture->stored_lsn;
        if ((!open && !last && !db_script(session->outbox, BEGIN, &error)) ||
            !store_capture_store(store_on_db(session->outbox), capture->name.data, token, batch->place,
                                 &batch->events.changes, &error) ||
            (open && last && !db_script(session->outbox, "COMMIT", &error))) {
            capture_session_fail(session, &error);
            break;
        }
        open = !last;
        uncommitted += (int64_t)batch->events.count;
        if (last) {
            capture->events += uncommitted;
            capture->stored_lsn = batch->place.stored_lsn;
            uncommitted = 0;
        }
        events_clear(&batch->events);
        session->storing = NULL;
        capture_session_wake_reader(session);
    }
    return NULL;
}
