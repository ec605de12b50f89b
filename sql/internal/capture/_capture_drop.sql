-- Gives up some tables of a capture, or with NULL the capture itself, whose slot the caller has dropped.
-- What they withhold is remembered.
CREATE OR REPLACE FUNCTION @schema@._capture_drop(name text, types text[]) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    entry @schema@.captured;
BEGIN
    PERFORM @schema@._capture_guard();
    UPDATE @schema@.capture c SET token = c.token + 1 WHERE c.name = _capture_drop.name;
    DELETE FROM @schema@.reconciled r USING @schema@.captured t
    WHERE r.aggregate_type = t.aggregate_type AND t.capture = name AND (types IS NULL OR t.aggregate_type = ANY (types));
    FOR entry IN SELECT * FROM @schema@.captured t
                 WHERE t.capture = name AND (types IS NULL OR t.aggregate_type = ANY (types)) AND t.allowed IS NOT NULL LOOP
        INSERT INTO @schema@.table_memory (aggregate_type, looked_at, known_as)
        VALUES (entry.aggregate_type, now(), entry.aggregate_type) ON CONFLICT DO NOTHING;
        PERFORM @schema@._remember_choice(entry.aggregate_type, @schema@._captured_choice(entry));
    END LOOP;
    DELETE FROM @schema@.captured t WHERE t.capture = name AND t.aggregate_type = ANY (types);
    IF types IS NULL THEN
        DELETE FROM @schema@.capture c WHERE c.name = _capture_drop.name;
        DELETE FROM @schema@.capture_time t WHERE t.capture = name;
    END IF;
    PERFORM @schema@._write_journal('drop_capture', NULL, jsonb_build_object('capture', name, 'tables', types));
END
$$;
