"""`outboxd run`: draining, sharing lanes, handing over and reconnecting."""

import signal
from datetime import datetime, timedelta

import pytest

from support import TO_CLIENT, TO_SERVER, nats_frames, stays_true, storage, wait_until

# How long a stopping publisher waits for acknowledgements, less the rounding of its clock. Its successor finds the
# events of later ones by reading the stream back.
LAST_REPLIES = timedelta(milliseconds=249)


def shares(env):
    return sorted(n for n, in env.sql("SELECT count(*) FROM outbox.lane WHERE holder IS NOT NULL GROUP BY holder"))


def wait_shares(env, expected, timeout=60):
    wait_until(lambda: shares(env) == expected, f"the lanes to be shared as {expected}", timeout)


class Gate:
    """A way to NATS on which events are lost while their type is in `held`."""

    def __init__(self, lab, env):
        self.held, self.stopped = ["held"], 0
        self.url = f"nats://127.0.0.1:{lab.proxy(env.nats.port, hook=self.sift, framing=nats_frames).port}"

    def sift(self, _, frame):
        if any(frame.startswith(f"HPUB outbox.order.{name} ".encode()) for name in self.held):
            self.stopped += 1
            return None
        return frame


def test_drain_of_an_empty_outbox_succeeds(env):
    env.drain()
    assert env.js.count() == 0


@pytest.mark.threads
def test_drain_sends_and_marks_a_backlog_once(env):
    env.emit_many(10_000, aggregates=700)
    env.drain()
    assert env.states() == {"sent": 10_000}
    marks = env.sql("SELECT event_id::text, stream_seq, sent_at FROM outbox.events ORDER BY stream_seq")
    env.drain()
    assert [(message.event_id, message.seq) for message in env.assert_delivered()] == [mark[:2] for mark in marks]
    assert env.sql("SELECT event_id::text, stream_seq, sent_at FROM outbox.events ORDER BY stream_seq") == marks
    assert shares(env) == []


def test_drain_exits_1_when_a_parked_event_blocks_some(env):
    env.js.create_stream(max_msg_size=2000)
    blocked = [env.emit("order", "A"), env.emit("order", "A", payload=["x" * 3000]), env.emit("order", "A")]
    other = env.emit("order", "B")
    assert "parked" in env.drain(code=1).stderr
    assert [env.state(event_id) for event_id in [*blocked, other]] == ["sent", "parked", "pending", "sent"]


@pytest.mark.parametrize("down", ["database_url", "nats_url"])
def test_drain_exits_3_on_timeout(lab, env, down):
    env.emit()
    env.run("run", "--drain", "--timeout", "500ms", code=3, **{down: getattr(lab.outboxd(), down)})
    assert env.states() == {"pending": 1}


def test_drain_waits_for_neither_later_nor_uncommitted_events(lab, env):
    env.emit("order", "open", conn=env.connect())
    early = env.emit("order", "early", "held")
    gate = Gate(lab, env)
    drain = env.start("--drain", "--ack-timeout", "200ms", nats_url=gate.url)
    wait_until(lambda: gate.stopped, "the drain to be under way")
    gate.held = ["held", "late"]
    late = env.emit("order", "late", "late")
    gate.held = ["late"]
    assert drain.wait() == 0
    assert (env.state(early), env.state(late)) == ("sent", "pending")


def test_drain_waits_for_the_lanes_of_other_publishers(env):
    other = env.start("--lease", "30s")
    wait_shares(env, [16])
    other.freeze()
    env.emit_many(64, aggregates=64)
    drain = env.start("--drain")
    stays_true(lambda: drain.running, "the drain waits", seconds=1)
    other.thaw()
    assert drain.wait() == 0
    assert env.states() == {"sent": 64}


def test_drain_on_term_sends_what_was_committed_before_the_signal(lab, env):
    gate = Gate(lab, env)
    publisher = env.start("--drain-on-term", "60s", "--ack-timeout", "200ms", nats_url=gate.url)
    env.emit(event_type="held")
    env.emit_many(300, aggregates=3)
    wait_until(lambda: gate.stopped, "the first attempt")
    publisher.signal(signal.SIGTERM)
    stays_true(lambda: publisher.running, "the publisher stays for its backlog", seconds=0.5)
    gate.held = []
    assert publisher.wait() == 0
    assert env.states() == {"sent": 301}
    env.assert_delivered()


@pytest.mark.parametrize("arguments, code", [([], 0), (["--drain-on-term", "300ms"], 3)])
def test_sigterm_is_obeyed_even_with_an_event_that_gets_no_answer(lab, env, arguments, code):
    gate = Gate(lab, env)
    publisher = env.start(*arguments, "--lease", "10m", "--ack-timeout", "200ms", nats_url=gate.url)
    env.emit(event_type="held")
    wait_until(lambda: gate.stopped, "the first attempt")
    assert publisher.stop() == code
    assert env.states() == {"pending": 1}
    env.drain()
    env.assert_delivered()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_a_publisher_that_has_no_servers(lab, number):
    publisher = lab.outboxd().start()
    publisher.wait_log("cannot connect")
    assert publisher.stop(number) == 0


@pytest.mark.threads
def test_lanes_are_shared_evenly_as_publishers_come_and_go(env):
    publishers = []
    for expected in ([16], [8, 8], [5, 5, 6], [4, 4, 4, 4]):
        publishers.append(env.start())
        env.emit_many(200, aggregates=50)
        wait_shares(env, expected)
    for expected in ([5, 5, 6], [8, 8], [16]):
        env.emit_many(200, aggregates=50)
        assert publishers.pop(0).stop() == 0
        wait_shares(env, expected)
    env.wait_sent()
    env.assert_delivered()


def test_spare_publishers_stand_by(lab):
    env = lab.env(lanes=2)
    working = [env.start(), env.start()]
    wait_shares(env, [1, 1])
    env.start()
    wait_until(lambda: env.one("SELECT count(*) FROM outbox.publisher") == 3, "the third to join")
    assert shares(env) == [1, 1]
    assert [publisher.stop() for publisher in working] == [0, 0]
    wait_shares(env, [2])
    env.wait_state(env.emit())


def test_aggregates_are_spread_over_all_lanes(env):
    env.emit_many(1600, aggregates=1600)
    counts = storage.queued_by_lane(env).values()
    assert len(counts) == 16 and 50 < min(counts) and max(counts) < 150


@pytest.mark.threads
def test_sigterm_hands_over_in_mid_stream_without_a_repeat(lab, env):
    """The lease outlasts the test, so only a hand-over lets the next one in. The proxy sees repeats that the
    broker's duplicate window would hide."""
    sent = []

    def watch(direction, frame):
        if direction == TO_SERVER and frame.startswith(b"HPUB outbox."):
            sent.append(frame)
        return frame

    proxy = lab.proxy(env.nats.port, hook=watch, framing=nats_frames)
    arguments = ["--lease", "10m", "--ack-timeout", "30s", "--nats-url", f"nats://127.0.0.1:{proxy.port}"]
    for _ in range(3):
        before = len(sent)
        env.emit_many(1500, aggregates=5)
        publisher = env.start(*arguments)
        wait_until(lambda: len(sent) > before, "the publisher to begin", interval=0.005)
        assert publisher.stop() == 0
        assert shares(env) == []
        wait_until(lambda: not proxy.connections and env.js.count() == len(sent), "each send to be stored, once")
        [stopping], [stopped] = publisher.logs("^stopping"), publisher.logs("^stopped; events sent")
        marked = env.states().get("sent", 0)
        assert marked == before + int(stopped["message"].split()[-1]), "all that was acknowledged is marked"
        waited = datetime.fromisoformat(stopped["time"][:-1]) - datetime.fromisoformat(stopping["time"][:-1])
        assert marked == len(sent) or waited >= LAST_REPLIES, "it waits for the acknowledgements under way"
    env.drain(*arguments)
    assert len(env.assert_delivered()) == len(sent) == 4500


def test_many_aggregates_are_in_flight_with_one_event_each(lab, env):
    in_flight = []

    def lose_acknowledgements(direction, frame):
        if direction == TO_SERVER and frame.startswith(b"HPUB outbox."):
            in_flight.append(frame)
        return None if direction == TO_CLIENT and b'{"stream":"OUTBOX"' in frame.replace(b" ", b"") else frame

    proxy = lab.proxy(env.nats.port, hook=lose_acknowledgements, framing=nats_frames)
    env.emit_many(1500, aggregates=500)
    publisher = env.start("--ack-timeout", "1m", nats_url=f"nats://127.0.0.1:{proxy.port}")
    wait_until(lambda: len(in_flight) >= 500, "500 publishes without one acknowledgement", timeout=30)
    stays_true(lambda: len(in_flight) == 500, "no aggregate's second event leaves", seconds=0.3)
    assert all(b"ce-aggregateseq: 1\r\n" in frame for frame in in_flight)
    wait_until(lambda: env.one("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"
                               " AND state LIKE 'idle in transaction%'") == 0, "no transaction to wait for NATS")
    publisher.kill()


@pytest.mark.threads
def test_it_waits_for_both_servers_and_reconnects_to_them(lab):
    env = lab.env(pg=lab.postgres())
    first = env.emit()
    env.pg.stop()
    env.nats.stop()
    publisher = env.start()
    publisher.wait_for(lambda: publisher.logs(level="warn") + publisher.logs(level="error"), "a complaint")
    env.pg.start()
    env.nats.start()
    env.wait_state(first)
    for server in (env.nats, env.pg):
        server.restart()
        env.emit_many(100, aggregates=20)
        env.wait_sent()
    env.assert_delivered()
