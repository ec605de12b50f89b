"""Lanes go to publishers that can get events stored, and stay where they are when none can."""

import pytest

from support import TO_SERVER, nats_frames, stays_true, wait_until
from support.faults import Wire, lane_shares, steady_load, wait_metric, wait_progress, wait_settled, wait_shares


class Node:
    """A way to NATS that answers pings, and once cut off carries nothing else."""

    def __init__(self, lab, env):
        self.cut_off = False
        self.url = f"nats://127.0.0.1:{lab.proxy(env.nats.port, hook=self._carry, framing=nats_frames).port}"

    def _carry(self, direction, frame):
        return None if self.cut_off and direction == TO_SERVER and frame.startswith((b"PUB", b"HPUB")) else frame


def wait_unready(publisher, reason):
    publisher.wait_for(lambda: (ready := publisher.get("/readyz")).status == 503 and reason in ready.text,
                       f"/readyz to say: {reason}")


@pytest.mark.threads
def test_publisher_moves_to_the_next_address_when_its_node_stores_nothing(lab, env):
    node = Node(lab, env)
    publisher = env.start(nats_url=f"{node.url},{env.nats_url}", listen=True)
    env.wait_state(env.emit())
    node.cut_off = True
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
    node.cut_off = True
    env.emit_many(100, aggregates=50)
    env.wait_sent()
    wait_unready(stranded, "leaves its lanes")
    assert lane_shares(env) == [16]

    node.cut_off = False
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
    tokens = "SELECT array_agg(token ORDER BY lane) FROM outbox.lane"
    before = env.one(tokens)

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
    assert env.one(tokens) == before
