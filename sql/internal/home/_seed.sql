-- Puts back the rows that an outbox needs, after installation, truncation or a schema-only dump.
CREATE OR REPLACE FUNCTION @schema@._seed() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    is_new boolean;
BEGIN
    PERFORM @schema@._restore_settings();
    -- Without the counters numbering starts again, so this is another source.
    INSERT INTO @schema@.setting VALUES ('source', @schema@._new_source()) ON CONFLICT DO NOTHING;
    is_new := FOUND;
    -- The revision starts from the clock, so that a running publisher cannot take it for the one it has.
    INSERT INTO @schema@.instance (revision) VALUES (extract(epoch FROM clock_timestamp()) * 1000) ON CONFLICT DO NOTHING;
    INSERT INTO @schema@.pruned DEFAULT VALUES ON CONFLICT DO NOTHING;
    INSERT INTO @schema@.lane (lane)
    SELECT n FROM generate_series(0, @schema@._lane_count() - 1) n WHERE n NOT IN (SELECT lane FROM @schema@.lane);
    IF is_new OR NOT EXISTS (SELECT FROM @schema@.home) THEN
        PERFORM @schema@._home_move_in(is_new);
    END IF;
    INSERT INTO @schema@.standing (used) VALUES (true) ON CONFLICT DO NOTHING;
    PERFORM @schema@._raise_sequences();
    PERFORM @schema@._enlist_streams();
    PERFORM @schema@._keep_settings();
    -- An empty outbox may yet be loaded with rows, so its first emit must look again.
    IF NOT EXISTS (SELECT FROM @schema@.counter) THEN
        PERFORM setval('@schema@.in_step', 0);
    END IF;
END
$$;
