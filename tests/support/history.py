"""Consuming and pruning, for tests of retention."""

from typing import Any, Sequence

from .env import Env
from .nats_client import Message, NoResponders
from .system import wait_until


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
