/* The checks of the NATS server itself. */
#include "checkup.h"

#include "outboxd/base/memory.h"
#include "outboxd/nats/greeting.h"

#define CROSS_ACCOUNT_PURGE "lets users of one account purge the streams of another (CVE-2025-30215)"

static const struct known_fault {
    int from, until; /* the latter is the first version without it */
    enum level level;
    const char *what;
    const char *remedy;
} known_faults[] = {
    {0, GREETING_VERSION(2, 9, 0), LEVEL_PROBLEM, "is not supported",
     "Upgrade to 2.10.27 or later; 2.9 is the least."},
    {GREETING_VERSION(2, 9, 0), GREETING_VERSION(2, 10, 0), LEVEL_WARNING,
     "cannot be told to sync to disk before it acknowledges, so a power cut loses messages, which then have "
     "to be resent",
     "Upgrade to 2.10.27 or later. On a single server, set `sync_interval: always`."},
    {GREETING_VERSION(2, 9, 0), GREETING_VERSION(2, 10, 0), LEVEL_WARNING,
     "can let the replicas of a stream differ after a node is killed, so that a reader misses or repeats "
     "events",
     "Upgrade to 2.10.27 or later before you rely on a replicated stream."},
    /* From Jepsen's analysis of NATS 2.12.1. */
    {GREETING_VERSION(2, 10, 20), GREETING_VERSION(2, 10, 23), LEVEL_WARNING,
     "can forget a replicated stream when its processes are killed", "Upgrade to 2.10.27 or later."},
    {GREETING_VERSION(2, 9, 0), GREETING_VERSION(2, 10, 27), LEVEL_WARNING, CROSS_ACCOUNT_PURGE,
     "Upgrade to 2.10.27 or later."},
    {GREETING_VERSION(2, 11, 0), GREETING_VERSION(2, 11, 1), LEVEL_WARNING, CROSS_ACCOUNT_PURGE,
     "Upgrade to 2.11.1 or later."},
};

static void check_version(struct checkup *checkup, const struct greeting *greeting)
{
    for (const struct known_fault *fault = known_faults; fault < known_faults + COUNT_OF(known_faults);
         fault++) {
        if (greeting->version >= fault->from && greeting->version < fault->until)
            checkup_add(checkup, CHECK_NATS_VERSION, fault->level, fault->remedy, "nats-server %s %s",
                        greeting->version_text, fault->what);
    }
    if (checkup_is_silent(checkup, CHECK_NATS_VERSION))
        checkup_pass(checkup, CHECK_NATS_VERSION,
                     "nats-server %s has no fault that this release knows to warn of",
                     greeting->version_text);
}

static void check_max_payload(struct checkup *checkup, int64_t max_payload)
{
    int64_t needed = checkup->max_event_bytes + OWN_HEADERS_MAX_BYTES;
    if (max_payload >= needed) {
        checkup_pass(checkup, CHECK_MESSAGE_SIZE,
                     "max_payload (%" PRId64 ") has room for max_event_bytes (%" PRId64 ")", max_payload,
                     checkup->max_event_bytes);
        return;
    }
    struct buffer remedy = {0};
    buffer_printf(&remedy,
                  "Raise the max_payload of the server, and of the account if it has one, to %" PRId64,
                  needed);
    if (max_payload - OWN_HEADERS_MAX_BYTES >= 1024)
        buffer_printf(&remedy,
                      ", or have emit refuse such events: `outboxd config max_event_bytes %" PRId64 "`",
                      max_payload - OWN_HEADERS_MAX_BYTES);
    buffer_add_text(&remedy, ".");
    checkup_warn(checkup, CHECK_MESSAGE_SIZE, buffer_text(&remedy),
                 "max_payload (%" PRId64 ") has no room for max_event_bytes (%" PRId64
                 ") and our headers, so emit accepts events that will be parked",
                 max_payload, checkup->max_event_bytes);
    buffer_free(&remedy);
}

/* False if there is no JetStream to ask about streams. A user who may not ask this may still use it. */
static bool check_jetstream(struct checkup *checkup, struct broker *broker)
{
    struct error error = {0};
    cJSON *account = broker_request(broker, NULL, &error, "INFO");
    bool usable = account != NULL || error.kind == ERROR_DENIED;
    cJSON_Delete(account);
    if (usable)
        checkup_pass(checkup, CHECK_NATS, "connected to %s", broker_facts(broker)->address);
    else
        checkup_fail(checkup, CHECK_NATS,
                     "Start nats-server with -js, enable JetStream for this account, and check --nats-domain "
                     "and --nats-api-prefix. A "
                     "cluster needs most of its nodes up.",
                     "connected to %s, but JetStream cannot be used: %s", broker_facts(broker)->address,
                     error.text);
    return usable;
}

static void check_second_connection(struct checkup *checkup, const struct broker_config *config)
{
    struct error error = {0};
    struct broker *second = broker_connect(config, &error);
    if (second == NULL)
        checkup_warn(checkup, CHECK_NATS, "Raise the limit on connections of the account or the server.",
                     "a publisher that starts now needs two connections, and there is room for only one: %s",
                     error.text);
    broker_close(second);
}

void check_nats(struct checkup *checkup, const struct broker_config *config)
{
    struct error error = {0};
    struct broker *broker = broker_connect(config, &error);
    if (broker == NULL) {
        checkup_fail(checkup, CHECK_NATS,
                     error.kind == ERROR_DENIED ? "Let this NATS user subscribe to its inbox."
                                                : "Check --nats-url (or NATS_URL), the credentials and the "
                                                  "TLS files, and that the server runs.",
                     "%s", error.text);
        return;
    }
    struct greeting greeting = {0};
    if (greeting_read(broker, &greeting, &error))
        check_version(checkup, &greeting);
    else
        checkup_skip(checkup, CHECK_NATS_VERSION, "%s", error.text);
    if (checkup->max_event_bytes > 0)
        check_max_payload(checkup, broker_facts(broker)->max_payload);

    check_channel(checkup, broker);
    const struct topology *topology = checkup->topology;
    check_second_connection(checkup, config);
    if (check_jetstream(checkup, broker) && topology != NULL) {
        for (size_t i = 0; i < topology->stream_count; i++) {
            if (topology->streams[i].in_use)
                check_stream(checkup, broker, &topology->streams[i]);
        }
    }
    broker_close(broker);
}
