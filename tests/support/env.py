"""One outbox: a database, a broker and the program, with the steps that most tests take."""

import json
from typing import Any, Optional, Sequence

import psycopg

from .checker import Expected, check_stream
from .nats_client import Message
from .nats_server import Nats
from .outboxd import Outboxd, Result
from .postgres import Postgres
from .system import DEADLINE, wait_until

Params = Optional[Sequence[Any]]


class Env:
    def __init__(self, pg: Postgres, database: str, nats: Nats, outboxd: Outboxd) -> None:
        self.pg = pg  # after a failover, assign the new primary
        self.database = database
        self.nats = nats
        self.js = nats.client()
        self.outboxd = outboxd
        self.directory = outboxd.directory
        self.database_url = outboxd.database_url
        self.nats_url = outboxd.nats_url
        self.run, self.start, self.spawn = outboxd.run, outboxd.start, outboxd.spawn
        self._connections: list[psycopg.Connection] = []
        self._own: Optional[tuple[Any, psycopg.Connection]] = None

    def url(self, user: str = "postgres", **options: Any) -> str:
        """This database's URL for another role, or through another `port`."""
        return self.pg.url(self.database, user, **options)

    def connect(self, user: str = "postgres", autocommit: bool = False, **options: Any) -> psycopg.Connection:
        """A connection that is closed with the test. It is in a transaction until commit() or rollback()."""
        connection = self.pg.connect(self.database, user, autocommit, **options)
        self._connections.append(connection)
        return connection

    def sql(self, query: Any, params: Params = None, conn: Optional[psycopg.Connection] = None) -> list[tuple]:
        """The rows of a statement, run on `conn`, or else committed at once by the superuser."""
        cursor = (conn or self._own_connection()).execute(query, params)
        return cursor.fetchall() if cursor.rownumber is not None else []

    def one(self, query: Any, params: Params = None, conn: Optional[psycopg.Connection] = None) -> Any:
        """The single value that a query returns."""
        [(value,)] = self.sql(query, params, conn)
        return value

    def role(self, level: str, password: Optional[str] = None) -> str:
        """A new login role with one of grant_access's levels."""
        name = self.pg.create_role(level, password)
        self.sql("SELECT outbox.grant_access(%s, %s)", [name, level])
        return name

    def configure(self, **settings: Any) -> None:
        for name, value in settings.items():
            self.sql("SELECT outbox.configure(%s, %s)", [name, str(value)])

    def emit(self, aggregate_type: str = "order", aggregate_id: Any = "1", event_type: str = "changed",
             payload: Any = "{}", headers: Any = None, key: Optional[str] = None,
             conn: Optional[psycopg.Connection] = None) -> str:
        """Returns the event's id. A payload or headers other than text or None are turned into JSON."""
        payload, headers = (v if v is None or isinstance(v, str) else json.dumps(v) for v in (payload, headers))
        return str(self.one("SELECT outbox.emit(%s::text, %s::text, %s::text, %s::text, %s::jsonb, %s::text)",
                            [aggregate_type, str(aggregate_id), event_type, payload, headers, key], conn))

    def emit_many(self, count: int, aggregates: int = 1, aggregate_type: str = "order", padding: int = 0,
                  conn: Optional[psycopg.Connection] = None) -> None:
        """`count` events in one statement, in turn on the ids 1 to `aggregates`."""
        self.sql("SELECT count(outbox.emit(%s::text, (n %% %s + 1)::text, 'changed',"
                 "  format('{\"n\":%%s,\"pad\":\"%%s\"}', n, repeat('x', %s)))) FROM generate_series(0, %s - 1) n",
                 [aggregate_type, aggregates, padding, count], conn)

    def states(self) -> dict[str, int]:
        """How many events are in each state, such as {"sent": 3, "parked": 1}."""
        return dict(self.sql("SELECT state::text, count(*) FROM outbox.events GROUP BY 1"))

    def state(self, event_id: str) -> str:
        return self.one("SELECT state::text FROM outbox.events WHERE event_id = %s", [event_id])

    def wait_state(self, event_id: str, state: str = "sent", timeout: float = DEADLINE) -> None:
        wait_until(lambda: self.state(event_id) == state, f"event {event_id} to be {state}", timeout)

    def wait_sent(self, timeout: float = DEADLINE) -> None:
        """Until running publishers have left no event pending or parked."""
        wait_until(lambda: not self.states().keys() & {"pending", "parked"}, "all events to be sent", timeout, 0.2)

    def drain(self, *args: Any, **options: Any) -> Result:
        """`outboxd run --drain`."""
        return self.run("run", "--drain", "--timeout", "100s", *args, **options)

    def messages(self, stream: str = "OUTBOX", **options: Any) -> list[Message]:
        """The whole stream; empty if it does not exist."""
        return list(self.js.read_stream(stream, **options)) if self.js.count(stream) else []

    def wait_messages(self, count: int, stream: str = "OUTBOX", timeout: float = DEADLINE) -> list[Message]:
        wait_until(lambda: self.js.count(stream) >= count, f"{count} messages in {stream}", timeout)
        return self.messages(stream)

    def expected(self, where: str = "true") -> Expected:
        rows = self.sql("SELECT event_id::text, aggregate_type, aggregate_id, aggregate_seq FROM outbox.events"
                        f" WHERE {where}")
        return {row[0]: row[1:] for row in rows}

    def assert_delivered(self, stream: str = "OUTBOX", where: str = "true", once: bool = True) -> list[Message]:
        """The stream holds the outbox's events (those matching `where`) and no others, once each and in order."""
        expected, messages = self.expected(where), self.messages(stream)
        assert expected, "the outbox holds no such event, so there is nothing to check"
        check_stream(messages, expected, once)
        return messages

    def close(self) -> None:
        for connection in self._connections:
            connection.close()

    def _own_connection(self) -> psycopg.Connection:
        """Replaced after the server was restarted or the connection broke."""
        if not self._own or self._own[0] is not self.pg.process or self._own[1].closed:
            self._own = (self.pg.process, self.connect(autocommit=True))
        return self._own[1]
