-- Ends a tracked table's problem of changes that left no trace, without a reconcile: for a table that has no copy, or
-- whose consumers were mended another way. It also accepts the table's present name. Returns whether there was anything to accept.
CREATE OR REPLACE FUNCTION @schema@.accept_untraced("table" regclass, reason text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    entry @schema@.tracked := @schema@._tracked_table("table");
    accepted boolean := @schema@._usurper(entry) IS NOT NULL;
BEGIN
    PERFORM @schema@._check_name('reason', reason), @schema@._look_at_table(entry.aggregate_type);
    UPDATE @schema@.table_memory m SET known_as = @schema@._table_name("table") WHERE m.aggregate_type = entry.aggregate_type;
    UPDATE @schema@.untraced u SET cleared = true WHERE u.aggregate_type = entry.aggregate_type AND NOT u.cleared;
    accepted := accepted OR FOUND;
    DELETE FROM @schema@.reconciled r USING @schema@.untraced u
    WHERE r.aggregate_type = entry.aggregate_type AND u.aggregate_type = r.aggregate_type AND r.finished_at < u.until;
    accepted := accepted OR FOUND;
    PERFORM @schema@._write_journal('accept_untraced', NULL, jsonb_build_object('table', entry.aggregate_type, 'reason', reason))
    WHERE accepted;
    RETURN accepted;
END
$$;

-- The same for a table that is given by name, which may be a captured one.
CREATE OR REPLACE FUNCTION @schema@.accept_untraced("table" text, reason text) RETURNS boolean
-- No SET clause, so that a tracked table's name is read under the caller's search_path.
LANGUAGE plpgsql AS $$
BEGIN
    IF @schema@._captured_type("table") IS NULL OR EXISTS (
        SELECT FROM pg_catalog.pg_trigger t WHERE t.tgname OPERATOR(pg_catalog.=) '@schema@_track'
          AND t.tgrelid OPERATOR(pg_catalog.=) pg_catalog.to_regclass("table")) THEN
        RETURN @schema@.accept_untraced("table"::pg_catalog.regclass, reason);
    END IF;
    RETURN @schema@._captured_accept("table", reason);
END
$$;
