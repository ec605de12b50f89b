"""`outboxd capture` never skips a change silently: it stops with the cause, and goes on only when told to."""

import re
import shutil

import pytest

from support import copies, wait_until
from support.source import LOGICAL, Source
from support.system import copy_tree
from support.tables import changes


def insert(source, key):
    source.sql("INSERT INTO accounts VALUES (%s, 0)", [key])


def assert_stops_then_goes_on(source, cause, key):
    for _ in range(2):
        stderr = source.drain("accounts", code=3).stderr
        assert re.search(f"changes may be missing: .*{cause}.*--skip-gap", stderr), stderr
    assert re.search(cause, source.status()["gap"])
    source.set_up("accounts")
    source.drain("accounts", "--skip-gap")
    insert(source, key)
    source.drain()
    assert changes(source.env)[-1].id == str(key)
    assert not source.status()["stopped"] and "a gap was accepted" in source.status()["tables"][0]["untraced"]


@pytest.mark.slow
def test_a_changed_slot_publication_or_table_stops_it(source):
    source.accounts()
    slot = source.status()["slot"]
    lost = "INSERT INTO accounts SELECT min(id) - 1, 0 FROM accounts"
    insert(source, 0)
    for key, (cause, statements) in enumerate([
            ("is gone", [f"SELECT pg_drop_replication_slot('{slot}')"]),
            ("advanced or made again", [lost, f"SELECT pg_replication_slot_advance('{slot}', pg_current_wal_lsn())"]),
            ("advanced or made again", [f"SELECT pg_drop_replication_slot('{slot}')", lost,
                                        f"SELECT pg_create_logical_replication_slot('{slot}', 'pgoutput')"]),
            ("was altered", ["ALTER PUBLICATION outboxd SET (publish = 'update')", lost,
                             "ALTER PUBLICATION outboxd SET (publish = 'insert, update, delete, truncate')"]),
            ("was altered", ["ALTER PUBLICATION outboxd RENAME TO away", lost,
                             "ALTER PUBLICATION away RENAME TO outboxd"]),
            ("outside the publication", ["ALTER PUBLICATION outboxd DROP TABLE accounts", lost,
                                         "ALTER PUBLICATION outboxd ADD TABLE accounts"]),
            ("dropped and made again",
             ["DROP PUBLICATION outboxd", lost, "CREATE PUBLICATION outboxd FOR TABLE accounts"]),
            ("another table has its name",
             ["ALTER TABLE accounts RENAME TO old; CREATE TABLE accounts (LIKE old INCLUDING ALL)"]),
            ("was dropped", ["DROP TABLE accounts; CREATE TABLE accounts (LIKE old INCLUDING ALL)"])], 1):
        for statement in statements:
            source.sql(statement)
        assert_stops_then_goes_on(source, cause, key)
    # The slot cannot pass a change that was made while the publication had another name, which is one gap more.
    assert source.env.one("SELECT count(*) FROM outbox.journal WHERE action = 'skip_gap'") == 10


def test_a_running_capture_stops_too_and_doctor_status_and_metrics_say_so(source):
    source.accounts()
    env = source.env
    reader = source.follow()
    assert "nothing caps the log" in env.run("doctor", code=None).stdout
    source.sql("ALTER TABLE accounts DROP CONSTRAINT accounts_pkey, ADD PRIMARY KEY (id, balance)")
    assert reader.wait() == 3 and reader.logs("has a new primary key", "error")
    publisher = env.start(listen=True)
    wait_until(lambda: publisher.metric("outboxd_capture_stopped", capture=source.database) == 1, "the gauge",
               ignore=KeyError)
    assert publisher.metric("outboxd_capture_retained_bytes") == source.status()["retained_bytes"] > 0
    assert re.search("Capture .*STOPPED: .*new primary key", env.run("status").stdout)
    assert "has stopped: table public.accounts" in env.run("doctor", code=1).stdout
    source.drain("--skip-gap")
    assert "a gap was accepted" in env.run("doctor", code=1).stdout
    assert env.one("SELECT outbox.accept_untraced('accounts', 'no copy')", conn=env.connect(env.role("operator"), True))
    assert source.status()["untraced_tables"] == 0
    source.sql("ALTER TABLE accounts REPLICA IDENTITY NOTHING")
    source.drain()
    assert "updates and deletes of public.accounts fail" in env.run("doctor", code=1).stdout
    env.sql("UPDATE outbox.capture_report SET seen_at = now() - interval '1 h'")
    assert "has had no reader for" in env.run("doctor", code=1).stdout


def test_a_copy_of_the_outbox_leaves_the_slot_alone_and_a_restored_one_stops(lab, source):
    source.accounts()
    insert(source, 1)
    source.drain()
    copy = copies.by_template(lab, source.env)
    insert(source, 2)
    for action in "--drain", "--drop":
        assert "may be a copy" in copy.run("capture", action, "--source-url", source.url, code=3).stderr
    assert source.drain().json()["events"] == 1
    copy.run("confirm", "moved")
    assert "the outbox was restored" in copy.run("capture", "--drain", "--source-url", source.url, code=3).stderr
    copy.close()
    copy.pg.drop_database(copy.database)
    other = Source(lab, source.env, source.pg)
    assert "its own --name" in other.drain("--name", source.database, code=3).stderr
    assert "another database" in other.run("capture", "--drop", "--name", source.database, code=2).stderr
    assert source.drain().json()["events"] == 0 and not source.status()["stopped"]


@pytest.mark.extra
def test_crashes_repeat_nothing_and_a_restore_or_a_lost_slot_stops_it(lab, env):
    pg = lab.postgres(settings=LOGICAL)
    source = Source(lab, env, pg)
    source.accounts()
    reader = source.follow()
    # A crash takes the slot back to its last checkpoint. A fast shutdown waits for the reader to confirm all.
    for key, end in enumerate([pg.crash, pg.stop]):
        insert(source, key)
        source.wait_count(key + 1)
        source.sql("SELECT pg_logical_emit_message(true, 'other', '')")
        end()
        pg.start()
    reader.stop()
    backup = pg.cold_copy()
    assert source.drain().json()["events"] == 0

    # The log may end before the stored place, or have grown past it by the time that capture looks.
    for key, growth in (10, 0), (20, 1_000_000):
        source.sql("SELECT pg_logical_emit_message(true, 'other', repeat('x', 100000))")
        insert(source, key)
        source.drain()
        pg.put_back(backup)
        insert(source, key + 1)
        source.sql("SELECT pg_logical_emit_message(true, 'other', repeat('x', %s))", [growth])
        assert_stops_then_goes_on(source, "was restored", key + 2)
        backup = pg.cold_copy()

    pg.reload({"max_slot_wal_keep_size": "1MB"})
    for _ in range(3):
        source.sql("SELECT pg_logical_emit_message(true, 'other', ''), pg_switch_wal(); CHECKPOINT")
    pg.reload({"max_slot_wal_keep_size": "1GB"})
    assert_stops_then_goes_on(source, "invalidated the slot", 30)
    assert source.status()["limit_bytes"] == 1 << 30
    assert [c.id for c in changes(env)] == ["0", "1", "10", "12", "20", "22", "30"]


def standby_with_slot(lab, source):
    """From PostgreSQL 17 on the slot is synchronized. Before that, tools copy its file."""
    primary = source.pg
    primary.sql("SELECT pg_create_physical_replication_slot('standby', true)")
    standby = lab.postgres(start=False, settings={
        **LOGICAL, "hot_standby_feedback": "on", "primary_slot_name": "standby",
        "primary_conninfo": f"host={primary.directory} port={primary.port} user=postgres dbname=postgres"})
    primary.stop()
    copy_tree(primary.data, standby.data)
    (standby.data / "standby.signal").touch()
    shutil.rmtree(standby.data / "pg_replslot/standby")
    if primary.major_version >= 17:
        shutil.rmtree(standby.data / "pg_replslot" / source.status()["slot"])
    primary.start()
    standby.start()

    def is_synchronized():
        primary.sql("SELECT pg_log_standby_snapshot()")
        source.drain()
        standby.wait_caught_up(primary)
        standby.sql("SELECT pg_sync_replication_slots()")
        return standby.sql("SELECT FROM pg_replication_slots WHERE synced AND NOT temporary")

    if primary.major_version >= 17:
        wait_until(is_synchronized, "the standby to have the slot")
    return standby


@pytest.mark.extra
@pytest.mark.parametrize("diverges", [False, True])
def test_a_failover_goes_on_unless_the_new_primary_lacks_a_captured_change(lab, env, diverges):
    primary = lab.postgres(settings={**LOGICAL, "wal_keep_size": "256MB"})
    source = Source(lab, env, primary)
    source.accounts()
    slot = source.status()["slot"]
    standby = standby_with_slot(lab, source)
    insert(source, 1)
    standby.wait_caught_up(primary)
    standby.stop()
    source.sql("SELECT pg_logical_emit_message(true, 'other', repeat('x', 100000))")
    if diverges:
        insert(source, 2)
    source.drain()
    primary.crash()
    source.pg = standby.start()
    standby.promote()
    assert source.slot("slot_name") == slot
    insert(source, 3)
    if diverges:
        source.sql("SELECT pg_logical_emit_message(true, 'other', repeat('x', 1000000))")
        assert_stops_then_goes_on(source, "timeline that diverged", 4)
    else:
        source.drain()
    assert [c.id for c in changes(env)] == (["1", "2", "4"] if diverges else ["1", "3"])


@pytest.mark.extra
def test_it_reads_from_a_standby_through_its_promotion_where_postgresql_can(lab, env):
    primary = lab.postgres(settings=LOGICAL)
    source = Source(lab, env, primary)
    source.sql("CREATE TABLE accounts (id bigint PRIMARY KEY, balance numeric)")
    source.set_up("accounts")
    standby = source.pg = lab.standby(primary, settings={**LOGICAL, "hot_standby_feedback": "on"})
    if primary.major_version < 16:
        assert "cannot create the slot" in source.drain("accounts", code=3).stderr
        return
    reader = source.follow("accounts", until="creating the slot")
    wait_until(lambda: primary.sql("SELECT pg_log_standby_snapshot()") and reader.logs(" reads "), "the slot")
    primary.sql("INSERT INTO accounts VALUES (1, 0)", database=source.database)
    source.wait_count(1)
    primary.stop()
    standby.promote()
    insert(source, 2)
    source.wait_count(2)
    reader.stop()
    assert source.drain().json()["events"] == 0 and [c.id for c in changes(env)] == ["1", "2"]
