"""Compares the stream and the fold with what the writers committed. It reads nothing of the schema outbox."""

import bisect
import collections
import hashlib
from datetime import datetime
from typing import Iterator, Sequence

from support import Message, StreamMismatch, check_stream

from .stage import FOLDED_TYPE, READER, STREAM, Stage
from .writers import Writer, aggregate_type, payload

KINDS = ("lost", "reordered", "duplicated", "unexpected", "mislabelled", "altered", "misreplayed", "misfolded")


def stored_at(message: Message) -> float:
    parts = message.reply.split(".")
    return int(parts[7 if len(parts) == 9 else 9]) / 1e9


class Verdict:
    """`problems` has examples of each kind that was found."""

    def __init__(self, stage: Stage, writers: Sequence[Writer]) -> None:
        self.problems: dict[str, list[str]] = collections.defaultdict(list)
        self.expected: dict[str, tuple[str, str, int]] = {}
        self.resends: list[Message] = []
        self.batched = 0
        self._stage = stage
        self._authors: dict[str, str] = {}
        with stage.connect() as link:
            committed = {name for name, in link.execute("SELECT name FROM committed")}
            self.replays = link.execute("SELECT since, until, events FROM replayed WHERE events > 0"
                                        " ORDER BY since").fetchall()
        for transaction in (each for writer in writers for each in writer.transactions):
            assert transaction.name in committed or not transaction.certain, f"PostgreSQL lost {transaction.name}"
            if transaction.name in committed:
                for event_id, aggregate_id, version in transaction.events:
                    self.expected[event_id] = (aggregate_type(aggregate_id), str(aggregate_id), version)
                    self._authors[event_id] = transaction.name

    def judge_stream(self) -> None:
        try:
            check_stream(self._first_deliveries(), self.expected)
        except StreamMismatch as mismatch:
            self.problems.update(mismatch.problems)
        self._judge_resends()

    def judge_fold(self) -> None:
        wanted: dict[int, tuple[int, str]] = {}
        for _, aggregate_id, event_id in sorted((version, id, event_id) for event_id, (kind, id, version)
                                                in self.expected.items() if kind == FOLDED_TYPE):
            events, digest = wanted.get(int(aggregate_id), (0, ""))
            wanted[int(aggregate_id)] = (
                events + 1, hashlib.md5((digest + event_id).encode() + self._payload(event_id)).hexdigest())
        with self._stage.connect(READER) as link:
            folded = {id: (events, digest) for id, events, digest in link.execute("SELECT * FROM fold")}
        for id in sorted(wanted.keys() | folded.keys()):
            if wanted.get(id) != folded.get(id):
                self.problems["misfolded"].append(f"{id} has {folded.get(id)}, not {wanted.get(id)}")

    def _payload(self, event_id: str) -> bytes:
        return payload(self.expected[event_id][1], self._authors[event_id])

    def _first_deliveries(self) -> Iterator[Message]:
        first_stored: dict[str, float] = {}
        for message in self._stage.nats.client(timeout=60).read_stream(STREAM):
            event_id, message_id = message.event_id, message.headers["Nats-Msg-Id"]
            self.batched += "Nats-Batch-Id" in message.headers
            if event_id in self.expected and message.data != self._payload(event_id):
                self.problems["altered"].append(f"{message.data!r} at {message.seq}")
            if message_id in first_stored:
                # A second copy inside the window is the server's fault, and one beyond it is ours.
                self.problems["same Nats-Msg-Id"].append(
                    f"{message_id} at {message.seq}, {stored_at(message) - first_stored[message_id]:.2f} s"
                    f" after its first copy, in a window of {self._stage.duplicate_window_s} s")
            first_stored.setdefault(message_id, stored_at(message))
            if "ce-generation" in message.headers:
                self.resends.append(message)
            else:
                yield message

    def _judge_resends(self) -> None:
        """Each belongs to a replay, and a replay has its events once each and in order."""
        found: list[list[Message]] = [[] for _ in self.replays]
        for message in self.resends:
            created = datetime.fromisoformat(message.header("ce-time"))
            index = bisect.bisect_right(self.replays, created, key=lambda replay: replay[0]) - 1
            if index >= 0 and created < self.replays[index][1]:
                found[index].append(message)
            else:
                self.problems["duplicated"].append(
                    f"{message.aggregate} #{message.number} at {message.seq}, resent by no replay")
        for (since, _, events), messages in zip(self.replays, found):
            sent = {each.event_id: self.expected[each.event_id] for each in messages if each.event_id in self.expected}
            # There are more if events were marked sent while the replay counted them.
            if len(sent) < events:
                self.problems["misreplayed"].append(f"the replay since {since} sent {len(sent)} of {events} events")
            try:
                check_stream(messages, sent)
            except StreamMismatch as mismatch:
                self.problems["misreplayed"].append(f"the replay since {since} has {mismatch}")
