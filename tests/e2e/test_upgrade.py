"""What a release stored opens, whole, in every later one; and how an outbox is upgraded and removed."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import upgrade
from support import REPO, wait_until
from support.outboxd import find_binary

each_release = pytest.mark.parametrize("release", upgrade.RELEASES)


@pytest.fixture
def next_release():
    path = find_binary().parent / "next/outboxd"
    assert path.exists(), f"build it with: make {path}"
    return path


def definitions(env):
    """Grants come last and sorted, since a dump has them in the order in which they were given. From PostgreSQL 18
    on, a NOT NULL is named after what its table was called at the time."""
    dump = env.pg.dump(env.database, "--schema-only", "--schema=outbox")
    lines = re.sub(r"CONSTRAINT \w+ NOT NULL", "NOT NULL", dump).splitlines()
    return sorted(lines, key=lambda line: line if line.startswith("GRANT ") else "")


def assert_whole(env, copy, release):
    for query, expected in json.loads((upgrade.FOLDER / release / "answers.json").read_text()).items():
        assert [{name: row[name] for name in expected[0]} for row in upgrade.answers(env, query)] == expected, query

    env.run("confirm", "moved")  # it came from a dump
    app = env.connect("app", autocommit=True)
    first = env.one("SELECT event_id::text FROM outbox.history('order', 1) WHERE aggregate_seq = 1")
    assert env.emit("order", 1, "placed", '{"total": 19.90, "by": "Zoë"}', {"traceparent": "00-1-2-01"}, key="first",
                    conn=app) == first
    env.emit("bulk", 1, conn=app)
    env.sql("UPDATE account SET balance = 7 WHERE id = 3;"
            "INSERT INTO legacy VALUES (gen_random_uuid(), 'old', '1', 'moved', '{}')", conn=app)

    env.drain(code=1, database_url=env.url("relay"))
    assert env.states()["parked"] == 1
    env.js.update_stream(max_msg_size=-1)
    env.run("retry", "--all", database_url=env.url("night"))
    env.drain(database_url=env.url("relay"))
    assert env.states().keys() == {"sent", "skipped"}
    messages = env.assert_delivered(once=False)  # one event was replayed
    assert len({message.headers["Nats-Msg-Id"] for message in messages}) == len(messages) == len(env.expected()) + 1
    assert max(message.number for message in messages if message.aggregate == ("bulk", "1")) == 41
    assert [message.json() for message in messages if message.aggregate == ("public.account", "3")][-1]["after"] == \
        {"id": 3, "balance": 7}
    assert any(message.aggregate == ("old", "1") for message in messages)
    assert {message.headers["ce-epoch"] for message in messages} == {"1"}
    findings = env.run("verify", "--json", code=1).json()["findings"]
    assert [finding["kind"] for finding in findings] == ["unerased"], "the redacted event's copy is in the stream"

    env.run("mirror", "account", "--target-url", copy.database_url, "--drain")
    assert copy.sql("SELECT id, balance FROM account ORDER BY id") == [(1, 100), (3, 7)]


def test_this_version_is_stored(lab):
    assert lab.outboxd().run("--version").stdout.split()[1] in upgrade.RELEASES, "run `make stored-release`"


@each_release
def test_a_stored_database_migrates_and_drains_whole(lab, release):
    env, copy = upgrade.load(lab, release)
    env.run("migrate")
    fresh = lab.env(pg=env.pg, nats=env.nats, lanes=4, owner=upgrade.OWNER)
    fresh.run("migrate", *(f"--grant={role}={level}" for role, level in upgrade.ROLES.items()))
    assert definitions(env) == definitions(fresh), \
        "SQL has changed, so add a migration, if only an empty one: without one, installed schemas keep the old text"
    assert_whole(env, copy, release)


def test_a_resend_that_waits_in_schema_1_is_sent_after_the_upgrade(lab):
    env, _ = upgrade.load(lab, "0.1.0")
    skipped = env.one("SELECT event_id::text FROM outbox.events WHERE state = 'parked'")
    env.sql("SELECT outbox.skip(%s::uuid, 'too large')", [skipped])
    env.run("migrate")
    env.run("confirm", "moved")
    env.drain()
    [marker] = (message for message in env.messages() if message.header("ce-id") == skipped)
    assert marker.json()["reason"] == "too large"


def test_the_upgrade_forgets_only_a_stream_that_was_never_sent_to(lab):
    env, _ = upgrade.load(lab, "0.1.0")
    for stream in ("UNUSED", "LAST"):
        env.sql("SELECT outbox.configure('stream', %s)", [stream])
    env.sql("SELECT outbox.configure('subject', 'last.{aggregate_type}.{event_type}')")
    env.run("migrate")
    assert env.sql("SELECT id, name FROM outbox.stream ORDER BY id") == [(1, "OUTBOX"), (3, "LAST")]
    env.run("confirm", "moved")
    event_id = env.emit("order")
    env.start()
    env.wait_state(event_id)
    assert event_id in [message.header("ce-id") for message in env.messages("LAST")]


@each_release
def test_a_stored_database_survives_one_more_migration_and_a_rollback(lab, release, next_release):
    env, copy = upgrade.load(lab, release)
    migrated = lab.outboxd(env.database_url, binary=next_release).run("migrate", "--json").json()
    assert 0 < migrated["from"] < migrated["version"]
    assert_whole(env, copy, release)


@each_release
def test_writes_that_wait_behind_the_upgrade_go_on_in_the_old_functions(lab, release):
    env, _ = upgrade.load(lab, release)
    writes = ["SELECT outbox.emit('a', 1, 'e', '1')",
              "SELECT outbox.emit('b', 1, 'e', '1', '{\"h\": 1}', 'key')",
              "SELECT outbox.emit('bulk', 1, 'e', to_json(repeat('x', 2000)))",
              "INSERT INTO outbox.events (aggregate_type, aggregate_id, event_type) VALUES ('c', '1', 'e')",
              "UPDATE account SET balance = 7 WHERE id = 3",
              "INSERT INTO legacy VALUES (gen_random_uuid(), 'old', '1', 'moved', '{}')"]
    writers = [env.connect("app", autocommit=True) for _ in writes]
    for writer, write in zip(writers, writes):
        with writer.transaction(force_rollback=True):  # leaves plans in the session
            writer.execute(write)
    before = env.one("SELECT count(*) FROM outbox.event")
    script = env.run("migrate", "--print", "--from", env.one("SELECT version FROM outbox.installed()")).stdout
    migration = env.connect(upgrade.OWNER, autocommit=True)
    migration.execute("BEGIN;" + script)
    with ThreadPoolExecutor(len(writes)) as pool:
        results = [pool.submit(writer.execute, write) for writer, write in zip(writers, writes)]
        try:
            wait_until(lambda: env.one("SELECT count(*) FROM pg_locks WHERE NOT granted") == len(writes), "all to wait")
        finally:
            migration.execute("COMMIT")
    assert [result.exception() for result in results] == [None] * len(writes)
    assert env.one("SELECT count(*) FROM outbox.event") == before + len(writes)


def test_old_and_new_publishers_work_side_by_side_through_a_migration(lab, env, next_release):
    new = lab.outboxd(env.database_url, env.nats_url, next_release)
    done, failures = threading.Event(), []

    def write():
        try:
            with env.pg.connect(env.database) as connection:
                while not done.wait(0.005):
                    env.emit_many(20, aggregates=20, conn=connection)
        except Exception as error:
            failures.append(error)

    def wait_more():
        goal = env.js.count() + 100
        wait_until(lambda: failures or env.js.count() > goal, "more events")

    old = env.start()
    writer = threading.Thread(target=write)
    writer.start()
    try:
        wait_more()
        assert "outboxd migrate" in new.run("status", code=3).stderr
        wait_until(lambda: new.run("migrate", code=None).code == 0, "a migration that gets its locks")
        wait_more()
        new.start().wait_log("holding 8 of")
        wait_more()
        assert old.stop() == 0
        wait_more()
    finally:
        done.set()
        writer.join()
    assert failures == []
    env.wait_sent()
    env.assert_delivered()


def test_the_manual_s_steps_remove_everything_and_leave_the_tables_usable(lab):
    env, copy = upgrade.load(lab, upgrade.RELEASES[-1])
    page = (REPO / "docs/upgrading.md").read_text().partition("## Uninstalling")[2]
    for each, statement in zip((env, copy), re.findall(r"```sql\n(.*?)```", page, re.DOTALL), strict=True):
        each.sql(statement, conn=each.connect(upgrade.OWNER, autocommit=True))
        assert each.sql("SELECT relname FROM pg_class WHERE relname ~ 'outbox' UNION ALL SELECT tgname FROM pg_trigger"
                        " UNION ALL SELECT nspname FROM pg_namespace WHERE nspname = 'outbox'") == []
        assert each.sql("UPDATE account SET balance = 1 WHERE id = 3 RETURNING id") == [(3,)]
