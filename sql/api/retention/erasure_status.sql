-- How many erasures are unfinished, and of how many other redacted events a stream may still hold the content.
CREATE OR REPLACE FUNCTION @schema@.erasure_status() RETURNS jsonb
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    RETURN jsonb_build_object(
        'unfinished', (SELECT count(*) FROM @schema@.erasure),
        'example', (SELECT to_jsonb(e) - 'fetched_pos' - 'exposed' FROM @schema@.erasure e LIMIT 1),
        'redacted_copies', (SELECT count(DISTINCT u.event_id) FROM @schema@.unerased u
                            WHERE (SELECT true FROM @schema@.erasure e WHERE e.aggregate_type = u.aggregate_type
                                                                       AND e.aggregate_id = u.aggregate_id) IS NULL));
END
$$;
