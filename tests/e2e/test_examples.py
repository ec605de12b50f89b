"""The programs in deploy/examples, as the docs give them. They need `deploy/deps.sh drivers`."""

import os
import shutil

import pytest

from support import wait_until
from support.storage import requeue
from support.system import REPO, clean_environment, run

pytestmark = pytest.mark.extra

EXAMPLES = REPO / "deploy/examples"
IDS = ["A-1", "42", "0b8f6c1e-5a7d-4c3b-9e21-7d4f0a6b8c55"]
DRIVERS = {
    "psycopg": (["/usr/bin/python3", "emit.py"], {}),
    "node-postgres": (["node", "emit.mjs"], {}),
    "jdbc": (["java", "-cp", "/usr/share/java/postgresql.jar", "Emit.java"], {}),
    "activerecord": (["ruby", "emit.rb"], {}),
    "pgx": (["go", "run", "emit.go"], {"statement_cache_mode": "describe"}),
}


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    """The consumer and the recipes in one folder, with the locked npm packages."""
    run([REPO / "deploy/deps.sh", "drivers"], timeout=900)
    folder = tmp_path_factory.mktemp("examples")
    for name in ("consumer", "drivers"):
        shutil.copytree(EXAMPLES / name, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("node_modules"))
    run(["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund"], cwd=folder, env=dict(os.environ), timeout=280)
    return folder


def run_driver(lab, env, folder, argv, options):
    """As a role that may only write events, through PgBouncer in transaction mode."""
    writer = env.role("writer")
    pooler = lab.pgbouncer(env.pg, settings={"ignore_startup_parameters": "extra_float_digits"}, users={writer: ""})
    return run(argv, cwd=folder, timeout=240, env=clean_environment({
        "DATABASE_URL": pooler.url(env.database, writer, **options),
        "JDBC_URL": f"jdbc:postgresql://127.0.0.1:{pooler.port}/{env.database}?user={writer}&prepareThreshold=0",
        "GO111MODULE": "off", "GOPATH": "/usr/share/gocode", "GOCACHE": str(folder / "go-cache"), "CGO_ENABLED": "0"}))


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_driver_emits_with_text_integer_and_uuid_ids(lab, env, examples, driver):
    run_driver(lab, env, examples, *DRIVERS[driver])
    assert env.sql("SELECT aggregate_id, aggregate_seq, event_type, payload, payload_bytes, content_type, headers"
                   " FROM outbox.events ORDER BY created_at") == [row for name in IDS for row in [
                       (name, 1, "placed", {"total": 19}, None, "application/json", None),
                       (name, 2, "paid", {"total": 19}, None, "application/json", {"tenant": "acme"}),
                       (name, 3, "scanned", None, b"\x00\xff", "image/png", {"tenant": "acme"})]]
    assert env.one("SELECT count(idempotency_key) FROM outbox.event") == 3


def test_the_activerecord_recipe_escapes_the_query_cache(lab, env, examples):
    run_driver(lab, env, examples, ["ruby", "-r", "./emit.rb", "-e", """
        ActiveRecord::Base.cache do
          2.times { outbox("SELECT outbox.emit('recipe', 1, 'e', '{}')") }
          2.times { ActiveRecord::Base.connection.select_value("SELECT outbox.emit('cached', 1, 'e', '{}')") }
          2.times { OutboxEvent.create!(aggregate_type: "model", aggregate_id: 1, event_type: "e").id or fail }
        end"""], {})
    assert dict(env.sql("SELECT aggregate_type, count(*) FROM outbox.events WHERE event_type = 'e' GROUP BY 1")) == {
        "recipe": 2, "cached": 1, "model": 2}


class Consumer:
    """The example, with a database of its own."""

    def __init__(self, lab, env, folder, **variables):
        self.db = lab.env(nats=env.nats)
        role = self.db.role("consumer")
        self.db.sql((folder / "schema.sql").read_text() + f"GRANT ALL ON applied, set_aside, collected TO {role}")
        self.start = lambda nats_url=env.nats_url: lab.process(["node", "consumer.js"], cwd=folder, env=(
            clean_environment({"DATABASE_URL": self.db.url(role), "NATS_URL": nats_url, **variables})))

    def applied(self):
        return self.db.sql("SELECT aggregate_id, aggregate_seq FROM applied ORDER BY position")


def test_redelivery_applies_each_event_once_and_in_order(lab, env, examples):
    for name in "AAB":
        env.emit("order", name)
        env.drain()
    env.js.create_consumer("OUTBOX", "example", ack_wait=600 * 10**9)
    [first] = env.js.fetch("OUTBOX", "example", 1, wait=10)  # taken by a worker that never finishes it
    consumer = Consumer(lab, env, examples)
    process = consumer.start()
    process.wait_for(lambda: consumer.applied() == [("B", 1)], "B1 to pass the gap in A")
    assert consumer.db.one("SELECT aggregate_seq FROM set_aside") == 2

    env.js.ack(first, b"-NAK")
    process.wait_for(lambda: len(consumer.applied()) == 3, "A1 and A2")
    requeue(env, first.event_id)
    env.drain()
    process.wait_for(lambda: "duplicate order A 1" in process.log(), "the resend to be passed over")
    assert consumer.applied() == [("B", 1), ("A", 1), ("A", 2)]
    assert consumer.db.one("SELECT count(*) FROM set_aside") == 0
    assert process.stop() == 0


def test_a_transaction_is_applied_whole_and_in_its_turn(lab, env, examples):
    for names in ["AB", "BCC", "D", "CA"]:
        with env.connect() as writer:
            for name in names:
                env.emit("order", name, conn=writer)
        env.drain()
    env.js.create_consumer("OUTBOX", "example", ack_wait=600 * 10**9)
    [first] = env.js.fetch("OUTBOX", "example", 1, wait=10)  # half of the first, for which all but D wait
    consumer = Consumer(lab, env, examples, WHOLE_TRANSACTIONS="1")
    consumer.db.sql("ALTER TABLE applied ADD here xid8 DEFAULT pg_current_xact_id()")
    process = consumer.start()
    process.wait_for(lambda: process.log().count("collected") == 7, "the other messages")
    assert consumer.applied() == [("D", 1)]

    env.js.ack(first, b"-NAK")
    process.wait_for(lambda: len(consumer.applied()) == 8, "the three transactions")
    assert consumer.applied()[1:] == [("A", 1), ("B", 1), ("B", 2), ("C", 1), ("C", 2), ("C", 3), ("A", 2)]
    assert consumer.db.one("SELECT count(DISTINCT here) FROM applied") == 2
    requeue(env, first.event_id)
    env.drain()
    process.wait_for(lambda: "duplicate" in process.log(), "the resend to be passed over")
    assert (len(consumer.applied()), consumer.db.one("SELECT count(*) FROM collected")) == (8, 0)


@pytest.mark.parametrize("config, login, written", [
    ('user: app, password: "hunter2@/,"', {"user": "app", "password": "hunter2@/,"}, "app:hunter2%40%2F%2C"),
    ("token: hunter2", {"token": "hunter2"}, "hunter2"),
], ids=["password", "token"])
def test_the_consumer_takes_the_nats_url_that_outboxd_takes(lab, examples, config, login, written):
    env = lab.env(nats=lab.nats(config=f"authorization {{ {config} }}", login=login))
    address = f"{written}@127.0.0.1:{env.nats.port}"
    env.emit("order", "A")
    env.run("run", "--drain", nats_url=f"nats://{address}")
    consumer = Consumer(lab, env, examples)
    for url, complaint in [(f"tls://{address}", "tls"), ("nats://app:hunter2/@127.0.0.1", "NATS_URL is malformed")]:
        refused = consumer.start(url)
        assert refused.wait() == 1 and complaint in refused.log() and "hunter2" not in refused.log()
    consumer.start(f"nats://{address}").wait_for(lambda: consumer.applied() == [("A", 1)], "the event")


def test_two_workers_survive_being_killed(lab, env, examples):
    env.emit_many(600, aggregates=10)
    env.drain()
    env.js.create_consumer("OUTBOX", "example", ack_wait=10**9)
    consumer = Consumer(lab, env, examples)
    for _ in range(2):
        before, workers = len(consumer.applied()), [consumer.start(), consumer.start()]
        wait_until(lambda: len(consumer.applied()) >= min(before + 50, 600), "some progress")
        for worker in workers:
            worker.kill()
    consumer.start().wait_for(lambda: len(consumer.applied()) >= 600, "all events")
    applied = consumer.applied()
    for name in range(1, 11):
        assert [number for each, number in applied if each == str(name)] == list(range(1, 61))


def test_every_kind_of_message_is_a_valid_cloud_event(lab, env, examples):
    name = 'é "100%" Nats-x'
    env.emit("Billing::Invoice", name, "a b.c", {"n": 1}, {"traceparent": "00-1-2-01", "ce-tenant": "a b"})
    env.emit("Billing::Invoice", name, "empty", None)
    env.sql("SELECT outbox.emit_bytes('Billing::Invoice', %s, 'raw', '\\x00ff')", [name])
    env.sql("SELECT outbox.skip(%s, 'test')", [env.emit("Billing::Invoice", name)])
    env.drain()
    headers = dict(env.messages()[0].headers)
    env.js.js_publish("outbox.bad", b"", {**headers, "Nats-Msg-Id": "bad", "ce-time": "yesterday"})
    consumer = Consumer(lab, env, examples)
    process = consumer.start()
    process.wait_for(lambda: "message 5 is not an event" in process.log(), "the SDK to refuse a wrong time")
    rows = consumer.db.sql("SELECT aggregate_id, event_type, payload FROM applied ORDER BY position")
    assert rows[:3] == [(name, "a b.c", b'{"n": 1}'), (name, "empty", b""), (name, "raw", b"\x00\xff")]
    assert [row[1] for row in rows[3:]] == ["outbox.skipped"]
