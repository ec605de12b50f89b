-- Gives up what a consumer has missed, on record, so that it is no longer a problem and those events are no
-- longer held for it. False if it has missed nothing.
CREATE OR REPLACE FUNCTION @schema@.accept_missed(consumer text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM @schema@._check_name('consumer', consumer);
    PERFORM @schema@._consumers_lock();
    UPDATE @schema@.consumer_hold c SET missed = false, lost = false, cleared_seq = greatest(c.stream_seq, c.gone_seq)
    WHERE c.name = consumer AND (c.missed OR c.lost);
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    PERFORM @schema@._write_journal('accept_missed', NULL, jsonb_build_object('name', consumer));
    RETURN true;
END
$$;
