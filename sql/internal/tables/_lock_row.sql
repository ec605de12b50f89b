-- Locks the aggregate of one row of a tracked table until the transaction ends.
CREATE OR REPLACE FUNCTION @schema@._lock_row(rel regclass, id text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM @schema@._lock_counter((@schema@._tracked_table(rel, true)).aggregate_type, id);
END
$$;
