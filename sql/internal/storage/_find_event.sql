-- The event with this id. Raises no_data_found if there is none.
CREATE OR REPLACE FUNCTION @schema@._find_event(event_id uuid) RETURNS @schema@.event
LANGUAGE plpgsql STABLE @plan_by_index@ AS $$
DECLARE
    wanted @schema@.event;
BEGIN
    SELECT * INTO wanted FROM @schema@.event e WHERE e.event_id = _find_event.event_id;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'outbox: no event has the event_id %', event_id
            USING ERRCODE = 'no_data_found', HINT = 'It may have been pruned.';
    END IF;
    RETURN wanted;
END
$$;
