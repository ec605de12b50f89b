-- The kept event with this id, or NULL, for a writer at any isolation level.
CREATE OR REPLACE FUNCTION outbox.event_by_id(event_id uuid) RETURNS outbox.event
LANGUAGE plpgsql STRICT SET enable_seqscan = off SET jit = off AS $$
BEGIN
    IF current_setting('transaction_isolation') = 'serializable' THEN
        RETURN outbox.probe_event(event_id, NULL);
    END IF;
    RETURN (SELECT e FROM outbox.event e WHERE e.event_id = event_by_id.event_id);
END
$$;
