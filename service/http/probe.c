/* The client behind `outboxd health`. */
#include "address.h"

#include "outboxd/base/memory.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>

enum {
    PROBE_S = 3,
    ANSWER_MAX_BYTES = 8192,
};

struct probe {
    struct event_base *base;
    bool ended;
    int status; /* 0 without an answer */
    struct buffer *body;
};

static void on_answer(struct evhttp_request *request, void *argument)
{
    struct probe *probe = argument;
    probe->ended = true;
    probe->status = request != NULL ? evhttp_request_get_response_code(request) : 0;
    if (probe->status != 0) {
        struct evbuffer *input = evhttp_request_get_input_buffer(request);
        buffer_add(probe->body, evbuffer_pullup(input, -1), evbuffer_get_length(input));
    }
    event_base_loopbreak(probe->base);
}

static void ask(struct probe *probe, const struct addrinfo *target, int port, const char *path)
{
    char numeric[NI_MAXHOST];
    if (getnameinfo(target->ai_addr, target->ai_addrlen, numeric, sizeof numeric, NULL, 0, NI_NUMERICHOST) !=
        0)
        return;
    const char *host = strcmp(numeric, "0.0.0.0") == 0 ? "127.0.0.1"
                       : strcmp(numeric, "::") == 0    ? "::1"
                                                       : numeric;
    probe->ended = false;
    probe->base = event_base_new();
    REQUIRE(probe->base != NULL);
    struct evhttp_connection *connection =
        evhttp_connection_base_new(probe->base, NULL, host, (uint16_t)port);
    struct evhttp_request *request = evhttp_request_new(on_answer, probe);
    REQUIRE(connection != NULL && request != NULL);
    evhttp_connection_set_max_headers_size(connection, ANSWER_MAX_BYTES);
    evhttp_connection_set_max_body_size(connection, ANSWER_MAX_BYTES);
    evhttp_add_header(evhttp_request_get_output_headers(request), "Host", "localhost");
    event_base_loopexit(probe->base, &(struct timeval){.tv_sec = PROBE_S});
    if (evhttp_make_request(connection, request, EVHTTP_REQ_GET, path) != 0)
        probe->ended = true;
    if (!probe->ended)
        event_base_dispatch(probe->base);
    evhttp_connection_free(connection);
    event_base_free(probe->base);
}

bool http_get(const struct http_address *address, const char *path, int *status, struct buffer *body,
              struct error *error)
{
    struct addrinfo *found = address_look_up(address, error);
    if (found == NULL)
        return false;
    struct probe probe = {.body = body};
    for (const struct addrinfo *each = found; each != NULL && probe.status == 0; each = each->ai_next)
        ask(&probe, each, address->port, path);
    freeaddrinfo(found);
    *status = probe.status;
    if (probe.status != 0)
        return true;
    return probe.ended ? error_set(error, ERROR_UNAVAILABLE, "nothing answers HTTP there")
                       : error_set(error, ERROR_UNAVAILABLE, "no answer within %d s", PROBE_S);
}
