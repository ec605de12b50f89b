-- What a drain that began at position `upto` still waits for, in all lanes:
-- 'pending', else 'parked' if only parked aggregates have such events, else 'none'.
-- Resends count whenever they were queued, since a drain must not end on a half-mended stream
-- or a half-done replay.
-- `scan_from` has, for each lane from 0, a position up to which all is settled or isolated. It may be
-- ahead of the floor, and is valid only in the server's run `boot`.
CREATE OR REPLACE FUNCTION @schema@._drain_remaining(upto bigint, boot bigint, scan_from bigint[]) RETURNS text
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_in_order@ @plan_nested_loops@ AS $$
DECLARE
    starts bigint[];
    low bigint;
BEGIN
    IF boot IS DISTINCT FROM (SELECT b.id FROM @schema@._boot_id b) OR @schema@._last_position() < ANY (scan_from) THEN
        scan_from := '{}';
    END IF;
    SELECT array_agg(greatest(l.floor, scan_from[l.place])), min(greatest(l.floor, scan_from[l.place])) INTO starts, low
    FROM @schema@._floors() f, unnest(f.by_lane) WITH ORDINALITY l (floor, place);
    IF EXISTS (SELECT FROM @schema@.stream WHERE state = 'mending') OR EXISTS (SELECT FROM @schema@.replay_job)
       OR EXISTS (SELECT FROM @schema@.isolated a WHERE a.retry_at IS NOT NULL AND @schema@._first_queued(a.ref) <= upto)
       -- The newest first, which in a backlog saves passing over all that others have sent since they stored their floors.
       OR EXISTS (SELECT FROM @schema@._unsent_above(starts, greatest(low, upto - 128), upto))
       -- Last, since it passes over the events of isolated aggregates.
       OR EXISTS (SELECT FROM @schema@._unsent_above(starts, low, upto))
    THEN
        RETURN 'pending';
    ELSIF EXISTS (SELECT FROM @schema@.isolated a WHERE a.retry_at IS NULL AND @schema@._first_queued(a.ref) <= upto) THEN
        RETURN 'parked';
    END IF;
    RETURN 'none';
END
$$;
