"""ce-txid and ce-txsize, default headers, and the bulk append."""

import collections
import uuid

import psycopg
import pytest

from support import copies, storage
from support.env import Env
from support.history import prune
from support.tables import make_accounts

ONE = "SELECT outbox.emit('order', 1, 'changed', '1')"
MANY = "SELECT count(outbox.emit('order', n % 3, 'changed', '1')) FROM generate_series(1, 20) n"
BULK = "SELECT outbox._store_events('{order}', '{1,2,1}', '{changed}', '{1,2,3}')"
SAVE, UNDO, RESET = "SAVEPOINT s", "ROLLBACK TO s", "RESET ALL"
IMMEDIATE = "SET CONSTRAINTS ALL IMMEDIATE"
# The statements of a transaction, and how many events it commits.
TRANSACTIONS = [
    ([ONE], 1), ([ONE, ONE], 2), ([MANY], 20), ([BULK, MANY, BULK, ONE], 27),
    ([SAVE, MANY, UNDO, ONE], 1), ([ONE, SAVE, MANY, UNDO], 1), ([MANY, SAVE, MANY, UNDO, ONE], 21),
    ([ONE, SAVE, MANY, UNDO, MANY], 21), ([RESET, ONE], 1), ([ONE, RESET, ONE], 2), ([BULK, RESET, BULK], 6),
    ([MANY, RESET], 20), ([MANY, RESET, MANY, RESET, ONE], 41), ([SAVE, ONE, UNDO, RESET, ONE], 1),
    ([ONE, SAVE, ONE, UNDO, RESET, ONE], 2), ([MANY, SAVE, RESET, ONE, UNDO, ONE], 21),
    ([ONE, "SELECT with_settings()", ONE], 4), ([IMMEDIATE, MANY], 20), ([MANY, IMMEDIATE, MANY], 40),
    ([MANY, SAVE, IMMEDIATE, UNDO, ONE], 21), (["SET LOCAL session_replication_role = replica", MANY], 20),
    ([MANY, "SET LOCAL session_replication_role = replica", ONE], 21),
    ([MANY, "INSERT INTO emits_at_commit VALUES (1)"], 21), ([ONE, "UPDATE accounts SET balance = balance + 1"], 6),
    (2 * ["SELECT outbox.emit('order', 1, 'changed', '1', idempotency_key => txid_current()::text)"], 1),
]
APPLICATION = f"""
    CREATE FUNCTION with_settings() RETURNS void LANGUAGE sql SET work_mem = '5MB' AS $${ONE}; RESET ALL; {ONE}$$;
    CREATE TABLE emits_at_commit (n int);
    CREATE FUNCTION late() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN {ONE.replace("SELECT", "PERFORM")};
        RETURN NULL; END$$;
    CREATE CONSTRAINT TRIGGER late AFTER INSERT ON emits_at_commit INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION late()"""


def sizes(env: Env, **options) -> dict[str, list]:
    """The ce-txsize of each message, by ce-txid."""
    found = collections.defaultdict(list)
    for message in env.messages(**options):
        found[message.headers["ce-txid"]].append(int(message.headers["ce-txsize"]))
    return found


def size_rows(env: Env) -> int:
    return env.one("SELECT count(*) FROM outbox.transaction_size")


def test_each_message_says_how_many_events_its_transaction_committed(env):
    make_accounts(env, 5)
    env.sql(APPLICATION)
    expected = {}
    for level in ("read committed", "serializable"):
        writer = env.connect(options=f"-c default_transaction_isolation={level.replace(' ', chr(92) + ' ')}")
        for statements, size in TRANSACTIONS:
            for statement in statements:
                writer.execute(statement)
            expected[env.one("SELECT lpad(to_hex(outbox._own_txid()), 16, '0')", conn=writer)] = [size] * size
            writer.commit()
    assert len(expected) == 2 * len(TRANSACTIONS)
    env.drain()
    assert sizes(env) == expected
    assert env.sql("""SELECT txid, min(id), max(id) FROM outbox.event GROUP BY 1 HAVING count(*) > 1
                      EXCEPT SELECT txid, first_id, last_id FROM outbox.transaction_size""") == []
    env.run("verify")
    assert {(line["txid"], line["txsize"]) for line in env.run("tail", "--all", "--no-follow").json_lines()} == {
        (txid, size[0]) for txid, size in expected.items()}


@pytest.mark.no_c
def test_one_event_writes_no_size_and_a_bulk_emit_only_a_few(env):
    env.emit()
    writer = env.connect(options="-c default_transaction_isolation=serializable")
    for statement in [ONE, RESET, ONE, "DISCARD SEQUENCES", RESET, ONE, ONE]:
        writer.execute(statement)
        assert env.one("SELECT array_agg(relation::regclass::text) FROM pg_locks WHERE mode = 'SIReadLock'"
                       " AND pid = %s AND relation::regclass::text ~ 'event|transaction'",
                       [writer.info.backend_pid]) is None, statement
        writer.commit()
    assert size_rows(env) == 0
    env.emit_many(2000, aggregates=10)
    assert size_rows(env) == 8


@pytest.mark.no_c
def test_two_outboxes_in_one_transaction_count_apart(env):
    env.run("migrate", "--schema", "other")
    with env.connect() as writer:
        writer.execute("""SELECT other.set_headers('{"a": "b"}')""")
        for statement in [ONE, MANY.replace("outbox.", "other."), ONE, MANY]:
            writer.execute(statement)
    for schema, expected in [("outbox", (22, 22, None)), ("other", (20, 20, {"a": "b"}))]:
        assert env.sql(f"SELECT count(*), size, headers FROM {schema}.event, {schema}._transaction_size(txid)"
                       " GROUP BY 2, 3") == [expected]


def test_a_size_outlasts_some_of_its_events_and_goes_with_the_last(env):
    env.emit_many(30, aggregates=3)
    env.drain()
    [txid] = sizes(env)
    storage.age(env, where="aggregate_id = '1'")
    assert prune(env)["events"] == 10
    env.sql("SELECT outbox.redact(event_id, 'test') FROM outbox.events WHERE aggregate_id = '2'")
    env.run("replay", "--aggregate-type", "order", "--aggregate-id", "3")
    env.drain()
    assert list(sizes(env)) == [txid] and set(sizes(env)[txid]) == {30}
    assert any("ce-generation" in message.headers for message in env.messages())
    storage.age(env)
    assert (prune(env)["events"], size_rows(env)) == (20, 0)


def test_servers_that_repeat_a_transaction_id_give_different_txids(lab):
    """As a server does that was restored, or to which the outbox moved."""
    original = lab.env(pg=lab.postgres(settings={"autovacuum": "off"}))
    restored = copies.by_base_backup(lab, original)
    both = [env.sql("SELECT txid_current(), outbox._own_txid()")[0] for env in (original, restored) for _ in range(20)]
    assert len({xact for xact, _ in both}) < 40 == len({txid for _, txid in both})


def test_the_bulk_append_numbers_in_the_order_given(env):
    given = uuid.uuid4()
    env.emit_many(40, aggregate_type="a")
    env.sql("SELECT outbox._store_events('{a,b,a,a,b}', '{1,1,2,1,1}', '{v,w,x,y,z}', '{1,2,3,4,NULL}', %s::uuid[])",
            [[None, given]])
    env.sql("SELECT outbox._store_events('{a}', '{}', '{v}', NULL)")
    env.emit("a", 1, "last")
    assert env.sql("SELECT aggregate_type, aggregate_id, seq, event_type, convert_from(payload, 'UTF8'), given_id"
                   " FROM outbox.event ORDER BY id OFFSET 40") == [
        ("a", "1", 41, "v", "1", False), ("b", "1", 1, "w", "2", True), ("a", "2", 1, "x", "3", False),
        ("a", "1", 42, "y", "4", False), ("b", "1", 2, "z", None, False), ("a", "1", 43, "last", "{}", False)]
    assert env.one("SELECT event_type FROM outbox.events WHERE event_id = %s", [given]) == "w"
    assert env.one("SELECT bool_and(later) FROM (SELECT created_at > lag(created_at) OVER"
                   " (PARTITION BY ref ORDER BY seq) FROM outbox.event) t (later)")
    env.drain()
    env.assert_delivered()


def test_a_captured_transaction_has_one_size_in_all_its_pieces(env):
    writer = env.connect()
    for txids in [[1, 2, 2, -3], [-3, -3], [-3, 4]]:
        writer.execute("SELECT outbox._store_events('{t}', %s::text[], '{e}', '{}', txids => %s::bigint[])",
                       [list(map(str, txids)), txids])
    writer.commit()
    env.drain()
    assert sizes(env) == {f"{1:016x}": [1], f"{2:016x}": [2, 2], "fffffffffffffffd": [4] * 4, f"{4:016x}": [1]}


@pytest.mark.no_c
def test_default_headers_last_for_the_transaction_and_lose_to_an_event_s_own(env):
    make_accounts(env, 2)
    env.sql("CREATE TABLE inbox (id uuid, aggregatetype text, aggregateid text, type text, payload json);"
            "SELECT outbox.adopt('inbox')")
    writer, defaults = env.connect(), {"tenant": "a", "n": "1"}
    writer.execute("""SELECT outbox.set_headers('{"tenant": "a", "n": 1}')""")
    for statement in [ONE, BULK, "UPDATE accounts SET balance = 7", "SELECT outbox.emit_bytes('o', 1, 'e', '')",
                      "INSERT INTO inbox VALUES (gen_random_uuid(), 'o', '1', 'e', '1')",
                      "INSERT INTO outbox.events (aggregate_type, aggregate_id, event_type) VALUES ('o', '1', 'e')",
                      SAVE, """SELECT outbox.set_headers('{"other": "b"}'::varchar)""", UNDO, ONE]:
        writer.execute(statement)
    for own in [{"Tenant": "b", "x": "y"}, {"tenant": None, "n": None}]:
        env.emit(headers=own, conn=writer)
    writer.commit()
    writer.execute(ONE)
    writer.execute("""SELECT outbox.set_headers('{"a": "b"}'), outbox.set_headers(NULL)""")
    writer.execute(ONE)
    writer.commit()
    assert [headers for headers, in env.sql("SELECT headers FROM outbox.event ORDER BY id")] == [
        *10 * [defaults], {"Tenant": "b", "x": "y", "n": "1"}, None, None, None]


@pytest.mark.no_c
def test_default_headers_follow_the_rules_for_headers(env):
    writer = env.connect(env.role("writer"))
    for statements in [["""SELECT outbox.set_headers('{"ce-txid": "1"}')"""], ["SELECT outbox.set_headers('[]')"],
                       ["""SET LOCAL outbox.headers = '{"Nats-Rollup": "all"}'""", ONE]]:
        with pytest.raises(psycopg.errors.InvalidParameterValue, match="headers"), writer.transaction():
            for statement in statements:
                writer.execute(statement)
    env.configure(max_event_bytes=2000)
    writer.execute("SELECT outbox.set_headers(jsonb_build_object('a', repeat('x', 2000)))")
    with pytest.raises(psycopg.errors.ProgramLimitExceeded):
        writer.execute(ONE)
