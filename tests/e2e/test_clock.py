"""PostgreSQL's clock steps back by an hour, and nothing waits for it to catch up."""

import psycopg
import pytest

from support import storage, wait_until
from support.env import Env
from support.faults import wait_shares
from support.tables import make_accounts

HOUR = 3600
YEAR = 365 * 24 * HOUR
pytestmark = [pytest.mark.no_c, pytest.mark.slow]


@pytest.fixture
def env(lab):
    return lab.env(pg=lab.postgres(own_clock=True))


def wait_followed(env: Env) -> None:
    wait_until(lambda: env.one("SELECT seen_at <= now() FROM outbox.clock"), "a heartbeat to see the step")


def test_times_rise_within_an_aggregate_on_every_way_in(env):
    make_accounts(env, 1)
    strict = env.connect(options="-c default_transaction_isolation=serializable")
    steps = [lambda: env.emit(), lambda: env.emit_many(40), lambda: env.emit(key="k"), lambda: env.emit_many(40),
             lambda: env.emit_many(40, conn=strict), strict.commit, lambda: env.emit(),
             lambda: env.sql("UPDATE accounts SET balance = 1"), lambda: env.run("backfill", "accounts"),
             lambda: env.sql("DELETE FROM accounts")]
    for hours, step in enumerate(steps):
        env.pg.set_clock(-hours * HOUR)
        step()
    assert env.sql("SELECT count(*), count(*) FILTER (WHERE created_at <= earlier) FROM (SELECT created_at,"
                   " lag(created_at) OVER (PARTITION BY aggregate_type ORDER BY aggregate_seq) AS earlier"
                   " FROM outbox.events) e") == [(126, 0)]


@pytest.mark.parametrize("crash", [False, True], ids=["running", "after a crash"])
def test_an_aggregate_that_was_set_aside_goes_on(env, crash):
    env.js.create_stream("OUTBOX", subjects=["outbox.other.>"])
    env.start()
    event = env.emit()
    wait_until(lambda: storage.most_attempts(env) > 3, "the event to fail a few times")
    if crash:
        env.sql("CHECKPOINT")
        env.pg.crash()
    env.pg.set_clock(-HOUR)
    if crash:
        env.pg.start()
    env.js.update_stream("OUTBOX", subjects=["outbox.>"])
    env.wait_state(event)


def test_a_retry_from_before_the_step_is_carried_out(env):
    env.js.create_stream("OUTBOX", subjects=["outbox.>"], max_msg_size=1000)
    event = env.emit(payload=["x" * 2000])
    env.drain(code=1)
    env.js.update_stream("OUTBOX", max_msg_size=-1)
    env.run("retry", event)
    env.pg.set_clock(-HOUR)
    env.drain()
    env.assert_delivered()


def test_a_dead_publishers_lanes_are_taken_and_a_live_ones_are_not(env):
    dead, live = env.start("--lease", "3s"), env.start("--lease", "30s")
    wait_shares(env, [8, 8])
    dead.kill()
    env.pg.set_clock(-HOUR)
    env.emit_many(100, aggregates=100)
    env.wait_sent()
    env.assert_delivered()
    assert not live.logs("lease ran out")


def test_a_replay_takes_what_was_sent_before_the_step(env):
    env.emit_many(10, aggregates=5)
    env.drain()
    env.pg.set_clock(-HOUR)
    env.start()
    assert env.run("replay", "--all", "--wait", "--json").json()["events"] == 10
    assert len(env.wait_messages(20)) == 20


def test_a_backfill_comes_back_to_a_row_that_it_passed_over(env):
    make_accounts(env, 5)
    writer = env.connect()
    writer.execute("SELECT FROM accounts WHERE id = 3 FOR UPDATE")
    backfill = env.spawn("backfill", "accounts")
    wait_until(lambda: env.states() == {"pending": 4}, "the other rows")
    backfill.kill()
    wait_until(lambda: not env.sql("SELECT 1 FROM pg_stat_activity WHERE application_name = 'outboxd'"), "its end")
    env.pg.set_clock(-HOUR)
    writer.rollback()
    env.run("backfill", "accounts", timeout=60)
    assert env.states() == {"pending": 5}


def test_pruning_goes_on_and_a_hold_covers_what_came_after_it(env):
    env.start()
    env.wait_state(env.emit("early", 1))
    env.sql("SELECT outbox.hold('audit')")
    env.pg.set_clock(-HOUR)
    env.wait_state(env.emit("late", 1))
    wait_followed(env)
    env.configure(retention="0")
    env.run("prune")
    assert env.states() == {"sent": 2}

    env.sql("SELECT outbox.release('audit')")
    wait_until(lambda: env.run("prune") and env.sql("SELECT aggregate_type FROM outbox.events") == [("early",)],
               "the later event to go")
    env.pg.set_clock(0)
    wait_until(lambda: env.run("prune") and env.states() == {}, "the earlier event to go at its time")


def test_state_at_knows_a_change_from_just_after_the_step(env):
    make_accounts(env, 1)
    env.start()
    wait_shares(env, [16])
    env.pg.set_clock(-HOUR)
    env.sql("UPDATE accounts SET balance = 7")
    wait_followed(env)
    assert env.one("SELECT outbox.state_at('accounts', 1, now())")["balance"] == 7


@pytest.mark.parametrize("count, isolation", [(1, "read committed"), (40, "read committed"), (40, "serializable")])
def test_a_clock_that_was_a_year_ahead_does_not_date_or_keep_later_events(env, count, isolation):
    writer = env.connect(autocommit=True)
    writer.execute(f"SET default_transaction_isolation = '{isolation}'")
    for offset in (YEAR, 0):
        env.pg.set_clock(offset)
        env.emit_many(count, conn=writer)
        env.drain()
    assert env.one("SELECT count(*) FROM outbox.events WHERE created_at > now()") == count
    assert env.run("prune", "--json").json()["events"] == 0
    env.pg.set_clock(8 * 24 * HOUR)
    assert env.run("prune", "--json").json()["events"] == 2 * count
    assert env.one("SELECT (outbox.retention_status() ->> 'pruned_through')::timestamptz < now()")


@pytest.mark.parametrize("ahead", [HOUR, YEAR])
def test_state_at_gives_no_old_row_after_a_clock_that_was_ahead(env, ahead):
    def balance(at="now()"):
        return env.one(f"SELECT outbox.state_at('accounts', 1, {at})")["balance"]

    make_accounts(env, 1)
    env.sql("UPDATE accounts SET balance = 1")
    env.pg.set_clock(ahead)
    env.sql("UPDATE accounts SET balance = 2")
    env.pg.set_clock(0)
    assert balance() == 2
    with pytest.raises(psycopg.errors.NoDataFound, match="clock that was ahead"):
        balance("now() - interval '1 ms'")
    env.sql("UPDATE accounts SET balance = 3")
    assert balance() == 3
