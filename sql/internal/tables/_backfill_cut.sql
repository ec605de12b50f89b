-- Cuts off the range up to `next`, or all the rest for NULL.
CREATE OR REPLACE FUNCTION @schema@._backfill_cut(rel regclass, next text[], row_count integer) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    state @schema@.backfill := @schema@._backfill_lock(rel);
BEGIN
    INSERT INTO @schema@.backfill_range (aggregate_type, due_at, low, high, closed)
    VALUES (state.aggregate_type, '-infinity', state.next_key, coalesce(next, state.last_key), next IS NULL);
    UPDATE @schema@.backfill b SET next_key = next, planned_rows = b.planned_rows + row_count
    WHERE b.aggregate_type = state.aggregate_type;
END
$$;
