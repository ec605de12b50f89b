"""For tests of tracked tables: a table of accounts, writers that keep changing it, and a database for its copy."""

import collections
import json
import random
import threading
from typing import Any, Optional

import psycopg

from .env import Env
from .lab import Lab
from .outboxd import Publisher, Result
from .system import wait_until

Change = collections.namedtuple("Change", "id type key before after")


def make_accounts(env: Env, rows: int, track: bool = True) -> None:
    env.sql("CREATE TABLE accounts (id bigint PRIMARY KEY, balance numeric NOT NULL)")
    env.sql("INSERT INTO accounts SELECT n, 100 FROM generate_series(1, %s) n", [rows])
    if track:
        env.sql("SELECT outbox.track('accounts')")


def changes(env: Env, where: str = "true") -> list[Change]:
    """The outbox's events in the order of their positions."""
    rows = env.sql(f"SELECT aggregate_id, event_type, payload FROM outbox.event WHERE {where} ORDER BY id")
    payloads = [json.loads(bytes(row[2])) for row in rows]
    return [Change(row[0], row[1], p["key"], p["before"], p["after"]) for row, p in zip(rows, payloads)]


def fold(events: list[Change]) -> dict[str, Any]:
    """The rows that the events end with. Asserts that each starts from the state that the one before left."""
    state: dict[str, Any] = {}
    for event in events:
        if event.id in state:
            assert state[event.id] == (event.after if event.type == "snapshot" else event.before), event
        state[event.id] = event.after
    return {id: row for id, row in state.items() if row is not None}


def live_rows(env: Env, table: str = "accounts") -> dict[str, Any]:
    return dict(env.sql(f"SELECT id::text, to_json(t) FROM {table} t"))


def behind_the_triggers(env: Env, statement: str) -> None:
    tables = [table for table, in env.sql("SELECT tgrelid::regclass::text FROM pg_trigger"
                                          " WHERE tgname = 'outbox_track' AND tgenabled = 'A'")]
    off, on = ("".join(f"ALTER TABLE ONLY {table} {verb} TRIGGER outbox_track;" for table in tables)
               for verb in ("DISABLE", "ENABLE ALWAYS"))
    env.sql(f"BEGIN; SET LOCAL session_replication_role = replica; {off} {statement}; {on} COMMIT")


class Transfers:
    """Threads that move money, and open and close accounts. They lock rows in key order, so that they cannot
    deadlock with each other: any error that they get is the outbox's doing, and fails the test."""

    def __init__(self, env: Env, accounts: int, threads: int = 3) -> None:
        self.commits = 0
        self._accounts = accounts
        self._errors: list[Exception] = []
        self._stop = threading.Event()
        self._threads = [threading.Thread(target=self._write, args=(env.connect(), seed)) for seed in range(threads)]

    def __enter__(self) -> "Transfers":
        for thread in self._threads:
            thread.start()
        self.wait_commits(5)
        return self

    def __exit__(self, *_: Any) -> None:
        self._stop.set()
        for thread in self._threads:
            thread.join()
        assert not self._errors

    def wait_commits(self, more: int) -> None:
        goal = self.commits + more
        wait_until(lambda: self.commits >= goal or self._errors, "more transfers")

    def _write(self, connection: psycopg.Connection, seed: int) -> None:
        chance = random.Random(seed)
        try:
            while not self._stop.wait(0.002):
                low, high = sorted(chance.sample(range(1, self._accounts + 1), 2))
                kind = chance.random()
                if kind < 0.1:
                    connection.execute("DELETE FROM accounts WHERE id = %s", [low])
                elif kind < 0.2:
                    connection.execute("INSERT INTO accounts VALUES (%s, 7) ON CONFLICT DO NOTHING", [low])
                else:
                    connection.execute("UPDATE accounts SET balance = balance - 1 WHERE id = %s", [low])
                    connection.execute("UPDATE accounts SET balance = balance + 1 WHERE id = %s", [high])
                if chance.random() < 0.1:
                    connection.rollback()
                else:
                    connection.commit()
                    self.commits += 1
        except psycopg.Error as error:
            self._errors.append(error)


class Copy:
    """A second database, and the commands that take it as their target."""

    def __init__(self, lab: Lab, env: Env, table: str = "accounts", options: str = "", pg: Any = None) -> None:
        self.env = env
        self.table = table  # or several with spaces between them, or "--all"
        self.pg = pg or env.pg
        self.database = f"{env.database}_copy"
        self.pg.sql(f"CREATE DATABASE {self.database} TEMPLATE template0 {options}")
        self.url = self.pg.url(self.database)
        lab.own(self)

    def close(self) -> None:
        if self.pg.running:
            self.pg.drop_database(self.database)

    def sql(self, query: str, params: Any = None) -> list[tuple]:
        return self.pg.sql(query, params, self.database)

    def mirror(self, *args: Any, **options: Any) -> Result:
        return self.env.run("mirror", *self.table.split(), "--target-url", self.url, "--drain", "--json", *args,
                            **options)

    def follow(self, *args: Any, **options: Any) -> Publisher:
        return self.env.spawn("mirror", *self.table.split(), "--target-url", self.url, *args, **options)

    def catch_up(self, *args: Any) -> Any:
        """The result for the first table."""
        self.env.drain()
        return self.mirror(*args).json_lines()[0]

    def fill(self) -> None:
        self.env.run("backfill", *self.table.split())
        self.catch_up()

    def reconcile(self, *args: Any, **options: Any) -> Result:
        return self.env.run("reconcile", *self.table.split(), "--target-url", self.url, "--json", *args, **options)

    def rows(self, columns: str = "t::text", table: Optional[str] = None) -> list[tuple]:
        return sorted(self.sql(f"SELECT {columns} FROM {table or self.table} t"))

    def is_equal(self, columns: str = "t::text") -> bool:
        return self.rows(columns) == sorted(self.env.sql(f"SELECT {columns} FROM {self.table} t"))

    def assert_equal(self, columns: str = "t::text") -> None:
        expected = sorted(self.env.sql(f"SELECT {columns} FROM {self.table} t"))
        assert expected, "the table is empty, so there is nothing to compare"
        assert self.rows(columns) == expected

    def differing(self, *tables: str) -> list[str]:
        """Those of the tables whose rows the copies do not have, column by column and in the table's types."""
        def differs(table: str) -> bool:
            columns = self.env.one("SELECT string_agg(format('%%I::%%s', attname, atttypid::regtype), ', ')"
                                   " FROM pg_attribute WHERE attrelid = %s::regclass AND attnum > 0"
                                   " AND NOT attisdropped", [table])
            query = f"SELECT {columns} FROM {table}"
            return collections.Counter(self.sql(query)) != collections.Counter(self.env.sql(query))
        return [table for table in tables if differs(table)]

    def status(self) -> list[dict[str, Any]]:
        return self.env.one("SELECT outbox.mirror_status()")

    def held(self) -> int:
        """The changes that a mirror holds back, in all schemas."""
        tables = self.sql("SELECT oid::regclass::text FROM pg_class WHERE relname = 'outboxd_mirror_held'")
        return sum(self.sql(f"SELECT count(*) FROM {table}")[0][0] for table, in tables)

    def wait_equal(self) -> None:
        wait_until(self.is_equal, "the copy to equal the table", ignore=psycopg.Error)


def other_collation(env: Env) -> str:
    """A COLLATE clause that is not the database's. Only with ICU, which some builds lack, does it sort otherwise."""
    icu = env.one("SELECT count(*) FROM pg_collation WHERE collname = 'und-x-icu'")
    return 'COLLATE "und-x-icu"' if icu else 'COLLATE "POSIX"'
