#include "outboxd/nats/whereabouts.h"

#include "outboxd/base/clock.h"
#include "outboxd/base/json.h"
#include "outboxd/base/memory.h"
#include "outboxd/base/text.h"
#include "outboxd/format/message.h"
#include "outboxd/nats/reader.h"
#include "outboxd/nats/stream.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    CONSUMERS_MAX = 1024,
    NOTE_SIZE = 600
};

/* What was read of one stream. An aggregate's events are nearly always in the same. */
struct survey {
    struct broker *broker;
    struct error outage;
    char stream[STREAM_NAME_SIZE];
    struct error stream_problem;
    struct stream_info info;
    struct error consumers_problem;
    cJSON *consumers;
};

/* One event's message. */
struct copy {
    int64_t seq;
    bool present;
    const char *subject; /* NULL if it cannot be told */
    int64_t stored_us;
    const cJSON *missed_by;
};

static void note_failure(struct survey *survey, const struct error *error)
{
    if (error->kind == ERROR_UNAVAILABLE)
        survey->outage = *error;
}

static void list_consumers(struct survey *survey)
{
    struct error *error = &survey->consumers_problem;
    survey->consumers = cJSON_CreateArray();
    for (int64_t offset = 0, total = 1; offset < total && error->kind == ERROR_NONE;) {
        cJSON *body = cJSON_CreateObject();
        json_add_int(body, "offset", offset);
        cJSON *page = broker_request(survey->broker, body, error, "CONSUMER.LIST.%s", survey->stream);
        if (page == NULL)
            return;
        total = json_int(page, "total");
        int listed = cJSON_GetArraySize(json_member(page, "consumers"));
        const cJSON *info;
        cJSON_ArrayForEach (info, json_member(page, "consumers")) {
            const char *name = json_text(json_member(info, "config"), "durable_name");
            if (name != NULL && *name != '\0')
                cJSON_AddItemToArray(survey->consumers, cJSON_Duplicate(info, true));
        }
        offset += listed;
        if (cJSON_GetArraySize(json_member(page, "missing")) > 0 ||
            (offset < total && (listed == 0 || offset >= CONSUMERS_MAX)))
            error_set(error, ERROR_FAILED, "only %" PRId64 " of %" PRId64 " were read", offset, total);
        cJSON_Delete(page);
    }
}

static void forget_stream(struct survey *survey)
{
    stream_info_free(&survey->info);
    cJSON_Delete(survey->consumers);
    *survey = (struct survey){.broker = survey->broker, .outage = survey->outage};
}

static void read_stream(struct survey *survey, const char *stream)
{
    if (strcmp(survey->stream, stream) == 0)
        return;
    forget_stream(survey);
    snprintf(survey->stream, sizeof survey->stream, "%s", stream);
    if (survey->outage.kind != ERROR_NONE)
        survey->stream_problem = survey->outage;
    else if (stream_describe(survey->broker, stream, &survey->info, &survey->stream_problem))
        list_consumers(survey);
    note_failure(survey, &survey->stream_problem);
    note_failure(survey, &survey->consumers_problem);
}

static bool takes(const cJSON *config, const char *subject)
{
    const char *one = json_text(config, "filter_subject");
    const cJSON *several = json_member(config, "filter_subjects");
    const cJSON *filter;
    if (one != NULL && *one != '\0')
        return message_filter_covers(one, subject);
    cJSON_ArrayForEach (filter, several) {
        if (cJSON_IsString(filter) && message_filter_covers(filter->valuestring, subject))
            return true;
    }
    return cJSON_GetArraySize(several) == 0;
}

/* Whether the consumer's deliver policy began after the message. RFC 3339 times in UTC sort as text. */
static bool began_after(const cJSON *info, const struct copy *copy)
{
    const cJSON *config = json_member(info, "config");
    const char *policy = json_text(config, "deliver_policy");
    const char *start = policy == NULL                         ? NULL
                        : strcmp(policy, "new") == 0           ? json_text(info, "created")
                        : strcmp(policy, "by_start_time") == 0 ? json_text(config, "opt_start_time")
                                                               : NULL;
    char stored[CLOCK_TIME_SIZE];
    clock_format_time(copy->stored_us, stored);
    return json_int(config, "opt_start_seq") > copy->seq ||
           (start != NULL && copy->present && strchr(start, 'Z') != NULL &&
            strncmp(stored, start, strlen(stored) - 1) < 0);
}

/* Returns the consumer's state, and writes what it means. */
static const char *judge(const cJSON *info, const struct copy *copy, char note[NOTE_SIZE])
{
    const cJSON *config = json_member(info, "config");
    const cJSON *cluster = json_member(info, "cluster");
    const char *policy = json_text(config, "deliver_policy");
    int64_t delivered = json_int(json_member(info, "delivered"), "stream_seq");
    int64_t unacknowledged = json_int(info, "num_ack_pending");
    int64_t floor = unacknowledged > 0 ? json_int(json_member(info, "ack_floor"), "stream_seq") : delivered;
    const char *state = "passed";
    const char *meaning = "acknowledged";
    if (cluster != NULL && (json_text(cluster, "leader") == NULL || *json_text(cluster, "leader") == '\0'))
        state = "unknown", meaning = "it has no leader";
    else if (copy->subject != NULL && !takes(config, copy->subject))
        state = "filtered", meaning = "its filter leaves this subject out";
    else if (began_after(info, copy))
        state = "began_later", meaning = "it begins after this message";
    else if (json_text(copy->missed_by, json_text(config, "durable_name")) != NULL)
        state = "missed",
        meaning = "this or an earlier message left the stream, or used up max_deliver, unread";
    else if (copy->seq > delivered && !copy->present)
        state = "missed", meaning = "the message left the stream before it got there";
    else if (copy->seq > delivered)
        state = "behind";
    else if (copy->seq > floor)
        state = "delivered", meaning = "delivered; this or an earlier message is not acknowledged yet";
    else if (!copy->present)
        meaning = "acknowledged, unless the message left the stream first";
    else if (json_int(config, "max_deliver") > 0)
        meaning = "acknowledged, or given up after max_deliver";
    else if (policy != NULL && text_starts_with(policy, "last"))
        meaning = "acknowledged, unless it began after this message";
    snprintf(note, NOTE_SIZE, "%s", meaning);
    if (strcmp(state, "behind") == 0)
        snprintf(note, NOTE_SIZE, "it has %" PRId64 " to read in all%s", json_int(info, "num_pending"),
                 unacknowledged > 0 && unacknowledged == json_int(config, "max_ack_pending")
                     ? ", and is held at max_ack_pending"
                 : json_int(info, "num_waiting") == 0 && !json_bool(info, "push_bound")
                     ? ", and nobody is reading it"
                     : "");
    return state;
}

static void add_command(cJSON *event, const char *command)
{
    cJSON *commands = cJSON_GetObjectItem(event, "commands");
    const cJSON *known;
    cJSON_ArrayForEach (known, commands) {
        if (strcmp(known->valuestring, command) == 0)
            return;
    }
    cJSON_AddItemToArray(commands, cJSON_CreateString(command));
}

static cJSON *describe_consumers(const struct survey *survey, const struct copy *copy, cJSON *event)
{
    cJSON *list = cJSON_CreateArray();
    const cJSON *info;
    cJSON_ArrayForEach (info, survey->consumers) {
        char note[NOTE_SIZE];
        const char *name = json_text(json_member(info, "config"), "durable_name");
        const char *state = judge(info, copy, note);
        cJSON *entry = cJSON_CreateObject();
        json_add_text(entry, "name", name);
        json_add_text(entry, "state", state);
        json_add_text(entry, "note", note);
        cJSON_AddItemToArray(list, entry);
        const char *catch_up = json_text(copy->missed_by, name);
        if (strcmp(state, "missed") == 0 || strcmp(state, "began_later") == 0)
            add_command(event, catch_up != NULL ? catch_up : json_text(event, "replay"));
    }
    return list;
}

static bool is_event(const struct stored_message *message, const char *event_id)
{
    const char *id = reader_header(message, "Nats-Msg-Id");
    return id != NULL && text_starts_with(id, event_id);
}

/* Returns where the message is, in words; NULL with the error if that cannot be told. */
static const char *find_copy(const struct survey *survey, const cJSON *event, struct copy *copy,
                             struct buffer *subject, struct error *error)
{
    const struct stream_info *info = &survey->info;
    const char *expected = json_text(event, "subject");
    if (json_member(json_member(info->json, "config"), "subject_transform") == NULL &&
        stream_covers(info, expected))
        copy->subject = expected;
    if (copy->seq > info->last_seq)
        return "the stream ends before that: it has lost data, or this is another NATS system";
    const struct reader_options options = {.stream = survey->stream,
                                           .start_seq = copy->seq,
                                           .end_seq = copy->seq,
                                           .headers_only = true,
                                           .fetch_only = !info->readable,
                                           .from_leader = true};
    struct reader *reader = reader_open(survey->broker, &options);
    struct stored_message message;
    enum reader_result result =
        copy->seq < info->first_seq ? READER_END : reader_next(reader, 0, &message, error);
    copy->present = result == READER_MESSAGE && is_event(&message, json_text(event, "event_id"));
    if (copy->present) {
        buffer_add_text(subject, message.subject);
        copy->subject = subject->data;
        copy->stored_us = message.stored_us;
    }
    reader_close(reader);
    return result == READER_FAILED ? NULL
           : copy->present         ? "it is there"
           : result == READER_MESSAGE
               ? "another message is there: the stream has lost data, or this is another NATS system"
           : !info->readable ? "it has left the stream, which keeps a message only until it is consumed"
           : copy->seq < info->first_seq ? "it has left the stream, by the stream's limits or a purge"
           : info->compacted             ? "a later message on its subject has replaced it, or it was deleted"
                                         : "it was deleted from the stream";
}

static void add_to_event(struct survey *survey, cJSON *event)
{
    struct copy copy = {.seq = json_int(event, "stream_seq"), .missed_by = json_member(event, "missed_by")};
    struct buffer subject = {0};
    struct buffer words = {0};
    const char *place = NULL;
    if (copy.seq > 0) {
        read_stream(survey, json_text(event, "stream"));
        struct error error =
            survey->stream_problem.kind != ERROR_NONE ? survey->stream_problem : survey->outage;
        if (error.kind == ERROR_NONE)
            place = find_copy(survey, event, &copy, &subject, &error);
        else if (error.api_code == API_STREAM_NOT_FOUND)
            place = "the stream does not exist: it was deleted, or this is another NATS system";
        note_failure(survey, &error);
        buffer_printf(&words, place != NULL ? "%s" : "NATS could not confirm that: %s",
                      place != NULL ? place : error.text);
        if (place != NULL && survey->consumers_problem.kind != ERROR_NONE)
            buffer_printf(&words, "; its consumers are not all known: %s", survey->consumers_problem.text);
    }
    bool listed =
        place != NULL && (survey->consumers_problem.kind == ERROR_NONE || survey->consumers->child != NULL);
    cJSON_AddItemToObject(event, "in_stream",
                          place != NULL ? cJSON_CreateBool(copy.present) : cJSON_CreateNull());
    json_add_text(event, "whereabouts", words.data);
    cJSON_AddItemToObject(event, "consumers",
                          listed ? describe_consumers(survey, &copy, event) : cJSON_CreateNull());
    if (place != NULL && !copy.present && json_text(event, "cause") == NULL && survey->info.readable &&
        !survey->info.compacted && cJSON_GetArraySize(json_member(event, "commands")) == 0)
        add_command(event, json_text(event, "replay"));
    /* A subject can hold a header's value. */
    cJSON_DeleteItemFromObject(event, "subject");
    cJSON_DeleteItemFromObject(event, "missed_by");
    cJSON_DeleteItemFromObject(event, "replay");
    buffer_free(&subject);
    buffer_free(&words);
}

void whereabouts_add(struct broker *broker, const char *outage, cJSON *explanation)
{
    struct survey survey = {.broker = broker};
    if (broker == NULL)
        error_set(&survey.outage, ERROR_UNAVAILABLE, "%s", outage);
    cJSON *event;
    cJSON_ArrayForEach (event, json_member(explanation, "events"))
        add_to_event(&survey, event);
    forget_stream(&survey);
}
