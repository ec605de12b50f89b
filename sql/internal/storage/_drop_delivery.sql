-- Takes an event's resend off the queue, unless it is of a later generation than the given one.
CREATE OR REPLACE FUNCTION @schema@._drop_delivery(ref bigint, seq bigint, generation integer) RETURNS void
LANGUAGE sql AS $$
    DELETE FROM @schema@.resend q
    WHERE q.ref = _drop_delivery.ref AND q.seq = _drop_delivery.seq AND q.generation <= _drop_delivery.generation
$$;
