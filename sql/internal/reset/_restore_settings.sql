-- Puts back the settings and the routes if their tables were emptied. Whoever changes either calls this first.
CREATE OR REPLACE FUNCTION @schema@._restore_settings() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    kept jsonb := @schema@._kept_settings();
BEGIN
    IF NOT EXISTS (SELECT FROM @schema@.setting s WHERE s.name = 'source') THEN
        INSERT INTO @schema@.setting SELECT * FROM jsonb_each_text(kept -> 'settings') ON CONFLICT DO NOTHING;
    END IF;
    -- One statement reads both, or a route that was just removed would come back.
    IF kept -> 'routes' <> '[]' AND NOT EXISTS (SELECT FROM @schema@.routing) THEN
        INSERT INTO @schema@.routing
        SELECT * FROM jsonb_populate_recordset(NULL::@schema@.routing, @schema@._kept_settings() -> 'routes')
        WHERE NOT EXISTS (SELECT FROM @schema@.routing) ON CONFLICT DO NOTHING;
    END IF;
END
$$;
