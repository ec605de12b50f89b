-- Stores the changes that are held, and returns an empty text. Each is an aggregate type, an id, an event type and a
-- payload, and each of those follows chr(1).
CREATE OR REPLACE FUNCTION @schema@._store_held() RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    fields text[] := string_to_array(current_setting(@schema@._held_setting(), true), chr(1));
    types text[];
    ids text[];
    event_types text[];
    payloads text[];
    ignored uuid;
BEGIN
    IF fields IS NULL THEN
        RETURN '';
    ELSIF cardinality(fields) <= 1 + 3 * 4 THEN
        FOR i IN 2 .. cardinality(fields) BY 4 LOOP
            ignored := @schema@._store_event(fields[i], fields[i + 1], fields[i + 2], convert_to(fields[i + 3], 'UTF8'),
                                             NULL, NULL, NULL, NULL);
        END LOOP;
    ELSE
        SELECT array_agg(f.value) FILTER (WHERE f.place % 4 = 2), array_agg(f.value) FILTER (WHERE f.place % 4 = 3),
               array_agg(f.value) FILTER (WHERE f.place % 4 = 0), array_agg(f.value) FILTER (WHERE f.place % 4 = 1)
        INTO types, ids, event_types, payloads
        FROM (SELECT unnest(fields), generate_series(1, cardinality(fields))) f (value, place) WHERE f.place > 1;
        PERFORM @schema@._store_events(types, ids, event_types, payloads);
    END IF;
    RETURN set_config('@schema@.holding', set_config(@schema@._held_setting(), '', true), true);
END
$$;
