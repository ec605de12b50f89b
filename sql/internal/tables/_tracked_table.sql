-- The record of a tracked table. With `to_emit`, the caller must also be allowed to update the table:
-- whoever may do that can cause any of its events anyway.
CREATE OR REPLACE FUNCTION @schema@._tracked_table(rel regclass, to_emit boolean DEFAULT false) RETURNS @schema@.tracked
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    entry @schema@.tracked := (SELECT t FROM @schema@.tracked t WHERE t.rel = _tracked_table.rel AND NOT t.adopted);
BEGIN
    IF entry.rel IS NULL THEN
        PERFORM @schema@._reject(concat('table ', rel), 'is not tracked: call @schema@.track first');
    ELSIF to_emit AND NOT has_table_privilege(@schema@._caller(), rel, 'UPDATE') THEN
        RAISE EXCEPTION 'outbox: emitting rows of % needs the UPDATE privilege on it', rel
            USING ERRCODE = 'insufficient_privilege', HINT = 'Connect as its owner, or GRANT SELECT, UPDATE on it.';
    END IF;
    RETURN entry;
END
$$;
