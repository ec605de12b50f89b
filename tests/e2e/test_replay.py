"""A replay resends its selection in order, lasts through restarts, and leaves room for live events."""

import re

import psycopg
import pytest

from support import storage, wait_until
from support.audit import assert_clean, compact, numbers


def replay(env, *args):
    return env.run("replay", "--json", *args).json()


def resent(env):
    return [m for m in env.messages() if "ce-generation" in m.headers]


def unfinished(env):
    return env.one("SELECT outbox.replay_status()")


def test_a_replay_passes_the_duplicate_window_and_keeps_id_and_content(env):
    env.emit_many(9, aggregates=3)
    env.drain()
    originals = {m.event_id: m for m in env.messages()}
    for generation in (1, 2):
        started = replay(env, "--aggregate-type", "order", "--aggregate-id", "2")
        assert (started["id"], started["events"], started["aggregates"]) == (generation, 3, 1)
        env.drain()
        copies = env.messages()[-3:]
        assert numbers(copies, 2) == [1, 2, 3]
        for copy in copies:
            assert copy.data == originals[copy.event_id].data
            assert copy.headers["Nats-Msg-Id"] == f"{copy.event_id}:{generation}"
    assert unfinished(env) == [] and env.one("SELECT outbox.retention_status() -> 'holds'") == []
    assert_clean(env, verified=15)


def test_filters_combine_and_a_dry_run_only_counts(env):
    events = [env.emit(kind, n % 2, name) for n, (kind, name) in enumerate(
        [("order", "placed"), ("cart", "placed"), ("order", "paid"), ("order", "placed"), ("cart", "paid")])]
    env.drain()
    times = [row[0].isoformat() for row in env.sql("SELECT created_at FROM outbox.events ORDER BY created_at")]
    for args, expected in [(["--aggregate-type", "cart"], [1, 4]), (["--event-type", "paid"], [2, 4]),
                           (["--since", times[1], "--until", times[3]], [1, 2]),
                           (["--aggregate-type", "order", "--event-type", "placed", "--since", "1h"], [0, 3]),
                           (["--aggregate-type", "order", "--aggregate-id", "nobody"], []), (["--all"], range(5))]:
        before = env.js.count()
        dry = replay(env, *args, "--dry-run")
        assert (dry["id"], dry["dry_run"], dry["events"], unfinished(env)) == (None, True, len(expected), [])
        assert replay(env, *args)["events"] == len(expected)
        env.drain()
        assert sorted(m.event_id for m in env.messages()[before:]) == sorted(events[n] for n in expected)


def test_events_that_were_not_yet_sent_are_not_resent(env):
    env.emit_many(2)
    env.drain()
    env.emit_many(2)
    assert env.one("SELECT outbox.replay('order', 1) -> 'events'") == 2
    env.drain()
    assert numbers(resent(env), 1) == [1, 2] and env.js.count() == 6


def test_a_replay_survives_killed_publishers_in_order_and_in_bounded_batches(env):
    env.emit_many(6000, aggregates=30)
    env.drain()
    replay(env, "--all")
    assert "0 of 6000 events sent; waiting for a publisher" in env.run("replay", "--list").stdout

    def has_passed(count):
        assert storage.queued(env) <= 500
        return env.js.count() > 6000 + count

    for count in (200, 1500):
        publisher = env.start("--lease", "1s")
        wait_until(lambda: has_passed(count), "the replay to get on", interval=0.005)
        publisher.kill()
    env.drain()
    copies = resent(env)
    assert all(numbers(copies, aggregate) == list(range(1, 201)) for aggregate in range(1, 31))
    assert_clean(env, verified=12000)


def test_live_events_of_the_same_aggregate_are_not_starved(env):
    env.emit_many(3000)
    env.drain()
    replay(env, "--aggregate-type", "order", "--aggregate-id", "1")
    env.sql("SELECT outbox._replay_step()")
    live = [env.emit("order", aggregate) for aggregate in (1, 2)]
    env.drain()
    after = env.messages(start=3001, headers_only=True)
    places = {m.event_id: place for place, m in enumerate(after)}
    assert all(places[event] <= 1001 for event in live)
    assert [n for n in numbers(after, 1) if n <= 3000] == list(range(1, 3001))


def test_overlapping_replays_each_arrive_whole_and_in_order(env):
    env.emit_many(1200, aggregates=2)
    env.drain()
    replay(env, "--all")
    replay(env, "--aggregate-type", "order", "--aggregate-id", "1")
    env.drain()
    copies = resent(env)
    assert len(copies) == 1800
    for generation in "12":
        assert numbers([m for m in copies if m.headers["ce-generation"] == generation], 1) == list(range(1, 601))


@pytest.mark.parametrize("selection", [["--event-type", "opened"], ["--all"]], ids=["oldest", "all"])
def test_a_compacted_stream_still_ends_on_each_newest_event(env, selection):
    compact(env)
    for aggregate in range(1, 101):
        env.emit("order", aggregate, "opened")
    env.emit_many(1100, aggregates=100)
    env.drain()
    replay(env, *selection)
    env.drain()
    messages = env.messages()
    assert {m.aggregate[1]: (m.number, m.headers["ce-generation"]) for m in messages} == {
        str(aggregate): (12, "1") for aggregate in range(1, 101)}
    assert assert_clean(env, verified=100)["excused"]["compacted"] == 2300


def test_a_stream_that_became_compacted_unseen_ends_on_the_newest_event_too(env):
    env.configure(subject="outbox.{aggregate_id}")
    env.emit("order", 1, "opened")
    env.emit_many(3)
    env.drain()
    env.js.update_stream(max_msgs_per_subject=1)
    replay(env, "--event-type", "opened")
    env.sql("SELECT outbox._replay_step()")
    env.drain()
    newest = env.messages()[-1]
    assert (newest.number, newest.headers["ce-generation"]) == (4, "1")


def test_a_compacted_stream_that_is_new_to_the_aggregate_ends_on_its_newest_event(env):
    env.emit("order", 1, "opened")
    env.emit_many(3)
    env.drain()
    env.js.create_stream("LATEST", ["latest.>"], max_msgs_per_subject=1)
    env.sql("SELECT outbox.route('order', 'LATEST', 'latest.{aggregate_id}')")
    replay(env, "--event-type", "opened")
    env.drain()
    assert numbers(env.messages("LATEST"), 1) == [4]


def test_a_replay_leaves_an_operators_hold_alone(env):
    env.emit()
    env.drain()
    env.sql("SELECT outbox.hold('replay-1')")
    env.run("replay", "--cancel", replay(env, "--all")["id"])
    assert [hold["name"] for hold in env.one("SELECT outbox.retention_status() -> 'holds'")] == ["replay-1"]


def test_a_replay_behind_retention_is_refused_with_the_earliest_time(env):
    env.emit_many(4, aggregates=2)
    env.drain()
    env.configure(retention="0")
    env.run("prune")
    env.configure(retention="7d")
    env.emit_many(3, aggregates=3)
    env.drain()
    for args in (["--since", "1h"], ["--aggregate-type", "order", "--aggregate-id", "1"], ["--all", "--dry-run"]):
        refusal = env.run("replay", *args, code=2).stderr
        earliest = re.search(r"earliest time available is (\S+Z)", refusal)[1]
    assert unfinished(env) == []
    assert replay(env, "--since", earliest)["events"] == 3
    assert replay(env, "--aggregate-type", "order", "--aggregate-id", "3")["events"] == 1


def test_an_unfinished_replay_holds_pruning_until_it_is_cancelled(env):
    env.emit_many(4)
    env.drain()
    job = replay(env, "--all")["id"]
    env.configure(retention="0")
    env.run("prune")
    assert env.states() == {"sent": 4}
    assert replay(env, "--list")[0].items() >= {"id": job, "events": 4, "queued": 0, "done": 0}.items()
    env.run("replay", "--cancel", job)
    assert "no unfinished replay" in env.run("replay", "--cancel", job, code=1).stderr
    env.run("prune")
    assert env.states() == {}


def test_a_parked_resend_does_not_hold_up_the_rest(env):
    env.emit("order", "large", payload='"' + "x" * 5000 + '"')
    env.emit_many(1200, aggregates=12)
    env.drain()
    env.js.update_stream(max_msg_size=2000)
    replay(env, "--all")
    env.drain(code=1)
    assert len(resent(env)) == 1200 and unfinished(env) == []


def test_wait_does_not_call_a_parked_resend_sent(env):
    large = env.emit("order", "large", "placed", payload='"' + "x" * 5000 + '"')
    env.emit("order", "small", "paid")
    env.drain()
    env.js.update_stream(max_msg_size=2000)
    env.start()
    assert "parked" in env.run("replay", "--all", "--wait", code=3).stderr
    assert env.one("SELECT outbox.replay_outcome(1)") == {
        "id": 1, "finished": True, "events": 2, "queued": 2, "parked": True}
    assert env.state(large) == "parked"
    for elsewhere in ["--event-type", "paid"], ["--aggregate-type", "order", "--aggregate-id", "small"]:
        env.run("replay", *elsewhere, "--wait")


def test_wait_ends_with_the_replay(env):
    env.emit_many(700, aggregates=7)
    env.drain()
    assert "waiting for a publisher" in env.run("replay", "--all", "--wait", "--timeout", "200ms", code=3).stderr
    env.run("replay", "--cancel", 1)
    waiting = env.spawn("replay", "--all", "--wait")
    waiting.wait_log("0 of 700")
    env.run("replay", "--cancel", 2)
    assert waiting.wait() == 3 and waiting.logs("cancelled")
    env.start()
    oldest, newest = env.sql("SELECT outbox._audit_time(min(created_at)), outbox._audit_time(max(created_at))"
                             " FROM outbox.events")[0]
    text = env.run("replay", "--all", "--wait").stdout
    assert f"resends 700 events of 7 aggregates, created from {oldest} to {newest}." in text
    assert env.js.count() == 1400


def test_access_and_wrong_usage(env):
    env.emit()
    env.drain()
    for args, cause in [([], "--all"), (["--all", "--since", "1h"], "either"), (["--aggregate-id", "1"], "needs"),
                        (["--since", "1h", "--until", "2h"], "before until"), (["--until", "x"], "--until"),
                        (["--all", "--wait", "--dry-run"], "only one"), (["--event-type", "a\nb"], "event_type")]:
        assert cause in env.run("replay", *args, code=2).stderr
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="needs a selection"):
        env.sql("SELECT outbox.replay()")
    publisher = env.url(env.role("publisher"))
    assert "permission denied" in env.run("replay", "--all", database_url=publisher, code=3).stderr
    env.run("replay", "--all", database_url=env.url(env.role("operator")))
    env.drain(database_url=publisher)
    assert len(resent(env)) == 1

    env.sql("SELECT outbox.replay('order') FROM generate_series(1, 100)")
    with pytest.raises(psycopg.errors.ProgramLimitExceeded):
        env.sql("SELECT outbox.replay('order')")
