-- The internal id of the event that an aggregate will send next, or NULL.
CREATE OR REPLACE FUNCTION @schema@._first_queued(ref bigint) RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT q.event FROM @schema@.queue q WHERE q.ref = _first_queued.ref ORDER BY q.seq LIMIT 1);
END
$$;
