-- Asks for the `repairs`, which are keys as array literals, and returns some rows that are to be read again.
CREATE OR REPLACE FUNCTION @schema@._capture_rereads(type text, repairs text[])
RETURNS TABLE (id text, key text, repair boolean)
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_in_order@ AS $$
    INSERT INTO @schema@.capture_reread (aggregate_type, key, repair) SELECT type, unnest(repairs)::text[]::text, true;
    SELECT q.id::text, q.key, q.repair FROM @schema@.capture_reread q WHERE q.aggregate_type = type COLLATE "C"
        ORDER BY q.id LIMIT 1000
$$;
