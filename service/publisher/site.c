/* The outbox's record of its NATS system: the sites that belong to it, and what each stream was. */
#include "inspection.h"

#include "outboxd/json.h"
#include "outboxd/log.h"

#include <stdio.h>

static struct params site_params(const struct inspection *inspection)
{
    struct params params = {0};
    params_text(&params, inspection->publisher_id);
    params_text(&params, inspection->site.login);
    params_text(&params, inspection->site.address);
    params_text(&params, inspection->site.server);
    return params;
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

bool site_read(struct inspection *inspection)
{
    struct site_record *record = &inspection->record;
    struct params params = site_params(inspection);
    params_int(&params, inspection->check.stream);
    cJSON *json = link_ask_json(inspection->link, "SELECT outbox._find_site($1, $2, $3, $4, $5)", &params,
                                &inspection->error);
    if (json == NULL)
        return false;
    const char *state = text_or_empty(json, "site");
    const cJSON *seen = json_member(json, "seen");
    *record = (struct site_record){
        .state = strcmp(state, "known") == 0   ? SITE_KNOWN
                 : strcmp(state, "first") == 0 ? SITE_FIRST
                                               : SITE_FOREIGN,
        .used = json_bool(json, "used"),
        .others_stream = cJSON_IsObject(seen) && !json_bool(seen, "ours"),
        .seen_us = cJSON_IsObject(seen) ? json_int(seen, "at_ms") * 1000 : PROOF_NEVER,
    };
    snprintf(record->home, sizeof record->home, "%s", text_or_empty(json, "home"));
    snprintf(record->created, sizeof record->created, "%s", text_or_empty(seen, "created"));
    cJSON_Delete(json);
    return true;
}

bool site_has_same_stream(const struct inspection *inspection)
{
    char created[CREATED_SIZE];
    site_read_creation(&inspection->info, created);
    return inspection->info.json != NULL && strcmp(created, inspection->record.created) == 0;
}

/* nats-server 2.9 and 2.10 can move a stream's time of creation to that of an earlier restart. Such a
 * time is before our last look, or after the stream's messages. */
bool site_has_another_stream(const struct inspection *inspection)
{
    const cJSON *state = json_member(inspection->info.json, "state");
    int64_t created_us = look_time_us(inspection->info.json, "created");
    int64_t first_us = look_time_us(state, "first_ts");
    return inspection->info.readable && !site_has_same_stream(inspection) &&
           created_us > inspection->record.seen_us && look_time_us(state, "last_ts") >= created_us &&
           (first_us == 0 || first_us >= created_us);
}

bool site_vouch(struct inspection *inspection, bool recognised)
{
    char created[CREATED_SIZE];
    site_read_creation(&inspection->info, created);
    const char *description = text_or_empty(json_member(inspection->info.json, "config"), "description");
    struct params params = site_params(inspection);
    params_int(&params, inspection->check.stream);
    params_bool(&params, recognised);
    params_text(&params, inspection->info.json != NULL ? created : NULL);
    params_bool(&params, strcmp(description, STREAM_DESCRIPTION) == 0);
    struct rows *rows =
        link_ask(inspection->link, "SELECT outbox._vouch_for_site($1, $2, $3, $4, $5, $6, $7, $8)", &params,
                 &inspection->error);
    if (rows == NULL)
        return false;
    bool accepted = rows_bool(rows, 0, 0);
    rows_free(rows);
    if (!accepted)
        return site_read(inspection) && site_stray(inspection);
    inspection->record.state = SITE_KNOWN;
    if (inspection->info.json != NULL)
        memcpy(inspection->record.created, created, sizeof created);
    return true;
}

static bool conclude_stray(struct inspection *inspection, const char *evidence, const char *home)
{
    error_set(
        &inspection->error, ERROR_FAILED,
        "NATS at %s may be the wrong system or account: stream %s %s, %s%s. This publisher serves "
        "nothing. Correct its --nats-url and credentials, or if the outbox is to use this system from now "
        "on, run `outboxd confirm nats`",
        inspection->site.address, inspection->spec.name,
        inspection->info.json == NULL        ? "does not exist there"
        : inspection->missing.stream_seq > 0 ? "lacks events there that were acknowledged"
                                             : "is not the one that the outbox knows",
        evidence, home);
    return inspection_conclude(inspection, VERDICT_STRAY);
}

bool site_stray(struct inspection *inspection)
{
    const char *home = inspection->record.home;
    return conclude_stray(
        inspection, *home != '\0' ? "and was last seen at " : "and has never been seen from there", home);
}

bool site_refute(struct inspection *inspection)
{
    struct params params = site_params(inspection);
    params_int(&params, inspection->check.stream);
    params_int(&params, inspection->era);
    struct rows *rows = link_ask(inspection->link, "SELECT outbox._refute_site($1, $2, $3, $4, $5, $6)",
                                 &params, &inspection->error);
    if (rows == NULL)
        return false;
    inspection->lost = rows_bool(rows, 0, 0);
    rows_free(rows);
    if (inspection->lost)
        log_warn("events have gone to two copies of stream %s; those since the copies parted count as lost",
                 inspection->spec.name);
    return conclude_stray(inspection, "while another publisher finds it whole", "");
}
