"""A column that `capture` withholds stays out when the capture ends, the key changes, or triggers take over."""

import pytest

from support.source import Source

USERS = "CREATE TABLE users (id int PRIMARY KEY, name text, hash text NOT NULL)"
REKEY = "ALTER TABLE users DROP CONSTRAINT users_pkey, ADD PRIMARY KEY (id, {})"


@pytest.fixture
def beside(lab, logical_postgres):
    """A source that is the outbox's own database."""
    env = lab.env(pg=logical_postgres)
    return Source(lab, env, logical_postgres, env.database)


def capture_users(source):
    source.sql(USERS)
    source.set_up("users")
    source.drain("users", "--exclude", "users.hash")


def published(source, captured=True, table="users"):
    source.sql(f"INSERT INTO {table} SELECT count(*) + 1, 'ann', 's3cret' FROM {table}")
    if captured:
        source.drain()
    return set(source.payloads()[-1]["after"])


def test_a_new_capture_withholds_what_the_dropped_one_did(source):
    capture_users(source)
    source.run("capture", "users", "--drop")
    source.sql("ALTER TABLE users RENAME hash TO pw; ALTER TABLE users ADD later text")
    source.begin("users")
    assert published(source) == {"id", "name"}
    source.drain("--expose", "users.later")
    assert published(source) == {"id", "name", "later"}


@pytest.mark.parametrize("change, table, columns", [
    ("ALTER TABLE users RENAME TO people", "people", {"id", "name"}),
    ("ALTER TABLE users RENAME name TO title; ALTER TABLE users RENAME hash TO name", "users", {"id", "title"}),
    (f"DROP TABLE users; {USERS}", "users", {"id", "name"}),
    ("DROP TABLE users; CREATE TABLE users (id int PRIMARY KEY, title text, name text)", "users", {"id"}),
])
def test_a_secret_stays_out_under_whatever_name_it_is_captured_again(source, change, table, columns):
    capture_users(source)
    source.run("capture", "--drop")
    source.sql(change)
    source.begin(table)
    assert published(source, table=table) == columns


@pytest.mark.parametrize("name", ["hash", "pw"])
def test_a_new_capture_carries_later_columns_if_the_dropped_one_withheld_nothing(source, name):
    capture_users(source)
    if name != "hash":
        source.sql(f"ALTER TABLE users RENAME hash TO {name}")
        source.drain()
    source.drain("--expose", "users.hash", "--expose", f"users.{name}")
    source.run("capture", "--drop")
    source.sql("ALTER TABLE users ADD later text")
    source.begin("users")
    assert published(source) == {"id", "name", name, "later"}


@pytest.mark.parametrize("way", ["--skip-gap", "--drop"])
def test_a_withheld_column_joins_the_key_only_when_it_is_exposed(source, way):
    capture_users(source)
    source.sql(REKEY.format("hash"))
    if way == "--drop":
        source.run("capture", "--drop")
    flags = ["users", "--skip-gap"] if way == "--skip-gap" else ["users"]
    assert "withheld column hash in its key" in source.drain(*flags, code=2).stderr
    source.drain(*flags, "--expose", "users.hash")
    assert published(source) == {"id", "name", "hash"}


def test_a_new_column_can_be_the_key(source):
    capture_users(source)
    source.sql("ALTER TABLE users ADD shop int DEFAULT 1;" + REKEY.format("shop"))
    source.drain("--skip-gap")
    assert published(source) == {"id", "name", "shop"}


def test_printing_the_setup_does_not_seem_to_take_an_exclusion(source):
    source.sql(USERS)
    assert "stores nothing" in source.run("capture", "users", "--exclude", "users.hash", "--print-setup", code=2).stderr


@pytest.mark.parametrize("choice", ["exclude => '{hash}'", "columns => '{name}'"])
def test_capture_withholds_what_tracking_did(beside, choice):
    beside.sql(f"{USERS}; SELECT outbox.track('users', {choice}); SELECT outbox.untrack('users')")
    beside.sql("ALTER TABLE users RENAME TO people")
    beside.begin("people")
    assert published(beside, table="people") == {"id", "name"}


def test_tracking_withholds_what_capture_did(beside):
    capture_users(beside)
    beside.sql("CREATE TABLE backup (LIKE users INCLUDING ALL)")
    reasons = """SELECT "table"::text, left_out FROM outbox.track_schema('public')"""
    assert "that public.users withholds" in dict(beside.sql(reasons))["backup"]
    beside.run("capture", "--drop")
    beside.sql("ALTER TABLE users RENAME TO people")
    assert "that public.users withholds" in dict(beside.sql(reasons))["backup"]
    assert published(beside, captured=False, table="people") == {"id", "name"}
