/* Making an outbox, and taking it apart. */
#include "outbox.h"

#include <stdlib.h>

static void on_wake(evutil_socket_t socket, short what, void *argument)
{
    (void)socket, (void)what;
    struct outbox *outbox = argument;
    outbox->wake_us = RELAY_NEVER;
    outbox_step(outbox);
}

/* Numbers go round, so that a late reply to a retired outbox finds no other. */
static void take_number(struct outbox *outbox)
{
    struct publisher *publisher = outbox->publisher;
    while (publisher->numbered[publisher->next_number] != NULL)
        publisher->next_number = (publisher->next_number + 1) % OUTBOXES_MAX;
    outbox->number = publisher->next_number;
    publisher->next_number = (publisher->next_number + 1) % OUTBOXES_MAX;
    publisher->numbered[outbox->number] = outbox;
    publisher->numbered_count++;
}

static void open_jobs(struct outbox *outbox)
{
    const struct publisher *publisher = outbox->publisher;
    for (; outbox->background_count < publisher->job_count; outbox->background_count++) {
        const struct job_source *source = &publisher->jobs[outbox->background_count];
        void *argument = source->kind->open != NULL ? source->kind->open(source->shared, &outbox->stats)
                                                    : memory_zeroed(1, source->size);
        outbox->background[outbox->background_count] =
            (struct background_job){.outbox = outbox, .kind = source->kind, .run.argument = argument};
    }
}

void outbox_add(struct database *database, const char *schema)
{
    struct publisher *publisher = database->publisher;
    const struct relay_limits limits = {
        .items = 8192,
        .bytes = 12 << 20,
        .batch = 2048,
        .in_flight = 2048,
        .per_aggregate = 64,
        .max_active = 1024,
        .ack_timeout_us = publisher->config.ack_timeout_ms * 1000,
    };
    if (publisher->numbered_count == OUTBOXES_MAX) {
        error_set(&publisher->shutdown.unserved, ERROR_FAILED,
                  "more than %d outboxes match, and the rest are not served. Divide them among processes by "
                  "their patterns",
                  OUTBOXES_MAX);
        log_error("%s", publisher->shutdown.unserved.text);
        return;
    }
    /* Most of it is room for streams that it will never have. */
    struct outbox *outbox = memory_map(sizeof *outbox);
    outbox->publisher = publisher;
    outbox->database = database;
    outbox->schema = memory_copy_text(schema);
    outbox->stats.name = schema != NULL ? (struct outbox_name){database->name, outbox->schema} : log_outbox();
    outbox->wake = evtimer_new(publisher->base, on_wake, outbox);
    outbox->wake_us = RELAY_NEVER;
    outbox->drain.upto = -1;
    outbox->relay = relay_create(&limits, delivery_free);
    uint8_t id[UUID_BYTES];
    text_random(id, sizeof id);
    text_format_uuid(id, outbox->lease.id);
    STAILQ_INIT(&outbox->stream_list);
    take_number(outbox);
    TAILQ_INSERT_TAIL(&publisher->outboxes, outbox, next);
    TAILQ_INSERT_TAIL(&database->outboxes, outbox, in_database);
    publisher->outbox_count++;
    if (publisher->connection != NULL)
        readiness_connected(&outbox->readiness, clock_now_ms());
    open_jobs(outbox);
    session_open(outbox);
}

void outbox_retire(struct outbox *outbox)
{
    if (outbox->retired)
        return;
    struct outbox_name before = log_set_outbox(outbox->stats.name);
    log_info("the outbox is gone, and is no longer served");
    log_set_outbox(before);
    outbox->retired = true;
    TAILQ_REMOVE(&outbox->publisher->outboxes, outbox, next);
    outbox->publisher->outbox_count--;
    home_cancel(outbox);
    streams_cancel(outbox);
    async_db_stop(outbox->async);
    budget_leave(outbox);
}

void outbox_close_jobs(struct outbox *outbox)
{
    while (outbox->background_count > 0) {
        const struct background_job *job = &outbox->background[--outbox->background_count];
        (job->kind->close != NULL ? job->kind->close : free)(job->run.argument);
    }
}

void outbox_free(struct outbox *outbox)
{
    struct publisher *publisher = outbox->publisher;
    if (!outbox->retired)
        TAILQ_REMOVE(&publisher->outboxes, outbox, next);
    outbox->retired = true;
    async_db_free(outbox->async);
    TAILQ_REMOVE(&outbox->database->outboxes, outbox, in_database);
    publisher->numbered[outbox->number] = NULL;
    publisher->numbered_count--;
    home_leave(outbox);
    outbox_close_jobs(outbox);
    event_free(outbox->wake);
    relay_destroy(outbox->relay);
    streams_free(outbox);
    topology_free(outbox->topology);
    buffer_free(&outbox->scratch);
    free(outbox->schema);
    memory_unmap(outbox, sizeof *outbox);
}
