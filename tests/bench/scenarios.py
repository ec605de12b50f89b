"""What the benchmark measures. Contenders take turns within each round, and each ratio is of one round."""

import contextlib
import functools
import os
import random
import re
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Callable, Mapping, Optional

from rig import (AGGREGATES, PAYLOAD, PLAIN_TABLE, Backlog, Drain, Rig, cpu_seconds, follow, payload_sql, timed_drain,
                 tool, wal_position)
from support import wait_until
from support.env import Env

PAYLOAD_TEXT = """'{"pad":"%s"}'""" % ("x" * (PAYLOAD - 10))
PLAIN_INSERT = ("INSERT INTO plain_outbox (aggregate_type, aggregate_id, event_type, payload) "
                f"VALUES ('order', :id::int, 'changed', {PAYLOAD_TEXT})")
PLAIN_UPDATE = """UPDATE plain_outbox SET sent_at = now() WHERE id = ANY (ARRAY(
                      SELECT id FROM plain_outbox WHERE sent_at IS NULL ORDER BY created_at LIMIT 1000)) RETURNING 1"""
EMIT = f"SELECT outbox.emit('order', :id::int, 'changed', {PAYLOAD_TEXT})"


class Round:
    """`previous` is the binary of an earlier release, if it takes part."""

    def __init__(self, rig: Rig, record: Callable[[str, float], None], events: int, previous: Optional[Path]) -> None:
        self.rig, self.record, self.events, self.previous = rig, record, events, previous

    def backlog(self, binary: Optional[Path] = None) -> Backlog:
        return self.rig.kept(self.rig.backlog, self.events, AGGREGATES, PAYLOAD, binary)

    @functools.cached_property
    def usual(self) -> Drain:
        """The drain that the round's other drains are compared with."""
        drained = self.rig.drain(self.backlog())
        self.record("outboxd, events/s", drained.rate)
        self.record("peak memory, MB", drained.peak_mb)
        return drained

    def compare(self, measure: Callable[[Optional[Path]], Mapping[str, float]]) -> Mapping[str, float]:
        """Records each figure, named "what, unit", and its ratio to the earlier release's."""
        ours, theirs = measure(None), measure(self.previous) if self.previous else {}
        for name, value in ours.items():
            self.record(name, value)
            if theirs:
                self.record(f"{name.rpartition(', ')[0]} / previous release", value / theirs[name])
        return ours


def percentile(values: list[float], share: float) -> float:
    return sorted(values)[min(len(values) - 1, int(len(values) * share))]


def npm_rate(rig: Rig, events: int) -> float:
    folder = Path("build/bench-npm").absolute()
    shutil.copytree(Path(__file__).parent / "npm", folder, dirs_exist_ok=True)
    if not (folder / "node_modules").exists():
        subprocess.run(["npm", "install", "--silent", "--no-audit", "--no-fund"], cwd=folder, check=True)
    rates = []
    for concurrency in ("sequential", "parallel"):  # the faster counts
        with rig.stage(Backlog(rig.pg.create_database(), events, events), copy=False) as env:
            seconds = subprocess.run(["node", "relay.js", env.nats_url, env.database_url, str(events), str(AGGREGATES),
                                      "100", concurrency], cwd=folder, check=True, stdout=subprocess.PIPE,
                                     timeout=120).stdout
            assert env.js.count() == events
            rates.append(events / float(seconds))
    return max(rates)


def drain(it: Round) -> None:
    ceiling, ours = it.rig.ceiling(it.events), it.usual
    with it.rig.stage(it.rig.kept(it.rig.plain_backlog, it.events)) as env:
        relay = it.events / float(tool("plain", env.nats_url, env.database_url))
        assert env.js.count() == it.events
    it.record("ceiling, events/s", ceiling)
    it.record("plain relay, events/s", relay)
    it.record("outboxd / ceiling", ours.rate / ceiling)
    it.record("outboxd / plain relay", ours.rate / relay)
    if it.previous:
        theirs = it.rig.drain(it.backlog(it.previous))
        it.record("previous release, events/s", theirs.rate)
        it.record("outboxd / previous release", ours.rate / theirs.rate)
        it.record("peak memory / previous release", ours.peak_mb / theirs.peak_mb)


def publishers(it: Round) -> None:
    it.record("4 publishers / usual rate", it.rig.drain(it.backlog(), publishers=4).rate / it.usual.rate)


def spread(it: Round) -> None:
    apart = it.rig.drain(it.rig.kept(it.rig.backlog, it.events, it.events))
    it.record("one event per aggregate / usual rate", apart.rate / it.usual.rate)
    it.record("one event per aggregate: peak memory, MB", apart.peak_mb)


def tenfold(it: Round) -> None:
    ours = it.rig.drain(it.rig.backlog(10 * it.events), copy=False)
    it.record("tenfold backlog / usual rate", ours.rate / it.usual.rate)
    it.record("tenfold backlog: peak memory, MB", ours.peak_mb)


def npm(it: Round) -> None:
    if shutil.which("node") and shutil.which("npm"):
        # It slows down as its backlog grows, so a small one is to its advantage.
        it.record("pg-transactional-outbox, events/s", npm_rate(it.rig, 1000))
    else:
        print("pg-transactional-outbox is left out: it needs Node.js and npm.")


def serial(it: Round) -> None:
    """The loop's rate does not depend on its length, so it gets fewer events."""
    backlog = it.rig.kept(it.rig.backlog, it.events // 2, 1)
    for nodes, name, awaited in (1, "one node", 10_000), (3, "three nodes", 3000):
        with it.rig.broker(nodes) as nats:
            bare = awaited / float(tool("serial", nats.leader().url if nodes > 1 else nats.url, awaited, PAYLOAD))
        ours = it.rig.drain(backlog, nodes)
        it.record(f"one aggregate on {name}, events/s", ours.rate)
        it.record(f"one aggregate on {name} / publish-and-await loop", ours.rate / bare)


def sizes(it: Round) -> None:
    rig, count = it.rig, max(AGGREGATES, it.events // 10)
    ours = rig.drain(rig.kept(rig.backlog, count, AGGREGATES, 4096))
    it.record("4 KB payloads, events/s", ours.rate)
    it.record("4 KB payloads / ceiling", ours.rate / rig.ceiling(count, size=4096))
    ours = rig.drain(rig.kept(rig.backlog, 2 * count), nodes=3)
    it.record("three-node stream, events/s", ours.rate)
    it.record("three-node stream / ceiling", ours.rate / rig.ceiling(2 * count, nodes=3))
    it.record("900 KB events: peak memory, MB", rig.drain(rig.kept(rig.backlog, 500, 100, 900_000)).peak_mb)


def delays_ms(env: Env, count: int, per_second: int = 1000, stream: str = "OUTBOX") -> list[float]:
    env.js.purge_stream(stream)
    output = tool("latency", env.nats_url, env.database_url, stream, count, per_second)
    return [int(line) / 1000 for line in output.split()]


def start_warm(env: Env) -> int:
    """Starts a publisher with nothing but its defaults, and returns its process id once it has sent an event."""
    publisher = env.start(listen=True)
    env.wait_state(env.emit("warm-up"))
    return publisher.popen.pid


def latency(it: Round) -> None:
    def measure(binary: Optional[Path]) -> dict[str, float]:
        with it.rig.stage(it.rig.backlog(AGGREGATES, binary=binary), copy=False) as env:
            start_warm(env)
            env.wait_sent()
            delays = delays_ms(env, 4000)
        return {"commit to stored at 1,000/s: p50, ms": percentile(delays, 0.5),
                "commit to stored at 1,000/s: p99, ms": percentile(delays, 0.99)}
    it.compare(measure)


def snapshot(it: Round) -> None:
    """A backlog is drained under a snapshot that stays open, and then a new publisher starts. Its latency is compared
    with its own after the snapshot has ended and a vacuum has run."""
    with it.rig.stage(it.backlog()) as env:
        holder = env.connect()
        env.sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1", conn=holder)
        rate = timed_drain(env, it.backlog()).rate
        start_warm(env)
        held = delays_ms(env, 3000)
        holder.rollback()
        env.sql("VACUUM")
        free = delays_ms(env, 3000)
    it.record("old snapshot / usual rate", rate / it.usual.rate)
    it.record("old snapshot / usual latency, p50", percentile(held, 0.5) / percentile(free, 0.5))
    it.record("old snapshot / usual latency, p99", percentile(held, 0.99) / percentile(free, 0.99))


def idle(it: Round) -> None:
    """The releases idle at the same time, each on its own servers' database and stream."""
    with contextlib.ExitStack() as stack:
        pids = {}
        for binary in {None, it.previous}:
            env = stack.enter_context(it.rig.stage(it.rig.backlog(AGGREGATES, binary=binary), copy=False))
            pids[binary] = [start_warm(env), env.one("SELECT pid FROM pg_stat_activity WHERE application_name = "
                                                     "'outboxd' AND datname = current_database()")]
            env.wait_sent()
        time.sleep(2)
        before = {binary: sum(map(cpu_seconds, each)) for binary, each in pids.items()}
        time.sleep(10)
        used = {binary: sum(map(cpu_seconds, each)) - before[binary] for binary, each in pids.items()}
    it.compare(lambda binary: {"idle publisher and backend, % of a core": used[binary] * 10})


def upkeep(it: Round) -> None:
    def measure(binary: Optional[Path]) -> dict[str, float]:
        with it.rig.stage(it.backlog(binary)) as env:
            env.run("run", "--drain", timeout=3600)
            began = time.perf_counter()
            peak = follow(env.spawn("verify"))
            verifying = time.perf_counter() - began
            env.configure(retention="0")
            began = time.perf_counter()
            assert env.run("prune", "--json", timeout=3600).json()["events"] == it.events
            return {"verify, events/s": it.events / verifying, "peak memory of verify, MB": peak,
                    "prune, events/s": it.events / (time.perf_counter() - began)}
    it.compare(measure)


def quiet(it: Round) -> None:
    """Forty outboxes share one quiet minute, and then each gets one event."""
    with it.rig.broker() as nats, contextlib.ExitStack() as stack:
        outboxes = {}
        for number in range(40):
            env = outboxes[f"S{number}"] = it.rig.lab.env(pg=it.rig.pg, nats=nats)
            env.configure(stream=f"S{number}", subject=f"s{number}.{{aggregate_type}}")
            stack.callback(env.close)
            start_warm(env)
            stack.callback(env.outboxd.started[0].stop)
        time.sleep(60)
        delays = [delays_ms(env, 1, 50, stream)[0] for stream, env in outboxes.items()]
        it.record("first event after a quiet minute: p50, ms", percentile(delays, 0.5))
        it.record("first event after a quiet minute: p99, ms", percentile(delays, 0.99))


def takeover(it: Round) -> None:
    """From the signal to one of two publishers until the other has sent an event in every lane."""
    with it.rig.stage(it.rig.backlog(AGGREGATES), copy=False) as env:
        start_warm(env)
        env.wait_sent()
        for number in signal.SIGTERM, signal.SIGKILL:
            leaving = env.start()
            leaving.wait_log("holding 8 of")
            time.sleep(random.random())
            count, began = env.js.count(), time.perf_counter()
            leaving.signal(number)
            leaving.wait()
            env.emit_many(200, 200)
            wait_until(lambda: env.js.count() == count + 200, "the takeover", 60, 0.005)
            it.record(f"takeover after {number.name}, s", time.perf_counter() - began)


def pgbench(env: Env, statements: str, *options: object) -> float:
    """Returns the transactions a second."""
    script = env.directory / "script.sql"
    script.write_text(f"\\set id random(1, {AGGREGATES})\n{statements};\n")
    output = env.pg.tool("pgbench", "-n", "-M", "prepared", *options, "-f", script, database=env.database).stdout
    return float(re.findall(r"tps = ([\d.]+)", output)[0])


def transactions_per_second(env: Env, statement: str, clients: int) -> float:
    env.sql("CHECKPOINT")
    return pgbench(env, f"BEGIN;\nUPDATE account SET balance = balance + 1 WHERE id = :id;\n{statement};\nCOMMIT",
                   "-T", 4, "-c", clients, "-j", min(os.cpu_count() or 1, 8))


def emit(it: Round) -> None:
    with it.rig.stage(it.rig.backlog(AGGREGATES), copy=False) as env:
        env.sql(f"{PLAIN_TABLE}; CREATE TABLE account (id int PRIMARY KEY, balance bigint);"
                f"INSERT INTO account SELECT generate_series(1, {AGGREGATES}), 0; ANALYZE account")
        for clients in (8, 32):
            usual, rate = (transactions_per_second(env, each, clients) for each in (PLAIN_INSERT, EMIT))
            it.record(f"emit, {clients} clients, transactions/s", rate)
            it.record(f"emit / plain INSERT, {clients} clients", rate / usual)


def bulk(it: Round) -> None:
    with it.rig.stage(it.rig.backlog(0), copy=False) as env:
        for count in (10_000, 100_000):
            began = time.perf_counter()
            env.sql(f"SELECT count(outbox.emit('bulk', {count}, 'changed', {payload_sql(PAYLOAD)})) "
                    f"FROM generate_series(1, {count})")
            it.record(f"{count:,} emits on one aggregate in one transaction, s", time.perf_counter() - began)


def plain_wal(rig: Rig, count: int, *pace: object) -> float:
    """Only the INSERT and the UPDATE, without the row locks that a relay would take."""
    with rig.stage(rig.plain_backlog(AGGREGATES), copy=False) as env, ThreadPoolExecutor() as pool:
        while env.sql(PLAIN_UPDATE):
            pass
        began, left = wal_position(env), count
        writing = pool.submit(pgbench, env, PLAIN_INSERT, "-c", 4, "-t", count // 4, *pace)
        while left > 0:
            if pace and not writing.done():
                time.sleep(0.025)  # as often as outboxd marks
            else:
                writing.result()
            left -= len(env.sql(PLAIN_UPDATE))
        return (wal_position(env) - began) / count


def own_storage(rig: Rig, binary: Optional[Path], count: int, *pace: object) -> tuple[float, float]:
    """The WAL and the disk of an event. The aggregates exist, and so their counters do not count."""
    size = ("SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class WHERE relkind = 'r'"
            " AND relnamespace = 'outbox'::regnamespace AND relname NOT IN ('counter', 'queue')")
    with rig.stage(rig.backlog(0, binary=binary), copy=False) as env:
        env.emit_many(AGGREGATES, AGGREGATES, padding=PAYLOAD - 20)
        env.drain()
        if pace:
            start_warm(env)
        began, disk = wal_position(env), env.one(size)
        pgbench(env, EMIT, "-c", 4, "-t", count // 4, *pace)
        if pace:
            env.wait_sent()
        else:
            env.drain()
        return (wal_position(env) - began) / count, (env.one(size) - disk) / count


def storage(it: Round) -> None:
    """Each event is really written, in a transaction of its own. No checkpoint comes between."""
    count, paced = max(AGGREGATES, it.events // 10) // 4 * 4, (4000, "-R", 1000)

    def measure(binary: Optional[Path]) -> dict[str, float]:
        wal, disk = own_storage(it.rig, binary, count)
        return {"WAL in a backlog, bytes": wal, "disk for a sent event, bytes": disk,
                "WAL at 1,000/s, bytes": own_storage(it.rig, binary, *paced)[0]}
    ours = it.compare(measure)
    it.record("WAL in a backlog / plain outbox", ours["WAL in a backlog, bytes"] / plain_wal(it.rig, count))
    it.record("WAL at 1,000/s / plain outbox", ours["WAL at 1,000/s, bytes"] / plain_wal(it.rig, *paced))


SCENARIOS = [drain, publishers, snapshot, spread, tenfold, serial, latency, idle, takeover, emit, upkeep, sizes,
             storage, bulk, quiet, npm]
# These are long, or do not depend on the machine's speed, so only the first round has them.
ONCE = {tenfold, storage, bulk, quiet, npm}
