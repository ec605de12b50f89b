-- The created_at that follows an aggregate's newest kept event; NULL if it has none.
CREATE OR REPLACE FUNCTION @schema@._next_time(ref bigint) RETURNS timestamptz
LANGUAGE plpgsql @plan_by_index@ SET enable_bitmapscan = off AS $$
BEGIN
    RETURN (SELECT @schema@._time_after(e.created_at) FROM @schema@.event e
            WHERE e.ref = _next_time.ref ORDER BY e.seq DESC LIMIT 1);
END
$$;
