-- Says that a captured table's consumers do without the changes that the log did not show, for where there is no
-- copy to reconcile. Returns whether there were any.
CREATE OR REPLACE FUNCTION @schema@.accept_untraced("table" text) RETURNS boolean
LANGUAGE plpgsql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    entry @schema@.captured;
BEGIN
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
    PERFORM @schema@._write_journal('accept_untraced', NULL,
                                    jsonb_build_object('table', entry.aggregate_type, 'cause', entry.untraced));
    RETURN true;
END
$$;
