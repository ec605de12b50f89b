"""`outboxd tail`."""

import base64
import json
import random
import shlex

from support.system import run


def publish(env, count):
    env.emit_many(count)
    env.drain()


def numbers(env, *arguments, **options):
    return [line["aggregate_seq"] for line in env.run("tail", "--no-follow", *arguments, **options).json_lines()]


def test_a_line_holds_the_decoded_event_and_its_exact_payload(env):
    payload = '{"z":9007199254740993,\n"p":1.10}'
    event_id = env.emit("Billing::Invoice", 'é "1" 100%', "line.added", payload, {"traceparent": "a%20b"})
    env.drain()
    result = env.run("tail", "--no-follow")
    [line], [message] = result.json_lines(), env.messages()
    assert line.items() >= {
        "stream": "OUTBOX", "stream_seq": 1, "subject": message.subject, "event_id": event_id,
        "aggregate_type": "Billing::Invoice", "aggregate_id": 'é "1" 100%', "aggregate_seq": 1,
        "event_type": "line.added", "created_at": message.headers["ce-time"], "source": message.header("ce-source"),
        "epoch": 1, "content_type": "application/json", "headers": {"traceparent": "a%20b"}}.items()
    assert payload.replace("\n", " ") in result.stdout


def test_binary_empty_and_foreign_messages_stay_valid_json_lines(env):
    env.sql("SELECT outbox.emit_bytes('order', 1, 'e', '\\x00ff0a')")
    env.emit(payload=None)
    env.drain()
    env.js.js_publish("outbox.foreign", b"\xff\n")
    env.js.js_publish("outbox.foreign", b'{"a":', {"ce-datacontenttype": "application/json", "ce-subject": "%ff%",
                                                   "ce-aggregateseq": "many"})
    lines = env.run("tail", "--no-follow").json_lines()
    assert lines.pop(1)["payload"] is None
    assert [base64.b64decode(line["payload_base64"]) for line in lines] == [b"\0\xff\n", b"\xff\n", b'{"a":']


def test_only_strict_json_is_copied_into_a_line(env):
    loose = [b"\xef\xbb\xbf{}", b"[01]", b"[-01]", b"[1.]", b"[1.e2]", b"[-.5]", rb'"\u12zz"', b'"a\nb"', b'"a\tb"',
             b"[\x0b1]"]
    strict = [b"0", b"[-0.5e-01,\t10,\r\n100E+2, 1e00]", rb'{"01 \" 1.": "\\u12zz\\", "\u00e9": [true, false, null]}']
    for payload in loose + strict:
        env.sql("SELECT outbox.emit_bytes('order', 1, 'e', %s, 'application/json')", [payload])
    env.drain()
    lines = env.run("tail", "--all", "--no-follow").json_lines()
    assert [base64.b64decode(line["payload_base64"]) for line in lines[:len(loose)]] == loose
    assert [line["payload"] for line in lines[len(loose):]] == [json.loads(payload) for payload in strict]


def test_all_that_emit_takes_for_json_comes_out_as_it_went_in(env):
    payloads = [r'{"s":"\ud83d"}', r'"\ude00\ud83dx"', r'{"\u0000": 1, "\u0000": 2}', "9" * 400, f"[0.{'1' * 99}e-9]",
                "[" * 1000 + "]" * 1000, json.dumps("é" * 100000, ensure_ascii=False), ' "\x7f" ']
    name = "right\u202eleft"
    for payload in payloads:
        env.emit("order", name, payload=payload)
    env.sql("SELECT outbox.emit_bytes('order', %s, 'e', '[1]', 'Application/LD+JSON; charset=utf-8')", [name])
    env.drain()
    env.js.js_publish("outbox.foreign", b"[2]")
    env.js.js_publish("outbox.foreign", b"[" * 1001 + b"]" * 1001)
    *lines, deep = env.run("tail", "--all", "--no-follow").stdout.splitlines()
    assert [line.partition('"payload":')[2][:-1] for line in lines] == [*payloads, "[1]", "[2]"]
    assert json.loads(lines[0])["aggregate_id"] == name and "payload_base64" in json.loads(deep)


def test_a_mutated_payload_is_copied_exactly_if_a_strict_parser_takes_it(env):
    chance, payloads = random.Random(1), []
    alphabet = b'01.-+eE"\\uz,:[]{} \t\n\x0b'
    for _ in range(2000):
        payload = bytearray(rb'{"a\"": [0, -1.5e+10, 20, true, null], "\u0041\\": "x \ud83d01", "": {}}')
        for _ in range(chance.randint(1, 2)):
            at = chance.randrange(len(payload))
            payload[at:at + chance.randint(0, 1)] = chance.choices(alphabet, k=chance.randint(0, 1))
        payloads.append(bytes(payload))
    env.sql("SELECT outbox.emit_bytes('order', 1, 'e', p, 'application/json') FROM unnest(%s::bytea[]) p", [payloads])
    env.drain()
    lines = env.run("tail", "--all", "--no-follow").json_lines()
    assert len(lines) == len(payloads) and 0 < sum("payload" in line for line in lines) < len(lines)
    for payload, line in zip(payloads, lines):
        try:
            expected = {"payload": json.loads(payload)}
        except ValueError:
            expected = {"payload_base64": base64.b64encode(payload).decode()}
        assert {name: value for name, value in line.items() if name.startswith("payload")} == expected, payload


def test_where_it_starts_and_stops(lab, env):
    publish(env, 25)
    env.emit(event_type="closed")
    env.drain()
    assert numbers(env) == list(range(17, 27))
    assert numbers(env, "--all") == list(range(1, 27))
    assert numbers(env, "--from", 5, "--limit", 3) == [5, 6, 7]
    assert numbers(env, "--from", 100) == []
    assert numbers(env, "--all", "--subject", "outbox.*.closed") == [26]
    assert numbers(env, "--all", "--subject", "outbox.nothing.>") == []
    assert len(numbers(env, "--stream", "OUTBOX", database_url=lab.outboxd().database_url)) == 10
    env.js.delete_message("OUTBOX", 26)
    assert numbers(env, "--from", 24) == [24, 25]
    env.js.purge_stream()
    assert numbers(env, "--all") == []


def test_it_follows_the_stream(env):
    publish(env, 1)
    tail = env.spawn("tail")
    env.start()
    tail.wait_for(lambda: tail.stdout().count("\n") == 1, "the first line")
    event_id = env.emit()
    tail.wait_for(lambda: event_id in tail.stdout(), "the new event")


def test_it_waits_for_a_stream_that_is_still_to_be_made(env):
    tail = env.spawn("tail", "--limit", 30)
    tail.wait_log("waiting for stream OUTBOX")
    publish(env, 30)
    assert tail.wait() == 0 and tail.stdout().count("\n") == 30


def test_without_a_database_it_points_to_the_stream_flag(lab):
    assert "--stream" in lab.outboxd().run("tail", code=3).stderr


def test_a_closed_pipe_ends_it_quietly(env):
    env.emit_many(2000, aggregates=100)
    env.drain()
    done = run(["bash", "-o", "pipefail", "-c", f"{shlex.quote(str(env.outboxd.binary))} tail --all | head -n 1"],
               env=env.outboxd.variables())
    assert (done.stdout.count("\n"), done.stderr) == (1, "")


def test_it_names_a_missing_stream_and_takes_nothing_from_a_work_queue(env):
    assert "OUTBOX" in env.run("tail", "--no-follow", code=3).stderr
    env.js.create_stream(retention="workqueue")
    env.js.js_publish("outbox.x", b"1")
    assert "work-queue" in env.run("tail", "--no-follow", code=3).stderr
    assert env.js.count() == 1
