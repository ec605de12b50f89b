-- Makes the first `most` receipts of a stream from a sequence on void, and returns them.
CREATE OR REPLACE FUNCTION @schema@._void_receipts_from(stream smallint, first_seq bigint, most integer)
RETURNS TABLE (event bigint, sent_at timestamptz) LANGUAGE sql @plan_in_order@ AS $$
    INSERT INTO @schema@.receipt SELECT * FROM @schema@._take_from_batches(ARRAY(
        SELECT r.event FROM @schema@._first_receipts(stream, first_seq, @highest@, most) r WHERE r.generation = 0));
    UPDATE @schema@.receipt v SET lost = true WHERE v.ctid = ANY (ARRAY(
        SELECT r.ctid FROM @schema@.receipt r WHERE r.stream = _void_receipts_from.stream AND r.stream_seq >= first_seq AND NOT r.lost
        ORDER BY r.stream_seq LIMIT most))
    RETURNING v.event, v.sent_at
$$;
