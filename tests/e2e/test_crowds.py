"""No crowd of failing aggregates starves the healthy ones. Delay is counted in work, not in time."""

import pytest

from support import storage, wait_until
from support.faults import Wire

CROWD = 10_000
DENYING = ('authorization { users: [{user: admin, password: a},'
           ' {user: outboxd, password: o, permissions: {publish: {deny: "%s"}}}] }')
LOGIN = ("--nats-user", "outboxd", "--nats-password", "o")


@pytest.fixture
def env(lab):
    return lab.env(nats=lab.nats(config=DENYING % "nothing", login={"user": "admin", "password": "a"}))


def emit_each(env, aggregate_type, prefix, count, event_type="changed"):
    env.sql("SELECT count(outbox.emit(%s, %s || n, %s, '{}'::jsonb)) FROM generate_series(1, %s) n",
            [aggregate_type, prefix, event_type, count])


def in_crowd(message):
    return message.aggregate[1].startswith("crowd")


def uncovered(env, wire):
    env.js.create_stream(subjects=["outbox.order.>"])
    emit_each(env, "invoice", "crowd", CROWD)
    return lambda: env.js.update_stream(subjects=["outbox.>"])


def denied(env, wire):
    env.nats.reload(DENYING % "outbox.order.refused")
    emit_each(env, "order", "crowd", CROWD, "refused")
    return lambda: env.nats.reload(DENYING % "nothing")


def unanswered(env, wire):
    wire.passes = lambda message: not in_crowd(message)
    emit_each(env, "invoice", "crowd", CROWD)
    return wire.resume


def uncovered_by_id(env, wire):
    """Of the same types as the healthy ones."""
    env.configure(subject="outbox.{aggregate_id}")
    env.js.create_stream(subjects=["outbox.1"] + [f"outbox.healthy{n}" for n in range(1, 201)])
    emit_each(env, "order", "crowd", CROWD)
    return lambda: env.js.update_stream(subjects=["outbox.>"])


def unanswered_by_id(env, wire):
    wire.passes = lambda message: not in_crowd(message)
    emit_each(env, "order", "crowd", CROWD)
    return wire.resume


@pytest.mark.slow
@pytest.mark.parametrize("cause", [uncovered, denied, unanswered, uncovered_by_id, unanswered_by_id])
def test_aggregates_caught_in_a_freeze_do_not_wait_for_the_crowd(lab, env, cause):
    wire = Wire(lab, env.nats.port)
    mend = cause(env, wire)
    retries = storage.count_retries(env)
    publisher = env.start("--ack-timeout", "500ms", *LOGIN, nats_url=wire.url)
    env.wait_state(env.emit("order", 1))
    wait_until(lambda: storage.isolated(env) >= CROWD, "the crowd to be isolated")

    env.nats.freeze()
    emit_each(env, "order", "healthy", 200)
    publisher.wait_for(lambda: storage.isolated(env) >= CROWD + 200, "their sends to time out")
    before = retries()
    env.nats.thaw()
    wait_until(lambda: storage.queued(env) == CROWD, "the healthy aggregates to be sent", 30)
    assert retries() - before < CROWD / 10, "they waited in line with the crowd"

    mend()
    env.wait_sent()
    env.assert_delivered()


def test_unanswered_crowd_does_not_take_the_whole_window(lab, env):
    """No send times out within this test, so the crowd gives nothing back."""
    wire = Wire(lab, env.nats.port)
    unanswered(env, wire)
    publisher = env.start("--ack-timeout", "5m", *LOGIN, nats_url=wire.url)
    wait_until(lambda: len(wire.sent) == 2048, "the crowd to fill the window")
    emit_each(env, "order", "healthy", 200)
    env.emit_many(500)  # so many that the aggregate is set aside as busy
    wait_until(lambda: storage.queued(env) == CROWD, "the healthy aggregates to be sent")
    assert sum(map(in_crowd, list(wire.sent))) == 2048
    assert not publisher.logs("no acknowledgement")


def test_replay_does_not_wait_for_the_crowd(lab, env):
    wire = Wire(lab, env.nats.port)
    emit_each(env, "order", "healthy", 200)
    env.drain(*LOGIN)
    unanswered(env, wire)
    env.start("--ack-timeout", "5m", *LOGIN, nats_url=wire.url)
    wait_until(lambda: len(wire.sent) == 2048, "the crowd to fill the window")
    env.sql("SELECT outbox.replay('order', since => '-infinity')")
    wait_until(lambda: env.js.count() == 400, "the replay to be sent")
    assert sum(map(in_crowd, list(wire.sent))) == 2048


def test_rows_out_of_order_are_not_sent_so(env):
    """Their positions are swapped, so the scan returns them as a wrong query plan might."""
    env.emit_many(6, aggregates=2)
    storage.reverse_positions(env, 6)
    env.drain(*LOGIN)
    env.assert_delivered()
