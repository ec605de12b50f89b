"""outboxd reconcile."""

import json
import re

import pytest

from support.tables import Copy, Transfers, behind_the_triggers, changes, make_accounts, other_collation


def differences(report):
    return sorted((example["difference"], *example["key"]) for example in report["examples"])


def test_it_finds_what_no_trigger_saw_and_repairs_only_that(lab, env):
    make_accounts(env, 3000)
    copy = Copy(lab, env)
    copy.fill()
    operator = env.role("operator")
    env.sql(f"GRANT SELECT ON accounts TO {operator}")
    url = env.url(operator)
    clean = copy.reconcile(database_url=url).json()
    assert (clean["ok"], clean["ranges"], clean["source_rows"], clean["target_rows"]) == (True, "key", 3000, 3000)
    [status] = env.one("SELECT outbox.reconcile_status()")
    assert (status["table"], status["target"], status["ok"]) == ("public.accounts", clean["target"], True)

    # A transfer keeps the count and the total; only the checksum shows it.
    behind_the_triggers(env, "UPDATE accounts SET balance = balance + id * 2 - 21 WHERE id IN (10, 11);"
                             "DELETE FROM accounts WHERE id = 3000; INSERT INTO accounts VALUES (0, 1)")
    copy.sql("UPDATE accounts SET balance = 100.0 WHERE id = 1500; DELETE FROM accounts WHERE id = 2000;"
             "INSERT INTO accounts VALUES (-5, 1), (9999, 1)")
    expected = [("changed", "10"), ("changed", "11"), ("changed", "1500"), ("extra", "-5"), ("extra", "3000"),
                ("extra", "9999"), ("missing", "0"), ("missing", "2000")]
    assert differences(copy.reconcile(code=1, database_url=url).json()) == expected
    text = env.run("reconcile", "Accounts", env={"OUTBOXD_TARGET_URL": copy.url}, code=1).stdout
    assert "changed  1500\n" in text and "has 3001: 2 missing, 3 extra, 3 changed; 0 emitted again" in text
    [status] = env.one("SELECT outbox.reconcile_status()")
    assert (status["ok"], status["differences"]) == (False, 8) and 0 <= status["age_seconds"] < 300
    assert "UPDATE privilege" in copy.reconcile("--repair", code=3, database_url=url).stderr

    env.sql(f"GRANT UPDATE ON accounts TO {operator}")
    assert copy.reconcile("--repair", database_url=url).json()["repaired"] == 8
    assert sorted((e.id, e.type) for e in changes(env)[3000:]) == sorted(
        (id, "deleted" if kind == "extra" else "snapshot") for kind, id in expected)
    copy.catch_up()
    copy.assert_equal()
    assert copy.reconcile().json()["ok"] and env.one("SELECT outbox.reconcile_status()")[0]["ok"]


def test_only_ranges_that_differ_are_listed(lab, env):
    make_accounts(env, 120000)
    copy = Copy(lab, env)
    copy.sql("CREATE TABLE accounts (id bigint PRIMARY KEY, balance numeric);"
             "INSERT INTO accounts SELECT n, CASE WHEN n IN (100000, 100001) THEN 1 ELSE 100 END"
             " FROM generate_series(1, 120700) n")
    received = []
    proxy = lab.proxy(env.pg.port, hook=lambda _, data: received.append(len(data)) or data)
    copy.url = env.pg.url(copy.database, port=proxy.port)
    report = copy.reconcile(code=1).json()
    assert (report["changed"], report["extra"], report["missing"], len(report["examples"])) == (2, 700, 0, 100)
    assert sum(received) < 120000 * 3, "far less than the keys and hashes of all rows"


@pytest.mark.parametrize("options", ["", "ENCODING LATIN1"])
def test_databases_may_differ_in_collation_time_zone_and_encoding(lab, env, options):
    columns = "(name text {}, at timestamptz, v float8, PRIMARY KEY (name, at))"
    env.sql(f"CREATE TABLE t {columns.format('')}; SELECT outbox.track('t')")
    env.sql("INSERT INTO t SELECT s || n, '2026-02-01 10:00Z', n / 7.0::float8"
            " FROM unnest('{a,B,é,Z,_}'::text[]) s, generate_series(1, 200) n")
    copy = Copy(lab, env, "t", options)
    copy.sql("CREATE TABLE t " + columns.format(other_collation(env)))
    copy.url += "?options=-cTimeZone%3DAmerica/Lima%20-cDateStyle%3DSQL%20-cextra_float_digits%3D-3"
    copy.catch_up()
    report = copy.reconcile().json()
    assert (report["ok"], report["ranges"], report["target_rows"]) == (True, "hash", 1000)
    copy.sql("UPDATE t SET v = 0 WHERE name = 'é7'; UPDATE t SET name = 'b1' WHERE name = 'B1'")
    at = "2026-02-01 10:00:00+00"
    assert differences(copy.reconcile("--repair").json()) == [
        ("changed", "é7", at), ("extra", "b1", at), ("missing", "B1", at)]
    copy.catch_up()
    copy.assert_equal()


def test_lag_is_waited_for_and_never_called_drift(lab, env):
    make_accounts(env, 10)
    copy = Copy(lab, env)
    copy.fill()
    env.sql("UPDATE accounts SET balance = 1 WHERE id = 1; DELETE FROM accounts WHERE id = 2;"
            "INSERT INTO accounts VALUES (11, 1)")
    for step in (lambda: None, env.drain):
        step()
        result = copy.reconcile("--repair", "--timeout", "100ms", code=3)
        assert (result.json()["differences"], result.json()["lagging"]) == (0, 3) and "--timeout" in result.stderr
    assert env.one("SELECT outbox.reconcile_status()") == [] and len(changes(env)) == 13
    waiting = env.spawn("reconcile", "accounts", "--target-url", copy.url, "--json")
    waiting.wait_log("waiting for the copy")
    copy.mirror()
    assert waiting.wait() == 0 and json.loads(waiting.stdout())["caught_up"] == 3


def test_a_copy_without_a_mirror_has_drifted_once_the_event_is_older_than_the_timeout(lab, env):
    make_accounts(env, 1)
    copy = Copy(lab, env)
    copy.sql("CREATE TABLE accounts (id bigint PRIMARY KEY, balance numeric); INSERT INTO accounts VALUES (1, 100)")
    env.sql("UPDATE accounts SET balance = 1")
    env.drain()
    assert differences(copy.reconcile("--timeout", "200ms", code=1).json()) == [("changed", "1")]


@pytest.mark.parametrize("key_type", ["bigint", "numeric"], ids=["by key", "by hash"])
def test_it_fails_on_a_copy_that_it_cannot_see_whole(lab, env, key_type):
    make_accounts(env, 1)
    copy, reader = Copy(lab, env), env.pg.create_role("reader")
    copy.sql(f"CREATE TABLE accounts (id {key_type} PRIMARY KEY, balance numeric);"
             f"ALTER TABLE accounts ENABLE ROW LEVEL SECURITY; GRANT SELECT ON accounts TO {reader}")
    copy.url = env.pg.url(copy.database, reader)
    assert re.search("cannot read public.accounts in .*row-level security", copy.reconcile("--repair", code=3).stderr)
    assert changes(env) == []


@pytest.mark.threads
@pytest.mark.slow
def test_under_live_writes_and_kills_it_finds_the_drift_and_nothing_else(lab, env):
    make_accounts(env, 2000)
    copy = Copy(lab, env)
    copy.fill()
    env.start()
    copy.follow()
    with Transfers(env, 100):
        for _ in range(3):
            assert copy.reconcile().json()["ok"]
        behind_the_triggers(env, "UPDATE accounts SET balance = 0 WHERE id > 1990")
        assert differences(copy.reconcile(code=1).json()) == [("changed", str(n)) for n in range(1991, 2001)]
        # Among the rows that are being written, too, so that repairs race with changes.
        # The mirror locks a batch's rows in another order, so without the table's lock the two could deadlock.
        copy.sql("LOCK accounts IN SHARE MODE; UPDATE accounts SET balance = -1 WHERE id <= 400")
        repair = env.spawn("reconcile", "accounts", "--target-url", copy.url, "--repair")
        repair.wait_for(lambda: env.one("SELECT count(*) > 2020 FROM outbox.event WHERE event_type = 'snapshot'"),
                        "the first repairs")
        repair.kill()
        copy.reconcile("--repair")
    copy.wait_equal()


def test_it_says_what_is_in_the_way(lab, env):
    make_accounts(env, 10)
    copy = Copy(lab, env)
    assert "there is no table public.accounts" in copy.reconcile(code=2).stderr
    copy.sql("CREATE TABLE accounts (id bigint PRIMARY KEY); INSERT INTO accounts SELECT generate_series(1, 10)")
    assert "has no column balance" in copy.reconcile(code=3).stderr
    assert copy.reconcile("--ignore-column", "balance").json()["ok"]
    env.sql("SELECT outbox._backfill_begin('accounts', false)")
    assert "has not finished" in copy.reconcile("--ignore-column", "balance", code=3).stderr
    copy.url = env.pg.url("missing", password="hunter2")
    stderr = copy.reconcile(code=3).stderr
    assert re.search("--target-url.*missing", stderr) and "hunter2" not in stderr
