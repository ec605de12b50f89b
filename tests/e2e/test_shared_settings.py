"""`outboxd config`, outbox.configure and outbox.route, and how publishers follow them."""

import psycopg
import pytest

from support import stays_true, wait_until

DAY_NS = 86_400 * 10**9


def test_defaults(env):
    settings = env.run("config", "--json").json()
    assert settings.pop("source").startswith(f"/outbox/{env.database}/")
    assert settings.items() >= {
        "stream": "OUTBOX", "subject": "outbox.{aggregate_type}.{event_type}", "create_stream": "true",
        "stream_replicas": "auto", "stream_max_age": "30d", "max_event_bytes": "1000000", "resend_window": "10m",
        "on_loss": "halt", "retention": "7d", "retention_max": "30d", "hold_consumers": "*"}.items()
    assert {line.split()[0] for line in env.run("config").stdout.splitlines()} == {"source", *settings}


def test_a_setting_can_be_changed_shown_and_reset(env):
    for name, value in [("stream", "EVENTS"), ("subject", "a.{aggregate_id}.x-{event_type}"), ("source", "urn:%C3%A9"),
                        ("create_stream", "false"), ("stream_replicas", "3"), ("stream_max_age", "forever"),
                        ("max_event_bytes", "2048"), ("resend_window", "250ms"), ("on_loss", "continue"),
                        ("retention", "5s"), ("retention_max", "12h"), ("hold_consumers", "none")]:
        env.run("config", name, value)
        assert env.one("SELECT value FROM outbox.config() WHERE name = %s", [name]) == value
    assert env.run("config", "retention").stdout == "5s\n"
    env.run("config", "retention", "--reset")
    assert env.run("config", "retention", "--json").json() == {"retention": "7d"}
    assert env.sql("SELECT detail FROM outbox.journal WHERE detail->>'name' = 'retention' ORDER BY id") == [
        ({"name": "retention", "from": "7d", "to": "5s"},), ({"name": "retention", "from": "5s", "to": "7d"},)]


def test_a_wrong_value_is_refused_by_name_and_changes_nothing(env):
    before = env.run("config").stdout
    for name, values in {
        "stream": ["", "a.b", "a b", "*", "a/b", "x" * 300],
        "subject": ["", "a..b", "a.", "a.*", "a.>", "a b", "a.{nope}", "a.{event_type", "{aggregate_type}.x",
                    "$JS.API.x", "_INBOX.x", "a\r\nb"],
        "source": ["", "a\nb"], "create_stream": ["maybe"], "stream_replicas": ["0", "6", "x"],
        "max_event_bytes": ["0", "-1", "1MB", "9" * 30], "on_loss": ["ignore"],
        "retention": ["7", "-1d", "1M", "soon", "99999999d"], "resend_window": [""], "hold_consumers": ["a.b", "a,,b"],
    }.items():
        for value in values:
            with pytest.raises(psycopg.errors.InvalidParameterValue, match=name):
                env.configure(**{name: value})
    assert "retention" in env.run("config", "retention", "soon", code=2).stderr
    for arguments in (["retension"], ["retension", "1d"]):
        assert "retension" in env.run("config", *arguments, code=2).stderr
    assert "--reset takes" in env.run("config", "retention", "1d", "--reset", code=2).stderr
    assert env.run("config").stdout == before


def test_the_default_stream_is_created_when_missing(env):
    env.emit()
    env.drain()
    config = env.js.stream_info()["config"]
    assert (config["storage"], config["retention"], config["num_replicas"], config["max_age"]) == (
        "file", "limits", 1, 30 * DAY_NS)
    assert env.js.stream_names() == ["OUTBOX"]


@pytest.mark.parametrize("max_age, nanoseconds", [("7d", 7 * DAY_NS), ("forever", 0), ("1m", 60 * 10**9)])
def test_a_created_stream_follows_the_settings(env, max_age, nanoseconds):
    env.configure(stream="SHOP", subject="shop.v1.{aggregate_type}.{aggregate_id}", stream_max_age=max_age,
                  source="urn:my%20shop")
    env.emit("order", 7)
    env.drain()
    [message] = env.assert_delivered("SHOP")
    assert (message.subject, message.headers["ce-source"]) == ("shop.v1.order.7", "urn:my%2520shop")
    assert env.js.stream_info("SHOP")["config"]["max_age"] == nanoseconds


@pytest.mark.slow
@pytest.mark.extra
def test_a_stream_created_on_a_cluster_has_three_replicas(lab):
    env = lab.env(nats=lab.nats(nodes=3, version="2.10"))
    env.emit_many(100, aggregates=10)
    env.drain()
    assert env.js.stream_info()["config"]["num_replicas"] == 3
    env.assert_delivered()


def test_a_stream_that_cannot_be_created_names_the_settings(env):
    env.configure(stream_replicas=3)
    event_id = env.emit()
    env.start().wait_log("cannot create stream OUTBOX.*stream_replicas")
    env.configure(stream_replicas="auto")
    env.wait_state(event_id)


def test_an_existing_stream_is_never_changed(env):
    config = env.js.create_stream(subjects=["outbox.>", "other"], storage="memory", max_age=DAY_NS)["config"]
    env.emit()
    env.drain()
    env.assert_delivered()
    assert env.js.stream_info()["config"] == config


def test_a_setting_for_created_streams_says_that_it_changes_none(lab):
    env = lab.env(migrate=False)
    assert "counts only" not in env.run("migrate", "--set", "stream_max_age=7d").stderr
    env.emit()
    env.drain()
    names = [name for name in env.run("config", "--json").json() if name.startswith("stream_")]
    values = {"stream_replicas": "1", "stream_max_age": "30d", "stream_max_bytes": "1GiB"}
    assert names == list(values)
    for name, value in values.items():
        for command in (["config", name, value], ["migrate", "--set", f"{name}={value}"]):
            assert f"{name} counts only when a stream is created. If OUTBOX exists" in env.run(*command).stderr
    assert env.run("config", "retention", "1d").stderr == env.run("config", "stream_max_age").stderr == ""


def test_without_create_stream_events_wait_for_it(env):
    env.configure(create_stream="false")
    event_id = env.emit()
    env.start()
    assert "OUTBOX" in wait_until(lambda: env.one("SELECT last_error FROM outbox.events"), "a reason")
    assert (env.js.stream_names(), env.state(event_id)) == ([], "pending")
    env.js.create_stream()
    env.wait_sent()
    env.assert_delivered()


def test_running_publishers_follow_a_change(env):
    env.start()
    env.start()
    env.emit_many(32, aggregates=32)
    env.wait_sent()
    env.run("config", "subject", "outbox.v2.{aggregate_id}")
    env.emit_many(32, aggregates=32)
    env.wait_sent()
    assert {message.subject for message in env.assert_delivered()[32:]} == {f"outbox.v2.{n}" for n in range(1, 33)}


def test_routes_send_types_to_their_own_streams(env):
    env.js.create_stream("INVOICES", ["billing.>"])
    env.js.create_stream("USERS", ["people.*"])
    env.sql("SELECT outbox.route('Billing::Invoice', 'INVOICES', 'billing.{aggregate_type}.{event_type}')")
    env.sql("SELECT outbox.route('user', 'USERS', 'people.{aggregate_id}')")
    routed = {"order": "OUTBOX", "Billing::Invoice": "INVOICES", "user": "USERS", "User": "OUTBOX"}
    for aggregate_type in routed:
        env.emit_many(60, aggregates=20, aggregate_type=aggregate_type)
    env.drain()
    assert set(env.sql("SELECT aggregate_type, stream FROM outbox.events")) == set(routed.items())
    subjects = {stream: {message.subject for message in env.assert_delivered(stream, f"stream = '{stream}'")}
                for stream in set(routed.values())}
    assert subjects == {"OUTBOX": {"outbox.order.changed", "outbox.User.changed"},
                        "INVOICES": {"billing.Billing%3A%3AInvoice.changed"},
                        "USERS": {f"people.{n}" for n in range(1, 21)}}


def test_a_route_without_a_subject_uses_the_shared_template(env):
    env.js.create_stream(subjects=["outbox.order.>"])
    env.js.create_stream("USERS", ["outbox.user.>"])
    env.sql("SELECT outbox.route('user', 'USERS')")
    env.emit("user")
    env.drain()
    assert [message.subject for message in env.assert_delivered("USERS")] == ["outbox.user.changed"]


def test_a_stream_that_was_replaced_before_any_publisher_ran_is_forgotten(lab):
    env = lab.env(migrate=False)
    listed = "SELECT s ->> 'name' FROM jsonb_array_elements(outbox.status() -> 'streams') s"
    env.run("migrate", "--set", "stream=FIRST")
    assert env.sql(listed) == [("FIRST",)]
    env.emit("order")
    env.configure(stream="SECOND")
    assert env.sql(listed) == [("SECOND",)]
    env.drain()
    env.configure(stream="THIRD")
    assert env.sql(listed) == [("SECOND",), ("THIRD",)]


def test_a_route_s_stream_is_awaited_not_created(env):
    env.start()
    env.wait_state(env.emit("order"))
    env.sql("SELECT outbox.route('user', 'USERS', 'people.{event_type}')")
    waiting = env.emit("user")
    env.wait_state(env.emit("order"))
    assert "USERS" in wait_until(lambda: env.one("SELECT max(last_error) FROM outbox.events"), "a reason")
    assert (env.js.stream_names(), env.state(waiting)) == (["OUTBOX"], "pending")
    env.js.create_stream("USERS", ["people.>"])
    env.wait_state(waiting)

    env.sql("SELECT outbox.route('user', NULL)")
    env.wait_state(env.emit("user"))
    assert env.sql("SELECT stream FROM outbox.events WHERE aggregate_type = 'user' ORDER BY aggregate_seq") == [
        ("USERS",), ("OUTBOX",)]


def test_an_acknowledgement_from_another_stream_does_not_count(env):
    env.js.create_stream("USERS", ["people.>"])
    env.sql("SELECT outbox.route('user', 'USERS')")  # but outbox.user.> belongs to the default stream
    event_id = env.emit("user")
    env.start()
    wait_until(lambda: "USERS" in (env.one("SELECT last_error FROM outbox.events") or ""), "the reason")
    stays_true(lambda: env.state(event_id) != "sent", "the event is not marked sent", seconds=0.3)


def test_a_wrong_route_is_refused_by_argument(env):
    for arguments, name in [(["", "S", None], "aggregate_type"), ([None, "S", None], "aggregate_type"),
                            (["user", "a.b", None], "stream"), (["user", None, "a.b"], "stream"),
                            (["user", "S", "a.>"], "subject")]:
        with pytest.raises(psycopg.errors.InvalidParameterValue, match=name):
            env.sql("SELECT outbox.route(%s, %s, %s)", arguments)
    assert env.sql("SELECT * FROM outbox.routes") == []
