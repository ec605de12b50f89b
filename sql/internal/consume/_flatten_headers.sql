-- A message's headers as one object of text, with names in lower case. `headers` is an object, or a list of
-- [name, value] or of {"name" or "key", "value"}. A value is text, a number, or a list of them of which the first counts.
CREATE OR REPLACE FUNCTION @schema@._flatten_headers(headers jsonb) RETURNS jsonb
LANGUAGE plpgsql AS $$
BEGIN
    -- A driver that is given JSON text for a JSON parameter may encode it a second time.
    IF jsonb_typeof(headers) = 'string' AND headers #>> '{}' ~ '^\s*[[{]' THEN
        headers := headers #>> '{}';
    END IF;
    IF jsonb_typeof(headers) = 'object' THEN
        RETURN (SELECT jsonb_object_agg(lower(h.key COLLATE "C"), btrim(h.value ->> 0)) FROM jsonb_each(headers) h);
    ELSIF jsonb_typeof(headers) = 'array' THEN
        RETURN (SELECT jsonb_object_agg(lower(coalesce(h ->> 'name', h ->> 'key', h ->> 0, '') COLLATE "C"),
                                        btrim(coalesce(h -> 'value', h -> 1) ->> 0))
                FROM jsonb_array_elements(headers) h);
    ELSE
        PERFORM @schema@._reject('headers', format('must be a JSON object or array, not %s',
                                                   coalesce('a JSON ' || jsonb_typeof(headers), 'NULL')));
    END IF;
END
$$;
