"""Moving an outbox to another server: by a subscription, without its sequences, and by pg_upgrade."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import wait_until
from support.copies import attach, by_base_backup, by_dump
from support.faults import journal
from support.postgres import initdb
from support.system import run


@pytest.fixture
def env(lab):
    return lab.env(pg=lab.postgres(settings={"wal_level": "logical"}))


def subscribe(old, new, copy_data):
    new.sql(f"CREATE SUBSCRIPTION move CONNECTION '{old.database_url}' PUBLICATION move WITH (copy_data = {copy_data})")


def cut_over(old, new):
    wait_until(lambda: new.one("SELECT coalesce(bool_and(srsubstate = 'r'), true) FROM pg_subscription_rel"),
               "the first copy")
    end = old.one("SELECT pg_current_wal_lsn()::text")
    wait_until(lambda: old.one("SELECT bool_and(confirmed_flush_lsn >= %s::pg_lsn) FROM pg_replication_slots", [end]),
               "the subscriber to catch up")
    new.sql("DROP SUBSCRIPTION move")


def write_and_check(new, before):
    """The application writes from several sessions before any command has run. Old and new aggregates stay apart."""
    def write(worker):
        connection = new.connect(autocommit=True)
        new.emit("invoice", worker, payload={"of": "invoice"}, key="first", conn=connection)
        new.emit_many(25, aggregates=5, conn=connection)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    new.sql("SELECT outbox.hold('audit')")
    for worker in range(4):
        assert new.sql("SELECT aggregate_seq, payload FROM outbox.history('invoice', %s)", [worker]) == \
            [(1, {"of": "invoice"})]
    new.drain(code=3)
    new.run("confirm", "moved")
    new.drain()
    messages = new.messages()
    for aggregate in range(1, 6):
        assert [m.number for m in messages if m.aggregate == ("order", str(aggregate))] == \
            list(range(1, before // 5 + 21))
    assert len(messages) == before + 104 and not journal(new, "epoch")
    new.run("verify")


@pytest.mark.parametrize("pruned", [False, True], ids=["kept", "pruned"])
def test_move_by_subscription(lab, env, pruned):
    env.emit_many(500, aggregates=5)
    env.drain()
    if pruned:
        env.configure(retention="0", resend_window="0")
        env.run("prune")
        env.configure(retention="7d")
        assert not env.states()
    new = by_dump(lab, env, "--schema-only")
    env.sql("CREATE PUBLICATION move FOR ALL TABLES")
    subscribe(env, new, True)
    env.emit_many(100, aggregates=5)
    cut_over(env, new)
    write_and_check(new, 600)


def test_move_by_subscription_onto_a_dump_whose_sequences_were_in_step(lab, env):
    env.emit_many(50, aggregates=5)
    env.drain()
    new = by_dump(lab, env)
    with new.connect() as trial:
        new.emit(conn=trial)
        trial.rollback()
    env.sql("CREATE PUBLICATION move FOR ALL TABLES")
    subscribe(env, new, False)
    env.emit_many(500, aggregates=5)
    cut_over(env, new)
    write_and_check(new, 550)


def test_move_by_a_loader_that_leaves_the_sequences_out(lab, env):
    env.emit_many(50, aggregates=5)
    env.drain()
    env.emit_many(50, aggregates=5)
    new = lab.env(pg=lab.postgres(), nats=env.nats, migrate=False)
    lines = env.pg.dump(env.database).splitlines()
    new.pg.psql("\n".join(line for line in lines if not line.startswith("SELECT pg_catalog.setval")),
                database=new.database)
    write_and_check(new, 100)


def test_first_emit_after_a_start_does_not_hold_up_others_until_it_commits(lab, env):
    env.emit()
    copy = by_base_backup(lab, env)
    copy.emit("order", 1, conn=copy.connect())
    copy.emit("order", 2, conn=copy.connect(autocommit=True, options="-c lock_timeout=5s"))
    assert copy.one("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'") == 0


@pytest.mark.slow
def test_pg_upgrade_needs_no_operator(lab, env):
    """To the same major version, unless TEST_PG_UPGRADE_BIN names a newer one."""
    env.emit_many(50, aggregates=5)
    env.drain()
    env.emit_many(50, aggregates=5)
    system = "SELECT system_identifier FROM pg_control_system()"
    before = env.one(system)
    checksums = "--enable" if env.one("SHOW data_checksums") == "on" else "--disable"
    env.pg.stop()

    pg = lab.postgres(start=False)
    pg.bin = Path(os.environ.get("TEST_PG_UPGRADE_BIN", pg.bin))
    initdb(pg.bin, pg.data)
    pg.start().stop()
    run([pg.bin / "pg_checksums", checksums, "--no-sync", pg.data], unprivileged=True, cwd=pg.directory, check=False)
    run([pg.bin / "pg_upgrade", "-U", "postgres", "-b", env.pg.bin, "-B", pg.bin, "-d", env.pg.data, "-D", pg.data,
         "-p", env.pg.port, "-P", pg.port], unprivileged=True, cwd=pg.directory)
    new = attach(lab, env, pg.start(), env.database)
    assert new.one(system) != before
    new.emit_many(50, aggregates=5)
    new.drain()
    assert {message.headers["ce-epoch"] for message in new.assert_delivered()} == {"1"}
    migrated = new.run("migrate")
    assert "up to date" in migrated.stdout and "put back" not in migrated.stderr
