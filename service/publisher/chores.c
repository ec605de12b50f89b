/* Runs the chores. */
#include "state.h"

void publisher_add_chore(struct publisher *publisher, const struct chore *chore, void *argument)
{
    REQUIRE(publisher->chore_count < COUNT_OF(publisher->chores));
    publisher->chores[publisher->chore_count++] =
        (struct chore_slot){.publisher = publisher, .chore = chore, .run.argument = argument};
}

static void work(void *argument)
{
    struct chore_slot *slot = argument;
    slot->succeeded = slot->chore->work(&slot->run);
}

static void done(void *argument)
{
    struct chore_slot *slot = argument;
    struct publisher *publisher = slot->publisher;
    slot->running = false;
    publisher->busy_tasks--;
    connection_put(slot->connection);
    slot->due_ms =
        slot->again ? 0 : clock_now_ms() + (slot->succeeded ? slot->run.pause_ms : slot->chore->pause_ms);
    /* A lost connection has been logged already. */
    if (!slot->succeeded && link_is_up(publisher->link)) {
        publisher->stats.faults[FAULT_CHORE]++;
        log_warn("%s failed, and will be tried again: %s", slot->chore->name, slot->run.error.text);
    }
    if (slot->chore->done != NULL)
        slot->chore->done(slot->run.argument, slot->succeeded);
    publisher_step(publisher);
}

static bool is_in_scope(const struct publisher *publisher, const struct chore *chore)
{
    /* Another NATS system would show none of the consumers that hold pruning. */
    return publisher->ending.phase <= PHASE_DRAINING &&
           (chore->scope == CHORE_LEADER
                ? lease_is_first(publisher) && !watch_may_be_stray(publisher)
                : publisher->stats.lanes_held > 0 || publisher->home.state == HOME_IN_DOUBT);
}

int64_t chores_step(struct publisher *publisher, int64_t now_ms)
{
    int64_t due_ms = RELAY_NEVER;
    for (struct chore_slot *slot = publisher->chores; slot < publisher->chores + publisher->chore_count;
         slot++) {
        if (slot->running)
            continue;
        if (!is_in_scope(publisher, slot->chore)) {
            slot->due_ms = 0;
        } else if (now_ms < slot->due_ms) {
            due_ms = MIN_OF(due_ms, slot->due_ms);
        } else {
            slot->connection = connection_take(publisher);
            slot->run = (struct chore_run){
                .argument = slot->run.argument,
                .link = publisher->link,
                .broker = slot->connection != NULL ? sender_broker(slot->connection->sender) : NULL,
                .pause_ms = slot->chore->pause_ms,
            };
            slot->running = true;
            slot->again = false;
            publisher->busy_tasks++;
            task_start(publisher->pool, TASK_JOB, work, done, slot);
        }
    }
    return due_ms;
}

void chores_wake(struct publisher *publisher)
{
    for (size_t i = 0; i < publisher->chore_count; i++) {
        publisher->chores[i].due_ms = 0;
        publisher->chores[i].again = true;
    }
}
