"""The way from C to the outbox's SQL."""

from support.tables import make_accounts


def test_a_result_that_lacks_a_member_is_an_error_that_names_it_and_the_remedy_works(env):
    make_accounts(env, 3)
    env.sql("""CREATE OR REPLACE FUNCTION outbox._backfill_begin(rel regclass, restart boolean) RETURNS json
               LANGUAGE sql AS $$ SELECT json_build_object('finished', true, 'estimated_rows', 3) $$""")
    failed = env.run("backfill", "accounts", code=3)
    assert "_backfill_begin" in failed.stderr and "lacks planned_rows" in failed.stderr
    assert "outboxd migrate" in failed.stderr and failed.stdout == ""
    env.run("migrate")
    assert env.run("backfill", "accounts", "--json").json()["snapshots"] == 3
