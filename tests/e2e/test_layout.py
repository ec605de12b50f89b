"""Includes point one way, and each server's library has one home."""

import re

from support.system import REPO

# A folder may include from itself and from those on earlier lines.
LAYERS = [["base"],
          ["format"],
          ["pg", "nats", "relay"],
          ["store"],
          ["contract"],
          ["http", "status"],
          ["capture"],
          ["publisher", "verify", "replay", "retention", "tables", "doctor"],
          ["cli"],
          ["main"]]
RANK = {folder: rank for rank, folders in enumerate(LAYERS) for folder in folders}
SOURCES = {path: path.read_text() for top in ("service", "include") for path in sorted((REPO / top).rglob("*.[ch]"))}


def folder_of(path):
    """include/outboxd/FOLDER has the public headers of service/FOLDER. Those in `contract` only declare types."""
    top = REPO / ("include/outboxd" if path.is_relative_to(REPO / "include") else "service")
    return path.relative_to(top).parts[0].removesuffix(".c")


FOLDERS = {path: folder_of(path) for path in SOURCES}


def test_includes_point_one_way():
    checked = 0
    for path, text in SOURCES.items():
        for name in re.findall(r'(?m)^#include "(.*\.h)"', text):
            public = name.startswith("outboxd/")
            own, other = FOLDERS[path], FOLDERS[((REPO / "include" if public else path.parent) / name).resolve()]
            assert own == other or (public and RANK[other] < RANK[own]), f"{path} ({own}) includes {name} ({other})"
            checked += 1
    assert checked > 200


def test_libpq_and_nats_c_have_one_home_each_and_the_relay_has_no_io():
    def users(pattern):
        return {path.relative_to(REPO).parts[:2] for path, text in SOURCES.items()
                if re.search(f"(?m)^#include {pattern}", text)}

    assert users("<libpq") == {("service", "pg")}
    assert users("<nats/") == {("service", "nats")}
    with_io = users('(<(event2|sys/socket|time|unistd|pthread)|"outboxd/base/(clock|task|log))')
    assert ("service", "publisher") in with_io and ("service", "relay") not in with_io


def sql_on_the_outbox(source):
    """The strings that call or query something in the schema. A message may show a command in backticks."""
    tokens = re.findall(r"""(?s)/\*.*?\*/|'(?:\\.|[^'\\])'|((?:"(?:\\.|[^"\\])*"\s*)+)""", source)
    strings = ["".join(re.findall(r'"((?:\\.|[^"\\])*)"', adjacent)) for adjacent in tokens]
    return [text for text in strings
            if re.search(r"outbox\.\w+\(|\b(FROM|JOIN|INTO|UPDATE|TABLE) outbox\.|::outbox\.|@schema@",
                         re.sub(r'`[^`]*`|psql .*?\\n', "", text))]


def test_only_the_store_holds_sql_that_names_the_schema():
    for sql in '"SELECT outbox.status()"', '"SELECT id FROM "\n "outbox.parked"', '"%soutbox._key_part(%s)"':
        assert sql_on_the_outbox(sql)
    for path, text in SOURCES.items():
        if FOLDERS[path] != "store":
            assert not sql_on_the_outbox(text) and "STORE_SCHEMA" not in text, path
