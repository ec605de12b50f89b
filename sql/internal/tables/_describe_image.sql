-- The parts of a row whose key has plain types, read from its image.
CREATE OR REPLACE FUNCTION @schema@._describe_image(image text, keys text[]) RETURNS @schema@.row_parts
LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    parsed json := image;
    parts text[];
    key text;
    cell json;
BEGIN
    FOR i IN 1 .. cardinality(keys) LOOP
        cell := parsed -> keys[i];
        parts[i] := cell #>> '{}';
        key := coalesce(key || ',', '{') || to_json(keys[i])::text || ':' || cell::text;
    END LOOP;
    RETURN ROW(@schema@._row_id(parts), key || '}', image, ''::text)::@schema@.row_parts;
END
$$;
