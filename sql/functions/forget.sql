-- Deletes all positions of a consumer name that is no longer used, frees the name, and returns how many.
-- Access: consumer
CREATE OR REPLACE FUNCTION outbox.forget(consumer text) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    deleted bigint;
BEGIN
    PERFORM outbox.check_name('consumer', consumer);
    PERFORM outbox.claim_consumer(consumer);
    DELETE FROM outbox.consumer_claim c WHERE c.consumer = forget.consumer COLLATE "C";
    DELETE FROM outbox.acceptance a WHERE a.consumer = forget.consumer COLLATE "C";
    GET DIAGNOSTICS deleted = ROW_COUNT;
    RETURN deleted;
END
$$;
