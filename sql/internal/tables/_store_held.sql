-- Stores the changes that are held, and ends the holding.
CREATE OR REPLACE FUNCTION @schema@._store_held() RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    setting text;
    -- An empty one, and then four for each change: see _hold_change.
    fields text[];
    types text[];
    ids text[];
    event_types text[];
    payloads text[];
    changes integer := 0;
    ignored text;
BEGIN
    FOR slot IN 0 .. current_setting('@schema@.holding')::integer & 31 LOOP
        setting := @schema@._held_setting(slot);
        fields := string_to_array(current_setting(setting, true), chr(1));
        CONTINUE WHEN coalesce(cardinality(fields), 0) = 0;
        FOR i IN 2 .. cardinality(fields) BY 4 LOOP
            changes := changes + 1;
            types[changes] := fields[i];
            ids[changes] := fields[i + 1];
            event_types[changes] := fields[i + 2];
            payloads[changes] := fields[i + 3];
        END LOOP;
        ignored := set_config(setting, '', true);
    END LOOP;
    IF changes > 3 THEN
        PERFORM @schema@._store_events(types, ids, event_types, payloads);
    ELSE
        FOR i IN 1 .. changes LOOP
            ignored := @schema@._store_event(types[i], ids[i], event_types[i], convert_to(payloads[i], 'UTF8'),
                                             NULL, NULL, NULL, NULL);
        END LOOP;
    END IF;
    RETURN set_config('@schema@.holding', '', true) IS NOT NULL;
END
$$;
