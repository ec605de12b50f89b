"""emit, emit_bytes and INSERT INTO events: what they accept, and how they refuse the rest."""

import datetime
import json
import uuid

import psycopg
import pytest
from psycopg.types.json import Json, Jsonb

from support import Lab

NAMES = ["aggregate_type", "aggregate_id", "event_type"]

# Every way in must enforce the same rules.
WAYS = {
    "text": "SELECT outbox.emit({names}, %(payload)s::text, %(headers)s::jsonb)",
    "json": "SELECT outbox.emit({names}, %(payload)s::json, %(headers)s::jsonb)",
    "jsonb": "SELECT outbox.emit({names}, %(payload)s::jsonb, %(headers)s::jsonb)",
    "bytes": "SELECT outbox.emit_bytes({names}, convert_to(%(payload)s, 'UTF8'), headers => %(headers)s::jsonb)",
    "insert": "INSERT INTO outbox.events (aggregate_type, aggregate_id, event_type, payload, headers)"
              " VALUES ({names}, %(payload)s::json, %(headers)s::jsonb) RETURNING event_id",
}
every_way = pytest.mark.parametrize("way", WAYS)


@pytest.fixture(scope="module")
def outbox(shared_postgres):
    with Lab(lambda: shared_postgres) as lab:
        yield lab.env()


@pytest.fixture
def db(outbox):
    """A transaction that is rolled back, so that these tests can share a database."""
    with outbox.connect() as connection, connection.transaction(force_rollback=True):
        yield connection


def emit(db, way="text", headers=None, **changes):
    values = {"aggregate_type": "order", "aggregate_id": "1", "event_type": "placed", "payload": "{}", **changes,
              "headers": headers if headers is None or isinstance(headers, str) else json.dumps(headers)}
    return db.execute(WAYS[way].format(names=", ".join(f"%({name})s::text" for name in NAMES)), values).fetchone()[0]


def refusal(db, action):
    """(SQLSTATE, everything that the error says)."""
    with pytest.raises(psycopg.Error) as caught, db.transaction():
        action()
    diag = caught.value.diag
    return diag.sqlstate, " ".join(filter(None, [diag.message_primary, diag.message_detail, diag.message_hint]))


def column(db, expression, event_id):
    return db.execute(f"SELECT {expression} FROM outbox.events WHERE event_id = %s", [event_id]).fetchone()[0]


def test_a_new_event_shows_every_documented_column(db):
    [(event_id,)] = db.execute("""SELECT outbox.emit('order', 42, 'placed', '{"total": 19.90}', '{"a": "b"}')""")
    row = db.cursor(row_factory=psycopg.rows.dict_row).execute("SELECT * FROM outbox.events").fetchone()
    expected = {"event_id": event_id, "aggregate_type": "order", "aggregate_id": "42", "aggregate_seq": 1,
                "event_type": "placed", "payload": {"total": 19.9}, "content_type": "application/json",
                "headers": {"a": "b"}, "state": "pending", "sent_at": None, "stream_seq": None, "last_error": None}
    assert {name: row[name] for name in expected} == expected
    assert {"payload_bytes", "stream"} <= row.keys()
    assert event_id.version == 4
    assert abs(row["created_at"] - datetime.datetime.now(datetime.timezone.utc)) < datetime.timedelta(minutes=5)


def test_all_ways_in_share_one_count_per_aggregate(db):
    ids = [emit(db, way) for way in WAYS]
    others = [emit(db, aggregate_id="2"), emit(db, aggregate_type="invoice")]
    assert [column(db, "aggregate_seq", each) for each in ids + others] == [1, 2, 3, 4, 5, 1, 1]
    times = [column(db, "created_at", each) for each in ids]
    assert times == sorted(times) and times[0] < times[-1]


def test_aggregates_whose_names_run_together_count_apart(db):
    pairs = [("ab", "c"), ("a", "bc"), ("a/b", "c"), ("a", "b/c"), ("A", "bc"), ("a", "bc ")]
    assert [column(db, "aggregate_seq", emit(db, aggregate_type=t, aggregate_id=i)) for t, i in pairs] == [1] * 6


def test_an_id_of_any_type_is_its_text(db):
    key = str(uuid.uuid4())
    for literal, text in [("42", "42"), ("'42'", "42"), ("9007199254740993", "9007199254740993"), ("1.50", "1.50"),
                          (f"'{key}'::uuid", key), ("'x'::varchar", "x"), ("7::smallint", "7")]:
        for call in (f"emit('order', {literal}, 'placed', '{{}}')", f"emit_bytes('order', {literal}, 'placed', '')"):
            assert column(db, "aggregate_id", db.execute(f"SELECT outbox.{call}").fetchone()[0]) == text


@pytest.mark.parametrize("payload, stored", [('{"b":1,  "a":2}', '{"b":1,  "a":2}'), (None, None),
                                             (Json({"b": 1, "a": 2}), '{"b": 1, "a": 2}'),
                                             (Jsonb({"b": 1, "a": 2}), '{"a": 2, "b": 1}')])
def test_a_driver_s_parameters_need_no_casts(db, payload, stored):
    for aggregate_id in (42, "x", uuid.uuid4()):
        [(event_id,)] = db.execute("SELECT outbox.emit(%s, %s, %s, %s, %s, %s)",
                                   ["order", aggregate_id, "placed", payload, '{"a": 1}', None])
        assert column(db, "payload::text", event_id) == stored


def test_arguments_can_be_named(db):
    common = "aggregate_type => 'o', aggregate_id => 1, event_type => 'e', headers => '{\"a\": \"b\"}'"
    [(first, second)] = db.execute(
        f"SELECT outbox.emit({common}, payload => '[]', idempotency_key => 'k'),"
        f" outbox.emit_bytes({common}, payload => '\\x00ff', content_type => 'a/b', idempotency_key => 'l')")
    assert column(db, "payload::text", first) == "[]"
    assert column(db, "ARRAY[payload::text, payload_bytes::text, content_type]", second) == [None, "\\x00ff", "a/b"]


@every_way
def test_names_are_any_text_of_1_to_255_bytes(db, way):
    for name in NAMES:
        for value in ["Billing::Invoice", "a b.c", "é", "*", ">", "'; --", "\\", "😀", "x" * 255, "é" * 127 + "x"]:
            assert column(db, name, emit(db, way, **{name: value})) == value


@every_way
def test_a_bad_name_is_refused_by_argument(db, way):
    for name in NAMES:
        for value in [None, "", "x" * 256, "é" * 128, "a\nb", "a\r", "\ta", "\x01", "\x1f", "\x7f", "\x85", "a\n"]:
            code, message = refusal(db, lambda: emit(db, way, **{name: value}))
            assert code == "22023" and name in message, (name, value, message)
            assert "255" in message or len(value or "") < 100, message


@every_way
def test_only_an_event_type_may_not_have_an_empty_part(db, way):
    for value in [".", ".a", "a.", "a..b"]:
        code, message = refusal(db, lambda: emit(db, way, event_type=value))
        assert code == "22023" and "event_type" in message, (value, message)
        assert column(db, "aggregate_seq", emit(db, way, aggregate_type=value, aggregate_id=value)) == 1


@pytest.mark.parametrize("way", ["text", "json", "jsonb", "insert"])
def test_a_payload_must_be_json(db, way):
    for payload in ["", "hello", "{", "{'a': 1}", '{"a": 1} x', "NaN"]:
        assert refusal(db, lambda: emit(db, way, payload=payload))[0] == "22P02", payload
    for payload in ["null", "1", '"text"', "[]", None]:
        assert column(db, "payload::text", emit(db, way, payload=payload)) == payload


def test_a_content_type_cannot_break_its_header(db):
    assert column(db, "content_type", emit(db, "bytes")) == "application/octet-stream"
    for value in ["", "a/b\r\nx: y", "x" * 5000]:
        code, message = refusal(db, lambda: db.execute("SELECT outbox.emit_bytes('o', 1, 'e', '', %s)", [value]))
        assert code == "22023" and "content_type" in message, (value, message)


@every_way
def test_bad_headers_are_refused(db, way):
    own = ["ce-id", "CE-ID", "ce-specversion", "ce-source", "ce-type", "ce-time", "ce-datacontenttype", "ce-subject",
           "ce-aggregatetype", "ce-aggregateseq", "ce-epoch", "ce-generation", "ce-predecessor", "ce-txid"]
    names = ["", "a b", "a:b", "é", "a\r\nb", "a\n", "(a)", "a/b", "Nats-Msg-Id", "nats-rollup", "x-Nats-Msg-Id", *own,
             "KV-Operation", "Status", "Description", "ce-tenant-id", "CE-a_b", "ce-", "ce-data", "ce-data_base64"]
    values = [{}, {"b": 1}, [], [1], "a\r\nb: c", "a\n", "\t", "\x7f", "Nats-Msg-Id", "a Nats-Stream-Source"]
    for headers in ["[]", '"a"', "1", "true", {"Content-Type": "application/cloudevents+json"},
                    *({name: "v"} for name in names), *({"a": value} for value in values)]:
        code, message = refusal(db, lambda: emit(db, way, headers=headers))
        assert code == "22023" and "header" in message, (headers, message)


@every_way
def test_headers_are_bounded(db, way):
    for headers in [{}, {f"h{n}": n for n in range(64)}, {"a": "x" * 8000}, {"!#$%&'*+-.^_`|~09Az": "v"}]:
        assert (column(db, "headers", emit(db, way, headers=headers)) or {}).keys() == headers.keys()
    for headers, limits in [({f"h{n}": n for n in range(65)}, ["64"]), ({"a": "x" * 8193}, ["8192", "8 KiB"]),
                            ({"a": "é" * 4100}, ["8192", "8 KiB"])]:
        code, message = refusal(db, lambda: emit(db, way, headers=headers))
        assert code in ("22023", "54000") and "header" in message and any(x in message for x in limits), message


@every_way
def test_payload_and_headers_together_are_bounded(db, way):
    def of_size(size, letter="x"):
        return '"' + letter * ((size - 2) // len(letter.encode())) + '"'

    emit(db, way, payload=of_size(1_000_000))
    for payload, headers in [(of_size(1_000_001), None), (of_size(1_000_002, "é"), None),
                             (of_size(999_990), {"a": "x" * 20})]:
        code, message = refusal(db, lambda: emit(db, way, payload=payload, headers=headers))
        assert code == "54000" and "max_event_bytes" in message and "1000000" in message, message

    db.execute("SELECT outbox.configure('max_event_bytes', '2000')")
    assert refusal(db, lambda: emit(db, way, payload=of_size(2001)))[0] == "54000"
    assert column(db, "aggregate_seq", emit(db, way, payload=of_size(2000))) == 2


def test_an_insert_keeps_its_id_and_returns_its_number(db):
    given = uuid.uuid4()
    insert = ("INSERT INTO outbox.events (event_id, aggregate_type, aggregate_id, event_type, payload)"
              " VALUES (%s, 'order', '1', 'placed', %s) RETURNING event_id, aggregate_seq")
    emit(db)
    assert db.execute(insert, [given, "{}"]).fetchall() == [(given, 2)]
    assert refusal(db, lambda: db.execute(insert, [given, "[]"]))[0] == "23505"


def test_rows_of_one_insert_or_copy_are_numbered_in_order(db):
    columns = "outbox.events (aggregate_type, aggregate_id, event_type, payload)"
    inserted = db.execute(f"INSERT INTO {columns} SELECT 'o', '1', 'e', to_json(n) FROM generate_series(1, 3) n")
    assert inserted.rowcount == 3
    with db.cursor().copy(f"COPY {columns} FROM STDIN") as copy:
        copy.write("o\t1\te\t4\no\t1\te\t5\n")
    assert db.execute("SELECT aggregate_seq, payload FROM outbox.events ORDER BY 1").fetchall() == [
        (n, n) for n in range(1, 6)]


def test_an_insert_cannot_set_what_the_outbox_decides(db):
    for name, value in [("aggregate_seq", "5"), ("state", "'sent'"), ("stream_seq", "1"), ("payload_bytes", "'x'"),
                        ("redacted_at", "now()")]:
        code, message = refusal(db, lambda: db.execute(
            f"INSERT INTO outbox.events (aggregate_type, aggregate_id, event_type, {name})"
            f" VALUES ('o', '1', 'e', {value})"))
        assert code == "22023" and name in message, message


def test_events_cannot_be_rewritten_through_the_view(db):
    emit(db)
    for statement in ["UPDATE outbox.events SET aggregate_seq = 9", "DELETE FROM outbox.events"]:
        refusal(db, lambda: db.execute(statement))
    assert db.execute("SELECT aggregate_seq FROM outbox.events").fetchall() == [(1,)]


def test_a_repeated_key_returns_the_first_event_and_uses_no_number(outbox, db):
    first = outbox.emit(payload="[1]", headers={"a": "b"}, key="k", conn=db)
    outbox.emit(conn=db)
    assert outbox.emit(payload="[1]", headers={"a": "b"}, key="k", conn=db) == first
    assert column(db, "aggregate_seq", outbox.emit(conn=db)) == 3
    elsewhere = [outbox.emit("order", 2, key="k", conn=db), outbox.emit("invoice", 1, key="k", conn=db)]
    assert len({first, *elsewhere}) == 3


def test_a_repeated_key_with_other_content_is_refused(outbox, db):
    outbox.emit(key="k", conn=db)
    for change in [{"payload": "[]"}, {"payload": None}, {"event_type": "other"}]:
        code, message = refusal(db, lambda: outbox.emit(key="k", conn=db, **change))
        assert code == "23505" and "idempotency_key" in message, (change, message)

    call = "SELECT outbox.emit_bytes('o', 1, 'e', %s, %s, idempotency_key => 'k')"
    assert db.execute(call, [b"\0", "a/b"]).fetchall() == db.execute(call, [b"\0", "a/b"]).fetchall()
    for other in [[b"\1", "a/b"], [b"\0", "a/c"]]:
        assert refusal(db, lambda: db.execute(call, other))[0] == "23505"


def test_a_key_is_bounded(outbox, db):
    for key in ["", uuid.uuid4().hex * 1000]:
        code, message = refusal(db, lambda: outbox.emit(key=key, conn=db))
        assert code == "22023" and "idempotency_key" in message, message


def test_emit_ignores_the_caller_s_search_path(db):
    db.execute("""
        CREATE SCHEMA own;
        CREATE FUNCTION own.gen_random_uuid() RETURNS uuid LANGUAGE sql AS 'SELECT NULL::uuid';
        CREATE FUNCTION own.octet_length(text) RETURNS int LANGUAGE sql AS 'SELECT 0';
        SET LOCAL search_path = own, pg_catalog""")
    assert [column(db, "aggregate_seq", emit(db, way)) for way in WAYS] == [1, 2, 3, 4, 5]
