/* Which user gets which connection, so that one that is locked or slow delays no other.
 *
 * A server's process keeps some megabytes of plans for each schema that it has served. So each kind of
 * statement has its link, and may use another only after a wait. */
#include "pool.h"

enum {
    SLOW_US = 25000,
    AT_ONCE = 1,
};

/* The wait in microseconds after which a kind of statement may use each link; 0 for never. */
struct waits {
    int64_t us[DB_POOL_CONNECTIONS_MAX];
};

static const struct waits first_only = {{[LINK_FOR_QUICK] = AT_ONCE}};
static const struct waits any = {{AT_ONCE, AT_ONCE, AT_ONCE, AT_ONCE}};
static const struct waits quick = {
    {[LINK_FOR_QUICK] = AT_ONCE, [LINK_FOR_SLOW] = 10000, [LINK_FOR_TASKS] = 50000}};
static const struct waits slow = {{[LINK_FOR_SLOW] = AT_ONCE, [LINK_FOR_TASKS] = 250000}};
static const struct waits of_task = {{[LINK_FOR_TASKS] = AT_ONCE, [LINK_FOR_SLOW] = 1000000}};
/* Events may wait behind it. */
static const struct waits of_awaited_task = {
    {[LINK_FOR_TASKS] = AT_ONCE, [LINK_FOR_SLOW] = 10000, [LINK_FOR_QUICK] = 250000}};
static const struct waits blocked = {{[LINK_FOR_BLOCKED] = AT_ONCE}};

void turns_review(struct async_db *async)
{
    struct db_pool *pool = async->pool;
    bool waits = async->link == NULL && (async->state == USER_UNPREPARED ||
                                         (async->state == USER_UP && !STAILQ_EMPTY(&async->calls)));
    if (waits)
        event_active(pool->kick, EV_TIMEOUT, 0);
    if (waits == (async->waiting_since_us != 0))
        return;
    async->waiting_since_us = waits ? clock_now_us() : 0;
    if (waits)
        TAILQ_INSERT_TAIL(&pool->waiting, async, turn);
    else
        TAILQ_REMOVE(&pool->waiting, async, turn);
}

static const struct waits *waits_of(const struct async_db *async, int64_t now_ms)
{
    const struct db_pool *pool = async->pool;
    const struct call *call = async->state != USER_UNPREPARED ? STAILQ_FIRST(&async->calls) : NULL;
    if (pool->outbox_count <= 1)
        return &first_only;
    if (now_ms < pool->crowded_until_ms)
        return &any;
    if (now_ms < async->blocked_until_ms)
        return &blocked;
    if (call == NULL || call->done == NULL)
        return call != NULL && STAILQ_NEXT(call, next) != NULL ? &of_awaited_task : &of_task;
    return async->cost_us > SLOW_US ? &slow : &quick;
}

/* If no link that it may use is idle, it opens one for later, and lowers *again_us to when it may use
 * another. */
static struct link *find_idle(const struct async_db *async, int64_t now_us, int64_t *again_us)
{
    struct db_pool *pool = async->pool;
    const struct waits *waits = waits_of(async, now_us / 1000);
    struct link *closed = NULL, *best = NULL;
    bool opening = false;
    for (struct link *link = pool->links; link < pool->links + COUNT_OF(pool->links); link++) {
        int64_t wait_us = waits->us[link - pool->links];
        if (wait_us == 0)
            continue;
        if (wait_us != AT_ONCE && now_us < async->waiting_since_us + wait_us)
            *again_us = MIN_OF(*again_us, async->waiting_since_us + wait_us);
        else if (link->state == LINK_IDLE && (best == NULL || wait_us < waits->us[best - pool->links]))
            best = link;
        else if (link->state == LINK_OPENING)
            opening = true;
        else if (link->state == LINK_CLOSED)
            closed = link;
    }
    if (best != NULL || closed == NULL || opening)
        return best;
    if (now_us / 1000 >= pool->crowded_until_ms)
        link_open(closed);
    else
        *again_us = MIN_OF(*again_us, pool->crowded_until_ms * 1000);
    return NULL;
}

/* Starting a call can end it, and so change the line. Returns whether to look again from its head. */
static bool give_one(struct db_pool *pool, int64_t now_us, int64_t *again_us)
{
    struct async_db *async;
    TAILQ_FOREACH (async, &pool->waiting, turn) {
        struct link *link = find_idle(async, now_us, again_us);
        if (link != NULL) {
            link_run(link, async);
            return true;
        }
    }
    return false;
}

void turns_give(struct db_pool *pool)
{
    if (pool->state <= POOL_UP && pool->links[LINK_FOR_QUICK].state == LINK_CLOSED &&
        clock_now_ms() >= pool->crowded_until_ms)
        link_open(&pool->links[LINK_FOR_QUICK]);
    if (pool->must_subscribe && pool->can_listen && pool->links[LINK_FOR_QUICK].state == LINK_IDLE)
        link_subscribe(&pool->links[LINK_FOR_QUICK]);
    if (TAILQ_EMPTY(&pool->waiting))
        return;
    int64_t now_us = clock_now_us();
    int64_t again_us = INT64_MAX;
    while (pool->state == POOL_UP && give_one(pool, now_us, &again_us))
        again_us = INT64_MAX;
    if (again_us != INT64_MAX)
        timer_start_us(pool->kick, MAX_OF(0, again_us - now_us));
}
