"""Kills the readers, the backfill, the source and the outbox's database at random, while writers change a captured
table. At the end the stream must hold every change once and in order, and the copy must equal the table."""

import argparse
import contextlib
import random
import threading
import time
from typing import Any, Callable

import psycopg

from support import Lab, wait_until
from support.outboxd import Publisher
from support.source import LOGICAL, Source
from support.tables import Copy, changes, fold, live_rows

ACCOUNTS = 6000
WRITERS = 3


def write(source: Source, seed: int, stop: threading.Event) -> None:
    """Each transaction leaves a row in `ledger` with the number of its changes, so that none can go missing unseen."""
    chance = random.Random(seed)
    while not stop.is_set():
        with contextlib.suppress(psycopg.OperationalError), source.pg.connect(source.database, autocommit=False) as db:
            while not stop.wait(0.01):
                key, kind = chance.randint(1, ACCOUNTS), chance.random()
                count = db.execute(
                    "UPDATE accounts SET balance = balance + 1 WHERE id <> %s" if kind < 0.001 else
                    "DELETE FROM accounts WHERE id = %s" if kind < 0.1 else
                    "INSERT INTO accounts VALUES (%s, 7) ON CONFLICT DO NOTHING" if kind < 0.2 else
                    "UPDATE accounts SET balance = balance + 1 WHERE id = %s", [key]).rowcount
                db.execute("INSERT INTO ledger (changes) VALUES (%s)", [count])
                db.rollback() if chance.random() < 0.1 else db.commit()
        time.sleep(0.1)


class Stage:
    def __init__(self, lab: Lab, seed: int) -> None:
        self.chance = random.Random(seed)
        self.env = lab.env(pg=lab.postgres())
        self.source = Source(lab, self.env, lab.postgres(settings=LOGICAL))
        self.copy = Copy(lab, self.env, pg=lab.postgres())
        self.source.accounts(ACCOUNTS)
        self.source.sql("CREATE TABLE ledger (id serial PRIMARY KEY, changes int);"
                        f"ALTER ROLE {self.source.role} SET wal_sender_timeout = '3s'")
        self.source.begin("ledger")
        self.on_source = ["--source-url", self.source.url]
        self.env.start()
        self.copy.follow(*self.on_source)
        self.readers = [self.reader(), self.reader()]
        self.backfill = self.backfiller()

    def reader(self) -> Publisher:
        return self.env.spawn("capture", *self.on_source)

    def backfiller(self) -> Publisher:
        return self.env.spawn("backfill", "accounts", "--batch", 20, *self.on_source)

    def kill_reader(self) -> None:
        which = self.chance.randrange(2)
        self.readers[which].kill()
        self.readers[which] = self.reader()

    def freeze_reader(self) -> None:
        reader = self.chance.choice(self.readers)
        reader.freeze()
        time.sleep(self.chance.uniform(1, 5))
        reader.thaw()

    def kill_backfill(self) -> None:
        self.backfill.kill()
        self.backfill = self.backfiller()

    def crash(self, pg: Any) -> None:
        pg.crash()
        time.sleep(self.chance.random())
        pg.start()

    def faults(self) -> dict[str, Callable[[], Any]]:
        return {"kill a reader": self.kill_reader, "freeze a reader": self.freeze_reader,
                "kill the backfill": self.kill_backfill, "crash the source": lambda: self.crash(self.source.pg),
                "restart the source": self.source.pg.restart, "crash the outbox": lambda: self.crash(self.env.pg)}

    def judge(self) -> int:
        self.backfill.kill()
        self.source.run("backfill", "accounts")
        self.source.drain()
        assert fold(changes(self.env, "aggregate_type = 'public.accounts'")) == live_rows(self.source)
        ledger = changes(self.env, "aggregate_type = 'public.ledger'")
        assert len(ledger) == len(fold(ledger)) and fold(ledger) == live_rows(self.source, "ledger")
        assert self.env.sql("""
            SELECT txid FROM outbox.event WHERE event_type <> 'snapshot' GROUP BY txid
            HAVING count(*) - 1 IS DISTINCT FROM sum((convert_from(payload, 'UTF8')::json #>> '{after,changes}')::int)
                OR count(*) <> (SELECT size FROM outbox._transaction_size(txid))""") == []
        self.env.wait_sent(300)
        wait_until(lambda: self.copy.rows() == sorted(self.source.sql("SELECT t::text FROM accounts t")),
                   "the copy to equal the table", 300, 0.5)
        return len(self.env.assert_delivered())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=60)
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 30))
    options = parser.parse_args()
    print(f"seed {options.seed}", flush=True)
    with Lab() as lab:
        stage, stop = Stage(lab, options.seed), threading.Event()
        writers = [threading.Thread(target=write, args=(stage.source, options.seed + n, stop)) for n in range(WRITERS)]
        for writer in writers:
            writer.start()
        try:
            names = (list(stage.faults()) * options.faults)[:options.faults]
            stage.chance.shuffle(names)
            for name in names:
                time.sleep(stage.chance.uniform(0.2, 2))
                print(name, flush=True)
                stage.faults()[name]()
                assert all(reader.running for reader in stage.readers), [reader.log() for reader in stage.readers]
        finally:
            stop.set()
            for writer in writers:
                writer.join()
        print(f"{stage.judge()} events after {options.faults} faults: each once and in order, and the copy is exact")


if __name__ == "__main__":
    main()
