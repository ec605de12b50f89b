-- Starts a backfill from `first` to `last`, unless there is one and `restart` is false.
-- This and its siblings keep the progress. What reads the table runs with the caller's rights instead.
CREATE OR REPLACE FUNCTION @schema@._backfill_open(rel regclass, restart boolean, first text[], last text[])
RETURNS @schema@.backfill LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own_type text := (@schema@._tracked_table(rel, true)).aggregate_type;
    allowed boolean;
BEGIN
    allowed := @schema@._only_for('_backfill_begin');
    -- A restart keeps the row, so that a backfill which waits for its lock goes on with the new start.
    INSERT INTO @schema@.backfill (aggregate_type, started_at, next_key, last_key)
    VALUES (own_type, clock_timestamp(), first, last)
    ON CONFLICT (aggregate_type) DO UPDATE
        SET started_at = excluded.started_at, finished_at = NULL, next_key = first, last_key = last, planned_rows = 0
        WHERE restart;
    IF FOUND THEN
        -- So that its snapshots are known to be newer than any untraced change so far.
        PERFORM @schema@._look_at_table(own_type);
        DELETE FROM @schema@.backfill_range WHERE aggregate_type = own_type;
        PERFORM @schema@._write_journal('backfill', NULL, jsonb_build_object('table', own_type));
    END IF;
    RETURN (SELECT b FROM @schema@.backfill b WHERE b.aggregate_type = own_type);
END
$$;
