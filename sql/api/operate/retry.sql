-- Sends a parked event again, on record. False if the event is not parked.
CREATE OR REPLACE FUNCTION @schema@.retry(event_id uuid) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    target @schema@.event := @schema@._find_event(event_id);
    refusal text;
BEGIN
    -- IS TRUE keeps the planner from walking the index of all parked events.
    UPDATE @schema@.isolated a SET retry_at = now(), attempts = 0
    WHERE a.ref = target.ref AND a.seq = target.seq AND (a.retry_at IS NULL) IS TRUE RETURNING a.reason INTO refusal;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    PERFORM @schema@._write_journal('retry', event_id, jsonb_build_object('last_error', refusal));
    PERFORM @schema@._request_scan();
    RETURN true;
END
$$;
