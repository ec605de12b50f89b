"""An application and a consumer that go on through an upgrade, and what must be true of their work afterwards."""

import itertools
import json
import threading
import uuid
from typing import Any, Callable

import psycopg

from support import Message, wait_until
from support.env import Env

from . import OWNER

CONSUMER = "ledger"


class Traffic:
    """A context manager. `env` is as past.live_a_little leaves it, and `reader` has a schema and the role `reader`."""

    def __init__(self, env: Env, reader: Env) -> None:
        self.env, self.reader = env, reader
        self.committed: set[str] = set()
        self.rolled_back: set[str] = set()
        self.turns: dict[str, int] = {}
        self._accept_failed = False
        self._failures: list[Exception] = []
        self._stop_writing, self._stop_reading = threading.Event(), threading.Event()
        self._broker = env.nats.client()
        self._broker.create_consumer("OUTBOX", CONSUMER)
        reader.sql("CREATE TABLE applied (n bigint GENERATED ALWAYS AS IDENTITY, type text, id text, seq bigint,"
                   " event_id text); GRANT INSERT ON applied TO reader", conn=reader.connect(OWNER, autocommit=True))
        self._writers = [self._thread(step, env.connect("app"), self._stop_writing)
                         for step in (self._emit, self._emit_bulk, self._transfer, self._insert_adopted)]
        self._consumer = self._thread(self._consume, reader.connect("reader"), self._stop_reading)

    def __enter__(self) -> "Traffic":
        for thread in [*self._writers, self._consumer]:
            thread.start()
        return self

    def __exit__(self, *_: Any) -> None:
        self._stop_reading.set()
        self._stop_writing.set()
        for thread in [*self._writers, self._consumer]:
            thread.join()

    def stop_writing(self) -> None:
        self._stop_writing.set()
        for thread in self._writers:
            thread.join()
        assert not self._failures, self._failures

    def wait_turns(self, count: int = 10) -> None:
        """Until each writer has made so many more transactions."""
        goal = {name: turn + count for name, turn in self.turns.items() if name != self._consume.__name__}
        self.wait(lambda: all(self.turns[name] >= turn for name, turn in goal.items()), "more transactions")

    def wait(self, probe: Callable[[], Any], what: str) -> None:
        wait_until(lambda: self._failures or probe(), what, 120, 0.2)
        assert not self._failures, self._failures

    def assert_all_applied_once_in_order(self) -> None:
        expected = self.env.expected()
        assert self.committed <= expected.keys() and not self.rolled_back & expected.keys()
        assert self.committed and self.rolled_back
        self.wait(lambda: self.reader.one("SELECT count(*) FROM applied") >= len(expected), "the consumer to catch up")
        applied = self.reader.sql("SELECT type, id, seq, event_id FROM applied ORDER BY type, id, n")
        assert {row[3]: row[:3] for row in applied} == expected
        for aggregate, rows in itertools.groupby(applied, lambda row: row[:2]):
            numbers = [row[2] for row in rows]
            assert numbers == list(range(1, len(numbers) + 1)), aggregate

    def _thread(self, step: Callable[[psycopg.Connection, int], None], link: psycopg.Connection,
                stop: threading.Event) -> threading.Thread:
        def loop() -> None:
            try:
                while not stop.wait(0.05):
                    step(link, self.turns[step.__name__])
                    link.commit()
                    self.turns[step.__name__] += 1
            except Exception as error:
                self._failures.append(error)
                link.close()

        self.turns[step.__name__] = 0
        return threading.Thread(target=loop, daemon=True)

    def _emit(self, link: psycopg.Connection, turn: int) -> None:
        """Order 3 is behind a parked event, and order 2 has a skipped one."""
        event_id = self.env.emit("order", turn % 7, key=f"turn {turn}" if turn % 2 else None, conn=link)
        if turn % 10 == 9:
            link.rollback()
            self.rolled_back.add(event_id)
        else:
            self.committed.add(event_id)

    def _emit_bulk(self, link: psycopg.Connection, turn: int) -> None:
        self.env.emit_many(50 if turn % 10 == 0 else 2, aggregates=1 + turn % 3, aggregate_type="bulk", conn=link)

    def _transfer(self, link: psycopg.Connection, turn: int) -> None:
        link.execute("UPDATE account SET balance = balance - 1 WHERE id = 1")
        link.execute("UPDATE account SET balance = balance + 1 WHERE id = 3")
        link.execute("INSERT INTO account VALUES (%s, 0, 'hidden')", [turn + 10])
        link.execute("DELETE FROM account WHERE id = %s AND id >= 10", [turn + 5])

    def _insert_adopted(self, link: psycopg.Connection, turn: int) -> None:
        event_id = str(uuid.uuid4())
        link.execute("INSERT INTO legacy VALUES (%s, 'old', %s, 'moved', '{}')", [event_id, str(turn % 5)])
        self.committed.add(event_id)

    def _consume(self, link: psycopg.Connection, _: int) -> None:
        messages = self._broker.fetch("OUTBOX", CONSUMER, 200)
        try:
            self._apply(link, messages)
        except psycopg.InternalError as error:
            # The one call of 0.1.0's accept that waits behind the migration wakes up to a wider table.
            if self._accept_failed or "exceeds number of columns" not in str(error):
                raise
            self._accept_failed = True
            link.rollback()
            self._apply(link, messages)
        for message in messages:
            self._broker.ack(message)

    def _apply(self, link: psycopg.Connection, messages: list[Message]) -> None:
        """One worker reads the stream in order, so a gap would be an event that is lost or late."""
        for message in messages:
            headers = json.dumps(message.headers)
            answer = self.reader.one("SELECT outbox.accept(%s, %s::jsonb)", [CONSUMER, headers], link)
            assert answer in ("apply", "duplicate"), (answer, message)
            if answer == "apply":
                link.execute("INSERT INTO applied (type, id, seq, event_id) VALUES (%s, %s, %s, %s)",
                             [*message.aggregate, message.number, message.event_id])
        link.commit()
