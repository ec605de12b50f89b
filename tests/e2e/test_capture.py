"""`outboxd capture` gives the events that `track` gives, from the log alone, and does the source no harm."""

import json
import re

import psycopg
import pytest

from support import wait_until
from support.source import Source
from support.tables import Transfers, changes, fold, live_rows

TYPES = """CREATE EXTENSION citext; CREATE TYPE mood AS ENUM ('ok', '{odd}', 'NULL');
           CREATE TYPE pair AS (a int, b text);
           CREATE DOMAIN cents AS numeric(12, 2); CREATE DOMAIN deep AS cents; CREATE DOMAIN counts AS int[];
           CREATE DOMAIN document AS jsonb;"""
VALUES = {
    "bool": ["true", "false"], "int2": ["-32768"], "int8": ["9223372036854775807"], "oid": ["7"],
    "float4": ["1.17549435e-38", "NaN", "-0"], "float8": ["0.1234567890123456789", "-Infinity", "1e300"],
    "numeric": ["1.500", "NaN", "Infinity", "-1e-30", "100"], "money": ["12.34"], "deep": ["1.5"],
    "text": ["", 'q"\\/\b\f\n\r\t\x01\x7f', "żółw 🐢", "null", "x" * 300, "sha256:0", "\x85"], "char(4)": ["a", ""],
    "varchar(9)": ["a b"], '"char"': ["x"], "name": ["n"], "citext": ["MiXed", "ŻÓŁW Id"], "bytea": ["\\x00ff", ""],
    "date": ["2026-01-31", "0044-03-15 BC", "infinity"], "time": ["12:00:00.5"], "timetz": ["12:00+05:30"],
    "timestamp": ["2026-01-31 12:00:00.000001", "0044-03-15 01:02:03 BC", "-infinity", "12026-01-01"],
    "timestamptz": ["2026-01-31 12:00+05:30", "0044-03-15 01:02:03+00 BC", "infinity", "1800-01-01 00:00+00"],
    "interval": ["1 year 36 hours", "-1 day +2 s"], "uuid": ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"],
    "inet": ["10.0.0.1", "::1/64"], "macaddr": ["08:00:2b:01:02:03"], "bit(3)": ["101"], "pg_lsn": ["1/A"],
    "json": ['{"a" : 1,  "a": 2.0}', " null ", '"\\u0000"'], "jsonb": ['{"b": [1.50]}', "null"],
    "document": ["null", "[]"],
    "mood": ["{odd}"], "pair": ['(1,"a b")', "(,)"], "point": ["(1.5,2)"], "tsvector": ["a:1 b"],
    "regclass": ["pg_class"],
    "tstzrange": ["[2026-01-01 00:00+02,)"], "int4multirange": ["{[1,2)}"], "int2vector": ["1 2"],
    "int4[]": ["{}", "{{1,NULL},{3,4}}", "[0:1]={1,2}"], "counts": ["{1,2}"], "bool[]": ["{t,f}"], "cents[]": ["{1.5}"],
    "float8[]": ["{NaN,1e-7}"], "numeric[]": ["{1.0,NaN}"], "text[]": ['{"NULL",NULL,"","a,b","\\"\\\\","{}"," "}'],
    "timestamptz[]": ['{"2026-01-31 12:00+01","0044-03-15 BC",infinity}'], "timestamp[]": ['{"2026-01-31 12:00"}'],
    "date[]": ["{2026-01-31}"], "jsonb[]": ['{"{\\"a\\": 1}","null"}'], "bytea[]": ['{"\\\\x00"}'],
    "mood[]": ['{ok,"NULL"}'],
    "pair[]": ['{"(1,a)"}'], "box[]": ["{(1,1),(0,0);(2,2),(0,0)}"], "interval[]": ['{"36 hours"}']}
KEYS = ["bool", "float4", "numeric", "deep", "text", "char(4)", "citext", "bytea", "date", "timestamp", "timestamptz",
        "interval", "inet", "jsonb", "mood", "pair", "int4[]", "uuid"]
LARGE = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 400) n)"


def literal(text):
    return "NULL" if text is None else "'" + text.replace("'", "''") + "'"


def events(env):
    """Each aggregate's events byte for byte, but for the token of the table."""
    rows = env.sql("SELECT aggregate_type, aggregate_id, seq, event_type, convert_from(payload, 'UTF8')"
                   " FROM outbox.event"
                   " ORDER BY 1, 2, 3")
    return [(*row[:4], row[4].rpartition(',"shape":')[0], json.loads(row[4])["shape"]["columns"]) for row in rows]


def sizes(env):
    return env.sql("SELECT array_agg(aggregate_type || aggregate_id ORDER BY aggregate_type, aggregate_id),"
                   " (SELECT size FROM outbox._transaction_size(txid)) FROM outbox.event"
                   " GROUP BY txid ORDER BY min(id)")


def test_events_equal_those_of_track_for_all_types_whatever_the_settings(lab, source):
    tracked = lab.env(nats=source.env.nats)
    tables = {"every": "id int PRIMARY KEY, " + ", ".join(f"c{n} {kind}" for n, kind in enumerate(VALUES)),
              "wide": 'id int PRIMARY KEY, "a ""b" text',
              **{f"k{n}": f"k {kind} PRIMARY KEY, v int" for n, kind in enumerate(KEYS)},
              "several": "v int, b numeric, a text, c citext, PRIMARY KEY (a, b, c) INCLUDE (v)"}
    writes = []
    for n in range(1 + max(map(len, VALUES.values()))):
        row = ", ".join(literal((values[n:] or [None])[0]) for values in VALUES.values())
        writes.append(f"INSERT INTO every VALUES ({n}, {row})")
    writes += ["UPDATE every SET c0 = NOT c0",
               "UPDATE every SET id = id + 100 WHERE id < 2; DELETE FROM every WHERE id = 2",
               f"INSERT INTO wide VALUES (1, repeat({LARGE}, 50))", 'UPDATE wide SET "a ""b" = "a ""b" || 1',
               "UPDATE wide SET id = 2",
               "INSERT INTO several VALUES (1, 1.0, 'a\"', 'B'), (1, 2, repeat('y', 300), 'É')",
               "UPDATE several SET b = 1.000, c = 'b' WHERE b = 1", "DELETE FROM several"]
    for n, kind in enumerate(KEYS):
        writes += [f"INSERT INTO k{n} VALUES " + ", ".join(f"({literal(v)}, 1)" for v in VALUES[kind]),
                   f"UPDATE k{n} SET v = 2"]
    for database in source, tracked:
        database.sql(TYPES + "".join(f"CREATE TABLE {name} ({columns}); ALTER TABLE {name} REPLICA IDENTITY FULL;"
                                     for name, columns in tables.items()))
    for setting in ("timezone = 'Asia/Kolkata'", "extra_float_digits = -3", "datestyle = 'German'",
                    "bytea_output = escape",
                    "intervalstyle = sql_standard", "default_transaction_read_only = on"):
        source.sql(f"ALTER ROLE {source.role} SET {setting}")
    source.begin(*tables)
    tracked.sql("SELECT outbox.track(t::regclass) FROM unnest(%s::text[]) t", [list(tables)])
    for database in source.connect(autocommit=True), tracked.connect(autocommit=True):
        for statement in writes:
            database.execute(statement)
    source.drain()
    assert len(events(tracked)) > 100
    assert events(source.env) == events(tracked)
    assert sizes(source.env) == sizes(tracked)

    # TRUNCATE names each key, as an equal value if not in the same spelling.
    live = {(row[0], row[1]) for row in events(tracked)} - {row[:2] for row in events(tracked) if row[3] == "deleted"}
    last = source.env.one("SELECT max(id) FROM outbox.event")
    source.sql("TRUNCATE " + ", ".join(tables))
    source.drain()
    deleted = source.env.sql("SELECT aggregate_type, aggregate_id, convert_from(payload, 'UTF8')::json -> 'key'"
                             f" FROM outbox.event WHERE id > {last} AND event_type = 'deleted'")
    assert sorted(row[:2] for row in deleted) == sorted(live)
    for table, _, key in deleted:
        same = " AND ".join(f"t.{name} = g.{name}" for name in key)
        matches = tracked.one(f"SELECT count(*) FROM {table} t, json_populate_record(NULL::{table}, %s) g WHERE {same}",
                              [json.dumps(key)])
        # json_populate_record takes the key that is JSON's null for SQL's.
        assert matches == (key != {"k": None}), (table, key)


def test_setup_is_the_least_and_refuses_what_would_break_writes(lab, source):
    newest = source.pg.major_version >= 18
    refused = {
        "keyless": ("CREATE TABLE keyless (a int)", "no primary key.*would fail"),
        "whole": ("CREATE TABLE whole (a int); ALTER TABLE whole REPLICA IDENTITY FULL", "no primary key"),
        "late": ("CREATE TABLE late (a int PRIMARY KEY DEFERRABLE)", "deferrable.*would fail"),
        "mute": ("CREATE TABLE mute (a int PRIMARY KEY); ALTER TABLE mute REPLICA IDENTITY NOTHING",
                 "no replica identity"),
        "other": ("CREATE TABLE other (a int PRIMARY KEY, b int NOT NULL UNIQUE);"
                  "ALTER TABLE other REPLICA IDENTITY USING INDEX other_b_key", "another index"),
        "brief": ("CREATE UNLOGGED TABLE brief (a int PRIMARY KEY)", "unlogged"),
        "parent": ("CREATE TABLE parent (a int PRIMARY KEY); CREATE TABLE child () INHERITS (parent)", "inheritance"),
        "tree": ("CREATE TABLE tree (a int PRIMARY KEY) PARTITION BY LIST (a);"
                 "CREATE TABLE leaf PARTITION OF tree DEFAULT;"
                 "ALTER TABLE leaf REPLICA IDENTITY NOTHING", "no replica identity on public.leaf"),
        "leaf": ("SELECT", "partition of public.tree"), "absent": ("SELECT", "no table named absent")}
    if newest:
        refused["virtual"] = ("CREATE TABLE virtual (a int PRIMARY KEY, b int GENERATED ALWAYS AS (a) VIRTUAL);"
                              "ALTER TABLE virtual REPLICA IDENTITY FULL", "generated column.*would fail")
    else:
        refused["derived"] = ("CREATE TABLE derived (a int, b int GENERATED ALWAYS AS (a) STORED PRIMARY KEY)",
                              "generated")
    if source.pg.major_version >= 15:
        refused["some"] = ('CREATE TABLE "some" (a int PRIMARY KEY, b int); CREATE PUBLICATION p FOR TABLE "some" (a)',
                           "column list")
    for table, (sql, reason) in refused.items():
        source.sql(sql)
        result = source.run("capture", table, "--print-setup", "--publication", "p", code=2)
        assert result.stdout == "" and re.search(reason, result.stderr), result.stderr
    ascii_source = Source(lab, source.env, source.pg, encoding="SQL_ASCII")
    ascii_source.sql("CREATE TABLE t (a int PRIMARY KEY)")
    assert "SQL_ASCII" in ascii_source.run("capture", "t", "--print-setup", code=2).stderr

    owner = source.pg.create_role("owner")
    source.sql(f'GRANT CREATE ON DATABASE {source.database} TO {owner}; SET ROLE {owner}; CREATE SCHEMA "Shop";'
               'CREATE TABLE "Shop"."Or ders" (a int PRIMARY KEY, b int GENERATED ALWAYS AS (a * 2) STORED);'
               'ALTER TABLE "Shop"."Or ders" REPLICA IDENTITY FULL; CREATE TABLE "Shop".more (a int NOT NULL UNIQUE);'
               'ALTER TABLE "Shop".more REPLICA IDENTITY USING INDEX more_a_key')
    assert "--print-setup" in source.drain("or ders", code=2).stderr
    for table in '"Shop"."Or ders"', "more":
        source.pg.psql(source.run("capture", table, "--print-setup").stdout, database=source.database, user=owner)
        source.drain(table)
    again = source.run("capture", "more", "--print-setup").stdout
    assert all(line.startswith("--") for line in again.splitlines()) and "max_slot_wal_keep_size" in again
    source.sql('INSERT INTO "Shop"."Or ders" VALUES (1); UPDATE "Shop"."Or ders" SET a = 2;'
               'INSERT INTO "Shop".more VALUES (1); DELETE FROM "Shop".more')
    assert source.drain().json()["events"] == 5
    assert source.payloads()[0]["after"] == ({"a": 1, "b": 2} if newest else {"a": 1})
    with pytest.raises(psycopg.errors.InvalidParameterValue):
        source.env.emit("Shop.more")

    reader = source.follow()
    assert "stop `outboxd capture` first" in source.run("capture", "--drop", code=3).stderr
    assert source.run("capture", "more", "--drop", "--json").json()["slot"] is None
    reader.wait_log(" reads ", count=2)
    source.sql('INSERT INTO "Shop".more VALUES (2); DELETE FROM "Shop"."Or ders"')
    source.wait_count(6)
    assert reader.stop() == 0 and source.count() == 6
    assert source.run("capture", "--drop", "--json").json()["tables"] == ["Shop.Or ders"]
    assert source.sql("SELECT FROM pg_replication_slots WHERE database = current_database()") == []
    assert source.env.one("SELECT outbox.capture_status()") == []


def test_the_default_identity_says_what_is_unknown_and_keeps_large_values(source):
    source.sql("CREATE TABLE docs (id text PRIMARY KEY, n int, body text);"
               "ALTER TABLE docs ALTER id SET STORAGE EXTERNAL;"
               "CREATE TABLE whole (LIKE docs INCLUDING ALL); ALTER TABLE whole REPLICA IDENTITY FULL")
    source.begin("docs", "whole")
    body = source.one(f"SELECT {LARGE}")
    for table in "docs", "whole":
        source.sql(f"INSERT INTO {table} VALUES ('a', 1, {LARGE}); UPDATE {table} SET n = 2; UPDATE {table} SET n = 2;"
                   f"UPDATE {table} SET id = 'b'; INSERT INTO {table} VALUES (left({LARGE}, 2400), 5, NULL);"
                   f"UPDATE {table} SET n = 6 WHERE n = 5; DELETE FROM {table} WHERE n = 6")
    source.drain()
    a, b, long = {"id": "a"}, {"id": "b"}, {"id": body[:2400]}
    partial = {"before": None, "unchanged": ["body"]}
    assert source.payloads("aggregate_type = 'public.docs'") == [
        {"type": "inserted", "key": a, "before": None, "after": {**a, "n": 1, "body": body}},
        *2 * [{"type": "updated", "key": a, "after": {**a, "n": 2}, **partial}],
        {"type": "deleted", "key": a, "before": None, "after": None},
        {"type": "inserted", "key": b, "after": {**b, "n": 2}, **partial},
        {"type": "inserted", "key": long, "before": None, "after": {**long, "n": 5, "body": None}},
        {"type": "updated", "key": long, "before": None, "after": {**long, "n": 6, "body": None}},
        {"type": "deleted", "key": long, "before": None, "after": None},
        {"type": "snapshot", "key": b, "before": None, "after": {**b, "n": 2, "body": body}}]
    whole = source.payloads("aggregate_type = 'public.whole' AND aggregate_id IN ('a', 'b')")
    assert [(p["type"], (p["after"] or p["before"])["body"]) for p in whole] == [
        (kind, body) for kind in ("inserted", "updated", "deleted", "inserted")]


def test_partitions_give_no_false_nulls_and_what_the_log_hides_is_a_problem(source):
    source.sql("CREATE TABLE t (id int PRIMARY KEY, v text, m int) PARTITION BY RANGE (id);"
               "ALTER TABLE t REPLICA IDENTITY FULL;"
               "CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);"
               "CREATE TABLE high (m int, v text, id int NOT NULL); ALTER TABLE high REPLICA IDENTITY FULL;"
               "ALTER TABLE t ATTACH PARTITION high FOR VALUES FROM (10) TO (20)")
    source.begin("t")
    source.sql("INSERT INTO t VALUES (1, 'x', 0); UPDATE t SET id = 11; UPDATE t SET v = 'y'")
    source.drain()
    assert [(p["type"], p["before"], p["after"]) for p in source.payloads()] == [
        ("inserted", None, {"id": 1, "v": "x", "m": 0}), ("deleted", None, None),
        ("inserted", None, {"id": 11, "v": "x", "m": 0}),
        ("updated", {"id": 11, "v": "x", "m": 0}, {"id": 11, "v": "y", "m": 0})]

    for sql, problem in [
            ("CREATE TABLE more PARTITION OF t FOR VALUES FROM (20) TO (30); ALTER TABLE t ADD plain int", None),
            ("CREATE TABLE empty (LIKE t); ALTER TABLE t ATTACH PARTITION empty FOR VALUES FROM (40) TO (50)", None),
            ("TRUNCATE t", None), ("TRUNCATE high", "a partition was truncated or rewritten"),
            ("CREATE TABLE full_one (LIKE t); INSERT INTO full_one VALUES (31);"
             "ALTER TABLE t ATTACH PARTITION full_one FOR VALUES FROM (30) TO (40)", "a partition was attached"),
            ("ALTER TABLE t DETACH PARTITION full_one", "a partition was detached or dropped"),
            ("CREATE TABLE brief PARTITION OF t DEFAULT; INSERT INTO t VALUES (99); DROP TABLE brief",
             "a partition was detached or dropped"),
            ("ALTER TABLE t ALTER m TYPE int USING m + 1", "column m was rewritten"),
            ("ALTER TABLE t ADD filled int DEFAULT 7", "column filled was added with values")]:
        source.sql(sql)
        source.drain()
        assert source.status()["tables"][0]["untraced"] == problem, sql
        source.env.sql("SELECT outbox._captured_reconciled('public.t', clock_timestamp())")
    assert source.payloads()[-2] == {"type": "deleted", "key": {"id": 11}, "before": None, "after": None}


def test_columns_keep_their_numbers_and_secrets_stay_out_while_it_lags(source):
    source.sql("CREATE TYPE mood AS ENUM ('ok'); CREATE DOMAIN flag AS bool; CREATE TABLE users (id int PRIMARY KEY,"
               " secret text, name text); CREATE TABLE open (id int PRIMARY KEY, a int);"
               "ALTER TABLE users REPLICA IDENTITY FULL")
    source.set_up("users", "open")
    assert "primary key" in source.drain("users", "--exclude", "id", code=2).stderr
    assert "no column" in source.drain("users", "--exclude", "users.nope", code=2).stderr
    source.drain("users", "open", "--exclude", "users.secret")
    for sql in ["INSERT INTO users VALUES (1, 'hunter1', 'n')", "UPDATE users SET secret = 'hunter2'",
                "ALTER TABLE users RENAME secret TO hidden; ALTER TABLE users RENAME name TO title;"
                "UPDATE users SET title = 'o'",
                "ALTER TABLE users ADD copy text; UPDATE users SET copy = hidden, title = 'p'",
                "ALTER TABLE users DROP hidden; ALTER TABLE users RENAME copy TO name; UPDATE users SET title = 'q'",
                "INSERT INTO open VALUES (1, 1)",
                "ALTER TABLE open RENAME a TO b; ALTER TABLE open ADD a flag, ADD m mood[]",
                "INSERT INTO open VALUES (2, 2, true, '{ok}')", "DROP DOMAIN flag CASCADE; DROP TYPE mood CASCADE",
                "ALTER TABLE open ADD a text; ALTER TABLE open RENAME TO moved; INSERT INTO moved VALUES (3, 3, 't')"]:
        source.sql(sql)
    source.drain("users", "open", "--exclude", "users.secret")
    assert [p["after"] for p in source.payloads("aggregate_type = 'public.users'")] == [
        {"id": 1, "name": "n"}, {"id": 1, "title": "o"}, {"id": 1, "title": "p"}, {"id": 1, "title": "q"}]
    assert [(json.loads(row[4] + "}")["after"], {name: column[0] for name, column in row[5].items()})
            for row in events(source.env) if row[0] == "public.open"] == [
        ({"id": 1, "a": 1}, {"id": 1, "a": 2}),
        ({"id": 2, "b": 2, "a": True, "m": ["ok"]}, {"id": 1, "b": 2, "a": 3, "m": 4}),
        ({"id": 3, "b": 3, "a": "t"}, {"id": 1, "b": 2, "a": 5})]
    assert "hunter" not in str(events(source.env))
    assert source.status()["tables"][1]["withheld"] == ["name"]
    source.sql("UPDATE users SET name = 'public now'")
    source.drain("--expose", "users.name")
    assert source.payloads()[-1]["after"] == {"id": 1, "title": "q", "name": "public now"}


@pytest.mark.slow
def test_transactions_arrive_whole_in_commit_order_with_their_size(source):
    source.accounts()
    reader = source.follow()
    source.env.start()
    slow, prepared = source.connect(), source.connect(autocommit=True)
    slow.execute("INSERT INTO accounts VALUES (-1, 0); SAVEPOINT s; INSERT INTO accounts VALUES (-2, 0); ROLLBACK TO s")
    prepared.execute(f"BEGIN; INSERT INTO accounts VALUES (-3, 0); PREPARE TRANSACTION '{source.database}'")
    # COPY gives many rows one LSN. Any role can write a message, and none is taken for anything.
    source.sql("SELECT pg_logical_emit_message(true, 'outboxd', 'x');"
               "COPY accounts FROM PROGRAM 'seq -f %g,1 9000' CSV")
    source.wait_count(1)
    assert source.count() == 9000
    slow.commit()
    prepared.execute(f"COMMIT PREPARED '{source.database}'")
    source.sql("DELETE FROM accounts WHERE id > 100; INSERT INTO accounts VALUES (0, 0); TRUNCATE accounts;"
               "INSERT INTO accounts VALUES (1, 5)")
    source.drain()
    assert [(len(ids), size) for ids, size in sizes(source.env)] == [(9000, 9000), (1, 1), (1, 1), (9005, 9005)]
    assert {c.id: c.after for c in changes(source.env) if c.id in ("0", "1", "-1")} == {
        "0": None, "-1": None, "1": {"id": 1, "balance": 5}}
    source.env.wait_sent()
    assert {m.headers["ce-txsize"] for m in source.env.assert_delivered()} == {"9000", "1", "9005"}
    assert not reader.logs(level="warn")


@pytest.mark.extra
def test_another_encoding_and_schema(lab, logical_postgres):
    env = lab.env(migrate=False)
    env.run("migrate", "--schema", "shop")
    source = Source(lab, env, logical_postgres, encoding="LATIN1")
    source.sql('CREATE TABLE "é" (id text PRIMARY KEY)')
    source.pg.psql(source.run("capture", "é", "--print-setup", "--schema", "shop").stdout, database=source.database)
    source.drain("é", "--schema", "shop")
    source.sql("INSERT INTO é VALUES ('ß')")
    source.drain("--schema", "shop")
    assert source.one("SELECT pubname::text FROM pg_publication") == "outboxd_shop"
    assert env.sql("SELECT aggregate_type, aggregate_id FROM shop.events") == [("public.é", "ß")]


@pytest.mark.threads
def test_a_second_copy_stands_by_and_a_frozen_one_is_fenced(source):
    source.accounts()
    source.sql(f"ALTER ROLE {source.role} SET wal_sender_timeout = '3s';"
               "INSERT INTO accounts SELECT generate_series(1, 50), 9")
    first = source.follow(listen=True)
    second = source.follow(until="standing by", listen=True)
    for copy, reading in (first, 1), (second, 0):
        copy.wait_ready()
        assert copy.metric("outboxd_capture_reading") == reading
    with Transfers(source, 50) as writers:
        first.freeze()
        second.wait_log(" reads ")
        first.thaw()
        first.wait_log("standing by")
        writers.wait_commits(20)
        second.kill()
        first.wait_log(" reads ", count=2)
        writers.wait_commits(20)
    source.drain()
    assert fold(changes(source.env)) == live_rows(source)
    with pytest.raises(psycopg.errors.ObjectInUse):
        source.env.sql("SELECT outbox._capture_store(name, token - 1, stored_lsn, 'F/0', NULL, NULL, NULL, NULL, NULL,"
                       " NULL, NULL, NULL,"
                       " NULL, NULL) FROM outbox.capture")


@pytest.mark.extra
def test_it_outlasts_a_stalled_outbox_and_frees_the_log_when_its_tables_are_quiet(lab, logical_postgres):
    """The outbox is in the source's own database."""
    env = lab.env(pg=logical_postgres)
    source = Source(lab, env, logical_postgres, env.database)
    source.accounts()
    assert "belongs to an outbox" in source.run("capture", "outbox.event", "--print-setup", code=2).stderr
    source.sql(f"ALTER ROLE {source.role} SET wal_sender_timeout = '3s'")
    reader = source.follow(database_url=env.url(env.role("operator")))
    sender = source.slot("active_pid")
    open_writer, stall = source.connect(), env.connect()
    open_writer.execute("INSERT INTO accounts VALUES (1, 1)")
    stall.execute("LOCK outbox.counter")
    source.sql("INSERT INTO accounts VALUES (2, 2)")
    before = source.one("SELECT pg_current_wal_lsn()::text")
    wait_until(lambda: source.one("SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
                                  " AND now() - query_start > '3.5 s'"), "the store to have waited")
    assert source.slot(f"confirmed_flush_lsn < '{before}'")
    stall.rollback()

    end = source.one("SELECT pg_logical_emit_message(true, 'other', repeat('x', 100000))::text")
    wait_until(lambda: source.slot(f"confirmed_flush_lsn > '{end}'"), "the slot to pass what is not ours")
    assert source.slot("active_pid") == sender and reader.stop() == 0
    open_writer.commit()
    assert source.drain().json()["events"] == 1
    assert source.drain().json()["events"] == 0 and [c.id for c in changes(env)] == ["2", "1"]
