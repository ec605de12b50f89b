"""What one emit costs PostgreSQL, in instructions and bytes of WAL. Neither depends on the machine's load.

Each statement is prepared, and runs in a single-user backend under callgrind. A warm-up leaves out the planning.
"""

import argparse
import re
import sys
from pathlib import Path
from typing import NamedTuple, Optional

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from rig import PAYLOAD, PLAIN_TABLE  # noqa: E402
from support import Lab  # noqa: E402
from support.system import run  # noqa: E402

AGGREGATES = 1000
WARM_UP = 7  # PostgreSQL plans anew five times
# Made in the statement, since a single-user backend spends 100 instructions on each byte of its input.
BODY = f"""('{{"n":' || $1::text || ',"pad":"{"x" * (PAYLOAD - 18)}"}}')"""
TRACE = """'{"traceparent": "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"}'"""
EMIT = "SELECT outbox.emit('order', $1, 'changed', $2)"


class Case(NamedTuple):
    statement: str  # of $1, an aggregate's id, and $2, the payload
    events: int = 1
    after: str = ""
    prepared: bool = True

    def run(self, number: int) -> str:
        call = f"EXECUTE s ({number})" if self.prepared else self.sql().replace("$1", str(number))
        return f"{call}\n{self.after}".rstrip()

    def sql(self) -> str:
        return self.statement.replace("$2", BODY)


CASES = {
    "SELECT $1": Case("SELECT $1"),
    "plain INSERT": Case("INSERT INTO plain_outbox (aggregate_type, aggregate_id, event_type, payload)"
                         " VALUES ('order', $1, 'changed', $2::json)"),
    "emit": Case(EMIT),
    "new aggregate": Case("SELECT outbox.emit('new', $1, 'changed', $2)"),
    "with a header": Case(f"SELECT outbox.emit('order', $1, 'changed', $2, {TRACE}::jsonb)"),
    "type with a dot": Case("SELECT outbox.emit('shop.order', $1, 'changed', $2)"),
    "with a key": Case("SELECT outbox.emit('order', $1, 'changed', $2, idempotency_key => 'k' || $1)"),
    "not prepared": Case(EMIT, prepared=False),
    "then RESET ALL": Case(EMIT, after="RESET ALL"),
    "two": Case(f"{EMIT} UNION ALL {EMIT}", 2),
    "bulk": Case(f"SELECT count(outbox.emit('order', n % {AGGREGATES}, 'changed', $2)) FROM generate_series(1, 100) n",
                 100),
    "bulk on one": Case("SELECT count(outbox.emit('order', $1, 'changed', $2)) FROM generate_series(1, 200)", 200),
}


def measure(lab: Lab, binary: Optional[Path], cases: dict[str, Case]) -> dict[str, tuple[float, float]]:
    """The instructions and bytes of WAL for an event of each case, in the schema that this binary installs."""
    pg = lab.postgres(settings={"max_prepared_transactions": 0, "full_page_writes": "off"})
    lab.outboxd(pg.url("postgres"), None, binary).run("migrate")
    pg.sql(f"{PLAIN_TABLE}; SELECT outbox.emit('order', n, 'made', '1') FROM generate_series(0, {AGGREGATES}) n")
    pg.sql("VACUUM ANALYZE")
    pg.stop()

    # Callgrind writes a file at each pg_sleep.
    mark = "SELECT pg_sleep(0), pg_current_wal_insert_lsn() - '0/0' AS wal"
    lines, events = [], []
    for case in cases.values():
        times = max(100 // case.events, 2)
        runs = [case.run(number) for number in range(WARM_UP + times)]
        lines += [f"PREPARE s (int) AS {case.sql()}", *runs[:WARM_UP], mark, *runs[WARM_UP:], mark,
                  "DEALLOCATE s"]
        events.append(times * case.events)
    done = run(["valgrind", "--tool=callgrind", "--dump-before=pg_sleep", "--callgrind-out-file=profile",
                pg.bin / "postgres", "--single", "-D", pg.data, "postgres"], input="\n".join([*lines, ""]),
               unprivileged=True, cwd=pg.directory, timeout=900)
    assert "ERROR:" not in done.stderr, done.stderr[:2000]
    wal = [int(each) for each in re.findall(r'wal = "(\d+)"', done.stdout)]
    results = {}
    for place, name in enumerate(cases):
        [instructions] = re.findall(r"(?m)^totals: (\d+)", (pg.directory / f"profile.{2 * place + 2}").read_text())
        results[name] = int(instructions) / events[place], (wal[2 * place + 1] - wal[2 * place]) / events[place]
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of: {', '.join(CASES)}; all by default")
    parser.add_argument("--old", type=Path, metavar="BINARY", help="an earlier outboxd, whose schema is measured too")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"there is no case {unknown.pop()}")
    cases = {name: CASES[name] for name in options.cases or CASES}
    with Lab() as lab:
        columns = [measure(lab, None, cases), *([measure(lab, options.old.absolute(), cases)] if options.old else [])]
    print(f"{'for each event':16}", *(f"{title:>18}{'WAL':>7}" for title in ["instructions", "old"][:len(columns)]))
    for name in cases:
        print(f"{name:16}", *(f"{column[name][0]:18,.0f}{column[name][1]:7,.0f}" for column in columns))


if __name__ == "__main__":
    main()
