"""A thread that takes part in the run until it is told to stop."""

import random
import threading

import psycopg

from .stage import Stage


def is_lost_connection(error: Exception) -> bool:
    """Only this is the faults' doing. A deadlock or a timeout would be the publisher's."""
    return isinstance(error, psycopg.OperationalError) and (error.sqlstate or "08").startswith(("57P", "08"))


class Actor(threading.Thread):
    """Its random choices follow from the seed and its name."""

    def __init__(self, stage: Stage, name: str, seed: int) -> None:
        super().__init__(name=name, daemon=True)
        self.stage = stage
        self.chance = random.Random(f"{seed} {name}")
        self.stopping = threading.Event()
        self._failure: Exception | None = None

    def act(self) -> None:
        raise NotImplementedError

    def run(self) -> None:
        try:
            self.act()
        except Exception as error:
            self._failure = error

    def raise_failure(self) -> None:
        if self._failure:
            raise RuntimeError(f"{self.name} failed") from self._failure


class Client(Actor):
    """An actor that starts again whenever it loses its connection to the database."""

    def session(self) -> None:
        raise NotImplementedError

    def act(self) -> None:
        while not self.stopping.is_set():
            try:
                self.session()
            except psycopg.Error as error:
                if not is_lost_connection(error):
                    raise
