-- Writes the manifest, in which what an earlier release installed and this one does not is retired. An object was
-- just installed if its catalog row has moved between outbox.before and outbox.after.
DO $$
DECLARE
    owner regrole := (SELECT relowner FROM pg_class WHERE oid = '@schema@.event'::regclass);
    -- Views and triggers are left alone if only functions needed mending.
    whole boolean := current_setting('outbox.whole');
    lines text[] := ARRAY[format('build %s lanes %s', current_setting('outbox.build'), @schema@._lane_count())];
    retired text[] := '{}';
    object record;
BEGIN
    FOR object IN
        SELECT a.*, a.place IS DISTINCT FROM b.place AS installed
        FROM jsonb_to_recordset(current_setting('outbox.after')::jsonb -> 'objects')
             a (name text, place text, state text, fingerprint text, given_away boolean)
        LEFT JOIN jsonb_to_recordset(current_setting('outbox.before')::jsonb -> 'objects') b (name text, place text)
            USING (name)
        WHERE a.place IS NOT NULL ORDER BY a.name COLLATE "C"
    LOOP
        IF object.installed OR NOT whole AND object.state = 'intact' AND object.name NOT LIKE 'function %' THEN
            lines := lines || (object.fingerprint || ' ' || object.name);
            IF object.given_away THEN
                EXECUTE format('ALTER %s OWNER TO %s', object.name, owner);
            END IF;
        ELSIF object.state <> 'foreign' THEN
            retired := retired || object.name;
        END IF;
    END LOOP;

    lines := lines || ARRAY(SELECT '- - ' || unnest(retired));
    DROP FUNCTION IF EXISTS @schema@._manifest();
    EXECUTE format('CREATE FUNCTION @schema@._manifest() RETURNS text LANGUAGE sql IMMUTABLE AS %L',
                   format('SELECT %L', E'\n' || array_to_string(lines, E'\n') || E'\n'));
    EXECUTE format('ALTER FUNCTION @schema@._manifest() OWNER TO %s', owner);
END
$$;
