#include "check_site.h"

#include "outboxd/node.h"
#include "outboxd/proof.h"
#include "outboxd/text.h"

static cJSON *read_record(const struct checkup *checkup, const struct site *site, int stream,
                          struct error *error)
{
    struct db *db = db_connect(checkup->database, error);
    if (db == NULL)
        return NULL;
    struct params params = {0};
    params_text(&params, site->login);
    params_text(&params, site->address);
    params_text(&params, site->server);
    params_int(&params, stream);
    cJSON *record =
        db_query_json(db,
                      "SELECT json_build_object('top', outbox._receipt_before($4, 9223372036854775807, NULL),"
                      " 'known', outbox._find_site(gen_random_uuid(), $1, $2, $3, $4))",
                      &params, error);
    db_close(db);
    return record;
}

/* What the stream holds in the place of the highest receipt. */
static enum finding look_for_receipt(struct broker *broker, const char *stream,
                                     const struct stream_info *info, const cJSON *receipt)
{
    int64_t seq = json_int(receipt, "stream_seq");
    const char *expected = json_text(receipt, "event_id");
    if (seq == 0 || expected == NULL)
        return FOUND_NOTHING;
    if (info == NULL || seq > info->last_seq)
        return FOUND_LOSS;
    struct buffer id = {0};
    struct error ignored;
    bool present = false;
    present =
        info->readable && stream_check_id(broker, stream, seq, expected, &present, &id, &ignored) && present;
    bool same = text_starts_with(buffer_text(&id), expected);
    buffer_free(&id);
    return !present ? FOUND_NOTHING : same ? FOUND_RECEIPT : FOUND_LOSS;
}

bool check_site(struct checkup *checkup, struct broker *broker, const struct topology_stream *stream,
                const struct stream_info *info)
{
    struct site site;
    struct error error = {0};
    node_read_site(broker, &site);
    cJSON *record = read_record(checkup, &site, stream->id, &error);
    if (record == NULL) {
        checkup_skip(checkup, CHECK_STREAMS,
                     "cannot tell whether this is the NATS system where stream %s was seen: %s", stream->name,
                     error.text);
        return true;
    }
    const cJSON *known = json_member(record, "known");
    const cJSON *seen = json_member(known, "seen");
    const char *state = status_text(known, "site");
    bool others = cJSON_IsObject(seen) && !json_bool(seen, "ours");
    /* At a known site no finding makes a publisher a stray, so the stream is not read. */
    bool at_home = strcmp(state, "known") == 0;
    enum ruling ruling = proof_judge(&(struct evidence){
        .site = at_home                       ? SITE_KNOWN
                : strcmp(state, "first") == 0 ? SITE_FIRST
                                              : SITE_FOREIGN,
        .finding = at_home ? FOUND_NOTHING
                           : look_for_receipt(broker, stream->name, info, json_member(record, "top")),
        .outbox_used = json_bool(known, "used"),
        .exists = info != NULL,
        .same_creation = info != NULL && cJSON_IsObject(seen) &&
                         strcmp(status_text(info->json, "created"), status_text(seen, "created")) == 0,
        .may_create = !others,
    });
    if (ruling == RULING_STRAY)
        checkup_fail(
            checkup, CHECK_STREAMS,
            "Correct --nats-url and the credentials. If the outbox is to use this system from now on, run "
            "`outboxd confirm nats`.",
            "NATS at %s may be the wrong system or account: stream %s %s, so a publisher here serves nothing",
            site.address, stream->name,
            info == NULL ? "does not exist there" : "is not the one that the outbox knows");
    else if (ruling == RULING_MISSING)
        checkup_fail(checkup, CHECK_STREAMS, "Have its owner create it again.",
                     "stream %s is gone, and outboxd did not create it, so no publisher will", stream->name);
    cJSON_Delete(record);
    return ruling != RULING_STRAY && ruling != RULING_MISSING;
}
