"""Servers, backlogs and timed runs for the benchmark."""

import contextlib
import os
import re
import secrets
import subprocess
import time
from pathlib import Path
from typing import Any, Callable, Iterator, NamedTuple, Optional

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
    binary: Optional[Path] = None  # that installed it, unless that is the one under test


class Drain(NamedTuple):
    rate: float
    peak_mb: float


def tool(*arguments: Any) -> str:
    return subprocess.run([str(each) for each in (TOOLS, *arguments)], check=True, stdout=subprocess.PIPE, text=True,
                          timeout=3600).stdout


def fill(env: Env, count: int, aggregates: int, size: int) -> None:
    """Writes the rows that `count` emits would, each in its own transaction and going round the aggregates, many times
    faster. The outbox must be empty."""
    start = env.one("SELECT nextval('outbox.position')")
    values = {
        "id": f"{start} + n", "ref": f"n % {aggregates} + 1", "seq": f"n / {aggregates} + 1",
        "created_at": "clock_timestamp()", "event_id": "gen_random_uuid()", "aggregate_type": "'order'",
        "aggregate_id": f"n % {aggregates}", "event_type": "'changed'",
        "payload": f"(SELECT convert_to({payload_sql(size)}, 'UTF8'))"}
    if env.sql("SELECT FROM pg_attribute WHERE attrelid = 'outbox.event'::regclass AND attname = 'txid'"):
        values["txid"] = "n + 1"
    env.sql(f"""
        SET LOCAL maintenance_work_mem = '1GB';
        INSERT INTO outbox.counter (ref, last_seq, xact, burst, aggregate_type, aggregate_id)
        SELECT a + 1, ({count} - a + {aggregates - 1}) / {aggregates}, '1', 1, 'order', a
        FROM generate_series(0, {aggregates - 1}) a;
        -- No drain reads this index, and filling it row by row would take most of the time.
        ALTER TABLE outbox.event DROP CONSTRAINT event_event_id_key;
        INSERT INTO outbox.event ({", ".join(values)})
        SELECT {", ".join(values.values())} FROM generate_series(0::bigint, {count - 1}) n;
        ALTER TABLE outbox.event ADD UNIQUE (event_id);
        SELECT setval('outbox.position', {start + count}), setval('outbox.counter_ref', {aggregates + 1})""")
    if env.sql("SELECT FROM pg_tables WHERE schemaname = 'outbox' AND tablename = 'queue'"):  # as in 0.1.0
        env.sql(f"""INSERT INTO outbox.queue (pos, event, ref, seq, size, lane)
                    SELECT id, id, ref, seq, {size}, outbox.lane_of(ref) FROM outbox.event ORDER BY id""")
    env.sql("VACUUM ANALYZE")


def wal_position(env: Env) -> int:
    return env.one("SELECT (pg_current_wal_insert_lsn() - '0/0')::bigint")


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
    """Of the threads that it has now. Clock ticks would be too coarse for an idle process."""
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


class Rig:
    """One PostgreSQL with its default settings. Every run gets a new nats-server and a new copy of its backlog."""

    def __init__(self, lab: Lab, nats_version: Optional[str] = None) -> None:
        self.lab = lab
        self.pg = lab.postgres(fsync=True, settings={
            "shared_buffers": "128MB", "max_prepared_transactions": 0, "wal_keep_size": 0})
        self._nats_version = nats_version
        self._kept: dict[tuple, Backlog] = {}

    def _create_stream(self, nats: Nats) -> None:
        """As outboxd would, and the same for every contender."""
        nats.client().create_stream("OUTBOX", ["outbox.>"], num_replicas=len(nats.nodes),
                                    **({"allow_atomic": True} if nats.version >= (2, 12) else {}))

    @contextlib.contextmanager
    def broker(self, nodes: int = 1) -> Iterator[Nats]:
        with Lab() as lab:
            nats = lab.nats(nodes=nodes, version=self._nats_version)
            self._create_stream(nats)
            yield nats

    def backlog(self, events: int, aggregates: int = AGGREGATES, size: int = PAYLOAD,
                binary: Optional[Path] = None) -> Backlog:
        backlog = Backlog(self.pg.create_database(), events, aggregates, binary)
        with Lab() as lab:
            env = self._open(lab, backlog.database, lab.nats(start=False), binary)
            env.run("migrate")
            if events > 0:
                fill(env, events, aggregates, size)
        return backlog

    def plain_backlog(self, events: int) -> Backlog:
        database = self.pg.create_database()
        self.pg.sql(f"""{PLAIN_TABLE};
            INSERT INTO plain_outbox (aggregate_type, aggregate_id, aggregate_seq, event_type, payload)
            SELECT 'order', n % {AGGREGATES}, n / {AGGREGATES} + 1, 'changed', (SELECT {payload_sql(PAYLOAD)}::json)
            FROM generate_series(0, {events - 1}) n""", database=database)
        self.pg.sql("VACUUM ANALYZE", database=database)
        return Backlog(database, events, AGGREGATES)

    def kept(self, make: Callable[..., Backlog], *arguments: Any) -> Backlog:
        """Made once for the whole benchmark, so it must be staged as a copy."""
        if (make, arguments) not in self._kept:
            self._kept[make, arguments] = make(*arguments)
        return self._kept[make, arguments]

    def _open(self, lab: Lab, database: str, nats: Nats, binary: Optional[Path]) -> Env:
        return lab.own(Env(self.pg, database, nats, lab.outboxd(self.pg.url(database), nats.url, binary)))

    @contextlib.contextmanager
    def stage(self, backlog: Backlog, nodes: int = 1, copy: bool = True) -> Iterator[Env]:
        database = f"db_{secrets.token_hex(4)}" if copy else backlog.database
        if copy:
            strategy = "STRATEGY FILE_COPY" if self.pg.major_version >= 15 else ""
            self.pg.sql(f"CREATE DATABASE {database} TEMPLATE {backlog.database} {strategy}")
        with Lab() as lab:
            env = self._open(lab, database, lab.nats(nodes=nodes, version=self._nats_version), backlog.binary)
            # Nothing was ever sent, so the copy can be a new outbox. As a moved one it would begin with a home check,
            # and in a later epoch.
            if copy and env.one("SELECT to_regproc('outbox._home_start_anew') IS NOT NULL"):
                env.sql("SELECT outbox._home_start_anew()")
            self._create_stream(env.nats)
            self.pg.sql("CHECKPOINT")
            yield env
        self.pg.drop_database(database)

    def ceiling(self, events: int, size: int = PAYLOAD, nodes: int = 1) -> float:
        with self.broker(nodes) as nats:
            return events / float(tool("ceiling", nats.url.split(",")[0], events, AGGREGATES, size))

    def drain(self, backlog: Backlog, nodes: int = 1, copy: bool = True, publishers: int = 1) -> Drain:
        with self.stage(backlog, nodes, copy) as env:
            return timed_drain(env, backlog, publishers)


def timed_drain(env: Env, backlog: Backlog, publishers: int = 1) -> Drain:
    """From the start of the first process to the exit of the last. Then the stream is checked for completeness and
    order."""
    began = time.perf_counter()
    peak = max(map(follow, [env.start("--drain", "--timeout", "1h") for _ in range(publishers)]))
    seconds = time.perf_counter() - began
    tool("check", env.nats.url.split(",")[0], backlog.events, backlog.aggregates)
    return Drain(backlog.events / seconds, peak)
