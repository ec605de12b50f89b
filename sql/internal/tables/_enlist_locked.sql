-- Waits for a table's writers, as CREATE TRIGGER would, and then enlists it: every change after its
-- `since` is seen.
CREATE OR REPLACE FUNCTION @schema@._enlist_locked(rel regclass, adopted boolean, columns text[], exclude text[])
RETURNS @schema@.tracked LANGUAGE plpgsql AS $$
BEGIN
    IF rel IS NULL THEN
        RAISE EXCEPTION 'outbox: table must not be NULL' USING ERRCODE = 'invalid_parameter_value';
    ELSIF EXISTS (SELECT FROM pg_class c WHERE c.oid = rel AND c.relkind IN ('r', 'p')
                  AND pg_has_role(c.relowner, 'USAGE')) THEN
        EXECUTE format('LOCK TABLE %s IN SHARE ROW EXCLUSIVE MODE', rel);
    END IF;
    RETURN @schema@._enlist_table(rel, adopted, columns, exclude);
END
$$;
