-- Lets each isolated aggregate that waits for a stream be tried on whichever stream it is routed to now.
CREATE OR REPLACE FUNCTION @schema@._stop_waiting_for_streams() RETURNS void
LANGUAGE sql AS $$
    UPDATE @schema@.isolated SET stream = 0 WHERE stream <> 0 AND retry_at IS NOT NULL
$$;
