-- Deletes all positions of a consumer name that is no longer used, frees the name, and returns how many.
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
