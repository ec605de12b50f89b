"""A small blocking NATS and JetStream client that shares nothing with the publisher. One per thread."""

import base64
import contextlib
import json
import secrets
import socket
import ssl
import time
from typing import Any, Iterator, Mapping, Optional, Sequence, Union
from urllib.parse import unquote

_BATCH_MESSAGES = 2000
_BATCH_BYTES = 16 << 20  # well under the 64 MB at which a server drops a slow reader
_NO_CONSUMER = {10026, 10120, 10153}  # max_consumers, no tier for one replica, a cap on the idle time


class NatsError(Exception):
    """No usable answer: a lost connection, a timeout or the server's -ERR."""


class NoResponders(NatsError):
    pass


class JetStreamError(NatsError):
    def __init__(self, error: Mapping[str, Any]) -> None:
        super().__init__(f"{error.get('description')} ({error.get('err_code')})")
        self.code = error.get("code")
        self.err_code = error.get("err_code")


class Message:
    """`headers` holds the values as they were on the wire; header() undoes their percent-encoding."""

    __slots__ = ("subject", "reply", "raw_headers", "data", "headers", "status", "seq")

    def __init__(self, subject: str, reply: str, raw_headers: bytes, data: bytes, seq: int = 0) -> None:
        self.subject, self.reply, self.raw_headers, self.data, self.seq = subject, reply, raw_headers, data, seq
        first, *lines = raw_headers.decode(errors="surrogateescape").split("\r\n")
        self.status = int(first[9:12]) if len(first) >= 12 else 0
        self.headers = {name: value.strip(" ") for name, _, value in (line.partition(":") for line in lines if line)}
        if reply.startswith("$JS.ACK."):
            parts = reply.split(".")
            self.seq = int(parts[5 if len(parts) == 9 else 7])

    def header(self, name: str) -> str:
        return unquote(self.headers[name], errors="strict")

    def json(self) -> Any:
        return json.loads(self.data)

    @property
    def event_id(self) -> str:
        return self.headers["ce-id"]

    @property
    def aggregate(self) -> tuple[str, str]:
        return self.header("ce-aggregatetype"), self.header("ce-subject")

    @property
    def number(self) -> int:
        return int(self.headers["ce-aggregateseq"])

    def __repr__(self) -> str:
        return f"Message({self.seq}, {self.subject!r}, {self.headers}, {self.data[:80]!r})"


class NatsClient:
    """Connects when first used, to the first of `ports` that answers, and again after a lost connection."""

    def __init__(self, ports: Union[int, Sequence[int]], user: Optional[str] = None, password: Optional[str] = None,
                 token: Optional[str] = None, tls: Optional[ssl.SSLContext] = None, domain: Optional[str] = None,
                 timeout: float = 20, jwt: Optional[str] = None) -> None:
        self.ports = [ports] if isinstance(ports, int) else list(ports)
        self.timeout = timeout
        self.info: dict[str, Any] = {}
        login = {"user": user, "pass": password, "auth_token": token, "jwt": jwt}  # a JWT must be a bearer token
        self._login = {name: value for name, value in login.items() if value}
        self._tls = tls
        self._api = f"$JS.{domain}.API" if domain else "$JS.API"
        self._socket: Optional[socket.socket] = None
        self._buffer = bytearray()
        self._inbox = f"_INBOX.{secrets.token_hex(8)}"
        self._last_sid = 0

    def __enter__(self) -> "NatsClient":
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None
        self._buffer.clear()

    # Core NATS

    def connect(self) -> None:
        """Make sure of a live connection. One that the server closed in the meantime is replaced."""
        if self._socket:
            with contextlib.suppress(NatsError):
                return self._ping()
        problem: Optional[Exception] = None
        for port in list(self.ports):
            try:
                return self._open(port)
            except (OSError, NatsError) as error:
                self.close()
                self.ports.append(self.ports.pop(0))
                problem = error
        raise NatsError(f"cannot connect to {self.ports}: {problem}")

    def publish(self, subject: str, data: bytes = b"", headers: Optional[Mapping[str, str]] = None) -> None:
        """A core publish; returns once the server has read it."""
        self.connect()
        self._send(_frame(subject, "", data, headers))
        self._ping()

    def request(self, subject: str, data: bytes = b"", headers: Optional[Mapping[str, str]] = None,
                timeout: Optional[float] = None) -> Message:
        return next(self._replies(subject, data, headers, timeout or self.timeout))

    # JetStream

    def api(self, subject: str, body: Any = None, timeout: Optional[float] = None) -> dict[str, Any]:
        """A request to $JS.API.<subject>; an error in the reply is raised as JetStreamError."""
        data = b"" if body is None else json.dumps(body).encode()
        return _checked(self.request(f"{self._api}.{subject}", data, timeout=timeout))

    def js_publish(self, subject: str, data: bytes = b"",
                   headers: Optional[Mapping[str, str]] = None) -> dict[str, Any]:
        return _checked(self.request(subject, data, headers))

    def create_stream(self, name: str = "OUTBOX", subjects: Sequence[str] = ("outbox.>",),
                      **config: Any) -> dict[str, Any]:
        """`config` takes the API's own fields; durations are in nanoseconds."""
        return self.api(f"STREAM.CREATE.{name}", {"name": name, "subjects": list(subjects), **config})

    def update_stream(self, name: str = "OUTBOX", **changes: Any) -> dict[str, Any]:
        return self.api(f"STREAM.UPDATE.{name}", {**self.stream_info(name)["config"], **changes})

    def delete_stream(self, name: str = "OUTBOX") -> None:
        self.api(f"STREAM.DELETE.{name}")

    def purge_stream(self, name: str = "OUTBOX", **selection: Any) -> int:
        return self.api(f"STREAM.PURGE.{name}", selection or None)["purged"]

    def stream_info(self, name: str = "OUTBOX") -> dict[str, Any]:
        return self.api(f"STREAM.INFO.{name}")

    def stream_names(self) -> list[str]:
        return self.api("STREAM.NAMES")["streams"] or []

    def count(self, name: str = "OUTBOX") -> int:
        """How many messages the stream holds; 0 if it does not exist."""
        try:
            return self.stream_info(name)["state"]["messages"]
        except JetStreamError as error:
            if error.err_code == 10059:
                return 0
            raise

    def step_down(self, name: str = "OUTBOX") -> None:
        self.api(f"STREAM.LEADER.STEPDOWN.{name}")

    def get_message(self, stream: str, seq: int, **selection: Any) -> Optional[Message]:
        """As the stream's leader has it. With `next_by_subj`, the first match from `seq` on."""
        try:
            found = self.api(f"STREAM.MSG.GET.{stream}", {"seq": seq, **selection})["message"]
        except JetStreamError as error:
            if error.err_code == 10037:
                return None
            raise
        return Message(found["subject"], "", base64.b64decode(found.get("hdrs", "")),
                       base64.b64decode(found.get("data", "")), found["seq"])

    def delete_message(self, stream: str, seq: int) -> None:
        self.api(f"STREAM.MSG.DELETE.{stream}", {"seq": seq, "no_erase": True})

    def create_consumer(self, stream: str, durable: Optional[str] = None, timeout: Optional[float] = None,
                        **config: Any) -> dict[str, Any]:
        """A pull consumer with explicit acknowledgements, unless `config` says otherwise."""
        config = {"ack_policy": "explicit", **({"durable_name": durable} if durable else {}), **config}
        subject = f"CONSUMER.DURABLE.CREATE.{stream}.{durable}" if durable else f"CONSUMER.CREATE.{stream}"
        return self.api(subject, {"stream_name": stream, "config": config}, timeout)

    def consumer_info(self, stream: str, name: str) -> dict[str, Any]:
        return self.api(f"CONSUMER.INFO.{stream}.{name}")

    def consumer_names(self, stream: str) -> list[str]:
        return self.api(f"CONSUMER.NAMES.{stream}")["consumers"] or []

    def delete_consumer(self, stream: str, name: str) -> None:
        self.api(f"CONSUMER.DELETE.{stream}.{name}")

    def fetch(self, stream: str, consumer: str, batch: int = 100, wait: float = 0) -> list[Message]:
        """Up to `batch` messages: those that are there, or those that come within `wait` seconds."""
        ask = {"batch": batch, "max_bytes": _BATCH_BYTES, **({"expires": int(wait * 1e9)} if wait else
                                                             {"no_wait": True})}
        messages: list[Message] = []
        for message in self._replies(f"{self._api}.CONSUMER.MSG.NEXT.{stream}.{consumer}", json.dumps(ask).encode(),
                                     None, wait + self.timeout):
            if message.status and not message.reply:
                break
            messages.append(message)
            if len(messages) == batch:
                break
        return messages

    def ack(self, message: Message, kind: bytes = b"+ACK") -> None:
        self.request(message.reply, kind)

    def read_stream(self, name: str = "OUTBOX", start: int = 1, headers_only: bool = False) -> Iterator[Message]:
        """Every message from sequence `start` to the stream's end as it is now."""
        info = self.stream_info(name)
        start, last = max(start, info["state"]["first_seq"], 1), info["state"]["last_seq"]
        if info["config"]["retention"] != "limits":  # a consumer would take the messages away
            yield from filter(None, (self.get_message(name, seq) for seq in range(start, last + 1)))
            return
        # In a cluster, a consumer may be placed on a node that is down, or on a replica that is behind. So only the
        # leader can say that nothing is left, and until then another consumer is tried.
        progressed, problem = time.monotonic(), "its consumers deliver nothing"
        while start <= last and (unread := self.get_message(name, start, next_by_subj=">")) and unread.seq <= last:
            if time.monotonic() > progressed + 3 * self.timeout:
                raise NatsError(f"cannot read {name} from sequence {start}: {problem}")
            try:
                for message in self.read_replica(name, start, last, headers_only):
                    yield message
                    start, progressed = message.seq + 1, time.monotonic()
            except NatsError as error:
                problem = str(error)
                if getattr(error, "err_code", None) in _NO_CONSUMER:
                    yield from filter(None, (self.get_message(name, seq) for seq in range(start, last + 1)))
                    return
            time.sleep(0.05 if start <= last else 0)

    def read_replica(self, stream: str, start: int, last: int, headers_only: bool,
                     node: Optional[str] = None) -> Iterator[Message]:
        """What one replica holds of these sequences: that of `node`, or whichever the cluster picks."""
        for _ in range(100):
            created = self.create_consumer(stream, timeout=self.timeout / 4, ack_policy="none",
                                           deliver_policy="by_start_sequence", opt_start_seq=start,
                                           headers_only=headers_only, mem_storage=True, num_replicas=1,
                                           inactive_threshold=120 * 10**9)
            consumer = created["name"]
            if node is None or created["cluster"].get("leader") == node:
                break
            self.delete_consumer(stream, consumer)
        else:
            raise NatsError(f"no consumer of {stream} was placed on {node}")
        try:
            # A start beyond the replica's end is moved back to it.
            yield from (message for message in self._read_consumer(stream, created, last) if message.seq >= start)
        finally:
            with contextlib.suppress(NatsError):
                self.delete_consumer(stream, consumer)

    def _read_consumer(self, stream: str, created: Mapping[str, Any], last: int) -> Iterator[Message]:
        consumer, most = created["name"], min(created["config"].get("max_batch", _BATCH_MESSAGES), _BATCH_MESSAGES)
        received, end = 0, time.monotonic() + self.timeout
        while time.monotonic() < end:
            try:
                batch = self.fetch(stream, consumer, most)
            except NoResponders:  # in a cluster, the news of a fresh consumer takes a moment to spread
                continue
            for message in batch:
                received += 1
                if int(message.reply.split(".")[6 if message.reply.count(".") == 8 else 8]) != received:
                    raise NatsError(f"a delivery was lost while reading {stream}, before sequence {message.seq}")
                if message.seq <= last:
                    yield message
                if message.seq >= last:
                    return
            if batch:
                end = time.monotonic() + self.timeout
            elif self.consumer_info(stream, consumer)["num_pending"] == 0:
                return
        raise NatsError(f"reading {stream} made no progress for {self.timeout:g} s")

    # The wire

    def _open(self, port: int) -> None:
        self._socket = socket.create_connection(("127.0.0.1", port), self.timeout)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.info = json.loads(self._line(time.monotonic() + self.timeout)[5:])
        if self._tls:
            self._socket = self._tls.wrap_socket(self._socket, server_hostname="localhost")
        hello = {"verbose": False, "name": "test", "protocol": 1, "headers": True, "no_responders": True, **self._login}
        self._send(b"CONNECT " + json.dumps(hello).encode() + b"\r\n")
        self._ping()

    def _ping(self) -> None:
        self._send(b"PING\r\n")
        end = time.monotonic() + self.timeout
        while self._next(end) is not None:
            pass

    def _replies(self, subject: str, data: bytes, headers: Optional[Mapping[str, str]],
                 timeout: float) -> Iterator[Message]:
        """Each request has its own subscription, so a late reply to an earlier one is never mistaken for its own."""
        self.connect()
        self._last_sid += 1
        sid = self._last_sid
        inbox = f"{self._inbox}.{sid}"
        self._send(f"UNSUB {sid - 1}\r\nSUB {inbox} {sid}\r\n".encode() + _frame(subject, inbox, data, headers))
        end = time.monotonic() + timeout
        while True:
            delivery = self._next(end)
            if delivery and delivery[0] == sid:
                if delivery[1].status == 503:
                    raise NoResponders(f"nobody answers on {subject}")
                yield delivery[1]

    def _next(self, end: float) -> Optional[tuple[int, Message]]:
        """The next message with its subscription's id, or None for a PONG."""
        while True:
            line = self._line(end).decode(errors="surrogateescape")
            verb, *words = line.split()
            if verb in ("MSG", "HMSG"):
                total = int(words.pop())
                header_size = int(words.pop()) if verb == "HMSG" else 0
                while len(self._buffer) < total + 2:
                    self._receive(end)
                body = bytes(self._buffer[:total])
                del self._buffer[:total + 2]
                reply = words[2] if len(words) > 2 else ""
                return int(words[1]), Message(words[0], reply, body[:header_size], body[header_size:])
            if verb == "PONG":
                return None
            if verb == "PING":
                self._send(b"PONG\r\n")
            elif verb == "-ERR":
                self.close()
                raise NatsError(line)

    def _line(self, end: float) -> bytes:
        while (length := self._buffer.find(b"\r\n")) < 0:
            self._receive(end)
        line = bytes(self._buffer[:length])
        del self._buffer[:length + 2]
        return line

    def _receive(self, end: float) -> None:
        with self._wire(end - time.monotonic()) as wire:
            data = wire.recv(1 << 18)
            if not data:
                raise ConnectionResetError("the server closed the connection")
            self._buffer += data

    def _send(self, data: bytes) -> None:
        with self._wire(self.timeout) as wire:
            wire.sendall(data)

    @contextlib.contextmanager
    def _wire(self, timeout: float) -> Iterator[socket.socket]:
        assert self._socket
        try:
            self._socket.settimeout(max(timeout, 0.001))
            yield self._socket
        except OSError as error:
            self.close()
            raise NatsError(str(error)) from None


def _frame(subject: str, reply: str, data: bytes, headers: Optional[Mapping[str, str]]) -> bytes:
    target = f"{subject} {reply}".strip()
    if not headers:
        return f"PUB {target} {len(data)}\r\n".encode() + data + b"\r\n"
    block = ("NATS/1.0\r\n" + "".join(f"{name}: {value}\r\n" for name, value in headers.items()) + "\r\n").encode()
    return f"HPUB {target} {len(block)} {len(block) + len(data)}\r\n".encode() + block + data + b"\r\n"


def _checked(reply: Message) -> dict[str, Any]:
    body = reply.json()
    if "error" in body:
        raise JetStreamError(body["error"])
    return body
