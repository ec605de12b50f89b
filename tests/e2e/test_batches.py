"""A waiting aggregate goes in atomic batches where the stream allows it, and every promise holds."""

import itertools
import json

import psycopg
import pytest

from support import TO_CLIENT, TO_SERVER, NatsError, nats_frames, wait_until
from support.faults import SECOND
from support.nats_server import find_server

pytestmark = pytest.mark.extra

COMMIT = b"Nats-Batch-Commit: 1"


def batched(messages):
    return sum("Nats-Batch-Id" in message.headers for message in messages)


def assert_receipts(env):
    """Returns the stream, which is complete, and in which each event has the place that the database says."""
    messages = env.assert_delivered()
    assert dict(env.sql("SELECT event_id::text, stream_seq FROM outbox.events")) == {
        message.event_id: message.seq for message in messages}
    return messages


def through(lab, env, hook):
    return f"nats://127.0.0.1:{lab.proxy(env.nats.port, hook=hook, framing=nats_frames).port}"


@pytest.fixture
def env(lab):
    return lab.env(nats=lab.nats(version="newest"))


@pytest.mark.threads
def test_a_created_stream_takes_batches_and_readers_pass_over_their_headers(env):
    env.emit_many(3000)
    env.emit_many(500, aggregates=250, aggregate_type="quiet")
    env.drain()
    messages = assert_receipts(env)
    assert batched(messages) > 1000
    assert batched(message for message in messages if message.aggregate[0] == "quiet") == 0
    env.run("verify")
    accept = "SELECT outbox.accept('reader', %s::jsonb)"
    assert {env.one(accept, [json.dumps(message.headers)]) for message in messages[:700]} == {"apply"}
    assert ", atomic batches" in env.run("doctor", code=None).stdout
    tail = env.spawn("tail", "--all", "--json")
    wait_until(lambda: tail.stdout().count("\n") == len(messages), "tail to show every event")
    assert "Nats-Batch" not in tail.stdout()
    for name in ("Nats-Batch-Id", "nats-batch-commit"):
        with pytest.raises(psycopg.Error, match="NATS acts on such names"):
            env.emit(headers={name: "1"})


def test_the_mirror_applies_batched_changes(lab, env):
    table = "CREATE TABLE item (id int PRIMARY KEY, n int)"
    target = env.pg.create_database()
    env.pg.sql(table, database=target)
    env.sql(f"{table}; SELECT outbox.track('item'); INSERT INTO item VALUES (1, 0)")
    env.sql("DO $$ BEGIN FOR i IN 1..600 LOOP UPDATE item SET n = i; END LOOP; END $$")
    env.drain()
    assert batched(env.messages()) > 0
    env.spawn("mirror", "item", "--target-url", env.pg.url(target))
    wait_until(lambda: env.pg.sql("SELECT n FROM item", database=target) == [(600,)], "the last change")


def test_only_the_bad_event_of_a_batch_is_parked(lab):
    env = lab.env(nats=lab.nats(version="newest", config="max_payload: 4000"))
    env.js.create_stream(allow_atomic=True, max_msg_size=2000)
    bad = {}
    for kind, size in ("stream", 2500), ("server", 5000):
        env.emit_many(700, aggregate_type=kind)
        bad[kind] = env.emit(kind, payload={"pad": "x" * size})
        env.emit_many(700, aggregate_type=kind)
    env.start()
    wait_until(lambda: env.states() == {"sent": 1400, "parked": 2, "pending": 1400}, "two events to be parked")
    for event_id in bad.values():
        assert env.state(event_id) == "parked"
        env.run("skip", event_id, "--reason", "too large")
    env.wait_sent()
    assert batched(assert_receipts(env)) > 0


def test_events_that_fit_only_without_the_batch_headers_go_singly(lab):
    env = lab.env(nats=lab.nats(version="newest", config="max_payload: 2000"))
    env.emit_many(1, padding=0)
    env.drain()
    [probe] = env.messages()
    env.emit_many(400, padding=2000 - len(probe.raw_headers) - len(probe.data) - 40)
    assert "lost the connection" not in env.drain().stderr
    assert batched(assert_receipts(env)) == 0


def test_lost_messages_commits_and_acknowledgements_leave_one_copy_in_order(lab, env):
    troubles = iter([(TO_SERVER, b"Nats-Batch-Sequence: 7\r\n"), (TO_SERVER, COMMIT), (TO_CLIENT, b'"batch"'),
                     (TO_SERVER, b"Nats-Batch-Sequence: 1\r\n")])
    awaited = [next(troubles)]

    def lose(direction, frame):
        if awaited[0] and direction == awaited[0][0] and awaited[0][1] in frame:
            awaited[0] = next(troubles, None)
            return None
        return frame
    env.js.create_stream(allow_atomic=True)
    env.emit_many(8000)
    env.drain("--ack-timeout", "1s", nats_url=through(lab, env, lose))
    assert awaited == [None]
    assert_receipts(env)


def test_an_unacknowledged_batch_that_was_compacted_is_not_sent_again(lab, env):
    lost = []

    def lose(direction, frame):
        if direction == TO_CLIENT and b'"batch"' in frame and not lost:
            lost.append(frame)
            return None
        return frame
    env.js.create_stream(allow_atomic=True, max_msgs_per_subject=1, duplicate_window=SECOND // 10)
    env.configure(subject="outbox.{aggregate_type}.{aggregate_id}")
    env.emit_many(1500)
    env.drain("--ack-timeout", "3s", nats_url=through(lab, env, lose))
    assert lost
    assert [(message.seq, message.number) for message in env.messages()] == [(1500, 1500)]
    env.run("verify")


def test_the_option_can_be_turned_off_and_on_under_way(lab, env):
    operator, commits = env.nats.client(), itertools.count()

    def turn_off(direction, frame):
        if direction == TO_SERVER and COMMIT in frame and next(commits) == 1:
            operator.update_stream(allow_atomic=False)
        return frame
    env.emit_many(1200)  # no more, since most go singly, and a round trip is slow on a busy machine
    publisher = env.start(nats_url=through(lab, env, turn_off))
    env.wait_sent()
    messages = env.messages()
    assert batched(messages) > 0 and batched(messages[-200:]) == 0
    env.js.update_stream(allow_atomic=True)

    def batches_again():
        start = env.js.count() + 1
        env.emit_many(500)
        env.wait_sent()
        return batched(env.messages(start=start))
    wait_until(batches_again, "batches to be used again")
    assert_receipts(env)
    assert not publisher.logs("did not take|parked")


def test_a_lower_limit_of_the_server_is_found(lab):
    env = lab.env(nats=lab.nats(version="newest", jetstream="limits { batch { max_msgs: 300 } }"))
    env.emit_many(6000)
    env.drain()
    assert batched(assert_receipts(env)[-2000:]) > 0


def test_a_stream_that_republishes_gets_no_batches(env):
    env.js.create_stream(allow_atomic=True, republish={"src": "outbox.>", "dest": "again.>"})
    env.js.create_stream("AGAIN", ["again.>"])
    env.emit_many(500)
    env.drain()
    assert len(env.wait_messages(500, "AGAIN")) == 500


def test_an_answer_that_ignores_the_batch_is_not_believed(lab, env):
    """As from an older server that has taken over. Only the wire can make a new one answer so."""
    changed = []

    def plain(direction, frame):
        if direction == TO_CLIENT and b'"batch"' in frame and not changed:
            changed.append(frame)
            return frame.replace(b'"batch"', b'"other"')
        return frame
    env.emit_many(1500)
    assert "was not acknowledged as one" in env.drain(nats_url=through(lab, env, plain)).stderr
    assert_receipts(env)


def test_batches_survive_changes_of_leader(lab):
    env = lab.env(nats=lab.nats(nodes=3, version="newest"))
    operator, commits, changes = env.nats.client(), itertools.count(1), []

    def depose(direction, frame):
        if direction == TO_SERVER and b"Nats-Batch-Sequence: 5\r\n" in frame and next(commits) in (2, 4):
            changes.append(wait_until(lambda: operator.step_down() or True, "a leader", ignore=NatsError))
        return frame

    def deposed_twice():
        env.emit_many(2000)
        env.wait_sent(120)
        return len(changes) == 2
    env.start("--ack-timeout", "1s", nats_url=through(lab, env, depose))
    wait_until(deposed_twice, "two changes of leader in mid-batch", 200)
    assert env.js.stream_info()["config"]["num_replicas"] == 3
    assert batched(assert_receipts(env)) > 0


def test_a_cluster_gets_batches_only_once_its_last_old_node_is_upgraded(lab):
    nats = lab.nats(nodes=3, version="newest")
    old = nats.nodes[2]
    old.stop()
    old.binary = find_server("2.10")
    old.start()
    nats.wait_ready()
    env = lab.env(nats=nats)
    env.emit_many(300)
    env.drain()
    assert not env.js.stream_info()["config"].get("allow_atomic")

    def allowed_by_a_new_leader():
        if nats.leader() is old:
            env.js.step_down()
            return False
        if not env.js.update_stream(allow_atomic=True)["config"].get("allow_atomic"):
            return False
        return env.js.stream_info()["config"].get("allow_atomic")
    wait_until(allowed_by_a_new_leader, "the option to be on", ignore=NatsError)
    env.emit_many(300)
    env.drain()
    assert batched(assert_receipts(env)) == 0 and old.running
    assert "no atomic batches" in env.run("doctor", code=None).stdout

    old.stop()
    old.binary = nats.binary
    old.start()
    nats.wait_ready()

    def sends_batches():
        env.emit_many(300)
        env.drain()
        return batched(env.messages())
    wait_until(sends_batches, "batches", 60)
    assert_receipts(env)
