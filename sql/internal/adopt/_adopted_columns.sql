-- The arguments of an adopted table's trigger: the mapping as it was given; the columns of event_id, aggregate_type,
-- aggregate_id, event_type and payload, with '' for none; and all that hold headers or a trace context.
-- A column that is not mapped is found by its usual name, whatever its letter case and underscores.
CREATE OR REPLACE FUNCTION @schema@._adopted_columns(rel regclass, mapping jsonb) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    fields constant text[] := '{event_id, aggregate_type, aggregate_id, event_type, payload, headers}';
    field text;
    chosen text[];
    arguments text[];
    problems text[];
BEGIN
    IF mapping IS NULL THEN
        SELECT convert_from(substr(g.tgargs, 1, position(decode('00', 'hex') IN g.tgargs) - 1), getdatabaseencoding())
        INTO mapping FROM pg_trigger g WHERE g.tgrelid = rel AND g.tgname = '@schema@_adopt' AND g.tgnargs > 0;
        mapping := coalesce(mapping, '{}');
    END IF;
    IF jsonb_typeof(mapping) <> 'object' OR mapping - fields <> '{}' THEN
        RAISE EXCEPTION 'outbox: columns must be a JSON object whose keys are among %', array_to_string(fields, ', ')
            USING ERRCODE = 'invalid_parameter_value';
    END IF;

    arguments := ARRAY[mapping::text];
    FOREACH field IN ARRAY fields LOOP
        chosen := ARRAY(
            SELECT a.attname::text FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid,
            LATERAL (SELECT replace(lower(a.attname), '_', '') COLLATE "C") n (plain)
            WHERE a.attrelid = rel AND a.attnum > 0 AND CASE
                -- A trace context goes along with other headers, unless there are to be none.
                WHEN field = 'headers' AND n.plain IN ('tracingspancontext', 'tracecontext', 'traceparent', 'tracestate')
                    THEN mapping -> field IS DISTINCT FROM 'null'
                WHEN mapping -> field IS NOT NULL THEN a.attname::text = mapping ->> field
                ELSE (field, n.plain) IN ((field, replace(field, '_', '')), ('event_id', 'id'), ('event_type', 'type')) END
            -- Debezium's names come first, but a serial id only after an event_id.
            ORDER BY n.plain = 'type' OR n.plain = 'id' AND (t.typoutput = 'uuid_out'::regproc OR t.typcategory = 'S') DESC,
                     n.plain = 'id', a.attnum
            LIMIT CASE WHEN field <> 'headers' THEN 1 END);
        IF mapping ->> field IS NOT NULL AND mapping ->> field <> ALL (chosen) THEN
            problems := problems || format('it has no column %I', mapping ->> field);
        ELSIF chosen = '{}' AND field NOT IN ('event_id', 'headers') THEN
            problems := problems || format('it has no column for %s', field);
        END IF;
        problems := problems || ARRAY(
            SELECT format('column %I %s', a.attname, why)
            FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid, LATERAL (SELECT CASE
                WHEN a.attgenerated = 'v' THEN 'is virtual, so a trigger cannot read it'
                WHEN t.typoutput = 'oidout'::regproc AND field IN ('payload', 'headers')
                    THEN 'holds the number of a large object and not the content: make it text, jsonb or bytea'
                WHEN field = 'headers' AND t.typcategory <> 'S' AND t.typoutput NOT IN ('json_out'::regproc, 'jsonb_out'::regproc)
                    THEN 'must be json, jsonb or text to hold headers' END) w (why)
            WHERE a.attrelid = rel AND a.attname::text = ANY (chosen) AND why IS NOT NULL);
        arguments := arguments || CASE WHEN chosen = '{}' AND field = 'event_id' THEN ARRAY[''] ELSE chosen END;
    END LOOP;
    IF problems <> '{}' THEN
        RAISE EXCEPTION 'outbox: table % cannot be adopted: %', rel, array_to_string(problems, '; ')
            USING ERRCODE = 'invalid_parameter_value',
                  HINT = 'Name its columns, as in adopt(TABLE, columns => ''{"aggregate_type": "entity", "headers": null}'').';
    END IF;
    RETURN arguments;
END
$$;
