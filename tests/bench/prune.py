"""Measures pruning. Run it from tests/, on an idle machine: python3 -m bench.prune rate|steady|growth [EVENTS]"""

import re
import sys
import time

from support import Lab, wait_until
from support.env import Env
from support.storage import load_expired, park

PADDING = 250


def rate(lab: Lab, events: int) -> None:
    """Prunes `events` behind as many that are pending or parked, under an old snapshot and a 1 s timeout."""
    env = lab.env(pg=lab.postgres(settings={"shared_buffers": "1GB", "max_wal_size": "8GB", "autovacuum": "off"}))
    load_expired(env, "stuck", events, 20, sent=False)
    for (event_id,) in env.sql("SELECT event_id FROM outbox.event WHERE seq = 1 AND ref % 2 = 0"):
        park(env, event_id)
    load_expired(env, "order", events, 10000, sent=True, padding=PADDING)
    env.connect().execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT FROM outbox.instance")
    role = env.role("publisher")
    env.sql(f"ALTER ROLE {role} SET statement_timeout = '1s'; ALTER ROLE {role} SET log_min_duration_statement = 0")

    began = time.monotonic()
    assert env.run("prune", "--json", database_url=env.url(role), timeout=3600).json()["events"] == events
    pruning = events / (time.monotonic() - began)
    assert env.one("SELECT count(*) FROM outbox.event") == events
    steps = sorted(map(float, re.findall(r"duration: ([\d.]+) ms  execute .*prune_step", env.pg.log())))

    began = time.monotonic()
    env.emit_many(20000, aggregates=10000, padding=PADDING)
    emitting = 20000 / (time.monotonic() - began)
    print(f"pruned {pruning:.0f} events/s, {pruning / emitting:.1f} times a bulk emit ({emitting:.0f} events/s)")
    print(f"{len(steps)} steps: median {steps[len(steps) // 2]:.1f} ms,"
          f" 99th percentile {steps[len(steps) * 99 // 100]:.1f} ms, longest {steps[-1]:.1f} ms")


def steady(lab: Lab, events: int) -> None:
    """A publisher sends and prunes while one connection emits in bulk as fast as it can."""
    env = lab.env(pg=lab.postgres(settings={"shared_buffers": "1GB", "max_wal_size": "8GB"}))
    env.configure(retention="1s")
    env.start()
    began = time.monotonic()
    for done in range(1000, events + 1, 1000):
        env.emit_many(1000, aggregates=1000, padding=PADDING)
        if done % (events // 10) == 0:
            lag = env.one("SELECT extract(epoch FROM now() - created_at) - 1 FROM outbox.event ORDER BY id LIMIT 1")
            elapsed = time.monotonic() - began
            print(f"{elapsed:4.1f} s: {done / elapsed:.0f} events/s, the oldest expired {lag:.1f} s ago", flush=True)


def sizes(env: Env) -> tuple[int, int]:
    """The bytes of the counters, and of all other tables, with their indexes."""
    [(counters, rest)] = env.sql(
        "SELECT sum(size) FILTER (WHERE relname = 'counter'), sum(size) FILTER (WHERE relname <> 'counter')"
        " FROM pg_class, pg_total_relation_size(oid) size"
        " WHERE relnamespace = 'outbox'::regnamespace AND relkind = 'r'")
    return int(counters), int(rest)


def growth(lab: Lab, events: int) -> None:
    """Ten rounds, in which every event has a new uuid for its aggregate. VACUUM stands in for autovacuum."""
    env = lab.env()
    env.configure(retention="0")
    env.start()
    for done in range(events // 10, events + 1, events // 10):
        env.sql("SELECT count(outbox.emit('order', gen_random_uuid(), 'placed', to_json(repeat('x', %s))))"
                " FROM generate_series(1, %s)", [PADDING, events // 10])
        wait_until(lambda: env.one("SELECT NOT EXISTS (SELECT FROM outbox.event)"), "all to be sent and pruned", 600)
        env.sql("VACUUM (TRUNCATE false)")
        counters, rest = sizes(env)
        print(f"{done} aggregates: counters {counters / done:.0f} bytes each, all else {rest / 1e6:.1f} MB", flush=True)


if __name__ == "__main__":
    measures = {"rate": (rate, 1000000), "steady": (steady, 300000), "growth": (growth, 100000)}
    measure, default = measures[sys.argv[1]]
    with Lab() as owner:
        measure(owner, int(sys.argv[2]) if len(sys.argv) > 2 else default)
