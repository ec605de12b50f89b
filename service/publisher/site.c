/* The outbox's record of its NATS system: the sites that belong to it, and what each stream was. */
#include "stream_check.h"

#include "outboxd/base/json.h"
#include "outboxd/base/log.h"

#include <stdio.h>

static struct store_site site_of(const struct stream_check *check)
{
    const struct site *site = &check->site;
    return (struct store_site){check->publisher_id, site->login, site->address, site->server,
                               check->plan.stream};
}

static const char *text_or_empty(const cJSON *object, const char *name)
{
    const char *text = json_text(object, name);
    return text != NULL ? text : "";
}

void site_read_creation(const struct stream_info *info, char created[CREATED_SIZE])
{
    snprintf(created, CREATED_SIZE, "%s", text_or_empty(info->json, "created"));
    text_make_ascii(created);
}

bool site_read(struct stream_check *check)
{
    if (!store_find_site(check->store, site_of(check), &check->record, &check->error))
        return false;
    check->site_state = strcmp(check->record.site, "known") == 0   ? SITE_KNOWN
                        : strcmp(check->record.site, "first") == 0 ? SITE_FIRST
                                                                   : SITE_FOREIGN;
    return true;
}

bool site_has_same_stream(const struct stream_check *check)
{
    char created[CREATED_SIZE];
    site_read_creation(&check->info, created);
    return check->info.json != NULL && strcmp(created, check->record.created) == 0;
}

/* nats-server 2.9 and 2.10 can move a stream's time of creation to that of an earlier restart. Such a
 * time is before the stream was last seen, or after the stream's messages. */
bool site_has_another_stream(const struct stream_check *check)
{
    const cJSON *state = json_member(check->info.json, "state");
    int64_t created_us = description_time_us(check->info.json, "created");
    int64_t first_us = description_time_us(state, "first_ts");
    return check->info.readable && !site_has_same_stream(check) && check->record.seen &&
           created_us > check->record.at_ms * 1000 && description_time_us(state, "last_ts") >= created_us &&
           (first_us == 0 || first_us >= created_us);
}

bool site_vouch(struct stream_check *check, bool recognised)
{
    char created[CREATED_SIZE];
    site_read_creation(&check->info, created);
    const char *description = text_or_empty(json_member(check->info.json, "config"), "description");
    bool accepted;
    if (!store_vouch_for_site(check->store, site_of(check), recognised,
                              check->info.json != NULL ? created : NULL,
                              strcmp(description, STREAM_DESCRIPTION) == 0, &accepted, &check->error))
        return false;
    if (!accepted)
        return site_read(check) && site_stray(check);
    check->site_state = SITE_KNOWN;
    if (check->info.json != NULL)
        memcpy(check->record.created, created, sizeof created);
    return true;
}

static bool conclude_stray(struct stream_check *check, const char *evidence, const char *home)
{
    error_set(
        &check->error, ERROR_FAILED,
        "NATS at %s may be the wrong system or account: stream %s %s, %s%s. This publisher serves "
        "nothing. Correct its --nats-url and credentials, or if the outbox is to use this system from now "
        "on, run `outboxd confirm nats`",
        check->site.address, check->spec.name,
        check->info.json == NULL        ? "does not exist there"
        : check->missing.stream_seq > 0 ? "lacks events there that were acknowledged"
                                        : "is not the one that the outbox knows",
        evidence, home);
    return check_conclude(check, VERDICT_STRAY);
}

bool site_stray(struct stream_check *check)
{
    const char *home = check->record.home;
    return conclude_stray(
        check, *home != '\0' ? "and was last seen at " : "and has never been seen from there", home);
}

bool site_refute(struct stream_check *check)
{
    if (!store_refute_site(check->store, site_of(check), check->era, &check->lost, &check->error))
        return false;
    if (check->lost)
        log_warn("events have gone to two copies of stream %s; those since the copies parted count as lost",
                 check->spec.name);
    return conclude_stray(check, "while another publisher finds it whole", "");
}
