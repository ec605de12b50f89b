-- A table's present name as an aggregate type spells it, whatever the caller's snapshot.
CREATE OR REPLACE FUNCTION @schema@._table_name(rel regclass) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT array_to_string((pg_identify_object_as_address('pg_class'::regclass, rel, 0)).object_names, '.')
$$;
