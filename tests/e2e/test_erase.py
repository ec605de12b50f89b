"""outboxd erase leaves no copy and no gap, and says so only when it has checked."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import upgrade
from support import TO_CLIENT, TO_SERVER, nats_frames, storage, wait_until
from support.audit import assert_clean, assert_names, change_source, changed, compact, nonzero, numbers, plant, verify
from support.tables import Copy, make_accounts

SECRET = {"email": "ada@example.com"}
ERASE = ["erase", "--aggregate-type", "user", "--aggregate-id", "7", "--reason", "request 114"]


def emit(env, event_type="changed", **options):
    return env.emit("user", 7, event_type, SECRET, {"x-email": "ada@example.com"}, **options)


def erase(env, *args, code=0, **options):
    report = env.run(*ERASE, "--json", *args, code=code, **options).json()
    assert report["ok"] == (code == 0) == (report["problems"] == [])
    return report


def prune(env):
    env.configure(retention="0")
    env.run("prune")
    env.configure(retention="7d")


def copies(env, stream="OUTBOX"):
    return [m for m in env.messages(stream) if b"ada@" in m.data + m.raw_headers]


def audits(env):
    """What doctor calls a problem among its audits."""
    checks = json.loads(env.run("doctor", "--json", code=None).stdout)["checks"]
    return [check["message"] for check in checks if (check["check"], check["level"]) == ("audits", "problem")]


def answers(env, messages, consumer="late"):
    return [env.one("SELECT outbox.accept(%s, %s::jsonb)", [consumer, json.dumps(m.headers)]) for m in messages]


def assert_erased(env, last):
    """Nothing of it is left, and a consumer that starts now applies all numbers at the first try."""
    dump = env.pg.tool("pg_dump", "--data-only", database=env.database).stdout
    assert "ada@" not in dump and b"ada@".hex() not in dump
    assert copies(env) == []
    own = [m for m in env.messages() if m.aggregate == ("user", "7")]
    assert [m.number for m in own] == list(range(1, last + 1))
    assert answers(env, own) == ["apply"] * last
    assert_clean(env)
    assert env.one("SELECT outbox.erasure_status() - 'example'") == {"unfinished": 0, "redacted_copies": 0}


@pytest.mark.parametrize("running", [False, True], ids=["no_publisher", "publisher"])
def test_pruned_sent_resent_skipped_parked_and_pending_events(env, running):
    env.js.create_stream(max_msg_size=2000)
    first = emit(env, "joined")
    env.sql("SELECT outbox.skip(%s, 'bad')", [emit(env, "moved")])
    emit(env)
    env.drain()
    lagging = answers(env, env.messages()[:1], "lagging")
    prune(env)
    since = env.one("SELECT clock_timestamp()")
    emit(env, key="for ada@example.com")
    env.emit("user", 8, payload={"email": "bob@example.com"})
    env.emit("order", 7)
    env.drain()
    env.sql("SELECT outbox.replay('user', 7, since => %s)", [since])
    env.drain()
    parked = env.emit("user", 7, payload={**SECRET, "pad": "x" * 3000})
    emit(env)
    env.drain(code=1)
    assert (env.state(parked), len(copies(env))) == ("parked", 4)
    others = [m.seq for m in env.messages() if m.aggregate != ("user", "7")]

    if running:
        env.start()
        wait_until(lambda: env.sql("SELECT id FROM outbox.publisher"), "the publisher to join")
    report = erase(env, database_url=env.url(env.role("operator")))
    assert (report["redacted"], report["deleted"], report["markers"]) == (3, 5, 6)
    assert report["markers_pending"] == (0 if running else 6)
    assert copies(env) == []
    if not running:
        env.drain()
    assert_erased(env, 6)
    messages = env.messages()
    markers = [m for m in messages if m.aggregate == ("user", "7")]
    assert [m.seq for m in messages if m not in markers] == others
    assert lagging + answers(env, markers, "lagging") == ["apply", "duplicate"] + ["apply"] * 5
    assert (markers[0].event_id, markers[0].header("ce-type")) == (first, "outbox.redacted")
    assert [m.subject for m in markers[:2]] == ["outbox.user.joined", "outbox.user.moved"]
    assert markers[0].json() == {"event_type": "joined", "reason": "request 114"}
    assert env.one("SELECT detail FROM outbox.journal WHERE action = 'erase'") == {
        "aggregate_type": "user", "aggregate_id": "7", "reason": "request 114", "through": 6, "redacted": 3,
        "markers": 6}

    assert "No copy is left in the outbox or stream OUTBOX" in env.run(*ERASE).stdout
    assert [m.seq for m in env.messages()] == [m.seq for m in messages]


def test_markers_of_pruned_events_are_pruned_again_and_the_numbers_go_on(env):
    for _ in range(40):
        emit(env)
    env.drain()
    prune(env)
    assert erase(env)["markers"] == 40
    env.drain()
    prune(env)
    assert env.states() == {}
    assert erase(env)["markers"] == 0
    env.emit("user", 7)
    env.drain()
    assert_erased(env, 41)


def test_former_streams_and_sources_but_not_another_outbox(lab, env):
    other = lab.env(nats=env.nats)
    emit(other)
    other.drain()
    env.js.create_stream("OLD", ["old.>"])
    env.sql("SELECT outbox.route('user', 'OLD', 'old.{event_type}')")
    emit(env)
    env.drain()
    prune(env)
    change_source(env, "/renamed")
    env.sql("SELECT outbox.route('user', NULL)")
    emit(env)
    env.drain()
    assert {s["name"]: s["deleted"] for s in erase(env)["streams"]} == {"OUTBOX": 1, "OLD": 1}
    env.drain()
    assert env.js.count("OLD") == 0
    assert [m.seq for m in copies(env)] == [1]
    assert numbers(env.messages(start=2), 7) == [1, 2]
    assert_clean(env)
    assert_clean(other, verified=1)


@pytest.mark.parametrize("kept", [1, 2])
def test_a_compacted_stream_ends_on_the_newest_number(env, kept):
    compact(env, kept=kept)
    for _ in range(4):
        emit(env)
    env.drain()
    prune(env)
    emit(env)
    env.drain()
    erase(env)
    env.emit("user", 7, "forgotten")
    env.drain()
    assert copies(env) == [] and numbers(env.messages(), 7) == [5, 6][-kept:]
    assert_clean(env)


@pytest.mark.parametrize("direction", [TO_SERVER, TO_CLIENT], ids=["on_its_way", "unacknowledged"])
def test_content_in_flight_and_in_a_publishers_memory(lab, env, direction):
    seen = []
    proxy = lab.proxy(env.nats.port, framing=nats_frames, hook=lambda _, data: seen.append(data) or data)
    env.start("--ack-timeout", "30s", nats_url=f"nats://127.0.0.1:{proxy.port}")
    env.wait_state(env.emit("order", 1))
    proxy.hold(direction)
    with env.connect() as conn:
        for _ in range(3):
            emit(env, conn=conn)
    for _ in range(3):
        before = env.one("SELECT expires_at FROM outbox.publisher")
        wait_until(lambda: env.one("SELECT expires_at FROM outbox.publisher") != before, "a heartbeat")
    assert "may still hold content" in erase(env, "--timeout", "300ms", code=3)["problems"][0]
    assert env.one("SELECT outbox.erasure_status() -> 'unfinished'") == 1

    again = env.spawn(*ERASE)
    again.wait_log("waiting for the publishers")
    proxy.resume()
    assert again.wait() == 0
    assert any(b"ada@" in data for data in seen), "the content was never in flight"
    assert_erased(env, 3)


def test_erasing_beside_traffic_on_the_same_aggregate_spares_later_events_and_loses_no_number(env):
    env.start()
    env.start()
    env.wait_state(emit(env))
    stop = threading.Event()

    def write():
        connection = env.connect(autocommit=True)
        while not stop.wait(0.01):
            emit(env, conn=connection)

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write)
        try:
            through = [erase(env)["aggregate_seq"] for _ in range(3)][-1]
        finally:
            stop.set()
    writer.result()
    emit(env)
    wait_until(lambda: storage.queued(env) == 0, "the queue to empty")
    last = env.one("SELECT max(seq) FROM outbox.event")
    assert {m.number for m in copies(env)} == set(range(through + 1, last + 1))
    assert answers(env, env.messages()).count("apply") == last
    assert_clean(env)


def test_an_emit_that_is_not_yet_committed_is_waited_for(env):
    emit(env)
    env.drain()
    with env.connect() as conn:
        emit(env, conn=conn)
        erasing = env.spawn(*ERASE)
        wait_until(lambda: env.sql("SELECT pid FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
                                   " AND datname = current_database()"), "erase to wait")
    assert erasing.wait() == 0
    env.drain()
    assert_erased(env, 2)


def test_a_kill_between_two_deletions_leaves_no_gap_and_is_finished_by_the_next_run(lab, env):
    for _ in range(5):
        emit(env)
    env.drain()
    prune(env)
    deletions = []

    def stop_at_the_third(direction, data):
        if direction == TO_SERVER and b"MSG.DELETE" in data:
            deletions.append(data)
        return b"" if len(deletions) > 2 else data

    proxy = lab.proxy(env.nats.port, framing=nats_frames, hook=stop_at_the_third)
    erasing = env.spawn(*ERASE, nats_url=f"nats://127.0.0.1:{proxy.port}")
    wait_until(lambda: len(deletions) > 2, "the third deletion")
    erasing.kill()
    env.drain()
    assert numbers(env.messages(), 7) == [3, 4, 5, 1, 2, 3, 4, 5]
    assert "user/7" in audits(env)[0]
    assert nonzero(verify(env, code=1)["damage"]) == {"unerased": 3}
    report = erase(env)
    assert (report["deleted"], report["markers"]) == (3, 0)
    assert audits(env) == []
    assert_erased(env, 5)


def test_a_stream_that_denies_deletion_is_named(env):
    env.js.create_stream(deny_delete=True)
    event_id = emit(env)
    env.drain()
    result = env.run(*ERASE, code=3)
    assert "NOT ERASED: stream OUTBOX has copies left: 1" in result.stdout and "deny_delete" in result.stderr
    env.drain()
    prune(env)
    assert_names(env, [("unerased", event_id)])
    assert "deny_delete" in env.run("verify", "--accept-loss", code=3).stderr
    assert env.one("SELECT outbox.verify_status() -> 'findings'") == 1


@pytest.mark.parametrize("call", ["STREAM.MSG.DELETE.>", "STREAM.LIST", "STREAM.INFO.>"])
def test_a_missing_right_is_named(lab, call):
    env = lab.env(nats=lab.nats(config='''
        authorization { users: [{user: admin, password: a},
            {user: limited, password: b, permissions: {publish: {deny: ["$JS.API.%s"]}}}] }
        no_auth_user: admin''' % call))
    emit(env)
    env.drain()
    report = erase(env, "--nats-user", "limited", "--nats-password", "b", code=3)
    assert call.rstrip(">") in report["problems"][0]
    erase(env)
    env.drain()
    assert_erased(env, 1)


def test_without_nats_the_database_is_erased_and_the_rest_follows(lab, env):
    emit(env)
    env.drain()
    emit(env)
    report = erase(env, nats_url=f"nats://127.0.0.1:{lab.port()}", code=3)
    assert report["redacted"] == 2 and "OUTBOX was not searched" in report["problems"][0]
    env.drain()
    assert len(copies(env)) == 1
    erase(env)
    assert_erased(env, 2)


@pytest.mark.extra
def test_a_replica_that_is_away_is_named(lab):
    env = lab.env(nats=lab.nats(nodes=3, version="newest"))
    env.js.create_stream(num_replicas=3)
    emit(env)
    env.drain()
    away = next(node for node in reversed(env.nats.nodes) if node is not env.nats.leader("OUTBOX"))
    away.stop()

    def says(text):
        return lambda: text in env.run(*ERASE, code=None).stdout

    wait_until(says("is away"), "erase to name the replica")
    away.start()
    wait_until(says("No copy is left"), "the replica to catch up")
    env.drain()
    assert_erased(env, 1)


def test_a_repeated_emit_brings_nothing_back(env):
    event_id = emit(env, key="for ada@example.com")
    erase(env)
    assert emit(env, key="for ada@example.com") == event_id
    env.drain()
    assert_erased(env, 1)


def test_a_copy_of_the_database_deletes_none_of_the_originals_messages(lab, env):
    emit(env)
    env.drain()
    env.close()
    name = f"{env.database}_staging"
    env.pg.sql(f"CREATE DATABASE {name} TEMPLATE {env.database}")
    staging = env.pg.url(name)
    assert "may be a copy" in env.run(*ERASE, database_url=staging, code=3).stderr
    env.run("confirm", "copy", "--same-stream", database_url=staging)
    assert erase(env, database_url=staging)["deleted"] == 0
    assert len(copies(env)) == 1
    env.pg.drop_database(name)


def test_a_work_queue_is_searched_without_consuming_it(env):
    env.js.create_stream(retention="workqueue")
    other = env.emit("order", 1)
    event_id = emit(env)
    env.drain()
    assert erase(env)["deleted"] == 1
    env.drain()
    env.js.create_consumer("OUTBOX", "worker")
    taken = env.js.fetch("OUTBOX", "worker")
    assert [(m.event_id, m.header("ce-type")) for m in taken] == [(other, "changed"), (event_id, "outbox.redacted")]

    env.sql("SELECT outbox.redact(%s, 'request')", [other])
    for left in (1, 0):
        verify(env, code=3)
        assert env.one("SELECT outbox.erasure_status() -> 'redacted_copies'") == left
        env.js.ack(taken[0])
        wait_until(lambda: env.js.count() == 1, "the work queue to drop it")


def test_streams_that_copy_ours_are_named_and_erased_when_asked(env):
    env.js.create_stream(republish={"src": "outbox.>", "dest": "echo.>"})
    env.js.create_stream("ECHO", ["echo.>"])
    env.js.create_stream("UNRELATED", ["jobs.>"], retention="workqueue")
    env.js.js_publish("jobs.1", b"x")
    env.js.api("STREAM.CREATE.MIRROR", {"name": "MIRROR", "mirror": {"name": "OUTBOX"}})
    env.js.api("STREAM.CREATE.ALL", {"name": "ALL", "sources": [{"name": "MIRROR"}]})
    followers = ["ALL", "ECHO", "MIRROR"]
    emit(env)
    env.drain()
    wait_until(lambda: all(env.js.count(name) for name in followers), "the others to copy it")
    report = erase(env, code=3)
    assert sorted(s["name"] for s in report["streams"] if s["error"]) == followers
    assert "stream MIRROR mirrors OUTBOX" in " ".join(report["problems"])
    assert copies(env) == [] and len(copies(env, "MIRROR")) == 1
    assert erase(env, *(f"--stream={name}" for name in followers))["deleted"] == 3
    assert [env.js.count(name) for name in followers] == [0, 0, 0]
    assert "no stream NOPE" in erase(env, "--stream", "NOPE", code=3)["problems"][0]


def test_messages_that_the_database_has_forgotten_or_cannot_read_go_too(env):
    emit(env)
    env.drain()
    [model] = env.messages()
    plant(env, changed(model, ce_id="00000000-0000-4000-8000-000000000002", ce_aggregateseq="2"))
    plant(env, changed(model, ce_id="42", ce_type="%00%FF"))
    assert erase(env)["deleted"] == 3
    assert env.one("SELECT epoch FROM outbox.instance") == 2, "a consumer may have applied the forgotten number"
    env.drain()
    assert_erased(env, 1)


def test_a_lagging_mirror_still_deletes_the_erased_row(lab, env):
    make_accounts(env, 0)
    copy = Copy(lab, env)
    env.sql("INSERT INTO accounts VALUES (7, 1815), (8, 1)")
    copy.catch_up()
    env.sql("DELETE FROM accounts WHERE id = 7")
    env.drain()
    env.run("erase", "--aggregate-type", "public.accounts", "--aggregate-id", 7, "--reason", "request")
    copy.catch_up()
    assert copy.sql("SELECT id FROM accounts") == [(8,)]
    assert not any(b"1815" in m.data for m in env.messages())


@pytest.mark.parametrize("redacted", [False, True], ids=["from_its_body", "from_its_marker"])
def test_a_lagging_mirror_deletes_the_erased_row_whose_events_were_pruned(lab, env, redacted):
    make_accounts(env, 0)
    copy = Copy(lab, env)
    env.sql("INSERT INTO accounts VALUES (7, 1815), (8, 1)")
    copy.catch_up()
    env.sql("DELETE FROM accounts WHERE id = 7")
    env.drain()
    if redacted:
        env.sql("SELECT outbox.redact(event_id, 'request') FROM outbox.events WHERE event_type = 'deleted'")
        verify(env, "--repair")
        env.drain()
    env.configure(hold_consumers="none")
    prune(env)
    assert env.states() == {}
    env.run("erase", "--aggregate-type", "public.accounts", "--aggregate-id", 7, "--reason", "request")
    copy.catch_up()
    assert copy.sql("SELECT id FROM accounts") == [(8,)]
    assert not any(b"1815" in m.data for m in env.messages())


def test_a_publisher_frozen_past_its_lease_keeps_the_erasure_unfinished(lab, env):
    proxy = lab.proxy(env.nats.port, framing=nats_frames)
    publisher = env.start("--lease", "3s", "--ack-timeout", "30s", nats_url=f"nats://127.0.0.1:{proxy.port}")
    env.wait_state(env.emit("user", 8))
    proxy.hold(TO_SERVER)
    emit(env)
    for _ in range(2):
        before = env.one("SELECT expires_at FROM outbox.publisher")
        wait_until(lambda: env.one("SELECT expires_at FROM outbox.publisher") != before, "a heartbeat")
    publisher.freeze()
    wait_until(lambda: env.one("SELECT expires_at < now() FROM outbox.publisher"), "its lease to run out")
    assert "may still hold content" in erase(env, code=3)["problems"][0]
    proxy.resume()
    wait_until(lambda: copies(env), "the content to land")
    publisher.kill()
    env.drain()
    assert "user/7" in audits(env)[0]
    erase(env)
    env.drain()
    assert_erased(env, 1)


def test_it_says_that_an_adopted_table_keeps_its_payloads(lab):
    env, _ = upgrade.load(lab, "0.1.0")
    env.run("migrate")
    env.run("confirm", "moved")
    env.sql("INSERT INTO legacy VALUES (gen_random_uuid(), 'user', '7', 'changed', %s)", [json.dumps(SECRET)])
    said = env.run(*ERASE).stdout
    assert "an adopted table keeps its rows" in said and "in the database" not in said
    assert env.one("SELECT count(*) FROM legacy l WHERE l::text ~ 'ada@'") == 1


def test_wrong_usage_and_a_mistyped_aggregate_are_said(env):
    emit(env)
    for args, cause in [(ERASE[:3] + ERASE[5:], "--aggregate-id"), (ERASE[:5], "--reason"),
                        (ERASE[:6] + ["a\tb"], "reason"), (ERASE + ["--timeout", "soon"], "--timeout")]:
        assert cause in env.run(*args, code=2).stderr
    assert "permission denied" in env.run(*ERASE, database_url=env.url(env.role("publisher")), code=3).stderr
    assert "never had an event" in env.run("erase", "--aggregate-type", "usr", *ERASE[3:]).stdout
    assert env.one("SELECT count(payload) FROM outbox.event") == 1


@pytest.mark.parametrize("flag, pruned", [("--repair", False), ("--accept-loss", True)])
def test_the_copies_of_a_redacted_event_are_reported_until_they_are_deleted(env, flag, pruned):
    env.emit("user", 7)
    event_id = emit(env)
    env.emit("user", 7)
    env.drain()
    env.sql("SELECT outbox.redact(%s, 'request')", [event_id])
    assert "redacted events" in audits(env)[0]
    if pruned:
        prune(env)
    assert_names(env, [("unerased", event_id)])
    verify(env, flag)
    assert copies(env) == [] and audits(env) == []
    env.drain()
    assert [(m.number, m.header("ce-type")) for m in env.messages()][:3] == [
        (1, "changed"), (3, "changed"), (2, "outbox.redacted")]
    assert_clean(env)


def test_a_redacted_copy_that_was_deleted_by_hand_is_no_longer_reported(env):
    event_id = emit(env)
    env.drain()
    env.sql("SELECT outbox.redact(%s, 'request')", [event_id])
    env.js.delete_message("OUTBOX", 1)
    assert nonzero(assert_clean(env)["excused"]) == {"redacted": 1}
    assert env.one("SELECT outbox.erasure_status() -> 'redacted_copies'") == 0


def test_what_an_earlier_release_redacted_is_reported_and_deleted(lab):
    env, _ = upgrade.load(lab, "0.1.0")
    env.run("migrate")
    env.run("confirm", "moved")
    event_id = str(env.one("SELECT event_id FROM outbox.journal WHERE action = 'redact'"))
    assert env.one("SELECT outbox.erasure_status() -> 'redacted_copies'") == 1
    assert_names(env, [("unerased", event_id)])
    verify(env, "--repair")
    assert event_id not in [m.event_id for m in env.messages()]
    assert env.one("SELECT outbox.erasure_status() -> 'redacted_copies'") == 0
