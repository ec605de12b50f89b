-- What a reader starts from; NULL if there is no such capture. Numbers that JSON would round are text.
CREATE OR REPLACE FUNCTION @schema@._capture_plan(name text) RETURNS json
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT json_build_object(
        'slot', c.slot, 'publication', c.publication, 'identity', c.identity, 'salt', c.salt::text, 'token', c.token,
        'stored_lsn', c.stored_lsn, 'last_lsn', c.last_lsn, 'last_time', c.last_time::text,
        'tables', @schema@._captured_tables(c.name))
    FROM @schema@.capture c WHERE c.name = _capture_plan.name
$$;
