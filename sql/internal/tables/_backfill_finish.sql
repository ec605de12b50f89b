-- Ends the backfill if nothing is left, and returns whether it has ended.
CREATE OR REPLACE FUNCTION @schema@._backfill_finish(rel regclass) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    state @schema@.backfill := @schema@._backfill_lock(rel);
BEGIN
    IF state.next_key IS NOT NULL
       OR EXISTS (SELECT FROM @schema@.backfill_range r WHERE r.aggregate_type = state.aggregate_type) THEN
        RETURN false;
    END IF;
    UPDATE @schema@.backfill b SET finished_at = coalesce(b.finished_at, clock_timestamp())
    WHERE b.aggregate_type = state.aggregate_type;
    PERFORM @schema@._make_durable();
    RETURN true;
END
$$;
