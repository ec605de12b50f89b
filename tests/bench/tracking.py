"""What tracking costs a writer: instructions and WAL for one row's UPDATE, and the time of statements on many rows.

Instructions are counted by callgrind in a single-user backend, for a prepared statement in its own transaction.
To compare with another build, name it in TEST_OUTBOXD."""

import argparse
import re
import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from support import Lab  # noqa: E402
from support.env import Env  # noqa: E402
from support.system import run  # noqa: E402

TARGET = 4.5
WARM_UP, COUNTED = 20, 300
# A further column, and the arguments of track.
CASES = {"plain": ("", ""),
         "exclude": (", secret text DEFAULT md5('')", ", exclude => '{secret}'"),
         "jsonb": (""", doc jsonb DEFAULT '{"tags": ["a", "b"], "limit": 100}'""", ""),
         "enum": (", mood mood DEFAULT 'calm'", "")}


def insert(table: str, rows: int) -> str:
    return f"INSERT INTO {table} SELECT n, 'owner ' || n, 100, now() FROM generate_series(1, {rows}) n"


def in_bulk(table: str, rows: int) -> list[str]:
    return [insert(table, rows), f"UPDATE {table} SET balance = balance + 1", f"DELETE FROM {table}"]


def create(env: Env, table: str, case: str, rows: int, tracked: bool) -> None:
    column, arguments = CASES[case]
    env.sql(f"CREATE TABLE {table} (id bigint PRIMARY KEY, owner text, balance numeric, changed timestamptz {column})")
    if tracked:
        env.sql(f"SELECT outbox.track('{table}' {arguments})")
    env.sql(insert(table, rows))


def update(table: str) -> str:
    return f"UPDATE {table} SET balance = balance + 1 WHERE id = $1"


def wal_bytes(env: Env, table: str) -> float:
    """For each update, without the images of whole pages that follow a checkpoint."""
    for _ in range(2):
        start = env.one("SELECT pg_current_wal_insert_lsn()")
        for row in range(1, 301):
            env.sql(update(table).replace("$1", str(row)))
    return float(env.one("SELECT pg_current_wal_insert_lsn() - %s::pg_lsn", [start])) / 300


def instructions(env: Env, tables: list[str]) -> dict[str, float]:
    """For each update, by table. The server must be stopped. Each call of pg_backend_pid ends a part of the count."""
    lines = []
    for table in tables:
        lines.append(f"PREPARE {table} AS {update(table)}")
        for rows in range(301, 301 + WARM_UP), range(401, 401 + COUNTED):
            lines += [f"EXECUTE {table}({row})" for row in rows] + ["SELECT pg_backend_pid()"]
    out = env.pg.directory / "callgrind"
    done = run(["valgrind", "--tool=callgrind", "--dump-before=pg_backend_pid", f"--callgrind-out-file={out}",
                env.pg.bin / "postgres", "--single", "-D", env.pg.data, env.database],
               input="\n".join(lines) + "\n", cwd=env.pg.directory, timeout=600, unprivileged=True)
    assert "ERROR" not in done.stderr, done.stderr
    return {table: int(re.findall(r"^summary: (\d+)", Path(f"{out}.{2 * place}").read_text(), re.M)[0]) / COUNTED
            for place, table in enumerate(tables, 1)}


def one_row(lab: Lab, cases: list[str]) -> None:
    env = lab.env(pg=lab.postgres(settings={"autovacuum": "off"}))
    env.sql("CREATE TYPE mood AS ENUM ('calm')")
    wal = {}
    for case in cases:
        for table in (f"{case}_bare", case + "_tracked"):
            create(env, table, case, 1000, table.endswith("tracked"))
            wal[table] = wal_bytes(env, table)
    env.pg.stop()
    counted = instructions(env, list(wal))
    for case in cases:
        bare, tracked = counted[case + "_bare"], counted[case + "_tracked"]
        verdict = "" if case == "enum" else f"; at most {TARGET}: {'met' if tracked / bare <= TARGET else 'MISSED'}"
        print(f"one row, {case:8} {bare:9,.0f} -> {tracked:9,.0f} instructions ({tracked / bare:.2f} times{verdict}), "
              f"{wal[case + '_bare']:.0f} -> {wal[case + '_tracked']:.0f} bytes of WAL", flush=True)


def many_rows(lab: Lab, rows: int, runs: int) -> None:
    env = lab.env(pg=lab.postgres(settings={"autovacuum": "off", "max_wal_size": "8GB", "shared_buffers": "512MB"}))
    for kind in ("bare", "tracked"):
        seconds: dict[str, list[float]] = {}
        for number in range(runs):
            table = f"{kind}{number}"
            create(env, table, "plain", 0, kind == "tracked")
            for statement in in_bulk(table, rows):
                start = time.perf_counter()
                env.sql(statement)
                seconds.setdefault(statement.split()[0], []).append(time.perf_counter() - start)
        print(f"{rows:,} rows, {kind:8}",
              ", ".join(f"{verb} {statistics.median(each):.2f} s" for verb, each in seconds.items()), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="*", default=list(CASES), choices=CASES, help="of the one-row UPDATE")
    parser.add_argument("--rows", type=int, default=100_000, help="in one statement; 0 leaves that part out")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a new folder for the servers' files and callgrind's profiles")
    options = parser.parse_args()
    with Lab() as lab:
        lab.keep_in = options.keep
        if options.cases:
            one_row(lab, options.cases)
        if options.rows:
            many_rows(lab, options.rows, options.runs)


if __name__ == "__main__":
    main()
