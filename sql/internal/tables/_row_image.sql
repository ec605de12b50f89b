-- A JSON object of cells, laid out as row_to_json does it.
CREATE OR REPLACE FUNCTION @schema@._row_image(names text[], cells text[]) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    FOR i IN 1 .. cardinality(names) LOOP
        cells[i] := to_json(names[i])::text || ':' || coalesce(cells[i], 'null');
    END LOOP;
    RETURN '{' || array_to_string(cells, ',') || '}';
END
$$;
