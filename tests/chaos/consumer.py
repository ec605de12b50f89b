"""Usage: python -m chaos.consumer DATABASE_URL NATS_PORT...

Folds each aggregate's events into a digest that depends on their order, and leaves it to outbox.accept to undo
redeliveries and replays. It is a process of its own, so that it can be killed between commit and acknowledgement."""

import contextlib
import json
import random
import sys
import time

import psycopg

from support import Message, NatsClient, NatsError, NoResponders

from .actor import is_lost_connection
from .stage import CONSUMER, STREAM

BATCH = 1000
# This share of the messages is dropped unacknowledged, so that later ones overtake them.
MISLAID = 0.002
PULL = json.dumps({"batch": BATCH, "expires": 250_000_000})

# A message that comes too early waits in set_aside for the one before it, as in deploy/examples/consumer.
SCHEMA = f"""
CREATE TABLE fold (id integer PRIMARY KEY, events bigint NOT NULL, digest text NOT NULL);
CREATE TABLE set_aside (id integer, number bigint, headers jsonb, body text, PRIMARY KEY (id, number));
CREATE TABLE answers (answer text PRIMARY KEY, times bigint NOT NULL);

CREATE FUNCTION consume(messages jsonb) RETURNS void LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    head jsonb;
    content text;
    aggregate integer;
    seq bigint;
    given text[] := '{{}}';
    verdict text;
BEGIN
    FOR head, content IN SELECT m -> 0, m ->> 1 FROM jsonb_array_elements(messages) m LOOP
        aggregate := head ->> 'ce-subject';
        seq := head ->> 'ce-aggregateseq';
        LOOP
            verdict := outbox.accept('{CONSUMER}', head);
            given := given || verdict;
            IF verdict = 'gap' THEN
                INSERT INTO set_aside VALUES (aggregate, seq, head, content) ON CONFLICT DO NOTHING;
            END IF;
            EXIT WHEN verdict <> 'apply';
            content := (head ->> 'ce-id') || content;
            INSERT INTO fold AS f VALUES (aggregate, 1, md5(content))
            ON CONFLICT (id) DO UPDATE SET events = f.events + 1, digest = md5(f.digest || content);
            seq := seq + 1;
            DELETE FROM set_aside WHERE id = aggregate AND number = seq RETURNING headers, body INTO head, content;
            EXIT WHEN NOT FOUND;
        END LOOP;
    END LOOP;
    INSERT INTO answers AS a SELECT answer, count(*) FROM unnest(given) answer GROUP BY 1 ORDER BY 1
    ON CONFLICT (answer) DO UPDATE SET times = a.times + excluded.times;
END
$$"""


class Puller(NatsClient):
    """Keeps one inbox. A newer server delivers only once a quorum knows of it, which can be after the pull's end."""

    def next_batch(self) -> list[Message]:
        messages: list[Message] = []
        try:
            if not self._socket:
                self.connect()
                self._send(f"SUB {self._inbox} 1\r\n".encode())
            self._send(f"PUB $JS.API.CONSUMER.MSG.NEXT.{STREAM}.{CONSUMER} {self._inbox} {len(PULL)}\r\n{PULL}\r\n"
                       .encode())
            while len(messages) < BATCH and (delivery := self._next(time.monotonic() + self.timeout)):
                if delivery[1].status == 503:
                    raise NoResponders()
                if delivery[1].status:
                    break
                messages.append(delivery[1])
        except NatsError:
            # This node may be cut off from the others.
            self.close()
            self.ports.append(self.ports.pop(0))
            time.sleep(0.1)
        return messages

    def acknowledge(self, messages: list[Message]) -> None:
        """In one write. If it fails, the messages come again."""
        if not self._socket:
            return
        with contextlib.suppress(NatsError):
            self._send("".join(f"PUB {message.reply} 0\r\n\r\n" for message in messages).encode())


def consume(link: psycopg.Connection, puller: Puller) -> None:
    while True:
        if messages := [message for message in puller.next_batch() if random.random() >= MISLAID]:
            with link.transaction():
                # The backend of a killed consumer may still be at work, and two batches could deadlock.
                link.execute("SELECT pg_advisory_xact_lock(0)")
                link.execute("SELECT consume(%s)", [json.dumps([(m.headers, m.data.decode()) for m in messages])])
            puller.acknowledge(messages)


def main(database_url: str, *ports: str) -> None:
    puller = Puller([int(port) for port in ports], timeout=1)
    while True:
        try:
            with psycopg.connect(database_url, autocommit=True, target_session_attrs="read-write",
                                 application_name="consumer") as link:
                consume(link, puller)
        except psycopg.Error as error:
            if not is_lost_connection(error):
                raise
            time.sleep(0.1)


if __name__ == "__main__":
    main(*sys.argv[1:])
