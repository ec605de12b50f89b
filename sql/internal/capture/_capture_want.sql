-- Asks the reader to store its place as soon as it advances, for the next few seconds, and tells where it is:
-- nowhere, while a table is still to be taken up.
CREATE OR REPLACE FUNCTION @schema@._capture_want(name text) RETURNS json
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM set_config('synchronous_commit', 'off', true);
    UPDATE @schema@.capture_report r SET wanted_until = now() + interval '4 s'
    WHERE r.name = _capture_want.name
        AND NOT coalesce(r.wanted_until BETWEEN now() + interval '2 s' AND now() + interval '5 s', false);
    RETURN (SELECT json_build_object('gap', r.gap, 'stored_lsn', CASE WHEN NOT EXISTS (
                       SELECT FROM @schema@.captured t WHERE t.capture = c.name AND t.first_xid IS NULL)
                       THEN c.stored_lsn END)
            FROM @schema@.capture c JOIN @schema@.capture_report r USING (name) WHERE c.name = _capture_want.name);
END
$$;
