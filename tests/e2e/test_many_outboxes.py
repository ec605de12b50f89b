"""One process serves every outbox that matches its patterns."""

import pytest

from support import copies, wait_until
from support.browser import Browser
from support.system import REPO, run
from support.tenants import assert_delivered, emit, install, wait_sent

CONNECTIONS = """SELECT count(*) FROM pg_stat_activity
                 WHERE application_name = 'outboxd' AND datname = current_database()"""


def served(publisher, label="schema"):
    return {labels[label] for name, labels, value in publisher.metrics().samples
            if name == "outboxd_lanes_held" and value > 0}


@pytest.mark.threads
def test_schemas_are_followed_as_they_come_and_go_and_all_output_names_them(lab):
    env = lab.env(migrate=False)
    env.sql("CREATE SCHEMA tenant_a; CREATE SCHEMA tenant_b; CREATE SCHEMA tenantxc; CREATE SCHEMA tenant_app;"
            "CREATE TABLE tenant_app.invoice (id int)")
    assert "no outbox matches" in env.run("run", "--drain", "--schema", "tenant_*", code=3).stderr
    installed = env.run("migrate", "--schema", "tenant_*", "--schema", "billing", "--json").json_lines()
    assert [each["schema"] for each in installed] == ["billing", "tenant_a", "tenant_b"]

    publisher = env.start(listen=True, env={"OUTBOXD_SCHEMA": "tenant_*, billing"})
    for schema in ("billing", "tenant_a", "tenant_b"):
        emit(env, schema)
    wait_sent(env, "billing", "tenant_a", "tenant_b")
    assert publisher.get("/readyz").status == 200
    assert publisher.metric("outboxd_events_sent_total", schema="tenant_a") == 1
    assert publisher.wait_log("created stream TENANT_B")["schema"] == "tenant_b"
    assert [each["schema"] for each in env.run("status", "--schema", "tenant_*", "--json").json_lines()] == \
        ["tenant_a", "tenant_b"]
    assert "== tenant_b ==" in env.run("doctor", "--schema", "tenant_*").stdout

    env.sql("DROP SCHEMA tenant_b CASCADE")
    install(env, "tenant_c")
    emit(env, "tenant_c")
    wait_until(lambda: publisher.logs("no longer served") and served(publisher) == {"billing", "tenant_a", "tenant_c"}
               and publisher.metric("outboxd_outboxes") == 3, "the publisher to follow")
    emit(env, "tenant_a")
    wait_sent(env, "tenant_a", "tenant_c")
    assert [len(assert_delivered(env, schema)) for schema in ("billing", "tenant_a", "tenant_c")] == [1, 2, 1]
    assert {line.get("schema") for line in publisher.logs(level="warn")} <= {"tenant_b"}
    assert publisher.stop() == 0


def test_databases_are_followed_as_they_come_and_go(lab):
    env = lab.env(pg=lab.postgres(), migrate=False)
    for name in ("shop one", "shop_two", "other"):
        env.pg.create_database(name)
    installed = env.run("migrate", "--database", "shop*", "--json").json_lines()
    assert {each["database"]: each["schema"] for each in installed} == {"shop one": "outbox", "shop_two": "outbox"}
    env.pg.create_database("shop_bare")
    publisher = env.start("--database", "shop*", listen=True)
    wait_until(lambda: served(publisher, "database") == {"shop one", "shop_two"}, "both databases to be served")
    assert env.pg.sql(CONNECTIONS, database="shop_two") == [(1,)]

    env.pg.sql("DROP DATABASE shop_two WITH (FORCE)")
    env.pg.create_database("shop_three")
    env.run("migrate", "--database", "shop_three")
    for name in ("shop one", "shop_three"):
        env.pg.sql("SELECT outbox.emit('order', 1, 'placed', '{}')", database=name)
    assert len({message.headers["ce-source"] for message in env.wait_messages(2)}) == 2
    wait_until(lambda: publisher.metric("outboxd_outboxes") == 2, "the dropped database to be let go")
    assert env.run("config", "--database", "shop_three", "retention").stdout.strip() == "7d"
    result = env.run("status", "--database", "shop_bare", "--database", "shop one", code=3)
    assert "migrate --database shop_bare" in result.stderr and "== shop one/outbox ==" in result.stdout
    assert publisher.stop() == 0


@pytest.mark.extra
def test_troubled_outboxes_delay_no_other_and_recover(lab):
    """More are locked than there are connections. Nothing lets go until the healthy one has sent its events."""
    env = lab.env(pg=lab.postgres(settings={"max_prepared_transactions": 0}), migrate=False)
    locked = [f"t_locked{n}" for n in range(5)]
    install(env, "t_healthy", "t_broken", "t_stuck", "t_streamless", "t_flooded", *locked)
    env.sql("SELECT t_streamless.configure('create_stream', 'false')")
    publisher = env.start("--schema", "t_*", "--database-timeout", "10m", listen=True)
    emit(env, "t_healthy")
    wait_until(lambda: len(served(publisher) - {"t_streamless"}) == 9, "all to be served")

    holder = env.connect()
    for schema in locked + ["t_broken", "t_stuck", "t_streamless"]:
        emit(env, schema, holder)
    holder.commit()
    for schema in locked:
        holder.execute(f"LOCK {schema}.publisher")
    env.sql("DROP FUNCTION t_broken._last_position, t_broken._heartbeat")
    holder.execute("SELECT pg_advisory_xact_lock(7)")
    env.sql("""CREATE FUNCTION stick() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0 AS
                 'BEGIN PERFORM pg_advisory_xact_lock(7); RETURN NULL; END';
               CREATE TRIGGER stick AFTER INSERT ON t_stuck.publisher EXECUTE FUNCTION stick()""")
    wait_until(lambda: {line["schema"] for line in publisher.logs("lock timeout")} >= set(locked), "the locks")
    env.sql("SELECT count(t_flooded.emit('order', n % 500, 'placed', '{}')) FROM generate_series(1, 10000) n")
    for _ in range(5):
        emit(env, "t_healthy")
        wait_sent(env, "t_healthy")
    wait_sent(env, "t_flooded")
    assert env.one(CONNECTIONS) <= 4
    assert publisher.get("/readyz").status == 200
    assert len(publisher.logs("connected to NATS")) == 1
    assert publisher.metric("outboxd_errors_total", schema="t_healthy", kind="database") == 0
    assert publisher.metric("outboxd_errors_total", schema="t_broken", kind="database") > 0

    holder.rollback()
    install(env, "t_broken")
    env.sql("SELECT t_streamless.configure('create_stream', 'true')")
    for schema in ["t_healthy", "t_flooded", "t_broken", "t_stuck", "t_streamless", *locked]:
        emit(env, schema)
        wait_sent(env, schema)
        assert_delivered(env, schema)


def test_a_statement_that_is_given_up_and_a_refused_connection_cost_the_others_nothing(lab):
    env = lab.env(pg=lab.postgres(settings={"max_prepared_transactions": 0}), migrate=False)
    role = env.pg.create_role("relay", options="CONNECTION LIMIT 3")
    env.run("migrate", "--schema", "t_healthy", "--schema", "t_stuck", "--grant", f"{role}=publisher")
    publisher = env.start("--schema", "t_*", "--database-timeout", "3s", "--lease", "4s", listen=True,
                          database_url=env.url(role))
    wait_until(lambda: len(served(publisher)) == 2, "both to be served")
    env.sql("""CREATE FUNCTION stick() RETURNS trigger LANGUAGE plpgsql AS
                 'BEGIN PERFORM pg_sleep(600); RETURN NULL; END';
               CREATE TRIGGER stick AFTER INSERT ON t_stuck.publisher EXECUTE FUNCTION stick()""")
    assert publisher.wait_log("did not answer within")["schema"] == "t_stuck"
    env.sql("DROP FUNCTION stick CASCADE")
    for schema in ("t_healthy", "t_stuck"):
        emit(env, schema)
        wait_sent(env, schema)
    assert publisher.metric("outboxd_errors_total", schema="t_healthy", kind="database") == 0


@pytest.mark.extra
def test_publishers_share_floods_and_take_over_beside_outboxes_that_are_halted_or_in_doubt(lab):
    original = lab.env(pg=lab.postgres(), migrate=False)
    install(original, "t_doubt")
    emit(original, "t_doubt")
    original.drain("--schema", "t_doubt")
    env = copies.by_template(lab, original)
    install(env, "t_a", "t_b", "t_halted")
    env.sql("SELECT t_halted.configure('resend_window', '1ms')")
    emit(env, "t_halted")
    env.drain("--schema", "t_halted")
    env.js.delete_stream("T_HALTED")

    first = env.start("--schema", "t_*", "--lease", "2s", listen=True)
    assert first.wait_log("is halted")["schema"] == "t_halted"
    assert first.wait_log("may be a copy")["schema"] == "t_doubt"
    second = env.start("--schema", "t_*", "--lease", "2s", listen=True)
    wait_until(lambda: served(second) >= {"t_a", "t_b"}, "the lanes to be shared")
    env.sql("SELECT count(t_a.emit('order', n % 300, 'placed', to_jsonb(repeat('x', 4000)))),"
            "       count(t_b.emit('order', n % 3, 'placed', '{}')) FROM generate_series(1, 3000) n")
    first.kill()
    wait_sent(env, "t_a", "t_b")
    assert [len(assert_delivered(env, schema)) for schema in ("t_a", "t_b")] == [3000, 3000]
    assert second.metric("outboxd_in_doubt") == second.metric("outboxd_in_doubt", schema="t_doubt") == 1


@pytest.mark.parametrize("way", ["notified", "through a pooler"])
def test_idle_outboxes_are_polled_together_and_miss_nothing(lab, way):
    pg = lab.postgres(settings={"max_prepared_transactions": 0, "log_statement": "all"})
    env = lab.env(pg=pg, migrate=False)
    install(env, "t_a", "t_b")
    url = env.url(port=lab.pgbouncer(pg).port) if way == "through a pooler" else env.url()
    publisher = env.start("--schema", "t_*", database_url=url)

    def wait_watched():
        start = len(pg.log())
        wait_until(lambda: "ARRAY[t_a._last_position(), t_b._last_position()]" in pg.log()[start:], "one poll for both")

    wait_watched()
    emit(env, "t_a")
    wait_sent(env, "t_a")
    # This event has its position long before it commits.
    slow = env.connect()
    emit(env, "t_b", slow)
    wait_watched()
    wait_watched()
    slow.commit()
    wait_sent(env, "t_b")

    pg.restart()
    emit(env, "t_a")
    wait_sent(env, "t_a")
    assert [len(assert_delivered(env, schema)) for schema in ("t_a", "t_b")] == [2, 1]
    assert publisher.stop() == 0


def test_a_drain_sends_what_it_can_and_names_what_it_cannot(lab):
    env = lab.env(migrate=False)
    env.sql("CREATE SCHEMA t_a; CREATE SCHEMA t_b")
    env.drain("--schema", "t_*", "--migrate")
    emit(env, "t_a")
    emit(env, "t_b")
    env.sql("DROP FUNCTION t_a.installed")
    result = env.drain("--schema", "t_*", code=3)
    assert "t_a.installed was dropped. Run `outboxd migrate --schema t_a`" in result.stderr
    assert_delivered(env, "t_b")


def test_wrong_patterns_are_refused(lab):
    outboxd = lab.outboxd()
    for args, cause in [(["config", "--schema", "t_*"], "one outbox"), (["verify", "--database", "t_*"], "one outbox"),
                        (["run", "--schema", "T-*"], "a pattern is made of"),
                        (["migrate", "--print", "--schema", "t_*"], "no patterns"),
                        (["status", *[f"--schema=t{n}" for n in range(65)]], "at most 64"),
                        (["status", "--database", "postgresql://u:secret@h/d"], "did you mean --database-url")]:
        stderr = outboxd.run(*args, code=2).stderr
        assert cause in stderr and "secret" not in stderr


@pytest.mark.extra
def test_the_page_shows_one_outbox_and_offers_the_others(lab):
    env = lab.env(migrate=False)
    install(env, "t_a", "t_b")
    env.sql("SELECT t_b.configure('create_stream', 'false')")
    publisher = env.start("--schema", "t_*", "--ui", listen=True)
    run([REPO / "deploy/deps.sh", "monitoring"], timeout=280)
    browser = lab.own(Browser(lab))
    browser.open(f"http://127.0.0.1:{publisher.port}/")
    wait_until(lambda: "1 of 2 outboxes need attention" in browser.text("#about") and "/t_a/" in browser.text("#about"),
               "the first outbox")
    browser.evaluate("(list => { list.value = 't_b'; list.onchange(); })(document.getElementById('outboxes'))")
    wait_until(lambda: browser.evaluate("document.title") == "t_b · outboxd", "the other outbox")
    event_id = env.one("SELECT t_b.emit('order', 1, 'placed', '{}')")
    browser.evaluate(f"(form => {{ form.event_id.value = '{event_id}'; form.requestSubmit(); }})(document.forms[0])")
    wait_until(lambda: "in schema t_b" in browser.text("#found"), "the look-up")
    assert browser.text("#found code").endswith(" --schema t_b") and browser.text("#found code").count("--schema") == 1
    assert browser.console() == []
    assert publisher.get("/page.json?outbox=t_c").status == 404
