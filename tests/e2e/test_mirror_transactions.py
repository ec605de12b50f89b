"""A copy never shows half a transaction."""

import random
import threading

import pytest

from support import wait_until
from support.tables import Copy

TOTAL = "SELECT (SELECT sum(balance) FROM accounts) + (SELECT sum(balance) FROM bank.savings)"
TABLES = ("accounts", "bank.savings")


def make_bank(lab, env, rows=5, routed=False, **stream):
    env.js.create_stream(**stream)
    env.js.create_stream("OTHER", ["other.>"])
    env.sql("SELECT outbox.route('note', 'OTHER', 'other.note'); CREATE SCHEMA bank")
    if routed:
        env.sql("SELECT outbox.route('bank.savings', 'OTHER', 'other.savings')")
    for table in TABLES:
        env.sql(f"CREATE TABLE {table} (id int PRIMARY KEY, balance int, memo text); SELECT outbox.track('{table}');"
                f"INSERT INTO {table} SELECT n, 100 FROM generate_series(1, {rows}) n")
    copy = Copy(lab, env, "--all")
    copy.catch_up()
    return copy


def transfer(source, target, memo="NULL", also="SELECT"):
    return (f"BEGIN; UPDATE accounts SET balance = balance - 1 WHERE id = {source}; {also};"
            f"UPDATE bank.savings SET balance = balance + 1, memo = {memo} WHERE id = {target}; COMMIT")


def balances(copy):
    return [[balance for balance, in copy.sql(f"SELECT balance FROM {table} ORDER BY id")] for table in TABLES]


@pytest.mark.threads
@pytest.mark.parametrize("routed", [False, True], ids=["one stream", "two streams"])
def test_the_total_is_right_in_every_read_with_several_publishers_and_kills(lab, env, routed):
    copy = make_bank(lab, env, 40, routed)
    publishers = [env.start("--lease", "1s") for _ in range(3)]
    ended, totals = threading.Event(), []

    def write(seed):
        chance, connection = random.Random(seed), env.pg.connect(env.database)
        while not ended.wait(0.004):
            also = chance.choice(["SELECT", *(f"SELECT outbox.emit('{kind}', '{seed}', 'made', '{{}}')"
                                              for kind in ("note", "order"))])
            connection.execute(transfer(chance.randint(1, 40), chance.randint(1, 40), also=also))

    def read():
        connection = env.pg.connect(copy.database)
        while not ended.wait(0.002):
            totals.append(connection.execute(TOTAL).fetchone()[0])

    def wait_progress():
        [(start,)] = copy.sql("SELECT sum(balance) FROM accounts")
        wait_until(lambda: copy.sql("SELECT sum(balance) FROM accounts")[0][0] < start - 40, "the copy to move")
    threads = [threading.Thread(target=write, args=[n]) for n in range(2)] + [threading.Thread(target=read)]
    for thread in threads:
        thread.start()
    try:
        for victim in publishers[:2]:
            mirror = copy.follow()
            wait_progress()
            victim.kill()
            wait_until(copy.held, "a transaction to be held")
            mirror.kill()
        copy.follow()
        wait_progress()
    finally:
        ended.set()
        for thread in threads:
            thread.join()
    wait_until(lambda: not copy.differing(*TABLES) and not copy.held(), "the copy to catch up")
    assert set(totals) == {8000}


def test_a_parked_event_is_named_and_holds_back_only_what_depends_on_it(lab, env):
    copy = make_bank(lab, env, max_msg_size=2000)
    env.sql(transfer(1, 1, memo="repeat('x', 3000)"))
    env.sql(transfer(1, 2))  # shares an account with the first
    env.sql(transfer(3, 3))
    env.drain(code=1)
    parked = str(env.one("SELECT event_id FROM outbox.parked"))
    assert parked in copy.mirror(code=1).stderr
    assert balances(copy) == [[100, 100, 99, 100, 100], [100, 100, 101, 100, 100]]

    env.sql(transfer(4, 2))  # and this one with the second
    env.sql(transfer(5, 5))
    env.drain(code=1)
    assert copy.mirror(code=1).json_lines()[0]["held_transactions"] == 3
    assert balances(copy) == [[100, 100, 99, 100, 99], [100, 100, 101, 100, 101]]
    assert parked in copy.status()[0]["problem"] and copy.status()[0]["lag_seconds"] > 0
    assert parked in env.run("doctor", code=1).stdout
    lagging = copy.reconcile("--repair", "--timeout", "0", code=3).json_lines()
    assert [(each["differences"], each["lagging"]) for each in lagging] == [(0, 2), (0, 2)]

    env.js.update_stream(max_msg_size=-1)
    env.run("retry", "--all")
    copy.catch_up()
    assert not copy.differing(*TABLES) and not copy.held() and all(each["ok"] for each in copy.status())


def test_what_is_held_follows_a_change_of_the_mirrors_tables_and_an_erasure(lab, env):
    copy = make_bank(lab, env, max_msg_size=2000)
    env.sql(transfer(1, 1, "repeat('x', 3000)", also="UPDATE accounts SET memo = 'secret' WHERE id = 2"))
    env.sql("DELETE FROM accounts WHERE id = 2")
    env.drain(code=1)
    secrets = "SELECT count(*) FROM outboxd_mirror_held WHERE position('secret' IN image) > 0"
    copy.mirror(code=1)
    assert copy.sql(secrets) == [(1,)]
    env.run("erase", "--aggregate-type", "public.accounts", "--aggregate-id", 2, "--reason", "request")
    env.drain(code=1)
    copy.mirror(code=1)
    assert copy.sql(secrets) == [(0,)] and balances(copy)[0] == [100] * 5
    copy.table = "accounts"
    copy.mirror()
    assert not copy.differing("accounts") and not copy.held() and copy.status()[1]["doubt"] is None


def test_a_transaction_whose_count_is_never_reached_still_goes(lab, env):
    copy = make_bank(lab, env)
    env.sql(transfer(1, 1, also="SELECT outbox.emit('note', '1', 'made', '{}')"))
    env.sql(transfer(2, 2, also="SELECT outbox.emit('order', '1', 'made', '{}')"))
    env.sql("SELECT outbox.skip(event_id, 'test', false) FROM outbox.events WHERE aggregate_type = 'order'")
    copy.catch_up()
    assert not copy.differing(*TABLES)
    env.sql("SELECT outbox._requeue(array_agg(id), false) FROM outbox.event"
            " WHERE aggregate_type = 'public.accounts' AND aggregate_id = '1'")
    env.drain()
    assert copy.mirror().json_lines()[1]["events"] == 2 and not copy.held() and not copy.differing(*TABLES)


@pytest.mark.slow
def test_a_transaction_of_many_batches_goes_at_once_although_the_outbox_has_pruned_it(lab, env):
    copy = make_bank(lab, env)
    env.sql("INSERT INTO accounts SELECT n, 1 FROM generate_series(6, 18000) n")
    env.drain()
    env.configure(resend_window="1s", retention="1s", hold_consumers="none")
    wait_until(lambda: env.run("prune") and not env.states(), "pruning")
    copy.mirror()
    assert copy.sql("SELECT count(*), count(DISTINCT xmin::text) FROM accounts WHERE id > 5") == [(17995, 1)]
    assert not copy.held()


@pytest.mark.no_c
@pytest.mark.slow
def test_work_stays_linear_in_what_is_held_whatever_the_statistics_say(lab):
    env = lab.env(pg=lab.postgres(settings={"autovacuum": "off"}))
    copy, count = make_bank(lab, env, max_msg_size=2000), 600

    def reads_of(step):
        def reads():
            wait_until(lambda: not copy.sql("SELECT FROM pg_stat_activity WHERE datname = current_database()"
                                            " AND pid <> pg_backend_pid()"), "the mirror's backend to end")
            return copy.sql("SELECT (SELECT sum(seq_tup_read) FROM pg_stat_user_tables)"
                            " + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes)")[0][0]
        copy.sql("UPDATE pg_class SET reltuples = 0, relpages = 1 + pg_relation_size(oid) / 8192"
                 " WHERE relnamespace::regnamespace::text IN ('public', 'bank') AND relkind IN ('r', 'i')")
        before = reads()
        step()
        return (reads() - before) / count
    env.sql(transfer(1, 1, memo="repeat('x', 3000)"))
    costs, each = [], transfer(1, 2, also="NULL").removeprefix("BEGIN;")
    for _ in range(2):
        env.sql(f"DO $$ BEGIN FOR n IN 1 .. {count} LOOP {each}; END LOOP; END $$")
        env.drain(code=1)
        costs.append(reads_of(lambda: copy.mirror(code=1)))
    assert copy.held() == 4 * count + 1
    env.js.update_stream(max_msg_size=-1)
    env.run("retry", "--all")
    costs.append(reads_of(copy.catch_up))
    assert 0 < max(costs) < 300 and not copy.differing(*TABLES), costs
