"""Only headers that do harm are refused, and those that an earlier release took do not stop anything."""

import json

import pytest

from support import wait_until

HARMLESS = {"baggage": "service.name=orders-nats-bridge", "x-NATS-y": "see Nats-Rollup: all, nats-msg-id",
            "status": "503", "description": "paid", "ce-tenant2": "Nats-Msg-Id", "Content-Type": "application/json"}
REFUSED_SINCE = [{"Status": "503"}, {"Status": "100", "Description": "Idle Heartbeat"}, {"Status": "404"},
                 {"Status": "409", "Description": "Consumer Deleted"}, {"ce-tenant-id": "7", "ce-data": "x"}]
VERSIONS = [None, *(pytest.param(version, marks=pytest.mark.extra) for version in ("2.10", "newest"))]


@pytest.mark.parametrize("version", VERSIONS)
def test_headers_that_are_taken_leave_deduplication_working(lab, version):
    env = lab.env(nats=lab.nats(version=version))
    env.emit(payload=None, headers=HARMLESS)
    env.drain()
    [message] = env.assert_delivered()
    assert {name: message.headers[name] for name in HARMLESS} == {**HARMLESS, "ce-tenant2": "Nats%2DMsg-Id"}
    id_last = dict(sorted(message.headers.items(), key=lambda header: header[0] == "Nats-Msg-Id"))
    assert env.js.js_publish(message.subject, b"", id_last)["duplicate"]
    assert env.run("tail", "--all", "--no-follow").json()["headers"] == HARMLESS


@pytest.mark.parametrize("version", VERSIONS)
def test_stored_events_with_headers_that_are_now_refused_are_sent_and_read(lab, version):
    env = lab.env(nats=lab.nats(version=version))
    for headers in REFUSED_SINCE:
        for payload in (None, "{}"):
            env.sql("UPDATE outbox.event SET headers = %s WHERE event_id = %s",
                    [json.dumps(headers), env.emit(payload=payload)])
    env.drain()
    messages = env.assert_delivered()
    assert [line["event_id"] for line in env.run("tail", "--all", "--no-follow").json_lines()] == [
        message.event_id for message in messages]
    env.run("verify")

    env.sql("UPDATE outbox.checkpoint SET stream_seq = 0")
    env.emit()
    env.start()
    wait_until(lambda: env.states() == {"sent": len(messages) + 1}, "an event to go after the read-back", timeout=30)
    env.assert_delivered()
