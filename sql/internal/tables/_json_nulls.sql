-- The payload's member that names the columns which hold JSON's null, not SQL's. Empty if there are none.
CREATE OR REPLACE FUNCTION @schema@._json_nulls(names text[], cells text[]) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    nulls text[];
BEGIN
    FOR i IN 1 .. cardinality(names) LOOP
        IF btrim(cells[i], E' \t\r\n') = 'null' THEN
            nulls := nulls || names[i];
        END IF;
    END LOOP;
    RETURN coalesce(',"json_nulls":' || to_json(nulls)::text, '');
END
$$;
