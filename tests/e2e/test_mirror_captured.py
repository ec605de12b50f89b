"""Copies of captured tables, whose database holds nothing of ours."""

from support.source import logical_postgres, source  # noqa: F401
from support.tables import Copy

LARGE = "(SELECT string_agg(md5(random()::text), '') FROM generate_series(1, 300))"


def test_unchanged_values_stay_and_a_repair_mends_what_the_log_never_showed(lab, env, source):  # noqa: F811
    source.sql("CREATE TYPE kind AS ENUM ('a', 'b');"
               "CREATE TABLE docs (kind kind, id int, v int, body text, more text, PRIMARY KEY (kind, id));"
               f"INSERT INTO docs SELECT 'a', n, 0, {LARGE}, {LARGE} FROM generate_series(1, 4) n")
    source.begin("docs")
    copy, at_source = Copy(lab, env, "--all"), ("--source-url", source.url)
    copy.sql("CREATE TYPE kind AS ENUM ('a', 'b')")
    assert "--source-url" in copy.mirror(code=2).stderr

    def catch_up():
        source.drain()
        copy.catch_up(*at_source)
        return copy.rows(table="docs") == sorted(source.sql("SELECT t::text FROM docs t"))
    source.sql("UPDATE docs SET v = 1 WHERE id = 1")
    assert not catch_up() and copy.rows(table="docs") == [], "no false NULL before the backfill"
    source.run("backfill", "--all")
    assert catch_up()
    source.sql(f"UPDATE docs SET body = {LARGE} WHERE id < 3; UPDATE docs SET more = {LARGE} WHERE id = 2;"
               "UPDATE docs SET v = 2; UPDATE docs SET id = 9 WHERE id = 4; ALTER TABLE docs ADD n int;"
               "UPDATE docs SET n = 1 WHERE id = 1")
    assert catch_up() and any("unchanged" in payload for payload in source.payloads())
    assert copy.reconcile(*at_source).json()["ok"]

    source.sql("UPDATE docs SET v = 3 WHERE id = 1")
    report = copy.reconcile(*at_source, "--timeout", "0", code=3).json()
    assert (report["differences"], report["lagging"]) == (0, 1), "what is not captured yet is lag"
    source.sql("ALTER TABLE docs ALTER v TYPE int USING v + id / 9")
    catch_up()
    copy.sql("INSERT INTO docs VALUES ('b', 1)")
    assert source.status()["untraced_tables"]
    report = copy.reconcile(*at_source, "--repair").json()
    assert (report["changed"], report["extra"], report["repaired"]) == (1, 1, 2)
    assert catch_up() and copy.reconcile(*at_source).json()["ok"] and not source.status()["untraced_tables"]


def test_rows_from_before_the_capture_leave_a_doubt_until_a_backfill(lab, env, source):  # noqa: F811
    source.sql("CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY); INSERT INTO a VALUES (1)")
    source.begin("a", "b")
    copy = Copy(lab, env, "--all")
    copy.catch_up("--source-url", source.url)
    filled, empty = copy.status()
    assert "outboxd backfill" in filled["doubt"] and not filled["ok"] and empty["ok"]
    source.run("backfill", "a")
    assert copy.status()[0]["ok"]
