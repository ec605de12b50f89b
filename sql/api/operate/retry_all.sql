-- Retries every parked event, and returns how many.
CREATE OR REPLACE FUNCTION @schema@.retry_all() RETURNS bigint
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT count(*) FILTER (WHERE @schema@.retry(p.event_id)) FROM @schema@.parked p
$$;
