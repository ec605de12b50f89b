-- The body that is sent in place of a redacted payload. The event of a table's row keeps its key and shape, so that a
-- mirror which had not read it yet can remove what it holds of the row. A deletion also keeps "after": null.
CREATE OR REPLACE FUNCTION @schema@._redaction_marker(aggregate_type text, event_type text, payload bytea, reason text)
RETURNS bytea
LANGUAGE plpgsql STABLE AS $$
DECLARE
    members text[] := ARRAY['"event_type" : ' || coalesce(to_json(event_type), 'null'), '"reason" : ' || to_json(reason)];
    change json;
BEGIN
    IF aggregate_type COLLATE "C" IN (SELECT m.aggregate_type FROM @schema@.table_memory m
                                      UNION ALL SELECT t.aggregate_type FROM @schema@.tracked t WHERE NOT t.adopted
                                      UNION ALL SELECT c.aggregate_type FROM @schema@.captured c) THEN
        BEGIN
            -- Only a json column can hold the escape of a zero or a surrogate, and PostgreSQL may refuse to read it.
            change := regexp_replace(convert_from(payload, 'UTF8'), E'\\\\u(0000|[dD][89a-fA-F]..)|(\\\\.)', E'\\2', 'g');
            IF change -> 'key' IS NOT NULL THEN
                members := members || ARRAY['"key" : ' || (change -> 'key'), '"shape" : ' || (change -> 'shape'),
                                            CASE WHEN event_type = 'deleted' THEN '"after" : null' END];
            END IF;
        EXCEPTION WHEN data_exception THEN
            -- A payload that cannot be read must still be erased.
            NULL;
        END;
    END IF;
    RETURN convert_to('{' || array_to_string(members, ', ') || '}', 'UTF8');
END
$$;
