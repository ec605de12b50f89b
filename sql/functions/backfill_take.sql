-- Removes and returns a range that is due. If the transaction fails, the range is back.
-- Access: operator
CREATE OR REPLACE FUNCTION outbox.backfill_take(rel regclass) RETURNS outbox.backfill_range
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
DECLARE
    allowed boolean;
    taken outbox.backfill_range;
BEGIN
    allowed := outbox.only_for('backfill_step');
    DELETE FROM outbox.backfill_range WHERE ctid = (
        SELECT r.ctid FROM outbox.backfill_range r
        WHERE r.aggregate_type = (SELECT (outbox.tracked_table(rel, true)).aggregate_type)
          -- A range is put off for less than a second, unless the clock has stepped back since.
          AND (r.due_at <= now() OR r.due_at > clock_timestamp() + interval '1 second')
        ORDER BY r.due_at, r.id LIMIT 1 FOR UPDATE SKIP LOCKED)
    RETURNING * INTO taken;
    RETURN taken;
END
$$;
