"""For tests of `outboxd capture`: a source that holds nothing of ours, read by a role with the least rights."""

import json
from typing import Any, Iterator, Optional

import psycopg
import pytest

from .env import Env
from .lab import Lab
from .outboxd import Publisher, Result
from .postgres import Postgres
from .system import wait_until

LOGICAL = {"wal_level": "logical", "max_replication_slots": 30, "autovacuum": "off", "wal_keep_size": 0}


@pytest.fixture(scope="module")
def logical_postgres() -> Iterator[Postgres]:
    with Lab() as owner:
        yield owner.postgres(settings=LOGICAL)


@pytest.fixture
def source(lab: Lab, env: Env, logical_postgres: Postgres) -> "Source":
    return Source(lab, env, logical_postgres)


class Source:
    """It has `sql`, `one` and `connect` as an Env has, so the helpers of tables.py take it for one."""

    def __init__(self, lab: Lab, env: Env, pg: Postgres, database: Optional[str] = None, **options: Any) -> None:
        self.env = env
        self.pg = pg  # after a failover, assign the new primary
        self.database = database or pg.create_database(**options)
        self.role = pg.create_role("reader", options="REPLICATION")
        self._connections: list[psycopg.Connection] = []
        lab.own(self)

    @property
    def url(self) -> str:
        return self.pg.url(self.database, self.role)

    def connect(self, autocommit: bool = False) -> psycopg.Connection:
        self._connections.append(self.pg.connect(self.database, autocommit=autocommit))
        return self._connections[-1]

    def sql(self, query: str, params: Any = None) -> list[tuple]:
        return self.pg.sql(query, params, self.database)

    def one(self, query: str, params: Any = None) -> Any:
        [(value,)] = self.sql(query, params)
        return value

    def run(self, command: str, *args: Any, **options: Any) -> Result:
        return self.env.run(command, *args, "--source-url", self.url, **options)

    def set_up(self, *tables: str) -> None:
        self.pg.psql(self.run("capture", *tables, "--print-setup").stdout, database=self.database)

    def drain(self, *args: Any, **options: Any) -> Result:
        return self.run("capture", *args, "--drain", "--json", **options)

    def begin(self, *tables: str) -> None:
        self.set_up(*tables)
        self.drain(*tables)

    def accounts(self, rows: int = 0, full: bool = True) -> None:
        """The table of tables.make_accounts, captured."""
        self.sql("CREATE TABLE accounts (id bigint PRIMARY KEY, balance numeric NOT NULL)")
        self.sql("INSERT INTO accounts SELECT n, 100 FROM generate_series(1, %s) n", [rows])
        if full:
            self.sql("ALTER TABLE accounts REPLICA IDENTITY FULL")
        self.begin("accounts")

    def follow(self, *args: Any, until: str = " reads ", **options: Any) -> Publisher:
        reader = self.env.spawn("capture", *args, "--source-url", self.url, **options)
        reader.wait_log(until)
        return reader

    def status(self) -> dict[str, Any]:
        [capture] = self.env.one("SELECT outbox.capture_status()")
        return capture

    def slot(self, column: str) -> Any:
        return self.one(f"SELECT {column} FROM pg_replication_slots WHERE database = current_database()")

    def payloads(self, where: str = "true") -> list[dict[str, Any]]:
        """The outbox's events in order: each payload, less its shape, with the event's `type`."""
        rows = self.env.sql(f"SELECT event_type, payload FROM outbox.event WHERE {where} ORDER BY id")
        return [{"type": kind, **{name: value for name, value in json.loads(bytes(payload)).items() if name != "shape"}}
                for kind, payload in rows]

    def count(self) -> int:
        return self.env.one("SELECT count(*) FROM outbox.event")

    def wait_count(self, count: int) -> None:
        wait_until(lambda: self.count() >= count, f"{count} captured events")

    def close(self) -> None:
        for connection in self._connections:
            connection.close()
