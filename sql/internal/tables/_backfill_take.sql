-- Removes and returns a range that is due. If the transaction fails, the range is back.
CREATE OR REPLACE FUNCTION @schema@._backfill_take(rel regclass) RETURNS @schema@.backfill_range
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_by_index@ AS $$
DECLARE
    allowed boolean;
    taken @schema@.backfill_range;
BEGIN
    allowed := @schema@._only_for('_backfill_step');
    DELETE FROM @schema@.backfill_range WHERE ctid = (
        SELECT r.ctid FROM @schema@.backfill_range r
        WHERE r.aggregate_type = (SELECT (@schema@._tracked_table(rel, true)).aggregate_type)
          -- A range is put off for less than a second, unless the clock has stepped back since.
          AND (r.due_at <= now() OR r.due_at > clock_timestamp() + interval '1 second')
        ORDER BY r.due_at, r.id LIMIT 1 FOR UPDATE SKIP LOCKED)
    RETURNING * INTO taken;
    RETURN taken;
END
$$;
