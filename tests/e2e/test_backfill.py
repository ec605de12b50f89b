"""outboxd backfill."""

import collections
import concurrent.futures
import uuid

import pytest

from support import stays_true, wait_until
from support.tables import Transfers, changes, fold, live_rows, make_accounts, other_collation


def snapshots(env):
    return env.one("SELECT count(*) FROM outbox.event WHERE event_type = 'snapshot'")


def test_each_row_gets_one_snapshot_in_key_order(env):
    make_accounts(env, 250)
    assert env.run("backfill", "ACCOUNTS", "--jobs", 1, "--batch", 100, "--json").json() == {
        "table": "public.accounts", "snapshots": 250, "already_finished": False}
    assert changes(env) == [(str(n), "snapshot", {"id": n}, None, {"id": n, "balance": 100}) for n in range(1, 251)]
    assert "--restart" in env.run("backfill", "public.Accounts").stdout and snapshots(env) == 250
    assert "250 snapshots" in env.run("backfill", '"accounts"', "--restart").stdout
    env.drain()
    assert {uuid.UUID(message.event_id).version for message in env.assert_delivered()} == {4}


@pytest.mark.threads
def test_kills_and_writers_leave_one_snapshot_a_row_and_none_after_a_newer_change(env):
    make_accounts(env, 3000)
    with Transfers(env, 3000):
        for _ in range(3):
            goal = snapshots(env) + 200
            backfill = env.spawn("backfill", "accounts", "--batch", 10)
            wait_until(lambda: snapshots(env) >= goal or not backfill.running, "progress", interval=0.01)
            backfill.kill()
        env.run("backfill", "accounts", "--batch", 50)
    events = changes(env)
    assert fold(events) == live_rows(env)
    assert set(collections.Counter(e.id for e in events if e.type == "snapshot").values()) == {1}
    assert env.one("SELECT bool_and(seq = place) FROM (SELECT seq, rank() OVER (PARTITION BY ref ORDER BY id) AS place"
                   " FROM outbox.event) e")


def test_it_passes_over_a_locked_row_holds_nothing_and_comes_back(env):
    make_accounts(env, 100)
    writer = env.connect()
    writer.execute("SET lock_timeout = '20s'; UPDATE accounts SET balance = 1 WHERE id IN (50, 100)")
    backfill = env.spawn("backfill", "accounts", "--batch", 30)
    backfill.wait_log("waiting for locked rows")
    backfill.wait_for(lambda: snapshots(env) == 98, "the other job to end its last range")
    # Had it waited for row 50 while holding row 49, this would be a deadlock.
    writer.execute("UPDATE accounts SET balance = 2 WHERE id = 49; DELETE FROM accounts WHERE id = 100")
    backfill.kill()
    writer.commit()
    assert env.run("backfill", "accounts", "--json").json()["snapshots"] <= 1
    assert [e.type for e in changes(env, "aggregate_id = '50'")] == ["updated", "snapshot"]
    assert fold(changes(env)) == live_rows(env) and snapshots(env) == 99


def test_it_gives_way_to_whoever_holds_an_aggregate_without_its_row(env):
    make_accounts(env, 10)
    writer = env.connect()
    writer.execute("SELECT outbox._lock_counter('public.accounts', '5')")
    backfill = env.spawn("backfill", "accounts", "--jobs", 1)
    backfill.wait_log("waiting for a lock")
    writer.execute("UPDATE accounts SET balance = 1 WHERE id = 4")
    writer.rollback()
    assert backfill.wait() == 0 and snapshots(env) == 10


def test_a_restart_beside_it_does_not_look_like_its_end(env):
    make_accounts(env, 10)
    env.sql("SELECT outbox._backfill_begin('accounts', false)")
    restarter, finisher = env.connect(), env.connect()
    restarter.execute("SELECT outbox._backfill_begin('accounts', true)")
    with concurrent.futures.ThreadPoolExecutor() as pool:
        finished = pool.submit(env.one, "SELECT outbox._backfill_finish('accounts')", conn=finisher)
        wait_until(lambda: env.one("SELECT pg_blocking_pids(%s)", [finisher.info.backend_pid]), "it to wait")
        restarter.commit()
    assert finished.result() is False


def test_it_fails_if_the_table_is_tracked_anew_under_it(env):
    make_accounts(env, 100)
    backfill = env.spawn("backfill", "accounts", "--batch", 10, "--jobs", 1, "--max-backlog", 10)
    wait_until(lambda: snapshots(env) == 10, "the first batch")
    env.sql("SELECT outbox.untrack('accounts'), outbox.track('accounts')")
    env.drain()
    assert backfill.wait() == 3 and backfill.logs("untracked meanwhile", "error")
    assert env.run("backfill", "accounts", "--json").json()["snapshots"] == 100


def test_it_pauses_at_the_backlog_limit_and_shows_an_estimate(env):
    make_accounts(env, 3000)
    env.sql("ANALYZE accounts")
    backfill = env.spawn("backfill", "accounts", "--batch", 100, "--max-backlog", 1000)
    backfill.wait_log(r"\d+ of about 3000 rows \(\d+%\), \d+ a second, \S+ left; paused")
    stays_true(lambda: 1000 <= snapshots(env) <= 1400, "the backfill to stay paused", 0.5)
    env.start()
    assert backfill.wait() == 0
    env.wait_sent()
    assert len(env.assert_delivered()) == 3000


def test_composite_keys_of_any_type_and_collation_are_covered(env):
    env.sql(f"""CREATE EXTENSION citext; CREATE TYPE size AS ENUM ('small', 'large');
               CREATE TYPE spot AS (x int, y int);
               CREATE TABLE a (shop text {other_collation(env)}, n int, PRIMARY KEY (shop, n));
               CREATE TABLE b (shop citext, n int, size size, PRIMARY KEY (size, shop, n));
               CREATE TABLE c (spot spot PRIMARY KEY);
               INSERT INTO a SELECT s, n FROM unnest('{{a,B,c,É,"it''s"}}'::text[]) s, generate_series(1, 10) n;
               INSERT INTO b SELECT shop, n, (CASE WHEN n < 4 THEN 'large' ELSE 'small' END)::size FROM a;
               INSERT INTO c SELECT (n / 7, n)::spot FROM generate_series(1, 50) n""")
    for table in "abc":
        env.sql(f"SELECT outbox.track('{table}')")
        assert env.run("backfill", table, "--batch", 7, "--json").json()["snapshots"] == 50
    assert env.one("SELECT count(DISTINCT ref) FROM outbox.event") == 150


def test_large_rows_are_spread_over_transactions(env):
    env.sql("CREATE TABLE t AS SELECT n AS id, repeat('x', 9000000) AS v FROM generate_series(1, 6) n")
    env.sql("ALTER TABLE t ADD PRIMARY KEY (id); SELECT outbox.track('t')")
    env.run("backfill", "t", "--database-timeout", "1m")  # 36 MB in one statement take seconds on a busy machine
    assert env.sql("SELECT count(*) FROM outbox.event GROUP BY xmin::text ORDER BY 1") == [(1,), (1,), (4,)]


def test_a_batch_stops_reading_and_locking_once_it_is_full(env):
    env.sql("CREATE TABLE t AS SELECT n AS id, repeat('x', 4000000) AS v FROM generate_series(1, 12) n")
    env.sql("ALTER TABLE t ADD PRIMARY KEY (id); SELECT outbox.track('t')")
    env.sql("SELECT outbox._backfill_begin('t', false), outbox._backfill_plan('t', 2000)")
    assert env.one("SELECT outbox._backfill_step('t')", conn=env.connect()) == 9
    assert env.sql("SELECT id FROM t WHERE id > 10 FOR UPDATE SKIP LOCKED") == [(11,), (12,)]


def test_it_needs_a_tracked_table_and_the_right_to_see_and_update_every_row(env):
    make_accounts(env, 5)
    env.sql("""CREATE TABLE empty (id int PRIMARY KEY); CREATE TABLE "Empty" (id int PRIMARY KEY);
               SELECT outbox.track('empty'), outbox.track('"Empty"')""")
    assert "These are tracked: public.Empty, public.accounts" in env.run("backfill", "acounts", code=2).stderr
    assert "could mean" in env.run("backfill", "EMPTY", code=2).stderr
    assert env.run("backfill", "Empty", "--json").json()["table"] == "public.Empty"
    operator = env.role("operator")
    url = env.url(operator)
    assert "UPDATE privilege" in env.run("backfill", "accounts", database_url=url, code=3).stderr
    env.sql(f"GRANT SELECT, UPDATE ON accounts TO {operator}; ALTER TABLE accounts ENABLE ROW LEVEL SECURITY")
    assert "row-level security" in env.run("backfill", "accounts", database_url=url, code=3).stderr
    env.sql("ALTER TABLE accounts DISABLE ROW LEVEL SECURITY")
    assert env.run("backfill", "accounts", "--json", database_url=url).json()["snapshots"] == 5
