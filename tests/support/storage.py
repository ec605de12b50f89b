"""All that tests know of how the queue and the receipts are laid out. Elsewhere, they read storage's private views."""

from typing import Any, Callable

import psycopg

from .env import Env
from .system import wait_until


def queued(env: Env, **options: Any) -> int:
    """How many deliveries, resends included."""
    return int(env.one("SELECT count(*) FROM outbox._queued", **options))


def queued_by_lane(env: Env) -> dict[int, int]:
    return dict(env.sql("SELECT outbox._lane_of(ref), count(*) FROM outbox._queued GROUP BY 1"))


def receipts(env: Env) -> int:
    return int(env.one("SELECT count(*) + (SELECT coalesce(sum(cardinality(events)), 0) FROM outbox.receipt_batch)"
                       " FROM outbox.receipt"))


def receipt_rows(env: Env) -> int:
    return int(env.one("SELECT count(*) + (SELECT count(*) FROM outbox.receipt_batch) FROM outbox.receipt"))


def floors(env: Env) -> list[int]:
    return list(env.one("SELECT by_lane FROM outbox._floors()"))


def isolated(env: Env) -> int:
    return int(env.one("SELECT count(*) FROM outbox.isolated"))


def most_attempts(env: Env) -> int:
    return int(env.one("SELECT coalesce(max(attempts), 0) FROM outbox.isolated"))


def event_blocks(env: Env) -> int:
    return int(env.one("SELECT pg_relation_size('outbox.event') / 8192"))


def event_blocks_fetched(env: Env, conn: psycopg.Connection[Any]) -> int:
    """By this connection's transaction."""
    return int(env.one("SELECT pg_stat_get_xact_blocks_fetched('outbox.event'::regclass)", conn=conn))


def events_read(env: Env) -> int:
    """Once those who marked the deliveries have left the database."""
    # On PostgreSQL 14 their report goes through a collector, and shows a little later.
    wait_until(lambda: env.one("SELECT sum(n_tup_ins) FROM pg_stat_user_tables WHERE relname ~ '^receipt'")
               >= receipt_rows(env), "the statistics to show")
    return int(env.one("SELECT seq_tup_read + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes i"
                       " WHERE i.relid = t.relid) FROM pg_stat_user_tables t WHERE relid = 'outbox.event'::regclass"))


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
    env.sql("SELECT setval('outbox.position', %s)", [count])


def unpack(env: Env, where: str = "true") -> None:
    """Give the receipts of the matching events a row each."""
    env.sql("INSERT INTO outbox.receipt SELECT * FROM"
            f" outbox._take_from_batches(ARRAY(SELECT id FROM outbox.event WHERE {where}))")


def raise_floors(env: Env) -> None:
    """As a publisher would that has seen all events so far."""
    env.sql("DELETE FROM outbox.lane_floor; INSERT INTO outbox.lane_floor"
            " SELECT lane, (SELECT max(id) FROM outbox.event) FROM outbox.lane")


def mark_sent(env: Env, where: str = "true", stream: int = 1) -> None:
    """Record the queued deliveries of the matching rows of outbox.event as acknowledged, in order.
    No stream has them, so pruning is told to ask for no consumer."""
    env.configure(hold_consumers="none")
    env.sql("SELECT outbox._settle(%s::smallint, array_agg(id), array_agg(generation), array_agg(1), array_agg(n))"
            " FROM (SELECT id, generation, row_number() OVER (ORDER BY id)"
            "              + (SELECT coalesce(max(stream_seq), 0) FROM outbox._receipts) AS n"
            f"      FROM (SELECT * FROM outbox.event WHERE {where}) e,"
            "      LATERAL (SELECT * FROM outbox._queued q WHERE (q.ref, q.seq) = (e.ref, e.seq) LIMIT 1) q) d",
            [stream])


def age(env: Env, by: str = "8 days", where: str = "true") -> None:
    """Move the matching events, and their receipts, into the past."""
    if where != "true":
        unpack(env, where)
    env.sql(f"WITH e AS (UPDATE outbox.event SET created_at = created_at - %s::interval WHERE {where} RETURNING id),"
            " b AS (UPDATE outbox.receipt_batch SET sent_at = sent_at - %s::interval"
            "       WHERE event_base + first_event IN (SELECT id FROM e))"
            " UPDATE outbox.receipt SET sent_at = sent_at - %s::interval WHERE event IN (SELECT id FROM e)", [by] * 3)


def load_expired(env: Env, aggregate_type: str, count: int, aggregates: int, sent: bool, padding: int = 0) -> None:
    """`count` events of eight days ago, in turn on new aggregates, written straight into the tables."""
    assert count % aggregates == 0
    env.configure(hold_consumers="none")
    first = env.one("SELECT setval('outbox.position', nextval('outbox.position') + %s) - %s", [count, count])
    delivery = "SELECT" if not sent else """
        INSERT INTO outbox.receipt_batch
        SELECT id & -128, id & -256, min(created_at), -1, 1, 1, min(id) & 127, range_agg(int8range(id, id + 1)),
               array_agg(id & 127), array_agg(id & 255) FROM e GROUP BY 1, 2"""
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


def requeue(env: Env, event_id: str, through: bool = False, **options: Any) -> None:
    assert env.one("SELECT outbox._requeue(ARRAY(SELECT id FROM outbox.event WHERE event_id = %s), %s)",
                   [event_id, through], **options) == 1


def park_queued(env: Env, where: str = "true") -> None:
    """Park the matching rows of outbox._queued, each of an aggregate of its own, one after the other."""
    env.sql("INSERT INTO outbox.isolated (ref, seq, since, lane, reason) SELECT ref, seq,"
            f" now() + (pos - 1) * interval '1 ms', outbox._lane_of(ref), 'too large'"
            f" FROM outbox._queued WHERE {where} ON CONFLICT (ref) DO UPDATE SET retry_at = NULL, stream = 0")


def set_last_errors(env: Env, reason: str) -> None:
    env.sql("UPDATE outbox.isolated SET reason = %s", [reason])


def unmark(env: Env, where: str) -> None:
    """Queue the matching events `e` again in place of their receipts `r`, as if their publisher had died."""
    unpack(env)
    env.sql(f"DELETE FROM outbox.receipt r USING outbox.event e WHERE e.id = r.event AND {where}")
    env.sql("DELETE FROM outbox.lane_floor")


def drop_unsent_events(env: Env) -> None:
    """For an outbox that has sent nothing."""
    env.sql("TRUNCATE outbox.event")


def reverse_positions(env: Env, last: int) -> None:
    env.sql("UPDATE outbox.event SET id = -id")
    env.sql("UPDATE outbox.event SET id = %s + 1 + id", [last])


def drop_receipts(env: Env) -> None:
    """Leave every stream without a receipt, as pruning does, but keep the events, as sent."""
    env.sql("UPDATE outbox.receipt SET stream = 255; UPDATE outbox.receipt_batch SET stream = 255")


def move_receipts(env: Env, sequences: dict[int, int]) -> None:
    """Give the receipts of some stream sequences other ones."""
    unpack(env)
    env.sql("UPDATE outbox.receipt SET stream_seq = m.new FROM unnest(%s::bigint[], %s::bigint[]) m (old, new)"
            " WHERE stream_seq = m.old", [list(sequences), list(sequences.values())])


def age_receipts(env: Env, through_seq: int = 2 ** 62) -> None:
    unpack(env, f"id IN (SELECT event FROM outbox._receipts WHERE stream_seq <= {through_seq})")
    env.sql("UPDATE outbox.receipt SET sent_at = sent_at - interval '1 hour' WHERE stream_seq <= %s", [through_seq])


def set_sent_ago(env: Env, ago: str) -> None:
    for table in ("receipt", "receipt_batch"):
        env.sql(f"UPDATE outbox.{table} SET sent_at = now() - %s::interval", [ago])


def lock_queue(conn: psycopg.Connection[Any], mode: str) -> None:
    conn.execute(f"LOCK TABLE outbox.resend IN {mode} MODE")


def block_marking(conn: psycopg.Connection[Any]) -> None:
    """Of what is queued now, until this connection's transaction ends."""
    conn.execute("SELECT outbox._lock_receipts(array_agg(ref)) FROM outbox._queued")


def slow_down_marking(env: Env, seconds: float) -> None:
    env.sql("CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql"
            f" AS 'BEGIN PERFORM pg_sleep({seconds}); RETURN NULL; END';"
            "CREATE TRIGGER slow AFTER INSERT ON outbox.receipt_batch EXECUTE FUNCTION slow()")
