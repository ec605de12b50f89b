/* Looks at the source once a second, for what the log does not show, and reports to the outbox. It also reads
 * the rows whose large values the log left out, and says when a drain is done. */
#include "session.h"

#include "gap.h"
#include "outboxd/base/json.h"
#include "outboxd/base/log.h"
#include "outboxd/base/memory.h"
#include "outboxd/store/schema.h"
#include "reading.h"
#include "source.h"

#include <time.h>

void watcher_set_probes(const struct capture *capture, const char *unready, const cJSON *facts)
{
    const char *const labels[] = {"capture", buffer_text(&capture->name), NULL};
    uint64_t end_lsn = lsn_parse(json_text(facts, "lsn"));
    struct buffer metrics = {0};
    probes_add_metric(&metrics, "outboxd_capture_reading", "gauge", "Whether this process reads the slot");
    probes_add_sample(&metrics, "outboxd_capture_reading", labels, facts != NULL);
    probes_add_metric(&metrics, "outboxd_capture_events_total", "counter",
                      "Changes that this process has stored");
    probes_add_sample(&metrics, "outboxd_capture_events_total", labels, (double)capture->events);
    if (facts != NULL) {
        probes_add_metric(&metrics, "outboxd_capture_unread_bytes", "gauge",
                          "The source's log that is not yet read");
        probes_add_sample(&metrics, "outboxd_capture_unread_bytes", labels,
                          (double)(end_lsn - MIN_OF(end_lsn, capture->stored_lsn)));
    }
    probes_set(capture->options->probes, unready, &metrics);
    buffer_free(&metrics);
}

cJSON *watcher_report(const struct capture *capture, struct db *outbox, const cJSON *plan, const cJSON *facts,
                      struct error *error)
{
    cJSON *answer =
        store_capture_report(store_on_db(outbox), capture->name.data, json_int(plan, "token"), facts, error);
    if (json_text(answer, "gap") == NULL)
        return answer;
    (void)gap_fail(error, GAP_RECORDED, "%s", json_text(answer, "gap"));
    cJSON_Delete(answer);
    return NULL;
}

/* Returns whether more is to be done at once. A failure does not stop the log from being read. */
static bool reread_rows(struct session *session, struct db *outbox, struct db *source, const cJSON *types)
{
    bool again = false;
    const cJSON *type;
    cJSON_ArrayForEach (type, types) {
        struct error error = {0};
        session->wanted = true;
        struct reread *reread = reread_open(outbox, source, cJSON_GetStringValue(type), &error);
        bool empty;
        if (reread != NULL)
            reread->cancel = &session->ending;
        if (reread != NULL && reread_queued(reread, NULL, 0, &empty, &error))
            again = true;
        else if (!session->ending)
            log_warn("cannot yet read the large values of rows of %s whose key has changed: %s",
                     cJSON_GetStringValue(type), error.text);
        reread_close(reread);
    }
    return again;
}

static bool look(struct session *session, struct db *outbox, struct db *source, struct error *error)
{
    const struct capture *capture = session->capture;
    bool at_end = capture->options->drain && capture->stored_lsn >= capture->end_lsn;
    cJSON *facts = source_describe_plan(source, session->plan, false, error);
    cJSON *answer = facts != NULL ? watcher_report(capture, outbox, session->plan, facts, error) : NULL;
    if (answer != NULL) {
        session->xid = (uint64_t)json_int(facts, "xid");
        session->wanted = json_bool(answer, "wanted");
        watcher_set_probes(capture, NULL, facts);
        if (reread_rows(session, outbox, source, json_member(answer, "rereads")))
            session->hurry = true;
        else
            session->drained = at_end;
        capture_session_wake_reader(session);
    }
    cJSON_Delete(facts);
    cJSON_Delete(answer);
    return answer != NULL;
}

static void rest(struct session *session)
{
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_sec++;
    pthread_mutex_lock(&session->lock);
    while (!session->ending && !session->hurry &&
           pthread_cond_timedwait(&session->changed, &session->lock, &until) == 0) {
    }
    session->hurry = false;
    pthread_mutex_unlock(&session->lock);
}

void *capture_run_watcher(void *argument)
{
    struct session *session = argument;
    const struct capture_options *options = session->capture->options;
    struct error error = {0};
    struct db *outbox = db_connect(options->outbox, &error);
    struct db *source = outbox != NULL ? source_connect(options->source, &error) : NULL;
    bool fine = source != NULL;
    if (fine)
        db_hide_values(outbox);
    while (fine && !session->ending && !session->drained) {
        rest(session);
        fine = session->ending || look(session, outbox, source, &error);
    }
    if (!fine)
        capture_session_fail(session, &error);
    db_close(source);
    db_close(outbox);
    return NULL;
}
