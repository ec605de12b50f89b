-- Clears the way for the definitions. outbox.before holds the answer of definitions.sql.
DO $$
DECLARE
    damaged record;
    lanes integer := (SELECT substring(p.prosrc FROM 'lanes (\d+)') FROM pg_proc p
                      WHERE p.oid = to_regprocedure('@schema@._manifest()'));
BEGIN
    FOR damaged IN
        SELECT * FROM jsonb_to_recordset(current_setting('outbox.before')::jsonb -> 'objects') o (name text, state text)
        WHERE state IN ('missing', 'altered', 'reshaped')
    LOOP
        IF current_setting('outbox.before')::jsonb ->> 'build' = current_setting('outbox.build') THEN
            RAISE WARNING 'outbox: put back %, which was %', damaged.name,
                CASE damaged.state WHEN 'missing' THEN 'dropped' ELSE 'altered' END;
        END IF;
        IF damaged.state = 'reshaped' THEN
            BEGIN
                EXECUTE 'DROP ' || regexp_replace(damaged.name, '^function', 'routine');
            EXCEPTION WHEN dependent_objects_still_exist THEN
                RAISE EXCEPTION 'outbox: % was altered, and must be dropped to be put back, but objects of yours use it',
                    damaged.name USING HINT = format('DROP %s names them. Drop them, and migrate again.', damaged.name);
            END;
        END IF;
    END LOOP;

    -- The function has the second name in schema 1.
    IF lanes IS NULL AND to_regprocedure('@schema@._lane_count()') IS NOT NULL THEN
        lanes := @schema@._lane_count();
    ELSIF lanes IS NULL AND to_regprocedure('@schema@.lane_count()') IS NOT NULL THEN
        lanes := @schema@.lane_count();
    END IF;
    EXECUTE format('CREATE OR REPLACE FUNCTION @schema@._lane_count() RETURNS integer LANGUAGE sql IMMUTABLE AS %L',
                   'SELECT ' || coalesce(lanes, (SELECT max(lane) + 1 FROM @schema@.lane)));
END
$$;
