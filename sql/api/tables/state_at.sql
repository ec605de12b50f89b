-- A tracked row as it was at a time, or NULL if there was none. The key is a value; or, as it must be for
-- several columns, a ROW, a JSON array in key order, or a JSON object like an event's "key".
-- It reads the table with the caller's rights.
CREATE OR REPLACE FUNCTION @schema@.state_at("table" regclass, key anycompatible, at timestamptz) RETURNS jsonb
-- STABLE, so that events and table are of one moment.
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp @exact_text@ SET row_security = off AS $$
DECLARE
    sql record := @schema@._snapshot_sql("table");
    names text[] := ARRAY(SELECT k.name FROM @schema@._key_columns("table") k);
    first_type regtype := (SELECT k.type FROM @schema@._key_columns("table") k WHERE k.place = 1);
    parts text[] := ARRAY[concat(key)];
    given json;
    id text;
    recorded record;
    live jsonb;
BEGIN
    -- Fails without SELECT, or if row security applies, also where the events hold the answer.
    EXECUTE format('SELECT %s FROM %s r WHERE false', sql.image, "table");
    IF pg_typeof(key) = 'record'::regtype THEN
        parts := ARRAY(SELECT e.value FROM json_each_text(to_json(key)) e);
    ELSIF first_type <> 'jsonb'::regtype AND pg_typeof(key) = ANY ('{json, jsonb}'::regtype[])
          OR parts[1] ~ '^[[:space:]]*[[{]' AND (cardinality(names) > 1 OR first_type = ANY (
              '{int2, int4, int8, numeric, date, timestamp, timestamptz}'::regtype[]))
          OR first_type = 'uuid'::regtype AND strpos(parts[1], '"') > 0 THEN
        given := parts[1];
        parts := CASE json_typeof(given)
                 WHEN 'object' THEN ARRAY(SELECT given ->> name FROM unnest(names) name)
                 WHEN 'array' THEN ARRAY(SELECT json_array_elements_text(given))
                 ELSE ARRAY[given #>> '{}'] END;
    END IF;
    IF cardinality(parts) <> cardinality(names) OR array_position(parts, NULL) IS NOT NULL THEN
        RAISE EXCEPTION 'outbox: key must give a value for each of: %', array_to_string(names, ', ')
            USING ERRCODE = 'invalid_parameter_value', HINT = 'Pass a ROW, a JSON array or a JSON object.';
    END IF;
    EXECUTE format('SELECT %s FROM %s', sql.id, @schema@._typed_key_sql("table", '$1')) INTO id USING parts;
    recorded := @schema@._recorded_state("table", id, at);
    IF recorded.known THEN
        RETURN recorded.state;
    END IF;
    EXECUTE format('SELECT %s::jsonb FROM %s r WHERE %s', sql.image, "table",
                   @schema@._key_range_sql("table", parts, parts, true)) INTO live;
    RETURN live;
END
$$;

-- The same for a table that is given by name, which may be a captured one. That is answered from its events alone, at
-- a time of the source's clock, and raises where they do not suffice.
CREATE OR REPLACE FUNCTION @schema@.state_at("table" text, key anycompatible, at timestamptz) RETURNS jsonb
-- No SET clause, so that a tracked table's name is read under the caller's search_path.
LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    IF @schema@._captured_type("table") IS NULL OR EXISTS (
        SELECT FROM pg_catalog.pg_trigger t WHERE t.tgname OPERATOR(pg_catalog.=) '@schema@_track'
          AND t.tgrelid OPERATOR(pg_catalog.=) pg_catalog.to_regclass("table")) THEN
        RETURN @schema@.state_at("table"::pg_catalog.regclass, key, at);
    ELSIF pg_catalog.pg_typeof(key) OPERATOR(pg_catalog.=) 'pg_catalog.record'::pg_catalog.regtype THEN
        RETURN @schema@._captured_state("table", pg_catalog.json_agg(e.value)::pg_catalog.text, at)
        FROM pg_catalog.json_each(pg_catalog.to_json(key)) e;
    END IF;
    RETURN @schema@._captured_state("table", pg_catalog.concat(key), at);
END
$$;
