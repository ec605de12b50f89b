"""Old events, made quickly, for tests and measurements of retention."""

from typing import Any, Sequence

from .env import Env
from .nats_client import Message, NoResponders
from .system import wait_until


def mark_sent(env: Env, where: str = "true", stream: int = 1) -> None:
    """Record the queued deliveries of the matching rows of outbox.event as acknowledged, in order.
    No stream has them, so pruning is told to ask for no consumer."""
    env.configure(hold_consumers="none")
    env.sql("SELECT outbox._settle(%s::smallint, array_agg(id), array_agg(generation), array_agg(1), array_agg(n))"
            " FROM (SELECT id, generation, row_number() OVER (ORDER BY id)"
            "              + (SELECT coalesce(max(stream_seq), 0) FROM outbox.receipt) AS n"
            f"      FROM (SELECT * FROM outbox.event WHERE {where}) e JOIN outbox.queue q ON q.event = e.id) d",
            [stream])


def age(env: Env, by: str = "8 days", where: str = "true") -> None:
    """Move the matching events, and their receipts, into the past."""
    env.sql(f"WITH e AS (UPDATE outbox.event SET created_at = created_at - %s::interval WHERE {where} RETURNING id)"
            " UPDATE outbox.receipt SET sent_at = sent_at - %s::interval WHERE event IN (SELECT id FROM e)", [by, by])


def load_expired(env: Env, aggregate_type: str, count: int, aggregates: int, sent: bool, padding: int = 0) -> None:
    """`count` events of eight days ago, in turn on new aggregates, written straight into the tables."""
    assert count % aggregates == 0
    env.configure(hold_consumers="none")
    first = env.one("SELECT setval('outbox.position', nextval('outbox.position') + %s) - %s", [count, count])
    delivery = ("INSERT INTO outbox.receipt SELECT id, id, created_at, 0, 1, 1 FROM e" if sent else
                "INSERT INTO outbox.queue SELECT id, id, ref, seq, 0, 10, outbox._lane_of(ref) FROM e")
    env.sql(f"""
        WITH c AS (
            INSERT INTO outbox.counter (last_seq, xact, burst, aggregate_type, aggregate_id)
            SELECT {count // aggregates}, '3', 1, %s, n FROM generate_series(1, {aggregates}) n RETURNING *
        ), e AS (
            INSERT INTO outbox.event (id, ref, seq, created_at, event_id, aggregate_type, aggregate_id, event_type,
                                      payload)
            SELECT {first} + (seq - 1) * {aggregates} + aggregate_id::integer - 1, ref, seq, now() - interval '8 days',
                   gen_random_uuid(), aggregate_type, aggregate_id, 'changed',
                   to_json(repeat('x', {padding}))::text::bytea
            FROM generate_series(1, {count // aggregates}) seq, LATERAL (SELECT * FROM c OFFSET seq * 0) c
            RETURNING id, ref, seq, created_at
        ) {delivery}""", [aggregate_type])


def park(env: Env, event_id: str) -> None:
    env.sql("INSERT INTO outbox.isolated (ref, seq, since, lane, reason)"
            " SELECT ref, seq, now(), outbox._lane_of(ref), 'too large' FROM outbox.event WHERE event_id = %s"
            " ON CONFLICT (ref) DO UPDATE SET seq = excluded.seq, retry_at = NULL", [event_id])


def requeue(env: Env, event_id: str, **options: Any) -> None:
    assert env.one("SELECT outbox._requeue(ARRAY(SELECT id FROM outbox.event WHERE event_id = %s), false)",
                   [event_id], **options) == 1


def consume(env: Env, name: str, count: int, stream: str = "OUTBOX", leave: Sequence[int] = (),
            ack: bool = True) -> list[Message]:
    """Fetch a durable consumer's next messages, and acknowledge them but for the numbers in `leave`."""
    messages: list[Message] = []

    def fetch() -> bool:
        """A new consumer on a cluster gives nothing until it has a leader, and every node has heard of it."""
        messages.extend(env.js.fetch(stream, name, count - len(messages), wait=2))
        return len(messages) == count

    wait_until(fetch, f"{count} messages", ignore=NoResponders)
    done = [message for message in messages if ack and not (leave and message.number in leave)]
    for message in done:
        env.js.ack(message)
    wait_until(lambda: env.js.consumer_info(stream, name)["num_ack_pending"] == count - len(done),
               "the acknowledgements")
    return messages


def kept(env: Env) -> dict[str, list[int]]:
    """The numbers that each aggregate id still has."""
    return dict(env.sql("SELECT aggregate_id, array_agg(seq ORDER BY seq) FROM outbox.event GROUP BY 1"))


def prune(env: Env, /, code: int = 0, **options: Any) -> dict[str, Any]:
    """`outboxd prune`, after a dry run that must delete nothing and foretell the same."""
    before = env.one("SELECT count(*) FROM outbox.event")
    foretold = env.run("prune", "--dry-run", "--json", code=code, **options).json()
    assert env.one("SELECT count(*) FROM outbox.event") == before
    result: dict[str, Any] = env.run("prune", "--json", code=code, **options).json()
    assert env.one("SELECT count(*) FROM outbox.event") == before - result["events"]
    for name in ("events", "payload_bytes", "oldest_created_at", "newest_created_at", "capped_events"):
        assert foretold[name] == result[name], f"the dry run said {foretold}, but pruning {result}"
    return result


def retention_status(env: Env) -> dict[str, Any]:
    status: dict[str, Any] = env.one("SELECT outbox.retention_status()")
    return status
