"""{header.NAME} in a subject template, and subjects that another outbox writes too."""

import hashlib

import psycopg
import pytest

from support import storage
from support.audit import assert_clean, assert_names, change_source, find, verify
from support.env import Env
from support.tables import make_accounts

TEMPLATE = "outbox.{header.tenant}.{aggregate_type}.{event_type}.{header.ce-zone}"
ERASE = ["erase", "--aggregate-type", "order", "--aggregate-id", "1", "--reason", "test"]
LONG = "é" * 43


def prune(env: Env) -> None:
    env.configure(retention="0")
    env.run("prune")
    env.configure(retention="7d")


def subjects(env: Env) -> list[str]:
    return [message.subject for message in env.messages()]


def test_a_header_s_value_is_one_part_of_the_subject(env):
    env.configure(subject="outbox.{header.tenant}.{event_type}")
    parts = {"acme": "acme", "a.b *>": "a%2Eb%20%2A%3E", "é": "%C3%A9", "{event_type}": "%7Bevent_type%7D", 7: "7",
             None: "_", "x" * 255: "x" * 255,
             **{long: "sha256-" + hashlib.sha256(long.encode()).hexdigest() for long in (LONG, "." * 8000)}}
    for value in parts:
        env.emit(event_type="e", headers={"tenant": value, "Tenant": "other"})
    env.emit(event_type="e")
    make_accounts(env, 1)
    env.sql("""SELECT outbox.set_headers('{"tenant": "bank"}'); DELETE FROM accounts""")
    env.drain()
    expected = [*(f"outbox.{part}.e" for part in parts.values()), "outbox._.e", "outbox.bank.deleted"]
    assert sorted(message.subject for message in env.assert_delivered()) == sorted(expected)
    assert [subject for subject, in env.sql("SELECT outbox._subject_of(e) FROM outbox.event e ORDER BY id")] == expected
    assert "takes all subjects" in env.run("doctor", code=None).stdout


@pytest.mark.no_c
def test_a_header_is_a_whole_part_and_never_the_first(env):
    for template in ["{header.a}.x", "o.x{header.a}", "o.{header.a}{header.b}", "o.{header.}", "o.{header.a.b}",
                     "o.{header.a b}", "o" + 5 * ".{header.a}", "o.{header.ce-subject}", "o.{header.Nats-Msg-Id}"]:
        with pytest.raises(psycopg.errors.InvalidParameterValue, match=r"subject.*\{header\."):
            env.sql("SELECT outbox.route('order', 'OUTBOX', %s)", [template])
    env.sql("SELECT outbox.route('order', 'OUTBOX', %s)", ["o" + 4 * ".{header.a}"])


def test_markers_and_resends_keep_the_subject_when_the_event_is_skipped_redacted_or_pruned(env):
    env.configure(subject=TEMPLATE)
    ids = [env.emit("order", 1, "a.b", headers={"tenant": tenant, "ce-zone": "e u", "email": "ada@example.com"})
           for tenant in ("acme", "é.", LONG, None)]
    env.sql("SELECT outbox.skip(%s, 'test')", [ids[1]])
    env.drain()
    first = subjects(env)
    assert first[:2] == ["outbox.acme.order.a.b.e%20u", "outbox.%C3%A9%2E.order.a.b.e%20u"] and len(set(first)) == 4

    def assert_same_subjects():
        env.drain()
        assert {(message.number, message.subject) for message in env.messages()} == set(enumerate(first, 1))

    env.sql("SELECT outbox.redact(%s, 'test')", [ids[0]])
    assert "ada@" not in env.one("SELECT e::text FROM outbox.event e WHERE event_id = %s", [ids[0]])
    env.run("replay", "--aggregate-type", "order", "--aggregate-id", "1")
    assert_same_subjects()
    assert len(env.messages()) == 8 and "tenant" not in env.messages()[4].headers
    prune(env)
    verify(env, "--repair", code=None)
    assert_same_subjects()
    assert find(env.messages(), 1, 1).header("ce-type") == "outbox.redacted"
    prune(env)
    env.run(*ERASE)
    env.drain()
    assert sorted(subjects(env)) == sorted(first)
    assert_clean(env)


def test_erase_takes_the_header_itself_from_a_message_of_an_earlier_template(env):
    env.emit("order", 1, "e", headers={"tenant": "acme", "ce-zone": "e u"})
    env.drain()
    prune(env)
    env.configure(subject=TEMPLATE)
    env.run(*ERASE)
    env.drain()
    assert subjects(env) == ["outbox.acme.order.e.e%20u"]


def test_verify_tells_compaction_from_loss_by_the_whole_subject(env):
    env.js.create_stream("OUTBOX", ["outbox.>"], max_msgs_per_subject=1)
    env.configure(subject="outbox.{header.tenant}")
    events = [(9, "z"), (1, "a"), (1, "a"), (2, "b"), (3, "b"), (4, "c"), (4, "d")]
    ids = [(env.emit("order", name, headers={"tenant": tenant}), env.drain())[0] for name, tenant in events]
    assert_clean(env, verified=5)
    env.js.delete_message("OUTBOX", 6)
    assert_names(env, [("missing", ids[5])])


def test_a_tenant_s_consumer_misses_only_its_own_events(env):
    env.configure(subject="outbox.{header.tenant}.{event_type}")
    for tenant in "abb":
        env.emit("order", tenant, headers={"tenant": tenant})
    env.drain()
    env.sql("SELECT outbox.redact(event_id, 'test') FROM outbox.events WHERE aggregate_seq = 2")
    storage.age(env)
    assert env.sql("SELECT outbox._consumer_takes(id, outbox._filter_pattern('{outbox.b.>}'),"
                   " outbox._filter_pattern('{outbox.>}')) FROM outbox.event ORDER BY id") == [
        (False,), (True,), (True,)]


def test_doctor_warns_when_another_source_writes_our_subjects(lab, env):
    def warnings(outbox):
        checks = outbox.run("doctor", "--json", code=None, database_url=outbox.url(outbox.role("publisher"))).json()
        return [each["message"] for each in checks["checks"]
                if (each["check"], each["level"]) == ("subjects", "warning")]

    env.emit()
    env.drain()
    change_source(env, "/renamed")
    assert warnings(env) == []
    staging = lab.env(nats=env.nats)
    [warning] = warnings(staging)
    assert "another source, /outbox/" + env.database in warning
    staging.configure(subject="outbox.staging.{aggregate_type}.{event_type}")
    assert warnings(staging) == []
    staging.emit()
    staging.drain()
    assert staging.database in warnings(env)[0]
