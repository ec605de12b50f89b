"""Work stays linear whatever the planner's statistics say.

An ANALYZE during a bulk emit, or just after a drain, finds many pages and no row. Until the next one the planner
expects one row from a table, and would join two of them by reading one for each row of the other."""

import pytest

from support import wait_until
from support.audit import compact
from support.tables import Copy, make_accounts

# Enough that no table is so small that reading it whole is the planner's right choice.
ROWS = 2000
MOST_READS_PER_ROW = 150

READ = ["SELECT count(e) FROM outbox.events e", "SELECT count(p) FROM outbox.parked p", "SELECT outbox.status()",
        "SELECT count(h) FROM outbox.history('order', 0) h"]
DRAIN, VERIFY = ["run", "--drain"], ["verify"]
REPLAY = ["replay", "--aggregate-type", "order"]
READ_BACK = ["UPDATE outbox.checkpoint SET stream_seq = 0", DRAIN]

pytestmark = [pytest.mark.no_c, pytest.mark.slow]


@pytest.fixture
def env(lab):
    return lab.env(pg=lab.postgres(settings={"autovacuum": "off"}), lanes=1)


def for_each_row(call):
    return f"SELECT count({call}) FROM generate_series(1, {ROWS}) n"


def emit(aggregates):
    return for_each_row(f"outbox.emit('order', n % {aggregates}, 'changed', '1', idempotency_key => n::text)")


def reads(env):
    """Of the outbox's tables, by all who have left the database; a backend reports when it ends."""
    wait_until(lambda: not env.sql("SELECT FROM pg_stat_activity WHERE datname = current_database()"
                                   " AND pid <> pg_backend_pid()"), "the other backends to end")
    return env.one("SELECT (SELECT sum(seq_tup_read) FROM pg_stat_user_tables WHERE schemaname = 'outbox')"
                   " + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes WHERE schemaname = 'outbox')")


def assert_linear(env, *steps):
    """Each step is a statement, the arguments of a command, or a function."""
    counts, costly = [reads(env)], []
    for step in steps:
        env.sql("UPDATE pg_class SET reltuples = 0, relpages = 1 + pg_relation_size(oid) / 8192"
                " WHERE relnamespace = 'outbox'::regnamespace AND relkind IN ('r', 'i')")
        if isinstance(step, str):
            env.pg.sql(step, database=env.database)
        elif callable(step):
            step()
        else:
            env.run(*step)
        counts.append(reads(env))
        if (per_row := int(counts[-1] - counts[-2]) // ROWS) > MOST_READS_PER_ROW:
            costly.append(f"{per_row} reads for each row in step {len(counts) - 1}: {step}")
    assert not costly, "\n".join(costly)
    assert counts[-1] - counts[0] >= ROWS, "the server counted nothing"


@pytest.mark.parametrize("aggregates", [1, ROWS])
def test_events_from_emit_to_pruning(env, aggregates):
    assert_linear(env, emit(aggregates), emit(aggregates), *READ, DRAIN, *READ, *READ_BACK, REPLAY, DRAIN, VERIFY,
                  env.js.purge_stream, ["verify", "--repair"], *READ, DRAIN, VERIFY,
                  "SELECT outbox.configure('retention', '0')", ["prune", "--dry-run"], ["prune"])
    assert env.states() == {}


def test_a_compacted_stream_and_a_lost_one(env):
    compact(env, "outbox.{event_type}")
    assert_linear(env, emit(ROWS // 2), DRAIN, VERIFY, env.js.delete_stream,
                  lambda: compact(env, "outbox.{event_type}"), DRAIN, VERIFY)
    assert env.js.stream_info("OUTBOX")["state"]["last_seq"] == ROWS


def test_an_erasure_of_pruned_and_kept_events(env):
    erase = ["erase", "--aggregate-type", "order", "--aggregate-id", "0", "--reason", "test"]
    assert_linear(env, emit(2), DRAIN, "SELECT outbox.configure('retention', '0')", ["prune"],
                  "SELECT outbox.configure('retention', '7d')", emit(2), DRAIN, erase, DRAIN, erase, VERIFY)
    assert sum(m.header("ce-type") == "outbox.redacted" for m in env.messages()) == env.js.count() // 2 == ROWS


def test_parked_events(env):
    def drain_blocked():
        env.drain(code=1)

    env.js.create_stream(max_msg_size=10)
    assert_linear(env, emit(ROWS), drain_blocked, *READ, ["retry", "--all"], drain_blocked,
                  lambda: env.js.update_stream(max_msg_size=-1),
                  ["skip", "--all", "--reason", "test"], DRAIN, VERIFY)
    assert env.states() == {"skipped": ROWS}


def test_a_tracked_table_and_its_copy(lab, env):
    make_accounts(env, ROWS)
    copy = Copy(lab, env)
    assert_linear(env, ["backfill", "accounts"], "UPDATE accounts SET balance = 1", copy.catch_up, copy.reconcile,
                  for_each_row("outbox.state_at('accounts', n, now())"), "UPDATE accounts SET balance = 2")


def test_accept(env):
    accept = for_each_row("outbox.accept('c', jsonb_build_object('ce-id', md5(n::text)::uuid, 'ce-source', '/s',"
                          " 'ce-aggregatetype', 'order', 'ce-subject', n::text,"
                          " 'ce-aggregateseq', '1', 'ce-epoch', '1'))")
    assert_linear(env, accept, accept, "SELECT count(a) FROM outbox.accepted a")


def test_a_function_that_disables_a_kind_of_plan_also_disables_jit(lab):
    """A plan that needs it anyway, as for a table of one row, seems so costly that each call would be compiled."""
    settings = lab.env().sql("SELECT oid::regprocedure::text, proconfig FROM pg_proc"
                             " WHERE pronamespace = 'outbox'::regnamespace AND proconfig::text ~ 'enable_'")
    assert settings
    assert [name for name, own in settings if "jit=off" not in own] == []
