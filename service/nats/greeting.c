#include "outboxd/nats/greeting.h"

#include "connection.h"
#include "outboxd/base/clock.h"
#include "outboxd/base/json.h"

#include <ctype.h>
#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

enum {
    GREETING_MS = 2000,
    GREETING_MAX_BYTES = 65536,
};

/* Reads 2.10.27, or 2.12.0-RC.1. 0 for anything else. */
static int parse_version(const char *text)
{
    int version = 0;
    for (int part = 0; part < 3; part++) {
        int number = 0;
        int digits = 0;
        for (; isdigit((unsigned char)*text) && digits < 4; digits++)
            number = number * 10 + (*text++ - '0');
        if (digits == 0 || digits > 3 || (part < 2 && *text++ != '.'))
            return 0;
        version = version * 1000 + number;
    }
    return version;
}

int greeting_version_in(const cJSON *config)
{
    const char *text = json_text(json_member(config, "metadata"), "_nats.ver");
    return text != NULL ? parse_version(text) : 0;
}

bool greeting_parse(const char *line, size_t length, struct greeting *greeting)
{
    static const char lead[] = "INFO ";
    *greeting = (struct greeting){0};
    if (length < strlen(lead) || memcmp(line, lead, strlen(lead)) != 0)
        return false;
    cJSON *info = cJSON_ParseWithLength(line + strlen(lead), length - strlen(lead));
    const char *version = json_text(info, "version");
    if (version != NULL) {
        snprintf(greeting->version_text, sizeof greeting->version_text, "%s", version);
        greeting->version = parse_version(version);
    }
    const char *server = json_text(info, "server_name");
    const char *domain = json_text(info, "domain");
    const char *cluster = json_text(info, "cluster");
    snprintf(greeting->server, sizeof greeting->server, "%s", server != NULL ? server : "");
    snprintf(greeting->cluster, sizeof greeting->cluster, "%s", cluster != NULL ? cluster : "");
    snprintf(greeting->domain, sizeof greeting->domain, "%s", domain != NULL ? domain : "");
    greeting->has_jetstream = json_bool(info, "jetstream");
    greeting->wants_login = json_bool(info, "auth_required") || json_bool(info, "tls_verify");
    cJSON_Delete(info);
    return greeting->version > 0;
}

static void read_line(int connection, struct buffer *line)
{
    int64_t deadline_ms = clock_now_ms() + GREETING_MS;
    while (line->length < GREETING_MAX_BYTES && strchr(buffer_text(line), '\n') == NULL) {
        int64_t left_ms = deadline_ms - clock_now_ms();
        if (left_ms <= 0 || poll(&(struct pollfd){.fd = connection, .events = POLLIN}, 1, (int)left_ms) <= 0)
            return;
        ssize_t got = read(connection, buffer_reserve(line, 4096), 4096);
        buffer_commit(line, got > 0 ? (size_t)got : 0);
        if (got <= 0)
            return;
    }
}

static bool read_from(const struct addrinfo *target, struct greeting *greeting)
{
    int connection = socket(target->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (connection < 0)
        return false;
    struct buffer line = {0};
    if (connect(connection, target->ai_addr, target->ai_addrlen) == 0 || errno == EINPROGRESS)
        read_line(connection, &line);
    close(connection);
    bool understood = greeting_parse(buffer_text(&line), line.length, greeting);
    buffer_free(&line);
    return understood;
}

static bool read_anew(const struct broker *broker, struct greeting *greeting, struct error *error)
{
    const char *address = broker_facts(broker)->address;
    const char *port = strrchr(address, ':');
    int bracket = *address == '[';
    char host[sizeof broker_facts(broker)->address];
    snprintf(host, sizeof host, "%.*s", (int)(port - address) - 2 * bracket, address + bracket);

    struct addrinfo *found = NULL;
    int failure = getaddrinfo(host, port + 1, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (failure != 0)
        return error_set(error, ERROR_UNAVAILABLE, "%s: %s", host, gai_strerror(failure));
    bool understood = false;
    for (const struct addrinfo *each = found; each != NULL && !understood; each = each->ai_next)
        understood = read_from(each, greeting);
    freeaddrinfo(found);
    return understood || error_set(error, ERROR_UNAVAILABLE, "%s sent no INFO line with a version", address);
}

bool greeting_read(struct broker *broker, struct greeting *greeting, struct error *error)
{
    pthread_mutex_lock(&broker->lock);
    *greeting = broker->greeting;
    pthread_mutex_unlock(&broker->lock);
    if (greeting->version > 0)
        return true;
    if (!read_anew(broker, greeting, error))
        return false;
    pthread_mutex_lock(&broker->lock);
    broker->greeting = *greeting;
    pthread_mutex_unlock(&broker->lock);
    return true;
}
