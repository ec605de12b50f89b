/* Tells the outbox how the copies stand, for `status`, `doctor` and the publishers' metrics, which outlive
 * the mirror; and tells the mirror's own probes. */
#include "outboxd/base/clock.h"
#include "outboxd/base/json.h"
#include "outboxd/base/log.h"
#include "outboxd/base/memory.h"
#include "session.h"

enum {
    REPORT_MS = 2000,
};

bool report_state(struct session *session, const char *state, const char *problem, struct error *error)
{
    const struct holding *holding = &session->holding;
    cJSON *report = cJSON_CreateObject();
    json_add_text(report, "state", state);
    json_add_text(report, "problem",
                  problem != NULL              ? problem
                  : holding->parked.length > 0 ? holding->parked.data
                                               : NULL);
    json_add_int(report, "held", holding->transactions);
    json_add_int(report, "held_since_us", holding->oldest_us);
    cJSON *copies = cJSON_AddArrayToObject(report, "copies");
    for (const struct copy *copy = session->copies; copy < session->copies + session->copy_count; copy++) {
        const cJSON *stored = copy->pair.state;
        if (json_text(stored, "copy") == NULL || copy->id == 0)
            continue;
        cJSON *item = cJSON_CreateObject();
        json_add_text(item, "copy", json_text(stored, "copy"));
        json_add_text(item, "aggregate_type", copy->pair.aggregate_type.data);
        json_add_text(item, "target", copy->pair.title.data);
        json_add_text(item, "stream", json_text(stored, "stream"));
        /* The cursor of a copy without changes is stored late, and one in an open transaction early. */
        json_add_int(item, "stream_seq",
                     copy->type_header.length > 0
                         ? MAX_OF(copy->start_seq, session->feeds[copy->feed].applied.stream_seq)
                         : json_int(stored, "stream_seq"));
        cJSON_AddItemToArray(copies, item);
    }
    char *text = cJSON_PrintUnformatted(report);
    session->reported_ms = clock_now_ms();
    bool done = store_mirror_report(store_on_db(session->links.outbox), text, error);
    cJSON_free(text);
    cJSON_Delete(report);
    return done;
}

bool report_if_due(struct session *session, struct error *error)
{
    return clock_now_ms() - session->reported_ms < REPORT_MS || report_state(session, "running", NULL, error);
}

bool report_doubt(const struct copy *copy, const char *reason, const struct param *ids,
                  const struct param *numbers, struct error *error)
{
    bool recorded = false;
    if (!store_mirror_doubt(store_on_db(copy->pair.links->outbox), json_text(copy->pair.state, "copy"),
                            reason, ids, numbers, &recorded, error))
        return false;
    if (recorded)
        log_warn("%s: %s. Run `outboxd reconcile --repair` next", copy->pair.title.data, reason);
    return true;
}

void report_probes(struct probes *probes, const struct tally *tallies, int64_t held, const char *unready)
{
    struct buffer out = {0};
    if (probes == NULL)
        return;
    probes_add_metric(&out, "outboxd_mirror_up", "gauge", "Whether the mirror is connected and applying.");
    probes_add_sample(&out, "outboxd_mirror_up", NULL, unready == NULL);
    probes_add_metric(
        &out, "outboxd_mirror_held_transactions", "gauge",
        "Transactions that wait for their other events, or for an earlier one. At most 100,000 are counted.");
    probes_add_sample(&out, "outboxd_mirror_held_transactions", NULL, (double)held);
    probes_add_metric(&out, "outboxd_mirror_events_total", "counter", "Events of the table that were read.");
    for (const struct tally *each = tallies; each != NULL; each = each->next)
        probes_add_sample(&out, "outboxd_mirror_events_total",
                          (const char *[]){"table", each->table.data, NULL}, (double)each->events);
    probes_add_metric(&out, "outboxd_mirror_applied_total", "counter",
                      "Rows written to the copy, or deleted from it.");
    for (const struct tally *each = tallies; each != NULL; each = each->next)
        probes_add_sample(&out, "outboxd_mirror_applied_total",
                          (const char *[]){"table", each->table.data, NULL}, (double)each->applied);
    probes_set(probes, unready, &out);
    buffer_free(&out);
}
