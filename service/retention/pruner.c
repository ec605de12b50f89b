#include "pruner.h"

#include "outboxd/base/json.h"
#include "outboxd/base/log.h"
#include "outboxd/base/memory.h"

#include <stdio.h>

enum {
    REPORT_BATCH = 32, /* consumers in one statement */
    TRACE_MS = 500,    /* for tracing what they missed, before they are read anew */
};

void pruner_free(struct pruner *pruner)
{
    cJSON_Delete(pruner->plan.hold_consumers);
    cJSON_Delete(pruner->plan.streams);
    pruner->plan = (struct prune_plan){0};
    buffer_free(&pruner->floors);
}

bool pruner_plan(struct pruner *pruner, struct error *error)
{
    pruner_free(pruner);
    return store_prune_plan(pruner->store, &pruner->plan, error) &&
           (pruner->plan.revision != 0 ||
            error_set(error, ERROR_FAILED, "the outbox's tables have been emptied; run `outboxd migrate`"));
}

/* A publisher reads the consumers even if nothing is ever pruned, to show their lag. */
bool pruner_needs_nats(const struct pruner *pruner)
{
    return cJSON_GetArraySize(pruner->plan.hold_consumers) > 0 &&
           (pruner->in_publisher || !pruner->plan.forever);
}

static void note_reported(struct pruner *pruner, const cJSON *stream, const cJSON *consumer, cJSON *reported)
{
    const char *name = json_text(consumer, "name");
    const char *problem = json_text(consumer, "problem");
    cJSON *entry = cJSON_CreateObject();
    json_add_int(entry, "stream", json_int(stream, "id"));
    json_add_text(entry, "name", name);
    cJSON_AddItemToArray(reported, entry);
    if (problem == NULL)
        return;
    pruner->totals->unread++;
    /* A publisher has logged an outage already. */
    if (!pruner->in_publisher || !json_bool(consumer, "outage"))
        log_warn("pruning is held back, since the position of consumer %s is unknown: %s", name, problem);
}

/* Takes the consumers out of the stream, and adds their names to `reported`. */
static bool report_stream(struct pruner *pruner, cJSON *stream, cJSON *reported, int64_t until_ms,
                          struct error *error)
{
    cJSON *consumers = cJSON_DetachItemFromObject(stream, "consumers");
    bool succeeded = true;
    while (succeeded && consumers->child != NULL) {
        cJSON *batch = cJSON_CreateArray();
        for (int i = 0; i < REPORT_BATCH && consumers->child != NULL; i++) {
            note_reported(pruner, stream, consumers->child, reported);
            cJSON_AddItemToArray(batch, cJSON_DetachItemFromArray(consumers, 0));
        }
        bool more;
        do
            succeeded = store_prune_report(pruner->store, pruner->plan.revision, stream, batch, &more, error);
        while (more && clock_now_ms() < until_ms);
        pruner->tracing |= more;
        cJSON_Delete(batch);
    }
    cJSON_Delete(consumers);
    return succeeded;
}

bool pruner_read_floors(struct pruner *pruner, struct broker *broker, const char *outage, struct error *error)
{
    pruner->totals->unread = 0;
    pruner->tracing = false;
    if (!pruner_needs_nats(pruner)) {
        buffer_add_text(&pruner->floors, "{}");
        return true;
    }
    cJSON *streams = consumers_read(broker, outage, &pruner->plan);
    cJSON *reported = cJSON_CreateArray();
    int64_t until_ms = clock_now_ms() + TRACE_MS;
    bool succeeded = true;
    for (cJSON *stream = streams->child; succeeded && stream != NULL; stream = stream->next)
        succeeded = report_stream(pruner, stream, reported, until_ms, error);
    succeeded = succeeded &&
                store_prune_floors(pruner->store, pruner->plan.revision, reported, &pruner->floors, error);
    cJSON_Delete(reported);
    cJSON_Delete(streams);
    return succeeded;
}

/* The times have one format, so text order is time order. */
void pruner_count(struct pruner *pruner, const cJSON *pruned)
{
    struct retention_totals *totals = pruner->totals;
    const char *oldest = json_text(pruned, "oldest");
    const char *newest = json_text(pruned, "newest");
    if (oldest == NULL || newest == NULL)
        return;
    if (totals->events == 0 || strcmp(oldest, totals->oldest) < 0)
        snprintf(totals->oldest, sizeof totals->oldest, "%s", oldest);
    if (strcmp(newest, totals->newest) > 0)
        snprintf(totals->newest, sizeof totals->newest, "%s", newest);
    totals->events += json_int(pruned, "events");
    totals->payload_bytes += json_int(pruned, "payload_bytes");
    totals->capped += json_int(pruned, "capped");
}

enum step_result pruner_step(struct pruner *pruner, bool sweeping, int64_t *after, struct error *error)
{
    REQUIRE(pruner->floors.length > 0);
    cJSON *pruned;
    enum step_result result = store_prune_step(pruner->store, pruner->plan.revision, pruner->floors.data,
                                               sweeping, after, &pruned, error);
    pruner_count(pruner, pruned);
    cJSON_Delete(pruned);
    return result;
}

void retention_warn_of_cap(const cJSON *status)
{
    const cJSON *holder;
    cJSON_ArrayForEach (holder, json_member(status, "holds")) {
        if (json_bool(holder, "capped"))
            log_warn("retention_max (%s) has pruned events that %s %s still wanted, and they cannot be "
                     "replayed; move it on or remove it, or raise retention_max",
                     json_text(status, "retention_max"), json_text(holder, "kind"),
                     json_text(holder, "name"));
    }
}
