"""Keys and columns whose types are domains, enums and the like, from backfill to repair."""

import pytest

from support.tables import Copy, behind_the_triggers, changes, other_collation

TYPES = """CREATE EXTENSION citext; CREATE TYPE size AS ENUM ('s', 'm', 'l', 'xl'); CREATE TYPE spot AS (x int, y size);
           CREATE DOMAIN fit AS size; CREATE DOMAIN snug AS fit; CREATE DOMAIN place AS spot;
           CREATE DOMAIN fits AS snug[]; CREATE DOMAIN span AS int4range; CREATE DOMAIN mail AS citext;
           CREATE DOMAIN code AS char(3); CREATE DOMAIN document AS jsonb; CREATE DOMAIN amount AS numeric(9, 2)"""
SIZES = ["s", "m", "l", "xl"]
# Four values of each type. Tables with several key columns hold the first two of each in every combination.
KEYS = {
    "fit": SIZES,
    "snug": SIZES,
    "place": ["(1,s)", "(1,l)", "(2,m)", "(10,s)"],
    "fits": ["{s}", "{s,l}", "{m}", "{xl}"],
    "span": ["empty", "[1,3)", "[1,10)", "[2,)"],
    "mail": ["a", "B", "c", "D"],
    "code": ["a  ", "ab ", "abc", "b  "],
    "document": ['"a"', "1", "[1]", '{"k0": 1}'],
    "amount": ["1.50", "2.00", "10.00", "11.10"],
    "regtype": ["boolean", "bigint", "integer", "text"],
}


def found(report):
    return sorted((example["difference"], *example["key"]) for example in report["examples"])


@pytest.mark.parametrize("types", [["snug"], ["fit", "mail", "place", "fits"], ["amount", "code", "span"],
                                   ["document"], ["regtype"]], ids="-".join)
def test_a_key_of_any_type_goes_the_whole_way(lab, env, types):
    copy = Copy(lab, env, "t")
    copy.sql(TYPES)
    env.sql(TYPES)
    key = ", ".join(f"k{n}" for n in range(len(types)))
    env.sql(f"CREATE TABLE t ({''.join(f'k{n} {t}, ' for n, t in enumerate(types))} v int, PRIMARY KEY ({key}))")
    keys = [[KEYS[t][row // 2 if n < len(types) - 1 else row] for n, t in enumerate(types)] for row in range(4)]
    for row, parts in enumerate(keys):
        env.sql(f"INSERT INTO t VALUES ({'%s, ' * len(parts)} %s)", [*parts, row])
    env.sql("SELECT outbox.track('t')")
    given = "%s::text" if len(types) == 1 else "to_json(%s::text[])"
    assert env.one(f"SELECT outbox.state_at('t', {given}, now()) -> 'v'", [keys[3] if types[1:] else keys[3][0]]) == 3
    assert env.run("backfill", "t", "--batch", 1, "--jobs", 1, "--json").json()["snapshots"] == 4
    copy.catch_up()
    env.sql("DELETE FROM t WHERE v = 0")
    copy.catch_up()
    copy.assert_equal()

    behind_the_triggers(env, "DELETE FROM t WHERE v = 1; UPDATE t SET v = 7 WHERE v = 2")
    copy.sql("DELETE FROM t WHERE v = 3")
    assert found(copy.reconcile("--repair").json()) == [
        ("changed", *keys[2]), ("extra", *keys[1]), ("missing", *keys[3])]
    assert len({event.id for event in changes(env)}) == 4
    copy.catch_up()
    copy.assert_equal()


def test_a_range_of_keys_is_read_from_the_index(env):
    env.sql(TYPES + f"; CREATE DOMAIN word AS varchar(9) {other_collation(env)}")
    for name, (low, high, *_) in {**KEYS, "word": ["a", "b"]}.items():
        env.sql(f"CREATE TABLE t (a {name}, b {name}, PRIMARY KEY (a, b))")
        for last in ([low, high], [high, high]):
            within = env.one("SELECT outbox._key_range_sql('t', %s, %s, true)", [[low, low], last])
            with env.connect() as conn:
                conn.execute("SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_sort = off")
                [top] = env.one(f"EXPLAIN (FORMAT JSON) SELECT FROM t r WHERE {within} ORDER BY a, b", conn=conn)
            assert "Index Cond" in top["Plan"] and "Filter" not in top["Plan"], (name, top)
        env.sql("DROP TABLE t")


def test_a_key_that_its_domain_would_refuse_is_still_compared_and_repaired(lab, env):
    env.sql("""CREATE DOMAIN number AS int; CREATE TABLE t (id number PRIMARY KEY, v int);
               INSERT INTO t VALUES (-1, 0), (1, 0); ALTER DOMAIN number ADD CHECK (VALUE > 0) NOT VALID;
               SELECT outbox.track('t')""")
    copy = Copy(lab, env, "t")
    copy.sql("CREATE TABLE t (id int PRIMARY KEY, v int)")
    copy.fill()
    assert env.one("""SELECT outbox.state_at('t', '{"id": -1}', now())""") == {"id": -1, "v": 0}
    copy.sql("UPDATE t SET id = -2 WHERE id = -1")
    report = copy.reconcile("--repair").json()
    assert (report["ranges"], found(report)) == ("key", [("extra", "-2"), ("missing", "-1")])
    copy.catch_up()
    copy.assert_equal()


def test_a_domain_in_the_copy_cuts_no_value_short(lab, env):
    env.sql("CREATE TABLE t (id int PRIMARY KEY, v text); SELECT outbox.track('t'); INSERT INTO t VALUES (1, 'abcd')")
    copy = Copy(lab, env, "t")
    copy.sql("CREATE DOMAIN code AS varchar(3); CREATE TABLE t (id int PRIMARY KEY, v code)")
    env.drain()
    assert "too long" in copy.mirror(code=3).stderr and copy.rows() == []


def test_a_key_in_the_copy_that_the_table_cannot_hold_is_named(lab, env):
    env.sql("CREATE TABLE t (id int PRIMARY KEY); SELECT outbox.track('t')")
    copy = Copy(lab, env, "t")
    copy.sql("CREATE TABLE t (id bigint PRIMARY KEY); INSERT INTO t VALUES (5000000000)")
    stderr = copy.reconcile(code=3).stderr
    assert "has a key that public.t in " in stderr and "5000000000" not in stderr
