"""All that tests know of how the queue and the receipts are laid out. Elsewhere, they read storage's private views."""

from typing import Any, Callable

import psycopg

from .env import Env
from .system import wait_until


def queued(env: Env, **options: Any) -> int:
    """How many deliveries, resends included."""
    return int(env.one("SELECT count(*) FROM outbox.queue", **options))


def queued_by_lane(env: Env) -> dict[int, int]:
    return dict(env.sql("SELECT lane, count(*) FROM outbox.queue GROUP BY 1"))


def receipts(env: Env) -> int:
    return int(env.one("SELECT count(*) FROM outbox.receipt"))


def isolated(env: Env) -> int:
    return int(env.one("SELECT count(*) FROM outbox.isolated"))


def most_attempts(env: Env) -> int:
    return int(env.one("SELECT coalesce(max(attempts), 0) FROM outbox.isolated"))


def sizes_match_payloads(env: Env) -> bool:
    return bool(env.one("SELECT bool_and(q.size = length(e.payload)) FROM outbox.queue q"
                        " JOIN outbox.event e ON e.id = q.event"))


def queue_blocks(env: Env) -> int:
    return int(env.one("SELECT pg_relation_size('outbox.queue') / 8192"))


def queue_blocks_fetched(env: Env, conn: psycopg.Connection[Any]) -> int:
    """By this connection's transaction."""
    return int(env.one("SELECT pg_stat_get_xact_blocks_fetched('outbox.queue'::regclass)", conn=conn))


def queue_entries_read(env: Env) -> int:
    """Once those who marked the deliveries have left the database."""
    of_queue = " WHERE relid = 'outbox.queue'::regclass"
    # On PostgreSQL 14 their report goes through a collector, and shows a little later.
    wait_until(lambda: env.one("SELECT n_tup_del FROM pg_stat_user_tables" + of_queue) >= receipts(env),
               "the statistics to show")
    return int(env.one("SELECT sum(idx_tup_read) FROM pg_stat_user_indexes" + of_queue)
               + env.one("SELECT seq_tup_read FROM pg_stat_user_tables" + of_queue))


def count_retries(env: Env) -> Callable[[], int]:
    """Returns a function that tells how often the present aggregates have failed again after a first try."""
    env.sql("CREATE SEQUENCE retries;"
            "CREATE FUNCTION count_retry() RETURNS trigger LANGUAGE plpgsql"
            " AS $$ BEGIN PERFORM nextval('public.retries'); RETURN NULL; END $$;"
            "CREATE TRIGGER count_retry AFTER UPDATE ON outbox.isolated FOR EACH ROW"
            f" WHEN (NEW.ref <= {env.one('SELECT max(ref) FROM outbox.counter')} AND OLD.reason !~ 'earlier events')"
            " EXECUTE FUNCTION count_retry()")
    return lambda: env.one("SELECT last_value FROM retries")


def load_backlog(env: Env, count: int) -> None:
    """A backlog as emit would leave it, only faster: one event a second, the newest just now."""
    env.sql("INSERT INTO outbox.event (id, ref, seq, created_at, event_id, aggregate_type, aggregate_id, event_type)"
            " SELECT n, n, 1, now() - (%s - n) * interval '1 s', lpad(n::text, 32, '0')::uuid, 'order', n, 'placed'"
            " FROM generate_series(1, %s::integer) n", [count, count])
    env.sql("INSERT INTO outbox.queue (pos, event, ref, seq, size, lane)"
            " SELECT id, id, ref, seq, 0, ref % 16 FROM outbox.event ORDER BY id")
    env.sql("SELECT setval('outbox.position', %s)", [count])


def mark_sent(env: Env, where: str = "true", stream: int = 1) -> None:
    """Record the queued deliveries of the matching rows of outbox.event as acknowledged, in order.
    No stream has them, so pruning is told to ask for no consumer."""
    env.configure(hold_consumers="none")
    env.sql("SELECT outbox._settle(%s::smallint, array_agg(id), array_agg(generation), array_agg(1), array_agg(n))"
            " FROM (SELECT id, generation, row_number() OVER (ORDER BY id)"
            "              + (SELECT coalesce(max(stream_seq), 0) FROM outbox.receipt) AS n"
            f"      FROM (SELECT * FROM outbox.event WHERE {where}) e JOIN outbox.queue q ON q.event = e.id) d",
            [stream])


def age(env: Env, by: str = "8 days", where: str = "true") -> None:
    """Move the matching events, and their receipts, into the past."""
    env.sql(f"WITH e AS (UPDATE outbox.event SET created_at = created_at - %s::interval WHERE {where} RETURNING id)"
            " UPDATE outbox.receipt SET sent_at = sent_at - %s::interval WHERE event IN (SELECT id FROM e)", [by, by])


def load_expired(env: Env, aggregate_type: str, count: int, aggregates: int, sent: bool, padding: int = 0) -> None:
    """`count` events of eight days ago, in turn on new aggregates, written straight into the tables."""
    assert count % aggregates == 0
    env.configure(hold_consumers="none")
    first = env.one("SELECT setval('outbox.position', nextval('outbox.position') + %s) - %s", [count, count])
    delivery = ("INSERT INTO outbox.receipt SELECT id, id, created_at, 0, 1, 1 FROM e" if sent else
                "INSERT INTO outbox.queue SELECT id, id, ref, seq, 0, 10, outbox._lane_of(ref) FROM e")
    env.sql(f"""
        WITH c AS (
            INSERT INTO outbox.counter (last_seq, xact, burst, aggregate_type, aggregate_id)
            SELECT {count // aggregates}, '3', 1, %s, n FROM generate_series(1, {aggregates}) n RETURNING *
        ), e AS (
            INSERT INTO outbox.event (id, ref, seq, created_at, event_id, aggregate_type, aggregate_id, event_type,
                                      payload)
            SELECT {first} + (seq - 1) * {aggregates} + aggregate_id::integer - 1, ref, seq, now() - interval '8 days',
                   gen_random_uuid(), aggregate_type, aggregate_id, 'changed',
                   to_json(repeat('x', {padding}))::text::bytea
            FROM generate_series(1, {count // aggregates}) seq, LATERAL (SELECT * FROM c OFFSET seq * 0) c
            RETURNING id, ref, seq, created_at
        ) {delivery}""", [aggregate_type])


def park(env: Env, event_id: str) -> None:
    env.sql("INSERT INTO outbox.isolated (ref, seq, since, lane, reason)"
            " SELECT ref, seq, now(), outbox._lane_of(ref), 'too large' FROM outbox.event WHERE event_id = %s"
            " ON CONFLICT (ref) DO UPDATE SET seq = excluded.seq, retry_at = NULL", [event_id])


def requeue(env: Env, event_id: str, **options: Any) -> None:
    assert env.one("SELECT outbox._requeue(ARRAY(SELECT id FROM outbox.event WHERE event_id = %s), false)",
                   [event_id], **options) == 1


def park_queued(env: Env, where: str = "true") -> None:
    """Park the matching rows of outbox._queued, each of an aggregate of its own, one after the other."""
    env.sql("INSERT INTO outbox.isolated (ref, seq, since, lane, reason) SELECT ref, seq,"
            f" now() + (pos - 1) * interval '1 ms', lane, 'too large' FROM outbox.queue WHERE {where}")


def set_last_errors(env: Env, reason: str) -> None:
    env.sql("UPDATE outbox.isolated SET reason = %s", [reason])


def unmark(env: Env, where: str) -> None:
    """Queue the matching events `e` again in place of their receipts `r`, as if their publisher had died."""
    env.sql(f"WITH gone AS (DELETE FROM outbox.receipt r USING outbox.event e WHERE e.id = r.event AND {where}"
            "               RETURNING e.id, e.ref, e.seq)"
            " INSERT INTO outbox.queue SELECT id, id, ref, seq, 0, 10, outbox._lane_of(ref) FROM gone")


def drop_deliveries(env: Env, where: str = "true") -> None:
    """Lose the matching rows of outbox._queued, and leave no receipt."""
    env.sql(f"DELETE FROM outbox.queue WHERE {where}")


def drop_unsent_events(env: Env) -> None:
    """For an outbox that has sent nothing."""
    env.sql("TRUNCATE outbox.event, outbox.queue")


def reverse_positions(env: Env, last: int) -> None:
    env.sql("UPDATE outbox.queue SET pos = %s + 1 - pos", [last])


def drop_receipts(env: Env) -> None:
    env.sql("DELETE FROM outbox.receipt")


def move_receipts(env: Env, sequences: dict[int, int]) -> None:
    """Give the receipts of some stream sequences other ones."""
    env.sql("UPDATE outbox.receipt SET stream_seq = m.new FROM unnest(%s::bigint[], %s::bigint[]) m (old, new)"
            " WHERE stream_seq = m.old", [list(sequences), list(sequences.values())])


def age_receipts(env: Env, through_seq: int = 2 ** 62) -> None:
    env.sql("UPDATE outbox.receipt SET sent_at = sent_at - interval '1 hour' WHERE stream_seq <= %s", [through_seq])


def set_sent_ago(env: Env, ago: str) -> None:
    env.sql("UPDATE outbox.receipt SET sent_at = now() - %s::interval", [ago])


def lock_queue(conn: psycopg.Connection[Any], mode: str) -> None:
    conn.execute(f"LOCK TABLE outbox.queue IN {mode} MODE")


def block_marking(conn: psycopg.Connection[Any]) -> None:
    """Of what is queued now, until this connection's transaction ends."""
    conn.execute("SELECT FROM outbox.queue FOR UPDATE")


def slow_down_marking(env: Env, seconds: float) -> None:
    env.sql("CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql"
            f" AS 'BEGIN PERFORM pg_sleep({seconds}); RETURN NULL; END';"
            "CREATE TRIGGER slow AFTER INSERT ON outbox.receipt EXECUTE FUNCTION slow()")
