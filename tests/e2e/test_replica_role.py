"""Under session_replication_role = replica, each way in gives an event or an error, and no change is recorded twice."""

import psycopg
import pytest

import upgrade
from e2e.test_forgery import LEGACY
from support import wait_until
from support.tables import changes, fold, live_rows, make_accounts

pytestmark = pytest.mark.no_c

REPLICA = {"options": "-c session_replication_role=replica", "autocommit": True}
ADOPTED_ROW = "INSERT INTO legacy VALUES (gen_random_uuid(), 'old', '1', 'moved', '{}')"


def problems(env):
    return [each["problem"] for each in env.one("SELECT outbox.tracking_problems()")]


def test_the_view_refuses_inserts_and_can_still_be_read(env):
    replica = env.connect(**REPLICA)
    env.emit(conn=replica)
    names = "outbox.events (aggregate_type, aggregate_id, event_type)"
    for statement in (f"INSERT INTO {names} VALUES ('o', '1', 'e')",
                      f"INSERT INTO outbox.events VALUES (NULL, 'o', '1', NULL, 'e'{', NULL' * 11})"):
        with pytest.raises(psycopg.errors.CheckViolation, match="replica, call outbox.emit"):
            replica.execute(statement)

    def copy_in(connection):
        with connection.cursor().copy(f"COPY {names} FROM STDIN") as copy:
            copy.write_row(("o", "1", "e"))

    with pytest.raises(psycopg.errors.CheckViolation):
        copy_in(replica)
    copy_in(env.connect(autocommit=True))
    assert len(env.sql("SELECT * FROM outbox.events", conn=replica)) == 2


def test_tracked_and_adopted_tables_emit(env):
    env.sql(f"""{LEGACY}; CREATE TABLE t (id int PRIMARY KEY) PARTITION BY LIST (id);
                CREATE TABLE early PARTITION OF t FOR VALUES IN (1); SELECT outbox.track('t');
                CREATE TABLE late PARTITION OF t DEFAULT""")
    replica = env.connect(**REPLICA)
    replica.execute(f"INSERT INTO t VALUES (1), (2); DELETE FROM t WHERE id = 1; {ADOPTED_ROW}")
    assert sorted(env.sql("SELECT event_type FROM outbox.events")) == [
        ("deleted",), ("inserted",), ("inserted",), ("moved",)]
    with pytest.raises(psycopg.errors.FeatureNotSupported):
        replica.execute("TRUNCATE early")
    env.sql("SELECT outbox.track('t'); ALTER TABLE legacy DISABLE TRIGGER ALL; ALTER TABLE legacy ENABLE TRIGGER ALL")
    assert problems(env) == ["trigger outbox_adopt on public.legacy is off under session_replication_role = replica"]
    env.sql("SELECT outbox.adopt('legacy')")
    assert problems(env) == []


def test_an_upgrade_enables_the_triggers_that_it_may_and_names_the_others(lab):
    env, _ = upgrade.load(lab, "0.1.0")
    env.sql("ALTER TABLE legacy OWNER TO app")
    assert "SELECT outbox.adopt('public.legacy')" in env.run("migrate").stderr
    assert len(problems(env)) == 1
    env.connect(**REPLICA).execute("INSERT INTO account VALUES (77, 1)")
    assert env.one("SELECT event_type FROM outbox.history('public.account', 77)") == "inserted"


@pytest.mark.parametrize("with_outbox", [False, True], ids=["tables alone", "outbox too"])
def test_a_subscriber_has_each_change_once(lab, with_outbox):
    pg = lab.postgres(settings={"wal_level": "logical", "wal_retrieve_retry_interval": "100ms",
                                "max_replication_slots": 20, "max_logical_replication_workers": 4})
    source = lab.env(pg=pg)
    target = lab.env(pg=pg, nats=source.nats)
    for env in (source, target):
        make_accounts(env, 0)
        env.sql(LEGACY)
    source.sql(f"INSERT INTO accounts VALUES (1, 100), (2, 100); {ADOPTED_ROW}")
    source.sql("CREATE PUBLICATION p FOR TABLE accounts, legacy" + ", outbox.event" * with_outbox)
    source.sql("SELECT pg_create_logical_replication_slot('s', 'pgoutput')")
    target.sql(f"CREATE SUBSCRIPTION s CONNECTION '{source.url()}' PUBLICATION p WITH (create_slot = false)")
    wait_until(lambda: target.one("SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel"), "the first copy")
    source.sql(f"{ADOPTED_ROW}; UPDATE accounts SET balance = 40 WHERE id = 1; DELETE FROM accounts WHERE id = 2")
    wait_until(lambda: live_rows(target) == live_rows(source), "the changes")
    assert target.one("SELECT count(*) FROM outbox.event") == 6
    assert fold(changes(target, "aggregate_type = 'public.accounts'")) == live_rows(target)
