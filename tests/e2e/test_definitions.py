"""`doctor` notices, and `migrate` puts back, functions, views and triggers that differ from the binary's."""

import re
import threading

import psycopg
import pytest

import upgrade
from e2e.test_doctor import Report
from e2e.test_upgrade import definitions
from support import REPO, wait_until

VERSION = max(int(path.name[:3]) for path in (REPO / "sql/migrations").iterdir())
DAMAGE = {
    "DROP FUNCTION outbox.retry_all": "retry_all",
    "CREATE OR REPLACE FUNCTION outbox._caller() RETURNS name LANGUAGE sql STABLE AS 'SELECT user'": "_caller",
    "ALTER FUNCTION outbox.forget SECURITY INVOKER": "forget",
    "ALTER FUNCTION outbox._append RESET search_path": "_append",
    "ALTER FUNCTION outbox.route SET work_mem = '1GB'": "route",
    "ALTER FUNCTION outbox._store_event IMMUTABLE": "_store_event",
    "ALTER FUNCTION outbox.retry OWNER TO {other}": "retry",
    "DROP FUNCTION outbox.release; CREATE PROCEDURE outbox.release(other text) LANGUAGE sql AS ''": "release",
    "CREATE OR REPLACE FUNCTION outbox._lane_count() RETURNS integer LANGUAGE sql AS 'SELECT 1'": "_lane_count",
}
RELATION_DAMAGE = {
    "DROP VIEW outbox.parked": "parked",
    "DROP TRIGGER insert_event ON outbox.events": "insert_event",
    "CREATE OR REPLACE VIEW outbox.routes AS SELECT aggregate_type, stream, subject FROM outbox.routing WHERE false":
        "routes",
    "ALTER VIEW outbox.accepted RENAME consumer TO reader": "accepted",
    "ALTER VIEW outbox.events SET (security_barrier)": "events",
}


def migrate(env, printed, *arguments):
    """What it said."""
    if not printed:
        return env.run("migrate", *arguments).stderr
    script = env.run("migrate", "--print", "--from", VERSION, *arguments).stdout
    return env.pg.psql(script, database=env.database).stderr


@pytest.mark.parametrize("printed", [False, True], ids=["run", "printed"])
@pytest.mark.parametrize("damage", [DAMAGE, RELATION_DAMAGE], ids=["functions", "relations"])
def test_damage_is_named_and_put_back(lab, damage, printed):
    env = lab.env(lanes=3)
    env.role("writer"), env.role("operator")
    sound = definitions(env)
    assert Report(env).levels("schema") == {"ok"}
    for statement in damage:
        env.sql(statement.format(other=env.pg.create_role()))
    report, said = Report(env), migrate(env, printed)
    for name in damage.values():
        report.expect("schema", "problem", rf"\b{name}\b.* was (dropped|altered).*outboxd migrate")
        assert name in said
    assert definitions(env) == sound
    assert Report(env).levels("schema") == {"ok"}
    assert env.run("migrate").stderr == ""


@pytest.mark.parametrize("printed", [False, True], ids=["run", "printed"])
@pytest.mark.parametrize("name", ["installed", "_manifest", "_access_list"])
def test_the_functions_that_describe_the_schema_are_put_back_too(lab, name, printed):
    env = lab.env(lanes=3)
    sound = definitions(env)
    env.sql(f"DROP FUNCTION outbox.{name}")
    Report(env).expect("schema", "problem", f"{name}.*outboxd migrate")
    migrate(env, printed)
    assert definitions(env) == sound


def test_mending_a_function_waits_for_no_open_transaction(env):
    writer = env.connect()
    env.sql("INSERT INTO outbox.events (aggregate_type, aggregate_id, event_type) VALUES ('o', '1', 'e')", conn=writer)
    env.sql("ALTER FUNCTION outbox._append SECURITY INVOKER")
    env.run("migrate")
    env.emit("o", 1, conn=writer)
    writer.commit()
    assert env.states() == {"pending": 2}


def test_a_writer_that_takes_its_locks_in_another_order_never_loses_a_deadlock(env):
    env.sql("DROP VIEW outbox.parked")
    done, failures, commits = threading.Event(), [], []

    def write():
        with env.pg.connect(env.database) as connection:
            while not done.wait(0.1):
                try:
                    connection.execute("SELECT outbox.emit('o', 1, 'e', '1'); SELECT pg_sleep(0.1);"
                                       "INSERT INTO outbox.events (aggregate_type, aggregate_id, event_type)"
                                       " VALUES ('o', '1', 'e')")
                    commits.append(None)
                except psycopg.Error as error:
                    failures.append(error)

    writer = threading.Thread(target=write)
    writer.start()
    try:
        wait_until(lambda: commits, "a commit")
        wait_until(lambda: env.run("migrate", code=None).code == 0, "a migration that gets its locks")
    finally:
        done.set()
        writer.join()
    assert failures == []
    assert env.states() == {"pending": 2 * len(commits)} and env.sql("TABLE outbox.parked") == []


def test_users_objects_stay_and_are_named(env):
    env.sql("""CREATE FUNCTION outbox.emit(integer) RETURNS integer LANGUAGE sql AS 'SELECT 7';
               CREATE VIEW outbox.mine AS SELECT event_id FROM outbox.events;
               CREATE VIEW report AS SELECT stream FROM outbox.routes;
               DROP VIEW outbox.parked""")
    env.run("migrate")
    assert env.sql("SELECT outbox.emit(1), (SELECT count(*) FROM outbox.mine, report)") == [(7, 0)]
    report = Report(env)
    report.expect("schema", "warning", r"outbox.emit\(integer\) is not outboxd's")
    report.expect("schema", "warning", "outbox.mine is not outboxd's")
    env.sql("ALTER VIEW outbox.routes RENAME subject TO topic")
    assert "objects of yours use it" in env.run("migrate", code=3).stderr
    assert env.sql("TABLE report") == []


def test_retired_functions_are_dropped_once_nothing_of_the_user_s_needs_them(env):
    sound = definitions(env)
    manifest = env.one("SELECT outbox._manifest()").replace("build ", "build 0") + (
        "- - function outbox.old()\n- - function outbox.retry(text)\n- - view outbox.older\n")
    env.sql(f"""CREATE FUNCTION outbox.old() RETURNS integer LANGUAGE sql AS 'SELECT 1';
                CREATE VIEW outbox.older AS SELECT outbox.old();
                CREATE FUNCTION outbox.retry(text) RETURNS integer LANGUAGE sql AS 'SELECT 1';
                CREATE VIEW report AS SELECT outbox.retry('x'::text);
                CREATE OR REPLACE FUNCTION outbox._manifest() RETURNS text LANGUAGE sql AS $$ SELECT '{manifest}' $$""")
    Report(env).expect("schema", "problem", "another build")
    assert "outbox.retry(text) is retired, and was kept" in env.run("migrate").stderr
    assert env.sql("SELECT to_regproc('outbox.old'), to_regclass('outbox.older'), * FROM report") == [(None, None, 1)]
    Report(env).expect("schema", "warning", r"retry\(text\) is left from an earlier release")
    env.sql("DROP VIEW report")
    env.run("migrate")
    assert definitions(env) == sound


def test_a_restored_dump_is_intact_whatever_the_session_s_settings(lab, env):
    restored = lab.env(migrate=False, encoding="LATIN1")
    restored.pg.psql(env.pg.dump(env.database, "--quote-all-identifiers", "--no-comments"), database=restored.database)
    options = {"PGOPTIONS": "-c search_path=outbox -c quote_all_identifiers=on -c standard_conforming_strings=off"}
    assert Report(restored, env=options).levels("schema") == {"ok"}
    assert "put back" not in restored.run("migrate", env=options).stderr


def test_an_upgrade_by_a_superuser_leaves_everything_with_the_owner(lab):
    env, _ = upgrade.load(lab, upgrade.RELEASES[0])
    env.run("migrate", database_url=env.url())
    owners = {line.split()[-1] for line in definitions(env) if re.match("ALTER .* OWNER TO", line)}
    assert owners == {f"{upgrade.OWNER};"}
    assert Report(env).levels("schema") == {"ok"}
