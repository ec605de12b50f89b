#include "erasure.h"

#include "outboxd/base/clock.h"
#include "outboxd/base/json.h"
#include "outboxd/base/log.h"
#include "outboxd/base/memory.h"
#include "outboxd/format/slice.h"
#include "outboxd/nats/reader.h"
#include "outboxd/nats/removal.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    COPIES_STEP = 4096,
    NAME_BYTES_MAX = 255,
    KEY_BYTES_MAX = 8192, /* far above any key that fits an aggregate id */
    /* A replica that is not current and has been silent this long is away, and not just busy. */
    REPLICA_SILENCE_MS = 3000,
};

static struct target *find_target(const struct erasure *erasure, const char *name)
{
    for (size_t i = 0; i < erasure->target_count; i++) {
        if (strcmp(erasure->targets[i].name, name) == 0)
            return &erasure->targets[i];
    }
    return NULL;
}

static struct target *add_target(struct erasure *erasure, const char *name)
{
    erasure->targets =
        memory_resize(erasure->targets, (erasure->target_count + 1) * sizeof *erasure->targets);
    struct target *target = &erasure->targets[erasure->target_count++];
    *target = (struct target){.from_seq = 1};
    snprintf(target->name, sizeof target->name, "%s", name);
    return target;
}

static const cJSON *find_config(const cJSON *configs, const char *name)
{
    const cJSON *config;
    cJSON_ArrayForEach (config, configs) {
        if (strcmp(json_text(config, "name"), name) == 0)
            return config;
    }
    return NULL;
}

/* Adds the streams that copy from a target. The loop reaches those too, so it finds a mirror of a mirror. */
static void add_followers(struct erasure *erasure, const cJSON *configs)
{
    for (size_t i = 0; i < erasure->target_count; i++) {
        /* A mirror keeps its messages when its origin is deleted. */
        cJSON *deleted = cJSON_CreateObject();
        json_add_text(deleted, "name", erasure->targets[i].name);
        const cJSON *from = find_config(configs, erasure->targets[i].name);
        const cJSON *to;
        cJSON_ArrayForEach (to, configs) {
            const char *relation = removal_relation(to, from != NULL ? from : deleted);
            if (relation != NULL && find_target(erasure, json_text(to, "name")) == NULL) {
                struct target *target = add_target(erasure, json_text(to, "name"));
                snprintf(target->origin, sizeof target->origin, "%s %s", relation,
                         json_text(deleted, "name"));
            }
        }
        cJSON_Delete(deleted);
    }
}

static bool is_listed(const cJSON *ids, int id)
{
    const cJSON *item;
    cJSON_ArrayForEach (item, ids) {
        if (json_to_int(item) == id)
            return true;
    }
    return false;
}

void erasure_find_targets(struct erasure *erasure, const struct topology *topology, const cJSON *used)
{
    cJSON *configs =
        erasure->broker != NULL ? removal_list_streams(erasure->broker, &erasure->unlisted) : NULL;
    for (size_t i = 0; i < topology->stream_count; i++) {
        const struct topology_stream *stream = &topology->streams[i];
        const char *retention = json_text(find_config(configs, stream->name), "retention");
        /* One that was never sent to may be another's work queue, which is slow to search, and so is left
         * out. */
        if (stream->in_use || is_listed(used, stream->id) ||
            (retention != NULL && strcmp(retention, "limits") == 0)) {
            struct target *target = add_target(erasure, stream->name);
            target->id = stream->id;
            target->may_delete = true;
        }
    }
    for (const char *const *name = erasure->options->streams; *name != NULL; name++) {
        if (configs != NULL && find_config(configs, *name) == NULL)
            error_set(&erasure->unlisted, ERROR_FAILED, "--stream: there is no stream %s", *name);
        else if (find_target(erasure, *name) == NULL)
            add_target(erasure, *name)->may_delete = true;
    }
    add_followers(erasure, configs);
    cJSON_Delete(configs);
}

static bool is_name(const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        if ((unsigned char)text[i] < ' ')
            return false;
    }
    return length > 0 && length <= NAME_BYTES_MAX && text_is_utf8(text, length);
}

/* Adds the event's own type, which a marker has in its body. */
static void add_event_type(struct buffer *out, const struct stored_message *message, bool is_marker)
{
    struct buffer type = {0};
    const char *header = reader_header(message, "ce-type");
    cJSON *body = is_marker ? cJSON_ParseWithLength(message->data, message->length) : NULL;
    if (json_text(body, "event_type") != NULL)
        buffer_add_text(&type, json_text(body, "event_type"));
    else if (header != NULL)
        text_add_decoded(&type, header, strlen(header));
    const char *name = is_name(buffer_text(&type), type.length) ? buffer_text(&type) : "unknown";
    buffer_add_text(out, name);
    buffer_free(&type);
    cJSON_Delete(body);
}

/* Adds a deletion's body, or its marker's, with no member but `key`, which keeps every byte. */
static void add_key_body(struct buffer *out, const struct stored_message *message)
{
    struct slice inside, name, value;
    if (message->length == 0 ||
        !slice_enter((struct slice){message->data, message->data + message->length}, '{', &inside))
        return;
    while (slice_next(&inside, &name, &value) == SLICE_ITEM) {
        if (slice_is(name, "\"key\"") && value.end - value.start <= KEY_BYTES_MAX) {
            buffer_add_text(out, "{\"key\":");
            buffer_add(out, value.start, (size_t)(value.end - value.start));
            buffer_add_text(out, "}");
            return;
        }
    }
}

/* One search of all targets. */
struct search {
    struct erasure *erasure;
    struct buffer scratch, record;
    size_t taken[2]; /* with content, and markers */
    int64_t reported_ms;
};

/* Returns whether the message is the aggregate's. */
static bool take_message(struct search *search, size_t target, const struct stored_message *stored)
{
    struct erasure *erasure = search->erasure;
    struct record_message message = {.stream_seq = stored->stream_seq, .body = ""};
    struct record record;
    message.headers = reader_header_lines(stored, &search->scratch, &message.headers_length);
    buffer_clear(&search->record);
    if (record_add(&search->record, &message, &erasure->filter, &record) != RECORD_ADDED)
        return false;
    if (search->taken[record.is_marker]++ >= ROUND_MESSAGES) {
        erasure->overflowed |= !record.is_marker;
        return true;
    }
    if (erasure->copy_count % COPIES_STEP == 0)
        erasure->copies =
            memory_resize(erasure->copies, (erasure->copy_count + COPIES_STEP) * sizeof *erasure->copies);
    struct copy *copy = &erasure->copies[erasure->copy_count++];
    *copy = (struct copy){.target = target,
                          .stream = erasure->targets[target].id,
                          .stream_seq = stored->stream_seq,
                          .is_marker = record.is_marker};
    const char *source = reader_header(stored, "ce-source");
    if (source == NULL || !message_identify(reader_header, stored, source, &copy->identity))
        copy->identity = (struct message_identity){0};
    add_event_type(&copy->event_type, stored, record.is_marker);
    if (strcmp(copy->event_type.data, "deleted") == 0)
        add_key_body(&copy->key_body, stored);
    const struct envelope names = {.aggregate_type = erasure->scope.aggregate_type,
                                   .aggregate_id = erasure->scope.aggregate_id,
                                   .event_type = copy->event_type.data};
    message_add_subject_headers(&copy->subject_headers, erasure->subject, &names, stored->subject,
                                reader_header, stored);
    return true;
}

static bool read_target(struct search *search, size_t index, bool by_consumer, struct error *error)
{
    struct target *target = &search->erasure->targets[index];
    const struct reader_options options = {.stream = target->name,
                                           .start_seq = target->from_seq,
                                           .end_seq = target->last_seq,
                                           .headers_only = !search->erasure->needs_bodies,
                                           .fetch_only = !by_consumer,
                                           .from_leader = true};
    struct reader *reader = reader_open(search->erasure->broker, &options);
    struct stored_message message;
    enum reader_result result;
    int64_t first_seq = target->last_seq + 1;
    while ((result = reader_next(reader, 0, &message, error)) == READER_MESSAGE) {
        if (take_message(search, index, &message))
            first_seq = MIN_OF(first_seq, message.stream_seq);
        if (progress_is_due(&search->reported_ms))
            log_info("stream %s: searched up to sequence %" PRId64 " of %" PRId64, target->name,
                     message.stream_seq, target->last_seq);
    }
    reader_close(reader);
    if (result == READER_END)
        target->from_seq = first_seq;
    return result == READER_END;
}

static void check_replicas(const struct stream_info *info, struct error *behind)
{
    const cJSON *replica;
    cJSON_ArrayForEach (replica, json_member(json_member(info->json, "cluster"), "replicas")) {
        const char *name = json_text(replica, "name");
        if (json_bool(replica, "offline") ||
            (!json_bool(replica, "current") && json_int(replica, "active") / 1000000 > REPLICA_SILENCE_MS))
            error_set(behind, ERROR_UNAVAILABLE, "its replica on %s is away",
                      name != NULL ? name : "another node");
    }
}

static bool search_target(struct search *search, size_t index, struct error *error)
{
    struct erasure *erasure = search->erasure;
    struct target *target = &erasure->targets[index];
    struct stream_info info;
    struct error fault = {0};
    target->unread = target->behind = fault;
    if (!stream_describe(erasure->broker, target->name, &info, &fault)) {
        if (fault.api_code != API_STREAM_NOT_FOUND)
            target->unread = fault;
        target->from_seq = 1;
        return true;
    }
    /* A stream that has lost its end gives those sequences out again. */
    if (info.last_seq < target->last_seq)
        target->from_seq = 1;
    target->last_seq = info.last_seq;
    check_replicas(&info, &target->behind);
    /* Once messages are deleted, verify can no longer tell that the stream was full, so record it now. */
    int64_t ignored;
    bool noted = target->id == 0 || expiry_note(erasure->scope.store, target->id, &info, &ignored, error);
    if (noted && info.messages > 0 && target->from_seq <= target->last_seq &&
        !read_target(search, index, info.readable, &fault))
        target->unread = fault;
    stream_info_free(&info);
    return noted;
}

void erasure_clear_copies(struct erasure *erasure)
{
    for (size_t i = 0; i < erasure->copy_count; i++) {
        buffer_free(&erasure->copies[i].event_type);
        buffer_free(&erasure->copies[i].key_body);
        buffer_free(&erasure->copies[i].subject_headers);
    }
    erasure->copy_count = 0;
}

bool erasure_search(struct erasure *erasure, struct error *error)
{
    struct search search = {.erasure = erasure, .reported_ms = clock_now_ms()};
    bool succeeded = true;
    erasure_clear_copies(erasure);
    erasure->overflowed = false;
    for (size_t i = 0; i < erasure->target_count && succeeded; i++) {
        if (erasure->broker != NULL)
            succeeded = search_target(&search, i, error);
        else
            erasure->targets[i].unread = erasure->unlisted;
    }
    buffer_free(&search.scratch);
    buffer_free(&search.record);
    return succeeded;
}
