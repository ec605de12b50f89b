"""Running verify, and planting damage in a real stream."""

from typing import Any, Iterable, Optional

from .env import Env
from .nats_client import Message

SECOND = 1_000_000_000
Finding = tuple[str, str]


def verify(env: Env, *args: Any, code: int = 0, **options: Any) -> dict[str, Any]:
    return env.run("verify", "--json", *args, code=code, **options).json()


def named(report: dict[str, Any]) -> list[Finding]:
    """The findings as sorted (kind, event_id)."""
    return sorted((finding["kind"], finding["event_id"]) for finding in report["findings"])


def nonzero(counts: dict[str, int]) -> dict[str, int]:
    return {name: count for name, count in counts.items() if count}


def assert_clean(env: Env, *args: Any, verified: Optional[int] = None, **options: Any) -> dict[str, Any]:
    report = verify(env, *args, **options)
    assert (report["ok"], report["result"], report["findings"], nonzero(report["damage"])) == (True, "verified", [], {})
    assert verified is None or report["verified"] == verified, report
    return report


def assert_names(env: Env, expected: Iterable[Finding], *args: Any) -> dict[str, Any]:
    report = verify(env, *args, code=1)
    assert named(report) == sorted(expected), report
    assert sum(report["damage"].values()) == len(report["findings"])
    assert (report["ok"], report["result"]) == (False, "damaged")
    return report


def find(messages: Iterable[Message], aggregate_id: Any, number: int) -> Message:
    return next(m for m in messages if m.aggregate[1] == str(aggregate_id) and m.number == number)


def numbers(messages: Iterable[Message], aggregate_id: Any) -> list[int]:
    return [m.number for m in messages if m.aggregate[1] == str(aggregate_id)]


def changed(message: Message, data: Optional[bytes] = None, **headers: Optional[str]) -> Message:
    """A copy with another body or headers: ce_type stands for ce-type, and None removes one."""
    copy = Message(message.subject, "", b"", message.data if data is None else data)
    merged = {**message.headers, **{name.replace("_", "-"): value for name, value in headers.items()}}
    copy.headers = {name: value for name, value in merged.items() if value is not None}
    return copy


def plant(env: Env, message: Message) -> int:
    """Store a message past the duplicate window, and return its sequence."""
    return env.js.js_publish(message.subject, message.data, changed(message, Nats_Msg_Id=None).headers)["seq"]


def rebuild(env: Env, messages: Iterable[Message], stream: str = "OUTBOX") -> None:
    """Replace the stream with one that holds these messages."""
    config = env.js.stream_info(stream)["config"]
    env.js.delete_stream(stream)
    env.js.api(f"STREAM.CREATE.{stream}", config)
    for message in messages:
        if env.js.js_publish(message.subject, message.data, message.headers).get("duplicate"):
            plant(env, message)


def change_source(env: Env, source: str) -> None:
    """As release 0.1.0 let an operator do after the first event."""
    env.sql("SELECT outbox._write_journal('configure', NULL, jsonb_build_object('name', 'source', 'to', %s::text,"
            " 'from', outbox._get_setting('source'))), outbox._raise_revision()", [source])
    env.sql("UPDATE outbox.setting SET value = %s WHERE name = 'source'", [source])


def compact(env: Env, subject: str = "outbox.{aggregate_type}.{aggregate_id}", kept: int = 1) -> None:
    env.js.create_stream(max_msgs_per_subject=kept)
    env.configure(subject=subject)


def replay_after_compaction(env: Env) -> None:
    """Leaves four messages and two holes, one of them before the successor of an event that came again later."""
    compact(env, "outbox.{event_type}", kept=2)
    for aggregate_id, event_type in (1, "placed"), (1, "paid"), (2, "placed"), (3, "placed"):
        env.emit("order", aggregate_id, event_type)
        env.drain()
    env.run("replay", "--aggregate-type", "order", "--aggregate-id", 1)
    env.drain()
    assert numbers(env.messages(), 1) == [2, 1, 2]
