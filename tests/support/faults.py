"""Faults and observations that the tests of the promises share."""

import contextlib
import secrets
import threading
from typing import Any, Callable, Iterator, Optional, Sequence

from .env import Env
from .lab import Lab
from .nats_client import Message
from .outboxd import Publisher
from .proxy import TO_SERVER, nats_frames
from .system import wait_until

SECOND = 10**9  # JetStream's durations are in nanoseconds
PROBE = b"NATS/1.0\r\nNats-Expected-Stream:"  # how a message begins that only asks which stream takes a subject


class Wire:
    """A proxy in front of nats-server that tells events and their acknowledgements from the rest.

    Pings and API requests pass, so the publisher sees a healthy connection. `sent` lists the events that the publisher
    wrote, without payloads. `passes(message)` says whether one reaches the server, and `answer(body)` returns the
    acknowledgement to pass on, or None."""

    def __init__(self, lab: Lab, port: int) -> None:
        self.sent: list[Message] = []
        self.requests: list[str] = []
        self.resume()
        self.proxy = lab.proxy(port, hook=self._inspect, framing=nats_frames)
        self.url = f"nats://127.0.0.1:{self.proxy.port}"

    def resume(self) -> None:
        self.passes: Callable[[Message], bool] = lambda message: True
        self.answer: Callable[[bytes], Optional[bytes]] = lambda body: body

    def swallow_acknowledgements(self) -> None:
        self.answer = lambda body: None

    def copies(self, event_id: str) -> int:
        return sum(message.event_id == event_id for message in list(self.sent))

    def _inspect(self, direction: str, frame: bytes) -> Optional[bytes]:
        line, _, rest = frame.partition(b"\r\n")
        words = line.decode().split()
        if direction == TO_SERVER and words[0] == "HPUB" and not rest.startswith(PROBE):
            self.sent.append(Message(words[1], "", rest[:int(words[-2])], b""))
            return frame if self.passes(self.sent[-1]) else None
        if direction == TO_SERVER and words[0] in ("PUB", "HPUB"):
            self.requests.append(words[1])
        if words[0] == "MSG" and rest.startswith((b'{"stream":', b'{"error":')):
            body = self.answer(rest[:-2])
            return body and f"{' '.join(words[:-1])} {len(body)}\r\n".encode() + body + b"\r\n"
        return frame


def outlast_duplicate_window(env: Env, stream: str = "OUTBOX") -> None:
    """Until the stream has forgotten every id that it holds now, as shown by a probe that leaves only holes behind."""
    with beyond_duplicate_window(env, stream):
        pass


@contextlib.contextmanager
def beyond_duplicate_window(env: Env, stream: str = "OUTBOX") -> Iterator[None]:
    """The same, with the probe deleted only after the block: a hole would look like an event that was forgotten."""
    headers = {"Nats-Msg-Id": secrets.token_hex(8)}
    first = env.js.js_publish("outbox.probe", headers=headers)["seq"]
    second = wait_until(lambda: (seq := env.js.js_publish("outbox.probe", headers=headers)["seq"]) != first and seq,
                        "the duplicate window to end")
    yield
    for seq in first, second:
        if env.js.get_message(stream, seq):
            env.js.delete_message(stream, seq)


def journal(env: Env, action: str) -> list[dict[str, Any]]:
    """The details of the journal's entries of one kind, with their `event_id` and `role`."""
    return [entry for entry, in env.sql("SELECT detail || jsonb_build_object('event_id', event_id, 'role', role)"
                                        " FROM outbox.journal WHERE action = %s ORDER BY id", [action])]


def last_error(env: Env, event_id: str) -> str:
    return env.one("SELECT last_error FROM outbox.events WHERE event_id = %s", [event_id]) or ""


def lane_shares(env: Env) -> list[int]:
    """How many lanes each holder has, in rising order."""
    return [count for count, in env.sql("SELECT count(*) FROM outbox.lane WHERE holder IS NOT NULL"
                                        " GROUP BY holder ORDER BY 1")]


def wait_shares(env: Env, shares: Sequence[int]) -> None:
    wait_until(lambda: lane_shares(env) == list(shares), f"the lanes to be shared as {shares}")


def wait_settled(env: Env, timeout: float = 60) -> None:
    """Until nothing is queued, resends included, and no stream is being mended."""
    wait_until(lambda: env.one("SELECT NOT EXISTS (SELECT FROM outbox._queued)"
                               " AND NOT EXISTS (SELECT FROM outbox.stream WHERE state <> 'ok')"),
               "every delivery to be made", timeout, 0.1)


def wait_metric(publisher: Publisher, name: str, at_least: float = 1, **labels: str) -> None:
    publisher.wait_for(lambda: publisher.metric(name, **labels) >= at_least, f"{name} {labels} to reach {at_least}",
                       ignore=KeyError)


def wait_connection(publisher: Publisher, server: str, up: bool) -> None:
    publisher.wait_for(lambda: publisher.metric("outboxd_connection_up", server=server) == up,
                       f"the connection to {server} to be {'up' if up else 'down'}")


def numbers(messages: Sequence[Message], aggregate_id: str = "1") -> list[int]:
    return [message.number for message in messages if message.aggregate[1] == aggregate_id]


@contextlib.contextmanager
def steady_load(env: Env, batch: int = 50, aggregates: int = 20, pause: float = 0.02) -> Iterator[None]:
    """A writer that commits a batch after each pause, for as long as the block runs."""
    connection, stop = env.connect(autocommit=True), threading.Event()
    failures: list[Exception] = []

    def write() -> None:
        try:
            while not stop.wait(pause):
                env.emit_many(batch, aggregates, conn=connection)
        except Exception as error:
            failures.append(error)

    writer = threading.Thread(target=write, daemon=True)
    writer.start()
    try:
        yield
    finally:
        stop.set()
        writer.join()
    assert not failures, f"the application's writer failed: {failures[0]!r}"


def wait_progress(env: Env, count: int = 200) -> None:
    """Until `count` more deliveries are marked sent."""
    marked = "SELECT count(*) FROM outbox._receipts"
    goal = env.one(marked) + count
    wait_until(lambda: env.one(marked) >= goal, f"{count} more events to be sent", interval=0.1)
