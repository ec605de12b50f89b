-- Takes an event off the queue, and with `marker` queues one in its place. The caller then sets its skipped_at.
-- If the event was queued, returns one row, with the reason why it last failed.
CREATE OR REPLACE FUNCTION @schema@._skip_delivery(target @schema@.event, marker boolean) RETURNS SETOF text
LANGUAGE plpgsql @plan_by_index@ AS $$
DECLARE
    last_error text;
    dropped @schema@.resend;
BEGIN
    -- The event against another skip, then the aggregate's row, which a publisher locks when it parks.
    PERFORM FROM @schema@.event e WHERE e.id = target.id FOR NO KEY UPDATE;
    last_error := (SELECT a.reason FROM @schema@.isolated a WHERE a.ref = target.ref AND a.seq = target.seq FOR UPDATE);
    DELETE FROM @schema@.resend q WHERE q.ref = target.ref AND q.seq = target.seq RETURNING * INTO dropped;
    IF FOUND OR EXISTS (SELECT FROM @schema@._unsent u WHERE u.event = target.id) THEN
        -- A new generation, since the broker may know the old id from a send that it never answered.
        INSERT INTO @schema@.resend (pos, event, ref, seq, generation, lane, through, epoch)
        SELECT nextval('@schema@.position'), target.id, target.ref, target.seq, coalesce(dropped.generation, 0) + 1,
               @schema@._lane_of(target.ref), dropped.through IS TRUE, dropped.epoch WHERE marker;
        INSERT INTO @schema@.isolated AS a (ref, lane, retry_at, unsent_from)
        VALUES (target.ref, @schema@._lane_of(target.ref), now(), @schema@._unsent_from(target.ref))
        ON CONFLICT (ref) DO UPDATE SET retry_at = now(), seq = NULL, reason = NULL, attempts = 0 WHERE a.seq = target.seq;
        RETURN NEXT last_error;
    END IF;
END
$$;
