"""Each event appears once, even when a fault outlasts the stream's duplicate window."""

import pytest

from support import TO_SERVER, storage, wait_until
from support.faults import SECOND, Wire, beyond_duplicate_window, journal, outlast_duplicate_window, wait_metric
from support.faults import wait_shares

EVENTS, AGGREGATES = 300, 100


@pytest.fixture
def env(lab):
    env = lab.env()
    env.js.create_stream(duplicate_window=SECOND)
    return env


def publish_without_marking(lab, env, wire, *args, **options):
    """Leaves events in the stream that are still pending: the database goes silent at the first acknowledgement."""
    database = lab.proxy(env.pg.port)
    publisher = env.start(*args, nats_url=wire.url, database_url=env.url(port=database.port), **options)
    env.wait_state(env.emit("order", 1))
    wire.answer = lambda body: database.swallow(TO_SERVER) or body
    env.emit_many(EVENTS, AGGREGATES)
    wait_until(lambda: env.js.count() > 1, "the broker to store more")
    assert env.states() == {"sent": 1, "pending": EVENTS}
    return publisher, database


def assert_receipts_are_true(env, messages):
    assert dict(env.sql("SELECT event_id::text, stream_seq FROM outbox.events")) == {
        message.event_id: message.seq for message in messages}


def test_kill_between_acknowledgement_and_marking_leaves_one_copy(lab, env):
    publisher, _ = publish_without_marking(lab, env, Wire(lab, env.nats.port), "--lease", "1s")
    publisher.kill()
    outlast_duplicate_window(env)
    unmarked = env.js.count() - 1

    successor = env.start(listen=True)
    env.wait_sent()
    assert_receipts_are_true(env, env.assert_delivered())
    wait_metric(successor, "outboxd_events_recovered_total", unmarked)  # counted when the read-back ends
    assert successor.metric("outboxd_events_recovered_total") == unmarked
    assert successor.metric("outboxd_events_sent_total") == EVENTS - unmarked


def test_database_outage_beyond_the_window_leaves_one_copy(lab, env):
    wire = Wire(lab, env.nats.port)
    _, database = publish_without_marking(lab, env, wire, "--lease", "1s")
    database.refuse()
    wire.resume()
    outlast_duplicate_window(env)
    database.resume()
    env.wait_sent()
    assert_receipts_are_true(env, env.assert_delivered())


@pytest.mark.threads
@pytest.mark.parametrize("ack_timeout", ["500ms", "2s"], ids=["inside the window", "beyond it"])
def test_swallowed_acknowledgements_leave_one_copy(lab, env, ack_timeout):
    wire = Wire(lab, env.nats.port)
    env.start("--ack-timeout", ack_timeout, nats_url=wire.url)
    env.wait_state(env.emit("order", 1))
    wire.swallow_acknowledgements()
    env.emit_many(2 * AGGREGATES, AGGREGATES)
    env.wait_sent()  # by read-back alone
    assert_receipts_are_true(env, env.assert_delivered())


@pytest.mark.threads
def test_broker_unreachable_beyond_the_window_leaves_one_copy(lab, env):
    wire = Wire(lab, env.nats.port)
    env.start(nats_url=wire.url)
    env.wait_state(env.emit("order", 1))
    wire.swallow_acknowledgements()
    env.emit_many(EVENTS, AGGREGATES)
    wait_until(lambda: env.js.count() > 1, "the broker to store more")
    wire.proxy.refuse()
    outlast_duplicate_window(env)
    wire.resume()
    wire.proxy.resume()
    env.wait_sent()
    assert_receipts_are_true(env, env.assert_delivered())


def test_marks_that_a_database_crash_takes_back_leave_one_copy(lab):
    env = lab.env(pg=lab.postgres(settings={"wal_writer_delay": "10s", "wal_writer_flush_after": "1GB"}))
    env.js.create_stream(duplicate_window=SECOND)
    env.start()
    env.emit_many(EVENTS, AGGREGATES)
    env.wait_sent()
    env.pg.crash()
    with beyond_duplicate_window(env):
        env.pg.start()
        env.emit_many(AGGREGATES, AGGREGATES)
        env.wait_sent()
    assert_receipts_are_true(env, env.assert_delivered())
    assert not journal(env, "epoch")


def test_graceful_stop_without_acknowledgements_leaves_one_copy(lab, env):
    wire = Wire(lab, env.nats.port)
    first = env.start(nats_url=wire.url)
    env.wait_state(env.emit("order", 1))
    wire.swallow_acknowledgements()
    env.emit_many(EVENTS, AGGREGATES)
    wait_until(lambda: env.js.count() > 1, "the broker to store more")
    assert first.stop() == 0
    outlast_duplicate_window(env)
    env.drain()
    env.assert_delivered()


def test_read_back_passes_over_the_messages_of_others(lab, env):
    neighbour = lab.env(nats=env.nats)
    publisher, _ = publish_without_marking(lab, env, Wire(lab, env.nats.port), "--lease", "1s")
    publisher.kill()
    neighbour.emit_many(3000, AGGREGATES)
    neighbour.drain()
    env.js.js_publish("outbox.stranger", b"no headers")
    outlast_duplicate_window(env)

    env.drain()
    ours = env.expected()
    assert sorted(m.event_id for m in env.messages() if m.headers.get("ce-id") in ours) == sorted(ours)
    assert not journal(env, "epoch") and not journal(env, "loss")
    assert env.js.consumer_names("OUTBOX") == []


def test_read_back_starts_near_the_end_of_the_stream(lab, env):
    first = env.start("--lease", "1s")
    env.emit_many(5000, AGGREGATES)
    env.wait_sent()
    wait_until(lambda: env.one("SELECT min(stream_seq) FROM outbox.checkpoint") == 5000, "the checkpoints to move")
    first.kill()

    wire = Wire(lab, env.nats.port)
    env.start(nats_url=wire.url)
    wait_shares(env, [16])
    env.wait_state(env.emit())
    assert sum(wire.proxy.received.values()) < 100_000


def test_compacted_stream_ends_on_the_newest_event_after_a_kill(lab):
    env = lab.env()
    env.configure(subject="outbox.{aggregate_type}.{aggregate_id}")
    env.js.create_stream(duplicate_window=SECOND, max_msgs_per_subject=1)
    wire, database = Wire(lab, env.nats.port), lab.proxy(env.pg.port)
    first = env.start("--lease", "1m", nats_url=wire.url, database_url=env.url(port=database.port))
    env.wait_state(env.emit("order", 1))
    wire.answer = lambda body: database.swallow(TO_SERVER) or body
    env.emit_many(9)
    wait_until(lambda: env.js.stream_info()["state"]["last_seq"] == 10, "the broker to store them all")
    first.kill()
    env.sql("UPDATE outbox.publisher SET expires_at = now()")
    outlast_duplicate_window(env)

    wire.resume()
    wire.sent.clear()
    env.drain(nats_url=wire.url)
    assert env.states() == {"sent": 10}
    assert [message.number for message in env.messages()] == [10]
    assert wire.sent == [], "an older event replaced the newest for a while"


def test_stream_that_cannot_be_read_back_drops_the_second_copy_inside_its_window(lab):
    env = lab.env()
    env.js.create_stream(retention="workqueue")
    wire = Wire(lab, env.nats.port)
    publisher = env.start("--ack-timeout", "200ms", nats_url=wire.url, listen=True)
    env.wait_state(env.emit())
    duplicates = publisher.metric("outboxd_duplicates_total")  # the first answer, too, may have come late
    wire.swallow_acknowledgements()
    event = env.emit()
    wait_until(lambda: wire.copies(event) >= 2, "a resend")
    wire.resume()
    env.wait_sent()
    env.assert_delivered()
    wait_metric(publisher, "outboxd_errors_total", kind="timeout")
    assert publisher.metric("outboxd_duplicates_total") == duplicates + 1
    assert len(publisher.logs("only its duplicate window", "warn")) == 1


def test_read_back_that_is_cut_short_keeps_its_progress(lab):
    env = lab.env(lanes=1)
    env.emit_many(2500, aggregates=500)
    env.drain()
    storage.unmark(env, "r.stream_seq = 2400")  # in the third batch
    env.sql("UPDATE outbox.checkpoint SET stream_seq = 100")
    obstacle = env.connect()
    storage.block_marking(obstacle)
    publisher = env.start()
    wait_until(lambda: env.one("SELECT stream_seq FROM outbox.checkpoint") == 2100, "two batches to be passed")
    publisher.kill()
    obstacle.rollback()
    env.sql("DELETE FROM outbox.publisher; UPDATE outbox.lane SET holder = NULL")
    env.drain()
    assert env.states() == {"sent": 2500}
    env.assert_delivered()


def test_read_back_moves_no_checkpoint_over_a_stretch_that_it_did_not_read(lab):
    env = lab.env(lanes=3)
    env.emit_many(30, aggregates=30)
    env.drain()
    env.sql("UPDATE outbox.checkpoint SET stream_seq = (ARRAY[9, 10, 25])[lane + 1]")
    env.sql("SELECT outbox._record_found(1::smallint, 0, array_agg(event_id), array_agg(0), array_agg(1),"
            " array_agg(stream_seq), array_agg(created_at), 10)"
            " FROM (SELECT * FROM outbox.events WHERE stream_seq BETWEEN 11 AND 20 ORDER BY stream_seq) e")
    assert env.sql("SELECT stream_seq FROM outbox.checkpoint ORDER BY lane") == [(9,), (20,), (25,)]


@pytest.mark.parametrize("ending", ["killed", "stopped after its timeout"])
def test_copy_that_arrives_after_the_takeover_is_found_before_its_event_is_due(lab, env, ending):
    """The event is parked, which stands for a backlog that outlasts the duplicate window."""
    wire = Wire(lab, env.nats.port)
    wire.passes = lambda message: False
    event_id = env.emit(payload={})
    first = env.start("--lease", "1s", "--ack-timeout", "60s" if ending == "killed" else "200ms", nats_url=wire.url)
    wait_until(lambda: wire.sent, "the send")
    if ending == "killed":
        first.kill()
    else:
        first.wait_log("no acknowledgement came")
        first.stop()
    storage.park_queued(env)
    env.start()
    env.wait_state(env.emit("other"))
    env.js.js_publish(wire.sent[0].subject, b"{}", dict(wire.sent[0].headers))
    env.wait_state(event_id, "sent")
    env.assert_delivered()


def test_no_late_copies_are_expected_after_a_clean_hand_over(env):
    env.emit()
    first = env.start()
    env.wait_sent()
    env.start()
    wait_shares(env, [8, 8])
    first.stop()
    wait_shares(env, [16])
    assert env.one("SELECT count(given_up_at) FROM outbox.lane") == 0
