-- Copies the settings and routes to where no TRUNCATE or DELETE reaches: the comment on the row type of the settings.
-- pg_dump leaves that out, so a database that is still being restored has no copy, and _reseed leaves it alone.
CREATE OR REPLACE FUNCTION @schema@._keep_settings() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    current jsonb := jsonb_build_object(
        'settings', (SELECT coalesce(jsonb_object_agg(s.name, s.value), '{}') FROM @schema@.setting s WHERE s.name <> 'source'),
        'routes', (SELECT coalesce(jsonb_agg(r ORDER BY r.aggregate_type), '[]') FROM @schema@.routing r));
BEGIN
    IF current IS DISTINCT FROM @schema@._kept_settings() THEN
        EXECUTE format('COMMENT ON TYPE @schema@.setting IS %L', current);
    END IF;
END
$$;
