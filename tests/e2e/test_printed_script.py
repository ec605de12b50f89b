"""What `migrate --print` writes survives any tool, and leaves the caller's transaction and session alone."""

import re

import psycopg
import pytest

import upgrade

SETTINGS = "SELECT name, setting FROM pg_settings ORDER BY 1"
AWKWARD = "a?b:c%s$1${d}\\e';--/*é*/"


def printed(lab, *arguments):
    return lab.outboxd().run("migrate", "--print", *arguments).stdout


def statements(script):
    return re.sub(r"\A(-- [\w ,.]*\n)+", "", script).split(";\n")[:-1]


def test_it_holds_nothing_that_a_tool_takes_for_its_own(lab):
    for start, form, count in [(0, [], 1), (1, [], 2), (0, ["--no-transaction"], 1), (1, ["--no-transaction"], 1)]:
        found = statements(printed(lab, "--from", start, "--grant", f"{AWKWARD}=writer", *form))
        assert len(found) == count
        for statement in found:
            assert re.fullmatch(r"DO E'([^']+|'')*+'", statement)
            assert re.findall(r"(?a)[^\w \n.,'()\[\]=<>+*/|!^~\\-]|\\(?!x[0-9a-f]{2})|--|/\*|\*/| \n", statement) == []
    assert "--print" in lab.outboxd().run("migrate", "--no-transaction", code=2,
                                          database_url=f"postgres://127.0.0.1:{lab.port()}/none").stderr


def test_it_leaves_the_transaction_and_the_settings_as_it_found_them(lab):
    env = lab.env(migrate=False, encoding="LATIN1")
    role = env.pg.create_role() + AWKWARD
    env.sql(psycopg.sql.SQL("CREATE ROLE {}").format(psycopg.sql.Identifier(role)))
    script = printed(lab, "--grant", f"{role}=writer")
    tool = env.connect(options="-c standard_conforming_strings=off -c quote_all_identifiers=on")
    tool.execute("DO $$ BEGIN END $$")  # loads the settings of PL/pgSQL
    tool.execute("CREATE SCHEMA mine; SET search_path = mine; SET LOCAL lock_timeout = '77s'; SAVEPOINT mine")
    before = env.sql(SETTINGS, conn=tool)
    for text in (script, script.replace("\n", "\r\n")):
        tool.execute("ROLLBACK TO mine")
        tool.execute(text, prepare=True)
        assert env.sql(SETTINGS, conn=tool) == before
        assert env.one("SELECT current_setting('outbox.build') || current_setting('outbox.after')", conn=tool) == ""
        assert env.one("SELECT to_regnamespace('outbox')") is None, "nothing is committed"
    tool.commit()
    assert [env.one(f"SHOW {name}", conn=tool) for name in ("search_path", "lock_timeout")] == ['"mine"', "0"]
    assert env.one("SELECT has_table_privilege(%s, 'outbox.events', 'INSERT')", [role])
    assert env.sql("SELECT FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()", conn=tool) == []
    assert env.run("migrate").stderr == ""

    with pytest.raises(psycopg.Error, match="was changed after outboxd printed it"):
        env.sql(script.replace("max_event_bytes", "max_event_octets"))


@pytest.mark.no_c
def test_an_upgrade_never_runs_on_an_old_snapshot_and_retires_only_after_its_commit(lab):
    env, _ = upgrade.load(lab, "0.1.0")
    env.sql(f"ALTER DATABASE {env.database} SET default_transaction_isolation = 'repeatable read'")
    old_functions = "SELECT count(*) FROM pg_proc WHERE proname = 'relay_scan'"
    tool = env.connect(upgrade.OWNER)
    for form in ([], ["--no-transaction"]):
        script = printed(lab, "--from", 1, *form)
        with pytest.raises(psycopg.Error, match="needs a READ COMMITTED transaction"):
            tool.execute(script)
        tool.rollback()
        tool.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
        tool.execute(script)
        assert env.one("SELECT version FROM outbox.installed()", conn=tool) > 1
        assert env.one(old_functions, conn=tool) == 1
        tool.rollback()
        assert env.one("SELECT version FROM outbox.installed()") == 1
    env.pg.psql(printed(lab, "--from", 1), database=env.database)
    assert env.one(old_functions) == 0
    assert "up to date" in env.run("migrate").stdout
