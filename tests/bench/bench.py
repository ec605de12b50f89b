"""The benchmark: `make bench`. docs/performance.md explains the method."""

import argparse
import os
import statistics
import sys
import time
import traceback
from pathlib import Path
from typing import Collection

from rig import AGGREGATES, Rig
from scenarios import ONCE, SCENARIOS, Round
from support import Lab
from support.nats_server import SUITES

AT_LEAST = {
    "outboxd / ceiling": 0.65, "outboxd / plain relay": 1.8, "one event per aggregate / usual rate": 0.8,
    "tenfold backlog / usual rate": 0.9, "old snapshot / usual rate": 0.9, "4 publishers / usual rate": 0.9,
    "one aggregate on one node / publish-and-await loop": 3, "one aggregate on three nodes / publish-and-await loop": 5,
    "emit / plain INSERT, 8 clients": 0.65, "emit / plain INSERT, 32 clients": 0.65,
    "verify / previous release": 1, "prune / previous release": 1,
}
AT_MOST = {
    "peak memory, MB": 32, "one event per aggregate: peak memory, MB": 32, "tenfold backlog: peak memory, MB": 32,
    "peak memory of verify, MB": 64, "900 KB events: peak memory, MB": 64, "peak memory / previous release": 1,
    "WAL in a backlog / plain outbox": 0.9, "disk for a sent event, bytes": 520,
    "idle publisher and backend, % of a core": 1, "idle publisher and backend / previous release": 1,
    "commit to stored at 1,000/s: p50, ms": 3, "commit to stored at 1,000/s: p99, ms": 15,
    "commit to stored at 1,000/s: p50 / previous release": 1, "commit to stored at 1,000/s: p99 / previous release": 1,
    "first event after a quiet minute: p50, ms": 15, "first event after a quiet minute: p99, ms": 60,
    "takeover after SIGTERM, s": 1, "takeover after SIGKILL, s": 6,
    "old snapshot / usual latency, p50": 1.5, "old snapshot / usual latency, p99": 1.5,
}
CHARTED = ["ceiling", "outboxd", "previous release", "plain relay", "pg-transactional-outbox"]


def show(value: float) -> str:
    return f"{float(f'{value:.3g}'):,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def table_row(name: str, values: list[float]) -> tuple[str, bool]:
    """A line of the table, and whether the median meets its target."""
    median = statistics.median(values)
    spread = f"{show(min(values))} to {show(max(values))}" if len(values) > 1 else "one run"
    target = f"at least {AT_LEAST[name]}" if name in AT_LEAST else f"at most {AT_MOST[name]}" if name in AT_MOST else ""
    met = AT_LEAST.get(name, median) <= median <= AT_MOST.get(name, median)
    return f"| {name} | {show(median)} | {spread} | {target}{'' if met else ': **missed**'} |", met


def chart(rates: dict[str, float]) -> str:
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" width="720" height="{52 + 34 * len(rates)}" '
             'font-family="sans-serif" font-size="14" fill="#222">', '<rect width="100%" height="100%" fill="#fff"/>',
             '<text x="12" y="24" font-weight="bold">Draining a backlog, events per second</text>']
    for row, (name, rate) in enumerate(rates.items()):
        y, width = 42 + 34 * row, max(1, round(400 * rate / max(rates.values())))
        colour = "#1f6feb" if name == "outboxd" else "#adb5bd"
        parts += [f'<text x="226" y="{y + 17}" text-anchor="end">{name}</text>',
                  f'<rect x="236" y="{y}" width="{width}" height="24" fill="{colour}"/>',
                  f'<text x="{244 + width}" y="{y + 17}">{show(rate)}</text>']
    return "\n".join([*parts, "</svg>\n"])


def parse_options(known: Collection[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", help=f"some of: {' '.join(known)}; all by default")
    parser.add_argument("--events", type=int, default=1_000_000, help="in the usual backlog")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--nats", choices=[*SUITES, "installed"], default="newest", help="the version of nats-server")
    parser.add_argument("--previous", type=Path, metavar="BINARY", help="an earlier release, as a contender")
    parser.add_argument("--chart", type=Path, default=Path("build/bench.svg"))
    options = parser.parse_args()
    if not set(known) >= set(options.scenarios):
        parser.error(f"the scenarios are: {' '.join(known)}")
    if options.events < AGGREGATES or options.rounds < 1:
        parser.error(f"it takes at least {AGGREGATES} events and one round")
    if options.previous and not os.access(options.previous, os.X_OK):
        parser.error(f"{options.previous} is not a program")
    return options


def main() -> int:
    known = {scenario.__name__: scenario for scenario in SCENARIOS}
    options = parse_options(known)
    chosen = [known[name] for name in options.scenarios or known]
    complete = True
    results: dict[str, list[float]] = {}

    def record(measure: str, value: float) -> None:
        results.setdefault(measure, []).append(value)
        print(f"  {measure}: {show(value)}", file=sys.stderr)

    with Lab() as lab:
        rig = Rig(lab, None if options.nats == "installed" else options.nats)
        for number in range(options.rounds):
            this_round = Round(rig, record, options.events, options.previous and options.previous.absolute())
            for scenario in (each for each in chosen if number == 0 or each not in ONCE):
                began = time.monotonic()
                try:
                    scenario(this_round)
                except Exception:  # the other scenarios are still worth having
                    traceback.print_exc()
                    complete = False
                print(f"round {number + 1}: {scenario.__name__} took {time.monotonic() - began:.0f} s", file=sys.stderr)
    rows = [table_row(*item) for item in results.items()]
    print("| measure | median | spread | target |\n|---|---|---|---|", *(line for line, _ in rows), sep="\n")
    rates = {name: statistics.median(results[f"{name}, events/s"]) for name in CHARTED
             if f"{name}, events/s" in results}
    if "ceiling" in rates:
        options.chart.write_text(chart(rates))
    return 0 if complete and all(met for _, met in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
