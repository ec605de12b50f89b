/* Markers are queued, durably, before any message is deleted. So a run that is killed leaves no gap, and
 * the next one finds whatever is left. Only a search that began when no publisher could hold content any
 * more, and that found none, completes an erasure. */
#include "erasure.h"

#include "audit.h"
#include "outboxd/clock.h"
#include "outboxd/json.h"
#include "outboxd/log.h"
#include "outboxd/memory.h"
#include "outboxd/removal.h"
#include "outboxd/schema.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    /* Two suffice unless content was in flight. Rounds that overflowed do not count. */
    ROUNDS_MAX = 8,
    DEADLOCKS_MAX = 5,
    PROGRESS_MS = 2000,
};

static struct params aggregate_params(const struct erasure *erasure)
{
    struct params params = {0};
    params_text(&params, erasure->options->aggregate_type);
    params_text(&params, erasure->options->aggregate_id);
    return params;
}

static void add_through(const struct erasure *erasure, struct params *params)
{
    if (erasure->through >= 0)
        params_int(params, erasure->through);
    else
        params_text(params, NULL);
}

static const struct copy *copies_of(const struct erasure *erasure, size_t *count)
{
    *count = erasure->copies.length / sizeof(struct copy);
    return (const struct copy *)erasure->copies.data;
}

static void add_copies(const struct erasure *erasure, struct params *params)
{
    struct param *streams = params_array(params, ARRAY_INT2);
    struct param *event_ids = params_array(params, ARRAY_UUID);
    struct param *numbers = params_array(params, ARRAY_INT8);
    struct param *generations = params_array(params, ARRAY_INT4);
    struct param *epochs = params_array(params, ARRAY_INT4);
    struct param *times = params_array(params, ARRAY_TIMESTAMPTZ);
    struct param *event_types = params_array(params, ARRAY_TEXT);
    struct param *markers = params_array(params, ARRAY_INT2);
    struct param *key_bodies = params_array(params, ARRAY_BYTEA);
    size_t count;
    const struct copy *copies = copies_of(erasure, &count);
    for (size_t i = 0; i < count; i++) {
        const char *event_type = erasure->event_types.data + copies[i].event_type;
        array_add_int(streams, erasure->places[copies[i].place].id);
        array_add_bytes(event_ids, copies[i].identity.event_id, UUID_BYTES);
        array_add_int(numbers, copies[i].identity.aggregate_seq);
        array_add_int(generations, copies[i].identity.generation);
        array_add_int(epochs, copies[i].identity.epoch);
        array_add_int(times, copies[i].identity.created_us);
        array_add_bytes(event_types, event_type, strlen(event_type));
        array_add_int(markers, copies[i].is_marker);
        size_t length = copies[i].key_body_length;
        array_add_bytes(key_bodies, length > 0 ? erasure->key_bodies.data + copies[i].key_body : NULL,
                        length);
    }
}

/* It can deadlock with a publisher that is marking the same aggregate. */
static cJSON *replace_copies(const struct erasure *erasure, const char *began_at, struct error *error)
{
    for (int attempt = 1;; attempt++) {
        struct params params = aggregate_params(erasure);
        params_text(&params, erasure->options->reason);
        add_through(erasure, &params);
        params_text(&params, began_at);
        add_copies(erasure, &params);
        cJSON *round = db_query_json(
            erasure->db,
            "SELECT outbox._erase_round($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)",
            &params, error);
        if (round != NULL || !error_is_sqlstate(error, "40P01") || attempt == DEADLOCKS_MAX)
            return round;
    }
}

/* Returns how many it deleted. `doomed` has a digit for each copy. */
static int64_t delete_copies(struct erasure *erasure, const char *doomed)
{
    size_t count;
    const struct copy *copies = copies_of(erasure, &count);
    int64_t deleted = 0;
    int64_t reported_ms = clock_now_ms();
    REQUIRE(doomed != NULL && strlen(doomed) == count);
    for (size_t i = 0; i < erasure->place_count; i++)
        erasure->places[i].left = 0;
    for (size_t i = 0; i < count; i++) {
        struct place *place = &erasure->places[copies[i].place];
        bool is_doomed = doomed[i] == '1';
        place->left +=
            !copies[i].is_marker && (is_doomed || copies[i].identity.aggregate_seq <= erasure->through);
        if (is_doomed && place->may_delete && place->refusal.kind == ERROR_NONE &&
            removal_delete(erasure->broker, place->name, copies[i].stream_seq, &place->refusal)) {
            place->deleted++;
            deleted++;
        }
        if (clock_now_ms() - reported_ms >= PROGRESS_MS) {
            reported_ms = clock_now_ms();
            log_info("deleted %" PRId64 " of at most %zu messages", deleted, count);
        }
    }
    return deleted;
}

/* Waits while running publishers send the markers. If it gives up while one of them may still hold content,
 * `unsettled` says so. */
static bool await_markers(struct erasure *erasure, int64_t timeout_ms, struct error *error)
{
    int64_t began_ms = clock_now_ms();
    for (int looks = 0;; looks++) {
        struct params params = aggregate_params(erasure);
        add_through(erasure, &params);
        cJSON *progress =
            db_query_json(erasure->db, "SELECT outbox._erase_progress($1, $2, $3)", &params, error);
        if (progress == NULL)
            return false;
        const char *last_error = json_text(progress, "last_error");
        bool held = json_bool(progress, "held");
        erasure->markers_waiting = json_int(progress, "queued");
        erasure->unsettled = (struct error){0};
        if (held)
            error_set(&erasure->unsettled, ERROR_UNAVAILABLE,
                      "a publisher may still hold content, since it has not got the markers stored: %s",
                      !json_bool(progress, "served") ? "none has a lease now, so start `outboxd run`"
                      : last_error != NULL           ? last_error
                                                     : "--timeout has passed");
        bool going = erasure->markers_waiting > 0 && json_bool(progress, "served") &&
                     !json_bool(progress, "parked") && (held || last_error == NULL);
        cJSON_Delete(progress);
        if (!going || clock_now_ms() - began_ms >= timeout_ms)
            return true;
        if (looks == 10)
            log_info("waiting for the publishers to send %" PRId64 " markers", erasure->markers_waiting);
        clock_sleep_ms(clock_backoff_ms(MIN_OF(looks, 8), 10, 250));
    }
}

static bool run_rounds(struct erasure *erasure, struct error *error)
{
    char *began_at = NULL;
    bool changed = true;
    bool succeeded = await_markers(erasure, 0, error);
    for (int rounds = 0; succeeded && changed && rounds < ROUNDS_MAX; rounds += !erasure->overflowed) {
        /* A repeated run waits for the publishers as the first one did. */
        bool must_wait = began_at == NULL && erasure->unsettled.kind != ERROR_NONE;
        cJSON *round = erasure_search(erasure, error) ? replace_copies(erasure, began_at, error) : NULL;
        succeeded = round != NULL;
        if (!succeeded)
            break;
        free(began_at);
        began_at = memory_copy_text(json_text(round, "began_at"));
        erasure->through = json_int(round, "through");
        erasure->redacted += json_int(round, "redacted");
        int64_t queued = json_int(round, "queued");
        if (queued > 0)
            erasure->markers_queued = queued;
        changed = delete_copies(erasure, json_text(round, "doomed")) > 0 || queued > 0 || must_wait ||
                  json_int(round, "redacted") > 0;
        cJSON_Delete(round);
        if (changed)
            succeeded =
                await_markers(erasure, erasure->broker != NULL ? erasure->options->timeout_ms : 0, error);
    }
    if (changed || erasure->overflowed)
        error_set(&erasure->unsettled, ERROR_FAILED, "copies kept turning up, or were too many to count");
    free(began_at);
    return succeeded;
}

static bool begin(struct erasure *erasure, const struct broker_config *nats, struct error *error)
{
    struct params params = aggregate_params(erasure);
    params_text(&params, erasure->options->reason);
    cJSON *begun = db_query_json(erasure->db, "SELECT outbox._erase_begin($1, $2, $3)", &params, error);
    struct topology *topology = begun != NULL ? schema_topology(erasure->db, error) : NULL;
    if (topology != NULL) {
        struct error unreachable = {0};
        erasure->sources = sources_encode(json_member(begun, "sources"), &erasure->source_count);
        erasure->needs_bodies = json_bool(begun, "pruned");
        erasure->broker = broker_connect(nats, &unreachable);
        if (erasure->broker == NULL)
            erasure->unlisted = unreachable;
        erasure_find_places(erasure, topology, json_member(begun, "used"));
    }
    bool succeeded = topology != NULL;
    topology_free(topology);
    cJSON_Delete(begun);
    return succeeded;
}

static bool finish(const struct erasure *erasure, struct error *error)
{
    int64_t deleted = 0;
    for (size_t i = 0; i < erasure->place_count; i++)
        deleted += erasure->places[i].deleted;
    struct params params = aggregate_params(erasure);
    params_text(&params, erasure->options->reason);
    params_int(&params, erasure->through);
    params_int(&params, deleted);
    return db_execute(erasure->db, "SELECT outbox._erase_finish($1, $2, $3, $4, $5)", &params, error);
}

bool erase(struct db *db, const struct broker_config *nats, const struct erase_options *options,
           struct error *error)
{
    struct erasure erasure = {.db = db, .options = options, .through = -1};
    bool succeeded = begin(&erasure, nats, error) && run_rounds(&erasure, error) &&
                     (!erasure_is_complete(&erasure) || finish(&erasure, error)) &&
                     erasure_report(&erasure, error);
    broker_close(erasure.broker);
    sources_free(erasure.sources, erasure.source_count);
    buffer_free(&erasure.copies);
    buffer_free(&erasure.event_types);
    buffer_free(&erasure.key_bodies);
    free(erasure.places);
    return succeeded;
}
