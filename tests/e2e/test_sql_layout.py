"""The SQL keeps its boundaries: storage is one module's secret, and what is not public is marked as private."""

import re

import pytest

from support.system import REPO

TABLES = "resend|receipt|receipt_batch|lane_floor|isolated"
pytestmark = pytest.mark.no_c

SQL = REPO / "sql"
# Without their comments.
SOURCES = {str(path.relative_to(SQL)): re.sub(r"(?m)^\s*--.*", "", path.read_text()) for path in SQL.rglob("*.sql")}
STORAGE, MIGRATIONS = "internal/storage/", "migrations/"
PUBLIC = {path.name.split(".")[0] for path in SQL.glob("api/*/*.sql")} | {"installed"}
OBJECTS = """SELECT proname, obj_description(oid, 'pg_proc') FROM pg_proc WHERE pronamespace = 'outbox'::regnamespace
             UNION ALL SELECT relname, obj_description(oid, 'pg_class') FROM pg_class
             WHERE relnamespace = 'outbox'::regnamespace AND relkind = 'v'"""
CHANGE = r"(INSERT INTO|UPDATE|DELETE FROM)\s+@schema@\."


def files_with(pattern):
    return {name for name, text in SOURCES.items() if re.search(pattern, text)}


@pytest.mark.parametrize("pattern", [rf"@schema@\.({TABLES}|number_floor|position)\b",
                                     r"(INSERT INTO|DELETE FROM)\s+@schema@\.event\b", CHANGE + r"counter\b"],
                         ids=["names its tables", "adds or deletes events", "changes counters"])
def test_only_storage(pattern):
    found = files_with(pattern)
    assert found
    assert {name for name in found if not name.startswith((STORAGE, MIGRATIONS))} == set()


def test_nothing_writes_through_a_private_view():
    assert files_with(CHANGE + "_") == set()


def test_only_one_file_of_the_tests_names_storage_s_tables():
    """The benchmarks load and measure the tables themselves."""
    naming = {path.name for path in (REPO / "tests").rglob("*.py")
              if path.parent.name != "bench" and re.search(rf"outbox\.({TABLES})\b", path.read_text())}
    assert naming == {"storage.py"}


def test_public_objects_have_a_comment_and_all_others_an_underscore(env):
    objects = env.sql(OBJECTS)
    assert {name for name, _ in objects if not name.startswith("_")} == PUBLIC
    assert [name for name, comment in objects if name in PUBLIC and not comment] == []


def test_only_the_first_release_spells_the_schema_s_name(env):
    """Settings and message types begin with `outbox.` too, so this looks for the names of objects."""
    names = {name for name, _ in env.sql(OBJECTS)} | {name for name, in env.sql(
        "SELECT relname FROM pg_class WHERE relnamespace = 'outbox'::regnamespace")}
    # The hold of a replay is named outbox.replay.ID.
    found = files_with(rf"\boutbox\.({'|'.join(names)})\b(?!\.)")
    assert "migrations/001_outbox.sql" in found
    assert {name for name in found if not name.startswith("migrations/001_")} == set()
