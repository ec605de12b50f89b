#include "outboxd/nats/removal.h"

#include "outboxd/base/json.h"
#include "outboxd/nats/stream.h"

#include <inttypes.h>

enum {
    API_SEQUENCE_NOT_FOUND = 10043,
    API_DELETE_FAILED = 10057,
    STREAMS_MAX = 100000,
};

bool removal_delete(struct broker *broker, const char *stream, int64_t seq, struct error *error)
{
    struct error refusal = {0};
    cJSON *body = cJSON_CreateObject();
    json_add_int(body, "seq", seq);
    cJSON *answer = broker_request(broker, body, &refusal, "STREAM.MSG.DELETE.%s", stream);
    /* One code stands for any failure of the store, so only its text tells a hole. */
    bool gone = answer != NULL || refusal.api_code == API_SEQUENCE_NOT_FOUND ||
                (refusal.api_code == API_DELETE_FAILED && strstr(refusal.text, "no message found") != NULL);
    cJSON_Delete(answer);
    if (gone)
        return true;
    *error = refusal;
    return error_wrap(error, "cannot delete message %" PRId64 " of stream %s%s", seq, stream,
                      strstr(refusal.text, "not permitted") != NULL ? ", which has deny_delete" : "");
}

/* Adds the next page to `configs`. *total is how many streams there are. */
static bool list_page(struct broker *broker, cJSON *configs, int64_t *listed, int64_t *total,
                      struct error *error)
{
    cJSON *body = cJSON_CreateObject();
    json_add_int(body, "offset", *listed);
    cJSON *page = broker_request(broker, body, error, "STREAM.LIST");
    if (page == NULL)
        return false;
    int64_t before = *listed;
    const cJSON *info;
    cJSON_ArrayForEach (info, json_member(page, "streams")) {
        if (json_text(json_member(info, "config"), "name") != NULL)
            cJSON_AddItemToArray(configs, cJSON_Duplicate(json_member(info, "config"), true));
        (*listed)++;
    }
    *total = json_int(page, "total");
    const char *missing = cJSON_GetStringValue(cJSON_GetArrayItem(json_member(page, "missing"), 0));
    bool whole = missing == NULL || error_set(error, ERROR_UNAVAILABLE, "stream %s did not answer", missing);
    cJSON_Delete(page);
    return whole && ((*total <= STREAMS_MAX && (*listed > before || *listed >= *total)) ||
                     error_set(error, ERROR_FAILED, "got %" PRId64 " of %" PRId64 ", and can take %d",
                               *listed, *total, STREAMS_MAX));
}

cJSON *removal_list_streams(struct broker *broker, struct error *error)
{
    cJSON *configs = cJSON_CreateArray();
    for (int64_t listed = 0, total = 1; listed < total;) {
        if (!list_page(broker, configs, &listed, &total, error)) {
            cJSON_Delete(configs);
            error_wrap(error, "cannot list the streams");
            return NULL;
        }
    }
    return configs;
}

static bool names(const cJSON *origin, const cJSON *config)
{
    const char *name = json_text(origin, "name");
    return name != NULL && strcmp(name, json_text(config, "name")) == 0;
}

/* Whether some subject can match both. A part that a transform fills in can be anything. */
static bool may_overlap(const char *destination, const char *filter)
{
    for (;;) {
        size_t given = strcspn(destination, ".");
        size_t wanted = strcspn(filter, ".");
        if (*destination == '>' || *filter == '>' || strcspn(destination, "{$") < given)
            return true;
        if (*destination != '*' && *filter != '*' &&
            (given != wanted || memcmp(destination, filter, given) != 0))
            return false;
        if (destination[given] == '\0' || filter[wanted] == '\0')
            return destination[given] == filter[wanted];
        destination += given + 1;
        filter += wanted + 1;
    }
}

const char *removal_relation(const cJSON *to, const cJSON *from)
{
    const cJSON *item;
    if (names(json_member(to, "mirror"), from))
        return "mirrors";
    cJSON_ArrayForEach (item, json_member(to, "sources")) {
        if (names(item, from))
            return "sources";
    }
    const char *destination = json_text(json_member(from, "republish"), "dest");
    cJSON_ArrayForEach (item, json_member(to, "subjects")) {
        if (destination != NULL && cJSON_IsString(item) && may_overlap(destination, item->valuestring))
            return "may store what is republished by";
    }
    return NULL;
}
