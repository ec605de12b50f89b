-- The rows of _receipts for an event that is known to be kept, without the view's lookup of it. The view does not
-- call this, since readers of outbox.events would then need the right to. Written to be inlined.
CREATE OR REPLACE FUNCTION @schema@._receipts_of(event bigint)
RETURNS TABLE (stream_seq bigint, sent_at timestamptz, generation integer, epoch integer, stream smallint, lost boolean)
LANGUAGE sql STABLE AS $$
    SELECT x.stream_seq, x.sent_at, x.generation, x.epoch, x.stream, x.lost
    FROM @schema@.receipt x WHERE x.event = _receipts_of.event
    UNION ALL
    SELECT b.seq_base + b.stream_seqs[array_position(b.events, (event & 127)::smallint)], b.sent_at, 0, b.epoch, b.stream, false
    FROM @schema@.receipt_batch b WHERE b.event_base = event & -128 AND b.members @> event
$$;
