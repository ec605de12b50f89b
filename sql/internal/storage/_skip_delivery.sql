-- Takes an event off the queue, and queues a marker of `marker_size` bytes in its place unless that is NULL.
-- If the event was queued, returns one row, with the reason why it last failed.
CREATE OR REPLACE FUNCTION @schema@._skip_delivery(target @schema@.event, marker_size integer) RETURNS SETOF text
LANGUAGE plpgsql @plan_by_index@ AS $$
DECLARE
    -- Locks the aggregate's row first, as a publisher does when it parks.
    last_error text := (SELECT a.reason FROM @schema@.isolated a WHERE a.ref = target.ref AND a.seq = target.seq FOR UPDATE);
    dropped @schema@.queue;
BEGIN
    DELETE FROM @schema@.queue q WHERE q.ref = target.ref AND q.seq = target.seq RETURNING * INTO dropped;
    IF FOUND THEN
        -- A new generation, since the broker may know the old id from a send that it never answered.
        INSERT INTO @schema@.queue (pos, event, ref, seq, generation, size, lane, through, epoch)
        SELECT nextval('@schema@.position'), dropped.event, dropped.ref, dropped.seq, dropped.generation + 1,
               marker_size, dropped.lane, dropped.through, dropped.epoch WHERE marker_size IS NOT NULL;
        INSERT INTO @schema@.isolated AS a (ref, lane, retry_at) VALUES (dropped.ref, dropped.lane, now())
        ON CONFLICT (ref) DO UPDATE SET retry_at = now(), seq = NULL, reason = NULL, attempts = 0 WHERE a.seq = dropped.seq;
        RETURN NEXT last_error;
    END IF;
END
$$;
