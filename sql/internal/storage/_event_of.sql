-- The internal id of the event that a message carries, or NULL. An id that a caller gave can have been used for
-- another event before a restore or before pruning, so then the time must agree too. Written to be inlined.
CREATE OR REPLACE FUNCTION @schema@._event_of(event_id uuid, created_at timestamptz) RETURNS TABLE (id bigint)
LANGUAGE sql STABLE AS $$
    SELECT e.id FROM @schema@.event e
    WHERE e.event_id = _event_of.event_id AND (NOT e.given_id OR e.created_at = _event_of.created_at)
$$;
