"""verify names exactly the damaged events, and --repair and --accept-loss leave a later run clean."""

import random
import uuid

import pytest

from support import storage, wait_until
from support.audit import assert_clean, assert_names, changed, find, named, nonzero, numbers, plant, rebuild, verify


def published(env, count=20, aggregates=4):
    env.emit_many(count, aggregates=aggregates)
    env.drain()
    return env.messages()


def journal(env, action):
    return [row[0] for row in env.sql("SELECT detail FROM outbox.journal WHERE action = %s ORDER BY id", [action])]


def test_deleted_messages_are_missing_even_at_the_ends(env):
    messages = published(env)
    gone = [messages[0], messages[7], messages[-1]]
    for message in gone:
        env.js.delete_message("OUTBOX", message.seq)
    report = assert_names(env, [("missing", m.event_id) for m in gone])
    assert report["verified"] == 17
    assert report["findings"][1] == {
        "kind": "missing", "event_id": gone[1].event_id, "aggregate_type": "order", "generation": 0,
        "aggregate_id": gone[1].aggregate[1], "aggregate_seq": gone[1].number, "stream": "OUTBOX", "stream_seq": 8}
    text = env.run("verify", "--limit", "2", code=1).stdout
    assert [m.event_id in text for m in gone] == [True, True, False]
    assert "1 more" in text and "3 missing" in text and "--repair" in text
    assert env.one("SELECT count(*) FROM outbox.suspect") == env.one("SELECT count(*) FROM outbox.verify_run") == 0


def test_a_purge_is_not_expiry(env):
    messages = published(env)
    env.js.purge_stream(seq=6)
    assert_names(env, [("missing", m.event_id) for m in messages[:5]])


def test_only_ranges_that_differ_get_a_closer_look(env):
    env.emit_many(13000, aggregates=500)
    env.drain()
    stream = assert_clean(env, verified=13000)["streams"][0]
    assert (stream["ranges"], stream["ranges_inspected"]) == (4, 0)
    victim = env.js.get_message("OUTBOX", 5000)
    env.js.delete_message("OUTBOX", 5000)
    report = assert_names(env, [("missing", victim.event_id)])
    assert (report["verified"], report["streams"][0]["ranges_inspected"]) == (12999, 1)


def test_every_part_of_a_message_is_compared(env):
    for n in range(16):
        env.emit("order", n, payload={"pad": "x" * (5000 if n == 1 else 5)}, headers={"trace": "t"})
    env.drain()
    messages = env.messages()
    large = find(messages, 1, 1)
    messages.remove(large)
    changes = [dict(data=b'{"pad": "xxxxy"}'), dict(data=b""), dict(ce_type="other"), dict(ce_subject="99"),
               dict(ce_aggregatetype="cart"), dict(ce_aggregateseq="7"), dict(ce_time="2020-01-01T00:00:00Z"),
               dict(ce_datacontenttype="text/plain"), dict(trace="u"), dict(trace=None), dict(added="1"),
               dict(ce_specversion="0.3"), dict(ce_epoch="x")]
    altered = [changed(m, **change) for m, change in zip(messages, changes)]
    altered.append(changed(large, large.data.replace(b'x"', b'y"')))
    rebuild(env, sorted(altered + messages[len(changes):], key=lambda m: env.one(
        "SELECT stream_seq FROM outbox.events WHERE event_id = %s", [m.event_id])))
    assert assert_names(env, [("altered", m.event_id) for m in altered])["verified"] == 2


def test_a_change_in_the_database_is_found_too(env):
    victim = published(env)[3]
    env.sql("UPDATE outbox.event SET payload = '{}' WHERE event_id = %s", [victim.event_id])
    assert_names(env, [("altered", victim.event_id)])


def test_order_is_checked_when_stream_and_receipts_agree(env):
    """As a publisher without the one-in-flight rule would leave them."""
    first, second, third, fourth = published(env, 4, 1)
    rebuild(env, [first, third, second, fourth])
    storage.move_receipts(env, {2: 3, 3: 2})
    report = assert_names(env, [("out_of_order", third.event_id)])
    assert (report["verified"], report["streams"][0]["ranges_inspected"]) == (3, 0)


def test_an_event_that_a_floor_has_passed_unsent_is_missing(env):
    published(env, 3, 1)
    dropped = env.emit("order", 1)
    storage.raise_floors(env)
    assert assert_names(env, [("missing", dropped)])["findings"][0]["stream_seq"] is None
    assert_names(env, [("missing", dropped)], "--since", "1h")
    assert "neither sent nor queued for OUTBOX" in env.run("verify", "--repair").stdout
    env.drain()
    assert numbers(env.messages(), 1) == [1, 2, 3, 4]
    assert_clean(env, verified=4)


def test_malformed_messages_of_our_source_are_unknown_and_print_safely(lab):
    env = lab.env(encoding="LATIN1")
    model = published(env)[0]
    strange = str(uuid.uuid4())
    plant(env, changed(model, ce_id=strange, ce_subject="%1B[2J%FF%E2%82%AC" + "x" * 900, ce_time="soon"))
    plant(env, changed(model, ce_id="42", ce_aggregateseq=None, ce_generation="99999999999", ce_subject="%E2%82%AC"))
    assert_names(env, [("unknown", strange), ("unknown", str(uuid.UUID(int=0)))])
    assert "\x1b" not in env.run("verify", code=1).stdout
    assert "Accepted 2 findings" in env.run("verify", "--accept-loss").stdout
    assert_clean(env, verified=20)


def plant_every_kind(env):
    """One kind in each of the aggregates 1 to 5, and none in 6. Every later message moves, too."""
    messages = published(env, 30, 6)
    missing, doubled, late, early, altered, model = (
        find(messages, *which) for which in [(1, 2), (2, 3), (3, 3), (3, 4), (4, 5), (5, 4)])
    unknown = changed(model, ce_id=str(uuid.uuid4()), Nats_Msg_Id="forged")
    swap = {late.seq: early, early.seq: late, altered.seq: changed(altered, b'{"n":-1}')}
    rebuild(env, [swap.get(m.seq, m) for m in messages if m is not missing] + [doubled, unknown])
    return [("missing", missing.event_id), ("duplicated", doubled.event_id), ("out_of_order", early.event_id),
            ("altered", altered.event_id), ("unknown", unknown.event_id)]


def test_every_kind_at_once_is_named_and_repaired(env):
    expected = plant_every_kind(env)
    assert assert_names(env, expected)["verified"] == 27
    assert env.one("SELECT outbox.verify_status() - 'finished_at' - 'age_seconds'") == {
        "ok": False, "findings": 5, "unchecked": 0, "verified": 27, "since": None}

    report = verify(env, "--repair")
    assert named(report) == sorted(expected)
    assert report["resolution"]["findings"] == 5
    assert sorted(journal(env, "repair")[0]["event_ids"]) == sorted(event_id for _, event_id in expected)
    assert_clean(env)
    env.drain()
    resent = env.messages(start=32)
    for aggregate, first_bad in [(1, 2), (2, 3), (3, 4), (4, 5), (5, 4)]:
        sent = numbers(resent, aggregate)
        assert sent[0] <= first_bad and sent == list(range(sent[0], 6))
    assert_clean(env)
    status = env.one("SELECT outbox.verify_status()")
    assert status["ok"] and status["findings"] == 0 and 0 <= status["age_seconds"] < 300


def test_every_kind_at_once_can_be_accepted(env):
    plant_every_kind(env)
    assert verify(env, "--accept-loss")["resolution"] == {"action": "accept_loss", "findings": 5, "queued": 0}
    assert len(journal(env, "accept_loss")[0]["event_ids"]) == 5
    assert storage.queued(env) == 0
    assert assert_clean(env)["excused"]["resolved"] >= 3
    env.emit("order", 6)
    env.drain()
    assert [(m.aggregate[1], m.number) for m in env.messages(start=32)] == [("6", 6)]
    assert_clean(env)


def test_repair_resends_from_the_first_bad_event_and_nothing_else(env):
    messages = published(env)
    for which in [(1, 4), (1, 2)]:
        env.js.delete_message("OUTBOX", find(messages, *which).seq)
    plant(env, find(messages, 2, 5))
    env.emit("order", 1)
    assert verify(env, "--repair", "--limit", "1")["resolution"] == {"action": "repair", "findings": 3, "queued": 5}
    env.drain()
    resent = env.messages(start=22)
    assert (numbers(resent, 1), numbers(resent, 2), len(resent)) == ([2, 3, 4, 5, 6], [5], 6)
    assert nonzero(assert_clean(env, verified=24)["excused"]) == {"resolved": 1}

    plant(env, find(messages, 2, 5))
    assert_names(env, [("duplicated", find(messages, 2, 5).event_id)])


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_random_damage_is_named_exactly(env, seed):
    chance = random.Random(seed)
    messages = published(env, 240, 40)
    expected = []
    for aggregate in chance.sample(range(1, 41), 24):
        kind = chance.choice(["missing", "duplicated", "out_of_order", "altered", "unknown"])
        victim = find(messages, aggregate, chance.randint(2, 6))
        place = messages.index(victim)
        if kind == "missing":
            del messages[place]
        elif kind == "duplicated":
            messages.insert(chance.randint(place + 1, len(messages)), victim)
        elif kind == "out_of_order":
            messages.insert(messages.index(find(messages, aggregate, victim.number - 1)), messages.pop(place))
        elif kind == "altered":
            messages[place] = changed(victim, b"0")
        else:
            victim = changed(victim, ce_id=str(uuid.uuid4()), Nats_Msg_Id=None)
            messages.insert(chance.randint(0, len(messages)), victim)
        expected.append((kind, victim.event_id))
    rebuild(env, messages)
    assert_names(env, expected)
    verify(env, "--repair")
    env.drain()
    assert_clean(env)
    repaired = env.messages()
    assert all(numbers(repaired, aggregate)[-1] == 6 for aggregate in range(1, 41))


@pytest.mark.parametrize("noticed", [True, False], ids=["halted", "unnoticed"])
@pytest.mark.parametrize("flag", ["--repair", "--accept-loss"])
def test_a_lost_end_is_resolved(env, flag, noticed):
    env.configure(resend_window="0" if noticed else "10m")
    published(env, 8)
    copy = env.nats.copy_store()
    lost = published(env, 8)[8:]
    env.nats.put_back(copy)
    newer = env.emit("order", 1)
    if noticed:
        env.start()
        wait_until(lambda: env.one("SELECT state FROM outbox.stream") == "halted", "the stream to halt")
    stream = assert_names(env, [("missing", m.event_id) for m in lost])["streams"][0]
    assert (stream["state"], stream["lost_end"]) == ("halted" if noticed else "ok", True)
    assert "as a whole" in env.run("verify", flag, "--aggregate-type", "order", code=2).stderr

    assert ("lost data and was halted" if noticed else "has lost its end") in env.run("verify", flag).stdout
    assert env.sql("SELECT state, era FROM outbox.stream") == [("ok", 1)]
    env.wait_state(newer) if noticed else env.drain()
    wait_until(lambda: storage.queued(env) == 0, "the queue to empty")
    messages = env.messages()
    assert numbers(messages, 1) == ([1, 2, 3, 4, 5] if flag == "--repair" else [1, 2, 5])
    report = assert_clean(env, verified=17 if flag == "--repair" else 9)
    assert report["excused"]["given_up"] == (0 if flag == "--repair" else 8)
    assert env.one("SELECT era FROM outbox.stream") == 1
    assert {"stream": "OUTBOX"} in journal(env, flag[2:].replace("-", "_"))


@pytest.mark.parametrize("flag", ["--repair", "--accept-loss"])
def test_a_halted_stream_that_got_its_storage_back_goes_on_with_nothing_resent_or_given_up(env, flag):
    env.configure(resend_window="0")
    published(env, 4)
    wrong = env.nats.copy_store()
    published(env, 4)
    right = env.nats.copy_store()
    env.nats.put_back(wrong)
    env.start()
    wait_until(lambda: env.one("SELECT state FROM outbox.stream") == "halted", "the stream to halt")
    env.nats.put_back(right)
    newer = env.emit("order", 1)

    assert "nothing is missing any more" in env.run("verify", code=1).stdout
    assert "nothing is missing any more" not in env.run("verify", "--since", "1h", code=1).stdout
    env.run("verify", flag)
    env.wait_state(newer)
    env.assert_delivered()
    assert nonzero(assert_clean(env, verified=9)["excused"]) == {}
    assert env.sql("SELECT state, era FROM outbox.stream") == [("ok", 1)]


def test_events_that_on_loss_gave_up_are_counted_until_they_are_replayed(env):
    env.configure(resend_window="0", on_loss="continue")
    published(env, 8)
    env.js.delete_stream()
    published(env, 1)
    assert nonzero(assert_clean(env, verified=1)["excused"]) == {"given_up": 8}
    assert "2 lost by the stream" in env.run("verify", "--aggregate-type", "order", "--aggregate-id", "2").stdout
    env.run("replay", "--all")
    env.drain()
    assert nonzero(assert_clean(env, verified=10)["excused"]) == {}


def test_a_lost_end_that_others_have_filled_is_repaired(env):
    messages = published(env, 6, 1)
    rebuild(env, messages[:3])
    for _ in range(5):
        env.js.js_publish("outbox.other.x", b"x")
    assert assert_names(env, [("missing", m.event_id) for m in messages[3:]])["streams"][0]["lost_end"]
    verify(env, "--repair")
    env.drain()
    assert [m.number for m in env.messages(start=9)] == [4, 5, 6]
    assert_clean(env, verified=6)


@pytest.mark.slow
def test_a_deleted_stream_is_refilled(env):
    env.emit_many(9000, aggregates=900)
    env.drain()
    env.js.delete_stream()
    report = verify(env, code=1)
    assert (nonzero(report["damage"]), len(report["findings"])) == ({"missing": 9000}, 1000)
    assert verify(env, "--repair")["resolution"] == {"action": "repair", "findings": 9000, "queued": 9000}
    env.drain()
    env.assert_delivered()
    assert_clean(env, verified=9000)


def test_since_and_aggregate_filters_limit_the_check(env):
    old = published(env, 8)
    border = env.one("SELECT clock_timestamp()").isoformat()
    env.emit_many(3, aggregate_type="a cart/é")
    new = published(env, 8)[8:]
    for message in (old[-1], new[0]):
        env.js.delete_message("OUTBOX", message.seq)
    assert assert_names(env, [("missing", new[0].event_id)], "--since", border)["verified"] == 10
    assert_names(env, [("missing", old[-1].event_id), ("missing", new[0].event_id)], "--since", "1h")
    assert_clean(env, "--since", "2999-01-01", verified=0)
    recorded = env.one("SELECT outbox.verify_status() -> 'finished_at'")

    for aggregate in [("order", str(n)) for n in range(1, 5)] + [("a cart/é", "1")]:
        expected = [("missing", m.event_id) for m in (old[-1], new[0]) if m.aggregate == aggregate]
        report = verify(env, "--aggregate-type", aggregate[0], "--aggregate-id", aggregate[1], code=len(expected) and 1)
        assert named(report) == sorted(expected)
        assert report["verified"] + len(expected) == (4 if aggregate[0] == "order" else 3)
    assert env.one("SELECT outbox.verify_status() -> 'finished_at'") == recorded


def test_every_routed_stream_is_checked(env):
    env.js.create_stream("CARTS", ["carts.>"])
    env.sql("SELECT outbox.route('cart', 'CARTS', 'carts.{event_type}')")
    env.emit_many(5, aggregate_type="cart")
    published(env)
    victim = env.messages("CARTS")[2]
    env.js.delete_message("CARTS", victim.seq)
    report = assert_names(env, [("missing", victim.event_id)])
    assert report["findings"][0]["stream"] == "CARTS"
    assert {s["name"]: s["verified"] for s in report["streams"]} == {"OUTBOX": 20, "CARTS": 4}
    assert_clean(env, "--stream", "OUTBOX", verified=20)


def test_checking_needs_a_publishers_access_and_resolving_an_operators(env):
    victim = published(env)[3]
    env.js.delete_message("OUTBOX", victim.seq)
    writer, publisher, operator = (env.url(env.role(level)) for level in ("writer", "publisher", "operator"))
    assert "permission denied" in env.run("verify", database_url=writer, code=3).stderr
    assert named(verify(env, database_url=publisher, code=1)) == [("missing", victim.event_id)]
    assert "permission denied" in env.run("verify", "--repair", database_url=publisher, code=3).stderr
    verify(env, "--repair", database_url=operator)
    assert_clean(env, database_url=publisher)


def test_wrong_usage_is_named(env):
    for args, cause in [(["--repair", "--accept-loss"], "not both"), (["--aggregate-id", "1"], "--aggregate-type"),
                        (["--since", "1/2/2026"], "--since must be"), (["--since", "2026-13-01"], "--since"),
                        (["--stream", "NOPE"], "NOPE"), (["--aggregate-type", "a\tb"], "aggregate_type"),
                        (["--limit", "x"], "--limit")]:
        assert cause in env.run("verify", *args, code=2).stderr
    assert env.one("SELECT outbox.verify_status()") is None
