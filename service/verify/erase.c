/* Markers are queued, durably, before any message is deleted. So a run that is killed leaves no gap, and
 * the next one finds whatever is left. Only a search that began when no publisher could have content in
 * memory any more, and that found none, completes an erasure. */
#include "erasure.h"

#include "outboxd/base/clock.h"
#include "outboxd/base/log.h"
#include "outboxd/base/memory.h"
#include "outboxd/nats/removal.h"
#include "outboxd/store/schema.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    /* Two suffice unless content was in flight. Rounds that overflowed do not count. */
    ROUNDS_MAX = 8,
    DEADLOCKS_MAX = 5,
};

/* It can deadlock with a publisher that is marking the same aggregate, and is then repeated. */
static bool replace_copies(struct erasure *erasure, struct erase_round *round, struct error *error)
{
    for (int attempt = 1;
         !store_erase_round(&erasure->scope, erasure->copies, erasure->copy_count, round, error); attempt++) {
        if (!error_is_sqlstate(error, "40P01") || attempt == DEADLOCKS_MAX)
            return false;
    }
    return true;
}

/* Returns how many it deleted. `doomed` has a digit for each copy. */
static int64_t delete_copies(struct erasure *erasure, const char *doomed)
{
    const struct copy *copies = erasure->copies;
    size_t count = erasure->copy_count;
    int64_t deleted = 0;
    int64_t reported_ms = clock_now_ms();
    REQUIRE(strlen(doomed) == count);
    for (size_t i = 0; i < erasure->target_count; i++)
        erasure->targets[i].left = 0;
    for (size_t i = 0; i < count; i++) {
        struct target *target = &erasure->targets[copies[i].target];
        bool is_doomed = doomed[i] == '1';
        target->left +=
            !copies[i].is_marker && (is_doomed || copies[i].identity.aggregate_seq <= erasure->scope.through);
        if (is_doomed && target->may_delete && target->undeleted.kind == ERROR_NONE &&
            removal_delete(erasure->broker, target->name, copies[i].stream_seq, &target->undeleted)) {
            target->deleted++;
            deleted++;
        }
        if (progress_is_due(&reported_ms))
            log_info("deleted %" PRId64 " of at most %zu messages", deleted, count);
    }
    erasure->deleted += deleted;
    return deleted;
}

/* Waits while running publishers send the markers. If it gives up while one of them may still have content in
 * memory, `unsettled` says so. */
static bool await_markers(struct erasure *erasure, int64_t timeout_ms, struct error *error)
{
    int64_t began_ms = clock_now_ms();
    struct erase_progress progress = {0};
    bool asked;
    for (int looks = 0; (asked = store_erase_progress(&erasure->scope, &progress, error)); looks++) {
        bool going = progress.queued > 0 && progress.served && !progress.parked &&
                     (progress.held || progress.last_error.length == 0);
        if (!going || clock_now_ms() - began_ms >= timeout_ms)
            break;
        if (looks == 10)
            log_info("waiting for the publishers to send %" PRId64 " markers", progress.queued);
        clock_sleep_ms(clock_backoff_ms(MIN_OF(looks, 8), 10, 250));
    }
    erasure->markers_waiting = progress.queued;
    erasure->unsettled = (struct error){0};
    if (progress.held)
        error_set(&erasure->unsettled, ERROR_UNAVAILABLE,
                  "a publisher may still hold content, since it has not got the markers stored: %s",
                  !progress.served                 ? "none has a lease now, so start `outboxd run`"
                  : progress.last_error.length > 0 ? progress.last_error.data
                                                   : "--timeout has passed");
    buffer_free(&progress.last_error);
    return asked;
}

static bool run_rounds(struct erasure *erasure, struct error *error)
{
    struct erase_round round = {0};
    bool changed = true;
    bool succeeded = await_markers(erasure, 0, error);
    for (int rounds = 0; succeeded && changed && rounds < ROUNDS_MAX; rounds += !erasure->overflowed) {
        /* If an earlier run left markers that a publisher has yet to send, wait for those too. */
        bool must_wait = erasure->scope.through < 0 && erasure->unsettled.kind != ERROR_NONE;
        succeeded = erasure_search(erasure, error) && replace_copies(erasure, &round, error);
        if (!succeeded)
            break;
        erasure->redacted += round.redacted;
        if (round.queued > 0)
            erasure->markers_queued = round.queued;
        changed = delete_copies(erasure, buffer_text(&round.doomed)) > 0 || round.queued > 0 ||
                  round.redacted > 0 || must_wait;
        if (changed)
            succeeded =
                await_markers(erasure, erasure->broker != NULL ? erasure->options->timeout_ms : 0, error);
    }
    if (changed || erasure->overflowed)
        error_set(&erasure->unsettled, ERROR_FAILED, "copies kept turning up, or were too many to count");
    buffer_free(&round.began_at);
    buffer_free(&round.doomed);
    return succeeded;
}

bool erase(struct db *db, const struct broker_config *nats, const struct erase_options *options,
           struct error *error)
{
    struct erasure erasure = {.scope = {store_on_db(db), options->aggregate_type, options->aggregate_id,
                                        options->reason, .through = -1},
                              .options = options};
    struct erase_start start = {0};
    struct topology *topology =
        store_erase_begin(&erasure.scope, &start, error) ? schema_topology(db, error) : NULL;
    if (topology != NULL) {
        struct error unreachable = {0};
        erasure.filter = filter_make(start.sources, options->aggregate_type, options->aggregate_id);
        erasure.subject = topology_route(topology, options->aggregate_type)->subject;
        erasure.needs_bodies = start.pruned;
        erasure.broker = broker_connect(nats, &unreachable);
        if (erasure.broker == NULL)
            erasure.unlisted = unreachable;
        erasure_find_targets(&erasure, topology, start.used);
    }
    bool succeeded = topology != NULL && run_rounds(&erasure, error) && erasure_conclude(&erasure, error);
    topology_free(topology);
    cJSON_Delete(start.sources);
    cJSON_Delete(start.used);
    broker_close(erasure.broker);
    filter_free(&erasure.filter);
    erasure_clear_copies(&erasure);
    free(erasure.copies);
    free(erasure.targets);
    return succeeded;
}
