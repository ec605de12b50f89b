"""Steady load with pruning on: `make soak`. It fails if the last third of the run is worse than the middle one."""

import argparse
import re
import statistics
import sys
import time
from pathlib import Path

from bench import show
from rig import AGGREGATES, Rig
from scenarios import delays_ms, percentile
from support import Lab
from support.env import Env
from support.outboxd import Publisher

PER_SECOND = 1000
WINDOW_SECONDS = 20
# By how much the median of each may grow. The first third is left out: tables fill until pruning and vacuum set in.
ALLOWED = {
    "publishers' memory, MB": 1.1, "their backends' private memory, MB": 1.1, "their descriptors": 1.0,
    "events kept": 1.1, "tables and indexes, MB": 1.1,
    "commit to stored: p50, ms": 1.25, "commit to stored: p99, ms": 1.5,
}


def private_mb(pid: int) -> float:
    return int(re.findall(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1024 / 1e6


def take_window(env: Env, publishers: list[Publisher]) -> list[float]:
    """The tool fails unless each event of the window is in the stream, once."""
    delays = delays_ms(env, WINDOW_SECONDS * PER_SECOND, PER_SECOND)
    descriptors = sum(publisher.descriptors() for publisher in publishers)
    for publisher in publishers:
        publisher.metrics()
    backends = env.sql("SELECT pid FROM pg_stat_activity WHERE application_name = 'outboxd'")
    return [sum(publisher.rss_kib() for publisher in publishers) * 1024 / 1e6,
            sum(private_mb(pid) for pid, in backends), descriptors, env.one("SELECT count(*) FROM outbox.event"),
            env.one("SELECT sum(pg_total_relation_size(oid))::float8 / 1e6 FROM pg_class"
                    " WHERE relnamespace = 'outbox'::regnamespace AND relkind = 'r'"),
            percentile(delays, 0.5), percentile(delays, 0.99)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    minutes = parser.parse_args().minutes
    windows = []
    with Lab() as lab:
        rig = Rig(lab)
        with rig.stage(rig.backlog(AGGREGATES), copy=False) as env:
            env.configure(retention="1m")
            # A writer that waits for each flush goes at the disk's changing pace, and the tables' size follows it.
            env.sql(f'ALTER DATABASE "{env.database}" SET synchronous_commit = off')
            publishers = [env.start(listen=True) for _ in range(2)]
            env.wait_sent()
            began = time.monotonic()
            while time.monotonic() - began < 60 * minutes or len(windows) < 3:
                windows.append(take_window(env, publishers))
                print(f"{time.monotonic() - began:5.0f} s:", *map(show, windows[-1]), file=sys.stderr, flush=True)
            seconds = time.monotonic() - began
            complaints = [line for each in publishers for level in ("warn", "error") for line in each.logs(level=level)]
            assert [publisher.stop() for publisher in publishers] == [0, 0]

    flat, third = True, len(windows) // 3
    print(f"{len(windows) * WINDOW_SECONDS * PER_SECOND:,} events in {seconds:.0f} s")
    print(f"warnings and errors: {complaints or 'none'}")
    print("| measure | middle third | last third | may grow by |\n|---|---|---|---|")
    for (name, allowed), values in zip(ALLOWED.items(), zip(*windows)):
        middle, last = statistics.median(values[-2 * third:-third]), statistics.median(values[-third:])
        flat = flat and last <= middle * allowed
        print(f"| {name} | {show(middle)} | {show(last)} | {allowed - 1:.0%}"
              f"{'' if last <= middle * allowed else ': **missed**'} |")
    return 0 if flat and not complaints else 1


if __name__ == "__main__":
    sys.exit(main())
