-- Notes a range to come back to.
CREATE OR REPLACE FUNCTION @schema@._backfill_defer(rel regclass, low text[], high text[], closed boolean) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO @schema@.backfill_range (aggregate_type, due_at, low, high, closed)
    VALUES ((@schema@._tracked_table(rel, true)).aggregate_type, clock_timestamp() + interval '200 ms', low, high, closed)
$$;
