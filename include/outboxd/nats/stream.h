/* JetStream streams: looking at one, creating one, and asking about single messages. All block. */
#pragma once

#include "outboxd/format/topology.h"
#include "outboxd/nats/broker.h"

/* JetStream's err_code values that callers act on. */
enum {
    API_CONSUMER_NOT_FOUND = 10014,
    API_NO_MESSAGE = 10037,
    API_STREAM_NOT_FOUND = 10059,
};

#define STREAM_NAME_SIZE 256
/* Marks the streams that outboxd has created. */
#define STREAM_DESCRIPTION "Events published by outboxd"

struct stream_info {
    int64_t first_seq;
    int64_t last_seq;
    int64_t messages;
    int64_t duplicate_window_ms;
    bool readable;         /* limits retention: reading it takes nothing away, and it keeps what it stored */
    bool compacted;        /* it keeps a limited number of messages per subject */
    int batch_price;       /* for relay_allow_batches; 0 unless batches_examine has raised it */
    const cJSON *subjects; /* in json */
    cJSON *json;           /* the whole reply */
};

/* On success, free the result with stream_info_free. */
bool stream_describe(struct broker *broker, const char *stream, struct stream_info *info,
                     struct error *error);
void stream_info_free(struct stream_info *info);
/* Whether the stream takes this subject, or every subject of this filter. */
bool stream_covers(const struct stream_info *info, const char *subject);

/* The stream that a message to this subject would reach, through any mapping, import or leaf node; empty
 * for none. It publishes an empty message that no stream stores, but that a plain subscriber sees. */
bool stream_find_taker(struct broker *broker, const char *subject, char stream[STREAM_NAME_SIZE],
                       struct error *error);

/* What to create, taken from a topology so that a task can outlive it. */
struct stream_spec {
    char name[STREAM_NAME_SIZE];
    char filter[260];
    char sample[512]; /* one subject of the template */
    int replicas;     /* 0 for auto */
    int64_t max_age_ms;
    int64_t max_bytes; /* 0 for no limit */
};

void stream_default_spec(const struct topology *topology, struct stream_spec *spec);
/* One subject of a route, with made-up names for the id and for a type that is NULL. */
void stream_add_sample_subject(struct buffer *out, const struct topology_route *route,
                               const char *aggregate_type, const char *event_type);
/* Succeeds too if someone else has just created it. An error names the setting that would help. */
bool stream_create(struct broker *broker, const struct stream_spec *spec, struct error *error);
/* Foresees what stream_create would do, as far as the account's limits tell, and creates nothing.
 * *replicas is 0 if it depends on whether JetStream is a cluster, and that cannot be seen from here. */
bool stream_plan(struct broker *broker, const struct stream_spec *spec, int *replicas, struct error *error);
/* The limits and the usage that apply to a stream with so many replicas, in an answer to INFO; or NULL. */
const cJSON *stream_tier(const cJSON *account, int replicas);

/* Reads the headers of the message at a sequence, on the stream's leader. *present is false for a hole.
 * `message_id` gets its Nats-Msg-Id, which is empty if it has none. It fails as a reader does. */
bool stream_get_id(struct broker *broker, const char *stream, int64_t seq, bool *present,
                   struct buffer *message_id, struct error *error);
/* The same, but cheaper on a cluster: any replica may confirm an id that starts as expected, or a hole
 * before a later message. */
bool stream_check_id(struct broker *broker, const char *stream, int64_t seq, const char *expected_prefix,
                     bool *present, struct buffer *message_id, struct error *error);

/* The sequence of a subject's last message on the stream's leader, or 0. For callers that read bodies anyway:
 * it fetches this one where that is safe, since a consumer for each subject would be slow. */
bool stream_find_last(struct broker *broker, const char *stream, const char *subject, int64_t *seq,
                      struct error *error);
