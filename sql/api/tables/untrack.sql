-- Undoes track or adopt. Events that were emitted stay, and a later track withholds the same columns.
-- Returns whether there was anything to undo.
CREATE OR REPLACE FUNCTION @schema@.untrack("table" regclass) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    statement text;
    dropped boolean := false;
BEGIN
    IF EXISTS (SELECT FROM pg_trigger g
               WHERE g.tgrelid = "table" AND g.tgname IN ('@schema@_track', '@schema@_adopt') AND g.tgparentid <> 0) THEN
        RAISE EXCEPTION 'outbox: table % is a partition: name % instead', "table", pg_partition_root("table")
            USING ERRCODE = 'invalid_parameter_value';
    END IF;
    PERFORM @schema@._lock_briefly(ARRAY["table"], true);
    FOR statement IN
        SELECT format('DROP TRIGGER %I ON %s', g.tgname, member)
        FROM @schema@._table_tree("table") member JOIN pg_trigger g ON g.tgrelid = member
        WHERE g.tgname IN ('@schema@_track', '@schema@_statement', '@schema@_truncate', '@schema@_adopt')
          AND g.tgparentid = 0
        ORDER BY member = "table" DESC
    LOOP
        EXECUTE statement;
        dropped := true;
    END LOOP;
    RETURN @schema@._delist_table("table") OR dropped;
END
$$;
