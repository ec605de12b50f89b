"""outbox.accept and outbox.seek: each event once and in order."""

import json
import uuid
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from support import wait_until

pytestmark = pytest.mark.no_c


def headers(number, epoch=1, subject="A", source="/outbox/shop/1"):
    return {"ce-id": str(uuid.uuid5(uuid.NAMESPACE_OID, f"{source} {subject} {epoch} {number}")), "ce-source": source,
            "ce-aggregatetype": "order", "ce-subject": subject, "ce-aggregateseq": str(number), "ce-epoch": str(epoch)}


def accept(env, given, consumer="c", allow_gaps=False, cast="jsonb", **options):
    return env.one(f"SELECT outbox.accept(%s, %s::{cast}, %s)", [consumer, json.dumps(given), allow_gaps], **options)


def answers(env, *messages, **options):
    """The first letter of each answer, for numbers or (number, epoch)."""
    return "".join(accept(env, headers(*m) if isinstance(m, tuple) else headers(m), **options)[0] for m in messages)


def test_each_event_applies_once_and_in_order(env):
    conn = env.connect(env.role("consumer"), autocommit=True)
    assert answers(env, 2, 1, 1, 3, 2, 3, 1, conn=conn) == "gadgaad"
    assert answers(env, 3, 1, consumer="rebuild", conn=conn) == "ga"
    assert accept(env, headers(1, subject="B")) == accept(env, headers(1, source="/other")) == "apply"
    assert env.sql("SELECT aggregate_id, epoch, aggregate_seq FROM outbox.accepted"
                   " WHERE consumer = 'c' AND source <> '/other' ORDER BY 1", conn=conn) == [("A", 1, 3), ("B", 1, 1)]
    assert env.one("SELECT outbox.forget('rebuild')", conn=conn) == 1
    assert answers(env, 1, consumer="rebuild") + answers(env, 1) == "ad"
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        answers(env, 4, conn=env.connect(env.role("writer")))


def test_filters_and_late_starters(env):
    assert answers(env, 5, 9, 7, 9, 10, allow_gaps=True) == "aadda"

    def seek(number):
        return env.one("SELECT outbox.seek('late', %s)", [json.dumps(headers(number))])

    assert (answers(env, 5, consumer="late"), seek(5), seek(5), seek(2)) == ("g", 4, 0, 0)
    assert answers(env, 4, 5, 7, consumer="late") == "dag"
    assert env.one("SELECT outbox.seek('late', '/outbox/shop/1', 'order', 'A', 2, 1)") == -3
    assert answers(env, 2, 3, consumer="late") == "da"


def test_a_new_epoch_may_repeat_numbers_but_not_skip_them(env):
    assert answers(env, 1, 2, 3, (2, 2), (2, 2), 3, 4, (3, 2), (5, 3), (4, 3)) == "aaaaddsaga"
    assert accept(env, {**headers(4, 3), "ce-epoch": "4"}) == "duplicate", "the same event, sent in two epochs"
    assert answers(env, (5, 4)) == "a"


def test_a_new_epoch_does_not_bury_the_events_that_it_overtook(env):
    """If 4 applied at once, 2 and 3 would be duplicates without ever having been applied."""
    assert answers(env, 1, (4, 2), 2, 3, (4, 2)) == "agaaa"


@pytest.mark.parametrize("end, second", [("commit", "duplicate"), ("rollback", "apply")])
def test_two_workers_with_one_message(env, end, second):
    for number in (1, 2):
        first = env.connect()
        assert accept(env, headers(number), conn=first) == "apply"
        with ThreadPoolExecutor() as pool:
            answer = pool.submit(accept, env, headers(number), conn=env.connect(autocommit=True))
            wait_until(lambda: env.one("SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
                                       " AND datname = current_database()"), "the second to wait")
            getattr(first, end)()
            assert answer.result() == second


def test_headers_in_the_shapes_that_clients_give(env):
    shapes = [
        lambda h: {name.title(): [value] for name, value in h.items()},
        lambda h: {name.upper(): int(value) if value.isdigit() else f" {value}" for name, value in h.items()},
        lambda h: [[name, value] for name, value in h.items()],
        lambda h: [[name, [value, "other"]] for name, value in h.items()],
        lambda h: [{"name": name, "value": value} for name, value in h.items()],
        lambda h: [{"key": name, "value": [value]} for name, value in h.items()],
        lambda h: {name: value for name, value in h.items() if name != "ce-id"},
        json.dumps,
    ]
    for number, shape in enumerate(shapes, 1):
        assert accept(env, shape(headers(number)), cast=("jsonb", "json", "varchar")[number % 3]) == "apply"


@pytest.mark.parametrize("encoding", ["UTF8", "LATIN1"])
def test_names_are_decoded_in_any_database_encoding(lab, encoding):
    env = lab.env(encoding=encoding)
    spellings = ["%C3%A9%20100%25", "%c3%a9 100%", "é 100%"]
    assert [accept(env, headers(n, subject=s)) for n, s in enumerate(spellings, 1)] == ["apply"] * 3
    assert env.sql("SELECT aggregate_id, aggregate_seq FROM outbox.accepted") == [("é 100%", 3)]
    assert accept(env, headers(1, subject="%E6%97%A5%5C")) == "apply"


def test_bad_headers_are_named(env):
    cases = [(None, "object or array"), ({}, "ce-source"), ([1], "ce-source"), ("text", "object or array")]
    cases += [({**headers(1), name: value}, name) for name, value in [
        ("ce-subject", ""), ("ce-subject", "x" * 256), ("ce-aggregatetype", None), ("ce-aggregateseq", "0"),
        ("ce-aggregateseq", "1.5"), ("ce-aggregateseq", "9" * 19), ("ce-epoch", []), ("ce-id", "7")]]
    for given, named in cases:
        with pytest.raises(psycopg.errors.InvalidParameterValue, match=named):
            accept(env, given)
    with pytest.raises(psycopg.errors.CharacterNotInRepertoire):
        accept(env, headers(1, subject="%FF"))
    assert env.one("SELECT count(*) FROM outbox.acceptance") == 0


def test_real_messages_with_odd_names_and_a_marker_leave_no_gap(env):
    names = ["a b", "100%", "%41", "A", '"é"', "Nats-x"]
    for name in names:
        ids = [env.emit("Billing::Invoice", name) for _ in range(3)]
    env.sql("SELECT outbox.skip(%s, 'test')", [ids[1]])
    env.drain()
    assert [accept(env, dict(m.headers)) for m in env.messages()] == ["apply"] * 18
    assert dict(env.sql("SELECT aggregate_id, aggregate_seq FROM outbox.accepted")) == dict.fromkeys(names, 3)


def test_the_new_sixth_event_applies_after_the_database_went_back(lab):
    env, reader = lab.env(pg=lab.postgres()), lab.env()
    env.emit_many(5)
    env.drain()
    copy = env.pg.cold_copy()
    env.emit_many(4)
    env.drain()
    env.pg.put_back(copy)
    new_sixth = env.emit("order", 1)
    env.drain()
    messages = env.messages()
    assert [m.number for m in messages] == [*range(1, 10), 6] and messages[-1].event_id == new_sixth
    assert [accept(reader, dict(m.headers)) for m in messages * 2] == ["apply"] * 10 + ["duplicate"] * 10
