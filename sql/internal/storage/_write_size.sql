-- Records the size of a transaction when it commits, or sets its constraints to IMMEDIATE. See _count_events.
CREATE OR REPLACE FUNCTION @schema@._write_size() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    counted bigint[] := string_to_array(@schema@._counted_events(), ' ');
BEGIN
    -- The row may also be one that is being loaded from a dump.
    IF counted[3] > 1 AND NEW.txid = @schema@._own_txid() THEN
        INSERT INTO @schema@.transaction_size (txid, first_id, last_id, size)
        VALUES (NEW.txid, counted[1], counted[2], counted[3]) ON CONFLICT DO NOTHING;
    END IF;
    PERFORM set_config('@schema@.size_deferred', '', true);
    RETURN NULL;
END
$$;
