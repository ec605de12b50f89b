-- The declared type of each column of a NULL row, in order. The planner knows them whatever the caller's snapshot,
-- and only EXPLAIN makes it tell their modifiers.
CREATE OR REPLACE FUNCTION @schema@._row_types(sample anyelement) RETURNS text[]
LANGUAGE plpgsql AS $$
DECLARE
    plan json;
BEGIN
    EXECUTE 'EXPLAIN (VERBOSE, FORMAT JSON) SELECT ($1).*' INTO plan USING sample;
    RETURN ARRAY(SELECT split_part(substr(printed, length('NULL::') + 1), ' COLLATE ', 1)
                 FROM json_array_elements_text(plan -> 0 -> 'Plan' -> 'Output') printed);
END
$$;
