"""outboxd mirror."""

import pytest

from support import wait_until
from support.tables import Copy, Transfers, make_accounts

TYPES = """CREATE TYPE mood AS ENUM ('calm', 'a,"b'); CREATE TYPE pair AS (a int, b text);
           CREATE DOMAIN document AS jsonb; CREATE DOMAIN amount AS numeric(9, 2)"""
VALUES = {
    "numeric": ["123456789012345678901234567890.1230", "NaN", "-Infinity", "0.00"],
    "float8": ["0.30000000000000004", "-0", "Infinity", "5e-324"],
    "float4": ["3.4028235e38", "NaN"],
    "bigint": ["9007199254740993", "-9223372036854775808"],
    "boolean": ["t", "f"],
    "timestamptz": ["2026-03-29 01:59:59.999999+05:45", "infinity", "0044-03-15 12:00Z BC", "1880-01-01 00:00Z"],
    "timestamp": ["2026-02-01 00:00:00.000001", "-infinity"],
    "date": ["2026-02-01", "0001-01-01 BC"],
    "timetz": ["23:59:59.5-03:30"],
    "interval": ["-1 year 2 mons -3 days 04:05:06.789"],
    "bytea": ["\\x00ff5c22", ""],
    "text": ["", "null", 'NULL,"{}"\\ \n\x01é😀', "[1]"],
    "char(4)": ["a"],
    "bit(3)": ["101"],
    "money": ["-1234.56"],
    "json": [' {"b": 1.10,\n "b": "\\u0000\\ud800"} ', "null", " null", '"text"'],
    "jsonb": ['{"n": 9007199254740993, "p": 1.10}', "null", '"null"', "[[1], null]"],
    "document": ["null", '"x"'],
    "amount": ["1.5"],
    "int[]": ["{{1,NULL},{3,4}}", "{}", "[0:1]={1,2}"],
    "text[]": ['{"",NULL,"NULL","a,\\"b\\\\","[1]"}'],
    "float8[]": ["{-0,NaN,1e+100}"],
    "bytea[]": ['{"\\\\x00ff"}'],
    "jsonb[]": ['{"[1, 2]",null,"null","\\"s\\""}'],
    "timestamptz[]": ['{"2026-02-01 00:00Z"}'],
    "box[]": ["{(1,1),(0,0);(2,2),(1,1)}"],
    "mood": ['a,"b'],
    "mood[]": ['{calm,"a,\\"b"}'],
    "pair": ['(1,"x y")', "(,)"],
    "pair[]": ['{"(1,x)",NULL}'],
    "tstzrange": ["[2026-02-01 00:00Z,)", "empty"],
    "inet": ["10.0.0.1/8"],
    "xml": ["a <b/>"],
}


def test_values_arrive_exactly_by_snapshot_and_by_trigger(lab, env):
    copy = Copy(lab, env, "things")
    env.sql(TYPES)
    env.sql(f"CREATE TABLE things (id int PRIMARY KEY, {', '.join(f'c{n} {t}' for n, t in enumerate(VALUES))})")
    for first in (0, 10):
        for row in range(5):
            env.sql(f"INSERT INTO things VALUES ({', '.join(['%s'] * (len(VALUES) + 1))})",
                    [first + row] + [(values + 5 * [None])[row] for values in VALUES.values()])
        env.sql("SELECT outbox.track('things')")
        env.run("backfill", "things")
    env.sql(f"UPDATE things SET c{list(VALUES).index('jsonb')} = 'null' WHERE id = 4")
    env.drain()
    assert "first create the types" in copy.mirror(code=3).stderr
    copy.sql(TYPES)
    copy.url += "?options=-cTimeZone%3DAsia/Tokyo%20-cDateStyle%3DGerman%20-cIntervalStyle%3Dsql_standard"
    copy.url += "%20-carray_nulls%3Doff"
    assert copy.mirror().json()["events"] == 11
    copy.assert_equal()
    assert copy.reconcile().json()["ok"]


@pytest.mark.threads
def test_kills_and_lost_connections_under_live_writes_end_in_an_equal_copy(lab, env):
    make_accounts(env, 2000)
    copy = Copy(lab, env)
    env.run("backfill", "accounts")
    copy.catch_up()
    env.start()
    broker = lab.proxy(env.nats.port)

    def wait_progress():
        [(start,)] = copy.sql("SELECT stream_seq FROM outboxd_mirror")
        wait_until(lambda: copy.sql("SELECT stream_seq FROM outboxd_mirror")[0][0] > start + 20, "the mirror to move")
    with Transfers(env, 200):
        for _ in range(3):
            mirror = copy.follow()
            wait_progress()
            mirror.kill()
        mirror, rival = copy.follow(nats_url=f"nats://127.0.0.1:{broker.port}"), copy.follow()
        wait_progress()
        assert rival.stop() in (0, -15)
        copy.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
                 " WHERE datname = current_database() AND pid <> pg_backend_pid()")
        wait_progress()
        broker.cut()
        wait_progress()
    copy.wait_equal()
    assert mirror.stop() == 0


def test_duplicates_and_replays_move_no_row_backwards_and_revive_none(lab, env):
    make_accounts(env, 3)
    copy = Copy(lab, env)
    copy.fill()
    env.sql("UPDATE accounts SET balance = 1 WHERE id = 1; DELETE FROM accounts WHERE id = 2")
    copy.catch_up()
    env.sql("SELECT outbox._requeue(array_agg(id), false) FROM outbox.event WHERE event_type = 'snapshot'")
    env.emit("order", 1)
    for message in env.messages()[:3]:
        headers = {name: value for name, value in message.headers.items() if name != "Nats-Msg-Id"}
        env.js.js_publish(message.subject, message.data, headers)
        env.js.js_publish(message.subject, b"junk", {**headers, "ce-source": "/elsewhere", "ce-aggregateseq": "9"})
    result = copy.catch_up()
    assert (result["events"], result["applied"]) == (6, 0)
    copy.assert_equal()


def test_a_new_epoch_wins_over_higher_numbers(lab, env):
    make_accounts(env, 1)
    copy = Copy(lab, env)
    env.sql("UPDATE accounts SET balance = 1; UPDATE accounts SET balance = 2")
    copy.catch_up()
    env.sql("TRUNCATE outbox.event, outbox.counter; SELECT outbox.new_epoch('restored')")
    env.sql("UPDATE accounts SET balance = 3")
    copy.catch_up()
    copy.assert_equal()


def test_it_refuses_a_copy_that_order_could_break(lab, env):
    make_accounts(env, 1)
    copy = Copy(lab, env)
    env.run("backfill", "accounts")
    env.drain()
    table = "CREATE TABLE accounts (id bigint PRIMARY KEY, balance numeric"
    for definition, reason in [
            (f"{table}); CREATE UNIQUE INDEX ON accounts (abs(balance))", "unique index"),
            (f"{table}, EXCLUDE (balance WITH =))", "exclusion constraint"),
            (f"{table}, parent bigint REFERENCES accounts)", "foreign key"),
            (f"{table}); CREATE TABLE cards (account bigint REFERENCES accounts)", "on cards"),
            ("CREATE TABLE accounts (id bigint PRIMARY KEY DEFERRABLE)", "deferrable"),
            ("CREATE TABLE accounts (id bigint, balance numeric PRIMARY KEY)", "must have the primary key (id)")]:
        copy.sql(f"DROP TABLE IF EXISTS cards, accounts; {definition}")
        assert reason in copy.mirror(code=2).stderr
    assert "itself" in env.run("mirror", "accounts", "--target-url", env.database_url, code=2).stderr
    assert "--target-url is needed" in env.run("mirror", "accounts", code=2).stderr


def test_it_fills_a_table_of_the_users_own_making(lab, env):
    env.sql("""CREATE TABLE "Lines" (shop text, n int, price int, twice int, PRIMARY KEY (shop, n));
               SELECT outbox.track('"Lines"'); INSERT INTO "Lines" VALUES ('a', 1, 5, 10), ('a', 2, 6, 12)""")
    copy = Copy(lab, env, "lines")
    copy.sql("""CREATE SCHEMA reports; CREATE TABLE reports."Sales" (
                    note text DEFAULT 'mine', n bigint GENERATED ALWAYS AS IDENTITY, price numeric,
                    twice numeric GENERATED ALWAYS AS (price * 2) STORED, shop varchar(9), PRIMARY KEY (n, shop))""")
    (env.directory / "url").write_text(copy.url + "\r\n")
    for statement in ["SELECT", 'UPDATE "Lines" SET price = 7, twice = 14', 'DELETE FROM "Lines" WHERE n = 1']:
        env.sql(statement)
        env.drain()
        env.run("mirror", "LINES", "--drain", "--target-table", "reports.sales",
                env={"OUTBOXD_TARGET_URL_FILE": "url"})
    assert copy.rows(table='reports."Sales"') == [("(mine,2,7,14,a)",)]
    assert copy.reconcile("--target-table", "Reports.Sales").json()["ok"]


def test_no_name_and_no_key_stops_it(lab, env):
    env.sql("""CREATE TABLE excluded (r jsonb PRIMARY KEY, cell int, "{{key}} %s $1 ""' --" int);
               SELECT outbox.track('excluded');
               INSERT INTO excluded VALUES ('null', 1, 1), ('"null"', 2, 2), ('{"a": [1]}', 3, 3)""")
    copy = Copy(lab, env, "excluded")
    copy.fill()
    env.sql("DELETE FROM excluded WHERE cell = 1; UPDATE excluded SET cell = 0")
    copy.catch_up()
    copy.assert_equal()
    copy.sql("DELETE FROM excluded; INSERT INTO excluded VALUES ('null')")
    assert copy.reconcile("--repair").json()["repaired"] == 3
    copy.catch_up()
    copy.assert_equal()


def test_an_event_that_holds_no_row_is_passed_with_a_warning_and_repaired(lab, env):
    make_accounts(env, 2)
    copy = Copy(lab, env)
    copy.fill()
    env.sql("UPDATE accounts SET balance = 1 WHERE id = 1")
    env.sql("SELECT outbox.skip(event_id, 'test') FROM outbox.events WHERE state = 'pending'")
    # As 0.1.0 allowed.
    env.sql("SELECT outbox._store_event('public.accounts', '2', 'updated', '{}', NULL, NULL, NULL, NULL)")
    env.drain()
    assert copy.mirror().stderr.count("holds no row\"") == 2
    assert "holds no row" in copy.status()[0]["doubt"] and "may differ" in env.run("doctor", code=1).stdout
    assert copy.reconcile("--repair").json()["examples"] == [{"key": ["1"], "difference": "changed"}]
    copy.catch_up()
    copy.assert_equal()
    assert copy.reconcile().json()["ok"] and copy.status()[0]["ok"]


def test_it_makes_the_schema_and_takes_no_other_tables_copy(lab, env):
    make_accounts(env, 2)
    env.sql("CREATE TABLE other (LIKE accounts INCLUDING ALL); SELECT outbox.track('other')")
    env.run("backfill", "accounts")
    copy = Copy(lab, env)
    assert copy.catch_up("--target-table", "reports.all_accounts")["applied"] == 2
    copy.table = "other"
    assert "is a copy of public.accounts" in copy.mirror("--target-table", "reports.all_accounts", code=2).stderr


@pytest.mark.parametrize("unread", [False, True])
def test_it_follows_a_new_route_unless_the_old_stream_holds_unread_changes(lab, env, unread):
    make_accounts(env, 2)
    copy = Copy(lab, env)
    copy.fill()
    if unread:
        env.sql("UPDATE accounts SET balance = 1 WHERE id = 1")
        env.drain()
    env.js.create_stream("TABLES", ["tables.>"])
    env.sql("SELECT outbox.route('public.accounts', 'TABLES', 'tables.{event_type}')")
    env.sql("UPDATE accounts SET balance = 2 WHERE id = 2")
    env.drain()
    if unread:
        assert "is no longer the table's" in copy.mirror(code=3).stderr
        copy.mirror("--skip-gap")
        assert copy.reconcile("--repair", "--timeout", "100ms").json()["repaired"] == 1
    copy.catch_up()
    copy.assert_equal()


def test_it_refuses_a_stream_that_gives_each_message_once(lab, env):
    env.js.create_stream(retention="workqueue")
    make_accounts(env, 1)
    assert "work-queue or interest retention" in Copy(lab, env).mirror(code=3).stderr


def test_it_starts_from_a_compacted_stream(lab, env):
    env.js.create_stream(max_msgs_per_subject=1)
    env.configure(subject="outbox.{aggregate_type}.{aggregate_id}")
    make_accounts(env, 50)
    env.run("backfill", "accounts")
    env.sql("UPDATE accounts SET balance = 1 WHERE id < 9 OR id % 3 = 0; DELETE FROM accounts WHERE id % 5 = 0")
    copy = Copy(lab, env)
    assert copy.catch_up()["events"] == 50
    env.sql("UPDATE accounts SET balance = 2; UPDATE accounts SET balance = 3 WHERE id > 20")
    copy.catch_up()
    copy.assert_equal()


@pytest.mark.parametrize("drop", ["expired", "deleted", "pruned too"])
def test_it_stops_if_the_stream_dropped_what_it_needs_and_only_then(lab, env, drop):
    make_accounts(env, 3)
    copy = Copy(lab, env)
    copy.fill()
    env.emit_many(3)
    env.drain()
    env.js.purge_stream()
    assert copy.mirror().json()["stream_seq"] == 6
    env.emit()
    env.drain()
    env.sql("DELETE FROM accounts WHERE id = 1")
    env.drain()
    env.emit()
    env.drain()
    env.js.delete_message("OUTBOX", 8) if drop == "deleted" else env.js.purge_stream(keep=1)
    if drop == "pruned too":
        env.configure(resend_window="1s", retention="1s")
        wait_until(lambda: env.run("prune") and not env.states(), "pruning")
    assert "--skip-gap" in copy.mirror(code=3).stderr
    assert copy.follow().wait() == 3
    copy.mirror("--skip-gap")
    assert copy.reconcile("--repair").json()["extra"] == 1
    copy.catch_up()
    copy.assert_equal()


def test_it_follows_a_stream_that_was_lost_and_filled_again(lab, env):
    make_accounts(env, 20)
    copy = Copy(lab, env)
    copy.fill()
    env.js.delete_stream()
    env.sql("UPDATE accounts SET balance = 1")
    env.start()
    mirror = copy.follow()
    copy.wait_equal()
    env.js.delete_stream()
    env.sql("UPDATE accounts SET balance = 2")
    copy.wait_equal()
    assert mirror.logs("lost data")


def test_an_emptied_or_dropped_copy_is_filled_again(lab, env):
    make_accounts(env, 5)
    copy = Copy(lab, env)
    copy.fill()
    copy.sql("TRUNCATE accounts")
    assert copy.mirror().json()["applied"] == 0
    assert copy.mirror("--restart").json()["applied"] == 5
    copy.sql("DROP TABLE accounts")
    copy.mirror()
    copy.assert_equal()
    assert copy.sql("SELECT count(*) FROM outboxd_mirror_row") == [(5,)]


def test_one_process_serves_many_tables_through_fixed_connections(lab, env):
    tables = [f"{schema}.t{n}" for schema in ("public", "shop") for n in range(6)]
    env.sql("CREATE SCHEMA shop")
    for table in tables:
        env.sql(f"CREATE TABLE {table} (id int PRIMARY KEY, v text); INSERT INTO {table} VALUES (1, '{table}');"
                f"SELECT outbox.track('{table}')")
    assert [each["table"] for each in env.run("backfill", "--all", "--json").json_lines()] == tables
    copy = Copy(lab, env, "shop.t1 public.t2 SHOP.T1")
    env.drain()
    assert [(each["table"], each["applied"]) for each in copy.mirror().json_lines()] == [
        ("public.t2", 1), ("shop.t1", 1)]
    assert "one table" in copy.mirror("--target-table", "x", code=2).stderr
    assert "either TABLE" in copy.mirror("--all", code=2).stderr

    copy.table = "--all"
    database, target, broker = lab.proxy(env.pg.port), lab.proxy(env.pg.port), lab.proxy(env.nats.port)
    mirror = env.spawn("mirror", "--all", "--target-url", env.pg.url(copy.database, port=target.port),
                       database_url=env.pg.url(env.database, port=database.port),
                       nats_url=f"nats://127.0.0.1:{broker.port}")
    mirror.wait_log("mirroring shop.t5")
    wait_until(lambda: not copy.differing(*tables), "all copies")
    assert (database.accepted, target.accepted, broker.accepted) == (1, 1, 1)
    env.sql("CREATE TABLE late (id int PRIMARY KEY); SELECT outbox.track('late'); INSERT INTO late VALUES (1)")
    env.drain()
    mirror.wait_log("mirroring public.late")
    wait_until(lambda: not copy.differing("late"), "the new table's copy")
    assert mirror.stop() == 0

    copy.sql("DELETE FROM public.t3")
    reports = copy.reconcile(code=1).json_lines()
    assert len(reports) == 13 and [each["table"] for each in reports if not each["ok"]] == ["public.t3"]


def test_it_is_a_service_with_probes_metrics_and_a_lag(lab, env):
    make_accounts(env, 2)
    copy = Copy(lab, env)
    copy.fill()
    env.sql("UPDATE accounts SET balance = 1")
    env.drain()
    [behind] = env.run("status", "--json").json()["mirrors"]
    assert behind["state"] == "drained" and behind["stream_seq"] == 2 and behind["lag_seconds"] > 0
    assert "public.accounts into public.accounts in " in env.run("status").stdout

    broker = lab.proxy(env.nats.port)
    mirror = copy.follow(listen=True, nats_url=f"nats://127.0.0.1:{broker.port}",
                         database_url=env.url(env.role("operator")))
    mirror.wait_ready()
    wait_until(lambda: mirror.metric("outboxd_mirror_applied_total", table="public.accounts") == 2, "its metrics")
    [now] = copy.status()
    assert (now["state"], now["ok"], now["lag_seconds"]) == ("running", True, 0)
    broker.refuse()
    broker.cut()
    mirror.wait_http("/readyz", 503)
    mirror.wait_http("/healthz")
    assert mirror.metric("outboxd_mirror_up") == 0 and mirror.metric("process_resident_memory_bytes") > 0
    assert copy.status()[0]["problem"]
    broker.resume()
    mirror.wait_ready()

    mirror.kill()
    env.sql("UPDATE outbox.mirrored SET seen_at = now() - interval '2 minutes'")
    assert "no mirror has kept" in env.run("doctor", "--strict", code=1).stdout
    publisher = env.start(listen=True)
    wait_until(lambda: publisher.metric("outboxd_mirror_ok", table="public.accounts") == 0, "the publisher's metric",
               ignore=KeyError)
    assert env.one("SELECT outbox.forget_copy(%s)", [now["target"]]) and copy.status() == []


def test_a_byte_that_the_code_page_leaves_unassigned_fails_no_write(lab):
    env = lab.env(encoding="WIN1252")
    env.sql("""CREATE TABLE t (id text PRIMARY KEY, v text); INSERT INTO t VALUES ('a', chr(141));
               SELECT outbox.track('t')""")
    env.run("backfill", "t")
    env.sql("""INSERT INTO t VALUES (chr(129), 'x'), ('b', chr(157)); DELETE FROM t WHERE id = 'b';
               UPDATE t SET v = chr(92) || chr(129) || chr(128) WHERE id = chr(129)""")
    copy = Copy(lab, env, "t")
    copy.catch_up()
    assert copy.rows("id, v") == [("a", "\x8d"), ("\x81", "\\\x81€")]


def test_it_leaves_the_variable_s_address_to_the_publisher(lab, env):
    make_accounts(env, 1)
    copy = Copy(lab, env)
    copy.fill()
    mirror = copy.follow(env={"OUTBOXD_LISTEN": f"127.0.0.1:{env.start(listen=True).port}"})
    env.sql("UPDATE accounts SET balance = 7")
    mirror.wait_for(lambda: copy.sql("SELECT balance FROM accounts") == [(7,)], "the change")
