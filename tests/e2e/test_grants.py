"""A role has what `grant_access` gave it and no more, however the objects came by their privileges."""

import re

import pytest

import upgrade
from e2e.test_doctor import Report
from support import REPO

LEVELS = ["writer", "publisher", "operator", "consumer"]
EVERYTHING = """
    SELECT 'USAGE schema' WHERE has_schema_privilege(%(role)s, 'outbox', 'USAGE')
    UNION SELECT 'CREATE schema' WHERE has_schema_privilege(%(role)s, 'outbox', 'CREATE')
    UNION SELECT p || ' ' || proname FROM pg_proc, unnest('{EXECUTE, EXECUTE WITH GRANT OPTION}'::text[]) p
    WHERE pronamespace = 'outbox'::regnamespace AND has_function_privilege(%(role)s, oid, p)
    UNION SELECT p || ' ' || relname FROM pg_class, unnest('{USAGE, SELECT, UPDATE}'::text[]) p
    WHERE relnamespace = 'outbox'::regnamespace
      AND CASE relkind WHEN 'S' THEN has_sequence_privilege(%(role)s, oid, p) END
    UNION SELECT p || ' ' || relname
                   || CASE WHEN has_table_privilege(%(role)s, c.oid, p) THEN '' ELSE '.' || attname END
    FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND NOT attisdropped,
         unnest('{SELECT, SELECT WITH GRANT OPTION, INSERT, UPDATE, REFERENCES, DELETE, TRUNCATE, TRIGGER}'::text[]) p
    WHERE relnamespace = 'outbox'::regnamespace AND relkind IN ('r', 'v')
      AND CASE WHEN p IN ('DELETE', 'TRUNCATE', 'TRIGGER') THEN has_table_privilege(%(role)s, c.oid, p)
               ELSE has_column_privilege(%(role)s, c.oid, attnum, p) END"""

# Besides the functions that the sources give each level.
RELATIONS = {
    "writer": {"INSERT events", "SELECT events.event_id", "SELECT events.aggregate_seq", "SELECT events.created_at"},
    "publisher": set(),
    "operator": {f"SELECT {name}" for name in ("events", "parked", "routes", "accepted", "journal")},
    "consumer": {"SELECT accepted"},
}
# The levels of applications. A function that is added here widens them.
PINNED = {"writer": {"emit", "emit_bytes", "set_headers", "_append"}, "consumer": {"accept", "seek", "forget"}}
# What stores, rewrites or numbers events on trust, or hands out access.
OF_NO_LEVEL = {"_store_event", "_record_change", "_capture_change", "_capture_adopted", "_insert_event",
               "_save_acceptance", "_seed", "_write_journal", "grant_access", "revoke_access", "restore_access",
               "_change_access", "_apply_access"}


def privileges(env, role):
    return {each for each, in env.sql(EVERYTHING, {"role": role})}


def levels(env, role):
    held = privileges(env, role)
    return {level for level in LEVELS if {f"EXECUTE _is_{level}", "USAGE schema"} <= held}


def declared(level):
    """The functions that sql/access.sql gives to a level."""
    listed = re.findall(r"\('\{([^}]*)\}',\s+'\{([^}]*)\}'\)", (REPO / "sql/access.sql").read_text())
    functions = {path.stem for path in (REPO / "sql").glob("*/*/*.sql")}
    return {name for levels, names in listed if level in levels for name in re.findall(r"\w+", names)} & functions


def assert_has_only(env, role, *wanted):
    assert privileges(env, role) == set().union(*(
        {"USAGE schema", f"EXECUTE _is_{level}", "EXECUTE installed", f"REFERENCES granted.{level}"}
        | RELATIONS[level] | {f"EXECUTE {name}" for name in declared(level)} for level in wanted))


def test_every_function_and_relation_against_every_level(env):
    for level in LEVELS:
        assert_has_only(env, env.role(level), level)
        assert not declared(level) & OF_NO_LEVEL
    assert_has_only(env, env.pg.create_role())
    assert {level: declared(level) for level in PINNED} == PINNED
    assert not declared("operator") & {"_heartbeat", "_scan_lanes", "_fetch_isolated", "_mark_sent", "_record_found",
                                       "_isolate", "_report_stream", "_vouch_for_site", "_refute_site"}
    overview = (REPO / "docs/sql.md").read_text().split("\n## ")[0]
    public = declared("publisher") & set(re.findall(r"`(\w+)`", overview))
    assert "status" in public
    assert env.sql("SELECT proname FROM pg_proc WHERE pronamespace = 'outbox'::regnamespace AND proname = ANY (%s)"
                   " AND proname !~ 'status$|problems$|^config$|^snapshot_holders$'", [list(public)]) == [], \
        "of the public functions, a publisher has only those that report"


def test_default_privileges_give_nothing(lab):
    env = lab.env(migrate=False)
    stranger, app = env.pg.create_role(), env.pg.create_role()
    for kind in ("TABLES", "SEQUENCES", "FUNCTIONS", "SCHEMAS"):
        env.sql(f"ALTER DEFAULT PRIVILEGES GRANT ALL ON {kind} TO {stranger}, {app} WITH GRANT OPTION")
    assert stranger in env.run("migrate", "--grant", f"{app}=writer").stderr
    env.sql("DROP FUNCTION outbox._is_operator; DROP VIEW outbox.parked")
    env.run("migrate")
    assert_has_only(env, stranger)
    assert_has_only(env, app, "writer")
    assert Report(env).levels("grants") == {"ok"}


@pytest.mark.parametrize("printed", [False, True], ids=["run", "printed"])
def test_hand_grants_are_reported_and_revoked(lab, shared_postgres, printed):
    env = lab.env(owner=shared_postgres.create_role("owner"))
    writer, operator = env.role("writer"), env.role("operator")
    blanket, column, second = (env.pg.create_role() for _ in range(3))
    env.sql(f"""
        CREATE TABLE outbox.mine (); GRANT SELECT ON outbox.mine TO {column};
        GRANT ALL ON SCHEMA outbox TO {blanket}; GRANT ALL ON ALL FUNCTIONS IN SCHEMA outbox TO {blanket};
        GRANT ALL ON ALL TABLES IN SCHEMA outbox TO {blanket}, {writer};
        GRANT ALL ON ALL SEQUENCES IN SCHEMA outbox TO {blanket};
        GRANT SELECT (payload) ON outbox.event TO {column}, PUBLIC;
        GRANT EXECUTE ON FUNCTION outbox._capture_adopted, outbox._is_operator TO {writer};
        GRANT SELECT ON outbox.events TO {operator} WITH GRANT OPTION;
        SET LOCAL ROLE {operator}; GRANT SELECT (payload) ON outbox.events TO {second};
        GRANT SELECT ON outbox.events TO {column}""")
    report = Report(env)
    for role in (writer, operator, blanket, column, second, "PUBLIC"):
        report.expect("grants", "warning", f"{role} has privileges that no level")
    assert report.levels("grants") == {"ok", "warning"}
    if printed:
        version = env.one("SELECT version FROM outbox.installed()")
        said = env.pg.psql(env.run("migrate", "--print", "--from", version).stdout, database=env.database).stderr
    else:
        said = env.run("migrate").stderr
    assert all(role in said for role in (writer, operator, blanket, column, second))
    assert env.one("SELECT has_table_privilege(%s, 'outbox.mine', 'SELECT')", [column]), "that one is the user's"
    env.sql("DROP TABLE outbox.mine")
    assert_has_only(env, writer, "writer")
    assert_has_only(env, operator, "operator")
    for role in (blanket, column, second):
        assert_has_only(env, role)
    assert Report(env).levels("grants") == {"ok"}


def test_a_revoked_level_stays_away_and_the_others_stay(env):
    role = env.role("operator")
    env.run("migrate", "--grant", f"{role}=publisher", "--grant", f"{role}=writer")
    assert [env.one("SELECT outbox.revoke_access(%s, 'operator')", [role]) for _ in range(2)] == [True, False]
    assert_has_only(env, role, "publisher", "writer")
    env.run("migrate", "--revoke", f"{role}=publisher")
    env.run("migrate")
    assert_has_only(env, role, "writer")
    member = env.pg.create_role(options=f"IN ROLE {role}")
    assert "still has the writer level" in env.run("migrate", "--revoke", f"{member}=writer").stderr
    env.run("migrate", "--revoke", f"{role}=writer")
    env.sql(f"DROP ROLE {role}")
    assert env.sql("SELECT action, detail ->> 'level' FROM outbox.journal WHERE detail ->> 'role' = %s ORDER BY id",
                   [role]) == [(f"{verb}_access", level) for verb in ("grant", "revoke")
                               for level in ("operator", "publisher", "writer")]
    assert role in env.run("migrate", "--revoke", f"{role}=writer", code=2).stderr
    assert "writer, publisher" in env.run("migrate", "--revoke", f"{member}=admin", code=2).stderr


def test_revoking_usage_by_hand_lasts(env):
    first, second = env.role("operator"), env.role("operator")
    env.sql(f"REVOKE USAGE ON SCHEMA outbox FROM {first}, {second}")
    assert "problem" not in Report(env).levels("grants")
    env.sql("SELECT outbox.grant_access(%s, 'writer')", [first])
    assert_has_only(env, first, "writer")
    env.run("migrate")
    assert_has_only(env, first, "writer")
    assert_has_only(env, second)


def test_the_record_follows_roles_and_survives_truncation_and_dumps(lab, env):
    old, gone = env.role("publisher"), env.role("operator")
    tables = env.one("SELECT string_agg('outbox.' || tablename, ', ') FROM pg_tables WHERE schemaname = 'outbox'")
    env.sql(f"""ALTER ROLE {old} RENAME TO {old}_new; CREATE ROLE {old};
                DROP OWNED BY {gone}; DROP ROLE {gone}; CREATE ROLE {gone};
                TRUNCATE {tables}; REVOKE ALL ON ALL FUNCTIONS IN SCHEMA outbox FROM {old}_new""")
    restored = lab.env(nats=env.nats, migrate=False)
    restored.pg.psql(env.pg.dump(env.database, "--schema-only"), database=restored.database)
    for each in (env, restored):
        each.run("migrate")
        assert_has_only(each, f"{old}_new", "publisher")
        assert_has_only(each, old)
        assert_has_only(each, gone)


def test_the_trigger_function_goes_with_a_tracked_table_s_ownership(env):
    before, after = env.pg.create_role(), env.pg.create_role()
    env.sql(f"""CREATE TABLE t (id int PRIMARY KEY) PARTITION BY HASH (id); ALTER TABLE t OWNER TO {before};
                SELECT outbox.track('t')""")
    assert Report(env).levels("grants") == {"ok"}
    env.sql(f"ALTER TABLE t OWNER TO {after}; GRANT CREATE ON SCHEMA public TO {after}")
    Report(env).expect("grants", "warning", f"{before} has.*capture_change")
    for _ in ("with its record", "without"):
        env.run("migrate")
        assert_has_only(env, before)
        assert privileges(env, after) == {"EXECUTE _capture_change", "EXECUTE _capture_statement",
                                          "EXECUTE _refuse_truncate"}
        env.sql("TRUNCATE outbox.tracked")
    env.sql("CREATE TABLE p PARTITION OF t FOR VALUES WITH (MODULUS 1, REMAINDER 0)", conn=env.connect(after))


def test_an_upgrade_keeps_real_grants_and_names_the_rest(lab):
    env, _ = upgrade.load(lab, "0.1.0")
    env.sql(f"""
        CREATE ROLE stray LOGIN; CREATE ROLE shop LOGIN; CREATE ROLE analyst;
        GRANT ALL ON ALL FUNCTIONS IN SCHEMA outbox TO stray, shop;
        ALTER DEFAULT PRIVILEGES FOR ROLE {upgrade.OWNER} GRANT ALL ON FUNCTIONS TO stray, shop;
        SELECT outbox.restore_access();  -- as installing did for roles with default privileges
        REVOKE USAGE ON SCHEMA outbox FROM night;
        GRANT ALL ON ALL FUNCTIONS IN SCHEMA outbox TO app;
        GRANT SELECT ON outbox.event TO analyst""")
    assert {f"EXECUTE is_{level}" for level in LEVELS} | {"USAGE schema"} <= privileges(env, "stray")
    shop = env.connect("shop", autocommit=True)
    assert re.search("could not judge role shop.*--grant shop=LEVEL", env.run("migrate", code=3).stderr)
    env.emit(conn=shop)
    said = env.run("migrate", "--grant", "shop=writer").stderr
    env.emit(conn=shop)
    for pattern in (r"removed role night \(operator\)", "could not judge role stray.*now has none",
                    "could not judge role app.*now has writer", "revoked from role analyst"):
        assert re.search(pattern, said)
    assert "relay" not in re.findall(r"role (\w+)", said) and "judge role shop" not in said
    for role, level in {"app": "writer", "shop": "writer", "relay": "publisher", "reader": "consumer"}.items():
        assert_has_only(env, role, level)
    for role in ("night", "stray", "analyst"):
        assert_has_only(env, role)


@pytest.mark.parametrize("functions", ["ALL FUNCTIONS IN SCHEMA outbox", "FUNCTION outbox.append,"
                                       " outbox.emit(text, anycompatible, text, text, jsonb, text)"])
def test_an_upgrade_keeps_a_role_that_was_given_emit_by_hand(lab, functions):
    env, _ = upgrade.load(lab, "0.1.0")
    env.sql(f"CREATE ROLE shop LOGIN; GRANT USAGE ON SCHEMA outbox TO shop; GRANT EXECUTE ON {functions} TO shop")
    assert re.search("role shop.*writer", env.run("migrate").stderr)
    env.emit(conn=env.connect("shop", autocommit=True))
    assert_has_only(env, "shop", "writer")


def test_an_upgrade_keeps_a_role_that_inserts_by_a_hand_grant_but_not_by_default_privileges(lab):
    env, _ = upgrade.load(lab, "0.1.0")
    env.sql(f"""CREATE ROLE shop LOGIN; CREATE ROLE stray LOGIN;
                GRANT USAGE ON SCHEMA outbox TO shop, stray; GRANT INSERT ON outbox.events TO shop, stray;
                ALTER DEFAULT PRIVILEGES FOR ROLE {upgrade.OWNER} GRANT USAGE ON SCHEMAS TO stray;
                ALTER DEFAULT PRIVILEGES FOR ROLE {upgrade.OWNER} GRANT INSERT ON TABLES TO stray""")
    env.run("migrate")
    assert_has_only(env, "shop", "writer")
    assert_has_only(env, "stray")


@pytest.mark.parametrize("given", ["TO PUBLIC", "TO shop; SELECT outbox.restore_access()"])
def test_an_upgrade_refuses_to_cut_off_a_role_that_can_emit_and_is_not_connected(lab, given):
    env, _ = upgrade.load(lab, "0.1.0")
    env.sql("CREATE ROLE shop LOGIN; CREATE ROLE bystander LOGIN; GRANT USAGE ON SCHEMA outbox TO shop;"
            f"GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA outbox {given}")
    named = re.search("could not judge role (.*), which can emit", env.run("migrate", code=3).stderr)[1].split(", ")
    assert "shop" in named and not {"app", "bystander", upgrade.OWNER} & set(named)
    assert env.one("SELECT version FROM outbox.installed()") == 1
    env.run("migrate", "--grant=shop=writer", *(f"--revoke={role}=writer" for role in named if role != "shop"))
    env.emit(conn=env.connect("shop", autocommit=True))
    assert_has_only(env, "relay", "publisher")
