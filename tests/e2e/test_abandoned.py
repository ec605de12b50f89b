"""A statement that outboxd gives up does not stay on the server, whatever it waits for."""

import signal
import struct
from typing import Optional

import psycopg
import pytest

from support import TO_SERVER, stays_true, wait_until
from support.env import Env
from support.lab import Lab
from support.outboxd import Publisher
from support.tables import Copy, make_accounts

CANCEL_REQUEST = struct.pack("!ii", 16, 80877102)
IMPATIENT = ["--database-timeout", "400ms"]
ROUTES = ["direct", "pooled", "direct, cancels lost", "pooled, cancels lost"]


def lose_cancels(direction: str, data: bytes) -> Optional[bytes]:
    return None if direction == TO_SERVER and data.startswith(CANCEL_REQUEST) else data


def port_of(lab: Lab, env: Env, route: str) -> int:
    port = lab.pgbouncer(env.pg).port if "pooled" in route else env.pg.port
    return lab.proxy(port, hook=lose_cancels).port if "cancels lost" in route else port


def waiting(env: Env, database: Optional[str] = None) -> set[tuple]:
    """The statements that wait for a lock or a standby."""
    return set(env.sql("SELECT pid, query_start FROM pg_stat_activity WHERE datname = %s"
                       " AND (wait_event_type = 'Lock' OR wait_event = 'SyncRep')", [database or env.database]))


def assert_one_backend_at_a_time(env: Env, process: Publisher, database: Optional[str] = None) -> None:
    """Over four attempts. A second backend may be there for the moment that the first takes to end."""
    looks: list[set[tuple]] = []
    process.wait_for(lambda: looks.append(waiting(env, database)) or len(set().union(*looks)) >= 4, "four attempts")
    assert max(map(len, looks)) <= 2 and process.logs("did not answer")


def lock_events(env: Env) -> psycopg.Connection:
    """With an event pending, so that a publisher must read the table."""
    env.emit()
    holder = env.connect()
    holder.execute("LOCK TABLE outbox.event")
    return holder


def lose_the_standby(env: Env) -> None:
    """Names one that does not exist, and leaves an event that only the primary has."""
    env.pg.reload({"synchronous_standby_names": "away"})
    wait_until(lambda: commit_waits(env), "commits to wait for the standby")


def commit_waits(env: Env) -> bool:
    writer = env.connect(autocommit=True)
    writer.pgconn.send_query(b"SELECT outbox.emit('order', '1', 'changed', '{}')")
    wait_until(lambda: waiting(env) or (writer.pgconn.consume_input() or not writer.pgconn.is_busy()), "the commit")
    waits = bool(waiting(env))
    writer.cancel()
    wait_until(lambda: not waiting(env), "the writer's wait to be cancelled")
    return waits


@pytest.mark.threads
@pytest.mark.parametrize("route", ROUTES)
def test_a_locked_table_costs_a_publisher_one_backend(lab, env, route):
    holder = lock_events(env)
    publisher = env.start(*IMPATIENT, database_url=env.url(env.role("publisher") if "direct" in route else "postgres",
                                                           port=port_of(lab, env, route)))
    assert_one_backend_at_a_time(env, publisher)
    holder.rollback()
    env.wait_sent()
    env.assert_delivered()


@pytest.mark.parametrize("route", ["direct", "pooled, cancels lost"])
def test_a_standby_that_stays_away_costs_one_backend_and_nothing_is_sent(lab, route):
    env = lab.env(pg=lab.postgres())
    lose_the_standby(env)
    publisher = env.start(*IMPATIENT, database_url=env.url(port=port_of(lab, env, route)))
    assert_one_backend_at_a_time(env, publisher)
    assert env.messages() == []
    env.pg.reload({"synchronous_standby_names": ""})
    env.wait_sent()
    env.assert_delivered()


def test_nothing_is_sent_when_someone_else_cancels_the_wait_for_the_standby(lab):
    env = lab.env(pg=lab.postgres(settings={"client_min_messages": "error"}))
    env.emit()
    env.drain()
    lose_the_standby(env)
    sent = len(env.messages())
    publisher = env.start()
    cancelled = set()
    cancel = "SELECT pid, pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
    publisher.wait_for(lambda: cancelled.update(env.sql(cancel)) or len(cancelled) >= 3, "three cancelled waits")
    assert publisher.logs("synchronous standby was cancelled")
    assert len(env.messages()) == sent


def test_backends_that_cannot_be_ended_stop_further_attempts(lab):
    env = lab.env(pg=lab.postgres())
    env.sql("REVOKE EXECUTE ON FUNCTION pg_terminate_backend FROM PUBLIC")
    role = env.role("publisher")
    lose_the_standby(env)
    publisher = env.start(*IMPATIENT, database_url=env.url(role, port=port_of(lab, env, "cancels lost")))
    publisher.wait_log("cannot be ended")
    stays_true(lambda: len(waiting(env)) == 2, "that two backends wait", 2)
    env.pg.reload({"synchronous_standby_names": ""})
    env.wait_sent()
    env.assert_delivered()


def test_a_connection_that_is_cut_leaves_no_statement(lab, env):
    lock_events(env)
    proxy = lab.proxy(env.pg.port)
    env.start(database_url=env.url(port=proxy.port))
    first = wait_until(lambda: waiting(env), "the publisher to wait")
    proxy.cut()
    wait_until(lambda: (now := waiting(env)) and not now & first, "another backend in place of the first")


def test_what_a_killed_process_left_is_ended_by_the_next_one_and_nothing_else_is(env):
    holder = env.connect()
    holder.execute("LOCK TABLE outbox.setting")
    application = env.connect()
    application.pgconn.send_query(b"SELECT FROM outbox.setting")
    env.spawn("config", "--database-timeout", "5m")
    others = wait_until(lambda: len(pids := waiting(env)) == 2 and pids, "two that have a right to wait")
    killed = env.spawn("config", "--database-timeout", "2s")
    wait_until(lambda: len(waiting(env)) == 3, "the third to wait")
    killed.kill()
    wait_until(lambda: env.run("config", *IMPATIENT, code=3) and waiting(env) == others, "only the orphan to go")


@pytest.mark.parametrize("route", ["direct", "pooled"])
@pytest.mark.parametrize("ending", ["timeout", signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_command_cancels_its_statement_as_it_ends(lab, env, route, ending):
    lock_events(env)
    command = env.spawn("replay", "--all", "--database-timeout", "1s" if ending == "timeout" else "5m",
                        database_url=env.url(port=port_of(lab, env, route)))
    wait_until(lambda: waiting(env), "the command to wait")
    if ending != "timeout":
        command.signal(ending)
    assert command.wait() == (3 if ending == "timeout" else -ending)
    wait_until(lambda: not waiting(env), "its statement to end", timeout=10)


@pytest.mark.threads
@pytest.mark.parametrize("table", ["event", "instance"], ids=["fetching", "connecting"])
def test_a_publisher_that_stops_cancels_its_statement(env, table):
    env.emit()
    env.connect().execute(f"LOCK TABLE outbox.{table}")
    publisher = env.start("--database-timeout", "5m")
    wait_until(lambda: waiting(env), "the publisher to wait")
    assert publisher.stop() == 0
    wait_until(lambda: not waiting(env), "its statement to end", timeout=10)


def test_a_locked_copy_costs_a_mirror_one_backend(lab, env):
    make_accounts(env, 3)
    copy = Copy(lab, env)
    copy.fill()
    env.sql("UPDATE accounts SET balance = 5")
    env.drain()
    with env.pg.connect(copy.database, autocommit=False) as holder:
        holder.execute("LOCK TABLE accounts IN EXCLUSIVE MODE")
        copy.url = env.pg.url(copy.database, port=port_of(lab, env, "cancels lost"))
        mirror = copy.follow(*IMPATIENT)
        assert_one_backend_at_a_time(env, mirror, copy.database)
        mirror.kill()
        left = waiting(env, copy.database)
        copy.url = env.pg.url(copy.database)
        mirror = copy.follow("--database-timeout", "5m")
        wait_until(lambda: waiting(env, copy.database) - left, "the next mirror to wait")
        assert mirror.stop() == 0
        stays_true(lambda: waiting(env, copy.database) <= left, "that its statement has ended", 0.2)
