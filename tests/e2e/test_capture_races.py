"""`outboxd capture` and its backfill, where something else happens at the worst moment."""

from support import copies, wait_until
from support.source import LOGICAL, Source
from support.tables import changes, fold, live_rows
from test_capture_backfill import LARGE, unseen


def test_a_backfill_that_begins_while_the_slot_is_made_stores_no_row_from_before_it(source):
    source.sql("CREATE TABLE accounts (id bigint PRIMARY KEY, balance numeric); INSERT INTO accounts VALUES (1, 0)")
    source.set_up("accounts")
    writer = source.connect()
    writer.execute("UPDATE accounts SET balance = 1")
    source.follow("accounts", until="creating the slot")
    wait_until(lambda: source.one("SELECT count(*) FROM pg_locks WHERE NOT granted"), "the slot to wait for the writer")
    backfill = source.env.spawn("backfill", "accounts", "--source-url", source.url)
    wait_until(lambda: source.env.one("SELECT wanted_until FROM outbox.capture_report"), "the backfill to have read")
    writer.commit()
    assert backfill.wait() == 0
    assert fold(changes(source.env)) == live_rows(source)


def test_a_backfill_waits_for_a_writer_from_before_its_table_was_published(source):
    source.sql("CREATE TABLE first (id int PRIMARY KEY);"
               "CREATE TABLE accounts (id bigint PRIMARY KEY, balance numeric); INSERT INTO accounts VALUES (1, 0)")
    source.begin("first")
    writer = source.connect()
    writer.execute("UPDATE accounts SET balance = 1")
    source.begin("accounts")
    backfill = source.env.spawn("backfill", "accounts", "--source-url", source.url)
    wait_until(lambda: not backfill.running or backfill.logs("were open"), "the backfill to end or wait")
    writer.commit()
    assert backfill.wait() == 0
    source.drain()
    assert fold(changes(source.env)) == live_rows(source)


def test_a_stale_row_does_not_win_over_a_change_that_a_snapshot_has_followed(lab, env):
    pg = lab.postgres(settings={**LOGICAL, "synchronous_standby_names": "away", "synchronous_commit": "local"})
    source = Source(lab, env, pg)
    source.sql(f"CREATE TABLE t (id int PRIMARY KEY, n int, body text); INSERT INTO t SELECT 1, 0, {LARGE}")
    source.begin("t")
    with unseen(source, "UPDATE t SET n = 1"):
        source.run("backfill", "t")
        source.run("backfill", "t", "--restart")
    assert [(p["type"], p["after"]["n"]) for p in source.payloads()] == [("updated", 1), ("snapshot", 1)]


def test_a_repair_that_two_readers_have_taken_is_stored_once(source):
    source.accounts(1)
    env = source.env
    taken = env.one("SELECT id FROM outbox._capture_rereads('public.accounts', ARRAY['{1}'])")
    store = """SELECT outbox._capture_snapshots('public.accounts', jsonb_build_object(
                   'snapshot', %s::text, 'time', now(), 'lsn', '0/0', 'table', entry -> 'shape' -> 'table',
                   'last_position', entry -> 'last_position', 'taken', ARRAY[%s::text]),
                   '{1}', ARRAY['{1}'], '{snapshot}', ARRAY['{"key":{"id":1}}'], '{"keys": []}')
               FROM outbox._find_captured('accounts') entry"""
    snapshot = source.one("SELECT pg_current_snapshot()::text")
    assert [env.one(store, [snapshot, taken]) for _ in range(2)] == [1, -1]
    assert source.count() == 1


def test_a_sudden_run_of_huge_rows_is_not_held_at_once(source):
    source.sql("CREATE TABLE t (id int PRIMARY KEY, body text, nothing text);"
               "INSERT INTO t SELECT g, CASE WHEN g > 1 THEN repeat('x', 400000) END FROM generate_series(1, 200) g")
    source.begin("t")
    source.follow()
    backfill = source.env.spawn("backfill", "t", "--source-url", source.url, "--max-backlog", 1)
    backfill.wait_log("paused")
    backfill.kill()
    first = source.payloads()
    assert len(first) < 20
    assert first[-1]["after"] == {"id": len(first), "body": "x" * 400000, "nothing": None}
    assert source.env.one("SELECT backfill_key FROM outbox.captured") == '{"%d"}' % len(first)
    assert source.status()["tables"][0]["backfill"] == "running"


def test_an_outbox_that_goes_back_in_time_under_an_open_connection_stops_it(source):
    """As after a failover behind a pooler. The lock keeps the look at the slot from finding it first."""
    source.accounts()
    env = source.env
    earlier = env.sql("SELECT stored_lsn::text, last_lsn::text, last_time FROM outbox.capture")[0]
    reader = source.follow()
    source.sql("INSERT INTO accounts VALUES (1, 0)")
    source.wait_count(1)
    stored = env.one("SELECT stored_lsn::text FROM outbox.capture")
    wait_until(lambda: source.slot(f"confirmed_flush_lsn >= '{stored}'"), "the confirmation")
    blocker = env.connect()
    blocker.execute("SELECT FROM outbox.capture_report FOR UPDATE")
    wait_until(lambda: env.one("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"
                               " AND wait_event_type = 'Lock'"), "the look to wait")
    env.sql("UPDATE outbox.capture SET stored_lsn = %s, last_lsn = %s, last_time = %s", earlier)
    source.sql("INSERT INTO accounts VALUES (2, 0)")
    wait_until(lambda: source.count() == 2 or not source.slot("active"), "the next store")
    blocker.rollback()
    assert source.count() == 1
    assert reader.wait() == 3 and reader.logs("the outbox was restored", "error")


def test_a_physical_copy_of_the_outbox_leaves_the_slot_alone_until_the_home_check(lab, logical_postgres):
    env = lab.env(pg=lab.postgres())
    source = Source(lab, env, logical_postgres)
    source.accounts()
    env.drain()
    copy = copies.by_base_backup(lab, env)
    source.sql("INSERT INTO accounts VALUES (1, 0)")
    for action in "--drain", "--drop":
        refusal = copy.run("capture", action, "--source-url", source.url, code=None)
        assert "is not a copy" in refusal.stderr, refusal.stderr
    assert source.drain().json()["events"] == 1

    reader = source.follow()
    env.pg.restart()
    reader.wait_log("is not a copy")
    env.close()
    env.drain()
    source.sql("INSERT INTO accounts VALUES (2, 0)")
    source.wait_count(2)


def test_a_backfill_under_way_obeys_a_new_exclusion(source):
    source.sql("CREATE TABLE t (id int PRIMARY KEY, secret text); INSERT INTO t VALUES (1, 'early'), (2, 'hunter2')")
    source.begin("t")
    backfill = source.env.spawn("backfill", "t", "--source-url", source.url, "--batch", 1, "--max-backlog", 1)
    backfill.wait_log("paused")
    source.follow("t", "--exclude", "t.secret", until=" reads |standing by")
    source.env.start()
    assert backfill.wait() == 0
    assert [p["after"] for p in source.payloads()] == [{"id": 1, "secret": "early"}, {"id": 2}]
