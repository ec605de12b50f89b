"""A copy that is wrong never has only green checks."""

import pytest

from support.tables import Copy, behind_the_triggers, make_accounts


def start(lab, env):
    make_accounts(env, 2)
    copy = Copy(lab, env)
    copy.fill()
    return copy


def is_noticed(copy):
    return bool(copy.env.one("SELECT outbox.tracking_problems()")) or not all(each["ok"] for each in copy.status())


def assert_noticed_until_repaired(copy):
    assert not copy.is_equal() and is_noticed(copy)
    copy.reconcile("--repair")
    copy.catch_up()
    assert copy.reconcile().json()["ok"] and copy.is_equal() and not is_noticed(copy)


@pytest.mark.parametrize("sent", [False, True], ids=["unsent", "unread"])
def test_a_reconcile_clears_nothing_while_older_events_are_on_their_way(lab, env, sent):
    copy = start(lab, env)
    env.sql("INSERT INTO accounts VALUES (3, 100)")
    if sent:
        env.drain()
    behind_the_triggers(env, "DELETE FROM accounts WHERE id = 3")
    assert copy.reconcile("--timeout", "0", code=3).json()["lagging"] == 1
    copy.catch_up()
    assert_noticed_until_repaired(copy)


def test_a_change_that_is_skipped_without_a_marker_leaves_a_doubt(lab, env):
    copy = start(lab, env)
    env.sql("DELETE FROM accounts WHERE id = 1")
    env.sql("SELECT outbox.skip(event_id, 'test', false) FROM outbox.events WHERE event_type = 'deleted'")
    copy.catch_up()
    assert_noticed_until_repaired(copy)


@pytest.mark.parametrize("known", [True, False], ids=["copy older than backup", "copy newer"])
def test_a_restored_database_leaves_its_copies_in_doubt(lab, known):
    env = lab.env(pg=lab.postgres())
    make_accounts(env, 2)
    copy = Copy(lab, env, pg=lab.postgres())
    env.run("backfill", "accounts")
    env.drain()
    if known:
        copy.mirror()
    backup = env.pg.cold_copy()
    env.sql("INSERT INTO accounts VALUES (3, 100)")
    copy.catch_up()
    env.pg.put_back(backup)
    copy.catch_up()
    assert_noticed_until_repaired(copy)


def test_each_copy_needs_its_own_reconcile(lab, env):
    copy = start(lab, env)
    copy.mirror("--target-table", "second")
    for side in (env, copy):
        side.sql("ALTER TABLE accounts ALTER balance TYPE numeric USING balance * 100")
    copy.reconcile("--target-table", "accounts")
    assert copy.rows(table="second") != copy.rows() and is_noticed(copy)


def test_a_column_that_is_ignored_no_more_leaves_a_doubt(lab, env):
    make_accounts(env, 2)
    copy = Copy(lab, env)
    env.run("backfill", "accounts")
    copy.catch_up("--ignore-column", "balance")
    copy.mirror()
    assert_noticed_until_repaired(copy)


def test_an_array_of_a_domain_rounds_nothing(lab, env):
    env.sql("CREATE TABLE t (id int PRIMARY KEY, v numeric[]); SELECT outbox.track('t');"
            "INSERT INTO t VALUES (1, '{0.004}')")
    copy = Copy(lab, env, "t")
    copy.sql("CREATE DOMAIN cents AS numeric(9, 2); CREATE TABLE t (id int PRIMARY KEY, v cents[])")
    env.drain()
    assert "ALTER COLUMN v TYPE numeric[]" in copy.mirror(code=3).stderr and not copy.rows()


def test_older_rows_leave_a_doubt_until_a_backfill_or_a_clean_reconcile(lab, env):
    make_accounts(env, 2)
    env.sql("""CREATE TABLE born_empty (id int PRIMARY KEY);
               CREATE TABLE parts (id int PRIMARY KEY) PARTITION BY LIST (id);
               CREATE TABLE part PARTITION OF parts DEFAULT; INSERT INTO parts VALUES (1);
               SELECT outbox.track('born_empty'), outbox.track('parts'); INSERT INTO born_empty VALUES (1)""")
    copy = Copy(lab, env, "--all")
    copy.catch_up()
    assert [each["ok"] for each in copy.status()] == [False, True, False]
    assert "outboxd backfill" in env.run("doctor", code=1).stdout
    env.run("backfill", "accounts")
    assert [each["ok"] for each in copy.status()] == [True, True, False]
    copy.table = "parts"
    assert_noticed_until_repaired(copy)


def test_an_emptied_copy_fills_again_when_only_its_position_was_dropped(lab, env):
    copy = start(lab, env)
    copy.sql("TRUNCATE accounts; DROP TABLE outboxd_mirror")
    copy.mirror()
    copy.assert_equal()


def test_a_column_that_would_pad_or_normalise_stops_the_mirror(lab, env):
    env.sql("""CREATE TABLE t (id int PRIMARY KEY, v text, doc json, u uuid); SELECT outbox.track('t');
               INSERT INTO t VALUES (1, 'a  ', '{"a":1,"a":2}', gen_random_uuid())""")
    copy = Copy(lab, env, "t")
    copy.sql("CREATE TABLE t (id int PRIMARY KEY, v char(5), doc jsonb, u char(36))")
    env.drain()
    for change in ("ALTER COLUMN v TYPE text", "ALTER COLUMN doc TYPE json"):
        assert change in copy.mirror(code=3).stderr and not copy.rows()
        copy.sql(f"ALTER TABLE t {change}")
    copy.mirror()
    copy.assert_equal()


def test_a_copy_that_is_made_after_a_skip_without_a_marker_is_in_doubt(lab, env):
    make_accounts(env, 2)
    env.run("backfill", "accounts")
    env.drain()
    env.sql("DELETE FROM accounts WHERE id = 1")
    env.sql("SELECT outbox.skip(event_id, 'test', false) FROM outbox.events WHERE event_type = 'deleted'")
    copy = Copy(lab, env)
    copy.catch_up()
    assert_noticed_until_repaired(copy)
