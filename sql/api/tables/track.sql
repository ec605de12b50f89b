-- Makes a table emit its changes: of all columns, only `columns`, or all but `exclude`. Returns the aggregate type.
-- Calling it again mends the triggers, guards new partitions, and adds to the exclusions.
-- It runs with the caller's rights, who must own the table.
CREATE OR REPLACE FUNCTION @schema@.track("table" regclass, columns text[] DEFAULT NULL, exclude text[] DEFAULT NULL)
RETURNS text LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN @schema@._attach_triggers(@schema@._enlist_locked("table", false, columns, exclude));
END
$$;
