"""What happens to one outbox of a process is not taken for another's, and holds no other up."""

import threading
import time

import pytest

from support import wait_until
from support.tenants import assert_delivered, emit, install, wait_sent


def test_a_publisher_that_migrates_does_not_bring_a_dropped_schema_back(lab):
    env = lab.env(migrate=False)
    env.sql("CREATE SCHEMA t_a; CREATE SCHEMA t_gone")
    publisher = env.start("--schema", "t_*", "--migrate", "--lease", "2s")
    wait_until(lambda: len(publisher.logs("connected to PostgreSQL")) == 2, "both to be installed")
    env.sql("DROP SCHEMA t_gone CASCADE")
    exists = "SELECT to_regnamespace('t_gone') IS NOT NULL"
    wait_until(lambda: publisher.logs("no longer served") or env.one(exists), "the publisher to notice")
    assert not env.one(exists)
    emit(env, "t_a")
    wait_sent(env, "t_a")


def test_outboxes_come_and_go_while_the_connection_that_listens_is_held_up(lab):
    env = lab.env(pg=lab.postgres(settings={"max_prepared_transactions": 0}), migrate=False)
    install(env, "t_idle", "t_gone", "t_stuck")
    holder = env.connect()
    holder.execute("SELECT pg_advisory_xact_lock(7)")
    publisher = env.start("--schema", "t_*", "--database-timeout", "10m")
    wait_until(lambda: len(publisher.logs("holding 16 of")) == 3, "all to be served")
    env.sql("""CREATE FUNCTION stick() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0 AS
                 'BEGIN PERFORM pg_advisory_xact_lock(7) FROM pg_listening_channels(); RETURN NULL; END';
               CREATE TRIGGER stick AFTER INSERT ON t_stuck.publisher EXECUTE FUNCTION stick()""")
    wait_until(lambda: env.one("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"),
               "a heartbeat to get stuck")

    with env.connect() as conn:
        conn.execute("DROP SCHEMA t_gone CASCADE")
    install(env, "t_new")
    publisher.wait_log("no longer served")
    for schema in ("t_idle", "t_new"):
        emit(env, schema)
        wait_sent(env, schema)
        assert_delivered(env, schema)
    holder.rollback()


def test_a_mapping_of_one_outboxs_subject_is_not_believed_of_anothers(lab):
    env = lab.env(nats=lab.nats(config='mappings { "t_a.>": "shared.>" }'), migrate=False)
    install(env, "t_a", "t_b")
    env.js.create_stream("SHARED", ["shared.>"])
    env.js.create_stream("OTHER", ["t_b.>"])
    env.sql("SELECT t_a.configure('stream', 'SHARED'), t_b.configure('stream', 'SHARED')")
    publisher = env.start("--schema", "t_*")
    emit(env, "t_a")
    wait_sent(env, "t_a")
    emit(env, "t_b")
    wait_until(lambda: publisher.logs("do not cover t_b") or env.js.count("OTHER"), "the event to be tried")
    assert env.js.count("OTHER") == 0


@pytest.mark.slow
def test_large_events_of_many_outboxes_wait_for_a_slow_link_without_ending_it(lab):
    env = lab.env(nats=lab.nats(config="max_payload: 8MB"), migrate=False)
    schemas = [f"t_{n}" for n in range(9)]
    install(env, *schemas)
    for schema in schemas:
        env.sql(f"SELECT {schema}.configure('max_event_bytes', '8000000')")
        emit(env, schema)
    held = threading.Event()

    def hold_payloads(direction, data):
        """For less than it takes a check to time out, after which an outbox would not send."""
        if b"x" * 100 in data and not held.is_set():
            held.set()
            time.sleep(2)
        return data

    proxy = lab.proxy(env.nats.port, hook=hold_payloads)
    publisher = env.start("--schema", "t_*", "--lease", "1m", nats_url=f"nats://127.0.0.1:{proxy.port}")
    wait_sent(env, *schemas)
    env.sql("; ".join(f"SELECT {schema}.emit('order', 1, 'placed', to_jsonb(repeat('x', 7000000)))"
                      for schema in schemas))
    wait_sent(env, *schemas)
    assert held.is_set() and not publisher.logs("too slowly")
