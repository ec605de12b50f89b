-- How many deliveries are queued, counted up to `most`. A long transaction holds the floors down, so it does not look
-- back further than a backlog of that size would reach.
CREATE OR REPLACE FUNCTION @schema@._backfill_backlog(most bigint) RETURNS bigint
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT count(*) FROM @schema@._all_queued(most, 16 * most)
$$;
