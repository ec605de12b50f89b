"""What an application's test suite does between tests: outbox.reset(), or emptying every table."""

import random
import re

import psycopg
import pytest

from support import REPO, wait_until
from support.checker import check_stream
from support.storage import floors
from support.tables import make_accounts

WAITING = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"


def tables_of(env):
    return env.one("SELECT array_agg('outbox.' || tablename ORDER BY tablename) FROM pg_tables"
                   " WHERE schemaname = 'outbox'")


def source_of(env):
    return env.one("SELECT value FROM outbox.config() WHERE name = 'source'")


def configured(env):
    """With a stream, a subject and a route of its own, which the events of `round_arrives` need."""
    env.js.create_stream("BILLS", subjects=["bills.>"])
    env.configure(stream="SHOP", subject="shop.{event_type}", retention="3d", allow_reset=True)
    env.sql("SELECT outbox.route('bill', 'BILLS', 'bills.{event_type}')")
    return settings_of(env)


def settings_of(env):
    return env.sql("SELECT name, value FROM outbox.config() WHERE name <> 'source'"), env.sql("TABLE outbox.routes")


def round_arrives(env, used_sources):
    """Events that follow at once are numbered from 1, and reach their streams under a source that no others have."""
    for kind in ("order", "order", "bill"):
        env.emit(kind, 1, key=f"{kind}{env.one('SELECT count(*) FROM outbox.events')}")
    env.wait_sent()
    source = source_of(env)
    assert source not in used_sources
    used_sources.add(source)
    for stream, kind, numbers in (("SHOP", "order", [1, 2]), ("BILLS", "bill", [1])):
        messages = [message for message in env.messages(stream) if message.header("ce-source") == source]
        assert [message.number for message in messages] == numbers
        check_stream(messages, env.expected(f"aggregate_type = '{kind}'"))
    assert env.js.count("OUTBOX") == 0


@pytest.mark.no_c
def test_reset_needs_its_setting_and_forgets_all_but_the_setup(env):
    operator, writer, consumer = (env.connect(env.role(level), autocommit=True)
                                  for level in ("operator", "writer", "consumer"))
    make_accounts(env, 1)
    first = env.emit(key="once")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="allow_reset is off"):
        operator.execute("SELECT outbox.reset()")
    assert env.state(first) == "pending"
    settings = configured(env)
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        writer.execute("SELECT outbox.reset()")
    env.sql("CREATE TABLE outbox.mine AS SELECT 1; SELECT outbox.hold('audit', now())")
    env.drain()
    env.sql("SELECT outbox.seek('reader', 'elsewhere', 'order', '1', 5::bigint, 1)", conn=consumer)

    for isolation in ("READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"):
        source, suite = source_of(env), env.connect()
        suite.execute(f"SET TRANSACTION ISOLATION LEVEL {isolation}; SELECT FROM outbox.events")
        env.emit("late")
        env.emit_many(40, aggregate_type="own", conn=suite)
        suite.execute("SELECT outbox.reset()")
        env.emit("own", conn=suite)
        suite.commit()
        assert env.emit(key="once", conn=writer) != first
        env.sql("INSERT INTO accounts SELECT max(id) + 1, 0 FROM accounts")
        assert env.sql("SELECT aggregate_type, aggregate_seq FROM outbox.events ORDER BY 1") == [
            ("order", 1), ("own", 1), ("public.accounts", 1)]
        assert source_of(env) != source and settings_of(env) == settings
    assert env.sql("TABLE outbox.accepted") == [] and env.sql("TABLE outbox.mine") == [(1,)]
    assert env.sql("SELECT action FROM outbox.journal") == [("reset",)]
    env.drain()
    assert [message.headers["ce-txsize"] for message in env.messages("SHOP")[-3:]] == ["1"] * 3
    env.run("verify")


def test_reset_beside_busy_publishers(env):
    configured(env)
    env.start(), env.start()
    sources = set()
    for backlog in (0, 500, 20, 0):
        env.emit_many(backlog, aggregates=7)
        env.sql("SELECT outbox.reset()")
        round_arrives(env, sources)


def test_truncation_never_loses_a_deadlock_to_a_publisher(env):
    """The suite holds one table, the publisher holds others and waits for it, and then the suite wants them all."""
    configured(env)
    # This keeps the publisher, which waits first, from being the one to find a deadlock.
    env.sql(f"ALTER DATABASE {env.database} SET deadlock_timeout = '1min'")
    env.start(listen=True)
    everything = f"TRUNCATE {', '.join(tables_of(env))} RESTART IDENTITY"
    sources = set()
    for first in ("outbox.event", "outbox.lane"):
        round_arrives(env, sources)
        suite = env.connect()
        env.emit(conn=suite)
        suite.execute(f"SET deadlock_timeout = '1900ms'; TRUNCATE {first}")
        wait_until(lambda: env.one(WAITING), "the publisher to wait for that table")
        suite.execute(everything)
        suite.commit()
    round_arrives(env, sources)
    assert env.sql("SELECT proname FROM pg_proc JOIN outbox._access_list() ON name = proname, unnest(proconfig) setting"
                   " WHERE pronamespace = 'outbox'::regnamespace AND 'publisher' = ANY (levels) AND CASE WHEN"
                   " setting LIKE 'lock_timeout=%' THEN substr(setting, 14)::interval > '500 ms' END") == []


def test_events_go_on_to_their_streams_however_the_tables_are_emptied(env):
    settings, tables, chance = configured(env), tables_of(env), random.Random(1)
    env.start("--migrate")
    sources = set()
    round_arrives(env, sources)
    sequences = env.sql("SELECT sequencename FROM pg_sequences WHERE schemaname = 'outbox'")
    ways = [lambda: f"TRUNCATE {', '.join(tables)} RESTART IDENTITY CASCADE",
            lambda: "SET LOCAL session_replication_role = replica;" +
                    "".join(f"TRUNCATE {name} CASCADE;" for name in tables),
            lambda: "".join(f"ALTER TABLE {name} DISABLE TRIGGER ALL; DELETE FROM {name};" for name in tables) +
                    "".join(f"ALTER TABLE {name} ENABLE TRIGGER ALL;" for name in tables),
            lambda: f"TRUNCATE {', '.join(tables)};" +
                    "".join(f"ALTER SEQUENCE outbox.{name} RESTART;" for name, in sequences)]
    for way in ways:
        chance.shuffle(tables)
        env.emit_many(100, aggregates=7)
        env.sql(way())
        round_arrives(env, sources)
        assert settings_of(env) == settings


def test_no_floor_is_left_above_new_events(env):
    configured(env)
    truncate = f"TRUNCATE {', '.join(tables_of(env))} RESTART IDENTITY"
    restart = "ALTER SEQUENCE outbox.position RESTART"
    publisher, sources = env.start(), set()
    for wipe, running in (("SELECT outbox.reset()", True), (truncate, True), (f"{truncate}; {restart}", True),
                          (f"SELECT outbox.reset(); {restart}", True), (f"{restart}; {truncate}", False)):
        env.emit_many(200, aggregates=100)
        publisher.wait_for(lambda: min(floors(env)) >= 200, "every lane's floor to be stored")
        if not running:
            publisher.stop()
        env.sql(wipe)
        if not running:
            publisher = env.start()
        round_arrives(env, sources)
    publisher.stop()
    env.emit()
    env.drain()
    assert env.states() == {"sent": 4}


@pytest.mark.parametrize("last", ["counter", "event", "routing", "stream"])
def test_a_publisher_that_looks_before_the_last_table_is_emptied(env, last):
    settings = configured(env)
    env.drain()
    sources = {source_of(env)}
    env.emit("order", 1), env.emit("bill", 1)
    for name in tables_of(env):
        if name != f"outbox.{last}":
            env.sql(f"TRUNCATE {name} CASCADE")
    publisher = env.start("--migrate")
    publisher.wait_log("some of the outbox's tables were emptied" if last in ("counter", "event") else "holding 16")
    env.sql(f"TRUNCATE outbox.{last}")
    round_arrives(env, sources)
    env.drain()
    assert settings_of(env) == settings


@pytest.mark.no_c
def test_settings_come_back_with_whatever_is_called_next(env):
    make_accounts(env, 1)
    truncate = f"TRUNCATE {', '.join(tables_of(env))}, accounts"
    with pytest.raises(psycopg.Error, match="is tracked"):
        env.sql(truncate)
    settings, routes = configured(env)
    for call in ("reset()", "configure('retention', '3d')", "route('none', NULL)", None):
        env.sql(truncate)
        env.sql(f"SELECT outbox.{call}") if call else env.run("migrate")
        assert settings_of(env) == (settings, routes) and source_of(env), call
    env.sql(f"SELECT outbox.route('bill', NULL); {truncate}")
    env.run("migrate")
    assert settings_of(env) == (settings, [])


@pytest.mark.no_c
def test_tracked_and_adopted_tables_go_on_and_keep_their_secrets(env):
    env.configure(allow_reset=True)
    env.sql("CREATE TABLE person (id serial PRIMARY KEY, hash text); CREATE TABLE former (LIKE person INCLUDING ALL);"
            "SELECT outbox.track(name, exclude => '{hash}') FROM unnest('{person, former}'::regclass[]) name;"
            "SELECT outbox.untrack('former');"
            "CREATE TABLE legacy (id uuid, aggregatetype text, aggregateid text, type text, payload jsonb);"
            "SELECT outbox.adopt('legacy')")

    def events_after(wipe):
        env.sql(wipe)
        env.sql("INSERT INTO person (hash) VALUES ('secret'); INSERT INTO former (hash) VALUES ('secret');"
                "INSERT INTO legacy VALUES (gen_random_uuid(), 'old', '1', 'moved', '{}')")
        return env.sql("SELECT aggregate_type, aggregate_seq FROM outbox.events"
                       " WHERE payload::text NOT LIKE '%secret%' ORDER BY 1")

    expected = [("old", 1), ("public.former", 1), ("public.person", 1)]
    assert events_after("SELECT outbox.reset(); SELECT outbox.track('former')") == expected
    assert "public.person" not in [each["table"] for each in env.one("SELECT outbox.tracking_problems()")]
    truncate = f"TRUNCATE {', '.join(tables_of(env))}, person, former, legacy RESTART IDENTITY"
    assert events_after(truncate) == expected
    assert events_after(f"{truncate}; SELECT outbox.track('person')") == expected


@pytest.mark.no_c
def test_the_recipe_asserts_on_events_inside_the_test_s_transaction(env):
    page = (REPO / "docs/drivers.md").read_text()
    setup, before, query = re.search(r"(?s)## Testing.*?```sql\n(.*?)```", page)[1].splitlines()
    env.sql(setup)
    env.emit("left", "over")
    test = env.connect(env.role("operator"))
    env.sql("SELECT outbox.grant_access(%s, 'writer')", [test.info.user])
    test.execute(before)
    for event_type in ("placed", "paid"):
        env.emit("order", 42, event_type, {"total": 19}, conn=test)
    assert env.sql(query, conn=test) == [("placed", {"total": 19}), ("paid", {"total": 19})]
    assert env.one("SELECT count(*) FROM outbox.events", conn=test) == 2
    test.rollback()
