-- Has an event tried again if it is parked, and then returns one row, with the reason why it was.
CREATE OR REPLACE FUNCTION @schema@._unpark(ref bigint, seq bigint) RETURNS SETOF text
LANGUAGE sql AS $$
    -- IS TRUE keeps the planner from walking the index of all parked events.
    UPDATE @schema@.isolated a SET retry_at = now(), attempts = 0
    WHERE a.ref = _unpark.ref AND a.seq = _unpark.seq AND (a.retry_at IS NULL) IS TRUE RETURNING a.reason
$$;
