#include "outboxd/store/publisher.h"

#include "call.h"

#include <stdio.h>
#include <string.h>

void store_start_heartbeat(struct async_db *async, const struct store_heartbeat *heartbeat,
                           async_db_done *done, void *argument)
{
    store_start(async, "_heartbeat",
                ARGUMENTS(TEXT("publisher", heartbeat->publisher), TEXT("name", heartbeat->name),
                          TEXT("version", OUTBOXD_VERSION), BOOL("ready", heartbeat->ready),
                          INT("lease_ms", heartbeat->lease_ms), INT("boot", heartbeat->boot),
                          INT("revision", heartbeat->revision), ARRAY("lanes", ARRAY_INT2, heartbeat->lanes),
                          ARRAY("tokens", ARRAY_INT8, heartbeat->tokens),
                          ARRAY("streams", ARRAY_INT2, heartbeat->streams),
                          ARRAY("stream_seqs", ARRAY_INT8, heartbeat->stream_seqs),
                          ARRAY("releases", ARRAY_INT2, heartbeat->releases),
                          BOOL("gave_up", heartbeat->gave_up), TEXT("notes", heartbeat->notes)),
                done, argument);
}

bool store_read_heartbeat(const struct rows *rows, struct store_lease *lease, struct error *error)
{
    *lease = (struct store_lease){0};
    return store_read(rows, 0,
                      RESULT(GET_INT("oldest_binary", &lease->oldest_binary), GET_INT("boot", &lease->boot),
                             GET_INT("revision", &lease->revision), GET_INT("share", &lease->share),
                             GET_BOOL("due", &lease->due), GET_BOOL("late_copies", &lease->late_copies),
                             GET_JSON("lanes", &lease->lanes), GET_JSON("tokens", &lease->tokens),
                             GET_JSON("home", &lease->home), GET_JSON("peers", &lease->peers)),
                      error);
}

void store_free_lease(struct store_lease *lease)
{
    cJSON_Delete(lease->lanes);
    cJSON_Delete(lease->tokens);
    cJSON_Delete(lease->home);
    cJSON_Delete(lease->peers);
}

void store_start_topology(struct async_db *async, async_db_done *done, void *argument)
{
    store_start(async, "_topology", NULL, done, argument);
}

void store_start_last_position(struct async_db *async, async_db_done *done, void *argument)
{
    store_start(async, "_last_position", NULL, done, argument);
}

void store_start_drain_remaining(struct async_db *async, int64_t upto, int64_t boot,
                                 struct store_column scan_from, async_db_done *done, void *argument)
{
    store_start(async, "_drain_remaining",
                ARGUMENTS(INT("upto", upto), INT("boot", boot), ARRAY("scan_from", ARRAY_INT8, scan_from)),
                done, argument);
}

void store_start_report_stream(struct async_db *async, int stream, const bool *compacted,
                               const char *last_error, const char *publisher, async_db_done *done,
                               void *argument)
{
    const char *flag = compacted == NULL ? NULL : *compacted ? "t" : "f";
    store_start(async, "_report_stream",
                ARGUMENTS(INT("stream", stream), TEXT("compacted", flag), TEXT("last_error", last_error),
                          TEXT("publisher", publisher)),
                done, argument);
}

/* Frees `json`, which is NULL if the call has failed. */
static bool take_receipt(cJSON *json, struct store_message *receipt, struct error *error)
{
    struct buffer id = {0};
    int64_t stream_seq = 0, generation = 0;
    bool whole =
        json != NULL && store_read_json(json,
                                        RESULT(GET_TEXT("event_id", &id), GET_INT("stream_seq", &stream_seq),
                                               GET_INT("generation", &generation)),
                                        error);
    *receipt = (struct store_message){.identity.generation = (int)generation, .stream_seq = stream_seq};
    if (!text_parse_uuid(buffer_text(&id), id.length, receipt->identity.event_id))
        *receipt = (struct store_message){0};
    buffer_free(&id);
    cJSON_Delete(json);
    return whole;
}

bool store_record_found(struct store store, int stream, int era, const struct store_message *found,
                        size_t count, int64_t read_after, struct store_found *result, struct error *error)
{
    cJSON *displaced = NULL;
    return store_call(
               store, "_record_found",
               ARGUMENTS(
                   INT("stream", stream), INT("era", era),
                   ARRAY("event_ids", ARRAY_UUID, STORE_COLUMN(found, count, identity.event_id)),
                   ARRAY("generations", ARRAY_INT4, STORE_COLUMN(found, count, identity.generation)),
                   ARRAY("epochs", ARRAY_INT4, STORE_COLUMN(found, count, identity.epoch)),
                   ARRAY("stream_seqs", ARRAY_INT8, STORE_COLUMN(found, count, stream_seq)),
                   ARRAY("created_ats", ARRAY_TIMESTAMPTZ, STORE_COLUMN(found, count, identity.created_us)),
                   {"read_after", read_after < 0 ? ARGUMENT_NULL : ARGUMENT_INT, .number = read_after}),
               RESULT(GET_BOOL(NULL, &result->current), GET_INT("marked", &result->marked),
                      GET_INT("new_epoch", &result->new_epoch), GET_JSON("displaced", &displaced)),
               error) &&
           take_receipt(displaced, &result->displaced, error);
}

bool store_read_back_start(struct store store, int stream, struct store_column lanes, int64_t *checkpoint,
                           struct store_message *top, struct error *error)
{
    cJSON *json = NULL;
    return store_call(store, "_read_back_start",
                      ARGUMENTS(INT("stream", stream), ARRAY("lanes", ARRAY_INT2, lanes)),
                      RESULT(GET_INT("checkpoint", checkpoint), GET_JSON("top", &json)), error) &&
           take_receipt(json, top, error);
}

bool store_receipt_before(struct store store, int stream, int64_t stream_seq, const uint8_t *not_after,
                          struct store_message *receipt, struct error *error)
{
    const struct argument limit = {"not_after", not_after != NULL ? ARGUMENT_BYTES : ARGUMENT_NULL,
                                   UUID_BYTES, .data = not_after};
    return take_receipt(
        store_call_json(store, "_receipt_before",
                        ARGUMENTS(INT("stream", stream), INT("stream_seq", stream_seq), limit), error),
        receipt, error);
}

bool store_declare_loss(struct store store, int stream, int era, int64_t lost_from, struct buffer *state,
                        struct error *error)
{
    return store_call(store, "_declare_loss",
                      ARGUMENTS(INT("stream", stream), INT("era", era), INT("lost_from", lost_from)),
                      RESULT(GET_TEXT(NULL, state)), error);
}

bool store_mend_loss(struct store store, int stream, int64_t *voided, struct error *error)
{
    return store_call(store, "_mend_loss", ARGUMENTS(INT("stream", stream)), RESULT(GET_INT(NULL, voided)),
                      error);
}

#define SITE(site)                                                                                           \
    TEXT("publisher", (site).publisher), TEXT("login", (site).login), TEXT("address", (site).address),       \
        TEXT("server", (site).server), INT("stream", (site).stream)

static void take_text(struct buffer *text, char *out, size_t size)
{
    snprintf(out, size, "%s", buffer_text(text));
    buffer_free(text);
}

bool store_find_site(struct store store, struct store_site site, struct store_site_record *record,
                     struct error *error)
{
    struct buffer state = {0}, home = {0}, created = {0};
    cJSON *seen = NULL;
    bool succeeded =
        store_call(store, "_find_site", ARGUMENTS(SITE(site)),
                   RESULT(GET_TEXT("site", &state), GET_TEXT("home", &home), GET_BOOL("used", &record->used),
                          GET_JSON("seen", &seen)),
                   error) &&
        store_read_json(seen,
                        RESULT(GET_BOOL(NULL, &record->seen), GET_TEXT("created", &created),
                               GET_BOOL("ours", &record->ours), GET_INT("at_ms", &record->at_ms)),
                        error);
    take_text(&state, record->site, sizeof record->site);
    take_text(&home, record->home, sizeof record->home);
    take_text(&created, record->created, sizeof record->created);
    cJSON_Delete(seen);
    return succeeded;
}

bool store_vouch_for_site(struct store store, struct store_site site, bool recognised, const char *created,
                          bool ours, bool *accepted, struct error *error)
{
    return store_call(
        store, "_vouch_for_site",
        ARGUMENTS(SITE(site), BOOL("recognised", recognised), TEXT("created", created), BOOL("ours", ours)),
        RESULT(GET_BOOL(NULL, accepted)), error);
}

bool store_refute_site(struct store store, struct store_site site, int era, bool *lost, struct error *error)
{
    return store_call(store, "_refute_site", ARGUMENTS(SITE(site), INT("era", era)),
                      RESULT(GET_BOOL(NULL, lost)), error);
}

bool store_home_claim(struct store store, const char *source, struct store_claim *claim, struct error *error)
{
    return store_call(store, "_home_claim", ARGUMENTS(TEXT("source", source)),
                      RESULT(GET_INT("boot", &claim->boot), GET_INT("epoch", &claim->epoch),
                             GET_INT("confirmed_ms", &claim->confirmed_ms),
                             GET_INT("serving_since_ms", &claim->serving_since_ms),
                             GET_BOOL("yielded", &claim->yielded)),
                      error);
}

bool store_home_meet(struct store store, const char *source, int64_t boot, const struct store_claim *other,
                     struct buffer *outcome, struct error *error)
{
    return store_call(store, "_home_meet",
                      ARGUMENTS(TEXT("source", source), INT("boot", boot), INT("other_boot", other->boot),
                                INT("other_epoch", other->epoch),
                                INT("other_confirmed_ms", other->confirmed_ms),
                                INT_OR_NULL("other_serving_since_ms", other->serving_since_ms),
                                BOOL("other_yielded", other->yielded)),
                      RESULT(GET_TEXT(NULL, outcome)), error);
}

bool store_home_position(struct store store, int stream, int64_t *after, int64_t *since_us,
                         struct error *error)
{
    return store_call(store, "_home_position", ARGUMENTS(INT("stream", stream)),
                      RESULT(GET_INT("after", after), GET_INT("since_us", since_us)), error);
}

bool store_home_judge(struct store store, const struct message_identity *found, size_t count,
                      struct store_epochs *epochs, struct error *error)
{
    return store_call(
        store, "_home_judge",
        ARGUMENTS(ARRAY("event_ids", ARRAY_UUID, STORE_COLUMN(found, count, event_id)),
                  ARRAY("epochs", ARRAY_INT4, STORE_COLUMN(found, count, epoch)),
                  ARRAY("created_ats", ARRAY_TIMESTAMPTZ, STORE_COLUMN(found, count, created_us))),
        RESULT(GET_INT("known_epoch", &epochs->known_epoch), GET_INT("unknown_epoch", &epochs->unknown_epoch),
               GET_INT("unknown_us", &epochs->unknown_us)),
        error);
}

bool store_home_pass(struct store store, int64_t boot, bool whole, const struct store_epochs *epochs,
                     int64_t *new_epoch, struct buffer *reason, struct error *error)
{
    return store_call(
        store, "_home_pass",
        ARGUMENTS(INT("boot", boot), BOOL("whole", whole), INT("known_epoch", epochs->known_epoch),
                  INT("unknown_epoch", epochs->unknown_epoch), INT("unknown_us", epochs->unknown_us)),
        RESULT(GET_INT("epoch", new_epoch), GET_TEXT("reason", reason)), error);
}
