"""outbox.history and outbox.redact."""

import psycopg
import pytest

from support import TO_SERVER, wait_until
from support.history import prune
from support.storage import age, mark_sent, park, requeue

SECRET = {"email": "ada@example.com"}


def history(env, arguments="'order', 1", **options):
    return env.sql(f"SELECT aggregate_seq, state FROM outbox.history({arguments})", **options)


def redact(env, event_id, more="", **options):
    return env.one(f"SELECT outbox.redact(%s, 'erasure request'{more})", [event_id], **options)


def test_history_lists_events_and_shows_a_pruned_beginning(env):
    env.emit_many(40)
    mark_sent(env)
    age(env)
    assert history(env, "'order', '1', 37, 2") == [(38, "sent"), (39, "sent")]
    prune(env)
    assert history(env) == [(40, "pruned")]

    event_id = env.emit("order", 1, "paid", {"total": 1})
    env.emit("order", 2)
    operator = env.connect(env.role("operator"), autocommit=True)
    assert history(env, conn=operator) == [(40, "pruned"), (41, "pending")]
    assert env.sql("SELECT event_id::text, event_type, payload FROM outbox.history('order', 1, after_seq => 40)") == [
        (event_id, "paid", {"total": 1})]
    assert history(env, "'order', 2") == [(1, "pending")]
    assert history(env, "'order', 'unknown'") == history(env, "'order', 1, 41") == []
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        history(env, conn=env.connect(env.role("writer")))
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="aggregate_id"):
        history(env, "'order', NULL")


def test_redaction_leaves_no_trace_and_a_repeated_emit_brings_none_back(env):
    event_id = env.emit("user", 1, "joined", SECRET, SECRET, key="join ada@example.com")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="not been sent"):
        redact(env, event_id)
    mark_sent(env)
    operator = env.connect(env.role("operator"), autocommit=True)
    assert [redact(env, event_id, conn=operator) for _ in range(2)] == [True, False]
    assert env.sql("SELECT state, payload, headers, redacted_at IS NOT NULL FROM outbox.history('user', 1)") == [
        ("sent", None, None, True)]
    assert env.one("SELECT detail FROM outbox.journal WHERE action = 'redact'") == {
        "reason": "erasure request", "copies": [{"stream": "OUTBOX", "stream_seq": 1}]}
    assert env.emit("user", 1, "joined", SECRET, key="join ada@example.com") == event_id

    assert redact(env, event_id, ", erase_key => true")
    dump = env.pg.tool("pg_dump", "--data-only", database=env.database).stdout
    assert event_id in dump and "ada@" not in dump and b"ada@".hex() not in dump
    with pytest.raises(psycopg.errors.NoDataFound):
        redact(env, "00000000-0000-0000-0000-000000000000")


def test_a_skipped_event_keeps_its_marker_or_its_silence(env):
    marked, silent = env.emit("user", 1, payload=SECRET), env.emit("user", 2, payload=SECRET)
    env.sql("SELECT outbox.skip(%s, 'too large'), outbox.skip(%s, 'bad subject', false)", [marked, silent])
    assert redact(env, marked) and redact(env, silent)
    assert env.one("SELECT count(payload) FROM outbox.event") == 0
    env.drain()
    assert [(m.header("ce-type"), m.json()["reason"]) for m in env.messages()] == [("outbox.skipped", "too large")]


def test_a_resend_carries_a_marker_even_if_it_was_parked(env):
    event_id = env.emit("user", 1, "joined", SECRET, {"x-email": "ada@example.com"})
    env.drain()
    requeue(env, event_id)
    park(env, event_id)
    redact(env, event_id)
    env.drain()
    original, marker = env.messages()
    assert (marker.event_id, marker.number, marker.subject) == (event_id, 1, original.subject)
    assert marker.header("ce-type") == "outbox.redacted"
    assert marker.json() == {"event_type": "joined", "reason": "erasure request"}
    assert b"ada@" not in marker.raw_headers

    for copy in env.one("SELECT detail -> 'copies' FROM outbox.journal WHERE action = 'redact'"):
        env.js.delete_message(copy["stream"], copy["stream_seq"])
    assert [m.seq for m in env.messages()] == [marker.seq]
    env.run("verify")


def test_a_resend_in_a_publishers_memory_is_replaced(lab, env):
    ids = [env.emit("user", 1, payload=SECRET) for _ in range(2)]
    proxy = lab.proxy(env.nats.port)
    env.start("--ack-timeout", "30s", nats_url=f"nats://127.0.0.1:{proxy.port}")
    env.wait_sent()
    proxy.hold(TO_SERVER)
    with env.connect() as conn:
        for event_id in ids:
            requeue(env, event_id, conn=conn)

    def wait_for_two_beats():
        for _ in range(2):
            before = env.one("SELECT expires_at FROM outbox.publisher")
            wait_until(lambda: env.one("SELECT expires_at FROM outbox.publisher") != before, "a heartbeat")

    wait_for_two_beats()  # it has fetched both, and waits for the first one's acknowledgement
    redact(env, ids[1])
    wait_for_two_beats()
    proxy.resume()
    last = env.wait_messages(4)[-1]
    assert (last.number, last.header("ce-type")) == (2, "outbox.redacted")
