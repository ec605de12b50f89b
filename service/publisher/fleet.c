#include "outbox.h"

#include <stdlib.h>

enum {
    TICK_MS = 500,
    /* A new database is found by one search, and its outboxes by another that follows at once. */
    SEARCH_MS = 5000,
};

static struct outbox_name name_of(const struct database *database)
{
    return (struct outbox_name){.database = database->name};
}

static void search(struct database *database);

static void on_up(void *argument, bool listening)
{
    (void)listening;
    struct database *database = argument;
    database->search.due_ms = 0;
    search(database);
}

static void on_down(void *argument, const struct error *error)
{
    struct database *database = argument;
    /* Its outboxes say so themselves. */
    if (TAILQ_EMPTY(&database->outboxes))
        log_warn("%s; trying again", error->text);
}

static struct database *add_database(struct publisher *publisher, const char *name)
{
    struct database *database = memory_zeroed(1, sizeof *database);
    database->publisher = publisher;
    database->config = *publisher->config.database;
    database->config.database = database->name = memory_copy_text(name);
    database->pool = db_pool_open(publisher->base, publisher->pool, &database->config, publisher->many);
    TAILQ_INIT(&database->outboxes);
    TAILQ_INSERT_TAIL(&publisher->databases, database, next);
    if (publisher->many) {
        const struct async_db_hooks hooks = {NULL, on_up, watch_hurry, on_down, database};
        database->async = async_db_open(database->pool, name_of(database), &hooks);
        watch_open(database);
    }
    return database;
}

static void disconnect(struct database *database)
{
    if (database->async != NULL)
        async_db_stop(database->async);
    struct outbox *outbox;
    TAILQ_FOREACH (outbox, &database->outboxes, in_database)
        async_db_stop(outbox->async);
    db_pool_stop(database->pool);
}

static void free_database(struct database *database)
{
    TAILQ_REMOVE(&database->publisher->databases, database, next);
    if (database->async != NULL) {
        async_db_free(database->async);
        watch_close(database);
    }
    db_pool_free(database->pool);
    free(database->name);
    free(database);
}

/* Takes the name out of the list, and returns whether it was there. */
static bool take_name(cJSON *names, const char *name)
{
    cJSON *item;
    cJSON_ArrayForEach (item, names) {
        if (strcmp(item->valuestring, name) == 0) {
            cJSON_Delete(cJSON_DetachItemViaPointer(names, item));
            return true;
        }
    }
    return false;
}

static void follow_schemas(struct database *database, cJSON *names)
{
    struct outbox *outbox;
    TAILQ_FOREACH (outbox, &database->outboxes, in_database) {
        if (!take_name(names, outbox->stats.name.schema))
            outbox_retire(outbox);
    }
    const cJSON *name;
    cJSON_ArrayForEach (name, names)
        outbox_add(database, name->valuestring);
}

static void follow_databases(struct publisher *publisher, cJSON *names)
{
    struct database *database;
    TAILQ_FOREACH (database, &publisher->databases, next) {
        if (database->lists_databases || take_name(names, database->name) || database->retired)
            continue;
        database->retired = true;
        follow_schemas(database, NULL);
        disconnect(database);
    }
    const cJSON *name;
    cJSON_ArrayForEach (name, names)
        add_database(publisher, name->valuestring);
}

static void search_work(void *argument)
{
    struct database *database = argument;
    const struct outbox_patterns *patterns = &database->publisher->config.patterns;
    struct store store = store_on_async(database->async);
    struct error *error = &database->search.error;
    database->search.found = database->lists_databases
                                 ? store_find_databases(store, patterns, error)
                                 : store_find_schemas(store, patterns, database->name, error);
}

static void search_done(void *argument)
{
    struct database *database = argument;
    struct publisher *publisher = database->publisher;
    cJSON *found = database->search.found;
    bool first = !fleet_is_known(publisher);
    database->search.running = false;
    if (found != NULL && !database->retired && publisher->shutdown.state <= SHUTDOWN_DRAINING) {
        async_db_mark_healthy(database->async);
        database->search.done_once = true;
        database->search.due_ms = clock_now_ms() + SEARCH_MS;
        if (database->lists_databases)
            follow_databases(publisher, found);
        else
            follow_schemas(database, found);
    } else if (found == NULL && async_db_is_up(database->async)) {
        log_warn("cannot look for outboxes: %s", database->search.error.text);
    }
    cJSON_Delete(found);
    if (first && fleet_is_known(publisher) && publisher->outbox_count == 0 && !publisher->config.drain)
        log_warn("no outbox matches --schema and --database yet; `outboxd migrate` installs one");
    publisher_wake(publisher);
}

static void search(struct database *database)
{
    if (database->search.running || !async_db_is_up(database->async) ||
        clock_now_ms() < database->search.due_ms)
        return;
    struct outbox_name before = log_set_outbox(name_of(database));
    database->search.running = true;
    task_start(database->publisher->pool, TASK_JOB, search_work, search_done, database);
    log_set_outbox(before);
}

/* An idle outbox steps too seldom to answer, in time, a copy of its database that asks who else is there. */
static void tend(struct database *database)
{
    for (struct outbox *outbox = TAILQ_FIRST(&database->outboxes), *next; outbox != NULL; outbox = next) {
        next = TAILQ_NEXT(outbox, in_database);
        if (outbox->retired && outbox->busy_tasks == 0 && !async_db_is_busy(outbox->async))
            outbox_free(outbox);
        else if (!outbox->retired && home_has_news(outbox))
            outbox_step(outbox);
    }
    search(database);
    if (database->retired && TAILQ_EMPTY(&database->outboxes) && !database->search.running &&
        !db_pool_is_busy(database->pool) && !async_db_is_busy(database->async))
        free_database(database);
}

static void on_tick(evutil_socket_t socket, short what, void *argument)
{
    (void)socket, (void)what;
    struct publisher *publisher = argument;
    publisher->stats.database_up = false;
    for (struct database *database = TAILQ_FIRST(&publisher->databases), *next; database != NULL;
         database = next) {
        next = TAILQ_NEXT(database, next);
        publisher->stats.database_up |= database->search.done_once && async_db_is_up(database->async);
        tend(database);
    }
    timer_start_ms(publisher->tick, TICK_MS);
}

void fleet_open(struct publisher *publisher)
{
    const struct outbox_patterns *patterns = &publisher->config.patterns;
    if (!publisher->many) {
        outbox_add(add_database(publisher, publisher->config.database->database), NULL);
        return;
    }
    publisher->tick = evtimer_new(publisher->base, on_tick, publisher);
    timer_start_ms(publisher->tick, TICK_MS);
    if (patterns->databases[0] != NULL && patterns_name_all_databases(patterns)) {
        cJSON *names = store_find_databases((struct store){0}, patterns, NULL);
        follow_databases(publisher, names);
        cJSON_Delete(names);
    } else {
        add_database(publisher, NULL)->lists_databases = patterns->databases[0] != NULL;
    }
}

bool fleet_is_known(const struct publisher *publisher)
{
    const struct database *database;
    TAILQ_FOREACH (database, &publisher->databases, next) {
        if (publisher->many && !database->search.done_once && !database->retired)
            return false;
    }
    return true;
}

void fleet_stop(struct publisher *publisher)
{
    db_stop_waiting(0);
    struct database *database;
    TAILQ_FOREACH (database, &publisher->databases, next)
        disconnect(database);
}

void fleet_free(struct publisher *publisher)
{
    for (struct database *database = TAILQ_FIRST(&publisher->databases), *following; database != NULL;
         database = following) {
        following = TAILQ_NEXT(database, next);
        for (struct outbox *outbox = TAILQ_FIRST(&database->outboxes), *next; outbox != NULL; outbox = next) {
            next = TAILQ_NEXT(outbox, in_database);
            outbox_free(outbox);
        }
        free_database(database);
    }
    if (publisher->tick != NULL)
        event_free(publisher->tick);
}
