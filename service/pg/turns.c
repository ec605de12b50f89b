/* Which user gets which connection, so that one that is locked or slow delays no other.
 *
 * The first link listens, and PostgreSQL holds notifications back during a statement, so it runs only quick
 * ones. The middle links run those of slow users and of tasks, and prepare users. The last is for users that
 * have met a lock. A server's process caches the plans of each schema that it has served, so a quick user
 * moves to another link only after a wait. */
#include "pool.h"

enum {
    FIRST = 0,
    LAST = DB_POOL_CONNECTIONS_MAX - 1,
    SLOW_US = 25000,
    SPILL_US = 5000,
};

struct range {
    int first, last;
};

void turns_review(struct async_db *async)
{
    struct db_pool *pool = async->pool;
    bool may_call = async->state == USER_UP || async->state == USER_SUBSCRIBING;
    bool waits = async->link == NULL &&
                 (async->state == USER_UNPREPARED || (may_call && !STAILQ_EMPTY(&async->calls)));
    if (waits == (async->waiting_since_us != 0))
        return;
    async->waiting_since_us = waits ? clock_now_us() : 0;
    if (!waits) {
        TAILQ_REMOVE(&pool->waiting, async, turn);
        return;
    }
    TAILQ_INSERT_TAIL(&pool->waiting, async, turn);
    event_active(pool->kick, EV_TIMEOUT, 0);
}

/* Lowers *again_us if the range is going to widen. */
static struct range allowed_links(const struct async_db *async, int64_t now_us, int64_t *again_us)
{
    const struct db_pool *pool = async->pool;
    const struct call *call = async->state != USER_UNPREPARED ? STAILQ_FIRST(&async->calls) : NULL;
    if (pool->outbox_count <= 1 || (call != NULL && call->listens))
        return (struct range){FIRST, FIRST};
    if (now_us / 1000 < pool->crowded_until_ms)
        return (struct range){FIRST, LAST};
    if (now_us / 1000 < async->blocked_until_ms)
        return (struct range){LAST, LAST};
    if (call == NULL || async->cost_us > SLOW_US)
        return (struct range){FIRST + 1, LAST - 1};
    if (now_us >= async->waiting_since_us + SPILL_US)
        return (struct range){FIRST, LAST - 1};
    *again_us = MIN_OF(*again_us, async->waiting_since_us + SPILL_US);
    int own = call->done != NULL ? FIRST : FIRST + 1;
    return (struct range){own, own};
}

/* If none in the range is idle, it opens one for later. */
static struct link *find_idle(struct db_pool *pool, struct range range, int64_t now_us)
{
    struct link *closed = NULL;
    bool opening = false;
    for (struct link *link = &pool->links[range.first]; link <= &pool->links[range.last]; link++) {
        if (link->state == LINK_IDLE)
            return link;
        opening = opening || link->state == LINK_OPENING;
        if (closed == NULL && link->state == LINK_CLOSED)
            closed = link;
    }
    if (closed != NULL && !opening && now_us / 1000 >= pool->crowded_until_ms)
        link_open(closed);
    return NULL;
}

/* Starting a call can end it, and so change the line. Returns whether to look again from its head. */
static bool give_one(struct db_pool *pool, int64_t now_us, int64_t *again_us)
{
    struct async_db *async;
    TAILQ_FOREACH (async, &pool->waiting, turn) {
        struct link *link = find_idle(pool, allowed_links(async, now_us, again_us), now_us);
        if (link != NULL) {
            link_run(link, async);
            return true;
        }
    }
    return false;
}

void turns_give(struct db_pool *pool)
{
    if (pool->state <= POOL_UP && pool->links[FIRST].state == LINK_CLOSED)
        link_open(&pool->links[FIRST]);
    if (TAILQ_EMPTY(&pool->waiting))
        return;
    int64_t now_us = clock_now_us();
    int64_t again_us = INT64_MAX;
    while (pool->state == POOL_UP && give_one(pool, now_us, &again_us))
        again_us = INT64_MAX;
    if (again_us != INT64_MAX)
        timer_start_us(pool->kick, MAX_OF(0, again_us - now_us));
}
