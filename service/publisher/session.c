/* The publisher's side of the database connection. A session is a stretch in which all that the
 * database has said can be trusted to hold; after anything that casts doubt on that, the publisher
 * forgets it all and starts like a new one. */
#include "state.h"

#include "outboxd/json.h"
#include "outboxd/schema.h"

static bool is_seeded(struct db *db, struct error *error)
{
    struct topology *topology = schema_topology(db, error);
    bool seeded = topology != NULL;
    topology_free(topology);
    return seeded;
}

static bool check_or_migrate(const struct publisher *publisher, struct db *db, struct error *error)
{
    if (schema_check(db, error) && is_seeded(db, error))
        return true;
    if (!publisher->config.migrate || db_is_broken(db))
        return false;
    int from = 0;
    if (!schema_migrate(db, &(struct schema_plan){0}, &from, error))
        return error_wrap(error, "cannot migrate");
    if (from < schema_version())
        log_info("migrated the outbox schema from version %d to %d", from, schema_version());
    return true;
}

static bool prepare(void *argument, struct db *db, struct error *error)
{
    /* Where transactions can be prepared, writers never ring. */
    int64_t preparable = 0;
    return check_or_migrate(argument, db, error) &&
           db_query_int(db, "SHOW max_prepared_transactions", NULL, &preparable, error) &&
           (preparable > 0 || db_listen(db, "outboxd", error));
}

static void on_up(void *argument, bool listening)
{
    struct publisher *publisher = argument;
    relay_allow_dozing(publisher->relay, listening);
    session_restart(publisher);
    publisher_step(publisher);
}

static void on_notified(void *argument)
{
    struct publisher *publisher = argument;
    relay_poke(publisher->relay);
    publisher_step(publisher);
}

static void on_down(void *argument, const struct error *error)
{
    struct publisher *publisher = argument;
    publisher->stats.faults[FAULT_DATABASE]++;
    publisher->stats.database_up = false;
    publisher->session++;
    /* What is in flight can still be acknowledged, and is recorded when the database is back. */
    relay_pause(publisher->relay, true);
    watch_cancel(publisher);
    lease_forget(publisher);
    log_warn("%s; trying again", error->text);
    ending_database_failed(publisher, error);
    publisher_step(publisher);
}

void session_open(struct publisher *publisher)
{
    const struct link_hooks hooks = {prepare, on_up, on_notified, on_down, publisher};
    publisher->link = link_open(publisher->base, publisher->pool, &publisher->database, &hooks);
}

static void forget(struct publisher *publisher)
{
    publisher->session++;
    watch_cancel(publisher);
    watch_keep_unmarked(publisher);
    relay_reset(publisher->relay);
    lease_forget(publisher);
}

void session_restart(struct publisher *publisher)
{
    forget(publisher);
    session_load_topology(publisher);
}

void session_fail(struct publisher *publisher, const struct error *error)
{
    link_reset(publisher->link, error);
}

static void apply(struct publisher *publisher, struct topology *topology)
{
    const struct topology *old = publisher->topology;
    bool same_outbox = old != NULL && old->installed_at_ms == topology->installed_at_ms &&
                       strcmp(old->source, topology->source) == 0;
    if (!same_outbox || watch_sees_new_era(publisher, topology))
        forget(publisher);
    watch_apply(publisher, topology, same_outbox);
    relay_reload(publisher->relay);
    topology_free(publisher->topology);
    publisher->topology = topology;
    publisher->stats.epoch = topology->epoch;
    if (!publisher->stats.database_up)
        log_info("connected to PostgreSQL: source %s, epoch %d", topology->source, topology->epoch);
    publisher->stats.database_up = true;
    relay_pause(publisher->relay, false);
    chores_wake(publisher);
    if (publisher->lease.boot == 0)
        lease_beat(publisher);
}

static void on_topology(void *argument, const struct rows *rows, const struct error *error)
{
    struct publisher *publisher = argument;
    struct error problem;
    struct topology *topology = rows != NULL ? topology_parse(rows_json(rows, 0, 0), &problem) : NULL;
    publisher->loading = false;
    if (topology == NULL) {
        session_fail(publisher, rows != NULL ? &problem : error);
    } else if (publisher->load_again) {
        topology_free(topology);
        session_load_topology(publisher);
    } else {
        apply(publisher, topology);
    }
    publisher_step(publisher);
}

void session_load_topology(struct publisher *publisher)
{
    relay_pause(publisher->relay, true);
    publisher->load_again = publisher->loading;
    if (!publisher->loading)
        link_call(publisher->link, "SELECT outbox._topology()", NULL, on_topology, publisher);
    publisher->loading = true;
}

bool session_check(struct publisher *publisher, const cJSON *result)
{
    if (json_int(result, "boot") != publisher->lease.boot) {
        log_warn("PostgreSQL has restarted, failed over or been restored behind this connection");
        session_restart(publisher);
        return false;
    }
    if (json_int(result, "revision") == publisher->topology->revision)
        return true;
    if (!publisher->loading)
        session_load_topology(publisher);
    return false;
}
