/* evhttp, with the bounds that libevent 2.1 lacks: it counts no connections, and its timeout starts
 * again with every byte. */
#include "address.h"

#include "outboxd/base/log.h"
#include "outboxd/base/memory.h"
#include "outboxd/base/task.h"
#include "query.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <event2/listener.h>
#include <stdlib.h>
#include <sys/queue.h>

enum {
    CONNECTIONS_MAX = 64,
    CONNECTION_MS = 5000,
    HEADERS_MAX_BYTES = 8192,
    BACKLOG = 128,
    HTTP_FORBIDDEN = 403,
};

struct client {
    TAILQ_ENTRY(client) entry;
    struct http_server *server;
    struct evhttp_connection *connection;
    struct event *deadline;
};

struct http_server {
    struct event_base *base;
    struct evhttp *http;
    const struct http_route *routes;
    void *argument;
    bool on_loopback;
    bool sensitive_stays_local;
    struct evkeyvalq parameters;  /* while a route answers */
    TAILQ_HEAD(, client) clients; /* oldest first */
    int client_count;
    /* Handed to evhttp, which makes its connection only afterwards. We hold a reference. */
    struct bufferevent *newcomer;
    struct event *welcome;
};

static void on_closed(struct evhttp_connection *connection, void *argument)
{
    struct client *client = argument;
    evhttp_connection_set_closecb(connection, NULL, NULL);
    TAILQ_REMOVE(&client->server->clients, client, entry);
    client->server->client_count--;
    event_free(client->deadline);
    free(client);
}

static void on_deadline(evutil_socket_t unused, short what, void *argument)
{
    (void)unused, (void)what;
    evhttp_connection_free(((struct client *)argument)->connection);
}

/* Runs before the loop next polls, so before anything is read from the newcomer. */
static void track_newcomer(evutil_socket_t unused, short what, void *argument)
{
    (void)unused, (void)what;
    struct http_server *server = argument;
    if (server->newcomer == NULL)
        return;
    void *connection = NULL; /* evhttp makes it the argument of the socket's callbacks */
    bufferevent_getcb(server->newcomer, NULL, NULL, NULL, &connection);
    REQUIRE(connection == NULL || evhttp_connection_get_bufferevent(connection) == server->newcomer);
    /* evhttp goes on reading while it writes the answer. */
    bufferevent_setwatermark(server->newcomer, EV_READ, 0, 2 * HEADERS_MAX_BYTES);
    bufferevent_decref(server->newcomer);
    server->newcomer = NULL;
    if (connection == NULL)
        return;

    struct client *client = memory_zeroed(1, sizeof *client);
    *client = (struct client){.server = server, .connection = connection};
    client->deadline = evtimer_new(server->base, on_deadline, client);
    REQUIRE(client->deadline != NULL);
    timer_start_ms(client->deadline, CONNECTION_MS);
    evhttp_connection_set_closecb(connection, on_closed, client);
    TAILQ_INSERT_TAIL(&server->clients, client, entry);
    if (++server->client_count > CONNECTIONS_MAX)
        evhttp_connection_free(TAILQ_FIRST(&server->clients)->connection);
}

static struct bufferevent *on_accept(struct event_base *base, void *argument)
{
    struct http_server *server = argument;
    track_newcomer(-1, 0, server);
    server->newcomer = bufferevent_socket_new(base, -1, 0);
    REQUIRE(server->newcomer != NULL);
    bufferevent_incref(server->newcomer);
    event_active(server->welcome, 0, 0);
    return server->newcomer;
}

static void resume_accepting(evutil_socket_t unused, short what, void *listener)
{
    (void)unused, (void)what;
    evconnlistener_enable(listener);
}

/* Out of descriptors, say. The socket stays readable, so without a pause the loop would spin. */
static void on_accept_failed(struct evconnlistener *listener, void *unused)
{
    (void)unused;
    log_warn("cannot accept an HTTP connection: %m");
    evconnlistener_disable(listener);
    event_base_once(evconnlistener_get_base(listener), -1, EV_TIMEOUT, resume_accepting, listener,
                    &(struct timeval){.tv_sec = 1});
}

/* Not all of 127.0.0.0/8: a service mesh's proxy hands on strangers from 127.0.0.6. */
static bool is_from_this_host(struct evhttp_request *request)
{
    char *peer = NULL;
    ev_uint16_t port = 0;
    evhttp_connection_get_peer(evhttp_request_get_connection(request), &peer, &port);
    return strcmp(peer, "127.0.0.1") == 0 || strcmp(peer, "::1") == 0 ||
           strcmp(peer, "::ffff:127.0.0.1") == 0;
}

const char *http_parameter(const struct http_server *server, const char *name)
{
    const char *value = evhttp_find_header(&server->parameters, name);
    return value != NULL && *value != '\0' ? value : NULL;
}

static int route_request(struct http_server *server, struct evhttp_request *request, struct buffer *body,
                         const char **content_type)
{
    if ((evhttp_request_get_command(request) & (EVHTTP_REQ_GET | EVHTTP_REQ_HEAD)) == 0) {
        evhttp_add_header(evhttp_request_get_output_headers(request), "Allow", "GET, HEAD");
        buffer_add_text(body, "only GET and HEAD are served\n");
        return HTTP_BADMETHOD;
    }
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
    const char *host = evhttp_find_header(evhttp_request_get_input_headers(request), "Host");
    for (const struct http_route *route = server->routes; path != NULL && route->path != NULL; route++) {
        if (strcmp(route->path, path) != 0)
            continue;
        if (route->sensitive && server->sensitive_stays_local && !is_from_this_host(request)) {
            buffer_add_text(body, "this page is served to its own host only; forward the port\n");
            return HTTP_FORBIDDEN;
        }
        bool local = server->on_loopback || server->sensitive_stays_local;
        if (route->sensitive && local && host != NULL && !address_is_local_host(host)) {
            buffer_add_text(body, "on a loopback address, open this page as localhost or by IP address\n");
            return HTTP_FORBIDDEN;
        }
        *content_type = route->content_type;
        /* A query that cannot be read leaves no parameters, so a probe may have any. */
        evhttp_parse_query_str(evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request)),
                               &server->parameters);
        int status = route->answer(server->argument, body);
        evhttp_clear_headers(&server->parameters);
        return status;
    }
    buffer_add_text(body, "not found; there are:");
    for (const struct http_route *route = server->routes; route->path != NULL; route++)
        buffer_printf(body, " %s", route->path);
    buffer_add_text(body, "\n");
    return HTTP_NOTFOUND;
}

static void on_request(struct evhttp_request *request, void *argument)
{
    struct buffer body = {0};
    const char *content_type = "text/plain; charset=utf-8";
    int status = route_request(argument, request, &body, &content_type);

    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    evhttp_add_header(headers, "Content-Type", content_type);
    evhttp_add_header(headers, "Connection", "close");
    evhttp_add_header(headers, "Cache-Control", "no-store");
    evhttp_add_header(headers, "X-Content-Type-Options", "nosniff");
    evhttp_add_header(headers, "Content-Security-Policy",
                      "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
                      "img-src data:; connect-src 'self'; base-uri 'none'; frame-ancestors 'none'");
    if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD)
        evbuffer_add(evhttp_request_get_output_buffer(request), buffer_text(&body), body.length);
    buffer_free(&body);
    evhttp_send_reply(request, status, NULL, NULL);
}

static struct evconnlistener *bind_first(struct event_base *base, const struct http_address *address,
                                         bool *on_loopback, struct error *error)
{
    struct addrinfo *found = address_look_up(address, error);
    if (found == NULL)
        return NULL;
    struct evconnlistener *listener = NULL;
    for (const struct addrinfo *each = found; each != NULL && listener == NULL; each = each->ai_next) {
        listener = evconnlistener_new_bind(base, NULL, NULL,
                                           LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE,
                                           BACKLOG, each->ai_addr, (int)each->ai_addrlen);
        *on_loopback = address_is_loopback(each->ai_addr);
        /* If the address is taken, trying the name's next one would hide that another process answers here.
         */
        if (listener == NULL && errno == EADDRINUSE)
            break;
    }
    if (listener == NULL)
        error_set(error, ERROR_FAILED, "%m");
    freeaddrinfo(found);
    return listener;
}

struct http_server *http_open(struct event_base *base, const struct http_address *address,
                              const struct http_route *routes, void *argument, struct error *error)
{
    bool on_loopback = false;
    struct evconnlistener *listener = bind_first(base, address, &on_loopback, error);
    if (listener == NULL)
        return NULL;
    struct http_server *server = memory_zeroed(1, sizeof *server);
    *server = (struct http_server){.base = base,
                                   .routes = routes,
                                   .argument = argument,
                                   .on_loopback = on_loopback,
                                   .sensitive_stays_local = address->sensitive_stays_local};
    TAILQ_INIT(&server->clients);
    server->http = evhttp_new(base);
    server->welcome = event_new(base, -1, 0, track_newcomer, server);
    REQUIRE(server->http != NULL && server->welcome != NULL);
    evhttp_set_max_headers_size(server->http, HEADERS_MAX_BYTES);
    evhttp_set_max_body_size(server->http, 0);
    evhttp_set_bevcb(server->http, on_accept, server);
    evhttp_set_gencb(server->http, on_request, server);
    evconnlistener_set_error_cb(listener, on_accept_failed);
    const struct evhttp_bound_socket *bound = evhttp_bind_listener(server->http, listener);
    REQUIRE(bound != NULL);
    return server;
}

void http_close(struct http_server *server)
{
    if (server == NULL)
        return;
    track_newcomer(-1, 0, server);
    evhttp_free(server->http);
    event_free(server->welcome);
    free(server);
}
