"""Backfill, mirror, reconcile and state_at for captured tables, with a role that can only read."""

import contextlib
import json
import threading

import psycopg
import pytest

from support import wait_until
from support.source import LOGICAL, Source
from support.tables import Copy, Transfers, changes, fold, live_rows

LARGE = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 400) n)"


def test_backfill_runs_beside_writers_resumes_after_a_kill_and_needs_only_select(source):
    source.accounts(1500)
    env = source.env
    selector = source.pg.url(source.database, role := source.pg.create_role("selector"))
    assert "needs SELECT" in env.run("backfill", "accounts", "--source-url", selector, code=3).stderr
    assert "another database" in env.run("backfill", "accounts", "--source-url", env.url(), code=2).stderr
    source.sql(f"GRANT SELECT ON accounts TO {role}")
    source.follow()
    with Transfers(source, 1500):
        killed = env.spawn("backfill", "accounts", "--source-url", selector, "--batch", 50, "--max-backlog", 400)
        killed.wait_log("paused")
        killed.kill()
        assert source.status()["tables"][0]["backfill"] == "running"
        env.run("backfill", "accounts", "--source-url", selector, "--batch", 100)
    source.drain()
    assert fold(changes(env)) == live_rows(source)
    snapshots = [c.id for c in changes(env) if c.type == "snapshot"]
    assert len(snapshots) == len(set(snapshots)) > 500
    assert source.run("backfill", "accounts", "--json").json()["already_finished"]


def test_backfill_follows_any_key_and_reads_the_log_itself_when_nothing_else_does(source):
    source.sql("CREATE EXTENSION citext; CREATE TYPE mood AS ENUM ('z', 'a'); CREATE DOMAIN felt AS mood;"
               "CREATE TABLE t (a citext, m felt, i interval, secret text, PRIMARY KEY (a, m, i))"
               " PARTITION BY HASH (m);"
               "CREATE TABLE p PARTITION OF t FOR VALUES WITH (MODULUS 1, REMAINDER 0);"
               "CREATE TABLE u (a text, n numeric, PRIMARY KEY (a, n))")
    source.set_up("t", "u")
    source.drain("t", "u", "--exclude", "t.secret")
    source.sql("INSERT INTO t SELECT a, m::mood, '36 h', 'hunter2' FROM unnest('{a,B,c,\"D\\\\\\\"\"}'::text[]) a,"
               " unnest('{a,z}'::text[]) m; INSERT INTO u SELECT a, n FROM unnest('{\"\",NULL1}'::text[]) a,"
               " unnest('{1.0,2,10}'::numeric[]) n")
    source.drain()
    inserted = {(c.id, str(c.after)) for c in changes(source.env)}
    source.run("backfill", "t", "u", "--batch", 3)
    snapshots = [(c.id, str(c.after)) for c in changes(source.env) if c.type == "snapshot"]
    assert len(snapshots) == 14 and set(snapshots) == inserted and "hunter" not in str(snapshots)


@contextlib.contextmanager
def unseen(source, *statements):
    """Commits that are in the log, but that no snapshot sees, since they wait for a synchronous standby."""
    connections = [source.connect(autocommit=True) for _ in statements]
    threads = [threading.Thread(target=each.execute, args=[f"SET synchronous_commit = on; {sql}"])
               for each, sql in zip(connections, statements)]
    for thread in threads:
        thread.start()
    waiting = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
    try:
        wait_until(lambda: source.one(f"SELECT count(*) {waiting}") == len(statements), "the commits to wait")
        yield
    finally:
        source.sql(f"SELECT pg_cancel_backend(pid) {waiting}")
        for thread in threads:
            thread.join()


def test_a_row_that_is_older_than_its_last_event_never_wins(lab, env):
    pg = lab.postgres(settings={**LOGICAL, "synchronous_standby_names": "away", "synchronous_commit": "local"})
    source = Source(lab, env, pg)
    source.sql("CREATE TABLE t (id int PRIMARY KEY, n int, doc jsonb, body text);"
               f"INSERT INTO t SELECT g, 0, 'null', CASE WHEN g > 2 THEN {LARGE} END FROM generate_series(1, 4) g")
    pg.reload({"synchronous_standby_names": "*"})
    assert "could wait for capture" in source.run("capture", "t", "--print-setup", code=2).stderr
    pg.reload({"synchronous_standby_names": "away"})
    source.begin("t")
    with unseen(source, "UPDATE t SET n = 1 WHERE id = 1", "DELETE FROM t WHERE id = 2",
                "UPDATE t SET n = 1 WHERE id = 3"):
        source.run("backfill", "t")
        assert source.one("SELECT sum(n) FROM t") == 0
    body = source.one(f"SELECT {LARGE}")
    assert [p for p in source.payloads() if p["type"] == "snapshot"] == [
        {"type": "snapshot", "key": {"id": key}, "before": None,
         "after": {"id": key, "n": n, "doc": None, "body": body},
         "json_nulls": ["doc"]} for key, n in ((3, 1), (4, 0))]


def test_a_read_gives_way_to_a_deletion_that_another_read_stored_meanwhile(source):
    """Two repairs of one key, with the steps of one around those of the other."""
    source.accounts(1)
    env = source.env
    entry = env.one("SELECT outbox._find_captured('accounts')")
    reading = json.dumps({"snapshot": source.one("SELECT pg_current_snapshot()::text"), "time": "now", "lsn": "0/1",
                          "last_position": entry["last_position"], "table": entry["shape"]["table"], "taken": []})
    store = "SELECT outbox._capture_snapshots('public.accounts', %s, '{1}', '{\"{1}\"}', %s, %s, NULL)"
    assert env.one(store, [reading, ["deleted"], ['{"key":{"id":1},"after":null}']]) == 1
    assert env.one(store, [reading, ["snapshot"], ['{"key":{"id":1},"after":{"id":1}}']]) == 0


def test_a_copy_is_filled_kept_and_mended_where_the_log_showed_nothing(lab, source):
    source.sql("CREATE TABLE accounts (id bigint PRIMARY KEY, balance numeric, body text) PARTITION BY RANGE (id);"
               "CREATE TABLE low PARTITION OF accounts FOR VALUES FROM (0) TO (10);"
               "CREATE TABLE high PARTITION OF accounts FOR VALUES FROM (10) TO (100);"
               f"INSERT INTO accounts SELECT n, 100, {LARGE} FROM generate_series(1, 12) n")
    source.begin("accounts")
    env, copy, on_source = source.env, Copy(lab, source.env), ["--source-url", source.url]

    def assert_equal():
        source.drain()
        copy.catch_up(*on_source)
        assert copy.rows() == sorted(source.sql("SELECT t::text FROM accounts t"))

    source.sql("UPDATE accounts SET balance = 1 WHERE id < 4")
    source.run("backfill", "accounts")
    source.sql("UPDATE accounts SET balance = 2 WHERE id = 5; UPDATE accounts SET id = 0 WHERE id = 6;"
               "ALTER TABLE accounts RENAME balance TO amount; ALTER TABLE accounts ADD balance int;"
               "UPDATE accounts SET balance = 3 WHERE id = 7")
    assert_equal()
    assert copy.reconcile(*on_source).json()["ok"]

    source.sql("TRUNCATE high; ALTER TABLE accounts ALTER amount TYPE numeric USING amount + (id = 1)::int")
    source.follow()
    env.start()
    copy.follow(*on_source)
    wait_until(lambda: source.status()["untraced_tables"], "the change to be noticed")
    found = copy.reconcile(*on_source, code=1).json()
    assert (found["extra"], found["changed"]) == (3, 1)
    copy.reconcile(*on_source, "--repair")
    assert sorted(p["type"] for p in source.payloads() if p.get("repair")) == ["deleted"] * 3 + ["snapshot"]
    assert copy.reconcile(*on_source).json()["ok"] and source.status()["untraced_tables"] == 0
    source.sql("TRUNCATE accounts")
    wait_until(lambda: copy.rows() == [], "the copy to be emptied")


def test_state_at_goes_by_commit_time_and_raises_where_events_do_not_suffice(source):
    source.sql("CREATE TABLE t (id numeric PRIMARY KEY, n int, body text); INSERT INTO t VALUES (8, 0), (9, 0)")
    times = [source.one("SELECT now()")]
    source.begin("t")
    for sql in ("SELECT", f"INSERT INTO t VALUES (1, 1, {LARGE})", "UPDATE t SET n = 2 WHERE id < 9",
                "DELETE FROM t WHERE id = 1"):
        writer = source.connect()
        writer.execute(sql)
        times.append(source.one("SELECT now()"))
        writer.commit()
    times.append(source.one("SELECT now()"))
    source.drain()

    def state(key, at):
        try:
            row = source.env.one("SELECT outbox.state_at('t', %s::numeric, %s)", [key, at])
            return row and (row["n"], len(row["body"] or ""))
        except psycopg.errors.NoDataFound:
            return "unknown"

    assert [state("1.0", at) for at in times] == ["unknown", None, None, (1, 12800), (2, 12800), None]
    assert [state(8, at) for at in times[3:5]] == ["unknown", (2, 0)]
    assert state(9, times[-1]) == state(7, times[-1]) == state(1, "2999-01-01") == "unknown"
    source.run("backfill", "t")
    assert (state(9, times[-1]), state(7, times[-1])) == ((0, 0), None)
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        source.env.sql("SELECT outbox.state_at('t', 1, now())", conn=source.env.connect(source.env.role("consumer")))
