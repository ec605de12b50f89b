-- Forgets what a consumer that is no longer used has applied, frees its name, and returns of how many aggregates.
CREATE OR REPLACE FUNCTION @schema@.forget(consumer text) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    deleted bigint;
BEGIN
    PERFORM @schema@._check_name('consumer', consumer);
    PERFORM @schema@._claim_consumer(consumer);
    DELETE FROM @schema@.consumer_claim c WHERE c.consumer = forget.consumer COLLATE "C";
    DELETE FROM @schema@.acceptance a WHERE a.consumer = forget.consumer COLLATE "C";
    GET DIAGNOSTICS deleted = ROW_COUNT;
    RETURN deleted;
END
$$;
