-- Locks and returns a backfill's progress, which only other backfills wait for.
CREATE OR REPLACE FUNCTION @schema@._backfill_lock(rel regclass) RETURNS @schema@.backfill
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own_type text := (@schema@._tracked_table(rel, true)).aggregate_type;
    state @schema@.backfill;
BEGIN
    SELECT * INTO state FROM @schema@.backfill b WHERE b.aggregate_type = own_type FOR UPDATE;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'outbox: table % was untracked meanwhile, which took its backfill back to the start', rel
            USING ERRCODE = 'object_not_in_prerequisite_state';
    END IF;
    RETURN state;
END
$$;
