"""Hosted and shared NATS systems: sending works, or both the log and `doctor` name the one setting."""

import re

import pytest

from e2e.test_doctor import Report
from support import wait_until
from support.audit import assert_clean
from support.faults import last_error
from support.hosted import hosted_env, hub_and_leaf, leave_unmarked

MB = 1 << 20


def assert_both_say(env, pattern, *flags):
    Report(env, *flags).expect("streams", "problem", pattern)
    publisher = env.start(*flags)
    publisher.wait_log(pattern)
    publisher.stop()


def test_an_account_that_requires_and_caps_max_bytes(lab):
    env, login = hosted_env(lab, {"max_bytes_required": True, "disk_max_stream_bytes": 8 * MB})
    env.emit()
    assert_both_say(env, "stream_max_bytes SIZE", *login)
    env.configure(stream_max_bytes="9MB")
    assert_both_say(env, "set stream_max_bytes to what the account", *login)
    env.configure(stream_max_bytes="8MB")
    Report(env, *login).expect("streams", "warning", "does not exist yet")
    env.drain(*login)
    assert env.js.stream_info()["config"].items() >= {"max_bytes": 8 * MB, "discard": "new"}.items()
    assert Report(env, *login).levels("stream_settings") == {"ok"}


@pytest.mark.parametrize("version", [None, pytest.param("2.10", marks=pytest.mark.extra)])
def test_an_account_without_room_for_the_stream(lab, version):
    env, login = hosted_env(lab, {"streams": 2, "disk_storage": MB}, version=version)
    env.configure(stream_max_bytes="2MB")
    assert_both_say(env, "set stream_max_bytes", *login)
    env.configure(stream_max_bytes="unlimited")
    env.js.create_stream("ORDERS", ["outbox.order.>"])
    assert_both_say(env, "name that stream with `outboxd config stream NAME`", *login)
    env.js.update_stream("ORDERS", subjects=["orders"])
    env.js.create_stream("OTHER", ["other"])
    assert_both_say(env, "name a stream that exists", *login)

    env.js.delete_stream("OTHER")
    env.emit_many(10, padding=97_000)
    env.drain(*login)
    Report(env, *login).expect("stream_settings", "warning", f"over 90% of its {MB} bytes")


def test_a_full_stream_keeps_old_events_and_new_ones_wait(env):
    env.configure(stream_max_bytes="1MB")
    env.emit_many(15, padding=100_000)
    publisher = env.start()
    publisher.wait_log("maximum bytes exceeded")
    assert [message.number for message in env.messages()] == list(range(1, 11))
    env.js.update_stream(max_bytes=4 * MB)
    env.wait_sent()
    env.assert_delivered()


def test_an_account_with_room_for_one_connection(lab):
    env, login = hosted_env(lab, {"conn": 1})
    Report(env, *login).expect("nats", "warning", "needs two connections")


@pytest.mark.extra
def test_an_account_with_only_a_tier_of_one_replica(lab):
    env, login = hosted_env(lab, {}, {"R1": {}}, nodes=3, version="2.10")
    env.emit()
    env.configure(stream_replicas=3)
    assert_both_say(env, "set stream_replicas to a number for which the account has a tier", *login)
    env.configure(stream_replicas="auto")
    Report(env, *login).expect("streams", "warning", "will have 1 replica")
    env.drain(*login)
    env.assert_delivered()


@pytest.mark.parametrize("version", [None, pytest.param("2.10", marks=pytest.mark.extra),
                                     pytest.param("newest", marks=pytest.mark.extra)])
def test_three_replicas_come_unasked_only_after_2_9(lab, version):
    env = lab.env(nats=lab.nats(nodes=3, version=version))
    replicas = 3 if env.nats.version >= (2, 10) else 1
    Report(env).expect("streams", "warning", f"will have {replicas} replica")
    assert env.js.stream_names() == []
    env.emit()
    env.drain()
    assert env.js.stream_info()["config"]["num_replicas"] == replicas


IMPORTS = """accounts {
    SHARED { jetstream: enabled, users: [{user: owner, password: o}],
             exports: [{service: "$JS.API.>", response_type: stream}, {service: "outbox.>"}] }
    APP { %s users: [{user: app, password: a}],
          imports: [{service: {account: SHARED, subject: "$JS.API.>"}, to: "JS.shared.API.>"},
                    {service: {account: SHARED, subject: "outbox.>"}}] }
}"""


@pytest.mark.parametrize("own, version", [("", None), ("jetstream: enabled,", None),
                                          pytest.param("jetstream: enabled,", "newest", marks=pytest.mark.extra)])
def test_jetstream_imported_from_another_account(lab, own, version):
    env = lab.env(nats=lab.nats(config=IMPORTS % own, login={"user": "owner", "password": "o"}, version=version))
    login = ["--nats-user", "app", "--nats-password", "a"]
    env.js.create_stream()
    env.emit_many(30, aggregates=3)
    Report(env, *login).expect("streams" if own else "nats", "problem", "--nats-api-prefix")
    stray = env.start(*login)
    stray.wait_log("--nats-api-prefix")
    stray.stop()
    assert not own or env.nats.client(user="app", password="a").stream_names() == []

    flags = [*login, "--nats-api-prefix", "JS.shared.API"]
    env.drain(*login, env={"OUTBOXD_NATS_API_PREFIX": "JS.shared.API"})
    leave_unmarked(lab, env, *flags)
    env.drain(*flags)
    env.assert_delivered()
    assert_clean(env, *flags, verified=50)
    assert Report(env, *flags).levels("read_back") == {"ok"}


def test_a_wrong_api_prefix_is_refused(env):
    assert "--nats-api-prefix must" in env.run("doctor", "--nats-api-prefix", "JS.>", code=2).stderr
    assert "only one of" in env.run("doctor", "--nats-api-prefix", "JS", "--nats-domain", "hub", code=2).stderr


def test_a_leaf_node_gets_no_second_stream_when_the_domain_is_left_out(lab):
    hub, edge = hub_and_leaf(lab)
    env = lab.env(nats=hub)
    env.js.create_stream()
    client = edge.client()
    wait_until(lambda: client.request("outbox.x", headers={"Nats-Expected-Stream": "none"}), "interest",
               ignore=Exception)
    assert_both_say(env, "another account or domain.*--nats-domain", "--nats-url", edge.url)
    assert client.stream_names() == [] and env.js.count() == 0


def test_subjects_that_the_server_maps_into_the_stream_are_sent(lab):
    env = lab.env(nats=lab.nats(config='mappings { "outbox.>": "events.>" }'))
    env.js.create_stream(subjects=["events.>"])
    env.js.api("STREAM.CREATE.COPY", {"name": "COPY", "mirror": {"name": "OUTBOX"}})
    Report(env).expect("subjects", "ok", "through a mapping")
    env.emit_many(300, aggregates=100)
    assert "do not cover" not in env.drain().stderr
    assert {message.subject for message in env.assert_delivered()} == {"events.order.changed"}
    assert_clean(env, verified=300)
    env.wait_messages(300, "COPY")
    env.js.update_stream(max_msgs_per_subject=1000)
    Report(env).expect("stream_settings", "warning", "subjects that the server maps")


def test_subjects_that_lead_to_another_stream_are_not_sent(lab):
    env = lab.env(nats=lab.nats(config='mappings { "outbox.order.>": "events.>", "outbox.user.>": "theirs.>" }'))
    env.js.create_stream(subjects=["events.>"])
    env.js.create_stream("THEIRS", ["theirs.>"])
    stray, mapped = env.emit("user"), env.emit("order")
    env.start()
    env.wait_state(mapped)
    wait_until(lambda: "do not cover outbox.user.changed" in last_error(env, stray), "the reason")
    assert env.js.stream_info("THEIRS")["state"]["last_seq"] == 0
    env.nats.reload('mappings { "outbox.>": "events.>" }')
    env.wait_state(stray)


# The second takes in the made-up type that doctor tries. No two overlap, since the server's choice among such varies.
@pytest.mark.parametrize("mappings", ['"outbox.order.>": "events.>"',
                                      '"outbox.user.>": "theirs.>", "outbox.order.>": "events.a.>", '
                                      '"outbox.outboxd-probe.>": "events.b.>"'])
def test_doctor_sees_a_mapping_of_only_some_types(lab, mappings):
    env = lab.env(nats=lab.nats(config=f"mappings {{ {mappings} }}"))
    env.js.create_stream(subjects=["events.>"])
    env.emit("user"), env.emit("order")
    Report(env).expect("subjects", "warning", "takes only some of our subjects")


def test_doctor_shows_where_the_stream_differs_from_the_settings_and_its_remedy_works(env):
    env.configure(stream_max_age="90m")
    env.emit()
    env.drain()
    env.configure(stream_max_age="30d", stream_max_bytes="1GB", stream_replicas=3)
    report = Report(env)
    for pattern in ["max_age 90m, while the setting stream_max_age is 30d", "max_bytes unlimited.* is 1073741824",
                    "num_replicas 1.* is 3"]:
        report.expect("stream_settings", "warning", pattern)
    for check in report.checks:
        if check["check"] == "stream_settings" and check["remedy"]:
            env.run(*re.search("`outboxd (.*)`", check["remedy"])[1].split())
    assert Report(env).levels("stream_settings") == {"ok"}

    env.js.update_stream(description="a controller's", max_age=0)
    Report(env).expect("stream_settings", "ok", "max_age forever, while the setting stream_max_age is 90m")


@pytest.mark.parametrize("version, config, level, pattern", [
    (None, {"max_msgs_per_subject": 5, "discard": "new", "discard_new_per_subject": True}, "problem",
     "discard_new_per_subject"),
    (None, {"allow_rollup_hdrs": True}, "warning", "allow_rollup_hdrs"),
    (None, {"deny_delete": True}, "warning", "deny_delete"),
    (None, {"subjects": [], "mirror": {"name": "ORIGIN"}}, "problem", "is a mirror"),
    pytest.param("2.10", {"max_msgs_per_subject": 1, "subject_transform": {"src": "outbox.*.*", "dest": "all.$1"}},
                 "warning", "max_msgs_per_subject = 1 and a subject_transform", marks=pytest.mark.extra),
    pytest.param("newest", {"allow_msg_counter": True}, "problem", "allow_msg_counter", marks=pytest.mark.extra),
])
def test_doctor_names_the_options_that_break_a_promise(lab, version, config, level, pattern):
    env = lab.env(nats=lab.nats(version=version))
    env.configure(subject="outbox.{aggregate_type}.{aggregate_id}")
    env.js.create_stream(**config)
    report = Report(env)
    report.expect("stream_settings", level, pattern)
    assert not any("every promise holds" in check["message"] for check in report.checks)


def test_doctor_foresees_that_a_publisher_refuses_another_system(lab, env):
    env.emit()
    env.drain()
    other = lab.nats()
    assert_both_say(env, "may be the wrong system.*does not exist there.*confirm nats", "--nats-url", other.url)
    other.client().create_stream()
    assert_both_say(env, "may be the wrong system.*confirm nats", "--nats-url", other.url)
    assert Report(env, nats_url=f"nats://127.0.0.1:{lab.proxy(env.nats.port).port}").levels("streams") == {"ok"}


def test_doctor_foresees_that_a_lost_stream_of_someone_else_is_not_created(env):
    env.js.create_stream()
    env.emit()
    env.drain()
    env.js.delete_stream()
    assert_both_say(env, "outboxd did not create")
