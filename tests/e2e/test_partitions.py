"""A NATS node that is cut from its peers neither keeps lanes nor passes for the stream."""

import json
import shutil
import time

import pytest

from support import TO_SERVER, NatsError, check_stream, nats_frames, stays_true, wait_until
from support.faults import SECOND, Wire, journal, lane_shares, outlast_duplicate_window, wait_metric, wait_settled
from support.faults import wait_shares

pytestmark = pytest.mark.extra
# The promise is 15 s. The rest is for a loaded machine; without the rules it takes for ever.
RECOVERY = 40
CUTS = {
    "silence": lambda routes, node: routes.isolate(node),
    "deaf": lambda routes, node: routes.isolate(node, outbound=False),
    "mute": lambda routes, node: routes.isolate(node, inbound=False),
    "closed": lambda routes, node: routes.disconnect(node),
}


def cluster(lab, version, pg=None, **stream):
    env = lab.env(pg=pg, nats=lab.nats(nodes=3, version=version, cuttable=True))
    if stream:
        env.js.create_stream(num_replicas=3, **stream)
    env.emit_many(64, aggregates=64)
    env.drain()
    return env


def cut_off(env, node, cut="silence"):
    """Returns once the majority has a leader. The test's own client moves there."""
    majority = env.nats.others(node)
    env.js = env.nats.client(majority)
    CUTS[cut](env.nats.routes, node)
    env.nats.leader(among=majority)


def urls(nodes):
    return ",".join(node.url for node in nodes)


def assert_no_harm(env):
    wait_settled(env)
    env.nats.routes.heal()
    # The node that returns forces an election, during which the stream cannot be read.
    check_stream(wait_until(env.messages, "the stream to be readable", ignore=NatsError), env.expected())
    assert not journal(env, "loss") and not journal(env, "epoch")


@pytest.mark.parametrize("version, role, cut", [("2.10", "leader", "silence"), ("2.10", "follower", "closed"),
                                                ("newest", "leader", "deaf"), ("newest", "follower", "mute")])
def test_publisher_leaves_a_node_that_is_cut_off(lab, version, role, cut):
    env = cluster(lab, version)
    leader = env.nats.leader()
    node = leader if role == "leader" else env.nats.others(leader)[0]
    publisher = env.start(nats_url=urls([node, *env.nats.others(node)]))
    env.wait_state(env.emit())
    cut_off(env, node, cut)
    env.emit_many(200, aggregates=100)
    env.wait_sent(RECOVERY)
    assert publisher.logs("connecting again")
    assert_no_harm(env)


@pytest.mark.parametrize("version", ["2.10", "newest"])
def test_lanes_leave_a_publisher_whose_only_node_is_cut_off_and_come_back(lab, version):
    env = cluster(lab, version)
    node = env.nats.leader()
    stranded = env.start(nats_url=node.url, listen=True)
    healthy = env.start(nats_url=urls(env.nats.others(node)), listen=True)
    wait_shares(env, [8, 8])
    cut_off(env, node)
    env.emit_many(200, aggregates=100)
    env.wait_sent(RECOVERY)
    assert (stranded.get("/readyz").status, healthy.get("/readyz").status) == (503, 200)
    stays_true(lambda: lane_shares(env) == [16], "the lanes stay", 5)

    assert_no_harm(env)
    stranded.wait_ready()
    wait_shares(env, [8, 8])


class Deposed:
    """Cuts off the leader, and gives a way to it on which it goes on describing the stream as it last did.

    A real one does so for 10 to 20 s, which a loaded machine cannot be sure to meet."""

    def __init__(self, lab, env):
        self.node = env.nats.leader()
        self.majority = urls(env.nats.others(self.node))
        self.description = env.js.stream_info()
        self._ended = False
        env.js = env.nats.client(env.nats.others(self.node))
        env.nats.routes.isolate(self.node)
        self._cut_at = time.monotonic_ns()
        env.nats.leader(among=env.nats.others(self.node))
        self.url = f"nats://127.0.0.1:{lab.proxy(self.node.port, hook=self._answer, framing=nats_frames).port}"

    def _answer(self, direction, frame):
        words = frame.partition(b"\r\n")[0].decode().split()
        if self._ended or direction != TO_SERVER or words[:2] != ["PUB", "$JS.API.STREAM.INFO.OUTBOX"]:
            return frame
        for peer in self.description["cluster"]["replicas"]:
            peer["active"] = time.monotonic_ns() - self._cut_at
        body = json.dumps(self.description).encode()
        return f"PUB {words[2]} {len(body)}\r\n".encode() + body + b"\r\n"

    def end(self, env):
        self._ended = True
        env.nats.routes.heal()


@pytest.mark.parametrize("version", ["2.10", "newest"])
def test_deposed_leader_causes_no_resend(lab, version):
    env = cluster(lab, version)
    deposed = Deposed(lab, env)
    env.emit_many(500, aggregates=100)
    env.drain(nats_url=deposed.majority)
    env.emit()
    publisher = env.start(nats_url=deposed.url)
    wait_until(lambda: publisher.logs("does not hear from a majority") or journal(env, "loss"), "a verdict")
    deposed.end(env)
    assert_no_harm(env)


@pytest.mark.parametrize("healed", [False, True], ids=["cut off", "describing from before it was healed"])
def test_deposed_leader_starts_no_epoch_after_a_restart_of_the_database(lab, healed):
    env = cluster(lab, "2.10", pg=lab.postgres())
    deposed = Deposed(lab, env)
    env.emit_many(50, aggregates=10)
    env.drain(nats_url=deposed.majority)
    env.pg.restart()
    env.emit()
    if healed:
        env.nats.routes.heal()
    publisher = env.start(nats_url=deposed.url)
    wait_until(lambda: publisher.logs("does not hear from a majority") or journal(env, "epoch"),
               "a verdict")
    stays_true(lambda: not journal(env, "epoch"), "no epoch starts", 3)
    deposed.end(env)
    assert_no_harm(env)


def test_deposed_leader_does_not_end_a_read_back(lab):
    env = cluster(lab, "2.10", duplicate_window=SECOND)
    deposed = Deposed(lab, env)
    wire = Wire(lab, env.nats.others(deposed.node)[0].port)
    wire.swallow_acknowledgements()
    env.emit_many(10, aggregates=10)
    unanswered = env.start("--lease", "1s", "--ack-timeout", "60s", nats_url=wire.url)
    env.wait_messages(74)
    unanswered.kill()
    outlast_duplicate_window(env)

    publisher = env.start(nats_url=deposed.url, listen=True)
    publisher.wait_log("holding 16")
    publisher.wait_log("does not hear from a majority")
    assert publisher.metric("outboxd_errors_total", kind="unavailable") == 0
    deposed.end(env)
    assert_no_harm(env)
    # The count rises when the check ends, which is after its marks.
    wait_metric(publisher, "outboxd_events_recovered_total")
    assert publisher.metric("outboxd_events_recovered_total") == 10


def test_lost_store_of_a_cluster_is_mended(lab):
    env = cluster(lab, "2.10")
    for node in env.nats.nodes[:2]:
        env.start(nats_url=node.url)
    wait_shares(env, [8, 8])
    env.nats.kill()
    for node in env.nats.nodes:
        shutil.rmtree(node.store)
    env.nats.start()
    wait_until(lambda: journal(env, "loss"), "the loss to be noticed")
    wait_settled(env)
    env.js = env.nats.client()
    env.assert_delivered()
