"""A consumer that is away for longer than its stream keeps messages, on each generation of nats-server."""

import re
import shlex

import pytest

from support import wait_until
from support.history import consume, kept, prune, retention_status
from support.storage import age
from support.nats_client import NoResponders

DAY = 86400


@pytest.fixture(params=[None, *(pytest.param(each, marks=pytest.mark.extra) for each in ("2.10", "newest"))])
def any_env(lab, request):
    return lab.env(nats=lab.nats(version=request.param))


def publish(env, *types):
    """One event of each type, on the aggregate whose id is the type in capitals. All are then over 7 days old."""
    for aggregate_type in types:
        env.emit(aggregate_type, aggregate_type.upper())
    env.drain()
    age(env, where="created_at > now() - interval '1 day'")


def expire(env):
    env.js.update_stream("OUTBOX", max_age=10**8, duplicate_window=10**8)
    wait_until(lambda: env.js.count() == 0, "the messages to expire")
    env.js.update_stream("OUTBOX", max_age=0)


def purge(env):
    env.js.purge_stream()


def consumers(env):
    return {each["name"]: each for each in retention_status(env)["holds"]}


def missed(env):
    return {name for name, each in consumers(env).items() if each["missed"]}


def findings(env, level):
    return [f"{each['message']} {each['remedy']}" for each in env.run("doctor", "--json", code=None).json()["checks"]
            if (each["check"], each["level"]) == ("retention", level)]


@pytest.mark.parametrize("remove, watched", [(expire, True), (expire, False), (purge, False)])
def test_what_left_the_stream_unread_is_kept_named_and_mended(any_env, remove, watched):
    """Unless `watched`, nothing of outboxd's looks between the messages' leaving and the consumer's jump."""
    env, name = any_env, "bill's"
    publish(env, *["a"] * 6)
    env.js.create_consumer("OUTBOX", name)
    consume(env, name, 2)
    assert prune(env)["events"] == 2
    assert (consumers(env)[name]["lag_messages"], missed(env)) == (4, set())

    remove(env)
    if watched:
        assert (prune(env)["events"], missed(env)) == (0, {name})
    env.js.js_publish("outbox.another.writer", b"")
    consume(env, name, 1)
    assert env.js.consumer_info("OUTBOX", name)["ack_floor"]["stream_seq"] == 7
    assert (prune(env)["events"], missed(env)) == (0, {name})
    assert kept(env) == {"A": [3, 4, 5, 6]}

    [problem] = findings(env, "problem")
    command = re.search("`(.*?)`", problem)[1]
    assert f"MISSED events; run `{command}`" in env.run("status").stdout
    env.run(*shlex.split(command)[1:])
    env.drain()
    age(env, "1 hour")
    assert (prune(env)["events"], missed(env), findings(env, "problem")) == (0, set(), [])
    assert [message.number for message in consume(env, name, 4)] == [3, 4, 5, 6]
    assert prune(env)["events"] == 4
    assert env.one("SELECT count(*) FROM outbox.journal WHERE action = 'consumer_missed'") == 1


@pytest.mark.parametrize("remove", [expire, purge])
def test_only_those_that_needed_a_message_have_missed_it(any_env, remove):
    env = any_env
    publish(env, "a", "b é", "a", "b é")
    options = {"done": {}, "idle": {}, "unacknowledged": {}, "new": {"deliver_policy": "new"},
               "a_done": {"filter_subject": "outbox.a.>"}, "b_half": {"filter_subject": "outbox.b%20%C3%A9.*"},
               "nothing": {"filter_subject": "outbox.z.>"}, "recreated": {}, "deleted": {}}
    for name, each in options.items():
        env.js.create_consumer("OUTBOX", name, **each)
    env.js.create_consumer("OUTBOX", inactive_threshold=600 * 10**9)
    consume(env, "unacknowledged", 4, ack=False)
    assert (prune(env)["events"], missed(env)) == (0, set())
    for name, count in (("done", 4), ("a_done", 2), ("b_half", 1)):
        consume(env, name, count)

    remove(env)
    env.js.delete_consumer("OUTBOX", "deleted")
    env.js.delete_consumer("OUTBOX", "recreated")
    env.js.create_consumer("OUTBOX", "recreated")
    env.js.create_consumer("OUTBOX", "late")
    env.js.js_publish("outbox.another.writer", b"")
    env.js.create_consumer("OUTBOX", "late_and_busy")
    consume(env, "late_and_busy", 1, ack=False)
    assert prune(env)["events"] == 0
    assert missed(env) == {"idle", "unacknowledged", "b_half", "recreated"}
    assert consumers(env).keys() - missed(env) == {"done", "new", "a_done", "nothing", "late", "late_and_busy"}

    for name in ("idle", "unacknowledged", "recreated"):
        env.js.delete_consumer("OUTBOX", name)
    prune(env)
    assert (missed(env), kept(env)["B É"][-1]) == ({"b_half"}, 2)


def test_a_filtered_consumer_first_seen_after_the_expiry_has_missed_its_own_events(any_env):
    env = any_env
    env.emit("a", "A")
    env.drain()
    publish(env, "b")
    for name in "bz":
        env.js.create_consumer("OUTBOX", name, filter_subject=f"outbox.{name}.>")
    expire(env)
    prune(env)
    assert (missed(env), kept(env)) == ({"b"}, {"B": [1]})


@pytest.mark.parametrize("config, left", [({"retention": "workqueue"}, 0), ({"retention": "interest"}, 0),
                                          ({"max_msgs_per_subject": 1}, 2)])
def test_a_stream_that_drops_messages_by_design_makes_no_consumer_miss_them(env, config, left):
    env.js.create_stream(**config)
    env.js.create_consumer("OUTBOX", "reader")
    prune(env)
    publish(env, "a", "b", "a", "b")
    assert (prune(env)["events"], missed(env)) == (left, set())
    consume(env, "reader", 4 - left)
    prune(env)
    assert (kept(env), missed(env)) == ({}, set())


def test_the_replay_takes_what_was_missed_whatever_else_is_pruned(env):
    """Events do not reach a stream in the order of their created_at, so no --since could select these."""
    env.js.create_stream("BILLING", ["billing.>"])
    env.sql("SELECT outbox.route('invoice', 'BILLING', 'billing.{event_type}')")
    publish(env, "read")
    env.js.create_consumer("OUTBOX", "reader")
    consume(env, "reader", 1)
    env.emit_many(1200, aggregates=40)  # more than one statement traces
    publish(env, "invoice")
    age(env, "1 day", "aggregate_type = 'order'")
    prune(env)
    assert not kept(env).keys() & {"READ", "INVOICE"}
    publish(env, "invoice")
    purge(env)
    env.run("prune", "--dry-run")

    assert env.run("replay", "--consumer", "reader", "--dry-run", "--json").json()["events"] == 1200
    env.start()
    env.run("replay", "--consumer", "reader", "--wait", database_url=env.url(env.role("operator")))
    wait_until(lambda: not missed(env), "the problem to end")
    assert (env.js.count(), env.js.count("BILLING")) == (1200, 2)
    assert "No sent event matches" in env.run("replay", "--consumer", "reader").stdout
    assert "outboxd status" in env.run("replay", "--consumer", "typo", code=2).stderr
    assert "give either" in env.run("replay", "--consumer", "reader", "--all", code=2).stderr


def test_what_retention_max_has_pruned_too_stays_a_problem_until_it_is_accepted(env):
    publish(env, "a", "a")
    env.js.create_consumer("OUTBOX", "dead")
    prune(env)
    assert re.search("dead of stream OUTBOX is 2 messages and 8d.* behind", " ".join(findings(env, "warning")))
    env.configure(retention_max="7d")
    assert prune(env)["capped_events"] == 2
    purge(env)
    prune(env)
    dead = consumers(env)["dead"]
    assert (dead["missed"], dead["lost"], dead["command"]) == (True, True, "outboxd prune --accept-missed dead")
    assert dead["command"] in " ".join(findings(env, "problem"))
    env.run("prune", "--accept-missed", "dead", "--dry-run", code=2)
    env.run("prune", "--accept-missed", "dead")
    assert (missed(env), findings(env, "problem")) == (set(), [])
    assert "no consumer named dead has missed" in env.run("prune", "--accept-missed", "dead", code=1).stderr


def test_neither_an_outage_nor_another_nats_system_makes_it_forget(lab, env):
    publish(env, "a")
    env.js.create_consumer("OUTBOX", "reader")
    prune(env)
    purge(env)
    prune(env)
    other = lab.nats()
    other.client().create_stream()
    assert "another NATS system" in prune(env, code=1, nats_url=other.url)["holder"]["problem"]
    env.nats.stop()
    prune(env, code=1)
    env.nats.start()
    assert (prune(env)["events"], missed(env)) == (0, {"reader"})


def test_a_publisher_shows_every_lag_even_if_nothing_is_ever_pruned(env):
    env.configure(retention="forever")
    publish(env, "a", "a", "a")
    for name, count in (("fast", 3), ("slow", 1)):
        env.js.create_consumer("OUTBOX", name)
        consume(env, name, count)
    publisher = env.start(listen=True, database_url=env.url(env.role("publisher")))
    wait_until(lambda: "outboxd_consumer_lag_messages" in publisher.metrics().names, "the lag")
    value = publisher.metrics().value
    assert [value("outboxd_consumer_lag_messages", consumer=name) for name in ("fast", "slow")] == [0, 2]
    assert value("outboxd_consumer_lag_seconds", consumer="fast") == value("outboxd_consumer_missed") == 0
    assert value("outboxd_consumer_lag_seconds", stream="OUTBOX", consumer="slow") == pytest.approx(8 * DAY, 0.01)
    assert re.search(r"Consumers +slow on OUTBOX: 2 messages and 8d\S* behind\n +fast on OUTBOX: up to date",
                     env.run("status").stdout)


def test_a_publisher_that_may_not_look_holds_events_names_the_permission_and_sends(lab):
    env = lab.env(nats=lab.nats(login={"user": "admin", "password": "a"}, config="""authorization { users: [
        {user: admin, password: a},
        {user: limited, password: b, permissions: {publish: {deny: ["$JS.API.CONSUMER.LIST.>"]}}}]}"""))
    env.configure(retention="0")
    env.js.create_stream()
    publisher = env.start("--nats-user", "limited", listen=True, env={"OUTBOXD_NATS_PASSWORD": "b"})
    publisher.wait_log(r"pruning is held back.*\$JS.API.CONSUMER.LIST.OUTBOX", "warn")
    env.emit_many(50, aggregates=5)
    env.wait_sent()
    wait_until(lambda: publisher.metric("outboxd_consumers_unknown") == 1, "the metric", ignore=KeyError)
    assert len(env.assert_delivered()) == 50
    assert "$JS.API.CONSUMER.LIST.OUTBOX" in env.run("status").stdout
    assert "$JS.API.CONSUMER.LIST.OUTBOX" in " ".join(findings(env, "warning"))
    env.configure(hold_consumers="none")
    wait_until(lambda: not kept(env), "pruning")


def test_sql_names_subjects_and_reads_filters_as_the_publisher_and_nats_do(env):
    env.configure(subject="x.{aggregate_type}.id-{aggregate_id}.{event_type}")
    for text in ("plain", "a b", "a.b", "é%€", "{event_type}", "*", "\\&"):
        env.emit(text, text, text)
    env.drain()
    subjects = {message.subject for message in env.messages()}
    assert {subject for subject, in env.sql("SELECT outbox._subject_of(e) FROM outbox.event e")} == subjects
    for number, wanted in enumerate(
            ("x.>", "x.*.*.*", "x.*.*.a.b", "x.a%20b.>", "x.pl(in.>", "x.*", "x.plain.*.plain")):
        env.js.create_consumer("OUTBOX", f"c{number}", filter_subject=wanted)
        assert env.one("SELECT count(*) FROM unnest(%s::text[]) s WHERE s ~ outbox._filter_pattern(%s::text[])",
                       [list(subjects), [wanted]]) == env.js.consumer_info("OUTBOX", f"c{number}")["num_pending"]


def answer(env, name, *kinds):
    for message, kind in zip(consume(env, name, len(kinds), ack=False), kinds):
        env.js.ack(message, kind)


@pytest.mark.parametrize("remove, read_at", [(purge, 1), (expire, 1), (purge, 0)])
def test_what_a_running_consumer_kept_refusing_is_missed_when_it_leaves_the_stream(any_env, remove, read_at):
    env = any_env
    publish(env, *["a"] * 4)
    env.js.create_consumer("OUTBOX", "failing", ack_wait=10**9)
    for turn in range(2):
        if turn == read_at:
            assert (prune(env)["events"], missed(env)) == (0, set())
        answer(env, "failing", *[b"-NAK"] * 4)
    remove(env)
    wait_until(lambda: env.js.consumer_info("OUTBOX", "failing")["num_ack_pending"] == 0, "NATS to drop them")
    assert (prune(env)["events"], missed(env)) == (0, {"failing"})
    assert findings(env, "problem")


def exhaust(env, name, times, count):
    for _ in range(times):
        answer(env, name, *[b"-NAK"] * count)
    assert env.js.fetch("OUTBOX", name, wait=0.1) == []


@pytest.mark.parametrize("max_deliver, goes_on, watched", [(1, False, True), (1, False, False), (2, True, True)])
def test_what_used_up_max_deliver_is_kept_named_and_mended(any_env, max_deliver, goes_on, watched):
    """If it `goes_on`, a later acknowledgement lifts its floor over them before anything looks."""
    env = any_env
    publish(env, *["a"] * 5)
    env.js.create_consumer("OUTBOX", "failing", max_deliver=max_deliver)
    consume(env, "failing", 1)
    if watched:
        assert prune(env)["events"] == 1
    exhaust(env, "failing", max_deliver, 4)
    if goes_on:
        env.js.js_publish("outbox.another.writer", b"")
        consume(env, "failing", 1)
    prune(env)
    assert (kept(env), missed(env)) == ({"A": [2, 3, 4, 5]}, {"failing"})
    assert "max_deliver" in findings(env, "problem")[0]

    env.run("replay", "--consumer", "failing")
    env.drain()
    age(env, "1 hour")
    assert (prune(env)["events"], missed(env)) == (0, set())
    assert [message.number for message in consume(env, "failing", 4)] == [2, 3, 4, 5]
    assert (prune(env)["events"], missed(env)) == (4, set())


def test_max_deliver_holds_nothing_that_was_answered_or_given_up(any_env):
    env = any_env
    publish(env, "a", "a")
    for name in ("terminates", "recovers", "given_up"):
        env.js.create_consumer("OUTBOX", name, max_deliver=2)
    env.js.create_consumer("OUTBOX", "never_answers", max_deliver=1, ack_policy="none")
    assert len(env.js.fetch("OUTBOX", "never_answers", 2, wait=10)) == 2
    exhaust(env, "given_up", 2, 2)
    for name in ("terminates", "recovers"):
        answer(env, name, b"-NAK", b"-NAK")
    assert (prune(env)["events"], missed(env)) == (0, {"given_up"})
    answer(env, "terminates", b"+TERM", b"+TERM")
    answer(env, "recovers", b"+ACK", b"+ACK")
    env.run("prune", "--accept-missed", "given_up")
    prune(env)
    assert (kept(env), missed(env)) == ({}, set())


@pytest.mark.extra
@pytest.mark.parametrize("version", ["2.10", "newest"])
def test_a_replicated_consumer_that_used_up_max_deliver_holds_its_events(lab, version):
    env = lab.env(nats=lab.nats(nodes=3, version=version))
    env.js.create_stream(num_replicas=3)
    publish(env, "a", "a")
    env.js.create_consumer("OUTBOX", "failing", max_deliver=1, ack_wait=10**8)

    def given_up():
        env.js.fetch("OUTBOX", "failing", wait=0.2)
        info = env.js.consumer_info("OUTBOX", "failing")
        return (info["delivered"]["stream_seq"], info["num_ack_pending"]) == (2, 0)

    wait_until(given_up, "NATS to give both up", ignore=NoResponders)
    assert [prune(env)["events"] for _ in range(2)] == [0, 0]
    assert missed(env) == {"failing"}
