#include "outboxd/format/topology.h"

#include "outboxd/base/json.h"
#include "outboxd/base/memory.h"
#include "outboxd/format/message.h"

#include <stdlib.h>

static int compare_routes(const void *a, const void *b)
{
    return strcmp(((const struct topology_route *)a)->aggregate_type,
                  ((const struct topology_route *)b)->aggregate_type);
}

static bool parse_streams(struct topology *topology)
{
    const cJSON *list = json_member(topology->json, "streams");
    const cJSON *item;
    topology->streams = memory_zeroed((size_t)cJSON_GetArraySize(list), sizeof *topology->streams);
    cJSON_ArrayForEach (item, list) {
        const char *state = json_text(item, "state");
        const char *name = json_text(item, "name");
        int64_t id = json_int(item, "id");
        if (state == NULL || name == NULL || strlen(name) > 255 || id < 1 || id >= TOPOLOGY_STREAMS_MAX)
            return false;
        topology->streams[topology->stream_count++] = (struct topology_stream){
            .id = (int)id,
            .name = name,
            .era = (int)json_int(item, "era"),
            .state = strcmp(state, "ok") == 0        ? STREAM_OK
                     : strcmp(state, "mending") == 0 ? STREAM_MENDING
                                                     : STREAM_HALTED,
        };
    }
    return true;
}

static bool parse_route(struct topology *topology, const cJSON *item, struct topology_route *route)
{
    const char *name = json_text(item, "stream");
    const char *subject = json_text(item, "subject");
    route->aggregate_type = json_text(item, "aggregate_type");
    route->subject = subject != NULL ? subject : topology->fallback.subject;
    route->stream = name != NULL ? topology_find_stream(topology, name) : NULL;
    if (route->stream == NULL || route->subject == NULL || strlen(route->subject) > 255)
        return false;
    topology->streams[route->stream - topology->streams].in_use = true;
    return true;
}

static bool parse(struct topology *topology)
{
    const cJSON *json = topology->json;
    int64_t lanes = json_int(json, "lanes");
    topology->revision = json_int(json, "revision");
    topology->epoch = (int)json_int(json, "epoch");
    topology->inherited_through = json_int(json, "inherited_through");
    topology->inherited_epoch = (int)json_int(json, "inherited_epoch");
    topology->lanes = (int)lanes;
    topology->installed_at_ms = json_int(json, "installed_at_ms");
    topology->source = json_text(json, "source");
    topology->create_stream = json_bool(json, "create_stream");
    topology->stream_replicas = (int)json_int(json, "stream_replicas");
    topology->stream_max_age_ms = json_int(json, "stream_max_age_ms");
    topology->stream_max_bytes = json_int(json, "stream_max_bytes");
    if (topology->source == NULL || lanes < 1 || lanes > TOPOLOGY_LANES_MAX || !parse_streams(topology) ||
        !parse_route(topology, json, &topology->fallback))
        return false;
    struct buffer encoded = {0};
    message_add_header_value(&encoded, topology->source);
    topology->source_header = encoded.data;

    const cJSON *list = json_member(json, "routes");
    const cJSON *item;
    topology->routes = memory_zeroed((size_t)cJSON_GetArraySize(list), sizeof *topology->routes);
    cJSON_ArrayForEach (item, list) {
        struct topology_route *route = &topology->routes[topology->route_count++];
        if (!parse_route(topology, item, route) || route->aggregate_type == NULL)
            return false;
    }
    qsort(topology->routes, topology->route_count, sizeof *topology->routes, compare_routes);
    return true;
}

struct topology *topology_parse(cJSON *json, struct error *error)
{
    struct topology *topology = memory_zeroed(1, sizeof *topology);
    topology->json = json;
    if (parse(topology))
        return topology;
    topology_free(topology);
    error_set(error, ERROR_FAILED,
              "the outbox's seed rows are missing, as after a truncation or a schema-only dump. "
              "Put them back with `outboxd migrate`");
    return NULL;
}

void topology_free(struct topology *topology)
{
    if (topology == NULL)
        return;
    cJSON_Delete(topology->json);
    free(topology->source_header);
    free(topology->routes);
    free(topology->streams);
    free(topology);
}

const struct topology_route *topology_route(const struct topology *topology, const char *aggregate_type)
{
    const struct topology_route wanted = {.aggregate_type = aggregate_type};
    const struct topology_route *route =
        bsearch(&wanted, topology->routes, topology->route_count, sizeof wanted, compare_routes);
    return route != NULL ? route : &topology->fallback;
}

const struct topology_stream *topology_find_stream(const struct topology *topology, const char *name)
{
    for (size_t i = 0; i < topology->stream_count; i++) {
        if (strcmp(topology->streams[i].name, name) == 0)
            return &topology->streams[i];
    }
    return NULL;
}
