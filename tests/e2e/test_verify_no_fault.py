"""What verify must not call damage, and must not call verified either."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import TO_CLIENT, nats_frames, stays_true, storage, wait_until
from support.audit import SECOND, assert_clean, assert_names, changed, compact, find, nonzero, plant
from support.audit import change_source, replay_after_compaction, verify
from support.storage import requeue


def excused(env, verified):
    return nonzero(assert_clean(env, verified=verified)["excused"])


def test_an_outbox_that_has_sent_nothing(env):
    env.emit()
    assert assert_clean(env, verified=0)["pending"] == 1
    assert "1 queued" in env.run("verify").stdout


@pytest.mark.parametrize("encoding", ["UTF8", "LATIN1"])
def test_any_content_passes_by_checksum_alone(lab, encoding):
    env = lab.env(encoding=encoding)
    headers = {"traceparent": "00-ab-01", "b": 'q"\\ é', "ce-ext": 'a b%20"é', "A": 1, "aa": True, "B": "x: y"}
    env.emit("Billing::In voice", "é 100%", "a.b c", headers=headers)
    env.emit("nats-x", "*", payload=None, headers={f"h{n}": n for n in range(64)})
    for size in (1022, 1023, 300000):
        env.emit("order", 1, payload='"' + "x" * size + '"')
    env.sql("SELECT outbox.emit_bytes('blob', 1, 'made', '\\x00ff0d0a', 'a/b; c=\"d\"')")
    env.drain()
    assert assert_clean(env, verified=6)["streams"][0]["ranges_inspected"] == 0
    env.emit(headers={"padded": "  x ", "ce-padded": " y "})
    env.drain()
    assert_clean(env, verified=7)


def test_a_stored_header_whose_name_has_become_ours_passes(env):
    env.sql("""UPDATE outbox.event SET headers = '{"ce-predecessor": "x"}' WHERE event_id = %s""", [env.emit()])
    env.drain()
    assert_clean(env, verified=1)


def test_events_in_flight(lab, env):
    proxy = lab.proxy(env.nats.port, framing=nats_frames)
    publisher = env.start(nats_url=f"nats://127.0.0.1:{proxy.port}")
    env.wait_state(env.emit("order", 0))
    proxy.swallow(TO_CLIENT)
    env.emit_many(5, aggregates=5)
    wait_until(lambda: env.js.count() == 6, "the broker to store them")
    publisher.kill()
    assert excused(env, 1) == {"in_flight": 5}


def test_other_sources_and_a_former_source(lab, env):
    other = lab.env(nats=env.nats)
    for outbox in (env, other):
        outbox.emit_many(3)
        outbox.drain()
    env.js.js_publish("outbox.plain", b"no headers")
    change_source(env, "/shop two")
    env.emit()
    env.drain()
    report = assert_clean(env, verified=4)
    assert (nonzero(report["excused"]), report["streams"][0]["ranges_inspected"]) == ({"other_source": 4}, 0)
    assert excused(other, 3) == {"other_source": 5}


def test_resends_skips_and_redactions(env):
    env.emit_many(4, aggregates=2)
    for marker in (True, False):
        env.sql("SELECT outbox.skip(%s, 'test', %s)", [env.emit("order", 1), marker])
    env.emit("order", 1)
    env.drain()
    env.run("replay", "--aggregate-type", "order", "--aggregate-id", "1")
    env.drain()
    assert excused(env, 10) == {}

    erased = [find(env.messages(), 2, number) for number in (1, 2)]
    for message in erased:
        env.sql("SELECT outbox.redact(%s, 'test')", [message.event_id])
        env.js.delete_message("OUTBOX", message.seq)
    env.run("replay", "--aggregate-type", "order", "--aggregate-id", "2")
    env.drain()
    assert excused(env, 10) == {"redacted": 2}


def test_pruned_events(env):
    env.emit_many(10, aggregates=2)
    env.drain()
    env.configure(retention="0")
    env.run("prune")
    env.configure(retention="7d")
    env.emit_many(4, aggregates=2)
    env.drain()
    assert excused(env, 4) == {"pruned": 10}
    forged = "00000000-0000-4000-8000-000000000001"
    plant(env, changed(env.messages()[-1], ce_id=forged))
    assert_names(env, [("unknown", forged)])


@pytest.mark.parametrize("limit", [{"max_age": SECOND // 2, "duplicate_window": SECOND // 2}, {"max_msgs": 4},
                                   {"max_bytes": 2000}], ids=lambda limit: next(iter(limit)))
def test_expired_messages(env, limit):
    env.js.create_stream()
    env.emit_many(20, aggregates=2)
    env.drain()
    env.js.update_stream(**limit)
    wait_until(lambda: env.js.count() <= (0 if "max_age" in limit else 5), "messages to expire")
    kept = env.js.count()
    assert excused(env, kept) == {"expired": 20 - kept}


@pytest.mark.parametrize("subject, kept, left", [
    ("outbox.{aggregate_type}.{aggregate_id}", 1, 4), ("outbox.{aggregate_id}.{event_type}", 1, 5),
    ("outbox.{aggregate_id}", 2, 8), ("outbox.{aggregate_type}", 3, 3)])
def test_a_compacted_stream_is_clean_until_it_loses_a_newest_message(env, subject, kept, left):
    compact(env, subject, kept)
    env.emit("order", 1, "opened")
    env.emit_many(20, aggregates=4)
    env.drain()
    assert excused(env, left) == {"compacted": 21 - left}
    victim = env.messages()[-1]
    env.js.delete_message("OUTBOX", victim.seq)
    if "aggregate_id" in subject:
        assert_names(env, [("missing", victim.event_id)])
    assert victim.event_id in env.run("verify", "--repair").stdout
    env.drain()
    assert_clean(env)


def test_a_predecessor_that_other_aggregates_compacted_away_still_came_first(env):
    replay_after_compaction(env)
    assert excused(env, 4) == {"compacted": 2}


def test_a_stream_that_cannot_be_read_is_never_called_verified(env):
    env.js.create_stream("JOBS", ["jobs.>"], retention="workqueue")
    env.sql("SELECT outbox.route('job', 'JOBS', 'jobs.{event_type}')")
    env.emit_many(3, aggregate_type="job")
    env.emit_many(2)
    env.drain()
    report = verify(env, code=3)
    assert (report["ok"], report["result"], report["verified"], report["unchecked"]) == (False, "incomplete", 2, 3)
    assert "work-queue" in report["streams"][1]["error"]
    assert "3 events NOT CHECKED" in env.run("verify", code=3).stdout
    assert env.one("SELECT outbox.verify_status() @> '{\"ok\": false, \"findings\": 0, \"unchecked\": 3}'")
    assert env.js.count("JOBS") == 3

    env.sql("SELECT outbox.route('job', NULL)")
    env.js.delete_stream("JOBS")
    assert excused(env, 2) == {"retired": 3}


def test_a_former_stream_that_was_never_used_is_read_only_when_named(env):
    env.js.create_stream("THEIRS", ["theirs.>"], retention="workqueue")
    env.sql("SELECT outbox.route('order', 'THEIRS'); SELECT outbox.route('order', NULL)")
    env.emit()
    env.drain()
    assert_clean(env, verified=1)
    assert verify(env, "--stream", "THEIRS", code=3)["result"] == "incomplete"


@pytest.mark.parametrize("call", ["CONSUMER.CREATE", "CONSUMER.MSG.NEXT"])
def test_a_user_who_may_not_read_leaves_the_stream_unchecked(lab, call):
    nats = lab.nats(config='''
        authorization { users: [{user: admin, password: a},
            {user: blind, password: b, permissions: {publish: {deny: ["$JS.API.%s.>", "$JS.API.STREAM.MSG.GET.>"]}}}] }
        no_auth_user: admin''' % call)
    env = lab.env(nats=nats)
    env.emit_many(3)
    env.drain()
    report = verify(env, "--nats-user", "blind", "--nats-password", "b", code=3)
    assert (report["verified"], report["unchecked"], report["findings"]) == (0, 3, [])
    assert call in report["streams"][0]["error"]


def test_a_slow_run_shows_progress_and_survives_the_loss_of_its_consumer(lab, env):
    env.emit_many(9000, aggregates=300)
    env.drain()
    reading = threading.Event()

    def pause_at_first_delivery(direction, data):
        if direction == TO_CLIENT and data.count(b"$JS.ACK.") > 1 and not reading.is_set():  # a check reads just one
            proxy.hold()
            reading.set()
        return data

    proxy = lab.proxy(env.nats.port, hook=pause_at_first_delivery)
    check = env.spawn("verify", nats_url=f"nats://127.0.0.1:{proxy.port}")
    wait_until(reading.is_set, "verify to read")
    for name in env.js.consumer_names("OUTBOX"):
        env.js.delete_consumer("OUTBOX", name)
    stays_true(lambda: check.running, "verify to wait for the stream", 2.1)
    proxy.resume()
    assert check.wait() == 0
    assert check.logs(r"\d+% read")
    assert "OK: 9000 messages verified" in check.stdout()
    assert env.js.consumer_names("OUTBOX") == []


@pytest.mark.threads
@pytest.mark.parametrize("compacted", [False, True], ids=["plain", "compacted"])
def test_no_false_alarm_beside_traffic_replays_and_pruning(env, compacted):
    if compacted:
        compact(env)
    env.start()
    env.start()
    env.configure(retention="500ms")
    stop = threading.Event()

    def write():
        connection = env.connect(autocommit=True)
        while not stop.wait(0.005):
            # At the publishers' pace: behind a growing backlog, replays would hold pruning back for good.
            if storage.queued(env, conn=connection) < 200:
                env.emit_many(20, aggregates=20, conn=connection)

    def tend():
        connection = env.connect(autocommit=True)
        while not stop.is_set():
            if not env.sql("SELECT 1 FROM outbox.replay_job", conn=connection):
                env.run("prune")
                # A replay that is slow to start is refused once a publisher has pruned past its --since.
                env.sql("SELECT outbox.hold('starting', now() - interval '100 ms')", conn=connection)
                env.run("replay", "--aggregate-type", "order", "--since", "100ms")
                env.sql("SELECT outbox.release('starting')", conn=connection)
            stop.wait(0.2)

    reports = []

    def has_seen_it_all():
        reports.append(assert_clean(env))
        behind = "compacted" if compacted else "pruned"
        if len(reports) < 12 or not env.one("SELECT through > '-infinity' FROM outbox.pruned"):
            return False
        env.configure(retention="1h")  # a slow run finds its events pruned, and so may have verified none yet
        env.emit("invoice", 1, "issued")  # on a subject of its own: the traffic replaces its message before it is read
        return any(r["verified"] and r["excused"][behind] for r in reports)

    with ThreadPoolExecutor() as pool:
        work = [pool.submit(write), pool.submit(tend)]
        try:
            wait_until(has_seen_it_all, "a dozen runs beside pruning", timeout=240)
        finally:
            stop.set()
    for future in work:
        future.result()


@pytest.mark.parametrize("marker", [True, False])
def test_a_second_skip_leaves_the_first_marker_as_it_was_sent(env, marker):
    event_id = env.emit()
    assert env.one("SELECT outbox.skip(%s, 'first')", [event_id])
    env.drain()
    requeue(env, event_id)
    assert env.one("SELECT outbox.skip(%s, 'second', %s)", [event_id, marker])
    env.drain()
    assert env.run("verify", "--json").json()["verified"] == 1 + marker
