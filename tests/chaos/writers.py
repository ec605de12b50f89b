"""The application: concurrent transactions that emit, and a record of them that owes nothing to the outbox.

After emitting, a transaction raises a version per aggregate in a table of its own. That row's lock lasts until commit,
so versions are the commit order, and the stream must show the same numbers."""

import collections
import sys
import time
from typing import NamedTuple

import psycopg

from .actor import Client
from .stage import TYPES, Stage

AGGREGATES = 5000
BUSY_AGGREGATES = 10
# Of the transactions, so many emit a run of events on one aggregate, which can go as a batch.
BURST_SHARE = 0.05
# A transaction keeps to this many neighbours. If each ranged over all, the large ones would only ever run in turn.
NEIGHBOURS = 400

TABLES = """CREATE TABLE account (id integer PRIMARY KEY, version bigint NOT NULL);
            CREATE TABLE committed (name text PRIMARY KEY)"""
EMIT = f"""SELECT outbox.emit('type' || id %% {TYPES}, id, 'changed',
                              format('{{"id":%%s,"by":"%%s"}}', id, %s::text))::text
           FROM unnest(%s::integer[]) id"""
RECORD = """WITH noted AS (INSERT INTO committed VALUES (%s))
            INSERT INTO account AS a SELECT id, count(*) FROM unnest(%s::integer[]) id GROUP BY id ORDER BY id
            ON CONFLICT (id) DO UPDATE SET version = a.version + excluded.version RETURNING id, version"""


def aggregate_type(aggregate_id: int) -> str:
    return sys.intern(f"type{aggregate_id % TYPES}")


def payload(aggregate_id: str, transaction: str) -> bytes:
    return f'{{"id":{aggregate_id},"by":"{transaction}"}}'.encode()


class Transaction(NamedTuple):
    """One that got as far as COMMIT. Unless it is `certain`, only the table `committed` knows how that ended."""
    name: str
    events: list[tuple[str, int, int]]  # event id, aggregate id, version
    certain: bool


class Writer(Client):
    def __init__(self, stage: Stage, number: int, seed: int, rate: float) -> None:
        super().__init__(stage, f"w{number}", seed)
        self.transactions: list[Transaction] = []
        self.certain_events = 0
        self.rolled_back_events = 0
        # One writer's commits are visible before they are durable, and a crash or a failover may take them back.
        self._durable = number != 0
        self._rate = rate if self._durable else rate / 4
        self._attempts = 0

    def session(self) -> None:
        with self.stage.connect(autocommit=False, application_name="writer",
                                options=f"-c synchronous_commit={'on' if self._durable else 'off'}") as link:
            due = time.monotonic()
            while not self.stopping.wait(max(0.0, due - time.monotonic())):
                due = max(due, time.monotonic() - 2) + self._transact(link) / self._rate

    def _transact(self, link: psycopg.Connection) -> int:
        chance = self.chance
        self._attempts += 1
        name = f"{self.name}-{self._attempts}"
        first, busy_share = chance.randrange(AGGREGATES - NEIGHBOURS + 1), chance.choice([0, 0, 0, 0, 0.25])
        # Sorted, as any application must lock rows in one order.
        ids = sorted(chance.randrange(BUSY_AGGREGATES) if chance.random() < busy_share
                     else first + chance.randrange(NEIGHBOURS)
                     for _ in range(chance.choice([1, 2, 10, 50, 100, 200])))
        if chance.random() < BURST_SHARE:
            ids = [ids[0]] * chance.choice([20, 100, 400])
        linger, roll_back = chance.random() < 0.01, chance.random() < 0.05

        event_ids = [event_id for event_id, in link.execute(EMIT, [name, ids])]
        last_versions = dict(link.execute(RECORD, [name, ids]).fetchall())
        if linger:  # so that later positions commit first
            time.sleep(0.2)
        if roll_back:
            link.rollback()
            self.rolled_back_events += len(ids)
            return len(ids)

        to_come = collections.Counter(ids)
        events = []
        for event_id, aggregate_id in zip(event_ids, ids):
            to_come[aggregate_id] -= 1
            events.append((event_id, aggregate_id, last_versions[aggregate_id] - to_come[aggregate_id]))
        self.transactions.append(Transaction(name, events, False))
        link.commit()
        if self._durable:
            self.transactions[-1] = Transaction(name, events, True)
            self.certain_events += len(ids)
        return len(ids)
