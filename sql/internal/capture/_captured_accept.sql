-- What accept_untraced does for a captured table.
CREATE OR REPLACE FUNCTION @schema@._captured_accept("table" text, reason text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    entry @schema@.captured;
BEGIN
    PERFORM @schema@._check_name('reason', reason);
    SELECT * INTO entry FROM @schema@.captured t WHERE t.aggregate_type = @schema@._captured_type("table")
    FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        PERFORM @schema@._reject('table', format('is %L, which is not captured', "table"));
    ELSIF entry.untraced IS NULL THEN
        RETURN false;
    END IF;
    -- The events may still be wrong for any row, so state_at goes on raising.
    UPDATE @schema@.captured t SET untraced = NULL, untraced_xid = NULL, inexact = true
    WHERE t.aggregate_type = entry.aggregate_type;
    PERFORM @schema@._write_journal('accept_untraced', NULL, jsonb_build_object(
        'table', entry.aggregate_type, 'reason', reason, 'cause', entry.untraced));
    RETURN true;
END
$$;
