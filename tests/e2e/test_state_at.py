"""outbox.state_at: a tracked row as it was."""

import psycopg
import pytest

from support import wait_until
from support.tables import Transfers, changes, make_accounts

pytestmark = pytest.mark.no_c


def now(env):
    return env.one("SELECT clock_timestamp()")


def balance_at(env, id, at):
    row = env.one("SELECT outbox.state_at('accounts', %s, %s)", [id, at])
    return row and row["balance"]


def test_it_answers_from_the_last_event_the_next_event_or_the_live_row(env):
    too_early = now(env)
    make_accounts(env, 3)
    times = [now(env)]
    for statement in ["UPDATE accounts SET balance = 40 WHERE id = 1", "INSERT INTO accounts VALUES (4, 4)",
                      "DELETE FROM accounts WHERE id IN (1, 2)"]:
        env.sql(statement)
        times.append(now(env))
    expected = [[100, 100, 100, None, None], [40, 100, 100, None, None], [40, 100, 100, 4, None],
                [None, None, 100, 4, None]]
    assert [[balance_at(env, id, at) for id in range(1, 6)] for at in times] == expected
    env.run("backfill", "accounts")
    assert [[balance_at(env, id, at) for id in range(1, 6)] for at in times] == expected
    with pytest.raises(psycopg.errors.NoDataFound, match="before the tracking"):
        balance_at(env, 3, too_early)
    env.sql("SELECT outbox.untrack('accounts'); SELECT outbox.track('accounts')")
    with pytest.raises(psycopg.errors.NoDataFound, match="before the tracking"):
        balance_at(env, 3, times[-1])


def test_behind_retention_and_after_redaction_it_raises(env):
    make_accounts(env, 1)
    early = now(env)
    env.sql("UPDATE accounts SET balance = 40")
    env.drain()
    env.configure(resend_window="1s", retention="1s")
    pruned = now(env)
    wait_until(lambda: env.run("prune") and not env.states(), "pruning")
    env.configure(retention="7d")
    assert balance_at(env, 1, pruned) == 40
    env.sql("UPDATE accounts SET balance = 50")
    assert balance_at(env, 1, pruned) == 40
    with pytest.raises(psycopg.errors.NoDataFound, match="behind retention"):
        balance_at(env, 1, early)
    env.drain()
    env.sql("SELECT outbox.redact(event_id, 'asked to') FROM outbox.events")
    with pytest.raises(psycopg.errors.NoDataFound, match="redacted"):
        balance_at(env, 1, pruned)


def test_keys_can_be_given_in_each_form(env):
    env.sql("""CREATE TABLE t (shop text, n numeric, v int, secret text, PRIMARY KEY (shop, n));
               INSERT INTO t VALUES ('a', 1, 1, 'x'), ('b', 1, 1, 'x');
               SELECT outbox.track('t', exclude => '{secret}')""")
    before = now(env)
    env.sql("UPDATE t SET v = 2 WHERE shop = 'a'")
    for shop in "ab":
        for key in [f"ROW('{shop}'::text, 1.0)", f"""'["{shop}", 1]'""",
                    f"""'{{"n": "1.00", "shop": "{shop}"}}'::jsonb"""]:
            assert env.one(f"SELECT outbox.state_at('t', {key}, %s)", [before]) == {"shop": shop, "n": 1, "v": 1}
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="each of: shop, n"):
        env.sql("SELECT outbox.state_at('t', 'a', now())")


def test_an_answer_does_not_change_while_writers_go_on(env):
    make_accounts(env, 60)
    operator = env.role("operator")
    env.sql(f"GRANT SELECT ON accounts TO {operator}")
    reader, start = env.connect(operator, autocommit=True), now(env)
    with Transfers(env, 60) as transfers:
        goal = transfers.commits + 60
        while transfers.commits < goal:
            assert env.one("SELECT sum((outbox.state_at('accounts', n, %s) ->> 'balance')::int)"
                           " FROM generate_series(1, 60) n", [start], reader) == 6000
    assert changes(env)


def test_it_never_shows_half_a_transaction(lab):
    env = lab.env(pg=lab.postgres(settings={"track_commit_timestamp": "on"}))
    make_accounts(env, 2)
    for commit_times in (True, False):
        before = [balance_at(env, id, now(env)) for id in (1, 2)]
        writer = env.connect()
        writer.execute("UPDATE accounts SET balance = balance - 10 WHERE id = 1")
        midway = now(env)
        writer.execute("UPDATE accounts SET balance = balance + 10 WHERE id = 2")
        uncommitted = now(env)
        writer.commit()
        assert [balance_at(env, id, midway) for id in (1, 2)] == before
        assert [balance_at(env, id, now(env)) for id in (1, 2)] == [before[0] - 10, before[1] + 10]
        if commit_times:
            assert [balance_at(env, id, uncommitted) for id in (1, 2)] == before
            env.sql("ALTER SYSTEM SET track_commit_timestamp = off")
            env.close()
            env.pg.restart()


def test_it_does_not_answer_across_a_change_that_left_no_trace(env):
    make_accounts(env, 2)
    env.sql("UPDATE accounts SET balance = 40 WHERE id = 1")
    early = now(env)
    env.sql("SELECT outbox.track('accounts')")
    unsure = now(env)
    env.sql("ALTER TABLE accounts ALTER balance TYPE numeric USING balance * 100")
    rewritten = now(env)
    for step in ("unnoticed", "backfilled", "accepted"):
        assert balance_at(env, 1, early) == 40
        for id, at in [(2, early), (1, unsure), (2, unsure), (1, rewritten)]:
            with pytest.raises(psycopg.errors.NoDataFound, match="without events"):
                balance_at(env, id, at)
        if step == "unnoticed":
            env.run("backfill", "accounts")
        else:
            assert [balance_at(env, id, now(env)) for id in (1, 2)] == [4000, 10000]
            env.sql("SELECT outbox.accept_untraced('accounts', 'backfilled')")


def test_a_repair_or_a_wide_row_does_not_tell_what_was_before_it(env):
    env.sql("""CREATE TABLE accounts (id int PRIMARY KEY, balance numeric, note text);
               INSERT INTO accounts VALUES (1, 1, ''), (3, 3, repeat('x', 600000)); SELECT outbox.track('accounts')""")
    before = now(env)
    for statement in ("SELECT outbox._repair_row('accounts', '{1}')", "SELECT outbox._repair_row('accounts', '{2}')",
                      "UPDATE accounts SET balance = 4 WHERE id = 3"):
        env.sql(statement)
    for id, reason in (1, "without an event"), (2, "without an event"), (3, "no room"):
        with pytest.raises(psycopg.errors.NoDataFound, match=reason):
            balance_at(env, id, before)
    assert [balance_at(env, id, now(env)) for id in (1, 2, 3)] == [1, None, 4]
