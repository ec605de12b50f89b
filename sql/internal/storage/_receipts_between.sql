-- A stream's receipts that are not void, between two sequences and in no order. Written to be inlined.
CREATE OR REPLACE FUNCTION @schema@._receipts_between(stream smallint, first_seq bigint, last_seq bigint)
RETURNS TABLE (stream_seq bigint, event bigint, generation integer, sent_at timestamptz) LANGUAGE sql STABLE AS $$
    SELECT r.stream_seq, r.event, r.generation, r.sent_at FROM @schema@.receipt r
    WHERE r.stream = _receipts_between.stream AND r.stream_seq BETWEEN first_seq AND last_seq AND NOT r.lost
    UNION ALL
    SELECT u.stream_seq, u.event, 0, u.sent_at FROM @schema@._batched_between(stream, first_seq, last_seq) u
$$;
