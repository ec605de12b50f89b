-- Waits for a table's writers, as CREATE TRIGGER would, and then enlists it: every change after its
-- `since` is seen.
CREATE OR REPLACE FUNCTION @schema@._enlist_locked(rel regclass, adopted boolean, columns text[], exclude text[],
                                                   exposed text[] DEFAULT NULL)
RETURNS @schema@.tracked LANGUAGE plpgsql AS $$
BEGIN
    IF rel IS NULL THEN
        RAISE EXCEPTION 'outbox: table must not be NULL' USING ERRCODE = 'invalid_parameter_value';
    END IF;
    PERFORM @schema@._lock_briefly(ARRAY[rel], false);
    RETURN @schema@._enlist_table(rel, adopted, columns, exclude, exposed);
END
$$;
