"""A publisher that reaches another NATS system serves and creates nothing, until an operator moves the outbox."""

import contextlib

import pytest

from support import stays_true, storage, wait_until
from support.faults import journal, lane_shares, last_error, steady_load, wait_progress, wait_settled, wait_shares

STRAY = "may be the wrong system or account.*outboxd confirm nats"


@pytest.fixture
def other(lab):
    return lab.nats()


def send_some(env):
    env.emit_many(50, aggregates=10)
    env.drain()


def assert_no_harm(env):
    wait_settled(env)
    env.assert_delivered()
    assert not journal(env, "loss") and not journal(env, "epoch")


def assert_is_stray(publisher):
    publisher.wait_log(STRAY, "error")
    publisher.wait_for(lambda: publisher.metric("outboxd_lanes_held") == 0, "the stray to hold no lanes")
    ready = publisher.get("/readyz")
    assert ready.status == 503 and "wrong NATS system" in ready.text


@pytest.mark.threads
@pytest.mark.parametrize("there", ["no stream", "an empty stream", "a longer stream", "a purged stream"])
def test_stray_beside_a_healthy_publisher_serves_nothing(env, other, there):
    js = other.client()
    if there != "no stream":
        js.create_stream()
    for _ in range(1000 if there in ("a longer stream", "a purged stream") else 0):
        js.js_publish("outbox.stranger")
    if there == "a purged stream":
        js.purge_stream()
    before = js.stream_names(), js.count()
    env.start()
    env.wait_state(env.emit())
    with steady_load(env, batch=10):
        assert_is_stray(env.start(nats_url=other.url, listen=True))
        wait_progress(env, 50)
        assert lane_shares(env) == [16]
    assert_no_harm(env)
    assert (js.stream_names(), js.count()) == before


@pytest.mark.parametrize("receipts", ["fresh", "old", "pruned", "of the first release"])
def test_stray_that_starts_alone_serves_nothing_and_says_why(env, other, receipts):
    send_some(env)
    if receipts == "old":
        storage.age_receipts(env)
    elif receipts == "pruned":
        storage.drop_receipts(env)
    elif receipts == "of the first release":
        env.sql("SELECT outbox._forget_nats()")
    waiting = env.emit()
    assert_is_stray(env.start(nats_url=other.url, listen=True))
    wait_until(lambda: "wrong system" in last_error(env, waiting), "the event to say why it waits")
    wait_shares(env, [])
    assert other.client().stream_names() == [] and env.state(waiting) == "pending"

    env.start()
    assert_no_harm(env)
    wait_until(lambda: env.one("SELECT last_error FROM outbox.stream") is None, "the reason to go")


def test_another_account_of_the_same_server_is_another_system(lab):
    accounts = ", ".join(f"{name} {{ jetstream: enabled, users: [{{user: {name}, password: p}}] }}" for name in "ab")
    nats = lab.nats(config=f"accounts {{ {accounts} }}", login={"user": "a", "password": "p"})
    env = lab.env(nats=nats)
    env.emit_many(5)
    env.drain(nats_url=f"nats://a:p@127.0.0.1:{nats.port}")
    assert_is_stray(env.start(nats_url=f"nats://b:p@127.0.0.1:{nats.port}", listen=True))
    assert nats.client(user="b").stream_names() == []
    assert_no_harm(env)


def test_stray_at_a_known_address_is_overruled_and_stays_so(lab, env, other):
    """As with a sidecar's localhost, which is another server in each pod."""
    send_some(env)
    env.sql("INSERT INTO outbox.nats_site SELECT login, %s, 'gone', false, publisher, seen_at FROM outbox.nats_site",
            [f"127.0.0.1:{other.port}"])
    healthy = env.start()
    wait_shares(env, [16])
    stray = env.start(nats_url=other.url, listen=True)
    stray.wait_log("another publisher finds it whole")
    assert_is_stray(stray)

    healthy.stop()
    stray.stop()
    assert_is_stray(env.start(nats_url=other.url, listen=True))
    assert other.client().stream_names() == []
    assert_no_harm(env)


def test_first_publishers_on_two_systems_agree_on_one(env, other):
    publishers = [env.start(), env.start(nats_url=other.url)]
    env.emit_many(100, aggregates=50)
    env.wait_sent()
    wait_until(lambda: any(each.logs(STRAY) for each in publishers), "one to call itself a stray")
    assert sorted([env.js.count(), other.client().count()]) == [0, 100]
    assert sorted([env.js.stream_names(), other.client().stream_names()]) == [[], ["OUTBOX"]]


def test_outbox_that_has_sent_nothing_takes_a_corrected_address(env, other):
    env.drain(nats_url=other.url)
    send_some(env)
    assert_no_harm(env)


def test_new_address_of_the_same_system_needs_no_command(lab, env):
    send_some(env)
    env.js.purge_stream()
    env.nats.restart()
    env.emit()
    env.drain(nats_url=f"nats://127.0.0.1:{lab.proxy(env.nats.port).port}")
    assert env.js.count() == 1 and not journal(env, "loss")


def test_stray_goes_on_to_the_right_address_in_its_list(env, other):
    send_some(env)
    env.emit()
    env.drain(nats_url=f"{other.url},{env.nats_url}")
    assert_no_harm(env)
    assert other.client().stream_names() == []


@pytest.mark.parametrize("action", ["--repair", "--accept-loss"])
def test_verify_does_not_take_another_system_for_a_loss(env, other, action):
    send_some(env)
    assert "may be the wrong system" in env.run("verify", action, nats_url=other.url, code=3).stderr
    assert env.states() == {"sent": 50} and env.one("SELECT state FROM outbox.stream") == "ok"
    env.run("verify")
    assert_no_harm(env)


def confirm(env, code=0):
    return env.run("confirm", "nats", database_url=env.url(env.role("operator")), code=code)


@pytest.mark.parametrize("history", ["recent", "resent", "given up"])
def test_deliberate_move_to_an_empty_system(env, other, history):
    send_some(env)
    if history != "recent":
        storage.age_receipts(env)
    assert "no publisher is connected" in confirm(env, code=3).stderr
    old = env.start()
    wait_shares(env, [16])
    new = env.start(nats_url=other.url, listen=True)
    assert_is_stray(new)
    wait_until(lambda: env.one("SELECT count(*) FROM outbox.publisher WHERE notes->'stray' = 'true'"), "its heartbeat")
    assert "Stop it first" in confirm(env, code=3).stderr
    old.stop()
    env.emit("invoice")

    confirm(env)
    assert [entry["address"] for entry in journal(env, "confirm_nats")] == [f"127.0.0.1:{other.port}"]
    wait_until(lambda: journal(env, "loss"), "the missing history to be noticed")
    if history != "recent":
        assert journal(env, "loss")[0]["state"] == "halted"
        env.run("verify", "--repair" if history == "resent" else "--accept-loss", nats_url=other.url)
    wait_settled(env)
    new.wait_ready()
    former, env.js = env.js, other.client()
    env.assert_delivered(where="aggregate_type = 'invoice'" if history == "given up" else "true")

    new.stop()
    env.emit()
    assert_is_stray(env.start(listen=True))
    assert former.count() == 50


def copy_stream(env, other):
    other.put_back(env.nats.copy_store())


def test_deliberate_move_with_the_stream_copied_resends_nothing(env, other):
    send_some(env)
    copy_stream(env, other)
    env.emit()
    new = env.start(nats_url=other.url)
    env.wait_sent()
    confirm(env)
    env.js = other.client()
    assert_no_harm(env)

    new.stop()
    assert_is_stray(env.start(listen=True))


@pytest.mark.slow
def test_publishers_on_two_copies_of_a_stream_settle_on_one(env, other):
    send_some(env)
    copy_stream(env, other)
    publishers = [env.start(), env.start(nats_url=other.url)]
    wait_shares(env, [8, 8])
    with steady_load(env, batch=20):
        wait_until(lambda: any(each.logs(STRAY) for each in publishers), "one to call itself a stray")
        wait_until(lambda: journal(env, "loss"), "the other to miss what went there")
    wait_settled(env)
    wanted = env.expected().keys()
    with contextlib.closing(other.client()) as js:
        wait_until(lambda: any(wanted <= {message.event_id for message in each.read_stream("OUTBOX")}
                               for each in (env.js, js)), "one stream to hold every event")
    stays_true(lambda: lane_shares(env) == [16], "one publisher serves")
