"""Times outbox.status() against count(*) on a large backlog: all pending, then sent with and without floors."""

import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from support import Lab, storage  # noqa: E402
from support.env import Env  # noqa: E402


def median_ms(env: Env, query: str, runs: int) -> float:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        env.sql(query)
        times.append((time.perf_counter() - start) * 1000)
    return statistics.median(times)


def report(env: Env, case: str, truth: int) -> None:
    backlog = env.one("SELECT outbox.status()")["backlog"]
    status_ms = median_ms(env, "SELECT outbox.status()", 21)
    count_ms = median_ms(env, "SELECT count(*) FROM outbox.event", 1)
    print(f"{case:32} status {status_ms:5.1f} ms   count(*) {count_ms:6.0f} ms   backlog {truth:,}, shown as "
          f"{'about ' * backlog['estimated']}{backlog['events']:,}", flush=True)


def main(rows: int) -> None:
    with Lab() as lab:
        env = lab.env(pg=lab.postgres(settings={"autovacuum": "off", "max_wal_size": "8GB"}))
        report(env, "empty", 0)
        storage.load_backlog(env, rows)
        report(env, "all pending", rows)
        for first in range(1, rows - 99, 100_000):
            env.sql("SELECT outbox._settle(1::smallint, array_agg(n), array_agg(0), array_agg(1), array_agg(n))"
                    " FROM generate_series(%s::bigint, %s) n", [first, min(first + 99_999, rows - 100)])
        report(env, "sent during a long transaction", 100)
        env.sql("INSERT INTO outbox.lane_floor SELECT lane, %s FROM outbox.lane", [rows - 100])
        report(env, "sent", 100)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 10_000_000)
