"""A withheld column stays out when tables change places."""

import pytest

pytestmark = pytest.mark.no_c


def leaks(env):
    return env.sql("SELECT aggregate_type FROM outbox.event WHERE position('s3cret' IN payload) > 0")


def test_a_table_that_was_tracked_under_another_name_keeps_both_exclusions(env):
    for name, first, second in [("a", "'a', exclude => '{hash}'", "'a_new'"),
                                ("b", "'b_new', exclude => '{hash}'", "'b'")]:
        env.sql(f"""CREATE TABLE {name} (id int PRIMARY KEY, v int, hash text);
                    CREATE TABLE {name}_new (LIKE {name} INCLUDING ALL);
                    SELECT outbox.track({first}); SELECT outbox.track({second});
                    SELECT outbox.untrack('{name}_new'); DROP TABLE {name}; ALTER TABLE {name}_new RENAME TO {name};
                    SELECT outbox.track('{name}'); INSERT INTO {name} VALUES (1, 7, 's3cret')""")
    assert not leaks(env)
    assert env.one("SELECT count(*) FROM outbox.event WHERE position('\"v\":7' IN payload) > 0") == 2


def test_tracking_a_schema_leaves_out_a_detached_partition_and_a_backup(env):
    env.sql("""CREATE TABLE users (id int PRIMARY KEY, hash text) PARTITION BY LIST (id);
               CREATE TABLE old PARTITION OF users DEFAULT; SELECT outbox.track('users', exclude => '{hash}');
               ALTER TABLE users DETACH PARTITION old; CREATE TABLE backup (LIKE users INCLUDING ALL, saved date);
               CREATE TABLE notes (id int PRIMARY KEY, body text)""")
    session = env.connect(autocommit=True)
    rows = session.execute("SELECT aggregate_type, left_out FROM outbox.track_schema('public')").fetchall()
    env.sql("INSERT INTO old VALUES (1, 's3cret'); INSERT INTO backup VALUES (1, 's3cret')")
    assert not leaks(env)
    assert [kind for kind, _ in rows if kind] == ["public.notes", "public.users"]
    assert all("columns of public.users" in reason for kind, reason in rows if not kind)


@pytest.mark.parametrize("since", ["SELECT outbox.untrack('users')",
                                   "SELECT outbox.untrack('users'); ALTER TABLE users RENAME TO people",
                                   "DROP TABLE users; CREATE TABLE users (id int PRIMARY KEY, hash text)"])
def test_tracking_a_schema_leaves_out_the_backup_of_a_table_that_is_no_longer_tracked(env, since):
    env.sql("""CREATE TABLE users (id int PRIMARY KEY, hash text); SELECT outbox.track('users', exclude => '{hash}');
               CREATE TABLE backup (LIKE users INCLUDING ALL)""")
    env.sql(since)
    rows = env.sql("""SELECT "table"::text, left_out FROM outbox.track_schema('public')""")
    for table, left_out in rows:
        assert "columns of public.users" in left_out if table == "backup" else left_out is None
        env.sql(f"INSERT INTO {table} VALUES (1, 's3cret')")
    assert env.one("SELECT count(*) FROM outbox.event") == 1 and not leaks(env)


def test_a_swapped_out_table_keeps_its_exclusions_when_its_successors_are_untracked(env):
    env.sql("CREATE TABLE a (id int PRIMARY KEY, v int, hash text); SELECT outbox.track('a', exclude => '{hash}')")
    for old in ("a_first", "a_second"):
        env.sql(f"""SELECT outbox.untrack('a'); ALTER TABLE a RENAME TO {old};
                    CREATE TABLE a (id int PRIMARY KEY, v int); SELECT outbox.track('a', exclude => '{{}}')""")
    env.sql("SELECT outbox.untrack('a'); SELECT outbox.track('a_first'); INSERT INTO a_first VALUES (1, 7, 's3cret')")
    assert not leaks(env)
    assert env.one("SELECT count(*) FROM outbox.event WHERE position('\"v\":7' IN payload) > 0") == 1
