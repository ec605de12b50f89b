/* Runs an outbox's background jobs. */
#include "outbox.h"

static void work(void *argument)
{
    struct background_job *job = argument;
    job->succeeded = job->kind->work(&job->run);
}

static void done(void *argument)
{
    struct background_job *job = argument;
    struct outbox *outbox = job->outbox;
    job->running = false;
    outbox_count_task(outbox, -1);
    connection_put(job->connection);
    job->ended_ms = clock_now_ms();
    /* With jitter, or the jobs of all outboxes that began together would stay together. */
    job->idle_pause_ms = clock_backoff_ms(0, JOB_IDLE_PAUSE_MS, JOB_IDLE_PAUSE_MS);
    job->pause_ms = job->again ? 0 : job->succeeded ? job->run.pause_ms : job->kind->pause_ms;
    /* A lost connection has been logged already. */
    if (!job->succeeded && async_db_is_up(outbox->async)) {
        outbox->stats.faults[FAULT_JOB]++;
        log_warn("%s failed, and will be tried again: %s", job->kind->name, job->run.error.text);
    }
    if (job->kind->done != NULL)
        job->kind->done(job->run.argument, job->succeeded);
    outbox_step(outbox);
}

static bool is_in_scope(const struct outbox *outbox, const struct job_kind *kind)
{
    /* Another NATS system would show none of the consumers that hold pruning. */
    return !outbox_is_stopping(outbox) &&
           (kind->scope == JOB_LEADER ? outbox_is_leader(outbox) && !streams_may_be_stray(outbox)
                                      : outbox->lease.lane_count > 0 || outbox->home.state == HOME_IN_DOUBT);
}

int64_t background_step(struct outbox *outbox, int64_t now_ms)
{
    int64_t due_ms = RELAY_NEVER;
    for (struct background_job *job = outbox->background; job < outbox->background + outbox->background_count;
         job++) {
        if (job->running)
            continue;
        /* A job that has shortened its pause has work to do. */
        bool rests = job->pause_ms == job->kind->pause_ms && outbox_is_idle(outbox, now_ms) &&
                     (job->kind->is_awaited == NULL || !job->kind->is_awaited(job->run.argument));
        int64_t job_ms = job->ended_ms + (rests ? job->idle_pause_ms : job->pause_ms);
        if (!is_in_scope(outbox, job->kind)) {
            job->pause_ms = 0;
        } else if (now_ms < job_ms) {
            due_ms = MIN_OF(due_ms, job_ms);
        } else {
            job->connection = connection_take(outbox->publisher);
            job->run = (struct job_run){
                .argument = job->run.argument,
                .async = outbox->async,
                .broker = job->connection != NULL ? sender_broker(job->connection->sender) : NULL,
                .pause_ms = job->kind->pause_ms,
            };
            job->running = true;
            job->again = false;
            outbox_count_task(outbox, 1);
            task_start(outbox->publisher->pool, TASK_JOB, work, done, job);
        }
    }
    return due_ms;
}

void background_run_now(struct outbox *outbox)
{
    for (size_t i = 0; i < outbox->background_count; i++) {
        outbox->background[i].pause_ms = 0;
        outbox->background[i].again = true;
    }
}
