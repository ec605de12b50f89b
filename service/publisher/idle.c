#include "outbox.h"

#include "outboxd/base/json.h"

#include <stdlib.h>

enum {
    WATCH_AFTER_MS = 20,
    /* By then the relay has noted each long transaction, and only scans in order to see one end. */
    WATCH_WRITERS_AFTER_MS = 1000,
    WRITERS_MAX = 64,
    QUIET_AFTER_MS = 3000,
    LONE_MS = QUIET_AFTER_MS + 1000,
    /* The relay begins its idle wait after a second. */
    IDLE_WAIT_AFTER_MS = 1100,
    /* For outboxes whose writers will not notify, and for the others. */
    POLL_MS = 40,
    POLL_NOTIFIED_MS = 1000,
};

static void arm(struct database *database, int64_t due_ms)
{
    struct watch *watch = &database->watch;
    if (due_ms >= watch->due_ms)
        return;
    watch->due_ms = due_ms;
    if (!watch->running)
        timer_start_ms(watch->timer, MAX_OF(0, due_ms - clock_now_ms()));
}

static bool is_urgent(const struct outbox *outbox)
{
    return !outbox->idle.notified || outbox->idle.writers > 0 || !db_pool_hears(outbox->database->pool);
}

static void set_watched(struct outbox *outbox, int64_t after_ms)
{
    struct idle *idle = &outbox->idle;
    int64_t now_ms = clock_now_ms();
    idle->watched =
        outbox->publisher->many && now_ms - idle->moved_ms >= after_ms && relay_is_empty(outbox->relay);
    if (idle->watched)
        arm(outbox->database, now_ms + (is_urgent(outbox) ? POLL_MS : POLL_NOTIFIED_MS));
}

static void take_activity(struct outbox *outbox, int64_t for_ms)
{
    int64_t now_ms = clock_now_ms();
    if (outbox_is_quiet(outbox, now_ms))
        outbox->idle.lone_until_ms = now_ms + LONE_MS;
    outbox->idle.watched = false;
    outbox->idle.moved_ms = MAX_OF(outbox->idle.moved_ms, now_ms + for_ms);
}

void idle_take_mark(struct outbox *outbox)
{
    take_activity(outbox, 0);
}

void idle_end(struct outbox *outbox, int64_t for_ms)
{
    take_activity(outbox, for_ms);
    outbox->idle.lone_until_ms = 0;
}

static void take_last(struct outbox *outbox, int64_t last)
{
    if (last == outbox->idle.last)
        return;
    outbox->idle.last = last;
    outbox->idle.notified = false;
    take_activity(outbox, 0);
}

void idle_take_position(struct outbox *outbox, int64_t last, bool idle_wait)
{
    outbox->idle.notified |= idle_wait;
    outbox->idle.writers = 0;
    take_last(outbox, last);
    set_watched(outbox, WATCH_AFTER_MS);
}

void idle_take_scan(struct outbox *outbox, const struct scan_summary *summary, int rows)
{
    struct idle *idle = &outbox->idle;
    take_last(outbox, summary->last);
    if (rows > 0)
        take_activity(outbox, 0);
    idle->watched = false;
    idle->writers = summary->after.count;
    idle->newest_writer = 0;
    for (int i = 0; i < summary->after.count; i++)
        idle->newest_writer = MAX_OF(idle->newest_writer, summary->after.at[i]);
    if (idle->writers > 0 && idle->writers <= WRITERS_MAX)
        set_watched(outbox, WATCH_WRITERS_AFTER_MS);
}

bool outbox_is_quiet(const struct outbox *outbox, int64_t now_ms)
{
    return outbox->publisher->many && now_ms - outbox->idle.moved_ms >= QUIET_AFTER_MS &&
           outbox->publisher->shutdown.state == SHUTDOWN_NONE;
}

bool outbox_is_idle(const struct outbox *outbox, int64_t now_ms)
{
    return outbox_is_quiet(outbox, now_ms) ||
           (now_ms < outbox->idle.lone_until_ms && outbox->publisher->shutdown.state == SHUTDOWN_NONE);
}

int64_t idle_wake_ms(const struct outbox *outbox, int64_t now_ms)
{
    const struct idle *idle = &outbox->idle;
    int64_t wake_ms = idle->moved_ms + IDLE_WAIT_AFTER_MS;
    return idle->listening && !idle->notified && wake_ms > now_ms ? wake_ms : RELAY_NEVER;
}

static bool has_moved(const struct idle *idle, const cJSON *position, const cJSON *running)
{
    int writers = 0;
    for (const cJSON *xact = idle->writers > 0 && running != NULL ? running->child : NULL; xact != NULL;
         xact = xact->next)
        writers += json_to_int(xact) <= idle->newest_writer;
    return position == NULL || json_to_int(position) != idle->last || writers < idle->writers;
}

/* If the statement fails, each outbox scans by itself. The one to blame then fails alone, and is watched no
 * more. */
static void on_answer(void *argument, const struct rows *rows, const struct error *error)
{
    (void)error;
    struct database *database = argument;
    struct watch *watch = &database->watch;
    cJSON *answer = rows != NULL ? rows_json(rows, 0, 0) : NULL;
    const cJSON *position = cJSON_GetArrayItem(json_member(answer, "positions"), 0);
    const cJSON *running = json_member(answer, "running");
    for (const int *number = watch->numbers; *number >= 0; number++) {
        struct outbox *outbox = database->publisher->numbered[*number];
        if (outbox != NULL && outbox->idle.watched && has_moved(&outbox->idle, position, running)) {
            outbox->idle.watched = false;
            relay_request_scan(outbox->relay);
            outbox_step(outbox);
        }
        position = position != NULL ? position->next : NULL;
    }
    cJSON_Delete(answer);
    free(watch->numbers);
    watch->numbers = NULL;
    watch->running = false;
    if (watch->due_ms != RELAY_NEVER)
        timer_start_ms(watch->timer, MAX_OF(0, watch->due_ms - clock_now_ms()));
}

static void on_due(evutil_socket_t socket, short what, void *argument)
{
    (void)socket, (void)what;
    struct database *database = argument;
    struct watch *watch = &database->watch;
    int64_t now_ms = clock_now_ms();
    bool all = now_ms >= watch->all_due_ms;
    if (all)
        watch->all_due_ms = now_ms + POLL_NOTIFIED_MS;
    watch->due_ms = RELAY_NEVER;
    size_t most = database->publisher->numbered_count, count = 0;
    const char **schemas = memory_zeroed(most, sizeof *schemas);
    int *numbers = memory_zeroed(most + 1, sizeof *numbers);
    int64_t due_ms = RELAY_NEVER;
    const struct outbox *outbox;
    TAILQ_FOREACH (outbox, &database->outboxes, in_database) {
        if (!outbox->idle.watched || outbox->retired)
            continue;
        due_ms = MIN_OF(due_ms, is_urgent(outbox) ? now_ms + POLL_MS : watch->all_due_ms);
        if (all || is_urgent(outbox)) {
            schemas[count] = outbox->schema;
            numbers[count++] = (int)outbox->number;
        }
    }
    numbers[count] = -1;
    watch->running = count > 0 && database->publisher->shutdown.state <= SHUTDOWN_DRAINING;
    if (watch->running) {
        watch->numbers = numbers;
        store_start_watch(database->async, schemas, count, on_answer, database);
    } else {
        free(numbers);
    }
    free((void *)schemas);
    arm(database, due_ms);
}

void watch_open(struct database *database)
{
    database->watch = (struct watch){.timer = evtimer_new(database->publisher->base, on_due, database),
                                     .due_ms = RELAY_NEVER};
}

void watch_hurry(void *argument)
{
    struct database *database = argument;
    database->watch.all_due_ms = 0;
    arm(database, clock_now_ms());
}

void watch_close(struct database *database)
{
    event_free(database->watch.timer);
}
