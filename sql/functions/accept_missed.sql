-- Gives up what a consumer has missed, on record, so that it is no longer a problem and those events are no
-- longer held for it. False if it has missed nothing.
-- Access: operator
CREATE OR REPLACE FUNCTION outbox.accept_missed(consumer text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM outbox.check_name('consumer', consumer);
    PERFORM outbox.consumers_lock();
    UPDATE outbox.consumer_hold c SET missed = false, lost = false, cleared_seq = greatest(c.stream_seq, c.gone_seq)
    WHERE c.name = consumer AND (c.missed OR c.lost);
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    PERFORM outbox.note('accept_missed', NULL, jsonb_build_object('name', consumer));
    RETURN true;
END
$$;
