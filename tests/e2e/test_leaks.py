"""Neither row values nor secrets get into a log or the list of processes."""

from pathlib import Path

import pytest

from support.tables import Copy

SECRET = "hunter2"
RAISE = ("CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {}; RETURN NEW; END $$;"
         "CREATE TRIGGER f BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION f()")


def tracked_copy(lab, env, columns: str) -> Copy:
    env.sql("CREATE TABLE t (id text PRIMARY KEY, v text); SELECT outbox.track('t')")
    env.sql("INSERT INTO t VALUES (%s, %s)", [SECRET, f"{SECRET} '"])
    env.drain()
    copy = Copy(lab, env, "t")
    copy.sql(f"CREATE TABLE t ({columns})")
    return copy


@pytest.mark.parametrize("column, trigger, said", [
    ("integer", None, "22P02"), ("uuid", None, "22P02"), ("tsvector", None, "42601"), ("regclass", None, "42602"),
    ("text CONSTRAINT short CHECK (length(v) < 3)", None, "short"),
    ("text", "RAISE 'no %', NEW.v USING HINT = NEW.v, ERRCODE = 'check_violation'", "23514"),
    ("text", "RAISE WARNING 'odd %', NEW.v; RAISE NOTICE '%', NEW.v; EXECUTE 'SELECT ' || NEW.id", "42703")])
def test_a_value_that_the_copy_refuses_is_not_in_the_mirrors_log(lab, env, column, trigger, said):
    copy = tracked_copy(lab, env, f"id text PRIMARY KEY, v {column}")
    if trigger:
        copy.sql(RAISE.format(trigger) + "; ALTER TABLE t ENABLE ALWAYS TRIGGER f")
    log = copy.mirror("--log-level", "debug", code=3).stderr
    assert SECRET not in log and said in log and "stream sequences 1 to 1" in log


def test_a_key_that_the_copy_cannot_hold_is_not_in_reconciles_log(lab, env):
    log = tracked_copy(lab, env, "id integer PRIMARY KEY, v text").reconcile(code=3).stderr
    assert SECRET not in log and "22P02" in log


def test_a_value_that_cannot_be_read_is_not_in_backfills_log(env):
    env.sql("CREATE TABLE t (id int PRIMARY KEY, v text); SELECT outbox.track('t')")
    env.sql("INSERT INTO t VALUES (1, %s)", [SECRET])
    env.sql("ALTER TABLE outbox.event ADD CHECK (convert_from(payload, 'UTF8')::int > 0) NOT VALID")
    log = env.run("backfill", "t", code=None).stderr
    assert SECRET not in log and "22P02" in log


def command_line(process) -> str:
    return Path(f"/proc/{process.pid}/cmdline").read_text().replace("\0", " ")


def test_secrets_given_as_flags_work_and_leave_the_process_list(lab):
    env = lab.env(nats=lab.nats(login={"user": "ann", "password": SECRET},
                                config=f'authorization {{ user: ann, password: "{SECRET}" }}'))
    env.sql("CREATE TABLE t (id int PRIMARY KEY); SELECT outbox.track('t')")
    copy, plain = Copy(lab, env, "t"), f"nats://127.0.0.1:{env.nats.port}"
    copy.url = f"host=127.0.0.1 port={env.pg.port} user=postgres dbname={copy.database} password={SECRET}"
    publisher = env.start("--database-url", env.url(password=SECRET), "--nats-url", plain, "--nats-user", "ann",
                          f"--nats-password={SECRET}")
    mirror = copy.follow(f"--database-url={env.url()}?password={SECRET}", "--nats-url",
                         f"nats://ann:{SECRET}@127.0.0.1:{env.nats.port}")
    refused = env.start("--nats-token", SECRET, "--nats-token", SECRET, nats_url=plain)
    refused.wait_log("NATS", level="warn")
    env.sql("INSERT INTO t VALUES (1)")
    copy.wait_equal()
    assert [SECRET in command_line(process) for process in (publisher, mirror, refused)] == [False] * 3
    assert f"--nats-url {plain} --nats-user ann --nats-password=***" in command_line(publisher)
