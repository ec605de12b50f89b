-- The kept event with this id, or NULL, for a writer at any isolation level.
CREATE OR REPLACE FUNCTION @schema@._event_by_id(event_id uuid) RETURNS @schema@.event
LANGUAGE plpgsql STRICT @plan_by_index@ AS $$
BEGIN
    IF current_setting('transaction_isolation') = 'serializable' THEN
        RETURN @schema@._probe_event(event_id, NULL);
    END IF;
    RETURN (SELECT e FROM @schema@.event e WHERE e.event_id = _event_by_id.event_id);
END
$$;
