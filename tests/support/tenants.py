"""Outboxes in other schemas than the default one."""

from typing import Optional

import psycopg

from .checker import check_stream
from .env import Env
from .nats_client import Message
from .system import wait_until


def install(env: Env, *schemas: str) -> None:
    env.run("migrate", *[f"--schema={schema}" for schema in schemas])


def emit(env: Env, schema: str, conn: Optional[psycopg.Connection] = None) -> str:
    return str(env.one(f"SELECT {schema}.emit('order', 1, 'placed', '{{}}')", None, conn))


def wait_sent(env: Env, *schemas: str) -> None:
    for schema in schemas:
        wait_until(lambda: env.one(f"SELECT count(*) FROM {schema}.events WHERE state <> 'sent'") == 0,
                   f"the events of {schema} to be sent")


def assert_delivered(env: Env, schema: str) -> list[Message]:
    """The schema's default stream holds its events and no others, once each and in order."""
    rows = env.sql(f"SELECT event_id::text, aggregate_type, aggregate_id, aggregate_seq FROM {schema}.events")
    messages = env.messages(schema.upper())
    assert rows
    check_stream(messages, {row[0]: row[1:] for row in rows})
    return messages
