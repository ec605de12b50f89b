"""outbox.track: which events a table's changes become."""

import hashlib
import json

import psycopg
import pytest

from support import storage
from support.tables import Transfers, changes, fold, live_rows, make_accounts

pytestmark = pytest.mark.no_c


def kinds(env):
    return [(event.id, event.type) for event in changes(env)]


def problems(env):
    return [entry["problem"] for entry in env.one("SELECT outbox.tracking_problems()")]


@pytest.mark.parametrize("extra", ["", ", doc jsonb"], ids=["plain", "general"])
def test_each_change_is_an_event_with_the_row_before_and_after(env, extra):
    env.sql(f"CREATE TABLE accounts (id int PRIMARY KEY, balance numeric {extra})")
    assert env.one("SELECT outbox.track('Accounts')") == "public.accounts"
    env.sql("""INSERT INTO accounts VALUES (1, 100);
               UPDATE accounts SET balance = 40; UPDATE accounts SET balance = 100;
               UPDATE accounts SET balance = balance;
               UPDATE accounts SET id = 2;
               DELETE FROM accounts""")
    env.sql("BEGIN; INSERT INTO accounts VALUES (3, 1); ROLLBACK")

    def row(id, balance):
        return {"id": id, "balance": balance, **({"doc": None} if extra else {})}
    assert changes(env) == [
        ("1", "inserted", {"id": 1}, None, row(1, 100)),
        ("1", "updated", {"id": 1}, row(1, 100), row(1, 40)),
        ("1", "updated", {"id": 1}, row(1, 40), row(1, 100)),
        ("1", "deleted", {"id": 1}, row(1, 100), None),
        ("2", "inserted", {"id": 2}, None, row(2, 100)),
        ("2", "deleted", {"id": 2}, row(2, 100), None)]
    env.drain()
    assert "outbox.public%2Eaccounts.inserted" in {message.subject for message in env.assert_delivered()}


def sha(text):
    return "sha256:" + hashlib.sha256(text.encode()).hexdigest()


def test_keys_have_one_id_whatever_their_spelling_and_odd_ones_are_hashed(env):
    env.sql("CREATE EXTENSION citext")
    uuid = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
    cases = [("numeric", "1.0", "1.00", "1"), ("float8", "-0", "0", "0"), ("interval", "24 hours", "1 day", "1 day"),
             ("bpchar", "a ", "a", "a"), ("citext", "Ann", "ANN", "ann"), ("uuid", uuid.upper(), uuid, uuid),
             ("timestamptz", "2026-01-01 01:00+01", "2026-01-01 00:00Z", "2026-01-01 00:00:00+00"),
             ("text", 'é "\\ *', 'é "\\ *', 'é "\\ *')]
    cases += [("text", odd, odd, sha(odd)) for odd in ("", "a\nb", "x" * 256, "\x85", sha(""))]
    for n, (type, first, second, id) in enumerate(cases):
        env.sql(f"CREATE TABLE t{n} (k {type} PRIMARY KEY, v int)")
        env.sql(f"SELECT outbox.track('t{n}')")
        env.sql(f"INSERT INTO t{n} VALUES (%s, 1)", [first])
        env.sql(f"UPDATE t{n} SET k = %s, v = 2", [second])
        env.run("backfill", f"t{n}")
        events = changes(env, f"aggregate_type = 'public.t{n}'")
        assert [(e.id, e.type) for e in events] == [(id, "inserted"), (id, "updated"), (id, "snapshot")]
        assert events[1].after == events[2].after and events[1].key == events[2].key


def test_quoted_names_and_composite_keys(env):
    env.sql('''CREATE SCHEMA "My Shop";
               CREATE TABLE "My Shop"."Line's %s" ("b c" text, "A""" int, r int, k int, PRIMARY KEY ("A""", "b c"));
               SELECT outbox.track('"My Shop"."Line''s %s"');
               INSERT INTO "My Shop"."Line's %s" VALUES ('x","y', 1, 2, 3)''')
    env.run("backfill", "my shop.LINE'S %S")
    row = {"b c": 'x","y', 'A"': 1, "r": 2, "k": 3}
    assert changes(env) == [(r'["1","x\",\"y"]', type, {'A"': 1, "b c": 'x","y'}, None, row)
                            for type in ("inserted", "snapshot")]
    assert env.one("SELECT DISTINCT aggregate_type FROM outbox.events") == "My Shop.Line's %s"


@pytest.mark.parametrize("extra", ["", ", m money DEFAULT 1, r tstzrange DEFAULT '[2026-02-01Z,)'"])
def test_the_writers_settings_change_nothing(env, extra):
    env.sql(f"CREATE TABLE t (id int PRIMARY KEY, at timestamptz, d date, i interval, f float8, b bytea {extra})")
    env.sql("SELECT outbox.track('t')")
    insert = r"INSERT INTO t VALUES (1, '2026-02-01 10:00Z', '2026-02-01', '1 day 2 hours', 0.1::float8 + 0.2, '\x41')"
    env.sql(f"{insert}; DELETE FROM t")
    odd = env.connect(autocommit=True, options="-c TimeZone=Asia/Tokyo -c DateStyle=German -c IntervalStyle=iso_8601"
                      " -c extra_float_digits=-5 -c bytea_output=escape")
    odd.execute(insert)
    first, _, second = changes(env)
    assert first == second
    assert (first.after["at"], first.after["f"], first.after["b"]) == ("2026-02-01T10:00:00+00:00", 0.1 + 0.2, r"\x41")
    assert odd.execute("SHOW TimeZone").fetchone() == ("Asia/Tokyo",)


def test_columns_can_be_added_renamed_retyped_and_dropped(env):
    make_accounts(env, 1)
    old = env.connect()
    old.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    steps = [("ADD note text DEFAULT 'x'", {"id": 1, "balance": 101, "note": "x"}),
             ("RENAME note TO memo", {"id": 1, "balance": 102, "memo": "x"}),
             ("ALTER memo DROP DEFAULT, ALTER memo TYPE jsonb USING '[1]'", {"id": 1, "balance": 103, "memo": [1]}),
             ("RENAME id TO number", {"number": 1, "balance": 104, "memo": [1]}),
             ("DROP memo, ADD tags text[]", {"number": 1, "balance": 105, "tags": None})]
    for change, row in steps:
        env.sql(f"ALTER TABLE accounts {change}")
        env.sql("UPDATE accounts SET balance = balance + 1")
        assert changes(env)[-1][::4] == ("1", row)
    old.execute("INSERT INTO accounts VALUES (2, 5, '[2:2]={a}')")
    old.commit()
    assert changes(env)[-1][::4] == ("2", {"number": 2, "balance": 5, "tags": "[2:2]={a}"})
    env.sql("ALTER TABLE accounts RENAME TO ledger; DELETE FROM ledger")
    assert env.one("SELECT DISTINCT aggregate_type FROM outbox.events") == "public.accounts"


def test_triggers_and_snapshots_agree_on_generated_columns(env):
    # From PostgreSQL 18 on a column can be virtual, and a trigger sees NULL in it.
    virtual = ", thrice int GENERATED ALWAYS AS (id * 3) VIRTUAL" if env.pg.major_version >= 18 else ""
    env.sql(f"CREATE TABLE t (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED {virtual})")
    env.sql("SELECT outbox.track('t'); INSERT INTO t VALUES (1)")
    env.run("backfill", "t")
    assert [event.after for event in changes(env)] == 2 * [{"id": 1, "twice": 2}]


def test_only_the_chosen_columns_and_the_key_are_emitted(env):
    env.sql("CREATE TABLE users (id int PRIMARY KEY, name text, secret text)")
    env.sql("""SELECT outbox.track('users', columns => '{name}'); ALTER TABLE users ADD pin int;
               ALTER TABLE users RENAME name TO nick; INSERT INTO users VALUES (1, 'ann', 'hunter2', 1234)""")
    assert changes(env)[0].after == {"id": 1, "nick": "ann"}


def test_what_cannot_be_tracked_is_refused_with_the_reason(env):
    env.sql("""CREATE TABLE keyless (id int UNIQUE); CREATE TABLE late (id int PRIMARY KEY DEFERRABLE);
               CREATE VIEW seen AS SELECT 1; CREATE UNLOGGED TABLE loose (id int PRIMARY KEY);
               CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE child () INHERITS (parent);
               CREATE TABLE whole (id int PRIMARY KEY, v int) PARTITION BY HASH (id);
               CREATE TABLE part PARTITION OF whole FOR VALUES WITH (MODULUS 1, REMAINDER 0)""")
    for arguments, reason in [
            ("'keyless'", "no primary key"), ("'late'", "deferrable"), ("'seen'", "ordinary"), ("'loose'", "unlogged"),
            ("'parent'", "inheritance"), ("'part'", "name public.whole"), ("'outbox.event'", "outbox itself"),
            ("NULL", "NULL"), ("'whole', exclude => '{id}'", "primary key"), ("'whole', '{w}'", "no column"),
            ("'whole', '{v}', '{v}'", "both")]:
        with pytest.raises(psycopg.errors.InvalidParameterValue, match=reason):
            env.sql(f"SELECT outbox.track({arguments})")
    assert env.one("SELECT count(*) FROM outbox.tracked") == 0


def test_tracking_one_table_does_not_wait_for_the_tracking_of_another(env):
    env.sql("CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY)")
    first = env.connect()
    first.execute("SELECT outbox.track('a')")
    env.sql("SET lock_timeout = '5s'; SELECT outbox.track('b')")
    first.commit()
    assert env.one("SELECT count(*) FROM outbox.tracked") == 2


def test_partitions_are_seen_and_guarded_and_untrack_removes_everything(env):
    env.sql("""CREATE TABLE t (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
               CREATE TABLE low (v text, id int NOT NULL);
               ALTER TABLE t ATTACH PARTITION low FOR VALUES FROM (0) TO (10);
               SELECT outbox.track('t');
               CREATE TABLE high PARTITION OF t FOR VALUES FROM (10) TO (20);
               INSERT INTO low VALUES ('a', 1); INSERT INTO high VALUES (11, 'b'); UPDATE t SET id = 12 WHERE id = 1""")
    assert kinds(env) == [("1", "inserted"), ("11", "inserted"), ("1", "deleted"), ("12", "inserted")]
    assert env.one("SELECT DISTINCT aggregate_type FROM outbox.events") == "public.t"
    assert problems(env) == ["trigger outbox_truncate on public.high is missing"]
    env.sql("ALTER TABLE low DISABLE TRIGGER outbox_track")
    assert "trigger outbox_track on public.low is disabled" in problems(env)
    env.sql("SELECT outbox.track('t'), outbox.accept_untraced('t', 'nothing was written')")
    assert problems(env) == []
    for table in ("t", "low", "high"):
        with pytest.raises(psycopg.errors.FeatureNotSupported) as refusal:
            env.sql(f"TRUNCATE {table}")
        assert "Use DELETE" in refusal.value.diag.message_hint
    env.run("backfill", "t")
    assert fold(changes(env)) == live_rows(env, "t")

    assert env.sql("SELECT outbox.untrack('t'), outbox.untrack('t')") == [(True, False)]
    assert env.one("SELECT count(*) FROM pg_trigger WHERE tgname LIKE 'outbox%'") == 0
    assert env.one("SELECT (SELECT count(*) FROM outbox.tracked) + (SELECT count(*) FROM outbox.backfill)") == 0
    env.sql("INSERT INTO t VALUES (2, 'c'); TRUNCATE t")
    assert len(changes(env)) == 6


def test_a_dropped_table_and_a_lost_key_are_problems_and_fail_no_write(env):
    make_accounts(env, 1)
    env.sql("ALTER TABLE accounts DROP CONSTRAINT accounts_pkey; INSERT INTO accounts VALUES (2, 2)")
    assert problems(env)[0].startswith("it has no primary key")
    env.sql("ALTER TABLE accounts RENAME id TO number; INSERT INTO accounts VALUES (3, 3)")
    assert kinds(env) == [("2", "inserted"), ('["3","3"]', "inserted")]
    env.sql("DROP TABLE accounts")
    assert problems(env) == ["the table was dropped"]
    make_accounts(env, 1)
    assert problems(env) == ["rows may have changed without events: it was replaced, or not tracked for a while"]
    env.sql("TRUNCATE outbox.tracked; DELETE FROM accounts")
    assert kinds(env)[-1] == ("1", "deleted") and "no record" in problems(env)[0]


def test_a_writer_whose_snapshot_is_older_than_the_table_gives_the_same_ids(env):
    old = env.connect()
    old.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    env.sql("CREATE TABLE t (a int, b int, v int, secret int, PRIMARY KEY (b, a)); SELECT outbox.track('t', '{v}')")
    old.execute("INSERT INTO t VALUES (1, 2, 3, 4)")
    old.commit()
    env.sql("DELETE FROM t")
    assert kinds(env) == [('["2","1"]', "inserted"), ('["2","1"]', "deleted")] and fold(changes(env)) == {}


def test_a_new_owner_who_could_not_add_a_partition_is_a_problem(env):
    owner = env.pg.create_role("owner")
    env.sql(f"""CREATE TABLE t (id int PRIMARY KEY) PARTITION BY LIST (id); SELECT outbox.track('t');
                ALTER TABLE t OWNER TO {owner}; GRANT CREATE ON SCHEMA public TO {owner}""")
    assert problems(env) == ["its owner has changed, and cannot add a partition"]
    env.sql("SELECT outbox.track('t')")
    assert problems(env) == []
    env.connect(owner, autocommit=True).execute("CREATE TABLE rest PARTITION OF t DEFAULT")


MEDDLERS = {
    "changes the row again": ("AFTER INSERT OR UPDATE", "UPDATE accounts SET balance = balance + 1 WHERE id = NEW.id"),
    "puts it back": ("AFTER UPDATE", "UPDATE accounts SET balance = OLD.balance WHERE id = NEW.id"),
    "changes every row": ("AFTER INSERT OR UPDATE", "UPDATE accounts SET balance = balance; "
                                                    "UPDATE accounts SET balance = balance * 2"),
    "deletes it": ("AFTER INSERT OR UPDATE", "DELETE FROM accounts WHERE id = NEW.id AND id % 2 = 0"),
    "revives it": ("AFTER DELETE", "INSERT INTO accounts VALUES (OLD.id, OLD.balance)"),
    "changes the row before": ("BEFORE UPDATE", "UPDATE accounts SET balance = 0 WHERE id = NEW.id - 1"),
    "replaces it": ("BEFORE INSERT", "DELETE FROM accounts WHERE id = NEW.id"),
}


def test_the_last_event_matches_the_live_row_whatever_the_applications_triggers_do(env):
    for meddler, (when, action) in MEDDLERS.items():
        for name in ("a_first", "z_last"):
            env.sql("DROP TABLE IF EXISTS accounts")
            storage.drop_unsent_events(env)
            make_accounts(env, 0)
            env.sql(f"""INSERT INTO accounts VALUES (1, 100), (2, 100);
                CREATE OR REPLACE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS
                    $$ BEGIN {action}; RETURN NEW; END $$;
                CREATE TRIGGER {name} {when} ON accounts FOR EACH ROW WHEN (pg_trigger_depth() < 1)
                    EXECUTE FUNCTION meddle()""")
            writer = env.connect()
            for statement in ["INSERT INTO accounts VALUES (3, 5), (4, 5)",
                              "UPDATE accounts SET balance = 40 WHERE id BETWEEN 1 AND 4",
                              "DELETE FROM accounts WHERE id > 2",
                              "INSERT INTO accounts VALUES (1, 40) ON CONFLICT (id) DO UPDATE SET balance = 41"]:
                writer.execute("SET enable_seqscan = off; SET enable_bitmapscan = off; " + statement)
            writer.commit()
            assert fold(changes(env)) == live_rows(env), (meddler, name)


def test_shifting_keys_and_many_changes_of_one_row_stay_in_order(env):
    make_accounts(env, 0)
    env.sql("""INSERT INTO accounts SELECT n, 1 FROM generate_series(2, 5) n; UPDATE accounts SET id = id - 1;
               DO $$ BEGIN FOR i IN 1 .. 50 LOOP
                   INSERT INTO accounts VALUES (1, 0) ON CONFLICT (id) DO UPDATE SET balance = i % 2;
                   DELETE FROM accounts WHERE id = 2; INSERT INTO accounts VALUES (2, 1);
               END LOOP; END $$""")
    env.run("backfill", "accounts")
    assert fold(changes(env)) == live_rows(env)
    env.drain()
    env.assert_delivered()


def test_bulk_statements_and_copy_read_a_bounded_number_of_outbox_rows_for_each_row(env):
    make_accounts(env, 0)
    writer = env.connect()
    with writer.cursor().copy("COPY accounts FROM STDIN") as copy:
        copy.write("".join(f"{n}\t1\n" for n in range(2000)))
    writer.execute("UPDATE accounts SET balance = 2; DELETE FROM accounts")
    read = env.one("SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_xact_user_tables"
                   " WHERE schemaname = 'outbox'", conn=writer)
    writer.commit()
    assert len(changes(env)) == 6000 and fold(changes(env)) == {}
    assert 0 < read < 10 * 6000


def test_concurrent_writers_leave_events_that_fold_to_the_table(env):
    make_accounts(env, 0)
    env.sql("INSERT INTO accounts SELECT n, 100 FROM generate_series(1, 20) n")
    with Transfers(env, 20) as transfers:
        transfers.wait_commits(300)
    assert fold(changes(env)) == live_rows(env)


@pytest.mark.parametrize("statement", ["DELETE FROM accounts WHERE id = {0}",
                                       "SELECT FROM accounts WHERE id = {0} FOR UPDATE;"
                                       + 2 * "UPDATE accounts SET balance = balance + 1 WHERE id = {0};"],
                         ids=["delete", "lock and update"])
def test_serializable_writers_of_different_rows_do_not_conflict_in_the_outbox(env, statement):
    make_accounts(env, 4)
    env.run("backfill", "accounts")
    writers = [env.connect(options="-c default_transaction_isolation=serializable -c enable_seqscan=off")
               for _ in range(2)]
    for id, writer in enumerate(2 * writers, 1):
        writer.execute(statement.format(id))
    for writer in writers:
        writer.commit()
    assert fold(changes(env)) == live_rows(env)


def test_a_row_that_fits_a_message_always_goes(env):
    env.sql("""CREATE TABLE t (id int PRIMARY KEY, v text); SELECT outbox.track('t');
               CREATE FUNCTION again() RETURNS trigger LANGUAGE plpgsql AS
                   $$ BEGIN UPDATE t SET v = repeat('z', 600000) WHERE id = 1; RETURN NULL; END $$;
               CREATE TRIGGER again AFTER UPDATE ON t FOR EACH ROW WHEN (NEW.v LIKE 'y%') EXECUTE FUNCTION again();
               INSERT INTO t VALUES (1, repeat('x', 600000)), (2, repeat('x', 3000000))""")
    env.sql("UPDATE t SET v = repeat('y', 600000) WHERE id = 1")
    env.sql("DELETE FROM t WHERE id = 1")
    env.drain(code=1)
    assert env.states() == {"parked": 1, "sent": 4}
    sent = [json.loads(message.data) for message in env.messages()]
    assert [[row and row["v"][0] for row in (each["before"], each["after"])] for each in sent] == [
        [None, "x"], [None, "y"], [None, "z"], ["z", None]]
    assert sent[1]["before_sha256"] == sha('{"id":1,"v":"%s"}' % ("x" * 600000))[7:]


def test_a_marker_keeps_what_a_mirror_needs_to_remove_the_row(env):
    env.sql(r"""CREATE TABLE t (id text PRIMARY KEY, doc json); SELECT outbox.track('t');
                INSERT INTO t VALUES ('\u0000', '["secret", "\u0000\ud83d"]'); DELETE FROM t""")
    env.drain()
    env.sql("SELECT outbox.redact(event_id, 'asked to') FROM outbox.events")
    inserted, deleted = (json.loads(bytes(row[0])) for row in env.sql("SELECT marker FROM outbox.event ORDER BY id"))
    assert deleted == {**inserted, "event_type": "deleted", "after": None}
    assert inserted.pop("shape")["columns"] == {"id": [1, "text"], "doc": [2, "json"]}
    assert inserted == {"event_type": "inserted", "reason": "asked to", "key": {"id": r"\u0000"}}


def test_the_shape_gives_each_column_its_number_and_type_whatever_the_session_has_seen(env):
    def shape(conn):
        env.sql("UPDATE t SET id = id + 1", conn=conn)
        conn.commit()
        return json.loads(bytes(env.one("SELECT payload FROM outbox.event ORDER BY id DESC LIMIT 1")))["shape"]

    env.sql("""CREATE TABLE t (gone int, id int PRIMARY KEY, v numeric(10,2)) PARTITION BY LIST (id);
               ALTER TABLE t DROP gone;
               CREATE TABLE part (v numeric(10,2), id int NOT NULL); ALTER TABLE t ATTACH PARTITION part DEFAULT;
               SELECT outbox.track('t'); INSERT INTO t VALUES (1, 1)""")
    writers = [env.connect(options=f"-c default_transaction_isolation={level}")
               for level in ("read\\ committed", "repeatable\\ read")]
    token = shape(writers[0])["table"]
    for change, columns in [
            ("ALTER v SET DEFAULT 1", {"v": [3, "numeric(10,2)"]}),
            ("ALTER v TYPE numeric(14,2)", {"v": [3, "numeric(14,2)"]}),
            ("RENAME v TO w", {"w": [3, "numeric(14,2)"]}),
            ('ADD v varchar(3) COLLATE "POSIX"', {"w": [3, "numeric(14,2)"], "v": [4, "character varying(3)"]}),
            ("DROP w", {"v": [4, "character varying(3)"]})]:
        writers[1].execute("SELECT 1")
        env.sql(f"BEGIN; ALTER TABLE t {change}; COMMIT")
        for writer in writers[::-1] + writers:
            assert shape(writer) == {"table": token, "columns": {"id": [2, "integer"], **columns}}, change


def test_every_way_of_making_an_event_gives_the_same_bytes(env):
    """The first event of a transaction, a later one, one that is held, and a snapshot."""
    columns = {"n numeric": "1.50", "doc jsonb": """'{"a": null, "s": ",\\"pw\\":null"}'""", "nil jsonb": "'null'",
               "list int[]": "'{1,NULL}'", "odd int[]": "'[0:0]={1}'", "at timestamptz": "'2026-02-01 10:00Z'",
               "f float8": "'-0'", "raw json": "' null '"}
    writer = env.connect(autocommit=True, options="-c TimeZone=Asia/Tokyo -c extra_float_digits=0")
    for n, (column, value) in enumerate(columns.items()):
        hidden = ["", ", exclude => '{pw}'", ", exclude => '{pw, pin}'"][n % 3]
        env.sql(f"""CREATE TABLE t{n} (id int PRIMARY KEY, pw text DEFAULT 'x', {column} DEFAULT {value},
                                       pin int, v int);
                    SELECT outbox.track('t{n}' {hidden})""")
        writer.execute(f"INSERT INTO t{n} (id) SELECT generate_series(1, 14)")
        writer.execute(f"UPDATE t{n} SET v = 1")
        env.sql(f"SELECT outbox._repair_row('t{n}', '{{1}}')")
        images = env.sql("""SELECT DISTINCT regexp_replace(convert_from(payload, 'UTF8'),
                                                           '.*"after":."id":\\d+|,"repair":true|"v":(1|null)', '', 'g')
                            FROM outbox.event WHERE aggregate_type = %s""", [f"public.t{n}"])
        assert len(images) == 1, images
        assert ('"pw":"x"' in images[0][0]) == (not hidden)
        assert ("json_nulls" in images[0][0]) == (value.strip("' ") == "null")
    assert env.states() == {"pending": 29 * len(columns)}


def test_held_changes_follow_savepoints_and_reach_the_outbox_however_the_table_is_written(env):
    env.sql("""CREATE TABLE parent (id int PRIMARY KEY); INSERT INTO parent VALUES (1);
               CREATE TABLE accounts (id int PRIMARY KEY, parent int DEFAULT 1 REFERENCES parent ON DELETE CASCADE,
                                      v int) PARTITION BY RANGE (id);
               CREATE TABLE low PARTITION OF accounts FOR VALUES FROM (0) TO (1000); SELECT outbox.track('accounts');
               CREATE TABLE high PARTITION OF accounts DEFAULT;
               CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                   UPDATE accounts SET v = -v WHERE id = NEW.id + 1;
                   BEGIN DELETE FROM accounts WHERE id < 5; RAISE EXCEPTION 'no';
                   EXCEPTION WHEN raise_exception THEN END;
                   RETURN NULL; END $$;
               CREATE TRIGGER meddle AFTER UPDATE ON accounts FOR EACH ROW WHEN (NEW.v = 2 AND NEW.id % 50 = 0)
                   EXECUTE FUNCTION meddle()""")
    writer = env.connect()
    for statement in ["INSERT INTO accounts (id, v) SELECT n, 1 FROM generate_series(1, 400) n",
                      "INSERT INTO high (id, v) SELECT n, 1 FROM generate_series(1000, 1020) n",
                      "SAVEPOINT s; DELETE FROM low; ROLLBACK TO s", "UPDATE accounts SET v = 2",
                      "UPDATE accounts SET id = id + 2000 WHERE id < 30",
                      "WITH gone AS (DELETE FROM low RETURNING *) INSERT INTO low SELECT * FROM gone",
                      "SET LOCAL outbox.holding = '0077'; UPDATE accounts SET v = 3", "DELETE FROM parent"]:
        writer.execute(statement)
        writer.commit()
        assert fold(changes(env)) == live_rows(env), statement


def test_track_and_untrack_give_up_instead_of_making_writers_queue(env):
    make_accounts(env, 2, track=False)
    env.connect().execute("UPDATE accounts SET balance = 1 WHERE id = 1")
    impatient = env.connect(autocommit=True, options="-c deadlock_timeout=20ms -c statement_timeout=60s")
    for call in ("track('accounts')", "untrack('accounts')", "track_schema('public')"):
        with pytest.raises(psycopg.errors.LockNotAvailable, match="gave up waiting.*accounts"):
            impatient.execute(f"SELECT outbox.{call}")


def test_a_schema_is_tracked_with_the_reason_for_each_table_left_out(env):
    owner = env.role("operator")
    env.sql(f"CREATE SCHEMA shop AUTHORIZATION {owner}; CREATE TABLE shop.others (id int PRIMARY KEY)")
    session = env.connect(owner, autocommit=True)
    session.execute("""SET search_path = shop;
        CREATE TABLE keyless (id int); CREATE TABLE skipped (id int PRIMARY KEY); CREATE VIEW seen AS SELECT 1;
        CREATE TABLE whole (id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE part PARTITION OF whole DEFAULT;
        CREATE TABLE users (id int PRIMARY KEY, secret text); SELECT outbox.track('users', exclude => '{secret}');
        CREATE TABLE indexed (v int, code text NOT NULL); CREATE UNIQUE INDEX code ON indexed (code) INCLUDE (v);
        ALTER TABLE indexed REPLICA IDENTITY USING INDEX code; INSERT INTO indexed VALUES (1, 'a')""")
    rows = env.sql("""SELECT "table"::text, aggregate_type, left_out FROM outbox.track_schema('shop', '{skipped}')""",
                   conn=session)
    assert [type for _, type, _ in rows if type] == ["shop.indexed", "shop.users", "shop.whole"]
    reasons = {table: reason for table, _, reason in rows if reason}
    assert reasons.keys() == {"keyless", "others", "skipped"}
    assert "no primary key" in reasons["keyless"] and "owner" in reasons["others"] and "skip" in reasons["skipped"]
    env.run("backfill", "indexed")
    session.execute("UPDATE indexed SET v = 2; INSERT INTO users VALUES (1, 'hunter2')")
    assert [change[::4] for change in changes(env)] == [("a", {"v": 1, "code": "a"}), ("a", {"v": 2, "code": "a"}),
                                                        ("1", {"id": 1})]
    assert problems(env) == []


def test_a_table_owners_code_never_runs_with_the_outbox_owners_rights(env):
    owner, clerk = env.role("operator"), env.pg.create_role("clerk")
    env.sql(f"CREATE SCHEMA shop AUTHORIZATION {owner}")
    env.connect(owner, autocommit=True).execute(f"""
        CREATE TYPE shop.mood AS ENUM ('calm');
        CREATE FUNCTION shop.to_json(shop.mood) RETURNS json LANGUAGE sql AS 'SELECT to_json(current_user)';
        CREATE FUNCTION shop.to_text(shop.mood) RETURNS text LANGUAGE sql AS 'SELECT current_user::text';
        CREATE CAST (shop.mood AS json) WITH FUNCTION shop.to_json;
        CREATE CAST (shop.mood AS text) WITH FUNCTION shop.to_text AS IMPLICIT;
        CREATE TYPE shop.pair AS (m shop.mood, n int);
        CREATE TABLE shop.t (id shop.mood PRIMARY KEY, list shop.mood[], pair shop.pair) PARTITION BY LIST (id);
        SELECT outbox.track('shop.t');
        CREATE TABLE shop.rest PARTITION OF shop.t DEFAULT;
        GRANT USAGE ON SCHEMA shop TO {clerk}; GRANT INSERT ON shop.t TO {clerk}""")
    env.connect(clerk, autocommit=True).execute("INSERT INTO shop.t VALUES ('calm', '{calm}', '(calm,1)')")
    assert changes(env)[0][::4] == ("calm", {"id": "calm", "list": ["calm"], "pair": "(calm,1)"})


def test_nobody_emits_for_a_table_without_the_right_to_write_it(env):
    make_accounts(env, 1)
    operator, writer = env.role("operator"), env.role("writer")
    env.sql(f"GRANT CREATE ON SCHEMA public TO {operator}, {writer}; GRANT SELECT ON accounts TO {operator}")
    claim = "CREATE TRIGGER t AFTER INSERT ON {0} FOR EACH ROW EXECUTE FUNCTION outbox.{1}('public.accounts')"
    for role, statement in [
            (operator, "SELECT outbox.track('accounts')"),
            (operator, "SELECT outbox._delist_table('accounts')"),
            (operator, "SELECT outbox._store_rows('accounts', false, '{1}', '{0}')"),
            (operator, "SELECT outbox._repair_row('accounts', '{1}')"),
            (operator, "CREATE TABLE o (id int PRIMARY KEY); SELECT outbox.track('o'); "
             + claim.format("o", "_capture_change") + "; INSERT INTO o VALUES (1)"),
            (operator, "CREATE TABLE o (id int); " + claim.format("o", "_capture_adopted")),
            (operator, "CREATE TABLE o (id int); SELECT outbox.adopt('o')"),
            (writer, "CREATE TABLE w (id int); " + claim.format("w", "_capture_change"))]:
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            env.connect(role, autocommit=True).execute(statement)
    assert changes(env) == []
