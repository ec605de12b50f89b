"""verify does not flatter: a purge is no expiry, a finding stays until it is resolved, and nothing is not "OK"."""

import json

import pytest

from support import wait_until
from support.audit import SECOND, assert_clean, assert_names, nonzero, plant, verify
from support.storage import age


def published(env, count=20):
    env.emit_many(count, aggregates=4)
    env.drain()
    return env.messages()


def status(env):
    shown = env.one("SELECT outbox.status() -> 'verify'")
    return shown["ok"], shown["findings"], shown["unchecked"]


def missing(messages):
    return [("missing", m.event_id) for m in messages]


@pytest.mark.parametrize("limit", ["max_msgs", "max_bytes", "max_age"])
def test_a_purge_under_a_limit_is_a_finding(env, limit):
    env.emit_many(90, aggregates=4)
    age(env, "2 hours")
    env.drain()
    messages = env.messages()
    env.js.update_stream(**{limit: {"max_msgs": 100, "max_bytes": env.js.stream_info()["state"]["bytes"] * 10 // 7,
                                    "max_age": 3600 * SECOND}[limit]})
    env.js.purge_stream(seq=31)
    assert_names(env, missing(messages[:30]))


def test_a_purge_of_a_full_stream_is_told_from_what_it_pushed_out(env):
    env.js.create_stream(max_msgs=10)
    messages = published(env)
    env.js.purge_stream(seq=14)
    assert nonzero(assert_names(env, missing(messages[:3]))["excused"]) == {"expired": 10}


def test_a_purge_of_a_stream_that_is_full_of_bytes_is_a_finding(env):
    env.js.create_stream(max_bytes=30000)
    messages = published(env, 200)
    assert assert_clean(env)["excused"]["expired"] == messages[0].seq - 1 > 0
    env.js.purge_stream(seq=messages[30].seq)
    found = {finding["event_id"] for finding in verify(env, code=1)["findings"]}
    assert {m.event_id for m in messages[10:30]} <= found <= {m.event_id for m in messages[:30]}


def test_what_was_pushed_out_stays_expired_after_an_erasure_and_a_higher_limit(env):
    env.js.create_stream(max_bytes=60000)
    published(env, 100)
    env.emit("user", 7, payload='"' + "x" * 40000 + '"')
    env.drain()
    expired = env.js.stream_info()["state"]["first_seq"] - 1
    env.run("erase", "--aggregate-type", "user", "--aggregate-id", 7, "--reason", "request")
    env.js.update_stream(max_bytes=-1)
    assert assert_clean(env)["excused"]["expired"] == expired > 0


def test_a_finding_outlasts_every_narrower_run(env):
    env.js.create_stream("CARTS", ["carts.>"])
    env.sql("SELECT outbox.route('cart', 'CARTS', 'carts.{event_type}')")
    env.emit("cart")
    victim = published(env)[3]
    env.js.delete_message("OUTBOX", victim.seq)
    assert_names(env, missing([victim]), "--aggregate-type", "order")
    assert status(env) == (False, 1, 0)
    later = env.one("SELECT clock_timestamp()").isoformat()
    published(env, 1)
    for scope in (["--since", later], ["--stream", "CARTS"], ["--aggregate-type", "cart"],
                  ["--stream", "CARTS", "--accept-loss"]):
        assert assert_clean(env, *scope, verified=1)["open_findings"] == 1
        assert status(env) == (False, 1, 0)
    assert "Still open from earlier runs: 1 finding " in env.run("verify", "--since", later).stdout
    checks = json.loads(env.run("doctor", "--json", code=1).stdout)["checks"]
    assert [check["level"] for check in checks if check["check"] == "audits"] == ["problem"]
    publisher = env.start(listen=True)
    wait_until(lambda: "\noutboxd_verify_findings 1\n" in publisher.get("/metrics").text, "the metrics to show it")

    assert verify(env, "--repair")["open_findings"] == 0
    assert status(env) == (True, 0, 0)


@pytest.mark.parametrize("how", ["pruned", "pushed out"])
def test_a_finding_outlasts_its_evidence(env, how):
    messages = published(env)
    env.js.delete_message("OUTBOX", 1)
    plant(env, messages[1])
    expected = missing(messages[:1]) + [("duplicated", messages[1].event_id)]
    assert_names(env, expected)
    if how == "pruned":
        env.configure(retention="0")
        assert env.run("prune", "--json").json()["events"] == 20
    else:
        env.js.update_stream(max_msgs=2)
        published(env, 2)
    assert_names(env, expected)
    assert verify(env, "--accept-loss")["resolution"]["findings"] == 2
    assert_clean(env)
    assert status(env) == (True, 0, 0)


def test_a_finding_ends_when_a_run_sees_that_it_is_gone(env):
    extra = plant(env, published(env)[1])
    verify(env, code=1)
    env.js.delete_message("OUTBOX", extra)
    assert_clean(env, "--since", "1h")
    assert status(env) == (True, 0, 0)


def test_an_unread_stream_and_findings_from_before_an_upgrade_outlast_narrower_runs(env):
    env.js.create_stream("JOBS", ["jobs.>"], retention="workqueue")
    env.sql("SELECT outbox.route('job', 'JOBS', 'jobs.{event_type}')")
    env.emit("job")
    published(env)
    verify(env, code=3)
    env.sql("UPDATE outbox.verify_result SET unlisted = 3")
    assert_clean(env, "--stream", "OUTBOX")
    assert status(env) == (False, 3, 1)
    env.sql("SELECT outbox.route('job', NULL)")
    env.js.delete_stream("JOBS")
    assert_clean(env)
    assert status(env) == (True, 0, 0)


def test_an_empty_selection_is_said(env):
    published(env)
    for scope in (["--aggregate-type", "ordr"], ["--aggregate-type", "order", "--aggregate-id", "9"],
                  ["--since", "2999-01-01"]):
        text = env.run("verify", *scope).stdout
        assert "Nothing was verified: no event matches" in text and "OK" not in text
        assert verify(env, *scope)["empty"]
    assert not verify(env, "--aggregate-type", "order")["empty"]


def test_copies_are_counted_in_a_stream_that_the_receipt_does_not_name(env):
    env.js.create_stream("CARTS", ["carts.>"])
    env.sql("SELECT outbox.route('cart', 'CARTS', 'carts.{event_type}')")
    [message] = published(env, 1)
    message.subject = "carts.changed"
    plant(env, message)
    assert_clean(env, verified=2)
    plant(env, message)
    assert_names(env, [("duplicated", message.event_id)])
