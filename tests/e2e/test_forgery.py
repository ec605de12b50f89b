"""Nobody records what did not happen, reads past a guard, or moves another's positions."""

import json

import pytest
from psycopg.errors import InsufficientPrivilege, InvalidParameterValue

from support.tables import changes, make_accounts

pytestmark = pytest.mark.no_c

WAYS_IN = ["SELECT outbox.emit('{0}', 1, '{1}', '1')",
           "SELECT outbox.emit_bytes('{0}', 1, '{1}', 'x')",
           "SELECT outbox._append('{0}', '1', '{1}', '1', NULL, NULL, NULL, NULL, NULL)",
           "INSERT INTO outbox.events (aggregate_type, aggregate_id, event_type) VALUES ('{0}', '1', '{1}')",
           "INSERT INTO legacy VALUES (gen_random_uuid(), '{0}', '1', '{1}', '1')"]
LEGACY = ("CREATE TABLE legacy (id uuid PRIMARY KEY, aggregatetype text, aggregateid text, type text, payload jsonb);"
          "SELECT outbox.adopt('legacy')")


def session(env, role):
    return env.connect(role, autocommit=True)


@pytest.mark.parametrize("way", WAYS_IN, ids=["emit", "emit_bytes", "append", "view", "adopted"])
def test_a_writer_cannot_pass_for_a_table_or_a_marker(env, way):
    make_accounts(env, 1)
    role = env.role("writer")
    env.sql(f"{LEGACY}; GRANT INSERT ON legacy TO {role}; ALTER TABLE accounts RENAME TO renamed")
    writer = session(env, role)
    for names in [("public.accounts", "updated"), ("order", "outbox.redacted"), ("order", "outbox.skipped")]:
        with pytest.raises(InvalidParameterValue, match="_type cannot be"):
            writer.execute(way.format(*names))
    for names in [("com.shop.Order", "updated"), ("order", "outbox.emptied"), ("public.legacy", "updated")]:
        writer.execute(way.format(*names))
    assert env.states() == {"pending": 3}


@pytest.mark.parametrize("claim", ["order", "shop.other", "shop.gone"])
def test_a_trigger_records_only_under_its_own_table_s_type(env, claim):
    role = env.role("operator")
    env.sql(f"""CREATE SCHEMA shop AUTHORIZATION {role}; CREATE TABLE shop.other (id int PRIMARY KEY);
                SELECT outbox.track('shop.other'); ALTER TABLE shop.other RENAME TO moved""")
    owner = session(env, role)
    owner.execute("""CREATE TABLE shop.mine (id int PRIMARY KEY); SELECT outbox.track('shop.mine');
                     CREATE TABLE shop.other (id int PRIMARY KEY)""")
    for table in ("shop.mine", "shop.other"):
        owner.execute(f"CREATE OR REPLACE TRIGGER outbox_track AFTER INSERT ON {table} FOR EACH ROW"
                      f" EXECUTE FUNCTION outbox._capture_change('{claim}', '{{id}}')")
        with pytest.raises(InsufficientPrivilege, match="claims"):
            owner.execute(f"INSERT INTO {table} VALUES (1)")
    assert env.states() == {}
    env.sql("TRUNCATE outbox.tracked")
    owner.execute("INSERT INTO shop.mine VALUES (1)")
    assert env.sql("SELECT aggregate_type FROM outbox.events") == [("shop.mine",)]


def test_the_private_halves_of_backfill_and_repair_serve_only_those(env):
    make_accounts(env, 2)
    role = env.role("operator")
    env.sql(f"GRANT SELECT, UPDATE ON accounts TO {role}; CREATE SCHEMA myoutbox AUTHORIZATION {role}")
    operator = session(env, role)
    call = "outbox._store_rows('accounts', false, '{1}', '{0}')"
    frame = "PL/pgSQL function outbox._repair_row(regclass,text[]) line 1 at assignment"
    body = f"$$ DECLARE x text; BEGIN x := {call}; END $$"
    for statement in [
            f"SELECT {call}", f"DO {body}", f"DO $$ BEGIN PERFORM /*\n{frame}\n*/ {call}; END $$",
            f"CREATE FUNCTION myoutbox._repair_row() RETURNS void LANGUAGE plpgsql AS {body};"
            "SELECT myoutbox._repair_row()",
            "SELECT outbox._backfill_open('accounts', true, NULL, NULL)"]:
        with pytest.raises(InsufficientPrivilege, match="private"):
            operator.execute(statement)
    assert changes(env) == []
    env.run("backfill", "accounts", database_url=env.url(role))
    operator.execute("SELECT outbox._repair_row('accounts', '{1}')")
    assert [change.after["balance"] for change in changes(env)] == [100] * 3


def test_state_at_needs_what_reading_the_table_needs(env):
    make_accounts(env, 1)
    env.sql("UPDATE accounts SET balance = 40")
    role = env.role("operator")
    reader, question = session(env, role), "SELECT outbox.state_at('accounts', 1, now())"
    for setup in ["SELECT", f"GRANT SELECT (id) ON accounts TO {role}",
                  f"GRANT SELECT ON accounts TO {role}; ALTER TABLE accounts ENABLE ROW LEVEL SECURITY"]:
        env.sql(setup)
        for statement in (question, "SELECT outbox._recorded_state('accounts', '1', now())"):
            with pytest.raises(InsufficientPrivilege):
                reader.execute(statement)
    env.sql("ALTER TABLE accounts DISABLE ROW LEVEL SECURITY")
    assert env.one(question, conn=reader) == {"id": 1, "balance": 40}


@pytest.fixture
def headers(env):
    env.emit_many(4, aggregates=2)
    env.drain()
    return [json.dumps(message.headers) for message in sorted(env.messages(), key=lambda m: (m.number, m.aggregate))]


def accept(env, conn, headers, name="billing"):
    return env.one("SELECT outbox.accept(%s, %s::jsonb)", [name, headers], conn)


def test_a_consumer_name_is_its_role_s(env, headers):
    billing, other = env.role("consumer"), env.role("consumer")
    assert accept(env, session(env, billing), headers[0]) == "apply"
    env.sql(f"ALTER ROLE {billing} RENAME TO {billing}_renamed")
    intruder = session(env, other)
    for statement, arguments in [("SELECT outbox.forget('billing')", None),
                                 ("SELECT outbox.accept('billing', %s::jsonb)", [headers[1]]),
                                 ("SELECT outbox.seek('billing', %s::jsonb)", [headers[3]]),
                                 ("SELECT outbox.seek('billing', 's', 't', '1', 9, 1)", None)]:
        with pytest.raises(InsufficientPrivilege, match=f"belongs to role {billing}_renamed"):
            intruder.execute(statement, arguments)
    assert accept(env, intruder, headers[0], "its own") == "apply"
    member = session(env, env.pg.create_role(options=f"IN ROLE {billing}_renamed"))
    assert [accept(env, conn, headers[0]) for conn in (member, None)] == ["duplicate"] * 2

    env.sql("SELECT outbox.revoke_access(%s, 'consumer')", [f"{billing}_renamed"])
    assert accept(env, intruder, headers[2]) == "apply"
    env.sql("SELECT outbox.grant_access(%s, 'consumer')", [f"{billing}_renamed"])
    with pytest.raises(InsufficientPrivilege, match=other):
        accept(env, member, headers[0])
    assert env.one("SELECT outbox.forget('billing')", conn=intruder) == 1
    assert accept(env, member, headers[0]) == "apply"


def test_first_uses_of_a_name_do_not_wait_for_each_other(env, headers):
    group = env.role("consumer")
    workers = [env.connect(env.pg.create_role(options=f"IN ROLE {group}"), options="-c lock_timeout=5s")
               for _ in range(2)]
    for each in (headers[:2], headers[2:]):
        assert [accept(env, *pair) for pair in zip(workers, each)] == ["apply"] * 2
        for worker in workers:
            worker.commit()
        workers.reverse()
