"""The slowest durable consumer sets retention."""

import pytest

import upgrade
from support import storage, wait_until
from support.history import consume, kept, prune, retention_status
from support.storage import age


def publish(env, count=6, by="8 days"):
    """`count` expired events of order A, in a real stream."""
    for _ in range(count):
        env.emit("order", "A")
    env.drain()
    age(env, by)


def test_the_slowest_named_consumer_holds(env):
    publish(env)
    for name in ("fast", "slow", "unnamed"):
        env.js.create_consumer("OUTBOX", name)
    env.configure(hold_consumers="fast, slow")
    consume(env, "fast", 6)
    consume(env, "slow", 5, leave=[3])
    holder = prune(env)["holder"]
    assert kept(env) == {"A": [3, 4, 5, 6]}
    assert (holder["kind"], holder["name"], holder["stream"], holder["stream_seq"]) == ("consumer", "slow", "OUTBOX", 2)
    assert env.one("SELECT created_at = %s::timestamptz FROM outbox.event WHERE seq = 3", [holder["since"]])

    env.configure(hold_consumers="fast")
    assert prune(env)["holder"] is None
    assert not kept(env)


def test_by_default_every_durable_consumer_of_every_stream_holds(env):
    env.js.create_stream("BILLING", ["billing.>"])
    env.sql("SELECT outbox.route('invoice', 'BILLING', 'billing.{event_type}')")
    for _ in range(4):
        env.emit("invoice", "B")
    publish(env)
    env.js.create_consumer("OUTBOX", inactive_threshold=600 * 10**9)
    env.js.create_consumer("BILLING", "ledger")
    for n in range(260):  # more than one page of the list, all of them ahead of the last
        env.js.create_consumer("BILLING", f"a{n}", deliver_policy="new", mem_storage=True)
    consume(env, "ledger", 1, "BILLING")
    assert prune(env)["holder"]["name"] == "ledger"
    assert kept(env) == {"B": [2, 3, 4]}
    consume(env, "ledger", 2, "BILLING")
    prune(env)
    assert kept(env) == {"B": [4]}


def test_a_stream_that_was_given_up_and_deleted_holds_nothing(env):
    env.js.create_stream("BILLING", ["billing.>"])
    env.sql("SELECT outbox.route('invoice', 'BILLING', 'billing.{event_type}')")
    env.emit("invoice", "B")
    publish(env)
    env.js.delete_stream("BILLING")
    prune(env, code=1)
    assert kept(env) == {"B": [1]}
    env.sql("SELECT outbox.route('invoice', NULL)")
    assert prune(env)["events"] == 1


def test_a_filtered_consumer_with_nothing_to_read_holds_nothing(env):
    env.emit("user", "U")
    env.drain()
    env.js.create_consumer("OUTBOX", "users", filter_subject="outbox.user.>")
    publish(env)
    env.configure(hold_consumers="users")
    assert prune(env)["events"] == 0
    consume(env, "users", 1)
    assert prune(env)["events"] == 7


def test_an_unknown_position_holds_everything(env):
    publish(env)
    env.configure(hold_consumers="typo")
    result = prune(env, code=1)
    assert (result["events"], result["holder"]["name"]) == (0, "typo")
    assert "no stream has a consumer of this name" in result["holder"]["problem"]

    env.js.create_consumer("OUTBOX", "reader")
    consume(env, "reader", 6)
    env.nats.stop()
    for setting in ("reader", "*"):
        env.configure(hold_consumers=setting)
        assert prune(env, code=1)["events"] == 0
    assert "position of consumer * is unknown" in env.run("prune", code=1).stderr
    env.nats.start()
    assert prune(env)["events"] == 6
    assert retention_status(env)["holds"][0]["problem"] is None


def test_a_consumer_that_may_not_be_read_holds_everything(lab):
    nats = lab.nats(login={"user": "admin", "password": "a"}, config="""authorization { users: [
        {user: admin, password: a},
        {user: limited, password: b, permissions: {publish: {deny: ["$JS.API.CONSUMER.>"]}}}]}""")
    env = lab.env(nats=nats)
    env.emit()
    env.drain("--nats-user", "admin", "--nats-password", "a")
    age(env)
    result = prune(env, code=1, env={"OUTBOXD_NATS_USER": "limited", "OUTBOXD_NATS_PASSWORD": "b"})
    assert result["events"] == 0
    assert "CONSUMER.LIST" in result["holder"]["problem"]


def test_a_publisher_caps_a_dead_consumer_loudly(env):
    env.configure(retention="forever")
    publish(env, 2, "20 days")
    publish(env, 3, "20 days")
    env.js.create_consumer("OUTBOX", "dead")
    env.configure(hold_consumers="dead", retention="7d")
    publisher = env.start(database_url=env.url(env.role("publisher")))
    publisher.wait_log(r"retention_max \(30d\) has pruned events that consumer dead", "warn")
    assert kept(env) == {"A": [3, 4, 5]}
    status = retention_status(env)
    assert (status["capped"], status["holder"]["name"]) == (True, "dead")
    assert env.one("SELECT count(*) FROM outbox.journal WHERE action = 'retention_capped'") == 1

    consume(env, "dead", 5)
    wait_until(lambda: not kept(env), "the rest to be pruned")
    assert (retention_status(env)["capped"], retention_status(env)["holder"]) == (False, None)


@pytest.mark.extra
def test_a_consumer_on_a_cluster_holds_with_and_without_a_quorum(lab):
    env = lab.env(nats=lab.nats(nodes=3, version="2.10"))
    publish(env)
    env.js.create_consumer("OUTBOX", "reader")
    consume(env, "reader", 2)
    wait_until(lambda: env.js.consumer_info("OUTBOX", "reader")["ack_floor"]["stream_seq"] == 2, "the floor to move")
    assert prune(env)["events"] == 2
    for node in env.nats.nodes[1:]:
        node.kill()
    env.run("prune", code=None)  # the last node answers for a while, until it finds itself alone
    assert kept(env) == {"A": [3, 4, 5, 6]}


def test_none_lets_no_consumer_hold_and_needs_no_nats(env):
    publish(env)
    env.js.create_consumer("OUTBOX", "reader")
    assert prune(env)["events"] == 0
    assert [env.run("config", "hold_consumers", value).stdout for value in ("", "None")] == ["none\n"] * 2
    env.nats.stop()
    assert prune(env)["events"] == 6


@pytest.mark.parametrize("stored, wanted", [(None, ["*"]), ("", []), ("none", ["none"]), ("a,b", ["a", "b"])])
def test_a_setting_stored_by_the_first_release_keeps_its_meaning(lab, stored, wanted):
    env, _ = upgrade.load(lab, "0.1.0")
    if stored is not None:
        env.configure(hold_consumers=stored)
    env.run("migrate")
    assert sorted(env.one("SELECT outbox._prune_plan()")["hold_consumers"]) == wanted


def test_a_late_event_is_kept_from_when_it_was_sent(env):
    def sent(ago):
        storage.set_sent_ago(env, ago)
        return prune(env)["events"]

    for name in "ABC":
        env.emit("order", name)
    age(env, "40 days")
    env.drain()
    assert sent("6 days") == 0, "for retention"
    env.js.create_consumer("OUTBOX", "reader")
    consume(env, "reader", 1)
    env.sql("SELECT outbox.hold('export', '-infinity')")
    assert sent("29 days") == 0, "and by a hold, for retention_max"
    env.sql("SELECT outbox.release('export')")
    assert sent("29 days") == 1, "and by a consumer"
    assert sent("31 days") == 2
