"""No limit of a server, an account or a stream on consumers, pulls or payloads stops the sending."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from e2e.test_doctor import Report
from support import TO_CLIENT, nats_frames, wait_until
from support.audit import assert_clean
from support.faults import SECOND, Wire, journal, last_error, wait_settled
from support.hosted import hosted_env, hub_and_leaf, leave_unmarked

LARGE = '"%s"' % ("x" * 900_000)


def assert_everything_reads(lab, env, *flags):
    """A successor sends nothing twice, and verify and tail see every event."""
    env.emit_many(30, aggregates=3)
    env.drain(*flags)
    leave_unmarked(lab, env, *flags)
    assert "duplicate window" not in env.drain(*flags).stderr
    messages = env.assert_delivered()
    assert_clean(env, *flags, verified=len(messages))
    lines = env.run("tail", "--all", "--no-follow", *flags).json_lines()
    assert [line["stream_seq"] for line in lines] == [message.seq for message in messages]


def fill_consumers(env, **config):
    env.js.create_stream(max_consumers=1, **config)
    env.js.create_consumer("OUTBOX", "theirs")


def test_a_stream_with_no_room_for_a_consumer_is_read_another_way(lab, env):
    fill_consumers(env)
    assert_everything_reads(lab, env)
    Report(env).expect("read_back", "warning", "maximum consumers.*keeps the promises.*max_consumers")


def test_without_a_consumer_tail_shows_the_same_and_follows(env):
    env.js.create_stream(max_consumers=1)
    for size in range(4):
        env.emit(payload='"%s"' % ("é" * size), headers={"trace": "a: b"})
    env.emit(event_type="closed", payload=None)
    env.drain()
    env.js.delete_message("OUTBOX", 2)
    selections = [["--all"], ["--all", "--subject", "outbox.*.closed"]]
    pulled = [env.run("tail", "--no-follow", *flags).json_lines() for flags in selections]
    assert [len(lines) for lines in pulled] == [4, 1]
    env.js.create_consumer("OUTBOX", "theirs")
    assert [env.run("tail", "--no-follow", *flags).json_lines() for flags in selections] == pulled

    follower = env.spawn("tail", "--all")
    follower.wait_log("one message at a time")
    event = env.emit()
    env.drain()
    wait_until(lambda: event in follower.stdout(), "tail to follow")


def test_without_a_consumer_a_read_can_start_at_a_time(env):
    fill_consumers(env)
    env.emit_many(20)
    env.drain()
    env.js.delete_message("OUTBOX", 20)
    since = env.one("SELECT clock_timestamp()").isoformat()
    env.emit_many(7)
    env.drain()
    assert_clean(env, "--since", since, verified=7)


def test_without_a_consumer_a_loss_under_other_messages_is_mended(env):
    fill_consumers(env)
    env.emit_many(5)
    env.drain()
    env.js.delete_stream()
    fill_consumers(env)
    for _ in range(9):
        env.js.js_publish("outbox.theirs")
    env.start()
    wait_until(lambda: journal(env, "loss"), "the loss to be noticed")
    wait_settled(env)
    assert env.js.count() == 14


@pytest.mark.parametrize("version", [None, pytest.param("newest", marks=pytest.mark.extra)])
def test_a_consumer_that_counts_a_deleted_message_as_pending_stops_nothing(lab, version):
    """On 2.9 it does so at the end of a stream that has lost its front too."""
    env = lab.env(nats=lab.nats(version=version))
    env.js.create_stream(max_bytes=60_000)
    env.emit_many(100)
    env.emit(payload='"%s"' % ("x" * 40_000))
    env.drain()
    env.js.delete_message("OUTBOX", 101)
    assert len(env.run("tail", "--all", "--no-follow").json_lines()) == env.js.count()
    env.emit()
    assert "not sending" not in env.drain().stderr


def test_the_one_free_consumer_is_enough(lab, env):
    env.js.create_stream(max_consumers=1)
    assert_everything_reads(lab, env)
    assert Report(env).levels("read_back") == {"ok"}


def test_a_server_that_caps_pulls(lab):
    env = lab.env(nats=lab.nats(jetstream="limits { max_request_batch: 7, max_ack_pending: 3 }"))
    assert_everything_reads(lab, env)
    assert Report(env).levels("read_back") == {"ok"}


@pytest.mark.slow
def test_every_signed_login_is_accepted(lab):
    """One signature in 256 begins with a zero byte. The server picks the nonce, so it takes many logins to meet one."""
    env, login = hosted_env(lab, {})
    env.js.create_stream()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: env.run("tail", "--no-follow", *login, code=None), range(1000)))
    assert [result.stderr for result in results if result.code != 0] == []


def test_an_account_that_caps_consumers(lab):
    env, login = hosted_env(lab, {"consumer": 1})
    env.js.create_stream()
    env.js.create_consumer("OUTBOX", "theirs")
    assert_everything_reads(lab, env, *login)


@pytest.mark.extra
def test_a_stream_that_caps_the_idle_time_of_consumers(lab):
    env = lab.env(nats=lab.nats(version="2.10"))
    env.js.create_stream(consumer_limits={"inactive_threshold": 3 * SECOND})
    env.emit()
    assert "one message at a time" not in env.drain().stderr + env.run("verify").stderr
    assert Report(env).levels("read_back") == {"ok"}


@pytest.mark.extra
def test_an_account_with_only_a_tier_of_three_replicas(lab):
    env, login = hosted_env(lab, {}, {"R3": {}}, nodes=3, version="newest")
    Report(env, *login).expect("streams", "warning", "will have 3 replicas")
    assert_everything_reads(lab, env, *login)
    assert Report(env, *login).levels("read_back") == {"ok"}


def test_an_event_over_the_accounts_max_payload_is_parked_alone(lab):
    env, login = hosted_env(lab, {"payload": 65536})
    Report(env, *login).expect("message_size", "warning", r"max_payload \(65536\)")
    large = env.emit("order", "large", payload='"%s"' % ("x" * 100_000))
    env.emit_many(50, aggregates=5)
    result = env.drain(*login, code=1)
    assert env.states() == {"parked": 1, "sent": 50}
    assert "max_payload is 65536" in last_error(env, large) and "lost the connection" not in result.stderr


def test_a_message_larger_than_we_may_send_can_be_read(lab):
    env = lab.env(nats=lab.nats(config="max_payload: 6MB"))
    env.js.create_stream()
    env.js.js_publish("outbox.theirs", b"x" * 5_000_000)
    env.nats.reload("max_payload: 1MB")
    event = env.emit()
    env.drain()
    assert event in env.run("tail", "--all", "--no-follow").stdout


def test_checks_fetch_no_body(lab, env):
    wire = Wire(lab, env.nats.port)
    env.emit(payload=LARGE)
    env.drain(nats_url=wire.url)
    env.emit(payload=LARGE)
    env.drain(nats_url=wire.url)
    assert Report(env, nats_url=wire.url).levels("read_back") == {"ok"}
    assert any("CONSUMER.MSG.NEXT" in subject for subject in wire.requests)
    assert wire.proxy.received[TO_CLIENT] < 100_000


def fetches_take(lab, env, pass_on):
    """A link on which each large answer goes through `pass_on`."""
    proxy = lab.proxy(env.nats.port, framing=nats_frames,
                      hook=lambda way, frame: pass_on(frame) if way == TO_CLIENT and len(frame) > 500_000 else frame)
    fill_consumers(env)
    env.emit(payload=LARGE)
    env.drain()
    env.emit()
    return proxy


def test_without_a_consumer_a_slow_link_keeps_the_promises(lab, env):
    proxy = fetches_take(lab, env, lambda frame: time.sleep(2.4) or frame)  # as at 4 Mbit/s
    log = env.drain(nats_url=f"nats://127.0.0.1:{proxy.port}").stderr
    assert "one message at a time" in log and "cannot read" not in log
    env.assert_delivered()


def test_a_message_whose_fetch_ends_the_connection_does_not_stop_sending(lab, env):
    proxy = fetches_take(lab, env, lambda frame: b"-ERR 'Slow Consumer'\r\n")
    assert "never arrives when it is fetched" in env.drain(nats_url=f"nats://127.0.0.1:{proxy.port}").stderr
    env.assert_delivered()


@pytest.mark.extra
@pytest.mark.parametrize("room", [True, False], ids=["with a consumer", "without"])
def test_a_large_event_behind_a_leaf_node_leaves_the_link_up(lab, room):
    hub, edge = hub_and_leaf(lab, version="newest")
    env = lab.env(nats=hub)
    flags = ["--nats-domain", "hub", "--nats-url", edge.url]
    env.js.create_stream() if room else fill_consumers(env)
    env.emit(payload=LARGE)
    env.drain(*flags)
    env.emit()
    assert ("could drop a leaf node's link" in env.drain(*flags).stderr) != room
    env.assert_delivered()
    env.run("verify", *flags, code=0 if room else 3)
    Report(env, *flags).expect("read_back", *(["ok", "can be read back"] if room else ["warning", "leaf node's link"]))
    assert "Leafnode connection closed" not in hub.nodes[0].log() + edge.nodes[0].log()


def test_behind_a_leaf_node_small_messages_are_fetched(lab):
    hub, edge = hub_and_leaf(lab)
    env = lab.env(nats=hub)
    fill_consumers(env, max_msg_size=500_000)
    env.emit_many(10, padding=200_000)
    env.drain()
    leave_unmarked(lab, env)
    env.drain("--nats-domain", "hub", nats_url=edge.url)
    env.assert_delivered()


@pytest.mark.extra
def test_on_a_cluster_only_the_leader_says_that_nothing_is_left(lab):
    """The proxy makes every consumer on a follower look as if that had stored nothing yet."""
    env = lab.env(nats=lab.nats(nodes=3, version="2.10"))
    env.emit_many(3)
    env.drain()
    leader = f'"leader":"{env.nats.leader().name}"'.encode()
    behind = set()

    def lag(way, frame):
        if b"consumer_create_response" in frame and leader not in frame:
            behind.add(frame.split(b'"name":"')[1].split(b'"')[0])
            return frame.replace(b'"num_pending":3', b'"num_pending":0')
        if frame.startswith(b"PUB $JS.API.CONSUMER.MSG.NEXT.") and frame.split()[1].split(b".")[-1] in behind:
            asked_a_follower.append(frame)
        return frame
    asked_a_follower = []
    url = f"nats://127.0.0.1:{lab.proxy(env.nats.port, hook=lag, framing=nats_frames).port}"

    def read_past_some_followers():
        assert len(env.run("tail", "--all", "--no-follow", nats_url=url).json_lines()) == 3
        return len(behind) >= 3
    wait_until(read_past_some_followers, "consumers on followers")
    assert asked_a_follower == []
