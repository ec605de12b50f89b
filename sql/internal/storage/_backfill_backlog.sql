-- How many deliveries are queued, counted up to `most`.
CREATE OR REPLACE FUNCTION @schema@._backfill_backlog(most bigint) RETURNS bigint
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT count(*) FROM @schema@._all_queued(most)
$$;
