"""A withheld column stays out when tables change places."""

import pytest

import upgrade

pytestmark = pytest.mark.no_c

TWIN = "it has columns that public.users withholds: call track on it"


def leaks(env):
    return env.sql("SELECT aggregate_type FROM outbox.event WHERE position('s3cret' IN payload) > 0")


def left_out(env, outbox="outbox"):
    rows = env.sql(f"""SELECT "table"::text, aggregate_type, left_out FROM {outbox}.track_schema('public')""")
    assert all((kind is None) != (reason is None) for _, kind, reason in rows)
    return {table: reason for table, _, reason in rows if reason}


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
    assert all("that public.users withholds" in reason for kind, reason in rows if not kind)


@pytest.mark.parametrize("since", ["SELECT outbox.untrack('users')",
                                   "SELECT outbox.untrack('users'); ALTER TABLE users RENAME TO people",
                                   "DROP TABLE users; CREATE TABLE users (id int PRIMARY KEY, hash text)"])
def test_tracking_a_schema_leaves_out_the_backup_of_a_table_that_is_no_longer_tracked(env, since):
    env.sql("""CREATE TABLE users (id int PRIMARY KEY, hash text); SELECT outbox.track('users', exclude => '{hash}');
               CREATE TABLE backup (LIKE users INCLUDING ALL)""")
    env.sql(since)
    rows = env.sql("""SELECT "table"::text, left_out FROM outbox.track_schema('public')""")
    for table, left_out in rows:
        assert "that public.users withholds" in left_out if table == "backup" else left_out is None
        env.sql(f"INSERT INTO {table} VALUES (1, 's3cret')")
    assert env.one("SELECT count(*) FROM outbox.event") == 1 and not leaks(env)


@pytest.mark.parametrize("choice", ["exclude => '{hash}'", "columns => '{name}'"])
@pytest.mark.parametrize("changes, secret", [
    ("CREATE TABLE backup (id int PRIMARY KEY, hash text, name text, saved date)", "hash"),
    ("ALTER TABLE users RENAME hash TO pw; CREATE TABLE backup (LIKE users INCLUDING ALL)", "pw"),
    ("CREATE TABLE backup (LIKE users INCLUDING ALL); ALTER TABLE users RENAME hash TO pw", "hash"),
    ("SELECT outbox.untrack('users'); ALTER TABLE users RENAME hash TO pw;"
     "CREATE TABLE backup (LIKE users INCLUDING ALL)", "pw"),
    ("ALTER TABLE users ADD pin text; CREATE TABLE backup (id int PRIMARY KEY, name text, pin text)", "pin"),
    ("CREATE TABLE backup (LIKE users INCLUDING ALL); ALTER TABLE users DROP hash", "hash"),
    ("CREATE TABLE backup (LIKE users INCLUDING ALL); DROP TABLE users; CREATE TABLE users (id int PRIMARY KEY, v int);"
     "SELECT outbox.track('users', exclude => '{}')", "hash"),
    ("CREATE TABLE backup (LIKE users INCLUDING ALL); TRUNCATE outbox.tracked, outbox.table_memory", "hash"),
], ids=["lost and gained", "renamed before", "renamed after", "renamed while untracked", "added later",
        "dropped", "replaced", "only in a trigger"])
def test_tracking_a_schema_leaves_out_a_backup_whose_columns_have_parted_from_the_tables(env, choice, changes, secret):
    env.sql(f"""CREATE TABLE users (id int PRIMARY KEY, name text, city text, hash text);
                SELECT outbox.track('users', {choice})""")
    env.sql(changes)
    # The first call brings the record of users up to date, as a publisher would.
    for _ in range(2):
        assert left_out(env) == {"backup": TWIN}
    env.sql(f"INSERT INTO backup (id, {secret}) VALUES (1, 's3cret')")
    assert not leaks(env)


@pytest.mark.parametrize("decision", ["expose('users', '{hash}')", "track('users', columns => '{hash}')",
                                      "track('users', exclude => '{}')"])
def test_a_column_that_is_published_again_leaves_no_table_out(env, decision):
    env.sql(f"""CREATE TABLE users (id int PRIMARY KEY, hash text); CREATE TABLE backup (LIKE users INCLUDING ALL);
                SELECT outbox.track('users', exclude => '{{hash}}'); SELECT outbox.untrack('users');
                SELECT outbox.track('users'); SELECT outbox.{decision}; SELECT outbox.untrack('users')""")
    assert left_out(env) == {}


def test_tracking_a_schema_leaves_out_what_another_outbox_withholds(env):
    env.sql("CREATE TABLE users (id int PRIMARY KEY, hash text); SELECT outbox.track('users', exclude => '{hash}')")
    env.run("migrate", "--schema", "other")
    assert left_out(env, "other") == {"users": TWIN}


def test_tracking_a_schema_leaves_out_the_backup_of_a_table_that_was_dropped_under_the_first_release(lab):
    env, _ = upgrade.load(lab, "0.1.0")
    env.sql("CREATE TABLE backup (id int PRIMARY KEY, secret text); DROP TABLE account CASCADE")
    env.run("migrate")
    assert "that public.account withholds" in left_out(env)["backup"]


def test_tracking_a_schema_compiles_no_query(env):
    """The planner's guesses about JSON once made that cost a second for each table, with all writers waiting."""
    env.sql("""CREATE TABLE users (id int PRIMARY KEY, hash text); SELECT outbox.track('users', exclude => '{hash}');
               CREATE TABLE notes (id int PRIMARY KEY, body text)""")
    plans = []
    with env.pg.connect(env.database, autocommit=True) as session:
        session.add_notice_handler(lambda notice: plans.append(notice.message_primary))
        session.execute("LOAD 'auto_explain'; SET auto_explain.log_min_duration = 0;"
                        "SET auto_explain.log_level = notice; SET auto_explain.log_nested_statements = on")
        session.execute("SELECT * FROM outbox.track_schema('public')")
    assert any("jsonb_each(secrets)" in plan for plan in plans)
    assert [plan for plan in plans if "JIT:" in plan] == []


@pytest.mark.parametrize("choice, tracked", [("exclude => '{note}'", False), ("columns => '{name}'", True)])
def test_a_few_shared_names_leave_a_table_out_only_if_exclude_gave_one(env, choice, tracked):
    env.sql(f"""CREATE TABLE users (id int PRIMARY KEY, name text, city text, created_at date, note text);
                CREATE TABLE orders (id int PRIMARY KEY, total int, tax int, created_at date, note text);
                SELECT outbox.track('users', {choice})""")
    assert left_out(env) == ({} if tracked else {"orders": TWIN})


def test_a_swapped_out_table_keeps_its_exclusions_when_its_successors_are_untracked(env):
    env.sql("CREATE TABLE a (id int PRIMARY KEY, v int, hash text); SELECT outbox.track('a', exclude => '{hash}')")
    for old in ("a_first", "a_second"):
        env.sql(f"""SELECT outbox.untrack('a'); ALTER TABLE a RENAME TO {old};
                    CREATE TABLE a (id int PRIMARY KEY, v int); SELECT outbox.track('a', exclude => '{{}}')""")
    env.sql("SELECT outbox.untrack('a'); SELECT outbox.track('a_first'); INSERT INTO a_first VALUES (1, 7, 's3cret')")
    assert not leaks(env)
    assert env.one("SELECT count(*) FROM outbox.event WHERE position('\"v\":7' IN payload) > 0") == 1
