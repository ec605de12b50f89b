/* Reads how far the consumers in hold_consumers have acknowledged. One whose place is in doubt gets an
 * entry with a problem, and then holds its whole stream. */
#include "pruner.h"

#include "outboxd/base/json.h"
#include "outboxd/base/memory.h"
#include "outboxd/base/text.h"
#include "outboxd/nats/stream.h"

#define LISTED_MAX 10000 /* consumers of one stream, for `*` */

struct survey {
    struct broker *broker;
    const char *outage;
    const cJSON *names;
};

/* Bytes outside ASCII are percent-encoded, since the database's encoding may lack their characters. */
static cJSON *create_ascii(const char *text)
{
    struct buffer ascii = {0};
    for (; *text != '\0'; text++) {
        if (*text >= ' ' && *text <= '~')
            buffer_add(&ascii, text, 1);
        else
            text_add_percent(&ascii, (unsigned char)*text);
    }
    cJSON *item = cJSON_CreateString(buffer_text(&ascii));
    buffer_free(&ascii);
    return item;
}

/* `subjects` is one subject, a list of them, or NULL. */
static void add_subjects(cJSON *list, const cJSON *subjects)
{
    const cJSON *subject;
    if (cJSON_IsString(subjects) && *subjects->valuestring != '\0')
        cJSON_AddItemToArray(list, create_ascii(subjects->valuestring));
    cJSON_ArrayForEach (subject, subjects) {
        if (cJSON_IsString(subject))
            cJSON_AddItemToArray(list, create_ascii(subject->valuestring));
    }
}

static cJSON *add_entry(cJSON *found, const char *name)
{
    cJSON *entry = cJSON_CreateObject();
    cJSON_AddItemToObject(entry, "name", create_ascii(name));
    cJSON_AddItemToArray(found, entry);
    return entry;
}

static void add_problem(cJSON *found, const char *name, const struct error *error)
{
    cJSON *entry = add_entry(found, name);
    cJSON_AddItemToObject(entry, "problem", create_ascii(error->text));
    cJSON_AddBoolToObject(entry, "denied", error->kind == ERROR_DENIED);
    cJSON_AddBoolToObject(entry, "outage",
                          error->kind == ERROR_UNAVAILABLE || error->api_code == API_STREAM_NOT_FOUND);
}

bool retention_consumer_place(const cJSON *info, int64_t last_seq, int64_t *stream_seq)
{
    const cJSON *cluster = json_member(info, "cluster");
    const char *leader = json_text(cluster, "leader");
    const cJSON *floor = json_member(json_member(info, "ack_floor"), "stream_seq");
    /* A consumer without a leader is described from its assignment alone, as if it had nothing to do. */
    if (!cJSON_IsNumber(floor) || !cJSON_IsNumber(json_member(info, "num_ack_pending")) ||
        !cJSON_IsNumber(json_member(info, "num_pending")) ||
        (cluster != NULL && (leader == NULL || *leader == '\0')))
        return false;
    *stream_seq = MAX_OF(json_to_int(floor), 0);
    if (json_int(info, "num_ack_pending") > 0)
        return true;
    /* The floor does not move over what its deliver policy or a filter leaves out. */
    *stream_seq = MAX_OF(*stream_seq, json_int(json_member(info, "delivered"), "stream_seq"));
    const cJSON *config = json_member(info, "config");
    const char *filter = json_text(config, "filter_subject");
    bool filtered =
        (filter != NULL && *filter != '\0') || cJSON_GetArraySize(json_member(config, "filter_subjects")) > 0;
    if (filtered && json_int(info, "num_pending") == 0)
        *stream_seq = MAX_OF(*stream_seq, last_seq);
    return true;
}

/* For _follow_max_deliver, which holds the messages that a consumer has given up. */
static void add_redeliveries(cJSON *entry, const cJSON *info)
{
    const cJSON *config = json_member(info, "config");
    const char *policy = json_text(config, "ack_policy");
    if (json_int(config, "max_deliver") <= 0 || policy == NULL || strcmp(policy, "none") == 0)
        return;
    json_add_int(entry, "floor_seq", json_int(json_member(info, "ack_floor"), "stream_seq"));
    json_add_int(entry, "last_seq", json_int(json_member(info, "delivered"), "stream_seq"));
    json_add_int(entry, "in_flight", json_int(info, "num_ack_pending"));
    json_add_int(entry, "redelivered", json_int(info, "num_redelivered"));
    cJSON_AddBoolToObject(entry, "replicated",
                          cJSON_GetArraySize(json_member(json_member(info, "cluster"), "replicas")) > 0);
}

static void add_place(cJSON *found, const char *name, const cJSON *info, int64_t last_seq)
{
    int64_t place = 0;
    int64_t reached = 0;
    if (!retention_consumer_place(info, last_seq, &place) || !retention_consumer_place(info, 0, &reached)) {
        struct error error = {0};
        error_set(&error, ERROR_FAILED, "it has no leader, or NATS did not say where it stands");
        add_problem(found, name, &error);
        return;
    }
    const cJSON *config = json_member(info, "config");
    const char *policy = json_text(config, "deliver_policy");
    const char *created = json_text(info, "created");
    int64_t unacknowledged = json_int(info, "num_ack_pending");
    cJSON *entry = add_entry(found, name);
    cJSON_AddItemToObject(entry, "created", create_ascii(created != NULL ? created : ""));
    json_add_int(entry, "deliveries", json_int(json_member(info, "delivered"), "consumer_seq"));
    json_add_int(entry, "acknowledged", json_int(json_member(info, "ack_floor"), "consumer_seq"));
    json_add_int(entry, "backlog", json_int(info, "num_pending") + unacknowledged);
    json_add_int(entry, "stream_seq", place);
    json_add_int(entry, "reached_seq", reached);
    /* Wherever it began, the floor can be 0 until the first acknowledgement. One that begins with the last
     * message can show no place at all. */
    cJSON_AddBoolToObject(entry, "start_known",
                          reached > 0 ||
                              (unacknowledged == 0 && (policy == NULL || !text_starts_with(policy, "last"))));
    cJSON *filters = cJSON_AddArrayToObject(entry, "filters");
    add_subjects(filters, json_member(config, "filter_subject"));
    add_subjects(filters, json_member(config, "filter_subjects"));
    add_redeliveries(entry, info);
}

/* How many consumers of a page did not answer; -1 if any of them is not outboxd's own, and so may hold. */
static int count_missing(const cJSON *page)
{
    const cJSON *missing = json_member(page, "missing");
    const cJSON *name;
    cJSON_ArrayForEach (name, missing) {
        if (!cJSON_IsString(name) || !text_starts_with(name->valuestring, "outboxd-"))
            return -1;
    }
    return cJSON_GetArraySize(missing);
}

static bool read_all(struct broker *broker, const char *stream, int64_t last_seq, cJSON *found,
                     struct error *error)
{
    int64_t total = 0;
    int64_t offset = 0;
    do {
        cJSON *body = cJSON_CreateObject();
        json_add_int(body, "offset", offset);
        cJSON *page = broker_request(broker, body, error, "CONSUMER.LIST.%s", stream);
        if (page == NULL)
            return false;
        const cJSON *consumers = json_member(page, "consumers");
        const cJSON *info;
        cJSON_ArrayForEach (info, consumers) {
            const char *name = json_text(json_member(info, "config"), "durable_name");
            if (name != NULL && *name != '\0')
                add_place(found, name, info, last_seq);
        }
        int missing = count_missing(page);
        int listed = cJSON_GetArraySize(consumers) + missing;
        /* If the list shrinks between two pages, a consumer can slip from the second to the first. */
        bool whole = missing >= 0 && json_int(page, "total") >= total &&
                     (listed > 0 || offset >= json_int(page, "total"));
        total = json_int(page, "total");
        offset += listed;
        cJSON_Delete(page);
        if (!whole)
            return error_set(error, ERROR_FAILED, "NATS listed only some of the stream's consumers");
        if (total > LISTED_MAX)
            return error_set(error, ERROR_FAILED, "the stream has over %d consumers; name those that count",
                             LISTED_MAX);
    } while (offset < total);
    return true;
}

/* False, with the error, if what was found is not to be used. */
static bool read_wanted(const struct survey *survey, const char *stream, int64_t last_seq, cJSON *found,
                        struct error *error)
{
    const cJSON *item;
    cJSON_ArrayForEach (item, survey->names) {
        const char *name = item->valuestring;
        if (strcmp(name, "*") == 0)
            return read_all(survey->broker, stream, last_seq, found, error);
        cJSON *info = broker_request(survey->broker, NULL, error, "CONSUMER.INFO.%s.%s", stream, name);
        /* Wait for a silent server once per stream, not once per name. */
        if (info == NULL && error->kind == ERROR_UNAVAILABLE)
            return false;
        if (info != NULL)
            add_place(found, name, info, last_seq);
        else if (error->api_code != API_CONSUMER_NOT_FOUND)
            add_problem(found, name, error);
        cJSON_Delete(info);
    }
    return true;
}

/* Notes the stream's first sequence before and after reading its consumers. They can no longer get what was
 * gone before, and NATS may have moved them past what was gone after. */
static bool read_between(const struct survey *survey, const cJSON *planned, cJSON *reading, cJSON *found,
                         struct error *error)
{
    const char *stream = json_text(planned, "name");
    struct stream_info about = {0};
    if (survey->broker == NULL)
        return error_set(error, ERROR_UNAVAILABLE, "%s", survey->outage);
    if (!stream_describe(survey->broker, stream, &about, error))
        return false;
    stream_info_free(&about);
    /* Then this is not the stream that the events went to, and its consumers say nothing about them. */
    if (json_bool(planned, "in_use") && about.last_seq < json_int(planned, "sent_seq"))
        return error_set(
            error, ERROR_UNAVAILABLE,
            "stream %s ends before what was sent to it: it has lost data, or this is another NATS system",
            stream);
    json_add_int(reading, "first_before", about.first_seq);
    if (!read_wanted(survey, stream, about.last_seq, found, error))
        return false;
    if (found->child == NULL)
        return true;
    if (!stream_describe(survey->broker, stream, &about, error))
        return false;
    const cJSON *config = json_member(about.json, "config");
    json_add_int(reading, "first_after", about.first_seq);
    cJSON_AddBoolToObject(reading, "readable", about.readable);
    cJSON_AddBoolToObject(reading, "compacted", about.compacted);
    if (json_member(config, "subject_transform") == NULL)
        add_subjects(cJSON_AddArrayToObject(reading, "subjects"), json_member(config, "subjects"));
    stream_info_free(&about);
    return true;
}

static cJSON *read_stream(const struct survey *survey, const cJSON *stream)
{
    struct error error = {0};
    cJSON *reading = cJSON_CreateObject();
    cJSON *found = cJSON_CreateArray();
    json_add_int(reading, "id", json_int(stream, "id"));
    if (!read_between(survey, stream, reading, found, &error)) {
        cJSON_Delete(found);
        found = cJSON_CreateArray();
        /* A stream has no readers before it is created, nor after it was given up and deleted. */
        bool unread = error.api_code == API_STREAM_NOT_FOUND &&
                      !(json_bool(stream, "in_use") && json_int(stream, "sent_seq") > 0);
        for (const cJSON *name = survey->names->child; !unread && name != NULL; name = name->next)
            add_problem(found, name->valuestring, &error);
    }
    cJSON_AddItemToObject(reading, "consumers", found);
    return reading;
}

static bool is_listed(const cJSON *readings, const char *name)
{
    const cJSON *reading;
    const cJSON *entry;
    cJSON_ArrayForEach (reading, readings) {
        cJSON_ArrayForEach (entry, json_member(reading, "consumers")) {
            if (strcmp(json_text(entry, "name"), name) == 0)
                return true;
        }
    }
    return false;
}

cJSON *consumers_read(struct broker *broker, const char *outage, const struct prune_plan *plan)
{
    struct survey survey = {broker, outage, plan->hold_consumers};
    const cJSON *stream;
    cJSON *readings = cJSON_CreateArray();
    cJSON_ArrayForEach (stream, plan->streams)
        cJSON_AddItemToArray(readings, read_stream(&survey, stream));

    /* A named consumer that no stream has may be about to be created, so it holds every stream in use. */
    struct error absent = {0};
    error_set(&absent, ERROR_FAILED,
              "no stream has a consumer of this name; create it, or change hold_consumers");
    const cJSON *name;
    cJSON_ArrayForEach (name, survey.names) {
        if (strcmp(name->valuestring, "*") == 0 || is_listed(readings, name->valuestring))
            continue;
        int index = 0;
        cJSON_ArrayForEach (stream, plan->streams) {
            cJSON *reading = cJSON_GetArrayItem(readings, index++);
            if (json_bool(stream, "in_use"))
                add_problem(cJSON_GetObjectItem(reading, "consumers"), name->valuestring, &absent);
        }
    }
    return readings;
}
