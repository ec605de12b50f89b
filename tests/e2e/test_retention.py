"""What pruning deletes, what it keeps, and what it must leave true."""

import random
import threading

import psycopg
import pytest

from support import stays_true, storage, wait_until
from support.history import kept, prune, retention_status
from support.storage import age, load_expired, mark_sent, park, requeue


def expired(env, count, aggregate_id="A", by="8 days"):
    ids = [env.emit("order", aggregate_id) for _ in range(count)]
    where = f"event_id = ANY ('{{{','.join(ids)}}}')"
    mark_sent(env, where)
    age(env, by, where)
    return ids


def test_only_expired_events_go_and_their_receipts_with_them(env):
    expired(env, 3)
    expired(env, 2, by="6 days")
    newest = env.one("SELECT created_at FROM outbox.event WHERE seq = 3")
    assert "Would prune 3 events with 6 bytes" in env.run("prune", "--dry-run").stdout
    result = prune(env, database_url=env.url(env.role("operator")))
    assert (result["events"], result["payload_bytes"], result["holder"]) == (3, 6, None)
    assert kept(env) == {"A": [4, 5]}
    assert storage.receipts(env) == 2
    assert env.one("SELECT through FROM outbox.pruned") == newest
    assert retention_status(env)["pruned_through"] == result["newest_created_at"] == env.one(
        "SELECT outbox._audit_time(%s)", [newest])
    assert "Nothing to prune (retention is 7d)" in env.run("prune").stdout

    env.configure(retention="forever")
    age(env, "1000 days")
    assert prune(env)["events"] == 0


def test_unsent_events_and_all_after_them_stay_until_they_are_settled(env):
    expired(env, 1, "pending")
    env.emit("order", "pending")
    parked = env.emit("order", "parked")
    park(env, parked)
    requeue(env, expired(env, 3, "resent")[1])
    env.sql("SELECT outbox.skip(%s, 'test', false)", [env.emit("order", "skipped")])
    age(env)
    assert prune(env)["events"] == 3
    assert kept(env) == {"pending": [2], "parked": [1], "resent": [2, 3]}
    assert env.state(parked) == "parked"

    mark_sent(env)
    assert prune(env)["events"] == 0, "what was only just sent may still have to be mended"
    age(env, "11 minutes")
    assert (prune(env)["events"], kept(env)) == (2, {"pending": [2], "parked": [1]}), "a first delivery gets retention"
    age(env, "7 days")
    assert prune(env)["events"] == 2
    assert env.one("SELECT count(*) FROM outbox.prune_leftover") <= 1


def test_numbering_goes_on_after_everything_is_pruned(env):
    env.emit_many(100)  # in one transaction, so that the counter stops counting
    expired(env, 2, "B")
    mark_sent(env)
    age(env)
    counters = env.sql("SELECT xmin::text, xmax::text, * FROM outbox.counter ORDER BY ref")
    assert prune(env)["events"] == 102
    assert env.sql("SELECT xmin::text, xmax::text, * FROM outbox.counter ORDER BY ref") == counters
    env.emit("order", 1)
    env.emit("order", "B")
    assert kept(env) == {"1": [101], "B": [3]}


def test_an_open_writer_neither_waits_nor_is_forgotten(env):
    expired(env, 2)
    writer = env.connect()
    late = env.emit("order", "A", conn=writer)
    expired(env, 2, "B")
    assert prune(env)["events"] == 4
    assert prune(env)["events"] == 0
    writer.commit()
    mark_sent(env)
    age(env)
    assert env.state(late) == "sent"
    assert prune(env)["events"] == 1


def test_a_resend_that_is_being_queued_keeps_its_event_and_those_after(env):
    ids = expired(env, 4)
    replay = env.connect()
    requeue(env, ids[1], conn=replay)
    assert env.run("prune", "--json").json()["events"] == 1
    replay.rollback()
    assert kept(env) == {"A": [2, 3, 4]}
    assert prune(env)["events"] == 3


def test_racing_resends_never_lose_their_events(env):
    load_expired(env, "order", 30000, 3000, sent=True)
    done = threading.Event()

    def resend(conn):
        while not done.is_set():
            conn.execute("SELECT outbox._requeue(ARRAY[outbox._prune_start() + %s], false)", [random.randint(1, 600)])

    threads = [threading.Thread(target=resend, args=[env.connect(autocommit=True)]) for _ in range(2)]
    for thread in threads:
        thread.start()
    try:
        assert env.run("prune", "--json").json()["events"] > 0
    finally:
        done.set()
        for thread in threads:
            thread.join()
    assert storage.queued(env) > 0
    assert env.sql("SELECT event FROM outbox._queued EXCEPT SELECT id FROM outbox.event") == []
    assert all(numbers == list(range(numbers[0], 11)) for numbers in kept(env).values())


def test_a_stream_that_lost_data_is_left_alone(env):
    env.sql("SELECT outbox.route('invoice', 'BILLING')")
    env.emit("invoice", "other stream")
    mark_sent(env, stream=2)
    age(env)
    expired(env, 3)
    assert env.one("SELECT outbox._declare_loss(1::smallint, 0, 3)") == "halted"
    assert prune(env)["events"] == 1
    env.sql("SELECT outbox.resolve_loss('OUTBOX', false)")
    assert prune(env)["events"] == 0
    while env.one("SELECT outbox._mend_loss(1::smallint)"):
        pass
    assert prune(env)["events"] == 3


def test_events_from_the_future_do_not_stop_pruning(env):
    env.emit_many(600, aggregates=600)
    mark_sent(env)
    age(env, "-1 year")
    expired(env, 2)
    assert prune(env)["events"] == 2


def test_large_events_go_a_few_at_a_time(env):
    env.emit_many(12, padding=900000)
    mark_sent(env)
    age(env)
    step = env.one("SELECT outbox._prune_step((SELECT revision FROM outbox.instance), '{}', NULL)")
    assert step["pruned"]["events"] == 3
    assert prune(env)["events"] == 9


def test_a_step_that_catches_up_ends_the_round(env):
    """Under steady load one more event has always expired by the next step, so no step would find nothing."""
    load_expired(env, "order", 600, 6, sent=True)
    env.emit()
    steps = [env.one("SELECT outbox._prune_step((SELECT revision FROM outbox.instance), '{}', NULL)") for _ in range(2)]
    assert [(step["state"], step["pruned"]["events"]) for step in steps] == [("more", 500), ("done", 100)]


def test_prune_plans_again_when_a_setting_changes_under_it(env):
    expired(env, 2)
    expired(env, 1, by="2 days")
    with env.connect() as holder:
        holder.execute("SELECT outbox.hold('recent')")
        pruning = env.spawn("prune")
        wait_until(lambda: env.one("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"
                                   " AND query LIKE '%SELECT outbox._prune_step%'"), "prune to wait for the hold")
        env.configure(retention="1d")
    assert pruning.wait() == 0
    assert "Pruned 3 events" in pruning.stdout()


def test_a_hold_keeps_events_until_it_moves_or_ends(env):
    for days in (12, 10, 8):
        expired(env, 1, by=f"{days} days")
    operator = env.connect(env.role("operator"), autocommit=True)
    operator.execute("SELECT outbox.hold('idle'), outbox.hold('etl', now() - interval '11 days')")
    result = prune(env)
    assert (result["events"], result["holder"]["kind"], result["holder"]["name"]) == (1, "hold", "etl")
    assert result["holder"]["age_seconds"] >= 11 * 86400
    assert "Held back by hold etl" in env.run("prune").stdout

    operator.execute("SELECT outbox.hold('etl', now() - interval '9 days')")
    assert prune(env)["events"] == 1
    assert [env.one("SELECT outbox.release('etl')", conn=operator) for _ in range(2)] == [True, False]
    assert prune(env)["events"] == 1
    status = retention_status(env)
    assert (status["holder"], status["capped"], [h["name"] for h in status["holds"]]) == (None, False, ["idle"])
    assert env.sql("SELECT action FROM outbox.journal WHERE detail ->> 'name' = 'etl' ORDER BY id") == [
        ("hold",), ("release",)]

    warnings = []
    operator.add_notice_handler(lambda notice: warnings.append(notice.message_primary))
    operator.execute("SELECT outbox.hold('late', now() - interval '20 days')")
    assert "pruned already" in warnings[0]
    for arguments in ("'', now()", "'x', NULL", "'x', 'infinity'"):
        with pytest.raises(psycopg.errors.InvalidParameterValue):
            operator.execute(f"SELECT outbox.hold({arguments})")


def test_an_uncommitted_hold_already_counts(env):
    expired(env, 3)
    holder = env.connect()
    holder.execute("SELECT outbox.hold('all', '-infinity')")
    pruning = env.spawn("prune")
    stays_true(lambda: pruning.running, "prune to wait", 0.5)
    holder.commit()
    assert pruning.wait() == 0
    assert kept(env) == {"A": [1, 2, 3]}


def test_retention_max_overrides_a_hold_loudly(env):
    env.sql("SELECT outbox.hold('dead', now() - interval '50 days')")
    assert not retention_status(env)["capped"]
    expired(env, 2, by="40 days")
    expired(env, 1, by="20 days")
    env.configure(retention_max="forever")
    assert prune(env)["events"] == 0
    env.configure(retention_max="30d")
    assert prune(env)["capped_events"] == 2
    assert kept(env) == {"A": [3]}
    assert "hold dead still wanted" in env.run("prune").stderr
    assert retention_status(env)["capped"]

    env.configure(retention="25d", retention_max="1d")
    assert prune(env)["events"] == 0, "the cap never cuts into retention itself"
    env.configure(retention="7d")
    assert prune(env)["events"] == 1
    assert env.sql("SELECT detail FROM outbox.journal WHERE action = 'retention_capped'") == [
        ({"kind": "hold", "name": "dead"},)]
    env.sql("SELECT outbox.hold('dead')")
    assert not retention_status(env)["capped"]


def test_the_journal_keeps_its_newest_entries(env):
    env.sql("DELETE FROM outbox.journal")
    env.configure(source="/renamed")
    env.sql("INSERT INTO outbox.journal (at, action, detail) SELECT now() - interval '8 days' * (n <= 3000)::integer,"
            " 'retry', '{}' FROM generate_series(1, 104000) n")
    prune(env)
    assert env.one("SELECT count(*) FROM outbox.journal") == 101001
    env.configure(retention="0")
    prune(env)
    assert env.one("SELECT count(*) FROM outbox.journal") == 100001
    assert env.one("SELECT detail ->> 'name' FROM outbox.journal ORDER BY id LIMIT 1") == "source", "verify needs it"


def test_pruning_agrees_with_a_model(env):
    """Random blockers across many steps, taken away a few at a time."""
    dice = random.Random(7)
    load_expired(env, "order", 4000, 40, sent=True)
    events = env.sql("SELECT aggregate_id, seq, event_id::text FROM outbox.event")
    blockers = dice.sample(sorted(events), 60)
    for _, _, event_id in blockers:
        requeue(env, event_id)
    while True:
        prune(env)
        first = {}
        for name, number, _ in blockers:
            first[name] = min(number, first.get(name, number))
        assert kept(env) == {name: list(range(number, 101)) for name, number in first.items()}
        if not blockers:
            break
        freed, blockers = "event_id = ANY ('{%s}')" % ",".join(b[2] for b in blockers[:20]), blockers[20:]
        mark_sent(env, freed)
        age(env, "1 hour", freed)
    assert storage.receipts(env) == 0


@pytest.mark.slow
def test_clean_up_does_not_hurt(lab):
    """Pages touched stand for time, so that a busy machine cannot fail this. tests/bench/prune.py takes a million."""
    env = lab.env(pg=lab.postgres(settings={"autovacuum": "off"}))
    load_expired(env, "stuck", 40000, 20, sent=False)
    for (event_id,) in env.sql("SELECT event_id FROM outbox.event WHERE seq = 1 AND ref % 2 = 0"):
        park(env, event_id)
    load_expired(env, "order", 80000, 1000, sent=True)
    env.connect().execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT FROM outbox.instance")
    publisher = env.role("publisher")
    env.sql(f"ALTER ROLE {publisher} SET statement_timeout = '1s'")

    def pages(call):
        """Twice, since a session's first call also reads the catalogs."""
        for _ in range(2):
            plan = env.one(f"EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) SELECT outbox.{call}")[0]["Plan"]
        return plan["Shared Hit Blocks"] + plan["Shared Read Blocks"]

    assert env.run("prune", "--json", database_url=env.url(publisher)).json()["events"] == 80000
    assert env.sql("SELECT aggregate_type, count(*) FROM outbox.event GROUP BY 1") == [("stuck", 40000)]
    revision = env.one("SELECT revision FROM outbox.instance")
    assert pages(f"_prune_step({revision}, '{{}}', NULL)") < 50
    assert pages(f"_prune_step({revision}, '{{}}', 0)") < 5000
    assert pages("retention_status()") < 50
    assert env.one("SELECT aggregate_seq FROM outbox.events WHERE event_id = %s", [env.emit("order", 1)]) == 81


def test_publishers_prune_on_their_own_and_only_counters_grow(env):
    env.configure(retention="200ms")
    url = env.url(env.role("publisher"))
    publishers = [env.start(database_url=url), env.start(database_url=url)]
    for batch in range(5):
        env.emit_many(600, aggregates=600, aggregate_type=f"type{batch}")
    env.wait_messages(3000)
    wait_until(lambda: not kept(env), "all events to be pruned")
    tables = [name for (name,) in env.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'outbox'")]
    sizes = {name: env.one(f"SELECT count(*) FROM outbox.{name}") for name in tables}
    assert {name: size for name, size in sizes.items() if size > 50} == {"counter": 3000}

    # Neither pruned receipts nor messages that the database no longer knows may look like damage.
    for publisher in publishers:
        assert not publisher.logs("prun", "warn") + publisher.logs("prun", "error")
        publisher.kill()
    env.emit("type0", 1)
    env.drain()
    assert [(m.number, m.headers["ce-epoch"]) for m in env.messages(start=3001)] == [(2, "1")]
