/* A description gives only the version of the server that answers. A follower's shows in the answer about a
 * consumer that it hosts, and a cluster puts each on a replica by chance. So consumers are made until every
 * follower has had one. */
#include "outboxd/nats/batches.h"

#include "connection.h"
#include "consumer.h"
#include "outboxd/base/clock.h"
#include "outboxd/base/json.h"
#include "outboxd/base/memory.h"
#include "outboxd/nats/sender.h"

enum {
    /* Of three replicas, these miss one of two followers once in 8,000 times. */
    TRIES = 24,
    SURVEY_MS = 1000,
    PATIENT_SURVEY_MS = 7000,
    /* How long a finding is kept. */
    FIT_MS = 600000,
    UNFIT_MS = 60000,
    UNSEEN_MS = 5000,
    /* A follower answers every second. After a longer silence it may come back as another version. */
    SILENT_MS = 3000,
    /* A stream on one disk makes a temporary store for each batch. */
    PRICE_ON_ONE_DISK = 32,
};

bool batches_suit_version(int version)
{
    return version >= GREETING_VERSION(2, 14, 3) ||
           (version >= GREETING_VERSION(2, 12, 12) && version < GREETING_VERSION(2, 13, 0));
}

/* The entry of a server, or else the one that is the first to expire. Needs the lock. */
static struct known_server *entry_for(struct broker *broker, uint64_t name_hash)
{
    struct known_server *oldest = broker->servers;
    for (struct known_server *known = oldest; known < broker->servers + COUNT_OF(broker->servers); known++) {
        if (known->name_hash == name_hash)
            return known;
        oldest = known->until_ms < oldest->until_ms ? known : oldest;
    }
    return oldest;
}

static void remember(struct broker *broker, const char *name, bool fit, int64_t keep_ms)
{
    uint64_t hash = reply_hash(name, strlen(name));
    pthread_mutex_lock(&broker->lock);
    *entry_for(broker, hash) = (struct known_server){hash, clock_now_ms() + keep_ms, fit};
    pthread_mutex_unlock(&broker->lock);
}

static bool recall(struct broker *broker, const char *name, bool *fit)
{
    uint64_t hash = reply_hash(name, strlen(name));
    pthread_mutex_lock(&broker->lock);
    struct known_server known = *entry_for(broker, hash);
    pthread_mutex_unlock(&broker->lock);
    *fit = known.fit;
    return known.name_hash == hash && clock_now_ms() < known.until_ms;
}

/* False if a follower is unfit or silent. Otherwise *unknown is one that must be asked, or NULL. */
static bool review(struct broker *broker, const cJSON *followers, const char **unknown)
{
    bool fine = true;
    const cJSON *follower;
    *unknown = NULL;
    cJSON_ArrayForEach (follower, followers) {
        const char *name = json_text(follower, "name");
        bool fit = false;
        if (name == NULL)
            return false;
        if (json_bool(follower, "offline") || json_int(follower, "active") / 1000000 >= SILENT_MS) {
            remember(broker, name, false, 0);
            fine = false;
        } else if (recall(broker, name, &fit)) {
            fine = fine && fit;
        } else {
            *unknown = name;
        }
    }
    return fine;
}

static bool ask_one(struct broker *broker, const char *stream, int64_t last_seq, bool patient)
{
    const struct reader_options options = {
        .stream = stream, .start_seq = last_seq + 1, .end_seq = last_seq + 1, .headers_only = true};
    struct consumer consumer;
    struct error ignored;
    if (!consumer_create(broker, &options, patient, &consumer, &ignored))
        return false;
    consumer_delete(broker, stream, &consumer);
    bool fit = batches_suit_version(consumer.version);
    remember(broker, consumer.node, fit, fit ? FIT_MS : UNFIT_MS);
    return true;
}

bool batches_suit_servers(struct broker *broker, const char *stream, const struct stream_info *info,
                          bool patient)
{
    const cJSON *config = json_member(info->json, "config");
    const cJSON *followers = json_member(json_member(info->json, "cluster"), "replicas");
    if (!batches_suit_version(greeting_version_in(config)) ||
        cJSON_GetArraySize(followers) < json_int(config, "num_replicas") - 1)
        return false;
    int64_t deadline_ms = clock_now_ms() + (patient ? PATIENT_SURVEY_MS : SURVEY_MS);
    const char *unknown;
    for (int tries = 0; review(broker, followers, &unknown); tries++) {
        if (unknown == NULL)
            return true;
        /* With other retention than limits, a consumer would change what the stream keeps. */
        if (!info->readable)
            return false;
        if (tries == TRIES || clock_now_ms() >= deadline_ms ||
            !ask_one(broker, stream, info->last_seq, patient))
            remember(broker, unknown, false, UNSEEN_MS);
    }
    return false;
}

void batches_examine(struct broker *broker, const char *stream, struct stream_info *info)
{
    const cJSON *config = json_member(info->json, "config");
    const char *storage = json_text(config, "storage");
    bool on_one_disk =
        json_int(config, "num_replicas") <= 1 && storage != NULL && strcmp(storage, "file") == 0;
    /* Republished messages keep the batch headers, for which another stream would refuse them. */
    bool usable = json_bool(config, "allow_atomic") && !cJSON_IsObject(json_member(config, "republish")) &&
                  batches_suit_servers(broker, stream, info, false);
    info->batch_price = !usable ? 0 : on_one_disk ? PRICE_ON_ONE_DISK : 1;
}
