/* The shared settings, routes and streams as of one revision: a parsed outbox._topology(). */
#pragma once

#include "outboxd/base/error.h"

#include <cjson/cJSON.h>
#include <stddef.h>
#include <stdint.h>

#define TOPOLOGY_LANES_MAX 256
#define TOPOLOGY_STREAMS_MAX 256 /* ids run from 1 to 255 */

enum stream_state {
    STREAM_OK,
    STREAM_MENDING, /* it lost data, and the lost events are being queued again */
    STREAM_HALTED,  /* it lost more than resend_window, and waits for an operator */
};

struct topology_stream {
    int id;
    const char *name;
    int era;
    enum stream_state state;
    bool in_use; /* the default stream, or the target of a route */
};

struct topology_route {
    const char *aggregate_type; /* NULL in the default route */
    const struct topology_stream *stream;
    const char *subject; /* the template */
};

/* It owns all that it points to, and never changes. */
struct topology {
    int64_t revision;
    int epoch;
    /* Events up to this id keep the epoch before a restore. */
    int64_t inherited_through;
    int inherited_epoch;
    int lanes;
    int64_t installed_at_ms;
    const char *source;
    char *source_header; /* as ce-source carries it */
    bool create_stream;
    int stream_replicas;       /* 0 for auto */
    int64_t stream_max_age_ms; /* 0 for ever */
    int64_t stream_max_bytes;  /* 0 for no limit */
    struct topology_route fallback;
    struct topology_route *routes;
    size_t route_count;
    struct topology_stream *streams;
    size_t stream_count;
    cJSON *json;
};

/* Takes over `json`, which may be NULL. */
struct topology *topology_parse(cJSON *json, struct error *error);
void topology_free(struct topology *topology);

/* Never NULL. */
const struct topology_route *topology_route(const struct topology *topology, const char *aggregate_type);
const struct topology_stream *topology_find_stream(const struct topology *topology, const char *name);
