"""The whole way from an existing table to a checked copy, under live transfers."""

import argparse
import json
import sys
import time
from typing import Any, NamedTuple, Optional

from rig import follow, peak_mb
from support import Lab, wait_until
from support.env import Env
from support.system import Process, clean_environment
from support.tables import Copy, behind_the_triggers

TRANSFERS_PER_SECOND = 200
TAMPERED = 10
LARGE_TRANSACTION = 5_000_000
SCALED = ("backfill", "drain", "mirror", "reconcile")
# Locks are taken in key order, so that transfers cannot deadlock with each other.
TRANSFER = r"""
\set a random(1, :accounts)
\set b random(1, :accounts)
BEGIN;
UPDATE accounts SET balance = balance - 1, changed_at = now() WHERE id = least(:a, :b);
UPDATE accounts SET balance = balance + 1, changed_at = now() WHERE id = greatest(:a, :b);
COMMIT;
"""
# The hash that reconcile itself uses.
CHECKSUM = "SELECT count(*), sum(hashtextextended(ROW(id, owner, balance, changed_at)::text, 0)) FROM accounts"


class Phase(NamedTuple):
    seconds: float
    count: int  # of rows or events
    peak_mb: float

    @property
    def rate(self) -> float:
        return self.count / self.seconds


class Story:
    def __init__(self, lab: Lab, rows: int, smallest: Optional["Story"]) -> None:
        self.lab = lab
        self.rows = rows
        self.smallest = smallest
        self.missed = 0
        self.phases: dict[str, Phase] = {}
        settings = {"shared_buffers": "128MB"}
        self.env: Env = lab.env(pg=lab.postgres(fsync=True, settings=settings))
        self.copy = Copy(lab, self.env, pg=lab.postgres(fsync=True, settings=settings))
        self.target = ["accounts", "--target-url", self.copy.url, "--json"]

    def record(self, name: str, seconds: float, count: int, peak: float = 0) -> None:
        phase = self.phases[name] = Phase(seconds, count, peak)
        memory = f"{peak:6.1f} MB" if peak else ""
        print(f"{self.rows:>12,} rows  {name:<10} {seconds:8.2f} s {phase.rate:>12,.0f} /s {memory}", flush=True)
        if self.smallest and name in SCALED:
            self.judge(f"{name} time per row / that at {self.smallest.rows:,} rows",
                       self.smallest.phases[name].rate / phase.rate, most=1.5)

    def judge(self, what: str, value: float, least: float = 0, most: float = float("inf")) -> None:
        met = least <= value <= most
        self.missed += not met
        target = f"at least {least}" if least else f"at most {most}"
        print(f"{self.rows:>12,} rows  {'met' if met else 'MISSED':<10} {what}: {value:.3g} ({target})", flush=True)

    def command(self, *args: Any) -> tuple[float, float, Any]:
        """Seconds from start to exit, peak memory, and the JSON result."""
        began = time.monotonic()
        process = self.env.spawn(*args)
        peak = follow(process)
        seconds = time.monotonic() - began
        for line in process.logs(level="warn"):
            print(f"{args[0]} warned: {line['message']}", flush=True)
        return seconds, peak, json.loads(process.stdout() or "null")

    def load(self) -> None:
        began = time.monotonic()
        self.env.sql("CREATE TABLE accounts AS SELECT n AS id, 'customer ' || n AS owner,"
                     " 1000::numeric(14, 2) AS balance, now() AS changed_at"
                     f" FROM generate_series(1::bigint, {self.rows}) n")
        self.env.sql("ALTER TABLE accounts ADD PRIMARY KEY (id)")
        self.env.sql("VACUUM ANALYZE accounts")
        self.record("load", time.monotonic() - began, self.rows)

    def start_transfers(self) -> Process:
        script = self.lab.directory / "transfer.sql"
        script.write_text(TRANSFER)
        return self.lab.process([self.env.pg.bin / "pgbench", "-n", "-c", 4, "-R", TRANSFERS_PER_SECOND, "-T", 86400,
                                 "-D", f"accounts={self.rows}", "-f", script, self.env.database_url],
                                env=clean_environment())

    def hand_over(self) -> None:
        """Backfill, publish and mirror, one after the other, so that each rate is that of one command."""
        seconds, peak, result = self.command("backfill", "accounts", "--max-backlog", 0, "--json")
        self.record("backfill", seconds, self.rows, peak)
        assert result["snapshots"] == self.rows, result
        seconds, peak, _ = self.command("run", "--drain", "--timeout", "6h")
        self.record("drain", seconds, self.env.js.count(), peak)
        self.judge("backfill / drain rate", self.phases["backfill"].rate / self.phases["drain"].rate, least=0.5)
        self.publisher = self.env.start()
        seconds, peak, result = self.command("mirror", *self.target, "--drain")
        self.record("mirror", seconds, result["events"], peak)
        self.judge("mirror / drain rate", self.phases["mirror"].rate / self.phases["drain"].rate, least=0.5)
        self.mirror = self.copy.follow()
        self.wait_for_mirror()

    def wait_for_mirror(self) -> None:
        goal = self.env.js.count()
        passed = "SELECT stream_seq >= %s AND NOT EXISTS (SELECT FROM outboxd_mirror_tx) FROM outboxd_mirror"
        wait_until(lambda: self.copy.sql(passed, [goal])[0][0], "the mirror", 3600)

    def checksum(self) -> bool:
        return self.env.sql(CHECKSUM) == self.copy.sql(CHECKSUM)

    def check(self) -> None:
        # Reconcile goes first, so that it is the one to meet cold pages.
        seconds, peak, result = self.command("reconcile", *self.target)
        self.record("reconcile", seconds, self.rows, peak)
        assert result["ok"] and result["source_rows"] == result["target_rows"] == self.rows, result
        began = time.monotonic()
        self.checksum()
        self.record("checksum", time.monotonic() - began, self.rows)
        self.judge("reconcile / checksum time", seconds / self.phases["checksum"].seconds, most=3)

    def tamper_and_repair(self) -> None:
        """A transfer may mend a row before it is found."""
        ids = [self.rows * (2 * n + 1) // (2 * TAMPERED) for n in range(TAMPERED)]
        first = self.env.one("SELECT max(id) FROM outbox.event")
        behind_the_triggers(self.env, f"UPDATE accounts SET owner = 'nobody' WHERE id = ANY (ARRAY{ids})")
        seconds, peak, result = self.command("reconcile", *self.target, "--repair")
        self.record("repair", seconds, self.rows, peak)
        events = self.env.one("SELECT count(*) FROM outbox.event WHERE id > %s AND event_type <> 'updated'", [first])
        self.judge(f"events to repair {result['differences']} of {TAMPERED} tampered rows", events, most=20)
        assert {int(example["key"][0]) for example in result["examples"]} <= set(ids), result

    def one_large_transaction(self) -> None:
        rows = min(self.rows, LARGE_TRANSACTION)
        self.env.sql("UPDATE accounts SET balance = balance + 1 WHERE id <= %s", [rows])
        began = time.monotonic()
        self.command("run", "--drain", "--timeout", "6h")
        self.wait_for_mirror()
        self.record("one commit", time.monotonic() - began, rows, peak_mb(self.mirror.pid))
        commits = self.copy.sql("SELECT count(DISTINCT xmin::text) FROM accounts WHERE id <= %s", [rows])[0][0]
        self.judge("transactions of the copy that applied it", commits, most=1)

    def tell(self) -> None:
        self.load()
        transfers = self.start_transfers()
        self.env.sql("SELECT outbox.track('accounts')")
        self.hand_over()
        self.check()
        self.tamper_and_repair()
        assert transfers.running and "error" not in transfers.log(), transfers.log()
        transfers.kill()
        self.one_large_transaction()
        self.judge("largest process, MB", max(peak_mb(self.publisher.pid), peak_mb(self.mirror.pid),
                                              *(phase.peak_mb for phase in self.phases.values())), most=64)
        assert self.checksum(), "the copy differs from the table"
        print(f"{self.rows:>12,} rows  the copy equals the table", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int, nargs="+", help="accounts; larger counts are compared with the smallest")
    stories: list[Story] = []
    for rows in sorted(parser.parse_args().rows):
        with Lab() as lab:
            stories.append(Story(lab, rows, stories[0] if stories else None))
            stories[-1].tell()
    return 1 if any(story.missed for story in stories) else 0


if __name__ == "__main__":
    sys.exit(main())
