/* A stream that lost its end is halted first and resumed last. So nothing is sent while the findings
 * are resolved, and a run that is killed half-way leaves it halted, for the next one to finish. */
#include "audit.h"
#include "outboxd/base/clock.h"
#include "outboxd/base/log.h"
#include "outboxd/nats/node.h"
#include "outboxd/nats/removal.h"
#include "outboxd/store/publisher.h"

#include <inttypes.h>

static bool needs_decision(const struct check *check)
{
    return strcmp(check->state, "halted") == 0 ||
           (strcmp(check->state, "ok") == 0 && check->lost_end && check->tally.of[VERDICT_MISSING] > 0);
}

/* Another NATS system lacks every event too. So a run that found none must be on the outbox's own. */
static bool check_system(const struct run *run, struct error *error)
{
    if (run->tally.of[VERDICT_VERIFIED] > 0 || run->tally.of[VERDICT_MISSING] == 0)
        return true;
    struct site site;
    node_read_site(run->broker, &site);
    return store_require_nats(run->scope.store, site.address, site.server, error);
}

/* Leaves the stream halted, with its loss on record as the run found it. */
static bool halt(const struct run *run, const struct check *check, struct error *error)
{
    if (!run_is_whole(run))
        return error_set(
            error, ERROR_USAGE,
            "stream %s has lost its end, which can only be resolved as a whole: leave out --since "
            "and --aggregate-type",
            check->stream->name);
    return store_verify_halt(check->scope, run_found_regained(run, check), check->era, check->last_seq,
                             error);
}

static bool resolve_findings(struct run *run, struct error *error)
{
    int64_t reported_ms = clock_now_ms();
    struct verify_resolution batch = {0};
    do {
        if (!store_verify_resolve(run->scope, run->options->action == VERIFY_REPAIR, &batch, error))
            return false;
        run->resolved += batch.resolved;
        run->queued += batch.queued;
        if (progress_is_due(&reported_ms))
            log_info("resolved %" PRId64 " of %" PRId64 " findings", run->resolved,
                     tally_findings(&run->tally));
    } while (batch.reached > 0);
    return true;
}

/* Publishers would do the mending too, but none may be running. */
static bool resume(const struct run *run, const struct check *check, struct error *error)
{
    if (!store_resolve_loss(run->scope.store, check->stream->name, run->options->action == VERIFY_REPAIR,
                            error))
        return false;
    for (int64_t voided = 1; voided > 0;) {
        if (!store_mend_loss(run->scope.store, check->stream->id, &voided, error))
            return false;
    }
    log_info("stream %s takes events again", check->stream->name);
    return true;
}

static bool for_lost_streams(const struct run *run,
                             bool (*step)(const struct run *, const struct check *, struct error *),
                             struct error *error)
{
    for (size_t i = 0; i < run->check_count; i++) {
        if (needs_decision(&run->checks[i]) && !step(run, &run->checks[i], error))
            return false;
    }
    return true;
}

/* Closes the findings whose messages it has deleted, also if a later deletion fails. */
static bool delete_page(const struct run *run, struct findings *page, struct error *error)
{
    int closed = 0;
    bool deleted = true;
    for (struct finding *finding = page->items; finding < page->items + page->count && deleted; finding++) {
        if (finding->kind != VERDICT_UNERASED)
            continue;
        deleted =
            removal_delete(run->broker, run_stream_name(run, finding->stream), finding->stream_seq, error);
        if (deleted)
            page->items[closed++] = *finding;
    }
    return store_verify_close(run->scope, STORE_COLUMN(page->items, closed, id), error) && deleted;
}

bool resolve_run(struct run *run, struct error *error)
{
    if (!check_system(run, error) || !for_lost_streams(run, halt, error) || !resolve_findings(run, error) ||
        !for_lost_streams(run, resume, error))
        return false;
    /* The markers of unerased messages are queued by now, so deleting those leaves no gap. */
    struct findings page = {0};
    bool deleted = true;
    while (deleted && run->tally.of[VERDICT_UNERASED] > 0 && store_verify_findings(run->scope, &page, error))
        deleted = delete_page(run, &page, error);
    deleted = store_end_findings(&page) && deleted;
    return store_verify_settled(run->scope, &run->open_findings, error) && deleted;
}
