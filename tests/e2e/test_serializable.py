"""The outbox makes no SERIALIZABLE writer fail because of another that has nothing to do with it."""

import psycopg
import pytest

from support.env import Env
from support.tables import changes, fold, live_rows, make_accounts

pytestmark = pytest.mark.no_c

EMIT = "outbox.emit('order', {id}, 'changed', '1')"
KEYED = "outbox.emit('order', {id}, 'changed', '1', idempotency_key => '{key}')"
ADOPTED = "INSERT INTO inbox VALUES (md5('{id}{key}')::uuid, 'order', '{id}', 'changed', '1')"
# Each with the number of events that it leaves when run with the keys a, b, and b again.
WAYS = {
    "plain": (f"SELECT {EMIT}", 3),
    "key": (f"SELECT {KEYED}", 2),
    "bulk": (f"SELECT count({EMIT}) FROM generate_series(1, 40)", 120),
    "bulk with keys": ("SELECT count(outbox.emit('order', {id}, 'changed', '1', idempotency_key => '{key}' || n))"
                       " FROM generate_series(1, 40) n", 80),
    "view": ("INSERT INTO outbox.events (aggregate_type, aggregate_id, event_type, payload)"
             " VALUES ('order', {id}, 'changed', '1') RETURNING aggregate_seq", 3),
    "adopted": (ADOPTED, 2),
}


def serializable(env: Env) -> psycopg.Connection:
    return env.connect(options="-c default_transaction_isolation=serializable")


def watched(env: Env) -> list[tuple]:
    """What the open transactions have read, of the tables that writers write. Another's write to it is a conflict."""
    return env.sql("""SELECT relation::regclass::text, locktype FROM pg_locks
                      WHERE mode = 'SIReadLock' AND relation::regclass::text ~ '^outbox[.](counter|event|queue)'
                        AND database = (SELECT oid FROM pg_database WHERE datname = current_database())""")


def assert_numbered(env: Env, aggregates: int, events: int) -> None:
    assert env.sql("SELECT array_agg(aggregate_seq ORDER BY created_at) FROM outbox.events GROUP BY aggregate_id") == [
        (list(range(1, events + 1)),)] * aggregates


@pytest.mark.parametrize("way", WAYS)
def test_writers_of_different_aggregates_all_commit(env, way):
    """The aggregates are new in the first round, and the third repeats the second."""
    env.sql("CREATE TABLE inbox (id uuid, aggregatetype text, aggregateid text, type text, payload json);"
            "SELECT outbox.adopt('inbox')")
    statement, events = WAYS[way]
    writers = [serializable(env) for _ in range(3)]
    for key in "abb":
        for id, writer in enumerate(2 * writers):
            writer.execute(statement.format(id=id, key=key))
        assert watched(env) == []
        for writer in writers:
            writer.commit()
    assert_numbered(env, 6, events)
    env.drain()
    env.assert_delivered()


def test_writers_of_tracked_rows_all_commit(env):
    make_accounts(env, 0)
    writers = [serializable(env) for _ in range(3)]
    for number in range(3):
        env.sql(f"CREATE TABLE t{number} (id int PRIMARY KEY, v int); SELECT outbox.track('t{number}')")
    for statement in ["INSERT INTO {0} SELECT n, 0 FROM generate_series(1, 300) n", "SELECT FROM {0} FOR UPDATE",
                      *40 * ["UPDATE {0} SET v = v + 1 WHERE id = 1"], "UPDATE {0} SET id = 0 WHERE id = 2",
                      "COMMIT", "DELETE FROM {0}"]:
        for number, writer in enumerate(writers):
            writer.commit() if statement == "COMMIT" else writer.execute(statement.format(f"t{number}"))
        assert watched(env) == [], statement
    for writer in writers:
        writer.commit()
    assert fold(changes(env, "aggregate_type = 'public.t1'")) == {}


def test_changes_made_by_the_applications_triggers_stay_in_order(env):
    make_accounts(env, 2)
    env.run("backfill", "accounts")
    env.sql("""CREATE FUNCTION again() RETURNS trigger LANGUAGE plpgsql AS
                   'BEGIN UPDATE accounts SET balance = balance + 1 WHERE id = NEW.id; RETURN NULL; END';
               CREATE TRIGGER a AFTER UPDATE ON accounts FOR EACH ROW WHEN (NEW.balance % 50 <> 0)
               EXECUTE FUNCTION again()""")
    writer = serializable(env)
    for _ in range(2):
        writer.execute("UPDATE accounts SET balance = balance + 1")
    writer.commit()
    assert fold(changes(env)) == live_rows(env) and len(changes(env)) == 202


def test_numbers_go_on_across_levels_and_savepoints(env):
    writer = serializable(env)
    env.emit_many(80, aggregates=2)
    env.emit_many(80, aggregates=2, conn=writer)
    with pytest.raises(psycopg.errors.DivisionByZero), writer.transaction():
        env.emit_many(80, aggregates=2, conn=writer)
        writer.execute("SELECT 1 / 0")
    env.emit_many(2, aggregates=2, conn=writer)
    writer.commit()
    env.emit_many(80, aggregates=2)
    assert_numbered(env, 2, 121)


def test_a_repeated_key_is_judged_as_at_other_levels(env):
    first, writer = env.emit(key="k"), serializable(env)
    assert env.emit(key="k", conn=writer) == first
    with pytest.raises(psycopg.errors.UniqueViolation, match="idempotency_key"):
        env.emit(key="k", payload="[]", conn=writer)


def test_a_bulk_emit_does_not_walk_the_counters_versions(env):
    writer = serializable(env)
    env.emit_many(2000, aggregates=2, conn=writer)
    assert env.one("SELECT pg_stat_get_xact_numscans('outbox.counter_pkey'::regclass)", conn=writer) < 20
