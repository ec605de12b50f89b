-- The internal id of the event that an aggregate will send next, or NULL.
CREATE OR REPLACE FUNCTION @schema@._first_queued(ref bigint) RETURNS bigint
LANGUAGE plpgsql STABLE @plan_in_order@ AS $$
BEGIN
    RETURN (SELECT q.event FROM @schema@._next_queued(_first_queued.ref, 0, 1) q);
END
$$;
