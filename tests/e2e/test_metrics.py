"""/metrics, and the alert rules, dashboard and docs that depend on it."""

import json
import re

import pytest

from support import TO_CLIENT, nats_frames, wait_until
from support.system import REPO, run

MONITORING = REPO / "deploy/monitoring"
METRIC = re.compile(r"\b(?:outboxd|process)_[a-z_]+")


@pytest.fixture
def eventful(env):
    """A publisher whose outbox has something for every metric."""
    env.js.create_stream(max_msg_size=2000)
    env.js.create_consumer("OUTBOX", "billing", filter_subject="outbox.invoice.>")
    env.configure(retention="1h")
    env.emit_many(40, aggregates=4)
    env.emit("order", "large", payload={"pad": "x" * 3000})
    env.emit("order", "large")
    env.sql("SELECT outbox.hold(%s, now() - interval '2 days')", ['say "\\n" é'])
    env.sql("INSERT INTO outbox.verify_result (finished_at, ok, findings, unchecked, verified)"
            " VALUES (now() - interval '1 hour', false, 3, 1, 9)")
    env.sql("INSERT INTO outbox.reconciled (aggregate_type, target, finished_at, differences, repaired)"
            " VALUES ('public.account', 'copy', now(), 7, 0)")
    env.sql("INSERT INTO outbox.capture (name, slot, publication, identity, published, salt)"
            " VALUES ('shop', '', '', '', '', 0);"
            "INSERT INTO outbox.capture_report (name, seen_at, retained_bytes) VALUES ('shop', now(), 5)")
    env.sql("CREATE TABLE account (id integer PRIMARY KEY); SELECT outbox.track('account')")
    env.sql("SELECT outbox._mirror_report(%s)", [json.dumps({"state": "stopped", "held": 0, "copies": [
        {"copy": "00000000-0000-4000-8000-000000000001", "aggregate_type": "public.account", "target": "copy",
         "stream": "OUTBOX", "stream_seq": 0}]})])
    publisher = env.start(listen=True)
    wait_until(lambda: env.states() == {"sent": 40, "parked": 1, "pending": 1}, "all that can be sent")
    env.sql("SELECT outbox._raise_revision()")  # chores run at once
    wait_until(lambda: (publisher.metric("outboxd_parked_events"), publisher.metric("outboxd_backlog_events"))
               == (1, 2), "the database's figures", ignore=KeyError)
    wait_until(lambda: "outboxd_consumer_missed" in publisher.metrics().names, "the consumer's figures")
    return publisher


@pytest.fixture(scope="module")
def promtool():
    return run([MONITORING / "promtool.sh", REPO / "build/promtool"], timeout=280).stdout.strip()


def dashboard_queries():
    dashboard = json.loads((MONITORING / "dashboard.json").read_text())
    return [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]


def test_metrics_tell_what_happened(eventful):
    value = eventful.metrics().value
    assert value("outboxd_events_sent_total") == value("outboxd_delivery_delay_seconds_count") == 40
    assert value("outboxd_errors_total", kind="refused") == 1 and value("outboxd_errors_total", kind="chore") == 0
    assert (value("outboxd_lanes_held"), value("outboxd_lanes"), value("outboxd_lanes_free")) == (16, 16, 0)
    assert (value("outboxd_epoch"), value("outboxd_publishers"), value("outboxd_connection_up")) == (1, 1, 2)
    assert value("outboxd_oldest_pending_age_seconds") > 0 and value("outboxd_status_age_seconds") < 30
    assert value("outboxd_stream_state", stream="OUTBOX", state="ok") == value("outboxd_stream_state") == 1
    assert (value("outboxd_verify_ok"), value("outboxd_verify_findings")) == (0, 3)
    assert value("outboxd_verify_age_seconds") == pytest.approx(3600, abs=300)
    assert value("outboxd_reconcile_differences", table="public.account", target="copy") == 7
    [holder] = [each for each in eventful.metrics().samples if each[0] == "outboxd_retention_holder_age_seconds"]
    assert holder[1] == {"kind": "hold", "name": 'say "\\n" é'} and holder[2] >= 2 * 86400
    assert value("outboxd_retention_max_seconds") == 30 * 86400
    assert value("process_resident_memory_bytes") == pytest.approx(eventful.rss_kib() * 1024, rel=0.3)
    assert "large" not in {label for _, labels, _ in eventful.metrics().samples for label in labels.values()}


def test_the_delay_runs_from_emit(env):
    env.emit_many(5)
    env.sql("UPDATE outbox.event SET created_at = created_at - interval '2 minutes'")
    publisher = env.start(listen=True)
    env.wait_sent()
    metrics = publisher.metrics()
    buckets = [metrics.value("outboxd_delivery_delay_seconds_bucket", le=le) for le in ("60", "600", "+Inf")]
    assert buckets == [0, 5, 5] and 600 <= metrics.value("outboxd_delivery_delay_seconds_sum") < 3000


def test_a_lost_acknowledgement_counts_as_a_timeout_and_a_duplicate(lab, env):
    dropped = []

    def drop_first_ack(direction, data):
        if direction == TO_CLIENT and re.search(rb'\{"stream":"OUTBOX", ?"seq"', data) and not dropped:
            dropped.append(data)
            return b""
        return data
    proxy = lab.proxy(env.nats.port, hook=drop_first_ack, framing=nats_frames)
    publisher = env.start("--ack-timeout", "500ms", listen=True, nats_url=f"nats://127.0.0.1:{proxy.port}")
    env.wait_state(env.emit())
    assert publisher.metric("outboxd_errors_total", kind="timeout") >= 1
    # A read-back marks what it finds at once, but counts it only when it ends.
    wait_until(lambda: publisher.metric("outboxd_duplicates_total")
               + publisher.metric("outboxd_events_recovered_total") >= 1, "the event to be counted")


def test_a_standby_claims_no_figures_of_the_outbox(lab):
    env = lab.env(lanes=1)
    holder = env.start(listen=True)
    wait_until(lambda: "outboxd_backlog_events" in holder.metrics().names, "the holder's figures")
    standby = env.start(listen=True)
    standby.wait_ready()
    assert standby.metric("outboxd_lanes_held") == 0
    assert not {"outboxd_backlog_events", "outboxd_status_age_seconds"} & standby.metrics().names


def test_rules_dashboard_and_docs_use_the_real_metrics_and_labels(eventful):
    metrics = eventful.metrics()
    rules = (MONITORING / "alerts.yaml").read_text()
    expressions = re.findall(r"expr:(.*?)\n {8}\w+:", rules, re.S)
    alerts = re.findall(r"- alert: (\w+)", rules)
    assert len(expressions) == len(alerts) > 0
    for query in expressions + dashboard_queries():
        used = set(METRIC.findall(query))
        assert used and used <= metrics.names, query
        labels = {label for name, has, _ in metrics.samples if name in used for label in has}
        named = re.findall(r"(\w+)=~?\"", query) + re.findall(r"\w+", " ".join(re.findall(r"by \((.*?)\)", query)))
        assert set(named) <= labels | {"job", "namespace", "database", "schema"}, query

    docs = (REPO / "docs/operations.md").read_text()
    declared = re.findall(r"^# TYPE (\w+)", eventful.get("/metrics").text, re.M)
    assert set(METRIC.findall(docs)) == set(declared)
    assert re.findall(r"^### (Outboxd\w+)", docs, re.M) == alerts
    assert set(re.findall(r"alertname: (\w+)", (MONITORING / "alerts_test.yaml").read_text())) == set(alerts)


@pytest.mark.extra
def test_promtool_accepts_the_metrics(lab, eventful, promtool):
    for publisher in (eventful, lab.outboxd().start(listen=True)):
        run([promtool, "check", "metrics"], input=publisher.get("/metrics").text)


@pytest.mark.extra
def test_alerts_fire_when_they_should(promtool):
    assert "SUCCESS" in run([promtool, "test", "rules", MONITORING / "alerts_test.yaml"]).stdout


@pytest.mark.extra
def test_dashboard_queries_are_valid_promql(promtool, tmp_path):
    rules = [{"record": f"panel_{number}", "expr": query.replace("$__rate_interval", "1m")}
             for number, query in enumerate(dashboard_queries())]
    (tmp_path / "rules.json").write_text(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
    assert f"{len(rules)} rules found" in run([promtool, "check", "rules", tmp_path / "rules.json"]).stdout


def test_a_redacted_event_that_is_still_in_the_stream_is_shown(env):
    event_id = env.emit()
    env.drain()
    env.sql("SELECT outbox.redact(%s, 'asked')", [event_id])
    publisher = env.start(listen=True)
    wait_until(lambda: publisher.metric("outboxd_erasure_redacted_copies") == 1, "the gauge", ignore=KeyError)
    assert "1 redacted event may still be in a stream" in env.run("status").stdout
