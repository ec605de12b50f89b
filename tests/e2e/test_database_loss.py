"""A database that crashes, fails over or goes back in time."""

import json
import os
import signal

import psycopg
import pytest

from support import stays_true, wait_until
from support.faults import SECOND, Wire, beyond_duplicate_window, journal, steady_load, wait_connection
from support.faults import wait_metric, wait_progress, wait_settled, wait_shares


@pytest.fixture
def env(lab):
    return lab.env(pg=lab.postgres())


def history(env):
    return [(int(message.headers["ce-epoch"]), message.number) for message in env.messages()]


NINE_THEN_A_NEW_SIXTH = [*((1, number) for number in range(1, 10)), (2, 6)]


def send(env, count):
    env.emit_many(count)
    env.wait_sent()


def both_hosts(env, standby):
    return f"postgresql://postgres@127.0.0.1:{env.pg.port},127.0.0.1:{standby.port}/{env.database}"


def test_older_copy_starts_a_new_epoch_and_consumers_apply_the_new_event(lab, env):
    publisher = env.start(listen=True)
    send(env, 5)
    copy = env.pg.cold_copy()
    send(env, 4)
    env.pg.put_back(copy)
    send(env, 1)

    assert history(env) == NINE_THEN_A_NEW_SIXTH
    publisher.wait_log("epoch 2", "warn")
    assert publisher.metric("outboxd_epochs_started_total") == 1
    assert publisher.metric("outboxd_epoch") == 2
    assert [entry["epoch"] for entry in journal(env, "epoch")] == [2]

    consumer = lab.env(nats=env.nats)
    verdicts = [consumer.one("SELECT outbox.accept('billing', %s::jsonb)::text", [json.dumps(message.headers)])
                for message in env.messages()]
    assert verdicts == ["apply"] * 10


def test_restored_dump_starts_a_new_epoch(lab):
    env = lab.env()
    publisher = env.start()
    send(env, 5)
    dump = env.pg.tool("pg_dump", database=env.database).stdout
    send(env, 4)
    publisher.stop()

    restored = lab.env(pg=lab.postgres(), nats=env.nats, migrate=False)
    restored.pg.psql(dump, database=restored.database)
    restored.emit()
    restored.run("confirm", "moved")
    restored.drain()
    assert history(restored) == NINE_THEN_A_NEW_SIXTH


def test_dump_restored_under_a_running_publisher_starts_a_new_epoch(lab):
    env = lab.env()
    env.start()
    send(env, 5)
    dump = env.pg.tool("pg_dump", "--schema=outbox", database=env.database).stdout
    send(env, 4)
    wait_until(lambda: env.pg.psql(f"DROP SCHEMA outbox CASCADE;\n{dump}", "--single-transaction",
                                   database=env.database, check=False).returncode == 0, "the restore")
    env.run("confirm", "moved")
    send(env, 1)
    assert history(env) == NINE_THEN_A_NEW_SIXTH


def test_same_copy_restored_twice_gets_a_third_epoch(env):
    env.emit_many(5)
    env.drain()
    copy = env.pg.cold_copy()
    for _ in range(3):
        env.emit()
        env.drain()
        env.pg.put_back(copy)
    assert history(env)[5:] == [(1, 6), (2, 6), (3, 6)]


def answers(lab, env, messages):
    consumer = lab.env(nats=env.nats)
    return [consumer.one("SELECT outbox.accept('billing', %s::jsonb)", [json.dumps(each.headers)]) for each in messages]


@pytest.mark.parametrize("fate", ["purged", "deleted", "only_ours_purged"])
def test_restore_with_no_witness_starts_an_epoch_that_no_earlier_restore_has_used(lab, env, fate):
    env.js.create_stream(duplicate_window=SECOND // 10, description="Events published by outboxd")
    env.configure(on_loss="continue", resend_window="0")
    env.emit_many(2)
    env.drain()
    env.js.js_publish("outbox.other")
    env.emit("order", 1, "inherited")
    copy, seen = env.pg.cold_copy(), env.messages()[:2]
    for _ in range(3):
        env.emit()
        env.drain()
        seen += [message for message in env.messages() if message.subject != "outbox.other"][-2:]
        if fate == "deleted":
            env.js.delete_stream()
        else:
            env.js.api("STREAM.PURGE.OUTBOX", {} if fate == "purged" else {"filter": "outbox.order.>"})
        env.pg.put_back(copy)
    assert [message.number for message in seen] == [1, 2, 3, 4, 3, 4, 3, 4]
    # Number 3 was in the backup, and is the same event each time. Number 4 never is.
    assert answers(lab, env, seen) == ["apply"] * 4 + ["duplicate", "apply"] * 2


def test_new_epoch_is_entered_at_its_first_event(lab, env):
    env.emit()
    env.drain()
    copy = env.pg.cold_copy()
    env.emit_many(4)
    env.drain()
    env.pg.put_back(copy)
    env.emit_many(3)
    env.drain()
    env.run("verify", "--accept-loss")
    env.run("verify")
    old, new = env.messages()[:5], [None, *env.messages()[5:]]
    assert answers(lab, env, [*old[:2], new[2], new[1], new[2], new[3]]) == ["apply"] * 2 + ["gap"] + ["apply"] * 3
    assert answers(lab, env, [*old[:4], new[3], new[2], new[1], new[3], new[2], new[3], old[3], old[4]]) == [
        *["apply"] * 4, "gap", "gap", "apply", "gap", "apply", "apply", "duplicate", "superseded"]


def test_id_that_is_given_again_after_a_restore_is_stored_again(env):
    insert = ("INSERT INTO outbox.events (event_id, aggregate_type, aggregate_id, event_type, payload)"
              " VALUES ('0b8f6c1e-5a7d-4c3b-9e21-7d4f0a6b8c55', 'order', %s, 'placed', '{}')")
    copy = env.pg.cold_copy()
    env.sql(insert, ["before"])
    env.drain()
    env.pg.put_back(copy)
    env.sql(insert, ["after"])
    env.drain()
    assert [message.aggregate[1] for message in env.messages()] == ["before", "after"]
    assert env.one("SELECT stream_seq FROM outbox.events") == 2


@pytest.mark.parametrize("crash", ["server", "backend"])
def test_crash_is_noticed_where_unlogged_tables_survive_it(lab, crash):
    env = lab.env(pg=lab.postgres(fsync=True, settings={"wal_writer_delay": "10s", "wal_writer_flush_after": "1GB"}))
    env.js.create_stream(duplicate_window=SECOND)
    env.sql("ALTER TABLE outbox.boot SET LOGGED; ALTER TABLE outbox.publisher SET LOGGED")
    publisher = env.start(database_url=env.url(port=lab.pgbouncer(env.pg).port))
    send(env, 1)
    env.emit_many(50, aggregates=50)
    env.wait_sent()
    boot = env.one("SELECT id FROM outbox._boot_id")
    publisher.freeze()
    if crash == "server":
        env.pg.crash()
        env.pg.start()
    else:
        os.kill(env.one("SELECT pg_backend_pid()"), signal.SIGKILL)
        wait_until(lambda: "reinitializing" in env.pg.log(), "the server to start again")
        wait_until(env.states, "the recovery to end", ignore=psycopg.OperationalError)
    assert env.states().get("pending"), "the crash took back no mark, so the test would prove nothing"
    publisher.thaw()
    env.wait_sent()
    env.assert_delivered()
    assert env.one("SELECT id FROM outbox._boot_id") != boot


def test_three_publishers_start_one_epoch(env):
    publishers = [env.start(listen=True) for _ in range(3)]
    env.emit_many(100, aggregates=50)
    env.wait_sent()
    copy = env.pg.cold_copy()
    env.emit_many(5, aggregates=5)
    env.wait_sent()
    env.pg.put_back(copy)
    env.emit_many(50, aggregates=50)
    env.wait_sent()
    assert [epoch for epoch, _ in history(env)] == [1] * 105 + [2] * 50
    for publisher in publishers:
        wait_metric(publisher, "outboxd_epoch", 2)
    assert sum(publisher.metric("outboxd_epochs_started_total") for publisher in publishers) == 1


def test_copy_with_events_that_were_sent_since_does_not_repeat_them(env):
    env.js.create_stream(duplicate_window=SECOND)
    env.emit_many(100, aggregates=10)
    copy = env.pg.cold_copy()
    env.drain()
    env.pg.put_back(copy)
    with beyond_duplicate_window(env):
        env.emit_many(10, aggregates=10)
        env.drain()
    env.assert_delivered()
    assert not journal(env, "epoch")


def test_new_epoch_by_hand_when_the_stream_cannot_be_read_back(env):
    env.js.create_stream(retention="workqueue")
    env.start()
    send(env, 1)
    assert env.one("SELECT outbox.new_epoch('restored')") == 2
    send(env, 1)
    assert history(env) == [(1, 1), (2, 2)]


@pytest.mark.parametrize("pooled", [False, True], ids=["direct", "pooled"])
def test_failover_to_a_lagging_replica_starts_a_new_epoch(lab, env, pooled):
    standby = lab.standby(env.pg)
    switch = lab.proxy(env.pg.port)
    env.start(database_url=env.url(port=lab.pgbouncer(switch).port) if pooled else both_hosts(env, standby))
    send(env, 5)
    standby.wait_caught_up(env.pg)
    standby.stop()
    send(env, 4)
    env.pg.crash()
    standby.start().promote()
    env.pg, switch.target_port = standby, standby.port
    send(env, 1)
    assert history(env) == NINE_THEN_A_NEW_SIXTH


def test_failover_to_a_synchronous_replica_keeps_the_epoch(lab, env):
    standby = lab.standby(env.pg)
    env.pg.reload({"synchronous_standby_names": "*"})
    env.start(database_url=both_hosts(env, standby))
    env.emit_many(3000, aggregates=30)
    wait_until(env.js.count, "the first message")
    env.pg.crash()
    standby.promote()
    env.pg = standby
    env.emit_many(30, aggregates=30)
    env.wait_sent()
    env.assert_delivered()
    assert not journal(env, "epoch")


def test_event_waits_for_the_synchronous_replica(lab, env):
    standby = lab.standby(env.pg)
    env.pg.reload({"synchronous_standby_names": "*"})
    env.start()
    send(env, 1)
    standby.stop()
    hasty = env.connect(autocommit=True, options="-c synchronous_commit=off")
    env.emit(conn=hasty)
    stays_true(lambda: env.js.count() == 1, "an event that a failover would lose is not sent")
    standby.start()
    env.wait_sent()
    env.assert_delivered()


@pytest.mark.threads
@pytest.mark.slow
def test_restarts_and_crashes_keep_the_epoch(env):
    publisher = env.start(listen=True)
    for end in env.pg.stop, env.pg.crash, env.pg.crash:
        with steady_load(env):
            wait_progress(env)
        env.emit_many(1000, aggregates=20)
        end()
        wait_connection(publisher, "database", up=False)
        env.pg.start()
    wait_settled(env)
    env.assert_delivered()
    assert publisher.metric("outboxd_epoch") == 1


def test_crash_takes_back_no_event_that_was_published(lab):
    """Commits with synchronous_commit = off are visible at once, and here stay in memory for 10 s."""
    env = lab.env(pg=lab.postgres(fsync=True, settings={
        "synchronous_commit": "off", "wal_writer_delay": "10s", "wal_writer_flush_after": "1GB"}))
    env.sql("CHECKPOINT")
    control = env.emit()
    env.pg.crash()
    env.pg.start()
    assert control not in env.expected(), "this set-up does not lose commits, so the test would prove nothing"

    wire = Wire(lab, env.nats.port)
    wire.swallow_acknowledgements()
    env.start(nats_url=wire.url)
    for round_number in range(1, 4):
        wait_shares(env, [16])
        event = env.emit("order", round_number)
        wait_until(lambda: env.js.count() == round_number, "the event to be stored")
        env.pg.crash()
        env.pg.start()
        assert event in env.expected()
    wire.resume()
    env.wait_sent()
    env.assert_delivered()
