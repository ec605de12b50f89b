/* Whether publishers would take the NATS system that `doctor` reaches for the outbox's own. */
#include "checkup.h"

#include "outboxd/base/text.h"
#include "outboxd/nats/node.h"
#include "outboxd/relay/proof.h"
#include "outboxd/store/publisher.h"

#define NO_PUBLISHER "00000000-0000-0000-0000-000000000000"

static bool read_record(const struct checkup *checkup, const struct site *site, int stream,
                        struct store_site_record *record, struct store_message *top, struct error *error)
{
    const struct store_site asked = {NO_PUBLISHER, site->login, site->address, site->server, stream};
    struct db *db = db_connect(checkup->database, error);
    bool read = db != NULL && store_find_site(store_on_db(db), asked, record, error) &&
                store_receipt_before(store_on_db(db), stream, INT64_MAX, NULL, top, error);
    db_close(db);
    return read;
}

/* What the stream holds at the sequence of the highest receipt. */
static enum finding look_for_receipt(struct broker *broker, const char *stream,
                                     const struct stream_info *info, const struct store_message *receipt)
{
    int64_t seq = receipt->stream_seq;
    char expected[UUID_TEXT_SIZE];
    text_format_uuid(receipt->identity.event_id, expected);
    if (seq == 0)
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
    struct store_site_record record;
    struct store_message top;
    if (!read_record(checkup, &site, stream->id, &record, &top, &error)) {
        checkup_skip(checkup, CHECK_STREAMS,
                     "cannot tell whether this is the NATS system where stream %s was seen: %s", stream->name,
                     error.text);
        return true;
    }
    /* At a known site no finding makes a publisher a stray, so the stream is not read. */
    bool at_home = strcmp(record.site, "known") == 0;
    enum ruling ruling = proof_judge(&(struct evidence){
        .site = at_home                             ? SITE_KNOWN
                : strcmp(record.site, "first") == 0 ? SITE_FIRST
                                                    : SITE_FOREIGN,
        .finding = at_home ? FOUND_NOTHING : look_for_receipt(broker, stream->name, info, &top),
        .outbox_used = record.used,
        .exists = info != NULL,
        .same_creation =
            info != NULL && record.seen && strcmp(status_text(info->json, "created"), record.created) == 0,
        .may_create = !record.seen || record.ours,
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
    return ruling != RULING_STRAY && ruling != RULING_MISSING;
}
