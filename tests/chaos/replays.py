"""An operator who keeps replaying a moment of the recent past, just ahead of pruning."""

import psycopg

from .actor import Client
from .stage import RETENTION_S, Stage

# The periods never overlap, so no event may be resent twice. A row is there if and only if its replay was committed.
TABLE = "CREATE TABLE replayed (since timestamptz PRIMARY KEY, until timestamptz NOT NULL, events bigint NOT NULL)"
REPLAY = f"""INSERT INTO replayed
             SELECT since, until, (outbox.replay(since => since, until => until) ->> 'events')::bigint
             FROM (SELECT greatest(max(until), now() - interval '{RETENTION_S / 2} s') FROM replayed) next (since),
                  LATERAL (SELECT since + interval '0.3 s') period (until)
             RETURNING events"""
REST_S = 10


class Replayer(Client):
    def __init__(self, stage: Stage, seed: int) -> None:
        super().__init__(stage, "replayer", seed)
        self.events = 0

    def session(self) -> None:
        with self.stage.connect() as link:
            selected = 0
            while not self.stopping.wait(REST_S if selected else 1):
                try:
                    [(selected,)] = link.execute(REPLAY).fetchall()
                except psycopg.errors.InvalidParameterValue as error:
                    # If the statement was held up, pruning has overtaken it, and the refusal is right.
                    if "reaches behind what is kept" not in str(error):
                        raise
                    selected = 0
                self.events += selected
