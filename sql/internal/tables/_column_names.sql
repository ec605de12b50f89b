-- A table's column names by number, with NULL for a dropped one.
-- Not from pg_attribute, which an old snapshot would show as it was before the row's shape changed.
CREATE OR REPLACE FUNCTION @schema@._column_names(rel regclass) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    names text[] := '{}';
    name text;
BEGIN
    FOR i IN 1 .. 1600 LOOP
        name := (pg_identify_object_as_address('pg_class'::regclass, rel, i)).object_names[3];
        EXIT WHEN name IS NULL;
        names[i] := nullif(name, '........pg.dropped.' || i || '........');
    END LOOP;
    RETURN names;
END
$$;
