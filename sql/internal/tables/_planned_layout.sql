-- The layout of a table's row trigger, or NULL if the snapshot shows catalogs that are out of date, since the result is
-- kept until the table changes again. Declared IMMUTABLE so that the planner calls it: see _capture_change.
CREATE OR REPLACE FUNCTION @schema@._planned_layout(sample anyelement) RETURNS @schema@.trigger_layout
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN @schema@._lasting_layout(sample, @schema@._planned_table(sample));
END
$$;
