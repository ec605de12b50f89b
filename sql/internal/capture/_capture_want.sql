-- Asks the reader to store its place as soon as it advances, for the next few seconds, and tells where it is.
CREATE OR REPLACE FUNCTION @schema@._capture_want(name text) RETURNS json
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM set_config('synchronous_commit', 'off', true);
    UPDATE @schema@.capture_report r SET wanted_until = now() + interval '4 s'
    WHERE r.name = _capture_want.name
        AND NOT coalesce(r.wanted_until BETWEEN now() + interval '2 s' AND now() + interval '5 s', false);
    RETURN (SELECT json_build_object('stored_lsn', c.stored_lsn, 'gap', r.gap)
            FROM @schema@.capture c JOIN @schema@.capture_report r USING (name) WHERE c.name = _capture_want.name);
END
$$;
