/* The parameters of the request that a route is answering. */
#pragma once

#include "outboxd/http/http.h"

/* Decoded, and valid until the route returns. NULL if it is missing or empty. */
const char *http_parameter(const struct http_server *server, const char *name);
