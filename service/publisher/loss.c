/* The part of a check that decides whether this is the outbox's stream, and whether it is whole. It
 * gathers the evidence, and carries out what proof_judge rules. */
#include "stream_check.h"

#include "outboxd/base/clock.h"
#include "outboxd/base/log.h"
#include "outboxd/base/memory.h"

#include <inttypes.h>

enum {
    /* A cluster's new leader can answer before it has caught up, so a loss must be seen twice. */
    SECOND_DESCRIPTION_MS = 1500,
};

/* Expiry, compaction and deletion remove messages too. So one that is absent counts as lost only if the
 * stream ends before it, or has been created anew. */
static bool examine(struct stream_check *check, const struct store_message *message, enum finding *finding)
{
    *finding = message->stream_seq > check->info.last_seq ? FOUND_LOSS : FOUND_NOTHING;
    /* In a work queue or an interest stream, only fetching a whole message would show its id. */
    if (*finding == FOUND_LOSS || message->stream_seq == 0 || !check->info.readable)
        return true;
    struct buffer text = {0};
    char expected[UUID_TEXT_SIZE];
    text_format_uuid(message->identity.event_id, expected);
    bool present = false;
    check->reading_since_ms = clock_now_ms();
    bool asked = message->stream_seq < check->info.first_seq ||
                 stream_check_id(check->broker, check->spec.name, message->stream_seq, expected, &present,
                                 &text, &check->error);
    check->reading_since_ms = 0;
    uint8_t id[UUID_BYTES];
    int generation;
    if (!present)
        *finding = asked && site_has_another_stream(check) ? FOUND_LOSS : FOUND_NOTHING;
    else if (!message_parse_id(buffer_text(&text), id, &generation) ||
             memcmp(id, message->identity.event_id, sizeof id) != 0)
        *finding = FOUND_LOSS;
    /* Another generation proves nothing: a resend can get the sequence that the first delivery has in
     * another system. */
    else if (generation == message->identity.generation)
        *finding = FOUND_RECEIPT;
    buffer_free(&text);
    check->examined = check->examined || present;
    check->unsure = check->unsure || !asked;
    return asked || check_excuse(check, "a loss in the stream goes unnoticed once other messages "
                                        "have taken its place");
}

/* The first sequence of a loss that took `missing`. A stream loses its end, so among the receipts
 * from before the loss all are good up to some point, and none after it. */
static bool find_lost_from(struct stream_check *check, const struct store_message *missing,
                           int64_t *lost_from)
{
    int64_t low = 0;
    int64_t high = missing->stream_seq;
    *lost_from = 1;
    while (low + 1 < high) {
        int64_t middle = low + (high - low) / 2;
        struct store_message receipt;
        if (!store_receipt_before(check->store, check->plan.stream, middle, missing->identity.event_id,
                                  &receipt, &check->error))
            return false;
        enum finding finding = FOUND_NOTHING;
        if (receipt.stream_seq > low && !examine(check, &receipt, &finding))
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

static bool declare(struct stream_check *check, const struct store_message *missing)
{
    int64_t lost_from;
    struct buffer state = {0};
    if (!find_lost_from(check, missing, &lost_from) || !check_may_continue(check) ||
        !store_declare_loss(check->store, check->plan.stream, check->era, lost_from, &state, &check->error))
        return false;
    check->lost = state.length > 0;
    if (check->lost)
        log_warn("stream %s has lost messages that it acknowledged, from sequence %" PRId64 " on%s",
                 check->spec.name, lost_from,
                 strcmp(state.data, "mending") == 0 ? "; resending those within resend_window" : "");
    buffer_free(&state);
    return check_conclude(check, VERDICT_REVISED);
}

/* The worst finding among the messages. The first that is lost goes to check->missing. */
static bool examine_all(struct stream_check *check, const struct store_message *messages, size_t count,
                        enum finding *worst)
{
    *worst = FOUND_NOTHING;
    check->missing = (struct store_message){0};
    for (size_t i = 0; i < count && *worst != FOUND_LOSS; i++) {
        enum finding finding;
        if (i > 0 && messages[i].stream_seq == messages[i - 1].stream_seq &&
            memcmp(messages[i].identity.event_id, messages[i - 1].identity.event_id, UUID_BYTES) == 0)
            continue;
        if (!examine(check, &messages[i], &finding))
            return false;
        *worst = MAX_OF(*worst, finding);
        if (finding == FOUND_LOSS)
            check->missing = messages[i];
    }
    return true;
}

static bool create(struct stream_check *check)
{
    if (!check_may_continue(check) || !site_vouch(check, false) ||
        !stream_create(check->broker, &check->spec, &check->error) || !check_describe(check))
        return false;
    check->created = check->info.json != NULL;
    return check->created ||
           error_set(&check->error, ERROR_UNAVAILABLE,
                     "stream %s is not found, though NATS says that it has been created", check->spec.name);
}

static bool fail_missing(struct stream_check *check)
{
    return error_set(&check->error, ERROR_FAILED, "stream %s does not exist. Create it: %s", check->spec.name,
                     check->may_create
                         ? "outboxd did not create the one that was there, and so leaves that to its owner"
                         : "outboxd creates only the default stream, and only while create_stream is true");
}

static enum ruling judge(const struct stream_check *check, enum finding finding)
{
    const struct store_site_record *record = &check->record;
    return proof_judge(&(struct evidence){
        .site = check->site_state,
        .finding = finding,
        .outbox_used = record->used,
        .seen_before = record->created[0] != '\0',
        .exists = check->info.json != NULL,
        .same_creation = site_has_same_stream(check),
        .may_create = check->may_create && (!record->seen || record->ours),
        .serving = check->serving,
        .vote = check->decision,
    });
}

/* True if the stream is the outbox's and has all of the messages. */
static bool prove_whole(struct stream_check *check, const struct store_message *messages, size_t count)
{
    for (bool described_twice = false;;) {
        enum finding finding;
        if (!examine_all(check, messages, count, &finding))
            return false;
        if (check->plan.kind != CHECK_FULL)
            return (finding != FOUND_LOSS && site_has_same_stream(check)) ||
                   check_conclude(check, VERDICT_SUSPECT);
        switch (judge(check, finding)) {
        case RULING_PASS:
            return site_vouch(check, finding == FOUND_RECEIPT || site_has_same_stream(check));
        case RULING_STRAY:
            return site_stray(check);
        case RULING_REFUTED:
            return site_refute(check);
        case RULING_MISSING:
            return fail_missing(check);
        case RULING_DEFER:
            return check_conclude(check, VERDICT_DEFERRED);
        case RULING_ASK:
            return check_conclude(check, VERDICT_CLAIMED);
        case RULING_CREATE:
            if (!create(check))
                return false;
            break;
        case RULING_DECLARE:
            if (described_twice || !description_is_replicated(&check->info))
                return declare(check, &check->missing);
            clock_sleep_ms(SECOND_DESCRIPTION_MS);
            described_twice = true;
            if (!check_describe(check))
                return false;
            break;
        }
    }
}

bool loss_rule_out(struct stream_check *check)
{
    const struct store_message messages[] = {check->last_verified, check->last_acked, check->top};
    /* A routine check of a stream that is long enough fetches no message if the publisher has no lanes, or if
     * nothing has changed since the last check. */
    bool skip = check->plan.kind == CHECK_ROUTINE &&
                check->info.last_seq >= MAX_OF(check->last_acked.stream_seq, check->top.stream_seq) &&
                (!check->serving || (check->info.last_seq == check->known_last_seq &&
                                     check->last_verified.stream_seq == check->last_acked.stream_seq));
    return prove_whole(check, messages, skip ? 0 : COUNT_OF(messages));
}

bool loss_rule_out_of(struct stream_check *check, const struct store_message *receipt)
{
    return receipt->stream_seq == 0 || prove_whole(check, receipt, 1);
}

bool loss_examine_claim(struct stream_check *check)
{
    if (check->claim.number == 0)
        return true;
    struct store_message claimed = {.stream_seq = check->claim.stream_seq};
    enum finding finding;
    memcpy(claimed.identity.event_id, check->claim.event_id, UUID_BYTES);
    if (!examine(check, &claimed, &finding))
        return false;
    check->opposes = finding != FOUND_LOSS && !check->unsure;
    /* The claimant may have no lanes, and so leave the loss to this publisher. */
    return finding != FOUND_LOSS || check->plan.kind == CHECK_FULL || check_conclude(check, VERDICT_SUSPECT);
}
