"""What happens in the middle of a verify gives no false alarm, and no false all-clear."""

import json

import pytest

from support import TO_CLIENT, TO_SERVER, nats_frames, storage, wait_until
from support.audit import assert_clean, assert_names, change_source, compact, nonzero, replay_after_compaction, verify


def published(env, count=6):
    env.emit_many(count, aggregates=2)
    env.drain()
    return env.messages()


def verify_around(env, table, meanwhile, code):
    """Runs `meanwhile` while verify waits for a table: `suspect` stops it before it looks at a stream, and
    `waiver` at its first closer look."""
    with env.connect() as blocker:
        blocker.execute(f"LOCK TABLE outbox.{table}")
        check = env.spawn("verify", "--json")
        backend = wait_until(lambda: env.one("SELECT min(pid) FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
                                             " AND datname = current_database()"), "verify to wait")
        meanwhile(backend)
    assert check.wait() == code
    return check


def test_a_source_that_changes_is_still_ours(env):
    published(env)

    def rename(_):
        change_source(env, "/renamed")
        published(env)

    assert json.loads(verify_around(env, "suspect", rename, 0).stdout())["verified"] == 12


def test_a_loss_that_is_mended_starts_the_stream_again(env):
    published(env)
    env.js.delete_stream()
    env.js.create_stream()
    check = verify_around(env, "waiver", lambda _: published(env, 2), 0)
    assert check.logs("starting again")
    assert json.loads(check.stdout())["verified"] == 8


def test_a_delivery_that_is_lost_on_the_way_is_read_again(lab, env):
    victim = published(env)[2]
    dropped = []

    def drop_once(direction, data):
        if direction == TO_CLIENT and b"$JS.ACK." in data and victim.event_id.encode() in data and not dropped:
            dropped.append(data)
            return b""
        return data

    proxy = lab.proxy(env.nats.port, hook=drop_once, framing=nats_frames)
    assert_clean(env, verified=6, nats_url=f"nats://127.0.0.1:{proxy.port}")
    assert dropped


def test_a_broker_that_goes_away_leaves_the_stream_unchecked(env):
    env.js.delete_message("OUTBOX", published(env)[2].seq)
    report = json.loads(verify_around(env, "waiver", lambda _: env.nats.kill(), 3).stdout())
    assert (report["result"], report["verified"], report["unchecked"], report["findings"]) == ("incomplete", 0, 6, [])


def test_a_run_that_loses_its_database_or_its_notes_reports_nothing(env):
    victim = published(env)[2]
    env.js.delete_message("OUTBOX", victim.seq)
    cut = verify_around(env, "waiver", lambda backend: env.sql("SELECT pg_terminate_backend(%s)", [backend]), 3)
    assert (cut.stdout(), env.one("SELECT count(*) FROM outbox.verify_run")) == ("", 1)

    env.sql("UPDATE outbox.verify_run SET started_at = started_at - interval '25 hours'")
    robbed = verify_around(env, "waiver", lambda _: env.sql("DELETE FROM outbox.verify_run WHERE started_at > now()"
                                                            " - interval '1 hour'"), 3)
    assert robbed.stdout() == "" and robbed.logs("lost its notes")
    assert env.one("SELECT outbox.verify_status()") is None
    assert env.one("SELECT count(*) FROM outbox.verify_run") == 0, "the abandoned run has been cleared up"
    assert_names(env, [("missing", victim.event_id)])


@pytest.mark.parametrize("step, excused", [("verify_findings", {"pruned": 2}), ("verify_excuse", {"compacted": 2})])
def test_pruning_while_the_stream_explains_its_holes_leaves_no_finding(lab, env, step, excused):
    """Until the first hole is explained, its successor also seems to come before the replay that fills it."""
    replay_after_compaction(env)
    env.configure(retention="0")
    pruned = []

    def prune_first(direction, data):
        if direction == TO_SERVER and step.encode() in data and not pruned:
            pruned.append(env.run("prune", "--json").json()["events"])
        return data

    proxy = lab.proxy(env.pg.port, hook=prune_first)
    report = verify(env, database_url=env.url(port=proxy.port))
    assert (pruned, report["verified"], nonzero(report["excused"])) == ([4], 4, excused)


def test_a_hole_is_explained_without_the_right_to_fetch(lab):
    env = lab.env(nats=lab.nats(config="""
        authorization { users: [{user: admin, password: a},
            {user: limited, password: b, permissions: {publish: {deny: ["$JS.API.STREAM.MSG.GET.>"]}}}] }
        no_auth_user: admin"""))
    compact(env, "outbox.{aggregate_type}")
    published(env)
    report = env.run("verify", "--json", "--nats-user", "limited", "--nats-password", "b").json()
    assert (nonzero(report["damage"]), report["unchecked"]) == ({}, 0) and report["excused"]["compacted"] > 0


@pytest.mark.parametrize("table", ["suspect", "waiver"])
def test_a_statement_without_an_answer_ends_the_run_with_no_result(env, table):
    """The first stops the thread that reads the stream, and the second the one that compares."""
    victim = published(env)[2]
    env.js.delete_message("OUTBOX", victim.seq)
    with env.connect() as blocker:
        blocker.execute(f"LOCK TABLE outbox.{table}")
        late = env.run("verify", "--json", "--database-timeout", "1s", code=3)
    assert late.stdout == "" and "did not answer within 1s (--database-timeout)" in late.stderr
    assert env.one("SELECT outbox.verify_status()") is None
    assert env.js.stream_info("OUTBOX")["state"]["consumer_count"] == 0
    assert_names(env, [("missing", victim.event_id)])


def test_a_statement_that_the_server_gives_up_leaves_no_result_and_no_notes(env):
    env.js.delete_message("OUTBOX", published(env)[2].seq)
    with env.connect() as blocker:
        blocker.execute("LOCK TABLE outbox.verify_result")
        late = env.run("verify", "--json", code=3, env={"PGOPTIONS": "-c lock_timeout=100"})
    assert late.stdout == "" and "lock timeout" in late.stderr
    assert env.one("SELECT outbox.verify_status()") is None
    assert env.one("SELECT count(*) FROM outbox.suspect") == env.one("SELECT count(*) FROM outbox.verify_run") == 0


def test_a_repair_that_times_out_leaves_the_stream_halted_for_the_next(env):
    published(env)
    env.js.delete_stream()
    env.js.create_stream()
    with env.connect() as blocker:
        storage.lock_queue(blocker, "SHARE")
        late = env.run("verify", "--repair", code=3, env={"PGOPTIONS": "-c lock_timeout=100"})
    assert late.stdout == "" and "lock timeout" in late.stderr
    assert env.one("SELECT state FROM outbox.stream") == "halted"
    assert env.run("verify", "--repair", "--json").json()["resolution"]["queued"] == 6
    env.drain()
    assert_clean(env, verified=6)


def verify_unheard(lab, env, call, numbers, *flags):
    """Starts a verify whose requests for `call` with these numbers, counted from 1, never reach NATS."""
    seen = []

    def drop(direction, data):
        if direction == TO_SERVER and data.startswith(f"PUB $JS.API.{call}.".encode()):
            seen.append(data)
            return b"" if len(seen) in numbers else data
        return data

    proxy = lab.proxy(env.nats.port, hook=drop, framing=nats_frames)
    return env.spawn("verify", "--json", *flags, nats_url=f"nats://127.0.0.1:{proxy.port}"), seen


def test_a_request_without_an_answer_leaves_the_stream_unchecked_and_resolves_nothing(lab, env):
    compact(env, "outbox.{event_type}", kept=2)
    published(env, 2)
    env.emit("order", 3)
    env.drain()
    # In turn: the stream's ends, its limits, whether a fetch is safe, a subject's count, and its newest.
    requests = [("STREAM.INFO", 1), ("STREAM.INFO", 2), ("STREAM.INFO", 3), ("STREAM.INFO", 4), ("STREAM.MSG.GET", 1)]
    checks = [(call, verify_unheard(lab, env, call, [number], "--repair")[0]) for call, number in requests]
    for call, check in checks:
        assert check.wait() == 3
        report = json.loads(check.stdout())
        assert (report["result"], report["verified"], report["unchecked"]) == ("incomplete", 0, 3)
        assert (report["findings"], report["resolution"]["queued"]) == ([], 0)
        assert call in report["streams"][0]["error"]
    assert env.one("SELECT outbox.verify_status()").items() >= {"ok": False, "findings": 0, "unchecked": 3}.items()
    assert_clean(env, verified=2)


def test_a_consumer_that_stays_silent_is_replaced(lab, env):
    published(env)
    for check, seen in [verify_unheard(lab, env, "CONSUMER.CREATE", [1]),
                        verify_unheard(lab, env, "CONSUMER.MSG.NEXT", [1])]:
        assert check.wait() == 0 and json.loads(check.stdout())["verified"] == 6
        assert len({request.split()[1] for request in seen}) == 3, "one is lost, one checks the end, and one reads"
