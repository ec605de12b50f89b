"""What meets the layout of deliveries at a bad moment: the release before, open transactions, pools and moves."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

import upgrade
from support import storage, wait_until
from support.copies import by_dump


def behind_the_upgrade(env, *statements):
    """Runs each statement as one that waited for the migration's locks, and returns its error or None."""
    sessions = [env.connect(upgrade.OWNER, autocommit=True) for _ in statements]
    migration = env.connect(upgrade.OWNER, autocommit=True)
    migration.execute("BEGIN;" + env.run("migrate", "--print", "--from", 1).stdout)
    with ThreadPoolExecutor(len(statements)) as pool:
        results = [pool.submit(session.execute, statement) for session, statement in zip(sessions, statements)]
        try:
            wait_until(lambda: env.one("SELECT count(*) FROM pg_locks WHERE NOT granted")
                       + sum(result.done() for result in results) >= len(statements), "all to wait")
        finally:
            migration.execute("COMMIT")
    return [result.exception() for result in results]


@pytest.mark.no_c
def test_the_old_release_prunes_nothing_unsent_behind_the_upgrade(lab):
    env, _ = upgrade.load(lab, "0.1.0")
    env.sql("SELECT outbox.configure('resend_window', '0'), outbox.configure('retention', '0')")
    env.sql("DELETE FROM outbox.named_hold")
    unsent = {event for event, in env.sql("SELECT event FROM outbox.queue")}
    error, = behind_the_upgrade(env, "SELECT outbox.prune_step((SELECT revision FROM outbox.instance), '{}', NULL)")
    assert unsent and unsent <= {event for event, in env.sql("SELECT id FROM outbox.event")}
    assert isinstance(error, psycopg.errors.ObjectNotInPrerequisiteState)


@pytest.mark.no_c
def test_the_old_release_stores_and_reorders_whole_behind_the_upgrade(lab):
    env, _ = upgrade.load(lab, "0.1.0")
    changes = ['{"key":1,"before":2,"after":3}', '{"key":1,"before":1,"after":2}']
    assert behind_the_upgrade(
        env, "SELECT outbox.store_rows('account', false, '{new}', '{1}')",
        "".join(f"SELECT outbox.store('row', '1', 'updated', '{change}', NULL, NULL, NULL, gen_random_uuid());"
                for change in changes)
        + "SELECT outbox.put_in_order('row', '1', '2', 0)") == [None, None]
    assert env.sql("SELECT event_type, state FROM outbox.history('public.account', 'new'::text)") == \
        [("snapshot", "pending")]
    assert env.sql("SELECT payload->>'after' FROM outbox.history('row', 1)") == [("2",), ("3",)]


@pytest.mark.no_c
def test_a_serializable_emit_with_a_key_reads_no_other_events_after_reset_all(env):
    pooled = env.connect(autocommit=True)
    env.emit_many(2000, aggregates=100, conn=pooled)
    pooled.execute("RESET ALL")
    pooled.execute("BEGIN ISOLATION LEVEL SERIALIZABLE")
    env.emit("order", "new", key="first", conn=pooled)
    assert not env.sql("SELECT relation::regclass::text FROM pg_locks WHERE mode = 'SIReadLock' AND pid = %s"
                       " AND relation::regclass::text ~ 'event|transaction_size'", [pooled.info.backend_pid])
    pooled.execute("COMMIT")


@pytest.mark.no_c
def test_a_skipped_event_does_not_make_each_fetch_walk_through_what_was_sent(env):
    env.emit_many(1000, aggregates=1)
    env.sql("SELECT outbox.skip(event_id, 'bad', false) FROM outbox.events WHERE aggregate_seq = 65")
    assert env.one("SELECT outbox._mark_sent(outbox._current_boot(), 1::smallint, 0, array_agg(event), array_agg(ref),"
                   " array_agg(0), array_agg(1), array_agg(seq)) FROM outbox._queued WHERE seq <= 900")
    assert env.one("SELECT outbox._unsent_from(ref) FROM outbox.counter") == 901


@pytest.mark.parametrize("level", ["READ COMMITTED", "REPEATABLE READ"])
def test_a_skip_that_sending_overtakes_leaves_the_newest_event_in_a_compacted_stream(env, level):
    env.configure(subject="outbox.{aggregate_type}.{aggregate_id}")
    env.js.create_stream(max_msgs_per_subject=1)
    first, _, last = [env.emit("order", 1) for _ in range(3)]
    operator = env.connect(autocommit=True)
    operator.execute(f"BEGIN ISOLATION LEVEL {level}; SELECT 1")
    skip = "SELECT outbox.skip(%s, 'late')"
    assert level != "READ COMMITTED" or env.one(skip, [first], conn=operator)
    env.start()
    env.wait_state(last)
    assert level == "READ COMMITTED" or env.one(skip, [first], conn=operator)
    operator.execute("COMMIT")
    wait_until(lambda: storage.queued(env) == 0, "the marker to be sent")
    assert [message.number for message in env.messages()] == [3]


def test_a_floor_that_follows_a_move_passes_no_event_of_the_new_home(lab, env):
    env.emit_many(10)
    env.drain()
    new = by_dump(lab, env)
    new.emit_many(10)
    storage.raise_floors(new)  # as a subscription brings it, after emits that were rolled back in the old home
    new.run("confirm", "moved")
    new.drain()
    assert new.states() == {"sent": 20}
