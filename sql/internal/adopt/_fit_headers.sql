-- The headers of an adopted row, from the contents of its columns, and then the defaults of set_headers.
-- `row_id` is its id, if that is not the event's. A header that emit would refuse is left out, with a warning.
CREATE OR REPLACE FUNCTION @schema@._fit_headers(column_names text[], contents text[], row_id text) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    entry record;
    fitted jsonb := '{}';
    seen text[] := '{}';
    bytes bigint := 0;
    size bigint;
BEGIN
    FOR entry IN
        SELECT h.name COLLATE "C" AS name, h.value COLLATE "C" AS value FROM (
            SELECT 'ce-rowid', row_id, 0::bigint WHERE row_id IS NOT NULL
            UNION ALL
            SELECT own.name, own.value, c.place
            FROM unnest(column_names, contents) WITH ORDINALITY c (name, content, place),
                 @schema@._column_headers(c.name, c.content) own
            UNION ALL
            SELECT d.key, d.value, NULL FROM jsonb_each_text(nullif(current_setting('@schema@.headers', true), '')::jsonb) d
        ) h (name, value, place) ORDER BY h.place
    LOOP
        CONTINUE WHEN lower(entry.name) = ANY (seen);
        -- A null removes the default of its name. Names beyond what an event can have need not be remembered.
        seen := CASE WHEN cardinality(seen) < 256 THEN seen || lower(entry.name) ELSE seen END;
        CONTINUE WHEN coalesce(btrim(entry.value), '') = '';
        size := octet_length(convert_to(entry.name || entry.value, 'UTF8'));
        IF @schema@._is_token(entry.name) AND NOT @schema@._has_control(entry.value)
           AND @schema@._header_problem(entry.name, entry.value) IS NULL
           AND bytes + size <= 8192 AND (SELECT count(*) FROM jsonb_object_keys(fitted)) < 64 THEN
            fitted := fitted || jsonb_build_object(entry.name, entry.value);
            bytes := bytes + size;
        ELSE
            RAISE WARNING 'outbox: header % breaks the rules for headers, and is left out', to_json(left(entry.name, 64));
        END IF;
    END LOOP;
    RETURN fitted;
END
$$;
