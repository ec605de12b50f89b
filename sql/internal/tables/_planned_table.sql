-- The table of a row type. Declared IMMUTABLE so that the planner calls it: see _capture_change.
CREATE OR REPLACE FUNCTION @schema@._planned_table(sample anyelement) RETURNS oid
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN (SELECT t.typrelid FROM pg_type t WHERE t.oid = pg_typeof(sample));
END
$$;
