#include "outboxd/nats/stream.h"

#include "connection.h"
#include "fetch.h"
#include "outboxd/base/json.h"
#include "outboxd/format/message.h"
#include "outboxd/nats/reader.h"

#include <stdio.h>

bool stream_describe(struct broker *broker, const char *stream, struct stream_info *info, struct error *error)
{
    *info = (struct stream_info){.json = broker_request(broker, NULL, error, "STREAM.INFO.%s", stream)};
    if (info->json == NULL)
        return error_wrap(error, "stream %s", stream);
    const cJSON *config = json_member(info->json, "config");
    const cJSON *state = json_member(info->json, "state");
    const cJSON *cluster = json_member(info->json, "cluster");
    const char *leader = json_text(cluster, "leader");
    /* A replica answers for a stream that has no leader, and may be behind. */
    if (json_int(config, "num_replicas") > 1 && (leader == NULL || *leader == '\0')) {
        stream_info_free(info);
        return error_set(error, ERROR_UNAVAILABLE, "stream %s has no leader", stream);
    }
    const char *retention = json_text(config, "retention");
    info->first_seq = json_int(state, "first_seq");
    info->last_seq = json_int(state, "last_seq");
    info->messages = json_int(state, "messages");
    info->duplicate_window_ms = json_int(config, "duplicate_window") / 1000000;
    info->subjects = json_member(config, "subjects");
    info->readable = retention != NULL && strcmp(retention, "limits") == 0;
    info->compacted = json_int(config, "max_msgs_per_subject") > 0;
    return true;
}

void stream_info_free(struct stream_info *info)
{
    cJSON_Delete(info->json);
    info->json = NULL;
}

bool stream_covers(const struct stream_info *info, const char *subject)
{
    const cJSON *subjects = info->json != NULL ? info->subjects : NULL;
    const cJSON *filter;
    cJSON_ArrayForEach (filter, subjects) {
        if (cJSON_IsString(filter) && message_filter_covers(filter->valuestring, subject))
            return true;
    }
    return false;
}

bool stream_find_taker(struct broker *broker, const char *subject, char stream[STREAM_NAME_SIZE],
                       struct error *error)
{
    stream[0] = '\0';
    natsMsg *answer = broker_exchange(broker, subject, PROBE_HEADER, PROBE_VALUE, "", REQUEST_MS, error);
    /* A subscriber that is no stream turns the server's word that nothing listens into silence. */
    if (answer == NULL)
        return error->kind == ERROR_UNAVAILABLE && !natsConnection_IsClosed(broker->connection);
    cJSON *json = cJSON_ParseWithLength(natsMsg_GetData(answer), (size_t)natsMsg_GetDataLength(answer));
    if (json_text(json, "stream") != NULL)
        snprintf(stream, STREAM_NAME_SIZE, "%s", json_text(json, "stream"));
    cJSON_Delete(json);
    natsMsg_Destroy(answer);
    return true;
}

static bool read_id(struct broker *broker, const char *stream, int64_t seq, bool from_leader, bool *present,
                    struct buffer *message_id, struct error *error)
{
    const struct reader_options options = {
        .stream = stream, .start_seq = seq, .end_seq = seq, .headers_only = true, .from_leader = from_leader};
    struct reader *reader = reader_open(broker, &options);
    struct stored_message message;
    enum reader_result result = reader_next(reader, 0, &message, error);
    *present = result == READER_MESSAGE;
    const char *id = *present ? reader_header(&message, "Nats-Msg-Id") : NULL;
    buffer_clear(message_id);
    buffer_add_text(message_id, id != NULL ? id : "");
    reader_close(reader);
    return result != READER_FAILED;
}

bool stream_get_id(struct broker *broker, const char *stream, int64_t seq, bool *present,
                   struct buffer *message_id, struct error *error)
{
    return read_id(broker, stream, seq, true, present, message_id, error);
}

bool stream_check_id(struct broker *broker, const char *stream, int64_t seq, const char *expected_prefix,
                     bool *present, struct buffer *message_id, struct error *error)
{
    /* A replica that is behind lacks messages, but has none that the leader did not store. */
    return read_id(broker, stream, seq, false, present, message_id, error) &&
           (!*present || text_starts_with(buffer_text(message_id), expected_prefix) ||
            stream_get_id(broker, stream, seq, present, message_id, error));
}

bool stream_find_last(struct broker *broker, const char *stream, const char *subject, int64_t *seq,
                      struct error *error)
{
    struct fetcher fetcher = {.broker = broker, .stream = stream};
    struct stored_message message = {0};
    bool asked =
        fetcher_look(&fetcher, error) && fetcher_get(&fetcher, READER_LAST, subject, true, &message, error);
    *seq = message.stream_seq;
    reader_free_fetched(&message);
    if (asked || error->kind != ERROR_DENIED)
        return asked;
    struct reader *reader = reader_open(broker, &(struct reader_options){.stream = stream,
                                                                         .filter = subject,
                                                                         .start_seq = READER_LAST,
                                                                         .end_seq = INT64_MAX - 1,
                                                                         .headers_only = true,
                                                                         .from_leader = true});
    enum reader_result result = reader_next(reader, 0, &message, error);
    *seq = result == READER_MESSAGE ? message.stream_seq : 0;
    reader_close(reader);
    return result != READER_FAILED;
}
