"""Commit order, whatever the application's transactions do."""

import itertools
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from support import TO_SERVER, StreamMismatch, check_stream, nats_frames, stays_true, wait_until
from support.outboxd import find_binary


def write_concurrently(env, writers, transactions, aggregates):
    """Returns what the writers saw committed, in check_stream's form, without asking the outbox for it.

    The order comes from a row of the application's own, counted up *after* emit: only emit's lock can make the
    two agree."""
    env.sql("CREATE TABLE counts (id int PRIMARY KEY, n int NOT NULL)")
    start = threading.Barrier(writers)

    def write(seed):
        chance, committed, conn = random.Random(seed), {}, env.connect()
        start.wait()
        for number in range(transactions):
            events = {}
            for aggregate in sorted(chance.choices(range(aggregates), k=chance.randint(1, 3))):
                event_id = env.emit("order", aggregate, conn=conn)
                events[event_id] = ("order", str(aggregate), env.one(
                    "INSERT INTO counts VALUES (%s, 1) ON CONFLICT (id) DO UPDATE SET n = counts.n + 1 RETURNING n",
                    [aggregate], conn))
            if (number + seed) % 10 == 0:
                conn.rollback()
            else:
                conn.commit()
                committed.update(events)
        return committed

    with ThreadPoolExecutor(writers) as pool:
        return {event_id: label for part in pool.map(write, range(writers)) for event_id, label in part.items()}


def wait_blocked(env, conn):
    wait_until(lambda: env.one("SELECT pg_blocking_pids(%s) <> '{}'", [conn.info.backend_pid]), "a lock wait")


@pytest.mark.threads
@pytest.mark.slow
def test_8_writers_and_3_publishers_deliver_each_commit_once_and_in_order(env):
    for _ in range(3):
        env.start()
    wait_until(lambda: env.one("SELECT count(DISTINCT holder) FROM outbox.lane") == 3, "all three to hold lanes")
    committed = write_concurrently(env, writers=8, transactions=250, aggregates=40)
    env.wait_sent()
    messages = env.messages()
    assert len(committed) > 3000
    check_stream(messages, committed)
    assert dict(env.sql("SELECT event_id::text, stream_seq FROM outbox.events")) == {
        message.event_id: message.seq for message in messages}


def publish_through_a_lossy_link(lab, env, binary):
    """JetStream can lose one publish and store the next on the same connection; the proxy does that to a few."""
    publishes = itertools.count(1)

    def lose_some(direction, frame):
        is_event = direction == TO_SERVER and frame.startswith(b"HPUB outbox.")
        return None if is_event and next(publishes) in (2, 5, 50, 51, 120) else frame

    proxy = lab.proxy(env.nats.port, hook=lose_some, framing=nats_frames)
    committed = write_concurrently(env, writers=8, transactions=25, aggregates=8)
    for _ in range(3):
        env.start("--ack-timeout", "300ms", binary=binary, nats_url=f"nats://127.0.0.1:{proxy.port}")
    env.wait_sent()
    assert next(publishes) > len(committed) + 5
    return committed


@pytest.mark.threads
def test_order_survives_lost_publishes(lab, env):
    committed = publish_through_a_lossy_link(lab, env, find_binary())
    check_stream(env.messages(), committed)


@pytest.mark.slow
def test_the_same_check_fails_without_the_ordering_rule(lab, env):
    mutant = find_binary("TEST_OUTBOXD_UNORDERED", "build/unordered/outboxd")
    committed = publish_through_a_lossy_link(lab, env, mutant)
    with pytest.raises(StreamMismatch) as caught:
        check_stream(env.messages(), committed)
    assert "reordered" in caught.value.problems


def test_racing_writers_leave_no_gap(env):
    env.start()
    committed = write_concurrently(env, writers=20, transactions=10, aggregates=1)
    env.wait_sent()
    messages = env.messages()
    check_stream(messages, committed)
    assert [message.number for message in messages] == list(range(1, len(committed) + 1))
    times = [time for time, in env.sql("SELECT created_at FROM outbox.events ORDER BY aggregate_seq")]
    assert times == sorted(times)


@pytest.mark.parametrize("ending", ["commit", "rollback"])
def test_a_late_commit_delays_nobody_and_is_not_missed(lab, ending):
    env = lab.env(lanes=1)
    env.start()
    slow = env.connect()
    late = env.emit("order", "A", conn=slow)
    for _ in range(3):
        env.wait_state(env.emit("order", "B"))
    stays_true(lambda: env.js.count() == 3, "only committed events are in the stream", seconds=1.2)
    getattr(slow, ending)()
    following = env.emit("order", "A")
    env.wait_sent()
    assert [(m.event_id, m.number) for m in env.assert_delivered()[3:]] == (
        [(late, 1), (following, 2)] if ending == "commit" else [(following, 1)])


@pytest.mark.parametrize("ending", ["commit", "rollback"])
def test_uncommitted_twins_leave_one_event(env, ending):
    first, second = env.connect(), env.connect()
    first_id = env.emit(key="k", conn=first)
    with ThreadPoolExecutor(1) as pool:
        twin = pool.submit(env.emit, key="k", conn=second)
        try:
            wait_blocked(env, second)
        finally:
            getattr(first, ending)()
        second_id = twin.result()
    second.commit()
    assert (second_id == first_id) == (ending == "commit")
    env.drain()
    assert env.emit(key="k") == second_id, "the key outlives the sending"
    assert [(message.event_id, message.number) for message in env.assert_delivered()] == [(second_id, 1)]


@pytest.mark.parametrize("level", ["REPEATABLE READ", "SERIALIZABLE"])
@pytest.mark.parametrize("earlier_events", [0, 1, 40])
def test_an_old_snapshot_cannot_take_a_number_twice(env, level, earlier_events):
    env.emit_many(earlier_events)
    conn = env.connect()
    conn.execute(f"SET TRANSACTION ISOLATION LEVEL {level}; SELECT 1")
    env.emit()
    with pytest.raises(psycopg.errors.SerializationFailure):
        env.emit(conn=conn)
    conn.rollback()
    env.emit(conn=conn)
    conn.commit()
    assert env.sql("SELECT aggregate_seq FROM outbox.events ORDER BY 1") == [
        (n,) for n in range(1, earlier_events + 3)]


def test_savepoints_leave_no_gap(env):
    conn = env.connect()
    kept = []
    for aggregate, first_is_kept in [("A", True), ("B", False)]:
        if first_is_kept:
            kept.append(env.emit("order", aggregate, conn=conn))
        conn.execute("SAVEPOINT s")
        env.emit("order", aggregate, conn=conn)
        env.emit("order", aggregate, conn=conn)
        conn.execute("ROLLBACK TO s")
        kept.append(env.emit("order", aggregate, conn=conn))
        conn.execute("RELEASE s")
        kept.append(env.emit("order", aggregate, conn=conn))
    conn.commit()
    kept.append(env.emit("order", "B"))
    env.drain()
    check_stream(env.messages(), {event_id: ("order", "AB"[n // 3], n % 3 + 1) for n, event_id in enumerate(kept)})


@pytest.mark.parametrize("size", [31, 32, 33, 100])
def test_numbering_goes_on_after_a_long_transaction(env, size):
    """Past 32 events, a transaction stops writing the counter."""
    conn = env.connect()
    for ending in (conn.commit, conn.rollback, conn.commit):
        env.emit_many(size, conn=conn)
        with conn.transaction(force_rollback=True):
            env.emit_many(size, conn=conn)
        ending()
        env.emit()
    assert env.sql("SELECT aggregate_seq FROM outbox.events ORDER BY created_at") == [
        (n,) for n in range(1, 2 * size + 4)]


def test_a_prepared_event_appears_only_once_committed(lab):
    env = lab.env(lanes=1)
    env.start()
    conn, ids = env.connect(autocommit=True), {}
    for name in ("kept", "undone"):
        conn.execute("BEGIN")
        ids[name] = env.emit("order", name, conn=conn)
        conn.execute(f"PREPARE TRANSACTION '{env.database}-{name}'")
    conn.close()
    env.wait_state(env.emit("order", "other"))
    stays_true(lambda: env.js.count() == 1, "prepared events stay out of the stream", seconds=1.2)
    env.sql(f"ROLLBACK PREPARED '{env.database}-undone'")
    env.sql(f"COMMIT PREPARED '{env.database}-kept'")
    env.wait_sent()
    assert [message.event_id for message in env.assert_delivered()][1:] == [ids["kept"]]


def test_a_frozen_publisher_never_makes_emit_wait(env):
    env.emit_many(2000, aggregates=4)
    publisher = env.start()
    conn = env.connect(autocommit=True, options="-c lock_timeout=3s")
    wait_until(env.js.count, "the first message")
    for _ in range(25):
        publisher.freeze()
        env.emit_many(8, aggregates=4, conn=conn)
        publisher.thaw()
        env.js.count()
    env.wait_sent()
    assert len(env.assert_delivered()) == 2200


@pytest.mark.slow
def test_50000_aggregates_in_one_transaction_take_no_lock_or_subtransaction_each(env):
    conn = env.connect()
    env.emit_many(50_000, aggregates=50_000, conn=conn)
    assert env.one("SELECT count(*) FROM pg_locks WHERE pid = %s", [conn.info.backend_pid]) < 100
    # A subtransaction that writes takes a transaction id; the server's other tests take far fewer meanwhile.
    own = env.one("SELECT pg_current_xact_id()::text::bigint", conn=conn)
    assert env.one("SELECT pg_current_xact_id()::text::bigint") - own < 25_000
    conn.commit()
    env.drain()
    assert env.js.count() == 50_000
