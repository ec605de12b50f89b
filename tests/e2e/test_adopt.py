"""outbox.adopt: an application's own outbox table."""

import json
import uuid

import psycopg
import pytest

pytestmark = pytest.mark.no_c


def adopt(env, payload="jsonb", id="uuid"):
    env.sql(f"CREATE TABLE outboxevent (id {id} PRIMARY KEY, aggregatetype varchar(255), aggregateid text,"
            f" type varchar(255), payload {payload}); SELECT outbox.adopt('outboxevent')")


def insert(env, *values, conn=None):
    env.sql("INSERT INTO outboxevent VALUES (%s, %s, %s, %s, %s)", values, conn)


def test_inserts_become_events_that_keep_their_id_with_no_grant_to_the_application(env):
    adopt(env)
    role = env.pg.create_role("app")
    env.sql(f"GRANT INSERT, DELETE ON outboxevent TO {role}")
    app = env.connect(role)
    ids = [str(uuid.uuid4()) for _ in range(3)]
    insert(env, ids[0], "order", "7", "placed", '{"total": 19.90}', conn=app)
    insert(env, ids[1], "order", "7", "paid", None, conn=app)
    app.execute("DELETE FROM outboxevent")
    app.commit()
    insert(env, ids[2], "order", "7", "lost", None, conn=app)
    app.rollback()
    env.drain()
    assert [(m.event_id, m.subject, m.number, m.data) for m in env.assert_delivered()] == [
        (ids[0], "outbox.order.placed", 1, b'{"total": 19.90}'), (ids[1], "outbox.order.paid", 2, b"")]
    assert env.one("SELECT outbox.untrack('outboxevent')")
    insert(env, ids[2], "order", "7", "unseen", None)
    assert env.states() == {"sent": 2}


def test_nothing_that_the_table_takes_fails_the_write(env):
    adopt(env, payload="text", id="text")
    id = str(uuid.uuid4())
    insert(env, "17", None, "a\nb" * 200, "a..b", "not JSON")
    insert(env, "18", "order", "1", "big", '"' + "x" * 2_000_000 + '"')
    for payload in ("1", "1", "2"):
        env.sql("DELETE FROM outboxevent")
        insert(env, id, "order", "2", "again", payload)
    odd, _, first, other = env.sql("SELECT event_id::text, aggregate_type, aggregate_id, event_type, content_type"
                                   " FROM outbox.event ORDER BY id")
    assert all(name.startswith("sha256:") for name in odd[1:4]) and odd[4] == "text/plain;charset=utf-8"
    assert first[0] == id and other[0] != id
    env.drain(code=1)
    assert env.states() == {"sent": 3, "parked": 1}


def test_a_bytea_payload_goes_out_as_it_is(env):
    adopt(env, payload="bytea")
    insert(env, uuid.uuid4(), "order", "1", "packed", b"\x00\xff")
    env.drain()
    [message] = env.messages()
    assert (message.data, message.header("ce-datacontenttype")) == (b"\x00\xff", "application/octet-stream")


def test_retyping_a_column_fails_no_write_on_a_connection_that_wrote_before(env):
    adopt(env, payload="text", id="text")
    for change in ["type TYPE text", "payload TYPE jsonb USING payload::jsonb", "id TYPE uuid USING id::uuid"]:
        insert(env, str(uuid.uuid4()), "order", "1", "placed", "[1]")
        env.sql(f"ALTER TABLE outboxevent ALTER {change}")
    insert(env, str(uuid.uuid4()), "order", "1", "placed", "[1]")
    assert env.sql("SELECT payload FROM outbox.events JOIN (SELECT id FROM outboxevent) o ON o.id = event_id") == (
        4 * [([1],)])


def test_columns_may_be_domains_over_domains(env):
    env.sql("""CREATE DOMAIN any_id AS uuid; CREATE DOMAIN own_id AS any_id;
               CREATE DOMAIN blob AS bytea; CREATE DOMAIN body AS blob""")
    adopt(env, payload="body", id="own_id")
    id = uuid.uuid4()
    insert(env, id, "order", "1", "placed", b"\x00")
    assert env.sql("SELECT event_id, payload FROM outbox.event") == [(id, b"\x00")]


def test_another_layout_is_refused_and_a_disabled_trigger_is_noticed(env):
    env.sql("CREATE TABLE other (id bigint PRIMARY KEY, aggregatetype text, type text, payload json)")
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="no column for aggregate_id"):
        env.sql("SELECT outbox.adopt('other')")
    adopt(env)
    env.sql("ALTER TABLE outboxevent DISABLE TRIGGER outbox_adopt")
    [problem] = env.one("SELECT outbox.tracking_problems()")
    assert "disabled" in problem["problem"]
    env.sql(problem["remedy"].removeprefix("Run "))
    assert env.one("SELECT outbox.tracking_problems()") == []


TRACE = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
ID = uuid.UUID("0b8f6c1e-5a7d-4c3b-9e21-7d4f0a6b8c55")
NAMES = "aggregate_type text, aggregate_id int, event_type text, payload jsonb"
# A table's columns, a mapping, the values before and after order, 7, placed and [1], and what the event then has.
LAYOUTS = [
    (f"id bigserial, {NAMES}", None, "DEFAULT,", "", None, {"ce-rowid": "1"}),
    (f"id serial, event_id uuid, {NAMES}", None, f"DEFAULT, '{ID}',", "", ID, None),
    (NAMES, None, "", "", None, None),
    (f"id bytea, {NAMES}", None, f"uuid_send('{ID}'),", "", ID, None),
    ('"Id" uuid, "AggregateType" text, "aggregateId" text, "Type" text, "Payload" json', None,
     f"'{ID}',", "", ID, None),
    (f"id uuid, {NAMES}, headers jsonb", {"event_id": None, "headers": None},
     f"'{ID}',", """, '{"a": 1}'""", None, None),
    ('ulid text, entity text, "it\'s ""id""" text, name text, body text, meta json, payload text',
     {"event_id": "ulid", "aggregate_type": "entity", "aggregate_id": 'it\'s "id"', "event_type": "name",
      "payload": "body", "headers": "meta"}, "'01ARZ3',", """, '{"a": 1, "b": {"c": 2}, "d": null}', 'other'""",
     None, {"ce-rowid": "01ARZ3", "a": "1", "b": '{"c": 2}'}),
    (f"{NAMES}, tracingspancontext varchar(256)", None, "",
     rf", E'#Tue Mar 05 10:00:00 UTC 2024\r\ntraceparent={TRACE}\r\ntracestate=a\\=b,c\\=d\\:e\r\n'",
     None, {"traceparent": TRACE, "tracestate": "a=b,c=d:e"}),
    (f"{NAMES}, headers text, trace_parent text, tracestate text", None, "",
     f""", '[{{"key": "a", "value": "b"}}]', '{TRACE}', NULL""", None, {"a": "b", "traceparent": TRACE}),
    (f"{NAMES}, trace_context text", None, "", f", '{TRACE}'", None, {"traceparent": TRACE}),
]


def test_the_tables_that_people_have_are_adopted_with_their_trace_context(env):
    for columns, mapping, before, after, event_id, headers in LAYOUTS:
        with env.connect() as db, db.transaction(force_rollback=True):
            db.execute(f"CREATE TABLE t ({columns})")
            db.execute("SELECT outbox.adopt('t', columns => %s)", [mapping and json.dumps(mapping)])
            db.execute("SELECT outbox.adopt('t')")  # as doctor advises; the mapping stands
            db.execute(f"INSERT INTO t VALUES ({before} 'order', '7', 'placed', '[1]' {after})")
            [(found_id, *event)] = db.execute(
                "SELECT event_id, aggregate_type, aggregate_id, event_type, payload, headers FROM outbox.events")
            assert (found_id == ID, event) == (event_id == ID, ["order", "7", "placed", [1], headers]), columns


def test_a_serial_id_that_comes_again_is_another_event(env):
    env.sql(f"CREATE TABLE t (id serial, {NAMES}); SELECT outbox.adopt('t')")
    for _ in range(2):
        env.sql("TRUNCATE t RESTART IDENTITY; INSERT INTO t VALUES (DEFAULT, 'order', 7, 'placed', '1')")
    env.drain()
    assert [(m.number, m.header("ce-rowid")) for m in env.assert_delivered()] == [(1, "1"), (2, "1")]


def test_a_header_that_breaks_the_rules_is_left_out_with_a_warning(env):
    env.sql(f"CREATE TABLE t ({NAMES}, headers text); SELECT outbox.adopt('t')")
    db, warnings = env.connect(), []
    db.add_notice_handler(lambda notice: warnings.append(notice.message_primary))
    db.execute("""SELECT outbox.set_headers('{"tenant": "a", "zone": "b"}')""")
    bad = {"a b": "secret", "Nats-Rollup": "secret", "line": "secret\n", "ce-id": "secret", "big": "secret" * 2000}
    for headers in [json.dumps({**bad, "Tenant": "own"}), "{secret", json.dumps({f"h{n:02}": n for n in range(65)})]:
        db.execute("INSERT INTO t VALUES ('order', 7, 'placed', '1', %s)", [headers])
    first, second, third = (row[0] for row in db.execute("SELECT headers FROM outbox.events ORDER BY aggregate_seq"))
    assert (first, second, len(third)) == ({"Tenant": "own", "zone": "b"}, {"tenant": "a", "zone": "b"}, 64)
    assert len(warnings) == 5 + 1 + 3 and "secret" not in "".join(warnings)


def test_a_bad_mapping_is_refused_by_its_cause(env):
    env.sql(f"CREATE DOMAIN lob AS oid; CREATE TABLE t ({NAMES}, body lob, packed bytea)")
    for mapping, cause in [("[]", "JSON object"), ('{"type": "x"}', "keys are among event_id"),
                           ('{"payload": "Body"}', 'no column "Body"'), ('{"headers": "ctid"}', "no column ctid"),
                           ('{"payload": null}', "no column for payload"), ('{"payload": "body"}', "large object"),
                           ('{"headers": "packed"}', "packed must be json")]:
        with pytest.raises(psycopg.errors.InvalidParameterValue, match=cause):
            env.sql("SELECT outbox.adopt('t', %s)", [mapping])
    assert env.one("SELECT count(*) FROM outbox.tracked") == 0


def test_the_number_of_a_large_object_is_never_sent_for_its_content(env):
    adopt(env, payload="text")
    insert(env, uuid.uuid4(), "order", "1", "counted", str(env.one("SELECT lo_from_bytea(0, 'unrelated')")))
    write = "INSERT INTO outboxevent VALUES (gen_random_uuid(), 'order', '1', 'placed', lo_from_bytea(0, '[1]'))"
    for change in ["SELECT", "ALTER TABLE outboxevent ALTER payload TYPE oid USING NULL"]:
        env.sql(change)
        with pytest.raises(psycopg.errors.InvalidParameterValue, match="large object"):
            env.sql(write)
    assert env.states() == {"pending": 1}


def test_a_mapped_column_that_is_gone_fails_the_insert_even_if_a_function_has_its_name(env):
    env.sql(f"""CREATE TABLE t ({NAMES}, to_json text); SELECT outbox.adopt('t', '{{"payload": "to_json"}}');
                ALTER TABLE t DROP to_json""")
    with pytest.raises(psycopg.errors.UndefinedColumn, match="to_json"):
        env.sql("INSERT INTO t VALUES ('order', 7, 'placed', '1')")
