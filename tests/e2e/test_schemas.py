"""Several outboxes in one database, each in its own schema."""

import psycopg
import pytest

from support import wait_until
from support.tenants import assert_delivered, emit, install


def test_every_command_works_in_a_database_that_has_no_default_outbox(lab):
    env = lab.env(migrate=False)
    env.sql(env.run("migrate", "--print", "--schema", "billing").stdout)
    target = lab.env(migrate=False, nats=env.nats)
    env.sql("CREATE TABLE account (id int PRIMARY KEY, balance int); INSERT INTO account VALUES (1, 5)")
    env.sql("SELECT billing.track('account')")
    event = emit(env, "billing")

    def run(*args, code=0):
        return env.run(*args, code=code, env={"OUTBOXD_SCHEMA": "billing"})

    assert "up to date" in run("migrate").stdout
    run("config", "retention", "9d")
    run("backfill", "account")
    run("run", "--drain")
    assert "billing.order.placed" in [message.subject for message in assert_delivered(env, "billing")]
    assert env.one("SELECT DISTINCT stream FROM billing.events") == "BILLING"
    run("mirror", "account", "--target-url", target.database_url, "--drain")
    run("reconcile", "account", "--target-url", target.database_url)
    assert target.sql("TABLE account") == [(1, 5)]
    assert event in run("tail", "--all", "--no-follow").stdout
    assert run("status", "--json").json()["source"].startswith("/billing/")
    for command in (["verify"], ["prune"], ["retry", "--all"], ["confirm", "moved"],
                    ["erase", "--aggregate-type", "order", "--aggregate-id", "1", "--reason", "asked"]):
        run(*command)
    problems = [each for each in run("doctor", "--json", code=1).json()["checks"] if each["level"] == "problem"]
    assert [each["remedy"].split(".")[0] for each in problems] == ["Start `outboxd run --schema billing`"]
    assert "outbox schema is missing" in env.run("status", code=3).stderr


def test_outboxes_of_one_database_share_nothing(env):
    install(env, "billing")
    env.run("config", "--schema", "billing", "retention", "9d")
    assert env.one("SELECT value FROM outbox.config() WHERE name = 'retention'") == "7d"

    # One SERIALIZABLE transaction keeps each outbox's counters in its own settings.
    writer = env.connect()
    writer.execute("SET TRANSACTION ISOLATION LEVEL SERIALIZABLE")
    for schema in ["outbox"] * 3 + ["billing", "outbox"] * 40:
        emit(env, schema, writer)
    writer.commit()

    # A table can be tracked by both, and untracking it in one leaves the other's triggers.
    env.sql("CREATE TABLE account (id int PRIMARY KEY)")
    env.sql("SELECT outbox.track('account'), billing.track('account')")
    env.sql("INSERT INTO account VALUES (1)")
    env.sql("SELECT outbox.untrack('account')")
    env.sql("INSERT INTO account VALUES (2)")
    assert env.one("SELECT billing.tracking_problems()") == []

    # Locks that the default outbox holds keep no other from migrating or pruning.
    holder = env.connect()
    holder.execute("SELECT outbox.hold('export', now()), outbox.grant_access(%s, 'writer')",
                   [env.pg.create_role("app")])
    env.run("migrate", "--schema", "billing", "--grant", f"{env.pg.create_role('other')}=writer")
    for schema in ("billing", "outbox"):
        env.drain("--schema", schema)
        env.run("prune", "--schema", "billing")
        holder.commit()
    own, other = assert_delivered(env, "outbox"), assert_delivered(env, "billing")
    assert (len(own), len(other)) == (44, 42)
    assert own[0].headers["ce-source"] != other[0].headers["ce-source"]


@pytest.mark.no_c
def test_a_role_of_one_outbox_gets_nothing_in_another(env):
    install(env, "billing")
    role = env.pg.create_role("clerk")
    env.run("migrate", "--schema", "billing",
            *[f"--grant={role}={level}" for level in ("writer", "publisher", "operator", "consumer")])
    env.run("migrate")
    connection = env.connect(role, autocommit=True)
    emit(env, "billing", connection)
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        emit(env, "outbox", connection)
    assert env.sql("""SELECT proname FROM pg_proc WHERE pronamespace = 'outbox'::regnamespace
                        AND has_function_privilege(%(role)s, oid, 'EXECUTE')
                      UNION ALL SELECT relname FROM pg_class WHERE relnamespace = 'outbox'::regnamespace
                        AND has_table_privilege(%(role)s, oid, 'SELECT, INSERT, UPDATE, DELETE')""",
                   {"role": role}) == []


@pytest.mark.no_c
def test_an_emit_wakes_only_its_own_outbox_and_nothing_installed_names_the_default_one(lab):
    env = lab.env(pg=lab.postgres(settings={"max_prepared_transactions": 0}))
    install(env, "billing")
    heard = []
    emit(env, "billing")
    emit(env, "outbox")
    listener = env.connect(autocommit=True)
    listener.add_notify_handler(lambda notification: heard.append(notification.channel))
    listener.execute("LISTEN outboxd; LISTEN outboxd_billing")
    env.sql("SELECT outbox._begin_idle_wait(), billing._begin_idle_wait()")
    emit(env, "billing")
    emit(env, "outbox")
    wait_until(lambda: listener.execute("SELECT") and "outboxd" in heard, "both notifications")
    assert heard == ["outboxd_billing", "outboxd"]

    # Event types, the holds of replays, and what `migrate` notes for itself keep the product's name.
    assert env.sql(r"""SELECT proname, found[1] FROM pg_proc,
                         regexp_matches(regexp_replace(prosrc, '--[^\n]*', '', 'g'),
                                        '(\moutbox[._]\w+|OUTBOX\M)', 'g') found
                       WHERE pronamespace = 'billing'::regnamespace
                         AND found[1] !~ '^outbox.(redacted|skipped|replay|undecided)$'""") == []


def test_a_name_that_would_need_quoting_is_refused(env):
    keywords = [word for word, in env.sql("SELECT word FROM pg_get_keywords() WHERE catcode <> 'U'")]
    for name in ["Billing", "a-b", "1st", "a b", "a;b", "x" * 49, "public", "pg_temp", "", *keywords[::25]]:
        assert "--schema" in env.run("config", "--schema", name, code=2).stderr
    longest = "x" * 48
    install(env, longest)
    emit(env, longest)
    env.drain("--schema", longest)
    assert_delivered(env, longest)
