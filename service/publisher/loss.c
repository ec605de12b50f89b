/* The part of a check that decides whether this is the outbox's stream, and whether it is whole. It
 * gathers the evidence, and carries out what proof_judge rules. */
#include "inspection.h"

#include "outboxd/clock.h"
#include "outboxd/json.h"
#include "outboxd/log.h"
#include "outboxd/memory.h"

#include <inttypes.h>

enum {
    /* A cluster's new leader can answer before it has caught up, so a loss must be seen twice. */
    SECOND_LOOK_MS = 1500,
};

struct sighting loss_parse_receipt(const cJSON *receipt)
{
    struct sighting sighting = {0};
    const char *id = json_text(receipt, "event_id");
    if (id != NULL && text_parse_uuid(id, strlen(id), sighting.identity.event_id)) {
        sighting.stream_seq = json_int(receipt, "stream_seq");
        sighting.identity.generation = (int)json_int(receipt, "generation");
    }
    return sighting;
}

/* A hole is no loss, since expiry, compaction and deletion make holes; unless it is in another stream. */
static bool examine(struct inspection *inspection, const struct sighting *sighting, enum finding *finding)
{
    *finding = sighting->stream_seq > inspection->info.last_seq ? FOUND_LOSS : FOUND_NOTHING;
    /* In a work queue or an interest stream, only fetching a whole message would show its id. */
    if (*finding == FOUND_LOSS || sighting->stream_seq == 0 || !inspection->info.readable)
        return true;
    struct buffer text = {0};
    char expected[UUID_TEXT_SIZE];
    text_format_uuid(sighting->identity.event_id, expected);
    bool present = false;
    inspection->reading_since_ms = clock_now_ms();
    bool asked = sighting->stream_seq < inspection->info.first_seq ||
                 stream_check_id(inspection->broker, inspection->spec.name, sighting->stream_seq, expected,
                                 &present, &text, &inspection->error);
    inspection->reading_since_ms = 0;
    uint8_t id[UUID_BYTES];
    int generation;
    if (!present)
        *finding = asked && site_has_another_stream(inspection) ? FOUND_LOSS : FOUND_NOTHING;
    else if (!message_parse_id(buffer_text(&text), id, &generation) ||
             memcmp(id, sighting->identity.event_id, sizeof id) != 0)
        *finding = FOUND_LOSS;
    /* A resend can take the place that its first delivery still has in another system. */
    else if (generation == sighting->identity.generation)
        *finding = FOUND_RECEIPT;
    buffer_free(&text);
    inspection->examined = inspection->examined || present;
    inspection->unsure = inspection->unsure || !asked;
    return asked || inspection_excuse(inspection, "a loss in the stream goes unnoticed once other messages "
                                                  "have taken its place");
}

/* The first sequence of a loss that took `missing`. A stream loses its end, so among the receipts
 * from before the loss all are good up to some point, and none after it. */
static bool find_cut(struct inspection *inspection, const struct sighting *missing, int64_t *lost_from)
{
    int64_t low = 0;
    int64_t high = missing->stream_seq;
    *lost_from = 1;
    while (low + 1 < high) {
        int64_t middle = low + (high - low) / 2;
        struct params params = {0};
        params_int(&params, inspection->check.stream);
        params_int(&params, middle);
        params_bytes(&params, missing->identity.event_id, UUID_BYTES);
        cJSON *json = link_ask_json(inspection->link, "SELECT outbox._receipt_before($1, $2, $3)", &params,
                                    &inspection->error);
        if (json == NULL)
            return false;
        struct sighting receipt = loss_parse_receipt(json);
        cJSON_Delete(json);
        enum finding finding = FOUND_NOTHING;
        if (receipt.stream_seq > low && !examine(inspection, &receipt, &finding))
            return false;
        if (finding == FOUND_LOSS) {
            high = receipt.stream_seq;
        } else {
            *lost_from = MAX_OF(*lost_from, receipt.stream_seq + 1);
            low = middle;
        }
    }
    return true;
}

static bool declare(struct inspection *inspection, const struct sighting *missing)
{
    int64_t lost_from;
    if (!find_cut(inspection, missing, &lost_from) || !inspection_go_on(inspection))
        return false;
    struct params params = {0};
    params_int(&params, inspection->check.stream);
    params_int(&params, inspection->era);
    params_int(&params, lost_from);
    struct rows *rows =
        link_ask(inspection->link, "SELECT outbox._declare_loss($1, $2, $3)", &params, &inspection->error);
    if (rows == NULL)
        return false;
    const char *state = rows_text(rows, 0, 0);
    inspection->lost = state != NULL;
    if (state != NULL)
        log_warn("stream %s has lost messages that it acknowledged, from sequence %" PRId64 " on%s",
                 inspection->spec.name, lost_from,
                 strcmp(state, "mending") == 0 ? "; resending those within resend_window" : "");
    rows_free(rows);
    return inspection_conclude(inspection, VERDICT_REVISED);
}

/* The worst finding among the sightings. The first that is lost goes to inspection->missing. */
static bool survey(struct inspection *inspection, const struct sighting *sightings, size_t count,
                   enum finding *worst)
{
    *worst = FOUND_NOTHING;
    inspection->missing = (struct sighting){0};
    for (size_t i = 0; i < count && *worst != FOUND_LOSS; i++) {
        enum finding finding;
        if (i > 0 && sightings[i].stream_seq == sightings[i - 1].stream_seq &&
            memcmp(sightings[i].identity.event_id, sightings[i - 1].identity.event_id, UUID_BYTES) == 0)
            continue;
        if (!examine(inspection, &sightings[i], &finding))
            return false;
        *worst = MAX_OF(*worst, finding);
        if (finding == FOUND_LOSS)
            inspection->missing = sightings[i];
    }
    return true;
}

static bool create(struct inspection *inspection)
{
    if (!inspection_go_on(inspection) || !site_vouch(inspection, false) ||
        !stream_create(inspection->broker, &inspection->spec, &inspection->error) || !look(inspection))
        return false;
    inspection->created = inspection->info.json != NULL;
    return inspection->created ||
           error_set(&inspection->error, ERROR_UNAVAILABLE,
                     "stream %s is not found, though NATS says that it has been created",
                     inspection->spec.name);
}

static bool fail_missing(struct inspection *inspection)
{
    return error_set(&inspection->error, ERROR_FAILED, "stream %s does not exist. Create it: %s",
                     inspection->spec.name,
                     inspection->may_create
                         ? "outboxd did not create the one that was there, and so leaves that to its owner"
                         : "outboxd creates only the default stream, and only while create_stream is true");
}

static enum ruling judge(const struct inspection *inspection, enum finding finding)
{
    const struct site_record *record = &inspection->record;
    return proof_judge(&(struct evidence){
        .site = record->state,
        .finding = finding,
        .outbox_used = record->used,
        .seen_before = record->created[0] != '\0',
        .exists = inspection->info.json != NULL,
        .same_creation = site_has_same_stream(inspection),
        .may_create = inspection->may_create && !record->others_stream,
        .serving = inspection->serving,
        .inquiry = inspection->decision,
    });
}

/* True if the stream is the outbox's and holds all of the sightings. */
static bool settle(struct inspection *inspection, const struct sighting *sightings, size_t count)
{
    for (bool looked_twice = false;;) {
        enum finding finding;
        if (!survey(inspection, sightings, count, &finding))
            return false;
        if (inspection->check.kind != CHECK_FULL)
            return (finding != FOUND_LOSS && site_has_same_stream(inspection)) ||
                   inspection_conclude(inspection, VERDICT_SUSPECT);
        switch (judge(inspection, finding)) {
        case RULING_PASS:
            return site_vouch(inspection, finding == FOUND_RECEIPT || site_has_same_stream(inspection));
        case RULING_STRAY:
            return site_stray(inspection);
        case RULING_REFUTED:
            return site_refute(inspection);
        case RULING_MISSING:
            return fail_missing(inspection);
        case RULING_DEFER:
            return inspection_conclude(inspection, VERDICT_DEFERRED);
        case RULING_ASK:
            return inspection_conclude(inspection, VERDICT_CLAIMED);
        case RULING_CREATE:
            if (!create(inspection))
                return false;
            break;
        case RULING_DECLARE:
            if (looked_twice || !look_is_replicated(&inspection->info))
                return declare(inspection, &inspection->missing);
            clock_sleep_ms(SECOND_LOOK_MS);
            looked_twice = true;
            if (!look(inspection))
                return false;
            break;
        }
    }
}

bool loss_rule_out(struct inspection *inspection)
{
    const struct sighting sightings[] = {inspection->anchor, inspection->witness, inspection->top};
    /* A publisher without lanes risks nothing, and one that sees no change has looked already. */
    bool glance =
        inspection->check.kind == CHECK_ROUTINE &&
        inspection->info.last_seq >= MAX_OF(inspection->witness.stream_seq, inspection->top.stream_seq) &&
        (!inspection->serving || (inspection->info.last_seq == inspection->known_last_seq &&
                                  inspection->anchor.stream_seq == inspection->witness.stream_seq));
    return settle(inspection, sightings, glance ? 0 : COUNT_OF(sightings));
}

bool loss_rule_out_of(struct inspection *inspection, const struct sighting *receipt)
{
    return receipt->stream_seq == 0 || settle(inspection, receipt, 1);
}

bool loss_look_into_claim(struct inspection *inspection)
{
    if (inspection->claim.number == 0)
        return true;
    struct sighting claimed = {.stream_seq = inspection->claim.stream_seq};
    enum finding finding;
    memcpy(claimed.identity.event_id, inspection->claim.event_id, UUID_BYTES);
    if (!examine(inspection, &claimed, &finding))
        return false;
    inspection->opposes = finding != FOUND_LOSS && !inspection->unsure;
    /* The claimant may have no lanes, and so leave the loss to this publisher. */
    return finding != FOUND_LOSS || inspection->check.kind == CHECK_FULL ||
           inspection_conclude(inspection, VERDICT_SUSPECT);
}
