"""`outboxd status` and outbox.status()."""

import re

import psycopg
import pytest

from support import storage, wait_until


def status(env, **options):
    return env.one("SELECT outbox.status()", **options)


def event_blocks_read(env):
    """The status, and how many times reading it fetched a block of the events."""
    with env.connect() as conn:
        before = storage.event_blocks_fetched(env, conn)
        return status(env, conn=conn), storage.event_blocks_fetched(env, conn) - before


def test_an_empty_outbox(env):
    shown = env.run("status", "--json").json()
    assert shown["backlog"] == {"events": 0, "resends": 0, "estimated": False, "oldest_created_at": None,
                                "oldest_age_seconds": 0}
    assert (shown["epoch"], shown["publishers"], shown["verify"]) == (1, [], None)
    assert shown["lanes"] == [{"lane": n, "holder": None, "backlog": 0} for n in range(16)]
    text = env.run("status").stdout
    assert re.search(r"^Backlog +0 events$", text, re.M) and "none is running" in text


def test_a_small_backlog_is_exact_however_far_apart_its_positions(env):
    first = env.emit()
    env.sql("SELECT setval('outbox.position', 5000000000)")
    env.emit_many(1233, aggregates=50)
    env.sql("UPDATE outbox.event SET created_at = now() - interval '1 hour' WHERE event_id = %s", [first])
    env.sql("SET timezone = 'Asia/Kolkata'")
    shown = status(env)
    assert (shown["backlog"]["events"], shown["backlog"]["estimated"]) == (1234, False)
    assert 3600 <= shown["backlog"]["oldest_age_seconds"] < 3900
    assert shown["backlog"]["oldest_created_at"].endswith("Z")
    assert ({lane["lane"]: lane["backlog"] for lane in shown["lanes"] if lane["backlog"]}
            == storage.queued_by_lane(env))
    assert "1,234 events; the oldest has waited 1" in env.run("status").stdout


def test_a_resend_counts_in_the_backlog_but_not_in_its_age(env):
    env.emit_many(3)
    env.drain()
    env.sql("SELECT outbox._requeue(array_agg(id), false) FROM outbox.event")
    backlog = status(env)["backlog"]
    assert (backlog["events"], backlog["resends"], backlog["oldest_created_at"]) == (3, 3, None)


@pytest.mark.slow
def test_work_is_bounded_for_a_large_backlog_and_under_an_old_snapshot(env):
    storage.load_backlog(env, 400_000)
    everything = storage.event_blocks(env)
    shown, blocks = event_blocks_read(env)
    assert shown["backlog"]["estimated"] and blocks < everything / 5
    assert shown["backlog"]["events"] == pytest.approx(400_000, rel=0.25)
    assert shown["backlog"]["oldest_age_seconds"] == pytest.approx(400_000, rel=0.05)
    assert re.search(r"Backlog +about .*estimated from a sample", env.run("status").stdout)

    holder = env.connect()
    env.sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1", conn=holder)
    storage.mark_sent(env, "id BETWEEN 2 AND 399990")
    storage.park_queued(env, "event = 1")
    shown, blocks = event_blocks_read(env)
    assert blocks < everything * 0.7
    assert shown["backlog"]["estimated"] and 10 <= shown["backlog"]["events"] < 100
    assert shown["backlog"]["oldest_age_seconds"] >= 399_999, "a sample must not hide the parked event"


def test_parked_events_come_with_reasons_and_stay_text(env):
    env.js.create_stream(max_msg_size=2000)
    name = "<b>\u202eevil"
    parked = env.emit("order", name, "placed", {"secret_field": "x" * 3000})
    env.emit("order", name)
    env.drain(code=1)
    shown = env.run("status", "--json", database_url=env.url(env.role("operator"))).json()
    [event] = shown["parked"]["events"]
    assert (event["event_id"], event["aggregate_id"], event["aggregate_seq"]) == (parked, name, 1)
    assert (shown["parked"]["count"], shown["backlog"]["events"]) == (1, 2)
    assert event["last_error"] == env.one("SELECT last_error FROM outbox.parked")

    storage.set_last_errors(env, "cleared\x1b[2J\nBacklog")
    text = env.run("status").stdout
    assert parked in text and "outboxd retry" in text and "outboxd skip" in text
    assert r"cleared\x1b[2J\x0aBacklog" in text and "\u202e" not in text and "secret_field" not in text
    env.run("skip", parked, "--reason", "test")
    assert status(env)["parked"] == {"count": 0, "estimated": False, "events": []}


def test_many_parked_events_are_counted_but_few_listed(env):
    storage.load_backlog(env, 3000)
    storage.park_queued(env)
    parked = env.run("status", "--json", "--limit", "2").json()["parked"]
    assert (parked["count"], parked["estimated"]) == (3000, False)
    assert [event["aggregate_id"] for event in parked["events"]] == ["1", "2"]
    assert "and more" in env.run("status").stdout
    assert "1000" in env.run("status", "--limit", "1001", code=2).stderr


def test_waiting_aggregates_and_failing_streams_have_reasons(lab):
    env = lab.env(nats=lab.nats(login={"user": "admin", "password": "a"}, config="""authorization { users: [
        {user: admin, password: a}, {user: app, password: b, permissions: {publish: {deny: "outbox.secret.>"}}}]}"""))
    env.js.create_stream("GONE", ["gone.>"])
    env.sql("SELECT outbox.route('lost', 'GONE', 'gone.{event_type}')")
    env.js.delete_stream("GONE")
    denied = env.emit("secret")
    env.emit("lost")
    env.start("--nats-user", "app", "--nats-password", "b")
    [waiting] = wait_until(lambda: [each for each in status(env)["waiting"]["aggregates"]
                                    if each["event_id"] == denied and "outbox.secret" in each["last_error"]])
    assert waiting["stream"] == "OUTBOX"
    [gone] = wait_until(lambda: [each for each in status(env)["streams"] if each["last_error"]], "a stream's error")
    assert gone["name"] == "GONE"
    text = env.run("status").stdout
    assert "GONE: failing" in text and gone["last_error"] in text and denied in text

    env.sql("SELECT outbox.route('lost', NULL)")
    assert [each["last_error"] for each in status(env)["streams"] if each["name"] == "GONE"] == [None]
    assert "GONE: ok (no longer in use)" in env.run("status").stdout


def test_lanes_belong_only_to_live_publishers(env):
    publishers = [env.start("--lease", "3s") for _ in range(2)]
    wait_until(lambda: [len(each["lanes"]) for each in status(env)["publishers"]] == [8, 8], "an even share")
    shown = status(env)
    for each in shown["publishers"]:
        assert [lane["lane"] for lane in shown["lanes"] if lane["holder"] == each["id"]] == each["lanes"]
    assert re.search(r"^Publishers .*: lanes \d", env.run("status").stdout, re.M)
    for publisher in publishers:
        publisher.kill()
    wait_until(lambda: status(env)["publishers"] == [], "the leases to run out")
    assert {lane["holder"] for lane in status(env)["lanes"]} == {None}


def test_holds_and_checks_are_shown(env):
    env.configure(retention="1h")
    env.sql("SELECT outbox.hold('audit', now() - interval '2 days')")
    env.sql("INSERT INTO outbox.verify_result (finished_at, ok, findings, unchecked, verified)"
            " VALUES (now(), false, 3, 1, 9)")
    text = env.run("status").stdout
    assert "hold audit keeps the last 2d" in text and re.search("Verify +FAILED .* 3 findings, 1 unchecked", text)


def test_a_halted_stream_a_replay_and_tracked_tables_are_shown(env):
    env.emit_many(3)
    env.drain()
    env.configure(resend_window="0")
    env.sql("SELECT outbox.replay(since => '-infinity'), outbox._declare_loss(1::smallint, 0, 2)")
    env.sql("CREATE TABLE account (id integer PRIMARY KEY); SELECT outbox.track('account');"
            " SELECT outbox._record_reconcile('account', 'the copy', 1, 0); ALTER TABLE account DISABLE TRIGGER USER")
    text = env.run("status").stdout
    for pattern in (r"Streams +OUTBOX: halted\n +it lost messages from sequence 2 on; .*--repair or --accept-loss",
                    "Replay +1 is unfinished: 0 of 3 events are done$",
                    "Reconcile +public.account against the copy FAILED .* ago: 1 difference$",
                    "Tracking +public.account: .*disabled"):
        assert re.search(pattern, text, re.M), text


def test_only_operators_and_publishers_may_look(env):
    assert status(env, conn=env.connect(env.role("publisher")))["epoch"] == 1
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        status(env, conn=env.connect(env.role("writer")))


def test_the_function_works_on_a_standby(lab):
    env = lab.env(pg=lab.postgres())
    env.emit_many(5)
    standby = lab.standby(env.pg)
    [(shown,)] = standby.sql("SELECT outbox.status()", database=env.database)
    assert (shown["backlog"]["events"], shown["publishers"]) == (5, [])
