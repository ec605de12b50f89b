-- Begins a backfill, unless one is under way or finished and `restart` is false.
CREATE OR REPLACE FUNCTION @schema@._capture_backfill(type text, restart boolean) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE @schema@.captured t SET backfill = 'running', backfill_key = NULL, backfill_rows = 0
    WHERE t.aggregate_type = type AND (restart OR t.backfill = 'none');
    IF FOUND THEN
        PERFORM @schema@._write_journal('backfill', NULL, jsonb_build_object('table', type, 'restart', restart));
    END IF;
END
$$;
