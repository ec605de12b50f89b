-- Records the size of a transaction when it commits, or sets its constraints to IMMEDIATE. See _count_events.
CREATE OR REPLACE FUNCTION @schema@._write_size() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    total bigint[] := @schema@._counted_events();
BEGIN
    -- The row may also be one that is being loaded from a dump.
    IF total[1] = NEW.txid AND total[2] > 1 THEN
        INSERT INTO @schema@.transaction_size (txid, size, first_id, last_id)
        SELECT total[1], total[2], total[3], total[4] WHERE total[1] = @schema@._own_txid() ON CONFLICT DO NOTHING;
    END IF;
    PERFORM set_config('@schema@.size_deferred', '', true);
    RETURN NULL;
END
$$;
