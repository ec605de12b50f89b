"""Who causes which faults, and how often. The tormentors work at the same time, so their faults overlap."""

import time
from typing import Callable, NamedTuple, Sequence

from . import faults
from .actor import Actor
from .stage import Stage


class Repertoire(NamedTuple):
    faults: Sequence[faults.Fault]
    pause_s: tuple[float, float]
    # Whether nothing may be sent during such a fault
    stops_all: bool = False


REPERTOIRES = {
    "publisher": Repertoire([faults.kill_publisher, faults.freeze_publisher, faults.step_down_publisher], (0.3, 1.5)),
    "network": Repertoire([faults.cut_publisher, faults.partition_publisher_from_nats,
                           faults.partition_publisher_from_postgres], (0.5, 2.0)),
    "consumer": Repertoire([faults.kill_consumer], (10.0, 30.0)),
    "nats": Repertoire([faults.kill_nats, faults.freeze_nats, faults.cut_nats, faults.step_down_nats,
                        faults.partition_nats, faults.partition_nats_one_way, faults.partition_nats_flapping],
                       (1.0, 4.0), stops_all=True),
    "batches": Repertoire([faults.forbid_batches], (10.0, 30.0)),
    "postgres": Repertoire([faults.kill_postgres, faults.freeze_postgres, faults.cut_postgres, faults.block_standby,
                            faults.step_down_postgres, faults.fail_over_postgres], (3.0, 8.0), stops_all=True),
}
OUTLAST_EVERY = 80
# A server is spared, for a while, as long as the publishers are this far behind. Otherwise most events would be
# sent after the last fault, and prove little. It is also spared while the run is late.
BACKLOG_EVENTS, RESPITE_S = 30_000, 15


class Tormentor(Actor):
    """Plays its repertoire in shuffled rounds, so that even a short run has every fault."""

    def __init__(self, stage: Stage, name: str, seed: int, note: Callable[[str], object],
                 late: Callable[[], bool]) -> None:
        super().__init__(stage, name, seed)
        self.done: list[str] = []
        self._repertoire = REPERTOIRES[name]
        self._note, self._late = note, late

    @property
    def played_all(self) -> bool:
        return len(self.done) >= len(self._repertoire.faults)

    def act(self) -> None:
        to_play: list[faults.Fault] = []
        while self._rest():
            to_play = to_play or self.chance.sample(self._repertoire.faults, len(self._repertoire.faults))
            outlast = self.name == "publisher" and len(self.done) % OUTLAST_EVERY == OUTLAST_EVERY - 1
            fault, began = faults.outlast_window if outlast else to_play.pop(), time.monotonic()
            self._note(f"{fault.__name__} begins")
            target = fault(self.stage, self.chance)
            self.done.append(fault.__name__)
            self._note(f"{fault.__name__} ({target}) took {time.monotonic() - began:.1f} s")

    def _rest(self) -> bool:
        """False if the run is over."""
        self.stopping.wait(self.chance.uniform(*self._repertoire.pause_s))
        respite_end = time.monotonic() + (RESPITE_S if self._repertoire.stops_all else 0)
        while (not self.stopping.is_set() and time.monotonic() < respite_end
               and (self._late() or self.stage.backlog_exceeds(BACKLOG_EVENTS))):
            self.stopping.wait(0.5)
        return not self.stopping.is_set()
