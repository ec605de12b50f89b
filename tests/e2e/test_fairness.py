"""One bad or busy aggregate delays only itself. All share one lane here, and delay is counted in work, not in time."""

import pytest

from support import storage, wait_until
from support.faults import Wire, last_error, numbers

LARGE = {"pad": "x" * 2000}


@pytest.fixture
def env(lab):
    return lab.env(lanes=1)


def emit_others(env, count):
    with env.connect() as connection:
        return [env.emit("other", n, conn=connection) for n in range(count)]


def wait_others_sent(env, events):
    """Returns the highest stream sequence among them."""
    query = ("SELECT max(stream_seq) FROM outbox.events WHERE event_id = ANY (%s::uuid[])"
             " HAVING count(stream_seq) = %s")
    return wait_until(lambda: env.sql(query, [events, len(events)]), "the other aggregates' events")[0][0]


def events_read(env, publisher):
    """By all who have left the database so far; a backend reports when it ends."""
    publisher.stop()
    wait_until(lambda: not env.sql("SELECT FROM pg_stat_activity WHERE application_name = 'outboxd'"
                                   " AND datname = current_database()"), "the publisher's backend to end")
    return storage.events_read(env)


def send_singly(env, count):
    for n in range(count):
        env.wait_state(env.emit("other", n))


@pytest.mark.slow
def test_events_behind_parked_ones_leave_the_scan(env):
    env.js.create_stream(max_msg_size=2000)
    for n in range(1, 21):
        env.emit("order", n, payload=LARGE)
    env.emit_many(100_000)
    publisher = env.start()
    wait_until(lambda: env.one("SELECT count(*) FROM outbox.parked") == 20, "20 parked events")
    send_singly(env, 100)
    assert env.js.count() == 100
    assert events_read(env, publisher) < 20 * 100_000, "each of 100 polls went through the backlog"


def test_a_floor_passes_an_isolated_aggregate_that_is_still_being_sent(lab, env):
    """Otherwise each new owner of the lane would pass over that backlog again before it sent anything else."""
    wire = Wire(lab, env.nats.port)
    wire.passes = lambda message: message.number < 100
    env.emit_many(2000)
    env.start("--ack-timeout", "5m", nats_url=wire.url)
    wait_until(lambda: storage.floors(env) >= [2000], "the floor to pass the backlog")
    assert env.js.count() < 100


@pytest.mark.parametrize("backlog", [20_000, pytest.param(200_000, marks=pytest.mark.slow)])
def test_busy_aggregate_does_not_starve_others(env, backlog):
    """One aggregate goes at a few thousand events a second, so 5,000 of them stand for about a second."""
    env.emit_many(backlog)
    publisher = env.start()
    wait_until(env.js.count, "the first message")
    publisher.freeze()  # what it sends before the others are committed is no delay of theirs
    others = emit_others(env, 100)
    before = env.js.count()
    publisher.thaw()
    assert wait_others_sent(env, others) - before < 5000
    publisher.stop()
    busy = [m.number for m in env.messages(headers_only=True) if m.aggregate == ("order", "1")]
    assert busy == list(range(1, len(busy) + 1))


def test_unanswered_aggregates_do_not_delay_others(lab, env):
    wire = Wire(lab, env.nats.port)
    wire.passes = lambda message: message.aggregate[0] != "order"
    env.emit_many(10_000, aggregates=50)
    env.start("--ack-timeout", "500ms", nats_url=wire.url)
    wait_others_sent(env, emit_others(env, 100))
    assert {message.number for message in list(wire.sent)} == {1}

    wire.resume()
    env.wait_sent()
    env.assert_delivered()


def test_denied_subject_does_not_delay_others(lab):
    config = ('authorization { users: [{user: admin, password: a},'
              ' {user: outboxd, password: o, permissions: {publish: {deny: "outbox.order.>"}}}] }')
    env = lab.env(lanes=1, nats=lab.nats(config=config, login={"user": "admin", "password": "a"}))
    denied = env.emit("order", 0)
    env.emit_many(10_000, aggregates=5000)
    env.start("--nats-user", "outboxd", "--nats-password", "o")
    assert wait_others_sent(env, emit_others(env, 100)) == 100
    wait_until(lambda: "outbox.order.changed" in last_error(env, denied), "the reason")
    assert env.states() == {"sent": 100, "pending": 10_001}


@pytest.mark.parametrize("outage", ["missing", "full", "silent"])
@pytest.mark.slow
def test_outage_of_one_stream_does_not_delay_another(lab, env, outage):
    wire = Wire(lab, env.nats.port)
    if outage != "missing":
        env.js.create_stream("BILLING", ["billing.>"], discard="new", max_msgs=1 if outage == "full" else -1)
    wire.passes = lambda message: outage != "silent" or message.aggregate[0] != "invoice"
    env.sql("SELECT outbox.route('invoice', 'BILLING', 'billing.{event_type}')")
    env.emit_many(10_000, aggregates=5000, aggregate_type="invoice")
    env.start(nats_url=wire.url)
    wait_others_sent(env, emit_others(env, 100))
    send_singly(env, 10)
    assert env.js.count("BILLING") <= 1

    wire.resume()
    if outage == "missing":
        env.js.create_stream("BILLING", ["billing.>"])
    env.js.update_stream("BILLING", max_msgs=-1)
    env.wait_sent()
    assert numbers(env.assert_delivered("BILLING", "aggregate_type = 'invoice'")) == [1, 2]


@pytest.mark.slow
def test_old_snapshot_does_not_make_polls_read_the_dead_rows(lab):
    env = lab.env(pg=lab.postgres(), lanes=1)
    report = env.connect(application_name="nightly report")
    report.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
    report.execute("SELECT count(*) FROM outbox.events")
    env.emit_many(100_000, aggregates=1000)
    publisher = env.start()
    wait_until(lambda: env.js.count() == 100_000, "the backlog to be sent", 200)
    send_singly(env, 100)
    assert events_read(env, publisher) < 20 * 100_000, "each of 100 polls went through the dead rows"


def test_a_new_publisher_reads_no_sent_event_again(lab):
    """Its mark is so slow that the drain asks what is left while the events are still in memory."""
    env = lab.env(pg=lab.postgres(), lanes=2)
    env.sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1", conn=env.connect())
    env.emit_many(3000, aggregates=1000)
    first = env.start("--drain")
    assert first.wait() == 0
    before = events_read(env, first)
    env.sql("SELECT setval('outbox.position', 1000000)")
    env.emit_many(10, aggregates=10)
    storage.slow_down_marking(env, 1.1)
    second = env.start("--drain")
    assert second.wait() == 0
    assert 10 <= events_read(env, second) - before < 1500
    env.assert_delivered()
