-- The id of the kept event that has this scoped idempotency key, or NULL.
-- Raises unique_violation if its content differs. A redacted event has no content left to differ.
CREATE OR REPLACE FUNCTION @schema@._find_repeat(scoped_key text, event_type text, payload bytea, content_type text)
RETURNS uuid LANGUAGE plpgsql @plan_by_index@ AS $$
DECLARE
    earlier @schema@.event;
BEGIN
    IF current_setting('transaction_isolation') = 'serializable' THEN
        earlier := coalesce(@schema@._probe_event(NULL, scoped_key), @schema@._probe_event(NULL, @schema@._erased_key(scoped_key)));
    ELSE
        SELECT * INTO earlier FROM @schema@.event e
        WHERE e.idempotency_key IN (scoped_key COLLATE "C", @schema@._erased_key(scoped_key) COLLATE "C");
    END IF;
    IF earlier.id IS NOT NULL AND earlier.redacted_at IS NULL
       AND (earlier.event_type, earlier.payload, earlier.content_type) IS DISTINCT FROM (event_type, payload, content_type)
    THEN
        RAISE EXCEPTION 'outbox: idempotency_key was already used on this aggregate, for event % with other content',
            earlier.event_id USING ERRCODE = 'unique_violation';
    END IF;
    RETURN earlier.event_id;
END
$$;
