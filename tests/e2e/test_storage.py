"""The layout of receipts and floors, against a model and beside real publishers."""

import random
import threading

import pytest

from support import storage, wait_until

SETTLE = "SELECT outbox._settle(1::smallint, %s::bigint[], %s::integer[], %s::integer[], %s::bigint[])"


def wait_floors(env):
    wait_until(lambda: storage.floors(env) == [env.one("SELECT outbox._last_position()")] * 16, "the floors to rise")


def settle(env, places, **options):
    return env.one(SETTLE, [list(places), [0] * len(places), [1] * len(places), list(places.values())], **options)


@pytest.mark.no_c
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_receipts_follow_a_model_through_marks_voids_and_pruning(env, seed):
    chance = random.Random(seed)
    storage.load_backlog(env, 1500)
    kept, live, void, last = set(range(1, 1501)), {}, set(), 0
    for _ in range(40):
        first = chance.randrange(1, 1500)
        some = [id for id in range(first, min(first + chance.choice([2, 40, 400]), 1501)) if chance.random() < 0.8]
        chance.shuffle(some)
        action = chance.choice(["mark", "mark", "mark", "void", "void from", "prune"])
        if action == "mark" and some:
            places = {id: last + 1 + n for n, id in enumerate(some)}
            last += len(some) + chance.choice([0, 300])
            new = {id: seq for id, seq in places.items() if id in kept and id not in live and id not in void}
            assert settle(env, places) == len(new)
            live.update(new)
        elif action == "void" and first in kept:
            env.sql("SELECT outbox._void_receipt(%s, 0, 1, 1::smallint)", [first])
            live.pop(first, None)
            void.add(first)
        elif action == "void from":
            lost = {id for id, seq in live.items() if seq > last - 50}
            while env.sql("SELECT FROM outbox._void_receipts_from(1::smallint, %s, 30)", [last - 49]):
                pass
            live = {id: seq for id, seq in live.items() if id not in lost}
            void |= lost
        elif action == "prune" and (gone := [id for id in some if id in live]):
            env.sql("SELECT outbox._prune_events(%s::bigint[], '{}');", [gone])
            env.sql("INSERT INTO outbox.prune_front (passed) VALUES (%s) ON CONFLICT (only_row)"
                    " DO UPDATE SET passed = greatest(prune_front.passed, excluded.passed)", [max(gone)])
            kept -= set(gone)
            live = {id: seq for id, seq in live.items() if id in kept}

        assert storage.receipts(env) == len(live) + len(void)
        assert dict(env.sql("SELECT event, stream_seq FROM outbox._receipts WHERE NOT lost")) == live
        assert [id for id, in env.sql("SELECT * FROM outbox._all_queued(NULL)")] == sorted(kept - set(live) - void)
        low, most = chance.randrange(last + 1), chance.choice([1, 100, 2000])
        within = sorted((seq, id) for id, seq in live.items() if low <= seq <= low + 700)
        ordered = "SELECT stream_seq, event FROM outbox.{}(1::smallint, %s, %s, %s)".format
        assert env.sql(ordered("_first_receipts"), [low, low + 700, most]) == within[:most]
        assert env.sql(ordered("_last_receipts"), [low, low + 700, most]) == within[::-1][:most]


@pytest.mark.no_c
def test_two_marks_of_the_same_events_at_once_leave_one_receipt_each(env):
    storage.load_backlog(env, 100)
    first = env.connect()
    assert settle(env, {id: id for id in range(1, 61)}, conn=first) == 60
    written = []
    second = threading.Thread(target=lambda: written.append(settle(env, {id: id + 500 for id in range(41, 101)})))
    second.start()
    wait_until(lambda: first.execute("SELECT FROM pg_locks WHERE NOT granted AND locktype = 'advisory' AND database ="
                                     " (SELECT oid FROM pg_database WHERE datname = current_database())").fetchall())
    first.commit()
    second.join()
    assert written == [40] and storage.receipts(env) == 100
    assert env.one("SELECT stream_seq FROM outbox._receipts WHERE event = 50") == 50


def test_a_backlog_leaves_few_rows_and_floors_at_its_end(env):
    env.emit_many(5000, aggregates=2500)
    env.start()
    env.wait_sent()
    wait_floors(env)
    assert storage.receipt_rows(env) < 1000
    env.assert_delivered()


def test_no_floor_passes_a_transaction_that_is_still_open(env):
    publisher = env.start()
    env.wait_state(env.emit("order", "before"))
    before = env.one("SELECT outbox._last_position()")
    with env.connect() as slow:
        env.emit("order", "slow", conn=slow)
        for _ in range(2):  # by the second, the first has been passed, and floors have been stored
            env.emit_many(5000, aggregates=2500)
            env.wait_sent()
        assert max(storage.floors(env)) <= before
        publisher.stop()
    env.drain()
    assert env.states() == {"sent": 10_002}
    env.assert_delivered()


def test_a_parked_aggregate_below_the_floors_is_sent_whole_after_a_restart(env):
    env.js.create_stream(max_msg_size=2000)
    env.emit("order", 1, "placed", {"text": "x" * 3000})
    env.emit_many(300, aggregates=3)
    publisher = env.start()
    wait_floors(env)
    publisher.stop()
    assert env.one("SELECT outbox.status()")["backlog"]["events"] == 101
    env.js.update_stream(max_msg_size=-1)
    env.run("retry", "--all")
    env.drain()
    assert env.states() == {"sent": 301}
    env.assert_delivered()


def test_floors_above_a_sequence_that_was_set_back_are_dropped(env):
    env.emit_many(50)
    storage.raise_floors(env)
    storage.drop_unsent_events(env)
    env.sql("SELECT setval('outbox.position', 1)")
    env.start()
    env.wait_state(env.emit("new", 1))
