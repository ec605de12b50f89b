"""Gives an outbox one of each thing that a release stores, with commands that every release has."""

import json

from support.env import Env

from . import OWNER, ROLES

STREAM = {"subjects": ["outbox.>"], "max_msg_size": 4000}
TOO_LARGE = {"pad": "x" * 5000}


def live_a_little(env: Env, copy: Env) -> None:
    env.run("migrate", "--lanes", 4, "--set", "retention=forever",
            *(f"--grant={role}={level}" for role, level in ROLES.items()))
    env.js.create_stream(**STREAM)
    owner = env.connect(OWNER, autocommit=True)
    env.sql("""
        CREATE TABLE account (id integer PRIMARY KEY, balance numeric, secret text);
        INSERT INTO account SELECT n, 100, 'hidden' FROM generate_series(1, 3) n;
        SELECT outbox.track('account', exclude => '{secret}');
        CREATE TABLE legacy (id uuid PRIMARY KEY, aggregatetype text, aggregateid text, type text, payload jsonb);
        SELECT outbox.adopt('legacy');
        GRANT ALL ON account, legacy TO app;
        SELECT outbox.hold('audit', now() - interval '1 day');
        SELECT outbox.route('invoice', 'OUTBOX', 'outbox.billing.{event_type}')""", conn=owner)
    env.run("backfill", "account")

    env.emit("order", 1, "placed", '{"total": 19.90, "by": "Zoë"}', {"traceparent": "00-1-2-01"}, key="first")
    personal = env.emit("order", 1, "addressed", {"street": "1 Main St"})
    env.sql("SELECT outbox.emit_bytes('file', 'a b', 'saved', '\\x00ff'); UPDATE account SET balance = 40 WHERE id = 1")
    env.emit("invoice", 1)
    skipped = env.emit("order", 2, payload=TOO_LARGE)
    env.emit("order", 3, payload=TOO_LARGE)
    env.drain(code=1)
    env.run("skip", skipped, "--reason", "too large")
    env.sql("SELECT outbox.redact(%s, 'asked to')", [personal])
    env.sql("SELECT outbox.replay(aggregate_type => 'file')")
    env.drain(code=1)
    env.run("mirror", "account", "--target-url", copy.database_url, "--drain")
    placed = next(message for message in env.messages() if message.aggregate == ("order", "1"))
    assert env.one("SELECT outbox.accept('ledger', %s::jsonb)", [json.dumps(placed.headers)]) == "apply"

    for aggregate_id in (1, 2, 3):
        env.emit("order", aggregate_id)
    env.emit_many(40, aggregate_type="bulk")  # past the point where a transaction stops writing the counter
    env.sql("UPDATE account SET balance = 100 WHERE id = 1; DELETE FROM account WHERE id = 2")
    assert env.states().keys() == {"sent", "pending", "parked", "skipped"}
