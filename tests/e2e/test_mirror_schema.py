"""A copy follows its table's columns, or its mirror stops and says how."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

from support import wait_until
from support.tables import Copy, make_accounts


def start(lab, env, columns, row, own=None):
    """A tracked table t with one row, and its copy, which is the user's `own` if that has columns."""
    env.sql(f"CREATE TABLE t (id int PRIMARY KEY, {columns}); SELECT outbox.track('t');"
            f"INSERT INTO t VALUES (1, {row})")
    copy = Copy(lab, env, "t")
    if own:
        copy.sql(f"CREATE TABLE t (id int PRIMARY KEY, {own})")
    copy.catch_up()
    return copy


def obey(copy, code=3):
    """Runs the statement with which the mirror stops, and returns it."""
    copy.env.drain()
    message = json.loads(copy.mirror(code=code).stderr.splitlines()[-1])["message"]
    statement = re.search(r"run(?: there)?: (ALTER .*)", message)[1]
    assert statement in copy.status()[0]["problem"]
    copy.sql(statement)
    return statement


def columns(copy):
    return copy.sql("SELECT string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', ' ORDER BY attnum)"
                    " FROM pg_attribute WHERE attrelid = 't'::regclass AND attnum > 0 AND NOT attisdropped")[0][0]


def test_a_copy_that_the_mirror_made_follows_added_renamed_and_widened_columns(lab, env):
    copy = start(lab, env, "n numeric(10, 2), i int, s varchar(3), c char(2), f real, at timestamp(0), l int[]",
                 "1.5, 1, 'a', 'b', 0.1, '2026-01-01', '{1}'")
    env.sql("""INSERT INTO t SELECT 2, n, i, s, c, f, at, l FROM t;
               ALTER TABLE t ALTER n TYPE numeric(14, 6), ALTER i TYPE bigint, ALTER s TYPE text, ALTER c TYPE char(4),
                   ALTER f TYPE float8, ALTER at TYPE timestamp(3), ALTER l TYPE bigint[];
               ALTER TABLE t ADD tags text[] DEFAULT '{"it''s",b}', ADD since timestamptz DEFAULT now(),
                   ADD "Odd "" name" int;
               ALTER TABLE t RENAME id TO number; ALTER TABLE t RENAME s TO word;
               INSERT INTO t VALUES (3, 0.004999, 5e9, 'longer', 'abcd', 0.1, '2026-01-01 0:0:0.123',
                                     '{5000000000}')""")
    copy.catch_up()
    copy.assert_equal()
    assert copy.reconcile().json()["ok"] and copy.status()[0]["ok"]
    copy.sql("DROP TABLE t")
    copy.mirror()
    copy.assert_equal()

    env.start()
    mirror = copy.follow()
    mirror.wait_log("mirroring")
    env.sql("ALTER TABLE t ADD rate real; UPDATE t SET rate = 0.5 WHERE number = 1")
    copy.wait_equal()
    env.sql("ALTER TABLE t ADD quiet int DEFAULT 7")
    assert copy.reconcile().json()["ok"], "no event shows this one"
    copy.assert_equal()


def test_a_new_copy_is_in_doubt_if_a_columns_first_value_is_known_no_more(lab, env):
    copy = start(lab, env, "v int", "1")
    env.sql("ALTER TABLE t ADD n int DEFAULT 7")
    assert copy.mirror() and copy.reconcile().json()["ok"]
    env.sql("VACUUM FULL t")
    copy.sql("DROP TABLE t")
    copy.mirror()
    assert copy.rows() == [("(1,1,)",)] and "before a change" in copy.status()[0]["doubt"]


def test_a_reused_name_gets_the_right_values_while_the_mirror_lags(lab, env):
    copy = start(lab, env, "a text, b text, gone text", "'a1', 'b1', 'g1'")
    env.sql("""INSERT INTO t VALUES (2, 'a2', 'b2', 'g2');
               ALTER TABLE t RENAME a TO old; ALTER TABLE t ADD a text;
               INSERT INTO t VALUES (3, 'old3', 'b3', 'g3', 'a3');
               ALTER TABLE t RENAME b TO x; ALTER TABLE t RENAME old TO b; ALTER TABLE t RENAME x TO old;
               ALTER TABLE t DROP gone; ALTER TABLE t ADD gone int; INSERT INTO t VALUES (4, 'b4', 'old4', 'a4', 4)""")
    copy.catch_up()
    assert not copy.differing("t")
    assert copy.sql("SELECT gone_old4 FROM t WHERE id = 1") == [("g1",)], "nothing is dropped unasked"


def test_a_copy_of_the_users_own_stops_it_with_the_statement(lab, env):
    copy = start(lab, env, "n numeric(10, 2), f real, s text", "1.5, 1, 'a'",
                 own="n numeric(10, 2), f real, s varchar(3)")
    for change, expected in [
            ("ALTER TABLE t ADD note varchar(9); UPDATE t SET note = 'x'", "ADD COLUMN note character varying(9)"),
            ("ALTER TABLE t RENAME note TO memo; ALTER TABLE t ADD note int; UPDATE t SET note = 1",
             "RENAME COLUMN \"note_old5\" TO memo"),
            ("ALTER TABLE t ALTER n TYPE numeric(14, 6); UPDATE t SET n = 0.004999", "COLUMN n TYPE numeric(14,6)"),
            ("ALTER TABLE t ALTER f TYPE float8; UPDATE t SET f = 0.1", "COLUMN f TYPE double precision"),
            ("UPDATE t SET s = 'abc '", "COLUMN s TYPE text")]:
        before = copy.rows()
        env.sql(change)
        env.drain()
        assert copy.mirror(code=3) and copy.rows() == before
        assert expected in obey(copy)
        copy.mirror()
        assert not copy.differing("t")
    assert copy.reconcile().json()["ok"]


def test_a_column_of_another_kind_stops_it_and_a_narrower_one_does_not(lab, env):
    copy = start(lab, env, "n numeric(14, 6)", "1.25")
    env.sql("ALTER TABLE t ADD code text DEFAULT '7'; ALTER TABLE t ALTER code DROP DEFAULT")
    copy.mirror()
    env.sql("ALTER TABLE t ALTER n TYPE numeric(10, 2); UPDATE t SET n = 2.5")
    copy.catch_up()
    assert "numeric(14,6)" in columns(copy) and copy.reconcile().json()["ok"]
    env.sql("INSERT INTO t VALUES (2, 1, 'none');"
            "ALTER TABLE t ALTER code TYPE int USING nullif(code, 'none')::int;"
            "INSERT INTO t VALUES (3, 1, 3)")
    assert "USING code::text::integer" in obey(copy)
    copy.mirror()
    assert not copy.differing("t") and "before a change" in copy.status()[0]["doubt"]
    assert copy.reconcile().json()["ok"] and copy.status()[0]["ok"]


def test_a_secret_left_behind_is_reported_until_it_is_gone(lab, env):
    copy = start(lab, env, "hash text, pin text, v int", "'h', 'p', 1")
    env.sql("SELECT outbox.track('t', exclude => '{hash}'); ALTER TABLE t DROP pin")
    copy.catch_up()
    assert "keeps its values" in copy.status()[0]["doubt"]
    assert copy.reconcile("--ignore-column", "t.hash", code=1).json()["differences"] == 1
    left = copy.reconcile("--repair", code=1).json()["left_behind"]
    assert [each["column"] for each in left] == ["hash", "pin"] and copy.rows() == [("(1,h,p,1)",)]
    copy.sql(f"{left[0]['remedy']}; UPDATE t SET pin = NULL")
    assert copy.reconcile().json()["ok"] and copy.status()[0]["ok"]


def test_the_copys_triggers_do_not_fire_or_it_is_refused(lab, env):
    copy = start(lab, env, "v int", "1")
    copy.sql("CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.v = -1; RETURN NEW; END $$;"
             "CREATE TRIGGER f BEFORE INSERT OR UPDATE ON t FOR EACH ROW EXECUTE FUNCTION f()")
    env.sql("UPDATE t SET v = 2")
    copy.catch_up()
    copy.assert_equal()
    role = env.pg.create_role("plain")
    copy.sql(f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}")
    copy.url = env.pg.url(copy.database, role)
    assert "ALTER TABLE t DISABLE TRIGGER f" in copy.mirror(code=2).stderr

    copy.sql("ALTER TABLE t ENABLE ALWAYS TRIGGER f")
    env.sql("UPDATE t SET v = 3")
    copy.catch_up()
    assert copy.reconcile("--repair").json()["unmended"] == 0
    copy.catch_up()
    assert "does not converge" in copy.reconcile("--repair", code=1).stderr, "the next run tells"
    env.sql("UPDATE t SET v = 4")
    env.start().wait_log("lanes")
    copy.follow()
    wait_until(lambda: copy.status()[0]["state"] == "running", "the mirror")
    assert "does not converge" in copy.reconcile("--repair", code=1).stderr, "or this one, if all is running"


def test_a_confirmed_repair_clears_the_untraced_change(lab, env):
    copy = start(lab, env, "v int", "1")
    env.sql("ALTER TABLE t ALTER v TYPE int USING v + 1")
    assert env.one("SELECT outbox.tracking_problems()")
    env.start().wait_log("lanes")
    copy.follow()
    wait_until(lambda: copy.status()[0]["state"] == "running", "the mirror")
    assert copy.reconcile("--repair").json()["repaired"] == 1
    copy.assert_equal()
    assert env.one("SELECT outbox.tracking_problems()") == [] and env.one("SELECT outbox.reconcile_status()")[0]["ok"]


def test_a_copy_keeps_its_name_when_its_table_is_renamed_or_swapped(lab, env):
    copy = start(lab, env, "a text, b text", "'a', 'b'")
    env.sql("ALTER TABLE t RENAME TO renamed; UPDATE renamed SET a = 'a2'")
    copy.table = "renamed"
    copy.catch_up()
    assert copy.rows(table="t") == [("(1,a2,b)",)] and copy.sql("SELECT to_regclass('renamed')") == [(None,)]
    env.sql("""ALTER TABLE renamed RENAME TO t; INSERT INTO t VALUES (2, 'a', 'b');
               CREATE TABLE new (b text, id int PRIMARY KEY, a text); INSERT INTO new SELECT b, id, a FROM t;
               DROP TABLE t; ALTER TABLE new RENAME TO t""")
    env.sql("SELECT outbox.track('t'); INSERT INTO t VALUES ('b3', 3, 'a3')")
    copy.table = "t"
    copy.catch_up()
    assert not copy.differing("t") and copy.reconcile().json()["ok"]
    copy.sql("ALTER TABLE t RENAME TO mine; ALTER TABLE mine RENAME a TO first")
    env.sql("UPDATE t SET a = 'a4' WHERE id = 3")
    copy.catch_up()
    assert copy.sql("SELECT first FROM mine WHERE id = 3") == [("a4",)] and copy.reconcile().json()["ok"]


def test_a_copy_from_0_1_0_keeps_its_place_and_is_altered_only_if_it_is_as_the_mirror_makes_them(lab, env):
    copy = start(lab, env, "v int", "1")
    as_0_1_0 = ("DROP TABLE outboxd_mirror_held, outboxd_mirror_tx, outboxd_mirror_wait;"
                "ALTER TABLE outboxd_mirror DROP copy, DROP created, DROP named, DROP columns, DROP team")
    copy.sql(as_0_1_0)
    copy.table = "public.t"
    env.sql("ALTER TABLE t RENAME TO renamed")
    assert copy.reconcile().json()["ok"] and copy.mirror().json()["events"] == 0
    env.sql("ALTER TABLE renamed RENAME TO t; ALTER TABLE t ADD w int; UPDATE t SET w = 2")
    assert copy.catch_up()["events"] == 1 and copy.is_equal() and [each["ok"] for each in copy.status()] == [True]
    copy.sql(f"{as_0_1_0}; ALTER TABLE t ALTER v SET NOT NULL")
    env.sql("ALTER TABLE t ADD x int")
    assert "ADD COLUMN x integer" in obey(copy)


def test_a_moved_key_stops_it_and_leaves_the_copy_in_doubt_until_it_is_repaired(lab, env):
    copy = start(lab, env, "code text", "'a'")
    env.sql("INSERT INTO t VALUES (2, 'b'); DELETE FROM t WHERE id = 1;"
            "ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (code); SELECT outbox.track('t')")
    assert "ADD PRIMARY KEY (code)" in obey(copy, code=2)
    copy.mirror()
    assert "key was changed" in copy.status()[0]["doubt"] and copy.reconcile("--repair").json()["extra"] == 1
    copy.catch_up()
    copy.assert_equal()


def test_a_replica_identity_serves_as_the_key(lab, env):
    env.sql("CREATE TABLE t (code text NOT NULL, v int); CREATE UNIQUE INDEX by_code ON t (code);"
            "ALTER TABLE t REPLICA IDENTITY USING INDEX by_code; INSERT INTO t VALUES ('a', 1), ('b', 2)")
    env.sql("SELECT outbox.track('t'); DELETE FROM t WHERE code = 'b'")
    copy = Copy(lab, env, "t")
    copy.fill()
    copy.assert_equal()
    assert copy.reconcile().json()["ok"]


def test_erased_values_leave_a_lagging_copy(lab, env):
    copy = start(lab, env, "name text", "'Ada'")
    env.sql("INSERT INTO t VALUES (2, 'Bob')")
    copy.catch_up()
    env.sql("UPDATE t SET name = 'nobody' WHERE id = 1")
    env.drain()
    for row in (1, 2):
        env.run("erase", "--aggregate-type", "public.t", "--aggregate-id", row, "--reason", "request")
    copy.catch_up()
    assert copy.rows() == [("(2,Bob)",)] and "was erased" in copy.status()[0]["doubt"]
    copy.reconcile("--repair")
    copy.catch_up()
    copy.assert_equal()


def test_events_without_a_shape_go_by_name_and_are_never_rounded(lab, env):
    make_accounts(env, 0)
    copy = Copy(lab, env)
    copy.sql("CREATE TABLE accounts (id bigint PRIMARY KEY, balance numeric(9, 2))")

    def store_as_0_1_0(**after):
        payload = json.dumps({"key": {"id": after["id"]}, "before": None, "after": after}).encode()
        env.sql("SELECT outbox._store_event('public.accounts', %s, 'inserted', %s, NULL, NULL, NULL, NULL)",
                [str(after["id"]), payload])
        env.drain()
    store_as_0_1_0(id=1, amount=1.5, rate=2)
    assert "--rename-column amount=NEW_NAME" in copy.mirror(code=3).stderr
    assert "part of the key" in copy.mirror("--ignore-column", "id", code=2).stderr
    copy.mirror("--rename-column", "amount=balance", "--ignore-column", "rate")
    store_as_0_1_0(id=2, balance=0.004)
    assert "COLUMN balance TYPE numeric" in obey(copy)
    copy.mirror()
    assert copy.rows() == [("(1,1.50)",), ("(2,0.004)",)]


def test_a_table_can_be_described_while_columns_are_added(env):
    env.sql("CREATE TABLE t (id int PRIMARY KEY); SELECT outbox.track('t')")
    with ThreadPoolExecutor() as pool:
        script = ("DO $$ BEGIN FOR n IN 1 .. 60 LOOP EXECUTE 'ALTER TABLE t ADD c' || n || ' int';"
                  " COMMIT; PERFORM pg_sleep(0.005); END LOOP; END $$")
        adding = pool.submit(env.pg.sql, script, database=env.database)
        while not adding.done():
            [table] = env.one("SELECT outbox._copied_tables('{}', false)")
            assert all(kind == "integer" for _, kind in table["shape"]["columns"].values())
        adding.result()
