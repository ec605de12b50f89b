/* Getting a description of a stream from a server that hears from a majority of its replicas. */
#include "stream_check.h"

#include "outboxd/base/clock.h"
#include "outboxd/base/json.h"
#include "outboxd/base/memory.h"
#include "outboxd/nats/sender.h"

enum {
    /* Under load the followers are heard at once, and at rest every second. */
    PAUSE_FIRST_MS = 10,
    PAUSE_MOST_MS = 150,
    REPLICAS_MAX = 16,
};

bool description_is_replicated(const struct stream_info *info)
{
    return json_int(json_member(info->json, "config"), "num_replicas") > 1;
}

/* The answering server lists the other replicas, each with the time since it heard from it, or 0. */
static void read_cluster(const struct stream_info *info, struct answer *answer)
{
    const cJSON *cluster = json_member(info->json, "cluster");
    const char *leader = json_text(cluster, "leader");
    int64_t ages_ms[REPLICAS_MAX];
    int64_t heard = 0;
    const cJSON *replica;
    answer->replicated = description_is_replicated(info);
    answer->from_leader = leader != NULL;
    answer->leader = leader != NULL ? reply_hash(leader, strlen(leader)) : 0;
    cJSON_ArrayForEach (replica, json_member(cluster, "replicas")) {
        const char *name = json_text(replica, "name");
        int64_t age_ns = json_int(replica, "active");
        if (leader != NULL && name != NULL && strcmp(name, leader) == 0)
            answer->from_leader = false;
        if (age_ns <= 0 || heard == REPLICAS_MAX)
            continue;
        int64_t at = heard++;
        for (; at > 0 && ages_ms[at - 1] > age_ns / 1000000; at--)
            ages_ms[at] = ages_ms[at - 1];
        ages_ms[at] = age_ns / 1000000;
    }
    int64_t needed = json_int(json_member(info->json, "config"), "num_replicas") / 2;
    answer->quorum_age_ms = needed > 0 && needed <= heard ? ages_ms[needed - 1] : PROOF_NEVER;
}

bool describe_with_quorum(struct broker *broker, const char *stream, bool strict,
                          const atomic_bool *cancelled, struct stream_info *info, struct error *error)
{
    struct quorum quorum = {.strict = strict};
    for (int64_t pause_ms = PAUSE_FIRST_MS;; pause_ms = MIN_OF(2 * pause_ms, PAUSE_MOST_MS)) {
        struct answer answer = {.asked_ms = clock_now_ms()};
        stream_info_free(info);
        if (!stream_describe(broker, stream, info, error))
            return error->api_code == API_STREAM_NOT_FOUND;
        answer.answered_ms = clock_now_ms();
        read_cluster(info, &answer);
        enum quorum_state state = quorum_take(&quorum, &answer);
        if (state == QUORUM_PROVEN)
            return true;
        if (state == QUORUM_STALE)
            return error_set(error, ERROR_UNAVAILABLE,
                             "the server that answers for stream %s does not hear from a majority of its "
                             "replicas, and may be cut off",
                             stream);
        if (*cancelled)
            return error_set(error, ERROR_UNAVAILABLE, "the check was called off");
        clock_sleep_ms(pause_ms);
    }
}

bool check_describe(struct stream_check *check)
{
    return describe_with_quorum(check->broker, check->spec.name, check->plan.kind != CHECK_ROUTINE,
                                &check->cancelled, &check->info, &check->error);
}

int64_t description_time_us(const cJSON *object, const char *name)
{
    const char *text = json_text(object, name);
    int64_t wall_us = 0;
    return text != NULL && clock_parse_time(text, &wall_us) ? MAX_OF(wall_us, 0) : 0;
}
