-- Retries every parked event, and returns how many.
CREATE OR REPLACE FUNCTION @schema@.retry_all() RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT count(*) FILTER (WHERE @schema@.retry(p.event_id)) FROM @schema@.parked p);
END
$$;
