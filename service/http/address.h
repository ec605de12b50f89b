/* What the server and the probe share. */
#pragma once

#include "outboxd/http/http.h"

#include <netdb.h>

/* Blocks. Free the result with freeaddrinfo. */
struct addrinfo *address_look_up(const struct http_address *address, struct error *error);
bool address_is_loopback(const struct sockaddr *address);
/* Whether the value of a Host header is localhost or a literal address. */
bool address_is_local_host(const char *host);
