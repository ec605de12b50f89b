"""Changes of a tracked table that no trigger sees are noticed."""

import pytest

from support import wait_until
from support.tables import Copy, behind_the_triggers, changes, make_accounts


def problems(env):
    return "\n".join(f"{each['problem']} -> {each['remedy']}" for each in env.one("SELECT outbox.tracking_problems()"))


# Applied one after the other: each change, and what is said of it.
HISTORY = [
    ("ALTER TABLE t RENAME v TO w; ALTER TABLE t ADD note varchar(5); ALTER TABLE t RENAME TO u;"
     "ALTER TABLE u RENAME TO t; ALTER TYPE mood ADD VALUE 'glad'", None),
    ("ALTER TABLE t ALTER note TYPE text, ALTER w TYPE numeric(14,2); CREATE INDEX ON t (w)", None),
    ("VACUUM FULL t", None),
    ("CREATE TABLE high PARTITION OF t FOR VALUES FROM (10) TO (20); SELECT outbox.track('t')", None),
    ("ALTER TABLE t DROP note", None),
    ("ALTER TABLE t ALTER w TYPE numeric(14,2) USING w * 2", "column w was rewritten"),
    ("ALTER TABLE t ADD d int DEFAULT 1", "column d was added with values"),
    ("ALTER TABLE t ADD r float8 DEFAULT random()", "column r was added with values"),
    ("SET LOCAL TimeZone = UTC; ALTER TABLE t ALTER at TYPE timestamptz", "type of column at was changed"),
    ("ALTER TYPE mood RENAME VALUE 'calm' TO 'quiet'", "type of column moods was changed"),
    ("ALTER TABLE t DETACH PARTITION high", "partition public.high was detached or dropped"),
    ("ALTER TABLE t ATTACH PARTITION high FOR VALUES FROM (10) TO (20)", "partition public.high was attached"),
    ("CREATE TABLE more (LIKE t); INSERT INTO more (id) VALUES (20);"
     "ALTER TABLE t ATTACH PARTITION more FOR VALUES FROM (20) TO (30)", "partition public.more was attached"),
    ("DROP TABLE more", "partition public.more was detached or dropped"),
    ("CREATE TABLE more PARTITION OF t DEFAULT; COMMIT; TRUNCATE more", "public.more was attached or truncated"),
    ("ALTER TABLE low DISABLE TRIGGER outbox_truncate; TRUNCATE low", "public.low may have been truncated"),
    ("SELECT outbox.track('t'); ALTER TABLE low DISABLE TRIGGER outbox_track;"
     "ALTER TABLE low ENABLE ALWAYS TRIGGER outbox_track", "a trigger on public.low was disabled"),
    ("ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id, w)", "its key was changed"),
    ("SELECT outbox.track('t', exclude => '{d}'), outbox.expose('t', '{d}')", "column d was exposed"),
    ("SELECT outbox.untrack('t'), outbox.track('t')", "not tracked for a while"),
]


@pytest.mark.no_c
def test_what_may_have_changed_rows_is_a_problem_and_the_rest_is_not(env):
    owner = env.role("operator")
    env.sql(f"GRANT CREATE ON SCHEMA public TO {owner}")
    session = env.connect(owner, autocommit=True)
    session.execute("""CREATE TYPE mood AS ENUM ('calm');
        CREATE TABLE t (id int PRIMARY KEY, v numeric(10,2), at timestamp, moods mood[]) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10); INSERT INTO t VALUES (1, 1, now(), '{calm}');
        SELECT outbox.track('t')""")
    for change, said in HISTORY:
        session.execute(change)
        for _ in ("before track", "after it"):
            assert said in problems(env) if said else problems(env) == "", change
            session.execute("SELECT outbox.track('t')")
        assert env.one("SELECT outbox.accept_untraced('t', 'a test')", conn=session) == bool(said)
        assert problems(env) == "", change


def test_only_a_clean_reconcile_that_began_afterwards_clears_it(lab, env):
    make_accounts(env, 5)
    copy = Copy(lab, env)
    copy.fill()
    env.sql("SELECT outbox._record_reconcile('accounts', 'another copy', 0, 0)")
    behind_the_triggers(env, "UPDATE accounts SET balance = 0 WHERE id = 1")
    began = env.one("SELECT outbox._reconcile_begin('accounts')")
    behind_the_triggers(env, "UPDATE accounts SET balance = 0 WHERE id = 2")
    env.sql("SELECT outbox._record_reconcile('accounts', 'a third', 0, 0, %s)", [began])
    assert "rows may have changed" in env.run("doctor", code=1).stdout
    copy.reconcile(code=1)
    assert "rows may have changed without events: a trigger" in problems(env)

    publisher = env.start(listen=True, database_url=env.url(env.role("publisher")))
    publisher.wait_ready()
    assert publisher.metric("outboxd_tracking_problems") == 1
    copy.follow()
    copy.reconcile("--repair")
    copy.wait_equal()
    copy.reconcile()
    assert "the copy another copy was last reconciled before" in problems(env) and "events: " not in problems(env)
    env.sql("SELECT outbox.accept_untraced('accounts', 'it is gone')")
    assert problems(env) == ""


def test_a_publisher_records_a_change_so_that_undoing_it_does_not_hide_it(env):
    make_accounts(env, 1)
    env.sql("ALTER TABLE accounts ADD d int DEFAULT 1")
    env.sql("UPDATE outbox.table_memory SET looked_at = now() - interval '1h'")
    env.start(database_url=env.url(env.role("publisher")))
    wait_until(lambda: env.sql("SELECT FROM outbox.journal WHERE action = 'untraced'"), "the journal's entry")
    env.sql("ALTER TABLE accounts DROP d")
    assert "column d was added" in problems(env)


@pytest.mark.no_c
def test_a_swapped_table_is_a_problem_whose_remedy_follows_the_new_one(lab, env):
    make_accounts(env, 1)
    copy = Copy(lab, env)
    copy.fill()
    env.sql("ALTER TABLE accounts RENAME TO old")
    assert problems(env) == ""
    env.sql("CREATE TABLE accounts (LIKE old INCLUDING ALL); INSERT INTO accounts TABLE old")
    env.sql("SELECT outbox.track('old')")
    assert "another one has its name" in problems(env)
    assert "is another one" in copy.reconcile(code=3).stderr
    env.sql(problems(env).split("run ")[1].split(";")[0])
    env.sql("UPDATE accounts SET balance = 7; UPDATE old SET balance = 8")
    assert changes(env, "aggregate_type = 'public.accounts'")[-1].after == {"id": 1, "balance": 7}
    assert "it was replaced" in problems(env)
    copy.catch_up()
    copy.reconcile()
    assert problems(env) == ""
