"""Servers, backlogs and timed runs for the benchmark."""

import contextlib
import os
import re
import subprocess
import time
from pathlib import Path
from typing import Any, Iterator, NamedTuple, Optional

from support import Lab
from support.env import Env
from support.nats_server import Nats
from support.outboxd import Publisher

TOOLS = Path(os.environ.get("BENCH_TOOLS", "build/tests/bench/tools/tools")).absolute()
PAYLOAD = 250
AGGREGATES = 10_000

PLAIN_TABLE = """
    CREATE TABLE plain_outbox (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, event_id uuid NOT NULL DEFAULT gen_random_uuid(),
        aggregate_type text NOT NULL, aggregate_id text NOT NULL, aggregate_seq bigint, event_type text NOT NULL,
        payload json, created_at timestamptz NOT NULL DEFAULT clock_timestamp(), sent_at timestamptz);
    CREATE INDEX ON plain_outbox (created_at) WHERE sent_at IS NULL"""


def payload_sql(size: int) -> str:
    """JSON of this size. Large ones are random, so that compression does not flatter them."""
    if size < 2000:
        return f"""('{{"pad":"' || repeat('x', {size - 10}) || '"}}')"""
    return f"""(SELECT '{{"pad":"' || left(string_agg(md5(random()::text), ''), {size - 10}) || '"}}'
                FROM generate_series(0, {size // 32}))"""


class Backlog(NamedTuple):
    database: str
    events: int
    aggregates: int


class Drain(NamedTuple):
    rate: float
    peak_mb: float
    wal_bytes: float  # for each event, as is the next
    disk_bytes: float


def tool(*arguments: Any) -> str:
    return subprocess.run([str(each) for each in (TOOLS, *arguments)], check=True, stdout=subprocess.PIPE, text=True,
                          timeout=3600).stdout


def add_events(env: Env, first: int, count: int, aggregates: int, size: int = PAYLOAD) -> None:
    """Writes the rows that `count` emits would, going round the aggregates, many times faster."""
    start = env.one("SELECT nextval('outbox.position')") - first
    env.sql(f"""
        INSERT INTO outbox.counter (ref, last_seq, xact, burst, aggregate_type, aggregate_id)
        SELECT a + 1, ({first + count} - a + {aggregates - 1}) / {aggregates}, '1', 1, 'order', a
        FROM generate_series(0, {aggregates - 1}) a
        ON CONFLICT ON CONSTRAINT counter_pkey DO UPDATE SET last_seq = excluded.last_seq;
        -- No drain reads this index, and filling it row by row would take most of the time.
        ALTER TABLE outbox.event DROP CONSTRAINT event_event_id_key;
        WITH added AS (
            INSERT INTO outbox.event (id, ref, seq, created_at, event_id, aggregate_type, aggregate_id, event_type,
                                      payload)
            SELECT {start} + n, n % {aggregates} + 1, n / {aggregates} + 1, clock_timestamp(), gen_random_uuid(),
                   'order', n % {aggregates}, 'changed', (SELECT convert_to({payload_sql(size)}, 'UTF8'))
            FROM generate_series({first}::bigint, {first + count - 1}) n RETURNING id, ref, seq)
        INSERT INTO outbox.queue (pos, event, ref, seq, size, lane)
        SELECT id, id, ref, seq, {size}, outbox._lane_of(ref) FROM added;
        ALTER TABLE outbox.event ADD UNIQUE (event_id);
        SELECT setval('outbox.position', {start + first + count}), setval('outbox.counter_ref', {aggregates + 1})""")
    env.sql("VACUUM ANALYZE")


def wal_since(env: Env, lsn: str) -> float:
    return env.one("SELECT (pg_current_wal_insert_lsn() - %s::pg_lsn)::float8", [lsn])


def peak_mb(pid: int) -> float:
    with contextlib.suppress(OSError):
        match = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
        return int(match[1]) * 1024 / 1e6 if match else 0
    return 0


def follow(process: Publisher) -> float:
    """Waits for it to succeed, and returns its peak memory in MB."""
    peak = 0.0
    while process.running:
        peak = max(peak, peak_mb(process.pid))
        time.sleep(0.01)
    assert process.wait() == 0, process.stdout() + process.log()
    return peak


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


class Rig:
    """One PostgreSQL with its default settings. Every run gets a new nats-server and a new copy of its backlog."""

    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self.pg = lab.postgres(fsync=True, settings={
            "shared_buffers": "128MB", "max_prepared_transactions": 0, "wal_keep_size": 0})

    @contextlib.contextmanager
    def broker(self, nodes: int = 1) -> Iterator[Nats]:
        with Lab() as lab:
            nats = lab.nats(nodes=nodes)
            nats.client().create_stream("OUTBOX", ["outbox.>"], num_replicas=nodes)
            yield nats

    def backlog(self, events: int, aggregates: int = AGGREGATES, size: int = PAYLOAD) -> Backlog:
        with self.broker() as nats:
            env = self.lab.env(pg=self.pg, nats=nats)
            add_events(env, 0, events, aggregates, size)
            env.close()
        return Backlog(env.database, events, aggregates)

    def plain_backlog(self, events: int) -> Backlog:
        database = self.pg.create_database()
        self.pg.sql(f"""{PLAIN_TABLE};
            INSERT INTO plain_outbox (aggregate_type, aggregate_id, aggregate_seq, event_type, payload)
            SELECT 'order', n % {AGGREGATES}, n / {AGGREGATES} + 1, 'changed', (SELECT {payload_sql(PAYLOAD)}::json)
            FROM generate_series(0, {events - 1}) n""", database=database)
        self.pg.sql("VACUUM ANALYZE", database=database)
        return Backlog(database, events, AGGREGATES)

    @contextlib.contextmanager
    def stage(self, backlog: Backlog, nodes: int = 1, copy: bool = True) -> Iterator[Env]:
        database = f"run_{time.time_ns()}" if copy else backlog.database
        if copy:
            strategy = "STRATEGY FILE_COPY" if self.pg.major_version >= 15 else ""
            self.pg.sql(f"CREATE DATABASE {database} TEMPLATE {backlog.database} {strategy}")
        self.pg.sql("CHECKPOINT")
        with self.broker(nodes) as nats, Lab() as lab:
            env = lab.own(Env(self.pg, database, nats, lab.outboxd(self.pg.url(database), nats.url)))
            if copy and env.one("SELECT to_regnamespace('outbox') IS NOT NULL"):  # the plain relay's has none
                env.run("confirm", "moved")
            yield env
        self.pg.drop_database(database)

    def ceiling(self, events: int, headers: str = "usual", size: int = PAYLOAD, nodes: int = 1) -> float:
        with self.broker(nodes) as nats:
            return events / float(tool("ceiling", nats.url.split(",")[0], events, AGGREGATES, size, headers))

    def drain(self, backlog: Backlog, nodes: int = 1, copy: bool = True) -> Drain:
        with self.stage(backlog, nodes, copy) as env:
            return timed_drain(env, backlog.events, backlog.aggregates)


def timed_drain(env: Env, events: int, aggregates: int, total: Optional[int] = None) -> Drain:
    """From the start of the process to its exit. Then the stream is checked for completeness and order."""
    lsn = env.one("SELECT pg_current_wal_insert_lsn()::text")
    began = time.perf_counter()
    peak = follow(env.start("--drain", "--timeout", "1h"))
    seconds = time.perf_counter() - began
    wal = wal_since(env, lsn)
    disk = env.one("SELECT sum(pg_total_relation_size(t))::float8 "
                   "FROM unnest('{outbox.event, outbox.receipt}'::regclass[]) t")
    tool("check", env.nats.url.split(",")[0], total or events, aggregates)
    return Drain(events / seconds, peak, wal / events, disk / (total or events))
