"""A stream that no longer holds what it acknowledged is noticed and mended. Holes alone are not loss."""

import pytest

from support import check_stream, stays_true, storage, wait_until
from support.faults import SECOND, Wire, journal, last_error, numbers, steady_load, wait_metric, wait_progress
from support.faults import wait_settled, wait_shares


def wait_mended(env, losses=1):
    wait_until(lambda: len(journal(env, "loss")) >= losses, "the loss to be noticed")
    wait_settled(env)


def send_around_a_copy(env):
    """Sends 20 events, copies the broker's store, and sends 30 more."""
    env.emit_many(20, aggregates=5)
    env.drain()
    copy = env.nats.copy_store()
    env.emit_many(30, aggregates=5)
    env.drain()
    return copy


def test_older_store_is_noticed_at_start_and_mended_before_newer_events(env):
    env.nats.put_back(send_around_a_copy(env))
    env.emit_many(10, aggregates=5)
    publisher = env.start(listen=True)
    wait_mended(env)

    messages = env.assert_delivered()
    resent = [message for message in messages if "ce-generation" in message.headers]
    assert len(resent) == 30
    assert all(message.headers["Nats-Msg-Id"] == f"{message.event_id}:1" for message in resent)
    assert [loss["lost_from"] for loss in journal(env, "loss")] == [21]
    assert publisher.metric("outboxd_stream_losses_total") == 1
    assert publisher.logs("OUTBOX.*lost", "warn")
    assert dict(env.sql("SELECT event_id::text, stream_seq FROM outbox.events")) == {
        message.event_id: message.seq for message in messages}


@pytest.mark.threads
def test_older_store_is_noticed_on_reconnect(env):
    env.start()
    env.emit_many(20, aggregates=5)
    env.wait_sent()
    copy = env.nats.copy_store()
    env.emit_many(30, aggregates=5)
    env.wait_sent()
    env.nats.kill()
    env.emit_many(10, aggregates=5)
    env.nats.put_back(copy)
    wait_mended(env)
    env.assert_delivered()


@pytest.mark.parametrize("foreign", [10, 100])
def test_loss_is_noticed_when_others_have_refilled_the_sequences(env, foreign):
    env.nats.put_back(send_around_a_copy(env))
    for _ in range(foreign):
        env.js.js_publish("outbox.stranger", b"x")
    env.drain()
    check_stream([message for message in env.messages() if message.subject != "outbox.stranger"], env.expected())
    assert [loss["lost_from"] for loss in journal(env, "loss")] == [21]


def test_deleted_stream_is_noticed_by_an_idle_publisher(env):
    env.start()
    env.emit_many(50, aggregates=5)
    env.wait_sent()
    env.js.delete_stream()
    wait_mended(env)
    env.assert_delivered()


def test_lost_store_is_filled_again_by_a_later_publisher(env):
    empty = env.nats.copy_store()
    env.emit_many(50, aggregates=5)
    env.drain()
    env.nats.put_back(empty)
    env.drain()
    env.assert_delivered()
    assert [loss["lost_from"] for loss in journal(env, "loss")] == [1]


def test_stream_of_another_owner_is_filled_again_but_not_created(env):
    env.js.create_stream(storage="memory")
    publisher = env.start(listen=True)
    env.emit_many(50, aggregates=5)
    env.wait_sent()
    env.nats.restart()
    publisher.wait_log("OUTBOX does not exist.*leaves that to its owner")
    assert publisher.stop() == 0
    assert "leaves that to its owner" in env.run("run", "--drain", "--timeout", "2s", code=3).stderr
    assert env.js.stream_names() == []

    env.js.create_stream(storage="memory")
    env.drain()
    env.assert_delivered()


def test_stream_that_the_first_release_created_is_known_by_its_description(env):
    env.js.create_stream(description="Events published by outboxd")
    env.emit_many(5)
    env.drain()
    env.sql("SELECT outbox._forget_nats()")
    env.drain()
    env.js.delete_stream()
    env.drain()
    env.assert_delivered()


@pytest.mark.parametrize("keep", [0, 10])
@pytest.mark.parametrize("publisher", ["stopped", "frozen"])
def test_loss_is_noticed_after_others_have_refilled_and_purged_the_stream(env, publisher, keep):
    running = env.start()
    env.emit_many(100, aggregates=5)
    env.wait_sent()
    running.stop() if publisher == "stopped" else running.freeze()
    env.js.delete_stream()
    env.js.create_stream()
    for _ in range(150):
        env.js.js_publish("outbox.stranger", b"x")
    env.js.purge_stream(**{"keep": keep} if keep else {})
    env.start() if publisher == "stopped" else running.thaw()
    wait_mended(env)
    check_stream([message for message in env.messages() if message.subject != "outbox.stranger"], env.expected())


def test_holder_acts_on_a_loss_that_only_a_newcomer_misses(env):
    """The holder's own last message is still there. The receipt stands for one of a publisher that has left."""
    holder = env.start()
    env.emit_many(20, aggregates=5)
    env.wait_sent()
    wait_until(lambda: env.one("SELECT min(stream_seq) FROM outbox.checkpoint") == 20, "the holder to come to rest")
    storage.move_receipts(env, {10: 30})
    env.start()
    wait_until(lambda: holder.logs("has lost messages"), "the holder to declare the loss")
    wait_settled(env)


def test_read_back_that_a_limit_excused_is_made_up_for(lab):
    users = 'authorization { users: [{user: u, password: p, permissions: {publish: {deny: "$JS.API.STREAM.MSG.>"}}}] }'
    env = lab.env(nats=lab.nats(config=users, login={"user": "u", "password": "p"}))
    env.js.create_stream(max_consumers=1)
    env.js.create_consumer("OUTBOX", "lingering")
    env.js.js_publish("outbox.stranger")
    env.start(nats_url=f"nats://u:p@127.0.0.1:{env.nats.port}").wait_log("can repeat events")
    env.js.api("CONSUMER.DELETE.OUTBOX.lingering")
    env.emit()
    wait_until(lambda: env.one("SELECT min(stream_seq) FROM outbox.checkpoint") == 2, "checkpoints to be saved")


def test_older_store_that_was_refilled_and_purged_is_left_to_verify(env):
    """The stream is then just as after a plain purge, which is no reason to resend."""
    env.nats.put_back(send_around_a_copy(env))
    for _ in range(40):
        env.js.js_publish("outbox.stranger", b"x")
    env.js.purge_stream()
    env.drain()
    assert "missing" in env.run("verify", code=1).stdout


def test_time_of_creation_that_a_restart_has_moved_is_not_loss(env):
    """nats-server 2.9 and 2.10 store the time of the last restart when a stream is updated."""
    env.emit_many(5)
    env.drain()
    env.nats.restart()
    env.drain()
    env.js.update_stream(max_msgs=1000)
    env.nats.restart()
    env.js.js_publish("outbox.stranger", b"x")
    env.js.purge_stream()
    env.emit()
    env.drain()
    assert numbers(env.messages()) == [6] and not journal(env, "loss")


def assert_ends_right(env):
    """Nothing is missing, and the last copies of each aggregate's events are in order."""
    last_copies = {message.event_id: message for message in env.messages()}
    check_stream(sorted(last_copies.values(), key=lambda message: message.seq), env.expected())


def test_event_stored_after_an_unnoticed_loss_is_sent_again_behind_the_lost_ones(lab, env):
    """The stream is replaced while A4 is on its way, so A4 gets there first."""
    wire = Wire(lab, env.nats.port)
    env.start(nats_url=wire.url)
    env.emit_many(3)
    env.wait_sent()
    admin = env.nats.client()

    def replace_stream(_):
        wire.resume()
        admin.delete_stream()
        admin.create_stream()
        return True
    wire.passes = replace_stream
    env.emit()
    wait_mended(env)
    assert numbers(env.messages()) == [4, 1, 2, 3, 4]


def test_events_that_overtook_a_resend_are_queued_again_together(lab, env):
    """One at a time, they would never catch up with an aggregate that is still being written."""
    first = env.emit()
    env.emit_many(99)
    env.drain()
    storage.requeue(env, first, through=True)
    wire = Wire(lab, env.nats.port)
    wire.passes = lambda message: message.number == 1
    env.start("--ack-timeout", "500ms", nats_url=wire.url)
    wait_until(lambda: env.one("SELECT count(*) FROM outbox._queued") == 99, "the later events to be queued")
    wire.resume()
    wait_settled(env)
    assert numbers(env.messages()) == [*range(1, 101)] * 2


@pytest.mark.threads
def test_stream_replaced_under_load_ends_right_with_three_publishers(env):
    env.configure(create_stream="false")
    env.js.create_stream()
    for _ in range(3):
        env.start()
    wait_shares(env, [5, 5, 6])
    with steady_load(env):
        for losses in 1, 2:
            wait_progress(env, 500)
            env.js.delete_stream()
            env.js.create_stream()
            wait_until(lambda: len(journal(env, "loss")) >= losses, "the loss to be noticed")
        wait_progress(env, 500)
    wait_settled(env)
    assert_ends_right(env)
    assert not journal(env, "epoch")


def test_publisher_killed_while_mending_leaves_one_copy(lab, env):
    env.emit_many(5000, aggregates=50)
    env.drain()
    env.js.delete_stream()
    wire = Wire(lab, env.nats.port)
    wire.passes = lambda _: len(wire.sent) < 1000
    first = env.start("--lease", "1s", nats_url=wire.url)
    wait_until(lambda: len(wire.sent) >= 1000, "some resends")
    first.kill()
    env.drain()
    env.assert_delivered()
    assert len(journal(env, "loss")) == 1


@pytest.fixture
def halted(env):
    """A publisher that has halted its stream over 30 lost events, with a newer one waiting."""
    copy = send_around_a_copy(env)
    storage.age_receipts(env, through_seq=30)
    env.nats.put_back(copy)
    publisher = env.start(listen=True)
    wait_metric(publisher, "outboxd_streams_halted")
    env.emit("order", 1)
    return publisher


def test_old_loss_halts_the_stream_and_names_the_ways_on(env, halted):
    halted.wait_log("verify --repair.*verify --accept-loss", "error")
    stays_true(lambda: env.js.count() == 20, "nothing is sent")
    assert halted.get("/healthz").status == 200
    [(waiting,)] = env.sql("SELECT event_id FROM outbox.events WHERE state = 'pending'")
    wait_until(lambda: "verify --repair" in last_error(env, waiting), "the event to say why it waits")

    assert halted.stop() == 0
    env.run("run", "--drain", "--timeout", "1s", code=3)
    assert env.js.count() == 20
    assert [loss["state"] for loss in journal(env, "loss")] == ["halted"]


def test_repair_of_a_halted_stream_resends_everything_in_order(env, halted):
    operator = env.connect(env.role("operator"), autocommit=True)
    assert env.one("SELECT outbox.resolve_loss('OUTBOX', true)", conn=operator)
    wait_settled(env)
    env.assert_delivered()
    assert not env.one("SELECT outbox.resolve_loss('OUTBOX', true)", conn=operator)
    assert len(journal(env, "repair")) == 1
    halted.wait_for(lambda: halted.metric("outboxd_streams_halted") == 0, "the metric to clear")


def test_accepted_loss_goes_on_with_new_events_only(env, halted):
    assert env.one("SELECT outbox.resolve_loss('OUTBOX', false)")
    wait_settled(env)
    assert numbers(env.messages()) == [1, 2, 3, 4, 11]
    assert len(journal(env, "accept_loss")) == 1

    halted.stop()
    env.emit("order", 1)
    env.drain()
    assert env.js.count() == 22
    assert len(journal(env, "loss")) == 1


def test_on_loss_continue_resends_only_what_is_inside_the_window(env):
    env.configure(on_loss="continue")
    env.emit_many(4)
    env.drain()
    storage.age_receipts(env, through_seq=2)
    env.js.delete_stream()
    env.emit()
    env.drain()
    assert numbers(env.messages()) == [3, 4, 5]
    assert env.sql("SELECT aggregate_seq FROM outbox.events WHERE last_error ~ 'lost' ORDER BY 1") == [(1,), (2,)]


def test_halted_stream_does_not_hold_back_another(env, halted):
    env.js.create_stream("BILLING", ["billing.>"])
    env.sql("SELECT outbox.route('invoice', 'BILLING', 'billing.{event_type}')")
    env.emit_many(50, aggregates=20, aggregate_type="invoice")
    env.wait_messages(50, "BILLING")
    env.assert_delivered("BILLING", "aggregate_type = 'invoice'")
    assert env.js.count() == 20


def consume_all(env):
    while batch := env.js.fetch("OUTBOX", "reader"):
        for message in batch:
            env.js.ack(message)


NOT_LOSS = {
    "expiry": ({"max_age": SECOND}, lambda env: wait_until(lambda: env.js.count() == 0, "the messages to expire")),
    "message limit": ({"max_msgs": 3}, lambda env: None),
    "purge": ({}, lambda env: env.js.purge_stream()),
    "purge of a subject": ({}, lambda env: env.js.purge_stream(filter="outbox.order.changed", keep=0)),
    "newest message deleted": ({}, lambda env: env.js.delete_message(
        "OUTBOX", env.js.stream_info()["state"]["last_seq"])),
    "compaction": ({"max_msgs_per_subject": 1}, lambda env: env.js.js_publish("outbox.order.changed", b"newer")),
    "work queue": ({"retention": "workqueue"}, consume_all),
    "interest": ({"retention": "interest"}, consume_all),
}


@pytest.mark.parametrize("kind", NOT_LOSS)
def test_removal_is_not_loss(lab, env, kind):
    config, remove = NOT_LOSS[kind]
    env.js.create_stream(**config)
    env.js.create_consumer("OUTBOX", "reader")
    wire = Wire(lab, env.nats.port)

    def send_and_remove():
        env.emit_many(10, aggregates=5)
        wait_settled(env)
        remove(env)

    publisher = env.start(nats_url=wire.url)
    send_and_remove()
    send_and_remove()
    env.nats.restart()
    send_and_remove()
    publisher.stop()
    env.start(nats_url=wire.url)
    send_and_remove()

    assert not journal(env, "loss") and not journal(env, "epoch")
    assert {message.headers["Nats-Msg-Id"] for message in wire.sent} == set(env.expected())
