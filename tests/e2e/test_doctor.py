"""`outboxd doctor`."""

import re

import pytest

from support import TO_CLIENT, nats_frames, storage, wait_until
from support.storage import age, mark_sent
from support.nats_server import tls_config
from support.system import REPO

USERS = """authorization { users: [{user: admin, password: a},
    {user: app, password: hunter2, permissions: {publish: {allow: [%s]}}}]}"""


class Report:
    def __init__(self, env, /, *args, **options):
        result = env.run("doctor", "--json", *args, code=None, **options)
        self.whole = result.json()
        self.checks = self.whole["checks"]
        levels = [each["level"] for each in self.checks]
        assert result.code == ("problem" in levels) == (not self.whole["ok"])
        assert (self.whole["problems"], self.whole["warnings"]) == (levels.count("problem"), levels.count("warning"))
        assert all(bool(each["remedy"]) == (each["level"] in ("warning", "problem")) for each in self.checks)
        assert "hunter2" not in result.stdout + result.stderr

    def levels(self, check):
        return {each["level"] for each in self.checks if each["check"] == check}

    def expect(self, check, level, pattern):
        """One result of the check has this level, and its message and remedy match."""
        results = [each for each in self.checks if each["check"] == check]
        assert any(each["level"] == level and re.search(pattern, f"{each['message']} -> {each['remedy']}")
                   for each in results), results


def test_a_sound_set_up_passes_and_is_left_as_it_was(lab):
    env = lab.env(pg=lab.postgres(fsync=True))
    url = env.url(env.role("publisher"))
    env.start(database_url=url)
    env.wait_state(env.emit())
    report = Report(env, database_url=url)
    assert {each["check"] for each in report.checks if each["level"] != "ok"} <= {"nats_version", "audits"}
    assert env.js.count() == 1
    # A check of the publisher has one for a moment; one that doctor left behind would stay for 5 s.
    wait_until(lambda: env.js.consumer_names("OUTBOX") == [], "no consumer to be left", timeout=2)
    documented = (REPO / "docs/operations.md").read_text()
    assert [each["check"] for each in report.checks if f"| `{each['check']}` |" not in documented] == []

    env.js.update_stream(duplicate_window=10 ** 9)
    text = env.run("doctor").stdout
    assert re.search(r"^warning +stream_settings +stream OUTBOX has a duplicate window of 1s", text, re.M)
    assert "-> Raise its duplicate window" in text and "0 problems" in text and "\x1b" not in text
    env.run("doctor", "--strict", code=1)


def test_servers_that_are_down_are_findings_and_the_rest_is_still_listed(lab, env):
    no_nats = Report(env, nats_url=f"nats://app:hunter2@127.0.0.1:{lab.port()}")
    no_nats.expect("nats", "problem", "cannot connect.*--nats-url")
    no_nats.expect("publishers", "problem", "no publisher is live.*outboxd run")
    assert no_nats.levels("streams") == {"skipped"} and no_nats.levels("schema") == {"ok"}
    no_database = Report(env, database_url=f"postgresql://app:hunter2@127.0.0.1:{lab.port()}/none")
    no_database.expect("database", "problem", "--database-url")
    assert no_database.levels("nats") == {"ok"} and no_database.levels("schema") == {"skipped"}
    assert {each["check"] for each in no_nats.checks} == {each["check"] for each in no_database.checks}
    Report(env, "--nats-domain", "elsewhere").expect("nats", "problem", "JetStream cannot be used")


def test_schema_and_grants(lab):
    env = lab.env(migrate=False)
    Report(env).expect("schema", "problem", "missing.*outboxd migrate")
    env.run("migrate")
    for role in (env.pg.create_role("stranger"), env.role("writer")):
        Report(env, database_url=env.url(role)).expect("grants", "problem", f"{role} is neither.*--grant")
    Report(env, database_url=env.url(env.role("operator"))).expect("grants", "ok", "needs publisher")

    publisher = env.role("publisher")
    env.sql(f"REVOKE EXECUTE ON FUNCTION outbox._heartbeat FROM {publisher}")
    env.sql("GRANT SELECT ON outbox.events TO PUBLIC")
    report = Report(env)
    report.expect("grants", "problem", f"{publisher} is a publisher, but may not use outbox._heartbeat")
    report.expect("grants", "warning", "PUBLIC.*outbox.events.*restore_access")
    env.sql("SELECT outbox.restore_access()")
    assert Report(env).levels("grants") == {"ok"}
    env.sql("TRUNCATE outbox.lane")
    Report(env).expect("schema", "problem", "outboxd migrate")


def test_risky_database_settings_and_a_forgotten_prepared_transaction(lab):
    env = lab.env(pg=lab.postgres(settings={"autovacuum": "off", "max_prepared_transactions": 2}))
    env.sql("BEGIN; SELECT pg_current_xact_id(); PREPARE TRANSACTION 'forgotten'")
    pass_many_events(env)
    report = Report(env)
    report.expect("database_server", "warning", "fsync is off")
    report.expect("database_server", "warning", "autovacuum is off")
    report.expect("snapshots", "warning", "prepared transaction forgotten.*ROLLBACK PREPARED")


def test_the_holder_of_an_old_snapshot_is_named_even_without_rights_to_see_it(lab, shared_postgres):
    env = lab.env(owner=shared_postgres.create_role("owner"))
    holder = env.connect(application_name="nightly-report")
    env.sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ", conn=holder)
    pid = env.one("SELECT pg_backend_pid()", conn=holder)
    env.emit_many(100)
    assert Report(env).levels("snapshots") == {"ok"}
    env.sql("SELECT setval('outbox.position', 1000000)")  # events are counted by their positions
    env.emit()
    Report(env).expect("snapshots", "warning", rf"pid {pid} \(postgres, nightly-report\).*pg_terminate_backend\({pid}")
    holder.rollback()
    assert Report(env).levels("snapshots") == {"ok"}


def pass_many_events(env):
    """Events are counted by their positions."""
    env.emit()
    env.sql("SELECT setval('outbox.position', nextval('outbox.position') + 200000)")
    env.emit()


def holders(env):
    return [(each["kind"], each["pid"]) for each in env.one("SELECT outbox.snapshot_holders()")]


@pytest.mark.parametrize("elsewhere", [False, True], ids=["in this database", "in another"])
def test_an_old_write_is_blamed_and_not_the_readers_whose_snapshots_it_ages(env, elsewhere):
    with env.pg.connect("postgres" if elsewhere else env.database, autocommit=False) as writer:
        writer.execute("SELECT pg_current_xact_id()")
        pass_many_events(env)
        reader = env.connect()
        reader.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        assert holders(env) == [("session", writer.info.backend_pid)]
    assert holders(env) == [("session", reader.info.backend_pid)]


def test_a_vacuum_holds_nothing_back(env):
    env.sql("CREATE TABLE t WITH (autovacuum_enabled = off) AS SELECT generate_series(1, 100000)")
    with env.pg.connect(env.database, options="-c vacuum_cost_delay=100 -c vacuum_cost_limit=1") as conn:
        pid = conn.info.backend_pid
        conn.pgconn.send_query(b"VACUUM t")
        wait_until(lambda: env.sql("SELECT 1 FROM pg_stat_progress_vacuum WHERE pid = %s", [pid]), "the vacuum")
        pass_many_events(env)
        assert holders(env) == []
        assert env.one("SELECT backend_xmin IS NOT NULL FROM pg_stat_activity WHERE pid = %s", [pid])
        conn.close()


def test_a_standby_is_no_place_to_publish_from_and_its_old_snapshot_is_named(lab):
    primary = lab.postgres(settings={"wal_keep_size": 0, "autovacuum": "off"})
    env = lab.env(pg=primary, owner=primary.create_role("owner"))
    standby = lab.standby(primary, settings={"hot_standby_feedback": "on", "cluster_name": "reports"})
    Report(env, database_url=standby.url(env.database)).expect("database", "problem", "read-only.*the primary")

    def hold_snapshot(reported_in):
        reader = standby.connect(env.database, autocommit=False)
        reader.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        wait_until(lambda: primary.sql(f"SELECT 1 FROM {reported_in} IS NOT NULL"), "the standby's feedback")
        assert holders(env) == []
        pass_many_events(env)
        return lab.own(reader), primary.sql("SELECT pid FROM pg_stat_replication")[0][0]

    _, pid = hold_snapshot("pg_stat_replication WHERE backend_xmin")
    Report(env).expect("snapshots", "warning", rf"standby served by pid {pid} \(postgres, reports\).*feedback off")
    standby.stop()
    wait_until(lambda: holders(env) == [], "the standby's snapshot to go with it")

    primary.sql("SELECT pg_create_physical_replication_slot('reports')")
    standby.settings["primary_slot_name"] = "reports"
    storage.drop_unsent_events(env)
    standby.start().wait_caught_up(primary)
    _, pid = hold_snapshot("pg_replication_slots s WHERE s.xmin")
    assert holders(env) == [("slot", pid)]
    Report(env).expect("snapshots", "warning", f"slot reports, in use by pid {pid},.*feedback off")
    standby.crash()
    wait_until(lambda: holders(env) == [("slot", None)], "the slot to be left behind")
    Report(env).expect("snapshots", "warning", "slot reports has held.*100,000 events.*pg_drop_replication_slot")

    primary.reload({"max_slot_wal_keep_size": 0})
    for _ in range(2):
        env.emit()
        primary.sql("SELECT pg_switch_wal(); CHECKPOINT")
    assert primary.sql("SELECT wal_status FROM pg_replication_slots") == [("lost",)]
    assert Report(env).levels("snapshots") == {"ok"}


def test_risky_stream_settings(env):
    for config, check, level, pattern in [
        ({"storage": "memory"}, "stream_settings", "warning", "in memory"),
        ({"retention": "interest"}, "stream_settings", "problem", "no consumer"),
        ({"retention": "interest"}, "read_back", "warning", "interest retention.*can be repeated"),
        ({"retention": "workqueue"}, "read_back", "warning", "workqueue retention.*can be repeated"),
        ({"max_msgs": 1000}, "stream_settings", "warning", "drops its oldest messages at max_msgs = 1000"),
        ({"max_bytes": 10 ** 7}, "stream_settings", "warning", "drops its oldest messages at max_bytes"),
        ({"max_bytes": 10 ** 7, "discard": "new"}, "stream_settings", "ok", "file storage"),
        ({"max_age": 600 * 10 ** 9}, "stream_settings", "warning", "drops messages after 10m"),
        ({"max_msgs_per_subject": 1}, "stream_settings", "warning", "aggregates share subjects"),
        ({"no_ack": True}, "stream_settings", "problem", "acknowledges nothing"),
        ({"max_msg_size": 5000}, "message_size", "warning", r"max_msg_size of stream OUTBOX \(5000\)"),
        ({"subjects": ["other.>"]}, "subjects", "problem", r"none of our subjects outbox\.\*\.>"),
        ({"subjects": ["outbox.*.*"]}, "subjects", "warning", "only some"),
        ({"subjects": ["outbox.*.>"]}, "subjects", "ok", "takes all"),
    ]:
        env.js.create_stream(**config)
        Report(env).expect(check, level, pattern)
        env.js.delete_stream()


def test_missing_streams_and_routes(env):
    Report(env).expect("streams", "warning", "does not exist yet")
    env.configure(create_stream="false")
    env.sql("SELECT outbox.route('a b', 'SHOP', 'shop.{aggregate_type}.{aggregate_id}')")
    report = Report(env)
    report.expect("streams", "problem", "OUTBOX does not exist.*create_stream")
    report.expect("streams", "problem", "SHOP does not exist.*outbox.route")
    env.js.create_stream("SHOP", ["shop.a%20b.*"], max_msgs_per_subject=1)
    report = Report(env)
    assert report.levels("subjects") == report.levels("stream_settings") == {"ok"}


def test_a_deleted_stream_that_is_halted_is_not_left_to_the_publisher(env):
    env.sql("UPDATE outbox.stream SET state = 'halted', lost_from = 1")
    Report(env).expect("streams", "problem", "OUTBOX is gone.*End its halt")


def test_too_few_replicas_in_a_cluster_and_one_whose_node_has_died(lab):
    env = lab.env(nats=lab.nats(nodes=3))

    def wait_finding(level, pattern, **options):
        wait_until(lambda: Report(env, **options).expect("stream_settings", level, pattern) is None, pattern,
                   ignore=AssertionError, interval=0.2)
    for replicas, level, pattern in [(1, "warning", "one replica in a cluster"), (2, "warning", "two replicas"),
                                     (3, "ok", "replicas 3")]:
        env.configure(stream=f"R{replicas}", subject=f"r{replicas}.{{event_type}}")
        # A work queue is not read back, so no request waits for a consumer on the dead node.
        env.js.create_stream(f"R{replicas}", [f"r{replicas}.>"], num_replicas=replicas, retention="workqueue")
        wait_finding(level, pattern)
    leader = env.nats.leader("R3")
    # Sparing the cluster's own leader spares the wait for an election.
    follower = min((node for node in env.nats.nodes if node is not leader),
                   key=lambda node: "Self is new JetStream cluster metadata leader" in node.log())
    follower.kill()
    wait_finding("warning", f"replica on {follower.name}, which is offline.*Bring that node back",
                 nats_url=f"nats://127.0.0.1:{leader.port}")


def test_max_payload_is_held_against_max_event_bytes_and_the_remedy_works(lab):
    env = lab.env(nats=lab.nats(config="max_payload: 20000"))
    [finding] = [each for each in Report(env).checks if each["check"] == "message_size"]
    assert finding["level"] == "warning"
    command = re.search("`outboxd (.*)`", finding["remedy"])[1].split()
    env.run(*command)
    assert Report(env).levels("message_size") == {"ok"}
    env.emit("%" * 255, "%" * 255, "%" * 255, '"%s"' % ("x" * (int(command[-1]) - 2)))
    env.drain()


@pytest.mark.parametrize("allowed, weaker", [
    ("", "may not look at stream OUTBOX.*loss of its messages goes unnoticed.*can be repeated"),
    ('"$JS.API.STREAM.>"', r"CONSUMER\.CREATE.*keeps the promises but is slow"),
    ('"$JS.API.STREAM.INFO.*"', r"CONSUMER\.CREATE.*MSG\.GET.*loss of messages goes unnoticed.*can be repeated"),
    ('"$JS.API.STREAM.INFO.*", "$JS.API.CONSUMER.CREATE.>", "$JS.API.CONSUMER.DELETE.>"',
     r"MSG\.NEXT.*can be repeated"),
])
def test_limited_nats_rights_name_the_weaker_promises(lab, allowed, weaker):
    env = lab.env(nats=lab.nats(config=USERS % f'"outbox.>", {allowed}', login={"user": "admin", "password": "a"}))
    env.js.create_stream()
    report = Report(env, "--nats-user", "app", "--nats-password", "hunter2")
    report.expect("read_back", "warning", weaker)
    assert report.levels("nats") == {"ok"} and report.levels("read_back") == {"warning"}


def test_a_request_that_gets_no_answer_is_not_put_down_to_rights(lab, env):
    env.js.create_stream()
    proxy = lab.proxy(env.nats.port, framing=nats_frames,
                      hook=lambda _, data: data.replace(b"$JS.API.CONSUMER.MSG.NEXT", b"nobody"))
    report = Report(env, nats_url=f"nats://127.0.0.1:{proxy.port}")
    report.expect("read_back", "warning", "nodes that are down")


def test_the_version_is_read_before_tls(lab):
    certs = lab.certs()
    env = lab.env()
    version = ".".join(map(str, env.nats.version))
    env.nats.configure(tls_config(certs))
    env.nats.nodes[0].restart()
    report = Report(env, "--nats-tls-ca", certs.ca)
    assert report.levels("nats") == {"ok"}
    assert all(f"nats-server {version}" in each["message"] for each in report.checks if each["check"] == "nats_version")


def test_versions_with_known_faults(lab, env):
    for version, level, pattern in [("2.8.4", "problem", "not supported"), ("2.9.25", "warning", "sync to disk"),
                                    ("2.9.10", "warning", "replicas of a stream differ"),
                                    ("2.10.21", "warning", "forget a replicated stream"), ("2.10.27", "ok", "no fault"),
                                    ("2.11.0-RC.1", "warning", "CVE-2025-30215"), ("2.12.0", "ok", "no fault")]:
        def pose(direction, data, version=version):
            posed = b'"version":"%s"' % version.encode()
            return re.sub(rb'"version":"[^"]*"', posed, data) if direction == TO_CLIENT else data
        proxy = lab.proxy(env.nats.port, hook=pose)
        Report(env, nats_url=f"nats://127.0.0.1:{proxy.port}").expect("nats_version", level, f"{version}.*{pattern}")


def test_what_waits_for_an_operator(env):
    env.js.create_stream(max_msg_size=2000)
    env.emit("order", 1)
    parked = env.emit("order", 2, payload={"pad": "x" * 3000})
    env.drain(code=1)
    env.configure(retention="1h", resend_window="0")
    env.sql("UPDATE outbox.event SET created_at = created_at - interval '10 minutes'")
    env.sql("SELECT outbox.hold('audit', now() - interval '2 days'), outbox._declare_loss(1::smallint, 0, 1)")
    env.sql("INSERT INTO outbox.verify_result (finished_at, ok, findings, unchecked, verified)"
            " VALUES (now(), false, 3, 0, 9)")
    env.sql("CREATE TABLE account (id integer PRIMARY KEY); SELECT outbox.track('account');"
            " SELECT outbox._record_reconcile('account', 'the copy', 2, 0); ALTER TABLE account DISABLE TRIGGER USER")
    report = Report(env)
    report.expect("parked", "problem", f"order / 2.*outboxd retry.*outboxd skip {parked}")
    report.expect("delivery", "problem", "OUTBOX is halted.*--repair.*--accept-loss")
    report.expect("delivery", "warning", "oldest event has waited 10")
    report.expect("retention", "warning", "hold audit keeps the events of the last 2d.*outbox.release")
    report.expect("audits", "problem", "verify failed.*3")
    report.expect("tracking", "problem", "account.*disabled")
    report.expect("audits", "warning", "reconcile of public.account against the copy failed.*differences: 2")


def test_a_hold_that_retention_max_overrides(env):
    env.emit()
    mark_sent(env)
    age(env, "40 days")
    env.sql("SELECT outbox.hold('audit', now() - interval '50 days')")
    env.run("prune")
    Report(env).expect("retention", "problem", "hold audit wants the events of the last 50d.*older than 30d")


def test_what_publishers_cannot_send(lab):
    allowed = '"outbox.order.>", "$JS.API.>"'
    env = lab.env(nats=lab.nats(config=USERS % allowed, login={"user": "admin", "password": "a"}))
    env.sql("SELECT outbox.route('invoice', 'BILLING', 'billing.{event_type}')")
    env.emit("secret", 7)
    env.emit("invoice")
    env.start("--nats-user", "app", "--nats-password", "hunter2")

    def is_reported():
        report = Report(env)
        report.expect("delivery", "problem", "publishers report of stream BILLING.*does not exist")
        report.expect("delivery", "warning", r"being retried: 1, such as secret / 7.*outbox\.secret")
        return True
    wait_until(is_reported, "both faults", ignore=AssertionError)


def test_a_stream_that_is_nearly_full_or_sealed(env):
    env.js.create_stream(max_msgs=10, discard="new")
    env.emit_many(8)
    env.drain()
    assert Report(env).levels("stream_settings") == {"ok"}
    env.emit()
    env.drain()
    Report(env).expect("stream_settings", "warning", "over 90% of max_msgs = 10")
    env.js.update_stream(sealed=True)
    Report(env).expect("stream_settings", "problem", "is sealed")


def test_a_check_that_cannot_run_is_a_problem_with_its_cause(env):
    operator = env.role("operator")
    env.sql(f"REVOKE EXECUTE ON FUNCTION outbox.snapshot_holders FROM {operator}")
    Report(env, database_url=env.url(operator)).expect("snapshots", "problem", "permission denied.*--grant")
    with env.connect() as blocker:
        storage.lock_queue(blocker, "ACCESS EXCLUSIVE")
        report = Report(env, env={"PGOPTIONS": "-c lock_timeout=100ms"})
    report.expect("publishers", "problem", "could not be checked.*lock timeout.*locks on the outbox's tables")
    assert report.levels("parked") == {"skipped"} and report.levels("nats") == {"ok"}
