-- The created_at that follows an aggregate's newest kept event; NULL if it has none.
CREATE OR REPLACE FUNCTION outbox.next_time(ref bigint) RETURNS timestamptz
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
BEGIN
    RETURN (SELECT outbox.time_after(e.created_at) FROM outbox.event e
            WHERE e.ref = next_time.ref ORDER BY e.seq DESC LIMIT 1);
END
$$;
