/* The memory that outboxes share for their events. There is half as much again as one may take, so one that
 * is stuck with all of its own leaves the others enough. None gets less than one share. */
#include "outbox.h"

enum {
    BUDGET = RELAY_SHARES * 3 / 2,
    FETCHES_PER_LIMIT = 4,
};

static void record(struct outbox *outbox, int used, int reserved)
{
    struct budget *all = &outbox->publisher->budget;
    all->used += used - outbox->budget.used;
    all->reserved += reserved - outbox->budget.reserved;
    all->users += (used > 0) - outbox->budget.users;
    outbox->budget = (struct budget){used, reserved, used > 0};
}

void budget_step(struct outbox *outbox)
{
    const struct budget *all = &outbox->publisher->budget;
    const struct budget *own = &outbox->budget;
    record(outbox, relay_share_used(outbox->relay), own->reserved);
    int left = BUDGET - (all->used - own->used) - (all->reserved - own->reserved);
    int share = MAX_OF(1, MIN_OF(MIN_OF(RELAY_SHARES, left), BUDGET / (all->users - own->users + 1)));
    if (relay_set_share(outbox->relay, share)) {
        outbox->share = share;
        record(outbox, own->used, 0);
    }
}

void budget_reserve_fetch(struct outbox *outbox)
{
    record(outbox, outbox->budget.used, outbox->share / FETCHES_PER_LIMIT);
}

void budget_leave(struct outbox *outbox)
{
    record(outbox, 0, 0);
}
