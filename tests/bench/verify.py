"""The rate of `outboxd verify` against a bare nats.c consumer of the same stream, and its peak memory.

Exits 1 if verify has under half the rate of the faster bare consumer, or takes over 64 MB."""

import argparse
import json
import statistics
import sys
import time
from pathlib import Path

from support import Lab
from support.env import Env
from support.outboxd import find_binary
from support.system import run

LEAST_RATIO = 0.5
MOST_BYTES = 64_000_000
EVENTS_PER_AGGREGATE = 10
CHUNK = 250_000

# The rows that emit would write, in a fifth of the time. The real publisher then sends them.
LOAD = """
INSERT INTO outbox.event (id, ref, seq, created_at, event_id, aggregate_type, aggregate_id, event_type, payload)
SELECT nextval('outbox.position'), n %% %(aggregates)s + 1, n / %(aggregates)s + 1, clock_timestamp(),
       gen_random_uuid(), 'order', n %% %(aggregates)s + 1, 'changed',
       convert_to(rpad(format('{"n":%%s,"pad":"', n), 248, md5(n::text)) || '"}', 'UTF8')
FROM generate_series(%(first)s::bigint, %(last)s) n
"""


def start(lab: Lab) -> Env:
    return lab.env(pg=lab.postgres(settings={"shared_buffers": "256MB", "max_wal_size": "2GB", "autovacuum": "off"}))


def publish_chunk(env: Env, first: int, events: int) -> None:
    env.sql(LOAD, {"aggregates": max(1, events // EVENTS_PER_AGGREGATE), "first": first,
                   "last": min(first + CHUNK, events) - 1})
    env.drain()


def settle(env: Env) -> None:
    """As autovacuum would have left it."""
    env.sql("VACUUM ANALYZE")
    env.sql("CHECKPOINT")


def time_verify(env: Env, events: int) -> tuple[float, int]:
    """Seconds from start to exit, and the peak resident bytes."""
    peak = env.directory / "peak"
    began = time.monotonic()
    done = run(["/usr/bin/time", "-f", "%M", "-o", peak, find_binary(), "verify", "--json"],
               env=env.outboxd.variables(), timeout=3600)
    seconds = time.monotonic() - began
    assert json.loads(done.stdout)["verified"] == events, done.stdout
    return seconds, int(peak.read_text()) * 1024


def time_bare(env: Env, program: Path, events: int, way: str) -> float:
    began = time.monotonic()
    run([program, f"nats://127.0.0.1:{env.nats.port}", "OUTBOX", events, way], timeout=3600)
    return time.monotonic() - began


def measure(env: Env, program: Path, events: int, rounds: int, memory_only: bool) -> bool:
    seconds: dict[str, list[float]] = {}
    peak = 0
    for _ in range(rounds):
        for way in () if memory_only else ("ordered", "pull"):
            seconds.setdefault(f"bare, {way}", []).append(time_bare(env, program, events, way))
        took, resident = time_verify(env, events)
        seconds.setdefault("verify", []).append(took)
        peak = max(peak, resident)

    print(f"{events:,} events; PostgreSQL {env.pg.major_version}, "
          f"nats-server {'.'.join(map(str, env.nats.version))}; medians of {rounds}")
    print(f"verify's peak memory  {peak / 1e6:.1f} MB")
    if memory_only:
        return peak <= MOST_BYTES
    rates = {name: events / statistics.median(times) for name, times in seconds.items()}
    for name, rate in rates.items():
        print(f"{name:<21} {rate:,.0f} events/s ({min(seconds[name]):.2f} to {max(seconds[name]):.2f} s)")
    ratio = rates.pop("verify") / max(rates.values())
    print(f"verify / faster bare  {ratio:.2f}")
    return ratio >= LEAST_RATIO and peak <= MOST_BYTES


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bare_consumer", type=Path)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--memory-only", action="store_true", help="run verify once, and compare no rates")
    options = parser.parse_args()
    with Lab() as lab:
        env = start(lab)
        for first in range(0, options.events, CHUNK):
            publish_chunk(env, first, options.events)
        settle(env)
        met = measure(env, options.bare_consumer.resolve(), options.events,
                      1 if options.memory_only else options.rounds, options.memory_only)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
