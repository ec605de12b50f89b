-- Sends a parked event again, on record. False if the event is not parked.
CREATE OR REPLACE FUNCTION @schema@.retry(event_id uuid) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    target @schema@.event := @schema@._find_event(event_id);
    last_error text;
BEGIN
    SELECT * INTO last_error FROM @schema@._unpark(target.ref, target.seq);
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    PERFORM @schema@._write_journal('retry', event_id, jsonb_build_object('last_error', last_error));
    PERFORM @schema@._request_scan();
    RETURN true;
END
$$;
