#include "consumer.h"

#include "connection.h"
#include "outboxd/base/clock.h"
#include "outboxd/base/json.h"
#include "outboxd/base/memory.h"
#include "outboxd/base/text.h"
#include "outboxd/nats/stream.h"
#include "terms.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    /* A consumer that a killed process leaves behind counts against max_consumers for this long. */
    IDLE_S = 60,
    IDLE_FOR_ONE_MESSAGE_S = 5,
    /* A cluster may place the consumer on a node that has just died, and then nothing answers. */
    IMPATIENT_MS = 700,
    DENIAL_KEPT_MS = 30000,
};

static cJSON *make_request(const struct reader_options *options, const char *name, const struct terms *terms)
{
    bool one =
        options->start_seq == READER_LAST || (options->end_seq > 0 && options->start_seq == options->end_seq);
    int64_t idle_ns = (one ? IDLE_FOR_ONE_MESSAGE_S : IDLE_S) * INT64_C(1000000000);
    cJSON *body = cJSON_CreateObject();
    json_add_text(body, "stream_name", options->stream);
    cJSON *config = cJSON_AddObjectToObject(body, "config");
    json_add_text(config, "name", name);
    json_add_text(config, "ack_policy", "none");
    json_add_int(config, "num_replicas", MAX_OF(terms->replicas, 1));
    json_add_int(config, "inactive_threshold",
                 terms->idle_ns > 0 ? MIN_OF(idle_ns, terms->idle_ns) : idle_ns);
    cJSON_AddTrueToObject(config, "mem_storage");
    cJSON_AddBoolToObject(config, "headers_only", options->headers_only);
    if (options->filter != NULL)
        json_add_text(config, "filter_subject", options->filter);
    if (options->start_seq == READER_LAST) {
        json_add_text(config, "deliver_policy", "last");
    } else if (options->start_seq > 0) {
        json_add_text(config, "deliver_policy", "by_start_sequence");
        json_add_int(config, "opt_start_seq", options->start_seq);
    } else if (options->start_time_us > 0) {
        char time[CLOCK_TIME_SIZE];
        clock_format_time(options->start_time_us, time);
        json_add_text(config, "deliver_policy", "by_start_time");
        json_add_text(config, "opt_start_time", time);
    }
    return body;
}

/* Whether the stream's own settings show another way to ask, after this refusal. */
static bool revise(struct broker *broker, const char *stream, struct terms *terms, struct error *error)
{
    int code = error->api_code;
    struct stream_info info;
    if ((code != API_NO_TIER && code != API_IDLE_TOO_LONG) || !stream_describe(broker, stream, &info, error))
        return false;
    const cJSON *config = json_member(info.json, "config");
    int replicas = code == API_NO_TIER ? (int)json_int(config, "num_replicas") : terms->replicas;
    int64_t idle_ns = json_int(json_member(config, "consumer_limits"), "inactive_threshold");
    stream_info_free(&info);
    if (replicas == terms->replicas && idle_ns == terms->idle_ns)
        return false;
    terms->replicas = replicas;
    terms->idle_ns = idle_ns;
    terms_store(broker, stream, terms);
    return true;
}

static void delete_within(struct broker *broker, const char *stream, const char *name, int64_t wait_ms)
{
    struct error ignored;
    cJSON_Delete(
        broker_request_within(broker, wait_ms, NULL, &ignored, "CONSUMER.DELETE.%s.%s", stream, name));
}

bool consumer_create(struct broker *broker, const struct reader_options *options, bool patient,
                     struct consumer *consumer, struct error *error)
{
    struct terms terms;
    terms_load(broker, options->stream, &terms);
    if (clock_now_ms() < terms.denied_until_ms) {
        *error = terms.denial;
        return false;
    }
    uint64_t chance;
    text_random(&chance, sizeof chance);
    snprintf(consumer->name, sizeof consumer->name, CONSUMER_PREFIX "%016" PRIx64, chance);
    cJSON *answer = NULL;
    /* One revision for the tier, and one for the threshold. */
    for (int revisions = 0; answer == NULL; revisions++) {
        answer = broker_request_within(broker, patient ? REQUEST_MS : IMPATIENT_MS,
                                       make_request(options, consumer->name, &terms), error,
                                       "CONSUMER.CREATE.%s.%s", options->stream, consumer->name);
        if (answer == NULL && (revisions == 2 || !revise(broker, options->stream, &terms, error)))
            break;
    }
    if (answer == NULL) {
        if (error->kind == ERROR_DENIED)
            consumer_note_denial(broker, options->stream, error);
        /* It may have been made all the same, and would take up room. */
        if (error->kind == ERROR_UNAVAILABLE && error->api_code == 0)
            delete_within(broker, options->stream, consumer->name, 0);
        return false;
    }
    const char *node = json_text(json_member(answer, "cluster"), "leader");
    snprintf(consumer->node, sizeof consumer->node, "%s", node != NULL ? node : "");
    consumer->version = greeting_version_in(json_member(answer, "config"));
    consumer->pending = json_int(answer, "num_pending");
    consumer->max_batch = json_int(json_member(answer, "config"), "max_batch");
    cJSON_Delete(answer);
    return true;
}

void consumer_delete(struct broker *broker, const char *stream, const struct consumer *consumer)
{
    delete_within(broker, stream, consumer->name, IMPATIENT_MS);
}

bool consumer_is_on_leader(struct broker *broker, const char *stream, const struct consumer *consumer,
                           bool *on_leader, struct error *error)
{
    *on_leader = consumer->node[0] == '\0';
    if (*on_leader)
        return true;
    struct stream_info info;
    if (!stream_describe(broker, stream, &info, error))
        return false;
    const char *leader = json_text(json_member(info.json, "cluster"), "leader");
    *on_leader = leader == NULL || strncmp(leader, consumer->node, sizeof consumer->node - 1) == 0;
    stream_info_free(&info);
    return true;
}

bool consumer_is_refused(const struct error *error)
{
    switch (error->api_code) {
    case API_NO_RESPONDER: /* an import or a leaf node may carry only a part of the API */
        return true;
    case API_STREAM_NOT_FOUND:
    case API_CLUSTER_UNAVAILABLE:
    case API_NOT_LEADER:
    case API_STREAM_OFFLINE:
        return false;
    default:
        return error->kind == ERROR_DENIED || error->kind == ERROR_FAILED;
    }
}

void consumer_note_denial(struct broker *broker, const char *stream, const struct error *denial)
{
    struct terms terms;
    terms_load(broker, stream, &terms);
    terms.denial = *denial;
    terms.denied_until_ms = clock_now_ms() + DENIAL_KEPT_MS;
    terms_store(broker, stream, &terms);
}
