/* What _heartbeat and _declare_loss do. */
#include "world.h"

static void free_lanes(struct database *database, int index)
{
    for (int lane = 0; lane < LANES; lane++) {
        if (database->owners[lane] == index)
            database->owners[lane] = -1;
    }
}

void database_expire(struct world *world)
{
    for (int index = 0; index < PUBLISHERS; index++) {
        struct row *row = &world->database.rows[index];
        if (row->expires_ms != 0 && row->expires_ms <= world->now_ms) {
            *row = (struct row){0};
            free_lanes(&world->database, index);
        }
    }
}

static int share_of(const struct database *database, int index)
{
    bool any_ready = false;
    int total = 0, rank = 0;
    for (int i = 0; i < PUBLISHERS; i++)
        any_ready = any_ready || database->rows[i].ready;
    for (int i = 0; i < PUBLISHERS; i++) {
        const struct row *row = &database->rows[i];
        bool counts = row->ready || (row->expires_ms != 0 && !row->stray && !any_ready);
        total += counts;
        rank = counts && i == index ? total : rank;
    }
    return rank == 0 ? 0 : (LANES + total - rank) / total;
}

void database_heartbeat(struct world *world, int index, const struct row *row)
{
    struct database *database = &world->database;
    struct publisher *publisher = &world->publishers[index];
    struct heartbeat *heartbeat = &publisher->heartbeat;
    database->rows[index] = *row;
    *heartbeat = (struct heartbeat){.grant = {.share = share_of(database, index), .lease_ms = LEASE_MS},
                                    .era = database->era};
    int owned = 0;
    for (int lane = 0; lane < LANES; lane++) {
        if (database->owners[lane] == index && publisher->ownership.states[lane] == OWNED_RELEASING)
            database->owners[lane] = -1;
        owned += database->owners[lane] == index;
    }
    for (int lane = 0; lane < LANES; lane++) {
        if (database->owners[lane] < 0 && owned < heartbeat->grant.share) {
            database->owners[lane] = index;
            database->tokens[lane]++;
            owned++;
        }
        heartbeat->grant.tokens[lane] = database->owners[lane] == index ? database->tokens[lane] : 0;
    }
    for (int other = 0; other < PUBLISHERS; other++) {
        if (other != index && database->rows[other].connected && !database->rows[other].stray)
            heartbeat->peers[heartbeat->peer_count++] = database->rows[other];
    }
}

int database_top(const struct world *world)
{
    const int *receipts = world->database.receipts;
    int top = -1;
    for (int event = 0; event < world->database.event_count; event++) {
        if (receipts[event] > (top < 0 ? 0 : receipts[top]))
            top = event;
    }
    return top;
}

void database_declare_loss(struct world *world)
{
    struct database *database = &world->database;
    expect(world, world->cluster.has_lost, "only a real loss is declared");
    world->cluster.has_lost = false;
    database->era++;
    for (int event = 0; event < database->event_count; event++) {
        if (database->receipts[event] > world->cluster.length)
            database->receipts[event] = 0;
    }
}
