"""Writes through random faults until both goals are reached, lets the publishers finish, and checks the stream."""

import argparse
import collections
import gc
import random
import shutil
import sys
import time
from pathlib import Path
from typing import Sequence

from support import REPO, Lab, wait_until
from support.nats_server import SUITES
from support.replicas import differences

from . import consumer, replays, writers
from .actor import Actor
from .progress import Progress, Report
from .stage import READER, STREAM, Stage
from .tormentor import REPERTOIRES, Tormentor
from .verdict import KINDS, Verdict

WRITERS = 8


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="chaos", description=__doc__)
    parser.add_argument("--events", type=int, required=True, help="commit at least this many")
    parser.add_argument("--faults", type=int, required=True, help="cause at least this many, and each kind once")
    parser.add_argument("--nats", choices=[*SUITES, "installed"], default="2.10", help="the version of nats-server")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6),
                        help="fixes the transactions and the order and length of the faults, but not how they meet")
    parser.add_argument("--rate", type=float, default=6000, help="the most events a second that are written")
    parser.add_argument("--seconds", type=float, default=540,
                        help="servers get more rest while the events would take longer than this to write")
    parser.add_argument("--duplicate-window", type=int, default=20, metavar="SECONDS",
                        help="must exceed the time for which faults can hold a message up")
    parser.add_argument("--logs", type=Path, default=REPO / "build/chaos",
                        help="where a failed run leaves its logs, databases and streams")
    return parser.parse_args()


def stop(actors: Sequence[Actor]) -> None:
    for actor in actors:
        actor.stopping.set()
    for actor in actors:
        actor.join(120)


def torment(stage: Stage, options: argparse.Namespace, authors: Sequence[writers.Writer],
            progress: Progress) -> list[str]:
    """Returns the name of each fault that was caused."""
    began = time.monotonic()

    def written() -> int:
        return sum(writer.certain_events for writer in authors)

    def late() -> bool:
        return written() / options.events < min(1, (time.monotonic() - began) / options.seconds)

    tormentors = [Tormentor(stage, name, options.seed, progress.report.note, late) for name in REPERTOIRES
                  if name != "batches" or stage.has_batches]
    replayer = replays.Replayer(stage, options.seed)
    actors = [*authors, replayer, *tormentors]

    def faults() -> list[str]:
        return [name for each in tormentors for name in each.done]

    def goals_reached() -> bool:
        for actor in actors:
            actor.raise_failure()
        progress.watch(f"{written():,} events, {len(faults())} faults")
        return (written() >= options.events and len(faults()) >= options.faults and replayer.events > 0
                and all(each.played_all for each in tormentors))

    for actor in actors:
        actor.start()
    try:
        wait_until(goals_reached, "the goals", 600 + 5 * max(options.faults, options.events / options.rate), 0.2)
    finally:
        stop(tormentors)
        stop(actors)
    for actor in actors:
        actor.raise_failure()
        assert not actor.is_alive(), f"{actor.name} hangs"
    return faults()


def settle(stage: Stage, progress: Progress) -> None:
    """The publishers that lived through the faults must finish the work themselves."""
    def finished() -> bool:
        progress.watch("sending the rest")
        assert all(seat.process.running for seat in stage.seats), "a publisher ended by itself"
        return stage.env.one("SELECT NOT EXISTS (SELECT FROM outbox._queued) AND outbox.replay_status() = '[]'"
                             " AND NOT EXISTS (SELECT FROM outbox.stream WHERE state <> 'ok')")
    wait_until(finished, "the publishers to finish", 600, 0.5)
    stage.wait_replicas_current()


def wait_consumed(stage: Stage, progress: Progress) -> None:
    def finished() -> bool:
        progress.watch("consuming the rest", "applied")
        return stage.all_consumed()
    wait_until(finished, "the consumer to finish", 600, 0.5)
    wait_until(stage.pruned_events, "an event to be pruned")


def run(lab: Lab, options: argparse.Namespace, report: Report) -> bool:
    stage = Stage(lab, None if options.nats == "installed" else options.nats, options.duplicate_window)
    report.say(f"seed {options.seed}, nats-server {'.'.join(map(str, stage.nats.version))},"
               f" PostgreSQL {stage.primary.major_version}")
    stage.env.sql(f"{writers.TABLES}; {replays.TABLE}")
    stage.primary.sql(consumer.SCHEMA, database=READER)
    stage.start_consumer()
    authors = [writers.Writer(stage, number, options.seed, options.rate / WRITERS) for number in range(WRITERS)]
    progress = Progress(stage, report)

    faults = torment(stage, options, authors, progress)
    for name, count in sorted(collections.Counter(faults).items()):
        report.say(f"{count:5} {name}")
    progress.show("by the last fault")
    settle(stage, progress)
    for cluster in stage.stuck_replicas:
        report.say(f"a replica stayed behind and was restarted: {cluster}")

    report.say("all is sent; reading the stream")
    verdict = Verdict(stage, authors)
    verdict.judge_stream()
    report.say(f"the stream is read; {verdict.batched:,} messages came in batches")
    if stage.has_batches and not verdict.batched:
        verdict.problems["untested"].append("no batch was stored")
    try:
        wait_consumed(stage, progress)
    except AssertionError as stall:
        verdict.problems["stuck"].append(str(stall))
    verdict.judge_fold()
    for seat in stage.seats:
        assert seat.process.stop() == 0, f"{seat.name} did not end cleanly"
    # No fault takes back what a server has acknowledged.
    for entry in stage.env.sql("SELECT action, detail FROM outbox.journal WHERE action IN ('loss', 'epoch')"):
        verdict.problems["false alarm"].append(str(entry))

    for kind, examples in verdict.problems.items():
        report.say(f"{kind}: " + "; ".join(examples[:10]))
        report.note(f"{kind}, up to 10,000:\n" + "\n".join(examples[:10_000]))
    report.say(f"{len(verdict.replays)} replays resent {len(verdict.resends):,} events; accept answered "
               + ", ".join(f"{answer} {times:,} times" for answer, times in stage.answers().items()))
    report.say(f"{len(verdict.expected):,} events committed,"
               f" {sum(writer.rolled_back_events for writer in authors):,} rolled back, {len(faults)} faults: "
               + ", ".join(f"{len(verdict.problems.get(kind, []))} {kind}" for kind in KINDS))
    if verdict.problems:
        found = differences(stage.nats, STREAM)
        report.say("the broker's replicas " + ("differ: " + "; ".join(found[:10]) if found else "agree"))
    return not verdict.problems


def main() -> int:
    options = parse_options()
    gc.disable()  # its passes over millions of remembered events would stall the proxies
    kept = options.logs / f"seed-{options.seed}"
    shutil.rmtree(kept, ignore_errors=True)
    passed = False
    with Lab() as lab:
        report = Report(lab.directory / "run.log")
        lab.keep_in = kept
        try:
            passed = run(lab, options, report)
        finally:
            report.say("PASSED" if passed else f"FAILED with --seed {options.seed}; see run.log and the rest in {kept}")
        if passed:
            lab.keep_in = None
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
