"""Lanes go to publishers that can get events stored, and stay where they are when none can."""

import time

import pytest

from support import TO_SERVER, nats_frames, stays_true, wait_until
from support.faults import Wire, lane_shares, steady_load, wait_metric, wait_progress, wait_settled, wait_shares

EVERYTHING = (b"PUB", b"HPUB")


class Node:
    """A way to NATS that answers pings, and drops the operations that start with one of `drops`."""

    def __init__(self, lab, env):
        self.drops = ()
        self.url = f"nats://127.0.0.1:{lab.proxy(env.nats.port, hook=self._carry, framing=nats_frames).port}"

    def _carry(self, direction, frame):
        return None if direction == TO_SERVER and frame.startswith(self.drops) else frame


def wait_unready(publisher, reason):
    publisher.wait_for(lambda: (ready := publisher.get("/readyz")).status == 503 and reason in ready.text,
                       f"/readyz to say: {reason}")


@pytest.mark.threads
def test_publisher_moves_to_the_next_address_when_its_node_stores_nothing(lab, env):
    node = Node(lab, env)
    publisher = env.start(nats_url=f"{node.url},{env.nats_url}", listen=True)
    env.wait_state(env.emit())
    node.drops = EVERYTHING
    env.emit_many(100, aggregates=50)
    wait_unready(publisher, "no stream takes events")
    env.wait_sent()
    publisher.wait_ready()
    env.assert_delivered()


def test_lanes_leave_a_publisher_whose_node_stores_nothing_and_come_back(lab, env):
    node = Node(lab, env)
    stranded = env.start(nats_url=node.url, listen=True)
    env.start()
    wait_shares(env, [8, 8])
    node.drops = EVERYTHING
    env.emit_many(100, aggregates=50)
    env.wait_sent()
    wait_unready(stranded, "leaves its lanes")
    assert lane_shares(env) == [16]

    node.drops = ()
    wait_shares(env, [8, 8])
    stranded.wait_ready()
    env.assert_delivered()


def test_lanes_leave_a_publisher_whose_checks_pass_but_whose_events_vanish(lab, env):
    wire = Wire(lab, env.nats.port)
    stranded = env.start("--ack-timeout", "1s", nats_url=wire.url, listen=True)
    env.start()
    wait_shares(env, [8, 8])
    wire.passes = lambda _: False
    with steady_load(env, batch=20, pause=0.1):
        wait_shares(env, [16])
    wait_unready(stranded, "leaves its lanes")
    wire.resume()
    env.wait_sent()
    env.assert_delivered()


def lane_tokens(env):
    return env.one("SELECT array_agg(token ORDER BY lane) FROM outbox.lane")


def keep_one_aggregate_busy(env, failing, seconds):
    """With events in a lane of the other publisher only, for as long as no lane moves. Returns whether one did."""
    env.emit_many(32, aggregates=32)
    healthy = env.one("WITH c AS (SELECT * FROM outbox.counter JOIN outbox.lane ON lane = outbox._lane_of(ref))"
                      " SELECT min(aggregate_id) FROM c"
                      " WHERE holder <> (SELECT holder FROM c WHERE aggregate_type = %s)", [failing])
    before, end = lane_tokens(env), time.monotonic() + seconds
    while time.monotonic() < end and lane_tokens(env) == before:
        env.wait_state(env.emit("order", healthy))
        time.sleep(0.3)
    return lane_tokens(env) != before


@pytest.mark.slow
def test_event_that_is_denied_to_all_moves_no_lane(lab):
    users = 'authorization { users: [{user: u, password: p, permissions: {publish: {deny: "outbox.secret.>"}}}] }'
    env = lab.env(nats=lab.nats(config=users, login={"user": "u", "password": "p"}))
    for _ in range(2):
        env.start(nats_url=f"nats://u:p@127.0.0.1:{env.nats.port}", listen=True).wait_ready()
    wait_shares(env, [8, 8])
    env.emit("secret")
    assert not keep_one_aggregate_busy(env, "secret", 10)


@pytest.mark.slow
def test_failure_that_follows_the_lanes_moves_them_once(lab, env):
    wire = Wire(lab, env.nats.port)
    wire.passes = lambda message: message.aggregate[0] != "silent"
    publishers = [env.start("--ack-timeout", "500ms", nats_url=wire.url, listen=True) for _ in range(2)]
    wait_shares(env, [8, 8])
    env.emit("silent")
    assert keep_one_aggregate_busy(env, "silent", 60)
    wait_shares(env, [8, 8])
    assert not keep_one_aggregate_busy(env, "silent", 10)
    assert sum(len(each.logs("handing the lanes over")) for each in publishers) == 1


def test_lanes_leave_a_publisher_that_sends_but_cannot_read_them_back(lab, env):
    """As on a node that reaches the stream's leader, but not the one that makes consumers."""
    node = Node(lab, env)
    env.start(nats_url=node.url)
    wait_shares(env, [16])
    leaving = env.start("--lease", "1s")
    wait_shares(env, [8, 8])
    staying = env.start()
    wait_shares(env, [5, 5, 6])
    with steady_load(env, batch=20, pause=0.1):
        wait_progress(env, 40)
        node.drops = b"PUB $JS.API.CONSUMER."
        leaving.kill()
        staying.wait_log("holding 16 of 16 lanes")
    env.wait_sent()
    env.assert_delivered()


@pytest.mark.slow
@pytest.mark.parametrize("outage", ["missing", "full"])
def test_outage_of_one_stream_moves_no_lane(env, outage):
    env.js.create_stream("BILLING", ["billing.>"])
    env.sql("SELECT outbox.route('invoice', 'BILLING', 'billing.{event_type}')")
    publishers = [env.start(listen=True) for _ in range(3)]
    wait_shares(env, [5, 5, 6])
    for publisher in publishers:
        publisher.wait_ready()
    wait_shares(env, [5, 5, 6])
    before = lane_tokens(env)

    with steady_load(env, batch=20, pause=0.1):
        if outage == "missing":
            env.js.delete_stream("BILLING")
        else:
            env.js.update_stream("BILLING", max_bytes=1, discard="new")
        env.emit_many(3, aggregates=3, aggregate_type="invoice")
        wait_until(lambda: any(each.logs("BILLING", "warn") for each in publishers), "the outage to be noticed")
        for publisher in publishers if outage == "missing" else []:
            wait_metric(publisher, "outboxd_streams_down")
        stays_true(lambda: all(each.get("/readyz").status == 200 for each in publishers), "all stay ready", 6)
        wait_progress(env, 20)
        if outage == "missing":
            env.js.create_stream("BILLING", ["billing.>"])
        else:
            env.js.update_stream("BILLING", max_bytes=-1)
        env.wait_messages(3, "BILLING")
    wait_settled(env)
    assert lane_tokens(env) == before
