"""A copy of the database sends nothing until it is told what it is."""

import json

import psycopg
import pytest

from support import stays_true, wait_until
from support.copies import by_base_backup, by_dump, by_template
from support.faults import SECOND, journal, outlast_duplicate_window, wait_metric, wait_shares

each_way = pytest.mark.parametrize("clone", [by_template, by_dump, by_base_backup])
STAGING = ["--set", "stream=STAGING", "--set", "subject=staging.{aggregate_type}"]


@pytest.fixture
def env(lab):
    """Has sent A1 and A2, and A3 waits."""
    env = lab.env(pg=lab.postgres())
    env.emit_many(2)
    env.drain()
    env.emit(event_type="inherited")
    return env


def source(env):
    return env.one("SELECT value FROM outbox.config() WHERE name = 'source'")


def home(env):
    return env.one("SELECT outbox.status()")["home"]["state"]


def sent(env, stream="OUTBOX"):
    return [(message.headers["ce-type"], message.number) for message in env.messages(stream)]


def answers(lab, messages):
    consumer = lab.env()
    return [consumer.one("SELECT outbox.accept('billing', %s::jsonb)", [json.dumps(each.headers)]) for each in messages]


def names_both_commands(text):
    return "outboxd confirm moved" in text and "outboxd confirm copy" in text


@each_way
def test_copy_waits_says_why_and_then_sends_only_its_own_events(lab, env, clone):
    copy = clone(lab, env)
    env.start()
    env.wait_sent()
    copy.emit(event_type="staging")
    publisher = copy.start("--ui", listen=True)
    wait_metric(publisher, "outboxd_in_doubt")
    env.emit(event_type="production")
    env.wait_sent()
    stays_true(lambda: env.js.count() == 4, "the copy sends nothing")

    assert names_both_commands(publisher.wait_log("may be a copy", "error")["message"])
    assert names_both_commands(copy.run("status").stdout)
    assert names_both_commands(copy.drain(code=3).stderr)
    [check] = [each for each in copy.run("doctor", "--json", code=1).json()["checks"] if each["check"] == "home"]
    assert check["level"] == "problem" and names_both_commands(check["remedy"])
    wait_until(lambda: names_both_commands(publisher.get("/page.json").text), "the page to say so")
    assert publisher.get("/readyz").status == 200
    assert names_both_commands(copy.run("verify", "--repair", code=3).stderr)
    env.run("doctor")

    assert "--same-stream" in copy.run("confirm", "copy", code=2).stderr
    assert copy.run("confirm", "copy", *STAGING, "--json").json()["changed"]
    copy.emit(event_type="staging")
    copy.wait_sent()
    assert sent(copy, "STAGING") == [("staging", 1), ("staging", 2)]
    assert source(copy) != source(env) and publisher.metric("outboxd_in_doubt") == 0
    assert journal(copy, "confirm")[0]["forgotten"] == 3
    assert not copy.run("confirm", "copy", *STAGING, "--json").json()["changed"]
    copy.assert_delivered("STAGING")
    copy.run("verify")
    assert answers(lab, env.assert_delivered() + copy.messages("STAGING")) == ["apply"] * 6
    assert not journal(env, "epoch")
    env.run("verify")


def test_confirmed_copy_does_not_answer_for_the_source_that_it_had(lab, env):
    """Its publisher is frozen, so it finds the original's question before it has learnt of the new source."""
    copy = by_base_backup(lab, env)
    original = env.start()
    env.wait_sent()
    publisher = copy.start()
    publisher.wait_log("may be a copy")
    publisher.freeze()
    copy.run("confirm", "copy", *STAGING)
    original.stop()
    env.start()
    env.wait_state(env.emit())
    publisher.thaw()
    copy.wait_state(copy.emit())
    stays_true(lambda: not journal(env, "epoch"), "no epoch starts", 2)
    env.wait_state(env.emit())


@each_way
def test_copy_can_share_the_stream_and_be_confirmed_before_any_publisher_starts(lab, env, clone):
    env.sql("SELECT outbox.route('invoice', 'OUTBOX', 'outbox.billing')")
    copy = clone(lab, env)
    copy.emit_many(40)
    copy.run("confirm", "copy", "--same-stream", "--set", "source=/staging")
    copy.emit()
    copy.drain()
    env.drain()
    assert answers(lab, env.messages()) == ["apply"] * 44
    assert [m.number for m in env.messages() if m.headers["ce-source"] == "/staging"] == list(range(1, 42))
    assert copy.one("SELECT count(*) FROM outbox.routes") == 1


def test_copy_with_a_stream_of_its_own_leaves_the_original_s_routes(lab, env):
    env.sql("SELECT outbox.route('order', 'OUTBOX', 'outbox.orders')")
    copy = by_template(lab, env)
    copy.configure(stream="STAGING", subject="staging.{event_type}")
    assert copy.one("SELECT outbox.confirm('copy')")
    copy.emit()
    copy.drain()
    assert (env.js.count("OUTBOX"), env.js.count("STAGING")) == (2, 1)


def test_copy_keeps_its_own_events_through_a_restart(lab, env):
    copy = by_dump(lab, env)
    copy.emit(event_type="first")
    copy.pg.restart()
    copy.emit(event_type="second")
    copy.run("confirm", "copy", *STAGING)
    copy.drain()
    copy.pg.restart()
    assert not copy.run("confirm", "copy", *STAGING, "--json").json()["changed"]
    assert sent(copy, "STAGING") == [("first", 1), ("second", 2)]
    copy.assert_delivered("STAGING")


@pytest.mark.parametrize("clone", [by_template, by_dump])
def test_complete_move_keeps_source_and_epoch(lab, env, clone):
    moved = clone(lab, env)
    moved.emit()
    moved.run("migrate")
    assert home(moved) == "doubt"
    with moved.connect() as connection, connection.transaction(), connection.transaction():
        assert moved.one("SELECT outbox.confirm('moved')", conn=connection)
    moved.drain()
    assert {message.headers["ce-epoch"] for message in moved.assert_delivered()} == {"1"}
    assert source(moved) == source(env)
    assert not moved.run("confirm", "moved", "--json").json()["changed"]


def test_restored_dump_with_no_witness_starts_a_new_epoch(lab, env):
    restored = by_dump(lab, env)
    env.emit_many(3)
    env.drain()
    seen = env.messages()
    env.js.purge_stream()
    env.js.update_stream(duplicate_window=SECOND // 10)
    outlast_duplicate_window(env)
    restored.emit_many(3)
    restored.run("confirm", "moved")
    restored.drain()
    assert answers(lab, seen + restored.messages()) == ["apply"] * 6 + ["duplicate"] + ["apply"] * 3


def test_confirming_a_move_stops_the_old_home(lab, env):
    old = env.start(listen=True)
    env.wait_sent()
    moved = by_dump(lab, env)
    moved.run("confirm", "moved")
    moved.emit(event_type="moved")
    moved.start()
    moved.wait_sent()
    wait_metric(old, "outboxd_in_doubt")
    wait_shares(env, [])
    env.emit(event_type="late")
    stays_true(lambda: sent(env)[3:] == [("moved", 4)], "the old home sends nothing more")


def test_snapshot_that_has_passed_for_a_failover_outranks_its_original_once_confirmed(lab, env):
    moved = by_base_backup(lab, env)
    moved.start()
    moved.wait_sent()
    moved.run("confirm", "moved")
    wait_metric(env.start(listen=True), "outboxd_in_doubt")
    moved.wait_state(moved.emit())


def test_snapshot_is_noticed_by_messages_that_are_newer_than_its_start(lab, env):
    copy = by_base_backup(lab, env)
    env.emit()
    env.drain()
    assert "since this server started" in copy.drain(code=3).stderr
    copy.pg.restart()
    assert home(copy) == "doubt" and env.js.count() == 4


def test_original_that_was_away_stops_the_copy_and_its_own_events_are_not_dropped(lab, env):
    copy = by_base_backup(lab, env)
    copy.emit(event_type="staging")
    stray = copy.start(listen=True)
    copy.wait_sent()
    publisher = env.start()
    publisher.wait_log("a copy of this database has published", "error")
    wait_metric(stray, "outboxd_in_doubt")
    env.emit(event_type="production")
    env.wait_sent()
    assert sent(env)[3:] == [("staging", 4), ("production", 4)]
    assert answers(lab, env.messages()) == ["apply"] * 5

    env.pg.restart()
    env.wait_state(env.emit())


def test_two_outboxes_that_were_given_one_source_do_not_both_publish(lab):
    first = lab.env()
    second = lab.env(nats=first.nats)
    for each in first, second:
        each.configure(source="/shop")
        each.emit()
    first.start()
    first.wait_sent()
    assert "another database is live" in second.drain(code=3).stderr
    second.run("confirm", "copy", "--same-stream")
    second.drain()
    assert answers(lab, first.messages()) == ["apply"] * 2


@pytest.mark.parametrize("named", [False, True])
def test_template_without_events_needs_no_operator_unless_its_source_was_chosen(lab, named):
    template = lab.env(pg=lab.postgres())
    if named:
        template.configure(source="/shop")
    template.drain()
    tenant = by_template(lab, template)
    tenant.emit()
    tenant.drain(code=3 if named else 0)
    assert (source(tenant) == source(template)) == named
    assert [message.headers["ce-source"] for message in tenant.messages()] == ([] if named else [source(tenant)])
    if not named:
        assert "publishing as the outbox's home" in tenant.run("confirm", "copy", *STAGING, code=3).stderr


def test_upkeep_of_the_home_raises_no_doubt(env):
    env.sql("VACUUM FULL FREEZE")
    env.close()
    env.pg.sql(f'ALTER DATABASE "{env.database}" RENAME TO other; ALTER DATABASE other RENAME TO "{env.database}"')
    env.pg.crash()
    env.pg.start()
    env.emit()
    assert "no publisher has checked" in env.run("verify", "--repair", code=3).stderr
    env.drain()
    assert {message.headers["ce-epoch"] for message in env.assert_delivered()} == {"1"}


def test_home_that_publishes_cannot_be_made_a_copy_by_mistake(env):
    env.drain()
    env.pg.restart()
    env.drain()
    assert "publishing as the outbox's home" in env.run("confirm", "copy", *STAGING, code=3).stderr
    assert "moved, copy or nats" in env.run("confirm", "move", code=2).stderr
    env.drain()
    env.assert_delivered()


def test_source_is_a_uri_and_stays_once_it_has_published(lab, env):
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="cannot change once"):
        env.configure(source="/other")
    env.configure(source=source(env))
    fresh = lab.env(nats=env.nats)
    fresh.emit()
    for bad in "my shop", "zoë", "100%", "1a:b", "a#b#c", "<shop>":
        assert "URI" in fresh.run("config", "source", bad, code=2).stderr
    for good in "urn:shop:orders", "https://example.com/a?b=c#d", "shop%20one", "/shop":
        fresh.run("config", "source", good)


def test_one_id_in_two_outboxes_arrives_twice(lab):
    first = lab.env()
    second = lab.env(nats=first.nats)
    for each in first, second:
        each.sql("INSERT INTO outbox.events (event_id, aggregate_type, aggregate_id, event_type, payload)"
                 " VALUES ('0b8f6c1e-5a7d-4c3b-9e21-7d4f0a6b8c55', 'order', '1', 'placed', '{}')")
        each.drain()
        each.sql("SELECT outbox.replay(aggregate_type => 'order')")
        each.drain()
    assert [message.headers["ce-source"] for message in first.messages()] == [source(first)] * 2 + [source(second)] * 2
    for each in first, second:
        each.run("verify")
        each.drain()
        assert not journal(each, "loss") and not journal(each, "epoch")
