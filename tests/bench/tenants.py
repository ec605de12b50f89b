"""One publisher serves many schemas, and each event goes to one that has been idle for long.

It reports the publisher's memory, connections and CPU, those of its backends, and the time from before an emit until
a subscriber has the message: with NOTIFY, and without, as behind a pooler. It exits 1 if a target is missed."""

import argparse
import random
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from rig import cpu_seconds  # noqa: E402
from support import Lab, wait_until  # noqa: E402
from support.env import Env  # noqa: E402
from support.tenants import assert_delivered, emit, install, wait_sent  # noqa: E402

BACKENDS = "SELECT pid FROM pg_stat_activity WHERE application_name = 'outboxd'"
# By then the threads of the start have ended.
SETTLE_SECONDS = 15


def private_mb(pid: int) -> float:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("RssAnon:")) * 1024 / 1e6


def send_first_events(env: Env, schemas: list[str], events: int, rate: float) -> list[float]:
    """Returns their delays in milliseconds, sorted."""
    order = random.Random(1).sample(schemas, len(schemas))
    subscriber = socket.create_connection(("127.0.0.1", env.nats.port), timeout=60)
    subscriber.sendall(b'CONNECT {"verbose":false,"headers":true}\r\nSUB *.order.placed 1\r\nPING\r\n')
    lines = subscriber.makefile("rb")
    next(line for line in lines if line.startswith(b"PONG"))
    delays = []
    for n in range(events):
        start = time.perf_counter()
        event = emit(env, order[n % len(order)])
        next(line for line in lines if line.startswith(b"ce-id") and event.encode() in line)
        delays.append((time.perf_counter() - start) * 1000)
        subscriber.sendall(b"PONG\r\n")
        time.sleep(max(0, start + 1 / rate - time.perf_counter()))
    subscriber.close()
    return sorted(delays)


def measure(env: Env, schemas: list[str], case: str, events: int, rate: float) -> bool:
    for schema in schemas:
        emit(env, schema)
    began = time.monotonic()
    publisher = env.start("--schema", "tenant_*", listen=True)
    wait_until(lambda: publisher.metric("outboxd_events_sent_total") == len(schemas), "every outbox to send", 300, 0.5,
               ignore=KeyError)
    started = time.monotonic() - began
    time.sleep(SETTLE_SECONDS)

    before = {pid: cpu_seconds(pid) for pid in [publisher.pid, *(pid for pid, in env.sql(BACKENDS))]}
    began = time.monotonic()
    delays = send_first_events(env, schemas, events, rate)
    publisher.metrics()
    backends = [pid for pid, in env.sql(BACKENDS)]
    percent = {pid: 100 * (cpu_seconds(pid) - before.get(pid, 0)) / (time.monotonic() - began)
               for pid in [publisher.pid, *backends]}
    peak_mb, cpu = publisher.rss_kib(peak=True) * 1024 / 1e6, percent.pop(publisher.pid)
    p99 = delays[min(len(delays) - 1, len(delays) * 99 // 100)]
    print(f"{case}: {len(schemas)} schemas, {rate:g} events a second, all sending {started:.1f} s after the start\n"
          f"  publisher   {publisher.rss_kib() * 1024 / 1e6:.0f} MB, {peak_mb:.0f} MB at most; {cpu:.1f}% of a core; "
          f"{len(backends)} connections\n"
          f"  backends    {sum(map(private_mb, backends)):.0f} MB; {sum(percent.values()):.1f}% of a core\n"
          f"  first event {delays[len(delays) // 2]:.1f} ms at p50, {p99:.1f} ms at p99", flush=True)
    wait_sent(env, *schemas)
    publisher.stop()
    for schema in schemas:
        assert_delivered(env, schema)
    return peak_mb <= 64 and len(backends) <= 4 and cpu <= 5 and p99 <= 100


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--schemas", type=int, default=200)
    parser.add_argument("--events", type=int, default=200)
    parser.add_argument("--rate", type=float, default=5, help="events a second, over all schemas")
    options = parser.parse_args()
    schemas = [f"tenant_{n}" for n in range(options.schemas)]
    met = True
    with Lab() as lab:
        env = lab.env(pg=lab.postgres(settings={"max_prepared_transactions": 0}), migrate=False)
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(lambda schema: install(env, schema), schemas))
        env.sql("VACUUM ANALYZE")
        for case, prepared in ("with NOTIFY", 0), ("without NOTIFY", 1):
            env.pg.reload({"max_prepared_transactions": prepared})
            env.pg.restart()
            met &= measure(env, schemas, case, options.events, options.rate)
    print("Targets: 64 MB, 4 connections, 5% of a core, 100 ms at p99:", "met" if met else "MISSED")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
