#include "../outboxes.h"
#include "outboxd/base/log.h"
#include "outboxd/http/monitor.h"
#include "outboxd/publisher/publisher.h"
#include "outboxd/replay/replay.h"
#include "outboxd/retention/retention.h"

#include <strings.h>

enum {
    HOUR_MS = 3600000,
    /* An idle outbox renews its lease four times in its length, and hundreds of them add up. */
    LEASE_OF_MANY_MS = 12000,
};

static bool read_config(const struct arguments *arguments, struct publisher_config *config,
                        struct error *error)
{
    *config = (struct publisher_config){
        .database = arguments_database(arguments),
        .patterns = *outboxes_patterns(),
        .nats = arguments_nats(arguments),
        .migrate = arguments_switch(arguments, "migrate"),
        .drain = arguments_switch(arguments, "drain"),
    };
    config->patterns.installs = config->migrate;
    if (arguments_given(arguments, "timeout") && !config->drain)
        return error_set(error, ERROR_USAGE, "--timeout goes with --drain");
    config->lease_ms = LEASE_OF_MANY_MS;
    bool long_lease = patterns_are_many(&config->patterns) && !arguments_given(arguments, "lease");
    return (long_lease || arguments_duration(arguments, "lease", 500, HOUR_MS, &config->lease_ms, error)) &&
           arguments_duration(arguments, "ack-timeout", 100, HOUR_MS, &config->ack_timeout_ms, error) &&
           arguments_duration(arguments, "timeout", 1, 168 * HOUR_MS, &config->drain_timeout_ms, error) &&
           arguments_duration(arguments, "drain-on-term", 0, 24 * HOUR_MS, &config->drain_on_term_ms, error);
}

/* *monitor stays NULL if there is to be none. */
static bool start_monitor(const struct arguments *arguments, struct publisher *publisher,
                          struct monitor **monitor, struct error *error)
{
    const char *listen = arguments_text(arguments, "listen");
    bool local_page = arguments_switch(arguments, "ui-local");
    bool with_page = local_page || arguments_switch(arguments, "ui");
    struct http_address address;
    if (strcasecmp(listen, "off") == 0)
        return !with_page || error_set(error, ERROR_USAGE, "--ui needs an address, and --listen is off");
    if (!http_parse_address(listen, &address, error))
        return false;
    address.sensitive_stays_local = local_page;
    *monitor =
        monitor_open(publisher_base(publisher), publisher_stats(publisher), &address, with_page, error);
    if (*monitor != NULL) {
        publisher_add_job(publisher, &monitor_job, *monitor, 0);
        log_info("serving %s at http://%s%s/",
                 with_page ? "the page, probes and metrics" : "probes and metrics",
                 *listen == ':' ? address.host : "", listen);
        return true;
    }
    error_wrap(error, "cannot listen on %s", listen);
    if (arguments_given(arguments, "listen"))
        return false;
    /* Without --listen this is no error, so that a second publisher can run on one machine. */
    log_warn("%s. Going on without probes and metrics; --listen picks another address", error->text);
    *error = (struct error){0};
    return true;
}

static bool run(const struct arguments *arguments, struct error *error)
{
    struct publisher_config config;
    if (!read_config(arguments, &config, error))
        return false;
    struct publisher *publisher = publisher_open(&config, error);
    if (publisher == NULL)
        return false;
    publisher_add_job(publisher, &replay_job, NULL, sizeof(struct replay_pace));
    publisher_add_job(publisher, &retention_job, NULL, sizeof(struct retention_pace));
    struct monitor *monitor = NULL;
    bool succeeded = start_monitor(arguments, publisher, &monitor, error) && publisher_run(publisher, error);
    monitor_close(monitor);
    publisher_free(publisher);
    return succeeded;
}

const struct command command_run = {
    .name = "run",
    .summary = "Publish committed events to JetStream",
    .details =
        "Run as many as you like: they share the lanes. It reconnects to both servers for ever, and hands\n"
        "its lanes over on SIGTERM. A drain exits 0 when all events committed before it began are sent,\n"
        "1 if parked events block some, and 3 on timeout.",
    .examples =
        "outboxd run --migrate\n"
        "outboxd run --schema 'tenant_*'\n"
        "outboxd run --drain --timeout 1m\n"
        "outboxd run --database-url-file /run/secrets/db --nats-url tls://nats:4222 --drain-on-term 20s",
    .uses = USES_DATABASE | USES_PATTERNS | USES_NATS,
    .flags =
        (const struct flag[]){
            {"migrate", NULL, NULL, "Install or upgrade the schema first, if that is needed", FLAG_VARIABLE},
            {"drain", NULL, NULL, "Exit once the events committed so far are sent", 0},
            {"timeout", "DURATION", "10m", "The longest that --drain waits", 0},
            {"drain-on-term", "DURATION", "0", "On SIGTERM, first drain for at most this long",
             FLAG_VARIABLE},
            {"lease", "DURATION", "5s", "How long lanes stay with a silent publisher; 12s with patterns",
             FLAG_VARIABLE},
            {"ack-timeout", "DURATION", "2s", "How long to wait for an acknowledgement", FLAG_VARIABLE},
            {"listen", "ADDRESS", HTTP_LISTEN_DEFAULT, "Where to serve probes and metrics, or off",
             FLAG_VARIABLE},
            {"ui", NULL, NULL, "Also serve a read-only status page there, with no login", FLAG_VARIABLE},
            {"ui-local", NULL, NULL, "The same, but only to clients on this host", FLAG_VARIABLE},
            {0},
        },
    .run = run,
};
