-- The headers in a value of an adopted table: the one that its column is named after, the members of a JSON object, a JSON
-- array of key and value, a bare traceparent, or the lines of Java's Properties, in which Quarkus writes a trace context.
CREATE OR REPLACE FUNCTION @schema@._column_headers(column_name text, content text) RETURNS TABLE (name text, value text)
LANGUAGE plpgsql STRICT AS $$
DECLARE
    plain text COLLATE "C" := replace(lower(column_name COLLATE "C"), '_', '');
    parsed jsonb;
BEGIN
    IF plain IN ('traceparent', 'tracestate') THEN
        RETURN QUERY SELECT plain, content;
    ELSIF content COLLATE "C" ~ '^[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}$' THEN
        RETURN QUERY SELECT 'traceparent', content;
    ELSIF content COLLATE "C" !~ E'^\\s*[[{]' THEN
        RETURN QUERY
        SELECT line[1] COLLATE "default", regexp_replace(line[2], E'\\\\([^u])', E'\\1', 'g') COLLATE "default"
        FROM regexp_matches(content COLLATE "C", E'^([^#!=\\s]+)=([^\r\n]*)', 'gn') line;
    ELSE
        -- The block writes nothing, so it takes no transaction id of its own.
        BEGIN
            parsed := content;
        EXCEPTION WHEN data_exception OR statement_too_complex THEN
            RAISE WARNING 'outbox: column % is not valid jsonb, so the event has none of its headers', column_name;
        END;
        IF jsonb_typeof(parsed) = 'object' THEN
            RETURN QUERY SELECT * FROM jsonb_each_text(parsed);
        ELSE
            RETURN QUERY SELECT coalesce(entry ->> 'key', entry ->> 'name', ''), entry ->> 'value'
                         FROM jsonb_array_elements(parsed) entry;
        END IF;
    END IF;
END
$$;
