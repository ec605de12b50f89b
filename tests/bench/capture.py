"""The figures of `outboxd capture`. The source, and the outbox with the copy, are two servers of default durability."""

import argparse
import contextlib
import re
import shutil
import subprocess
import time
from pathlib import Path
from typing import Iterator

from rig import cpu_seconds, follow, peak_mb
from support import Lab, wait_until
from support.source import LOGICAL, Source
from support.tables import Copy

ACCOUNTS = 10_000
TABLE = """CREATE TABLE accounts (id bigint PRIMARY KEY, owner text NOT NULL DEFAULT repeat('x', 40),
                                  balance numeric NOT NULL DEFAULT 100, changed_at timestamptz NOT NULL DEFAULT now());
           ALTER TABLE accounts REPLICA IDENTITY FULL"""
FILL = "INSERT INTO accounts (id) SELECT generate_series(1, %s)"
UPDATE = f"\\set id random(1, {ACCOUNTS})\nUPDATE accounts SET balance = balance + 1 WHERE id = :id;"


def report(what: str, value: float, least: float = 0, most: float = 0) -> None:
    target = f"at least {least}" if least else f"at most {most}" if most else ""
    verdict = "" if not target else "met: " if (value >= least if least else value <= most) else "MISSED: "
    print(f"{what:<68} {value:>12,.{0 if value > 1000 else 2}f}  {verdict}{target}", flush=True)


@contextlib.contextmanager
def stage(rows: int = 0, captured: bool = True) -> Iterator[tuple[Lab, Source]]:
    with Lab() as lab:
        settings = {"shared_buffers": "128MB", "max_prepared_transactions": 0, "wal_keep_size": 0}
        env = lab.env(pg=lab.postgres(fsync=True, settings=settings))
        source = Source(lab, env, lab.postgres(fsync=True, settings={**LOGICAL, **settings}))
        source.sql(TABLE)
        source.sql(FILL, [rows])
        if captured:
            source.begin("accounts")
        yield lab, source


def write_backlog(source: Source, changes: int) -> None:
    """Transactions of two changes: inserts until there are ACCOUNTS rows, and then updates that go round them."""
    source.sql(f"""DO $$ BEGIN FOR n IN 0 .. {changes // 2 - 1} LOOP
        SET LOCAL synchronous_commit = off;
        INSERT INTO accounts AS a (id) VALUES (2 * n % {ACCOUNTS}), ((2 * n + 1) % {ACCOUNTS})
        ON CONFLICT (id) DO UPDATE SET balance = a.balance + 1; COMMIT; END LOOP; END $$""")
    source.sql("CHECKPOINT")


def pgbench(source: Source, seconds: int, *options: str) -> float:
    output = source.pg.tool("pgbench", "-n", "-M", "prepared", "-c", 4, "-T", seconds, "-f", "-", *options,
                            input=UPDATE,
                            database=source.database, timeout=seconds + 120).stdout
    return float(re.findall(r"tps = ([\d.]+)", output)[0])


def to_stream(changes: int) -> float:
    with stage() as (_, source):
        env = source.env
        publisher = env.start(listen=True)
        publisher.wait_ready()
        write_backlog(source, changes)
        began = time.perf_counter()
        reader = source.follow()
        wait_until(lambda: env.js.count() >= changes, "all changes in the stream", 3600, 0.02)
        rate = changes / (time.perf_counter() - began)
        report(f"log to stream, {changes:,} changes, /s", rate)
        for name, process in ("capture", reader), ("run", publisher), ("nats-server", env.nats.nodes[0].process):
            report(f"  CPU of {name}, µs a change", cpu_seconds(process.pid) / changes * 1e6)
        for name, pg in ("the source", source.pg), ("the outbox's PostgreSQL", env.pg):
            pids = pg.sql("SELECT pid FROM pg_stat_activity WHERE application_name = 'outboxd'")
            report(f"  CPU of {name}, µs a change", sum(cpu_seconds(pid) for pid, in pids) / changes * 1e6)
        report("  memory of capture, MB", peak_mb(reader.pid), most=64)
        assert env.js.count() == source.count() == changes
        return rate


def npm_to_stream(changes: int) -> float:
    folder = Path("build/bench-npm-capture").absolute()
    shutil.copytree(Path(__file__).parent / "npm-capture", folder, dirs_exist_ok=True)
    subprocess.run(["npm", "install", "--silent", "--no-audit", "--no-fund"], cwd=folder, check=True)
    with stage(captured=False) as (_, source):
        source.set_up("accounts")
        source.sql("SELECT pg_create_logical_replication_slot('npm', 'pgoutput')")
        source.env.js.create_stream()
        write_backlog(source, changes)
        began = time.perf_counter()
        subprocess.run(["node", "relay.js", source.env.nats.url, source.url, "npm", str(changes)], cwd=folder,
                       check=True,
                       timeout=3600)
        rate = changes / (time.perf_counter() - began)
        assert source.env.js.count() == changes
        return rate


def stream(options: argparse.Namespace) -> None:
    ours = to_stream(options.changes)
    if shutil.which("node") and shutil.which("npm"):
        theirs = npm_to_stream(options.changes)
        report("pg-logical-replication, log to stream, /s", theirs)
        report("outboxd / pg-logical-replication", ours / theirs, least=2)
    else:
        print("pg-logical-replication is left out: it needs Node.js and npm.")
    report("time per change at ten times the size / that at one", ours / to_stream(10 * options.changes), most=1.5)


def latency(options: argparse.Namespace) -> None:
    """From the time in the source's commit record to that in the outbox's, with a publisher running."""
    with stage(ACCOUNTS) as (_, source):
        source.env.pg.settings["track_commit_timestamp"] = "on"
        source.env.pg.restart()
        source.env.start(listen=True).wait_ready()
        source.follow()
        report("changes, /s", pgbench(source, options.seconds, "-R", "1000"))
        source.drain()
        median, tail = source.env.one("""
            SELECT percentile_cont('{0.5, 0.99}'::float8[]) WITHIN GROUP (
                ORDER BY extract(epoch FROM pg_xact_commit_timestamp(t.xmin) - committed) * 1000)
            FROM outbox.capture_time t, unnest(t.times) committed""")
        report("commit to stored, median, ms", median)
        report("commit to stored, p99, ms", tail, most=20)


def large(options: argparse.Namespace) -> None:
    with stage() as (_, source):
        source.sql(FILL, [options.large])
        began = time.perf_counter()
        peak = follow(source.env.spawn("capture", "--drain", "--source-url", source.url))
        report(f"one transaction of {options.large:,} rows, stored /s", options.large / (time.perf_counter() - began))
        report("  memory of capture, MB", peak, most=64)
        assert source.count() == options.large


def writers(options: argparse.Namespace) -> None:
    with stage(ACCOUNTS, captured=False) as (_, source):
        report("the source untracked, transactions/s", pgbench(source, options.seconds))
        source.begin("accounts")
        report("  captured, with its reader away", pgbench(source, options.seconds))
        source.drain()
        reader = source.follow()
        report("  captured, with its reader and the outbox on the same cores", pgbench(source, options.seconds))
        reader.stop()
        source.run("capture", "--drop")
        source.sql("DROP PUBLICATION outboxd; ALTER TABLE accounts REPLICA IDENTITY DEFAULT")
        source.env.run("migrate", database_url=source.pg.url(source.database))
        source.sql("SELECT outbox.track('accounts')")
        report("  tracked, with no publisher", pgbench(source, options.seconds))


def copies(options: argparse.Namespace) -> None:
    total = "SELECT sum(balance) FROM accounts"
    for own in True, False:
        with stage(captured=own) as (lab, source):
            copy = Copy(lab, source.env)
            copy.sql(TABLE)
            if own:
                source.env.start(listen=True).wait_ready()
            else:
                source.set_up("accounts")
                source.sql("SELECT pg_create_logical_replication_slot('s', 'pgoutput')")
                source.env.pg.reload({"wal_retrieve_retry_interval": "10ms"})
            write_backlog(source, options.changes)
            expected, began = source.sql(total), time.perf_counter()
            if own:
                copy.follow("--source-url", source.url)
                source.follow()
            else:
                copy.sql(f"CREATE SUBSCRIPTION s CONNECTION '{source.url}' PUBLICATION outboxd"
                         " WITH (create_slot = false, copy_data = false)")
            wait_until(lambda: copy.sql(total) == expected, "the copy to catch up", 3600, 0.1)
            report(f"log to copy by {'capture, run and mirror' if own else 'a subscription'}, /s",
                   options.changes / (time.perf_counter() - began))
            if not own:
                copy.sql("DROP SUBSCRIPTION s")


def main() -> None:
    parts = {part.__name__: part for part in (stream, latency, large, writers, copies)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(parts))
    parser.add_argument("--changes", type=int, default=100_000)
    parser.add_argument("--large", type=int, default=500_000)
    parser.add_argument("--seconds", type=int, default=10)
    options = parser.parse_args()
    for name in options.parts or parts:
        parts[name](options)


if __name__ == "__main__":
    main()
