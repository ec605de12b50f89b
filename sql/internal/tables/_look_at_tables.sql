-- Looks at the tracked tables that nobody has looked at for 30 seconds, 50 at most. It waits for no lock.
CREATE OR REPLACE FUNCTION @schema@._look_at_tables() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    due text;
BEGIN
    FOR due IN
        SELECT m.aggregate_type FROM @schema@.table_memory m JOIN @schema@.tracked t USING (aggregate_type)
        WHERE (m.fingerprint IS NULL OR m.looked_at NOT BETWEEN now() - interval '30 seconds' AND clock_timestamp())
          AND EXISTS (SELECT FROM pg_class c WHERE c.oid = t.rel)
        ORDER BY m.looked_at LIMIT 50 FOR NO KEY UPDATE SKIP LOCKED
    LOOP
        PERFORM set_config('synchronous_commit', 'off', true), @schema@._look_at_table(due);
    END LOOP;
END
$$;
