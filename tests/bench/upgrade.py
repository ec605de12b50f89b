"""Upgrades a large outbox of the last release while writers emit: `make bench-upgrade`.

A first `migrate` is killed half-way. It fails if an emit fails or waits more than 2 s, or if an event is missing."""

import argparse
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

from rig import AGGREGATES, PAYLOAD, fill
from support import Lab, wait_until
from support.env import Env

LONGEST_WAIT = 2


def write(env: Env, name: int, stop: threading.Event, waits: list[float], failures: list[Exception]) -> None:
    with env.connect() as conn:
        conn.autocommit = True
        while not stop.wait(0.005):
            began = time.monotonic()
            try:
                conn.execute("SELECT outbox.emit('live', %s, 'changed', '{}')", [name])
                waits.append(time.monotonic() - began)
            except Exception as failure:
                failures.append(failure)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("previous", type=Path, help="the last release's binary")
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--pending", type=int, default=100_000, help="how many of them are not yet sent")
    options = parser.parse_args()
    with Lab() as lab:
        env = lab.env(pg=lab.postgres(settings={"max_wal_size": "8GB", "shared_buffers": "1GB"}), migrate=False)
        migrate = ["migrate", "--database-url", env.url()]
        subprocess.run([options.previous, *migrate], check=True, capture_output=True)
        fill(env, options.events, AGGREGATES, PAYLOAD)
        env.sql(f"""WITH sent AS (DELETE FROM outbox.queue WHERE pos <= (SELECT max(id) FROM outbox.event)
                                                                        - {options.pending} RETURNING event)
                    INSERT INTO outbox.receipt SELECT event, event, now(), 0, 1, 1 FROM sent""")
        env.sql("VACUUM outbox.queue")

        stop = threading.Event()
        waits: list[float] = []
        failures: list[Exception] = []
        writers = [threading.Thread(target=write, args=(env, n, stop, waits, failures)) for n in range(4)]
        for writer in writers:
            writer.start()
        try:
            wait_until(lambda: len(waits) > 200, "the writers")
            killed = subprocess.Popen([os.environ["TEST_OUTBOXD"], *migrate], stdout=subprocess.DEVNULL)
            while killed.poll() is None and not env.sql(
                    "SELECT FROM pg_locks WHERE mode = 'AccessExclusiveLock' AND locktype = 'relation' AND granted"):
                pass
            killed.kill()
            assert killed.wait() < 0, "migrate ended before it could be killed"
            so_far = len(waits)
            wait_until(lambda: len(waits) > so_far + 200, "the writers")
            began = time.monotonic()
            env.run("migrate")
            took = time.monotonic() - began
            so_far = len(waits)
            wait_until(lambda: len(waits) > so_far + 200, "the writers")
        finally:
            stop.set()
            for writer in writers:
                writer.join()
        queued = env.one("SELECT count(*) FROM outbox._all_queued(NULL)")
    print(f"{options.events:,} events, {options.pending:,} of them pending: migrate took {took:.2f} s; of "
          f"{len(waits):,} emits {len(failures)} failed, and the longest took {max(waits):.2f} s; {queued:,} queued")
    return 0 if not failures and max(waits) <= LONGEST_WAIT and queued == options.pending + len(waits) else 1


if __name__ == "__main__":
    sys.exit(main())
