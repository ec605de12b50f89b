-- An aggregate's first `most` queued deliveries after a number, in order. Written to be inlined.
CREATE OR REPLACE FUNCTION @schema@._next_queued(ref bigint, after_seq bigint, most bigint)
RETURNS TABLE (seq bigint, event bigint, pos bigint, generation integer, epoch integer) LANGUAGE sql STABLE AS $$
    (SELECT r.seq, r.event, r.pos, r.generation, r.epoch FROM @schema@.resend r
     WHERE r.ref = _next_queued.ref AND r.seq > after_seq ORDER BY r.seq LIMIT most)
    UNION ALL
    (SELECT u.seq, u.event, u.event, 0, NULL FROM @schema@._unsent u
     WHERE u.ref = _next_queued.ref AND u.seq >= (SELECT greatest(after_seq + 1, @schema@._unsent_from(_next_queued.ref)))
     ORDER BY u.seq LIMIT most)
    ORDER BY 1 LIMIT most
$$;
