-- The aggregate id of a captured row. The key is a value's text; or, as it must be for several columns, a JSON array
-- in key order or a JSON object. Only built-in types are read, since the others are the source's.
CREATE OR REPLACE FUNCTION @schema@._captured_id(entry @schema@.captured, key text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    size integer := jsonb_array_length(entry.described -> 'key');
    given json;
    part text;
    parts text[];
    c record;
    type regtype;
BEGIN
    FOR c IN SELECT * FROM @schema@._captured_columns(entry) x WHERE x.key_place IS NOT NULL ORDER BY x.key_place LOOP
        type := (SELECT t.oid FROM pg_type t WHERE t.typnamespace = 'pg_catalog'::regnamespace AND t.typtype <> 'p'
                   AND format_type(t.oid, NULL) = regexp_replace(c.type, '\([0-9,-]+\)', ''));
        IF size > 1 OR key ~ '^[[:space:]]*[[{]' AND (type = 'uuid'::regtype OR (
               SELECT t.typcategory IN ('N', 'D') FROM pg_type t WHERE t.oid = type)) THEN
            given := key;
        END IF;
        part := CASE WHEN given IS NULL THEN key WHEN json_typeof(given) = 'object' THEN given ->> c.name
                     WHEN json_array_length(given) = size THEN given ->> c.key_place - 1 END;
        IF part IS NULL THEN
            PERFORM @schema@._reject('key', format('must give a value for %I', c.name));
        ELSIF type IS NOT NULL THEN
            EXECUTE format('SELECT @schema@._key_part(%L::%s)', part, format_type(type, -1)) INTO part;
        ELSIF c.type LIKE '%.citext' THEN
            part := lower(part);
        END IF;
        parts := parts || part;
    END LOOP;
    RETURN @schema@._row_id(parts);
END
$$;
