"""An outage marks nothing and parks nothing, says why, costs little, and ends without a restart."""

import json
import time

import pytest

from support import TO_SERVER, stays_true, wait_until
from support.faults import SECOND, Wire, journal, last_error, numbers, steady_load, wait_progress, wait_settled

LOGIN = {"user": "admin", "password": "admin"}


def accounts(permissions):
    return ("authorization { users: [{user: admin, password: admin},"
            f" {{user: outboxd, password: outboxd, permissions: {json.dumps(permissions)}}}] }}")


def swallowed_messages(env, wire):
    wire.passes = lambda _: False
    return "no acknowledgement", wire.resume


def swallowed_acknowledgements(env, wire):
    """On a stream that can be read back, that would settle the events."""
    env.js.create_stream(retention="workqueue")
    wire.swallow_acknowledgements()
    return "no acknowledgement", wire.resume


def no_stream(env, wire):
    env.configure(create_stream="false")
    return "stream OUTBOX does not exist", env.js.create_stream


def subject_not_covered(env, wire):
    env.js.create_stream(subjects=["elsewhere"])
    return "do not cover outbox.order.changed", lambda: env.js.update_stream(subjects=["outbox.>"])


def publish_denied(env, wire):
    env.nats.reload(accounts({"publish": {"deny": "outbox.>"}}))
    return "permissions deny publishing", lambda: env.nats.reload(accounts({"publish": ">"}))


def inbox_denied(env, wire):
    env.nats.reload(accounts({"subscribe": {"deny": "_INBOX.>"}}))
    return "permissions deny subscribing", lambda: env.nats.reload(accounts({"publish": ">"}))


def full_stream(env, wire):
    env.js.create_stream(max_msgs=1, discard="new")
    env.js.js_publish("outbox.filler")
    return "maximum messages exceeded", lambda: (env.js.purge_stream(), env.js.update_stream(max_msgs=-1))


def broker_down(env, wire):
    wire.proxy.refuse()
    return "cannot connect to NATS", wire.proxy.resume


@pytest.mark.parametrize("fault", [swallowed_messages, swallowed_acknowledgements, no_stream, subject_not_covered,
                                   publish_denied, inbox_denied, full_stream, broker_down])
def test_outage_names_its_cause_and_ends_without_a_restart(lab, fault):
    env = lab.env(nats=lab.nats(config=accounts({"publish": ">"}), login=LOGIN))
    wire, database = Wire(lab, env.nats.port), lab.proxy(env.pg.port)
    cause, mend = fault(env, wire)
    first = env.emit("order", 1)
    env.emit_many(600, aggregates=200)
    publisher = env.start("--ack-timeout", "300ms", "--nats-user", "outboxd", "--nats-password", "outboxd",
                          nats_url=wire.url, database_url=env.url(port=database.port))

    publisher.wait_log(cause)
    wait_until(lambda: env.one("SELECT %s ~ %s", [last_error(env, first), cause]), "the event to say why it waits")
    queries = []
    database.hook = lambda direction, data: (direction == TO_SERVER and queries.append(1)) or data
    lines, sends, began = len(publisher.logs()), len(wire.sent), time.monotonic()
    stays_true(lambda: env.states() == {"pending": 601}, "nothing is marked or parked", 2, 0.5)
    seconds = time.monotonic() - began
    assert len(publisher.logs()) - lines <= 2 * seconds
    assert len(queries) <= 250 * seconds
    assert len(wire.sent) - sends <= 1000 * seconds

    mend()
    env.wait_sent()
    env.assert_delivered()


def test_false_duplicate_leaves_the_event_pending(lab, env):
    """Three nodes of nats-server 2.10 answer this way for a message that they never stored."""
    wire = Wire(lab, env.nats.port)
    _, make_room = full_stream(env, wire)
    wire.answer = lambda _: b'{"stream":"OUTBOX","seq":0,"duplicate":true}'
    env.start(nats_url=wire.url)
    first, _ = env.emit(), env.emit()
    wait_until(lambda: wire.copies(first) >= 3, "resends")
    wait_until(lambda: "duplicate" in last_error(env, first), "the reason")
    assert env.states() == {"pending": 2}
    assert {message.event_id for message in wire.sent} == {first}

    wire.resume()
    make_room()
    env.wait_sent()
    env.assert_delivered()


def test_event_never_goes_into_another_stream_that_takes_its_subject(env):
    env.js.create_stream("OTHER", ["outbox.>"])
    env.js.create_stream(subjects=["elsewhere"])
    env.start()
    event = env.emit()
    wait_until(lambda: "stream" in last_error(env, event), "the reason")
    assert env.state(event) == "pending" and env.js.count("OTHER") == 0

    env.js.delete_stream("OTHER")
    env.js.update_stream(subjects=["outbox.>"])
    env.wait_sent()
    env.assert_delivered()


def test_dropped_message_is_not_overtaken(lab, env):
    wire = Wire(lab, env.nats.port)
    wire.passes = lambda message: message.number % 3 != 2 or wire.copies(message.event_id) > 1
    env.emit_many(60, aggregates=10)
    env.drain("--ack-timeout", "200ms", nats_url=wire.url)
    assert numbers(env.assert_delivered()) == [1, 2, 3, 4, 5, 6]
    assert len(wire.sent) >= 80


@pytest.mark.extra
@pytest.mark.parametrize("version, window", [("2.10", 120), ("2.10", 2), ("newest", 2)])
def test_leader_changes_lose_double_and_reorder_nothing(lab, version, window):
    env = lab.env(nats=lab.nats(nodes=3, version=version))
    env.js.create_stream(num_replicas=3, duplicate_window=window * SECOND)
    env.start()
    env.start()
    with steady_load(env):
        for kill in False, True, False:
            wait_progress(env, 500)
            leader = env.nats.leader()
            if kill:
                leader.kill()
                wait_until(lambda: env.nats.leader() is not leader, "another leader")
                leader.start()
            else:
                env.js.step_down()
        wait_progress(env, 500)
    wait_settled(env)
    env.nats.leader()
    env.assert_delivered()
    assert not journal(env, "loss") and not journal(env, "epoch")
