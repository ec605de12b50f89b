-- Prepares the deletion of a message that holds a redacted event's content: queues a marker, and behind it
-- the aggregate's later events. Returns how many it queued, which is none if that was done before.
CREATE OR REPLACE FUNCTION @schema@._verify_replace(s @schema@.suspect) RETURNS bigint
LANGUAGE plpgsql @plan_in_order@ AS $$
DECLARE
    was @schema@.unerased;
    own @schema@.counter;
    target @schema@.event;
BEGIN
    SELECT * INTO target FROM @schema@.event e WHERE e.id = s.event FOR KEY SHARE;
    IF NOT FOUND THEN
        SELECT * INTO was FROM @schema@.unerased u WHERE u.event_id = s.event_id AND u.stream = s.stream;
        SELECT * INTO own FROM @schema@._counter_of(was.aggregate_type, was.aggregate_id);
        -- A compacted stream would end on the marker if the next event cannot follow it.
        IF was.marker IS NULL OR ((@schema@._stream_of(was.aggregate_type)).compacted
                                  AND was.seq < @schema@._last_number(own.ref, own.last_seq)
                                  AND NOT EXISTS (SELECT FROM @schema@.event e
                                                  WHERE e.ref = own.ref AND e.seq = was.seq + 1)) THEN
            RETURN 0;
        END IF;
        -- A resend may have been queued when it was redacted, and still be in the duplicate window.
        was.generation := greatest(was.generation, s.generation) + 1;
        RETURN @schema@._requeue(ARRAY[@schema@._revive_event(own.ref, was)], true);
    ELSIF @schema@._erase_is_replaced(target.ref,
                                      ROW(s.stream, s.event_id, target.seq, s.generation, 0, NULL, NULL, false, NULL)) THEN
        RETURN 0;
    END IF;
    PERFORM @schema@._void_receipt(target.id, s.generation, i.epoch, s.stream) FROM @schema@.instance i;
    PERFORM @schema@._drop_delivery(target.ref, target.seq, s.generation);
    RETURN @schema@._requeue(ARRAY[target.id], true);
END
$$;
