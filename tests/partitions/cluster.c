/* The brokers. The other system has no stream, and nothing may ever change that. */
#include "world.h"

void cluster_cut(struct world *world, int node)
{
    struct cluster *cluster = &world->cluster;
    cluster->cut = node;
    cluster->cut_leads = node == cluster->leader;
    cluster->cut_ms = cluster->elected_ms = world->now_ms;
    cluster->cut_length = cluster->length;
    cluster->deposed_ms = world->now_ms + 10000 + pick(world, 10000);
    if (cluster->cut_leads) {
        /* At once, if a follower had been missing the leader for a while. */
        cluster->elected_ms += pick(world, 2) == 0 ? 200 : 4000 + pick(world, 5000);
        cluster->leader = (node + 1 + pick(world, 2)) % NODES;
    }
}

void cluster_heal(struct world *world)
{
    world->cluster.cut = NO_NODE;
}

void cluster_lose(struct world *world, bool whole)
{
    struct cluster *cluster = &world->cluster;
    cluster->exists = !whole;
    cluster->length = whole ? 0 : pick(world, cluster->length);
    cluster->has_lost = true;
}

bool cluster_has_quorum(const struct world *world, int node)
{
    return node != ELSEWHERE && node != world->cluster.cut && world->now_ms >= world->cluster.elected_ms;
}

static bool deposed_leader_answers(const struct world *world)
{
    const struct cluster *cluster = &world->cluster;
    return cluster->cut != NO_NODE && cluster->cut_leads && world->now_ms < cluster->deposed_ms;
}

bool cluster_describe(struct world *world, int node, struct description *description)
{
    const struct cluster *cluster = &world->cluster;
    bool stale = node == cluster->cut;
    int64_t heard_ms = (stale ? cluster->cut_ms : world->now_ms) / 1000 * 1000;
    *description = (struct description){0};
    if (node == ELSEWHERE)
        return true;
    *description = (struct description){
        .answer = {.asked_ms = world->now_ms,
                   .answered_ms = world->now_ms + 1,
                   .replicated = true,
                   .from_leader = true,
                   .leader = (uint64_t)(stale ? node : cluster->leader),
                   .quorum_age_ms = world->now_ms - heard_ms},
        .exists = cluster->exists,
        .created = cluster->created,
        .length = stale ? cluster->cut_length : cluster->length,
    };
    /* A follower that has just started answers too, from a log that is behind. */
    if (!stale && pick(world, 50) == 0) {
        description->answer.from_leader = false;
        description->length /= 2;
    }
    return stale ? deposed_leader_answers(world) : cluster_has_quorum(world, node);
}

int cluster_read(struct world *world, int node, int end)
{
    const struct cluster *cluster = &world->cluster;
    bool stale = node == cluster->cut || (deposed_leader_answers(world) && pick(world, 4) == 0);
    return stale && cluster->cut_length < end ? cluster->cut_length : end;
}

int cluster_store(struct world *world, int node, int event)
{
    struct cluster *cluster = &world->cluster;
    expect(world, node != ELSEWHERE, "nothing is sent to another system");
    if (!cluster_has_quorum(world, node) || !cluster->exists)
        return 0;
    for (int i = 0; i < cluster->length; i++)
        expect(world, cluster->log[i] != event, "no event is stored twice");
    cluster->log[cluster->length++] = event;
    return cluster->length;
}

bool cluster_create(struct world *world, int node)
{
    expect(world, node != ELSEWHERE, "nothing is created in another system");
    if (!cluster_has_quorum(world, node))
        return false;
    world->cluster.created += !world->cluster.exists;
    world->cluster.exists = true;
    return true;
}
