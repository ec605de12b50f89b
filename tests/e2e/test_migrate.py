"""`outboxd migrate`, and what the other commands do with a schema that does not fit them."""

import re

import pytest

from support import stays_true, wait_until

WAITING = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"


@pytest.fixture
def empty(lab):
    return lab.env(migrate=False)


def schema_of(env):
    return env.pg.dump(env.database, "--schema-only")


def settings_of(env):
    return {name: value for name, value in env.run("config", "--json").json().items() if name != "source"}


def rewrite_ledger(env, version="version", oldest_binary="oldest_binary", checksums="checksums"):
    """Make the schema look as if another release had installed it."""
    [row] = env.sql(f"SELECT {version}, {oldest_binary}, ({checksums})::text FROM outbox.installed()")
    env.sql("CREATE OR REPLACE FUNCTION outbox.installed(OUT version integer, OUT oldest_binary integer,"
            " OUT checksums text[]) LANGUAGE sql AS $$ SELECT %d, %d, '%s'::text[] $$" % row)


def assert_works(env):
    env.emit_many(50, aggregates=25)
    env.drain()
    env.assert_delivered()


def test_repeating_it_changes_nothing(empty):
    first = empty.run("migrate", "--json").json()
    assert first["from"] == 0
    empty.configure(retention="3d")
    empty.emit()
    before = schema_of(empty), empty.run("config").stdout, empty.sql("SELECT * FROM outbox.events")
    assert empty.run("migrate", "--json").json() == {"from": first["version"], "version": first["version"]}
    assert "up to date" in empty.run("migrate").stdout
    assert (schema_of(empty), empty.run("config").stdout, empty.sql("SELECT * FROM outbox.events")) == before


def test_of_several_at_once_one_installs_and_all_succeed(empty):
    empty.sql(f"ALTER DATABASE {empty.database} SET default_transaction_isolation = 'serializable'")
    gate = empty.connect()
    gate.execute("SELECT pg_advisory_xact_lock(('x00' || encode('outboxd', 'hex'))::bit(64)::bigint)")
    runners = [empty.spawn("migrate", "--json") for _ in range(3)]
    wait_until(lambda: empty.one(WAITING) == 3, "all three to wait their turn")
    gate.rollback()
    assert [runner.wait() for runner in runners] == [0, 0, 0]
    assert sum('"from":0' in runner.stdout() for runner in runners) == 1
    assert_works(empty)


def test_open_transactions_block_neither_a_restart_nor_a_repeated_migrate(env):
    env.sql("""
        CREATE FUNCTION refuse() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'DDL: %', tg_tag; END $$;
        CREATE EVENT TRIGGER no_ddl ON ddl_command_start EXECUTE FUNCTION refuse()""")
    reader = env.connect()
    for table, in env.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'outbox'"):
        reader.execute(f"LOCK outbox.{table} IN ACCESS SHARE MODE")
    env.emit("order", "open", conn=reader)
    for arguments in [[], ["--migrate"]]:
        publisher = env.start(*arguments)
        env.wait_state(env.emit())
        assert publisher.stop() == 0
    assert [runner.wait() for runner in [env.spawn("migrate"), env.spawn("migrate")]] == [0, 0]


def test_it_gives_up_on_a_lock_and_can_be_run_again(env):
    holder = env.connect()
    holder.execute("LOCK outbox.setting IN SHARE MODE")
    stderr = env.run("migrate", "--set", "retention=1d", code=3, timeout=30).stderr
    assert "lock" in stderr and "again" in stderr
    assert env.one(WAITING) == 0
    holder.rollback()
    assert settings_of(env)["retention"] == "7d"
    env.run("migrate", "--set", "retention=1d")
    assert settings_of(env)["retention"] == "1d"


def test_a_failure_leaves_nothing_behind(empty):
    assert "retention" in empty.run("migrate", "--set", "retention=soon", code=2).stderr
    assert empty.one("SELECT to_regnamespace('outbox')") is None


def test_print_gives_the_same_result_through_psql(lab, empty):
    arguments = ["--lanes", "5", "--set", "retention=3d", "--set", "hold_consumers=a'$$\\b",
                 "--grant", f"{empty.pg.create_role()}=writer"]
    script = lab.outboxd().run("migrate", "--print", *arguments).stdout  # it has no database to talk to
    assert not re.search(r"(?m)^\\", script), "Flyway and Liquibase know no psql commands"
    empty.pg.psql(script, database=empty.database)
    direct = lab.env(migrate=False)
    direct.run("migrate", *arguments)
    assert schema_of(empty) == schema_of(direct)
    assert settings_of(empty) == settings_of(direct)
    assert settings_of(empty)["hold_consumers"] == "a'$$\\b"
    assert "up to date" in empty.run("migrate").stdout
    assert_works(empty)


def test_a_printed_script_refuses_a_database_at_another_version(env):
    version = env.run("migrate", "--json").json()["version"]
    again = env.pg.psql(env.run("migrate", "--print").stdout, database=env.database, check=False)
    assert again.returncode != 0 and f"--from {version}" in again.stderr
    env.pg.psql(env.run("migrate", "--print", "--from", version, "--set", "retention=2d").stdout, database=env.database)
    assert settings_of(env)["retention"] == "2d"
    assert "--from" in env.run("migrate", "--print", "--from", version + 1, code=2).stderr
    assert "--print" in env.run("migrate", "--from", version, code=2).stderr


def test_the_lane_count_is_fixed_at_installation(empty):
    for wrong in ("0", "-1", "many", "100000"):
        assert "--lanes" in empty.run("migrate", "--lanes", wrong, code=2).stderr
    for arguments in (["--lanes", "3"], ["--lanes", "3"], []):
        empty.run("migrate", *arguments)
    assert "fixed at 3" in empty.run("migrate", "--lanes", "4", code=2).stderr
    assert empty.one("SELECT count(*) FROM outbox.lane") == 3


def truncate_everything(env):
    tables = env.one("SELECT string_agg('outbox.' || tablename, ', ') FROM pg_tables WHERE schemaname = 'outbox'")
    env.sql(f"TRUNCATE {tables} RESTART IDENTITY")


def test_it_puts_back_the_rows_that_a_truncation_took(lab):
    env = lab.env(lanes=3)
    assert_works(env)
    source = env.run("config", "source").stdout
    truncate_everything(env)
    env.js.delete_stream()
    env.run("migrate")
    assert env.one("SELECT count(*) FROM outbox.lane") == 3
    assert env.run("config", "source").stdout != source, "numbers start again, so consumers must see another source"
    assert_works(env)


def test_a_running_publisher_goes_on_after_truncation_and_migrate(env):
    env.start()
    env.wait_state(env.emit())
    truncate_everything(env)
    env.run("migrate")
    event_id = env.emit()
    env.wait_state(event_id)
    before, after = env.messages()
    assert (after.event_id, after.number) == (event_id, 1)
    assert after.headers["ce-source"] != before.headers["ce-source"]


def test_it_puts_back_the_rows_that_a_schema_only_dump_lacks(lab, empty):
    original = lab.env(lanes=3)
    writer = original.role("writer")
    empty.pg.psql(schema_of(original), database=empty.database)
    empty.run("migrate")
    assert empty.one("SELECT count(*) FROM outbox.lane") == 3
    empty.emit(conn=empty.connect(writer, autocommit=True))
    assert_works(empty)


def test_it_leaves_somebody_else_s_schema_alone(empty):
    empty.sql("CREATE SCHEMA outbox; CREATE TABLE outbox.mine ()")
    before = schema_of(empty)
    assert "schema named outbox exists" in empty.run("migrate", code=3).stderr
    assert schema_of(empty) == before


def test_an_encoding_with_no_way_to_utf8_is_refused_by_name(lab):
    env = lab.env(encoding="MULE_INTERNAL", migrate=False)
    assert "MULE_INTERNAL" in env.run("migrate", code=3).stderr


def test_other_checksums_are_refused(env):
    rewrite_ledger(env, checksums="md5('another build') || checksums[2:]")
    assert "checksum" in env.run("migrate", code=3).stderr


def test_a_missing_schema_names_the_remedy_and_run_waits_for_it(empty):
    assert "outboxd migrate" in empty.run("config", code=3).stderr
    publisher = empty.start()
    publisher.wait_log("outboxd migrate")
    assert empty.one("SELECT to_regnamespace('outbox')") is None
    empty.run("migrate")
    empty.wait_state(empty.emit())


def test_run_can_migrate_first(empty):
    empty.start("--migrate")
    empty.start("--migrate")
    wait_until(lambda: empty.one("SELECT to_regnamespace('outbox') IS NOT NULL"), "the schema")
    empty.wait_state(empty.emit())


def test_a_rollback_survives_a_compatible_migration(env):
    rewrite_ledger(env, version="version + 1", checksums="checksums || md5('next')")
    newer = schema_of(env)
    env.run("migrate")
    env.drain("--migrate")
    assert schema_of(env) == newer, "an older binary must not put its own functions back"
    assert_works(env)


def test_a_schema_that_is_too_new_names_the_remedy(env):
    running = env.start()
    env.wait_state(env.emit())
    rewrite_ledger(env, version="version + 1", oldest_binary="version + 1", checksums="checksums || md5('next')")
    for command in ("migrate", "config"):
        assert "Upgrade outboxd" in env.run(command, code=3).stderr
    for publisher in (running, env.start()):
        publisher.wait_log("too new.*Upgrade outboxd")
    event_id = env.emit()
    stays_true(lambda: env.state(event_id) == "pending", "an outdated publisher sends nothing", seconds=0.5)
