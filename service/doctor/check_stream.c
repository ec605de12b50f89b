/* The checks of one stream that events are sent to. */
#include "checkup.h"

#include "outboxd/base/memory.h"
#include "outboxd/nats/batches.h"
#include "outboxd/nats/reader.h"

#include <stdio.h>

enum {
    SHORT_WINDOW_MS = 30000,
    SHORT_AGE_MS = 3600000,
    /* A replica answers its leader every second. One that died is not marked offline, so go by its silence.
     */
    SILENT_REPLICA_MS = 3000,
};

struct examined {
    struct checkup *checkup;
    struct broker *broker;
    const struct topology_stream *stream;
    const char *name;
    struct stream_info info;
    const cJSON *config;
    cJSON *account;             /* the answer to INFO, or NULL */
    bool subject_per_aggregate; /* in every route to it */
    bool mapped;                /* the server maps some route's subjects into it */
    int findings_before;
};

static bool config_is(const struct examined *it, const char *name, const char *value)
{
    return strcmp(status_text(it->config, name), value) == 0;
}

static int findings(const struct examined *it)
{
    return it->checkup->warnings + it->checkup->problems;
}

/* A client cannot read the server's mappings, so it tries samples of a route's subjects. */
struct samples {
    int mapped;
    int missed;
};

static void try_sample(const struct examined *it, const struct topology_route *route,
                       const char *aggregate_type, const char *event_type, struct samples *samples)
{
    struct buffer subject = {0};
    struct error ignored;
    char taker[STREAM_NAME_SIZE];
    stream_add_sample_subject(&subject, route, aggregate_type, event_type);
    if (!stream_covers(&it->info, subject.data)) {
        bool mapped =
            stream_find_taker(it->broker, subject.data, taker, &ignored) && strcmp(taker, it->name) == 0;
        samples->mapped += mapped;
        samples->missed += !mapped;
    }
    buffer_free(&subject);
}

/* One sample has made-up types, and the others those of recent events. */
static struct samples try_samples(const struct examined *it, const struct topology_route *route)
{
    struct samples samples = {0};
    try_sample(it, route, route->aggregate_type, NULL, &samples);
    const cJSON *types;
    cJSON_ArrayForEach (types, it->checkup->recent_types) {
        const char *aggregate_type = status_text(types, "aggregate_type");
        if (topology_route(it->checkup->topology, aggregate_type) == route)
            try_sample(it, route, aggregate_type, status_text(types, "event_type"), &samples);
    }
    return samples;
}

static void check_route(struct examined *it, const struct topology_route *route)
{
    if (route->stream != it->stream)
        return;
    it->subject_per_aggregate = it->subject_per_aggregate && strstr(route->subject, "{aggregate_id}") != NULL;
    struct buffer ours = {0}, remedy = {0};
    doctor_add_subjects(&ours, route->subject, route->aggregate_type);
    bool overlaps = false;
    const cJSON *theirs;
    cJSON_ArrayForEach (theirs, json_member(it->config, "subjects"))
        overlaps =
            overlaps || (cJSON_IsString(theirs) && doctor_filters_overlap(theirs->valuestring, ours.data));
    buffer_printf(&remedy, "Add %s to the stream's subjects, or change %s.", ours.data,
                  route->aggregate_type == NULL ? "the template with `outboxd config subject`"
                                                : "the route with outbox.route");
    bool covered = stream_covers(&it->info, ours.data);
    struct samples samples = covered ? (struct samples){0} : try_samples(it, route);
    it->mapped = it->mapped || samples.mapped > 0;
    if (!overlaps && samples.mapped == 0)
        checkup_fail(it->checkup, CHECK_SUBJECTS, remedy.data, "stream %s takes none of our subjects %s",
                     it->name, ours.data);
    else if (!covered && (samples.mapped == 0 || samples.missed > 0))
        checkup_warn(it->checkup, CHECK_SUBJECTS, remedy.data,
                     "stream %s takes only some of our subjects %s; an event on another would wait for ever",
                     it->name, ours.data);
    buffer_free(&ours);
    buffer_free(&remedy);
}

static void check_subjects(struct examined *it)
{
    const struct topology *topology = it->checkup->topology;
    int before = findings(it);
    it->subject_per_aggregate = true;
    check_route(it, &topology->fallback);
    for (size_t i = 0; i < topology->route_count; i++)
        check_route(it, &topology->routes[i]);
    if (findings(it) == before)
        checkup_pass(it->checkup, CHECK_SUBJECTS, "stream %s takes %s", it->name,
                     it->mapped ? "each subject that was tried, through a mapping on the server"
                                : "all subjects that are sent to it");
}

#define WARN(remedy, format, ...)                                                                            \
    checkup_warn(it->checkup, CHECK_STREAM_SETTINGS, remedy, "stream %s " format, it->name, ##__VA_ARGS__)
#define FAIL(remedy, format, ...)                                                                            \
    checkup_fail(it->checkup, CHECK_STREAM_SETTINGS, remedy, "stream %s " format, it->name, ##__VA_ARGS__)

static void check_durability(const struct examined *it)
{
    const cJSON *cluster = json_member(it->info.json, "cluster");
    const cJSON *replica;
    /* A lone server gives no cluster name, or its own if it has leaf nodes. */
    bool clustered = json_text(cluster, "name") != NULL &&
                     strcmp(json_text(cluster, "name"), status_text(cluster, "leader")) != 0;
    if (config_is(it, "storage", "memory"))
        WARN("Create it anew with file storage.", "is kept in memory, so a restart can lose all of it");
    if (config_is(it, "persist_mode", "async"))
        WARN("Create it anew with the default persist_mode.",
             "acknowledges messages before it has written them");
    if (clustered && json_int(it->config, "num_replicas") <= 1)
        WARN("Raise its replicas to 3, on nats-server 2.10.27 or later.",
             "has one replica in a cluster, so it is down or lost with that node");
    if (json_int(it->config, "num_replicas") == 2)
        WARN("Raise its replicas to 3.", "has two replicas, so it stops when either node is down");
    cJSON_ArrayForEach (replica, json_member(cluster, "replicas")) {
        if (json_bool(replica, "offline") || json_int(replica, "active") / 1000000 >= SILENT_REPLICA_MS)
            WARN("Bring that node back, or move the replica.",
                 "has a replica on %s, which is offline or does not answer", status_text(replica, "name"));
    }
}

static void check_limit(const struct examined *it, const char *limit, const char *used)
{
    int64_t most = json_int(it->config, limit);
    if (most <= 0)
        return;
    if (config_is(it, "discard", "old"))
        WARN("Set its discard policy to new, so that events wait in the outbox when it is full; or lift the "
             "limit.",
             "drops its oldest messages at %s = %" PRId64 ", read or not", limit, most);
    else if (json_int(json_member(it->info.json, "state"), used) >= most - most / 10)
        WARN("Raise the limit, or shorten its max_age.",
             "is over 90%% of %s = %" PRId64 ", where sending stops", limit, most);
}

static void check_account_storage(const struct examined *it)
{
    bool memory = config_is(it, "storage", "memory");
    const cJSON *tier = stream_tier(it->account, (int)json_int(it->config, "num_replicas"));
    int64_t most = json_int(json_member(tier, "limits"), memory ? "max_memory" : "max_storage");
    int64_t used = json_int(tier, memory ? "memory" : "storage");
    /* A tier's limit is for one replica, and its usage for all. */
    if (tier != it->account)
        used /= MAX_OF(1, json_int(it->config, "num_replicas"));
    if (most > 0 && used >= most - most / 10)
        WARN("Raise the account's limit, or shorten the max_age of its streams.",
             "is in an account that uses over 90%% of its %" PRId64 " bytes, where sending stops", most);
}

static void check_per_subject(const struct examined *it)
{
    int64_t most = json_int(it->config, "max_msgs_per_subject");
    bool transformed = cJSON_IsObject(json_member(it->config, "subject_transform"));
    if (most <= 0)
        return;
    if (json_bool(it->config, "discard_new_per_subject"))
        FAIL("Turn its discard_new_per_subject off, or lift max_msgs_per_subject.",
             "has discard_new_per_subject, so it refuses events once a subject holds %" PRId64
             ", and their aggregates wait",
             most);
    else if (transformed || it->mapped)
        WARN("Lift max_msgs_per_subject, or let the subject template make the stored subjects.",
             "has max_msgs_per_subject = %" PRId64
             " and %s, so aggregates may share a subject and push out each "
             "other's events, and `outboxd verify` cannot tell compaction from loss",
             most, transformed ? "a subject_transform" : "subjects that the server maps");
    else if (!it->subject_per_aggregate)
        WARN("Put {aggregate_id} into the subject template, or lift max_msgs_per_subject.",
             "keeps %" PRId64
             " per subject, and aggregates share subjects, so one's events push out another's",
             most);
}

static void check_keeping(const struct examined *it)
{
    char duration[CLOCK_DURATION_SIZE];
    int64_t max_age_ms = json_int(it->config, "max_age") / 1000000;
    if (config_is(it, "retention", "interest") &&
        json_int(json_member(it->info.json, "state"), "consumer_count") == 0)
        FAIL("Create its consumers before publishing, or use limits retention.",
             "has interest retention and no consumer, so it drops every event that it acknowledges");
    check_limit(it, "max_msgs", "messages");
    check_limit(it, "max_bytes", "bytes");
    if (max_age_ms > 0 && max_age_ms < SHORT_AGE_MS)
        WARN("Raise its max_age above the longest outage of a consumer.",
             "drops messages after %s, read or not", clock_format_duration(max_age_ms, duration));
    check_per_subject(it);
    check_account_storage(it);
    if (json_bool(it->config, "allow_rollup_hdrs"))
        WARN("Turn its allow_rollup_hdrs off.",
             "has allow_rollup_hdrs, so one message of any other publisher can remove all events");
    if (json_bool(it->config, "deny_delete"))
        WARN("If events may have to be erased, send to a stream without deny_delete.",
             "has deny_delete, so the copies of a redacted or erased event stay in it");
}

/* Every promise holds either way, so this is no finding. */
static const char *describe_batches(const struct examined *it)
{
    struct stream_info info = it->info;
    if (!json_bool(it->config, "allow_atomic"))
        return batches_suit_servers(it->broker, it->name, &info, false)
                   ? "; with allow_atomic, a busy aggregate would go faster"
                   : "";
    batches_examine(it->broker, it->name, &info);
    return info.batch_price > 0
               ? ", atomic batches"
               : "; no atomic batches, which need every replica up on nats-server " BATCH_VERSIONS
                 " or later, and no republish";
}

static void check_settings(const struct examined *it)
{
    char window[CLOCK_DURATION_SIZE];
    int before = findings(it);
    clock_format_duration(it->info.duplicate_window_ms, window);
    if (json_bool(it->config, "sealed"))
        FAIL("Send to another stream: `outboxd config stream NAME`.", "is sealed, and takes no message");
    if (json_bool(it->config, "no_ack"))
        FAIL("Turn its no_ack off.", "acknowledges nothing, so no event can count as sent");
    if (json_bool(it->config, "allow_msg_counter"))
        FAIL("Send to another stream: `outboxd config stream NAME`.",
             "has allow_msg_counter, so it refuses every message that is not an increment");
    if (cJSON_IsObject(json_member(it->config, "mirror")))
        FAIL("Send to the stream that it mirrors: `outboxd config stream NAME`.",
             "is a mirror, and takes no message from a publisher");
    check_durability(it);
    check_keeping(it);
    if (it->info.duplicate_window_ms < SHORT_WINDOW_MS)
        WARN("Raise its duplicate window to 2m.",
             "has a duplicate window of %s, so a publisher that stalls for longer in mid-send can repeat an "
             "event",
             window);
    if (findings(it) == before)
        checkup_pass(it->checkup, CHECK_STREAM_SETTINGS,
                     "stream %s: file storage, replicas %" PRId64 ", duplicate window %s%s", it->name,
                     json_int(it->config, "num_replicas"), window, describe_batches(it));

    int64_t max_size = json_int(it->config, "max_msg_size");
    if (max_size > 0 && max_size < it->checkup->max_event_bytes + OWN_HEADERS_MAX_BYTES)
        checkup_warn(it->checkup, CHECK_MESSAGE_SIZE,
                     "Raise its max_msg_size, or have emit refuse such events by lowering max_event_bytes.",
                     "max_msg_size of stream %s (%" PRId64 ") has no room for max_event_bytes (%" PRId64
                     ") and our headers, so emit accepts events that will be parked",
                     it->name, max_size, it->checkup->max_event_bytes);
}

/* The settings apply only to a stream that outboxd created, so for any other a difference is no finding. */
static void report_difference(const struct examined *it, const char *option, const char *live,
                              const char *setting, const char *wanted)
{
    struct buffer remedy = {0};
    bool ours = config_is(it, "description", STREAM_DESCRIPTION);
    buffer_printf(&remedy,
                  "outboxd never changes a stream. Change its %s with `nats stream edit`, or follow it: "
                  "`outboxd config %s %s`.",
                  option, setting, live);
    checkup_add(it->checkup, CHECK_STREAM_SETTINGS, ours ? LEVEL_WARNING : LEVEL_OK,
                ours ? remedy.data : NULL, "stream %s has %s %s, while the setting %s is %s%s", it->name,
                option, live, setting, wanted,
                ours ? "" : " (which applies only to a stream that outboxd creates)");
    buffer_free(&remedy);
}

static const char *show_age(int64_t ms, char text[CLOCK_DURATION_SIZE])
{
    static const struct {
        const char *name;
        int64_t ms;
    } units[] = {{"d", 86400000}, {"h", 3600000}, {"m", 60000}, {"s", 1000}, {"ms", 1}};
    size_t unit = 0;
    /* Exact, since it goes into a command. */
    while (ms % units[unit].ms != 0)
        unit++;
    snprintf(text, CLOCK_DURATION_SIZE, "%" PRId64 "%s", ms / units[unit].ms, units[unit].name);
    return ms > 0 ? text : "forever";
}

static const char *show_number(int64_t number, char text[CLOCK_DURATION_SIZE])
{
    snprintf(text, CLOCK_DURATION_SIZE, "%" PRId64, number);
    return number > 0 ? text : "unlimited";
}

static void compare_with_settings(const struct examined *it)
{
    const struct topology *topology = it->checkup->topology;
    char live[CLOCK_DURATION_SIZE], wanted[CLOCK_DURATION_SIZE];
    int64_t age_ms = (json_int(it->config, "max_age") + 500000) / 1000000;
    int64_t bytes = MAX_OF(0, json_int(it->config, "max_bytes"));
    int64_t replicas = json_int(it->config, "num_replicas");
    if (age_ms != topology->stream_max_age_ms)
        report_difference(it, "max_age", show_age(age_ms, live), "stream_max_age",
                          show_age(topology->stream_max_age_ms, wanted));
    if (bytes != topology->stream_max_bytes)
        report_difference(it, "max_bytes", show_number(bytes, live), "stream_max_bytes",
                          show_number(topology->stream_max_bytes, wanted));
    if (topology->stream_replicas > 0 && replicas != topology->stream_replicas)
        report_difference(it, "num_replicas", show_number(replicas, live), "stream_replicas",
                          show_number(topology->stream_replicas, wanted));
}

#define WITHOUT_READ_BACK                                                                                    \
    "an event can be repeated after an outage longer than the duplicate window, a restart of the "           \
    "database can start an epoch that was not needed, and `outboxd verify` cannot check it"

/* Reads the sequence after the stream's end, which needs the same requests and rights as a read-back. */
static bool try_reading(const struct examined *it, struct error *refusal, struct error *error)
{
    struct stored_message message;
    int64_t seq = it->info.last_seq + 1;
    struct reader *reader = reader_open(
        it->broker,
        &(struct reader_options){.stream = it->name, .start_seq = seq, .end_seq = seq, .headers_only = true});
    bool allowed = reader_next(reader, 0, &message, error) != READER_FAILED;
    if (reader_refusal(reader) != NULL)
        *refusal = *reader_refusal(reader);
    reader_close(reader);
    return allowed;
}

static const char *remedy_for(const struct error *error, const char *otherwise)
{
    return error->kind == ERROR_UNAVAILABLE
               ? "Look at nats-server's log, and for nodes that are down; then run this again."
               : otherwise;
}

static void check_read_back(const struct examined *it)
{
    if (!it->info.readable) {
        checkup_warn(
            it->checkup, CHECK_READ_BACK,
            "Have consumers drop repeats, with outbox.accept or by ce-id. Or publish to a stream with "
            "limits retention, and let this one take it as its source.",
            "stream %s has %s retention and cannot be read back, so " WITHOUT_READ_BACK, it->name,
            status_text(it->config, "retention"));
        return;
    }
    static const char make_room[] =
        "Let this NATS user create, read and delete consumers of the stream "
        "($JS.API.CONSUMER.>), and leave room for one for each publisher under max_consumers.";
    struct error error = {0}, refusal = {0};
    if (!try_reading(it, &refusal, &error))
        checkup_warn(it->checkup, CHECK_READ_BACK, remedy_for(&error, make_room),
                     "%s. So a loss of messages goes unnoticed once others have taken their "
                     "numbers, " WITHOUT_READ_BACK,
                     error.text);
    else if (refusal.kind != ERROR_NONE)
        checkup_warn(
            it->checkup, CHECK_READ_BACK, make_room,
            "stream %s gives us no consumer (%s). It is read back one whole message at a time, which keeps "
            "the promises but is slow",
            it->name, refusal.text);
    else
        checkup_pass(it->checkup, CHECK_READ_BACK, "stream %s can be read back%s", it->name,
                     findings(it) == it->findings_before ? ", so every promise holds" : "");
}

static void check_creation(const struct examined *it)
{
    struct stream_spec spec;
    struct error error = {0};
    int replicas;
    stream_default_spec(it->checkup->topology, &spec);
    if (!stream_plan(it->broker, &spec, &replicas, &error))
        checkup_fail(it->checkup, CHECK_STREAMS,
                     remedy_for(&error, error.kind == ERROR_DENIED
                                            ? "Allow that, or create the stream yourself."
                                            : "Change that, or create the stream yourself."),
                     "stream %s does not exist, and a publisher %s", it->name, error.text);
    else if (replicas == 0)
        checkup_warn(it->checkup, CHECK_STREAMS, "Start `outboxd run`, which creates it.",
                     "stream %s does not exist yet; it will have 3 replicas on a cluster, else 1", it->name);
    else
        checkup_warn(it->checkup, CHECK_STREAMS, "Start `outboxd run`, which creates it.",
                     "stream %s does not exist yet; it will have %d replica%s", it->name, replicas,
                     replicas == 1 ? "" : "s");
}

static void report_unseen(const struct examined *it, const struct error *error)
{
    struct checkup *checkup = it->checkup;
    bool is_default = it->stream == checkup->topology->fallback.stream;
    if (error->kind == ERROR_DENIED) {
        checkup_skip(checkup, CHECK_STREAMS, "%s", error->text);
        checkup_warn(
            checkup, CHECK_READ_BACK,
            "Let this NATS user publish to $JS.API.STREAM.INFO.<stream>, $JS.API.STREAM.MSG.GET.<stream> "
            "and $JS.API.CONSUMER.>.",
            "this user may not look at stream %s. So a loss of its messages goes "
            "unnoticed, " WITHOUT_READ_BACK,
            it->name);
    } else if (error->api_code != API_STREAM_NOT_FOUND) {
        checkup_fail(checkup, CHECK_STREAMS,
                     "Look at nats-server's log. A replicated stream needs most of its nodes up.", "%s",
                     error->text);
    } else if (is_default && checkup->topology->create_stream && it->stream->state == STREAM_HALTED) {
        checkup_fail(checkup, CHECK_STREAMS, "End its halt; a publisher then creates it again.",
                     "stream %s is gone", it->name);
    } else if (is_default && checkup->topology->create_stream) {
        check_creation(it);
    } else {
        checkup_fail(checkup, CHECK_STREAMS,
                     is_default ? "Create it, or let publishers do so: `outboxd config create_stream true`."
                                : "Create it, or remove its routes with `SELECT outbox.route(TYPE, NULL)`.",
                     "stream %s does not exist", it->name);
    }
}

void check_stream(struct checkup *checkup, struct broker *broker, const struct topology_stream *stream)
{
    struct examined it = {.checkup = checkup, .broker = broker, .stream = stream, .name = stream->name};
    it.findings_before = findings(&it);
    struct error error = {0};
    if (!stream_describe(broker, it.name, &it.info, &error)) {
        if (error.api_code != API_STREAM_NOT_FOUND || check_site(checkup, broker, stream, NULL))
            report_unseen(&it, &error);
        return;
    }
    it.config = json_member(it.info.json, "config");
    if (check_site(checkup, broker, stream, &it.info))
        checkup_pass(checkup, CHECK_STREAMS, "stream %s exists; messages: %" PRId64, it.name,
                     it.info.messages);
    it.account = broker_request(broker, NULL, &error, "INFO");
    check_subjects(&it);
    check_settings(&it);
    if (stream == checkup->topology->fallback.stream)
        compare_with_settings(&it);
    check_read_back(&it);
    check_sources(checkup, broker, stream, &it.info);
    cJSON_Delete(it.account);
    stream_info_free(&it.info);
}
