#include "pruner.h"

#include "outboxd/json.h"
#include "outboxd/log.h"
#include "outboxd/memory.h"

#include <stdio.h>

enum {
    REPORT_BATCH = 32, /* consumers in one statement */
    TRACE_MS = 500,    /* for tracing what they missed, before they are read anew */
};

cJSON *pruner_ask(struct pruner *pruner, const char *sql, struct params *params, struct error *error)
{
    return pruner->link != NULL ? link_ask_json(pruner->link, sql, params, error)
                                : db_query_json(pruner->db, sql, params, error);
}

bool pruner_plan(struct pruner *pruner, struct error *error)
{
    cJSON_Delete(pruner->plan);
    buffer_clear(&pruner->floors);
    pruner->plan = pruner_ask(pruner, "SELECT outbox._prune_plan()", NULL, error);
    if (pruner->plan != NULL && !cJSON_IsNumber(json_member(pruner->plan, "revision")))
        return error_set(error, ERROR_FAILED, "the outbox's tables have been emptied; run `outboxd migrate`");
    return pruner->plan != NULL;
}

/* A publisher reads the consumers even if nothing is ever pruned, to show their lag. */
bool pruner_needs_nats(const struct pruner *pruner)
{
    return cJSON_GetArraySize(json_member(pruner->plan, "hold_consumers")) > 0 &&
           (pruner->link != NULL || !json_bool(pruner->plan, "forever"));
}

static void add_json(struct params *params, const cJSON *item)
{
    char *text = cJSON_PrintUnformatted(item);
    params_text(params, text);
    cJSON_free(text);
}

static bool report_batch(struct pruner *pruner, const cJSON *stream, const cJSON *batch, int64_t until_ms,
                         struct error *error)
{
    bool more;
    do {
        struct params params = {0};
        params_int(&params, json_int(pruner->plan, "revision"));
        add_json(&params, stream);
        add_json(&params, batch);
        cJSON *answer = pruner_ask(pruner, "SELECT outbox._prune_report($1, $2, $3)", &params, error);
        if (answer == NULL)
            return false;
        more = strcmp(json_text(answer, "state"), "more") == 0;
        cJSON_Delete(answer);
    } while (more && clock_now_ms() < until_ms);
    pruner->tracing |= more;
    return true;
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
    /* A publisher logs an outage where it meets it. */
    if (pruner->link == NULL || !json_bool(consumer, "outage"))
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
        succeeded = report_batch(pruner, stream, batch, until_ms, error);
        cJSON_Delete(batch);
    }
    cJSON_Delete(consumers);
    return succeeded;
}

static bool ask_floors(struct pruner *pruner, const cJSON *reported, struct error *error)
{
    struct params params = {0};
    params_int(&params, json_int(pruner->plan, "revision"));
    add_json(&params, reported);
    cJSON *floors = pruner_ask(pruner, "SELECT outbox._prune_floors($1, $2)", &params, error);
    if (floors == NULL)
        return false;
    buffer_add_text(&pruner->floors, cJSON_GetStringValue(floors));
    cJSON_Delete(floors);
    return true;
}

bool pruner_read_floors(struct pruner *pruner, struct broker *broker, const char *outage, struct error *error)
{
    pruner->totals->unread = 0;
    pruner->tracing = false;
    if (!pruner_needs_nats(pruner)) {
        buffer_add_text(&pruner->floors, "{}");
        return true;
    }
    cJSON *streams = consumers_read(broker, outage, pruner->plan);
    cJSON *reported = cJSON_CreateArray();
    int64_t until_ms = clock_now_ms() + TRACE_MS;
    bool succeeded = true;
    for (cJSON *stream = streams->child; succeeded && stream != NULL; stream = stream->next)
        succeeded = report_stream(pruner, stream, reported, until_ms, error);
    succeeded = succeeded && ask_floors(pruner, reported, error);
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

static enum step_result read_result(const cJSON *answer)
{
    const char *state = json_text(answer, "state");
    if (state == NULL || strcmp(state, "done") == 0)
        return STEP_DONE;
    if (strcmp(state, "more") == 0)
        return cJSON_IsFalse(json_member(answer, "progress")) ? STEP_FRUITLESS : STEP_PROGRESS;
    return strcmp(state, "busy") == 0 ? STEP_BUSY : STEP_STALE;
}

enum step_result pruner_step(struct pruner *pruner, bool sweeping, int64_t *position, struct error *error)
{
    struct params params = {0};
    REQUIRE(pruner->floors.length > 0);
    params_int(&params, json_int(pruner->plan, "revision"));
    params_text(&params, buffer_text(&pruner->floors));
    if (sweeping)
        params_int(&params, *position);
    else
        params_text(&params, NULL);
    cJSON *answer = pruner_ask(pruner, "SELECT outbox._prune_step($1, $2, $3)", &params, error);
    if (answer == NULL)
        return STEP_FAILED;
    enum step_result result = read_result(answer);
    pruner_count(pruner, json_member(answer, "pruned"));
    if (result != STEP_BUSY && result != STEP_STALE)
        *position = json_int(answer, "next");
    cJSON_Delete(answer);
    return result;
}

void pruner_free(struct pruner *pruner)
{
    cJSON_Delete(pruner->plan);
    buffer_free(&pruner->floors);
}

void retention_warn_of_cap(const cJSON *status)
{
    const cJSON *holds = json_member(status, "holds");
    const cJSON *holder;
    cJSON_ArrayForEach (holder, holds) {
        if (json_bool(holder, "capped"))
            log_warn("retention_max (%s) has pruned events that %s %s still wanted, and they cannot be "
                     "replayed; move it on or remove it, or raise retention_max",
                     json_text(status, "retention_max"), json_text(holder, "kind"),
                     json_text(holder, "name"));
    }
}
