-- Drops what the manifest calls retired, and takes it off the manifest.
DO $$
DECLARE
    manifest text := @schema@._manifest();
    retired text[] := ARRAY(SELECT line[1] FROM regexp_matches(manifest, '^- - ([^\r\n]*)', 'gn') line);
    name text;
    waiting integer;
BEGIN
    -- One retired object can depend on another, so this goes on for as long as any can be dropped.
    LOOP
        waiting := cardinality(retired);
        FOREACH name IN ARRAY retired LOOP
            BEGIN
                EXECUTE regexp_replace(name, '^(\w+)', 'DROP \1 IF EXISTS');
                retired := array_remove(retired, name);
                manifest := replace(manifest, '- - ' || name || E'\n', '');
            EXCEPTION WHEN dependent_objects_still_exist THEN
                NULL;
            END;
        END LOOP;
        EXIT WHEN cardinality(retired) IN (0, waiting);
    END LOOP;
    FOREACH name IN ARRAY retired LOOP
        RAISE WARNING 'outbox: % is retired, and was kept because objects of yours use it', name;
    END LOOP;
    EXECUTE format('CREATE OR REPLACE FUNCTION @schema@._manifest() RETURNS text LANGUAGE sql IMMUTABLE AS %L',
                   format('SELECT %L', manifest));
END
$$;
