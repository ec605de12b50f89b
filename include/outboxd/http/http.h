/* A small read-only HTTP server on the loop, and the client that probes it.
 *
 * Every connection carries one GET or HEAD with at most 8 KiB of headers and no body, and lasts
 * 5 s at most. Of more than 64 connections the oldest is closed, so idle ones cannot keep a probe out. */
#pragma once

#include "outboxd/base/buffer.h"
#include "outboxd/base/error.h"

#define HTTP_LISTEN_DEFAULT "127.0.0.1:9477"

struct event_base;

struct http_address {
    char host[256]; /* without brackets */
    int port;
    bool sensitive_stays_local; /* a sensitive route answers only a client at 127.0.0.1 or ::1 */
};

/* Reads HOST:PORT, [IPV6]:PORT, or :PORT for every IPv4 interface. */
bool http_parse_address(const char *text, struct http_address *address, struct error *error);

struct http_route {
    const char *path;
    const char *content_type;
    /* Shows users' data. On a loopback address it is refused under a foreign Host, since a web site
     * can point its own name there. */
    bool sensitive;
    /* Fills the body and returns the status. Must not block. */
    int (*answer)(void *argument, struct buffer *body);
};

struct http_server;

/* Looks the name up and binds, which blocks: call it before the loop runs. `routes` ends with a
 * NULL path, and must outlive the server. */
struct http_server *http_open(struct event_base *base, const struct http_address *address,
                              const struct http_route *routes, void *argument, struct error *error);
/* Takes NULL too. */
void http_close(struct http_server *server);

/* Asks a server that listens at `address` on this machine. Blocks for 3 s at most per address of the
 * name, plus its lookup. */
bool http_get(const struct http_address *address, const char *path, int *status, struct buffer *body,
              struct error *error);
