"""What the run says while it goes on."""

import contextlib
import time
from datetime import datetime, timezone
from pathlib import Path

import psycopg

from support import NatsError

from .stage import STREAM, Stage

EVERY_S = 10
STALL_S = 120


class Report:
    """Times are in UTC, like those in the logs of outboxd and PostgreSQL."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._began = time.monotonic()

    def note(self, text: str) -> str:
        """Only to the file."""
        clock = datetime.now(timezone.utc).strftime("%H:%M:%S.%f")[:-3]
        line = f"{clock} {time.monotonic() - self._began:6.1f} s  {text}"
        with self._path.open("a") as file:
            file.write(line + "\n")
        return line

    def say(self, text: str) -> None:
        print(self.note(text), flush=True)


class Progress:
    """A server that is away keeps its last figure."""

    def __init__(self, stage: Stage, report: Report) -> None:
        self.report = report
        self._stage = stage
        self._client = stage.nats.client(timeout=1)
        self._figures = {"stored": 0, "applied": 0, "pruned": 0}
        self._shown_at = time.monotonic()
        self._rose_at = dict.fromkeys(self._figures, self._shown_at)

    def show(self, lead: str) -> None:
        with contextlib.suppress(NatsError):
            self._record("stored", self._client.count(STREAM))
        with contextlib.suppress(psycopg.OperationalError):
            self._record("applied", self._stage.answers().get("apply", 0))
            self._record("pruned", self._stage.pruned_events())
        self._shown_at = time.monotonic()
        self.report.say(f"{lead}: " + ", ".join(f"{count:,} {name}" for name, count in self._figures.items()))

    def watch(self, lead: str, figure: str = "stored") -> None:
        """Shows the figures now and then, and fails the run if `figure` stands still."""
        assert self._stage.consumer_is_well(), f"the consumer failed:\n{self._stage.consumer.log()[-2000:]}"
        if time.monotonic() < self._shown_at + EVERY_S:
            return
        self.show(lead)
        if time.monotonic() > self._rose_at[figure] + STALL_S:
            self.report.note(self._stage.describe())
            raise AssertionError(f"nothing has been {figure} for {STALL_S} s")

    def _record(self, name: str, count: int) -> None:
        if count > self._figures[name]:
            self._figures[name], self._rose_at[name] = count, time.monotonic()
