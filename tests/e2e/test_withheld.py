"""A column that was excluded from a tracked table's events stays out until a call asks for it."""

import json

import pytest

import upgrade
from support.tables import changes

pytestmark = pytest.mark.no_c

USERS = """CREATE TABLE users (gone int, id int PRIMARY KEY, name text, secret text, age int);
           ALTER TABLE users DROP gone; INSERT INTO users VALUES (1, 'ann', 'hunter2', 0);"""
TRACK = "SELECT outbox.track('users');"
REPLACE = "CREATE TABLE fresh (LIKE {0} INCLUDING ALL); INSERT INTO fresh TABLE {0};"


def published(env, table="users"):
    """The columns of the next event, and of a snapshot. No event so far has the secret."""
    env.sql(f"UPDATE {table} SET age = age + 1")
    env.sql(f"SELECT outbox._repair_row('{table}', '{{1}}')")
    assert "hunter2" not in json.dumps(changes(env))
    change, snapshot = changes(env)[-2:]
    assert change.after == snapshot.after
    return set(change.after)


def problems(env):
    return [each["problem"] for each in env.one("SELECT outbox.tracking_problems()")]


def test_no_change_of_the_table_and_no_second_call_publishes_it(env):
    usual = {"id", "name", "age"}
    for history, table, columns in [
            ("SELECT outbox.track('users', exclude => '{name}')", "users", {"id", "age"}),
            ("ALTER TABLE users RENAME secret TO token;" + TRACK, "users", usual),
            ("ALTER TABLE users DROP name; ALTER TABLE users RENAME secret TO name", "users", {"id", "age"}),
            ("ALTER TABLE users ADD hash text; UPDATE users SET hash = secret; ALTER TABLE users DROP secret;" + TRACK
             + "ALTER TABLE users RENAME hash TO secret", "users", usual),
            ("ALTER TABLE users ADD copy text GENERATED ALWAYS AS (secret) STORED", "users", usual),
            ("SELECT outbox.untrack('users');" + TRACK, "users", usual),
            ("SELECT outbox.untrack('users'); ALTER TABLE users RENAME TO other; SELECT outbox.track('other')",
             "other", usual),
            ("DROP TABLE users;" + USERS + TRACK, "users", usual),
            (REPLACE.format("users") + "ALTER TABLE users RENAME TO other; ALTER TABLE fresh RENAME TO users;"
             "SELECT outbox.untrack('other');" + TRACK, "users", usual),
            ("ALTER TABLE users RENAME TO moved; SELECT outbox.track('moved');" + REPLACE.format("moved")
             + "DROP TABLE moved; ALTER TABLE fresh RENAME TO moved; SELECT outbox.track('moved')", "moved", usual),
            ("TRUNCATE outbox.tracked, outbox.table_memory;" + TRACK, "users", usual)]:
        env.sql("DROP TABLE IF EXISTS users, other, moved;"
                "TRUNCATE outbox.tracked, outbox.table_memory, outbox.untraced;"
                + USERS + "SELECT outbox.track('users', exclude => '{Secret}')")
        assert published(env) == usual
        env.sql(history)
        assert published(env, table) == columns, history

    env.sql("ALTER TABLE users DROP CONSTRAINT users_pkey, ADD PRIMARY KEY (secret); UPDATE users SET age = 99")
    assert changes(env)[-1][::4] == ("1", {"id": 1, "name": "ann", "age": 99})
    assert any("withheld column secret" in each for each in problems(env))


def test_a_restore_does_not_publish_it(lab, env):
    env.sql(USERS + TRACK)
    before_the_exclusion = env.pg.dump(env.database, "--table=users")
    env.sql("SELECT outbox.track('users', exclude => '{secret}')")
    env.sql("DROP TABLE users")
    env.pg.psql(before_the_exclusion, database=env.database)
    env.sql("UPDATE users SET age = 1;" + TRACK)
    assert published(env) == {"id", "name", "age"}

    env.sql("ALTER TABLE users RENAME secret TO x; ALTER TABLE users RENAME name TO secret;"
            "ALTER TABLE users RENAME x TO name")
    restored = lab.env(migrate=False)
    env.pg.psql(env.pg.dump(env.database), database=restored.database)
    assert "it was restored" in problems(restored)[-1]
    for _ in ("before track", "after it"):
        assert published(restored) == {"id", "age"}
        restored.sql(TRACK)
    assert problems(restored)[0].startswith("column name is withheld")


def test_a_new_column_is_a_problem_until_it_is_excluded_or_exposed(env):
    env.sql(USERS + "SELECT outbox.track('users', exclude => '{secret}'); ALTER TABLE users ADD pin int, ADD city text")
    assert [each.split(",")[0] for each in problems(env)] == ["column city is withheld", "column pin is withheld"]
    env.sql("SELECT outbox.track('users', exclude => '{pin}'), outbox.expose('users', '{city}')")
    assert published(env) == {"id", "name", "age", "city"}
    assert problems(env) == ["rows may have changed without events: column city was exposed"]
    env.sql("SELECT outbox.track('users', exclude => '{}'); UPDATE users SET age = 0")
    assert changes(env)[-1].after["secret"] == "hunter2"


def test_the_triggers_of_the_first_release_go_on_withholding(lab):
    env, _ = upgrade.load(lab, "0.1.0")
    env.run("migrate")
    shown = {name for name, in env.sql("SELECT attname FROM pg_attribute WHERE attrelid = 'account'::regclass"
                                       " AND attnum > 0 AND NOT attisdropped AND attname <> 'secret'")}
    env.sql("ALTER TABLE account ADD later text")
    for step in ("SELECT", "TRUNCATE outbox.tracked; ALTER TABLE account DROP later", "SELECT outbox.track('account')"):
        env.sql(step)
        env.sql("UPDATE account SET id = id + 1000")
        assert set(changes(env, "id = (SELECT max(id) FROM outbox.event)")[0].after) == shown, step
