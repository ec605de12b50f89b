/* An outbox's database connection. A session lasts while all that the database has said is still true. After
 * a lost connection, a restart, a lost lease or a new era, the outbox forgets it all and begins a new one. */
#include "outbox.h"

#include "outboxd/store/schema.h"

/* Like the calls on the loop, it gives way to whoever holds a lock. */
static bool is_seeded(const struct outbox *outbox, struct db *db, struct error *error)
{
    const char *begin = outbox->publisher->many
                            ? "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = 20"
                            : "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = 500";
    struct topology *topology = db_script(db, begin, error) ? schema_topology(db, error) : NULL;
    struct error ignored;
    bool seeded = db_script(db, "COMMIT", topology != NULL ? error : &ignored) && topology != NULL;
    topology_free(topology);
    return seeded;
}

/* A schema that only a pattern has found is gone because someone dropped or renamed it. */
static bool may_install(const struct outbox *outbox, struct db *db)
{
    bool named = outbox->schema == NULL;
    for (const char *const *pattern = outbox->publisher->config.patterns.schemas; !named && *pattern != NULL;
         pattern++)
        named = strcmp(*pattern, outbox->schema) == 0;
    struct error ignored;
    return named || db_execute(db, "SELECT '" DB_SCHEMA_MARK "'::pg_catalog.regnamespace", NULL, &ignored);
}

static bool check_or_migrate(void *argument, struct db *db, struct error *error)
{
    const struct outbox *outbox = argument;
    if (schema_check(db, error) && is_seeded(outbox, db, error))
        return true;
    /* With either of these states, a test suite may be in the middle of emptying the tables. */
    if (!outbox->publisher->config.migrate || db_is_broken(db) || error_is_sqlstate(error, "55000") ||
        error_is_sqlstate(error, "55P03") || !may_install(outbox, db))
        return false;
    int from = 0;
    if (!schema_migrate(db, &(struct schema_plan){0}, &from, error))
        return error_wrap(error, "cannot migrate");
    if (from < schema_version())
        log_info("migrated the outbox schema from version %d to %d", from, schema_version());
    return true;
}

static void on_up(void *argument, bool listening)
{
    struct outbox *outbox = argument;
    outbox->idle.listening = listening;
    relay_allow_idle_wait(outbox->relay, listening);
    session_restart(outbox);
    outbox_step(outbox);
}

static void on_notified(void *argument)
{
    struct outbox *outbox = argument;
    outbox->idle.watched = false;
    relay_request_scan(outbox->relay);
    outbox_step(outbox);
}

static void forget_lease(struct outbox *outbox)
{
    outbox->lease.boot = 0;
    outbox->lease.lane_count = 0;
    ownership_forget(&outbox->lease.ownership, outbox->relay);
    home_cancel(outbox);
    outbox->idle.notified = false;
    idle_end(outbox, 0);
}

static void on_down(void *argument, const struct error *error)
{
    struct outbox *outbox = argument;
    outbox->stats.faults[FAULT_DATABASE]++;
    outbox->database_up = false;
    outbox->session++;
    /* What is in flight can still be acknowledged, and is recorded when the database is back. */
    relay_pause(outbox->relay, true);
    streams_cancel(outbox);
    forget_lease(outbox);
    log_warn("%s; trying again", error->text);
    /* Waiting does not mend a missing schema, so `run --drain` fails at once. */
    const struct publisher_config *config = &outbox->publisher->config;
    if (config->drain && !config->migrate && outbox->topology == NULL && error->kind != ERROR_UNAVAILABLE &&
        !error_is_sqlstate(error, "55P03"))
        outbox_give_up_drain(outbox, error);
    outbox_step(outbox);
}

void session_open(struct outbox *outbox)
{
    const struct async_db_hooks hooks = {check_or_migrate, on_up, on_notified, on_down, outbox};
    outbox->async = async_db_open(outbox->database->pool, outbox->stats.name, &hooks);
}

static void forget(struct outbox *outbox)
{
    outbox->session++;
    streams_cancel(outbox);
    streams_keep_unmarked(outbox);
    relay_reset(outbox->relay);
    forget_lease(outbox);
}

void session_restart(struct outbox *outbox)
{
    forget(outbox);
    outbox_request_topology(outbox);
}

void session_fail(struct outbox *outbox, const struct error *error)
{
    async_db_reset(outbox->async, error);
}

static void apply(struct outbox *outbox, struct topology *topology)
{
    const struct topology *old = outbox->topology;
    bool same_outbox = old != NULL && old->installed_at_ms == topology->installed_at_ms &&
                       strcmp(old->source, topology->source) == 0;
    if (!same_outbox || streams_have_new_era(outbox, topology))
        forget(outbox);
    streams_apply(outbox, topology, same_outbox);
    relay_reload(outbox->relay);
    idle_end(outbox, 0);
    topology_free(outbox->topology);
    outbox->topology = topology;
    outbox->stats.epoch = topology->epoch;
    if (!outbox->database_up)
        log_info("connected to PostgreSQL: source %s, epoch %d", topology->source, topology->epoch);
    outbox->database_up = true;
    relay_pause(outbox->relay, false);
    background_run_now(outbox);
    if (outbox->lease.boot == 0)
        outbox_request_heartbeat(outbox);
}

static void on_topology(void *argument, const struct rows *rows, const struct error *error)
{
    struct outbox *outbox = argument;
    struct error problem;
    struct topology *topology = rows != NULL ? topology_parse(rows_json(rows, 0, 0), &problem) : NULL;
    bool outdated = outbox->topology_state == TOPOLOGY_LOADING_OUTDATED;
    outbox->topology_state = TOPOLOGY_CURRENT;
    if (topology == NULL) {
        session_fail(outbox, rows != NULL ? &problem : error);
    } else if (outdated) {
        topology_free(topology);
        outbox_request_topology(outbox);
    } else {
        apply(outbox, topology);
    }
    outbox_step(outbox);
}

void session_step(struct outbox *outbox)
{
    if (outbox->topology_state == TOPOLOGY_WANTED) {
        outbox->topology_state = TOPOLOGY_LOADING;
        store_start_topology(outbox->async, on_topology, outbox);
    }
}

bool session_check(struct outbox *outbox, int64_t boot, int64_t revision)
{
    if (boot != outbox->lease.boot) {
        log_warn("PostgreSQL has restarted, failed over or been restored behind this connection");
        session_restart(outbox);
        return false;
    }
    if (revision == outbox->topology->revision)
        return true;
    if (outbox->topology_state == TOPOLOGY_CURRENT)
        outbox_request_topology(outbox);
    return false;
}
