"""What a consumer receives: subject, headers and body."""

import datetime
import re
from urllib.parse import unquote

import psycopg
import pytest

NAMES = ["a.b", "a b", "a_b", "a-b", "a%2Eb", "a%20b", "*", ">", "$JS.API", "é", "e\u0301", "100%", "😀", '"q"', "a\\b",
         " lead", "trail ", "Nats-Msg-Id", "{event_type}", "a:b", "'", "%s%n", "é" * 127]


def encode(text, keep):
    return "".join(chr(byte) if keep(byte) else f"%{byte:02X}" for byte in text.encode())


def subject_token(text, also=""):
    return encode(text, lambda byte: byte < 128 and (chr(byte).isalnum() or chr(byte) in "_-" + also))


def header_value(text):
    return encode(text, lambda byte: 32 < byte < 127 and chr(byte) not in '"%').replace("Nats-", "Nats%2D")


def test_a_message_is_a_binary_cloudevent(env):
    env.sql(f"ALTER DATABASE {env.database} SET timezone = 'Asia/Kolkata'")
    env.sql(f"ALTER DATABASE {env.database} SET datestyle = 'German'")
    event_id = env.emit("order", 42, "placed", '{"total": 19.90}')
    env.drain()
    [message] = env.messages()
    time, source = message.headers.pop("ce-time"), message.headers.pop("ce-source")
    assert re.fullmatch("[0-9a-f]{16}", message.headers.pop("ce-txid"))
    assert (message.subject, message.data) == ("outbox.order.placed", b'{"total": 19.90}')
    assert message.headers == {
        "Nats-Msg-Id": event_id, "ce-id": event_id, "ce-specversion": "1.0", "ce-type": "placed",
        "ce-datacontenttype": "application/json", "ce-aggregatetype": "order", "ce-subject": "42",
        "ce-aggregateseq": "1", "ce-txsize": "1", "ce-epoch": "1"}
    assert re.fullmatch(rf"/outbox/{env.database}/[\w-]+", source)
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z", time)
    assert env.sql("SELECT created_at, state::text, sent_at >= created_at, stream, stream_seq, last_error"
                   " FROM outbox.events") == [(datetime.datetime.fromisoformat(time), "sent", True, "OUTBOX", 1, None)]


def test_payloads_go_out_byte_for_byte(env):
    texts = ['{"z":9007199254740993,"p":1.10,"a":null}', "[" * 2000 + "]" * 2000, ' {\r\n\t"a" : 1, "a" : 2}\r\n',
             '"\\u0000 \\u00e9 é 😀 \\\\"', "1e400", '"' + "x" * 900_000 + '"', None]
    bodies = []
    for text in texts:
        env.sql("SELECT outbox.emit('o', 1, 'e', %s::text)", [text])
        env.sql("SELECT outbox.emit('o', 1, 'e', %s::json)", [text])
        env.sql("INSERT INTO outbox.events (aggregate_type, aggregate_id, event_type, payload)"
                " VALUES ('o', '1', 'e', %s)", [text])
        bodies += [(text or "").encode()] * 3
    env.sql("SELECT outbox.emit('o', 1, 'e', %s::jsonb)", [texts[0]])
    bodies.append(b'{"a": null, "p": 1.10, "z": 9007199254740993}')
    env.drain()
    assert [message.data for message in env.assert_delivered()] == bodies


def test_binary_payloads_keep_their_bytes_and_content_type(env):
    env.sql(f"ALTER DATABASE {env.database} SET bytea_output = 'escape'")
    cases = [(bytes(range(256)), "application/x-protobuf"), (b"\r\nPUB x 0\r\n\r\n", 'text/plain; charset="utf-8"'),
             (b"", "a/b"), (None, "a/b"), (b"\xff", "application/json")]
    for case in cases:
        env.sql("SELECT outbox.emit_bytes('o', 1, 'e', %s, %s)", case)
    env.drain()
    assert [(m.data, m.header("ce-datacontenttype")) for m in env.assert_delivered()] == [
        (body or b"", content_type) for body, content_type in cases]
    assert env.one("SELECT count(payload) FROM outbox.events WHERE content_type <> 'application/json'") == 0


def test_own_headers_pass_through(env):
    passed = {"traceparent": "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01", "tracestate": "a=b, c=d%20",
              "X-Mixed-Case": 'a "b": 100% é', **{f"h{n}": "x" * 100 for n in range(50)}}
    env.emit(headers={**passed, "whole": 9007199254740993, "yes": True, "nothing": None})
    env.emit(headers='{"price": 1.10, "empty": ""}')
    env.drain()
    first, second = ({name: value for name, value in message.headers.items() if not name.startswith(("ce-", "Nats-"))}
                     for message in env.assert_delivered())
    assert first == {**passed, "whole": "9007199254740993", "yes": "true"}
    assert second == {"price": "1.10"}, "a blank value is dropped like a null"


def test_names_are_encoded_without_collision_under_the_prefix(env):
    env.configure(subject="outbox.{aggregate_type}.{aggregate_id}.{event_type}")
    names = {env.emit(name, name, name): name for name in NAMES}
    env.drain()
    messages = env.assert_delivered()
    for message in messages:
        name = names[message.event_id]
        assert message.subject == f"outbox.{subject_token(name)}.{subject_token(name)}.{subject_token(name, '.')}"
        assert [message.headers[header] for header in ("ce-aggregatetype", "ce-subject", "ce-type")] == (
            [header_value(name)] * 3)
        assert message.raw_headers.count(b"Nats-") == 1
    assert len({message.subject for message in messages}) == len(NAMES)


def test_two_databases_of_one_name_can_share_a_stream(lab, env):
    twin = lab.env(pg=lab.postgres(), nats=env.nats, database=env.database)
    ids = [outbox.emit("order", 1) for outbox in (env, twin)]
    env.drain()
    twin.drain()
    ids.append(env.emit("order", 1))
    env.drain()
    first, other, second = env.messages()
    assert [(m.event_id, m.number, m.headers["ce-epoch"]) for m in (first, other, second)] == list(
        zip(ids, [1, 1, 2], "111"))
    assert first.headers["ce-source"] == second.headers["ce-source"] != other.headers["ce-source"]


@pytest.mark.parametrize("encoding, word", [("LATIN1", "Ärgerñÿ"), ("SQL_ASCII", "é日本"), ("EUC_JP", "注文"),
                                            ("WIN1251", "заказ")])
def test_any_server_encoding_goes_out_as_utf8(lab, encoding, word):
    env = lab.env(encoding=encoding)
    payload = f'{{"{word}":"{word}"}}'
    env.emit(word, word, word, payload, headers=f'{{"note": "{word}"}}', key=word)
    env.sql("SELECT outbox.emit(%s, %s, %s, %s::jsonb)", [word, word, word, f'"{word}"'])
    env.drain()
    first, second = env.assert_delivered()
    assert (first.data, second.data) == (payload.encode(), f'"{word}"'.encode())
    assert unquote(first.subject) == f"outbox.{word}.{word}"
    assert (first.aggregate, first.header("ce-type"), first.headers["note"]) == ((word, word), word, word)
    assert env.one("SELECT payload::text FROM outbox.events WHERE aggregate_seq = 1") == payload


def test_limits_count_the_bytes_that_are_sent(lab):
    env = lab.env(encoding="LATIN1")
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="aggregate_id"):
        env.emit(aggregate_id="é" * 128)
    with pytest.raises(psycopg.errors.ProgramLimitExceeded):
        env.emit(payload='"' + "é" * 500_000 + '"')


def test_bytes_that_are_not_utf8_fail_in_the_caller(lab):
    env = lab.env(encoding="SQL_ASCII")
    bad = "convert_from('\\xe9', 'SQL_ASCII')"
    for arguments in [f"{bad}, 1, 'e', '1'", f"'o', {bad}, 'e', '1'", f"'o', 1, {bad}, '1'",
                      f"'o', 1, 'e', '\"' || {bad} || '\"'", f"'o', 1, 'e', '1', jsonb_build_object('a', {bad})"]:
        with pytest.raises(psycopg.DataError):
            env.sql(f"SELECT outbox.emit({arguments})")
    assert env.states() == {}
