/* Creating the default stream within the account's limits, and foreseeing how that will go. */
#include "outboxd/nats/stream.h"

#include "connection.h"
#include "outboxd/base/json.h"
#include "outboxd/base/memory.h"
#include "outboxd/format/message.h"
#include "outboxd/nats/batches.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    API_NO_PEERS = 10005,
    API_INSUFFICIENT_RESOURCES = 10023,
    API_INVALID_JSON = 10025,
    API_TOO_MANY_STREAMS = 10027,
    API_NO_STORAGE = 10047,
    API_NAME_MISMATCH = 10056,
    API_NAME_IN_USE = 10058,
    API_SUBJECTS_OVERLAP = 10065,
    API_NOT_CLUSTERED = 10074,
    API_MAX_BYTES_REQUIRED = 10113,
    API_MAX_BYTES_TOO_HIGH = 10122,
};

void stream_add_sample_subject(struct buffer *out, const struct topology_route *route,
                               const char *aggregate_type, const char *event_type)
{
    static const char word[] = "outboxd-probe";
    message_add_subject(out, route->subject,
                        &(struct envelope){.aggregate_type = aggregate_type != NULL ? aggregate_type : word,
                                           .aggregate_id = word,
                                           .event_type = event_type != NULL ? event_type : word});
}

void stream_default_spec(const struct topology *topology, struct stream_spec *spec)
{
    struct buffer text = {0};
    message_add_filter(&text, topology->fallback.subject, NULL);
    snprintf(spec->filter, sizeof spec->filter, "%s", buffer_text(&text));
    buffer_clear(&text);
    stream_add_sample_subject(&text, &topology->fallback, NULL, NULL);
    snprintf(spec->sample, sizeof spec->sample, "%s", buffer_text(&text));
    buffer_free(&text);
    snprintf(spec->name, sizeof spec->name, "%s", topology->fallback.stream->name);
    spec->replicas = topology->stream_replicas;
    spec->max_age_ms = topology->stream_max_age_ms;
    spec->max_bytes = topology->stream_max_bytes;
}

static const char *remedy(int api_code)
{
    switch (api_code) {
    case API_MAX_BYTES_REQUIRED:
        return " (give it a size with `outboxd config stream_max_bytes SIZE`)";
    case API_MAX_BYTES_TOO_HIGH:
    case API_NO_STORAGE:
        return " (set stream_max_bytes to what the account and the server have room for on disk)";
    case API_NO_TIER:
        return " (set stream_replicas to a number for which the account has a tier)";
    case API_NOT_CLUSTERED:
    case API_NO_PEERS:
    case API_INSUFFICIENT_RESOURCES:
        return " (set stream_replicas to the number of nodes that have room for it)";
    case API_TOO_MANY_STREAMS:
        return " (name a stream that exists with `outboxd config stream NAME`)";
    case API_SUBJECTS_OVERLAP:
        return " (name that stream with `outboxd config stream NAME`, or change the setting subject)";
    default:
        return "";
    }
}

static bool explain(const struct stream_spec *spec, struct error *error)
{
    return error_wrap(error, "cannot create stream %s on %s%s", spec->name, spec->filter,
                      remedy(error->api_code));
}

/* The replicas of nats-server 2.9 can come to differ. The server that we are connected to may be a leaf node
 * of another version, so JetStream itself is asked, by a request that none can carry out: 2.9 does not know
 * the member, and misses the name; later ones stop at the member's value. */
static bool may_replicate(struct broker *broker, const struct stream_spec *spec, bool *may,
                          struct error *error)
{
    cJSON *body = cJSON_CreateObject();
    json_add_text(body, "compression", "outboxd asks for the version");
    cJSON *answer = broker_request(broker, body, error, "STREAM.CREATE.%s", spec->name);
    bool answered =
        answer != NULL || error->api_code == API_INVALID_JSON || error->api_code == API_NAME_MISMATCH;
    *may = answer == NULL && error->api_code == API_INVALID_JSON;
    cJSON_Delete(answer);
    return answered;
}

/* With accounts or domains, our subjects may lead to a stream that this API does not show. A second stream
 * here would then store every event too, and its acknowledgements could not be told from the other's. */
static bool check_not_taken(struct broker *broker, const struct stream_spec *spec, bool *exists,
                            struct error *error)
{
    struct greeting greeting;
    struct error ignored;
    struct stream_info info;
    char taker[STREAM_NAME_SIZE];
    *exists = false;
    if (!greeting_read(broker, &greeting, &ignored) ||
        !(greeting.wants_login || greeting.domain[0] != '\0') ||
        !stream_find_taker(broker, spec->sample, taker, &ignored) || taker[0] == '\0')
        return true;
    if (stream_describe(broker, taker, &info, error)) {
        stream_info_free(&info);
        *exists = strcmp(taker, spec->name) == 0;
    } else if (error->api_code == API_STREAM_NOT_FOUND) {
        return error_set(error, ERROR_FAILED,
                         "stream %s of another account or domain takes these subjects. Reach its API with "
                         "--nats-api-prefix or --nats-domain",
                         taker);
    } else if (error->kind != ERROR_DENIED) {
        return false;
    }
    if (*exists)
        return true;
    error_set(error, ERROR_FAILED, "stream %s takes these subjects", taker);
    error->api_code = API_SUBJECTS_OVERLAP;
    return false;
}

/* Through a domain or an import, the greeting is not that of JetStream's server. */
static bool read_own_greeting(struct broker *broker, struct greeting *greeting)
{
    struct error ignored;
    return broker->config->domain == NULL && broker->config->api_prefix == NULL &&
           greeting_read(broker, greeting, &ignored);
}

static bool is_alone(const struct greeting *greeting)
{
    return greeting->cluster[0] == '\0' || strcmp(greeting->cluster, greeting->server) == 0;
}

static cJSON *make_config(const struct stream_spec *spec, int replicas, bool atomic)
{
    cJSON *config = cJSON_CreateObject();
    json_add_text(config, "name", spec->name);
    json_add_text(config, "description", STREAM_DESCRIPTION);
    cJSON_AddItemToArray(cJSON_AddArrayToObject(config, "subjects"), cJSON_CreateString(spec->filter));
    json_add_text(config, "retention", "limits");
    json_add_text(config, "storage", "file");
    json_add_int(config, "num_replicas", replicas);
    json_add_int(config, "max_age", spec->max_age_ms * 1000000);
    if (spec->max_bytes > 0) {
        json_add_int(config, "max_bytes", spec->max_bytes);
        json_add_text(config, "discard", "new");
    }
    if (atomic)
        cJSON_AddTrueToObject(config, "allow_atomic");
    return config;
}

/* A server that does not know the option may refuse to hold the stream, and a cluster chooses the servers.
 * So it is turned on only after they are known. If that fails, events go singly. */
static void allow_batches(struct broker *broker, const struct stream_spec *spec, int replicas)
{
    struct stream_info info;
    struct error ignored;
    if (stream_describe(broker, spec->name, &info, &ignored) &&
        batches_suit_servers(broker, spec->name, &info, true))
        cJSON_Delete(broker_request(broker, make_config(spec, replicas, true), &ignored, "STREAM.UPDATE.%s",
                                    spec->name));
    stream_info_free(&info);
}

static bool create(struct broker *broker, const struct stream_spec *spec, int replicas, struct error *error)
{
    struct greeting greeting;
    bool atomic = read_own_greeting(broker, &greeting) && is_alone(&greeting) && greeting.has_jetstream &&
                  batches_suit_version(greeting.version);
    cJSON *answer =
        broker_request(broker, make_config(spec, replicas, atomic), error, "STREAM.CREATE.%s", spec->name);
    bool created = answer != NULL || error->api_code == API_NAME_IN_USE;
    if (!atomic && batches_suit_version(greeting_version_in(json_member(answer, "config"))))
        allow_batches(broker, spec, replicas);
    cJSON_Delete(answer);
    return created;
}

/* A node that is down is no reason for fewer replicas: only a lone server or the account's tiers are. */
static bool create_with_auto_replicas(struct broker *broker, const struct stream_spec *spec,
                                      struct error *error)
{
    bool replicate;
    if (!may_replicate(broker, spec, &replicate, error))
        return false;
    if (replicate && create(broker, spec, 3, error))
        return true;
    return (!replicate || error->api_code == API_NOT_CLUSTERED || error->api_code == API_NO_TIER) &&
           create(broker, spec, 1, error);
}

bool stream_create(struct broker *broker, const struct stream_spec *spec, struct error *error)
{
    bool exists;
    return (check_not_taken(broker, spec, &exists, error) &&
            (exists || (spec->replicas > 0 ? create(broker, spec, spec->replicas, error)
                                           : create_with_auto_replicas(broker, spec, error)))) ||
           explain(spec, error);
}

const cJSON *stream_tier(const cJSON *account, int replicas)
{
    char name[16];
    snprintf(name, sizeof name, "R%d", replicas);
    const cJSON *tiers = json_member(account, "tiers");
    return tiers != NULL ? json_member(tiers, name) : account;
}

static bool foresee(struct error *error, int api_code, const char *text, int64_t number)
{
    if (number >= 0)
        error_set(error, ERROR_FAILED, "%s %" PRId64, text, number);
    else
        error_set(error, ERROR_FAILED, "%s", text);
    error->api_code = api_code;
    return false;
}

/* nats-server 2.10.27 adds -1 for each stream without max_bytes, so its unsigned sum can wrap around. */
static int64_t reserved_bytes(const cJSON *tier)
{
    bool wrapped = cJSON_GetNumberValue(json_member(tier, "reserved_storage")) >= (double)INT64_MAX;
    return wrapped ? 0 : json_int(tier, "reserved_storage");
}

static bool check_tier(const cJSON *account, const struct stream_spec *spec, int replicas,
                       struct error *error)
{
    const cJSON *tier = stream_tier(account, replicas);
    const cJSON *limits = json_member(tier, "limits");
    int64_t streams = json_int(limits, "max_streams");
    int64_t stream_bytes = json_int(limits, "storage_max_stream_bytes");
    int64_t storage = json_int(limits, "max_storage");
    /* Outside tiers, each replica counts. */
    int64_t needed = MAX_OF(spec->max_bytes, 1) * (tier == account ? replicas : 1);
    if (tier == NULL)
        return foresee(error, API_NO_TIER, "the account has no tier for a replica count of", replicas);
    if (json_bool(limits, "max_bytes_required") && spec->max_bytes == 0)
        return foresee(error, API_MAX_BYTES_REQUIRED, "the account requires max_bytes", -1);
    if (stream_bytes > 0 && spec->max_bytes > stream_bytes)
        return foresee(error, API_MAX_BYTES_TOO_HIGH, "the account's limit on a stream's bytes is",
                       stream_bytes);
    if (storage >= 0 && needed > storage - reserved_bytes(tier))
        return foresee(error, API_NO_STORAGE, "the account's unreserved bytes on disk are",
                       MAX_OF(0, storage - reserved_bytes(tier)));
    return streams <= 0 || json_int(tier, "streams") < streams ||
           foresee(error, API_TOO_MANY_STREAMS, "the account has reached its max_streams of", streams);
}

static bool check_overlap(struct broker *broker, const struct stream_spec *spec, struct error *error)
{
    cJSON *body = cJSON_CreateObject();
    json_add_text(body, "subject", spec->filter);
    cJSON *answer = broker_request(broker, body, error, "STREAM.NAMES");
    const char *other = cJSON_GetStringValue(cJSON_GetArrayItem(json_member(answer, "streams"), 0));
    bool fine = other == NULL || strcmp(other, spec->name) == 0;
    if (!fine) {
        error_set(error, ERROR_FAILED, "stream %s takes some of these subjects", other);
        error->api_code = API_SUBJECTS_OVERLAP;
    }
    cJSON_Delete(answer);
    return fine;
}

bool stream_plan(struct broker *broker, const struct stream_spec *spec, int *replicas, struct error *error)
{
    bool exists, replicate;
    if (!may_replicate(broker, spec, &replicate, error) || !check_overlap(broker, spec, error) ||
        !check_not_taken(broker, spec, &exists, error))
        return explain(spec, error);
    struct greeting greeting;
    bool known = read_own_greeting(broker, &greeting);
    bool alone = known && is_alone(&greeting);
    cJSON *account = broker_request(broker, NULL, error, "INFO");
    bool three = replicate && !alone && (account == NULL || stream_tier(account, 3) != NULL);
    *replicas = spec->replicas > 0 ? spec->replicas : three ? 3 : 1;
    /* If it is not known whether there is a cluster, only what would stop one replica too is certain. */
    bool unsure = spec->replicas == 0 && three && !known;
    bool fine = alone && *replicas > 1
                    ? foresee(error, API_NOT_CLUSTERED, "the server is not in a cluster", -1)
                    : account == NULL || check_tier(account, spec, *replicas, error) ||
                          (unsure && stream_tier(account, 1) != NULL && check_tier(account, spec, 1, error));
    *replicas = unsure ? 0 : *replicas;
    cJSON_Delete(account);
    return fine || explain(spec, error);
}
