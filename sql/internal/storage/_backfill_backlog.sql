-- How many deliveries are queued, counted up to `most`.
CREATE OR REPLACE FUNCTION @schema@._backfill_backlog(most bigint) RETURNS bigint
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
@plan_by_index@ SET enable_bitmapscan = off AS $$
    SELECT count(*) FROM (SELECT FROM @schema@.queue q ORDER BY q.lane, q.pos LIMIT most) queued
$$;
