/* When the home check runs, and what a publisher does while its database may be a copy. */
#include "state.h"

#include "outboxd/json.h"

#include <stdlib.h>

enum {
    /* A home asks this often, to find a copy that began while its own publishers were away. */
    ASK_MS = 5000,
    LOOK_MS = 100,
    RETRY_MS = 500,
    PATIENCE_MS = 3000,
};

/* A check under way. */
struct home_task {
    struct publisher *publisher;
    struct connection *connection;
    char *source;
    bool succeeded;
    struct home_check check;
};

static bool has_channel_of(const struct connection *connection, const char *source)
{
    return connection->channel_source != NULL && strcmp(connection->channel_source, source) == 0;
}

void home_close_channel(struct connection *connection)
{
    channel_close(connection->channel);
    free(connection->channel_source);
    connection->channel = NULL;
    connection->channel_source = NULL;
}

static void work(void *argument)
{
    struct home_task *task = argument;
    struct connection *connection = task->connection;
    struct error *error = &task->check.error;
    if (!has_channel_of(connection, task->source)) {
        home_close_channel(connection);
        connection->channel = channel_open(task->check.broker, task->source, error);
        if (connection->channel == NULL && error->kind != ERROR_DENIED)
            return;
        if (connection->channel == NULL)
            log_warn("%s, so a snapshot of the database that runs beside it may go unnoticed", error->text);
        connection->channel_source = memory_copy_text(task->source);
    }
    task->check.channel = connection->channel;
    task->succeeded = home_check_run(&task->check);
}

static void done(void *argument)
{
    struct home_task *task = argument;
    struct home_check *check = &task->check;
    struct publisher *publisher = task->publisher;
    struct home *home = &publisher->home;
    int64_t now_ms = clock_now_ms();
    home->running = NULL;
    home->look_ms = task->succeeded ? 0 : now_ms + RETRY_MS;
    publisher->busy_tasks--;
    publisher->stats.epochs_started += check->new_epoch;
    if (task->succeeded || check->cancelled) {
        home->failing_since_ms = 0;
    } else if (check->whole) {
        home->failing_since_ms = home->failing_since_ms != 0 ? home->failing_since_ms : now_ms;
        publisher->stats.faults[FAULT_STREAM]++;
        log_warn(
            "not sending until it is known that this database is neither a copy nor behind its streams: %s",
            check->error.text);
    }
    if (check->changed) {
        home->state = HOME_UNKNOWN;
        lease_beat(publisher);
    }
    connection_put(task->connection);
    for (size_t i = 0; i < check->stream_count; i++)
        free(check->streams[i].name);
    free(check->source_header);
    free(task->source);
    free(task);
    publisher_step(publisher);
}

static void start(struct publisher *publisher, bool ask, int64_t now_ms)
{
    struct home *home = &publisher->home;
    const struct topology *topology = publisher->topology;
    struct home_task *task = memory_zeroed(1, sizeof *task);
    struct home_check *check = &task->check;
    task->publisher = publisher;
    task->connection = connection_take(publisher);
    task->source = memory_copy_text(topology->source);
    check->store = store_on_link(publisher->link);
    check->broker = sender_broker(task->connection->sender);
    check->boot = publisher->lease.boot;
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
    publisher->busy_tasks++;
    task_start(publisher->pool, TASK_JOB, work, done, task);
}

/* Heartbeats call for a step often enough, so this needs no timer. */
void home_step(struct publisher *publisher, int64_t now_ms)
{
    struct home *home = &publisher->home;
    const struct connection *connection = publisher->connection;
    if (home->running != NULL || home->state == HOME_UNKNOWN || connection == NULL || publisher->loading ||
        publisher->ending.phase > PHASE_DRAINING || now_ms < home->look_ms)
        return;
    home->look_ms = now_ms + LOOK_MS;
    bool ask = home->state == HOME_UNCHECKED ||
               (home->state == HOME_HERE && now_ms >= home->ask_ms && lease_is_first(publisher));
    if (ask || !has_channel_of(connection, publisher->topology->source) ||
        (connection->channel != NULL && channel_has_news(connection->channel)))
        start(publisher, ask, now_ms);
}

void home_cancel(struct publisher *publisher)
{
    publisher->home.state = HOME_UNKNOWN;
    if (publisher->home.running != NULL)
        publisher->home.running->cancelled = true;
}

void home_take_status(struct publisher *publisher, const cJSON *status)
{
    const char *state = json_text(status, "state");
    bool doubt = state != NULL && strcmp(state, "doubt") == 0;
    publisher->home.state = doubt                                         ? HOME_IN_DOUBT
                            : state != NULL && strcmp(state, "home") == 0 ? HOME_HERE
                                                                          : HOME_UNCHECKED;
    if (publisher->stats.in_doubt && !doubt)
        log_info("this database is no longer in doubt");
    publisher->stats.in_doubt = doubt;
    if (doubt) {
        struct error error;
        error_set(&error, ERROR_FAILED, "%s. %s", json_text(status, "problem"), json_text(status, "remedy"));
        if (!ending_give_up_drain(publisher, &error))
            log_error("%s", error.text);
    }
}
