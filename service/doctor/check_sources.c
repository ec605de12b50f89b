/* Whether another outbox writes our subjects, as two environments on the defaults do. */
#include "checkup.h"

#include "outboxd/base/clock.h"
#include "outboxd/base/memory.h"
#include "outboxd/format/message.h"
#include "outboxd/nats/reader.h"

enum {
    LAST_MESSAGES = 1000,
    /* Without a consumer each message is a request, with its body. */
    LAST_FETCHED = 20,
};

#define RECENT_US INT64_C(86400000000)

static bool is_our_source(const struct checkup *checkup, const char *source)
{
    const cJSON *ours;
    cJSON_ArrayForEach (ours, checkup->sources) {
        if (cJSON_IsString(ours) && strcmp(ours->valuestring, source) == 0)
            return true;
    }
    return false;
}

static bool route_makes(const struct topology_route *route, const struct topology_stream *stream,
                        const char *subject)
{
    struct buffer filter = {0};
    doctor_add_subjects(&filter, route->subject, route->aggregate_type);
    bool makes = route->stream == stream && message_filter_covers(filter.data, subject);
    buffer_free(&filter);
    return makes;
}

static bool is_our_subject(const struct topology *topology, const struct topology_stream *stream,
                           const char *subject)
{
    bool ours = route_makes(&topology->fallback, stream, subject);
    for (size_t i = 0; i < topology->route_count && !ours; i++)
        ours = route_makes(&topology->routes[i], stream, subject);
    return ours;
}

/* Returns whether it has warned. */
static bool judge(struct checkup *checkup, const struct topology_stream *stream,
                  const struct stored_message *message)
{
    const char *header = reader_header(message, "ce-source");
    if (header == NULL || message->stored_us < clock_wall_us() - RECENT_US)
        return false;
    struct buffer source = {0}, shown = {0};
    text_add_decoded(&source, header, strlen(header));
    bool foreign = !is_our_source(checkup, buffer_text(&source)) &&
                   is_our_subject(checkup->topology, stream, message->subject);
    if (foreign) {
        text_add_printable(&shown, buffer_text(&source));
        checkup_warn(
            checkup, CHECK_SUBJECTS,
            "Unless that is meant, give each outbox a stream and subjects of its own: "
            "`outboxd config stream NAME` and `outboxd config subject TEMPLATE`.",
            "another source, %.255s, wrote to our subjects in stream %s within the last day (message "
            "%" PRId64 "), so consumers get its events among ours",
            buffer_text(&shown), stream->name, message->stream_seq);
    }
    buffer_free(&source);
    buffer_free(&shown);
    return foreign;
}

void check_sources(struct checkup *checkup, struct broker *broker, const struct topology_stream *stream,
                   const struct stream_info *info)
{
    if (checkup->sources == NULL || !info->readable || info->messages == 0)
        return;
    struct reader *reader = reader_open(
        broker, &(struct reader_options){.stream = stream->name,
                                         .start_seq = MAX_OF(1, info->last_seq - LAST_MESSAGES + 1),
                                         .end_seq = info->last_seq,
                                         .headers_only = true});
    struct stored_message message;
    /* The check of the read-back reports a stream that cannot be read. */
    struct error ignored = {0};
    for (int fetched = 0; fetched < LAST_FETCHED; fetched += reader_refusal(reader) != NULL) {
        if (reader_next(reader, 0, &message, &ignored) != READER_MESSAGE || judge(checkup, stream, &message))
            break;
    }
    reader_close(reader);
}
