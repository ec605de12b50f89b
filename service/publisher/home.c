/* When the home check runs, and what a publisher does while its database may be a copy. */
#include "outbox.h"

#include "outboxd/base/json.h"

#include <stdlib.h>

enum {
    /* A home asks this often, to find a copy that began while its own publishers were away. */
    ASK_MS = 5000,
    IDLE_DELAY_MS = 25000, /* more, for an idle outbox among many */
    POLL_MS = 100,
    RETRY_MS = 500,
    PATIENCE_MS = 3000,
};

/* A check under way. */
struct home_task {
    struct outbox *outbox;
    struct connection *connection;
    bool succeeded;
    struct home_check check;
};

/* The channel of an outbox that has gone. */
struct leaving {
    struct connection *connection;
    struct home_channel home;
};

static bool is_open_for(const struct home_channel *home, const char *source)
{
    return home->source != NULL && strcmp(home->source, source) == 0;
}

static void work(void *argument)
{
    struct home_task *task = argument;
    struct home_channel *home = &task->connection->homes[task->outbox->number];
    struct error *error = &task->check.error;
    if (!is_open_for(home, task->check.source)) {
        home_channel_close(home);
        home->channel = channel_open(task->check.broker, task->check.source, error);
        if (home->channel == NULL && error->kind != ERROR_DENIED)
            return;
        if (home->channel == NULL)
            log_warn("%s, so a snapshot of the database that runs beside it may go unnoticed", error->text);
        home->source = memory_copy_text(task->check.source);
    }
    task->check.channel = home->channel;
    task->succeeded = home_check_run(&task->check);
}

static void done(void *argument)
{
    struct home_task *task = argument;
    struct home_check *check = &task->check;
    struct outbox *outbox = task->outbox;
    struct home *home = &outbox->home;
    int64_t now_ms = clock_now_ms();
    home->running = NULL;
    home->poll_ms = task->succeeded ? 0 : now_ms + RETRY_MS;
    outbox_count_task(outbox, -1);
    outbox->stats.epochs_started += check->new_epoch;
    if (task->succeeded || check->cancelled) {
        home->failing_since_ms = 0;
    } else if (check->whole) {
        home->failing_since_ms = home->failing_since_ms != 0 ? home->failing_since_ms : now_ms;
        outbox->stats.faults[FAULT_STREAM]++;
        log_warn(
            "not sending until it is known that this database is neither a copy nor behind its streams: %s",
            check->error.text);
    }
    if (check->changed) {
        home->state = HOME_UNKNOWN;
        idle_end(outbox, 0);
        outbox_request_heartbeat(outbox);
    }
    connection_put(task->connection);
    for (size_t i = 0; i < check->stream_count; i++)
        free(check->streams[i].name);
    free(check->source_header);
    free(check->source);
    free(task);
    outbox_step(outbox);
}

static void start(struct outbox *outbox, bool ask, int64_t now_ms)
{
    struct home *home = &outbox->home;
    const struct topology *topology = outbox->topology;
    struct home_task *task = memory_zeroed(1, sizeof *task);
    struct home_check *check = &task->check;
    task->outbox = outbox;
    task->connection = connection_take(outbox->publisher);
    check->source = memory_copy_text(topology->source);
    check->store = store_on_async(outbox->async);
    check->broker = sender_broker(task->connection->sender);
    check->boot = outbox->lease.boot;
    check->ask = ask;
    check->whole = home->state == HOME_UNCHECKED;
    check->impatient = home->failing_since_ms != 0 && now_ms - home->failing_since_ms >= PATIENCE_MS;
    check->source_header = memory_copy_text(topology->source_header);
    for (size_t i = 0; i < topology->stream_count; i++) {
        if (topology->streams[i].in_use)
            check->streams[check->stream_count++] =
                (struct home_stream){topology->streams[i].id, memory_copy_text(topology->streams[i].name)};
    }
    home->ask_ms = ask ? now_ms + ASK_MS : home->ask_ms;
    home->running = check;
    outbox_count_task(outbox, 1);
    task_start(outbox->publisher->pool, TASK_JOB, work, done, task);
}

bool home_has_news(const struct outbox *outbox)
{
    const struct connection *connection = outbox->publisher->connection;
    const struct channel *channel =
        connection != NULL && outbox->home.running == NULL ? connection->homes[outbox->number].channel : NULL;
    return channel != NULL && channel_has_news(channel);
}

/* Each heartbeat causes a step, so this needs no wake time. */
void home_step(struct outbox *outbox, int64_t now_ms)
{
    struct home *home = &outbox->home;
    const struct connection *connection = outbox->publisher->connection;
    if (home->running != NULL || home->state == HOME_UNKNOWN || connection == NULL ||
        outbox->topology_state != TOPOLOGY_CURRENT || outbox_is_stopping(outbox) || now_ms < home->poll_ms)
        return;
    home->poll_ms = now_ms + POLL_MS;
    int64_t ask_ms = home->ask_ms + (outbox_is_idle(outbox, now_ms) ? IDLE_DELAY_MS : 0);
    bool ask = home->state == HOME_UNCHECKED ||
               (home->state == HOME_HERE && now_ms >= ask_ms && outbox_is_leader(outbox));
    if (ask || !is_open_for(&connection->homes[outbox->number], outbox->topology->source) ||
        home_has_news(outbox))
        start(outbox, ask, now_ms);
}

static void leave_work(void *argument)
{
    home_channel_close(&((struct leaving *)argument)->home);
}

static void leave_done(void *argument)
{
    connection_put(((struct leaving *)argument)->connection);
    free(argument);
}

/* Its channels on earlier connections are closed with those. */
void home_leave(struct outbox *outbox)
{
    struct connection *connection = connection_take(outbox->publisher);
    if (connection == NULL)
        return;
    struct leaving *leaving = memory_resize(NULL, sizeof *leaving);
    *leaving = (struct leaving){connection, connection->homes[outbox->number]};
    connection->homes[outbox->number] = (struct home_channel){0};
    task_start(outbox->publisher->pool, TASK_CONNECTION, leave_work, leave_done, leaving);
}

void home_cancel(struct outbox *outbox)
{
    outbox->home.state = HOME_UNKNOWN;
    if (outbox->home.running != NULL)
        outbox->home.running->cancelled = true;
}

void home_take_status(struct outbox *outbox, const cJSON *status)
{
    const char *state = json_text(status, "state");
    bool doubt = state != NULL && strcmp(state, "doubt") == 0;
    outbox->home.state = doubt                                         ? HOME_IN_DOUBT
                         : state != NULL && strcmp(state, "home") == 0 ? HOME_HERE
                                                                       : HOME_UNCHECKED;
    if (outbox->home.was_in_doubt && !doubt)
        log_info("this database is no longer in doubt");
    outbox->home.was_in_doubt = doubt;
    if (doubt) {
        struct error error;
        error_set(&error, ERROR_FAILED, "%s. %s", json_text(status, "problem"), json_text(status, "remedy"));
        if (!outbox_give_up_drain(outbox, &error))
            log_error("%s", error.text);
    }
}
